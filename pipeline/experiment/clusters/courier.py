"""Takes batches to Dask's workers and brings their reports back, on the client's event loop.

A batch that is lost, with a worker or with the scheduler, comes back as an empty report. To `dispatch` that is a batch
that got to none of its jobs, so they go out again and none of them is blamed.

Invariant: a batch has one outcome. Recalling it ends the one task that could fetch its report, so whatever a thawed
worker makes of it later is never read. That is why no row can be doubled.
"""

import asyncio
import pickle
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from random import Random
from typing import Any

from pipeline.experiment.clusters.roster import Staff
from pipeline.experiment.watch import Report
from pipeline.experiment.worker import run_on_dask

_CHOICES = 8  # workers that a batch names when some must be avoided; the scheduler takes the least busy
_MAX_FETCHES = 32  # at once, since each takes a connection
_RETRY_S = 0.5


def run_packed(batch: bytes) -> Report:
    """A batch travels as bytes, which spares the scheduler unpickling its jobs and pickling them again."""
    return run_on_dask(pickle.loads(batch))


def waiting_keys(dask_worker: Any) -> list[Any]:
    """Runs on a worker, and gives the keys of the tasks that it holds and has not started."""
    return [task.key for task in dask_worker.state.ready]


class Courier:
    """Holds batches back for as long as it has no client or no staff."""

    def __init__(self) -> None:
        self._client: Any = None
        self._staff = Staff()
        self._may_send = asyncio.Event()
        self._fetches = asyncio.Semaphore(_MAX_FETCHES)
        self._errands: set[asyncio.Task[Report]] = set()
        self._sent: dict[str, asyncio.Task[Any]] = {}  # by Dask's key
        self._finished: set[str] = set()  # those of them whose reports are still on their workers
        self._random = Random()

    def direct(self, client: Any, staff: Staff) -> None:
        self._client, self._staff = client, staff
        if staff.threads:
            self._may_send.set()
        else:
            self._may_send.clear()

    def send(self, batch: bytes, outcome: Future[Report]) -> None:
        errand = asyncio.create_task(self._carry(batch))
        self._errands.add(errand)
        errand.add_done_callback(partial(self._settle, outcome))

    def recall_all(self) -> None:
        for errand in self._sent.values():
            errand.cancel()

    async def recall_from(self, workers: Sequence[str]) -> None:
        """What these workers are running, have queued, or have finished and not handed over."""
        scheduler = self._client.scheduler
        keys = [key for held in (await scheduler.processing(workers=workers)).values() for key in held]
        if self._finished:
            holders = await scheduler.who_has(keys=list(self._finished))
            keys += [key for key, addresses in holders.items() if not set(addresses).isdisjoint(workers)]
        self._recall(keys)

    async def recall_waiting(self, worker: str) -> None:
        """What a paused worker has queued. It still finishes the batches that it has started, and hands them over."""
        self._recall((await self._client.run(waiting_keys, workers=[worker]))[worker])

    def _recall(self, keys: Sequence[Any]) -> None:
        for key in self._sent.keys() & keys:  # the others are other people's
            self._sent[key].cancel()

    def _settle(self, outcome: Future[Report], errand: asyncio.Task[Report]) -> None:
        self._errands.remove(errand)
        if errand.cancelled():
            outcome.set_result(Report())
        elif error := errand.exception():
            outcome.set_exception(error)
        else:
            outcome.set_result(errand.result())

    async def _carry(self, batch: bytes) -> Report:
        while not self._staff.threads:
            await self._may_send.wait()
        client, errand = self._client, asyncio.current_task()
        assert errand is not None
        if client.status != "running":
            return await _lost()
        future = client.submit(run_packed, batch, pure=False, **self._preference())
        self._sent[future.key] = errand
        try:
            if error := await future.exception():
                raise error
            if future.cancelled():  # the connection broke, or somebody restarted the cluster
                return await _lost()
            self._finished.add(future.key)
            return await self._fetch(client, future.key)
        finally:
            del self._sent[future.key]
            self._finished.discard(future.key)
            future.release()

    def _preference(self) -> dict[str, Any]:
        """Only a preference, or a batch would wait for ever once those workers had gone.

        So one can still reach a worker that is refused, which hands it back, or silent, from which it is recalled.
        """
        if self._staff.is_everyone:
            return {}
        addresses = self._staff.addresses
        return {"workers": self._random.sample(addresses, min(_CHOICES, len(addresses))), "allow_other_workers": True}

    async def _fetch(self, client: Any, key: str) -> Report:
        """Not by `future.result`, which pools its requests, so that one frozen worker holds up the others' reports."""
        try:
            async with self._fetches:
                reply = await client.scheduler.gather(keys=[key]) if client.status == "running" else None
        except OSError:
            reply = None
        return reply["data"][key] if reply and reply["status"] == "OK" else await _lost()


async def _lost() -> Report:
    await asyncio.sleep(_RETRY_S)  # so as not to spin until the lookout has seen the cause
    return Report()
