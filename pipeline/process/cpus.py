"""The processor model, and reserving a physical core for one trial (`pin_cores=true`).

A reservation is an `flock` on the core's own folder in /sys. It therefore applies across all threads, workers and runs
on a machine, needs no lock file, and ends when its process does. Such a lock is local to one host, as the core is.
"""

import fcntl
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pipeline.core.errors import InputError

_CPUS = Path("/sys/devices/system/cpu")
_RETRY_S = 0.02


class _Core(NamedTuple):
    """A physical core, as two of its hardware threads: the one to run on, and the first, whose folder is locked."""

    cpu: int
    first_sibling: int


@cache
def cpu_model() -> str:
    """Return the name of the processor, or else of its architecture."""
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def physical_cores() -> list[_Core]:
    """Return the cores that this process may run on. Raises `InputError` on a system that does not list them."""
    try:
        allowed = sorted(os.sched_getaffinity(0), reverse=True)
        lowest = {_first_sibling(cpu): cpu for cpu in allowed}
    except (AttributeError, OSError, ValueError):
        raise InputError(f"pin_cores=true needs Linux and {_CPUS}, which {platform.node()} lacks") from None
    return [_Core(cpu, first) for first, cpu in lowest.items()]  # highest first: the system favours the low ones


def _first_sibling(cpu: int) -> int:
    siblings = (_CPUS / f"cpu{cpu}/topology/thread_siblings_list").read_text()  # such as 2,34 or 4-5
    return int(siblings.replace("-", ",").split(",")[0])


@contextmanager
def reserve_core(cancelled: Callable[[], bool]) -> Iterator[int | None]:
    """Wait for a free core, and yield the number of one of its hardware threads. Yield None if cancelled first."""
    cores = physical_cores()
    while not cancelled():
        for core in cores:
            with _try_lock(_CPUS / f"cpu{core.first_sibling}") as is_locked:
                if is_locked:
                    yield core.cpu
                    return
        time.sleep(_RETRY_S)
    yield None


@contextmanager
def pin_to_cpu(cpu: int | None) -> Iterator[None]:
    """Pin this thread, and every thread and program that it starts in the block. With None, do nothing."""
    if cpu is None:
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@contextmanager
def _try_lock(folder: Path) -> Iterator[bool]:
    """Try to lock a folder without waiting, and yield whether that succeeded."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
    finally:
        os.close(descriptor)
