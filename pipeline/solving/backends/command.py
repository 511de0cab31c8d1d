"""The backend `command`, which runs any DIMACS or OPB solver as a separate program.

Each call writes the constraints to a temporary file, starts the program without a shell, and parses its answer. The
answer follows the conventions of the SAT and pseudo-Boolean competitions, or those of MiniSat:

    standard output             a model file        exit status
    s SATISFIABLE               SAT                 10
    v 1 -2                      1 -2 3 0
    v 3 0     or  v x1 -x2 x3

Invariant: an answer is returned only if the solver has stated it, and nothing else in its output or its exit status
contradicts it. Anything doubtful is a crash.
"""

import hashlib
import os
import re
import selectors
import shutil
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, Final, NamedTuple, Unpack

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.errors import InputError, LimitError, Stop, Termination, VerificationError
from pipeline.core.files import saving_output, temporary_folder
from pipeline.core.plugins import Words
from pipeline.core.text import sanitize, with_output
from pipeline.model.cnf import Encoding, dimacs_text, encode, opb_text, to_relations
from pipeline.model.constraints import Constraints, is_satisfied, shuffle_constraints
from pipeline.process.limits import OUTSIDE_SIGNALS, Killed, Stopped, oom_kill_count, stop_of_exit
from pipeline.solving.backends import Backend, SeedTuning
from pipeline.solving.meter import Meter

# The command line of an external solver: its placeholders, the files that it names, and their digests.
#
# Neither this section nor the next starts a program, so both are safe to use on a command line from stored results.
# The digests go into the fingerprint of the command's rows, and show whether a worker has the same files as the
# driver.


CNF, OPB, MODEL, SEED = "cnf", "opb", "model", "seed"
DEFAULT_ENCODING: Final = "direct"

_PLACEHOLDER = re.compile(r"\{(?P<escaped>\{[A-Za-z_]\w*\})\}|(?<!\$)\{(?P<name>[A-Za-z_]\w*)\}")  # not ${HOME}
_MEANINGS = (
    "{cnf} or {opb} stands for the input file, {model} for a file that the solver writes its answer to, and {seed} for"
    " the solver seed"
)
_EXAMPLE = '[cadical, "{cnf}"]'
_SHELL_OPERATORS = ("|", "<", ">", ">>", "2>", "2>&1", "&&", "||", "&")


class NamedFile(NamedTuple):
    """A file as the user named it. Each machine looks it up: a program on its PATH, unless the name has a slash."""

    name: str
    is_program: bool = False

    @property
    def label(self) -> str:
        """The file's name among a run's dependencies."""
        return f"{'program' if self.is_program else 'file'} {self.name}"

    def path(self) -> str | None:
        """Return its path on this machine, or None if it is missing or is a program that is not executable."""
        name = os.path.expanduser(self.name)
        found = shutil.which(name) if self.is_program else name
        return found if found and os.path.isfile(found) else None


