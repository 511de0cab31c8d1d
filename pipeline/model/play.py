"""The types that describe whole games: what is dealt, what a player does, and the record that the referee checks."""

from enum import IntEnum
from typing import NamedTuple

from pipeline.core.arrays import Bools, Ints


class Move(NamedTuple):
    """A player's move, which opens the cell at `row` and `col`, or flags it if `flag` is true.

    `certain=True` claims that the clues and the mine total prove the cell to be safe, or to be a mine.
    """

    row: int
    col: int
    flag: bool = False
    certain: bool = False


class Action(IntEnum):
    """What was done to a cell in a game. The first four open it, and the others flag it."""

    GIVEN = 1  # by the first click, or in the starting position
    SPREAD = 2  # because a zero beside it opened
    OPENED = 3  # as certainly safe
    GUESSED = 4
    GIVEN_FLAG = 5  # in the starting position
    FLAGGED = 6  # as certainly a mine
    SUSPECTED = 7  # without that claim


class Outcome(IntEnum):
    """How a game ended. The value is the letter that stands for it in stored results."""

    WON = ord("W")
    LOST = ord("L")
    STOPPED = ord("S")  # the player made no move
    TOO_HARD = ord("H")


class Deal(NamedTuple):
    """The mine layouts of consecutive games, from game number `first` on.

    All have the same `start`, which is `GIVEN` or `GIVEN_FLAG` at some cells. `rngs` has a number from 1 to 2^31 - 2
    for each game, which seeds the random choices of a built-in player.
    """

    first: int
    mines: Bools
    start: Ints
    rngs: Ints


class Record(NamedTuple):
    """How the games of a deal went. For each game and cell, it has the `Action` and the turn in which it was taken.

    Both are 0 for a cell that was left alone. The start is turn 1, and a claim in any later turn may rely only on the
    turns before it. `efforts` counts the steps of dynamic programming that a built-in player's deductions took.
    """

    turns: Ints
    actions: Ints
    outcomes: Ints
    efforts: Ints
