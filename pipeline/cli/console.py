"""Standard streams that are closed, full, or lead to a reader that has gone."""

import io
import os
import stat
import sys
import threading
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import IO, Any, NamedTuple, TextIO, cast

from pipeline.core import progress
from pipeline.core.outcomes import Termination
from pipeline.process.child import Listener, call_in_foreground, check_timeout
from pipeline.process.limits import Stopped, error_of


def stand_in_for_closed() -> None:
    """Python leaves a closed stream as None, and the next file opened would take its descriptor.

    Standard output gets a stand-in that fails when written to, since an answer that nobody can see is an error.
    """
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)  # takes the lowest descriptor that is free
    if sys.stdout is None:
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", errors="backslashreplace")


def say(message: str) -> None:
    """On standard error, if that can be written."""
    with suppress(OSError):
        print(f"sweeplab: {message}", file=sys.stderr)


def drop_unwritable() -> None:
    """Discard what cannot be flushed, or Python complains on exit and changes the status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


# The line on a terminal that says what a slow command is doing, and for how long it has run:
#
#     sweeplab: 12 s, solving
#
# A thread redraws it from the words that `base.stages` last heard. Solvers run in forks, so they cannot hold it up.
#
# Invariant: the line is never on the screen when anything else is written. For that, `sys.stdout` and `sys.stderr` are
# wrapped, and each write erases it first. It comes back only where it can spoil nothing:
#
#     after a write to     the line comes back
#     standard error       once that has ended its own line, so it keeps clear of a progress bar
#     standard output      with the next stage, since a reader of the pipe may be using the same terminal


_QUIET_S = 2.0
_TICK_S = 0.2
_LINE_START, _ERASE_REST = "\r", "\x1b[K"
_USUAL_COLUMNS = 80  # for a terminal that does not know
_SPARE_COLUMNS = 3  # room for the echo of a Ctrl-C, since a line that has wrapped cannot be erased


@contextmanager
def shown_if_slow(since: float) -> Iterator[None]:
    """Nothing happens unless standard error is a terminal that can erase a line. `since` is a monotonic time."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield
        return
    with ExitStack() as stack:
        line = _StageLine(
            sys.stderr.fileno(), sys.stderr.encoding, stack.enter_context(progress.watch_progress()), since
        )
        stack.enter_context(redirect_stderr(_wrapped(sys.stderr, line.make_way_for_error)))
        if not _is_file(sys.stdout):
            stack.enter_context(redirect_stdout(_wrapped(sys.stdout, line.make_way_for_output)))
        stack.callback(line.end)
        threading.Thread(target=line.keep_drawing, name="stage line", daemon=True).start()
        yield


def fitted(text: str, columns: int) -> str:
    r"""As much as fits, and nothing that a terminal would take for a command.

    >>> fitted("reading a\nb.mine", 11), fitted("地雷地雷", 5)
    ('reading a?b', '地雷')
    """
    shown = ""
    for character in (one if one.isprintable() else "?" for one in text):
        columns -= 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if columns < 0:
            break
        shown += character
    return shown


def duration(seconds: float) -> str:
    """
    >>> duration(59.9), duration(61), duration(7500)
    ('59 s', '1 min 01 s', '2 h 05 min')
    """
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"


class _StageLine:
    def __init__(self, terminal: int, encoding: str, latest_words: Callable[[], str], since: float) -> None:
        self._terminal, self._encoding, self._latest_words, self._since = terminal, encoding, latest_words, since
        self._lock, self._ended = threading.RLock(), threading.Event()
        self._owner = os.getpid()
        self._shown = ""
        self._is_row_taken = False  # by something on standard error that has not ended its line

    def keep_drawing(self) -> None:
        self._ended.wait(self._since + _QUIET_S - time.monotonic())
        while not self._ended.is_set():
            with self._lock:
                self._show(self._text())
            self._ended.wait(_TICK_S)

    def end(self) -> None:
        self._ended.set()
        with self._lock:
            self._show("")

    def make_way_for_error(self, write: Callable[[Any], int], content: str | bytes) -> int:
        if os.getpid() != self._owner:  # a fork has no line, and its copy of the lock may be held for ever
            return write(content)
        with self._lock:
            self._show("")
            self._is_row_taken = content[-1:] not in ("\n", "\r", b"\n", b"\r")
            return write(content)

    def make_way_for_output(self, write: Callable[[Any], int], content: str | bytes) -> int:
        if os.getpid() == self._owner:
            with self._lock:
                progress.announce("")
                self._show("")
        return write(content)

    def _text(self) -> str:
        words = self._latest_words()
        if not words or self._is_row_taken or self._ended.is_set():
            return ""
        text = f"sweeplab: {duration(time.monotonic() - self._since)}, {words}"
        return fitted(text, self._columns() - _SPARE_COLUMNS)

    def _show(self, text: str) -> None:
        if text == self._shown:
            return
        if self._is_in_background():
            self._shown = ""  # the shell has written since, and the row is no longer ours to erase
            return
        self._shown = text
        with suppress(OSError):
            os.write(self._terminal, f"{_LINE_START}{text}{_ERASE_REST}".encode(self._encoding, "replace"))

    def _columns(self) -> int:
        with suppress(OSError):
            return os.get_terminal_size(self._terminal).columns or _USUAL_COLUMNS
        return _USUAL_COLUMNS

    def _is_in_background(self) -> bool:
        with suppress(OSError):  # it is not the terminal that controls this process
            return os.tcgetpgrp(self._terminal) != os.getpgrp()
        return False


class _Wrapper:
    """A stream whose writes go through `around`."""

    def __init__(self, stream: IO[Any], around: Callable[..., int]) -> None:
        self._stream, self._around = stream, around

    def write(self, content: str | bytes) -> int:
        return self._around(self._stream.write, content) if len(content) else 0

    def writelines(self, pieces: Iterable[str | bytes]) -> None:
        for piece in pieces:
            self.write(piece)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return _Wrapper(found, self._around) if name == "buffer" else found


def _wrapped(stream: IO[str], around: Callable[..., int]) -> IO[str]:
    return cast(IO[str], _Wrapper(stream, around))


def _is_file(stream: IO[str]) -> bool:
    with suppress(OSError, ValueError):
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    return False


# `--timeout`, over the whole of a command.
#
# Any step can be slow, and many cannot be interrupted: a read that blocks, a solver, one call that encodes a huge
# answer. So all of the command runs in a fork, and this process only watches the clock:
#
#     the fork's           is
#     standard error       passed on at once
#     standard output      held back, and printed only if the command gets to its end
#     unfinished files     deleted if it is killed
#
# Invariant: standard output gets a whole answer or nothing. So the one thing that is not timed is the wait for a slow
# reader, such as a pager, to take an answer that was complete in time.


_tell_watcher: Listener | None = None  # set in the fork


class _Ending(NamedTuple):
    status: int
    printed: bytes


def run_within(seconds: float, since: float, command: Callable[[], int]) -> int:
    """The exit status of `command()`, which has until `seconds` after the monotonic time `since`."""
    check_timeout(seconds)
    fallbacks: list[_Ending] = []

    def receive(message: _Ending | str) -> None:
        if isinstance(message, _Ending):
            fallbacks.append(message)
        else:
            with suppress(OSError):
                sys.stderr.write(message)

    try:
        ending = call_in_foreground(seconds, since, lambda tell: _in_fork(command, tell), receive)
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