class Command(NamedTuple):
    """A solver's command line. `depends_on` has the files that affect its behaviour, besides those in `argv`."""

    argv: tuple[str, ...]
    depends_on: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: Mapping[str, Any], where: str = "command") -> "Command":
        """Build a command from the backend's validated options, and check its form. No file is accessed."""
        command = cls(tuple(options["argv"]), tuple(options.get("depends_on") or ()))
        if problem := command._find_problem():
            raise InputError(f"{where}.argv: {problem}")
        if command.format == OPB and options.get("encoding", DEFAULT_ENCODING) != DEFAULT_ENCODING:
            raise InputError(
                f"{where}.encoding applies only to {{cnf}}; an {{opb}} file holds the constraints without an encoding"
            )
        return command

    def _find_problem(self) -> str | None:
        if not self.argv or not self.program or _placeholders_in(self.program):
            return f"the first word must be the program alone, and each argument a word of its own, as in {_EXAMPLE}"
        if unknown := sorted(self.placeholders - {CNF, OPB, MODEL, SEED}):
            return f"unknown placeholder {{{unknown[0]}}}; {_MEANINGS}. For the text itself, double its braces"
        if operators := [word for word in self.argv if word in _SHELL_OPERATORS]:
            return f"{operators[0]} needs a shell, but the command is not run by a shell; put such a line in a script"
        if len(self.placeholders & {CNF, OPB}) != 1:
            return f"it needs either {{cnf}} or {{opb}}, which stands for the input file, as in {_EXAMPLE}"
        return None

    @property
    def program(self) -> str:
        return self.argv[0]

    @property
    def placeholders(self) -> set[str]:
        return {name for word in self.argv for name in _placeholders_in(word)}

    @property
    def format(self) -> str:
        return OPB if OPB in self.placeholders else CNF

    @property
    def needs_short_header(self) -> bool:
        """Whether it names clasp, whose version 3.3 rejects the OPB header of the 2024 competition."""
        return any(os.path.basename(word).startswith(("clasp", "clingo")) for word in (*self.argv, *self.depends_on))

    def files(self) -> list[NamedFile]:
        """Return the program, each existing file that an argument names, and the files in `depends_on`.

        Raises `InputError` if the program or a file in `depends_on` is missing, or if any of the files is unreadable.
        """
        program, declared = NamedFile(self.program, is_program=True), list(map(NamedFile, self.depends_on))
        if program.path() is None:
            raise InputError(f"cannot run the command {self.program!r}: {_why_not_runnable(self.program)}")
        if missing := [file.name for file in declared if file.path() is None]:
            raise InputError(f"the command {self.program!r} depends on {missing[0]!r}, which is not a file")
        named = filter(None, map(_file_in, self.argv[1:]))
        files = list(dict.fromkeys([program, *named, *declared]))
        if unreadable := [file.name for file in files if not os.access(file.path() or "", os.R_OK)]:
            raise InputError(f"cannot read {unreadable[0]!r} to compute its digest")
        return files

    def fill_placeholders(self, values: Mapping[str, object]) -> list[str]:
        """Return the words to run, with its value in place of each placeholder.

        >>> Command(("solve", "--in={cnf}", "{{cnf}}")).fill_placeholders({"cnf": Path("a.cnf")})
        ['solve', '--in=a.cnf', '{cnf}']
        """
        return [
            _PLACEHOLDER.sub(lambda match: match["escaped"] or str(values[match["name"]]), _expand_home(word))
            for word in self.argv
        ]

    def absolute_argv(self) -> list[str]:
        """Return `argv` with absolute paths, so that it means the same in any working directory."""
        program = os.path.abspath(_expand_home(self.program)) if os.sep in self.program else self.program
        return [program, *map(_make_absolute, self.argv[1:])]


def _placeholders_in(word: str) -> list[str]:
    return [match["name"] for match in _PLACEHOLDER.finditer(word) if match["name"]]


def _expand_home(word: str) -> str:
    """Expand a `~` at the start of a word, or at the start of an option's value."""
    option, equals, value = word.partition("=")
    return option + equals + os.path.expanduser(value) if option.startswith("-") else os.path.expanduser(word)


def _file_in(word: str) -> NamedFile | None:
    """Return the existing file that a word names, either as a whole or after its `=`."""
    candidates = map(NamedFile, (word, word.partition("=")[2]))
    return next((file for file in candidates if file.path()), None)


def _make_absolute(word: str) -> str:
    file = _file_in(word)
    return word if file is None else word.removesuffix(file.name) + os.path.abspath(os.path.expanduser(file.name))


def _why_not_runnable(program: str) -> str:
    path = os.path.expanduser(program)
    if os.sep not in program:
        hint = f"; for the file in this folder, write ./{program}" if os.path.isfile(path) else ""
        return f"there is no such program on the PATH{hint}"
    if os.path.isfile(path):
        return "it is not executable; use chmod +x, or put its interpreter first"
    return "it is not a file" if os.path.exists(path) else f"there is no file {os.path.abspath(path)}"


# Digests. Workers compute them before every batch, so a file is read again only if its `Stamp` has changed.

_MISSING = "missing"
_COARSEST_CLOCK_NS = 2 * 10**9  # of a file system: a second write within one tick may leave the times as they were


