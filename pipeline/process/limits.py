"""Measure the CPU time and memory of a process tree, and turn a breached limit or a failure into a `Stop`.

On Linux the figures come from /proc, which is cheap to read. Other systems use psutil, which provides fewer of them.
Trials and calls with `timeout=` classify their failures with the same functions, so the two always agree.

The peak memory of one process comes from the kernel and is exact. The sum over a tree is sampled, so it can miss
programs that overlap only between two polls. A program that ignores SIGCHLD hides the CPU time of its finished
children, and a virtual machine does not see all the time that it waits for a core.

The last section gives a trial a physical core of its own.
"""

import fcntl
import os
import platform
import resource
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pipeline.core.errors import EXPLAINED, InputError, LimitError, Stop, SweeplabError, Termination, VerificationError

MB = 2**20
_KB = 1024
_NANOSECOND = 1e-9
_HAS_PROC = sys.platform == "linux"
_PROC_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")
_READ_BYTES = 2**13
_SPARE_ADDRESS_SPACE = 1024 * MB

# Fields of /proc/PID/stat, counted from the one after the name.
_FLAGS = 6
_CPU_TIMES = slice(11, 15)  # its own user and system time, and those of the children that it has waited for
_FORKED_WITHOUT_EXEC = 0x40


# Reading /proc


def _read(path: str) -> bytes:
    """Return a file under /proc, or nothing if the process has ended or the kernel has no such file."""
    with suppress(OSError), open(f"/proc/{path}", "rb", buffering=0) as stream:
        return stream.readall()
    return b""


@cache
def _open_own(name: str, flags: int, pid: int) -> int | None:
    """Open a file of this process that every trial uses, and keep it open. `pid` makes a fork open its own."""
    with suppress(OSError):
        return os.open(f"/proc/self/{name}", flags)
    return None


def _read_own(name: str) -> bytes:
    content = b""
    if (descriptor := _open_own(name, os.O_RDONLY, os.getpid())) is not None:
        # A short read is the end of the file. Asking for more would make the kernel write all of it again.
        while len(piece := os.pread(descriptor, _READ_BYTES, len(content))) == _READ_BYTES:
            content += piece
        content += piece
    return content


def _stat_fields(pid: int) -> list[bytes]:
    return _read(f"{pid}/stat").rpartition(b")")[2].split()


def _size_in(text: bytes, key: bytes) -> int:
    """Return the bytes on a line such as "VmRSS: 12 kB", or 0 if there is no such line."""
    words = text.partition(b"\n" + key + b":")[2].split(None, 1)
    return _KB * int(words[0]) if words else 0


# The members of a process tree


def children_of(pid: int) -> list[int]:
    if _PROC_LISTS_CHILDREN:
        with suppress(OSError):
            threads = os.listdir(f"/proc/{pid}/task")
            return [int(child) for thread in threads for child in _read(f"{pid}/task/{thread}/children").split()]
        return []
    import psutil

    with suppress(psutil.Error):
        return [child.pid for child in psutil.Process(pid).children()]
    return []


def descendants_of(pid: int) -> list[int]:
    found = children_of(pid)
    for child in found:  # the loop also visits what it appends
        found += children_of(child)
    return found


def has_children() -> bool:
    """Return whether this process has a child that is running or has not been waited for."""
    if not hasattr(os, "waitid"):
        return bool(children_of(os.getpid()))
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


# Time


def finished_cpu_seconds() -> float:
    """Return the CPU time of this process and of the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _cpu_seconds_of(pids: list[int]) -> float:
    """Return the CPU time of these processes and of the children that they have waited for."""
    if _HAS_PROC:
        return sum(int(ticks) for pid in pids for ticks in _stat_fields(pid)[_CPU_TIMES]) / os.sysconf("SC_CLK_TCK")
    import psutil

    seconds = 0.0
    for pid in pids:
        with suppress(psutil.Error):
            seconds += sum(psutil.Process(pid).cpu_times())
    return seconds


def _own_tree_cpu_seconds() -> float:
    running = _cpu_seconds_of(descendants_of(os.getpid())) if has_children() else 0.0
    return finished_cpu_seconds() + running


def _core_wait_seconds(pid: int | None = None) -> float | None:
    """Return how long a process's main thread has been ready to run without a free core, if the kernel says."""
    fields = (_read_own("schedstat") if pid is None else _read(f"{pid}/schedstat")).split()
    return int(fields[1]) * _NANOSECOND if fields else None


