"""Runs batches of jobs in a child process, and holds that process to the limits on time and memory.

Native solvers cannot be interrupted, so a limit is kept by killing the child. A killed child cannot write its own
row. It therefore announces each phase before starting it, with the row so far and the time allowed, and whichever
announcement came last says whom to blame:

    child:    announces "trial 0 runs", "trial 0 is checked", delivers its row, announces "trial 1 runs", hangs
    sandbox:  finds that announcement older than its allowance, kills the child, and writes trial 1's `timeout` row

Invariant: every piece of a batch either has exactly one row in the report, or none and can be given out again.

The child is reused from batch to batch, because starting one costs more than most trials do. It is replaced after a
kill, a crash, or work that leaves it swollen or leaves a program running. Proofs go to a second child, which is
watched in the same way.
"""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.core.errors import InputError, SweeplabError
from pipeline.core.outcomes import Stop
from pipeline.experiment.job import Announcement, Job, Limits, RowBatch
from pipeline.experiment.trial import Runner
from pipeline.process.child import Channel, Child, Service
from pipeline.process.cpus import pin_to_cpu, reserve_core
from pipeline.process.limits import (
    MB,
    TreeMonitor,
    TreeUsage,
    children_of,
    core_wait_seconds_of,
    memory_stop,
    timeout_stop,
)
from pipeline.records.provenance import core_environment, measured_code_digest
from pipeline.solving.backends import COMMAND
from pipeline.solving.backends.command_line import Command, NamedFile, digests_of, stamp_of

# The sandbox's children: each takes requests, and answers them with announcements, deliveries and a final `Done`.


# A worker of a shared cluster outlives the run, and should not keep this process. But the wait must outlast the start
# of all the others on a crowded machine, or each retires before its next batch and they never stop starting.
_IDLE_S = 120


class Request(NamedTuple):
    """Work on these jobs for about `seconds`, on this `core` if any."""

    jobs: Sequence[Job]
    limits: Limits
    seconds: float
    core: int | None = None


class Done(NamedTuple):
    """A spoilt child holds memory that would count against the next trial, and exits."""

    is_spoilt: bool


def serve(channel: Channel) -> None:
    runner = Runner(channel.send)
    for request in _requests(channel):
        runner.run(request.jobs, request.limits, request.seconds)
        channel.send(Done(runner.is_spoilt))
        if runner.is_spoilt:
            return


def serve_proofs(channel: Channel) -> None:
    from pipeline.experiment.prover import Prover  # which the process that runs trials must not carry

    prover = Prover(channel.send)
    for request in _requests(channel):
        prover.run(request.jobs, request.limits, request.seconds)
        channel.send(Done(prover.is_spoilt))
        if prover.is_spoilt:
            return


def _requests(channel: Channel) -> Iterator[Request]:
    while channel.is_ready(_IDLE_S):
        request = channel.receive()
        with pin_to_cpu(request.core):
            yield request


# What the sandbox knows of its child's work on one request, by listening to it and by measuring it from outside.
#
# The child measures its own process exactly. Only from outside can the programs that it starts be seen while they run. So
# the watch reads the whole family's memory as it waits, and adds what it saw to the row that comes next.
#
# Invariant: a reading counts only if no message came in while it was taken, so it belongs to the phase that is announced.


MAX_INTERRUPTIONS = 2  # how often a job may be killed from outside before it takes the blame
# Between two readings. The wait doubles for as long as the memory stays the same.
_SHORTEST_WAIT_S, _LONGEST_WAIT_S = 0.01, 0.16


@dataclass
class Report:
    """The rows of a batch. `interrupted` names an instance whose process someone else killed."""

    rows: RowBatch = field(default_factory=RowBatch)
    interrupted: str | None = None
    seconds: float = 0.0


@dataclass
class _Seen:
    """During the measured phase that began at `started`."""

    started: float = 0.0
    peak_bytes: int = 0
    core_waits_s: dict[int, float] = field(default_factory=dict)  # for each program


