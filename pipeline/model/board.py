"""A Minesweeper position."""

import hashlib
from numbers import Integral
from typing import Final

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Bools, Ints, bands
from pipeline.core.errors import InputError

COVERED: Final = -1
FLAG: Final = -2
MAX_CELLS = 10**9  # of a board that is read or generated, and by default of one that is reduced


class Board:
    """A grid of clues (0 to 8), covered cells and flags, at one byte per cell.

    A flag is a known mine. `mines`, when given, is the total on the board, flags included.

    >>> Board([[Board.COVERED, 1, Board.FLAG]], mines=1).num_unrevealed
    1
    """

    COVERED: Final = COVERED
    FLAG: Final = FLAG
    _highest_clue = 8
    implied_total: int | None = None  # the mines of every solution of the clues alone, if a layout guarantees that

    def __init__(self, cells: ArrayLike, mines: int | None = None) -> None:
        try:
            array = np.asarray(cells)
        except ValueError:
            raise InputError("the rows of a board must have the same length") from None
        if array.ndim != 2 or not array.size or array.dtype.kind not in "iu":
            raise InputError("a board is a two-dimensional array of integers with at least one cell")
        if array.min() < FLAG or array.max() > self._highest_clue:
            row, col = np.argwhere((array < FLAG) | (array > self._highest_clue))[0]
            raise InputError(
                f"cell [{row}, {col}] holds {array[row, col]}; use 0 to {self._highest_clue}, COVERED or FLAG"
            )
        if mines is not None and (not isinstance(mines, Integral) or mines < 0):
            raise InputError(f"the mine total must be a whole number from 0 up, not {mines!r}")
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
        """Covered cells, flags aside."""
        return self._count(COVERED, COVERED)

    @property
    def num_flags(self) -> int:
        return self._count(FLAG, FLAG)

    @property
    def num_revealed(self) -> int:
        return self._count(0, 127)

    def with_mines(self, mines: int | None) -> "Board":
        """The same cells under another mine total, or under none."""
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
        from pipeline.pictures.images import thumbnail

        return thumbnail(self)


def cells_sha256(board: Board) -> str:
    """Of the text `ROWSxCOLS`, followed by the cells in row order as signed bytes. The mine total is no part of it."""
    digest = hashlib.sha256(f"{board.rows}x{board.cols}".encode())
    digest.update(board.cells.data)
    return digest.hexdigest()


def box_sums(padded: Bools) -> Ints:
    """For each cell inside a one-cell border, the number of set cells in its 3 x 3 box."""
    ones = padded.view(np.int8)
    columns = ones[:-2] + ones[1:-1]
    columns += ones[2:]
    sums = columns[:, :-2] + columns[:, 1:-1]
    sums += columns[:, 2:]
    return sums


def neighbour_counts(marked: Bools) -> Ints:
    """For each cell, how many of its neighbours are marked."""
    padded = np.zeros((marked.shape[0] + 2, marked.shape[1] + 2), bool)
    padded[1:-1, 1:-1] = marked
    return box_sums(padded) - marked
