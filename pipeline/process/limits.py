"""A process and all that it has started: who they are, and what they use together.

Linux tells all of this cheaply in /proc. Elsewhere psutil stands in, and tells less.
"""

import contextlib
import ctypes
import os
import resource
import signal
import sys
import time
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from pipeline.core.errors import LimitError, SweeplabError, VerificationError
from pipeline.core.outcomes import EXPLAINED, Stop, Termination

_KB = 1024
_NANOSECOND = 1e-9
_HAS_PROC = sys.platform == "linux"

# Of /proc/PID/stat, counted from the field after the name.
_FLAGS, _CPU_TIMES = 6, slice(11, 15)  # its own user and system time, and those of the children it has waited for
_FORKED_WITHOUT_EXEC = 0x40


def _read(pid: int | str, name: str) -> bytes:
    """Empty if the process has gone, or the kernel has no such file."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as stream:
            return stream.readall()
    except OSError:
        return b""


@cache
def _kernel_lists_children() -> bool:
    return os.path.exists("/proc/thread-self/children")


def children_of(pid: int) -> list[int]:
    if _kernel_lists_children():
        with suppress(OSError):
            threads = os.listdir(f"/proc/{pid}/task")
            return [int(child) for thread in threads for child in _read(pid, f"task/{thread}/children").split()]
        return []
    import psutil

    with suppress(psutil.Error):
        return [child.pid for child in psutil.Process(pid).children()]
    return []


def descendants_of(pid: int) -> list[int]:
    found = children_of(pid)
    for child in found:  # which grows on the way
        found += children_of(child)
    return found


def has_children() -> bool:
    """Whether this process has any, be they running or not yet waited for."""
    if not hasattr(os, "waitid"):
        return bool(children_of(os.getpid()))
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _stat(pid: int) -> list[bytes]:
    return _read(pid, "stat").rpartition(b")")[2].split()


def cpu_seconds_of(*pids: int) -> float:
    """Of these processes, and of the children that they have waited for."""
    if _HAS_PROC:
        return sum(int(ticks) for pid in pids for ticks in _stat(pid)[_CPU_TIMES]) / os.sysconf("SC_CLK_TCK")
    import psutil

    seconds = 0.0
    for pid in pids:
        with suppress(psutil.Error):
            seconds += sum(psutil.Process(pid).cpu_times())
    return seconds


def finished_cpu_seconds() -> float:
    """Of this process, and of the programs that it has run to their end."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def tree_cpu_seconds() -> float:
    """The same, with those that are still running."""
    running = cpu_seconds_of(*descendants_of(os.getpid())) if has_children() else 0.0
    return finished_cpu_seconds() + running


def core_wait_seconds_of(pid: int | str = "self") -> float | None:
    """How long its main thread has been ready to run while no core was free for it. None where that is not known."""
    fields = _read(pid, "schedstat").split()
    return int(fields[1]) * _NANOSECOND if fields else None


