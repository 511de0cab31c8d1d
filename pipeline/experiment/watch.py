"""What the sandbox knows of its child's work on one request, by listening to it and by measuring it from outside.

The child measures its own process exactly. Only from outside can the programs that it starts be seen while they run. So
the watch reads the whole family's memory as it waits, and adds what it saw to the row that comes next.

Invariant: a reading counts only if no message came in while it was taken, so it belongs to the phase that is announced.
"""

import time
from dataclasses import dataclass, field

from pipeline.core.outcomes import Stop
from pipeline.experiment.trial.job import Delivery
from pipeline.experiment.trial.progress import Announcement
from pipeline.experiment.trial.service import Done, Request
from pipeline.process.child import Child
from pipeline.process.limits import MB, TreeMonitor, TreeUsage, core_wait_seconds_of, memory_stop, timeout_stop

MAX_INTERRUPTIONS = 2  # how often a job may be killed from outside before it takes the blame
# Between two readings. The wait doubles for as long as the memory stays the same.
_SHORTEST_WAIT_S, _LONGEST_WAIT_S = 0.01, 0.16


@dataclass
class Report:
    """The rows of a batch. `interrupted` names an instance whose process someone else killed."""

    rows: Delivery = field(default_factory=Delivery)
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
            if isinstance(message, Delivery):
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

    def _deliver(self, rows: Delivery) -> None:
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
