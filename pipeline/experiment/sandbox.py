"""Run batches of jobs in a child process, and enforce the limits on its time and memory.

Native solvers cannot be interrupted, so a limit is enforced by killing the child, which runs `trial.serve`. A killed
child cannot write its own row. It therefore reports each phase before starting it, with the row so far and the time
allowed, and the last report says which row was stopped:

    child:    reports "trial 0 runs" and "trial 0 is checked", sends its row, reports "trial 1 runs", hangs
    sandbox:  finds that report older than its time limit, kills the child, and makes trial 1's `timeout` row

The child measures its own process exactly, but the programs that it starts can only be seen from outside while they
run. So the sandbox also polls the memory of the whole process tree, and adds what it saw to the next row.

The child is reused between batches, because starting one costs more than most trials do. It is replaced after a kill,
a crash, or work that leaves memory in use or a program running.

Invariant: each instance, trial and proof of a batch either has exactly one row in the report, or has none and can be
sent again.
"""

import json
import os
import pickle
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from pipeline.core.errors import InputError, Stop, SweeplabError
from pipeline.experiment.job import Done, Job, Limits, Phase, Progress, Request, RowBatch, Usage, stopped_rows
from pipeline.process.child import Child
from pipeline.process.limits import MB, TreeMonitor, TreeUsage, children_of, memory_stop, reserve_core, timeout_stop
from pipeline.records.provenance import core_environment, measured_code_digest
from pipeline.solving.backends import COMMAND
from pipeline.solving.backends.command import Command, NamedFile, digests_of, stamp_of

MAX_INTERRUPTIONS = 2  # how often a job may be killed from outside before the kill is recorded as its result

_TRIALS, _PROOFS = "trials", "proofs"
# Before a proof, the idle trial process is stopped if it holds more than this, as no memory is reserved for it.
_MAX_IDLE_BYTES = 256 * MB
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SHORTEST_WAIT_S, _LONGEST_WAIT_S = 0.01, 0.16  # between two polls; the wait grows while the memory stays the same
_FINISH_MESSAGE_S = 1.0


@dataclass
class BatchResult:
    """The outcome of a batch. `interrupted` is the id of an instance whose job was killed from outside."""

    rows: RowBatch = field(default_factory=RowBatch)
    interrupted: str | None = None
    seconds: float = 0.0


class Sandbox:
    """Must be used from one thread, because a child is killed when the thread that started it ends.

    Proofs get a child of their own, so that nothing which they import or allocate shows in a trial's figures.
    """

    def __init__(self) -> None:
        self._children: dict[str, Child] = {}  # each is started on first use

    def close(self) -> None:
        for kind in list(self._children):
            self._stop(kind)

    def run(
        self, jobs: Sequence[Job], limits: Limits, seconds: float, cancelled: Callable[[], bool], pinned: bool = False
    ) -> BatchResult:
        """Work on the jobs for about `seconds`, but at least until one row is done.

        If `pinned`, first wait for a free core.
        """
        kind = _PROOFS if any(job.proof for job in jobs) else _TRIALS
        with reserve_core(cancelled) if pinned else nullcontext() as core:
            if pinned and core is None:
                return BatchResult()
            if kind == _PROOFS and self._resident_bytes(_TRIALS) > _MAX_IDLE_BYTES:
                self._stop(_TRIALS)
            start = time.monotonic()
            try:
                report = self._run(kind, Request(jobs, limits, seconds, core), cancelled)
            except BaseException:
                self._stop(kind)
                raise
            report.seconds = time.monotonic() - start
            return report

    def _run(self, kind: str, request: Request, cancelled: Callable[[], bool]) -> BatchResult:
        # An idle child exits after a while, perhaps just now. Only the silent exit of a new child is an error.
        if kind in self._children and (report := self._attempt(kind, request, cancelled)):
            return report
        child = self._children[kind] = _start_child()
        if report := self._attempt(kind, request, cancelled):
            return report
        raise SweeplabError(f"cannot start a solver process: {child.cause_of_death().message}")

    def _attempt(self, kind: str, request: Request, cancelled: Callable[[], bool]) -> BatchResult | None:
        """Send the request and watch it to its end. Return None if the child exited without starting on it."""
        child = self._children[kind]
        watch = _Watch(child, request)
        child.send(request)
        while True:
            watch.poll()
            if watch.done is not None:
                if watch.done.needs_restart:
                    self._stop(kind)
                return watch.report_kill(watch.done.killed) if watch.done.killed else watch.report
            if not child.alive:
                self._stop(kind)
                return watch.report_death()
            if cancelled():
                self._stop(kind)
                return watch.report
            if breach := watch.breached_limit():
                report = watch.report_stop(child.with_program_output(breach))
                self._stop(kind)
                return report

    def _stop(self, kind: str) -> None:
        if child := self._children.pop(kind, None):
            child.stop()

    def _resident_bytes(self, kind: str) -> int:
        pids = children_of(self._children[kind].pid) if kind in self._children else []
        return sum(TreeMonitor(pid).read().resident_bytes for pid in pids)


