"""What is left of a board once the cells that single clues force are settled."""

from typing import Final, NamedTuple

from pipeline.base.arrays import Ints

# What is known of a cell.
REVEALED: Final = 0
FLAGGED: Final = 1
SAFE: Final = 2
MINE: Final = 3
SPARE: Final = 4  # covered, and beside no clue
OPEN: Final = 5  # beside a clue, and not forced by one

MAX_OPEN_CLUES = 1500  # each costs about 10 microseconds, even where nothing is tangled


class OutOfReach(Exception):
    """The board is too large or too tangled for the short way."""


class Contradiction(Exception):
    """The clues cannot all be met."""


class Frontier(NamedTuple):
    """`marks` has the board's rows, which may be padded at their ends. A cell's number is its flat index there.

    `boxes` groups the open cells by the clues beside them. `needs` says how many mines each of those clues still
    lacks: at least one, and fewer than it has open cells. `mines` counts the flags and the forced mines.
    """

    marks: Ints
    boxes: dict[tuple[int, ...], list[int]]
    needs: dict[int, int]
    mines: int
    spare: int
