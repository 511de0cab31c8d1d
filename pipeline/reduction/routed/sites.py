"""Decides the tile of every gate of a finished routing, and the literals that all tiles hold.

`ports` knows which ports of a net are opposite, and not which of them hold the signal itself. For an input that is
arbitrary. For any other net it is settled by the gate that makes it, whose tile depends on which way up its own
operands arrive. So the gates are taken in order.

Invariant: `_held` gives, for a port of a net that is settled, the literal that is true when the port holds a mine.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pipeline.core.arrays import Ints, groups
from pipeline.core.logic import FALSE, literal_of, negated_if, negation, variable_of
from pipeline.model.game import Cell
from pipeline.model.network import Network
from pipeline.reduction.plan import Stamps
from pipeline.reduction.routed import tiles
from pipeline.reduction.routed.catalogue import GateKey, gate_forms
from pipeline.reduction.routed.grid import Routing
from pipeline.reduction.routed.netlist import GateList, TwoGate
from pipeline.reduction.routed.nets import GateNets
from pipeline.reduction.routed.outline import MIDDLE, Outline
from pipeline.reduction.routed.ports import AlikeSites, Ports
from pipeline.reduction.tile import Tile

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
