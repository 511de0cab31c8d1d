"""The code that runs on a worker.

`run_batch` works on a batch for one time slice, in the sandbox of the current thread. A serial run calls it directly.
On a Dask worker, `run_on_dask` first checks that the worker has the same code and libraries as the driver, and
reserves the trial's memory limit out of the worker's memory.
"""

import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pipeline.core.errors import InputError
from pipeline.experiment.job import Job, Limits, ProofSettings
from pipeline.experiment.sandbox import BatchResult, Sandbox, guard_programs, require_unchanged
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
from pipeline.solving.backends.command import NamedFile, digests_of
from pipeline.solving.play import PLAYERS

SLICE_S = 1.0  # a batch reports back after this long, which bounds the finished work that a fault can lose
_MAX_SLICE_S = 5.0
_SLICES_PER_S = 40  # over the whole cluster

_thread_state = threading.local()


@dataclass(frozen=True)
class WorkerConfig:
    """What every worker needs to know about a run.

    `environment` is the driver's. It covers the generators, backends, programs, layouts and players that are named
    here.
    """

    limits: Limits
    generators: list[str]
    backends: list[str]
    environment: Environment
    proofs: ProofSettings | None = None
    pin_cores: bool = False
    programs: Sequence[NamedFile] = ()
    layouts: Sequence[str] = ()
    players: Sequence[str] = ()


class Batch(NamedTuple):
    """Jobs for one worker thread, which reports back after about `slice_s` seconds even if some are left."""

    jobs: list[Job]
    config: WorkerConfig
    slice_s: float = SLICE_S


def slice_seconds(slots: int) -> float:
    """Return the time slice for a cluster that runs `slots` batches at once.

    Each batch costs the driver and the scheduler several milliseconds of CPU, however little it holds. A large cluster
    therefore gets longer slices, so that it reports no more often than they can handle.

    >>> [slice_seconds(slots) for slots in (1, 40, 100, 1000)]
    [1.0, 1.0, 2.5, 5.0]
    """
    return min(max(SLICE_S, slots / _SLICES_PER_S), _MAX_SLICE_S)


def environment(
    generators: list[str],
    backends: list[str],
    programs: Sequence[NamedFile] = (),
    layouts: Sequence[str] = (),
    players: Sequence[str] = (),
) -> Environment:
    """Return this machine's versions and digests of sweeplab, its libraries, and the given plugins and programs."""
    found = core_environment() | plugin_environment(GENERATORS, generators) | plugin_environment(BACKENDS, backends)
    found |= plugin_environment(LAYOUTS, layouts) | plugin_environment(PLAYERS, players)
    for name in BACKENDS.external().keys() & set(backends):  # the built-in backends' libraries are part of the core
        try:
            detail = version_of(name)
        except InputError as error:
            detail = str(error)
        if detail:
            found[f"backend {name}"] += f" ({detail})"
    return found | digests_of(programs)


def thread_sandbox() -> Sandbox:
    """Return the current thread's sandbox, which is created on first use."""
    if not hasattr(_thread_state, "sandbox"):
        _thread_state.sandbox = Sandbox()
    return _thread_state.sandbox


def run_batch(batch: Batch, limits: Limits, cancelled: Callable[[], bool]) -> BatchResult:
    """Work on a batch for one time slice, under `limits`, in the current thread's sandbox."""
    config = batch.config
    with guard_programs(config.programs, config.environment):
        result = thread_sandbox().run(batch.jobs, limits, batch.slice_s, cancelled, config.pin_cores)
    _require_same_environment(config)  # a new trial process may have loaded an edited plugin
    return result


def _differences(config: WorkerConfig) -> list[str]:
    here = environment(config.generators, config.backends, config.programs, config.layouts, config.players)
    return environment_differences(config.environment, here)


def _require_same_environment(config: WorkerConfig) -> None:
    require_unchanged(config.programs, config.environment)
    if found := _differences(config):
        raise InputError(f"a plugin changed during the run ({found[0]}). Run the command again to use the new version")


# Everything below runs on Dask workers only. Dask fills in any parameter that is named `dask_worker`.