def largest_child_bytes() -> int:
    """The highest peak of any child that this process has waited for. It cannot be reset."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (_KB if _HAS_PROC else 1)


class _Resident(NamedTuple):
    now: int
    peak: int


def _resident(pid: int) -> _Resident:
    if _HAS_PROC:
        status = _read(pid, "status")
        return _Resident(_size_in(status, b"VmRSS"), _size_in(status, b"VmHWM"))
    import psutil

    with suppress(psutil.Error):
        size = psutil.Process(pid).memory_info().rss
        return _Resident(size, size)
    return _Resident(0, 0)


def _size_in(text: bytes, key: bytes) -> int:
    words = text.partition(b"\n" + key + b":")[2].split(None, 1)
    return _KB * int(words[0]) if words else 0


class TreeUsage(NamedTuple):
    """`least_peak_bytes` is the memory that the family is known to have held at once, now or a moment ago."""

    resident_bytes: int
    least_peak_bytes: int
    core_waits_s: dict[int, float]  # for each descendant


class TreeMonitor:
    """The resident memory of another process, the `head`, together with all its descendants.

    A program counts in full. A mere fork shares most pages with its parent, and counts only those that it has alone.
    """

    def __init__(self, head: int) -> None:
        self.head = head
        self._forks: set[int] = set()

    def read(self) -> TreeUsage:
        total = own = _resident(self.head).now
        highest_program, waits = 0, {}
        earlier_forks, self._forks = self._forks, set()
        for pid in descendants_of(self.head):
            waits[pid] = core_wait_seconds_of(pid) or 0.0
            if not _is_mere_fork(pid):
                resident = _resident(pid)
                total, highest_program = total + resident.now, max(highest_program, resident.peak)
                continue
            self._forks.add(pid)
            if pid in earlier_forks:  # a new one may be about to start a program, and until then is its parent's memory
                total += _private_bytes(pid)
        return TreeUsage(total, max(total, own + highest_program), waits)

    def cpu_seconds(self) -> float:
        return cpu_seconds_of(self.head, *descendants_of(self.head))


def _is_mere_fork(pid: int) -> bool:
    fields = _stat(pid)
    return bool(fields and int(fields[_FLAGS]) & _FORKED_WITHOUT_EXEC)


def _private_bytes(pid: int) -> int:
    if not (pages := _read(pid, "smaps_rollup")):
        return _resident(pid).now
    return _size_in(pages, b"Private_Clean") + _size_in(pages, b"Private_Dirty")


# A process's resident memory. Linux tells the peak and lets it be reset; elsewhere it is sampled.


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


# What each way of failing is called. A trial of a run and a call with `timeout=` both come through here.


# Sent by a user, a batch system or a limit. The others, such as SIGSEGV and SIGABRT, come from a fault of the program.
OUTSIDE_SIGNALS = (
    *(signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP),
    *(signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU),
)

_TRACEBACK_FRAMES = 3
_LAST_WORDS_OF_STARVATION = (
    *("bad_alloc", "out of memory", "out-of-memory", "memoryerror", "cannot allocate memory"),
    "memory allocation of",  # Rust's, before it aborts
)


class Stopped(Exception):
    """Carries a `Stop` that is already classified."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop)
        self.stop = stop


class Killed(Stopped):
    """An outside solver was ended by one of the `OUTSIDE_SIGNALS`, so a run tries its trial again."""


def timeout_stop(seconds: float) -> Stop:
    return Stop(Termination.TIMEOUT, f"no answer within the timeout of {seconds:g} s")


def memory_stop(limit_mb: int | None) -> Stop:
    message = "the solver ran out of memory" if limit_mb is None else f"past the memory limit of {limit_mb} MB"
    return Stop(Termination.MEMORY, message)


def stop_of_error(error: Exception, limit_mb: int | None = None) -> Stop:
    if isinstance(error, Stopped):
        return error.stop
    if isinstance(error, MemoryError):
        return memory_stop(limit_mb)
    # Unlike str(), this survives an exception that cannot describe itself.
    description = str(traceback.TracebackException.from_exception(error, limit=0))
    if isinstance(error, LimitError):
        return Stop(Termination.REFUSED, description)
    frames = "".join(traceback.format_tb(error.__traceback__, limit=-_TRACEBACK_FRAMES))
    return Stop(Termination.CRASH, f"{type(error).__name__}: {description}\n{frames}")


def oom_kill_count() -> int:
    """How many processes the kernel has killed for lack of memory since it started, where it tells."""
    with suppress(OSError, IndexError):
        return int(Path("/proc/vmstat").read_bytes().partition(b"\noom_kill ")[2].split()[0])
    return 0


def stop_of_exit(status: int, output: str, kernel_killed: bool) -> Stop:
    """For a process that ended unasked. `kernel_killed` says that the kernel has just killed one for its memory."""
    how = f"exit status {status}" if status >= 0 else f"signal {-status} ({signal.strsignal(-status)})"
    message = f"the solver process ended with {how}"
    complained = any(words in output.lower() for words in _LAST_WORDS_OF_STARVATION)
    if complained or (kernel_killed and status == -signal.SIGKILL):
        return Stop(Termination.MEMORY, f"{message}, out of memory\n{output}".strip())
    return Stop(Termination.CRASH, f"{message}\n{output}".strip())


def error_of(stop: Stop, in_full: bool = False) -> SweeplabError:
    """What the caller of a command or function gets. A crash exits 1, as it does in a run, and a limit exits 3."""
    message = stop.message if in_full else stop.message.partition("\n")[0]
    if stop.termination in EXPLAINED:
        return LimitError(message)
    return VerificationError(f"the solver failed: {message}")
