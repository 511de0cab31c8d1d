"""The pool that every Dask cluster uses, and the code that starts a scheduler and connects to one.

Two threads are involved. The driver's thread calls `DaskPool`, whose methods never wait for the network. So the driver
keeps storing rows and responding to Ctrl-C whatever has frozen. Everything that talks to Dask runs on the client's
event loop, in a background thread: the `BatchSubmitter` here, and the `ClusterMonitor`.

A batch that is lost with a worker or with the scheduler comes back as an empty report. To `dispatch`, that is a batch
that started none of its jobs, so they are sent again and none of them is blamed.

Invariant: a batch has exactly one outcome. Recalling a batch cancels the only task that could fetch its report, so a
report that a frozen worker produces later is never read. That is why no row can be stored twice.
"""

import asyncio
import logging
import math
import pickle
import sys
import threading
import time
import warnings
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, ExitStack, aclosing, asynccontextmanager, contextmanager, suppress
from functools import partial
from random import Random
from typing import Any, TypeVar

from tqdm import tqdm

from pipeline.core.errors import InputError
from pipeline.experiment.clusters.monitor import SILENCE_S, ClusterMonitor, Recovery, UsableWorkers
from pipeline.experiment.job import Job
from pipeline.experiment.sandbox import BatchResult
from pipeline.experiment.worker import Batch, WorkerConfig, queued_keys, run_on_dask, slice_seconds

T = TypeVar("T")

# For the workers that we start ourselves. By default each wakes 150 times a second to collect data for the dashboard.
WORKER_VARIABLES = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
}
_SCHEDULER_CONFIG = {
    # With a time to live, the scheduler would drop every worker when the driver wakes from five minutes' suspension.
    "distributed.scheduler.worker-ttl": None,
    # These two only feed the dashboard, and at their defaults they take time from trials that share the machine.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
}

_NO_RECOVERY = Recovery()
_CALLBACK_INTERVAL_S = 1.0
_STARTUP_POLL_S = 0.02
_WORKER_CHECKS_S = 5.0  # once one worker is usable, how long to wait for the checks of the others that have joined
_PREFERRED_WORKERS = 8  # how many a batch names when some workers must be avoided; the scheduler takes the least busy
_MAX_FETCHES = 32  # at once, since each takes a connection
_RETRY_S = 0.5
_SIGNAL_POLL_S = 0.1  # a signal that the kernel delivers to another thread does not end the main thread's wait
_LOOP_CLOSE_S = 2.0  # for what Dask has left on the loop, such as a DNS lookup that cannot be cancelled
_CLIENT_CLOSE_S = 2.0
_SCHEDULER_CLOSE_S = 5.0
_LOGGERS = "distributed", "tornado", "asyncio", "bokeh"


class DaskPool:
    """A Dask client as a `Pool`. The constructor waits for the first usable worker.

    The pool fails after `patience_s` without a usable worker. A worker is not usable once it has been silent for
    `silence_s`. `on_workers` is called every second, on the driver's thread, with the names of the usable workers.
    """

    def __init__(
        self,
        client: Any,
        config: WorkerConfig,
        patience_s: float = math.inf,
        on_workers: Callable[[set[str]], None] | None = None,
        *,
        silence_s: float = SILENCE_S,
        recovery: Recovery = _NO_RECOVERY,
    ) -> None:
        self._config, self._on_workers, self._last_callback = config, on_workers, -math.inf
        self._loop, self._submitter = client.loop.asyncio_loop, BatchSubmitter()
        self._monitor = ClusterMonitor(client, config, self._submitter, recovery, patience_s, silence_s)
        self.hosts = self._monitor.hosts
        self._monitoring = asyncio.run_coroutine_threadsafe(self._monitor.run(), self._loop)
        try:
            self._wait_for_workers()
        except BaseException:
            self.close()
            raise

    def slots(self) -> int:
        failure = self._monitor.failure  # read first, so that the notes that led to it are shown
        while self._monitor.notes:
            _show_note(self._monitor.notes.popleft())
        if failure:
            raise failure
        usable = self._monitor.usable
        if self._on_workers and time.monotonic() > self._last_callback + _CALLBACK_INTERVAL_S:
            self._on_workers(set(usable.names))
            self._last_callback = time.monotonic()
        return usable.threads

    def submit(self, jobs: list[Job]) -> Future[BatchResult]:
        batch = Batch(jobs, self._config, slice_seconds(self._monitor.usable.threads))
        outcome: Future[BatchResult] = Future()
        self._loop.call_soon_threadsafe(self._submitter.submit, pickle.dumps(batch), outcome)
        return outcome

    def close(self) -> None:
        """Stop monitoring the cluster. The client stays open."""
        self._monitoring.cancel()

    def _wait_for_workers(self) -> None:
        while not self.slots():
            time.sleep(_STARTUP_POLL_S)
        deadline = time.monotonic() + _WORKER_CHECKS_S
        while self._monitor.is_checking_workers and time.monotonic() < deadline:
            time.sleep(_STARTUP_POLL_S)


