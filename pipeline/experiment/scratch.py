"""A temporary folder for a child process. Its parent makes it and removes it, since the child may be killed.

The parent may be killed too. So it holds a lock on the folder, and each process that makes one first clears away those
of ours that nobody holds.
"""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_PREFIX = "sweeplab-scratch-"
_TIME_TO_LOCK_S = 60  # a younger folder may have only just been made


@contextmanager
def scratch_folder() -> Iterator[Path]:
    _clear_abandoned(Path(tempfile.gettempdir()))
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    with _opened(folder) as descriptor:
        try:
            with suppress(OSError):  # where there are no locks, nobody can take this one either
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@cache
def _clear_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), _opened(folder) as descriptor:
            status = os.fstat(descriptor)
            if status.st_uid == os.getuid() and time.time() > status.st_mtime + _TIME_TO_LOCK_S:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
