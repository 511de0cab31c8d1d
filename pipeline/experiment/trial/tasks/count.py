"""How many placements fit the board?"""

from pipeline.core.errors import VerificationError
from pipeline.core.outcomes import Answer
from pipeline.experiment.trial.tasks.task import Attempt, Task
from pipeline.records.rows import TrialRow
from pipeline.solving.count import count_solutions, libraries_behind
from pipeline.solving.meter import Meter
from pipeline.solving.polynomials import decimal
from pipeline.verification.references import Evidence, check_count


def _run(attempt: Attempt) -> int:
    return count_solutions(attempt.built.board, attempt.presolve, attempt.meter)


def _record(count: int, row: TrialRow) -> None:
    row.answer, row.count = Answer.of(count > 0), decimal(count)


def _check(count: int, attempt: Attempt) -> Evidence | None:
    built, libraries = attempt.built, libraries_behind(attempt.meter.routes)
    reference = built.reference
    if built.reduction is not None and not built.has_one_solution_each and count:
        reference = built.reference_of_clues
    evidence = check_count(count, reference, libraries)
    has_fixed_total = built.reduction is not None and built.board.mines is not None
    if has_fixed_total and count != count_solutions(built.board.with_mines(None), True, Meter()):
        raise VerificationError("the total is not fixed: the count changes without it")
    return evidence


TASK = Task(takes_backend=False, frees_output=False, run=_run, record=_record, check=_check)
