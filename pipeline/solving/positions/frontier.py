"""Read a board into its frontier: what is left once the cells that are plainly forced have been settled.

`read_dense` treats a small grid as one integer with a hexadecimal digit for each cell, and an empty column between its
rows. A set of cells has the digit 1 at its members. A shift moves every cell onto a neighbour, so a few operations sum
over all 3 x 3 squares at once.

`read_sparse` goes clue by clue. It serves hyperbolic boards, and large grids that have few clues.
"""

from collections import defaultdict
from typing import Final, NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.tiling import HyperbolicBoard

# A cell's mark says what is known of it. The last two hold mines.
REVEALED: Final = 0
SPARE: Final = 1  # covered, and beside no clue
OPEN: Final = 2  # beside a clue, and not forced
SAFE: Final = 3
MINE: Final = 4
FLAGGED: Final = 5

CellBoxes = dict[tuple[int, ...], list[int]]


class TooComplex(Exception):
    """The board is too large or too wide for the fast path."""


class UnsatisfiableClues(Exception):
    """The clues cannot all be satisfied."""


class Frontier(NamedTuple):
    """The state of every cell, and the clues that are still open.

    `marks` has the board's rows, which may be padded at their ends. A cell's number is its flat index there. `boxes`
    groups the open cells by the clues beside them. `needs` says how many mines each of those clues still lacks: at
    least one, and fewer than it has open cells. `mines` counts the flags and the forced mines, and `spare` counts the
    spare cells.
    """

    marks: Ints
    boxes: CellBoxes
    needs: dict[int, int]
    mines: int
    spare: int


# Reading a whole grid at once

_MAX_OPEN_CLUES = 1500  # each costs some microseconds, however simple the board is
_MAX_WORK = 1_500_000  # rounds of propagation, times cells

_DIGIT_BITS = 4
_WHOLE_DIGIT = 0xF
_TOP_BIT = 3
_FULL = 1 << _TOP_BIT
_THREE_IN_A_ROW = 0x111

_DIGITS = b"0123456789abcdef"
_CLUES = range(9)
_PADDING = bytes([9])  # no cell holds this
_COVERED_BIT, _FLAG_BIT, _CLUE_BIT = range(3)


def _to_digits(values: dict[int, int]) -> bytes:
    """Return a table for `bytes.translate` that maps a cell, as a signed byte, to a hexadecimal digit."""
    return bytes(_DIGITS[values.get(cell, 0)] for cell in [*range(128), *range(-128, 0)])


_NUMBERS = _to_digits({clue: clue for clue in _CLUES})
_KINDS = _to_digits({COVERED: 1 << _COVERED_BIT, FLAG: 1 << _FLAG_BIT} | dict.fromkeys(_CLUES, 1 << _CLUE_BIT))

# In the result, an open clue's digit is this plus its need. Any other cell's digit is its mark.
_OPEN_CLUE = 8
_MARKS = bytes.maketrans(_DIGITS, bytes([digit if digit < _OPEN_CLUE else REVEALED for digit in range(16)]))
_NEEDS = bytes.maketrans(_DIGITS, bytes([digit % _OPEN_CLUE for digit in range(16)]))
_IS_OPEN_CLUE = bytes.maketrans(_DIGITS, bytes([digit >= _OPEN_CLUE for digit in range(16)]))


