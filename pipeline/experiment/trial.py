"""The process that runs jobs for the sandbox. It reports each phase before beginning it, in case it is killed there.

    an instance   BUILD: generate, reduce, measure    SOURCE: solve its circuit    REFERENCE: confirm "inconsistent"
    each trial    RUN: the task, timed                CHECK: verify its answer
    a proof       PROOF_BUILD, PROOF_WRITE and PROOF_CHECK under one time limit, then PROOF_PACK

Code is imported and warmed up before a trial is timed, so no trial is charged for an import. The order of trials still
matters a little: the first ones run with colder caches, and the memory of later ones includes all code loaded so far.
"""

import json
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from errno import EDQUOT, EFBIG, ENOSPC
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pipeline.core.errors import Answer, LimitError, Stop, Termination, VerificationError
from pipeline.core.files import temporary_folder
from pipeline.core.plugins import require_ganak
from pipeline.experiment import instance
from pipeline.experiment.instance import BuiltInstance, reference_seconds
from pipeline.experiment.job import (
    AUTO,
    PLAY,
    AutoOptions,
    BoardSignature,
    Done,
    Job,
    Limits,
    Phase,
    Progress,
    ProofResult,
    RowBatch,
    Trial,
    Usage,
    stop_check,
    stopped_rows,
    with_phase_usage,
)
from pipeline.experiment.tasks import TASKS, Attempt, Task
from pipeline.model.board import Board
from pipeline.model.constraints import from_rows
from pipeline.process.child import Channel
from pipeline.process.limits import (
    MB,
    Clocks,
    Killed,
    Stopped,
    cap_address_space,
    has_children,
    largest_child_bytes,
    peak_bytes,
    pin_to_cpu,
    reset_peak,
    resident_bytes,
    stop_of_error,
    timeout_stop,
    trim_heap,
)
from pipeline.records.rows import MAX_INTEGER, InstanceRow, Proof, TrialRow, join_names, truncate_error
from pipeline.solving.backends import BACKENDS, COMMAND, DEFAULT_BACKEND, Decider, bind_backend, libraries_of
from pipeline.solving.meter import Meter
from pipeline.solving.settings import thresholds
from pipeline.verification.references import OUT_OF_REACH

T = TypeVar("T")

# The process exits after this long without work, because a worker of a shared cluster outlives the run. The time must
# exceed what all such processes take to start on a crowded machine, or they keep exiting and starting again.
_IDLE_S = 120
_MAX_RETAINED_BYTES = 64 * MB
_BOARD_COPIES = 3  # of a built instance that may stay in memory: asserted, free, and their plans
# A check may try two independent solvers, each for `reference_seconds`. This factor allows for both, plus a margin.
_CHECK_ALLOWANCE = 2.5
_FIGURES_INTERVAL_S = 0.05
_PACE_ROUNDS = 60
_NO_ROOM = (ENOSPC, EDQUOT, EFBIG)

# What each kind of work would otherwise import while it is being timed.
_AUTO_SOLVERS = ("minicard", "highs")
_COUNTING_MODULES = ("gmpy2", "pipeline.solving.backends.sat", "pipeline.solving.count", "pipeline.solving.infer")
_PROOF_MODULES = (
    *("pysat.solvers", "dratify", "cdclkit_native", "scipy.sparse.csgraph"),
    *("pipeline.solving.backends.sat", "pipeline.solving.proofs.writer", "pipeline.verification.proofs"),
)


def serve(channel: Channel) -> None:
    """Answer the sandbox's requests until this process needs a restart or has been idle for too long."""
    runner = Runner(channel.send)
    while requests := channel.receive(_IDLE_S):
        (request,) = requests
        with pin_to_cpu(request.core):
            done = runner.run(request.jobs, request.limits, request.seconds)
        channel.send(done)
        if done.needs_restart:
            return


