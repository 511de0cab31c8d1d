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

import os
import re
import selectors
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.errors import LimitError, VerificationError
from pipeline.core.outcomes import Stop, Termination
from pipeline.core.plugins import Words
from pipeline.core.text import sanitize, with_output
from pipeline.core.workspace import saving_output, temporary_folder
from pipeline.model.cnf import Encoding, dimacs_text, encode, opb_text, to_relations
from pipeline.model.constraints import Constraints, is_satisfied
from pipeline.process.limits import OUTSIDE_SIGNALS, Killed, Stopped, oom_kill_count, stop_of_exit
from pipeline.solving.backends import Backend
from pipeline.solving.backends.command_line import DEFAULT_ENCODING, MODEL, OPB, Command
from pipeline.solving.meter import Meter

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
) -> Bools | None:
    """Run the solver. `depends_on` names further files that it uses, and `name` is only a label for the report."""
    line = Command(tuple(argv), tuple(depends_on or ()))
    with meter.stage("encode"):
        problem = _encode_input(constraints, line, encoding)
    meter.add(encoded_variables=problem.variables, encoded_constraints=problem.constraints)
    oom_kills_before = oom_kill_count()
    output, model_file = _run_solver(problem, line, meter)
    try:
        with meter.stage("verify"):
            return _read_answer(constraints, problem, line, output, model_file)
    except _UnreadableAnswer as error:
        # A solver that printed an answer did not run out of memory, whatever its comments say.
        error_text = output.tail.decode(errors="replace") if not output.lines else ""
        status = output.exit_status
        if status - _SHELL_SIGNAL_BASE in OUTSIDE_SIGNALS:
            status = _SHELL_SIGNAL_BASE - status
        termination = stop_of_exit(status, error_text, oom_kill_count() > oom_kills_before).termination
        stop = Stop(termination, with_output(f"{line.program} {error}", output.tail))
        raise (Killed if -status in OUTSIDE_SIGNALS else Stopped)(stop) from None


def _encode_input(constraints: Constraints, line: Command, encoding: Encoding) -> _Input:
    if line.format == OPB:
        relations = to_relations(constraints)
        text = opb_text(constraints.num_variables, relations, short_header=line.needs_short_header)
        return _Input(constraints.num_variables, len(relations), text)
    cnf = encode(constraints, encoding)
    return _Input(cnf.variables, len(cnf), dimacs_text(cnf))


def _run_solver(problem: _Input, line: Command, meter: Meter) -> tuple[_Output, bytes]:
    """Return the solver's output and the start of its model file, which is empty if it wrote none."""
    max_bytes = _max_answer_bytes(problem.variables)
    with temporary_folder() as folder:
        files = {line.format: folder / f"input.{line.format}", MODEL: folder / "model.txt"}
        with meter.stage("load"), open(files[line.format], "wb") as stream:
            stream.writelines(problem.text)
        words = line.fill_placeholders(files)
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


def _check_files(options: Mapping[str, Any]) -> None:
    """Raise `InputError` if the command line is malformed, or a file that it needs is missing."""
    Command.of(options).files()


BACKEND = Backend(command, check=_check_files)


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
        raise _UnreadableAnswer(f"gave a model with {_excerpt(word)}, which is no literal") from None
    if abs(literal) > variables:
        raise _UnreadableAnswer(f"gave a model with {_excerpt(word)}, but the variables are 1 to {variables}")
    return literal


def _excerpt(text: bytes) -> str:
    return repr(sanitize(text[:_MAX_SHOWN].decode(errors="replace")))
