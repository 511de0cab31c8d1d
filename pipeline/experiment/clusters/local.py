"""`cluster=local`: a Dask scheduler inside the driver, and one worker process for each core.

Dask's `LocalCluster` is not used. It cannot be closed while it starts, it waits for ever for a worker that freezes
while starting, and it gives up on a worker whose replacement takes more than 15 s to join.
"""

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

from pipeline.core.plugins import Count
from pipeline.experiment.clusters.dask_pool import (
    WORKER_VARIABLES,
    DaskPool,
    embedded_scheduler,
    in_background,
    startup_errors,
)
from pipeline.experiment.clusters.monitor import SILENCE_S, Recovery
from pipeline.experiment.job import Seconds
from pipeline.experiment.worker import WorkerConfig

_PATIENCE_S = 120
_CLOSE_POLL_S = 0.05
_GRACE_S = 3.0  # for a worker to end its trials and clean up, before it is killed
_CLOSE_S = 15.0


@dataclass(frozen=True, kw_only=True)
class Local:
    """The settings of a local cluster. By default it has one worker per core, or as many as fit in memory."""

    workers: Count | None = None
    host: str = "127.0.0.1"
    dashboard_address: str = "127.0.0.1:0"
    silence_s: Seconds = SILENCE_S

    @contextmanager
    def start(self, config: WorkerConfig) -> Iterator[DaskPool]:
        workers = _LocalWorkers()
        with ExitStack() as stack:
            stack.enter_context(_hide_main_script())
            stack.callback(workers.kill_all)  # in case a second Ctrl-C interrupts the orderly shutdown
            client = stack.enter_context(in_background(self._run_cluster(workers, config)))
            recovery = Recovery(replace_worker=workers.replace)
            pool = DaskPool(client, config, _PATIENCE_S, silence_s=self.silence_s, recovery=recovery)
            yield stack.enter_context(closing(pool))

    @asynccontextmanager
    async def _run_cluster(self, workers: "_LocalWorkers", config: WorkerConfig) -> AsyncIterator[Any]:
        """Start the scheduler and the workers, and yield a client."""
        count = self._worker_count(config.limits.memory_mb)
        async with AsyncExitStack() as stack:
            with startup_errors("the local cluster"):
                scheduler = embedded_scheduler(host=self.host, dashboard_address=self.dashboard_address)
                client = await stack.enter_async_context(scheduler)
                stack.push_async_callback(workers.aclose)
                await workers.start(client.scheduler.address, count, self.host, wait_s=self.silence_s)
            yield client

    def _worker_count(self, memory_mb: int) -> int:
        from dask.system import CPU_COUNT
        from distributed.system import MEMORY_LIMIT

        fitting = max(1, MEMORY_LIMIT // (memory_mb * 2**20))
        if (self.workers or 0) > fitting:
            note = (
                f"{self.workers} trials at once, with limits.memory_mb={memory_mb} each, could exhaust this machine's"
                " memory"
            )
            warnings.warn(note, stacklevel=1)
        return self.workers or min(CPU_COUNT, fitting)


@contextmanager
def _hide_main_script() -> Iterator[None]:
    """Keep `multiprocessing` from running the caller's script again in each worker, by hiding where the script is."""
    main = vars(sys.modules["__main__"])
    origin: dict[str, object] = {name: main[name] for name in ("__file__", "__spec__") if name in main}
    main |= dict.fromkeys(origin)
    try:
        yield
    finally:
        main |= origin


class _LocalWorkers:
    """The worker processes. Each runs under a Dask `Nanny`, which starts another process when its own ends.

    Only `kill_all` may be called from outside the cluster's event loop.
    """

    def __init__(self) -> None:
        self._starts: dict[Any, asyncio.Future[Any]] = {}  # by nanny

    async def start(self, scheduler_address: str, count: int, host: str, wait_s: float) -> None:
        """Start the workers, and wait up to `wait_s` for them. One that takes longer may still join later."""
        import dask.config
        from distributed import Nanny

        _shield_children_from_ctrl_c()
        dask_config = dask.config.merge(dask.config.config, dask.config.collect_env(WORKER_VARIABLES))
        for name in range(count):
            nanny = Nanny(
                scheduler_address,
                name=name,
                nthreads=1,
                memory_limit=0,
                host=host,
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
                config=dask_config,
            )
            self._starts[nanny] = asyncio.ensure_future(nanny.start())
        ended, _ = await asyncio.wait(self._starts.values(), timeout=wait_s, return_when=asyncio.FIRST_EXCEPTION)
        for start in ended:
            start.result()

    def replace(self, address: str) -> None:
        """Kill the worker at this address, so that its nanny starts a new one."""
        for nanny in self._starts:
            if nanny.worker_address == address and _is_in_state(nanny, "running"):
                _kill_worker(nanny)

    def kill_all(self) -> None:
        for nanny in list(self._starts):
            _kill_worker(nanny)

    async def aclose(self) -> None:
        """Close the workers, and kill those that take too long.

        A worker that is still starting is killed at once. It has nothing to clean up, and its nanny would wait for it.
        """
        closing = asyncio.gather(*map(self._close, self._starts), return_exceptions=True)
        clock = asyncio.get_running_loop().time
        began = clock()
        while not closing.done() and clock() < began + _CLOSE_S:
            for nanny in self._starts:
                if _is_in_state(nanny, "starting") or clock() > began + _GRACE_S:
                    _kill_worker(nanny)
            await asyncio.wait([closing], timeout=_CLOSE_POLL_S)

    async def _close(self, nanny: Any) -> None:
        await self._starts[nanny]  # a nanny that fails to start closes itself
        await nanny.close()


def _is_in_state(nanny: Any, state: str) -> bool:
    return nanny.process is not None and nanny.process.status.name == state


def _kill_worker(nanny: Any) -> None:
    """Kill a nanny's worker. Its descendants end with it unless they are suspended too, so they are resumed."""
    import psutil

    with suppress(psutil.Error, AttributeError):  # the nanny may be dropping its process just now
        if (pid := nanny.pid) and nanny.process.is_alive():
            worker = psutil.Process(pid)
            descendants = worker.children(recursive=True)
            worker.kill()
            for process in descendants:
                with suppress(psutil.Error):
                    process.resume()


def _shield_children_from_ctrl_c() -> None:
    """Block SIGINT in this thread. Workers inherit the mask, so Ctrl-C reaches only the driver, which closes them."""
    resource_tracker.ensure_running()  # first, since starting it clears the mask
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
