"""A Dask client as a pool: the driver's side of a `Lookout` and a `Courier`, which live on the client's event loop.

No method here waits for the network, so the driver goes on storing rows and hearing Ctrl-C whatever has frozen.
"""

import asyncio
import math
import pickle
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any

from tqdm import tqdm

from pipeline.experiment.clusters.courier import Courier
from pipeline.experiment.clusters.lookout import Lookout, Remedies
from pipeline.experiment.clusters.roster import SILENCE_S
from pipeline.experiment.trial.job import Job
from pipeline.experiment.watch import Report
from pipeline.experiment.worker import Batch, Terms

_TEND_S = 1.0
_LOOK_S = 0.02
_STRAGGLERS_S = 5.0  # for the workers that are there with the first one to be vetted too
_NO_REMEDIES = Remedies()


def short_logs() -> AbstractContextManager[Any]:
    """Dask keeps the last 1,000 messages of each connection for debugging, and ours hold whole batches."""
    import dask

    return dask.config.set({"distributed.admin.low-level-log-length": 1})


def no_worker_ttl() -> AbstractContextManager[Any]:
    """For a scheduler inside the driver, which would drop every worker on waking from five minutes' suspension."""
    import dask

    return dask.config.set({"distributed.scheduler.worker-ttl": None})


class DaskPool:
    """Waits for the first worker, and gives up after `patience_s` without a usable one.

    `tend` is called every second, on the driver's thread, with the names of the usable workers. One that has been
    silent for `silence_s` is not among them.
    """

    def __init__(
        self,
        client: Any,
        terms: Terms,
        patience_s: float = math.inf,
        tend: Callable[[set[str]], None] | None = None,
        *,
        silence_s: float = SILENCE_S,
        remedies: Remedies = _NO_REMEDIES,
    ) -> None:
        self._terms, self._tend, self._tended = terms, tend, -math.inf
        self._loop, self._courier = client.loop.asyncio_loop, Courier()
        self._lookout = Lookout(client, terms, self._courier, remedies, patience_s, silence_s)
        self.hosts = self._lookout.hosts
        self._watch = asyncio.run_coroutine_threadsafe(self._lookout.keep_watch(), self._loop)
        try:
            self._await_workers()
        except BaseException:
            self.close()
            raise

    def slots(self) -> int:
        failure = self._lookout.failure  # read first, so that the notes that led to it are shown
        while self._lookout.notes:
            _show(self._lookout.notes.popleft())
        if failure:
            raise failure
        staff = self._lookout.staff
        if self._tend and time.monotonic() > self._tended + _TEND_S:
            self._tend(set(staff.names))
            self._tended = time.monotonic()
        return staff.threads

    def submit(self, jobs: list[Job]) -> Future[Report]:
        outcome: Future[Report] = Future()
        self._loop.call_soon_threadsafe(self._courier.send, pickle.dumps(Batch(jobs, self._terms)), outcome)
        return outcome

    def close(self) -> None:
        """Stop watching. Without a way to reconnect, closing the client does that too."""
        self._watch.cancel()

    def _await_workers(self) -> None:
        while not self.slots():
            time.sleep(_LOOK_S)
        latest = time.monotonic() + _STRAGGLERS_S
        while self._lookout.is_vetting and time.monotonic() < latest:
            time.sleep(_LOOK_S)


def _show(note: str) -> None:
    """Clear of the progress bar, and each time: `warnings.warn` would drop the second loss of a scheduler."""
    with tqdm.external_write_mode(file=sys.stderr):
        warnings.warn_explicit(note, UserWarning, __file__, lineno=0, module=__name__)
