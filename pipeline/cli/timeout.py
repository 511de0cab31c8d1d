"""`--timeout`, over the whole of a command.

Any step can be slow, and many cannot be interrupted: a read that blocks, a solver, one call that encodes a huge
answer. So all of the command runs in a fork, and this process only watches the clock:

    the fork's           is
    standard error       passed on at once
    standard output      held back, and printed only if the command gets to its end
    unfinished files     deleted if it is killed

Invariant: standard output gets a whole answer or nothing. So the one thing that is not timed is the wait for a slow
reader, such as a pager, to take an answer that was complete in time.
"""

import io
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import NamedTuple, TextIO

from pipeline.core.outcomes import Termination
from pipeline.process.child import Listener, call_in_foreground, check_timeout
from pipeline.process.limits import Stopped, error_of

_tell_watcher: Listener | None = None  # set in the fork


class _Ending(NamedTuple):
    status: int
    printed: bytes


def run_within(seconds: float, since: float, command: Callable[[], int]) -> int:
    """The exit status of `command()`, which has until `seconds` after the monotonic time `since`."""
    check_timeout(seconds)
    fallbacks: list[_Ending] = []

    def hear(message: _Ending | str) -> None:
        if isinstance(message, _Ending):
            fallbacks.append(message)
        else:
            with suppress(OSError):
                sys.stderr.write(message)

    try:
        ending = call_in_foreground(seconds, since, lambda tell: _in_fork(command, tell), hear)
    except Stopped as stopped:
        if not (fallbacks and stopped.stop.termination == Termination.TIMEOUT):
            raise error_of(stopped.stop) from None
        ending = fallbacks[-1]
    if not isinstance(ending, _Ending):
        raise ending
    _print(ending.printed)
    return ending.status


def fall_back_on(show: Callable[[], int]) -> None:
    """If time runs out from here on, the command ends as `show` does: with what it prints, and with its status."""
    if _tell_watcher is not None:
        _tell_watcher(_held_back(show))


def _in_fork(command: Callable[[], int], tell: Listener) -> _Ending | OSError | MemoryError:
    global _tell_watcher
    _tell_watcher = tell
    try:
        with redirect_stderr(_PassedOn(tell)):
            return _held_back(command)
    except (OSError, MemoryError) as error:  # for `main` to put into words, as it does without a timeout
        return error


def _held_back(command: Callable[[], int]) -> _Ending:
    held = _HeldOutput(sys.stdout)
    text = io.TextIOWrapper(held, sys.stdout.encoding or "utf-8", sys.stdout.errors, write_through=True)
    with redirect_stdout(text):
        return _Ending(command(), held.getvalue())


def _print(printed: bytes) -> None:
    if not printed:
        return
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(printed)
    else:  # a caller of `main` has put a `StringIO` there
        sys.stdout.write(printed.decode())


class _HeldOutput(io.BytesIO):
    """Answers for the real stream, so that colours and the guard on inputs go by where the output will end up."""

    def __init__(self, real: TextIO) -> None:
        self._real = real

    def isatty(self) -> bool:
        return self._real.isatty()

    def fileno(self) -> int:
        return self._real.fileno()


class _PassedOn(io.StringIO):
    def __init__(self, tell: Listener) -> None:
        self._tell = tell

    def write(self, text: str) -> int:
        self._tell(text)
        return len(text)
