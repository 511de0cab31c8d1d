"""The tiles of the routed layout. Sites lie 4 cells apart both ways.

The crossing is Thieme and Basten's, and `sweeplab tiles --search` found the gates. It finds no tile with fewer covered
cells for any of these sets of ports.

Neighbours overlap by their rims, which hold only ports and flags. So a tile relies on no clue but its own, and may be
turned and mirrored freely.

The total is fixed by a chequerboard. On a white site, the cells inside the rim hold as many mines for all inputs. On a
black site, so do those cells together with the ports. Every port lies between a white site and a black one, so every
covered cell is counted once. Gates exist only in white. Which way up a wire arrives does not matter: there is an OR for
each way.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from pipeline.reduction.paper.tiles import CROSSING as PUBLISHED_CROSSING
from pipeline.reduction.tile import Tile, walled

# The four sides of a site, as numbers. Those that run down are odd, and opposite ones differ by 2.


EAST, SOUTH, WEST, NORTH = range(4)


PITCH = 4
PORTS = {EAST: (2, 4), SOUTH: (4, 2), WEST: (2, 0), NORTH: (0, 2)}
_COMPASS = {EAST: "E", SOUTH: "S", WEST: "W", NORTH: "N"}

# Beyond the marks that every tile has: a is p AND q, b is p AND NOT q, and x is p XOR q. Capitals are their negations.
_LETTERS = """
    p q  a b x
    0 0  0 0 0
    1 0  0 1 1
    0 1  0 0 1
    1 1  1 0 0
"""


def _site(name: str, drawing: str) -> Tile:
    return _shared(name, np.array([line.split() for line in drawing.strip().splitlines()]))


def _shared(name: str, marks: np.typing.NDArray[np.str_]) -> Tile:
    sides = "".join(_COMPASS[side] for side, port in PORTS.items() if marks[port] not in ".F")
    return Tile(name, walled(marks), solutions=_LETTERS, shared=sides)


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

# Each OR is named for the operands whose OR its third port holds, or the negation of it.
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

# No XOR of this size has a constant number of mines unless a fourth port gives away NOT (p OR q). That ends in a stub.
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


@cache
def forms(tile: Tile) -> list[Tile]:
    """The tile turned and mirrored in all eight ways."""
    return list(_forms(tile))


def _forms(tile: Tile) -> Iterator[Tile]:
    for mirror, turns in product((1, -1), range(4)):
        yield _shared(tile.name, np.rot90(tile.marks[:, ::mirror], turns))


def port_tables(tile: Tile) -> dict[int, int]:
    """By side, for which inputs the port holds a mine: bit 2q + p."""
    table_at = dict(zip(map(tuple, tile.covered.tolist()), tile.tables.tolist(), strict=True))
    return {side: table_at[port] for side, port in PORTS.items() if port in table_at}


# Which form of which tile a site needs, by what lies on its four sides.


NO_NET = -1
_P, _Q, _ALWAYS = 0b1010, 0b1100, 0b1111  # truth tables: bit 2q + p
_XOR = _P ^ _Q


class Lead(NamedTuple):
    """A port of a wiring tile: it holds q, or else p, or the negation of that."""

    side: int
    is_q: bool
    is_negated: bool


class WiringForm(NamedTuple):
    tile: Tile
    leads: list[Lead]


class GateForm(NamedTuple):
    """Its ports for p and q hold just those. If `is_swapped`, p is the gate's second operand."""

    tile: Tile
    is_swapped: bool
    negates_result: bool


class GateKey(NamedTuple):
    """The sides of the first operand, the second and the result. For an OR, which of the ports hold a negation."""

    first: int
    second: int
    result: int
    negated: tuple[bool, bool] | None


def pattern_of(nets: Sequence[int]) -> tuple[int, ...]:
    """For each side, the first side that has the same net.

    >>> pattern_of([7, NO_NET, 9, 9])
    (0, -1, 2, 2)
    """
    return tuple(NO_NET if net == NO_NET else nets.index(net) for net in nets)


@cache
def wiring_forms(is_black: bool) -> dict[tuple[int, ...], WiringForm]:
    """By pattern."""
    found: dict[tuple[int, ...], WiringForm] = {}
    for form in (form for tile in (ON_BLACK if is_black else ON_WHITE) for form in forms(tile)):
        ports = port_tables(form).items()
        leads = [Lead(side, table in (_Q, _Q ^ _ALWAYS), table not in (_P, _Q)) for side, table in ports]
        net_on = {lead.side: int(lead.is_q) for lead in leads}
        found.setdefault(pattern_of([net_on.get(side, NO_NET) for side in range(4)]), WiringForm(form, leads))
    return found


@cache
def gate_forms() -> dict[GateKey, GateForm]:
    found: dict[GateKey, GateForm] = {}
    for form in (form for tile in (*ORS, *XORS) for form in forms(tile)):
        side_of = {table: side for side, table in port_tables(form).items()}
        p, q = side_of.pop(_P), side_of.pop(_Q)
        if _XOR in side_of:
            result, negated, negates = side_of[_XOR], None, False
        else:
            [(table, result)] = side_of.items()
            negates = table.bit_count() == 1
            false_in = (table if negates else table ^ _ALWAYS).bit_length() - 1
            negated = bool(false_in & 1), bool(false_in >> 1)
        found.setdefault(GateKey(p, q, result, negated), GateForm(form, False, negates))
        swapped = None if negated is None else (negated[1], negated[0])
        found.setdefault(GateKey(q, p, result, swapped), GateForm(form, True, negates))
    return found
