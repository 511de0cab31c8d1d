"""The placement checker: the rules of the game, written once more and used by no encoder."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Bools, Floats, Ints, bands
from pipeline.core.errors import VerificationError
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.tiling import HyperbolicBoard


def verify(board: Board, placement: ArrayLike) -> None:
    """Raise `VerificationError` unless `placement` (true at every mine, flags included) fits the board.

    >>> verify(Board([[Board.COVERED, 1]]), [[False, False]])
    Traceback (most recent call last):
    pipeline.core.errors.VerificationError: cell [0, 1] shows 1 but touches 0 mines
    """
    mines = np.asarray(placement, dtype=bool)
    if mines.shape != board.cells.shape:
        raise VerificationError(f"the placement has shape {mines.shape}, the board {board.cells.shape}")
    for top, bottom in bands(board.rows, board.cols):
        cells, here = board.cells[top:bottom], mines[top:bottom]
        if isinstance(board, HyperbolicBoard):
            touching = (mines[0, board.neighbours] & (board.neighbours >= 0)).sum(axis=1)[None]
        else:
            touching = _touching(mines, top, bottom)
        wrong = ((cells >= 0) & (here | (cells != touching))) | ((cells == FLAG) & ~here)
        if np.count_nonzero(wrong):
            row, col = np.argwhere(wrong)[0]
            if cells[row, col] == FLAG:
                fault = "is flagged but holds no mine"
            elif here[row, col]:
                fault = "is revealed but holds a mine"
            else:
                fault = f"shows {cells[row, col]} but touches {touching[row, col]} mines"
            raise VerificationError(f"cell [{top + row}, {col}] {fault}")
    if board.mines is not None and (placed := np.count_nonzero(mines)) != board.mines:
        raise VerificationError(f"the placement has {placed} mines, the board {board.mines}")


def _touching(mines: Bools, top: int, bottom: int) -> Ints:
    """The mines in the 3 x 3 square around each cell. A clue that holds one itself is wrong in any case."""
    rows, cols = mines.shape
    height = bottom - top
    pitch = cols + 2
    frame = np.zeros((height + 3, pitch), np.int8)  # a border all round, and a row more for the sums to run into
    first, last = max(top - 1, 0), min(bottom + 1, rows)
    frame[first - top + 1 : last - top + 1, 1:-1] = mines[first:last]
    flat = frame.ravel()
    threes = flat[:-2] + flat[1:-1] + flat[2:]  # of each cell and the two after it
    size = height * pitch
    nines = threes[:size] + threes[pitch : pitch + size] + threes[2 * pitch : 2 * pitch + size]
    return nines.reshape(height, pitch)[:, :cols]


# The check of probabilities: they are expected numbers of mines, so they add up as mines do.


_ROUNDING = 1e-13  # allowed for each cell of a sum
_GRID_NEIGHBOURS = 8


def check_probability_sums(board: Board, probabilities: Floats, error_bound: float = 0.0) -> None:
    """Raise `VerificationError` unless the chances around each clue add up to it, and all of them to the total.

    A flag counts as the 1 that it holds. Each cell may be off by `error_bound`. What the clues hold is not read.

    >>> check_probability_sums(Board([[Board.COVERED, 1, Board.COVERED]]), np.array([[0.5, np.nan, 0.25]]))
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


# The half of an inference that a proof leaves open: that the board has a placement, and no other certain cell.


def check_certificate(board: Board, is_certain: Bools, placements: Iterable[Bools]) -> None:
    """Every covered cell that is not marked certain has to be a mine in one of the placements, and safe in another."""
    as_mine, as_safe = np.zeros((2, *board.cells.shape), bool)
    number = 0
    for number, placement in enumerate(placements, 1):
        try:
            verify(board, placement)
        except VerificationError as error:
            raise VerificationError(f"in placement {number}, {error}") from None
        as_mine |= np.asarray(placement, bool)
        as_safe |= ~np.asarray(placement, bool)
    if not number:
        raise VerificationError("it has no placement")
    one_sided = (board.cells == COVERED) & ~is_certain & ~(as_mine & as_safe)
    if one_sided.any():
        row, col = np.argwhere(one_sided)[0].tolist()
        value = "a mine" if as_mine[row, col] else "safe"
        raise VerificationError(f"cell [{row}, {col}] is not proved certain, but is {value} in every placement")
