"""Kaye's gadgets, as minesat draws them, with the splitter from Hakan Kjellerstrand's boards. Signals flow east."""

from pipeline.reduction.tile import Tile

WIRE = Tile("wire", "= P p =")

NOT_GATE = Tile(
    "NOT gate",
    """
    . F .
    = P =
    . F .
    """,
)

# Two NOT gates in a row: one cell longer than a wire.
PHASE_CHANGER = Tile(
    "phase changer",
    """
    . F . F .
    = P . p =
    . F . F .
    """,
)

BEND = Tile(
    "bend",
    """
    . . | .
    . . p F
    = P F F
    . F F .
    """,
)

SPLITTER = Tile(
    "splitter",
    """
    . . | . .
    . . p . .
    = P . P =
    . . p . .
    . . | . .
    """,
)

# The same with one arm closed. Its flags are drawn, since other tiles' flags may lie where that arm's joint would be.
TAP = Tile(
    "splitter",
    """
    . . | . .
    . . p . .
    = P . P =
    . . p . .
    . F F F .
    """,
)

# The second cell of one wire's pair lies where the other wire has a joint.
CROSSING = Tile(
    "crossing",
    """
    . . . | . . .
    . . . Q . . .
    = P p q P p =
    . . . | . . .
    """,
)

# t is p AND q. It has two solutions when both are false, and one mine fewer when both are true.
AND_GATE = Tile(
    "AND gate",
    """
    . . . . . . F F . . . F . . . F . . .
    . . . . . . F s T a s T . t T . F F .
    . | . . F F . F . . . F . . . . t F .
    F P . . . S . . . . . . . . . . . . .
    F F . p P s . . . . . . . . . . T . .
    . . F . F . t T . t T . t T . t . t =
    F F . q Q r . . . . . . . . . . T . .
    F Q . . . R . . . . . . . . . . . . .
    . | . . F F . F . . . F . . . . t F .
    . . . . . . F r T b r T . t T . F F .
    . . . . . . F F . . . F . . . F . . .
    """,
    solutions="""
    p q t s a r b
    0 0 0 1 0 0 1
    0 0 0 0 1 1 0
    0 1 0 1 0 1 0
    1 0 0 1 0 1 0
    1 1 1 1 1 1 1
    """,
)

ALL = (WIRE, NOT_GATE, PHASE_CHANGER, BEND, SPLITTER, CROSSING, AND_GATE)