def describe_worker(config: WorkerConfig, dask_worker: Any) -> dict[str, Any]:
    """Return what the driver needs in order to accept or refuse this worker."""
    return {
        "machine": describe_machine(),
        "memory_mb": _capacity_mb(dask_worker),
        "differences": _environment_check.report_differences(config),
    }


def queued_keys(dask_worker: Any) -> list[Any]:
    """Return the keys of the tasks that this worker holds and has not started."""
    return [task.key for task in dask_worker.state.ready]


def run_on_dask(pickled_batch: bytes) -> BatchResult:
    """Run a batch as a Dask task.

    The batch travels as bytes, so that the scheduler does not have to unpickle its jobs and pickle them again.
    """
    from distributed import get_worker

    batch: Batch = pickle.loads(pickled_batch)
    worker, config = get_worker(), batch.config
    if not _environment_check.matches(config):
        if _environment_check.was_accepted(config):  # the driver relies on this worker, so it must get an error
            _require_same_environment(config)
        time.sleep(SLICE_S)  # avoids a busy loop until the driver has checked this worker and refused it
        return BatchResult()
    key, capacity_mb = worker.get_current_task(), _capacity_mb(worker)

    def cancelled() -> bool:
        """Return whether the driver has gone or recalled the batch, or the worker is closing."""
        task = worker.state.tasks.get(key)
        return task is None or task.state == "cancelled" or worker.status.name in ("closing", "closed")

    limits = replace(config.limits, memory_mb=min(config.limits.memory_mb, capacity_mb))
    with _hide_from_profiler(worker), _memory_budget.reserve(limits.memory_mb, capacity_mb):
        return BatchResult() if cancelled() else run_batch(batch, limits, cancelled)


def _capacity_mb(worker: Any) -> int:
    return (worker.memory_manager.memory_limit or 2**60) // 2**20


@contextmanager
def _hide_from_profiler(worker: Any) -> Iterator[None]:
    """Stop Dask from sampling this thread's stack a hundred times a second. The thread only waits for its sandbox."""
    thread = threading.get_ident()
    with worker.active_threads_lock:
        key = worker.active_threads.pop(thread)
    try:
        yield
    finally:
        with worker.active_threads_lock:
            worker.active_threads[thread] = key


class _EnvironmentCheck:
    """Compares this worker's environment with a driver's. A worker of a shared cluster may serve several drivers."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Both are keyed by the driver's environment, as canonical JSON.
        self._accepted: dict[str, bool] = {}
        self._matches_until: dict[str, float] = {}

    def report_differences(self, config: WorkerConfig) -> list[str]:
        """Return the differences for the driver, and remember whether they let it accept this worker."""
        found = _differences(config)
        self._accepted[canonical_json(config.environment)] = not found
        return found

    def was_accepted(self, config: WorkerConfig) -> bool:
        return self._accepted.get(canonical_json(config.environment), False)

    def matches(self, config: WorkerConfig) -> bool:
        """Return whether the environments are equal. A match is cached briefly, as reading plugins' code is slow."""
        key = canonical_json(config.environment)
        with self._lock:
            if time.monotonic() > self._matches_until.get(key, 0):
                self._matches_until.clear()
                if _differences(config):
                    return False
                self._matches_until[key] = time.monotonic() + SLICE_S
        return True


class _MemoryBudget:
    """Lets trials run side by side on one worker only while their memory limits together fit in its memory."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._reserved_mb = 0

    @contextmanager
    def reserve(self, size_mb: int, capacity_mb: int) -> Iterator[None]:
        with self._changed:
            must_wait = self._reserved_mb + size_mb > capacity_mb
        if must_wait:
            thread_sandbox().close()  # its idle process may hold a large board, which no reservation would cover
        with self._changed:
            self._changed.wait_for(lambda: self._reserved_mb + size_mb <= capacity_mb)
            self._reserved_mb += size_mb
        try:
            yield
        finally:
            with self._changed:
                self._reserved_mb -= size_mb
                self._changed.notify_all()


_environment_check = _EnvironmentCheck()
_memory_budget = _MemoryBudget()
