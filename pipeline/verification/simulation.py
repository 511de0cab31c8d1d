"""Counts a circuit's satisfying assignments by evaluating it on all of them, thousands to a Python integer."""

from functools import cache
from itertools import product

from pipeline.model.circuit import simulate
from pipeline.verification.rules import Goal

_PARALLEL_INPUTS = 14  # these take all their values within one integer; a loop runs over the values of the rest
_MAX_OPERATIONS = 500_000  # on such integers, unless a single evaluation is enough: about half a second


def satisfying_assignments(goal: Goal) -> int | None:
    """None if the circuit has too many inputs for its size.

    >>> from pipeline.model.circuit import Circuit
    >>> satisfying_assignments(Goal(Circuit(["a", "b"], [("or", [0, 1])], {"out": 2}), {"out": True}))
    3
    """
    circuit = goal.circuit
    parallel = min(len(circuit.inputs), _PARALLEL_INPUTS)
    looped = len(circuit.inputs) - parallel
    operations = len(circuit.inputs) + sum(1 + len(operands) for _, operands in circuit.gates)
    if looped and operations * 2**looped > _MAX_OPERATIONS:
        return None
    all_true, found = 2 ** (2**parallel) - 1, 0
    for rest in product((0, all_true), repeat=looped):
        values = simulate(circuit, [*_patterns(parallel), *rest], all_true)
        satisfied = all_true
        for name, wanted in goal.required.items():
            output = values[circuit.outputs[name]]
            satisfied &= output if wanted else ~output
        found += satisfied.bit_count()
    return found


@cache
def _patterns(inputs: int) -> list[int]:
    """For each input, an integer whose bit m is its value in assignment m.

    >>> [f"{pattern:04b}" for pattern in _patterns(2)]
    ['1010', '1100']
    """
    runs = [2**place for place in range(inputs)]
    return [int(("1" * run + "0" * run) * (2**inputs // (2 * run)), base=2) for run in runs]
