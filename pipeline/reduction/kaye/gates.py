"""A circuit as two-input AND gates, which are all that Kaye's gadgets compute.

A step's OR is false exactly when the AND of its negated operands is true, so it becomes a chain of ANDs.

Invariant: a gate reads two different signals, and comes after the gates that make them.

>>> network = Network(num_inputs=3)
>>> x1, x2, x3 = map(literal_of, (1, 2, 3))
>>> gates, asserted = gates_of(network, [Step((x1, x2, x3), None)])
>>> first, second = gates
>>> (first.operands, second.operands) == ((negation(x1), negation(x2)), (first.result, negation(x3)))
True
>>> asserted == [negation(second.result)]
True
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.core.logic import literal_of, negation, variable_of
from pipeline.model.network import Network
from pipeline.reduction.steps import Step

_LOOKAHEAD = 8  # gates among which one is sought that need not wait


class AndGate(NamedTuple):
    """All three are literals."""

    operands: tuple[int, int]
    result: int

    @property
    def reads(self) -> tuple[int, int]:
        return variable_of(self.operands[0]), variable_of(self.operands[1])


def gates_of(network: Network, steps: Sequence[Step]) -> tuple[list[AndGate], list[int]]:
    """The gates, and the literals that are asserted. The links of chains are added to `network`."""
    gates, asserted = [], []
    for step in steps:
        if not step.operands:
            continue
        so_far, *rest = step.operands
        for number, operand in enumerate(rest, 1):
            is_result = number == len(rest) and step.result is not None
            either = literal_of(step.result or 0) if is_result else network.add("or", [so_far, operand])
            gates.append(AndGate((negation(so_far), negation(operand)), negation(either)))
            so_far = either
        if step.result is None:
            asserted.append(so_far)
    return gates, asserted


def interleaved(gates: Sequence[AndGate], spacing: int) -> list[AndGate]:
    """The same gates, with others put between a gate and its reader, so that they can stand side by side.

    A gate is held back until `spacing` gates have followed those that it reads, if a nearby gate can go instead.
    """
    made_at = {variable_of(gate.result): len(gates) for gate in gates}
    order: list[AndGate] = []
    waiting, coming = list[AndGate](), iter(gates)
    while len(order) < len(gates):
        waiting += (gate for _, gate in zip(range(_LOOKAHEAD - len(waiting)), coming, strict=False))
        latest = len(order) - spacing
        rested = (gate for gate in waiting if all(made_at.get(signal, latest - 1) < latest for signal in gate.reads))
        gate = next(rested, waiting[0])
        waiting.remove(gate)
        made_at[variable_of(gate.result)] = len(order)
        order.append(gate)
    return order


def readers_of(gates: Sequence[AndGate]) -> Counter[int]:
    return Counter(signal for gate in gates for signal in gate.reads)


def lanes_needed(gates: Sequence[AndGate]) -> int:
    """The most signals that are on their way to a gate at once. An input that is read once starts at its gate."""
    reads_left = readers_of(gates)
    live: set[int] = set()
    most = 0
    for gate in gates:
        live.update(signal for signal in gate.reads if reads_left[signal] > 1)
        most = max(most, len(live))
        reads_left.subtract(gate.reads)
        live.add(variable_of(gate.result))
        live -= {signal for signal in (*gate.reads, variable_of(gate.result)) if not reads_left[signal]}
    return most
