"""Which form of which tile a site needs, by what lies on its four sides."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from pipeline.reduction.routed import tiles
from pipeline.reduction.tile import Tile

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
    for form in (form for tile in (tiles.ON_BLACK if is_black else tiles.ON_WHITE) for form in tiles.forms(tile)):
        ports = tiles.port_tables(form).items()
        leads = [Lead(side, table in (_Q, _Q ^ _ALWAYS), table not in (_P, _Q)) for side, table in ports]
        net_on = {lead.side: int(lead.is_q) for lead in leads}
        found.setdefault(pattern_of([net_on.get(side, NO_NET) for side in range(4)]), WiringForm(form, leads))
    return found


@cache
def gate_forms() -> dict[GateKey, GateForm]:
    found: dict[GateKey, GateForm] = {}
    for form in (form for tile in (*tiles.ORS, *tiles.XORS) for form in tiles.forms(tile)):
        side_of = {table: side for side, table in tiles.port_tables(form).items()}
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
