"""Plans routed boards, whose size grows with the length of the circuit's wiring.

`netlist` turns the circuit into two-input gates, `placement` gives each a site, and `routing` finds the wires. This
module runs those stages, and then chooses the tile for each site. A small circuit gets several attempts. If none is
smaller than the compact layout's board, that board is used instead.

Invariant: the inputs decide every covered cell, and the asserted cells all hold mines exactly when the goal is true.
The random numbers are seeded and the effort is set by the circuit's size, so a circuit always gets the same board.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from math import ceil, prod
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pipeline.core.arrays import Ints, groups
from pipeline.core.compiled import new_rng
from pipeline.core.progress import announce
from pipeline.model.board import Cell
from pipeline.model.logic import FALSE, TRUE, literal_of, negated_if, negation, variable_of
from pipeline.model.network import Network
from pipeline.reduction.compact import builder as compact
from pipeline.reduction.plan import FloorPlan, Probe, Stamps
from pipeline.reduction.routed import tiles
from pipeline.reduction.routed.maze import FREE, Routing
from pipeline.reduction.routed.netlist import BinaryGate, Hypergraph, Netlist, Nets, build_netlist, build_nets
from pipeline.reduction.routed.placement import place_gates
from pipeline.reduction.routed.routing import route
from pipeline.reduction.routed.tiles import NO_NET, PITCH
from pipeline.reduction.tile import Tile

_MAX_SITES = 4_000_000  # routing a larger grid would take hours, and gigabytes
_CUT_BORDER = 1  # the board's outermost line of cells would hold no port, so it is cut off
_CENTRE = PITCH // 2  # cells from a site's corner to its middle
_PARTS = ("wiring", "variable", "output", "crossing")
_WIRING, _VARIABLE, _OUTPUT, _CROSSING = range(len(_PARTS))

# Changing any of these changes boards, which must stay the same from release to release.
_EFFORT = 1000  # gates placed, over all attempts
_FILLS = (0.92, 0.92, 1.0, 1.1)  # one for each attempt: how crowded a grid it starts with
_LARGE_FILL, _LARGE = 0.82, 2500  # with this many gates or more, a crowded grid would take too long
_HOPELESS = 1.5  # if the first attempt starts with more than this times the sites allowed, no other is made
_SPARE_SITES = 12  # a tiny grid may have empty rows and columns, which are cut off


def plan(network: Network, goal: int, free: bool) -> FloorPlan:
    """Return the routed plan if it is smaller than the compact one, and else the compact one."""
    warm_up()
    fallback = compact.plan(network, goal, free)
    max_cells = fallback.rows * fallback.cols - 1
    floor = _plan_routed(network, goal, free, max_cells // PITCH**2 + _SPARE_SITES)
    if floor is not None and floor.rows * floor.cols <= max_cells:
        return floor
    return replace(fallback, sizes=dict.fromkeys(("routed", "gates", "xors", "ports", "sites"), 0))


@cache
def warm_up() -> None:
    """Compile the kernels, or load them from the cache, by routing a circuit that is just hard enough to call each."""
    before = announce("preparing the router, which takes longer the first time")
    network = Network(num_inputs=3)
    a, b, c = map(literal_of, network.inputs)
    _plan_routed(network, network.any_of([network.parity([a, b, c]), network.all_of([a, b, c])]), free=False)
    announce(before)


def _plan_routed(network: Network, goal: int, free: bool, max_sites: int = _MAX_SITES) -> FloorPlan | None:
    """Return a routed plan. None if the circuit folds to a constant or to no gate, or needs more than `max_sites`."""
    netlist = build_netlist(network, goal, free)
    if not netlist.gates or not {FALSE, TRUE}.isdisjoint(netlist.roots):
        return None
    nets = build_nets(netlist.gates)
    attempts = _attempt_routings(nets.graph, min(max_sites, _MAX_SITES))
    routing = min(attempts, key=lambda one: _BoundingBox(one, spare_sites=0).sites, default=None)
    if routing is None:
        return None
    sites = _Sites(network, netlist, nets, routing)
    roots = [sites.cell_of[root] for root in netlist.roots]
    return FloorPlan(
        rows=sites.box.rows,
        cols=sites.box.cols,
        stamps=sites.stamps,
        inputs=[Probe(*sites.cell_of[literal_of(signal)], when=True) for signal in network.inputs],
        output=roots[0] if free else None,
        asserted=[] if free else roots,
        sizes={
            "routed": 1,
            "gates": len(netlist.gates),
            "xors": len(nets.spare_of),
            "ports": len(sites.ports.used),
            "sites": sites.box.sites,
        },
        _remaining=netlist.remaining,
    )


def _attempt_routings(graph: Hypergraph, max_sites: int) -> Iterator[Routing]:
    """Yield the attempts that succeed. Each may take no more sites than the one before."""
    fills = _FILLS[: max(1, _EFFORT // graph.num_nodes)] if graph.num_nodes < _LARGE else (_LARGE_FILL,)
    for seed, fill in enumerate(fills):
        rng = new_rng(seed)
        placement = place_gates(graph, fill, rng)
        if not seed and prod(placement.shape) > _HOPELESS * max_sites:
            return
        if (routing := route(graph, placement, max_sites, rng)) is not None:
            max_sites = prod(routing.shape)
            yield routing


class _BoundingBox:
    """The box around the sites that have a port, which becomes the board, and where those sites lie on it.

    `spare` has the top left corners of `spare_sites` empty sites. Rows are added if the box has too few.
    """

    def __init__(self, routing: Routing, spare_sites: int) -> None:
        self._width = routing.grid.width
        sites, is_south = np.divmod(np.concatenate(routing.ports), 2)
        is_used = np.zeros_like(routing.grid.gate_at, bool).reshape(-1, self._width)
        is_used.flat[sites] = is_used.flat[sites + np.where(is_south, self._width, 1)] = True
        rows, cols = np.nonzero(is_used)
        self._first = np.array([rows.min(), cols.min()])
        is_used = is_used[rows.min() : rows.max() + 1, cols.min() : cols.max() + 1]
        lacking = max(0, spare_sites - int(np.count_nonzero(~is_used)))
        is_used = np.pad(is_used, ((0, ceil(lacking / is_used.shape[1])), (0, 0)))
        self.sites = is_used.size
        self.rows, self.cols = (PITCH * side - _CUT_BORDER for side in is_used.shape)
        self.spare: Ints = PITCH * np.argwhere(~is_used)[:spare_sites] - _CUT_BORDER

    def site_corners(self, sites: Ints) -> Ints:
        """Return the [row, col] of each site's top left cell."""
        return PITCH * (np.column_stack(np.divmod(sites, self._width)) - self._first) - _CUT_BORDER

    def port_cells(self, ports: Ints) -> Ints:
        """Return the [row, col] of each port."""
        sites, is_south = np.divmod(ports, 2)
        return self.site_corners(sites) + np.where(is_south[:, None], (PITCH, _CENTRE), (_CENTRE, PITCH))


