"""Sends jobs to a pool in batches, and sends again whatever a batch did not get to.

Nobody knows beforehand whether a trial takes a millisecond or an hour. So a worker stops a batch after one slice of
time and reports what it has. The driver learns the pace from that, and sends the rest out again:

    sent       [A and its trials a1 a2 a3]  [B and b1 b2 b3]
    reported   the rows of A and a1, after more than a slice
    returned   [a2]  [a3]  [B and b1 b2 b3]        A is slow, so its trials can now go to different workers

Invariant: each row of the plan is in exactly one place: not yet drawn from the feed, in a batch in flight, among the
returned jobs, or yielded. Only a few batches per slot are in flight at a time, so memory does not grow with the plan.

Proofs are batched separately, since they have their own pace. They are sent first, to keep up with the trials.
"""

import math
import queue
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Protocol

from pipeline.core.errors import Stop, SweeplabError, Termination
from pipeline.experiment.clusters import Pool
from pipeline.experiment.job import InstanceSummary, Job, Limits, RowBatch, stopped_rows
from pipeline.experiment.sandbox import MAX_INTERRUPTIONS, BatchResult
from pipeline.experiment.schedule import ProofQueue
from pipeline.experiment.worker import slice_seconds

_TICK_S = 0.25  # the longest that the driver goes without a chance to store rows
_BATCHES_PER_SLOT = 2  # one running, and one queued behind it
_MAX_ERRORS = 20  # batches in a row that fail outright, beyond those in flight when the first one failed
_MAX_BATCH_ROWS = 4000
_MAX_BATCH_BYTES = 2**24  # of the user's input files
_SLICE_FILL = 0.7  # aim short of a slice, since a batch that overruns has to be sent again
_MAX_GROWTH = 4  # from one batch to the next, in case the first trials were quick by chance


class JobSource(Protocol):
    """A source of jobs."""

    def next_job(self) -> Job | None:
        """Return the next job, or None if there is none for now."""

    def speculative_job(self) -> Job | None:
        """Return a job that may turn out to be unnecessary, for a worker that would otherwise be idle."""


class Feed(JobSource, Protocol):
    """The source of instances and trials. It may hold some back until it knows how others ended."""

    def observe(self, rows: RowBatch) -> None:
        """Take note of rows that have come back."""

    def take_skipped(self) -> RowBatch:
        """Remove and return the rows of the jobs that the feed has decided to skip."""


class InOrder:
    """A feed that gives out all its jobs in order."""

    def __init__(self, jobs: Iterator[Job]) -> None:
        self._jobs = jobs

    def next_job(self) -> Job | None:
        return next(self._jobs, None)

    def speculative_job(self) -> None:
        return None

    def observe(self, rows: RowBatch) -> None:
        pass

    def take_skipped(self) -> RowBatch:
        return RowBatch()


def dispatch(feed: Feed, proofs: ProofQueue, pool: Pool, limits: Limits, deadline: float) -> Iterator[RowBatch]:
    """Run the jobs on the pool and yield their rows. While waiting, yield an empty `RowBatch` at intervals.

    After `deadline` only proofs are sent, and the batches in flight get the time of one trial to come back.
    """
    proof_batcher, trial_batcher = _Batcher(proofs), _Batcher(feed)
    in_flight: dict[Future[BatchResult], tuple[_Batcher, list[Job]]] = {}
    arrived: queue.SimpleQueue[Future[BatchResult]] = queue.SimpleQueue()
    errors_in_a_row, slots = 0, 1
    has_started = False  # the first batches go out however short the budget is
    while not has_started or time.monotonic() < deadline + limits.timeout_s + slice_seconds(slots):
        slots = max(1, pool.slots())
        window = _BATCHES_PER_SLOT * slots
        may_send, has_started = not has_started or time.monotonic() < deadline, True
        for batcher in (proof_batcher, trial_batcher) if may_send else (proof_batcher,):
            while len(in_flight) < window and (batch := batcher.next_batch(slots, len(in_flight) < slots)):
                future = pool.submit(batch)
                in_flight[future] = batcher, batch
                future.add_done_callback(arrived.put)
        if skipped := feed.take_skipped():
            yield skipped
            continue
        if not in_flight:
            return
        try:
            future = arrived.get(timeout=_TICK_S)
        except queue.Empty:
            yield RowBatch()
            continue
        batcher, batch = in_flight.pop(future)
        try:
            report = future.result()
            errors_in_a_row = 0
        except Exception as error:
            if type(error).__name__ == "KilledWorker":  # by name, since a serial run does not import Dask
                batch, report = _handle_killed_workers(batch, limits)
                batcher.reset_batch_size()
            else:
                errors_in_a_row += 1
                if errors_in_a_row > window + _MAX_ERRORS:
                    cause = error if isinstance(error, SweeplabError) else f"{type(error).__name__}: {error}"
                    raise SweeplabError(f"the workers cannot run trials: {cause}") from None
                report = BatchResult()
        batcher.take_back(batch, report, slice_seconds(slots))
        feed.observe(report.rows)
        proofs.observe(batch, report.rows)
        yield report.rows


