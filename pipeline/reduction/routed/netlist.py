"""Maps a network to the gates that have tiles, and describes the nets between those gates as a hypergraph.

The gates have two inputs: OR, with any operand negated, and XOR. Wide ORs become trees, and equal gates are built once.
A gate that depends on only two earlier signals, through however many others, reads those two directly. This is cut
enumeration with two leaves, and it finds the XORs that a file spells out in ANDs or NORs.

Invariant: a gate reads two different signals, neither of them constant, and comes after the gates that make them. Its
result is a literal of the network that was given, so a board's wires can be traced to the circuit.

The four NANDs of an XOR become one gate:

>>> from pipeline.model.logic import negation
>>> network = Network(num_inputs=2)
>>> a, b = literal_of(1), literal_of(2)
>>> def nand(*operands): return negation(network.all_of(operands))
>>> both = nand(a, b)
>>> [(gate.is_xor, gate.reads) for gate in build_netlist(network, nand(nand(a, both), nand(both, b)), True).gates]
[(True, (1, 2))]
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.model.logic import FALSE, TRUE, is_negated, literal_of, negated_if, variable_of
from pipeline.model.network import Network
from pipeline.reduction.compact import builder as compact
from pipeline.reduction.plan import RemainingLogic
from pipeline.reduction.routed.tiles import PITCH
from pipeline.reduction.tile import TABLE_P, TABLE_Q, TABLE_TRUE, TABLE_XOR, as_or

_MAX_CUTS = 3  # kept for each gate

_GateKey = tuple[bool, int, int]  # whether a gate is an XOR, and its two operands


class BinaryGate(NamedTuple):
    """The literal `result` is the OR, or the XOR, of the two literals `operands`."""

    is_xor: bool
    operands: tuple[int, int]
    result: int

    @property
    def reads(self) -> tuple[int, int]:
        return variable_of(self.operands[0]), variable_of(self.operands[1])


class Netlist(NamedTuple):
    """The goal is true when all the literals `roots` are. A free board has one root, which is the goal."""

    gates: list[BinaryGate]
    roots: list[int]

    @property
    def remaining(self) -> RemainingLogic:
        gates = (("xor" if gate.is_xor else "or", gate.operands) for gate in self.gates)
        return RemainingLogic.of(gates, [(root,) for root in self.roots])


def build_netlist(network: Network, goal: int, free: bool) -> Netlist:
    """Return the gates that the goal depends on. The inner gates of the OR trees are added to `network`."""
    clauses = [(goal,)] if free else network.asserted_clauses(goal)
    uses = network.fanouts([literal for clause in clauses for literal in clause])
    mapper = _Mapper(network)
    for signal, (op, args) in list(enumerate(network.gates, network.first_gate)):
        if uses[signal]:
            mapper.map_gate(signal, op == "xor", args)
    roots = list(dict.fromkeys(mapper.any_of(clause) for clause in clauses))
    if not free and TRUE in roots:
        roots.remove(TRUE)
    if network._lineage is not None:
        copies = ((signal, mapper.resolve(literal_of(signal))) for signal in range(1, network.num_signals))
        network._lineage = network._lineage.translated(copies)

    needed, gates = set(map(variable_of, roots)), []
    for gate in reversed(mapper.gates):
        if variable_of(gate.result) in needed:
            needed.update(gate.reads)
            gates.append(gate)
    return Netlist(gates[::-1], roots)


def min_cells(network: Network, goal: int, free: bool) -> int:
    """Return a lower bound on the cells of the board, which is either the compact one or a routed grid.

    Each gate needs a white site, and at most every other site is white. Sites take the fewest cells in a single row,
    because the board's outer border is cut off.
    """
    fallback = compact.min_cells(network, goal, free)
    sites = max(1, 2 * len(build_netlist(network, goal, free).gates) - 1)
    return min(fallback, (PITCH - 1) * (PITCH * sites - 1))


class _Cut(NamedTuple):
    """A signal as a function of two earlier ones. In its truth table, `first` is p and `second` is q."""

    first: int
    second: int
    table: int


class _Mapper:
    """Builds `gates` from the network's gates, which must be given in order."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._replacement: dict[int, int] = {}  # by signal, the literal that stands for it
        self._made: dict[_GateKey, int] = {}
        self._cuts: dict[int, list[_Cut]] = {}  # by signal
        self.gates: list[BinaryGate] = []

    def map_gate(self, signal: int, is_xor: bool, args: Sequence[int]) -> None:
        name = literal_of(signal)
        if is_xor:
            self._replacement[signal] = self._gate(True, self.resolve(args[0]), self.resolve(args[1]), name)
        else:
            self._replacement[signal] = self.any_of(args, name)

    def any_of(self, args: Sequence[int], name: int | None = None) -> int:
        """Build a balanced OR tree. Signals with close numbers are joined first, since they tend to lie close."""
        level = sorted(set(map(self.resolve, args)))
        while len(level) > 2:
            odd_one_out = [level.pop()] if len(level) % 2 else []
            level = [self._gate(False, a, b, None) for a, b in zip(level[::2], level[1::2], strict=True)] + odd_one_out
        first, second, *_ = *level, FALSE, FALSE
        return self._gate(False, first, second, name)

    def resolve(self, literal: int) -> int:
        """Return the literal that stands for this one, which differs if its gate was merged with another."""
        signal = variable_of(literal)
        return negated_if(self._replacement.get(signal, literal_of(signal)), is_negated(literal))

    def _gate(self, is_xor: bool, a: int, b: int, name: int | None) -> int:
        """Return a literal for this function. A new gate gets the literal `name`, or else is added to the network."""
        cuts = sorted(set(self._merge_cuts(is_xor, a, b)))[:_MAX_CUTS]
        for cut in cuts:
            if (literal := _as_literal(cut)) is not None:
                return literal
        for key, inverted in map(_as_gate, cuts):
            if key in self._made:
                return negated_if(self._made[key], inverted)
        if name is None:
            name = self._network.add("or", (a, b))
        for key, inverted in map(_as_gate, cuts):
            self._made[key] = negated_if(name, inverted)
        key, inverted = _as_gate(cuts[0])
        self.gates.append(BinaryGate(key[0], key[1:], negated_if(name, inverted)))
        self._cuts[variable_of(name)] = cuts
        return name

    def _merge_cuts(self, is_xor: bool, a: int, b: int) -> Iterator[_Cut]:
        """Yield the cuts of a gate: each pair of its operands' cuts that has at most two leaves in all."""
        for one, other in product(self._cuts_of(a), self._cuts_of(b)):
            leaves = sorted({one.first, one.second, other.first, other.second})
            if len(leaves) <= 2:
                first, second = leaves[0], leaves[-1]
                x, y = _align_table(one, first), _align_table(other, first)
                yield _Cut(first, second, x ^ y if is_xor else x | y)

    def _cuts_of(self, literal: int) -> list[_Cut]:
        signal = variable_of(literal)
        flip = TABLE_TRUE if is_negated(literal) else 0
        trivial = _Cut(signal, signal, TABLE_P if signal else 0)
        return [cut._replace(table=cut.table ^ flip) for cut in (trivial, *self._cuts.get(signal, ()))]


