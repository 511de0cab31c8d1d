"""The fast path for game positions, where a full presolve would cost more than the counting itself.

`position_of` is the entry point. `frontier` reads the board and settles its plainly forced cells, and `sweep` counts
each component of what is left. This module combines the components under the mine total, and answers the questions.
A board that proves too large or too wide is left to the general methods after about 10 ms.
"""

import math
from functools import lru_cache
from math import comb, perm
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Floats, Ints, places_of
from pipeline.model.board import Board
from pipeline.model.tiling import HyperbolicBoard
from pipeline.solving.polynomials import binomials
from pipeline.solving.positions.frontier import (
    FLAGGED,
    MINE,
    OPEN,
    REVEALED,
    SAFE,
    SPARE,
    Frontier,
    TooComplex,
    UnsatisfiableClues,
    find_few_clues,
    read_dense,
    read_sparse,
)
from pipeline.solving.positions.sweep import Sweep, order_components
from pipeline.solving.settings import threshold

_MAX_CELLS = 4_000_000
_MAX_DENSE_CELLS = 100_000
_ALWAYS_DENSE_CELLS = 10_000
_MAX_WORK = 40_000  # in transitions of a sweep
_WORK_PER_BOX = 15  # for reading and ordering it
_MAX_SPAN = 250  # between the fewest and the most mines of the components, together
_FILL_CELLS = 1 << 14  # spare cells are filled in chunks of this size
_BITS_PER_RATIO = 10  # a ratio grows by about this much for each extra mine, a binomial by one bit for each spare cell

_NO_STAGES = dict.fromkeys(("extract_wall_s", "extract_cpu_s", "presolve_wall_s", "presolve_cpu_s"), 0.0)
_ALMOST_ZERO, _ALMOST_ONE = math.ulp(0), math.nextafter(1, 0)
_PROBABILITY_BY_MARK = {REVEALED: math.nan, FLAGGED: 1.0, SAFE: 0.0, MINE: 1.0, SPARE: math.nan, OPEN: math.nan}
_PROBABILITIES = np.array([_PROBABILITY_BY_MARK[mark] for mark in range(len(_PROBABILITY_BY_MARK))])


class _CertainCells(NamedTuple):
    """The open cells that are certain."""

    safe: list[int]
    mines: list[int]


