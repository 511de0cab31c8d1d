"""The `outputs` axis: what a run asks of a circuit."""

from collections.abc import Mapping
from typing import NamedTuple

from pipeline.core.outcomes import Answer, Outputs
from pipeline.model.circuit import Circuit
from pipeline.model.goals import lowered, planted_outputs
from pipeline.verification.methods import Goal


class Question(NamedTuple):
    """`required` and `free` are the arguments of `reduce`, and `expected` the answer if that is known beforehand.

    `goal` is stated here, and not taken from the reduction, which might have asserted something else.
    """

    goal: Goal
    required: Mapping[str, int] | None
    free: bool
    expected: Answer | None


def question_of(
    circuit: Circuit, outputs: Outputs, named: Mapping[str, int] | None, seed: int, claimed: Answer | None
) -> Question:
    """`named` are the values that the user requires, and `claimed` is the generator's answer for all outputs true."""
    if outputs == Outputs.PLANTED:
        values = planted_outputs(circuit, seed)
        return Question(Goal(circuit, values), values, False, Answer.CONSISTENT)
    goal = Goal(circuit, dict.fromkeys(circuit.outputs, True)) if named is None else Goal(*lowered(circuit, named))
    is_free = outputs == Outputs.FREE
    return Question(goal, named, is_free, Answer.CONSISTENT if is_free else claimed)
