"""Checks an answer that has no witness of its own, such as "inconsistent" or a count, against a second answer.

The second answer is only worth having if it cannot share a fault with the first. So it starts from the source circuit
or from the board's cells, uses this package's own encoding, and uses no solver library that the first answer came from.
The methods that need no library are tried first. Each method runs at most once, and its result is remembered.

A library runs in a subprocess. That gives it a time limit, and keeps it out of the caller's memory, which is measured.
"""

from collections.abc import Callable, Collection, Iterable
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from pipeline.core.arrays import Floats, Ints
from pipeline.core.errors import EXPLAINED, LimitError, Stop, Termination, VerificationError
from pipeline.core.plugins import has_ganak
from pipeline.model.board import COVERED, Board, Cell
from pipeline.process.child import isolated
from pipeline.process.limits import Stopped, stop_of_error
from pipeline.verification import methods
from pipeline.verification.methods import (
    Enumeration,
    Goal,
    RuleSet,
    count_by_simulation,
    enumerate_placements,
    rules_of_board,
    rules_of_goal,
)


class Basis(StrEnum):
    """What the evidence for an answer rests on. The values are those of the column `verified_by`."""

    PLACEMENT = "placement"
    PROOF = "proof"
    _GENERATOR = "generator"
    SOURCE_CIRCUIT = "source circuit"
    CLUES = "clues"
    MOVES = "moves"


class Method(StrEnum):
    """How evidence was found, as in the column `verified_with`. Only the last three use a solver library."""

    CHECKER = "checker"
    REFEREE = "referee"
    DRATIFY = "dratify"
    CONSTRUCTION = "construction"
    SIMULATION = "simulation"
    ENUMERATION = "enumeration"
    ORTOOLS = "ortools"
    PYSAT = "python-sat"
    GANAK = "pyganak"


class Evidence(NamedTuple):
    """Why an answer counts as verified. There are two methods if it is not known which library gave the answer."""

    basis: Basis
    methods: tuple[Method, ...]


PLACEMENT = Evidence(Basis.PLACEMENT, (Method.CHECKER,))
MOVES = Evidence(Basis.MOVES, (Method.REFEREE,))
PROOF = Evidence(Basis.PROOF, (Method.DRATIFY,))
_GENERATOR = Evidence(Basis._GENERATOR, (Method.CONSTRUCTION,))


# Second answers

T = TypeVar("T")

Libraries = Collection[str] | None  # the solver libraries that an answer came from, or None if they are unknown

MIN_SECONDS = 10.0  # the least time limit for a library, however little time the answer itself had
OUT_OF_REACH = Stop(Termination.REFUSED, "the instance is too large for every independent method")
_NO_OTHER_COUNTER = Stop(
    Termination.REFUSED, "only Ganak could check this answer, but pyganak is missing or computed the answer itself"
)
# These are in order of preference. CP-SAT is loaded anew in each subprocess, and can be much slower than CaDiCaL.
_DECIDERS = {Method.ORTOOLS: methods.ortools_satisfiable, Method.PYSAT: methods.pysat_satisfiable}
_COUNTERS = {Method.GANAK: methods.ganak_count, Method.ORTOOLS: methods.ortools_count}


class FalseRefutation(VerificationError):
    """Something that was called inconsistent has a solution, which `method` found."""

    method: Method


class ReferenceCount(NamedTuple):
    solutions: int
    evidence: Evidence


