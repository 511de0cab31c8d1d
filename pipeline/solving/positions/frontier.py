"""What is left of a board once its plainly forced cells are settled."""

from typing import Final, NamedTuple

from pipeline.core.arrays import Ints

# A cell's mark says what is known of it. The last two hold mines.
REVEALED: Final = 0
SPARE: Final = 1  # covered, and beside no clue
OPEN: Final = 2  # beside a clue, and not forced
SAFE: Final = 3
MINE: Final = 4
FLAGGED: Final = 5

CellBoxes = dict[tuple[int, ...], list[int]]

MAX_OPEN_CLUES = 1500  # each costs some microseconds, even where nothing is tangled


class OutOfReach(Exception):
    """The board is too large or too tangled for the short way."""


class BrokenClue(Exception):
    """The clues cannot all be met."""


class Frontier(NamedTuple):
    """`marks` has the board's rows, which may be padded at their ends. A cell's number is its flat index there.

    `boxes` groups the open cells by the clues beside them. `needs` says how many mines each of those clues still
    lacks: at least one, and fewer than it has open cells. `mines` counts the flags and the forced mines.
    """

    marks: Ints
    boxes: CellBoxes
    needs: dict[int, int]
    mines: int
    spare: int
