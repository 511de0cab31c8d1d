"""The questions that a trial can ask. Each has a timed part, and a check that is not timed."""

from collections.abc import Callable
from typing import NamedTuple

from pipeline.experiment.trial.instance import Built, answer_of
from pipeline.experiment.trial.job import Row, Task, Trial
from pipeline.model.circuit import satisfies
from pipeline.model.errors import VerificationError
from pipeline.solving.consistency import verified_placement
from pipeline.solving.meter import Meter
from pipeline.solving.registry import Backend


class Outcome(NamedTuple):
    """`check` raises `VerificationError`, or says whether there was anything to check the answer against."""

    columns: Row
    check: Callable[[], bool]


def _agrees_with_expected(built: Built, answer: str) -> bool:
    if built.expected not in (None, answer):
        raise VerificationError(f"the answer is {answer}, but {built.expected} was expected")
    return built.expected is not None


def _solve(built: Built, trial: Trial, backend: Backend, meter: Meter) -> Outcome:
    placement = verified_placement(built.board, backend, trial.presolve, meter)
    answer, reduction = answer_of(placement is not None), built.reduction

    def check() -> bool:
        if placement is not None and reduction is not None:
            inputs = reduction.inputs(placement)
            if not satisfies(reduction.circuit, inputs, reduction.required):
                raise VerificationError("the inputs read from the placement do not satisfy the circuit")
        return _agrees_with_expected(built, answer) or placement is not None

    return Outcome({"answer": answer}, check)


TASKS: dict[Task, Callable[[Built, Trial, Backend, Meter], Outcome]] = {"solve": _solve}
