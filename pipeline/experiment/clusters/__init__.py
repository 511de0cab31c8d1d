"""Clusters: the places where batches of jobs run.

`cluster_settings` turns the `cluster` section of a config into a settings object. Its `start` method opens a `Pool`,
which is all that the driver knows about a cluster. The serial cluster is defined here. The others use Dask, and are
imported only when a config names them:

    local, remote, slurm    one module for each kind of cluster; `slurm_jobs` submits and tracks SLURM's jobs
    dask_pool               the `Pool` that those three share
    monitor                 decides which workers are usable, and handles a lost scheduler

Everything binds to loopback unless the config says otherwise.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Protocol

from pipeline.core.errors import InputError, unknown
from pipeline.core.plugins import validate_options, validate_value
from pipeline.experiment.job import Job
from pipeline.experiment.sandbox import BatchResult
from pipeline.experiment.worker import Batch, WorkerConfig, run_batch, thread_sandbox
from pipeline.records.provenance import describe_machine

_KINDS = {
    "local": "pipeline.experiment.clusters.local:Local",
    "serial": "pipeline.experiment.clusters:Serial",
    "remote": "pipeline.experiment.clusters.remote:Remote",
    "slurm": "pipeline.experiment.clusters.slurm:Slurm",
}


class Pool(Protocol):
    """The workers of a running cluster."""

    hosts: list[dict[str, Any]]  # describes every machine that has had a worker

    def slots(self) -> int:
        """Return how many batches can run at once now. It is called often, and raises if the cluster has failed."""

    def submit(self, jobs: list[Job]) -> Future[BatchResult]:
        """Start a batch. Its report is empty if it was lost with a worker or with the scheduler."""


class ClusterSettings(Protocol):
    """The validated `cluster` section of a config."""

    def start(self, config: WorkerConfig) -> AbstractContextManager[Pool]:
        """Start or join the cluster, and yield its pool once a worker is ready."""


def cluster_settings(config: Any) -> ClusterSettings:
    """Validate the `cluster` section of a config, and return the settings of the kind that it names."""
    if isinstance(config, str):
        raise InputError(f"an experiment's file cannot select a cluster; pass cluster={config} on the command line")
    options = dict(validate_value(config, dict, "cluster"))
    if options.get("kind") is None:
        raise InputError(f"cluster.kind needs a value; choose from {', '.join(_KINDS)}")
    kind = validate_value(options.pop("kind"), str, "cluster.kind")
    if kind not in _KINDS:
        raise unknown("cluster.kind", kind, _KINDS)
    settings_class = resolve_name(_KINDS[kind])
    return settings_class(**validate_options(settings_class.__init__, options, "cluster"))


@dataclass(frozen=True, kw_only=True)
class Serial:
    """Runs one trial at a time without Dask, under the same limits as any other cluster."""

    @contextmanager
    def start(self, config: WorkerConfig) -> Iterator[Pool]:
        with ThreadPoolExecutor(1) as executor:
            pool = _SerialPool(executor, config)
            try:
                yield pool
            finally:
                pool.stopping.set()
                executor.submit(lambda: thread_sandbox().close())


class _SerialPool:
    def __init__(self, executor: ThreadPoolExecutor, config: WorkerConfig) -> None:
        self._executor, self._config = executor, config
        self.stopping = threading.Event()
        self.hosts = [describe_machine()]

    def slots(self) -> int:
        return 1

    def submit(self, jobs: list[Job]) -> Future[BatchResult]:
        return self._executor.submit(run_batch, Batch(jobs, self._config), self._config.limits, self.stopping.is_set)
