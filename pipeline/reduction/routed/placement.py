"""Places the gates on a grid of slots, so that the nets are short.

Annealing alone leaves a large circuit twisted and torn. So the gates are paired, the pairs are paired, and so on, until
a few hundred clusters are left. Those are annealed from a high temperature. Then each slot is halved, its cluster's two
members take the halves, and they are annealed from a temperature too low to undo the coarse order.
Last, the slots are moved to where the wires will push them, and the gates settle again at those distances.

Invariant: each node has a slot of its own.
"""

import math
from collections.abc import Iterator
from itertools import count
from math import ceil, isqrt, sqrt
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pipeline.core.arrays import Floats, Ints
from pipeline.reduction.routed.compiled import inner, kernel, roll
from pipeline.reduction.routed.netlist import Hypergraph, merged

# Pairs off the nodes of a graph, those that share the most small nets first.


_MAX_PINS = 24  # a larger net says little about which of its nodes belong together
_FULL_PULL = 5040  # of a net of two pins


def paired(graph: Hypergraph) -> Ints:
    """The number of each node's pair. Of an odd number of nodes, one stays alone."""
    pull = _pulls(graph)
    partner = [-1] * graph.num_nodes
    _match(pull, partner)
    alone = np.flatnonzero(np.array(partner) < 0)
    if len(alone) > 1:
        among_them = [-1] * len(alone)
        _match(pull[alone] @ pull[:, alone], among_them)  # through a neighbour that they share
        for node, other in zip(alone.tolist(), among_them, strict=True):
            partner[node] = int(alone[other]) if other >= 0 else -1
    rest = [node for node, other in enumerate(partner) if other < 0]
    for one, other in zip(rest[::2], rest[1::2], strict=False):
        partner[one], partner[other] = other, one
    lower = [node if other < 0 else min(node, other) for node, other in enumerate(partner)]
    return np.unique(lower, return_inverse=True)[1]


def _pulls(graph: Hypergraph) -> csr_array:
    sizes, nets = np.diff(graph.first_pin), graph.net_of_pin
    weights = np.where(sizes <= _MAX_PINS, _FULL_PULL // np.maximum(1, sizes - 1), 0)
    is_counted = weights[nets] > 0
    places, shape = (nets[is_counted], graph.pins[is_counted]), (graph.num_nets, graph.num_nodes)
    members = csr_array((np.ones(len(places[0]), np.int64), places), shape)
    return (members.T @ csr_array((weights[places[0]], places), shape)).tocsr()


def _match(pull: csr_array, partner: list[int]) -> None:
    entries = pull.tocoo()
    is_upper = entries.row < entries.col
    ones, others, strengths = entries.row[is_upper], entries.col[is_upper], entries.data[is_upper]
    order = np.lexsort((others, ones, -strengths))
    for one, other in zip(ones[order].tolist(), others[order].tolist(), strict=True):
        if partner[one] < 0 and partner[other] < 0:
            partner[one], partner[other] = other, one


# Shortens the nets by swapping nodes on a grid of slots: simulated annealing.
#
# A net's length is estimated from the box around its pins: half its perimeter, and for more than three pins a further
# share that grows with the square roots of its area and of their number, as a Steiner tree over random points does.


UNIT = 64  # of length: about the distance between two slots
EMPTY = -1
STEINER = 0.64
_TOP, _BOTTOM, _LEFT, _RIGHT, _LENGTH = range(5)  # the columns of a table of boxes
_LUCK_BITS = 8
# Quantiles of the exponential distribution, in fixed point. A move may cost this much times the temperature.
_LUCK = np.array([round(-math.log((step + 0.5) / 1024) * 2**_LUCK_BITS) for step in range(1024)], np.int64)


class Slots(NamedTuple):
    """By slot, row after row of `cols`: its node, and where it lies. By node: its slot, and the same place."""

    cols: int
    node_at: Ints
    y_at: Ints
    x_at: Ints
    slot_of: Ints
    y: Ints
    x: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.node_at) // self.cols, self.cols


