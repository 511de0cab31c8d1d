"""What runs on a worker: a check of its environment, a memory reservation, and the sandbox."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pipeline.core.errors import InputError
from pipeline.experiment.job import Job, Limits, ProofSettings
from pipeline.experiment.sandbox import Report, Sandbox, guard_programs, require_unchanged
from pipeline.generators import GENERATORS
from pipeline.records.provenance import (
    Environment,
    core_environment,
    describe_machine,
    environment_differences,
    plugin_environment,
)
from pipeline.records.rows import canonical_json
from pipeline.reduction.layouts import LAYOUTS
from pipeline.solving.backends import BACKENDS, version_of
from pipeline.solving.backends.command_line import NamedFile, digests_of

SLICE_S = 1.0  # a batch reports back after this long, which bounds the finished work that a fault can lose

_local = threading.local()
_looking = threading.Lock()
_agreed_until: dict[str, float] = {}  # by the driver's environment
_has_matched: dict[str, bool] = {}  # for each driver's environment, whether this worker had it when it was asked


@dataclass(frozen=True)
class WorkerConfig:
    """What a run asks of every worker. `environment` is the driver's, for these plugins and programs."""

    limits: Limits
    generators: list[str]
    backends: list[str]
    environment: Environment
    proofs: ProofSettings | None = None
    pin_cores: bool = False
    programs: Sequence[NamedFile] = ()
    layouts: Sequence[str] = ()


class Batch:
    """Not a dataclass or tuple, which Dask would search item by item for futures."""

    def __init__(self, jobs: list[Job], terms: WorkerConfig) -> None:
        self.jobs, self.terms = jobs, terms


def environment(
    generators: list[str], backends: list[str], programs: Sequence[NamedFile] = (), layouts: Sequence[str] = ()
) -> Environment:
    found = core_environment() | plugin_environment(GENERATORS, generators) | plugin_environment(BACKENDS, backends)
    found |= plugin_environment(LAYOUTS, layouts)
    for name in BACKENDS.external().keys() & set(backends):  # the built-in ones' libraries are part of the core
        try:
            detail = version_of(name)
        except InputError as error:
            detail = str(error)
        if detail:
            found[f"backend {name}"] += f" ({detail})"
    return found | digests_of(programs)


def _differences(terms: WorkerConfig) -> list[str]:
    return environment_differences(
        terms.environment, environment(terms.generators, terms.backends, terms.programs, terms.layouts)
    )


def thread_sandbox() -> Sandbox:
    if not hasattr(_local, "sandbox"):
        _local.sandbox = Sandbox()
    return _local.sandbox


def run_here(jobs: list[Job], terms: WorkerConfig, limits: Limits, cancelled: Callable[[], bool]) -> Report:
    """One slice of work, in this thread's sandbox."""
    with guard_programs(terms.programs, terms.environment):
        return thread_sandbox().run(jobs, limits, SLICE_S, cancelled, terms.pin_cores)


def _capacity_mb(worker: Any) -> int:
    return (worker.memory_manager.memory_limit or 2**60) // 2**20


def describe_worker(terms: WorkerConfig, dask_worker: Any) -> dict[str, Any]:
    found = _differences(terms)
    _has_matched[canonical_json(terms.environment)] = not found
    return {
        "name": str(dask_worker.name),
        "machine": describe_machine(),
        "memory_mb": _capacity_mb(dask_worker),
        "differences": found,
    }


def _is_as_the_drivers(terms: WorkerConfig) -> bool:
    """To look up a plugin's code takes longer than all else that a worker does for a batch, so a yes holds a while."""
    question = canonical_json(terms.environment)
    with _looking:
        if time.monotonic() > _agreed_until.get(question, 0):
            _agreed_until.clear()
            if _differences(terms):
                return False
            _agreed_until[question] = time.monotonic() + SLICE_S
    return True


@contextmanager
def _unprofiled(worker: Any) -> Iterator[None]:
    """Dask walks the stack of each busy thread a hundred times a second, and this one only waits."""
    thread = threading.get_ident()
    with worker.active_threads_lock:
        key = worker.active_threads.pop(thread)
    try:
        yield
    finally:
        with worker.active_threads_lock:
            worker.active_threads[thread] = key


def run_on_dask(batch: Batch) -> Report:
    from distributed import get_worker

    worker, terms = get_worker(), batch.terms
    if not _is_as_the_drivers(terms):
        if _has_matched.get(canonical_json(terms.environment)):  # the driver counts on this worker, and must be told
            require_unchanged(terms.programs, terms.environment)
        time.sleep(SLICE_S)  # hand the batch back, without spinning until the driver has heard of this worker
        return Report()
    key, capacity = worker.get_current_task(), _capacity_mb(worker)

    def cancelled() -> bool:
        """The driver has gone, or the worker is going."""
        task = worker.state.tasks.get(key)
        return task is None or task.state == "cancelled" or worker.status.name in ("closing", "closed")

    limits = replace(terms.limits, memory_mb=min(terms.limits.memory_mb, capacity))
    with _unprofiled(worker), _ledger.reserved(limits.memory_mb, capacity):
        return Report() if cancelled() else run_here(batch.jobs, terms, limits, cancelled)


class _Ledger:
    """Trials run side by side on one worker only while their memory limits together fit in its memory."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._taken = 0

    @contextmanager
    def reserved(self, size: int, capacity: int) -> Iterator[None]:
        with self._changed:
            crowded = self._taken + size > capacity
        if crowded:
            thread_sandbox().close()  # an idle process must not sit on a board that no reservation covers
        with self._changed:
            self._changed.wait_for(lambda: self._taken + size <= capacity)
            self._taken += size
        try:
            yield
        finally:
            with self._changed:
                self._taken -= size
                self._changed.notify_all()


_ledger = _Ledger()
