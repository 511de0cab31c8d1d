"""Is there a placement that fits the board?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pipeline.base.arrays import Bools, Ints
from pipeline.boards.board import COVERED, Board
from pipeline.constraints.clues import extract, placement_of
from pipeline.solving.backend import Decider
from pipeline.solving.interrupts import for_the_user, interruptible, is_quick
from pipeline.solving.meter import Meter
from pipeline.solving.presolve.presolved import prepared
from pipeline.solving.problem import find
from pipeline.solving.registry import DEFAULT_BACKEND, configured
from pipeline.verification.placements import verify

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
    backend: str = DEFAULT_BACKEND,
    options: Mapping[str, Any] | None = None,
    presolve: bool = True,
    timeout: float | None = None,
) -> Solution:
    """Find a placement that fits the board's clues, flags and total. Past `timeout` seconds, raise `LimitError`.

    >>> solve(Board([[Board.COVERED, 1, 0]])).mines.tolist()
    [[0, 0]]
    """
    chosen, meter = configured(backend, options), Meter()

    def work() -> tuple[Bools | None, dict[str, float]]:
        return verified_placement(board, chosen, presolve, meter), meter.figures

    placement, figures = for_the_user(timeout, work)
    return Solution(board, placement, figures)


def verified_placement(board: Board, backend: Decider, use_presolve: bool, meter: Meter) -> Bools | None:
    with meter.stage("extract"):
        clues = extract(board)
    reduced = prepared(clues, use_presolve, meter)
    if reduced is None:
        return None
    problem, quick = reduced.problem, is_quick(reduced.problem.system, board.cells.size)
    values = interruptible(lambda: find(problem, backend, meter, apart=use_presolve), quick, meter)
    if values is None:
        return None
    with meter.stage("expand"):
        placement = placement_of(board, clues, reduced.expand(values))
    with meter.stage("verify"):
        verify(board, placement)
    return placement
