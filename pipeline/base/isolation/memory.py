"""A process's resident memory. Linux tells the peak and lets it be reset; elsewhere it is sampled."""

import contextlib
import ctypes
import os
import resource
from functools import cache

import psutil

MB = 2**20
_READ_BYTES = 2**16
_SPARE_ADDRESS_SPACE = 1024 * MB


@cache
def _proc_files() -> tuple[int, int] | None:
    try:
        return os.open("/proc/self/status", os.O_RDONLY), os.open("/proc/self/clear_refs", os.O_WRONLY)
    except OSError:
        return None


def reset_peak() -> None:
    if files := _proc_files():
        os.write(files[1], b"5")


def peak_bytes() -> int:
    """`ru_maxrss` would not do: it starts from the size of the parent process."""
    if files := _proc_files():
        status = b""
        while piece := os.pread(files[0], _READ_BYTES, len(status)):  # the list of groups can be of any length
            status += piece
        return 1024 * int(status.partition(b"\nVmHWM:")[2].split(None, 1)[0])
    return resident_bytes()


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def cap_address_space(limit_bytes: int) -> None:
    """A backstop for growth too fast for the watchdog. Solvers reserve more than they touch, hence the slack."""
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    soft = psutil.Process().memory_info().vms + 2 * limit_bytes + _SPARE_ADDRESS_SPACE
    with contextlib.suppress(ValueError, OSError):  # a lower hard limit is already in force
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def trimmed_bytes() -> int:
    """The resident size, once the C library has handed back what it can."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if trim is not None:
        trim(0)
    return resident_bytes()