class Reference:
    """Second answers for one board or circuit. Each library may run for `seconds`.

    `generator_refutes` says that the subject was built to have no solution. `last_limit` is the latest limit that a
    library ran into.
    """

    def __init__(self, subject: Board | Goal, seconds: float, *, generator_refutes: bool = False) -> None:
        self._subject, self.seconds, self._generator_refutes = subject, seconds, generator_refutes
        self._basis = Basis.CLUES if isinstance(subject, Board) else Basis.SOURCE_CIRCUIT
        self._library_free_method = Method.ENUMERATION if isinstance(subject, Board) else Method.SIMULATION
        self._satisfiable: dict[Method, bool | None] = {}  # None if the subject is out of the method's reach
        self._counts: dict[Method, int | None] = {}
        self.last_limit: Stop | None = None

    def refutation(self, libraries: Libraries) -> Evidence | None:
        """Return evidence that there is no solution, or None if that is out of reach. Raise if there is a solution.

        If the answer's library is unknown, two different libraries must agree, since at most one of them can be it.
        """
        if evidence := self.refutation_without_library():
            return evidence
        if libraries is None:
            methods = tuple(_DECIDERS)
        else:
            methods = tuple(method for method in _DECIDERS if method not in libraries)[:1]
        return Evidence(self._basis, methods) if methods and all(map(self._refutes, methods)) else None

    def satisfiability(self, libraries: Collection[str]) -> tuple[bool, Evidence] | None:
        """Return whether there is a solution, with the evidence, or None if that is out of reach."""
        try:
            evidence = self.refutation(libraries)
        except FalseRefutation as found:
            return True, Evidence(self._basis, (found.method,))
        return evidence and (False, evidence)

    def refutation_without_library(self) -> Evidence | None:
        """Like `refutation`, but use only simulation, enumeration and what the generator knows."""
        if self._refutes(self._library_free_method):
            return Evidence(self._basis, (self._library_free_method,))
        return _GENERATOR if self._generator_refutes else None

    def count(self, libraries: Collection[str]) -> ReferenceCount | None:
        """Count the solutions, or return None if that is out of reach. A board is counted only by enumeration."""
        if self._count_without_library is not None:
            return ReferenceCount(self._count_without_library, Evidence(self._basis, (self._library_free_method,)))
        if isinstance(self._subject, Board):
            return None
        others = (method for method in _COUNTERS if method not in libraries)
        if (method := next((one for one in others if one != Method.GANAK or has_ganak()), None)) is None:
            self.last_limit = _NO_OTHER_COUNTER
            return None
        if method not in self._counts:
            self._counts[method] = self._run_solver(_COUNTERS[method])
        solutions = self._counts[method]
        return None if solutions is None else ReferenceCount(solutions, Evidence(self._basis, (method,)))

    @cached_property
    def enumeration(self) -> Enumeration | None:
        """The board's enumeration. It is None for a circuit, and for a board that is out of reach."""
        return enumerate_placements(self._subject) if isinstance(self._subject, Board) else None

    @property
    def refuted_with(self) -> list[Method]:
        """The methods that have found no solution so far."""
        return [method for method, satisfiable in self._satisfiable.items() if satisfiable is False]

    def recall(self, refuted_with: Iterable[Method], limit: Stop | None) -> None:
        """Adopt another process's results: the methods that found no solution, and any limit that it met."""
        self._satisfiable |= dict.fromkeys(refuted_with, False)
        if limit is not None:
            self.last_limit = limit
            self._satisfiable = dict.fromkeys(_DECIDERS) | self._satisfiable

    @cached_property
    def _count_without_library(self) -> int | None:
        if isinstance(self._subject, Goal):
            return count_by_simulation(self._subject)
        return None if self.enumeration is None else self.enumeration.placements

    def _refutes(self, method: Method) -> bool:
        if method not in self._satisfiable:
            self._satisfiable[method] = (
                self._run_solver(_DECIDERS[method]) if method in _DECIDERS else self._decide_without_library()
            )
        if self._satisfiable[method]:
            claim = "the clues have a solution" if self._basis == Basis.CLUES else "the source circuit is satisfiable"
            error = FalseRefutation(f"{claim}, according to {method}")
            error.method = method
            raise error
        return self._satisfiable[method] is not None

    def _decide_without_library(self) -> bool | None:
        if isinstance(self._subject, Board) and self._subject.mines is not None:
            clues_alone = enumerate_placements(self._subject.with_mines(None))  # far cheaper, and usually enough
            if clues_alone is None:
                return None
            if not clues_alone.placements:
                return False
        return None if self._count_without_library is None else self._count_without_library > 0

    def _run_solver(self, solver: Callable[[RuleSet], T]) -> T | None:
        """Return the solver's result, or None at a limit. A crash is raised, so that it cannot pass unnoticed."""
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


# Checks of counts and inferences
#
# Each returns its evidence, or None if there is none within reach. It raises `VerificationError` on a wrong answer.

