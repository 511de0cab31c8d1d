"""Searches a small board for solutions that a layout does not own up to. It uses a SAT solver, and misses none."""

from collections.abc import Collection, Iterable, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from pysat.solvers import Solver

from pipeline.core.arrays import Bools, Ints
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.verification.clauses import clue_clauses
from pipeline.verification.placements import verify
from pipeline.verification.rules import Place


class Drawn(NamedTuple):
    """Some covered `cells`, as rows of [row, col], and a row of `solutions` for each way that they may hold mines."""

    cells: Ints
    solutions: Ints

    def admits(self, placement: Bools) -> bool:
        return bool((self.solutions == placement[tuple(self.cells.T)]).all(axis=1).any())


class StraySearch:
    """The board's total, if it has one, is left out: a layout's clues must do without it."""

    def __init__(self, board: Board) -> None:
        self._board = board.with_mines(None)
        self._is_covered = board.cells == COVERED
        self._variables = self._is_covered.cumsum().reshape(board.cells.shape)
        self._spare = count(board.num_unrevealed + 1)
        self._solver = Solver(name="minisat22")
        for block in clue_clauses(board):
            self._solver.append_formula(block.tolist())

    def undrawn(self, groups: Sequence[Drawn], given: Iterable[tuple[Place, bool]]) -> Bools | None:
        """A solution with the `given` cells, in which one of the groups has none of its drawn solutions."""
        asked, *strays = islice(self._spare, len(groups) + 1)
        self._solver.add_clause([-asked, *strays])
        for stray, (cells, solutions) in zip(strays, groups, strict=True):
            opposites = self._variables[tuple(cells.T)] * (1 - 2 * solutions.astype(np.int64))
            self._solver.append_formula([-stray, *differs] for differs in opposites.tolist())
        assumed = [int(self._variables[place]) * (1 if mine else -1) for place, mine in given]
        if not self._solver.solve([asked, *assumed]):
            return None
        placement = self._board.cells == FLAG
        placement[self._is_covered] = np.array(self._solver.get_model()[: self._board.num_unrevealed]) > 0
        verify(self._board, placement)
        return placement


def lifted(board: Board, flags: Collection[Place]) -> Board:
    """With these flags covered again, and no total."""
    cells = board.cells.copy()
    for place in flags:
        cells[place] = COVERED
    return Board(cells)


def without_a_flag(board: Board, asserted: Collection[Place]) -> Bools | None:
    """A placement that fits the clues and the `asserted` flags and leaves another flagged cell empty, or None."""
    flags = np.argwhere(board.cells == FLAG)
    bare = Board(np.where(board.cells == FLAG, COVERED, board.cells))
    return StraySearch(bare).undrawn(
        [Drawn(flags, np.ones((1, len(flags)), np.int8))], [(place, True) for place in asserted]
    )
