"""Reads a small grid as a whole, by way of the hexadecimal integers that `forcing` works on.

>>> frontier = read_dense(Board([[0, Board.COVERED, 1, Board.COVERED, Board.COVERED]]))
>>> frontier.marks[0, :5].tolist() == [REVEALED, SAFE, REVEALED, MINE, SPARE]
True
"""

import numpy as np

from pipeline.model.board import COVERED, FLAG, Board
from pipeline.solving.positions.forcing import DIGIT_BITS, WHOLE_DIGIT, settle, spread, square_sums
from pipeline.solving.positions.frontier import (
    FLAGGED,
    MAX_OPEN_CLUES,
    MINE,
    OPEN,
    REVEALED,
    SAFE,
    SPARE,
    BrokenClue,
    CellBoxes,
    Frontier,
    OutOfReach,
)

_MAX_WORK = 1_500_000  # rounds of forcing, times cells

_DIGITS = b"0123456789abcdef"
_CLUES = range(9)
_PADDING = bytes([9])  # no cell holds this
_COVERED_BIT, _FLAG_BIT, _CLUE_BIT = range(3)


def _to_digits(values: dict[int, int]) -> bytes:
    """A table for `bytes.translate`, from a cell as a signed byte to a digit."""
    return bytes(_DIGITS[values.get(cell, 0)] for cell in [*range(128), *range(-128, 0)])


_NUMBERS = _to_digits({clue: clue for clue in _CLUES})
_KINDS = _to_digits({COVERED: 1 << _COVERED_BIT, FLAG: 1 << _FLAG_BIT} | dict.fromkeys(_CLUES, 1 << _CLUE_BIT))

# On the way out, an open clue's digit is this plus its need. Any other cell's digit is its mark.
_OPEN_CLUE = 8
_MARKS = bytes.maketrans(_DIGITS, bytes([digit if digit < _OPEN_CLUE else REVEALED for digit in range(16)]))
_NEEDS = bytes.maketrans(_DIGITS, bytes([digit % _OPEN_CLUE for digit in range(16)]))
_IS_OPEN_CLUE = bytes.maketrans(_DIGITS, bytes([digit >= _OPEN_CLUE for digit in range(16)]))


def read_dense(board: Board) -> Frontier:
    rows, cols = board.cells.shape
    pitch = cols + 1
    size, row_bits = rows * pitch, pitch * DIGIT_BITS
    padded = _padded(board)
    numbers, kinds = int(padded.translate(_NUMBERS), 16), int(padded.translate(_KINDS), 16)
    everywhere = int.from_bytes(b"\x11" * (size // 2 + 1))
    covered = kinds >> _COVERED_BIT & everywhere
    flags = kinds >> _FLAG_BIT & everywhere
    clues = kinds >> _CLUE_BIT & everywhere
    mines, unknown = settle(clues, numbers, flags, covered, row_bits, _MAX_WORK // size)

    # An open clue has too few mines and too many unknown cells to be forced, so only the others can be broken.
    open_clues = spread(unknown, row_bits) & clues
    found = square_sums(mines, row_bits) & clues * WHOLE_DIGIT
    if (found ^ numbers) & (clues ^ open_clues) * WHOLE_DIGIT:
        raise BrokenClue
    if open_clues.bit_count() > MAX_OPEN_CLUES:
        raise OutOfReach
    open_cells = spread(open_clues, row_bits) & unknown
    spare, forced_mines = unknown ^ open_cells, mines ^ flags
    safe = covered ^ unknown ^ forced_mines
    digits = spare * SPARE + open_cells * OPEN + safe * SAFE + forced_mines * MINE + flags * FLAGGED
    digits += open_clues * _OPEN_CLUE + numbers - found

    off_board = b"0" * (pitch + 1)  # read for neighbours below the board and, by negative indices, above it
    text = digits.to_bytes(size // 2 + 1).hex()[-size:].encode() + off_board
    marks = text.translate(_MARKS)
    boxes, needs = _boxes_and_needs(text, marks, pitch)
    return Frontier(np.ndarray((rows, pitch), np.uint8, marks), boxes, needs, mines.bit_count(), spare.bit_count())


def _padded(board: Board) -> bytes:
    """The cells, with one more at the end of each row."""
    cells, cols = board.cells.tobytes(), board.cols
    return _PADDING.join([cells[start : start + cols] for start in range(0, len(cells), cols)]) + _PADDING


def _boxes_and_needs(text: bytes, marks: bytes, pitch: int) -> tuple[CellBoxes, dict[int, int]]:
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
                beside[cell] = (*beside[cell], clue) if cell in beside else (clue,)
    boxes: CellBoxes = {}
    for cell, clues in beside.items():
        boxes.setdefault(clues, []).append(cell)
    return boxes, needs