class Stamp(NamedTuple):
    """A file's metadata. It changes whenever the file is written or replaced, even if its old date is restored."""

    path: str
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def stamp_of(file: NamedFile) -> Stamp | None:
    """Return the file's stamp, or None if the file is missing."""
    if path := file.path():
        with suppress(OSError):
            status = os.stat(path)
            return Stamp(os.path.abspath(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return None


def digests_of(files: Iterable[NamedFile]) -> dict[str, str]:
    """Return the digest of each file by its label."""
    return {file.label: _digest(file) for file in files}


def _digest(file: NamedFile) -> str:
    if stamp := stamp_of(file):
        is_stamp_reliable = time.time_ns() > stamp.changed_ns + _COARSEST_CLOCK_NS
        with suppress(OSError):
            return _hash_file_cached(stamp) if is_stamp_reliable else _hash_file(stamp)
    return _MISSING


def _hash_file(stamp: Stamp) -> str:
    with open(stamp.path, "rb") as stream:
        return f"sha256 {hashlib.file_digest(stream, 'sha256').hexdigest()}"


_hash_file_cached = cache(_hash_file)


# The backend

_SHELL_SIGNAL_BASE = 128  # a script whose solver is ended by a signal exits with this plus the signal's number


class _Input(NamedTuple):
    """The content of the solver's input file, with its numbers of variables and constraints."""

    variables: int
    constraints: int
    text: Iterator[bytes]


class _Output(NamedTuple):
    """What a run of the solver printed, and how it ended.

    `lines` has the lines of standard output that may be part of an answer, and `is_overlong` says that there were too
    many to keep. `tail` is the end of standard output and standard error together, for messages.
    """

    exit_status: int
    lines: list[bytes]
    is_overlong: bool
    tail: bytes


def command(
    constraints: Constraints,
    meter: Meter,
    *,
    argv: Words,
    encoding: Encoding = DEFAULT_ENCODING,
    depends_on: Words | None = None,
    name: str | None = None,
    **tuning: Unpack[SeedTuning],
) -> Bools | None:
    """Run the solver. `depends_on` names further files that it uses, and `name` is only a label for the report.

    A `seed` shuffles the constraints as it does for the built-in SAT solvers, and is the value of `{seed}`.
    """
    line, seed = Command(tuple(argv), tuple(depends_on or ())), tuning.get("seed")
    with meter.stage("encode"):
        if seed is not None:
            constraints, new_numbers = shuffle_constraints(constraints, seed)
        problem = _encode_input(constraints, line, encoding)
    meter.add(encoded_variables=problem.variables, encoded_constraints=problem.constraints)
    oom_kills_before = oom_kill_count()
    output, model_file = _run_solver(problem, line, seed, meter)
    try:
        with meter.stage("verify"):
            values = _read_answer(constraints, problem, line, output, model_file)
    except _UnreadableAnswer as error:
        # A solver that printed an answer did not run out of memory, whatever its comments say.
        error_text = output.tail.decode(errors="replace") if not output.lines else ""
        status = output.exit_status
        if status - _SHELL_SIGNAL_BASE in OUTSIDE_SIGNALS:
            status = _SHELL_SIGNAL_BASE - status
        termination = stop_of_exit(status, error_text, oom_kill_count() > oom_kills_before).termination
        stop = Stop(termination, with_output(f"{line.program} {error}", output.tail))
        raise (Killed if -status in OUTSIDE_SIGNALS else Stopped)(stop) from None
    return values if values is None or seed is None else values[new_numbers]


def _encode_input(constraints: Constraints, line: Command, encoding: Encoding) -> _Input:
    if line.format == OPB:
        relations = to_relations(constraints)
        text = opb_text(constraints.num_variables, relations, short_header=line.needs_short_header)
        return _Input(constraints.num_variables, len(relations), text)
    cnf = encode(constraints, encoding)
    return _Input(cnf.variables, len(cnf), dimacs_text(cnf))


def _run_solver(problem: _Input, line: Command, seed: int | None, meter: Meter) -> tuple[_Output, bytes]:
    """Return the solver's output and the start of its model file, which is empty if it wrote none."""
    max_bytes = _max_answer_bytes(problem.variables)
    with temporary_folder() as folder:
        files = {line.format: folder / f"input.{line.format}", MODEL: folder / "model.txt"}
        with meter.stage("load"), open(files[line.format], "wb") as stream:
            stream.writelines(problem.text)
        words = line.fill_placeholders({**files, SEED: seed})
        try:
            with meter.stage("solve"):
                output = _run_program(words, folder, max_bytes)
        except OSError as error:
            cause = f"cannot start {line.program}: {error.strerror}; is it a program for this machine?"
            raise Stopped(Stop(Termination.CRASH, cause)) from None
        if not files[MODEL].is_file():
            return output, b""
        with open(files[MODEL], "rb") as model:
            return output, model.read(max_bytes + 1)


def _read_answer(
    constraints: Constraints, problem: _Input, line: Command, output: _Output, model_file: bytes
) -> Bools | None:
    """Return the solver's model after checking it against the constraints, or None for "unsatisfiable"."""
    claim = _parse_claim(output, model_file, problem.variables, has_model_file=MODEL in line.placeholders)
    if claim.status is _Status.UNKNOWN:
        raise LimitError(with_output(f"{line.program} gave up without an answer", output.tail))
    if claim.status is _Status.UNSATISFIABLE:
        return None
    values, is_given = (part[: constraints.num_variables] for part in _parse_model(claim.model, problem.variables))
    if not is_satisfied(constraints, values):  # the placement checker would find this too, but has no output to show
        missing = np.count_nonzero(~is_given)
        gaps = f", and lacks {missing:,} of the {len(values):,} variables" if missing else ""
        raise VerificationError(with_output(f"the model from {line.program} breaks a constraint{gaps}", output.tail))
    return values


def _check_options(options: Mapping[str, Any]) -> None:
    """Raise `InputError` if the command line is malformed, or a file or the seed that it needs is missing."""
    line = Command.of(options)
    if SEED in line.placeholders and options.get(SEED) is None:
        raise InputError(f"the command {line.program!r} has {{seed}}, so its option `seed` needs a value")
    line.files()


# The program may be built on any library, so none is declared, and no single one can confirm its "inconsistent".
BACKEND = Backend(command, check=_check_options)


# Running the program

_TAIL_BYTES = 1500  # with a message before it, this fits a row's `error`
_CHUNK_BYTES = 2**16
_EXIT_POLL_S = 0.05  # matters only if a child that outlives the solver keeps its pipes open
# CaDiCaL and Kissat may say only in a comment that they have given up, and MiniSat says everything without the `s`.
_ANSWER_LINE = re.compile(rb"\n([sv][ \t].*|(?:c UNKNOWN|c exit 0|(?:UN)?SATISFIABLE|INDETERMINATE)\r?(?=\n))")


def _run_program(words: Sequence[str], folder: Path, max_bytes: int) -> _Output:
    """Run a program to its end with `folder` as its TMPDIR, and keep at most about `max_bytes` of its answer."""
    answer, tail = _AnswerFilter(max_bytes), b""
    with (
        saving_output() as save_output,
        subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"TMPDIR": str(folder)},
        ) as process,
    ):
        try:
            for stream, chunk in _read_chunks(process):
                tail = (tail + chunk)[-_TAIL_BYTES:]
                save_output(tail)
                if stream is process.stdout:
                    answer.feed(chunk)
            process.wait()
        finally:
            process.kill()
    answer.feed(b"\n")
    return _Output(process.returncode, answer.lines, answer.is_full, tail)


