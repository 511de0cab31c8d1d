"""What the driver needs of any kind of cluster."""

from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, Protocol

from pipeline.experiment.trial.job import Job
from pipeline.experiment.watch import Report
from pipeline.experiment.worker import Terms


class Pool(Protocol):
    hosts: list[dict[str, Any]]  # every machine that has had a worker

    def slots(self) -> int:
        """How many batches can run at once just now. Called often, so it is also where a pool looks after itself."""

    def submit(self, jobs: list[Job]) -> Future[Report]:
        """The report is empty if the batch was lost through no fault of its own."""


class ClusterSettings(Protocol):
    def start(self, terms: Terms) -> AbstractContextManager[Pool]: ...