def _show_note(note: str) -> None:
    """Warn without disturbing the progress bar. `warnings.warn` would drop a note that is repeated."""
    with tqdm.external_write_mode(file=sys.stderr):
        warnings.warn_explicit(note, UserWarning, __file__, lineno=0, module=__name__)


class BatchSubmitter:
    """Sends batches to the workers and fetches their reports. It holds batches back while no worker is usable."""

    def __init__(self) -> None:
        self._client: Any = None
        self._usable = UsableWorkers()
        self._has_workers = asyncio.Event()
        self._fetches = asyncio.Semaphore(_MAX_FETCHES)
        self._tasks: set[asyncio.Task[BatchResult]] = set()  # one for each batch; asyncio keeps only weak references
        self._sent: dict[str, asyncio.Task[Any]] = {}  # those whose batch Dask has, by Dask's key
        self._unfetched: set[str] = set()  # the keys of finished batches whose reports are still on their workers
        self._random = Random()

    def set_workers(self, client: Any, usable: UsableWorkers) -> None:
        self._client, self._usable = client, usable
        if usable.threads:
            self._has_workers.set()
        else:
            self._has_workers.clear()

    def submit(self, batch: bytes, outcome: Future[BatchResult]) -> None:
        task = asyncio.create_task(self._run(batch))
        self._tasks.add(task)
        task.add_done_callback(partial(self._set_outcome, outcome))

    def recall_all(self) -> None:
        self._recall(list(self._sent))

    async def recall_from(self, workers: Sequence[str]) -> None:
        scheduler = self._client.scheduler
        keys = [key for held in (await scheduler.processing(workers=workers)).values() for key in held]
        if self._unfetched:
            holders = await scheduler.who_has(keys=list(self._unfetched))
            keys += [key for key, addresses in holders.items() if not set(addresses).isdisjoint(workers)]
        self._recall(keys)

    async def recall_queued(self, worker: str) -> None:
        self._recall((await self._client.run(queued_keys, workers=[worker]))[worker])

    def _recall(self, keys: Sequence[Any]) -> None:
        for key in self._sent.keys() & keys:  # any other keys belong to other clients
            self._sent[key].cancel()

    def _set_outcome(self, outcome: Future[BatchResult], task: asyncio.Task[BatchResult]) -> None:
        self._tasks.remove(task)
        if task.cancelled():
            outcome.set_result(BatchResult())
        elif error := task.exception():
            outcome.set_exception(error)
        else:
            outcome.set_result(task.result())

    async def _run(self, batch: bytes) -> BatchResult:
        while not self._usable.threads:
            await self._has_workers.wait()
        client, task = self._client, asyncio.current_task()
        assert task is not None
        if client.status != "running":
            return await _lost_batch()
        future = client.submit(run_on_dask, batch, pure=False, **self._placement())
        self._sent[future.key] = task
        try:
            if error := await future.exception():
                raise error
            if future.cancelled():  # the connection broke, or somebody restarted the cluster
                return await _lost_batch()
            self._unfetched.add(future.key)
            return await self._fetch(client, future.key)
        finally:
            del self._sent[future.key]
            self._unfetched.discard(future.key)
            future.release()

    def _placement(self) -> dict[str, Any]:
        """Return the options of `Client.submit` that steer a batch to the usable workers.

        They state only a preference, or the batch would wait for ever if those workers left. So a batch can still reach
        a refused worker, which hands it back, or a silent one, from which it is recalled.
        """
        if self._usable.includes_all:
            return {}
        addresses = self._usable.addresses
        preferred = self._random.sample(addresses, min(_PREFERRED_WORKERS, len(addresses)))
        return {"workers": preferred, "allow_other_workers": True}

    async def _fetch(self, client: Any, key: str) -> BatchResult:
        """Fetch one report. `Future.result` pools its requests, so one frozen worker would hold up all the reports."""
        try:
            async with self._fetches:
                reply = await client.scheduler.gather(keys=[key]) if client.status == "running" else None
        except OSError:
            reply = None
        return reply["data"][key] if reply and reply["status"] == "OK" else await _lost_batch()


