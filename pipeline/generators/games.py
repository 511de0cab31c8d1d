"""The generator of whole games: batches of uniformly random mine layouts.

A study's games are numbered from 0, and the layout of game i depends only on the seed, the rules and i. So it is the
same game for every player, every size of batch and any number of workers, and `sweeplab play --seed` plays the same
games as a run with that run seed.

To place the mines, each cell gets a 64-bit key from SplitMix64, and the cells with the smallest keys hold the mines.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Bools
from pipeline.core.errors import InputError
from pipeline.core.plugins import Extent, Range, Share, requires
from pipeline.core.text import counted, parse_cell
from pipeline.generators import Instance
from pipeline.model.board import Cell
from pipeline.model.play import Action, Deal

Rule = Literal["safe", "opening", "none"]

MAX_GAME_CELLS = 4_000_000
_CELLS_PER_DEAL = 2**17  # which keeps a deal in the processor's cache, and lets Ctrl-C through between deals
_DEFAULT_DENSITY = 1 / 8  # gives the 10 mines of a beginner's game
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Rules:
    """A board with its number of mines, and the first click. `rule` says which cells around that click have no mine."""

    rows: int
    cols: int
    mines: int
    rule: Rule
    click: Cell

    @classmethod
    def of(
        cls,
        rows: int,
        cols: int,
        mines: int | None = None,
        density: float | None = None,
        rule: Rule = "safe",
        click: str | None = None,
    ) -> "Rules":
        """Fill in the defaults, and raise `InputError` if no game has these rules."""
        if rows * cols > MAX_GAME_CELLS:
            raise InputError(f"a game of {rows:,} x {cols:,} cells is past the limit of {MAX_GAME_CELLS:,} cells")
        if mines is not None and density is not None:
            raise InputError("give either mines or density, and not both")
        if mines is None:
            mines = round(rows * cols * (_DEFAULT_DENSITY if density is None else density))
        row, col = (rows // 2, cols // 2) if rule == "opening" else (0, 0)
        if click is not None:
            row, col = parse_cell(click, "click")
        if not (0 <= row < rows and 0 <= col < cols):
            raise InputError(f"the click [{row}, {col}] is outside the {rows} x {cols} board")
        rules = cls(rows, cols, mines, rule, (row, col))
        if mines > (room := min(int(rules.allowed().sum()), rows * cols - 1)):
            raise InputError(
                f"with the rule {rule}, a {rows} x {cols} board has room for {room:,} mines, not {mines:,}"
            )
        return rules

    def allowed(self) -> Bools:
        """Return the cells that may hold a mine."""
        allowed, (row, col) = np.ones((self.rows, self.cols), bool), self.click
        if self.rule != "none":
            reach = int(self.rule == "opening")
            allowed[max(0, row - reach) : row + reach + 1, max(0, col - reach) : col + reach + 1] = False
        return allowed

    def __str__(self) -> str:
        return f"{self.rows} x {self.cols} with {counted(self.mines, 'mine')}, rule {self.rule} at {list(self.click)}"


def _mix(states: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Apply the output function of SplitMix64 in place. It is a bijection, so different states give different keys."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        states ^= states >> np.uint64(shift)
        states *= np.uint64(factor)
    states ^= states >> np.uint64(31)
    return states


@dataclass(frozen=True)
class Games:
    """The `count` games of a study from game number `first` on."""

    rules: Rules
    seed: int
    first: int
    count: int

    def deals(self) -> Iterator[Deal]:
        """Yield the games in order, a few at a time."""
        rules, end = self.rules, self.first + self.count
        places, start = np.flatnonzero(rules.allowed()), np.zeros((rules.rows, rules.cols), np.uint8)
        start[rules.click] = Action.GIVEN
        study = " ".join(map(str, (self.seed, rules.rows, rules.cols, rules.mines, rules.rule, *rules.click)))
        study_key = np.uint64(int.from_bytes(hashlib.sha256(study.encode()).digest()[:8]))
        steps = np.arange(1, len(places) + 2, dtype=np.uint64) * _GOLDEN_GAMMA
        size = max(1, _CELLS_PER_DEAL // start.size)
        for first in range(self.first, end, size):
            numbers = np.arange(first, min(first + size, end), dtype=np.uint64)
            keys = _mix(_mix(numbers * _GOLDEN_GAMMA + study_key)[:, None] + steps)
            rngs, keys = (1 + keys[:, 0] % np.uint64(2**31 - 2)).astype(np.int64), keys[:, 1:]
            mines = np.zeros((len(numbers), start.size), bool)
            if rules.mines:
                mines[:, places] = keys <= np.partition(keys, rules.mines - 1)[:, rules.mines - 1, None]
            yield Deal(first, mines.reshape(-1, *start.shape), start, rngs)


@requires(Rules.of, "no game has these rules")  # it raises an error of its own that says why
def games(
    seed: int,
    *,
    rows: Extent = 9,
    cols: Extent = 9,
    mines: Annotated[int, Range(0)] | None = None,
    density: Share | None = None,
    rule: Rule = "safe",
    click: str | None = None,
    batch: Annotated[int, Range(1, 10**6)] = 1000,
) -> Instance[Games]:
    """The first batch of a study's games. `seed` is the run seed, and each later sample is the next batch."""
    return Instance(Games(Rules.of(rows, cols, mines, density, rule, click), seed, 0, batch))
