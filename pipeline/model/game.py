"""The rules of the game as generators, layouts and players use them: counting neighbours, and opening cells.

`verification` has its own version of these rules, so that a fault here cannot hide itself.
"""

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import InputError
from pipeline.model.board import COVERED, Board, Cell


def box_sums(padded: Bools) -> Ints:
    """Count the true cells in the 3 x 3 box around each cell of `padded`, except those of its one-cell border."""
    ones = padded.view(np.int8)
    columns = ones[..., :-2, :] + ones[..., 1:-1, :]
    columns += ones[..., 2:, :]
    sums = columns[..., :-2] + columns[..., 1:-1]
    sums += columns[..., 2:]
    return sums


def neighbour_counts(marked: Bools) -> Ints:
    """Count the marked neighbours of each cell, on one board or on an array of boards."""
    *boards, rows, cols = marked.shape
    padded = np.zeros((*boards, rows + 2, cols + 2), bool)
    padded[..., 1:-1, 1:-1] = marked
    return box_sums(padded) - marked


class Game:
    """A game in progress: where the mines are, and which cells have been opened."""

    def __init__(self, mines: Bools) -> None:
        self.mines = mines
        self.clues = neighbour_counts(mines)
        self.shown = np.zeros_like(mines)

    def around(self, row: int, col: int) -> list[Cell]:
        """Return the cell and its neighbours."""
        rows, cols = self.mines.shape
        across = range(max(col - 1, 0), min(col + 2, cols))
        return [(r, c) for r in range(max(row - 1, 0), min(row + 2, rows)) for c in across]

    def open(self, row: int, col: int) -> list[Cell]:
        """Click a safe cell, and return the cells that this opens. A zero opens its neighbours in turn."""
        rows, cols = self.mines.shape
        if not (0 <= row < rows and 0 <= col < cols):
            raise InputError(f"the click [{row}, {col}] is outside the {rows} x {cols} board")
        if self.mines[row, col]:
            raise InputError(f"the click [{row}, {col}] is on a mine")
        opened = [] if self.shown[row, col] else [(row, col)]
        self.shown[row, col] = True
        for cell in opened:
            if not self.clues[cell]:
                for neighbour in self.around(*cell):
                    if not self.shown[neighbour]:
                        self.shown[neighbour] = True
                        opened.append(neighbour)
        return opened

    def position(self) -> Board:
        """Return the board that the player sees, with its mine total."""
        return Board(np.where(self.shown, self.clues, COVERED), int(self.mines.sum()))
