"""Puts a reduction's claims before the judges in `verification`."""

from collections.abc import Mapping

from pipeline.reduction.reducer import Reduction
from pipeline.verification.methods import Goal
from pipeline.verification.reductions import Exhibit, check_exhibit


def check_forward(reduction: Reduction, inputs: Mapping[str, bool]) -> None:
    """The inputs' placement must fit every clue and the total, map back, and show the circuit's verdict."""
    plan, placement = reduction._plan, reduction.placement(inputs)
    exhibit = Exhibit(
        board=reduction.board,
        free=reduction.free,
        inputs=inputs,
        placement=placement,
        read_back=reduction.inputs(placement),
        asserted=plan.asserted,
        unpaired=plan.unpaired,
        output=plan.output,
    )
    check_exhibit(Goal(reduction.circuit, reduction.required), exhibit)
