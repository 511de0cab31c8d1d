"""A Minesweeper position."""

import hashlib
from numbers import Integral
from typing import Final

import numpy as np
from numpy.typing import ArrayLike

from pipeline import model
from pipeline.core.arrays import Bools, Ints, bands
from pipeline.core.errors import InputError

COVERED: Final = -1
FLAG: Final = -2
MAX_CELLS = 10**9  # the limit for a board that is read or generated, and the default limit for a reduction

Cell = tuple[int, int]  # row, column


class Board:
    """A grid of `cells`, each of which is a clue from 0 to 8, `Board.COVERED` or `Board.FLAG`.

    `mines` is the mine total, flags included, or None. `with_mines(total)` returns a copy with another total.

    >>> Board([[Board.COVERED, 1, Board.FLAG]], mines=1).num_unrevealed
    1
    """

    COVERED: Final = COVERED
    FLAG: Final = FLAG
    _highest_clue = 8
    implied_total: int | None = None  # set if a layout guarantees that the clues alone imply this many mines
    mine_layout: Bools | None = None  # the true mines, if the board was read from a file that holds them

    def __init__(self, cells: ArrayLike, mines: int | None = None) -> None:
        try:
            array = np.asarray(cells)
        except ValueError:
            raise InputError("the rows of a board must have the same length") from None
        if array.ndim != 2 or not array.size or array.dtype.kind not in "iu":
            raise InputError("a board must be a two-dimensional array of integers with at least one cell")
        if array.min() < FLAG or array.max() > self._highest_clue:
            row, col = np.argwhere((array < FLAG) | (array > self._highest_clue))[0]
            raise InputError(
                f"cell [{row}, {col}] holds {array[row, col]}; use 0 to {self._highest_clue}, COVERED or FLAG"
            )
        if mines is not None and (not isinstance(mines, Integral) or mines < 0):
            raise InputError(f"the mine total must be a whole number of at least 0, not {mines!r}")
        self.cells: Ints = np.ascontiguousarray(array, dtype=np.int8)
        self.mines = None if mines is None else int(mines)

    @property
    def rows(self) -> int:
        return self.cells.shape[0]

    @property
    def cols(self) -> int:
        return self.cells.shape[1]

    @property
    def num_unrevealed(self) -> int:
        """The number of covered cells, not counting flags."""
        return self._count(COVERED, COVERED)

    @property
    def num_flags(self) -> int:
        return self._count(FLAG, FLAG)

    @property
    def num_revealed(self) -> int:
        return self._count(0, 127)

    def with_mines(self, mines: int | None) -> "Board":
        """Return a board with the same cells and another mine total, or no total."""
        return Board(self.cells, mines)

    def _count(self, low: int, high: int) -> int:
        parts = (self.cells[top:bottom] for top, bottom in bands(self.rows, self.cols))
        return sum(int(np.count_nonzero((part >= low) & (part <= high))) for part in parts)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Board)
            and type(other) is type(self)
            and self.mines == other.mines
            and np.array_equal(self.cells, other.cells)
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.rows} x {self.cols}, mines={self.mines}>"

    def _repr_png_(self) -> bytes:
        return model.draw_thumbnail(self)


def require_board(value: object) -> None:
    if not isinstance(value, Board):
        raise InputError(f"expected a Board, not {type(value).__name__}; use read_board, or a Reduction's `board`")


def cells_sha256(board: Board) -> str:
    """Hash the text `ROWSxCOLS`, followed by the cells in row order as signed bytes. The mine total is left out."""
    digest = hashlib.sha256(f"{board.rows}x{board.cols}".encode())
    digest.update(board.cells.data)
    return digest.hexdigest()