_TOLERANCE = 1e-12  # a probability is a ratio of exact integers, rounded once
_MAX_ERROR_BOUND = 1e-6  # what the manual promises of floating point
_MAX_PRINTED_BITS = 200


class InferredCells(NamedTuple):
    """An inference to check: the certain cells as rows of [row, col], and every cell's probability if asked for.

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
        claimed, found = _format_count(count), _format_count(counted.solutions)
        raise VerificationError(f"the count is {claimed}, but {method} finds {found} from the {basis}")
    return counted.evidence


def check_every_cell(inferred: InferredCells, board: Board, reference: Reference) -> Evidence | None:
    """Check every covered cell of an inference on a board that was found consistent."""
    truth = reference.enumeration
    if truth is None:
        return None
    if not truth.placements:
        raise VerificationError("the board was found consistent, but enumeration finds no placement")
    places = [(row, col) for row, col in np.argwhere(board.cells == COVERED).tolist()]
    _check_cells(inferred, dict(zip(places, truth.mines, strict=True)), truth.placements)
    if len(inferred.safe) + len(inferred.mines) != sum(mines in (0, truth.placements) for mines in truth.mines):
        raise VerificationError("the list of certain cells has a cell that is not covered, or has a cell twice")
    return Evidence(Basis.CLUES, (Method.ENUMERATION,))


def check_output_cell(
    inferred: InferredCells, output: Cell, num_inputs: int, reference: Reference, libraries: Collection[str]
) -> Evidence | None:
    """Check the output cell of an inference on a circuit's free board.

    On such a board each assignment has a placement, with a mine at `output` if it meets the goal. Probabilities may be
    given only if no assignment has a second placement.
    """
    counted = reference.count(libraries)
    if counted is None:
        return None
    _check_cells(inferred, {output: counted.solutions}, 2**num_inputs)
    return counted.evidence


def check_inference_board(
    inferred: InferredCells, output: Cell, reference: Reference, libraries: Collection[str]
) -> Evidence | None:
    """Check that no cell is certain if the circuit is satisfiable, and that `output` is safe if it is not."""
    certain = [*inferred.safe.tolist(), *inferred.mines.tolist()]
    if certain and list(output) not in inferred.safe.tolist():  # wrong for either answer
        raise VerificationError(
            f"cell {certain[0]} is reported as certain, but the output cell is not reported as safe"
        )
    if (found := reference.satisfiability(libraries)) is None:
        return None
    is_satisfiable, evidence = found
    if is_satisfiable == bool(certain):
        reported = (
            f"the output cell {list(output)} is reported as safe" if certain else "no cell is reported as certain"
        )
        truth = "satisfiable" if is_satisfiable else "unsatisfiable"
        raise VerificationError(f"{reported}, but the source circuit is {truth}, according to {evidence.methods[0]}")
    return evidence


def _check_cells(inferred: InferredCells, mines_at: dict[Cell, int], placements: int) -> None:
    safe, mined = ({(row, col) for row, col in cells.tolist()} for cells in (inferred.safe, inferred.mines))
    tolerance = _TOLERANCE if inferred.error_bound is None else inferred.error_bound
    if not tolerance <= _MAX_ERROR_BOUND:
        raise VerificationError(
            f"the probabilities have an error bound of {tolerance:g}, but at most {_MAX_ERROR_BOUND:g} is allowed"
        )
    for place, mines in mines_at.items():
        truth = f"it is a mine in {_format_count(mines)} of {_format_count(placements)} placements"
        if (place in safe, place in mined) != (mines == 0, mines == placements):
            called = "safe" if place in safe else "a mine" if place in mined else "undecided"
            raise VerificationError(f"cell {list(place)} is reported as {called}, but {truth}")
        if inferred.probabilities is not None:
            chance = float(inferred.probabilities[place])
            if not (0 <= chance <= 1 and abs(Fraction(chance) - Fraction(mines, placements)) <= tolerance):
                given = f"the probability {chance} to within {tolerance:.1e}"
                raise VerificationError(f"cell {list(place)} is given {given}, but {truth}")


def _format_count(number: int) -> str:
    return str(number) if number.bit_length() <= _MAX_PRINTED_BITS else f"a number of {number.bit_length():,} bits"
