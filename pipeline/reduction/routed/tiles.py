"""The tiles of the routed layout, and tables to look up the one that a site needs. Sites are 4 cells apart both ways.

The crossing is Thieme and Basten's, and `sweeplab tiles --search` found the gates. It finds no tile with fewer covered
cells for any of these sets of ports. The search also rules out a smaller pitch, since no crossing has 3 or 4 rows and
fewer than 9 columns. There is no majority gate because the smallest, of 5 x 7 cells, does not fit a site.

Neighbouring tiles share their borders, which hold only ports and flags. So a tile relies only on its own clues, and may
be rotated and mirrored freely.

A chequerboard colouring keeps the number of mines fixed. On a white site, the cells inside the border hold the same
number of mines for all inputs. On a black site, so do those cells together with the ports. Every port lies between a
white site and a black one, so every covered cell is counted once. Gates exist only for white sites. A wire may arrive
with either polarity, because there is an OR for each way to negate its operands.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from pipeline.reduction.paper.tiles import CROSSING as PUBLISHED_CROSSING
from pipeline.reduction.tile import TABLE_P, TABLE_Q, TABLE_TRUE, TABLE_XOR, Marks, Tile, as_or, walled_drawing

PITCH = 4
NO_NET = -1
EAST, SOUTH, WEST, NORTH = range(4)  # the sides of a site; vertical ones are odd, and opposite ones differ by 2
_SIDE_LETTERS = "ESWN"
_PORT_CELLS = {EAST: (2, 4), SOUTH: (4, 2), WEST: (2, 0), NORTH: (0, 2)}

# Besides the standard marks, a is p AND q, b is p AND NOT q, and x is p XOR q. Capitals are their negations.
_LETTERS = """
    p q  a b x
    0 0  0 0 0
    1 0  0 1 1
    0 1  0 0 1
    1 1  1 0 0
"""


def _site(name: str, drawing: str) -> Tile:
    return _site_from_marks(name, np.array([line.split() for line in drawing.strip().splitlines()]))


def _site_from_marks(name: str, marks: Marks) -> Tile:
    """Return the tile of a site. Its border gets flags, and its ports are shared with its neighbours."""
    sides = "".join(_SIDE_LETTERS[side] for side, cell in _PORT_CELLS.items() if marks[cell] not in ".F")
    return Tile(name, walled_drawing(marks), solutions=_LETTERS, shared=sides)


STRAIGHT = _site(
    "straight",
    """
    . . . . .
    . . . . .
    p . . . P
    . P . p .
    . . . . .
    """,
)

BEND = _site(
    "bend",
    """
    . . . . .
    . . . . .
    p . . . .
    . . . . .
    . . P . .
    """,
)

TWO_BENDS = _site(
    "two bends",
    """
    . . P . .
    . . . . .
    p . . . q
    . . . . .
    . . Q . .
    """,
)

CROSSING = _site("crossing", PUBLISHED_CROSSING.drawing)

WHITE_FORK = _site(
    "white fork",
    """
    . . P . .
    . . . . .
    p . . . .
    . . . . .
    . . P . .
    """,
)

BLACK_FORK = _site(
    "black fork",
    """
    . . P . .
    . . . . .
    p . . . .
    . . . p .
    . . P . .
    """,
)

STAR = _site(
    "star",
    """
    . . P . .
    . . . . .
    p . . . p
    . . . . .
    . . P . .
    """,
)

# The end of a net that has only one gate. It stands on a black site.
STUB = _site(
    "stub",
    """
    . . . . .
    . . . . .
    p . P . .
    . . . . .
    . . . . .
    """,
)

# An input that no gate reads.
LONE_INPUT = _site(
    "lone input",
    """
    . . . . .
    . . . . .
    . p . P .
    . . . . .
    . . . . .
    """,
)

# The third port of each holds the OR of the operands in its name, or the negation of that OR.
ORS = (
    _site(
        "corner OR of p, q",
        """
        . . q . .
        . . A . .
        p . . p 4
        . X 2 . .
        . . . . .
        """,
    ),
    _site(
        "corner OR of p, Q",
        """
        . . q . .
        . - . . .
        p . A . -
        . . B + .
        . . . . .
        """,
    ),
    _site(
        "corner OR of P, q",
        """
        . . q . .
        . 3 . . .
        p . 4 . 3
        . . 2 1 .
        . . . . .
        """,
    ),
    _site(
        "corner OR of P, Q",
        """
        . . q . .
        . . 4 . .
        p . . p A
        . x B . .
        . . . . .
        """,
    ),
    _site(
        "facing OR of p, q",
        """
        . . . . .
        . . . . .
        p B . - q
        . . x . .
        . . 4 . .
        """,
    ),
    _site(
        "facing OR of p, Q",
        """
        . . . . .
        . 2 . . .
        p . 4 3 q
        . . . 1 .
        . . 2 . .
        """,
    ),
    _site(
        "facing OR of P, Q",
        """
        . . . . .
        . . . . .
        p 2 . 3 q
        . . X . .
        . . A . .
        """,
    ),
)

# An XOR of this size has a constant number of mines only with a spare port for NOT (p OR q), which ends in a stub.
XORS = (
    _site(
        "corner XOR",
        """
        . . q . .
        . . . . .
        p A . - x
        . . q . .
        . . 4 . .
        """,
    ),
    _site(
        "facing XOR",
        """
        . . 4 . .
        . . x . .
        p B . - q
        . . . . .
        . . x . .
        """,
    ),
)

ON_WHITE = (STRAIGHT, BEND, TWO_BENDS, CROSSING, WHITE_FORK, STAR)
ON_BLACK = (STRAIGHT, BEND, TWO_BENDS, CROSSING, BLACK_FORK, STAR, STUB)
ALL = (*dict.fromkeys((*ON_WHITE, *ON_BLACK)), LONE_INPUT, *ORS, *XORS)


class WirePort(NamedTuple):
    """A port of a wiring tile. It holds p or q, or the negation of that."""

    side: int
    is_q: bool
    is_negated: bool


class WiringForm(NamedTuple):
    """A wiring tile in one orientation."""

    tile: Tile
    ports: list[WirePort]


class GateForm(NamedTuple):
    """A gate in one orientation. Its operand ports hold p and q. If `is_swapped`, p is the gate's second operand."""

    tile: Tile
    is_swapped: bool
    negates_result: bool