def _start_child() -> Child:
    # The new process reads the code afresh, but its rows will carry the fingerprint of the code that we read.
    if measured_code_digest() != core_environment()["code"]:
        raise SweeplabError("sweeplab's code has changed on disk since this run or worker started")
    # Dask gives its workers a malloc setting that trades speed for memory, which would distort timings.
    inherited = {name: value for name, value in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}
    return Child.spawn("pipeline.experiment.trial", "serve", inherited | _ONE_THREAD)


@dataclass
class _Observed:
    """What polling has seen of the process tree while one instance was built or one trial was timed."""

    phase: Phase | None = None
    started: float = 0.0
    peak_bytes: int = 0
    core_waits_s: dict[int, float] = field(default_factory=dict)  # by the id of each program


class _Watch:
    """Follows the child's work on one request, through its messages and by measuring it from outside.

    Invariant: a memory reading counts only if no message arrived meanwhile, so it belongs to the current phase.
    """

    def __init__(self, child: Child, request: Request) -> None:
        self.report = BatchResult()
        self.done: Done | None = None
        self._child, self._request = child, request
        self._progress: Progress | None = None  # None between a row and the next phase
        self._checked_at = time.monotonic()  # the latest time at which that phase is known to have been running
        self._monitor: TreeMonitor | None = None
        self._reading: TreeUsage | None = None  # the latest one in that phase
        self._observed = _Observed()
        self._wait_s = 0.0

    def poll(self) -> None:
        """Wait a moment for messages, and read the memory if none comes.

        While messages keep coming it sleeps, so that it handles those of many quick trials at once. During a slow
        trial it waits on the pipe instead, so that it sees the end without delay.
        """
        if not self._wait_s:
            time.sleep(_SHORTEST_WAIT_S)
        if (progress := self._progress) is None:
            self._receive(_LONGEST_WAIT_S)
        elif not self._receive(min(self._wait_s, max(progress.started + progress.allowed_s - time.monotonic(), 0))):
            self._read_memory(progress)

    def breached_limit(self) -> Stop | None:
        if (progress := self._progress) is None:
            return None
        limit_mb = self._request.limits.memory_mb
        if self._reading is not None and self._reading.least_peak_bytes > limit_mb * MB:
            return memory_stop(limit_mb)
        return timeout_stop(progress.allowed_s) if self._checked_at - progress.started > progress.allowed_s else None

    def report_death(self) -> BatchResult | None:
        """Return the report on a child that has died, or None if it exited before it had done anything."""
        if self._progress is None:
            return self.report if self._child.was_killed or len(self.report.rows) else None
        cause = self._child.cause_of_death()
        return self.report_kill(cause) if self._child.was_killed else self.report_stop(cause)

    def report_kill(self, cause: Stop) -> BatchResult:
        """Have the job sent again, unless it has been killed too often at the same row for that to be chance."""
        assert self._progress is not None
        job, rows = self._request.jobs[self._progress.job], self.report.rows
        has_advanced = job.recipe.instance_id in rows.instance_ids()
        if job.interruptions >= MAX_INTERRUPTIONS and not has_advanced:
            return self.report_stop(cause)
        self.report.interrupted = job.recipe.instance_id
        return self.report

    def report_stop(self, stop: Stop) -> BatchResult:
        """Return the report with the rows of the current phase. Its CPU time is known only if the child still runs."""
        progress = self._progress
        assert progress is not None
        is_running = self._child.alive and self.done is None
        usage = Usage(
            wall_s=max(self._checked_at - progress.started, 0.0),
            peak_bytes=self._reading.least_peak_bytes if self._reading else None,
            clocks=progress.clocks.elapsed(progress.pid) if progress.clocks and is_running else None,
        )
        self._add(stopped_rows(self._request.jobs[progress.job], self._request.limits, stop, progress, usage))
        return self.report

    def _receive(self, wait_s: float) -> bool:
        """Handle the child's messages, and return whether there were any."""
        self._checked_at = time.monotonic()  # taken first: a phase that ends after this moment was running at it
        messages = self._child.receive(wait_s, _FINISH_MESSAGE_S)
        latest_progress = None
        for message in messages:
            if isinstance(message, RowBatch):
                self._add(message)
                latest_progress = self._progress = None
            elif isinstance(message, Done):
                self.done = message
            else:
                latest_progress = message
        if latest_progress is not None:  # nearly all are out of date on arrival, so only this one is unpickled
            self._progress = pickle.loads(latest_progress)
        if self.done or not self._child.alive:
            self._checked_at = time.monotonic()  # the phase may have run for most of the wait
        # The row of a killed solver is made after `Done`, and still needs the last reading.
        if any(not isinstance(message, Done) for message in messages):
            self._reading, self._wait_s = None, 0.0
        return bool(messages)

    def _read_memory(self, progress: Progress) -> None:
        self._monitor = self._monitor or TreeMonitor(progress.pid)
        reading = self._monitor.read()
        if self._receive(0) or not reading.resident_bytes:  # the child has moved on, or died
            return
        is_steady = self._reading is not None and self._reading.resident_bytes == reading.resident_bytes
        self._wait_s = min(4 * self._wait_s + _SHORTEST_WAIT_S, _LONGEST_WAIT_S) if is_steady else 0.0
        self._reading = reading
        if progress.phase is Phase.BUILD or progress.clocks is not None:
            if self._observed.started != progress.started:
                self._observed = _Observed(progress.phase, progress.started)
            self._observed.peak_bytes = max(self._observed.peak_bytes, reading.least_peak_bytes)
            self._observed.core_waits_s |= reading.core_waits_s

    def _add(self, rows: RowBatch) -> None:
        """Put rows in the report, with the figures that only the sandbox knows."""
        for row in [*rows.instances, *rows.trials]:
            row.core = self._request.core
        if (observed := self._observed).phase is not None:
            self._observed = _Observed()
            for row in rows.instances if observed.phase is Phase.BUILD else rows.trials:
                if row.peak_rss_bytes is not None:
                    row.peak_rss_bytes = max(row.peak_rss_bytes, observed.peak_bytes)
            for trial in rows.trials if observed.phase is Phase.RUN else ():
                if trial.core_wait_s is not None:
                    trial.core_wait_s += sum(observed.core_waits_s.values())
        self.report.rows.extend(rows)


# Outside solvers. A row's fingerprint has the digests of their files, so those must not change while it is made.


def program_files(backend: str, options: str) -> list[NamedFile]:
    """Return the files on this machine that a backend runs. `options` is JSON from the user, never from stored rows."""
    return Command.of(json.loads(options)).files() if backend == COMMAND else []


def require_unchanged(files: Sequence[NamedFile], digests: Mapping[str, str]) -> None:
    """Raise `InputError` unless the files still have the digests that the plan was made with."""
    for label, digest in digests_of(files).items():
        if digest != digests[label]:
            raise _changed_error(label)


@contextmanager
def guard_programs(files: Sequence[NamedFile], digests: Mapping[str, str]) -> Iterator[None]:
    """Raise `InputError`, which discards the block's rows, unless the files have these digests throughout the block."""
    stamps = list(map(stamp_of, files))
    require_unchanged(files, digests)
    yield
    for file, stamp in zip(files, stamps, strict=True):
        if stamp_of(file) != stamp:
            raise _changed_error(file.label)
    require_unchanged(files, digests)


def _changed_error(label: str) -> InputError:
    return InputError(
        f"the {label} changed during the run, and no row was stored after that. Run the command again to use the new"
        " version. (A solver must not write to a file that its command line names.)"
    )
