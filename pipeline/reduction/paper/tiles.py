"""The tiles of the published floor plan: our reconstruction, with the published sizes and mine counts.

One line of cells separates neighbouring tiles. Two ports that face each other across it form the published NOT gadget.
"""

from functools import lru_cache

from pipeline.reduction.tile import Tile

WIRE = Tile(
    "wire",
    """
    . . . . .
    . . . . .
    P p . P p
    . . . . .
    . . . . .
    """,
    sides="WE",
)

VERTICAL_WIRE = Tile(
    "vertical wire",
    """
    . . P . .
    . . p . .
    . . . . .
    . . P . .
    . . p . .
    """,
    sides="NS",
)

INVERTER = Tile(
    "inverter",
    """
    . . . . .
    . . . . .
    P . p . P
    . . . . .
    . p . . .
    """,
    sides="WE",
)

SPLIT = Tile(
    "split",
    """
    . . P . .
    . . . . .
    P . p . P
    . . . . .
    . . P . .
    """,
    sides="NSWE",
)

CROSSING = Tile(
    "crossing",
    """
    . . Q . .
    . 1 . 2 .
    P . . . p
    . 3 . 4 .
    . . q . .
    """,
    sides="NSWE",
)

# The east port holds NOT (p OR q).
OR_GATE = Tile(
    "OR gate",
    """
    p . . . . .
    . . P . . .
    . . . . 3 .
    . . . 1 . 4
    . . . . 2 .
    . . Q . . .
    q . . . . .
    """,
    sides="WE",
)

WIRE_GATE = Tile("wire gate", "P . p P . p", sides="WE")

FINAL_INVERTER = Tile("final inverter", "P . p", sides="WE")

DISPLACEMENT_ROWS = 3  # for each step of a displacement


@lru_cache(maxsize=256)
def displacement(steps: int) -> Tile:
    """Return a wire that ends `steps` * `DISPLACEMENT_ROWS` rows below its start, or above it if `steps` is negative.

    >>> print(displacement(1).drawing)
    P . .
    . p .
    . P .
    . . p
    """
    links = [". p .", ". P .", ". . ."] * abs(steps)
    lines = ["P . .", *links[:-1], ". . p"] if steps else ["P . p"]
    return Tile("displacement", "\n".join(lines if steps >= 0 else lines[::-1]), sides="WE")


# There is a displacement for every number of steps. One in each direction represents them here.
ALL = (WIRE, VERTICAL_WIRE, INVERTER, SPLIT, CROSSING, OR_GATE, WIRE_GATE, FINAL_INVERTER, *map(displacement, (1, -2)))