class Runner:
    """Runs jobs, and passes each pickled `Progress` and each finished `RowBatch` to `send`."""

    def __init__(self, send: Callable[[bytes | RowBatch], None]) -> None:
        self._send = send
        self._limits = Limits()
        self._job_number = 0
        self._progress: Progress
        self._built_id: str | None = None
        self._built: BuiltInstance | None = None  # kept, since a slow instance's trials arrive one job at a time
        self._loaded: dict[Hashable, Any] = {}
        self._baseline_bytes = resident_bytes()  # the interpreter and all the code that it has loaded
        self._largest_child_bytes = 0  # as of the last reset of the peak
        self._needs_restart = False

    def run(self, jobs: Sequence[Job], limits: Limits, seconds: float) -> Done:
        """Work until the jobs are done or `seconds` have passed, but send at least one row."""
        self._limits = limits
        cap_address_space(limits.memory_mb * MB)
        deadline = time.monotonic() + seconds
        try:
            for rows in self._run_jobs(jobs):
                self._send(rows)
                self._needs_restart |= has_children()  # they would run on beside the next trial, and past its limits
                if self._needs_restart or time.monotonic() > deadline:
                    break
        except Killed as killed:  # the sandbox decides whether the trial is tried again
            return Done(needs_restart=True, killed=killed.stop)
        return Done(self._needs_restart)

    def _run_jobs(self, jobs: Sequence[Job]) -> Iterator[RowBatch]:
        for number, job in enumerate(jobs):
            self._job_number = number
            if job.proof is not None:
                yield self._run_proof(job)
                continue
            if rows := self._catch_failure(self._run_instance, job):
                yield rows
            for trial in job.trials if self._built is not None else ():
                yield self._catch_failure(self._run_trial, job, trial)

    def _catch_failure(self, work: Callable[..., RowBatch], job: Job, *arguments: object) -> RowBatch:
        """Return the rows of `work`, or if it raises, those of the phase in which it did."""
        try:
            return work(job, *arguments)
        except Killed:
            raise
        except Exception as error:
            stop = stop_of_error(error, self._limits.memory_mb)
        if stop.termination == Termination.MEMORY and not (job.known and job.known.unbuilt):
            self._needs_restart = True
        if self._progress.phase is Phase.BUILD:
            self._built_id = self._built = None
        usage = Usage(time.monotonic() - self._progress.started, peak_bytes())
        return stopped_rows(job, self._limits, stop, self._progress, usage)

    def _run_instance(self, job: Job) -> RowBatch:
        """Leave the instance in `_built`, and return its row unless that is already known."""
        recipe, limits, meter = job.recipe, self._limits, Meter()
        if job.known is None or self._built is None or self._built_id != recipe.instance_id:
            self._built_id = self._built = None
            self._begin(Phase.BUILD, None, limits.build_timeout_s)
            if job.known is not None and job.known.unbuilt is not None:
                raise Stopped(job.known.unbuilt)  # it would meet that limit again, perhaps after a long time
            self._load(instance.load_code, recipe.generator, recipe.layout)
            self._reset_peak()
            self._built_id, self._built = recipe.instance_id, instance.build(recipe, limits, meter)
        built = self._built
        if job.known is not None:
            built.restore(job.known)
            return RowBatch()
        row = recipe.blank_row(limits)
        instance.measure(built, row)
        row.take(meter.figures)
        row.peak_rss_bytes = self._peak_bytes()
        if built.reduction is not None:
            self._load(_load_backend, DEFAULT_BACKEND, "{}", True)
            self._begin(Phase.SOURCE, row, limits.timeout_s)
            instance.solve_source(built, row)
            if built.expected == Answer.INCONSISTENT:
                self._begin(Phase.REFERENCE, row, _CHECK_ALLOWANCE * reference_seconds(limits))
                needed_for = [libraries_of(trial.backend) for trial in job.trials if not TASKS[trial.task].frees_output]
                instance.confirm_source(built, dict.fromkeys(needed_for), row)
        return RowBatch(instances=[row])

    def _run_trial(self, job: Job, trial: Trial) -> RowBatch:
        task, row = TASKS[trial.task], trial.blank_row(job.recipe, self._limits)
        attempt = self._prepare(task, trial, row)
        row.pace_s = _measure_pace() if job.recipe.labels.fixed else None
        try:
            result = self._run_timed(task, attempt, row)
            if row.pace_s is not None:
                row.pace_s = (row.pace_s + _measure_pace()) / 2
            task.record(result, row)
            self._begin(Phase.CHECK, row, _CHECK_ALLOWANCE * reference_seconds(self._limits))
            _check_answer(task, result, attempt, row)
        except VerificationError as error:
            row.refute(str(error))
        return RowBatch(trials=[row])

    def _prepare(self, task: Task[Any], trial: Trial, row: TrialRow) -> Attempt:
        """Load the backend or the player, and make any free board. Both count against `build_timeout_s`.

        The free board is the circuit reduced without requiring its output to be true.
        """
        assert self._built is not None
        frees = task.frees_output and self._built.reduction is not None
        row.free = frees or self._built.is_free
        if trial.task == PLAY:
            self._begin(Phase.RUN, row, self._limits.build_timeout_s)
            player, options = self._load(_load_player, trial.player), AutoOptions(**json.loads(trial.options))
            return Attempt(self._built, None, (), trial.presolve, Meter(), options, player)
        backend = _load_backend, trial.backend, trial.options, task.takes_backend
        self._begin(Phase.RUN, row, self._limits.build_timeout_s, report=frees or backend not in self._loaded)
        return Attempt(
            built=self._built.with_free_output if frees else self._built,
            backend=self._load(*backend),
            libraries=libraries_of(trial.backend),
            presolve=trial.presolve,
            meter=Meter(self._figure_reporter(row)),
            options=AutoOptions(**json.loads(trial.options)) if trial.backend == AUTO else AutoOptions(),
        )

    def _run_timed(self, task: Task[Any], attempt: Attempt, row: TrialRow) -> Any:
        """Return the task's result, and put its time, memory and other figures in the row."""
        timeout_s = self._limits.timeout_s
        with thresholds(attempt.options.thresholds):
            self._reset_peak()
            self._begin(Phase.RUN, row, timeout_s, Clocks.start())
            start = Clocks.start()  # read again, to leave out the time that the report took
            try:
                result = task.run(attempt)
            finally:
                row.core_wait_s, row.cpu_s, row.wall_s = start.elapsed()
                row.counting_route = join_names(attempt.meter.routes)
                row.take(attempt.meter.figures)
        if row.wall_s > timeout_s:
            raise Stopped(timeout_stop(timeout_s))
        row.peak_rss_bytes = self._peak_bytes()
        return result

    def _run_proof(self, job: Job) -> RowBatch:
        for module in _PROOF_MODULES:
            self._load(import_module, module)
        rows = self._catch_failure(lambda job: _Prover(job, self._limits, self._begin).run(), job)
        self._check_retained_memory()
        return rows

    # Reporting progress

    def _begin(
        self,
        phase: Phase,
        record: InstanceRow | TrialRow | Proof | None,
        allowed_s: float,
        clocks: Clocks | None = None,
        report: bool = True,
    ) -> None:
        """Enter a phase. One that can neither hang nor use much memory need not be reported."""
        self._progress = Progress(self._job_number, phase, record, time.monotonic(), allowed_s, os.getpid(), clocks)
        if report:
            self._report_progress()

    def _report_progress(self) -> None:
        self._send(pickle.dumps(self._progress))  # as bytes, so that the sandbox can skip those that are out of date

    def _figure_reporter(self, row: TrialRow) -> Callable[[Mapping[str, float]], None]:
        """Return a callback that reports the figures so far when a solver starts, so that they survive a kill."""
        last_report = 0.0

        def report(figures: Mapping[str, float]) -> None:
            nonlocal last_report
            if (now := time.monotonic()) > last_report + _FIGURES_INTERVAL_S:
                last_report = now
                row.take(figures)
                self._report_progress()

        return report

    # Accounting for memory

    def _load(self, loader: Callable[..., T], *arguments: Hashable) -> T:
        """Return `loader(*arguments)`, calling it only once. The memory that it keeps becomes part of the baseline."""
        if (key := (loader, *arguments)) not in self._loaded:
            before = resident_bytes()
            self._loaded[key] = loader(*arguments)
            self._baseline_bytes += max(0, resident_bytes() - before)
        return self._loaded[key]

    def _reset_peak(self) -> None:
        reset_peak()
        self._largest_child_bytes = largest_child_bytes()

    def _peak_bytes(self) -> int:
        """Return the peak since the last reset. Raise `MemoryError` past the limit, which polling may have missed."""
        own_peak, child_peak = peak_bytes(), largest_child_bytes()
        peak = max(own_peak, child_peak) if child_peak > self._largest_child_bytes else own_peak
        if peak > self._limits.memory_mb * MB:
            raise MemoryError
        if own_peak > self._baseline_bytes + _MAX_RETAINED_BYTES:
            self._check_retained_memory()
        return peak

    def _check_retained_memory(self) -> None:
        """Ask for a restart if finished work has left memory behind that would count against the next job."""
        needed = _BOARD_COPIES * self._built.board.cells.size if self._built else 0
        self._needs_restart |= trim_heap() > self._baseline_bytes + _MAX_RETAINED_BYTES + needed


