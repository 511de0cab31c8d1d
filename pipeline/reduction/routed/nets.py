"""The nets of a list of gates: one for each signal that a gate reads or makes, and one for each XOR's spare port."""

from typing import NamedTuple

import numpy as np

from pipeline.core.logic import variable_of
from pipeline.reduction.routed.hypergraph import Hypergraph, hypergraph_of
from pipeline.reduction.routed.netlist import TwoGate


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
