"""The lock that lets only one driver at a time write to a results folder.

It is a POSIX record lock (`fcntl`), which NFS and GPFS enforce between hosts. On GPFS, `flock` is local to one node.
The kernel releases the lock when its process ends, so a killed driver never leaves it behind, and forks do not hold it.

A record lock belongs to a whole process, which has two consequences:

- It does not exclude other threads, so this module keeps a list of the lock files that the process holds.
- Closing any descriptor of the file releases it. This module never opens a file on that list. Other code may, such as
  a notebook that copies the folder during a run, so the writer calls `renew` before it changes anything.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pipeline.core.errors import InputError

_NAME = ".lock"
_HELD_ELSEWHERE = BlockingIOError, PermissionError  # POSIX allows both EAGAIN and EACCES

_held: list[os.stat_result] = []
_mutex = threading.Lock()  # held while a lock file is opened or closed


def _reset_after_fork() -> None:
    global _held, _mutex
    _held, _mutex = [], threading.Lock()


os.register_at_fork(after_in_child=_reset_after_fork)


class FolderLock:
    def __init__(self, folder: Path, descriptor: int) -> None:
        self._folder, self._descriptor = folder, descriptor

    def renew(self) -> None:
        """Take the lock unless this process has it already. Raises `InputError` if another process has it."""
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except _HELD_ELSEWHERE:
            raise _in_use(self._folder) from None
        except OSError as error:
            raise InputError(f"cannot lock {self._folder}: {error.strerror}") from None


@contextmanager
def locked(folder: Path) -> Iterator[FolderLock]:
    with _mutex, ExitStack() as on_failure:
        if _is_held_here(folder):
            raise _in_use(folder)
        try:
            file = on_failure.enter_context(open(folder / _NAME, "ab"))
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}") from None
        lock = FolderLock(folder, file.fileno())
        lock.renew()
        _held.append(status := os.fstat(file.fileno()))
        on_failure.pop_all()
    try:
        yield lock
    finally:
        with _mutex:
            _held.remove(status)
            file.close()


def is_locked(folder: Path) -> bool:
    """Only asks, and takes no lock, so it cannot turn away a run that starts at the same moment."""
    with _mutex:
        if _is_held_here(folder):
            return True
        with suppress(OSError), open(folder / _NAME, "rb") as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except _HELD_ELSEWHERE:
                return True
        return False


def _is_held_here(folder: Path) -> bool:
    with suppress(OSError):
        status = (folder / _NAME).stat()
        return any(os.path.samestat(status, held) for held in _held)
    return False


def _in_use(folder: Path) -> InputError:
    return InputError(f"another run is writing to {folder}; wait, or set output=")
