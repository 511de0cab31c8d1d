"""A Dask client that can be replaced, and that never waits long for a scheduler to say goodbye."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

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
