"""Finds the cells of a grid that one clue forces, or two side by side, for all clues at once.

The whole grid is one integer with a hexadecimal digit for each cell, and an empty column keeps its rows apart. A set of
cells has the digit 1 at its members. A shift moves every cell onto a neighbour, so a few operations sum or spread over
all 3 x 3 squares.

A comparison is a gauge: a digit at each clue that reaches 8, its top bit, when cells are forced. On a consistent board
no gauge leaves its digit. On any other the result may be anything, and the caller finds a broken clue in it.

On a row of a 0, a covered cell, a 1 and two more covered cells, the second of those is a mine and the last stays open:

>>> mines, unknown = settle(clues=0x101000, numbers=0x001000, flags=0, covered=0x010110, row_bits=24, rounds=9)
>>> f"{mines:06x} {unknown:06x}"
'000100 000010'
"""

from pipeline.solving.positions.frontier import OutOfReach

DIGIT_BITS = 4
WHOLE_DIGIT = 0xF
_TOP_BIT = 3
_FULL = 1 << _TOP_BIT
_THREE_IN_A_ROW = 0x111


def square_sums(cells: int, row_bits: int) -> int:
    """For each cell, how many of the set are in the 3 x 3 square around it."""
    across = cells * _THREE_IN_A_ROW
    return (across + (across << row_bits) + (across >> row_bits)) >> DIGIT_BITS


def spread(cells: int, row_bits: int) -> int:
    """The set and its neighbours."""
    across = cells | cells << DIGIT_BITS | cells >> DIGIT_BITS
    return across | across << row_bits | across >> row_bits


def settle(clues: int, numbers: int, flags: int, covered: int, row_bits: int, rounds: int) -> tuple[int, int]:
    """The mines, flags included, and the cells that stay unknown. `numbers` has each clue as a digit."""
    mines, unknown = flags, covered
    at_clues, full = clues * WHOLE_DIGIT, clues * _FULL
    has_its_mines = full - numbers + square_sums(flags, row_bits)
    has_its_safe_cells = full + numbers - (square_sums(covered | flags, row_bits) & at_clues)
    for _ in range(rounds):
        if new_safe := spread(has_its_mines >> _TOP_BIT & clues, row_bits) & unknown:
            unknown ^= new_safe
            has_its_safe_cells += square_sums(new_safe, row_bits)
        new_mines = spread(has_its_safe_cells >> _TOP_BIT & clues, row_bits) & unknown
        if not new_mines:
            new_safe, new_mines = _forced_by_pairs(clues, numbers, mines, unknown, row_bits)
            if not (new_safe or new_mines):
                return mines, unknown
            unknown ^= new_safe | new_mines
            has_its_safe_cells += square_sums(new_safe, row_bits)
        else:
            unknown ^= new_mines
        mines |= new_mines
        has_its_mines += square_sums(new_mines, row_bits)
    raise OutOfReach


def _forced_by_pairs(clues: int, numbers: int, mines: int, unknown: int, row_bits: int) -> tuple[int, int]:
    """Safe cells and mines, which share no cell.

    Two clues side by side have the same neighbours, but for a line of three at either end. So they differ by as much as
    those lines do. If that is the most that the lines can differ by, one is filled up and the other gets no more.
    """
    safe = mined = 0
    possible = mines | unknown
    for along, across in (DIGIT_BITS, row_bits), (row_bits, DIGIT_BITS):
        pairs = clues & clues >> along  # each at its lower clue; the lines are 1 below that and 2 above
        at_pairs, full = pairs * WHOLE_DIGIT, pairs * _FULL
        fewest = mines + (mines << across) + (mines >> across)  # in the line through each cell
        most = possible + (possible << across) + (possible >> across)
        excess = (numbers & at_pairs) - (numbers >> along & at_pairs)  # of the lower clue
        low_gauges = full + excess - (most << along & at_pairs) + (fewest >> 2 * along & at_pairs)
        high_gauges = full - excess - (most >> 2 * along & at_pairs) + (fewest << along & at_pairs)
        low_is_full, high_is_full = low_gauges >> _TOP_BIT & pairs, high_gauges >> _TOP_BIT & pairs
        filled = low_is_full >> along | high_is_full << 2 * along
        emptied = high_is_full >> along | low_is_full << 2 * along
        mined |= filled | filled << across | filled >> across
        safe |= emptied | emptied << across | emptied >> across
    safe &= unknown
    return safe, mined & (unknown ^ safe)
