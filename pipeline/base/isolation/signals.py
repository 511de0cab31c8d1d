"""Ctrl-C, held back over steps that must not be left half done."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import FrameType
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def interrupt_put_off() -> Iterator[Callable[[], None]]:
    """A SIGINT during the block takes effect after it, or when the block calls the function that it is given."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield lambda: None  # no other thread hears signals
        return
    heard: list[FrameType | None] = []

    def let_through() -> None:
        if heard:
            frame = heard.pop()
            heard.clear()
            handler(signal.SIGINT, frame)

    signal.signal(signal.SIGINT, lambda _, frame: heard.append(frame))
    try:
        yield let_through
    finally:
        signal.signal(signal.SIGINT, handler)
        let_through()


@interrupt_put_off()  # also over the thread's disposal, whose callbacks would swallow the exception
def on_new_thread(work: Callable[[], T]) -> T:
    """`work()`, which is never left running."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()
