"""Where the work on a job stands: enough to write its rows if it goes no further."""

import pickle
from enum import Enum, auto
from typing import NamedTuple, Protocol

from pipeline.core.outcomes import EXPLAINED, Answer, Stop, Termination
from pipeline.experiment.trial.clocks import Clocks
from pipeline.experiment.trial.job import Delivery, Job, Limits
from pipeline.records.rows import InstanceRow, TrialRow


class Phase(Enum):
    """An instance goes through the first three, and each of its trials through the last two."""

    BUILD = auto()  # generate, reduce and measure
    SOURCE = auto()  # solve the source circuit, as the baseline
    REFERENCE = auto()  # have its "inconsistent" confirmed
    RUN = auto()
    CHECK = auto()


class Progress(NamedTuple):
    """`row` is the row under way, as far as it is filled in."""

    phase: Phase
    row: InstanceRow | TrialRow

    def cut_short(
        self, job: Job, limits: Limits, stop: Stop, wall_s: float | None = None, peak_bytes: int | None = None
    ) -> Delivery:
        """The rows that this end settles. `wall_s` and `peak_bytes` are what the phase had used by then."""
        row = self.row
        if isinstance(row, TrialRow):
            if self.phase is Phase.RUN:
                row.answer, row.termination = Answer.UNKNOWN, stop.termination
                row.wall_s, row.peak_rss_bytes = wall_s, peak_bytes
                row.explain(stop.message)
            else:
                note_unchecked(row, stop)
            return Delivery(trials=[row])
        if self.phase is Phase.BUILD:
            return unbuilt(job, limits, stop)
        if self.phase is Phase.SOURCE:
            row.source_termination, row.source_wall_s = stop.termination, wall_s
        else:
            row.reference_termination = stop.termination
        if stop.termination not in EXPLAINED and row.error is None:
            row.explain(f"solving the source circuit crashed: {stop.message}")
        return Delivery(instances=[row])


def note_unchecked(row: TrialRow, stop: Stop) -> None:
    """A check that meets a limit leaves the answer unverified. One that crashes makes the trial a crash."""
    row.check_termination = stop.termination
    if stop.termination in EXPLAINED:
        row.explain(f"the check did not finish: {stop.message}")
    else:
        row.termination = Termination.CRASH
        row.explain(f"the check crashed: {stop.message}")


def unbuilt(job: Job, limits: Limits, stop: Stop) -> Delivery:
    """All the rows of a job whose instance could not be built."""
    rows = Delivery(trials=[trial.blank_row(job.recipe, limits) for trial in job.trials])
    for trial in rows.trials:
        trial.termination = stop.termination
        trial.explain(f"the instance was not built: {stop.message}")
    if job.known is None:
        rows.instances.append(job.recipe.stopped_row(limits, stop))
    return rows


class Unfinished(Protocol):
    """The progress of a trial's job, or of a proof's."""

    def cut_short(
        self, job: Job, limits: Limits, stop: Stop, wall_s: float | None, peak_bytes: int | None
    ) -> Delivery: ...


class Announcement(NamedTuple):
    """The sandbox's child is this far with job number `job`. `started` is on the monotonic clock.

    `pid` is the process that does the work. A phase whose figures are stored has the `clocks` of its start.

    Nearly every announcement is overtaken by the next one, so its progress stays pickled until it is needed.
    """

    job: int
    pickled_progress: bytes
    started: float
    allowed_s: float
    pid: int
    clocks: Clocks | None = None

    def progress(self) -> Unfinished:
        progress: Unfinished = pickle.loads(self.pickled_progress)
        return progress
