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

import os
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from pipeline.core.cpus import reserved_core
from pipeline.core.errors import SweeplabError
from pipeline.experiment.trial.job import Job, Limits
from pipeline.experiment.trial.service import Request, serve, serve_proofs
from pipeline.experiment.watch import Report, Watch
from pipeline.process.child import Child, Service
from pipeline.process.limits import MB, TreeMonitor, children_of
from pipeline.records.provenance import core_environment, measured_code_digest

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
        with reserved_core(cancelled) if pinned else nullcontext() as core:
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
