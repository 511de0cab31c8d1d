"""A layout whose boards grow with the circuit's wiring: gates on a plane, and wires that bend, fork and cross.

`netlist` turns the circuit into two-input gates. `placement` orders them on a plane, `spreading` sizes the grid and
gives each a site, and `routing` finds the wires. `sites` then chooses the tiles. Small circuits get several attempts.
If none is smaller than the compact layout's board, that board is taken.

Invariant: the inputs decide every covered cell, and the asserted cells all hold mines exactly when the goal is true.
The random numbers are seeded and the effort is set by the circuit's size, so a circuit always gets the same board.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pipeline.core.arrays import Ints, groups
from pipeline.core.progress import announce
from pipeline.model.board import Cell
from pipeline.model.logic import FALSE, TRUE, literal_of, negated_if, negation, variable_of
from pipeline.model.network import Network
from pipeline.reduction.compact import builder as compact
from pipeline.reduction.plan import FloorPlan, Probe, Stamps
from pipeline.reduction.routed import tiles
from pipeline.reduction.routed.compiled import new_dice
from pipeline.reduction.routed.maze import FREE, Routing
from pipeline.reduction.routed.netlist import GateList, GateNets, Hypergraph, TwoGate, netlist_of, nets_of
from pipeline.reduction.routed.placement import placed, spread
from pipeline.reduction.routed.routing import routed
from pipeline.reduction.routed.tiles import NO_NET, PITCH, GateKey, WiringForm, gate_forms, pattern_of, wiring_forms
from pipeline.reduction.tile import Tile

# Where the sites of a finished routing lie on the board: the box around those that are used, less its outer rim.


_CUT_RIM = 1  # the board's outermost line would hold no port
MIDDLE = PITCH // 2


class Outline:
    """`spare` has the top left corners of so many empty sites. Rows are added if the box has too few."""

    def __init__(self, routing: Routing, spare_sites: int) -> None:
        is_used, self._width = routing.is_used, routing.grid.width
        rows, cols = np.nonzero(is_used)
        self._first = np.array([rows.min(), cols.min()])
        is_used = is_used[rows.min() : rows.max() + 1, cols.min() : cols.max() + 1]
        lacking = max(0, spare_sites - int(np.count_nonzero(~is_used)))
        is_used = np.pad(is_used, ((0, -(-lacking // is_used.shape[1])), (0, 0)))
        self.sites = is_used.size
        self.rows, self.cols = (PITCH * side - _CUT_RIM for side in is_used.shape)
        self.spare: Ints = PITCH * np.argwhere(~is_used)[:spare_sites] - _CUT_RIM

    def corners(self, sites: Ints) -> Ints:
        """A row of [row, col] for each."""
        return PITCH * (np.column_stack(np.divmod(sites, self._width)) - self._first) - _CUT_RIM

    def cells(self, ports: Ints) -> Ints:
        sites, is_south = np.divmod(ports, 2)
        return self.corners(sites) + np.where(is_south[:, None], (PITCH, MIDDLE), (MIDDLE, PITCH))


# The ports of a finished routing: which wiring tile joins them at each site, and which way up each holds its net.
#
# A site's wires and its colour choose its tile. The tiles then say which ports of a net are equal and which opposite.
# That splits each net's ports in two, found as the connected components of a graph of the ports and their negations.


_DIGITS = 5  # for a side: no net, or the first of the four sides that has the same


class AlikeSites(NamedTuple):
    form: WiringForm
    sites: Ints


class Ports:
    """They go by the numbers of their edges. `net` has each one's, or `NO_NET`.

    `is_inverted` is 1 where a port is opposite to the first of its net. `wiring` has the used sites without a gate.
    """

    def __init__(self, routing: Routing) -> None:
        self._grid = routing.grid
        self.net = np.full(len(routing.grid.users), NO_NET)
        for net, ports in enumerate(routing.ports):
            self.net[ports] = net
        self.used = np.flatnonzero(self.net != NO_NET)
        self.wiring = list(self._wiring_by_form())
        self.is_inverted = self._inversions()

    def around(self, sites: Ints) -> Ints:
        """A row for each side."""
        return np.array([2 * sites, 2 * sites + 1, 2 * (sites - 1), 2 * (sites - self._grid.width) + 1])

    def _wiring_by_form(self) -> Iterator[AlikeSites]:
        sites = np.flatnonzero(self._grid.gate_at == FREE)
        nets = self.net[self.around(sites)]
        is_black = np.sum(np.divmod(sites, self._grid.width), axis=0) % 2
        looks = is_black
        for net in nets:
            looks = _DIGITS * looks + np.where(net == NO_NET, 0, 1 + (nets == net).argmax(axis=0))
        for _, chosen in groups(looks):
            example = nets[:, chosen[0]].tolist()
            if set(example) != {NO_NET}:
                yield AlikeSites(wiring_forms(bool(is_black[chosen[0]]))[pattern_of(example)], sites[chosen])

    def _inversions(self) -> Ints:
        links: list[Ints] = []
        for (_, leads), sites in self.wiring:
            ports = self.around(sites)
            for lead in leads:
                first = next(other for other in leads if other.is_q == lead.is_q)
                ends = np.array([literal_of(ports[one.side], one.is_negated) for one in (first, lead)])
                links += ends, negation(ends)
        ones, others = np.hstack(links)
        nodes = literal_of(len(self.net))
        component = connected_components(coo_array((np.ones(len(ones), bool), (ones, others)), (nodes, nodes)))[1]
        first_of_net = self.used[np.unique(self.net[self.used], return_index=True)[1]]
        return (component[::2] != component[literal_of(first_of_net)][self.net]).astype(np.int64)


# Decides the tile of every gate of a finished routing, and the literals that all tiles hold.
#
# `ports` knows which ports of a net are opposite, and not which of them hold the signal itself. For an input that is
# arbitrary. For any other net it is settled by the gate that makes it, whose tile depends on which way up its own
# operands arrive. So the gates are taken in order.
#
# Invariant: `_held` gives, for a port of a net that is settled, the literal that is true when the port holds a mine.


_PARTS = ("wiring", "variable", "output", "crossing")
_WIRING, _VARIABLE, _OUTPUT, _CROSSING = range(len(_PARTS))


class TiledSites:
    """Adds a signal to `network` for each XOR's spare port. `cell_of` has a cell for each literal of each wire."""

    def __init__(self, network: Network, netlist: GateList, nets: GateNets, routing: Routing) -> None:
        self._network, self._nets = network, nets
        self._roots = list(map(variable_of, netlist.roots))
        self._lone = np.array([literal_of(signal) for signal in network.inputs if signal not in nets.of_signal], int)
        self.ports, self.outline = Ports(routing), Outline(routing, len(self._lone))

        self._at_first_port = np.zeros(nets.graph.num_nets, np.int64)  # a literal for each net
        self._at_first_port[list(nets.of_signal.values())] = literal_of(np.array(list(nets.of_signal)))
        self._gates = defaultdict[Tile, list[tuple[int, int, int]]](list)  # the site, p and q of each copy
        self._spares: list[tuple[int, int]] = []  # each XOR's signal, and the literal of its spare port
        for number, (gate, site) in enumerate(zip(netlist.gates, routing.grid.site_of, strict=True)):
            self._choose_gate(gate, site, nets.spare_of.get(number))
        if network._lineage is not None:
            network._lineage = network._lineage.with_pieces(self._spares)
        self.cell_of: dict[int, Cell] = {
            literal: (row, col)
            for literals, cells in self._cells()
            for literal, (row, col) in zip(literals.tolist(), cells.tolist(), strict=True)
        }

    def stamps(self) -> Iterator[Stamps]:
        for alike in self.ports.wiring:
            tile, corners = alike.form.tile, self.outline.corners(alike.sites)
            p, q = self._input_of(alike, is_q=False), self._input_of(alike, is_q=True)
            for part, chosen in groups(self._parts(tile, p, q)):
                yield Stamps(tile, _PARTS[part], corners[chosen, 0], corners[chosen, 1], p[chosen], q[chosen])
        for tile, copies in self._gates.items():
            sites, p, q = np.array(copies).T
            rows, cols = self.outline.corners(sites).T
            yield Stamps(tile, "gate", rows, cols, p, q)
        if len(self._lone):
            rows, cols = self.outline.spare.T
            yield Stamps(tiles.LONE_INPUT, "variable", rows, cols, self._lone)

    def _held(self, ports: Ints) -> Ints:
        return negated_if(self._at_first_port[self.ports.net[ports]], self.ports.is_inverted[ports])

    def _settle(self, port: int, literal: int) -> None:
        self._at_first_port[self.ports.net[port]] = negated_if(literal, self.ports.is_inverted[port])

    def _choose_gate(self, gate: TwoGate, site: Ints, spare_net: int | None) -> None:
        ports = self.ports.around(site)
        side_of = self.ports.net[ports].tolist().index
        first, second, result = (side_of(self._nets.of_signal[s]) for s in (*gate.reads, variable_of(gate.result)))
        a, b = self._held(ports[[first, second]]).tolist()
        negated = a != gate.operands[0], b != gate.operands[1]
        tile, is_swapped, negates = gate_forms()[GateKey(first, second, result, None if gate.is_xor else negated)]
        self._gates[tile].append((int(site), b, a) if is_swapped else (int(site), a, b))
        if spare_net is not None:
            negates = negated[0] != negated[1]
            spare = negation(self._network.add("or", (a, b)))
            self._settle(ports[side_of(spare_net)], spare)
            self._spares.append((variable_of(gate.result), spare))
        self._settle(ports[result], negated_if(gate.result, negates))

    def _cells(self) -> Iterator[tuple[Ints, Ints]]:
        """Literals, and a cell for each. A wiring tile has opposite ports, and a stub has its middle."""
        literals, firsts = np.unique(self._held(self.ports.used), return_index=True)
        yield literals, self.outline.cells(self.ports.used[firsts])
        for alike in self.ports.wiring:
            if alike.form.tile.name == tiles.STUB.name:
                yield negation(self._input_of(alike, is_q=False)), self.outline.corners(alike.sites) + MIDDLE
        for cell, when_false in zip(tiles.LONE_INPUT.covered, tiles.LONE_INPUT.mines[0].tolist(), strict=True):
            yield negated_if(self._lone, when_false), self.outline.spare + cell

    def _input_of(self, alike: AlikeSites, is_q: bool) -> Ints:
        for lead in alike.form.leads:
            if lead.is_q == is_q:
                return negated_if(self._held(self.ports.around(alike.sites)[lead.side]), lead.is_negated)
        return np.full(len(alike.sites), FALSE)

    def _parts(self, tile: Tile, p: Ints, q: Ints) -> Ints:
        """The job that each copy of a wiring tile does, as pictures name it."""
        if tile.name == tiles.CROSSING.name:
            return np.full(len(p), _CROSSING)
        parts = np.where(variable_of(np.maximum(p, q)) < self._network.first_gate, _VARIABLE, _WIRING)
        if tile.name == tiles.STUB.name:
            parts[np.isin(variable_of(p), self._roots)] = _OUTPUT
        return parts