async def _lost_batch() -> BatchResult:
    await asyncio.sleep(_RETRY_S)  # avoids a busy loop until the monitor has noticed the cause
    return BatchResult()


# Starting a scheduler, and connecting to one.


@contextmanager
def in_background(context: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """Enter an asynchronous context on a new event loop in a background thread, and yield its value.

    Only the main thread receives Ctrl-C, and Dask's start-up does not survive an exception at an arbitrary line. So the
    whole start-up, imports included, runs on this loop while the main thread waits. An interrupt then arrives as a
    cancellation at an `await`, and unwinds cleanly. The context must itself limit how long its clean-up takes.
    """
    entered: Future[T] = Future()
    exit_requested: Future[None] = Future()
    exited = threading.Event()

    async def hold_open() -> None:
        async with context as value:
            entered.set_result(value)
            await asyncio.Event().wait()

    async def run_until_exit() -> None:
        task = asyncio.create_task(hold_open())
        try:
            await asyncio.wait([task, asyncio.wrap_future(exit_requested)], return_when=asyncio.FIRST_COMPLETED)
            task.cancel()
            await task
        except (Exception, asyncio.CancelledError) as error:
            if not entered.done():
                entered.set_exception(error)
        finally:
            exited.set()

    thread = threading.Thread(target=lambda: asyncio.run(run_until_exit()), name="cluster", daemon=True)
    try:
        thread.start()
        while not entered.done():
            wait([entered], _SIGNAL_POLL_S)
        yield entered.result()
    finally:
        exit_requested.set_result(None)
        if thread.is_alive():
            exited.wait()
            thread.join(_LOOP_CLOSE_S)


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Turn off Dask's logging, which prints a traceback for each broken connection. The monitor reports those."""
    import dask
    from distributed.utils import silence_logging_cmgr

    with ExitStack() as stack:
        # Dask also keeps the last 1,000 messages of each connection for debugging, and ours hold whole batches.
        stack.enter_context(dask.config.set({"distributed.admin.low-level-log-length": 1}))
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        for logger in map(logging.getLogger, _LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


@contextmanager
def startup_errors(what: str) -> Iterator[None]:
    """Turn Dask's failure to start something into an `InputError` that says "cannot start `what`"."""
    try:
        yield
    except (RuntimeError, OSError, ValueError) as error:
        raise InputError(f"cannot start {what}: {error.__cause__ or error}") from None


@asynccontextmanager
async def embedded_scheduler(**options: Any) -> AsyncIterator[Any]:
    """Run a `distributed.Scheduler` with these options in this process, on a free port. Yield a client of it."""
    import dask
    from distributed import Scheduler

    with quiet_dask(), dask.config.set(_SCHEDULER_CONFIG):
        scheduler = Scheduler(port=0, dashboard=True, **options)
        try:
            await scheduler
            async with aclosing(Connection(scheduler.address, security=options.get("security"))) as connection:
                yield await connection.open()
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(scheduler.close(), _SCHEDULER_CLOSE_S)


class Connection:
    """A Dask client that can be replaced by a new one, and that closes promptly even if the scheduler is frozen.

    It belongs to one event loop. `options` are those of `distributed.Client`.
    """

    def __init__(self, address: str, **options: Any) -> None:
        self._address, self._options = address, options
        self.client: Any = None

    async def open(self) -> Any:
        """Return a new client in place of the last one. It has a new id, so the scheduler cannot confuse the two."""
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
            await asyncio.wait_for(client.close(), _CLIENT_CLOSE_S)
        if stream is not None:
            stream.abort()
        await client.rpc.close()
        client.status, self.client = "closed", None  # otherwise it tries to close again when it is garbage collected