class Watch:
    def __init__(self, child: Child, request: Request) -> None:
        self._child, self._request = child, request
        self._current: Announcement | None = None  # None between a delivery and the next announcement
        self._heard = time.monotonic()
        self._gauge: TreeMonitor | None = None
        self._reading: TreeUsage | None = None  # the latest, if it is of the current phase
        self._seen = _Seen()
        self._wait_s = 0.0
        self._cpu_s: float | None = None  # of a trial that is about to be stopped
        self._core_wait_s: float | None = None
        self.report = Report()
        self.done: Done | None = None

    def look(self) -> None:
        """Waits a moment. Quick trials are then heard many at a time, and the end of a slow one at once."""
        if not self._wait_s:
            time.sleep(_SHORTEST_WAIT_S)
        current = self._current
        if current is None:
            self._listen(_LONGEST_WAIT_S)
        elif not self._listen(min(self._wait_s, max(current.started + current.allowed_s - time.monotonic(), 0))):
            self._read_memory(current)

    def _listen(self, wait_s: float) -> bool:
        """Whether there was a message."""
        self._heard = time.monotonic()  # taken first: a phase that ends after this moment was still running at it
        messages = self._child.receive(wait_s)
        if not self._child.alive:
            self._heard = time.monotonic()  # it may have run for most of the wait
        for message in messages:
            if isinstance(message, Stop):  # an outside solver was killed, and the child lives to tell
                self._heard = time.monotonic()
                self._after_kill(message)
            self._current = message if isinstance(message, Announcement) else None
            if isinstance(message, RowBatch):
                self._deliver(message)
            elif isinstance(message, Done):
                self.done = message
        if messages:
            self._reading, self._wait_s = None, 0.0
        return bool(messages)

    def _read_memory(self, phase: Announcement) -> None:
        self._gauge = self._gauge or TreeMonitor(phase.pid)
        reading = self._gauge.read()
        if self._listen(0) or not reading.resident_bytes:  # it has moved on, or died
            return
        is_steady = self._reading is not None and self._reading.resident_bytes == reading.resident_bytes
        self._wait_s = min(2 * self._wait_s + _SHORTEST_WAIT_S, _LONGEST_WAIT_S) if is_steady else 0.0
        self._reading = reading
        if phase.clocks is not None:
            if self._seen.started != phase.started:
                self._seen = _Seen(phase.started)
            self._seen.peak_bytes = max(self._seen.peak_bytes, reading.least_peak_bytes)
            self._seen.core_waits_s |= reading.core_waits_s

    def _deliver(self, rows: RowBatch) -> None:
        seen, self._seen = self._seen, _Seen()
        for row in [*rows.instances, *rows.trials]:
            row.core = self._request.core
            if row.peak_rss_bytes is not None:
                row.peak_rss_bytes = max(row.peak_rss_bytes, seen.peak_bytes)
        for trial in rows.trials:
            if trial.core_wait_s is not None:
                trial.core_wait_s += sum(seen.core_waits_s.values())
        self.report.rows.extend(rows)

    def breach(self) -> Stop | None:
        """If there is one, it also reads the clocks that will be gone once the child is killed."""
        if (phase := self._current) is None:
            return None
        limit_mb = self._request.limits.memory_mb
        if self._reading is not None and self._reading.least_peak_bytes > limit_mb * MB:
            stop = memory_stop(limit_mb)
        elif self._heard - phase.started > phase.allowed_s:
            stop = timeout_stop(phase.allowed_s)
        else:
            return None
        if phase.clocks is not None:
            self._cpu_s = max(TreeMonitor(phase.pid).cpu_seconds() - phase.clocks.cpu_s, 0.0)
            self._core_wait_s = phase.clocks.core_wait_until(core_wait_seconds_of(phase.pid))
        return self._child.with_last_words(stop)

    def after_death(self) -> Report | None:
        if self._current is None:
            return self.report if self._child.was_killed or len(self.report.rows) else None
        cause = self._child.cause_of_death()
        return self._after_kill(cause) if self._child.was_killed else self.blamed(cause)

    def _after_kill(self, cause: Stop) -> Report:
        """The job is given out again, unless it has been killed too often at the same row for that to be chance."""
        assert self._current is not None
        job, rows = self._request.jobs[self._current.job], self.report.rows
        has_moved_on = any(
            row.instance_id == job.recipe.instance_id for table in (rows.instances, rows.trials) for row in table
        )
        if job.interruptions >= MAX_INTERRUPTIONS and not has_moved_on:
            return self.blamed(cause)
        self.report.interrupted = job.recipe.instance_id
        return self.report

    def blamed(self, stop: Stop) -> Report:
        """The report, with the rows of the phase that was under way."""
        assert self._current is not None
        job, wall_s = self._request.jobs[self._current.job], max(self._heard - self._current.started, 0.0)
        peak_bytes = self._reading and self._reading.least_peak_bytes
        rows = self._current.progress().cut_short(job, self._request.limits, stop, wall_s, peak_bytes)
        for trial in rows.trials:
            if trial.wall_s is not None and trial.cpu_s is None:
                trial.cpu_s, trial.core_wait_s = self._cpu_s, self._core_wait_s
        self._deliver(rows)
        return self.report


