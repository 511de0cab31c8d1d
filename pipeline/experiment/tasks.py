"""What a trial can do: `solve`, `count`, `infer` or `probabilities` on a board, or `play` on a batch of games.

Each task has three functions: one calls `solving`, one records the result, and one checks it with `verification`. To
add a task, write those and list them in `TASKS`.

The code for counting and playing is imported inside the functions, since most runs only solve. `trial` loads it before
timing starts.
"""

import hashlib
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from pipeline.core.arrays import Bools
from pipeline.core.errors import Answer, VerificationError
from pipeline.experiment.instance import BuiltInstance
from pipeline.experiment.job import PLAY, AutoOptions
from pipeline.records.rows import TrialRow
from pipeline.solving.auto import libraries_used
from pipeline.solving.backends import Decider
from pipeline.solving.meter import Meter
from pipeline.solving.solve import find_placement
from pipeline.verification.placements import verify
from pipeline.verification.reductions import check_inputs
from pipeline.verification.references import (
    MOVES,
    PLACEMENT,
    Evidence,
    InferredCells,
    Libraries,
    check_count,
    check_every_cell,
    check_inference_board,
    check_output_cell,
)

if TYPE_CHECKING:
    from pipeline.experiment.games import Tally
    from pipeline.solving.infer import Inference
    from pipeline.solving.play import Player

Result = TypeVar("Result")

_DIGEST_LENGTH = 16


class Attempt(NamedTuple):
    """The inputs of one trial. `backend` is None for `auto`, and `libraries` are those that the backend uses."""

    built: BuiltInstance
    backend: Decider | None
    libraries: Libraries
    presolve: bool
    meter: Meter
    options: AutoOptions
    player: "Player | None" = None


@dataclass(frozen=True, kw_only=True)
class Task(Generic[Result]):
    """`run` is the timed part, and `record` puts its result into the row.

    `check` raises `VerificationError` for a wrong result. Otherwise it returns the evidence, or None if no independent
    method could decide. A task that `frees_output` runs on a circuit's board with nothing asserted.
    """

    takes_backend: bool = False
    frees_output: bool = False
    takes_arithmetic: bool = False
    run: Callable[[Attempt], Result]
    record: Callable[[Result, TrialRow], None]
    check: Callable[[Result, Attempt], Evidence | None]


# solve: is the board consistent?


def _solve(attempt: Attempt) -> Bools | None:
    return find_placement(attempt.built.board, attempt.backend, attempt.presolve, attempt.meter)


def _record_placement(placement: Bools | None, row: TrialRow) -> None:
    row.answer = Answer.of(placement is not None)


def _check_placement(placement: Bools | None, attempt: Attempt) -> Evidence | None:
    built = attempt.built
    if placement is None:
        return built.reference.refutation(attempt.libraries)
    verify(built.board, placement)  # the timed part has done this too, but that is the code under test
    if built.reduction is not None:
        check_inputs(built.asserted, built.reduction.inputs(placement))
    return PLACEMENT


# count: how many placements fit the board?


def _count(attempt: Attempt) -> int:
    from pipeline.solving.count import count_solutions

    return count_solutions(attempt.built.board, attempt.presolve, attempt.meter)


def _record_count(count: int, row: TrialRow) -> None:
    from pipeline.solving.polynomials import to_decimal

    row.answer, row.count = Answer.of(count > 0), to_decimal(count)


def _check_count(count: int, attempt: Attempt) -> Evidence | None:
    from pipeline.solving.count import count_solutions, libraries_of_routes

    built, libraries = attempt.built, libraries_of_routes(attempt.meter.routes)
    reference = built.reference
    if built.reduction is not None and not built.has_one_solution_each and count:
        reference = built.reference_of_clues
    evidence = check_count(count, reference, libraries)
    has_fixed_total = built.reduction is not None and built.board.mines is not None
    if has_fixed_total and count != count_solutions(built.board.with_mines(None), True, Meter()):
        raise VerificationError(
            "the layout guarantees a fixed mine total, but the count is different without the total"
        )
    return evidence