def _read_chunks(process: subprocess.Popen[bytes]) -> Iterator[tuple[object, bytes]]:
    """Yield each chunk of output with its stream, until the process has ended and its pipes are empty."""
    assert process.stdout and process.stderr
    with selectors.DefaultSelector() as selector:
        for stream in (process.stdout, process.stderr):
            selector.register(stream, selectors.EVENT_READ)
        while selector.get_map():
            has_ended = process.poll() is not None  # checked before reading, so that no final output is missed
            ready = selector.select(0 if has_ended else _EXIT_POLL_S)
            if has_ended and not ready:
                return
            for key, _ in ready:
                if chunk := os.read(key.fd, _CHUNK_BYTES):
                    yield key.fileobj, chunk
                else:
                    selector.unregister(key.fileobj)


class _AnswerFilter:
    """Collects the lines of an answer from output that arrives in chunks, and discards all other lines."""

    def __init__(self, max_bytes: int) -> None:
        self.lines: list[bytes] = []
        self._bytes_left = max_bytes
        self._partial_line = bytearray(b"\n")  # from the latest newline on

    @property
    def is_full(self) -> bool:
        return self._bytes_left < 0

    def feed(self, chunk: bytes) -> None:
        if self.is_full:
            return
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            found = _ANSWER_LINE.findall(bytes(self._partial_line) + whole + newline)
            self.lines += found
            self._bytes_left -= sum(map(len, found))
            self._partial_line = bytearray(newline + rest)
        elif len(self._partial_line) <= self._bytes_left + _CHUNK_BYTES:
            # Any longer line is a comment, or makes the answer too long even without its rest.
            self._partial_line += rest


