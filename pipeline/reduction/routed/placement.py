"""Gives each gate a site, so that the nets are short and no region has more wires than it can hold.

**Annealing** swaps nodes on a grid of *slots*. A net's length is estimated as half the perimeter of its bounding box.
With more than three pins, a term is added that grows with the square roots of the box's area and of the number of pins,
as a Steiner tree over random points does.

**Clustering** is needed because annealing alone leaves a large circuit twisted. The gates are paired, the pairs are
paired, and so on, until a few hundred clusters are left. Those are annealed from a high temperature. Then each slot is
halved for the two members of its cluster, and they are annealed from a temperature too low to undo the coarse order.

**Spreading** chooses the size of the routing grid, and moves the gates apart where wires would crowd. Each net's length
is taken to lie evenly over its bounding box (the RUDY estimate of Spindler and Johannes). Where much of it runs down, a
row of bins is stretched sideways, at the cost of the rest of that row. The same is done to the columns for what runs
across, and both are repeated. The busiest row and column set the size. Before the final spreading, the slots are moved
to where it will put them, and the gates are annealed again at those distances.

Invariant: each node has a slot of its own, and each gate ends on a white site of its own.
"""

from collections.abc import Iterator
from itertools import count
from math import ceil, isqrt, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pipeline.core.arrays import Floats, Ints
from pipeline.core.compiled import kernel, random_below, subkernel
from pipeline.reduction.routed.netlist import Hypergraph, contract


class _Cooling(NamedTuple):
    """An annealing schedule."""

    start: float  # the first temperature for a node with one net, in distances between slots
    steps: int  # of temperature
    sweeps: int  # moves for each node at each step


_EMPTY = -1  # in place of a node
_TOP, _BOTTOM, _LEFT, _RIGHT, _LENGTH = range(5)  # the columns of a table of bounding boxes

# Changing any constant below changes boards, which must stay the same from release to release.

# Clustering
_MAX_COARSEST_NODES = 400
_MAX_MATCHED_PINS = 24  # a larger net says little about which of its nodes belong together
_TWO_PIN_WEIGHT = 5040  # a net of k pins has this weight divided by k - 1

# Annealing
_UNIT = 64  # of length: about the distance between two slots
_STEINER = 0.64
_COOL_COARSEST = _Cooling(start=4.0, steps=36, sweeps=48)
_COOL_REFINED = _Cooling(start=1.6, steps=16, sweeps=12)
_COOL_STRETCHED = _Cooling(start=1.5, steps=28, sweeps=12)
_STRETCH_ROUNDS = 2
_COOLING_RATE = 0.9
_TARGET_ACCEPTANCE = 0.25  # the share of accepted moves at which their range stays the same
_MIN_RANGE = 2.0  # slots
# Quantiles of the exponential distribution, in fixed point. A move is accepted if it costs at most a random one of
# these times the temperature. That is the Metropolis rule, without a call to exp that could differ between machines.
_QUANTILE_BITS = 8
_QUANTILES = np.array([round(-log((step + 0.5) / 1024) * 2**_QUANTILE_BITS) for step in range(1024)], np.int64)

# Spreading
_SPREADING_PASSES = 6
_FIRST_PITCH = 4.0  # sites from slot to slot, as a first guess
_GATE_LOAD = 1.5  # edges in each direction that a gate costs, besides the distance to its neighbours
_STUB_LOAD = 2.0
_MIN_BIN_LOAD = 0.15  # this share of a bin's room counts as used even if it is empty
_BLURS = 3
_MIN_SITES_PER_GATE = 4  # so that there are white sites to spare
_GATES_PER_BIN = 2
_JUST_BELOW_ONE = 1 - 2.0**-20


class GatePlacement(NamedTuple):
    """The rows and columns of sites in the grid, and the site of each gate."""

    shape: tuple[int, int]
    row: Ints
    col: Ints


class _Slots(NamedTuple):
    """A grid of slots with nodes in them. Slots are numbered row by row."""

    cols: int
    node_at: Ints  # by slot
    y_at: Ints
    x_at: Ints
    slot_of: Ints  # by node
    y: Ints
    x: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.node_at) // self.cols, self.cols


def place_gates(graph: Hypergraph, fill: float, rng: Ints) -> GatePlacement:
    """Place the gates. `fill` is the share of the edges that the busiest line of bins is expected to use."""
    levels, clusters = [contract(graph, np.arange(graph.num_nodes))], []
    while levels[-1].num_nodes > _MAX_COARSEST_NODES:
        clusters.append(_pair_nodes(levels[-1]))
        levels.append(contract(levels[-1], clusters[-1]))
    slots = _initial_slots(levels[-1].num_nodes, is_tall=len(clusters) % 2 == 1)
    _cool(levels[-1], slots, _COOL_COARSEST, rng)
    for depth in reversed(range(len(clusters))):
        slots = _halve_slots(slots, clusters[depth], is_tall=depth % 2 == 0)
        _cool(levels[depth], slots, _COOL_REFINED, rng)
    for _ in range(_STRETCH_ROUNDS):
        slots = _stretch_slots(graph, slots, fill)
        _cool(levels[0], slots, _COOL_STRETCHED, rng)
    return _spread_over_sites(graph, slots, fill)