def read_dense(board: Board) -> Frontier:
    """Read a whole grid at once.

    >>> frontier = read_dense(Board([[0, Board.COVERED, 1, Board.COVERED, Board.COVERED]]))
    >>> frontier.marks[0, :5].tolist() == [REVEALED, SAFE, REVEALED, MINE, SPARE]
    True
    """
    rows, cols = board.cells.shape
    pitch = cols + 1
    size, row_bits = rows * pitch, pitch * _DIGIT_BITS
    padded = _padded_bytes(board)
    numbers, kinds = int(padded.translate(_NUMBERS), 16), int(padded.translate(_KINDS), 16)
    everywhere = int.from_bytes(b"\x11" * (size // 2 + 1))
    covered = kinds >> _COVERED_BIT & everywhere
    flags = kinds >> _FLAG_BIT & everywhere
    clues = kinds >> _CLUE_BIT & everywhere
    mines, unknown = _propagate_dense(clues, numbers, flags, covered, row_bits, _MAX_WORK // size)

    # An open clue has too few mines and too many unknown cells to be forced, so only the others can be broken.
    open_clues = _dilate(unknown, row_bits) & clues
    found = _square_sums(mines, row_bits) & clues * _WHOLE_DIGIT
    if (found ^ numbers) & (clues ^ open_clues) * _WHOLE_DIGIT:
        raise UnsatisfiableClues
    if open_clues.bit_count() > _MAX_OPEN_CLUES:
        raise TooComplex
    open_cells = _dilate(open_clues, row_bits) & unknown
    spare, forced_mines = unknown ^ open_cells, mines ^ flags
    safe = covered ^ unknown ^ forced_mines
    digits = spare * SPARE + open_cells * OPEN + safe * SAFE + forced_mines * MINE + flags * FLAGGED
    digits += open_clues * _OPEN_CLUE + numbers - found

    off_board = b"0" * (pitch + 1)  # read for neighbours below the board and, by negative indices, above it
    text = digits.to_bytes(size // 2 + 1).hex()[-size:].encode() + off_board
    marks = text.translate(_MARKS)
    boxes, needs = _boxes_and_needs(text, marks, pitch)
    return Frontier(np.ndarray((rows, pitch), np.uint8, marks), boxes, needs, mines.bit_count(), spare.bit_count())


def _padded_bytes(board: Board) -> bytes:
    """Return the cells as bytes, with one padding cell at the end of each row."""
    cells, cols = board.cells.tobytes(), board.cols
    return _PADDING.join([cells[start : start + cols] for start in range(0, len(cells), cols)]) + _PADDING


def _propagate_dense(clues: int, numbers: int, flags: int, covered: int, row_bits: int, rounds: int) -> tuple[int, int]:
    """Settle the cells that one clue, or two adjacent ones, force. Return the mines and the unknown cells.

    The mines include the flags. `numbers` has each clue as a digit. Each comparison is a counter: a digit at each clue
    that reaches 8, its top bit, when cells are forced. On a consistent board no counter overflows its digit. On any
    other board the result may be anything, and the caller finds a broken clue in it.

    In a row of a 0, a covered cell, a 1 and two more covered cells, the second covered cell is a mine and the last
    stays unknown:

    >>> mines, unknown = _propagate_dense(0x101000, numbers=0x001000, flags=0, covered=0x010110, row_bits=24, rounds=9)
    >>> f"{mines:06x} {unknown:06x}"
    '000100 000010'
    """
    mines, unknown = flags, covered
    at_clues, full = clues * _WHOLE_DIGIT, clues * _FULL
    has_its_mines = full - numbers + _square_sums(flags, row_bits)
    has_its_safe_cells = full + numbers - (_square_sums(covered | flags, row_bits) & at_clues)
    for _ in range(rounds):
        if new_safe := _dilate(has_its_mines >> _TOP_BIT & clues, row_bits) & unknown:
            unknown ^= new_safe
            has_its_safe_cells += _square_sums(new_safe, row_bits)
        new_mines = _dilate(has_its_safe_cells >> _TOP_BIT & clues, row_bits) & unknown
        if not new_mines:
            new_safe, new_mines = _forced_by_pairs(clues, numbers, mines, unknown, row_bits)
            if not (new_safe or new_mines):
                return mines, unknown
            unknown ^= new_safe | new_mines
            has_its_safe_cells += _square_sums(new_safe, row_bits)
        else:
            unknown ^= new_mines
        mines |= new_mines
        has_its_mines += _square_sums(new_mines, row_bits)
    raise TooComplex


def _forced_by_pairs(clues: int, numbers: int, mines: int, unknown: int, row_bits: int) -> tuple[int, int]:
    """Return the safe cells and the mines that pairs of adjacent clues force. The two sets are disjoint.

    Two adjacent clues have the same neighbours, except for a line of three at either end. So the clues differ by as
    much as those lines do. If that is the most that the lines can differ by, then the unknown cells of one line are all
    mines, and those of the other are all safe.
    """
    safe = mined = 0
    possible = mines | unknown
    for along, across in (_DIGIT_BITS, row_bits), (row_bits, _DIGIT_BITS):
        pairs = clues & clues >> along  # each at its lower clue; the lines are 1 below that and 2 above
        at_pairs, full = pairs * _WHOLE_DIGIT, pairs * _FULL
        fewest = mines + (mines << across) + (mines >> across)  # in the line through each cell
        most = possible + (possible << across) + (possible >> across)
        excess = (numbers & at_pairs) - (numbers >> along & at_pairs)  # of the lower clue
        low_counters = full + excess - (most << along & at_pairs) + (fewest >> 2 * along & at_pairs)
        high_counters = full - excess - (most >> 2 * along & at_pairs) + (fewest << along & at_pairs)
        low_is_full, high_is_full = low_counters >> _TOP_BIT & pairs, high_counters >> _TOP_BIT & pairs
        filled = low_is_full >> along | high_is_full << 2 * along
        emptied = high_is_full >> along | low_is_full << 2 * along
        mined |= filled | filled << across | filled >> across
        safe |= emptied | emptied << across | emptied >> across
    safe &= unknown
    return safe, mined & (unknown ^ safe)


def _square_sums(cells: int, row_bits: int) -> int:
    """Return, for each cell, how many members of the set are in the 3 x 3 square around it."""
    across = cells * _THREE_IN_A_ROW
    return (across + (across << row_bits) + (across >> row_bits)) >> _DIGIT_BITS


def _dilate(cells: int, row_bits: int) -> int:
    """Return the set together with its neighbours."""
    across = cells | cells << _DIGIT_BITS | cells >> _DIGIT_BITS
    return across | across << row_bits | across >> row_bits


def _boxes_and_needs(text: bytes, marks: bytes, pitch: int) -> tuple[CellBoxes, dict[int, int]]:
    """Return the `boxes` and `needs` of a frontier, from the digits and the marks of its cells."""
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


# Reading a board clue by clue

_MAX_SPARSE_CLUES = 1200
_SAMPLES = 512
_SAMPLE_TOLERANCE = 3  # this many clues may be in the sample by chance
_DOWN, _RIGHT = np.array([(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]).T


def find_few_clues(board: Board) -> Ints | None:
    """Return the flat indices of the clues, or None if there are many. A sample rejects most large boards."""
    cells = board.cells.reshape(-1)
    stride = len(cells) // _SAMPLES | 1
    sampled = int(np.count_nonzero(cells[::stride] >= 0))
    if (sampled - _SAMPLE_TOLERANCE) * stride > 2 * _MAX_SPARSE_CLUES:
        return None
    is_clue = cells >= 0
    return is_clue.nonzero()[0] if np.count_nonzero(is_clue) <= _MAX_SPARSE_CLUES else None


def read_sparse(board: Board, clues: Ints) -> Frontier:
    """Read a board clue by clue. `clues` is the result of `find_few_clues`."""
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
    safe, mines = _propagate_sparse(needs, unknown, beside)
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


def _neighbours(board: Board, cells: Ints) -> Ints:
    """Return a row of neighbours for each of the cells, padded with -1."""
    if isinstance(board, HyperbolicBoard):
        return board.neighbours[cells]
    rows, cols = np.divmod(cells[:, None], board.cols)
    rows, cols = rows + _DOWN, cols + _RIGHT
    is_inside = (rows >= 0) & (rows < board.rows) & (cols >= 0) & (cols < board.cols)
    return np.where(is_inside, rows * board.cols + cols, -1)


def _propagate_sparse(
    needs: dict[int, int], unknown: dict[int, set[int]], beside: dict[int, list[int]]
) -> tuple[list[int], list[int]]:
    """Return the safe cells and the mines that single clues force, and remove them from all three arguments."""
    safe: list[int] = []
    mines: list[int] = []
    waiting = list(needs)
    while waiting:
        clue = waiting.pop()
        need, cells = needs[clue], unknown[clue]
        if 0 < need < len(cells):
            continue
        if need not in (0, len(cells)):
            raise UnsatisfiableClues
        for cell in list(cells):
            (mines if need else safe).append(cell)
            for other in beside.pop(cell):
                unknown[other].remove(cell)
                if need:
                    needs[other] -= 1
                if other != clue:
                    waiting.append(other)
    return safe, mines
