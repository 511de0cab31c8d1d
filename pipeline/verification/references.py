"""Answers a question again from scratch, for an answer that carries no witness of its own.

A second opinion is worth having only if it cannot share a fault with the first. So it starts from the source circuit,
or from the board's cells, goes through this package's own encoding, and uses no solver library that the answer came
from. The methods that need no library at all are asked first. Each method is asked once, and remembered.

A library runs in a process of its own, so that it has a time limit and leaves nothing in the memory of the caller,
whose size is being measured.
"""

from collections.abc import Callable, Collection, Iterable
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from pipeline.core.arrays import Floats, Ints
from pipeline.core.errors import LimitError, VerificationError
from pipeline.core.outcomes import EXPLAINED, Stop, Termination
from pipeline.core.plugins import has_ganak
from pipeline.model.board import COVERED, Board
from pipeline.process.child import isolated
from pipeline.process.limits import Stopped, stop_of_error
from pipeline.verification import methods
from pipeline.verification.methods import (
    Enumeration,
    Goal,
    Place,
    RuleSet,
    count_by_simulation,
    enumerate_placements,
    rules_of_board,
    rules_of_goal,
)

# What can stand behind a verified answer. The values are those of the columns `verified_by` and `verified_with`.


class Basis(StrEnum):
    PLACEMENT = "placement"
    PROOF = "proof"
    GENERATOR = "generator"
    SOURCE_CIRCUIT = "source circuit"
    CLUES = "clues"


class Method(StrEnum):
    """The last three are named after the solver library that they use. The others use none."""

    CHECKER = "checker"
    DRATIFY = "dratify"
    CONSTRUCTION = "construction"
    SIMULATION = "simulation"
    ENUMERATION = "enumeration"
    ORTOOLS = "ortools"
    PYSAT = "python-sat"
    GANAK = "pyganak"


class Evidence(NamedTuple):
    """It takes two methods when it is not known which library the answer came from."""

    basis: Basis
    methods: tuple[Method, ...]


PLACEMENT = Evidence(Basis.PLACEMENT, (Method.CHECKER,))
PROOF = Evidence(Basis.PROOF, (Method.DRATIFY,))
GENERATOR = Evidence(Basis.GENERATOR, (Method.CONSTRUCTION,))


T = TypeVar("T")

Libraries = Collection[str] | None  # those that an answer came from; None if nobody has said

MIN_SECONDS = 10.0  # a library's time, however little the answer itself was given
OUT_OF_REACH = Stop(Termination.REFUSED, "no independent method reaches an instance of this size")
_NO_OTHER_COUNTER = Stop(Termination.REFUSED, "only Ganak could check this answer: pyganak is missing, or gave it")
_DECIDERS = {Method.ORTOOLS: methods.ortools_satisfiable, Method.PYSAT: methods.pysat_satisfiable}
_COUNTERS = {Method.GANAK: methods.ganak_count, Method.ORTOOLS: methods.ortools_count}


class FalseRefutation(VerificationError):
    """What was called inconsistent is not."""


class ReferenceCount(NamedTuple):
    solutions: int
    evidence: Evidence


class Reference:
    """Each library gets `seconds`. `last_limit` is the latest limit that one of them ran into.

    `generator_refutes` says that the subject was made so as to have no solution.
    """

    def __init__(self, subject: Board | Goal, seconds: float, *, generator_refutes: bool = False) -> None:
        self._subject, self.seconds, self._generator_refutes = subject, seconds, generator_refutes
        self._basis = Basis.CLUES if isinstance(subject, Board) else Basis.SOURCE_CIRCUIT
        self._own_method = Method.ENUMERATION if isinstance(subject, Board) else Method.SIMULATION
        self._satisfiable: dict[Method, bool | None] = {}  # None: out of its reach
        self._counts: dict[Method, int | None] = {}
        self.last_limit: Stop | None = None

    def refutation(self, libraries: Libraries) -> Evidence | None:
        """Evidence that there is no solution, or None if that is out of reach. Raises `FalseRefutation` if there is one.

        If the answer's library is not known, two different ones must agree: one of them is then another.
        """
        if evidence := self.refutation_without_library():
            return evidence
        if libraries is None:
            methods = tuple(_DECIDERS)
        else:
            methods = tuple(method for method in _DECIDERS if method not in libraries)[:1]
        return Evidence(self._basis, methods) if methods and all(map(self._refutes, methods)) else None

    def refutation_without_library(self) -> Evidence | None:
        if self._refutes(self._own_method):
            return Evidence(self._basis, (self._own_method,))
        return GENERATOR if self._generator_refutes else None

    def count(self, libraries: Collection[str]) -> ReferenceCount | None:
        """The number of solutions, or None if that is out of reach. A board's is found only by enumeration."""
        if self._own_count is not None:
            return ReferenceCount(self._own_count, Evidence(self._basis, (self._own_method,)))
        if isinstance(self._subject, Board):
            return None
        others = (method for method in _COUNTERS if method not in libraries)
        if (method := next((one for one in others if one != Method.GANAK or has_ganak()), None)) is None:
            self.last_limit = _NO_OTHER_COUNTER
            return None
        if method not in self._counts:
            self._counts[method] = self._ask(_COUNTERS[method])
        solutions = self._counts[method]
        return None if solutions is None else ReferenceCount(solutions, Evidence(self._basis, (method,)))

    @cached_property
    def enumeration(self) -> Enumeration | None:
        """None for a circuit, and for a board that is out of its reach."""
        return enumerate_placements(self._subject) if isinstance(self._subject, Board) else None

    @property
    def refuted_with(self) -> list[Method]:
        return [method for method, satisfiable in self._satisfiable.items() if satisfiable is False]

    def recall(self, refuted_with: Iterable[Method], limit: Stop | None) -> None:
        """Take over what another process has found out, and the limit that any other library ran into there."""
        self._satisfiable |= dict.fromkeys(refuted_with, False)
        if limit is not None:
            self.last_limit = limit
            self._satisfiable = dict.fromkeys(_DECIDERS) | self._satisfiable

    @cached_property
    def _own_count(self) -> int | None:
        if isinstance(self._subject, Goal):
            return count_by_simulation(self._subject)
        return None if self.enumeration is None else self.enumeration.placements

    def _refutes(self, method: Method) -> bool:
        if method not in self._satisfiable:
            self._satisfiable[method] = self._ask(_DECIDERS[method]) if method in _DECIDERS else self._own_opinion()
        if self._satisfiable[method]:
            claim = "the clues have a solution" if self._basis == Basis.CLUES else "the source circuit is satisfiable"
            raise FalseRefutation(f"{claim}, by {method}")
        return self._satisfiable[method] is not None

    def _own_opinion(self) -> bool | None:
        if isinstance(self._subject, Board) and self._subject.mines is not None:
            clues_alone = enumerate_placements(self._subject.with_mines(None))  # far cheaper, and usually enough
            if clues_alone is None:
                return None
            if not clues_alone.placements:
                return False
        return None if self._own_count is None else self._own_count > 0

    def _ask(self, solver: Callable[[RuleSet], T]) -> T | None:
        """None if it ran into a limit. A crash is raised: a check that could not run must not pass unnoticed."""
        subject = self._subject

        def work() -> T:
            return solver(rules_of_board(subject) if isinstance(subject, Board) else rules_of_goal(subject))

        try:
            return isolated(self.seconds, work)
        except (Stopped, LimitError) as error:
            if (stop := stop_of_error(error)).termination not in EXPLAINED:
                raise
            self.last_limit = stop
            return None


