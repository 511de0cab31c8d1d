"""A game in progress: a full layout and the cells opened so far."""

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.errors import InputError
from pipeline.model.board import COVERED, Board, neighbour_counts

Cell = tuple[int, int]


class Game:
    def __init__(self, mines: Bools) -> None:
        self.mines = mines
        self.clues = neighbour_counts(mines)
        self.shown = np.zeros_like(mines)

    def around(self, row: int, col: int) -> list[Cell]:
        """The cell and its neighbours."""
        rows, cols = self.mines.shape
        across = range(max(col - 1, 0), min(col + 2, cols))
        return [(r, c) for r in range(max(row - 1, 0), min(row + 2, rows)) for c in across]

    def open(self, row: int, col: int) -> list[Cell]:
        """Click a safe cell; zeros open their neighbours in turn. Returns the cells that this opened."""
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
        return Board(np.where(self.shown, self.clues, COVERED), int(self.mines.sum()))