# infer and probabilities: which cells are certain, and how likely is a mine under each of the others?


def _infer(attempt: Attempt) -> "Inference":
    from pipeline.solving.infer import run_inference

    return run_inference(attempt.built.board, False, False, attempt.presolve, attempt.meter)


def _probabilities(attempt: Attempt) -> "Inference":
    from pipeline.solving.infer import run_inference

    return run_inference(attempt.built.board, True, False, attempt.presolve, attempt.meter, attempt.options.arithmetic)


def _record_inference(result: "Inference", row: TrialRow) -> None:
    row.answer, row.inferable = Answer(result.answer), result.inferable
    row.certain_safe, row.certain_mines = len(result.safe), len(result.mines)
    cells = result.safe.tobytes() + b"/" + result.mines.tobytes()
    row.certain_digest = hashlib.sha256(cells).hexdigest()[:_DIGEST_LENGTH]


def _check_inference(result: "Inference", attempt: Attempt) -> Evidence | None:
    from pipeline.solving.count import libraries_of_routes

    built = attempt.built
    libraries = libraries_used(attempt.meter.figures) | libraries_of_routes(attempt.meter.routes)
    if Answer(result.answer) == Answer.INCONSISTENT:
        if built.reduction is not None:
            raise VerificationError(
                "the board was found inconsistent, but a free board has a placement for every input"
            )
        return built.reference.refutation(libraries)
    inferred = InferredCells(result.safe, result.mines, result.probabilities, result.error_bound)
    if built.reduction is None:
        return check_every_cell(inferred, built.board, built.reference)
    if inferred.probabilities is not None and not built.has_one_solution_each:
        _check_output(inferred._replace(probabilities=None), built, libraries)  # its probability is not the circuit's
        return check_every_cell(inferred, built.board, built.reference_of_clues)
    return _check_output(inferred, built, libraries)


def _check_output(inferred: InferredCells, built: BuiltInstance, libraries: Collection[str]) -> Evidence | None:
    assert built.reduction is not None
    output = built.reduction.output_cell
    assert output is not None  # every free board has one
    if built.reduction.inference:
        return check_inference_board(inferred, output, built.reference, libraries)
    return check_output_cell(inferred, output, len(built.reduction.circuit.inputs), built.reference, libraries)


# play: how many games of a batch does a player win? The referee checks each as it ends, since none is kept.


def _play(attempt: Attempt) -> "Tally":
    from pipeline.experiment.games import play_deals

    assert attempt.built.games is not None and attempt.player is not None
    return play_deals(attempt.built.games.deals(), attempt.player, attempt.meter)


def _record_games(tally: "Tally", row: TrialRow) -> None:
    row.answer, row.outcomes, row.guesses = Answer.PLAYED, tally.outcomes.decode(), tally.guesses
    row.games, row.wins, row.too_hard = tally.games, tally.wins, tally.too_hard
    row.flagged, row.flagged_sd = tally.flagged.mean, math.sqrt(tally.flagged.variance)
    row.effort = tally.efforts[0] / tally.games
    row.effort_sd = math.sqrt(max(0, tally.efforts[1] / tally.games - row.effort**2))


def _check_games(tally: "Tally", attempt: Attempt) -> Evidence | None:
    return None if tally.unproved else MOVES


TASKS: dict[str, Task[Any]] = {
    "solve": Task(run=_solve, record=_record_placement, check=_check_placement, takes_backend=True),
    "count": Task(run=_count, record=_record_count, check=_check_count),
    "infer": Task(run=_infer, record=_record_inference, check=_check_inference, frees_output=True),
    "probabilities": Task(
        run=_probabilities, record=_record_inference, check=_check_inference, frees_output=True, takes_arithmetic=True
    ),
    PLAY: Task(run=_play, record=_record_games, check=_check_games),
}
