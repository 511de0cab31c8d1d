"""Is the board consistent?"""

from pipeline.core.arrays import Bools
from pipeline.core.outcomes import Answer
from pipeline.experiment.trial.tasks.task import Attempt, Task
from pipeline.records.rows import TrialRow
from pipeline.solving.solve import find_placement
from pipeline.verification.placements import verify
from pipeline.verification.reductions import check_inputs
from pipeline.verification.references import PLACEMENT, Evidence


def _run(attempt: Attempt) -> Bools | None:
    return find_placement(attempt.built.board, attempt.backend, attempt.presolve, attempt.meter)


def _record(placement: Bools | None, row: TrialRow) -> None:
    row.answer = Answer.of(placement is not None)


def _check(placement: Bools | None, attempt: Attempt) -> Evidence | None:
    built = attempt.built
    if placement is None:
        return built.reference.refutation(attempt.libraries)
    verify(built.board, placement)  # the timed part says that it has done so, but it is the one being judged
    if built.reduction is not None:
        check_inputs(built.asserted, built.reduction.inputs(placement))
    return PLACEMENT


TASK = Task(takes_backend=True, frees_output=False, run=_run, record=_record, check=_check)
