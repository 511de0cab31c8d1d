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

import numpy as np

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
_FULL = 1 << _TOP_BIT  # also the number of neighbours
_WHOLE_DIGIT = 0xF
_THREE_IN_A_ROW = 0x111
_PADDING = bytes([9])  # no cell holds this
_COVERED_BIT, _FLAG_BIT, _CLUE_BIT = range(3)


def _to_digits(values: dict[int, int]) -> bytes:
    """A table for `bytes.translate`, from a cell as a signed byte to a hexadecimal digit."""
    return "".join(f"{values.get(cell, 0):x}" for cell in np.arange(256).astype(np.int8).tolist()).encode()


_NUMBERS = _to_digits({clue: clue for clue in range(9)})
_KINDS = _to_digits({COVERED: 1 << _COVERED_BIT, FLAG: 1 << _FLAG_BIT} | dict.fromkeys(range(9), 1 << _CLUE_BIT))

# On the way out, an open clue's digit is 8 plus its need, and any other cell's is its mark.
_DIGITS = b"0123456789abcdef"
_MARKS = bytes.maketrans(_DIGITS, bytes(range(_FULL)) + bytes([REVEALED] * _FULL))
_NEEDS = bytes.maketrans(_DIGITS, bytes(_FULL) + bytes(range(_FULL)))
_IS_OPEN_CLUE = bytes.maketrans(_DIGITS, bytes(_FULL) + bytes([True] * _FULL))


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
    cells = board.cells.tobytes()
    text = _PADDING.join([cells[start : start + cols] for start in range(0, len(cells) + 1, cols)])
    numbers, kinds = int(text.translate(_NUMBERS), 16), int(text.translate(_KINDS), 16)
    everywhere = (1 << size * _DIGIT_BITS) // _WHOLE_DIGIT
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
    # Zeros follow, for the neighbours that are below the board and, as negative indices, above it.
    text = digits.to_bytes(size // 2 + 1).hex()[-size:].encode() + b"0" * (pitch + 1)
    marks = text.translate(_MARKS)
    boxes, needs = _boxes_and_needs(text, marks, pitch)
    return Frontier(np.ndarray((rows, pitch), np.uint8, marks), boxes, needs, mines.bit_count(), spare.bit_count())


def _boxes_and_needs(text: bytes, marks: bytes, pitch: int) -> tuple[dict[tuple[int, ...], list[int]], dict[int, int]]:
    offsets = (-pitch - 1, -pitch, -pitch + 1, -1, 1, pitch - 1, pitch, pitch + 1)
    is_open_clue = text.translate(_IS_OPEN_CLUE)
    needs: dict[int, int] = {}
    beside: dict[int, tuple[int, ...]] = {}
    clue = -1
    while (clue := is_open_clue.find(True, clue + 1)) >= 0:
        needs[clue] = _NEEDS[text[clue]]
        for offset in offsets:
            if marks[clue + offset] == OPEN:
                cell = clue + offset
                beside[cell] = beside[cell] + (clue,) if cell in beside else (clue,)
    boxes: dict[tuple[int, ...], list[int]] = {}
    for cell, clues in beside.items():
        boxes.setdefault(clues, []).append(cell)
    return boxes, needs
