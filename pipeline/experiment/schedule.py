"""Gives out a backlog's jobs from small to large, and skips the sizes that `ladders` gives up.

A step is one size of one series. It has a list of instances, and a cursor into that list for each variant, since each
setup climbs at its own pace. The lowest step with a wanted variant is served first, and variants with level cursors
share a job, so an instance is usually built once:

    instances   A  B  C  D
    cadical           ^          wanted: the next job is C, with the trials of both
    glucose           ^
    highs       ^                not yet: nothing of it has finished on the step below

A step closes when each variant has reached its end or is given up. What is left in it becomes `skipped` rows.

Invariant: each row of the backlog is given out or skipped once, and no trial's row comes before its instance's. So
while an instance's row is out, its other trials wait.
"""

import heapq
import sys
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from pipeline.core.outcomes import Stop, Termination
from pipeline.experiment.job import InstanceSummary, Job, RowBatch, Trial
from pipeline.experiment.ladders import SizeSeries
from pipeline.experiment.plan import Plan, Variant
from pipeline.experiment.resume import PendingWork
from pipeline.records.rows import TrialRow

_MAX_SKIPPED_AT_ONCE = 4000
_NEVER = sys.maxsize  # the cursor of a variant that is excluded from a series
_UNWANTED = Stop(Termination.SKIPPED, "all its trials were skipped")


@dataclass(order=True)
class _Step:
    rung: int
    number: int
    series: SizeSeries = field(compare=False)
    cursors: list[int] = field(compare=False)
    places: list[int] = field(compare=False, default_factory=list)

    def unfinished(self) -> list[int]:
        """The variants that have instances left."""
        return [variant for variant, cursor in enumerate(self.cursors) if cursor < len(self.places)]

    def is_wanted(self, variant: int) -> bool:
        return self.rung < self.series.ladders[variant].wanted

    def is_given_up(self, variant: int) -> bool:
        return self.rung >= self.series.ladders[variant].given_up

    def is_next(self, variant: int) -> bool:
        return self.rung == self.series.ladders[variant].wanted and not self.is_given_up(variant)


@dataclass
class _Waiting:
    """For the row of an instance."""

    jobs: list[Job] = field(default_factory=list)
    skipped: list[TrialRow] = field(default_factory=list)


