"""Runs jobs inside the sandbox's child, announcing each phase before it begins."""

import json
import os
import pickle
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import numpy as np

from pipeline.core.errors import LimitError, VerificationError
from pipeline.core.outcomes import Answer, Stop, Termination
from pipeline.core.plugins import require_ganak
from pipeline.experiment.instance import (
    BuiltInstance,
    build,
    confirm_source,
    load_code,
    measure,
    reference_seconds,
    solve_source,
)
from pipeline.experiment.job import (
    AUTO,
    Announcement,
    AutoOptions,
    Clocks,
    Job,
    Limits,
    Phase,
    Progress,
    RowBatch,
    Trial,
    note_unchecked,
)
from pipeline.experiment.tasks import TASKS, Attempt, Task
from pipeline.model.constraints import from_rows
from pipeline.process import limits as family, limits as memory
from pipeline.process.limits import MB, Killed, Stopped, stop_of_error, timeout_stop
from pipeline.records.rows import InstanceRow, TrialRow, join_names
from pipeline.solving.backends import BACKENDS, DEFAULT_BACKEND, Decider, configure_backend, libraries_of
from pipeline.solving.meter import Meter
from pipeline.solving.settings import thresholds
from pipeline.verification.references import OUT_OF_REACH

# How fast the machine is just now, so that times from different nights and machines can be compared.
#
# The loop is part interpreter and part NumPy, as a small trial is. It must never change, or old nights lose their scale.


_ROUNDS = 60


def pace_s() -> float:
    """The wall time of a fixed loop, about a millisecond."""
    values, start = np.arange(2000), time.perf_counter()
    for shift in range(_ROUNDS):
        sum({number: number * shift for number in range(100)}.values())
        np.cumsum(values ^ shift)
    return time.perf_counter() - start


_MAX_RETAINED_BYTES = 64 * MB
_BOARD_COPIES = 3  # of a built instance that may stay in memory: asserted, free, and their plans
_CHECK_ALLOWANCE = 2.5  # times the reference's own limit: two libraries may each use that up
_NOTE_INTERVAL_S = 0.05
_COUNTING_MODULES = ("gmpy2", "pipeline.solving.backbone")
_AUTO_SOLVERS = ("minicard", "highs")


