"""What a picture shows, apart from how it is drawn, and the colours and shapes that all kinds of picture share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Bools, Floats, Ints
from pipeline.core.errors import InputError
from pipeline.model.board import COVERED, FLAG, Board

Colour = tuple[int, int, int]
MINE, SAFE = -3, -4  # what an overlay shows on a covered cell, besides the board's own COVERED and FLAG

OPEN: Colour = 236, 236, 236
RAISED: Colour = 178, 181, 186
LIGHT: Colour = 250, 250, 250
SHADOW: Colour = 112, 114, 120
LINE: Colour = 205, 205, 205
INK: Colour = 20, 20, 20
RED: Colour = 214, 28, 28
GREEN: Colour = 0, 132, 70
PAPER: Colour = 255, 255, 255
_CLUES = (INK, (0, 0, 230), (0, 122, 0), (222, 0, 0), (0, 0, 125), (125, 0, 0), (0, 122, 122), INK, (105, 105, 105))

# The parts of a reduced board. In a map of parts, 0 is none and the rest count from 1.
PARTS: dict[str, Colour] = {
    "variable": (0, 114, 178),
    "crossing": (130, 70, 220),
    "balance": (0, 158, 115),
    "inversion": (0, 220, 235),
    "wiring": (240, 228, 66),
    "gate": (230, 120, 0),
    "output": (200, 0, 60),
}
_MORE_TINTS: list[Colour] = [(120, 200, 0), (240, 110, 200), (140, 85, 40), (20, 30, 120), (90, 90, 90)]
TINT = 0.36  # the share of a part's colour in its cells
# A covered cell's colour runs from green to red with its chance of a mine.
CHANCE_STOPS: tuple[Colour, ...] = (150, 214, 170), (250, 232, 150), (236, 120, 104)
# The colours of an overview, where cells are too small for their symbols.
DISTANT: dict[int, Colour] = {COVERED: (120, 124, 134), FLAG: (206, 130, 130), MINE: INK, SAFE: (110, 190, 140)}

Overlay = Bools | Ints | Floats  # a placement, the certain cells, or chances

_SAMPLES = 6  # cells sampled along each side of a block in an overview, which is one period of the tiles


# Shapes and colours


class Shape(NamedTuple):
    """A polygon, or with one point a disc of `radius`, in a cell of side 16."""

    colour: Colour
    points: tuple[tuple[float, float], ...]
    radius: float = 0


def _box(colour: Colour, left: float, top: float, right: float, bottom: float) -> Shape:
    return Shape(colour, ((left, top), (right, top), (right, bottom), (left, bottom)))


BEVEL = (
    Shape(LIGHT, ((0, 0), (16, 0), (14.4, 1.6), (1.6, 1.6), (1.6, 14.4), (0, 16))),
    Shape(SHADOW, ((16, 16), (0, 16), (1.6, 14.4), (14.4, 14.4), (14.4, 1.6), (16, 0))),
)
GRID = (Shape(LINE, ((0, 0), (16, 0), (16, 0.7), (0.7, 0.7), (0.7, 16), (0, 16))),)
MARKS: dict[int, tuple[Shape, ...]] = {
    FLAG: (
        _box(INK, 4.6, 3, 5.7, 13.2),
        Shape(RED, ((5.7, 2.8), (13, 6.2), (5.7, 9.6))),
    ),
    MINE: (
        _box(INK, 7.4, 2.4, 8.6, 13.6),
        _box(INK, 2.4, 7.4, 13.6, 8.6),
        Shape(INK, ((8, 8),), 4.2),
        Shape(LIGHT, ((6.6, 6.6),), 1.1),
    ),
    SAFE: (Shape(GREEN, ((3.4, 8.6), (4.9, 7.1), (6.8, 9), (11.3, 4.2), (12.8, 5.7), (6.8, 12))),),
}


def clue_colour(clue: int) -> Colour:
    return _CLUES[min(clue, 8)]


def css(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


def part_tints(parts: Sequence[str]) -> dict[str, Colour]:
    """Choose a colour for each part. Those in `PARTS` have the same colour in every layout; others get a spare one."""
    spare = iter([*_MORE_TINTS, *(tint for name, tint in PARTS.items() if name not in parts)])
    return {name: PARTS[name] if name in PARTS else next(spare) for name in parts}


# Scenes


class Window(NamedTuple):
    """A rectangle of a board's cells. In an overview, each pixel or character stands for `step` x `step` of them."""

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
        """Return one sample from each block of the window, at this offset within the block."""
        bottom, end = self.top + self.rows, self.left + self.cols
        return grid[self.top + down : bottom : self.step, self.left + right : end : self.step]


