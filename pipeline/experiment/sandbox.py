"""Runs batches of jobs in a child process, and holds that process to the limits on time and memory.

Native solvers cannot be interrupted, so a limit is kept by killing the child. A killed child cannot write its own
row. It therefore announces each phase before starting it, with the row so far and the time allowed, and whichever
announcement came last says whom to blame:

    child:    announces "trial 0 runs", "trial 0 is checked", delivers its row, announces "trial 1 runs", hangs
    sandbox:  finds that announcement older than its allowance, kills the child, and writes trial 1's `timeout` row

Invariant: every piece of a batch either has exactly one row in the report, or none and can be given out again.

The child is reused from batch to batch, because starting one costs more than most trials do. It is replaced after a
kill, a crash, or work that leaves it swollen. Proofs go to a second child, which is watched in the same way.
"""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pipeline.base.errors import SweeplabError
from pipeline.base.isolation.child import Child, Service
from pipeline.base.isolation.memory import MB, FamilyGauge
from pipeline.base.isolation.stops import past_memory, past_time
from pipeline.base.outcomes import Stop
from pipeline.experiment.scratch import scratch_folder
from pipeline.experiment.trial.job import Delivery, Job, Limits
from pipeline.experiment.trial.progress import Announcement
from pipeline.experiment.trial.service import Done, Request, serve, serve_proofs
from pipeline.records.provenance import core_environment, measured_code

MAX_INTERRUPTIONS = 2  # how often a job may be killed from outside before it takes the blame
_POLL_S = 0.01
_MAX_IDLE_BYTES = 256 * MB  # of the trials' child during a proof, when no reservation of memory covers it
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass
class Report:
    """The rows of a batch. `interrupted` names an instance whose process someone else killed."""

    rows: Delivery = field(default_factory=Delivery)
    interrupted: str | None = None
    seconds: float = 0.0


class Sandbox:
    """Belongs to one thread: the kernel kills a child when the thread that started it ends."""

    def __init__(self) -> None:
        self._trials, self._proofs = _Cell(serve), _Cell(serve_proofs)

    def close(self) -> None:
        self._trials.close()
        self._proofs.close()

    def run(self, jobs: Sequence[Job], limits: Limits, seconds: float, cancelled: Callable[[], bool]) -> Report:
        """Work on the jobs for about `seconds`, or for as long as the first row takes."""
        if not any(job.proof for job in jobs):
            return self._trials.run(Request(jobs, limits, seconds), cancelled)
        if self._trials.resident_bytes() > _MAX_IDLE_BYTES:
            self._trials.close()
        with scratch_folder() as scratch:
            return self._proofs.run(Request(jobs, limits, seconds, scratch), cancelled)


class _Cell:
    """The place of one child, which is started when it is needed."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._child: Child | None = None

    def resident_bytes(self) -> int:
        return 0 if self._child is None else FamilyGauge(self._child.pid).read(busy_s=0)

    def close(self) -> None:
        if self._child is not None:
            self._child.stop()
            self._child = None

    def run(self, request: Request, cancelled: Callable[[], bool]) -> Report:
        start = time.monotonic()
        try:
            # An idle child may have retired just now, so its silent exit is no fault. A new child's is.
            report = None if self._child is None else self._attempt(self._child, request, cancelled)
            if report is None:
                child = self._child = _new_child(self._service)
                report = self._attempt(child, request, cancelled)
                if report is None:
                    raise SweeplabError(f"cannot start a solver process: {child.cause_of_death().message}")
        except BaseException:
            self.close()
            raise
        report.seconds = time.monotonic() - start
        return report

    def _attempt(self, child: Child, request: Request, cancelled: Callable[[], bool]) -> Report | None:
        """None if the child exited without a word."""
        watch = _Watch(child, request)
        child.send(request)
        while True:
            watch.listen()
            if watch.done is not None:
                if watch.done.is_spoilt:
                    self.close()
                return watch.report
            if not child.alive:
                self.close()
                return watch.after_death()
            if cancelled():
                self.close()
                return watch.report
            if breach := watch.breach():
                self.close()
                return watch.blamed(breach)
            time.sleep(_POLL_S)


class _Watch:
    """What is known of the child's work on one request."""

    def __init__(self, child: Child, request: Request) -> None:
        self._child, self._request = child, request
        self._memory = FamilyGauge(child.pid)
        self._current: Announcement | None = None  # None between a delivery and the next announcement
        self._heard = time.monotonic()
        self.report = Report()
        self.done: Done | None = None

    def listen(self) -> None:
        self._heard = time.monotonic()  # taken first: a phase that ends after this moment was still running at it
        for message in self._child.receive():
            self._current = message if isinstance(message, Announcement) else None
            if isinstance(message, Delivery):
                self.report.rows.extend(message)
            elif isinstance(message, Done):
                self.done = message

    def breach(self) -> Stop | None:
        if self._current is None:
            return None
        elapsed, limit_mb = self._heard - self._current.started, self._request.limits.memory_mb
        if self._memory.read(elapsed) > limit_mb * MB:
            return past_memory(limit_mb)
        return past_time(self._current.allowed_s) if elapsed > self._current.allowed_s else None

    def after_death(self) -> Report | None:
        if self._current is None:
            return self.report if self._child.was_killed or len(self.report.rows) else None
        job = self._request.jobs[self._current.job]
        if self._child.was_killed and job.interruptions < MAX_INTERRUPTIONS:
            self.report.interrupted = job.recipe.instance_id
            return self.report
        return self.blamed(self._child.cause_of_death())

    def blamed(self, stop: Stop) -> Report:
        """The report, with the rows of the phase that was under way."""
        assert self._current is not None
        job, wall_s = self._request.jobs[self._current.job], max(self._heard - self._current.started, 0.0)
        rows = self._current.progress().cut_short(
            job, self._request.limits, stop, wall_s, self._memory.last_bytes or None
        )
        self.report.rows.extend(rows)
        return self.report


def _new_child(service: Service) -> Child:
    # The new process reads the code afresh, and its rows will carry the fingerprint of ours.
    if measured_code() != core_environment()["code"]:
        raise SweeplabError("sweeplab's code has changed on disk since this run or worker started")
    # Dask gives its workers a malloc setting that trades speed for memory, which would distort timings.
    inherited = {name: value for name, value in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}
    return Child.spawned(service, inherited | _ONE_THREAD)