class Position:
    """A game position with its components counted. An inconsistent one has no certain cells or probabilities.

    >>> position = position_of(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1))
    >>> position.count(), position.probabilities().tolist()
    (2, [[0.5, nan, 0.5, 0.0]])
    """

    def __init__(self, board: Board) -> None:
        self._cols = board.cols
        self._constant: list[Sweep] = []  # the components whose number of mines is constant, or irrelevant
        self._varying: list[Sweep] = []
        self._total: _SharedTotal | None = None
        self._certain: _CertainCells | None = None  # set once `probabilities` has found them
        try:
            self._frontier = _read_frontier(board)
            self._count_components(self._frontier, board.mines)
        except UnsatisfiableClues:
            self.is_consistent = False
        else:
            self.is_consistent = self._total is None or self._total.is_possible

    def _count_components(self, frontier: Frontier, total: int | None) -> None:
        work_left = threshold(_MAX_WORK, low=100) - _WORK_PER_BOX * len(frontier.boxes)
        span, fewest = 0, frontier.mines
        for steps, bound in order_components(frontier):
            sweep = Sweep(steps, bound, total is not None, work_left)
            (self._constant if len(sweep.counts) == 1 else self._varying).append(sweep)
            work_left -= sweep.work
            fewest += sweep.fewest
            span += len(sweep.counts) - 1
            if span > _MAX_SPAN:
                raise TooComplex
        if total is not None:
            self._total = _SharedTotal([sweep.counts for sweep in self._varying], frontier.spare, total - fewest)

    @property
    def figures(self) -> dict[str, float]:
        """The figures that every answer with presolve has. The times are zero, since all work counts as solving."""
        boxes, needs = (self._frontier.boxes, self._frontier.needs) if self.is_consistent else ({}, {})
        return _NO_STAGES | {"presolved_variables": sum(map(len, boxes.values())), "presolved_constraints": len(needs)}

    def count(self) -> int:
        if not self.is_consistent:
            return 0
        constant = math.prod(sweep.counts[0] for sweep in self._constant)
        return constant << self._frontier.spare if self._total is None else constant * self._total.count()

    def placement(self) -> Bools | None:
        """Return a mask of the mines and flags of one solution, or None if there is none."""
        if not self.is_consistent:
            return None
        marks = self._frontier.marks
        placement = marks >= MINE
        mines = [cell for sweep in self._constant for cell in sweep.solution(0)]
        if self._total is not None:
            for sweep, extra in zip(self._varying, self._total.choose_extras(), strict=True):
                mines += sweep.solution(extra)
            _fill_spare_cells(placement.ravel(), marks.ravel(), self._total.spare_mines()[0])
        if mines:
            placement.put(mines, True)
        return np.ascontiguousarray(placement[:, : self._cols])

    def certain(self) -> tuple[Ints, Ints]:
        """Return the safe cells and the mines among the covered cells, each as rows of [row, col] in row order."""
        if not self.is_consistent:
            return np.empty((0, 2), np.intp), np.empty((0, 2), np.intp)
        marks = self._frontier.marks
        is_safe, is_mine = marks == SAFE, marks == MINE
        safe, mines = self._certain or self._find_certain()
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
        return _list_cells(is_safe), _list_cells(is_mine)

    def _find_certain(self) -> _CertainCells:
        found = [sweep.certain(1) for sweep in self._constant]
        if self._total is not None:
            found += map(Sweep.certain, self._varying, self._total.possible_extras())
        safe = [cell for cells, _ in found for cell in cells]
        return _CertainCells(safe, [cell for _, cells in found for cell in cells])

    def probabilities(self) -> Floats:
        """Return each cell's probability of a mine, NaN at clues. It is 0 or 1 only if the cell is certain."""
        if not self.is_consistent:
            raise ValueError("an inconsistent position has no probabilities")
        by_mark = _PROBABILITIES.copy()
        weighted = [(sweep, [1], sweep.counts[0]) for sweep in self._constant]
        if self._total is None:
            by_mark[SPARE] = 0.5
        else:
            weights, spare_mines, whole = self._total.weights()
            weighted += [(sweep, own, whole) for sweep, own in zip(self._varying, weights, strict=True)]
            if self._frontier.spare:
                by_mark[SPARE] = _share(spare_mines, whole * self._frontier.spare)
        grid = by_mark.take(self._frontier.marks)
        by_cell: Any = grid.ravel().data  # a memoryview sets one float quicker than an array does
        certain = _CertainCells([], [])
        for sweep, own, whole in weighted:
            for box, mines in sweep.mines(own):
                if not mines:
                    probability = 0.0
                    certain.safe.extend(box)
                elif mines == whole * len(box):
                    probability = 1.0
                    certain.mines.extend(box)
                else:
                    probability = _share(mines, whole * len(box))
                for cell in box:
                    by_cell[cell] = probability
        self._certain = certain
        return np.ascontiguousarray(grid[:, : self._cols])


def position_of(board: Board) -> Position | None:
    """Count a board as a position, or return None if it is too large or too wide for the fast path."""
    try:
        return Position(board) if board.cells.size <= _MAX_CELLS else None
    except TooComplex:
        return None


def _read_frontier(board: Board) -> Frontier:
    is_grid = not isinstance(board, HyperbolicBoard)
    if is_grid and board.cells.size <= threshold(_ALWAYS_DENSE_CELLS, low=0):
        return read_dense(board)
    if (clues := find_few_clues(board)) is not None:
        return read_sparse(board, clues)
    if is_grid and board.cells.size <= _MAX_DENSE_CELLS:
        return read_dense(board)
    raise TooComplex


def _share(part: int, whole: int) -> float:
    """Return the correctly rounded ratio, except that it is never rounded to 0 or to 1."""
    share = part / whole
    if 0 < share < 1 or part in (0, whole):
        return share
    return _ALMOST_ONE if share else _ALMOST_ZERO


def _list_cells(is_member: Bools) -> Ints:
    """Return the same as `np.argwhere`, several times faster."""
    if is_member.size <= threshold(_ALWAYS_DENSE_CELLS, low=0):
        return _coordinates(is_member.shape).compress(is_member.ravel(), axis=0)
    return places_of(is_member.ravel().nonzero()[0], is_member.shape[1])


@lru_cache(maxsize=16)
def _coordinates(shape: tuple[int, ...]) -> Ints:
    return np.ascontiguousarray(np.argwhere(np.ones(shape, bool)))


def _fill_spare_cells(placement: Bools, marks: Ints, mines: int) -> None:
    """Put this many mines on the first spare cells."""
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


# Sharing the mine total


class _Weights(NamedTuple):
    """Numbers of solutions of the whole board, all divided by the same factor."""

    completions: list[list[int]]  # of one solution of a component, by component and extra
    spare_mines: int  # summed over all solutions
    solutions: int


