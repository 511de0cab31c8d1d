"""The check of probabilities: they are expected numbers of mines, so they add up as mines do."""

import math

import numpy as np

from pipeline.core.arrays import Bools, Floats, Ints, bands
from pipeline.core.errors import VerificationError
from pipeline.model.board import Board
from pipeline.model.tiling import HyperbolicBoard

_ROUNDING = 1e-13  # allowed for each cell of a sum
_GRID_NEIGHBOURS = 8


def check_expectations(board: Board, probabilities: Floats, error_bound: float = 0.0) -> None:
    """Raise `VerificationError` unless the chances around each clue add up to it, and all of them to the total.

    A flag counts as the 1 that it holds. Each cell may be off by `error_bound`. What the clues hold is not read.

    >>> check_expectations(Board([[Board.COVERED, 1, Board.COVERED]]), np.array([[0.5, np.nan, 0.25]]))
    Traceback (most recent call last):
    pipeline.core.errors.VerificationError: cell [0, 1] shows 1 but the probabilities around it add up to 0.75
    """
    if probabilities.shape != board.cells.shape:
        raise VerificationError(f"the probabilities have shape {probabilities.shape}, the board {board.cells.shape}")
    slack = error_bound + _ROUNDING
    total = (
        _check_tiles(board, probabilities, slack)
        if isinstance(board, HyperbolicBoard)
        else _check_grid(board, probabilities, slack)
    )
    if not math.isfinite(total):
        raise VerificationError("a covered cell or a flag has no probability")
    slack *= board.cells.size
    if board.mines is not None and not total - slack <= board.mines <= total + slack:
        raise VerificationError(f"the probabilities add up to {total}, the board has {board.mines} mines")


def _check_tiles(board: HyperbolicBoard, probabilities: Floats, slack: float) -> float:
    """Returns the sum over all tiles."""
    is_clue = board.cells >= 0
    chances = np.append(np.where(is_clue, 0.0, probabilities), 0.0)  # the last is for the padding of `neighbours`
    around = sum(chances.take(column) for column in board.neighbours.T)
    _compare(board.cells, is_clue, np.atleast_2d(around), board.neighbours.shape[1] * slack, 0)
    return float(chances.sum())


def _check_grid(board: Board, probabilities: Floats, slack: float) -> float:
    """Returns the sum over all cells."""
    rows, cols = board.cells.shape
    pitch, total = cols + 2, 0.0
    for top, bottom in bands(rows, cols):
        first, last = max(top - 1, 0), min(bottom + 1, rows)
        height = bottom - top
        is_clue = board.cells[first:last] >= 0
        frame = np.zeros((height + 3, pitch))  # a border all round, and a row more for the sums to run into
        frame[first - top + 1 : last - top + 1, 1:-1] = np.where(is_clue, 0.0, probabilities[first:last])
        flat = frame.ravel()
        columns = flat[: -2 * pitch] + flat[pitch:-pitch] + flat[2 * pitch :]
        squares = columns[:-pitch] + columns[1 : 1 - pitch] + columns[2 : 2 - pitch]
        around = squares.reshape(height, pitch)[:, :cols]
        _compare(board.cells[top:bottom], is_clue[top - first : bottom - first], around, _GRID_NEIGHBOURS * slack, top)
        total += float(np.add.reduce(flat[pitch : -2 * pitch]))
    return total


def _compare(cells: Ints, is_clue: Bools, around: Floats, slack: float, top: int) -> None:
    wrong = (np.abs(around - cells) > slack) & is_clue
    if np.count_nonzero(wrong):
        row, col = np.argwhere(wrong)[0]
        fault = f"shows {cells[row, col]} but the probabilities around it add up to {around[row, col]}"
        raise VerificationError(f"cell [{top + row}, {col}] {fault}")
