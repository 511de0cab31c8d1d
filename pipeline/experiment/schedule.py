"""The two sources of jobs whose next job depends on earlier results: early stopping and proofs.

`dispatch` asks each for jobs, and shows it every batch of rows before those are stored. A run without `stop_after` or
`prove` needs neither, and takes the pending jobs in the plan's order.
"""

import heapq
import sys
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from pipeline.core.errors import Answer, Stop, Termination
from pipeline.experiment.job import (
    BoardSignature,
    InstanceSummary,
    Job,
    ProofRequest,
    ProofResult,
    Recipe,
    RowBatch,
    Trial,
)
from pipeline.experiment.plan import Plan, SizeSeries, Variant
from pipeline.experiment.resume import PendingWork, State
from pipeline.records.proofs import apply_proof, proof_applies_to
from pipeline.records.rows import InstanceRow, Row, TrialRow

_MAX_SKIPPED_AT_ONCE = 4000
_EXCLUDED = sys.maxsize  # the cursor of a variant that is not run on a series
_NOT_NEEDED = Stop(Termination.SKIPPED, "all its trials were skipped")


@dataclass(order=True)
class _Step:
    """The pending instances at one level of one series, and for each variant the position of its next instance."""

    level: int
    number: int
    series: SizeSeries = field(compare=False)
    cursors: list[int] = field(compare=False)
    indices: list[int] = field(compare=False, default_factory=list)

    def unfinished(self) -> list[int]:
        """Return the variants that have instances left."""
        return [variant for variant, cursor in enumerate(self.cursors) if cursor < len(self.indices)]

    def is_needed(self, variant: int) -> bool:
        return self.level < self.series.frontiers[variant].needed_below

    def is_given_up(self, variant: int) -> bool:
        return self.level >= self.series.frontiers[variant].skipped_from

    def is_next(self, variant: int) -> bool:
        """Return whether this is the variant's lowest level that is still undecided."""
        return self.level == self.series.frontiers[variant].needed_below and not self.is_given_up(variant)


@dataclass
class _HeldBack:
    """The jobs and the skipped trials that wait for the row of their instance."""

    jobs: list[Job] = field(default_factory=list)
    skipped: list[TrialRow] = field(default_factory=list)