class GateKey(NamedTuple):
    """The sides on which a gate's operands and its result lie."""

    first: int
    second: int
    result: int
    negated: tuple[bool, bool] | None  # for an OR, which operand ports hold the operand's negation; None for an XOR


@cache
def orientations(tile: Tile) -> list[Tile]:
    """Return the tile rotated and mirrored in all eight ways."""
    variants = (np.rot90(tile.marks[:, ::mirror], turns) for mirror, turns in product((1, -1), range(4)))
    return [_site_from_marks(tile.name, marks) for marks in variants]


def port_tables(tile: Tile) -> dict[int, int]:
    """Return the truth table of each port, by side."""
    index = tile.cell_index
    return {side: int(tile.tables[index[cell]]) for side, cell in _PORT_CELLS.items() if cell in index}


def pattern_of(nets: Sequence[int]) -> tuple[int, ...]:
    """Return how the sides of a site are connected: for each side, the first side that has the same net.

    >>> pattern_of([7, NO_NET, 9, 9])
    (0, -1, 2, 2)
    """
    return tuple(NO_NET if net == NO_NET else nets.index(net) for net in nets)


@cache
def wiring_forms(is_black: bool) -> dict[tuple[int, ...], WiringForm]:
    """Return the wiring tile for each pattern of connections, on a site of this colour."""
    found: dict[tuple[int, ...], WiringForm] = {}
    for form in (form for tile in (ON_BLACK if is_black else ON_WHITE) for form in orientations(tile)):
        ports = [
            WirePort(side, is_q=table in (TABLE_Q, TABLE_Q ^ TABLE_TRUE), is_negated=table not in (TABLE_P, TABLE_Q))
            for side, table in port_tables(form).items()
        ]
        net_on = {port.side: int(port.is_q) for port in ports}
        found.setdefault(pattern_of([net_on.get(side, NO_NET) for side in range(4)]), WiringForm(form, ports))
    return found


@cache
def gate_forms() -> dict[GateKey, GateForm]:
    """Return the gate tile for each arrangement of operands and result."""
    found: dict[GateKey, GateForm] = {}
    for form in (form for tile in (*ORS, *XORS) for form in orientations(tile)):
        side_of = {table: side for side, table in port_tables(form).items()}
        p, q = side_of.pop(TABLE_P), side_of.pop(TABLE_Q)
        if TABLE_XOR in side_of:
            result, negated, swapped, negates_result = side_of[TABLE_XOR], None, None, False
        else:
            [(table, result)] = side_of.items()
            negates_p, negates_q, negates_result = as_or(table)
            negated, swapped = (negates_p, negates_q), (negates_q, negates_p)
        found.setdefault(GateKey(p, q, result, negated), GateForm(form, False, negates_result))
        found.setdefault(GateKey(q, p, result, swapped), GateForm(form, True, negates_result))
    return found