# Clustering


def _pair_nodes(graph: Hypergraph) -> Ints:
    """Pair the nodes, first those that share the most small nets, and return the number of each node's pair.

    If the number of nodes is odd, one stays alone.
    """
    weights = _connection_weights(graph)
    partner = _match_greedily(weights)
    alone = np.flatnonzero(np.array(partner) < 0)
    if len(alone) > 1:
        by_common_neighbour = _match_greedily(weights[alone] @ weights[:, alone])
        for node, other in zip(alone.tolist(), by_common_neighbour, strict=True):
            partner[node] = int(alone[other]) if other >= 0 else -1
    rest = [node for node, other in enumerate(partner) if other < 0]
    for one, other in zip(rest[::2], rest[1::2], strict=False):
        partner[one], partner[other] = other, one
    lower = [node if other < 0 else min(node, other) for node, other in enumerate(partner)]
    return np.unique(lower, return_inverse=True)[1]


def _connection_weights(graph: Hypergraph) -> csr_array:
    """Return, for each two nodes, the total weight of the nets that join them."""
    sizes, nets = np.diff(graph.first_pin), graph.net_of_pin
    weights = np.where(sizes <= _MAX_MATCHED_PINS, _TWO_PIN_WEIGHT // np.maximum(1, sizes - 1), 0)
    is_counted = weights[nets] > 0
    places, shape = (nets[is_counted], graph.pins[is_counted]), (graph.num_nets, graph.num_nodes)
    members = csr_array((np.ones(len(places[0]), np.int64), places), shape)
    return (members.T @ csr_array((weights[places[0]], places), shape)).tocsr()


def _match_greedily(weights: csr_array) -> list[int]:
    """Return each node's partner, or -1, when the heaviest connections are matched first."""
    partner = [-1] * weights.shape[0]
    entries = weights.tocoo()
    is_upper = entries.row < entries.col
    ones, others, strengths = entries.row[is_upper], entries.col[is_upper], entries.data[is_upper]
    order = np.lexsort((others, ones, -strengths))
    for one, other in zip(ones[order].tolist(), others[order].tolist(), strict=True):
        if partner[one] < 0 and partner[other] < 0:
            partner[one], partner[other] = other, one
    return partner


def _initial_slots(nodes: int, is_tall: bool) -> _Slots:
    """Put the nodes in order into a grid that is about square. A tall slot is twice as high as it is wide."""
    rows = max(1, isqrt(nodes // (2 if is_tall else 1)))
    return _uniform_slots(rows, ceil(nodes / rows), np.arange(nodes), is_tall)


def _halve_slots(slots: _Slots, cluster_of: Ints, is_tall: bool) -> _Slots:
    """Split each slot between the two members of its cluster. Tall slots become square ones, and square ones tall."""
    is_second = np.ones(len(cluster_of), np.int64)
    is_second[np.unique(cluster_of, return_index=True)[1]] = 0
    (rows, cols), (row, col) = slots.shape, np.divmod(slots.slot_of[cluster_of], slots.cols)
    if is_tall:
        return _uniform_slots(2 * rows, cols, (2 * row + is_second) * cols + col, is_tall=False)
    return _uniform_slots(rows, 2 * cols, 2 * (row * cols + col) + is_second, is_tall=True)


def _uniform_slots(rows: int, cols: int, slot_of: Ints, is_tall: bool) -> _Slots:
    aspect = 2 if is_tall else 1
    width = round(_UNIT / sqrt(aspect))
    row, col = np.divmod(np.arange(rows * cols), cols)
    return _new_slots(cols, row * width * aspect, col * width, slot_of)


def _new_slots(cols: int, y_at: Ints, x_at: Ints, slot_of: Ints) -> _Slots:
    node_at = np.full(len(y_at), _EMPTY, np.int64)
    node_at[slot_of] = np.arange(len(slot_of))
    return _Slots(cols, node_at, y_at, x_at, slot_of, y_at[slot_of], x_at[slot_of])


# Annealing


def _cool(graph: Hypergraph, slots: _Slots, cooling: _Cooling, rng: Ints) -> None:
    """Anneal at falling temperatures, and adapt the range of the moves to how many are accepted."""
    temperature, move_range = cooling.start * _UNIT * sqrt(len(graph.pins) / graph.num_nodes), _MIN_RANGE + 1
    for _ in range(cooling.steps):
        accepted = _anneal(graph, slots, int(temperature), int(move_range), cooling.sweeps, rng)
        move_range *= 1 - _TARGET_ACCEPTANCE + accepted / (cooling.sweeps * graph.num_nodes)
        move_range = min(max(_MIN_RANGE, move_range), max(slots.shape))
        temperature *= _COOLING_RATE


@kernel
def _anneal(graph: Hypergraph, slots: _Slots, temperature: int, move_range: int, sweeps: int, rng: Ints) -> int:
    """Try `sweeps` moves of up to `move_range` slots for each node, and return how many were accepted."""
    num_nets, num_nodes = len(graph.first_pin) - 1, len(slots.slot_of)
    boxes = np.empty((num_nets, _LENGTH + 1), np.int64)
    new_boxes, changed = np.empty((2 * num_nets, _LENGTH + 1), np.int64), np.empty(2 * num_nets, np.int64)
    for net in range(num_nets):
        _measure_net(graph, slots, net, boxes, net)

    accepted = 0
    for move in range(sweeps * num_nodes):
        node = move % num_nodes
        down = random_below(rng, 2 * move_range + 1) - move_range
        right = random_below(rng, 2 * move_range + 1) - move_range
        home = slots.slot_of[node]
        slot = home + down * slots.cols + right
        if slot == home or not (0 <= home % slots.cols + right < slots.cols and 0 <= slot < len(slots.node_at)):
            continue
        other = slots.node_at[slot]
        _put_node(slots, node, slot)
        _put_node(slots, other, home)

        # A net that has both nodes is measured twice, and found unchanged both times.
        num_changed = growth = 0
        for moved in (node, other):
            if moved != _EMPTY:
                for index in range(graph.first_net[moved], graph.first_net[moved + 1]):
                    net = graph.nets[index]
                    if not (_is_inside_box(boxes, net, slots, home) and _is_inside_box(boxes, net, slots, slot)):
                        _measure_net(graph, slots, net, new_boxes, num_changed)
                        growth += new_boxes[num_changed, _LENGTH] - boxes[net, _LENGTH]
                        changed[num_changed] = net
                        num_changed += 1

        if growth <= temperature * _QUANTILES[random_below(rng, len(_QUANTILES))] >> _QUANTILE_BITS:
            accepted += 1
            for index in range(num_changed):
                for column in range(_LENGTH + 1):
                    boxes[changed[index], column] = new_boxes[index, column]
        else:
            _put_node(slots, node, home)
            _put_node(slots, other, slot)
    return accepted


@subkernel
def _measure_net(graph: Hypergraph, slots: _Slots, net: int, boxes: Ints, into: int) -> None:
    """Write the net's bounding box and estimated length into row `into` of `boxes`."""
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
        boxes[into, _LENGTH] += int(_STEINER * sqrt(height * width) * (sqrt(pins) - sqrt(3)))


@subkernel
def _is_inside_box(boxes: Ints, net: int, slots: _Slots, slot: int) -> bool:
    y, x = slots.y_at[slot], slots.x_at[slot]
    return (boxes[net, _TOP] < y) & (y < boxes[net, _BOTTOM]) & (boxes[net, _LEFT] < x) & (x < boxes[net, _RIGHT])


@subkernel
def _put_node(slots: _Slots, node: int, slot: int) -> None:
    slots.node_at[slot] = node
    if node != _EMPTY:
        slots.slot_of[node], slots.y[node], slots.x[node] = slot, slots.y_at[slot], slots.x_at[slot]


# Spreading. Positions here are fractions of the grid's height or width.


def _stretch_slots(graph: Hypergraph, slots: _Slots, fill: float) -> _Slots:
    """Move the slots to where spreading would put them, at the same overall scale. Each node keeps its slot."""
    positions, sides = _even_out_load(graph, slots, fill)
    scale = _UNIT * sqrt(graph.num_nodes / (sides[0] * sides[1]))
    y_at, x_at = ((shares * side * scale).astype(np.int64) for shares, side in zip(positions, sides, strict=True))
    return _new_slots(slots.cols, y_at, x_at, slots.slot_of)


def _spread_over_sites(graph: Hypergraph, slots: _Slots, fill: float) -> GatePlacement:
    positions, sides = _even_out_load(graph, slots, fill)
    rows = max(2, ceil(sides[0]))
    cols = max(2, ceil(sides[1]), ceil(_MIN_SITES_PER_GATE * graph.num_nodes / rows))
    down, across = (shares[slots.slot_of] for shares in positions)
    return GatePlacement((rows, cols), *_legalize(down * rows, across * cols, (rows, cols)))


def _even_out_load(graph: Hypergraph, slots: _Slots, fill: float) -> tuple[list[Floats], list[float]]:
    """Return the new position of each slot, and the number of sites that the grid needs. Both are [down, across]."""
    extents = [int(np.ptp(at)) + _UNIT for at in (slots.y, slots.x)]
    offsets = slots.y_at - slots.y.min(), slots.x_at - slots.x.min()
    positions = [
        np.clip((at + _UNIT / 2) / extent, 0, _JUST_BELOW_ONE) for at, extent in zip(offsets, extents, strict=True)
    ]
    sides = [_FIRST_PITCH * extent / _UNIT for extent in extents]
    bins, gates = max(1, isqrt(graph.num_nodes // _GATES_PER_BIN)), slots.slot_of
    for _ in range(_SPREADING_PASSES):
        for axis in (0, 1):
            across, along = positions[axis], positions[1 - axis]
            load = _blur(_estimate_load(graph, along[gates], across[gates], bins, sides[1 - axis], sides[axis]))
            sides[axis] = float(np.cumsum(load, axis=1)[:, -1].max()) / fill
            positions[axis] = _resize_bins(np.sqrt(load + _MIN_BIN_LOAD * sides[axis] / bins), along, across)
    return positions, sides


def _estimate_load(
    graph: Hypergraph, along: Floats, across: Floats, bins: int, length: float, breadth: float
) -> Floats:
    """Return how many wires run side by side through each bin, in the direction of the first index."""
    (first, last), (low, high) = (_net_extents(graph, positions) for positions in (along, across))
    pins = np.diff(graph.first_pin)
    box_area = (last - first) * length * (high - low) * breadth
    edges = (last - first) * length + _STEINER / 2 * np.sqrt(box_area) * np.maximum(0, np.sqrt(pins) - np.sqrt(3))
    edges += np.where(pins == 1, _STUB_LOAD, 0)

    # Each net adds its share to a rectangle of bins: mark the four corners, then take prefix sums both ways.
    top, bottom, left, right = ((positions * bins).astype(np.int64) for positions in (first, last, low, high))
    share = edges / ((bottom - top + 1) * (right - left + 1))
    steps = np.zeros((bins + 1, bins + 1))
    for rows, cols, sign in ((top, left, 1), (top, right + 1, -1), (bottom + 1, left, -1), (bottom + 1, right + 1, 1)):
        np.add.at(steps, (rows, cols), sign * share)
    in_bin = np.maximum(0, steps.cumsum(axis=0).cumsum(axis=1)[:bins, :bins])
    np.add.at(in_bin, ((along * bins).astype(np.int64), (across * bins).astype(np.int64)), _GATE_LOAD)
    return in_bin * bins / length


def _net_extents(graph: Hypergraph, positions: Floats) -> tuple[Floats, Floats]:
    of_pins, starts = positions[graph.pins], graph.first_pin[:-1]
    return np.minimum.reduceat(of_pins, starts), np.maximum.reduceat(of_pins, starts)


def _blur(load: Floats) -> Floats:
    for _ in range(2 * _BLURS):  # each pass blurs down the columns and transposes
        padded = np.vstack([load[:1], load, load[-1:]])
        load = ((padded[:-2] + 2 * load + padded[2:]) / 4).T
    return load


def _resize_bins(widths: Floats, along: Floats, across: Floats) -> Floats:
    """Return the new `across` when the bins of each row get these relative widths. Neighbouring rows are blended."""
    bins = len(widths)
    borders = np.hstack([np.zeros((bins, 1)), widths.cumsum(axis=1)])
    borders /= borders[:, -1:]
    col, into_bin = (across * bins).astype(np.int64), across * bins % 1

    def in_row(row: Ints) -> Floats:
        row = np.clip(row, 0, bins - 1)
        return borders[row, col] * (1 - into_bin) + borders[row, col + 1] * into_bin

    above, towards_next = np.floor(along * bins - 0.5).astype(np.int64), (along * bins - 0.5) % 1
    return np.minimum(in_row(above) * (1 - towards_next) + in_row(above + 1) * towards_next, _JUST_BELOW_ONE)


def _legalize(rows: Floats, cols: Floats, shape: tuple[int, int]) -> tuple[Ints, Ints]:
    """Give each gate in turn the free white site that is nearest to its wanted row and column."""
    taken: dict[tuple[int, int], None] = {}
    for row, col in zip(rows.astype(np.int64).tolist(), cols.astype(np.int64).tolist(), strict=True):
        sites = (site for site in _sites_by_distance(row, col) if 0 <= site[0] < shape[0] and 0 <= site[1] < shape[1])
        taken[next(site for site in sites if sum(site) % 2 == 0 and site not in taken)] = None
    row_of, col_of = np.array(list(taken), np.int64).T
    return row_of, col_of


def _sites_by_distance(row: int, col: int) -> Iterator[tuple[int, int]]:
    for radius in count():
        for down in range(-radius, radius + 1):
            aside = radius - abs(down)
            yield from ((row + down, col + right) for right in dict.fromkeys((-aside, aside)))
