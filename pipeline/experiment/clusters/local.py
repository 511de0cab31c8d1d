"""An embedded Dask cluster."""

import logging
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from pipeline.base.errors import InputError
from pipeline.base.plugins import Count
from pipeline.experiment.clusters.dask_pool import DaskPool, short_logs
from pipeline.experiment.clusters.pool import Pool
from pipeline.experiment.worker import Terms

_PATIENCE_S = 120


@dataclass(frozen=True, kw_only=True)
class Local:
    """By default one worker per core, or as many as the machine's memory has room for."""

    workers: Count | None = None
    host: str = "127.0.0.1"
    dashboard_address: str = "127.0.0.1:0"

    @contextmanager
    def start(self, terms: Terms) -> Iterator[Pool]:
        from dask.system import CPU_COUNT
        from distributed import Client, LocalCluster
        from distributed.system import MEMORY_LIMIT

        room = max(1, MEMORY_LIMIT // (terms.limits.memory_mb * 2**20))
        if (self.workers or 0) > room:
            cause = (
                f"{self.workers} trials at limits.memory_mb={terms.limits.memory_mb} each could exhaust this machine"
            )
            warnings.warn(cause, stacklevel=1)
        with short_logs(), ExitStack() as stack:
            stack.enter_context(_main_script_hidden())
            try:
                with _interrupts_ignored():
                    cluster = LocalCluster(
                        n_workers=self.workers or min(CPU_COUNT, room),
                        threads_per_worker=1,
                        host=self.host,
                        scheduler_port=0,
                        dashboard_address=self.dashboard_address,
                        worker_dashboard_address="127.0.0.1:0",
                        memory_limit=0,
                        silence_logs=logging.CRITICAL,
                    )
            except (RuntimeError, OSError, ValueError) as error:
                raise InputError(f"cannot start the local cluster: {error.__cause__ or error}") from None
            stack.enter_context(cluster)
            yield DaskPool(stack.enter_context(Client(cluster, set_as_default=False)), terms, _PATIENCE_S)


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Workers inherit this, so that Ctrl-C reaches only the driver, which then closes them in good order."""
    if threading.current_thread() is not threading.main_thread():  # no other thread may change a handler
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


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
