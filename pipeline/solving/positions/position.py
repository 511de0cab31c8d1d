"""A game position with its components counted, and the answers that follow from that."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Floats, Ints, places_of
from pipeline.model.board import Board
from pipeline.model.tiling import HyperbolicBoard
from pipeline.solving.positions.dense import read_dense
from pipeline.solving.positions.frontier import (
    FLAGGED,
    MINE,
    OPEN,
    REVEALED,
    SAFE,
    SPARE,
    BrokenClue,
    Frontier,
    OutOfReach,
)
from pipeline.solving.positions.order import components
from pipeline.solving.positions.sparse import few_clues, read_sparse
from pipeline.solving.positions.sweep import Sweep
from pipeline.solving.positions.total import SharedTotal
from pipeline.solving.thresholds import threshold

_MAX_CELLS = 4_000_000
_MAX_DENSE_CELLS = 100_000
_ALWAYS_DENSE_CELLS = 10_000
_MAX_WORK = 40_000  # in moves of a sweep
_WORK_PER_BOX = 15  # to read it and to line it up
_MAX_SPAN = 250  # between the fewest and the most mines of the components, together
_FILL_CELLS = 1 << 14  # at a time

_NO_STAGES = dict.fromkeys(("extract_wall_s", "extract_cpu_s", "presolve_wall_s", "presolve_cpu_s"), 0.0)
_ALMOST_ZERO, _ALMOST_ONE = math.ulp(0), math.nextafter(1, 0)
_CHANCE_BY_MARK = {REVEALED: math.nan, FLAGGED: 1.0, SAFE: 0.0, MINE: 1.0, SPARE: math.nan, OPEN: math.nan}
_CHANCES = np.array([_CHANCE_BY_MARK[mark] for mark in range(len(_CHANCE_BY_MARK))])


class _Settled(NamedTuple):
    """The open cells that are certain."""

    safe: list[int]
    mines: list[int]


class Position:
    """Made by `position_of`. An inconsistent position has no certain cells and no probabilities.

    >>> position = position_of(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1))
    >>> position.count(), position.probabilities().tolist()
    (2, [[0.5, nan, 0.5, 0.0]])
    """

    def __init__(self, board: Board) -> None:
        self._cols = board.cols
        self._rigid: list[Sweep] = []  # the components that the total has no say in
        self._elastic: list[Sweep] = []
        self._total: SharedTotal | None = None
        self._settled: _Settled | None = None  # if the probabilities have found them
        try:
            self._frontier = _read(board)
            self._sweep(self._frontier, board.mines)
        except BrokenClue:
            self.is_consistent = False
        else:
            self.is_consistent = self._total is None or self._total.is_possible

    def _sweep(self, frontier: Frontier, total: int | None) -> None:
        work_left = threshold(_MAX_WORK, low=100) - _WORK_PER_BOX * len(frontier.boxes)
        span, fewest = 0, frontier.mines
        for steps, bound in components(frontier):
            sweep = Sweep(steps, bound, total is not None, work_left)
            (self._rigid if len(sweep.counts) == 1 else self._elastic).append(sweep)
            work_left -= sweep.work
            fewest += sweep.fewest
            span += len(sweep.counts) - 1
            if span > _MAX_SPAN:
                raise OutOfReach
        if total is not None:
            self._total = SharedTotal([sweep.counts for sweep in self._elastic], frontier.spare, total - fewest)

    @property
    def figures(self) -> dict[str, float]:
        """Those that any answer with presolve has. Here reading and settling are one step with the counting."""
        boxes, needs = (self._frontier.boxes, self._frontier.needs) if self.is_consistent else ({}, {})
        return _NO_STAGES | {"presolved_variables": sum(map(len, boxes.values())), "presolved_constraints": len(needs)}

    def count(self) -> int:
        if not self.is_consistent:
            return 0
        rigid = math.prod(sweep.counts[0] for sweep in self._rigid)
        return rigid << self._frontier.spare if self._total is None else rigid * self._total.count()

    def placement(self) -> Bools | None:
        """True at every mine and flag of one solution."""
        if not self.is_consistent:
            return None
        marks = self._frontier.marks
        placement = marks >= MINE
        mines = [cell for sweep in self._rigid for cell in sweep.solution(0)]
        if self._total is not None:
            for sweep, extra in zip(self._elastic, self._total.one_share(), strict=True):
                mines += sweep.solution(extra)
            _fill(placement.ravel(), marks.ravel(), self._total.spare_mines()[0])
        if mines:
            placement.put(mines, True)
        return np.ascontiguousarray(placement[:, : self._cols])

    def certain(self) -> tuple[Ints, Ints]:
        """The safe cells and the mines among the covered cells, each as rows of [row, col] in row order."""
        if not self.is_consistent:
            return np.empty((0, 2), np.intp), np.empty((0, 2), np.intp)
        marks = self._frontier.marks
        is_safe, is_mine = marks == SAFE, marks == MINE
        safe, mines = self._settled or self._settle()
        if safe:
            is_safe.put(safe, True)
        if mines:
            is_mine.put(mines, True)
        if self._total is not None:
            fewest, most = self._total.spare_mines()
            if most == 0:
                is_safe |= marks == SPARE
            elif fewest == self._frontier.spare:
                is_mine |= marks == SPARE
        return _listed(is_safe), _listed(is_mine)

    def _settle(self) -> _Settled:
        found = [sweep.certain(1) for sweep in self._rigid]
        if self._total is not None:
            found += map(Sweep.certain, self._elastic, self._total.possible_extras())
        return _Settled([cell for safe, _ in found for cell in safe], [cell for _, mines in found for cell in mines])

    def probabilities(self) -> Floats:
        """The chance of a mine, with NaN at clues and 1 at flags. It is 0 or 1 only where a cell is certain."""
        if not self.is_consistent:
            raise ValueError("an inconsistent position has no probabilities")
        by_mark = _CHANCES.copy()
        weighted = [(sweep, [1], sweep.counts[0]) for sweep in self._rigid]
        if self._total is None:
            by_mark[SPARE] = 0.5
        else:
            weights, spare_mines, whole = self._total.weights()
            weighted += [(sweep, own, whole) for sweep, own in zip(self._elastic, weights, strict=True)]
            if self._frontier.spare:
                by_mark[SPARE] = _share(spare_mines, whole * self._frontier.spare)
        grid = by_mark.take(self._frontier.marks)
        by_cell: Any = grid.ravel().data  # a memoryview sets one float quicker than an array does
        settled = _Settled([], [])
        for sweep, own, whole in weighted:
            for box, mines in sweep.mines(own):
                if not mines:
                    chance = 0.0
                    settled.safe.extend(box)
                elif mines == whole * len(box):
                    chance = 1.0
                    settled.mines.extend(box)
                else:
                    chance = _share(mines, whole * len(box))
                for cell in box:
                    by_cell[cell] = chance
        self._settled = settled
        return np.ascontiguousarray(grid[:, : self._cols])


def position_of(board: Board) -> Position | None:
    """None if the board is too large or too tangled for the short way."""
    try:
        return Position(board) if board.cells.size <= _MAX_CELLS else None
    except OutOfReach:
        return None


def _read(board: Board) -> Frontier:
    is_grid = not isinstance(board, HyperbolicBoard)
    if is_grid and board.cells.size <= threshold(_ALWAYS_DENSE_CELLS, low=0):
        return read_dense(board)
    if (clues := few_clues(board)) is not None:
        return read_sparse(board, clues)
    if is_grid and board.cells.size <= _MAX_DENSE_CELLS:
        return read_dense(board)
    raise OutOfReach


def _share(part: int, whole: int) -> float:
    """Correctly rounded, except that it is never rounded to 0 or to 1."""
    share = part / whole
    if 0 < share < 1 or part in (0, whole):
        return share
    return _ALMOST_ONE if share else _ALMOST_ZERO


def _listed(is_member: Bools) -> Ints:
    """As `np.argwhere`, which is several times slower."""
    if is_member.size <= threshold(_ALWAYS_DENSE_CELLS, low=0):
        return _coordinates(is_member.shape).compress(is_member.ravel(), axis=0)
    return places_of(is_member.ravel().nonzero()[0], is_member.shape[1])


@lru_cache(maxsize=16)
def _coordinates(shape: tuple[int, ...]) -> Ints:
    return np.ascontiguousarray(np.argwhere(np.ones(shape, bool)))


def _fill(placement: Bools, marks: Ints, mines: int) -> None:
    """Put so many mines on the first spare cells."""
    if not mines:
        return
    step = threshold(_FILL_CELLS, low=8)
    for start in range(0, len(marks), step):
        part = slice(start, start + step)
        is_spare = marks[part] == SPARE
        spare = int(np.count_nonzero(is_spare))
        if spare >= mines:
            placement[part][is_spare.nonzero()[0][:mines]] = True
            return
        placement[part] |= is_spare
        mines -= spare
