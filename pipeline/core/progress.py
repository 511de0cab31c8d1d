"""The current stage of the work, such as "solving", for the progress line of a command.

Code calls `announce` as often as it likes. Inside `watch_progress`, the text goes into a small buffer that all forks
share, so it can be read even while a fork is busy in a native solver. Nothing is queued, and a writer never waits.
"""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BUFFER_BYTES = 256

_buffer: mmap.mmap | None = None


def announce(stage: str) -> str:
    """Set the current stage, and return the previous one. An empty text hides the progress line."""
    buffer = _buffer
    if buffer is None:
        return ""
    previous = _read(buffer)
    buffer[:] = stage.encode(errors="backslashreplace")[:_BUFFER_BYTES].ljust(_BUFFER_BYTES, b"\0")
    return previous


@contextmanager
def watch_progress() -> Iterator[Callable[[], str]]:
    """Yield a function that returns the latest stage of this process, or of any fork that is made in the block."""
    global _buffer
    buffer = mmap.mmap(-1, _BUFFER_BYTES)
    outer, _buffer = _buffer, buffer
    try:
        yield lambda: _read(buffer)
    finally:
        _buffer = outer


def _read(buffer: mmap.mmap) -> str:
    return buffer[:].partition(b"\0")[0].decode(errors="ignore")