def _align_table(cut: _Cut, first: int) -> int:
    """Return the cut's table for a pair of leaves that starts with `first`. Only a trivial cut can need p made q."""
    if cut.first == first or cut.table in (0, TABLE_TRUE):
        return cut.table
    return cut.table ^ TABLE_P ^ TABLE_Q


def _as_literal(cut: _Cut) -> int | None:
    """Return the literal that the cut equals, if it is a constant or depends on only one leaf."""
    for table, literal in ((0, FALSE), (TABLE_P, literal_of(cut.first)), (TABLE_Q, literal_of(cut.second))):
        if cut.table in (table, table ^ TABLE_TRUE):
            return negated_if(literal, cut.table != table)
    return None


def _as_gate(cut: _Cut) -> tuple[_GateKey, bool]:
    """Return the gate for a cut that depends on both leaves, and whether the cut is that gate's negation."""
    if cut.table in (TABLE_XOR, TABLE_XOR ^ TABLE_TRUE):
        return (True, literal_of(cut.first), literal_of(cut.second)), cut.table != TABLE_XOR
    form = as_or(cut.table)
    return (False, literal_of(cut.first, form.negates_p), literal_of(cut.second, form.negates_q)), form.negates_result


class Hypergraph(NamedTuple):
    """Which nodes each net joins, in flat arrays that kernels can read. A node is a gate, or a cluster of gates.

    Net n joins `pins[first_pin[n] : first_pin[n + 1]]`. Node v is on `nets[first_net[v] : first_net[v + 1]]`.
    """

    first_pin: Ints
    pins: Ints
    first_net: Ints
    nets: Ints

    @property
    def num_nodes(self) -> int:
        return len(self.first_net) - 1

    @property
    def num_nets(self) -> int:
        return len(self.first_pin) - 1

    @property
    def net_of_pin(self) -> Ints:
        return np.repeat(np.arange(self.num_nets), np.diff(self.first_pin))


class Nets(NamedTuple):
    """One net for each signal that a gate reads or makes, and one for each XOR's spare port."""

    graph: Hypergraph
    of_signal: dict[int, int]
    spare_of: dict[int, int]  # by the number of the XOR gate


def build_nets(gates: list[BinaryGate]) -> Nets:
    pins = [(signal, number) for number, gate in enumerate(gates) for signal in (*gate.reads, variable_of(gate.result))]
    of_signal = {signal: net for net, signal in enumerate(dict.fromkeys(signal for signal, _ in pins))}
    xors = (number for number, gate in enumerate(gates) if gate.is_xor)
    spare_of = {number: net for net, number in enumerate(xors, len(of_signal))}
    nets = [*(of_signal[signal] for signal, _ in pins), *spare_of.values()]
    nodes = [*(number for _, number in pins), *spare_of]
    return Nets(_build_hypergraph(np.array(nets), np.array(nodes), len(gates)), of_signal, spare_of)


def contract(graph: Hypergraph, cluster_of: Ints) -> Hypergraph:
    """Return the graph of the clusters, without the nets that lie within one cluster."""
    clusters = int(cluster_of.max()) + 1
    whole = _build_hypergraph(graph.net_of_pin, cluster_of[graph.pins], clusters)
    is_kept = np.diff(whole.first_pin) > 1
    nets = whole.net_of_pin
    return _build_hypergraph((np.cumsum(is_kept) - 1)[nets[is_kept[nets]]], whole.pins[is_kept[nets]], clusters)


def _build_hypergraph(nets: Ints, nodes: Ints, num_nodes: int) -> Hypergraph:
    """Build a graph from a net and a node for each pin. Nets are numbered from 0 with no gap. Equal pins count once."""
    nets, nodes = np.divmod(np.unique(nets.astype(np.int64) * num_nodes + nodes), num_nodes)
    by_node = np.argsort(nodes, kind="stable")
    first_pin, first_net = _offsets(np.bincount(nets)), _offsets(np.bincount(nodes, minlength=num_nodes))
    return Hypergraph(first_pin, nodes, first_net, nets[by_node])


def _offsets(counts: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
