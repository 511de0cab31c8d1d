"""Find a placement of mines that fits a board, or show that there is none.

The steps are to extract the clues, presolve them, solve what is left, expand the solution to a placement, and verify
it. A named backend does all of the search itself, through `mine_total`. The default picks its methods in `auto`.
Counting and inference share the choice of presolve, `run_after_presolve`.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.files import PathLike
from pipeline.model.board import COVERED, Board, require_board
from pipeline.model.constraints import Clues, extract_clues, placement_of
from pipeline.process.limits import Stopped, error_of
from pipeline.solving.auto import solve_problem
from pipeline.solving.backends import AUTO, DEFAULT_BACKEND, Decider, configure_backend
from pipeline.solving.diagram.building import TooWide
from pipeline.solving.interrupts import is_quick, run_interruptibly, run_user_call
from pipeline.solving.meter import Meter
from pipeline.solving.mine_total import solve_with_backend
from pipeline.solving.presolve import engine
from pipeline.solving.presolve.trail import Presolved
from pipeline.solving.problem import Problem
from pipeline.verification.placements import verify

if TYPE_CHECKING:
    from pipeline.solving.proofs.writer import ProofRequest

T = TypeVar("T")
Consistency = Literal["consistent", "inconsistent"]


@dataclass(frozen=True, eq=False)
class Solution:
    """The result of `solve`. `answer` is "consistent" or "inconsistent".

    `placement` is a verified array that is true at every mine and flag, or None. `mines` lists the covered cells that
    hold a mine, and `figures` has the stage times and counters.
    """

    board: Board
    placement: Bools | None
    figures: Mapping[str, float]

    @property
    def answer(self) -> Consistency:
        return "inconsistent" if self.placement is None else "consistent"

    @property
    def mines(self) -> Ints:
        """The covered cells that hold a mine, as rows of [row, col]."""
        if self.placement is None:
            return np.empty((0, 2), np.intp)
        return np.argwhere(self.placement & (self.board.cells == COVERED))


def solve(
    board: Board,
    *,
    backend: str = AUTO,
    options: Mapping[str, Any] | None = None,
    presolve: bool = True,
    timeout: float | None = None,
    proof: PathLike | None = None,
) -> Solution:
    """Find a placement that fits the board, and return a `Solution`.

    If the board is inconsistent and `proof` names a folder, a proof is written there.

    >>> solve(Board([[Board.COVERED, 1, 0]])).mines.tolist()
    [[0, 0]]
    """
    require_board(board)
    name, meter = effective_backend(backend, options, presolve), Meter()
    request = None if proof is None else request_proof(proof, presolve, timeout)

    def work() -> tuple[Bools | None, dict[str, float]]:
        try:
            decider = None if name == AUTO else configure_backend(name, options)
            return find_placement(board, decider, presolve, meter), meter.figures
        except Stopped as stopped:  # an outside solver has crashed, and its output says why
            raise error_of(stopped.stop, in_full=True) from None

    placement, figures = run_user_call(timeout, work)
    if request is not None and placement is None:
        request.of_inconsistency(board)
    return Solution(board, placement, figures)


def effective_backend(name: str, options: Mapping[str, Any] | None, presolve: bool) -> str:
    """Return the backend that will run. `auto` becomes CaDiCaL if it is given options or no presolve."""
    return DEFAULT_BACKEND if name == AUTO and (options or not presolve) else name


def request_proof(folder: PathLike, presolve: bool, timeout: float | None) -> "ProofRequest":
    """Prepare to write a proof. The proof code is imported only here, since most calls never need it."""
    from pipeline.solving.proofs.writer import ProofRequest

    return ProofRequest.of(folder, presolve, timeout)


def find_placement(board: Board, backend: Decider | None, presolve: bool, meter: Meter) -> Bools | None:
    """Do the work of `solve`, or of a trial that solves. A `backend` of None means `auto`."""
    if backend is None and presolve:
        return _auto_placement(board, meter)
    return placement_from_backend(board, backend or configure_backend(DEFAULT_BACKEND), presolve, meter)


def placement_from_backend(board: Board, backend: Decider, use_presolve: bool, meter: Meter) -> Bools | None:
    """Return a verified placement, or None, with one backend doing all of the search."""
    with meter.stage("extract"):
        clues = extract_clues(board)
    reduced = _prepare_problem(clues, use_presolve, meter)
    if reduced is None:
        return None
    problem, quick = reduced.problem, is_quick(reduced.problem.system, board.cells.size)
    search = partial(solve_with_backend, problem, backend, meter, by_component=use_presolve)
    values = run_interruptibly(search, quick, meter)
    return None if values is None else _expand_and_verify(board, clues, reduced, values, meter)


def _auto_placement(board: Board, meter: Meter) -> Bools | None:
    """Return a verified placement, or None, by the methods that suit the board."""
    with meter.stage("extract"):
        clues = extract_clues(board)

    def work(reduced: Presolved, may_give_up: bool) -> Bools | None:
        values = solve_problem(reduced.problem, meter, may_give_up)
        return None if values is None else _expand_and_verify(board, clues, reduced, values, meter)

    return run_after_presolve(clues, True, meter, work)


def _expand_and_verify(board: Board, clues: Clues, reduced: Presolved, values: Bools, meter: Meter) -> Bools:
    """Turn a solution of the presolved problem into a placement, and verify it."""
    with meter.stage("expand"):
        placement = placement_of(board, clues, reduced.expand(values))
    with meter.stage("verify"):
        verify(board, placement)
    return placement


def run_after_presolve(clues: Clues, presolve: bool, meter: Meter, work: Callable[[Presolved, bool], T]) -> T | None:
    """Return `work(reduced, may_give_up)` after as much presolve as pays, or None if that shows inconsistency.

    The full presolve is what makes a circuit's board easy. On random mines it costs ten times as much as all that
    follows, so they get the light one first. If `work` then gives up by raising `TooWide`, it is called again after the
    full presolve.
    """
    if presolve and not engine.is_regular(clues):
        if (reduced := _prepare_problem(clues, True, meter, lightly=True)) is None:
            return None
        with suppress(TooWide):
            return work(reduced, not reduced.problem.has_long_rows())  # the full presolve cannot simplify long rows
        for name in ("presolved_variables", "presolved_constraints"):
            del meter.figures[name]
    reduced = _prepare_problem(clues, presolve, meter)
    return None if reduced is None else work(reduced, False)


def _prepare_problem(clues: Clues, presolve: bool, meter: Meter, *, lightly: bool = False) -> Presolved | None:
    """Return the problem to solve, with or without presolve, or None if that already shows inconsistency."""
    if not presolve:
        with meter.stage("extract"):
            has_empty_row = (clues.members < 0).all(axis=0).any()
            return None if has_empty_row else Presolved(Problem.of(clues), [])
    with meter.stage("presolve"):
        result = engine.presolve(clues, lightly=lightly)
    meter.add(
        presolved_variables=result.problem.system.num_variables if result else 0,
        presolved_constraints=len(result.problem.system) if result else 0,
    )
    return result
