"""The placement checker: the rules of the game, written once more and used by no encoder."""

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Bools, Ints, bands
from pipeline.core.errors import VerificationError
from pipeline.model.board import FLAG, Board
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