def slots_of(cols: int, y_at: Ints, x_at: Ints, slot_of: Ints) -> Slots:
    node_at = np.full(len(y_at), EMPTY, np.int64)
    node_at[slot_of] = np.arange(len(slot_of))
    return Slots(cols, node_at, y_at, x_at, slot_of, y_at[slot_of], x_at[slot_of])


@inner
def _measure(graph: Hypergraph, slots: Slots, net: int, boxes: Ints, into: int) -> None:
    first = graph.pins[graph.first_pin[net]]
    top = bottom = slots.y[first]
    left = right = slots.x[first]
    for pin in range(graph.first_pin[net] + 1, graph.first_pin[net + 1]):
        y, x = slots.y[graph.pins[pin]], slots.x[graph.pins[pin]]
        top, bottom, left, right = min(top, y), max(bottom, y), min(left, x), max(right, x)
    boxes[into, _TOP], boxes[into, _BOTTOM], boxes[into, _LEFT], boxes[into, _RIGHT] = top, bottom, left, right
    height, width = bottom - top, right - left
    boxes[into, _LENGTH] = height + width
    pins = graph.first_pin[net + 1] - graph.first_pin[net]
    if pins > 3:
        boxes[into, _LENGTH] += int(STEINER * math.sqrt(height * width) * (math.sqrt(pins) - math.sqrt(3)))


@inner
def _is_within(boxes: Ints, net: int, slots: Slots, slot: int) -> bool:
    y, x = slots.y_at[slot], slots.x_at[slot]
    return (boxes[net, _TOP] < y) & (y < boxes[net, _BOTTOM]) & (boxes[net, _LEFT] < x) & (x < boxes[net, _RIGHT])


@inner
def _put(slots: Slots, node: int, slot: int) -> None:
    slots.node_at[slot] = node
    if node != EMPTY:
        slots.slot_of[node], slots.y[node], slots.x[node] = slot, slots.y_at[slot], slots.x_at[slot]


@kernel
def anneal(graph: Hypergraph, slots: Slots, temperature: int, reach: int, sweeps: int, dice: Ints) -> int:
    """Offers each node `sweeps` moves of up to `reach` slots. Returns how many were taken."""
    num_nets, num_nodes = len(graph.first_pin) - 1, len(slots.slot_of)
    boxes = np.empty((num_nets, _LENGTH + 1), np.int64)
    new_boxes, changed = np.empty((2 * num_nets, _LENGTH + 1), np.int64), np.empty(2 * num_nets, np.int64)
    for net in range(num_nets):
        _measure(graph, slots, net, boxes, net)

    taken = 0
    for move in range(sweeps * num_nodes):
        node = move % num_nodes
        down, right = roll(dice, 2 * reach + 1) - reach, roll(dice, 2 * reach + 1) - reach
        home = slots.slot_of[node]
        slot = home + down * slots.cols + right
        if slot == home or not (0 <= home % slots.cols + right < slots.cols and 0 <= slot < len(slots.node_at)):
            continue
        other = slots.node_at[slot]
        _put(slots, node, slot)
        _put(slots, other, home)

        # A net that has both nodes is measured twice, and found unchanged both times.
        count = growth = 0
        for moved in (node, other):
            if moved != EMPTY:
                for index in range(graph.first_net[moved], graph.first_net[moved + 1]):
                    net = graph.nets[index]
                    if not (_is_within(boxes, net, slots, home) and _is_within(boxes, net, slots, slot)):
                        _measure(graph, slots, net, new_boxes, count)
                        growth += new_boxes[count, _LENGTH] - boxes[net, _LENGTH]
                        changed[count] = net
                        count += 1

        if growth <= temperature * _LUCK[roll(dice, len(_LUCK))] >> _LUCK_BITS:
            taken += 1
            for index in range(count):
                for column in range(_LENGTH + 1):
                    boxes[changed[index], column] = new_boxes[index, column]
        else:
            _put(slots, node, home)
            _put(slots, other, slot)
    return taken


