"""An embedded Dask cluster."""

import asyncio
import sys
import warnings
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from pipeline.core.errors import InputError
from pipeline.core.plugins import Count
from pipeline.experiment.clusters.background import in_background
from pipeline.experiment.clusters.connection import Connection, quiet_dask
from pipeline.experiment.clusters.dask_pool import DaskPool, no_worker_ttl, short_logs
from pipeline.experiment.clusters.lookout import Remedies
from pipeline.experiment.clusters.nannies import Nannies
from pipeline.experiment.clusters.pool import Pool
from pipeline.experiment.clusters.roster import SILENCE_S
from pipeline.experiment.trial.job import Seconds
from pipeline.experiment.worker import Terms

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
    def start(self, terms: Terms) -> Iterator[Pool]:
        nannies = Nannies()
        with ExitStack() as stack:
            stack.enter_context(_main_script_hidden())
            stack.callback(nannies.kill_all)  # in case a second Ctrl-C cuts their closing short
            client = stack.enter_context(in_background(self._running(nannies, terms)))
            remedies = Remedies(replace=nannies.replace)
            pool = DaskPool(client, terms, _PATIENCE_S, silence_s=self.silence_s, remedies=remedies)
            yield stack.enter_context(closing(pool))

    @asynccontextmanager
    async def _running(self, nannies: Nannies, terms: Terms) -> AsyncIterator[Any]:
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

    def _worker_count(self, terms: Terms) -> int:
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