class _Batcher:
    """Groups the jobs of one source into batches that take about one time slice each."""

    def __init__(self, source: JobSource) -> None:
        self._fresh = source
        self._returned: deque[Job] = deque()
        self._batch_rows = 1.0

    def next_batch(self, slots: int, has_idle_slot: bool) -> list[Job]:
        """Return the next batch, which is empty if there is nothing to send for now."""
        batch: list[Job] = []
        rows = file_bytes = 0
        while rows < self._batch_rows and file_bytes < _MAX_BATCH_BYTES:
            job = self._returned.popleft() if self._returned else self._fresh.next_job()
            if job is None:
                return self._share_last_jobs(batch, slots) or self._speculate(has_idle_slot)
            batch.append(job)
            rows += job.num_rows
            file_bytes += len(job.recipe.content or b"")
        return batch

    def _share_last_jobs(self, jobs: list[Job], slots: int) -> list[Job]:
        """Return one batch's share of the last available jobs, and keep the rest for the other workers."""
        share = len(jobs) if slots == 1 else math.ceil(len(jobs) / (_BATCHES_PER_SLOT * slots))
        self._returned.extend(jobs[share:])
        return jobs[:share]

    def _speculate(self, has_idle_slot: bool) -> list[Job]:
        job = self._fresh.speculative_job() if has_idle_slot else None
        return [] if job is None else [job]

    def take_back(self, batch: list[Job], report: BatchResult, slice_s: float) -> None:
        """Queue what a batch left undone, and fit the size of later batches to its pace."""
        if report.seconds and report.rows:
            fitting = len(report.rows) / report.seconds * slice_s * _SLICE_FILL
            self._batch_rows = max(1.0, min(fitting, _MAX_GROWTH * self._batch_rows, _MAX_BATCH_ROWS))
        self._returned.extend(unfinished(batch, report, split=report.seconds > slice_s))

    def reset_batch_size(self) -> None:
        self._batch_rows = 1.0


def _handle_killed_workers(batch: list[Job], limits: Limits) -> tuple[list[Job], BatchResult]:
    """Handle a batch that Dask gave up because its workers kept dying. A job is blamed only if it ran alone."""
    if len(batch) == 1 and batch[0].interruptions >= MAX_INTERRUPTIONS:
        return batch, BatchResult(
            stopped_rows(batch[0], limits, Stop(Termination.CRASH, "each worker that ran it died"))
        )
    return [_count_interruption(job) for job in batch], BatchResult()


def _count_interruption(job: Job) -> Job:
    return job._replace(interruptions=job.interruptions + 1)


def unfinished(batch: list[Job], report: BatchResult, split: bool) -> Iterator[Job]:
    """Yield what is left of each job. With `split`, a job that was begun is split into one job for each trial."""
    measured = {row.instance_id: row for row in report.rows.instances}
    done = {row.trial_id for row in report.rows.trials}
    proved = {one.instance_id for one in report.rows.proofs}
    for job in batch:
        if job.recipe.instance_id in proved:
            continue
        row = measured.get(job.recipe.instance_id)
        trials = [trial for trial in job.trials if trial.trial_id not in done]
        if not trials and (row is not None or job.known is not None):
            continue
        rest = job._replace(trials=trials, known=job.known if row is None else InstanceSummary.of(row))
        if rest.num_rows < job.num_rows:  # the interruptions so far belong to a row that is now done
            rest = rest._replace(interruptions=0)
        if job.recipe.instance_id == report.interrupted:
            yield _count_interruption(rest)  # not split, so that this counts only against its first trial
        elif split and rest.num_rows < job.num_rows:
            yield from (rest._replace(trials=[trial]) for trial in trials)
        else:
            yield rest