def window_of(board: Board, chosen: Sequence[int] | None) -> Window:
    """Return the `chosen` (row, col, rows, cols) clipped to the board, or the whole board."""
    top, left, rows, cols = chosen or (0, 0, board.rows, board.cols)
    if top >= board.rows or left >= board.cols or not rows or not cols:
        raise InputError(f"the window contains no cell of the {board.rows:,} x {board.cols:,} board")
    return Window(top, left, min(rows, board.rows - top), min(cols, board.cols - left))


def certain_cells(board: Board, safe: Ints, mines: Ints, probabilities: Floats | None) -> Overlay:
    """Return the result of an inference as an overlay."""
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
    """A window of a board, with everything that is drawn on it.

    `overlay` has the board's shape. It is 1 at a mine, 0 at a safe cell, and a chance in between; any other value
    leaves a cell covered. `parts` has the window's shape, and holds an index into `tints` that counts from 1. `labels`
    lie inside the window. `notes` are written on covered cells.
    """

    board: Board
    window: Window
    overlay: Overlay | None = None
    parts: Ints | None = None
    labels: Sequence[Label] = ()
    notes: Mapping[tuple[int, int], str] = field(default_factory=dict)
    tints: Mapping[str, Colour] = field(default_factory=dict)

    def sample(self, down: int = 0, right: int = 0) -> tuple[Ints, Floats]:
        """Return the symbol of each sampled cell, and its chance of a mine, which is NaN unless it is undecided."""
        symbols = self.window.of(self.board.cells, down, right).copy()
        chances = np.full(symbols.shape, np.nan, np.float32)
        if self.overlay is not None:
            values, covered = self.window.of(self.overlay, down, right), symbols == COVERED
            symbols[covered & (values == 1)], symbols[covered & (values == 0)] = MINE, SAFE
            undecided = covered & (values > 0) & (values < 1)
            chances[undecided] = values[undecided]
        return symbols, chances

    def backgrounds(self) -> Ints:
        """Return the background colour of each cell."""
        symbols, chances = self.sample()
        return self._tint(_colour_by_chance(np.where((symbols < 0)[..., None], RAISED, OPEN), chances))

    def cell_texts(self) -> dict[tuple[int, int], str]:
        """Return the text to write on covered cells, by their position in the window."""
        chances = self.sample()[1]
        places = np.argwhere(~np.isnan(chances)).tolist()
        return {(r, c): str(min(99, max(1, round(100 * chances[r, c])))) for r, c in places} | dict(self.notes)

    def overview(self) -> Ints:
        """Return a colour for each block, from a sample of its cells. Memory depends only on the picture's size."""
        palette = np.array([LIGHT, *[OPEN] * 127, *(DISTANT[s] for s in range(-4, 0))], np.uint8)
        total, seen = np.zeros((*self.window.shape, 3), np.uint16), np.zeros((*self.window.shape, 1), np.uint16)
        for down, right in product(range(min(self.window.step, _SAMPLES)), repeat=2):
            symbols, chances = self.sample(down, right)
            block = np.s_[: symbols.shape[0], : symbols.shape[1]]
            total[block] += _colour_by_chance(palette.take(symbols, axis=0), chances)
            seen[block] += 1
        return self._tint(total // seen)

    def _tint(self, colours: Ints) -> Ints:
        colours = colours.astype(np.uint8)
        for number, tint in enumerate(self.tints.values(), 1):
            chosen = self.parts == number
            colours[chosen] = (1 - TINT) * colours[chosen] + TINT * np.array(tint)
        return colours

    def key(self) -> list[tuple[str, Colour]]:
        """Return the parts that are in the picture, each with the colour that it has on an open cell."""
        present = () if self.parts is None else np.unique(self.parts)
        return [
            (name, tuple(round((1 - TINT) * a + TINT * b) for a, b in zip(OPEN, tint, strict=True)))  # type: ignore[misc]
            for number, (name, tint) in enumerate(self.tints.items(), 1)
            if number in present
        ]


def _colour_by_chance(colours: Ints, chances: Floats) -> Ints:
    known = ~np.isnan(chances)
    if known.any():
        channels = zip(*CHANCE_STOPS, strict=True)
        colours[known] = np.column_stack([np.interp(chances[known], (0, 0.5, 1), stops) for stops in channels])
    return colours
