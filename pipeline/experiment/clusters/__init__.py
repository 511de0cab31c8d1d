"""Where batches run. Everything binds to loopback unless the config says otherwise."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from pipeline.core.errors import unknown
from pipeline.core.plugins import validate_options, validate_value
from pipeline.experiment.clusters.local import Local
from pipeline.experiment.clusters.remote import Remote
from pipeline.experiment.clusters.slurm import Slurm
from pipeline.experiment.job import Job
from pipeline.experiment.sandbox import Report
from pipeline.experiment.worker import WorkerConfig, run_here, thread_sandbox
from pipeline.records.provenance import describe_machine

# What the driver needs of any kind of cluster.


class Pool(Protocol):
    hosts: list[dict[str, Any]]  # every machine that has had a worker

    def slots(self) -> int:
        """How many batches can run at once just now. Called often, so it is also where a pool looks after itself."""

    def submit(self, jobs: list[Job]) -> Future[Report]:
        """The report is empty if the batch was lost through no fault of its own."""


class ClusterSettings(Protocol):
    def start(self, terms: WorkerConfig) -> AbstractContextManager[Pool]: ...


# No Dask: one trial at a time, under the same limits.


@dataclass(frozen=True, kw_only=True)
class Serial:
    @contextmanager
    def start(self, terms: WorkerConfig) -> Iterator[Pool]:
        with ThreadPoolExecutor(1) as executor:
            pool = _SerialPool(executor, terms)
            try:
                yield pool
            finally:
                pool.stopping.set()
                executor.submit(lambda: thread_sandbox().close())


class _SerialPool:
    def __init__(self, executor: ThreadPoolExecutor, terms: WorkerConfig) -> None:
        self._executor, self._terms = executor, terms
        self.stopping = threading.Event()
        self.hosts = [describe_machine()]

    def slots(self) -> int:
        return 1

    def submit(self, jobs: list[Job]) -> Future[Report]:
        return self._executor.submit(run_here, jobs, self._terms, self._terms.limits, self.stopping.is_set)


# The kinds of cluster by name.


_KINDS: dict[str, Any] = {"local": Local, "serial": Serial, "remote": Remote, "slurm": Slurm}


def cluster_settings(config: Any) -> ClusterSettings:
    options = dict(validate_value(config, dict, "cluster"))
    kind = validate_value(options.pop("kind", None), str, "cluster.kind")
    if kind not in _KINDS:
        raise unknown("cluster.kind", kind, _KINDS)
    return _KINDS[kind](**validate_options(_KINDS[kind].__init__, options, "cluster"))