MAX_SITES = 4_000_000  # past which routing would take hours, and gigabytes

# Boards depend on these, and a circuit must keep its board.
_EFFORT = 1000  # gates placed, over all attempts
_FILLS = (0.92, 0.92, 1.0, 1.1)  # one for each attempt: how crowded a grid it starts with
_LARGE_FILL, _LARGE = 0.82, 2500  # from so many gates, a crowded grid would take too long
_HOPELESS = 1.5  # times the sites allowed: if the first attempt starts with so many, no other is made
_SPARE_SITES = 12  # a tiny grid may have empty rows and columns, which are cut off


def plan(network: Network, goal: int, free: bool) -> FloorPlan:
    fallback = compact.plan(network, goal, free)
    max_cells = fallback.rows * fallback.cols - 1
    floor = routed_plan(network, goal, free, max_cells // tiles.PITCH**2 + _SPARE_SITES)
    if floor is not None and floor.rows * floor.cols <= max_cells:
        return floor
    return replace(fallback, sizes=dict.fromkeys(("routed", "gates", "xors", "ports", "sites"), 0))


def routed_plan(network: Network, goal: int, free: bool, max_sites: int = MAX_SITES) -> FloorPlan | None:
    """None if the circuit folds to no gate or to a constant, or if no attempt keeps within `max_sites`."""
    netlist = netlist_of(network, goal, free)
    if not netlist.gates or not {FALSE, TRUE}.isdisjoint(netlist.roots):
        return None
    nets = nets_of(netlist.gates)
    routing = min(_routings(nets.graph, min(max_sites, MAX_SITES)), key=lambda one: prod(one.used_shape), default=None)
    if routing is None:
        return None
    sites = TiledSites(network, netlist, nets, routing)
    roots = [sites.cell_of[root] for root in netlist.roots]
    return FloorPlan(
        rows=sites.outline.rows,
        cols=sites.outline.cols,
        stamps=sites.stamps,
        inputs=[Probe(*sites.cell_of[literal_of(signal)], when=True) for signal in network.inputs],
        output=roots[0] if free else None,
        asserted=[] if free else roots,
        sizes={
            "routed": 1,
            "gates": len(netlist.gates),
            "xors": len(nets.spare_of),
            "ports": len(sites.ports.used),
            "sites": sites.outline.sites,
        },
        _remains=netlist.remains,
    )


def _routings(graph: Hypergraph, max_sites: int) -> Iterator[Routing]:
    """Each may take no more sites than the one before."""
    fills = _FILLS[: max(1, _EFFORT // graph.num_nodes)] if graph.num_nodes < _LARGE else (_LARGE_FILL,)
    for seed, fill in enumerate(fills):
        dice = new_dice(seed)
        start = spread(graph, placed(graph, fill, dice), fill)
        if not seed and prod(start.shape) > _HOPELESS * max_sites:
            return
        if (routing := routed(graph, start, max_sites, dice)) is not None:
            max_sites = prod(routing.shape)
            yield routing


@cache
def warm_up() -> None:
    """Compiles the kernels, or loads them, on a circuit just hard enough to call each."""
    before = announce("preparing the router, which takes longer the first time")
    network = Network(num_inputs=3)
    a, b, c = map(literal_of, network.inputs)
    routed_plan(network, network.any_of([network.parity([a, b, c]), network.all_of([a, b, c])]), free=False)
    announce(before)
