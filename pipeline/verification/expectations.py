"""The check of probabilities: they are expected numbers of mines, so they add up as mines do."""

import numpy as np

from pipeline.base.arrays import Floats, bands
from pipeline.base.errors import VerificationError
from pipeline.boards.board import FLAG, Board
from pipeline.boards.tiling import HyperbolicBoard

_ROUNDING = 1e-13  # allowed for each cell of a sum
_GRID_NEIGHBOURS = 8


def check_expectations(board: Board, probabilities: Floats, error_bound: float = 0.0) -> None:
    """Raise `VerificationError` unless the chances around each clue add up to it, and all of them to the total.

    Flags must hold 1 and covered cells a number from 0 to 1, which may be off by `error_bound`. Clues are not read.

    >>> check_expectations(Board([[Board.COVERED, 1, Board.COVERED]]), np.array([[0.5, np.nan, 0.25]]))
    Traceback (most recent call last):
    pipeline.base.errors.VerificationError: cell [0, 1] shows 1 but the probabilities around it add up to 0.75
    """
    if probabilities.shape != board.cells.shape:
        raise VerificationError(f"the probabilities have shape {probabilities.shape}, the board {board.cells.shape}")
    slack, total = error_bound + _ROUNDING, 0.0
    for top, bottom in bands(board.rows, board.cols):
        cells = board.cells[top:bottom]
        is_clue = cells >= 0
        chances = np.where(is_clue, 0.0, probabilities[top:bottom])
        is_chance = (chances >= (cells == FLAG)) & (chances <= 1)
        if not is_chance.all():
            row, col = np.argwhere(~is_chance)[0]
            raise VerificationError(f"cell [{top + row}, {col}] cannot have the probability {chances[row, col]}")
        if isinstance(board, HyperbolicBoard):
            around, terms = np.append(chances, 0.0)[board.neighbours].sum(axis=1)[None], board.neighbours.shape[1]
        else:
            around, terms = _around(board, probabilities, top, bottom), _GRID_NEIGHBOURS
        wrong = is_clue & ~(np.abs(around - cells) <= terms * slack)
        if wrong.any():
            row, col = np.argwhere(wrong)[0]
            fault = f"shows {cells[row, col]} but the probabilities around it add up to {around[row, col]}"
            raise VerificationError(f"cell [{top + row}, {col}] {fault}")
        total += float(chances.sum())
    if (
        board.mines is not None
        and not total - slack * board.cells.size <= board.mines <= total + slack * board.cells.size
    ):
        raise VerificationError(f"the probabilities add up to {total}, the board has {board.mines} mines")


def _around(board: Board, probabilities: Floats, top: int, bottom: int) -> Floats:
    frame = np.zeros((bottom - top + 2, board.cols + 2))
    first, last = max(top - 1, 0), min(bottom + 1, board.rows)
    np.copyto(
        frame[first - top + 1 : last - top + 1, 1:-1], probabilities[first:last], where=board.cells[first:last] < 0
    )
    columns = frame[:-2] + frame[1:-1] + frame[2:]
    return columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:]