# Holds counts and inferences to a `Reference`. Each check gives its evidence, or None if none is within reach.


_TOLERANCE = 1e-12  # a probability is a ratio of exact integers, rounded once
_MAX_ERROR_BOUND = 1e-6  # what the manual promises of floating point
_MAX_SHOWN_BITS = 200


class InferredCells(NamedTuple):
    """The certain cells as rows of [row, col], and the chance of a mine under every cell if that was asked for.

    Probabilities from floating point come with the `error_bound` that is claimed for them.
    """

    safe: Ints
    mines: Ints
    probabilities: Floats | None
    error_bound: float | None = None


def check_count(count: int, reference: Reference, libraries: Collection[str]) -> Evidence | None:
    if not count:
        return reference.refutation(libraries)
    counted = reference.count(libraries)
    if counted is None:
        return None
    if count != counted.solutions:
        basis, (method,) = counted.evidence
        raise VerificationError(
            f"the count is {_format_count(count)}, but {method} finds {_format_count(counted.solutions)} from the {basis}"
        )
    return counted.evidence


def _format_count(number: int) -> str:
    return str(number) if number.bit_length() <= _MAX_SHOWN_BITS else f"a number of {number.bit_length():,} bits"


def check_every_cell(inferred: InferredCells, board: Board, reference: Reference) -> Evidence | None:
    """For a board that was found consistent."""
    truth = reference.enumeration
    if truth is None:
        return None
    if not truth.placements:
        raise VerificationError("the board was found consistent, but enumeration finds no placement")
    places = [(row, col) for row, col in np.argwhere(board.cells == COVERED).tolist()]
    _check_cells(inferred, dict(zip(places, truth.mines, strict=True)), truth.placements)
    if len(inferred.safe) + len(inferred.mines) != sum(mines in (0, truth.placements) for mines in truth.mines):
        raise VerificationError("the certain cells include one that is not covered, or one twice")
    return Evidence(Basis.CLUES, (Method.ENUMERATION,))


def check_output_cell(
    inferred: InferredCells, output: Place, num_inputs: int, reference: Reference, libraries: Collection[str]
) -> Evidence | None:
    """On a circuit's free board, each assignment has a placement, with a mine at `output` if it meets the goal.

    Probabilities may be given only if none has a second.
    """
    counted = reference.count(libraries)
    if counted is None:
        return None
    _check_cells(inferred, {output: counted.solutions}, 2**num_inputs)
    return counted.evidence


def _check_cells(inferred: InferredCells, mines_at: dict[Place, int], placements: int) -> None:
    safe, mined = ({(row, col) for row, col in cells.tolist()} for cells in (inferred.safe, inferred.mines))
    tolerance = _TOLERANCE if inferred.error_bound is None else inferred.error_bound
    if not tolerance <= _MAX_ERROR_BOUND:
        raise VerificationError(f"the probabilities have an error bound of {tolerance:g}, past {_MAX_ERROR_BOUND:g}")
    for place, mines in mines_at.items():
        truth = f"it is a mine in {_format_count(mines)} of {_format_count(placements)} placements"
        if (place in safe, place in mined) != (mines == 0, mines == placements):
            called = "safe" if place in safe else "a mine" if place in mined else "undecided"
            raise VerificationError(f"cell {list(place)} is called {called}, but {truth}")
        if inferred.probabilities is not None:
            chance = float(inferred.probabilities[place])
            if not (0 <= chance <= 1 and abs(Fraction(chance) - Fraction(mines, placements)) <= tolerance):
                given = f"the probability {chance} to within {tolerance:.1e}"
                raise VerificationError(f"cell {list(place)} is given {given}, but {truth}")
