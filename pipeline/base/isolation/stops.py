"""What each way of failing is called. A trial of a run and a call with `timeout=` both come through here."""

import signal
import traceback
from contextlib import suppress
from pathlib import Path

from pipeline.base.errors import LimitError, SweeplabError, VerificationError
from pipeline.base.outcomes import EXPLAINED, Stop, Termination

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


def past_time(seconds: float) -> Stop:
    return Stop(Termination.TIMEOUT, f"no answer within the timeout of {seconds:g} s")


def past_memory(limit_mb: int | None) -> Stop:
    message = "the solver ran out of memory" if limit_mb is None else f"past the memory limit of {limit_mb} MB"
    return Stop(Termination.MEMORY, message)


def stop_of_error(error: Exception, limit_mb: int | None = None) -> Stop:
    if isinstance(error, Stopped):
        return error.stop
    if isinstance(error, MemoryError):
        return past_memory(limit_mb)
    # Unlike str(), this survives an exception that cannot describe itself.
    description = str(traceback.TracebackException.from_exception(error, limit=0))
    if isinstance(error, LimitError):
        return Stop(Termination.REFUSED, description)
    frames = "".join(traceback.format_tb(error.__traceback__, limit=-_TRACEBACK_FRAMES))
    return Stop(Termination.CRASH, f"{type(error).__name__}: {description}\n{frames}")


def kills_for_memory() -> int:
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
