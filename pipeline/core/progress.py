"""What the work is doing now, in plain words, for whoever shows it to the user.

Work calls `announce` as often as it likes. While somebody listens, the words go into a little memory that all forks
share, so they can be read while a fork is deep in a native solver. Nothing is queued, and nothing waits for a reader.
"""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIZE = 256

_notice: mmap.mmap | None = None


def announce(words: str) -> str:
    """Returns the words that these replace. Empty ones ask that nothing be shown."""
    notice = _notice
    if notice is None:
        return ""
    before = _read(notice)
    notice[:] = words.encode(errors="backslashreplace")[:_SIZE].ljust(_SIZE, b"\0")
    return before


@contextmanager
def watch_progress() -> Iterator[Callable[[], str]]:
    """Gives a function for the latest words, of this process or of any fork that is made within the block."""
    global _notice
    notice = mmap.mmap(-1, _SIZE)
    outer, _notice = _notice, notice
    try:
        yield lambda: _read(notice)
    finally:
        _notice = outer


def _read(notice: mmap.mmap) -> str:
    return notice[:].partition(b"\0")[0].decode(errors="ignore")
