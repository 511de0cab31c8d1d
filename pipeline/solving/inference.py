"""Which covered cells are certainly safe, or certainly mines?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

import numpy as np

from pipeline.base.arrays import Bools, Floats, Ints
from pipeline.base.errors import VerificationError, unknown
from pipeline.boards.board import FLAG, Board
from pipeline.constraints.clues import extract
from pipeline.solving.certainty import certain_values
from pipeline.solving.consistency import Consistency
from pipeline.solving.counting.chances import Arithmetic
from pipeline.solving.counting.cost import DEFAULT_MEMORY_MB
from pipeline.solving.counting.routes import Route
from pipeline.solving.counting.solutions import cell_chances, checked_memory
from pipeline.solving.interrupts import for_the_user
from pipeline.solving.meter import Meter
from pipeline.solving.positions.position import position_of
from pipeline.verification.expectations import check_expectations

_ALMOST_ONE = np.nextafter(1.0, 0.0)
ARITHMETICS = get_args(Arithmetic)


@dataclass(frozen=True, eq=False)
class Inference:
    """`safe` and `mines` are the certain covered cells, as rows of [row, col]; empty if the board is inconsistent.

    On request, and for a consistent board: `probabilities` has the board's shape, with NaN at clues and 1 at
    flags, and is exactly 0 or 1 only where a cell is certain. `certificate` holds verified placements in which
    every other covered cell is both safe and a mine.

    `error_bound` is None if the probabilities are ratios of exact counts, rounded once. Otherwise they come from
    floating point, and none is further than that from the truth. The certain cells are exact either way.
    """

    answer: Consistency
    safe: Ints
    mines: Ints
    probabilities: Floats | None
    certificate: list[Bools] | None
    figures: Mapping[str, float]
    error_bound: float | None = None

    @property
    def inferable(self) -> bool:
        """The decision problem: is any covered cell certain?"""
        return bool(len(self.safe) or len(self.mines))


def infer(
    board: Board,
    *,
    probabilities: bool = False,
    certificate: bool = False,
    presolve: bool = True,
    timeout: float | None = None,
    arithmetic: Arithmetic = "auto",
    memory_mb: int = DEFAULT_MEMORY_MB,
) -> Inference:
    """Find every certain cell, with the mine total part of the reasoning.

    With the `arithmetic` `auto`, probabilities are `exact` where that takes a few seconds and at most `memory_mb`, and
    else `float`.

    >>> infer(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1)).safe.tolist()
    [[0, 3]]
    """
    if arithmetic not in ARITHMETICS:
        raise unknown("arithmetic", arithmetic, ARITHMETICS)
    how = presolve, Meter(), arithmetic, checked_memory(memory_mb)
    return for_the_user(timeout, lambda: inference(board, probabilities, certificate, *how))


def inference(
    board: Board,
    probabilities: bool,
    certificate: bool,
    presolve: bool,
    meter: Meter,
    arithmetic: Arithmetic = "auto",
    memory_mb: int = DEFAULT_MEMORY_MB,
) -> Inference:
    may_be_short = presolve and not certificate and not (probabilities and arithmetic == "float")
    if may_be_short and (result := _short_way(board, probabilities, meter)):
        return result
    with meter.stage("extract"):
        clues = extract(board)
    fixed = grid = error_bound = placements = None
    if probabilities and (chances := cell_chances(clues, presolve, meter, arithmetic, memory_mb)):
        fixed, error_bound = np.where(chances.true == 0, 0, np.where(chances.false == 0, 1, -1)), chances.error_bound
        grid = np.where(board.cells == FLAG, 1.0, np.nan)
        grid.reshape(-1)[clues.cells] = np.where(fixed == 1, 1.0, np.minimum(chances.true, _ALMOST_ONE))
        with meter.stage("verify"):
            check_expectations(board, grid, error_bound or 0.0)
    if certificate or not probabilities:
        searched, placements = certain_values(board, clues, presolve, meter, certificate) or (None, None)
        if probabilities and not np.array_equal(np.asarray(searched), np.asarray(fixed)):
            raise VerificationError("counting and search disagree on which cells are certain")
        fixed = searched
    if fixed is None:
        nothing = np.empty((0, 2), np.intp)
        return Inference("inconsistent", nothing, nothing, None, None, meter.figures)
    safe, mines = (np.array(np.divmod(clues.cells[fixed == value], board.cols)).T for value in (0, 1))
    return Inference("consistent", safe, mines, grid, placements, meter.figures, error_bound)


def _short_way(board: Board, probabilities: bool, meter: Meter) -> Inference | None:
    with meter.stage("solve"):
        if (position := position_of(board)) is None:
            return None
        grid = position.probabilities() if probabilities and position.is_consistent else None
        safe, mines = position.certain()
    if probabilities:
        meter.routes.add(Route.DECOMPOSITION)
    if grid is not None:
        with meter.stage("verify"):
            check_expectations(board, grid)
    return Inference("consistent" if position.is_consistent else "inconsistent", safe, mines, grid, None, meter.figures)