class EarlyStopping:
    """A `Feed` for `dispatch`."""

    def __init__(self, plan: Plan, backlog: PendingWork) -> None:
        self._backlog, self._limits = backlog, plan.settings.limits
        self._variants = {variant: number for number, variant in enumerate(plan.variants)}
        steps: dict[tuple[Hashable, int], _Step] = {}
        self._steps_of: dict[SizeSeries, list[_Step]] = defaultdict(list)
        for place in backlog.places.data:
            family = plan.family(place)
            series = backlog.series[family.series]
            if (key := (family.series, series.rung_of(family))) not in steps:
                cursors = [_NEVER if n in plan.excluded(family) else 0 for n in range(len(plan.variants))]
                steps[key] = _Step(key[1], len(steps), series, cursors)
                self._steps_of[series].append(steps[key])
            steps[key].places.append(place)
        self._queue = sorted(steps.values())  # a heap of the steps that may have something to do
        self._stalled: dict[int, _Step] = {}  # the other open ones, by number
        self._closing: deque[Iterator[bool]] = deque()
        self._ready: deque[Job] = deque()
        self._skipped = RowBatch()
        self._step_of_trial: dict[str, tuple[_Step, int]] = {}  # for those that are out, with their variants
        self._waiting: dict[str, _Waiting] = {}
        self._known: dict[str, InstanceSummary] = {}
        self._shared: dict[InstanceSummary, InstanceSummary] = {}

    def next_job(self) -> Job | None:
        while not self._ready and len(self._skipped) < _MAX_SKIPPED_AT_ONCE and (self._closing or self._queue):
            if not self._closing:
                self._serve(self._queue[0])
            elif not next(self._closing[0], False):
                self._closing.popleft()
        return self._ready.popleft() if self._ready else None

    def speculative_job(self) -> Job | None:
        """One trial from the size just above those that are wanted."""
        for step in sorted(self._stalled.values()) if not self._skipped else ():
            for variant in filter(step.is_next, step.unfinished()):
                while not self._ready and self._can_start(step, variant):
                    self._draw(step, [variant])
                self._wake(step)  # it may be ready to close
                if self._ready:
                    return self._ready.popleft()
        return self.next_job()

    def observe(self, rows: RowBatch) -> None:
        for instance in rows.instances:
            known = InstanceSummary.of(instance)
            known = self._known[instance.instance_id] = self._shared.setdefault(known, known)
            waiting = self._waiting.pop(instance.instance_id)
            self._ready += [job._replace(known=known) for job in waiting.jobs]
            self._skipped.trials += waiting.skipped
        for trial in rows.trials:
            step, variant = self._step_of_trial.pop(trial.trial_id)
            if step.series.ladders[variant].record(step.rung, trial.termination == Termination.FINISHED):
                for other in self._steps_of[step.series]:
                    self._wake(other)

    def take_skipped(self) -> RowBatch:
        rows, self._skipped = self._skipped, RowBatch()
        return rows

    def _wake(self, step: _Step) -> None:
        if self._stalled.pop(step.number, None):
            heapq.heappush(self._queue, step)

    def _serve(self, step: _Step) -> None:
        unfinished = step.unfinished()
        if wanted := list(filter(step.is_wanted, unfinished)):
            last = min(step.cursors[variant] for variant in wanted)
            self._draw(step, [variant for variant in wanted if step.cursors[variant] == last])
            return
        heapq.heappop(self._queue)
        if all(map(step.is_given_up, unfinished)):
            self._closing.append(self._close(step))
        else:
            self._stalled[step.number] = step

    def _can_start(self, step: _Step, variant: int) -> bool:
        position = step.cursors[variant]
        return position < len(step.places) and self._job_at(step, position).recipe.instance_id not in self._waiting

    def _job_at(self, step: _Step, position: int) -> Job:
        job = self._backlog.job(step.places[position])
        return job._replace(known=job.known or self._known.get(job.recipe.instance_id))

    def _variant_of(self, trial: Trial) -> int:
        return self._variants[Variant.of(trial)]

    def _draw(self, step: _Step, variants: list[int]) -> None:
        """The next instance of these variants, whose cursors are level."""
        job = self._job_at(step, step.cursors[variants[0]])
        for variant in variants:
            step.cursors[variant] += 1
        trials = [trial for trial in job.trials if self._variant_of(trial) in variants]
        self._step_of_trial |= {trial.trial_id: (step, self._variant_of(trial)) for trial in trials}
        if job.recipe.instance_id in self._waiting:
            self._waiting[job.recipe.instance_id].jobs += [job._replace(trials=trials)] if trials else []
        elif trials or (not job.trials and job.known is None):
            self._give_out(job._replace(trials=trials))

    def _give_out(self, job: Job) -> None:
        if job.known is None:
            self._waiting[job.recipe.instance_id] = _Waiting()
        self._ready.append(job)

    def _close(self, step: _Step) -> Iterator[bool]:
        """Skips what is left, and yields true after each instance."""
        for position in range(0 if min(step.cursors) == _NEVER else min(step.cursors), len(step.places)):
            job = self._job_at(step, position)
            left = [trial for trial in job.trials if step.cursors[self._variant_of(trial)] <= position]
            rows = [self._skipped_row(step, job, trial) for trial in left]
            instance_id = job.recipe.instance_id
            if job.known is None and instance_id not in self._waiting:
                if not left or self._backlog.was_built(instance_id):  # it has no trials, or stored ones need its sizes
                    self._give_out(job._replace(trials=[]))
                else:
                    self._skipped.instances.append(job.recipe.stopped_row(self._limits, _UNWANTED))
            (self._waiting[instance_id].skipped if instance_id in self._waiting else self._skipped.trials).extend(rows)
            yield True

    def _skipped_row(self, step: _Step, job: Job, trial: Trial) -> TrialRow:
        last_tried = step.series.sizes[step.series.ladders[self._variant_of(trial)].given_up - 1]
        row = trial.blank_row(job.recipe, self._limits)
        row.termination = Termination.SKIPPED
        row.explain(f"not run: this setup was given up after size {last_tried:.12g}")
        return row
