"""Ctrl-C, held back over steps that must not be left half done."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def interrupt_put_off() -> Iterator[None]:
    """A SIGINT during the block is raised after it. Only the main thread hears signals, so others need nothing."""
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield
        return
    heard: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if heard:
            signal.raise_signal(signal.SIGINT)


@interrupt_put_off()  # also over the thread's disposal, whose callbacks would swallow the exception
def on_new_thread(work: Callable[[], T]) -> T:
    """`work()`, which is never left running."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()
