"""Answers a question again from scratch, for an answer that carries no witness of its own.

A second opinion is worth having only if it cannot share a fault with the first. So it starts from the source circuit,
or from the board's cells, goes through this package's own encoding, and uses no solver library that the answer came
from. The methods that need no library at all are asked first. Each method is asked once, and remembered.

A library runs in a process of its own, so that it has a time limit and leaves nothing in the memory of the caller,
whose size is being measured.
"""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import NamedTuple, TypeVar

from pipeline.core.errors import LimitError, VerificationError
from pipeline.core.outcomes import EXPLAINED, Stop, Termination
from pipeline.core.plugins import has_ganak
from pipeline.model.board import Board
from pipeline.process.child import isolated
from pipeline.process.limits import Stopped, stop_of_error
from pipeline.verification import solvers
from pipeline.verification.enumeration import Enumerated, enumerated
from pipeline.verification.evidence import GENERATOR, Basis, Evidence, Method
from pipeline.verification.rules import Goal, Rulebook, rules_of_board, rules_of_goal
from pipeline.verification.simulation import satisfying_assignments

T = TypeVar("T")

Libraries = Collection[str] | None  # those that an answer came from; None if nobody has said

MIN_SECONDS = 10.0  # a library's time, however little the answer itself was given
OUT_OF_REACH = Stop(Termination.REFUSED, "no independent method reaches an instance of this size")
_NO_OTHER_COUNTER = Stop(Termination.REFUSED, "only Ganak could check this answer: pyganak is missing, or gave it")
_DECIDERS = {Method.ORTOOLS: solvers.ortools_satisfiable, Method.PYSAT: solvers.pysat_satisfiable}
_COUNTERS = {Method.GANAK: solvers.ganak_count, Method.ORTOOLS: solvers.ortools_count}


class HasSolution(VerificationError):
    """What was called inconsistent is not."""


class Counted(NamedTuple):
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
        """Evidence that there is no solution, or None if that is out of reach. Raises `HasSolution` if there is one.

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

    def count(self, libraries: Collection[str]) -> Counted | None:
        """The number of solutions, or None if that is out of reach. A board's is found only by enumeration."""
        if self._own_count is not None:
            return Counted(self._own_count, Evidence(self._basis, (self._own_method,)))
        if isinstance(self._subject, Board):
            return None
        others = (method for method in _COUNTERS if method not in libraries)
        if (method := next((one for one in others if one != Method.GANAK or has_ganak()), None)) is None:
            self.last_limit = _NO_OTHER_COUNTER
            return None
        if method not in self._counts:
            self._counts[method] = self._ask(_COUNTERS[method])
        solutions = self._counts[method]
        return None if solutions is None else Counted(solutions, Evidence(self._basis, (method,)))

    @cached_property
    def enumeration(self) -> Enumerated | None:
        """None for a circuit, and for a board that is out of its reach."""
        return enumerated(self._subject) if isinstance(self._subject, Board) else None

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
            return satisfying_assignments(self._subject)
        return None if self.enumeration is None else self.enumeration.placements

    def _refutes(self, method: Method) -> bool:
        if method not in self._satisfiable:
            self._satisfiable[method] = self._ask(_DECIDERS[method]) if method in _DECIDERS else self._own_opinion()
        if self._satisfiable[method]:
            claim = "the clues have a solution" if self._basis == Basis.CLUES else "the source circuit is satisfiable"
            raise HasSolution(f"{claim}, by {method}")
        return self._satisfiable[method] is not None

    def _own_opinion(self) -> bool | None:
        if isinstance(self._subject, Board) and self._subject.mines is not None:
            clues_alone = enumerated(self._subject.with_mines(None))  # far cheaper, and usually enough
            if clues_alone is None:
                return None
            if not clues_alone.placements:
                return False
        return None if self._own_count is None else self._own_count > 0

    def _ask(self, solver: Callable[[Rulebook], T]) -> T | None:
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
