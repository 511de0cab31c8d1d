"""The clauses that a proof is held to. Whoever believes these, and a DRAT checker, need believe nothing else of ours.

Literals are DIMACS. Variable v is the v-th covered cell in row order, counted from 1, and is true if that holds a mine.
Clauses come in arrays, one to a row.

A clue that needs k more mines under its n covered neighbours says that of any k + 1 of them one is safe, and of any
n - k + 1 one is a mine:

>>> [block.tolist() for block in clue_clauses(Board([[COVERED, 1, COVERED]]))]
[[[-1, -2]], [[1, 2]]]
"""

from collections.abc import Iterator
from itertools import combinations, product
from math import comb

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.errors import LimitError
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.tiling import HyperbolicBoard

MAX_CLAUSES = 50_000_000


def clue_clauses(board: Board) -> Iterator[Ints]:
    """The direct encoding. A clue that cannot be met has to choose no cells, and so gives the empty clause."""
    made = 0
    for cells, need in equations(board):
        size = cells.shape[1]
        for sign, length in ((-1, max(need + 1, 0)), (1, max(size - need + 1, 0))):
            count = len(cells) * comb(size, length)
            if (made := made + count) > MAX_CLAUSES:
                raise LimitError(f"the direct encoding of the clues has more than {MAX_CLAUSES:,} clauses")
            if count:
                chosen = np.array(list(combinations(range(size), length)), np.intp)
                yield sign * cells[:, chosen].reshape(count, length)


def equations(board: Board) -> Iterator[tuple[Ints, int]]:
    """Arrays whose rows each list the covered neighbours of a clue, with the number of mines that all of these need."""
    is_covered, is_clue = board.cells == COVERED, board.cells >= 0
    variables = np.where(is_covered, is_covered.cumsum(dtype=np.int32).reshape(is_covered.shape), 0)
    needs = board.cells - sum(_neighbours(board, (board.cells == FLAG).view(np.int8)))
    sizes = sum(_neighbours(board, is_covered.view(np.int8)))
    says_something = is_clue & ((sizes > 0) | (needs != 0))
    around = np.column_stack([side[says_something] for side in _neighbours(board, variables)])
    needs, sizes = needs[says_something], np.count_nonzero(around, axis=1)
    for size in np.unique(sizes).tolist():
        for need in np.unique(needs[sizes == size]).tolist():
            alike = around[(sizes == size) & (needs == need)]
            yield _without_repeats(alike[alike > 0].reshape(len(alike), size)), need


def _neighbours(board: Board, values: Ints) -> list[Ints]:
    """For each direction, the value of every cell's neighbour there, or 0 where it has none."""
    if isinstance(board, HyperbolicBoard):
        return [np.where(tiles >= 0, values[:, tiles], 0) for tiles in board.neighbours.T]
    framed = np.pad(values, 1)
    steps = [step for step in product(range(3), range(3)) if step != (1, 1)]
    return [framed[down : down + board.rows, right : right + board.cols] for down, right in steps]


def _without_repeats(rows: Ints) -> Ints:
    """The clues on the two sides of a wire say the same."""
    if rows.size:
        rows = rows[np.lexsort(rows.T[::-1])]
    return rows[np.append(True, (rows[1:] != rows[:-1]).any(axis=1))]


def total_clauses(order: Ints, mines: int) -> Iterator[Ints]:
    """Exactly so many `mines` lie under the variables of `order`, which are all of 1 to n: a sequential counter.

    Go through the cells in that order. `ahead[m, s]` is true if the m-th mine comes before the s-th safe cell, that is,
    if at least m of the first m + s - 1 cells are mines. It is a new variable, or a constant on the rim of the table.
    """
    safe = len(order) - mines
    if mines < 0 or safe < 0:
        yield np.empty((1, 0), np.int32)
        return
    if 4 * mines * safe > MAX_CLAUSES:
        raise LimitError(f"counting {mines:,} mines among {len(order):,} cells takes more than {MAX_CLAUSES:,} clauses")
    true, false = len(order) + 1, len(order) + 2
    ahead = np.empty((mines + 2, safe + 2), np.int32)
    ahead[1:-1, 1:-1] = false + 1 + np.arange(mines * safe).reshape(mines, safe)
    ahead[0, :] = ahead[:, -1] = true
    ahead[-1, :] = ahead[:, 0] = false

    def clauses(*literals: Ints) -> Ints:
        return np.column_stack([literal.ravel() for literal in literals]).astype(np.int32)

    yield np.array([[true], [-false]], np.int32)
    m, s = np.mgrid[1 : mines + 2, 1 : safe + 1]  # the last of the m + s - 1 cells, as a mine
    yield clauses(-ahead[m - 1, s], -order[m + s - 2], ahead[m, s])
    m, s = np.mgrid[1 : mines + 1, 1 : safe + 2]  # and as a safe cell
    yield clauses(ahead[m, s - 1], order[m + s - 2], -ahead[m, s])
    inside = ahead[1:-1, 1:-1]
    yield clauses(-inside[1:], inside[:-1])  # an earlier mine is ahead too
    yield clauses(-inside[:, :-1], inside[:, 1:])  # and so is this one, of a later safe cell
