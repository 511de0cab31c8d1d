"""Is there a placement that fits the board?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.files import PathLike
from pipeline.model.board import COVERED, Board
from pipeline.model.constraints import Clues, extract_clues, placement_of
from pipeline.process.limits import Stopped, error_of
from pipeline.solving.auto import after_presolve, solution
from pipeline.solving.backends import AUTO, DEFAULT_BACKEND, Decider, configure_backend
from pipeline.solving.interrupts import is_quick, run_interruptibly, run_user_call
from pipeline.solving.meter import Meter
from pipeline.solving.mine_total import find
from pipeline.solving.positions import position_of
from pipeline.solving.presolve.engine import Presolved, prepared
from pipeline.solving.proofs.writer import ProofRequest
from pipeline.verification.placements import verify

# From a board to a placement that has passed the checker.


def placement_from_backend(board: Board, backend: Decider, use_presolve: bool, meter: Meter) -> Bools | None:
    """With one backend doing all of the search."""
    with meter.stage("extract"):
        clues = extract_clues(board)
    reduced = prepared(clues, use_presolve, meter)
    if reduced is None:
        return None
    problem, quick = reduced.problem, is_quick(reduced.problem.system, board.cells.size)
    values = run_interruptibly(lambda: find(problem, backend, meter, apart=use_presolve), quick, meter)
    return None if values is None else expanded(board, clues, reduced, values, meter)


def expanded(board: Board, clues: Clues, reduced: Presolved, values: Bools, meter: Meter) -> Bools:
    """The verified placement behind a solution of what presolve left."""
    with meter.stage("expand"):
        placement = placement_of(board, clues, reduced.expand(values))
    with meter.stage("verify"):
        verify(board, placement)
    return placement


Consistency = Literal["consistent", "inconsistent"]


@dataclass(frozen=True, eq=False)
class Solution:
    """`placement` is true at every mine, flags included, and has passed the placement checker.

    It is None for an inconsistent board. `figures` holds stage times and solver counters.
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
    """Find a placement that fits the board's clues, flags and total. Past `timeout` seconds, raise `LimitError`.

    `auto` picks its methods from the board. Any other `backend` does all of the search itself.

    If the board is inconsistent, a proof of that goes into the folder `proof`, for `check`. One that is out of reach
    raises `LimitError`.

    >>> solve(Board([[Board.COVERED, 1, 0]])).mines.tolist()
    [[0, 0]]
    """
    name, meter = effective_backend(backend, options, presolve), Meter()
    request = None if proof is None else ProofRequest.of(proof, presolve, timeout)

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
    """`auto` has no options, and always presolves. So to ask for either without a backend's name is to ask CaDiCaL."""
    return DEFAULT_BACKEND if name == AUTO and (options or not presolve) else name


def find_placement(board: Board, backend: Decider | None, presolve: bool, meter: Meter) -> Bools | None:
    """What `solve` and a sweep's trials both run. No `backend` stands for `auto`."""
    if backend is None and presolve:
        return chosen_placement(board, meter)
    return placement_from_backend(board, backend or configure_backend(DEFAULT_BACKEND), presolve, meter)


def chosen_placement(board: Board, meter: Meter) -> Bools | None:
    """A verified placement, by the methods that suit the board."""
    with meter.stage("solve"):
        position = position_of(board)
        placement = position.placement() if position else None
    if position is not None:
        meter.figures |= position.figures
        if placement is not None:
            with meter.stage("verify"):
                verify(board, placement)
        return placement
    with meter.stage("extract"):
        clues = extract_clues(board)

    def work(reduced: Presolved, may_give_up: bool) -> Bools | None:
        values = solution(reduced.problem, meter, may_give_up)
        return None if values is None else expanded(board, clues, reduced, values, meter)

    return after_presolve(clues, True, meter, work)
