"""Reads a small grid, with the whole board as one integer that has a hexadecimal digit for each cell.

A shift moves every cell onto a neighbour, so a few operations sum or spread over all 3 x 3 squares at once. An empty
column keeps the rows apart. A set of cells has the digit 1 at its members.

Each clue has two gauges, which reach 8 when it has all its mines, or all its safe cells. The top bit of a gauge
therefore says that the clue's other cells are forced. A gauge overflows only at a clue that is already broken, and the
last step finds broken clues without the gauges.

>>> frontier = read_dense(Board([[0, Board.COVERED, 1, Board.COVERED, Board.COVERED]]))
>>> frontier.marks[0, :5].tolist() == [REVEALED, SAFE, REVEALED, MINE, SPARE]
True
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Ints
from pipeline.boards.board import COVERED, FLAG, Board
from pipeline.solving.positions.frontier import (
    FLAGGED,
    MAX_OPEN_CLUES,
    MINE,
    OPEN,
    REVEALED,
    SAFE,
    SPARE,
    Contradiction,
    Frontier,
    OutOfReach,
)

_MAX_WORK = 1_500_000  # rounds times cells

_DIGIT_BITS = 4
_TOP_BIT = 3
_FULL = 1 << _TOP_BIT  # also the number of neighbours, and in `marks` what an open clue adds to its need
_WHOLE_DIGIT = 0xF
_THREE_IN_A_ROW = 0x111
_PADDING = 9  # no cell holds this
_COVERED_BIT, _FLAG_BIT, _CLUE_BIT = range(3)


def _to_digits(values: dict[int, int]) -> bytes:
    """A table for `bytes.translate`, from a cell as a signed byte to a hexadecimal digit."""
    return "".join(f"{values.get(cell, 0):x}" for cell in np.arange(256).astype(np.int8).tolist()).encode()


_NUMBERS = _to_digits({clue: clue for clue in range(9)})
_KINDS = _to_digits({COVERED: 1 << _COVERED_BIT, FLAG: 1 << _FLAG_BIT} | dict.fromkeys(range(9), 1 << _CLUE_BIT))
_FROM_DIGITS = bytes.maketrans(b"0123456789abcdef", bytes(range(16)))


class _Layout(NamedTuple):
    """What depends only on the board's shape. `subsets` lists, for each byte, the `offsets` that its bits select."""

    everywhere: int
    offsets: Ints
    subsets: list[tuple[int, ...]]


@lru_cache(maxsize=16)
def _layout(rows: int, pitch: int) -> _Layout:
    offsets = [down * pitch + right for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
    subsets: list[tuple[int, ...]] = [()]
    for offset in reversed(offsets):
        subsets += [(offset, *subset) for subset in subsets]
    return _Layout(int("1" * (rows * pitch), 16), np.array(offsets), subsets)


def _square_sums(cells: int, row_bits: int) -> int:
    """For each cell, how many of the set are in the 3 x 3 square around it."""
    across = cells * _THREE_IN_A_ROW
    return (across + (across << row_bits) + (across >> row_bits)) >> _DIGIT_BITS


def _spread(cells: int, row_bits: int) -> int:
    """The set and its neighbours."""
    across = cells | cells << _DIGIT_BITS | cells >> _DIGIT_BITS
    return across | across << row_bits | across >> row_bits


def read_dense(board: Board) -> Frontier:
    rows, cols = board.cells.shape
    pitch = cols + 1
    size, row_bits = rows * pitch, pitch * _DIGIT_BITS
    layout = _layout(rows, pitch)
    padded = np.empty((rows, pitch), np.int8)
    padded[:, :cols], padded[:, cols] = board.cells, _PADDING
    text = padded.tobytes()
    numbers, kinds = int(text.translate(_NUMBERS), 16), int(text.translate(_KINDS), 16)
    everywhere = layout.everywhere
    covered = kinds >> _COVERED_BIT & everywhere
    flags = kinds >> _FLAG_BIT & everywhere
    clues = kinds >> _CLUE_BIT & everywhere

    unknown, mines = covered, flags
    mine_gauges = clues * _FULL - numbers + _square_sums(flags, row_bits)
    # A covered cell or flag is in its own square; adding it back keeps every digit from going below zero.
    safe_gauges = everywhere * _FULL + numbers + (covered | flags) - _square_sums(covered | flags, row_bits)
    for _ in range(_MAX_WORK // size):
        if new_safe := _spread(mine_gauges >> _TOP_BIT & clues, row_bits) & unknown:
            unknown ^= new_safe
            safe_gauges += _square_sums(new_safe, row_bits)
        new_mines = _spread(safe_gauges >> _TOP_BIT & clues, row_bits) & unknown
        if not new_mines:
            break
        unknown ^= new_mines
        mines |= new_mines
        mine_gauges += _square_sums(new_mines, row_bits)
    else:
        raise OutOfReach

    open_clues = _spread(unknown, row_bits) & clues
    found = _square_sums(mines, row_bits)
    if (found ^ numbers) & (clues ^ open_clues) * _WHOLE_DIGIT:
        raise Contradiction
    if open_clues.bit_count() > MAX_OPEN_CLUES:
        raise OutOfReach
    open_cells = _spread(open_clues, row_bits) & unknown
    spare, forced_mines = unknown ^ open_cells, mines ^ flags
    digits = flags * FLAGGED + forced_mines * MINE + (covered ^ unknown ^ forced_mines) * SAFE
    digits += spare * SPARE + open_cells * OPEN
    digits += open_clues * _FULL + numbers - (found & clues * _WHOLE_DIGIT)
    marks = np.frombuffer(bytearray(f"{digits:0{size}x}", "ascii").translate(_FROM_DIGITS), np.uint8)
    boxes, needs = _take_open_clues(marks, layout)
    return Frontier(marks.reshape(rows, pitch), boxes, needs, mines.bit_count(), spare.bit_count())


def _take_open_clues(marks: Ints, layout: _Layout) -> tuple[dict[tuple[int, ...], list[int]], dict[int, int]]:
    """The boxes and the needs. Leaves the open clues marked as any others."""
    clues = (marks > _FULL).nonzero()[0]
    needs = dict(zip(clues.tolist(), (marks[clues] - _FULL).tolist(), strict=True))
    marks[clues] = REVEALED
    # Whatever is off the board is clipped to a corner or lands in the padding; only the first corner can be open.
    is_open = np.zeros(len(marks) + 1, bool)
    np.equal(marks, OPEN, out=is_open[1:])
    patterns = np.packbits(is_open.take(clues[:, None] + (layout.offsets + 1), mode="clip")).tolist()
    beside: defaultdict[int, tuple[int, ...]] = defaultdict(tuple)
    subsets = layout.subsets
    for clue, pattern in zip(needs, patterns, strict=True):
        for offset in subsets[pattern]:
            beside[clue + offset] += (clue,)
    boxes = defaultdict(list)
    for cell, its_clues in beside.items():
        boxes[its_clues].append(cell)
    return boxes, needs