def _load_backend(name: str, options: str, is_for_solve: bool) -> Decider | None:
    """Return a backend that is ready to be timed. For `auto`, load all that it may choose, and return None."""
    import_module("numpy.ma")  # NumPy imports it in the first call of `unique`
    if name == COMMAND or "python-sat" in (libraries_of(name) or ()):
        import_module("pysat.card")
    if name != AUTO:
        backend = bind_backend(name, json.loads(options))
        if name in BACKENDS.built_in:
            with suppress(LimitError):  # warm up on a tiny problem, so that first-call costs are not timed
                backend(from_rows(3, [([0, 1, 2], [1, 1, 1], 1, 1)]), Meter())
        return backend
    if is_for_solve:
        import_module("pipeline.solving.auto")
        for solver in _AUTO_SOLVERS:
            _load_backend(solver, "{}", is_for_solve)
    else:
        for module in _COUNTING_MODULES:
            import_module(module)
        with suppress(LimitError):  # only a count that needs Ganak is refused for the lack of it
            require_ganak()
    return None


def _load_player(name: str) -> Any:
    from pipeline.solving.play import load_player

    for module in ("pipeline.experiment.games", "pysat.solvers", "numpy.ma"):
        import_module(module)
    return load_player(name)


def _check_answer(task: Task[Any], result: object, attempt: Attempt, row: TrialRow) -> None:
    row.check_termination = Termination.FINISHED
    built = attempt.built
    if built.expected not in (None, row.answer):
        raise VerificationError(f"the answer is {row.answer}, but {built.expected} was expected")
    if evidence := task.check(result, attempt):
        row.verified, row.verified_by, row.verified_with = True, evidence.basis, join_names(evidence.methods)
    else:
        stop_check(row, built.reference.last_limit or OUT_OF_REACH)


