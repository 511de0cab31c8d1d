"""A network as the two-input gates that have tiles: OR, with any operand negated, and XOR.

Wide ORs become trees, and equal gates are made once. A gate that depends on only two earlier signals, through however
many others, reads those two directly. That finds the XORs which a file spells out in ANDs or NORs.

Invariant: a gate reads two different signals, neither of them constant, and comes after the gates that make them. Its
result is a literal of the network that was given, so a board's wires can be traced to the circuit.

The four NANDs of an XOR:

>>> network = Network(num_inputs=2)
>>> a, b = literal_of(1), literal_of(2)
>>> def nand(*operands): return negation(network.all_of(operands))
>>> both = nand(a, b)
>>> [(gate.is_xor, gate.reads) for gate in netlist_of(network, nand(nand(a, both), nand(both, b)), True).gates]
[(True, (1, 2))]
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.model.logic import FALSE, TRUE, is_negated, literal_of, negated_if, negation, variable_of
from pipeline.model.network import Network
from pipeline.reduction.plan import Remains, ors_in

# Truth tables over two signals: bit 2 * second + first.
_FIRST, _SECOND, _ALWAYS = 0b1010, 0b1100, 0b1111
_XOR = _FIRST ^ _SECOND
_MAX_CUTS = 3  # kept for each gate


class TwoGate(NamedTuple):
    """The literal `result` is the OR, or the XOR, of the two literals `operands`."""

    is_xor: bool
    operands: tuple[int, int]
    result: int

    @property
    def reads(self) -> tuple[int, int]:
        return variable_of(self.operands[0]), variable_of(self.operands[1])


class GateList(NamedTuple):
    """The goal is true when all the literals `roots` are. On a free board there is one, and it is the goal."""

    gates: list[TwoGate]
    roots: list[int]

    @property
    def verdict(self) -> bool | None:
        """The goal's value, if it is plainly the same for all inputs."""
        roots = set(self.roots) - {TRUE}
        if FALSE in roots or not roots.isdisjoint(map(negation, roots)):
            return False
        return None if roots else True

    @property
    def remains(self) -> Remains:
        gates = (("xor" if gate.is_xor else "or", gate.operands) for gate in self.gates)
        return Remains(ors_in([*gates, ("or", self.roots)]), self.verdict)


class _Cut(NamedTuple):
    """A signal as a function of two earlier ones."""

    first: int
    second: int
    table: int


def netlist_of(network: Network, goal: int, free: bool) -> GateList:
    """The inner gates of the trees are added to `network`."""
    clauses = [(goal,)] if free else network.asserted_clauses(goal)
    uses = network.fanouts([literal for clause in clauses for literal in clause])
    mapper = _Mapper(network)
    for signal, (op, args) in list(enumerate(network.gates, network.first_gate)):
        if uses[signal]:
            mapper.translate(signal, op == "xor", args)
    roots = list(dict.fromkeys(mapper.any_of(clause) for clause in clauses))
    if not free and TRUE in roots:
        roots.remove(TRUE)
    if network._lineage is not None:
        copies = ((signal, mapper.standing(literal_of(signal))) for signal in range(1, network.num_signals))
        network._lineage = network._lineage.translated(copies)

    needed, gates = set(map(variable_of, roots)), []
    for gate in reversed(mapper.gates):
        if variable_of(gate.result) in needed:
            needed.update(gate.reads)
            gates.append(gate)
    return GateList(gates[::-1], roots)


class _Mapper:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._same_as: dict[int, int] = {}  # by signal, the literal that stands for it
        self._made: dict[tuple[bool, int, int], int] = {}
        self._cuts: dict[int, list[_Cut]] = {}  # by signal
        self.gates: list[TwoGate] = []

    def translate(self, signal: int, is_xor: bool, args: Sequence[int]) -> None:
        name = literal_of(signal)
        if is_xor:
            self._same_as[signal] = self._gate(True, self.standing(args[0]), self.standing(args[1]), name)
        else:
            self._same_as[signal] = self.any_of(args, name)

    def any_of(self, args: Sequence[int], name: int | None = None) -> int:
        """A balanced tree. Signals that were made at about the same time, and so may lie close, are joined first."""
        level = sorted(set(map(self.standing, args)))
        while len(level) > 2:
            odd_one_out = [level.pop()] if len(level) % 2 else []
            level = [self._gate(False, a, b, None) for a, b in zip(level[::2], level[1::2], strict=True)] + odd_one_out
        first, second, *_ = *level, FALSE, FALSE
        return self._gate(False, first, second, name)

    def standing(self, literal: int) -> int:
        """The literal that took this one's place, if its gate was merged with another."""
        signal = variable_of(literal)
        return negated_if(self._same_as.get(signal, literal_of(signal)), is_negated(literal))

    def _gate(self, is_xor: bool, a: int, b: int, name: int | None) -> int:
        """The literal for this function. If that takes a new gate, it is `name`, or else is added to the network."""
        cuts = sorted(set(self._joined(is_xor, a, b)))[:_MAX_CUTS]
        for cut in cuts:
            if (plain := _without_a_gate(cut)) is not None:
                return plain
        for key, inverted in map(_as_gate, cuts):
            if key in self._made:
                return negated_if(self._made[key], inverted)
        if name is None:
            name = self._network.add("or", (a, b))
        for key, inverted in map(_as_gate, cuts):
            self._made[key] = negated_if(name, inverted)
        key, inverted = _as_gate(cuts[0])
        self.gates.append(TwoGate(key[0], key[1:], negated_if(name, inverted)))
        self._cuts[variable_of(name)] = cuts
        return name

    def _joined(self, is_xor: bool, a: int, b: int) -> Iterator[_Cut]:
        for one, other in product(self._ways_to_write(a), self._ways_to_write(b)):
            leaves = sorted({one.first, one.second, other.first, other.second})
            if len(leaves) <= 2:
                first, second = leaves[0], leaves[-1]
                x, y = _table_over(one, first), _table_over(other, first)
                yield _Cut(first, second, x ^ y if is_xor else x | y)

    def _ways_to_write(self, literal: int) -> list[_Cut]:
        signal = variable_of(literal)
        flip = _ALWAYS * is_negated(literal)
        itself = _Cut(signal, signal, _FIRST if signal else 0)
        return [cut._replace(table=cut.table ^ flip) for cut in (itself, *self._cuts.get(signal, ()))]


