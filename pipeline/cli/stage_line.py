"""The line on a terminal that says what a slow command is doing, and for how long it has run:

    sweeplab: 12 s, solving

A thread redraws it from the words that `base.stages` last heard. Solvers run in forks, so they cannot hold it up.

Invariant: the line is never on the screen when anything else is written. For that, `sys.stdout` and `sys.stderr` are
wrapped, and each write erases it first. It comes back only where it can spoil nothing:

    after a write to     the line comes back
    standard error       once that has ended its own line, so it keeps clear of a progress bar
    standard output      with the next stage, since a reader of the pipe may be using the same terminal
"""

import os
import stat
import sys
import threading
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import IO, Any, cast

from pipeline.core import progress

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
        line = _StageLine(sys.stderr.fileno(), sys.stderr.encoding, stack.enter_context(progress.listening()), since)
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