def _measure_pace() -> float:
    """Return the wall time of a fixed loop, about a millisecond, by which different nights and machines are compared.

    The loop is part interpreter and part NumPy, as a small trial is. It must never change, or old nights lose their
    scale.
    """
    values, start = np.arange(2000), time.perf_counter()
    for shift in range(_PACE_ROUNDS):
        sum({number: number * shift for number in range(100)}.values())
        np.cumsum(values ^ shift)
    return time.perf_counter() - start


class _Prover:
    """Builds one instance again, and writes and checks its proof. Its imports are local, so that trials lack them."""

    def __init__(self, job: Job, limits: Limits, begin: Callable[[Phase, Proof, float], None]) -> None:
        assert job.proof is not None
        self._recipe, self._request, self._limits, self._begin = job.recipe, job.proof, limits, begin
        self._proof = job.proof.blank_proof(limits)
        self._deadline = time.monotonic() + self._proof.timeout_s

    def run(self) -> RowBatch:
        files = None
        reset_peak()
        self._begin(Phase.PROOF_BUILD, self._proof, self._proof.timeout_s)
        try:
            with temporary_folder() as folder:
                board = self._build()
                self._write_and_check(board, folder)
                files = self._pack(board, folder) if self._request.settings.keep else None
        except VerificationError as error:
            self._proof = self._proof._replace(verified=False, error=truncate_error(str(error)))
        except Exception as error:
            if getattr(error.__cause__ or error, "errno", None) in _NO_ROOM:
                no_room = Stop(
                    Termination.REFUSED, f"no space is left in {tempfile.gettempdir()}; set TMPDIR to another folder"
                )
                raise Stopped(no_room) from None
            raise
        return RowBatch(proofs=[ProofResult(self._recipe.instance_id, self._proof, files)])

    def _build(self) -> Board:
        any_size = replace(self._limits, max_cells=MAX_INTEGER)  # the board has been allowed once
        board, row = instance.build(self._recipe, any_size, Meter()).board, self._recipe.blank_row(self._limits)
        instance.count_cells(board, row)
        if not self._request.board.matches(BoardSignature.of(row)):
            raise LimitError("rebuilding the instance gives a different board from the one that its trials ran on")
        return board

    def _write_and_check(self, board: Board, folder: Path) -> None:
        from pipeline.solving.proofs.writer import write_refutation
        from pipeline.verification.proofs import check_proof

        with self._timed_phase(Phase.PROOF_WRITE):
            written = write_refutation(board, folder, has_time_limit=True)
        self._proof = self._proof._replace(
            uses_total=written.uses_total, bytes=written.proof_bytes, lemmas=written.lemmas
        )
        with self._timed_phase(Phase.PROOF_CHECK):
            if not check_proof(board, folder).inconsistent:
                raise VerificationError("the proof does not claim that the board is inconsistent")
        # A limit may have been passed too briefly for the sandbox to see.
        if peak_bytes() > self._limits.memory_mb * MB:
            raise MemoryError
        if time.monotonic() > self._deadline:
            raise Stopped(timeout_stop(self._proof.timeout_s))
        self._proof = self._proof._replace(verified=True)

    def _pack(self, board: Board, folder: Path) -> dict[str, list[bytes]]:
        from pipeline.formats.boards import mine
        from pipeline.model.tiling import HyperbolicBoard
        from pipeline.records.proofs import pack_files
        from pipeline.verification.proofs import CNF_NAME, PROOF_NAME

        self._begin(Phase.PROOF_PACK, self._proof, self._proof.timeout_s)  # packing gets the whole time again
        is_disc = isinstance(board, HyperbolicBoard)
        path = folder / ("board.hyp" if is_disc else "board.mine")
        with open(path, "wb") as stream:
            stream.writelines(mine.write_hyperbolic(board) if is_disc else mine.write(board))
        files = pack_files([path, folder / CNF_NAME, folder / PROOF_NAME])
        self._proof = self._proof._replace(kept=True)
        return files

    @contextmanager
    def _timed_phase(self, phase: Phase) -> Iterator[None]:
        self._begin(phase, self._proof, self._deadline - time.monotonic())
        start = Clocks.start()
        try:
            yield
        finally:
            used = start.elapsed()
            self._proof = with_phase_usage(self._proof, phase, Usage(used.wall_s, peak_bytes(), used))
