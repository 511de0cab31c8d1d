"""What a task declares."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from pipeline.core.arrays import Bools
from pipeline.core.errors import VerificationError
from pipeline.core.outcomes import Answer
from pipeline.experiment.instance import BuiltInstance
from pipeline.records.rows import TrialRow
from pipeline.solving.auto import libraries_used
from pipeline.solving.backends import Decider
from pipeline.solving.count import count_solutions, libraries_of_routes
from pipeline.solving.infer import Inference, run_inference
from pipeline.solving.meter import Meter
from pipeline.solving.polynomials import to_decimal
from pipeline.solving.settings import Arithmetic
from pipeline.solving.solve import find_placement
from pipeline.verification.placements import verify
from pipeline.verification.reductions import check_inputs
from pipeline.verification.references import (
    PLACEMENT,
    Evidence,
    InferredCells,
    Libraries,
    check_count,
    check_every_cell,
    check_output_cell,
)

Result = TypeVar("Result")


class Attempt(NamedTuple):
    """What one trial works with. `backend` is None for `auto`. A task that takes no backend ignores `libraries`."""

    built: BuiltInstance
    backend: Decider | None
    libraries: Libraries
    presolve: bool
    meter: Meter
    arithmetic: Arithmetic


@dataclass(frozen=True, kw_only=True)
class Task(Generic[Result]):
    """`run` is timed, and `record` puts its result into the row.

    `check` is not timed. It raises `VerificationError`, or gives its evidence, or None if there is none within reach.
    If `frees_output`, the task is asked of a circuit's board with nothing asserted.
    """

    takes_backend: bool
    frees_output: bool
    takes_arithmetic: bool = False
    run: Callable[[Attempt], Result]
    record: Callable[[Result, TrialRow], None]
    check: Callable[[Result, Attempt], Evidence | None]


# Is the board consistent?


def _solve(attempt: Attempt) -> Bools | None:
    return find_placement(attempt.built.board, attempt.backend, attempt.presolve, attempt.meter)


def _record_placement(placement: Bools | None, row: TrialRow) -> None:
    row.answer = Answer.of(placement is not None)


def _check_placement(placement: Bools | None, attempt: Attempt) -> Evidence | None:
    built = attempt.built
    if placement is None:
        return built.reference.refutation(attempt.libraries)
    verify(built.board, placement)  # the timed part says that it has done so, but it is the one being judged
    if built.reduction is not None:
        check_inputs(built.asserted, built.reduction.inputs(placement))
    return PLACEMENT


_SOLVE = Task(takes_backend=True, frees_output=False, run=_solve, record=_record_placement, check=_check_placement)


# How many placements fit the board?


def _count(attempt: Attempt) -> int:
    return count_solutions(attempt.built.board, attempt.presolve, attempt.meter)


def _record_count(count: int, row: TrialRow) -> None:
    row.answer, row.count = Answer.of(count > 0), to_decimal(count)


def _check_count(count: int, attempt: Attempt) -> Evidence | None:
    built, libraries = attempt.built, libraries_of_routes(attempt.meter.routes)
    reference = built.reference
    if built.reduction is not None and not built.has_one_solution_each and count:
        reference = built.reference_of_clues
    evidence = check_count(count, reference, libraries)
    has_fixed_total = built.reduction is not None and built.board.mines is not None
    if has_fixed_total and count != count_solutions(built.board.with_mines(None), True, Meter()):
        raise VerificationError("the total is not fixed: the count changes without it")
    return evidence


_COUNT = Task(takes_backend=False, frees_output=False, run=_count, record=_record_count, check=_check_count)


# Which cells are certain?


_DIGEST_LENGTH = 16


def _infer(attempt: Attempt) -> Inference:
    return run_inference(attempt.built.board, False, False, attempt.presolve, attempt.meter)


def _record_inference(result: Inference, row: TrialRow) -> None:
    row.answer, row.inferable = Answer(result.answer), result.inferable
    row.certain_safe, row.certain_mines = len(result.safe), len(result.mines)
    cells = result.safe.tobytes() + b"/" + result.mines.tobytes()
    row.certain_digest = hashlib.sha256(cells).hexdigest()[:_DIGEST_LENGTH]


def _check_inference(result: Inference, attempt: Attempt) -> Evidence | None:
    built = attempt.built
    libraries = libraries_used(attempt.meter.figures) | libraries_of_routes(attempt.meter.routes)
    if Answer(result.answer) == Answer.INCONSISTENT:
        return built.reference.refutation(libraries)
    inferred = InferredCells(result.safe, result.mines, result.probabilities, result.error_bound)
    if built.reduction is None:
        return check_every_cell(inferred, built.board, built.reference)
    if inferred.probabilities is not None and not built.has_one_solution_each:
        _check_output(inferred._replace(probabilities=None), built, libraries)  # its chance is not the circuit's
        return check_every_cell(inferred, built.board, built.reference_of_clues)
    return _check_output(inferred, built, libraries)


def _check_output(inferred: InferredCells, built: BuiltInstance, libraries: Collection[str]) -> Evidence | None:
    assert built.reduction is not None
    output = built.reduction.output_cell
    assert output is not None  # every free board has one
    return check_output_cell(inferred, output, len(built.reduction.circuit.inputs), built.reference, libraries)


_INFER = Task(takes_backend=False, frees_output=True, run=_infer, record=_record_inference, check=_check_inference)


# What is the chance of a mine under each cell? It is recorded and checked as an inference is.


def _probabilities(attempt: Attempt) -> Inference:
    return run_inference(attempt.built.board, True, False, attempt.presolve, attempt.meter, attempt.arithmetic)


_PROBABILITIES = Task(
    takes_backend=False,
    frees_output=True,
    takes_arithmetic=True,
    run=_probabilities,
    record=_record_inference,
    check=_check_inference,
)


# Tasks by name.


TASKS: dict[str, Task[Any]] = {
    "solve": _SOLVE,
    "count": _COUNT,
    "infer": _INFER,
    "probabilities": _PROBABILITIES,
}
