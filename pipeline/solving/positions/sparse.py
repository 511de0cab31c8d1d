"""Reads a board clue by clue: a hyperbolic one, or a large grid that has few clues."""

from collections import defaultdict

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.tiling import HyperbolicBoard
from pipeline.solving.positions.frontier import (
    FLAGGED,
    MINE,
    OPEN,
    SAFE,
    BrokenClue,
    Frontier,
)

_MAX_CLUES = 1200
_SAMPLES = 512
_LUCK = 3  # so many clues in the sample say nothing
_DOWN, _RIGHT = np.array([(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]).T


def read_sparse(board: Board, clues: Ints) -> Frontier:
    """`clues` is what `few_clues` has found."""
    cells = board.cells.reshape(-1)
    around = _neighbours(board, clues)
    seen = np.where(around >= 0, cells[around], 0)
    needs = dict(zip(clues.tolist(), (cells[clues] - (seen == FLAG).sum(axis=1)).tolist(), strict=True))
    unknown: dict[int, set[int]] = {clue: set() for clue in needs}
    beside = defaultdict(list)
    which, where = (seen == COVERED).nonzero()
    for clue, cell in zip(clues[which].tolist(), around[which, where].tolist(), strict=True):
        unknown[clue].add(cell)
        beside[cell].append(clue)
    safe, mines = _settle(needs, unknown, beside)
    boxes = defaultdict(list)
    for cell, its_clues in beside.items():
        boxes[tuple(its_clues)].append(cell)

    is_flag = cells == FLAG
    marks = (cells == COVERED).view(np.uint8)  # SPARE where true, and REVEALED elsewhere
    spare = int(np.count_nonzero(marks)) - len(safe) - len(mines) - len(beside)
    if flags := int(np.count_nonzero(is_flag)):
        marks += is_flag.view(np.uint8) * FLAGGED
    marks[safe], marks[mines], marks[list(beside)] = SAFE, MINE, OPEN
    needs = {clue: need for clue, need in needs.items() if need}
    return Frontier(marks.reshape(board.cells.shape), boxes, needs, flags + len(mines), spare)


def few_clues(board: Board) -> Ints | None:
    """Where the clues are, or None if they are many. A sample turns most large boards away without a pass over them."""
    cells = board.cells.reshape(-1)
    stride = len(cells) // _SAMPLES | 1
    sampled = int(np.count_nonzero(cells[::stride] >= 0))
    if (sampled - _LUCK) * stride > 2 * _MAX_CLUES:
        return None
    is_clue = cells >= 0
    return is_clue.nonzero()[0] if np.count_nonzero(is_clue) <= _MAX_CLUES else None


def _neighbours(board: Board, cells: Ints) -> Ints:
    """A row for each of the cells, padded with -1."""
    if isinstance(board, HyperbolicBoard):
        return board.neighbours[cells]
    rows, cols = np.divmod(cells[:, None], board.cols)
    rows, cols = rows + _DOWN, cols + _RIGHT
    is_inside = (rows >= 0) & (rows < board.rows) & (cols >= 0) & (cols < board.cols)
    return np.where(is_inside, rows * board.cols + cols, -1)


def _settle(
    needs: dict[int, int], unknown: dict[int, set[int]], beside: dict[int, list[int]]
) -> tuple[list[int], list[int]]:
    """The safe cells and the mines that single clues force. They are taken out of all three arguments."""
    safe: list[int] = []
    mines: list[int] = []
    waiting = list(needs)
    while waiting:
        clue = waiting.pop()
        need, cells = needs[clue], unknown[clue]
        if 0 < need < len(cells):
            continue
        if need not in (0, len(cells)):
            raise BrokenClue
        for cell in list(cells):
            (mines if need else safe).append(cell)
            for other in beside.pop(cell):
                unknown[other].remove(cell)
                if need:
                    needs[other] -= 1
                if other != clue:
                    waiting.append(other)
    return safe, mines