class Clocks(NamedTuple):
    """Clock readings in seconds, or the difference between two. The CPU time is that of the whole process tree."""

    core_wait_s: float | None
    cpu_s: float
    wall_s: float

    @classmethod
    def start(cls) -> "Clocks":
        """Read this process's clocks. The wall clock comes last, so that it excludes the time to read the others."""
        return cls(_core_wait_seconds(), _own_tree_cpu_seconds(), time.perf_counter())

    def elapsed(self, pid: int | None = None) -> "Clocks":
        """Return the time since `start`. If another process called that, `pid` is its id."""
        wall_s = time.perf_counter() - self.wall_s
        cpu_s = _own_tree_cpu_seconds() if pid is None else _cpu_seconds_of([pid, *descendants_of(pid)])
        waited = _core_wait_seconds(pid)
        core_wait_s = None if waited is None or self.core_wait_s is None else waited - self.core_wait_s
        return Clocks(core_wait_s, max(cpu_s - self.cpu_s, 0.0), wall_s)


# Memory


class _Memory(NamedTuple):
    resident: int
    peak: int
    virtual: int


def _memory_of(pid: int) -> _Memory:
    if _HAS_PROC:
        status = _read(f"{pid}/status")
        return _Memory(_size_in(status, b"VmRSS"), _size_in(status, b"VmHWM"), _size_in(status, b"VmSize"))
    import psutil

    with suppress(psutil.Error):
        sizes = psutil.Process(pid).memory_info()
        return _Memory(sizes.rss, sizes.rss, sizes.vms)
    return _Memory(0, 0, 0)


def resident_bytes() -> int:
    return _memory_of(os.getpid()).resident


def trim_heap() -> int:
    """Have the C library release its free memory, and return the resident size after that."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    return resident_bytes()


def _peak_resetter() -> int | None:
    return _open_own("clear_refs", os.O_WRONLY, os.getpid())


def reset_peak() -> None:
    if (descriptor := _peak_resetter()) is not None:
        os.write(descriptor, b"5")


def peak_bytes() -> int:
    """Return the peak resident size since `reset_peak`, or the current size on a system that cannot reset the peak.

    `ru_maxrss` is not used, because it starts from the size of the parent process.
    """
    return resident_bytes() if _peak_resetter() is None else _size_in(_read_own("status"), b"VmHWM")


def largest_child_bytes() -> int:
    """Return the highest peak of any child that this process has waited for. It cannot be reset."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (_KB if _HAS_PROC else 1)


def cap_address_space(limit_bytes: int) -> None:
    """Stop growth that is too fast for polling to catch. The cap is loose, as solvers reserve more than they use."""
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    soft = _memory_of(os.getpid()).virtual + 2 * limit_bytes + _SPARE_ADDRESS_SPACE
    with suppress(ValueError, OSError):  # a lower hard limit is already in force
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


class TreeUsage(NamedTuple):
    resident_bytes: int
    least_peak_bytes: int  # what the tree is known to have held at once, now or a moment ago
    core_waits_s: dict[int, float]  # by the id of each descendant


class TreeMonitor:
    """Reads the resident memory of another process together with all its descendants.

    A program counts in full. A fork shares most pages with its parent, so only its private pages count.
    """

    def __init__(self, root: int) -> None:
        self._root = root
        self._forks: set[int] = set()

    def read(self) -> TreeUsage:
        total = own = _memory_of(self._root).resident
        highest_program, waits = 0, {}
        earlier_forks, self._forks = self._forks, set()
        for pid in descendants_of(self._root):
            waits[pid] = _core_wait_seconds(pid) or 0.0
            if not _is_fork(pid):
                memory = _memory_of(pid)
                total, highest_program = total + memory.resident, max(highest_program, memory.peak)
                continue
            self._forks.add(pid)
            if pid in earlier_forks:  # a new fork may be about to exec, and until then shows its parent's memory
                total += _private_bytes(pid)
        return TreeUsage(total, max(total, own + highest_program), waits)


