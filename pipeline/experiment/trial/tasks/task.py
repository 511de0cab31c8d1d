"""What a task declares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from pipeline.experiment.trial.instance import Built
from pipeline.records.rows import TrialRow
from pipeline.solving.backends import Decider
from pipeline.solving.count import Arithmetic
from pipeline.solving.meter import Meter
from pipeline.verification.references import Evidence, Libraries

Result = TypeVar("Result")


class Attempt(NamedTuple):
    """What one trial works with. `backend` is None for `auto`. A task that takes no backend ignores `libraries`."""

    built: Built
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