class EarlyStopping:
    """The `Feed` for `stop_after`: sends jobs from small sizes to large, and skips those beyond a `plan.Frontier`.

    The work is divided into steps, one for each size of each series. Each setup advances at its own pace, so a step has
    a cursor into its instances for each variant. The lowest step that some variant needs is served first. Variants
    whose cursors are equal share a job, so that an instance is usually built only once:

        instances   A  B  C  D
        cadical           ^          needed: the next job is C, with the trials of both
        glucose           ^
        highs       ^                undecided: none of its trials has finished at the size below

    A step closes when each variant has reached its end or has given up. What is left in it becomes `skipped` rows.

    Invariant: each pending row is sent or skipped once, and no trial's row comes before its instance's. So while one
    job is making an instance's row, the other trials of that instance are held back.
    """

    def __init__(self, plan: Plan, pending: PendingWork) -> None:
        self._plan, self._pending, self._limits = plan, pending, plan.settings.limits
        self._variants = {variant: number for number, variant in enumerate(plan.variants)}
        steps: dict[tuple[Hashable, int], _Step] = {}
        self._steps_of: dict[SizeSeries, list[_Step]] = defaultdict(list)
        for index in pending.indices.data:
            family = plan.family(index)
            series = pending.series[family.series]
            level = series.level_of(family)
            if (key := (family.series, level)) not in steps:
                cursors = [_EXCLUDED if n in plan.excluded(family) else 0 for n in range(len(plan.variants))]
                steps[key] = _Step(level, len(steps), series, cursors)
                self._steps_of[series].append(steps[key])
            steps[key].indices.append(index)
        self._queue = sorted(steps.values())  # a heap of the steps that may have something to do
        self._undecided: dict[int, _Step] = {}  # the steps that wait for lower ones, by number
        self._to_skip: deque[Iterator[tuple[_Step, int]]] = deque()  # the positions that are left in closed steps
        self._ready: deque[Job] = deque()
        self._skipped = RowBatch()
        self._sent: dict[str, tuple[_Step, int]] = {}  # the step and variant of each trial that has no row yet
        self._held_back: dict[str, _HeldBack] = {}  # by the id of each instance whose row is being made
        self._summaries: dict[str, InstanceSummary] = {}  # of the instances that this run has built
        self._distinct_summaries: dict[InstanceSummary, InstanceSummary] = {}  # equal ones share their memory

    def next_job(self) -> Job | None:
        while not self._ready and len(self._skipped) < _MAX_SKIPPED_AT_ONCE and (self._to_skip or self._queue):
            if not self._to_skip:
                self._serve(self._queue[0])
            elif left := next(self._to_skip[0], None):
                self._skip_instance(*left)
            else:
                self._to_skip.popleft()
        return self._ready.popleft() if self._ready else None

    def speculative_job(self) -> Job | None:
        """Return one trial from the size just above those that are needed, for a worker that would be idle.

        Its row is kept even if the setup then gives up below that size.
        """
        for step in sorted(self._undecided.values()) if not self._skipped else ():
            for variant in filter(step.is_next, step.unfinished()):
                while not self._ready and self._can_advance(step, variant):
                    self._advance(step, [variant])
                self._requeue(step)  # it may be ready to close
                if self._ready:
                    return self._ready.popleft()
        return self.next_job()

    def observe(self, rows: RowBatch) -> None:
        """Release what waited for these instances, and move the frontiers by these trials."""
        for instance in rows.instances:
            summary = InstanceSummary.of(instance)
            summary = self._summaries[instance.instance_id] = self._distinct_summaries.setdefault(summary, summary)
            held_back = self._held_back.pop(instance.instance_id)
            self._ready += [job._replace(known=summary) for job in held_back.jobs]
            self._skipped.trials += held_back.skipped
        for trial in rows.trials:
            step, variant = self._sent.pop(trial.trial_id)
            if step.series.frontiers[variant].record(step.level, trial.termination == Termination.FINISHED):
                for other in self._steps_of[step.series]:
                    self._requeue(other)

    def take_skipped(self) -> RowBatch:
        rows, self._skipped = self._skipped, RowBatch()
        return rows

    def _requeue(self, step: _Step) -> None:
        if self._undecided.pop(step.number, None):
            heapq.heappush(self._queue, step)

    def _serve(self, step: _Step) -> None:
        """Advance the needed variants that are furthest behind. If there are none, close the step or set it aside."""
        unfinished = step.unfinished()
        if needed := list(filter(step.is_needed, unfinished)):
            position = min(step.cursors[variant] for variant in needed)
            self._advance(step, [variant for variant in needed if step.cursors[variant] == position])
            return
        heapq.heappop(self._queue)
        if all(map(step.is_given_up, unfinished)):
            # With every variant excluded there are no trials, but the instances still need their own rows.
            first = min((cursor for cursor in step.cursors if cursor != _EXCLUDED), default=0)
            self._to_skip.append((step, position) for position in range(first, len(step.indices)))
        else:
            self._undecided[step.number] = step

    def _can_advance(self, step: _Step, variant: int) -> bool:
        """Return whether the variant has a next instance, and its trial would not be held back."""
        position = step.cursors[variant]
        return position < len(step.indices) and self._plan.instance_id(step.indices[position]) not in self._held_back

    def _advance(self, step: _Step, variants: list[int]) -> None:
        """Move these variants, whose cursors are equal, past their next instance, and make a job of their trials."""
        whole = self._job_at(step, step.cursors[variants[0]])
        for variant in variants:
            step.cursors[variant] += 1
        job = whole._replace(trials=[trial for trial in whole.trials if self._variant_of(trial) in variants])
        self._sent |= {trial.trial_id: (step, self._variant_of(trial)) for trial in job.trials}
        # An instance with pending trials gets its row with the first of them. Any other needs a job just for that.
        needs_only_its_row = not whole.trials and whole.known is None
        if held_back := self._held_back.get(job.recipe.instance_id):
            if job.trials:
                held_back.jobs.append(job)
        elif job.trials or needs_only_its_row:
            self._release(job)

    def _skip_instance(self, step: _Step, position: int) -> None:
        """Make `skipped` rows for an instance's trials that no cursor has passed, and see that it gets its own row."""
        job = self._job_at(step, position)
        instance_id = job.recipe.instance_id
        trials = [trial for trial in job.trials if step.cursors[self._variant_of(trial)] <= position]
        if job.known is None and instance_id not in self._held_back:
            if not trials or self._pending.was_built(
                instance_id
            ):  # nothing is skipped, or stored trials need its sizes
                self._release(job._replace(trials=[]))
            else:
                self._skipped.instances.append(job.recipe.stopped_row(self._limits, _NOT_NEEDED))
        rows = [self._skipped_row(step, job.recipe, trial) for trial in trials]
        if held_back := self._held_back.get(instance_id):
            held_back.skipped += rows
        else:
            self._skipped.trials += rows

    def _skipped_row(self, step: _Step, recipe: Recipe, trial: Trial) -> TrialRow:
        last_tried = step.series.sizes[step.series.frontiers[self._variant_of(trial)].skipped_from - 1]
        stop = Stop(Termination.SKIPPED, f"not run: stop_after ended this setup after size {last_tried:.12g}")
        return trial.stopped_row(recipe, self._limits, stop)

    def _release(self, job: Job) -> None:
        if job.known is None:
            self._held_back[job.recipe.instance_id] = _HeldBack()
        self._ready.append(job)

    def _job_at(self, step: _Step, position: int) -> Job:
        job = self._pending.job(step.indices[position])
        return job._replace(known=job.known or self._summaries.get(job.recipe.instance_id))

    def _variant_of(self, trial: Trial) -> int:
        return self._variants[Variant.of(trial)]