class _WiringGroup(NamedTuple):
    """The sites that have the same wiring tile in the same orientation."""

    form: tiles.WiringForm
    sites: Ints


class _Ports:
    """The ports of a finished routing, the wiring tiles that join them, and their polarities.

    A site's wires and its colour determine its tile. The tiles then say which ports of a net are equal and which are
    opposite. That splits each net's ports in two: the connected components of a graph of the ports and their negations.

    A port has the number of its edge. `net` has each port's net, or `NO_NET`. `is_inverted` is 1 where a port is
    opposite to the first port of its net. `wiring` covers the used sites that have no gate.
    """

    def __init__(self, routing: Routing) -> None:
        self._grid = routing.grid
        self.net = np.full(len(routing.grid.users), NO_NET)
        for net, ports in enumerate(routing.ports):
            self.net[ports] = net
        self.used = np.flatnonzero(self.net != NO_NET)
        self.wiring = list(self._group_wiring_sites())
        self.is_inverted = self._find_polarities()

    def around(self, sites: Ints) -> Ints:
        """Return the ports of these sites, with a row for each side."""
        return np.array([2 * sites, 2 * sites + 1, 2 * (sites - 1), 2 * (sites - self._grid.width) + 1])

    def _group_wiring_sites(self) -> Iterator[_WiringGroup]:
        sites = np.flatnonzero(self._grid.gate_at == FREE)
        nets = self.net[self.around(sites)]
        is_black = np.sum(np.divmod(sites, self._grid.width), axis=0) % 2
        keys = is_black
        for net in nets:  # a base-5 digit for each side: 0 for no net, or 1 + the first side that has the same net
            keys = 5 * keys + np.where(net == NO_NET, 0, 1 + (nets == net).argmax(axis=0))
        for _, chosen in groups(keys):
            example = nets[:, chosen[0]].tolist()
            if set(example) != {NO_NET}:
                form = tiles.wiring_forms(bool(is_black[chosen[0]]))[tiles.pattern_of(example)]
                yield _WiringGroup(form, sites[chosen])

    def _find_polarities(self) -> Ints:
        links: list[Ints] = []
        for form, sites in self.wiring:
            ports = self.around(sites)
            for port in form.ports:
                first = next(other for other in form.ports if other.is_q == port.is_q)
                ends = np.array([literal_of(ports[one.side], one.is_negated) for one in (first, port)])
                links += ends, negation(ends)
        ones, others = np.hstack(links)
        nodes = literal_of(len(self.net))
        component = connected_components(coo_array((np.ones(len(ones), bool), (ones, others)), (nodes, nodes)))[1]
        first_of_net = self.used[np.unique(self.net[self.used], return_index=True)[1]]
        return (component[::2] != component[literal_of(first_of_net)][self.net]).astype(np.int64)


