"""Any DIMACS or OPB solver that is a program of its own.

Each call writes the constraints to a temporary file, starts the program without a shell, and reads its answer:

    line        the user's command line, its placeholders, and the files that it names
    digests     what those files hold, for fingerprints and for comparing workers
    running     the program's run, with a bound on what is kept of its output
    answers     what that output and the exit status say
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

# Runs a solver to its end. However much it prints, only the lines of its answer and the end of the rest are kept.


_TAIL_BYTES = 1500  # with a message before it, this fits a row's `error`
_CHUNK_BYTES = 2**16
_EXIT_POLL_S = 0.05  # matters only if a program that the solver has left behind holds its pipes open
# CaDiCaL and Kissat may say only in a comment that they have given up, and MiniSat says everything without the `s`.
_ANSWER_LINE = re.compile(rb"\n([sv][ \t].*|(?:c UNKNOWN|c exit 0|(?:UN)?SATISFIABLE|INDETERMINATE)\r?(?=\n))")


class _Output(NamedTuple):
    """`lines` are those of its standard output that may be part of an answer. `tail` has its standard error too."""

    exit_status: int
    lines: list[bytes]
    is_overlong: bool
    tail: bytes


def _run_program(words: Sequence[str], folder: Path, room: int) -> _Output:
    """Keeps about `room` bytes of an answer at most. The solver's own temporary files go into `folder`."""
    sieve, tail = _AnswerFilter(room), b""
    with (
        saving_output() as leave,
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
                leave(tail)
                if stream is process.stdout:
                    sieve.take(chunk)
            process.wait()
        finally:
            process.kill()
    sieve.take(b"\n")
    return _Output(process.returncode, sieve.lines, sieve.is_full, tail)


def _read_chunks(process: subprocess.Popen[bytes]) -> Iterator[tuple[object, bytes]]:
    """Each piece with its stream, until the process has ended and nothing of its own is left to read."""
    assert process.stdout and process.stderr
    with selectors.DefaultSelector() as selector:
        for stream in (process.stdout, process.stderr):
            selector.register(stream, selectors.EVENT_READ)
        while selector.get_map():
            has_ended = process.poll() is not None  # asked first, so that its last words are not missed
            ready = selector.select(0 if has_ended else _EXIT_POLL_S)
            if has_ended and not ready:
                return
            for key, _ in ready:
                if chunk := os.read(key.fd, _CHUNK_BYTES):
                    yield key.fileobj, chunk
                else:
                    selector.unregister(key.fileobj)


class _AnswerFilter:
    """Picks the lines of an answer out of a stream that comes in pieces."""

    def __init__(self, room: int) -> None:
        self.lines: list[bytes] = []
        self._room = room
        self._open_line = bytearray(b"\n")  # from the latest newline on

    @property
    def is_full(self) -> bool:
        return self._room < 0

    def take(self, chunk: bytes) -> None:
        if self.is_full:
            return
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            found = _ANSWER_LINE.findall(bytes(self._open_line) + whole + newline)
            self.lines += found
            self._room -= sum(map(len, found))
            self._open_line = bytearray(newline + rest)
        elif len(self._open_line) <= self._room + _CHUNK_BYTES:  # a longer line is a comment, or fills the room anyway
            self._open_line += rest


# What a solver has answered, by the conventions of the SAT and pseudo-Boolean competitions, or by MiniSat's.
#
#     standard output             a model file        exit status
#     s SATISFIABLE               SAT                 10
#     v 1 -2                      1 -2 3 0
#     v 3 0     or  v x1 -x2 x3
#
# Invariant: there is an answer only if the solver has spelt one out, and nothing else that it says is against it.


_BYTES_PER_VALUE, _SPARE_BYTES = 64, 2**16
_MAX_SHOWN = 40


class _UnreadableAnswer(Exception):
    """The message follows the program's name."""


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
_GIVING_UP = b"c UNKNOWN", b"c exit 0"  # in place of a status line: CaDiCaL's, and Kissat's before 4.0
# Many pseudo-Boolean solvers always exit 0, and 30 is for an optimum or an only model. At a limit of their own, clasp
# exits 1 and CryptoMiniSat 15.
_EXIT_STATUSES = {
    _Status.SATISFIABLE: (0, 10, 30),
    _Status.UNSATISFIABLE: (0, 20),
    _Status.UNKNOWN: (0, 1, 15),
}


class _Claim(NamedTuple):
    """`model` has the literals, as they were written."""

    status: _Status
    model: bytes


def _max_answer_bytes(variables: int) -> int:
    """That any answer needs."""
    return _BYTES_PER_VALUE * variables + _SPARE_BYTES


def _parse_claim(ending: _Output, model_file: bytes, variables: int, has_model_file: bool) -> _Claim:
    """Raises `_UnreadableAnswer`, unless the output, the file and the exit status agree."""
    if ending.exit_status < 0:
        raise _UnreadableAnswer(f"ended with signal {-ending.exit_status} ({signal.strsignal(-ending.exit_status)})")
    if ending.is_overlong or len(model_file) > _max_answer_bytes(variables):
        raise _UnreadableAnswer(f"gave an answer that is far too long for {variables:,} variables")
    said, model = _StatusLines(), []
    for line in ending.lines:
        if line.startswith(b"v"):
            model.append(line[1:])
        else:
            said.take(line)
    for line in map(bytes.strip, model_file.splitlines()):
        if line[:1] in (b"s", b"c") or line in _MINISAT_LINES:
            said.take(line)
        elif line:
            model.append(line.removeprefix(b"v"))
    status = said.status(ending.exit_status, has_model_file)
    if status is _Status.SATISFIABLE and not model:
        place = "in `v` lines or in {model}" if has_model_file else "in `v` lines; is an option hiding them?"
        raise _UnreadableAnswer(f"said SATISFIABLE, but gave no model {place}")
    if status is _Status.UNSATISFIABLE and model:
        raise _UnreadableAnswer("said UNSATISFIABLE, but also gave a model")
    return _Claim(status, b" ".join(model))


class _StatusLines:
    """The statuses that a solver has stated."""

    def __init__(self) -> None:
        self._in_status_lines: set[_Status] = set()
        self._as_minisat: set[_Status] = set()
        self._has_given_up = False

    def take(self, line: bytes) -> None:
        line = b" ".join(line.split())
        if line in _STATUS_LINES:
            self._in_status_lines.add(_STATUS_LINES[line])
        elif line in _MINISAT_LINES:
            self._as_minisat.add(_MINISAT_LINES[line])
        elif line in _GIVING_UP:
            self._has_given_up = True
        elif line.startswith(b"s"):
            raise _UnreadableAnswer(f"gave the unknown status line {_excerpt(line)}")

    def status(self, exit_status: int, has_model_file: bool) -> _Status:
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
    """Each variable's value, and whether it was given. Solvers leave out those that do not matter, so these are false.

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
    """0 for the mark at the end of a model."""
    try:
        literal = int(word.replace(b"~x", b"-", 1).replace(b"x", b"", 1))
    except ValueError:
        raise _UnreadableAnswer(f"gave a model with {_excerpt(word)}, which is no literal") from None
    if abs(literal) > variables:
        raise _UnreadableAnswer(f"gave a model with {_excerpt(word)}, but the variables are 1 to {variables}")
    return literal


def _excerpt(text: bytes) -> str:
    return repr(sanitize(text[:_MAX_SHOWN].decode(errors="replace")))


_SHELL_SIGNAL_BASE = 128  # a script whose solver is ended by a signal exits with this plus the signal's number


class _Input(NamedTuple):
    variables: int
    constraints: int
    text: Iterator[bytes]


def command(
    constraints: Constraints,
    meter: Meter,
    *,
    argv: Words,
    encoding: Encoding = DEFAULT_ENCODING,
    depends_on: Words | None = None,
    name: str | None = None,
) -> Bools | None:
    """`depends_on` names the files behind the program, and `name` counts only for the report."""
    line = Command(tuple(argv), tuple(depends_on or ()))
    with meter.stage("encode"):
        given = _encode_input(constraints, line, encoding)
    meter.add(encoded_variables=given.variables, encoded_constraints=given.constraints)
    kernel_kills = oom_kill_count()
    ending, model_file = _run_solver(given, line, meter)
    try:
        with meter.stage("verify"):
            return _read_answer(constraints, given, line, ending, model_file)
    except _UnreadableAnswer as fault:
        # A solver that has answered did not starve, whatever its comments say of memory.
        last_words = ending.tail.decode(errors="replace") if not ending.lines else ""
        status = ending.exit_status
        if status - _SHELL_SIGNAL_BASE in OUTSIDE_SIGNALS:
            status = _SHELL_SIGNAL_BASE - status
        termination = stop_of_exit(status, last_words, oom_kill_count() > kernel_kills).termination
        stop = Stop(termination, with_output(f"{line.program} {fault}", ending.tail))
        raise (Killed if -status in OUTSIDE_SIGNALS else Stopped)(stop) from None


def _encode_input(constraints: Constraints, line: Command, encoding: Encoding) -> _Input:
    if line.format == OPB:
        relations = to_relations(constraints)
        text = opb_text(constraints.num_variables, relations, short_header=line.needs_short_header)
        return _Input(constraints.num_variables, len(relations), text)
    cnf = encode(constraints, encoding)
    return _Input(cnf.variables, len(cnf), dimacs_text(cnf))


def _run_solver(given: _Input, line: Command, meter: Meter) -> tuple[_Output, bytes]:
    """Also gives the start of the model file, which is empty if the solver wrote none."""
    room = _max_answer_bytes(given.variables)
    with temporary_folder() as folder:
        files = {line.format: folder / f"input.{line.format}", MODEL: folder / "model.txt"}
        with meter.stage("load"), open(files[line.format], "wb") as stream:
            stream.writelines(given.text)
        words = line.fill_placeholders(files)
        try:
            with meter.stage("solve"):
                ending = _run_program(words, folder, room)
        except OSError as error:
            cause = f"cannot start {line.program}: {error.strerror}; is it a program for this machine?"
            raise Stopped(Stop(Termination.CRASH, cause)) from None
        if not files[MODEL].is_file():
            return ending, b""
        with open(files[MODEL], "rb") as model:
            return ending, model.read(room + 1)


def _read_answer(
    constraints: Constraints, given: _Input, line: Command, ending: _Output, model_file: bytes
) -> Bools | None:
    claim = _parse_claim(ending, model_file, given.variables, has_model_file=MODEL in line.placeholders)
    if claim.status is _Status.UNKNOWN:
        raise LimitError(with_output(f"{line.program} gave up without an answer", ending.tail))
    if claim.status is _Status.UNSATISFIABLE:
        return None
    values, is_given = (part[: constraints.num_variables] for part in _parse_model(claim.model, given.variables))
    if not is_satisfied(constraints, values):  # the placement checker would find this too, but has no output to show
        missing = np.count_nonzero(~is_given)
        gaps = f", and lacks {missing:,} of the {len(values):,} variables" if missing else ""
        raise VerificationError(with_output(f"the model from {line.program} breaks a constraint{gaps}", ending.tail))
    return values


def _check_files(options: Mapping[str, Any]) -> None:
    Command.of(options).files()


BACKEND = Backend(command, check=_check_files)
