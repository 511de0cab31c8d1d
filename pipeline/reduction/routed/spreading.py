"""Chooses the size of the grid, and spreads the placed gates over it so that the wires crowd nowhere.

Each net's length is thought of as lying evenly over the box around its gates (the RUDY estimate of Spindler and
Johannes). Where much of it runs down, a row of bins is stretched sideways, at the cost of the rest of that row. The
same is done to the columns for what runs across, and both are repeated. The busiest row and column set the size.

Invariant: each gate ends on a white site of its own.
"""

from collections.abc import Iterator
from itertools import count
from math import ceil, isqrt, sqrt
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats, Ints
from pipeline.reduction.routed.annealing import STEINER, UNIT, Slots, slots_of
from pipeline.reduction.routed.hypergraph import Hypergraph

# Boards depend on these, and a circuit must keep its board.
_PASSES = 6
_FIRST_PITCH = 4.0  # sites from slot to slot, as a first guess
_GATE_LOAD = 1.5  # edges in each direction that a gate costs, besides the distance to its neighbours
_STUB_LOAD = 2.0
_FLOOR = 0.15  # of a bin's room counts as used even if it is empty
_BLURS = 3
_SITES_PER_GATE = 4  # at least, so that there are white sites to spare
_GATES_PER_BIN = 2
_ALMOST_ALL = 1 - 2.0**-20


class Spread(NamedTuple):
    """`row` and `col` are by gate, and count from 0 within the frame."""

    shape: tuple[int, int]
    row: Ints
    col: Ints


def stretched_slots(graph: Hypergraph, slots: Slots, fill: float) -> Slots:
    """The same nodes in the same slots, which lie where they would on the grid, to the scale that they had."""
    places, sides = _evened(graph, slots, fill)
    scale = UNIT * sqrt(graph.num_nodes / (sides[0] * sides[1]))
    y_at, x_at = ((shares * side * scale).astype(np.int64) for shares, side in zip(places, sides, strict=True))
    return slots_of(slots.cols, y_at, x_at, slots.slot_of)


def spread(graph: Hypergraph, slots: Slots, fill: float) -> Spread:
    """`fill` is the share of the edges that the busiest line of bins may be expected to use."""
    places, sides = _evened(graph, slots, fill)
    rows = max(2, ceil(sides[0]))
    cols = max(2, ceil(sides[1]), ceil(_SITES_PER_GATE * graph.num_nodes / rows))
    down, across = (shares[slots.slot_of] for shares in places)
    return Spread((rows, cols), *_on_white_sites(down * rows, across * cols, (rows, cols)))


def _evened(graph: Hypergraph, slots: Slots, fill: float) -> tuple[list[Floats], list[float]]:
    """Down and across: where each slot goes, as a share of the side, and how many sites the side needs."""
    extents = [int(np.ptp(at)) + UNIT for at in (slots.y, slots.x)]
    offsets = slots.y_at - slots.y.min(), slots.x_at - slots.x.min()
    places = [np.clip((at + UNIT / 2) / extent, 0, _ALMOST_ALL) for at, extent in zip(offsets, extents, strict=True)]
    sides = [_FIRST_PITCH * extent / UNIT for extent in extents]
    bins, gates = max(1, isqrt(graph.num_nodes // _GATES_PER_BIN)), slots.slot_of
    for _ in range(_PASSES):
        for axis in (0, 1):
            across, along = places[axis], places[1 - axis]
            load = _blurred(_wires_along(graph, along[gates], across[gates], bins, sides[1 - axis], sides[axis]))
            sides[axis] = float(np.cumsum(load, axis=1)[:, -1].max()) / fill
            places[axis] = _stretched(np.sqrt(load + _FLOOR * sides[axis] / bins), along, across)
    return places, sides


def _wires_along(graph: Hypergraph, along: Floats, across: Floats, bins: int, length: float, breadth: float) -> Floats:
    """How many wires run side by side through each bin, in the direction of the first index."""
    (first, last), (low, high) = (_extents(graph, places) for places in (along, across))
    pins = np.diff(graph.first_pin)
    box_area = (last - first) * length * (high - low) * breadth
    edges = (last - first) * length + STEINER / 2 * np.sqrt(box_area) * np.maximum(0, np.sqrt(pins) - np.sqrt(3))
    edges += _STUB_LOAD * (pins == 1)

    top, bottom, left, right = ((places * bins).astype(np.int64) for places in (first, last, low, high))
    share = edges / ((bottom - top + 1) * (right - left + 1))
    steps = np.zeros((bins + 1, bins + 1))
    for rows, cols, sign in ((top, left, 1), (top, right + 1, -1), (bottom + 1, left, -1), (bottom + 1, right + 1, 1)):
        np.add.at(steps, (rows, cols), sign * share)
    in_bin = np.maximum(0, steps.cumsum(axis=0).cumsum(axis=1)[:bins, :bins])
    np.add.at(in_bin, ((along * bins).astype(np.int64), (across * bins).astype(np.int64)), _GATE_LOAD)
    return in_bin * bins / length


def _extents(graph: Hypergraph, places: Floats) -> tuple[Floats, Floats]:
    of_pins, starts = places[graph.pins], graph.first_pin[:-1]
    return np.minimum.reduceat(of_pins, starts), np.maximum.reduceat(of_pins, starts)


def _blurred(load: Floats) -> Floats:
    for _ in range(2 * _BLURS):
        framed = np.vstack([load[:1], load, load[-1:]])
        load = ((framed[:-2] + 2 * load + framed[2:]) / 4).T
    return load


def _stretched(widths: Floats, along: Floats, across: Floats) -> Floats:
    """The new `across`, when the bins of each row have these relative widths. Neighbouring rows are blended."""
    bins = len(widths)
    borders = np.hstack([np.zeros((bins, 1)), widths.cumsum(axis=1)])
    borders /= borders[:, -1:]
    col, into_bin = (across * bins).astype(np.int64), across * bins % 1

    def in_row(row: Ints) -> Floats:
        row = np.clip(row, 0, bins - 1)
        return borders[row, col] * (1 - into_bin) + borders[row, col + 1] * into_bin

    above, towards_next = np.floor(along * bins - 0.5).astype(np.int64), (along * bins - 0.5) % 1
    return np.minimum(in_row(above) * (1 - towards_next) + in_row(above + 1) * towards_next, _ALMOST_ALL)


def _on_white_sites(rows: Floats, cols: Floats, shape: tuple[int, int]) -> tuple[Ints, Ints]:
    taken: dict[tuple[int, int], None] = {}
    for row, col in zip(rows.astype(np.int64).tolist(), cols.astype(np.int64).tolist(), strict=True):
        sites = (site for site in _outwards(row, col) if 0 <= site[0] < shape[0] and 0 <= site[1] < shape[1])
        taken[next(site for site in sites if sum(site) % 2 == 0 and site not in taken)] = None
    row_of, col_of = np.array(list(taken), np.int64).T
    return row_of, col_of


def _outwards(row: int, col: int) -> Iterator[tuple[int, int]]:
    for radius in count():
        for down in range(-radius, radius + 1):
            aside = radius - abs(down)
            yield from ((row + down, col + right) for right in dict.fromkeys((-aside, aside)))