class _Sites:
    """Chooses the tile of every gate of a finished routing, and the literals that all tiles hold.

    `_Ports` knows which ports of a net are opposite, but not which of them hold the signal itself. For an input, that
    is a free choice. For any other net it is fixed by the gate that drives it, whose tile depends on the polarities of
    its own operands. So the gates are taken in order.

    A signal is added to `network` for each XOR's spare port. `cell_of` has a cell for each literal of each wire.
    """

    def __init__(self, network: Network, netlist: Netlist, nets: Nets, routing: Routing) -> None:
        self._network, self._nets = network, nets
        self._roots = list(map(variable_of, netlist.roots))
        unread = (signal for signal in network.inputs if signal not in nets.of_signal)
        self._unread_inputs = np.array(list(map(literal_of, unread)), int)
        self.ports, self.box = _Ports(routing), _BoundingBox(routing, len(self._unread_inputs))

        self._at_first_port = np.zeros(nets.graph.num_nets, np.int64)  # a literal for each net
        self._at_first_port[list(nets.of_signal.values())] = literal_of(np.array(list(nets.of_signal)))
        self._gates = defaultdict[Tile, list[tuple[int, int, int]]](list)  # the site, p and q of each copy
        self._spares: list[tuple[int, int]] = []  # each XOR's signal, and the literal of its spare port
        for number, (gate, site) in enumerate(zip(netlist.gates, routing.grid.site_of, strict=True)):
            self._choose_gate_tile(gate, site, nets.spare_of.get(number))
        if network._lineage is not None:
            network._lineage = network._lineage.with_pieces(self._spares)
        self.cell_of: dict[int, Cell] = {
            literal: (row, col)
            for literals, cells in self._literal_cells()
            for literal, (row, col) in zip(literals.tolist(), cells.tolist(), strict=True)
        }

    def stamps(self) -> Iterator[Stamps]:
        for group in self.ports.wiring:
            tile, corners = group.form.tile, self.box.site_corners(group.sites)
            p, q = self._tile_input(group, is_q=False), self._tile_input(group, is_q=True)
            for part, chosen in groups(self._wiring_parts(tile, p, q)):
                yield Stamps(tile, _PARTS[part], corners[chosen, 0], corners[chosen, 1], p[chosen], q[chosen])
        for tile, copies in self._gates.items():
            sites, p, q = np.array(copies).T
            rows, cols = self.box.site_corners(sites).T
            yield Stamps(tile, "gate", rows, cols, p, q)
        if len(self._unread_inputs):
            rows, cols = self.box.spare.T
            yield Stamps(tiles.LONE_INPUT, "variable", rows, cols, self._unread_inputs)

    def _literal_at(self, ports: Ints) -> Ints:
        """Return the literal that is true when each port holds a mine. Their nets' polarities must be fixed already."""
        return negated_if(self._at_first_port[self.ports.net[ports]], self.ports.is_inverted[ports])

    def _fix_polarity(self, port: int, literal: int) -> None:
        self._at_first_port[self.ports.net[port]] = negated_if(literal, self.ports.is_inverted[port])

    def _choose_gate_tile(self, gate: BinaryGate, site: Ints, spare_net: int | None) -> None:
        ports = self.ports.around(site)
        side_of = self.ports.net[ports].tolist().index
        first, second, result = (side_of(self._nets.of_signal[s]) for s in (*gate.reads, variable_of(gate.result)))
        a, b = self._literal_at(ports[[first, second]]).tolist()
        negated = a != gate.operands[0], b != gate.operands[1]
        key = tiles.GateKey(first, second, result, None if gate.is_xor else negated)
        tile, is_swapped, negates_result = tiles.gate_forms()[key]
        self._gates[tile].append((int(site), b, a) if is_swapped else (int(site), a, b))
        if spare_net is not None:
            negates_result = negated[0] != negated[1]
            spare = negation(self._network.add("or", (a, b)))
            self._fix_polarity(ports[side_of(spare_net)], spare)
            self._spares.append((variable_of(gate.result), spare))
        self._fix_polarity(ports[result], negated_if(gate.result, negates_result))

    def _literal_cells(self) -> Iterator[tuple[Ints, Ints]]:
        """Yield literals and a cell for each. A wire has ports of both polarities, and a stub has its centre cell."""
        literals, firsts = np.unique(self._literal_at(self.ports.used), return_index=True)
        yield literals, self.box.port_cells(self.ports.used[firsts])
        for group in self.ports.wiring:
            if group.form.tile.name == tiles.STUB.name:
                yield negation(self._tile_input(group, is_q=False)), self.box.site_corners(group.sites) + _CENTRE
        for cell, when_false in zip(tiles.LONE_INPUT.covered, tiles.LONE_INPUT.mines[0].tolist(), strict=True):
            yield negated_if(self._unread_inputs, when_false), self.box.spare + cell

    def _tile_input(self, group: _WiringGroup, is_q: bool) -> Ints:
        """Return the literal p, or q, of each tile in the group."""
        for port in group.form.ports:
            if port.is_q == is_q:
                return negated_if(self._literal_at(self.ports.around(group.sites)[port.side]), port.is_negated)
        return np.full(len(group.sites), FALSE)

    def _wiring_parts(self, tile: Tile, p: Ints, q: Ints) -> Ints:
        """Return the part of the floor plan that each copy of a wiring tile belongs to, as an index of `_PARTS`."""
        if tile.name == tiles.CROSSING.name:
            return np.full(len(p), _CROSSING)
        parts = np.where(variable_of(np.maximum(p, q)) < self._network.first_gate, _VARIABLE, _WIRING)
        if tile.name == tiles.STUB.name:
            parts[np.isin(variable_of(p), self._roots)] = _OUTPUT
        return parts