def _is_fork(pid: int) -> bool:
    fields = _stat_fields(pid)
    return bool(fields and int(fields[_FLAGS]) & _FORKED_WITHOUT_EXEC)


def _private_bytes(pid: int) -> int:
    if not (pages := _read(f"{pid}/smaps_rollup")):
        return _memory_of(pid).resident
    return _size_in(pages, b"Private_Clean") + _size_in(pages, b"Private_Dirty")


# Classifying failures

# Sent by a user, a batch system or a limit. The others, such as SIGSEGV and SIGABRT, come from a fault of the program.
OUTSIDE_SIGNALS = (
    *(signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP),
    *(signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU),
)

_TRACEBACK_FRAMES = 3
_OUT_OF_MEMORY_MESSAGES = (
    *("bad_alloc", "out of memory", "out-of-memory", "memoryerror", "cannot allocate memory"),
    "memory allocation of",  # Rust prints this before it aborts
)


class Stopped(Exception):
    """Work has ended for a reason that is already classified."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop)
        self.stop = stop


class Killed(Stopped):
    """An outside solver was ended by one of the `OUTSIDE_SIGNALS`, so a run tries its trial again."""


def timeout_stop(seconds: float) -> Stop:
    return Stop(Termination.TIMEOUT, f"no answer within the timeout of {seconds:g} s")


def memory_stop(limit_mb: int | None) -> Stop:
    message = "the solver ran out of memory" if limit_mb is None else f"the memory limit of {limit_mb} MB was exceeded"
    return Stop(Termination.MEMORY, message)


def stop_of_error(error: Exception, limit_mb: int | None = None) -> Stop:
    """Classify an exception as a limit, a refusal or a crash."""
    if isinstance(error, Stopped):
        return error.stop
    if isinstance(error, MemoryError):
        return memory_stop(limit_mb)
    # Unlike str(), this survives an exception whose __str__ raises.
    description = str(traceback.TracebackException.from_exception(error, limit=0))
    if isinstance(error, LimitError):
        return Stop(Termination.REFUSED, description)
    frames = "".join(traceback.format_tb(error.__traceback__, limit=-_TRACEBACK_FRAMES))
    return Stop(Termination.CRASH, f"{type(error).__name__}: {description}\n{frames}")


def oom_kill_count() -> int:
    """Return how many processes the kernel has killed for lack of memory since boot, or 0 if it does not say."""
    words = _read("vmstat").partition(b"\noom_kill ")[2].split(None, 1)
    return int(words[0]) if words else 0


def stop_of_exit(status: int, output: str, kernel_killed: bool) -> Stop:
    """Classify the unexpected exit of a process. `kernel_killed` says that `oom_kill_count` rose while it ran."""
    how = f"exit status {status}" if status >= 0 else f"signal {-status} ({signal.strsignal(-status)})"
    message = f"the solver process ended with {how}"
    complained = any(words in output.lower() for words in _OUT_OF_MEMORY_MESSAGES)
    if complained or (kernel_killed and status == -signal.SIGKILL):
        return Stop(Termination.MEMORY, f"{message}, because it ran out of memory\n{output}".strip())
    return Stop(Termination.CRASH, f"{message}\n{output}".strip())


def error_of(stop: Stop, in_full: bool = False) -> SweeplabError:
    """Return the error that a command or function raises. A crash exits with 1, as in a run, and a limit with 3."""
    message = stop.message if in_full else stop.message.partition("\n")[0]
    if stop.termination in EXPLAINED:
        return LimitError(message)
    return VerificationError(f"the solver failed: {message}")


# The processor model, and reserving a physical core for one trial (`pin_cores=true`).
#
# A reservation is an `flock` on the core's own folder in /sys. It therefore applies across all threads, workers and
# runs on a machine, needs no lock file, and ends when its process does. Such a lock is local to one host, as the core
# is. It covers all the core's hardware threads, so the others stay idle. It does not keep off programs that take no
# reservation, such as the driver and the scheduler.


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
