"""A Dask client as a pool: the driver's side of a `ClusterMonitor` and a `BatchSubmitter`, which live on the client's event loop.

No method here waits for the network, so the driver goes on storing rows and hearing Ctrl-C whatever has frozen.
"""

import asyncio
import logging
import math
import pickle
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from random import Random
from typing import Any, TypeVar

from tqdm import tqdm

from pipeline.experiment.clusters.monitor import SILENCE_S, ClusterMonitor, Recovery, UsableWorkers
from pipeline.experiment.job import Job
from pipeline.experiment.sandbox import Report
from pipeline.experiment.worker import Batch, WorkerConfig, run_on_dask

# Takes batches to Dask's workers and brings their reports back, on the client's event loop.
#
# A batch that is lost, with a worker or with the scheduler, comes back as an empty report. To `dispatch` that is a batch
# that got to none of its jobs, so they go out again and none of them is blamed.
#
# Invariant: a batch has one outcome. Recalling it ends the one task that could fetch its report, so whatever a thawed
# worker makes of it later is never read. That is why no row can be doubled.


_CHOICES = 8  # workers that a batch names when some must be avoided; the scheduler takes the least busy
_MAX_FETCHES = 32  # at once, since each takes a connection
_RETRY_S = 0.5


def run_packed(batch: bytes) -> Report:
    """A batch travels as bytes, which spares the scheduler unpickling its jobs and pickling them again."""
    return run_on_dask(pickle.loads(batch))


def waiting_keys(dask_worker: Any) -> list[Any]:
    """Runs on a worker, and gives the keys of the tasks that it holds and has not started."""
    return [task.key for task in dask_worker.state.ready]


class BatchSubmitter:
    """Holds batches back for as long as it has no client or no staff."""

    def __init__(self) -> None:
        self._client: Any = None
        self._staff = UsableWorkers()
        self._may_send = asyncio.Event()
        self._fetches = asyncio.Semaphore(_MAX_FETCHES)
        self._errands: set[asyncio.Task[Report]] = set()
        self._sent: dict[str, asyncio.Task[Any]] = {}  # by Dask's key
        self._finished: set[str] = set()  # those of them whose reports are still on their workers
        self._random = Random()

    def direct(self, client: Any, staff: UsableWorkers) -> None:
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


_TEND_S = 1.0
_LOOK_S = 0.02
_STRAGGLERS_S = 5.0  # for the workers that are there with the first one to be vetted too
_NO_REMEDIES = Recovery()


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
        terms: WorkerConfig,
        patience_s: float = math.inf,
        tend: Callable[[set[str]], None] | None = None,
        *,
        silence_s: float = SILENCE_S,
        remedies: Recovery = _NO_REMEDIES,
    ) -> None:
        self._terms, self._tend, self._tended = terms, tend, -math.inf
        self._loop, self._courier = client.loop.asyncio_loop, BatchSubmitter()
        self._lookout = ClusterMonitor(client, terms, self._courier, remedies, patience_s, silence_s)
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


# An event loop on a thread of its own, for as long as a cluster is open.
#
# Only the main thread hears Ctrl-C, and Dask's start-up does not survive an exception at an arbitrary line. So all of it,
# imports included, happens on this loop while the main thread merely waits. An interrupt then reaches the start-up as a
# cancellation, at an `await`, and it unwinds in good order.


T = TypeVar("T")

_WAKE_S = 0.1  # a signal that the kernel hands to another thread does not end the main thread's wait
_LOOP_END_S = 2.0  # for what Dask has left on the loop, such as a look-up of a name that cannot be cancelled


@contextmanager
def in_background(context: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """Enters `context` on a new loop. It is left by cancellation, and the time that this takes is its own to bound."""
    entered: Future[T] = Future()
    leave: Future[None] = Future()
    left = threading.Event()

    async def hold() -> None:
        async with context as value:
            entered.set_result(value)
            await asyncio.Event().wait()

    async def hold_until_told() -> None:
        holding = asyncio.create_task(hold())
        try:
            await asyncio.wait([holding, asyncio.wrap_future(leave)], return_when=asyncio.FIRST_COMPLETED)
            holding.cancel()
            await holding
        except (Exception, asyncio.CancelledError) as error:
            if not entered.done():
                entered.set_exception(error)
        finally:
            left.set()

    thread = threading.Thread(target=lambda: asyncio.run(hold_until_told()), name="cluster", daemon=True)
    try:
        thread.start()
        while not entered.done():
            wait([entered], _WAKE_S)
        yield entered.result()
    finally:
        leave.set_result(None)
        if thread.is_alive():
            left.wait()
            thread.join(_LOOP_END_S)


# A Dask client that can be replaced, and that never waits long for a scheduler to say goodbye.


_GOODBYE_S = 2.0
_LOGGERS = "distributed", "tornado", "asyncio", "bokeh"


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Dask logs a traceback for each broken connection. The pool says what matters in a line."""
    from distributed.utils import silence_logging_cmgr

    with silence_logging_cmgr(logging.CRITICAL), ExitStack() as stack:
        for logger in map(logging.getLogger, _LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


class Connection:
    """Belongs to one event loop. `options` are those of `distributed.Client`."""

    def __init__(self, address: str, **options: Any) -> None:
        self._address, self._options = address, options
        self.client: Any = None

    async def open(self) -> Any:
        """A new client in place of the last. It has a new id, so the scheduler cannot take one for the other."""
        from distributed import Client

        await self.aclose()
        self.client = Client(self._address, asynchronous=True, set_as_default=False, **self._options)
        return await self.client

    async def aclose(self) -> None:
        client = self.client
        if client is None:
            return
        stream = client.scheduler_comm
        with suppress(Exception):
            await asyncio.wait_for(client.close(), _GOODBYE_S)
        if stream is not None:
            stream.abort()
        await client.rpc.close()
        client.status, self.client = "closed", None  # or it tries again when it is collected