# Chooses the size of the grid, and spreads the placed gates over it so that the wires crowd nowhere.
#
# Each net's length is thought of as lying evenly over the box around its gates (the RUDY estimate of Spindler and
# Johannes). Where much of it runs down, a row of bins is stretched sideways, at the cost of the rest of that row. The
# same is done to the columns for what runs across, and both are repeated. The busiest row and column set the size.
#
# Invariant: each gate ends on a white site of its own.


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


class _Cooling(NamedTuple):
    """The first temperature is `warmth` slots' lengths for a node with one net."""

    warmth: float
    steps: int
    sweeps: int


# Boards depend on these, and a circuit must keep its board.
_COARSEST = 400
_FROM_CHAOS = _Cooling(warmth=4.0, steps=36, sweeps=48)
_REFINING = _Cooling(warmth=1.6, steps=16, sweeps=12)
_SETTLING = _Cooling(warmth=1.5, steps=28, sweeps=12)
_SETTLINGS = 2
_COOLING_RATE = 0.9
_TAKEN = 0.25  # the share of moves taken at which their reach stays as it is
_MIN_REACH = 2.0


def placed(graph: Hypergraph, fill: float, dice: Ints) -> Slots:
    levels, clusters = [merged(graph, np.arange(graph.num_nodes))], []
    while levels[-1].num_nodes > _COARSEST:
        clusters.append(paired(levels[-1]))
        levels.append(merged(levels[-1], clusters[-1]))
    slots = _in_order(levels[-1].num_nodes, is_tall=len(clusters) % 2 == 1)
    _cool(levels[-1], slots, _FROM_CHAOS, dice)
    for depth in reversed(range(len(clusters))):
        slots = _halved(slots, clusters[depth], is_tall=depth % 2 == 0)
        _cool(levels[depth], slots, _REFINING, dice)
    for _ in range(_SETTLINGS):
        slots = stretched_slots(graph, slots, fill)
        _cool(levels[0], slots, _SETTLING, dice)
    return slots


def _in_order(nodes: int, is_tall: bool) -> Slots:
    rows = max(1, isqrt(nodes // (1 + is_tall)))
    return _even_slots(rows, -(-nodes // rows), np.arange(nodes), is_tall)


def _halved(slots: Slots, cluster_of: Ints, is_tall: bool) -> Slots:
    """Slots that are tall, twice as high as wide, become square ones, and square ones tall."""
    is_second = np.ones(len(cluster_of), np.int64)
    is_second[np.unique(cluster_of, return_index=True)[1]] = 0
    (rows, cols), (row, col) = slots.shape, np.divmod(slots.slot_of[cluster_of], slots.cols)
    if is_tall:
        return _even_slots(2 * rows, cols, (2 * row + is_second) * cols + col, is_tall=False)
    return _even_slots(rows, 2 * cols, 2 * (row * cols + col) + is_second, is_tall=True)


def _even_slots(rows: int, cols: int, slot_of: Ints, is_tall: bool) -> Slots:
    width = round(UNIT / sqrt(1 + is_tall))
    row, col = np.divmod(np.arange(rows * cols), cols)
    return slots_of(cols, row * width * (1 + is_tall), col * width, slot_of)


def _cool(graph: Hypergraph, slots: Slots, cooling: _Cooling, dice: Ints) -> None:
    temperature, reach = cooling.warmth * UNIT * sqrt(len(graph.pins) / graph.num_nodes), _MIN_REACH + 1
    for _ in range(cooling.steps):
        taken = anneal(graph, slots, int(temperature), int(reach), cooling.sweeps, dice)
        reach *= 1 - _TAKEN + taken / (cooling.sweeps * graph.num_nodes)
        reach = min(max(_MIN_REACH, reach), max(slots.shape))
        temperature *= _COOLING_RATE