# Parsing the answer

_BYTES_PER_VALUE, _SPARE_BYTES = 64, 2**16
_MAX_SHOWN = 40


class _UnreadableAnswer(Exception):
    """The output holds no trustworthy answer. The message continues a sentence that starts with the program's name."""


class _Status(Enum):
    SATISFIABLE = "SATISFIABLE"
    UNSATISFIABLE = "UNSATISFIABLE"
    UNKNOWN = "UNKNOWN"


_STATUS_LINES = {
    b"s SATISFIABLE": _Status.SATISFIABLE,
    b"s OPTIMUM FOUND": _Status.SATISFIABLE,
    b"s UNSATISFIABLE": _Status.UNSATISFIABLE,
    b"s UNKNOWN": _Status.UNKNOWN,
    b"s UNSUPPORTED": _Status.UNKNOWN,
    b"s INDETERMINATE": _Status.UNKNOWN,
    b"s TIMELIMIT": _Status.UNKNOWN,  # RoundingSat's
}
_MINISAT_LINES = {
    **dict.fromkeys((b"SAT", b"SATISFIABLE"), _Status.SATISFIABLE),
    **dict.fromkeys((b"UNSAT", b"UNSATISFIABLE"), _Status.UNSATISFIABLE),
    **dict.fromkeys((b"INDET", b"INDETERMINATE"), _Status.UNKNOWN),
}
_GAVE_UP_LINES = b"c UNKNOWN", b"c exit 0"  # in place of a status line: CaDiCaL's, and Kissat's before 4.0
# Many pseudo-Boolean solvers always exit 0, and 30 means an optimum or a unique model. When they reach a limit of their
# own, clasp exits 1 and CryptoMiniSat 15.
_EXIT_STATUSES = {
    _Status.SATISFIABLE: (0, 10, 30),
    _Status.UNSATISFIABLE: (0, 20),
    _Status.UNKNOWN: (0, 1, 15),
}


class _Claim(NamedTuple):
    """What the solver says. `model` has the literals as it wrote them."""

    status: _Status
    model: bytes


def _max_answer_bytes(variables: int) -> int:
    """Return a generous bound on the length of a valid answer."""
    return _BYTES_PER_VALUE * variables + _SPARE_BYTES


