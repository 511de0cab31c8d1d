"""What a picture shows, apart from how it is drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Bools, Floats, Ints
from pipeline.core.errors import InputError
from pipeline.model.board import Board
from pipeline.pictures import look

Overlay = Bools | Ints | Floats  # a placement, the certain cells, or chances

_SAMPLES = 6  # along each side of the block of cells behind one pixel of an overview: one period of the tiles


class Window(NamedTuple):
    """A rectangle of cells. One mark of the picture stands for `step` x `step` of them."""

    top: int
    left: int
    rows: int
    cols: int
    step: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        return -(-self.rows // self.step), -(-self.cols // self.step)

    def holds(self, row: int, col: int) -> bool:
        return 0 <= row - self.top < self.rows and 0 <= col - self.left < self.cols

    def of(self, grid: NDArray[Any], down: int = 0, right: int = 0) -> NDArray[Any]:
        bottom, end = self.top + self.rows, self.left + self.cols
        return grid[self.top + down : bottom : self.step, self.left + right : end : self.step]


def window_of(board: Board, chosen: Sequence[int] | None) -> Window:
    top, left, rows, cols = chosen or (0, 0, board.rows, board.cols)
    if top >= board.rows or left >= board.cols or not rows or not cols:
        raise InputError(f"the window holds no cell of the {board.rows:,} x {board.cols:,} board")
    return Window(top, left, min(rows, board.rows - top), min(cols, board.cols - left))


def certain_cells(board: Board, safe: Ints, mines: Ints, probabilities: Floats | None) -> Overlay:
    """An inference as an overlay."""
    if probabilities is not None:
        return probabilities
    overlay = np.full(board.cells.shape, -1, np.int8)
    overlay[tuple(safe.T)], overlay[tuple(mines.T)] = 0, 1
    return overlay


class Label(NamedTuple):
    row: int
    col: int
    text: str


@dataclass(frozen=True, eq=False)
class Scene:
    """`overlay`, in the board's shape, is 1 at a mine, 0 at a safe cell, and between them a chance.

    Anything else leaves a cell covered. `parts` has the window's shape, and counts from 1 along `tints`. `labels` lie
    in the window. `notes` are written on covered cells.
    """

    board: Board
    window: Window
    overlay: Overlay | None = None
    parts: Ints | None = None
    labels: Sequence[Label] = ()
    notes: Mapping[tuple[int, int], str] = field(default_factory=dict)
    tints: Mapping[str, look.Colour] = field(default_factory=dict)

    def sample(self, down: int = 0, right: int = 0) -> tuple[Ints, Floats]:
        """The symbol of each mark, and its chance of a mine if it is undecided (else NaN)."""
        symbols = self.window.of(self.board.cells, down, right).copy()
        chances = np.full(symbols.shape, np.nan, np.float32)
        if self.overlay is not None:
            values, covered = self.window.of(self.overlay, down, right), symbols == look.COVERED
            symbols[covered & (values == 1)], symbols[covered & (values == 0)] = look.MINE, look.SAFE
            undecided = covered & (values > 0) & (values < 1)
            chances[undecided] = values[undecided]
        return symbols, chances

    def faces(self) -> Ints:
        """The background colour of each cell."""
        symbols, chances = self.sample()
        return self._tinted(_heated(np.where((symbols < 0)[..., None], look.RAISED, look.OPEN), chances))

    def writings(self) -> dict[tuple[int, int], str]:
        """The text on covered cells, by place in the window."""
        chances = self.sample()[1]
        places = np.argwhere(~np.isnan(chances)).tolist()
        return {(r, c): str(min(99, max(1, round(100 * chances[r, c])))) for r, c in places} | dict(self.notes)

    def overview(self) -> Ints:
        """One colour for each block, from a sample of its cells. The memory is that of the picture alone."""
        palette = np.array([look.LIGHT, *[look.OPEN] * 127, *(look.DISTANT[s] for s in range(-4, 0))], np.uint8)
        total, seen = np.zeros((*self.window.shape, 3), np.uint16), np.zeros((*self.window.shape, 1), np.uint16)
        for down, right in product(range(min(self.window.step, _SAMPLES)), repeat=2):
            symbols, chances = self.sample(down, right)
            block = np.s_[: symbols.shape[0], : symbols.shape[1]]
            total[block] += _heated(palette.take(symbols, axis=0), chances)
            seen[block] += 1
        return self._tinted(total // seen)

    def _tinted(self, colours: Ints) -> Ints:
        colours = colours.astype(np.uint8)
        for number, tint in enumerate(self.tints.values(), 1):
            chosen = self.parts == number
            colours[chosen] = (1 - look.TINT) * colours[chosen] + look.TINT * np.array(tint)
        return colours

    def key(self) -> list[tuple[str, look.Colour]]:
        """The parts that are in the picture, in the colour that they have on an open cell."""
        present = () if self.parts is None else np.unique(self.parts)
        return [
            (name, tuple(round((1 - look.TINT) * a + look.TINT * b) for a, b in zip(look.OPEN, tint, strict=True)))  # type: ignore[misc]
            for number, (name, tint) in enumerate(self.tints.items(), 1)
            if number in present
        ]


def _heated(colours: Ints, chances: Floats) -> Ints:
    known = ~np.isnan(chances)
    if known.any():
        channels = zip(*look.CHANCE_STOPS, strict=True)
        colours[known] = np.column_stack([np.interp(chances[known], (0, 0.5, 1), stops) for stops in channels])
    return colours
