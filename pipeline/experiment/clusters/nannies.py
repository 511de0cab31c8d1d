"""The local workers, each under a Dask nanny that starts another process when its own ends.

Not `LocalCluster`: that cannot be closed while it starts, waits for ever for a worker that freezes on its way up, and
gives up a worker whose replacement takes more than 15 s to join.
"""

import asyncio
import logging
import signal
from contextlib import suppress
from multiprocessing import resource_tracker
from typing import Any

_LOOK_S = 0.05
_GOODBYE_S = 3.0  # for a worker to end its trials and tidy up, before it is killed
_CLOSING_S = 15.0


class Nannies:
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