class ProofQueue:
    """Requests one proof for each instance that a trial finds inconsistent, and applies the proofs to passing rows.

    A proof is requested at the first "inconsistent" that its own check does not refute, or at the start of a run for
    such an answer that is stored. This happens in the driver, because only that sees all the trials of an instance:

        arrives   A's row   a1: inconsistent    a2: inconsistent   A's proof             a3: inconsistent
        action              request A's proof                      revise A, a1 and a2   apply it to a3

    No row waits for a proof, so a proof that fails loses none. A run without `prove` requests nothing, but the proofs
    in its folder still apply to its new rows.

    `num_open` requests have no result yet. The stored rows of the `unrevised` instances do not yet show their proof.

    Invariant: a proof belongs to the board that its instance's row describes. A new row for another board drops it.
    """

    def __init__(self, pending: PendingWork) -> None:
        self._pending, self._stored = pending, pending.proofs
        self._queue: deque[tuple[str, Recipe | int]] = deque()  # a stored instance waits as its index in the plan
        self._requested: set[str] = set()
        self.unrevised = set(self._stored.dropped)
        self.num_open = self.num_done = 0
        for instance_id, index in self._stored.planned.items():
            if instance_id not in pending.stale_instances:  # those are considered when their new row arrives
                self._consider(instance_id, index)

    def next_job(self) -> Job | None:
        stored = self._stored
        while self._queue and stored.settings:
            instance_id, source = self._queue.popleft()
            if stored.calls_for_proof(instance_id):
                recipe = self._pending.job(source).recipe if isinstance(source, int) else source
                return Job(recipe, [], proof=ProofRequest(stored.settings, stored.boards[instance_id]))
            self.num_open -= 1  # a placement has been found since the request
        return None

    def speculative_job(self) -> None:
        return None

    def observe(self, batch: Iterable[Job], rows: RowBatch) -> None:
        """Apply the known proofs to the rows of a batch, and request those that its answers call for."""
        stored = self._stored
        if not (stored.settings or stored.proofs):
            return
        for instance in rows.instances:
            self._note_instance(instance)
        for trial in rows.trials:
            if trial.instance_id in stored.boards and proof_applies_to(trial):
                stored.note_answer(trial)
                self.apply_to(trial)
        with_rows = rows.instance_ids()
        for job in batch:
            if job.recipe.instance_id in with_rows:
                self._consider(job.recipe.instance_id, job.recipe)

    def record(self, result: ProofResult, run_id: str) -> None:
        instance_id, proof, _ = result
        self.num_open, self.num_done = self.num_open - 1, self.num_done + 1
        if not (proof.verified or proof.is_faulty) and self._stored.is_accepted(instance_id):
            # It was made again only for its files, so meeting a limit this time does not undo it.
            proof = self._stored.proofs[instance_id]._replace(kept=None, error=proof.error)
        self._stored.proofs[instance_id] = proof._replace(run_id=proof.run_id or run_id)
        self.unrevised.add(instance_id)

    def apply_to(self, row: Row) -> None:
        """Make a row agree with its instance's current proof, or with the lack of one."""
        if isinstance(row, TrialRow):
            apply_proof(row, self._stored.proofs.get(row.instance_id))
        elif isinstance(row, InstanceRow):
            row.take_proof(self._stored.proofs.get(row.instance_id))

    def _note_instance(self, row: InstanceRow) -> None:
        stored, instance_id, board = self._stored, row.instance_id, BoardSignature.of(row)
        if not stored.boards.pop(instance_id, board).matches(board):
            stored.claimed.discard(instance_id)
            stored.consistent.discard(instance_id)
            if stored.proofs.pop(instance_id, None):
                self.unrevised.add(instance_id)
        if instance_id in stored.proofs or (stored.settings and row.expected != Answer.CONSISTENT):
            stored.boards[instance_id] = board
            self.apply_to(row)

    def _consider(self, instance_id: str, source: Recipe | int) -> None:
        """Request a proof if the instance calls for one, and none is reusable or already requested."""
        stored = self._stored
        is_candidate = stored.settings and instance_id not in self._requested and stored.calls_for_proof(instance_id)
        if is_candidate and stored.status(instance_id).state is not State.REUSED:
            self._requested.add(instance_id)
            self._queue.append((instance_id, source))
            self.num_open += 1
