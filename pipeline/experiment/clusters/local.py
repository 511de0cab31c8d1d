"""An embedded Dask cluster."""

import asyncio
import logging
import signal
import sys
import warnings
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from typing import Any

from pipeline.core.errors import InputError
from pipeline.core.plugins import Count
from pipeline.experiment.clusters.dask_pool import (
    Connection,
    DaskPool,
    in_background,
    no_worker_ttl,
    quiet_dask,
    short_logs,
)
from pipeline.experiment.clusters.monitor import SILENCE_S, Recovery
from pipeline.experiment.job import Seconds
from pipeline.experiment.worker import WorkerConfig

# The local workers, each under a Dask nanny that starts another process when its own ends.
#
# Not `LocalCluster`: that cannot be closed while it starts, waits for ever for a worker that freezes on its way up, and
# gives up a worker whose replacement takes more than 15 s to join.


_LOOK_S = 0.05
_GOODBYE_S = 3.0  # for a worker to end its trials and tidy up, before it is killed
_CLOSING_S = 15.0


class LocalWorkers:
    """Belongs to one event loop, except for `kill_all`."""

    def __init__(self) -> None:
        self._starts: dict[Any, asyncio.Future[Any]] = {}  # by nanny

    async def start(self, scheduler_address: str, count: int, host: str, wait_s: float) -> None:
        """A worker that takes longer than `wait_s` joins later, if it can."""
        from distributed import Nanny

        _shield_children_from_ctrl_c()
        for name in range(count):
            nanny = Nanny(
                scheduler_address,
                name=name,
                nthreads=1,
                memory_limit=0,
                host=host,
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
            )
            self._starts[nanny] = asyncio.ensure_future(nanny.start())
        ended, _ = await asyncio.wait(self._starts.values(), timeout=wait_s, return_when=asyncio.FIRST_EXCEPTION)
        for start in ended:
            start.result()

    def replace(self, address: str) -> None:
        for nanny in self._starts:
            if nanny.worker_address == address and _is_in_state(nanny, "running"):
                _kill(nanny)

    def kill_all(self) -> None:
        for nanny in list(self._starts):
            _kill(nanny)

    async def aclose(self) -> None:
        """A nanny waits for its worker to finish starting before it stops it. Such a one has nothing to tidy up."""
        closing = asyncio.gather(*map(self._close, self._starts), return_exceptions=True)
        clock = asyncio.get_running_loop().time
        began = clock()
        while not closing.done() and clock() < began + _CLOSING_S:
            for nanny in self._starts:
                if _is_in_state(nanny, "starting") or clock() > began + _GOODBYE_S:
                    _kill(nanny)
            await asyncio.wait([closing], timeout=_LOOK_S)

    async def _close(self, nanny: Any) -> None:
        await self._starts[nanny]  # one that fails to start closes itself
        await nanny.close()


def _is_in_state(nanny: Any, state: str) -> bool:
    return nanny.process is not None and nanny.process.status.name == state


def _kill(nanny: Any) -> None:
    """The worker's own processes end with it, unless they are stopped too. So they are woken."""
    import psutil

    with suppress(psutil.Error, AttributeError):  # the nanny may be letting go of it just now
        if (pid := nanny.pid) and nanny.process.is_alive():
            worker = psutil.Process(pid)
            family = worker.children(recursive=True)
            worker.kill()
            for member in family:
                with suppress(psutil.Error):
                    member.resume()


def _shield_children_from_ctrl_c() -> None:
    """Workers inherit this thread's mask, so Ctrl-C reaches only the driver, which then closes them in good order."""
    resource_tracker.ensure_running()  # first, since starting it clears the mask
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


_PATIENCE_S = 120
_SCHEDULER_CLOSING_S = 5.0


@dataclass(frozen=True, kw_only=True)
class Local:
    """By default one worker per core, or as many as the machine's memory has room for."""

    workers: Count | None = None
    host: str = "127.0.0.1"
    dashboard_address: str = "127.0.0.1:0"
    silence_s: Seconds = SILENCE_S

    @contextmanager
    def start(self, terms: WorkerConfig) -> Iterator[DaskPool]:
        nannies = LocalWorkers()
        with ExitStack() as stack:
            stack.enter_context(_main_script_hidden())
            stack.callback(nannies.kill_all)  # in case a second Ctrl-C cuts their closing short
            client = stack.enter_context(in_background(self._running(nannies, terms)))
            remedies = Recovery(replace=nannies.replace)
            pool = DaskPool(client, terms, _PATIENCE_S, silence_s=self.silence_s, remedies=remedies)
            yield stack.enter_context(closing(pool))

    @asynccontextmanager
    async def _running(self, nannies: LocalWorkers, terms: WorkerConfig) -> AsyncIterator[Any]:
        """Gives a client."""
        from distributed import Scheduler

        async with AsyncExitStack() as stack:
            for setting in (short_logs, no_worker_ttl, quiet_dask):
                stack.enter_context(setting())
            count = self._worker_count(terms)
            try:
                scheduler = Scheduler(host=self.host, port=0, dashboard=True, dashboard_address=self.dashboard_address)
                stack.push_async_callback(lambda: asyncio.wait_for(scheduler.close(), _SCHEDULER_CLOSING_S))
                await scheduler
                stack.push_async_callback(nannies.aclose)
                await nannies.start(scheduler.address, count, self.host, wait_s=self.silence_s)
                connection = Connection(scheduler.address)
                stack.push_async_callback(connection.aclose)
                client = await connection.open()
            except (RuntimeError, OSError, ValueError) as error:
                raise InputError(f"cannot start the local cluster: {error.__cause__ or error}") from None
            yield client

    def _worker_count(self, terms: WorkerConfig) -> int:
        from dask.system import CPU_COUNT
        from distributed.system import MEMORY_LIMIT

        room = max(1, MEMORY_LIMIT // (terms.limits.memory_mb * 2**20))
        if (self.workers or 0) > room:
            cause = (
                f"{self.workers} trials at limits.memory_mb={terms.limits.memory_mb} each could exhaust this machine"
            )
            warnings.warn(cause, stacklevel=1)
        return self.workers or min(CPU_COUNT, room)


@contextmanager
def _main_script_hidden() -> Iterator[None]:
    """`multiprocessing` runs the caller's script again in each new worker, unless it cannot tell where that is."""
    main = vars(sys.modules["__main__"])
    origin: dict[str, object] = {name: main[name] for name in ("__file__", "__spec__") if name in main}
    main |= dict.fromkeys(origin)
    try:
        yield
    finally:
        main |= origin
