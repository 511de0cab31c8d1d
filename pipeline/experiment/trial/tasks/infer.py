"""Which cells are certain?"""

import hashlib
from collections.abc import Collection

from pipeline.core.outcomes import Answer
from pipeline.experiment.trial.instance import Built
from pipeline.experiment.trial.tasks.task import Attempt, Task
from pipeline.records.rows import TrialRow
from pipeline.solving.auto import libraries_used
from pipeline.solving.count import libraries_behind
from pipeline.solving.infer import Inference, inference
from pipeline.verification.references import Evidence, Inferred, check_every_cell, check_output_cell

_DIGEST_LENGTH = 16


def _run(attempt: Attempt) -> Inference:
    return inference(attempt.built.board, False, False, attempt.presolve, attempt.meter)


def record(result: Inference, row: TrialRow) -> None:
    row.answer, row.inferable = Answer(result.answer), result.inferable
    row.certain_safe, row.certain_mines = len(result.safe), len(result.mines)
    cells = result.safe.tobytes() + b"/" + result.mines.tobytes()
    row.certain_digest = hashlib.sha256(cells).hexdigest()[:_DIGEST_LENGTH]


def check(result: Inference, attempt: Attempt) -> Evidence | None:
    built = attempt.built
    libraries = libraries_used(attempt.meter.figures) | libraries_behind(attempt.meter.routes)
    if Answer(result.answer) == Answer.INCONSISTENT:
        return built.reference.refutation(libraries)
    inferred = Inferred(result.safe, result.mines, result.probabilities, result.error_bound)
    if built.reduction is None:
        return check_every_cell(inferred, built.board, built.reference)
    if inferred.probabilities is not None and not built.has_one_solution_each:
        _check_output(inferred._replace(probabilities=None), built, libraries)  # its chance is not the circuit's
        return check_every_cell(inferred, built.board, built.reference_of_clues)
    return _check_output(inferred, built, libraries)


def _check_output(inferred: Inferred, built: Built, libraries: Collection[str]) -> Evidence | None:
    assert built.reduction is not None
    output = built.reduction.output_cell
    assert output is not None  # every free board has one
    return check_output_cell(inferred, output, len(built.reduction.circuit.inputs), built.reference, libraries)


TASK = Task(takes_backend=False, frees_output=True, run=_run, record=record, check=check)