def _table_over(cut: _Cut, first: int) -> int:
    """Only a signal taken as itself can have a `first` that is the other cut's second."""
    if cut.first == first or cut.table in (0, _ALWAYS):
        return cut.table
    return cut.table ^ _FIRST ^ _SECOND


def _without_a_gate(cut: _Cut) -> int | None:
    for table, literal in ((0, FALSE), (_FIRST, literal_of(cut.first)), (_SECOND, literal_of(cut.second))):
        if cut.table in (table, table ^ _ALWAYS):
            return negated_if(literal, cut.table != table)
    return None


def _as_gate(cut: _Cut) -> tuple[tuple[bool, int, int], bool]:
    """Whether it is an XOR and its two operands, and whether the cut is the negation of that gate."""
    if cut.table in (_XOR, _XOR ^ _ALWAYS):
        return (True, literal_of(cut.first), literal_of(cut.second)), cut.table != _XOR
    inverted = cut.table.bit_count() == 1
    odd_state = (cut.table if inverted else cut.table ^ _ALWAYS).bit_length() - 1  # in which the OR is false
    return (False, literal_of(cut.first, odd_state & 1), literal_of(cut.second, odd_state >> 1)), inverted


# Which nodes each net joins, in the flat arrays that kernels read. A node is a gate, or a cluster of gates.


class Hypergraph(NamedTuple):
    """Net n joins `pins[first_pin[n] : first_pin[n + 1]]`. Node v is on `nets[first_net[v] : first_net[v + 1]]`."""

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


def hypergraph_of(nets: Ints, nodes: Ints, num_nodes: int) -> Hypergraph:
    """From a net and a node for each pin. The nets are numbered from 0 with no gap. Equal pins count once."""
    nets, nodes = np.divmod(np.unique(nets.astype(np.int64) * num_nodes + nodes), num_nodes)
    by_node = np.argsort(nodes, kind="stable")
    return Hypergraph(
        _firsts(np.bincount(nets)), nodes, _firsts(np.bincount(nodes, minlength=num_nodes)), nets[by_node]
    )


def merged(graph: Hypergraph, cluster_of: Ints) -> Hypergraph:
    """The graph of the clusters, without the nets that lie within one."""
    clusters = int(cluster_of.max()) + 1
    whole = hypergraph_of(graph.net_of_pin, cluster_of[graph.pins], clusters)
    is_kept = np.diff(whole.first_pin) > 1
    nets = whole.net_of_pin
    return hypergraph_of((np.cumsum(is_kept) - 1)[nets[is_kept[nets]]], whole.pins[is_kept[nets]], clusters)


def _firsts(counts: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


# The nets of a list of gates: one for each signal that a gate reads or makes, and one for each XOR's spare port.


class GateNets(NamedTuple):
    """`of_signal` is the net of each signal, and `spare_of` that of each XOR, by the gate's number."""

    graph: Hypergraph
    of_signal: dict[int, int]
    spare_of: dict[int, int]


def nets_of(gates: list[TwoGate]) -> GateNets:
    pins = [(signal, number) for number, gate in enumerate(gates) for signal in (*gate.reads, variable_of(gate.result))]
    of_signal = {signal: net for net, signal in enumerate(dict.fromkeys(signal for signal, _ in pins))}
    xors = (number for number, gate in enumerate(gates) if gate.is_xor)
    spare_of = {number: net for net, number in enumerate(xors, len(of_signal))}
    nets = [*(of_signal[signal] for signal, _ in pins), *spare_of.values()]
    nodes = [*(number for _, number in pins), *spare_of]
    return GateNets(hypergraph_of(np.array(nets), np.array(nodes), len(gates)), of_signal, spare_of)
