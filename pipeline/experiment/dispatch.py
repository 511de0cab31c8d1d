"""Feeds jobs to a pool in batches, and takes back whatever a batch did not get to.

Nobody knows beforehand whether a trial takes a millisecond or an hour. So a worker stops a batch after one slice of
time and reports what it has. The driver learns the pace from that, and sends the rest out again:

    sent       [A and its trials a1 a2 a3]  [B and b1 b2 b3]
    reported   the rows of A and a1, after more than a slice
    returned   [a2]  [a3]  [B and b1 b2 b3]        A is slow, so its trials can now go to different workers

Invariant: each row of the plan is in exactly one place: not yet drawn from the feed, in a batch that is out, among the
returned jobs, or yielded. Only a few batches per slot are out at a time, so memory does not grow with the plan.

Proofs have a supply of their own, with its own pace. It is served first, so that they keep up with the answers.
"""

import math
import queue
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Protocol

from pipeline.core.errors import SweeplabError
from pipeline.core.outcomes import Stop, Termination
from pipeline.experiment.clusters import Pool
from pipeline.experiment.job import InstanceSummary, Job, Limits, RowBatch, never_begun, unbuilt
from pipeline.experiment.proofs import ProofQueue
from pipeline.experiment.sandbox import MAX_INTERRUPTIONS, Report
from pipeline.experiment.worker import SLICE_S

_TICK_S = 0.25  # the longest that the driver goes without a chance to store rows
_BATCHES_PER_SLOT = 2  # one at work, and one on its way
_MAX_ERRORS = 20  # batches in a row that fail outright, beyond those that were out when the trouble began
_MAX_BATCH_ROWS = 4000
_MAX_BATCH_BYTES = 2**24  # of the user's files
_SLICE_FILL = 0.7  # aim short of a slice, since a batch that overruns has to be sent again
_MAX_GROWTH = 4  # from one batch to the next, in case the first trials were quick by chance


class JobSource(Protocol):
    """Where jobs come from."""

    def next_job(self) -> Job | None: ...

    def job_ahead(self) -> Job | None:
        """One that may prove needless, for a worker that would otherwise be idle."""


class Feed(JobSource, Protocol):
    """The source of instances and trials. It may hold some back until it has heard how others ended."""

    def hear(self, rows: RowBatch) -> None: ...

    def take_skipped(self) -> RowBatch:
        """The rows of jobs that it has decided not to give out."""


class InOrder:
    """The feed that holds nothing back."""

    def __init__(self, jobs: Iterator[Job]) -> None:
        self._jobs = jobs

    def next_job(self) -> Job | None:
        return next(self._jobs, None)

    def job_ahead(self) -> None:
        return None

    def hear(self, rows: RowBatch) -> None:
        pass

    def take_skipped(self) -> RowBatch:
        return RowBatch()


def dispatch(feed: Feed, proofs: ProofQueue, pool: Pool, limits: Limits, deadline: float) -> Iterator[RowBatch]:
    """Yields finished rows, and empty deliveries while waiting.

    After `deadline` only proofs are sent, and what is out gets the time of one trial to come back.
    """
    of_proofs, of_trials = _Supply(proofs), _Supply(feed)
    out: dict[Future[Report], tuple[_Supply, list[Job]]] = {}  # the batch behind each, and where it came from
    arrived: queue.SimpleQueue[Future[Report]] = queue.SimpleQueue()
    errors_in_a_row = 0
    has_started = False  # the first batches go out however short the budget is
    while not has_started or time.monotonic() < deadline + limits.timeout_s + SLICE_S:
        slots = max(1, pool.slots())
        window = _BATCHES_PER_SLOT * slots
        may_send, has_started = not has_started or time.monotonic() < deadline, True
        for supply in (of_proofs, of_trials) if may_send else (of_proofs,):
            while len(out) < window and (batch := supply.next_batch(slots, has_idle_slot=len(out) < slots)):
                future = pool.submit(batch)
                out[future] = supply, batch
                future.add_done_callback(arrived.put)
        if skipped := feed.take_skipped():
            yield skipped
            continue
        if not out:
            return
        try:
            future = arrived.get(timeout=_TICK_S)
        except queue.Empty:
            yield RowBatch()
            continue
        supply, batch = out.pop(future)
        try:
            report = future.result()
            errors_in_a_row = 0
        except Exception as error:
            if type(error).__name__ == "KilledWorker":  # by name, since a serial run does not import Dask
                batch, report = _after_deaths(batch, limits)
                supply.go_one_at_a_time()
            else:
                errors_in_a_row += 1
                if errors_in_a_row > window + _MAX_ERRORS:
                    raise SweeplabError(f"the workers cannot run trials: {type(error).__name__}: {error}") from None
                report = Report()
        supply.take_back(batch, report)
        feed.hear(report.rows)
        proofs.hear(batch, report.rows)
        yield report.rows


