"""Where batches run. Everything binds to loopback unless the config says otherwise."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from pipeline.experiment.trial.job import Limits
from pipeline.experiment.worker import Batch, run_here, run_on_dask, thread_sandbox
from pipeline.model.errors import unknown
from pipeline.model.plugins import Count, checked_options, checked_value
from pipeline.records.provenance import machine


class Pool(Protocol):
    def slots(self) -> int:
        """How many batches can run at once just now."""

    def submit(self, batch: Batch) -> Any:
        """A future of the batch's `Report`."""

    def hosts(self) -> list[dict[str, Any]]: ...


class ClusterSettings(Protocol):
    def start(self, limits: Limits) -> AbstractContextManager[Pool]: ...


@dataclass(frozen=True, kw_only=True)
class Serial:
    """No Dask: one trial at a time, under the same limits."""

    @contextmanager
    def start(self, limits: Limits) -> Iterator[Pool]:
        with ThreadPoolExecutor(1) as executor:
            pool = _SerialPool(executor)
            try:
                yield pool
            finally:
                pool.stopping.set()
                executor.submit(lambda: thread_sandbox().close())


class _SerialPool:
    def __init__(self, executor: ThreadPoolExecutor) -> None:
        self._executor = executor
        self.stopping = threading.Event()

    def slots(self) -> int:
        return 1

    def submit(self, batch: Batch) -> Any:
        return self._executor.submit(run_here, batch, self.stopping.is_set)

    def hosts(self) -> list[dict[str, Any]]:
        return [machine()]


@dataclass(frozen=True, kw_only=True)
class Local:
    """Workers on this machine: by default one per core, or as many as its memory has room for."""

    workers: Count | None = None
    host: str = "127.0.0.1"
    dashboard_address: str = "127.0.0.1:0"

    @contextmanager
    def start(self, limits: Limits) -> Iterator[Pool]:
        from dask.system import CPU_COUNT
        from distributed import Client, LocalCluster
        from distributed.system import MEMORY_LIMIT

        workers = self.workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // (limits.memory_mb * 2**20)))
        with (
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host=self.host,
                scheduler_port=0,
                dashboard_address=self.dashboard_address,
                worker_dashboard_address="127.0.0.1:0",
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            ) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield _DaskPool(client)


class _DaskPool:
    def __init__(self, client: Any) -> None:
        self._client = client

    def slots(self) -> int:
        return sum(self._client.nthreads().values())

    def submit(self, batch: Batch) -> Any:
        return self._client.submit(run_on_dask, batch, pure=False)

    def hosts(self) -> list[dict[str, Any]]:
        return [machine()]


_KINDS: dict[str, Any] = {"local": Local, "serial": Serial}


def cluster_settings(config: Any) -> ClusterSettings:
    options = dict(checked_value(config, dict, "cluster"))
    kind = options.pop("kind", None)
    if kind not in _KINDS:
        raise unknown("cluster.kind", kind, _KINDS)
    return _KINDS[kind](**checked_options(_KINDS[kind].__init__, options, "cluster"))
