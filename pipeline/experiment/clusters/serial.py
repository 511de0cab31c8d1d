"""No Dask: one trial at a time, under the same limits."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from pipeline.experiment.clusters.pool import Pool
from pipeline.experiment.trial.job import Job
from pipeline.experiment.watch import Report
from pipeline.experiment.worker import Terms, run_here, thread_sandbox
from pipeline.records.provenance import describe_machine


@dataclass(frozen=True, kw_only=True)
class Serial:
    @contextmanager
    def start(self, terms: Terms) -> Iterator[Pool]:
        with ThreadPoolExecutor(1) as executor:
            pool = _SerialPool(executor, terms)
            try:
                yield pool
            finally:
                pool.stopping.set()
                executor.submit(lambda: thread_sandbox().close())


class _SerialPool:
    def __init__(self, executor: ThreadPoolExecutor, terms: Terms) -> None:
        self._executor, self._terms = executor, terms
        self.stopping = threading.Event()
        self.hosts = [describe_machine()]

    def slots(self) -> int:
        return 1

    def submit(self, jobs: list[Job]) -> Future[Report]:
        return self._executor.submit(run_here, jobs, self._terms, self._terms.limits, self.stopping.is_set)