class _SharedTotal:
    """Shares a mine total among the components and the spare cells.

    Each component takes its fewest mines and some *extra* ones. `counts[component][extra]` is a number of solutions,
    and `left` is the number of mines beyond the fewest of all components. If the extras add up to k, the spare cells
    hold `left - k` mines in C(spare, left - k) ways. Probabilities need only the ratios of those binomials, which are
    far smaller numbers. Which sums are possible needs no counting at all: a set of sums is kept as the bits of an
    integer.

    >>> total = _SharedTotal([[1, 0, 1], [1, 1]], spare=0, left=2)
    >>> total.count(), total.choose_extras()
    (1, [2, 0])
    """

    def __init__(self, counts: list[list[int]], spare: int, left: int) -> None:
        self._counts, self._spare, self._left = counts, spare, left
        self._span = sum(map(len, counts)) - len(counts)
        self._least, self._most = max(0, left - spare), min(self._span, left)  # of the extras together
        self._sums = [1]  # for each component, the sums of extras that those before it can make
        for own in counts:
            sums = 0
            for extra, ways in enumerate(own):
                if ways:
                    sums |= self._sums[-1] << extra
            self._sums.append(sums)
        fitting = (2 << self._most) - (1 << self._least) if self._least <= self._most else 0
        self._possible = self._sums[-1] & fitting
        self.is_possible = self._possible != 0

    def count(self) -> int:
        product = [1]
        for own in self._counts:
            product = _convolve(product, own)
        ratios = self._ratios()
        (binomial,) = binomials(self._spare, self._left - self._least, 1)
        return int(binomial * sum(map(mul, product, ratios)) // ratios[self._least])

    def spare_mines(self) -> tuple[int, int]:
        """Return the fewest and the most mines that the spare cells can hold."""
        lowest = self._possible & -self._possible
        return self._left - (self._possible.bit_length() - 1), self._left - (lowest.bit_length() - 1)

    def choose_extras(self) -> list[int]:
        """Return extras for each component that leave the fewest mines to the spare cells."""
        rest = self._possible.bit_length() - 1
        share = []
        for own, sums in zip(self._counts[::-1], self._sums[-2::-1], strict=True):
            share.append(next(extra for extra, ways in enumerate(own) if ways and sums >> rest - extra & 1))
            rest -= share[-1]
        return share[::-1]

    def possible_extras(self) -> list[int]:
        """Return, for each component, the set of its extras that the rest of the board can complete."""
        wanted, found = self._possible, []
        for own, sums in zip(self._counts[::-1], self._sums[-2::-1], strict=True):
            extras = earlier = 0
            for extra, ways in enumerate(own):
                if ways and wanted >> extra & sums:
                    extras |= 1 << extra
                    earlier |= wanted >> extra
            found.append(extras)
            wanted = earlier
        return found[::-1]

    def weights(self) -> _Weights:
        ratios = self._ratios()
        if not self._counts:
            return _Weights([], self._left, 1)
        weights = _weights_by_component(self._counts, ratios)
        whole = sum(map(mul, self._counts[0], weights[0]))
        spare_mines = self._left * whole
        for own, own_weights in zip(self._counts, weights, strict=True):
            spare_mines -= sum(map(mul, map(mul, own, range(len(own))), own_weights))
        return _Weights(weights, spare_mines, whole)

    def _ratios(self) -> list[int]:
        """Return, for each sum of extras, a number proportional to the ways of filling the spare cells."""
        spare, left, least, most = self._spare, self._left, self._least, self._most
        if spare < _BITS_PER_RATIO * (most - least):
            ratio = comb(spare, left - least)
        else:
            ratio = perm(spare - left + most, most - least)  # the product of the divisors below
        ratios = [0] * least + [ratio]
        for mines in range(left - least, left - most, -1):
            ratio = ratio * mines // (spare - mines + 1)
            ratios.append(ratio)
        return ratios + [0] * (self._span - most)


def _convolve(long: list[int], short: list[int]) -> list[int]:
    padding = [0] * (len(short) - 1)
    return _correlate(padding + long + padding, short[::-1])


def _correlate(weights: list[int], counts: list[int]) -> list[int]:
    """Sum out one component, and return the weights by the extras of the other components."""
    first = counts[0]
    sums = [first * weight for weight in weights[: len(weights) - len(counts) + 1]]
    for extra in range(1, len(counts)):
        ways = counts[extra]
        sums = [so_far + ways * weight for so_far, weight in zip(sums, weights[extra:], strict=False)]
    return sums


def _weights_by_component(counts: list[list[int]], joint: list[int]) -> list[list[int]]:
    """Turn weights by the sum of these components' extras into weights by each component's own extras."""
    if len(counts) == 1:
        return [joint]
    first, second = counts[: len(counts) // 2], counts[len(counts) // 2 :]
    for_first = for_second = joint
    for own in second:
        for_first = _correlate(for_first, own)
    for own in first:
        for_second = _correlate(for_second, own)
    return _weights_by_component(first, for_first) + _weights_by_component(second, for_second)