def _parse_claim(output: _Output, model_file: bytes, variables: int, has_model_file: bool) -> _Claim:
    """Return what the solver says. Raises `_UnreadableAnswer` unless its output, model file and exit status agree."""
    if output.exit_status < 0:
        raise _UnreadableAnswer(f"ended with signal {-output.exit_status} ({signal.strsignal(-output.exit_status)})")
    if output.is_overlong or len(model_file) > _max_answer_bytes(variables):
        raise _UnreadableAnswer(f"gave an answer that is far too long for {variables:,} variables")
    statuses, model = _StatusLines(), []
    for line in output.lines:
        if line.startswith(b"v"):
            model.append(line[1:])
        else:
            statuses.add(line)
    for line in map(bytes.strip, model_file.splitlines()):
        if line[:1] in (b"s", b"c") or line in _MINISAT_LINES:
            statuses.add(line)
        elif line:
            model.append(line.removeprefix(b"v"))
    status = statuses.resolve(output.exit_status, has_model_file)
    if status is _Status.SATISFIABLE and not model:
        place = "in `v` lines or in {model}" if has_model_file else "in `v` lines; is an option hiding them?"
        raise _UnreadableAnswer(f"said SATISFIABLE, but gave no model {place}")
    if status is _Status.UNSATISFIABLE and model:
        raise _UnreadableAnswer("said UNSATISFIABLE, but also gave a model")
    return _Claim(status, b" ".join(model))


class _StatusLines:
    """Collects the statuses that a solver states, in either convention."""

    def __init__(self) -> None:
        self._in_status_lines: set[_Status] = set()
        self._as_minisat: set[_Status] = set()
        self._has_given_up = False

    def add(self, line: bytes) -> None:
        line = b" ".join(line.split())
        if line in _STATUS_LINES:
            self._in_status_lines.add(_STATUS_LINES[line])
        elif line in _MINISAT_LINES:
            self._as_minisat.add(_MINISAT_LINES[line])
        elif line in _GAVE_UP_LINES:
            self._has_given_up = True
        elif line.startswith(b"s"):
            raise _UnreadableAnswer(f"gave the unknown status line {_excerpt(line)}")

    def resolve(self, exit_status: int, has_model_file: bool) -> _Status:
        """Return the one stated status. Raises `_UnreadableAnswer` if there is none, or anything contradicts it."""
        if self._as_minisat and not (self._in_status_lines or has_model_file):
            advice = 'name a file for its answer, as in [minisat, "{cnf}", "{model}"]'
            raise _UnreadableAnswer(f"answers as MiniSat does, without `s` and `v` lines; {advice}")
        stated = self._in_status_lines | self._as_minisat
        if not stated and not self._has_given_up:
            raise _UnreadableAnswer(
                f"ended with exit status {exit_status}, and without an `s` line or any other answer"
            )
        if len(stated) > 1:
            raise _UnreadableAnswer(f"said both {' and '.join(sorted(one.value for one in stated))}")
        status = stated.pop() if stated else _Status.UNKNOWN
        if exit_status not in _EXIT_STATUSES[status]:
            raise _UnreadableAnswer(f"said {status.value}, but ended with exit status {exit_status}")
        return status


def _parse_model(model: bytes, variables: int) -> tuple[Bools, Bools]:
    """Return each variable's value, and whether the model has it. A variable that the solver left out is false.

    >>> [part.tolist() for part in _parse_model(b"x1 -x3", 3)]
    [[True, False, False], [True, False, True]]
    """
    literals = np.array([_parse_literal(word, variables) for word in model.split()], np.int64)
    is_true, is_false = np.zeros((2, variables), bool)
    is_true[literals[literals > 0] - 1] = True
    is_false[-literals[literals < 0] - 1] = True
    if (is_both := is_true & is_false).any():
        raise _UnreadableAnswer(f"gave a model in which variable {is_both.argmax() + 1} is both true and false")
    return is_true, is_true | is_false


def _parse_literal(word: bytes, variables: int) -> int:
    """Return a DIMACS or OPB literal as a signed number. The 0 that ends a model stays 0."""
    try:
        literal = int(word.replace(b"~x", b"-", 1).replace(b"x", b"", 1))
    except ValueError:
        raise _UnreadableAnswer(f"gave a model with {_excerpt(word)}, which is not a literal") from None
    if abs(literal) > variables:
        raise _UnreadableAnswer(f"gave a model with {_excerpt(word)}, but the variables are 1 to {variables}")
    return literal


def _excerpt(text: bytes) -> str:
    return repr(sanitize(text[:_MAX_SHOWN].decode(errors="replace")))
