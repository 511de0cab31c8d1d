"""The tiles of the compact layout. Sites are 4 rows and 6 columns apart.

A signal runs down a track, and the tiles on it share their north and south ports. A gate's running OR travels
along a band as p, through facing ports as in the published plan. Tiles are drawn flowing east.

At this pitch there is no room for the clues that would imply the flags, so the layout does not declare `implied_flags`.
"""

from functools import cache
from typing import Literal

from pipeline.reduction.paper.tiles import CROSSING, WIRE
from pipeline.reduction.tile import Tile, drawing_of

# A north or south port is shared with the next tile on the track, faces nothing, or is left out of the drawing.
End = Literal["shared", "loose", "none"]

TRACK = Tile(
    "track",
    """
    . . Q . .
    . . . . .
    . . q . .
    . . . . .
    . . Q . .
    """,
    sides="NS",
)

# The first operand of a gate: the track's signal, or its negation, starts along the band.
TAP = Tile(
    "tap",
    """
    . . Q . .
    . . . q .
    . . . . q
    . . . Q .
    . . q . .
    """,
    sides="NSE",
)

NEGATING_TAP = Tile(
    "negating tap",
    """
    . . Q . .
    . . . q .
    . . . . Q
    . . . Q .
    . . q . .
    """,
    sides="NSE",
)

# Each further operand of a gate. It is a crossing whose east port holds p OR q instead of p.
GATE = Tile(
    "gate",
    """
    . . Q . .
    . 1 . 2 .
    P . . . +
    . 3 . 4 .
    . . q . .
    """,
    sides="NSWE",
)

NEGATING_GATE = Tile(
    "negating gate",
    """
    . . Q . .
    . 1 . 2 .
    P . . . -
    . 3 . 4 .
    . . q . .
    """,
    sides="NSWE",
)

# A gate's result starts down a track.
TURN = Tile(
    "turn",
    """
    . . . . .
    . . . . .
    P . p . .
    . . . . .
    . . P . .
    """,
    sides="WS",
)

# Like a turn, for a gate that has operands on both sides: p arrives from the west and q from the east.
MEET = Tile(
    "meet",
    """
    . . . . .
    . . . . .
    P 3 1 2 Q
    . . . . .
    . . 4 . .
    """,
    sides="WES",
)

ALL = (TRACK, WIRE, CROSSING, TAP, NEGATING_TAP, GATE, NEGATING_GATE, TURN, MEET)


@cache
def variant(tile: Tile, westward: bool, north: End, south: End) -> Tile:
    """Return the tile as one site needs it: mirrored if it flows west, and with these north and south ports."""
    lines = (tile.marks[:, ::-1] if westward else tile.marks).tolist()
    if south == "none":
        lines[-1] = ["."] * len(lines[-1])
    across = "".join(side for side in tile.sides if side in "WE")
    across = across.translate(str.maketrans("WE", "EW")) if westward else across
    shared = "".join(side for side, end in (("N", north), ("S", south)) if side in tile.sides and end == "shared")
    return Tile(tile.name, drawing_of(lines), sides=across, shared=shared)
