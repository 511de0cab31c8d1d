"""What each way of failing is called. A trial of a run and a call with `timeout=` both come through here."""

import signal
import traceback

from pipeline.base.errors import LimitError, SweeplabError, VerificationError
from pipeline.base.outcomes import EXPLAINED, Stop, Termination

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
