"""This machine's processor, and its physical cores, each of which can be reserved for one piece of work.

A reservation is a lock on the core's own folder in /sys. So it holds among all workers and runs on a machine, needs no
file of ours, and ends with the process that has it. It is an `flock`, which also excludes other threads. That such a
lock is local to one host is right here, since /sys is never shared.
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


class Core(NamedTuple):
    """Hardware threads by the kernel's numbers: the one to run on, and the first of its core, which names the lock."""

    cpu: int
    first_sibling: int


@cache
def cpu_model() -> str:
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def physical_cores() -> list[Core]:
    """Those that this process may run on. Raises `InputError` where that cannot be told."""
    try:
        allowed = sorted(os.sched_getaffinity(0), reverse=True)
        lowest = {_first_sibling(cpu): cpu for cpu in allowed}
    except (AttributeError, OSError, ValueError):
        raise InputError(f"pin_cores=true needs Linux and {_CPUS}, which {platform.node()} lacks") from None
    return [Core(cpu, first) for first, cpu in lowest.items()]  # the last first: the system favours the early ones


def _first_sibling(cpu: int) -> int:
    siblings = (_CPUS / f"cpu{cpu}/topology/thread_siblings_list").read_text()  # such as 2,34 or 4-5
    return int(siblings.replace("-", ",").split(",")[0])


@contextmanager
def reserve_core(cancelled: Callable[[], bool]) -> Iterator[int | None]:
    """Waits for a free core, and gives the number of a hardware thread of it; or None once `cancelled`."""
    cores = physical_cores()
    while not cancelled():
        for core in cores:
            with _locked(_CPUS / f"cpu{core.first_sibling}") as is_ours:
                if is_ours:
                    yield core.cpu
                    return
        time.sleep(_RETRY_S)
    yield None


@contextmanager
def pin_to_cpu(cpu: int | None) -> Iterator[None]:
    """This thread, and every thread and program that it starts meanwhile."""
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
def _locked(folder: Path) -> Iterator[bool]:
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