_MAX_IDLE_BYTES = 256 * MB  # of the trials' child during a proof, when no reservation of memory covers it
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Sandbox:
    """Belongs to one thread: a child is killed when the thread that started it ends."""

    def __init__(self) -> None:
        self._trials, self._proofs = _Cell(serve), _Cell(serve_proofs)

    def close(self) -> None:
        self._trials.close()
        self._proofs.close()

    def run(
        self, jobs: Sequence[Job], limits: Limits, seconds: float, cancelled: Callable[[], bool], pinned: bool = False
    ) -> Report:
        """Work on the jobs for about `seconds`, or for as long as the first row takes. If `pinned`, wait for a core."""
        with reserve_core(cancelled) if pinned else nullcontext() as core:
            if pinned and core is None:
                return Report()
            request = Request(jobs, limits, seconds, core=core)
            if not any(job.proof for job in jobs):
                return self._trials.run(request, cancelled)
            if self._trials.resident_bytes() > _MAX_IDLE_BYTES:
                self._trials.close()
            return self._proofs.run(request, cancelled)


class _Cell:
    """The place of one child, which is started when it is needed."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._child: Child | None = None

    def resident_bytes(self) -> int:
        wards = [] if self._child is None else children_of(self._child.pid)
        return sum(TreeMonitor(ward).read().resident_bytes for ward in wards)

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
        watch = Watch(child, request)
        child.send(request)
        while True:
            watch.look()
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


def _new_child(service: Service) -> Child:
    # The new process reads the code afresh, and its rows will carry the fingerprint of ours.
    if measured_code_digest() != core_environment()["code"]:
        raise SweeplabError("sweeplab's code has changed on disk since this run or worker started")
    # Dask gives its workers a malloc setting that trades speed for memory, which would distort timings.
    inherited = {name: value for name, value in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}
    return Child.spawned(service, inherited | _ONE_THREAD)


# The outside programs of a run, and the guard that keeps a row from being stored under another one's digest.


def program_files(backend: str, options: str) -> list[NamedFile]:
    """Those of a setup, on this machine. Its `options` are JSON, and the user's own: never stored ones."""
    return Command.of(json.loads(options)).files() if backend == COMMAND else []


def require_unchanged(files: Sequence[NamedFile], digests: Mapping[str, str]) -> None:
    """`digests` are those that the plan was made with."""
    for label, digest in digests_of(files).items():
        if digest != digests[label]:
            raise _changed(label)


@contextmanager
def guard_programs(files: Sequence[NamedFile], digests: Mapping[str, str]) -> Iterator[None]:
    """Raises unless the files have these digests throughout the block, whose rows must then be dropped."""
    stamps = list(map(stamp_of, files))
    require_unchanged(files, digests)
    yield
    for file, stamp in zip(files, stamps, strict=True):
        if stamp_of(file) != stamp:
            raise _changed(file.label)
    require_unchanged(files, digests)


def _changed(label: str) -> InputError:
    return InputError(
        f"the {label} has changed during the run, and no row was stored since. Run again to use it as it is now."
        " (A solver must not write to a file that its command names.)"
    )
