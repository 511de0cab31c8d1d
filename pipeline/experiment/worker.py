"""What runs on a worker: a check of its environment, a memory reservation, and the sandbox."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pipeline.experiment.sandbox import Report, Sandbox
from pipeline.experiment.trial.job import Job, Limits
from pipeline.generators import GENERATORS
from pipeline.records.provenance import Environment, core_environment, plugin_environment
from pipeline.solving.registry import BACKENDS

SLICE_S = 1.0  # a batch reports back after this long, which bounds the finished work that a fault can lose

_local = threading.local()


@dataclass(frozen=True)
class Batch:
    jobs: list[Job]
    limits: Limits


def environment(generators: Sequence[str], backends: Sequence[str]) -> Environment:
    return core_environment() | plugin_environment(GENERATORS, generators) | plugin_environment(BACKENDS, backends)


def thread_sandbox() -> Sandbox:
    if not hasattr(_local, "sandbox"):
        _local.sandbox = Sandbox()
    return _local.sandbox


def run_here(batch: Batch, cancelled: Callable[[], bool]) -> Report:
    return thread_sandbox().run(batch.jobs, batch.limits, SLICE_S, cancelled)


def run_on_dask(batch: Batch) -> Report:
    from distributed import get_worker

    worker = get_worker()
    key = worker.get_current_task()

    def cancelled() -> bool:
        """The driver has gone, or no longer wants this batch."""
        task = worker.state.tasks.get(key)
        return task is None or task.state == "cancelled" or worker.status.name in ("closing", "closed")

    with _ledger.reserved(batch.limits.memory_mb * 2**20, worker.memory_manager.memory_limit):
        return Report() if cancelled() else run_here(batch, cancelled)


class _Ledger:
    """Trials run side by side on one worker only while their memory limits together fit in its memory."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._taken = 0

    @contextmanager
    def reserved(self, size: int, capacity: int | None) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._taken or not capacity or self._taken + size <= capacity)
            self._taken += size
        try:
            yield
        finally:
            with self._changed:
                self._taken -= size
                self._changed.notify_all()


_ledger = _Ledger()
