"""What a solver has answered, by the conventions of the SAT and pseudo-Boolean competitions, or by MiniSat's.

    standard output             a model file        exit status
    s SATISFIABLE               SAT                 10
    v 1 -2                      1 -2 3 0
    v 3 0     or  v x1 -x2 x3

Invariant: there is an answer only if the solver has spelt one out, and nothing else that it says is against it.
"""

import signal
from enum import Enum
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.text import harmless
from pipeline.solving.backends.command.running import Ending

_BYTES_PER_VALUE, _SPARE_BYTES = 64, 2**16
_MAX_SHOWN = 40


class Unreadable(Exception):
    """The message follows the program's name."""


class SolverStatus(Enum):
    SATISFIABLE = "SATISFIABLE"
    UNSATISFIABLE = "UNSATISFIABLE"
    UNKNOWN = "UNKNOWN"


_STATUS_LINES = {
    b"s SATISFIABLE": SolverStatus.SATISFIABLE,
    b"s OPTIMUM FOUND": SolverStatus.SATISFIABLE,
    b"s UNSATISFIABLE": SolverStatus.UNSATISFIABLE,
    b"s UNKNOWN": SolverStatus.UNKNOWN,
    b"s UNSUPPORTED": SolverStatus.UNKNOWN,
    b"s INDETERMINATE": SolverStatus.UNKNOWN,
    b"s TIMELIMIT": SolverStatus.UNKNOWN,  # RoundingSat's
}
_MINISAT_LINES = {
    **dict.fromkeys((b"SAT", b"SATISFIABLE"), SolverStatus.SATISFIABLE),
    **dict.fromkeys((b"UNSAT", b"UNSATISFIABLE"), SolverStatus.UNSATISFIABLE),
    **dict.fromkeys((b"INDET", b"INDETERMINATE"), SolverStatus.UNKNOWN),
}
_GIVING_UP = b"c UNKNOWN", b"c exit 0"  # in place of a status line: CaDiCaL's, and Kissat's before 4.0
# Many pseudo-Boolean solvers always exit 0, and 30 is for an optimum or an only model. At a limit of their own, clasp
# exits 1 and CryptoMiniSat 15.
_EXIT_STATUSES = {
    SolverStatus.SATISFIABLE: (0, 10, 30),
    SolverStatus.UNSATISFIABLE: (0, 20),
    SolverStatus.UNKNOWN: (0, 1, 15),
}


class SolverClaim(NamedTuple):
    """`model` has the literals, as they were written."""

    status: SolverStatus
    model: bytes


def most_bytes(variables: int) -> int:
    """That any answer needs."""
    return _BYTES_PER_VALUE * variables + _SPARE_BYTES


def claim_of(ending: Ending, model_file: bytes, variables: int, has_model_file: bool) -> SolverClaim:
    """Raises `Unreadable`, unless the output, the file and the exit status agree."""
    if ending.exit_status < 0:
        raise Unreadable(f"ended with signal {-ending.exit_status} ({signal.strsignal(-ending.exit_status)})")
    if ending.is_overlong or len(model_file) > most_bytes(variables):
        raise Unreadable(f"gave an answer that is far too long for {variables:,} variables")
    said, model = _Said(), []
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
    if status is SolverStatus.SATISFIABLE and not model:
        place = "in `v` lines or in {model}" if has_model_file else "in `v` lines; is an option hiding them?"
        raise Unreadable(f"said SATISFIABLE, but gave no model {place}")
    if status is SolverStatus.UNSATISFIABLE and model:
        raise Unreadable("said UNSATISFIABLE, but also gave a model")
    return SolverClaim(status, b" ".join(model))


class _Said:
    """The statuses that a solver has stated."""

    def __init__(self) -> None:
        self._in_status_lines: set[SolverStatus] = set()
        self._as_minisat: set[SolverStatus] = set()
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
            raise Unreadable(f"gave the unknown status line {_shown(line)}")

    def status(self, exit_status: int, has_model_file: bool) -> SolverStatus:
        if self._as_minisat and not (self._in_status_lines or has_model_file):
            advice = 'name a file for its answer, as in [minisat, "{cnf}", "{model}"]'
            raise Unreadable(f"answers as MiniSat does, without `s` and `v` lines; {advice}")
        stated = self._in_status_lines | self._as_minisat
        if not stated and not self._has_given_up:
            raise Unreadable(f"ended with exit status {exit_status}, and without an `s` line or any other answer")
        if len(stated) > 1:
            raise Unreadable(f"said both {' and '.join(sorted(one.value for one in stated))}")
        status = stated.pop() if stated else SolverStatus.UNKNOWN
        if exit_status not in _EXIT_STATUSES[status]:
            raise Unreadable(f"said {status.value}, but ended with exit status {exit_status}")
        return status


def values_of(model: bytes, variables: int) -> tuple[Bools, Bools]:
    """Each variable's value, and whether it was given. Solvers leave out those that do not matter, so these are false.

    >>> [part.tolist() for part in values_of(b"x1 -x3", 3)]
    [[True, False, False], [True, False, True]]
    """
    literals = np.array([_literal(word, variables) for word in model.split()], np.int64)
    is_true, is_false = np.zeros((2, variables), bool)
    is_true[literals[literals > 0] - 1] = True
    is_false[-literals[literals < 0] - 1] = True
    if (is_both := is_true & is_false).any():
        raise Unreadable(f"gave a model in which variable {is_both.argmax() + 1} is both true and false")
    return is_true, is_true | is_false


def _literal(word: bytes, variables: int) -> int:
    """0 for the mark at the end of a model."""
    try:
        literal = int(word.replace(b"~x", b"-", 1).replace(b"x", b"", 1))
    except ValueError:
        raise Unreadable(f"gave a model with {_shown(word)}, which is no literal") from None
    if abs(literal) > variables:
        raise Unreadable(f"gave a model with {_shown(word)}, but the variables are 1 to {variables}")
    return literal


def _shown(text: bytes) -> str:
    return repr(harmless(text[:_MAX_SHOWN].decode(errors="replace")))
