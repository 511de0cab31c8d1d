"""The familiar Minesweeper look, as shapes and colours that every kind of picture shares."""

from collections.abc import Sequence
from typing import NamedTuple

Colour = tuple[int, int, int]
COVERED, FLAG, MINE, SAFE = -1, -2, -3, -4  # symbols, beside the clues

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
TINT = 0.36
# A covered cell's colour runs from green to red with its chance of a mine.
CHANCE_STOPS: tuple[Colour, ...] = (150, 214, 170), (250, 232, 150), (236, 120, 104)
# Seen from too far away for symbols.
DISTANT: dict[int, Colour] = {COVERED: (120, 124, 134), FLAG: (206, 130, 130), MINE: INK, SAFE: (110, 190, 140)}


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


def tints_of(parts: Sequence[str]) -> dict[str, Colour]:
    """A part with a name in `PARTS` has that tint in every layout. The others get those that are left."""
    spare = iter([*_MORE_TINTS, *(tint for name, tint in PARTS.items() if name not in parts)])
    return {name: PARTS[name] if name in PARTS else next(spare) for name in parts}