class _Supply:
    """The jobs that are not out, and how many rows' worth of them make a batch."""

    def __init__(self, source: JobSource) -> None:
        self._fresh = source
        self._returned: deque[Job] = deque()
        self._batch_rows = 1.0

    def next_batch(self, slots: int, has_idle_slot: bool) -> list[Job]:
        """Empty if there is nothing to send just now."""
        batch: list[Job] = []
        rows = file_bytes = 0
        while rows < self._batch_rows and file_bytes < _MAX_BATCH_BYTES:
            job = self._returned.popleft() if self._returned else self._fresh.next_job()
            if job is None:
                return self._share_of_the_last(batch, slots) or self._ahead(has_idle_slot)
            batch.append(job)
            rows += job.num_rows
            file_bytes += len(job.recipe.content or b"")
        return batch

    def _share_of_the_last(self, jobs: list[Job], slots: int) -> list[Job]:
        """There are no others for now, so one worker must not get them all."""
        share = len(jobs) if slots == 1 else math.ceil(len(jobs) / (_BATCHES_PER_SLOT * slots))
        self._returned.extend(jobs[share:])
        return jobs[:share]

    def _ahead(self, has_idle_slot: bool) -> list[Job]:
        job = self._fresh.job_ahead() if has_idle_slot else None
        return [] if job is None else [job]

    def take_back(self, batch: list[Job], report: Report) -> None:
        if report.seconds and report.rows:
            fitting = len(report.rows) / report.seconds * SLICE_S * _SLICE_FILL
            self._batch_rows = max(1.0, min(fitting, _MAX_GROWTH * self._batch_rows, _MAX_BATCH_ROWS))
        self._returned.extend(unfinished(batch, report, split=report.seconds > SLICE_S))

    def go_one_at_a_time(self) -> None:
        self._batch_rows = 1.0


def _after_deaths(batch: list[Job], limits: Limits) -> tuple[list[Job], Report]:
    """Dask has given up on a batch whose workers kept dying. Only a job that does that alone is to blame."""
    if len(batch) == 1 and batch[0].interruptions >= MAX_INTERRUPTIONS:
        rows_of = never_begun if batch[0].proof else unbuilt
        return batch, Report(rows_of(batch[0], limits, Stop(Termination.CRASH, "its workers kept dying")))
    return [_interrupted(job) for job in batch], Report()


def _interrupted(job: Job) -> Job:
    return job._replace(interruptions=job.interruptions + 1)


def unfinished(batch: list[Job], report: Report, split: bool) -> Iterator[Job]:
    """What is left of each job. With `split`, a job that was begun falls apart into one for each trial."""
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
        if rest.num_rows < job.num_rows:  # the kills so far were those of a row that is done
            rest = rest._replace(interruptions=0)
        if job.recipe.instance_id == report.interrupted:
            yield _interrupted(rest)  # whole, so that the kill counts only against its first trial
        elif split and rest.num_rows < job.num_rows:
            yield from (rest._replace(trials=[trial]) for trial in trials)
        else:
            yield rest
