"""Checks that need nothing but the rules of the game. The rules are written here once more, and no encoder uses them.

`verify` checks one placement. `check_certificate` checks the placements that show an inference to be complete, and
`check_probability_sums` checks that probabilities add up as mines do.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pipeline.core.arrays import Bools, Floats, bands
from pipeline.core.errors import VerificationError
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.tiling import HyperbolicBoard

_ROUNDING = 1e-13  # the error allowed for each term of a sum of probabilities
_GRID_NEIGHBOURS = 8


def verify(board: Board, placement: ArrayLike) -> None:
    """Raise `VerificationError` unless `placement` (true at every mine, flags included) fits the board.

    >>> verify(Board([[Board.COVERED, 1]]), [[False, False]])
    Traceback (most recent call last):
    pipeline.core.errors.VerificationError: cell [0, 1] shows 1 but touches 0 mines
    """
    mines = np.asarray(placement, dtype=bool)
    if mines.shape != board.cells.shape:
        raise VerificationError(f"the placement has shape {mines.shape}, but the board has shape {board.cells.shape}")
    for top, bottom in bands(board.rows, board.cols):
        cells, here = board.cells[top:bottom], mines[top:bottom]
        touching = _sum_around(board, mines[max(top - 1, 0) : bottom + 1], top, bottom, np.int8)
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
        raise VerificationError(f"the placement has {placed} mines, but the board's total is {board.mines}")


def _sum_around(board: Board, values: NDArray[Any], top: int, bottom: int, dtype: DTypeLike) -> NDArray[Any]:
    """Add up the values around each cell in rows `top` to `bottom`.

    `values` covers those rows, and the row above and the row below if the board has them. On a grid, the sum includes
    the cell itself. That does no harm, since a clue whose own value is not 0 is wrong in any case.
    """
    if isinstance(board, HyperbolicBoard):
        padded = np.append(values, 0).astype(dtype)  # the padding of `neighbours` is -1, and so reads this 0
        return np.atleast_2d(sum(padded.take(column) for column in board.neighbours.T))
    height, pitch = bottom - top, board.cols + 2
    frame = np.zeros((height + 3, pitch), dtype)  # a border all round, and one more row for the sums to run into
    first = 1 if top == 0 else 0
    frame[first : first + len(values), 1:-1] = values
    flat = frame.ravel()
    threes = flat[:-2] + flat[1:-1]  # each cell and the two after it
    threes += flat[2:]
    size = height * pitch
    nines = np.add(threes[:size], threes[pitch : pitch + size], out=flat[:size])  # the frame is no longer needed
    nines += threes[2 * pitch : 2 * pitch + size]
    return nines.reshape(height, pitch)[:, : board.cols]


def check_certificate(board: Board, is_certain: Bools, placements: Iterable[Bools]) -> None:
    """Check the half of an inference that a proof leaves open: there is a placement, and no other certain cell.

    Every covered cell that is not marked as certain must be a mine in one of the placements, and safe in another.
    """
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
        raise VerificationError("the certificate has no placement")
    one_sided = (board.cells == COVERED) & ~is_certain & ~(as_mine & as_safe)
    if one_sided.any():
        row, col = np.argwhere(one_sided)[0].tolist()
        value = "a mine" if as_mine[row, col] else "safe"
        raise VerificationError(f"cell [{row}, {col}] is not proved certain, but is {value} in all of its placements")


def check_probability_sums(board: Board, probabilities: Floats, error_bound: float = 0.0) -> None:
    """Raise `VerificationError` unless the probabilities add up to each clue, and all together to the mine total.

    They must, because a probability is an expected number of mines. Each may be off by `error_bound`. A flag should
    have the probability 1, and the entries of revealed cells are ignored.

    >>> check_probability_sums(Board([[Board.COVERED, 1, Board.COVERED]]), np.array([[0.5, np.nan, 0.25]]))
    Traceback (most recent call last):
    pipeline.core.errors.VerificationError: cell [0, 1] shows 1 but the probabilities around it add up to 0.75
    """
    if probabilities.shape != board.cells.shape:
        raise VerificationError(
            f"the probabilities have shape {probabilities.shape}, but the board has shape {board.cells.shape}"
        )
    slack, total = error_bound + _ROUNDING, 0.0
    neighbours = board.neighbours.shape[1] if isinstance(board, HyperbolicBoard) else _GRID_NEIGHBOURS
    for top, bottom in bands(board.rows, board.cols):
        cells, first = board.cells[top:bottom], max(top - 1, 0)
        values = np.where(board.cells[first : bottom + 1] >= 0, 0.0, probabilities[first : bottom + 1])
        around = _sum_around(board, values, top, bottom, float)
        error = around - cells
        wrong = (cells >= 0) & (np.abs(error, out=error) > neighbours * slack)
        if np.count_nonzero(wrong):
            row, col = np.argwhere(wrong)[0]
            fault = f"shows {cells[row, col]} but the probabilities around it add up to {around[row, col]}"
            raise VerificationError(f"cell [{top + row}, {col}] {fault}")
        total += float(values[top - first : bottom - first].sum())
    if not math.isfinite(total):
        raise VerificationError("a covered cell or a flag has no probability")
    slack *= board.cells.size
    if board.mines is not None and not total - slack <= board.mines <= total + slack:
        raise VerificationError(f"the probabilities add up to {total}, but the board has {board.mines} mines")