class Runner:
    """`send` takes announcements, finished rows, and the `Stop` of an outside solver that somebody killed."""

    def __init__(self, send: Callable[[Announcement | RowBatch | Stop], None]) -> None:
        self._send = send
        self._limits = Limits()
        self._job_number = 0
        self._progress: Progress
        self._started = self._allowed_s = 0.0  # of the phase under way
        self._clocks: Clocks | None = None
        self._largest_child_bytes = 0  # as of the last reset of the peak
        self._built_id: str | None = None
        self._built: BuiltInstance | None = None  # kept, since a slow instance's trials arrive one job at a time
        self._backends: dict[tuple[str, str, bool], Decider | None] = {}
        self._lean_bytes = memory.resident_bytes()
        self.is_spoilt = False  # memory or programs that earlier work left behind would count against the next trial

    def run(self, jobs: Sequence[Job], limits: Limits, seconds: float) -> None:
        """Work until the jobs are done or `seconds` have passed, and deliver at least one row."""
        self._limits = limits
        memory.cap_address_space(limits.memory_mb * MB)
        stop = time.monotonic() + seconds
        try:
            for rows in self._deliveries(jobs):
                self._send(rows)
                self.is_spoilt |= family.has_children()  # they would run on beside the next trial, and past its limits
                if self.is_spoilt or time.monotonic() > stop:
                    return
        except Killed as killed:  # the sandbox decides whether the trial is tried again
            self._send(killed.stop)
            self.is_spoilt = True

    def _deliveries(self, jobs: Sequence[Job]) -> Iterator[RowBatch]:
        for number, job in enumerate(jobs):
            self._job_number = number
            if rows := self._guarded(job, self._instance):
                yield rows
            for trial in job.trials if self._built is not None else ():
                yield self._guarded(job, self._trial, trial)

    def _guarded(self, job: Job, work: Callable[..., RowBatch], *arguments: object) -> RowBatch:
        """The rows of the work; or, whatever goes wrong, those of the phase in which it did."""
        try:
            return work(job, *arguments)
        except Killed:
            raise
        except Exception as error:
            stop = stop_of_error(error, self._limits.memory_mb)
        if stop.termination == Termination.MEMORY and not (job.known and job.known.unbuilt):
            self.is_spoilt = True
        if self._progress.phase is Phase.BUILD:
            self._built_id = self._built = None
        wall_s = time.monotonic() - self._started
        return self._progress.cut_short(job, self._limits, stop, wall_s, memory.peak_bytes())

    def _begin(
        self,
        phase: Phase,
        row: InstanceRow | TrialRow,
        allowed_s: float,
        announced: bool = True,
        measured: bool = False,
    ) -> None:
        """A phase that can neither hang nor grow need not be announced. A `measured` one gives its row's figures."""
        self._clocks = Clocks.at_start() if measured else None
        self._progress, self._started, self._allowed_s = Progress(phase, row), time.monotonic(), allowed_s
        if announced:
            self._announce()

    def _announce(self) -> None:
        progress = pickle.dumps(self._progress)
        self._send(Announcement(self._job_number, progress, self._started, self._allowed_s, os.getpid(), self._clocks))

    def _reset_peak(self) -> None:
        memory.reset_peak()
        self._largest_child_bytes = family.largest_child_bytes()

    def _peak_bytes(self) -> int:
        """The peak since its last reset, which may have been too brief for the sandbox to see."""
        peak, child_peak = memory.peak_bytes(), family.largest_child_bytes()
        whole_peak = max(peak, child_peak) if child_peak > self._largest_child_bytes else peak
        if whole_peak > self._limits.memory_mb * MB:
            raise MemoryError
        if peak > self._lean_bytes + _MAX_RETAINED_BYTES:
            needed = _BOARD_COPIES * self._built.board.cells.size if self._built else 0
            self.is_spoilt = memory.trimmed_bytes() > self._lean_bytes + _MAX_RETAINED_BYTES + needed
        return whole_peak

    def _instance(self, job: Job) -> RowBatch:
        """Leaves the instance in `_built`. Delivers its row, unless that is known."""
        recipe, limits = job.recipe, self._limits
        row, meter = recipe.blank_row(limits), Meter()
        if job.known is None or self._built is None or self._built_id != recipe.instance_id:
            self._built_id = self._built = None
            self._begin(Phase.BUILD, row, limits.build_timeout_s, measured=True)
            if job.known is not None and job.known.unbuilt is not None:
                raise Stopped(job.known.unbuilt)  # as it would be again, perhaps after a long time
            with self._as_lean():
                load_code(recipe)
            self._reset_peak()
            self._built_id, self._built = recipe.instance_id, build(recipe, limits, meter)
        built = self._built
        if job.known is not None:
            built.recall(job.known)
            return RowBatch()
        measure(built, row)
        row.take(meter.figures)
        row.peak_rss_bytes = self._peak_bytes()
        if built.reduction is not None:
            self._backend(DEFAULT_BACKEND, "{}", True)
            self._begin(Phase.SOURCE, row, limits.timeout_s)
            solve_source(built, row)
            if built.expected == Answer.INCONSISTENT:
                self._begin(Phase.REFERENCE, row, _CHECK_ALLOWANCE * reference_seconds(limits))
                needed_for = [libraries_of(trial.backend) for trial in job.trials if not TASKS[trial.task].frees_output]
                confirm_source(built, dict.fromkeys(needed_for), row)
        return RowBatch(instances=[row])

    def _backend(self, name: str, options: str, is_for_solve: bool) -> Decider | None:
        """Imported and exercised once, so that no trial is charged for that. None stands for `auto`."""
        if (key := (name, options, is_for_solve)) not in self._backends:
            with self._as_lean():
                if name == AUTO:
                    _load_auto(is_for_solve)
                self._backends[key] = None if name == AUTO else _exercised(name, options)
        return self._backends[key]

    @contextmanager
    def _as_lean(self) -> Iterator[None]:
        """For loading code: the memory that it keeps is no reason to replace this process."""
        before = memory.resident_bytes()
        yield
        self._lean_bytes += max(0, memory.resident_bytes() - before)

    def _trial(self, job: Job, trial: Trial) -> RowBatch:
        assert self._built is not None
        task, built, limits = TASKS[trial.task], self._built, self._limits
        row = trial.blank_row(job.recipe, limits)
        frees = task.frees_output and built.reduction is not None
        row.free = frees or built.is_free
        backend = trial.backend, trial.options, task.takes_backend
        self._begin(Phase.RUN, row, limits.build_timeout_s, announced=frees or backend not in self._backends)
        options = AutoOptions.of(json.loads(trial.options)) if trial.backend == AUTO else AutoOptions()
        attempt = Attempt(
            built=built.freed if frees else built,
            backend=self._backend(*backend),
            libraries=libraries_of(trial.backend),
            presolve=trial.presolve,
            meter=Meter(self._figures_noter(row)),
            arithmetic=options.arithmetic,
        )
        row.pace_s = pace_s() if job.recipe.labels.fixed else None
        try:
            with thresholds(options.thresholds):
                result = self._timed(task, attempt, row)
            if row.pace_s is not None:
                row.pace_s = (row.pace_s + pace_s()) / 2
            task.record(result, row)
            self._begin(Phase.CHECK, row, _CHECK_ALLOWANCE * reference_seconds(limits))
            _check(task, result, attempt, row)
        except VerificationError as error:
            row.refute(str(error))
        return RowBatch(trials=[row])

    def _timed(self, task: Task[Any], attempt: Attempt, row: TrialRow) -> Any:
        self._reset_peak()
        self._begin(Phase.RUN, row, self._limits.timeout_s, measured=True)
        start = Clocks.at_start()
        try:
            result = task.run(attempt)
        finally:
            row.core_wait_s, row.cpu_s, row.wall_s = start.elapsed()
            row.counting_route = join_names(attempt.meter.routes)
            row.take(attempt.meter.figures)
        if row.wall_s > self._limits.timeout_s:
            raise Stopped(timeout_stop(self._limits.timeout_s))
        row.peak_rss_bytes = self._peak_bytes()
        return result

    def _figures_noter(self, row: TrialRow) -> Callable[[Mapping[str, float]], None]:
        """Announces the figures so far as a solver starts, so that they outlive its being killed."""
        noted = 0.0

        def note(figures: Mapping[str, float]) -> None:
            nonlocal noted
            if (now := time.monotonic()) > noted + _NOTE_INTERVAL_S:
                noted = now
                row.take(figures)
                self._announce()

        return note


def _exercised(name: str, options: str) -> Decider:
    backend = configure_backend(name, json.loads(options))
    if name in BACKENDS.built_in:
        with suppress(LimitError):
            backend(from_rows(3, [([0, 1, 2], [1, 1, 1], 1, 1)]), Meter())
    return backend


def _load_auto(is_for_solve: bool) -> None:
    """Load what `auto` would otherwise import in the middle of a trial."""
    if is_for_solve:
        import_module("pipeline.solving.auto")
        for name in _AUTO_SOLVERS:
            _exercised(name, "{}")
        return
    for module in _COUNTING_MODULES:
        import_module(module)
    with suppress(LimitError):  # only a count that needs it is refused
        require_ganak()


def _check(task: Task[Any], result: object, attempt: Attempt, row: TrialRow) -> None:
    row.check_termination = Termination.FINISHED
    built = attempt.built
    if built.expected not in (None, row.answer):
        raise VerificationError(f"the answer is {row.answer}, but {built.expected} was expected")
    if evidence := task.check(result, attempt):
        row.verified, row.verified_by, row.verified_with = True, evidence.basis, join_names(evidence.methods)
    else:
        note_unchecked(row, built.reference.last_limit or OUT_OF_REACH)
