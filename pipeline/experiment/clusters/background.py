"""An event loop on a thread of its own, for as long as a cluster is open.

Only the main thread hears Ctrl-C, and Dask's start-up does not survive an exception at an arbitrary line. So all of it,
imports included, happens on this loop while the main thread merely waits. An interrupt then reaches the start-up as a
cancellation, at an `await`, and it unwinds in good order.
"""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import TypeVar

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
