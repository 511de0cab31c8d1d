"""A command's standard streams: messages, the progress line of a slow command, and the output under `--timeout`."""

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

_DELAY_S = 2.0
_TICK_S = 0.2
_LINE_START, _ERASE_REST = "\r", "\x1b[K"
_DEFAULT_COLUMNS = 80  # for a terminal that does not report its size
_SPARE_COLUMNS = 3  # room for the echo of a Ctrl-C, since a line that has wrapped cannot be erased
_send_to_parent: Callable[[object], None] | None = None  # set only in the fork that runs under `--timeout`


def replace_closed_streams() -> None:
    """Open a substitute for each standard stream that was closed when the program started.

    Python leaves such a stream as None, and the next file opened would take its descriptor. The substitute for standard
    output fails when it is written to, since an answer that nobody can see is an error.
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


def print_message(message: str) -> None:
    """Print a line on standard error, unless that cannot be written."""
    with suppress(OSError):
        print(f"sweeplab: {message}", file=sys.stderr)


def discard_unwritable_output() -> None:
    """Discard any output that cannot be flushed. Python would complain of it on exit, and change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


# The progress line.


@contextmanager
def show_progress_line(since: float) -> Iterator[None]:
    """While the block runs, show its current stage and the time since the monotonic time `since`:

        sweeplab: 12 s, solving

    The line appears after `_DELAY_S`, and only if standard error is a terminal that can erase a line.
    """
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield
        return
    with ExitStack() as stack:
        line = _ProgressLine(
            sys.stderr.fileno(), sys.stderr.encoding, stack.enter_context(progress.watch_progress()), since
        )
        stack.enter_context(redirect_stderr(cast(IO[str], _InterceptedStream(sys.stderr, line.write_error))))
        if not _is_file(sys.stdout):
            stack.enter_context(redirect_stdout(cast(IO[str], _InterceptedStream(sys.stdout, line.write_output))))
        stack.callback(line.end)
        threading.Thread(target=line.draw_until_ended, name="progress line", daemon=True).start()
        yield


class _ProgressLine:
    """The progress line. A thread redraws it with the latest stage that was passed to `announce`.

    Solvers run in forked processes, so they cannot block that thread.

    Invariant: the line is never on the screen when anything else is written. Each write to `sys.stdout` or `sys.stderr`
    erases it first. After a write to standard error, it returns once that text has ended its line, so it does not
    disturb a progress bar. After a write to standard output, it returns only with the next stage, since a program that
    reads the pipe may be using the same terminal.
    """

    def __init__(self, terminal: int, encoding: str, current_stage: Callable[[], str], since: float) -> None:
        self._terminal, self._encoding, self._current_stage, self._since = terminal, encoding, current_stage, since
        self._lock, self._ended = threading.RLock(), threading.Event()
        self._pid = os.getpid()
        self._shown = ""
        self._is_row_in_use = False  # by text on standard error that does not yet end in a newline

    def draw_until_ended(self) -> None:
        self._ended.wait(self._since + _DELAY_S - time.monotonic())
        while not self._ended.is_set():
            with self._lock:
                self._show(self._text())
            self._ended.wait(_TICK_S)

    def end(self) -> None:
        self._ended.set()
        with self._lock:
            self._show("")

    def write_error(self, write: Callable[[Any], int], content: str | bytes) -> int:
        if os.getpid() != self._pid:  # a fork has no line, and its copy of the lock may be held for ever
            return write(content)
        with self._lock:
            self._show("")
            self._is_row_in_use = content[-1:] not in ("\n", "\r", b"\n", b"\r")
            return write(content)

    def write_output(self, write: Callable[[Any], int], content: str | bytes) -> int:
        if os.getpid() == self._pid:
            with self._lock:
                progress.announce("")
                self._show("")
        return write(content)

    def _text(self) -> str:
        stage = self._current_stage()
        if not stage or self._is_row_in_use or self._ended.is_set():
            return ""
        text = f"sweeplab: {_format_duration(time.monotonic() - self._since)}, {stage}"
        return _fit_to_width(text, self._columns() - _SPARE_COLUMNS)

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
            return os.get_terminal_size(self._terminal).columns or _DEFAULT_COLUMNS
        return _DEFAULT_COLUMNS

    def _is_in_background(self) -> bool:
        with suppress(OSError):  # it is not the terminal that controls this process
            return os.tcgetpgrp(self._terminal) != os.getpgrp()
        return False


class _InterceptedStream:
    """A stream that calls `intercept(write, content)` in place of each `write(content)`."""

    def __init__(self, stream: IO[Any], intercept: Callable[..., int]) -> None:
        self._stream, self._intercept = stream, intercept

    def write(self, content: str | bytes) -> int:
        return self._intercept(self._stream.write, content) if len(content) else 0

    def writelines(self, pieces: Iterable[str | bytes]) -> None:
        for piece in pieces:
            self.write(piece)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return _InterceptedStream(found, self._intercept) if name == "buffer" else found


def _is_file(stream: IO[str]) -> bool:
    with suppress(OSError, ValueError):
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    return False


def _fit_to_width(text: str, columns: int) -> str:
    r"""Return as much of `text` as fits in `columns`, with unprintable characters replaced.

    >>> _fit_to_width("reading a\nb.mine", 11), _fit_to_width("地雷地雷", 5)
    ('reading a?b', '地雷')
    """
    shown = ""
    for character in (one if one.isprintable() else "?" for one in text):
        columns -= 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if columns < 0:
            break
        shown += character
    return shown


def _format_duration(seconds: float) -> str:
    """Return a duration in the one or two largest units that suit it.

    >>> _format_duration(59.9), _format_duration(61), _format_duration(7500)
    ('59 s', '1 min 01 s', '2 h 05 min')
    """
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"


# `--timeout`.


class _CommandResult(NamedTuple):
    status: int
    printed: bytes


def run_with_timeout(seconds: float, since: float, command: Callable[[], int]) -> int:
    """Return the exit status of `command()`, which has until `seconds` after the monotonic time `since`.

    Any step can be slow, and many cannot be interrupted: a blocking read, a solver, or one call that encodes a huge
    answer. So the whole command runs in a fork, and this process only watches the clock. The fork's standard error is
    forwarded at once. Its standard output is captured, and printed only if the command finishes. If the fork is killed,
    its unfinished files are deleted.

    Invariant: standard output gets a whole answer or nothing. So the one thing that is not timed is the wait for a slow
    reader, such as a pager, to take an answer that was complete in time.
    """
    from pipeline.core.errors import Termination
    from pipeline.process.child import call_in_foreground, check_timeout
    from pipeline.process.limits import Stopped, error_of

    check_timeout(seconds)
    fallbacks: list[_CommandResult] = []

    def receive(message: _CommandResult | str) -> None:
        if isinstance(message, _CommandResult):
            fallbacks.append(message)
        else:
            with suppress(OSError):
                sys.stderr.write(message)

    try:
        result = call_in_foreground(seconds, since, lambda send: _run_in_fork(command, send), receive)
    except Stopped as stopped:
        if not (fallbacks and stopped.stop.termination == Termination.TIMEOUT):
            raise error_of(stopped.stop) from None
        result = fallbacks[-1]
    if not isinstance(result, _CommandResult):
        raise result
    _write_output(result.printed)
    return result.status


def set_timeout_fallback(show: Callable[[], int]) -> None:
    """Make the command end with the output and the exit status of `show()`, if its time runs out from now on."""
    if _send_to_parent is not None:
        _send_to_parent(_capture_output(show))


def _run_in_fork(command: Callable[[], int], send: Callable[[object], None]) -> _CommandResult | OSError | MemoryError:
    global _send_to_parent
    _send_to_parent = send
    try:
        with redirect_stderr(_ForwardedErrors(send)):
            return _capture_output(command)
    except (OSError, MemoryError) as error:  # `main` reports these, as it does without a timeout
        return error


def _capture_output(command: Callable[[], int]) -> _CommandResult:
    captured = _CapturedOutput(sys.stdout)
    text = io.TextIOWrapper(captured, sys.stdout.encoding or "utf-8", sys.stdout.errors, write_through=True)
    with redirect_stdout(text):
        return _CommandResult(command(), captured.getvalue())


def _write_output(printed: bytes) -> None:
    if not printed:
        return
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(printed)
    else:  # a caller of `main` has put a `StringIO` there
        sys.stdout.write(printed.decode())


class _CapturedOutput(io.BytesIO):
    """A buffer that poses as the real stream, so that colours and the overwrite guard follow the real destination."""

    def __init__(self, real: TextIO) -> None:
        self._real = real

    def isatty(self) -> bool:
        return self._real.isatty()

    def fileno(self) -> int:
        return self._real.fileno()


class _ForwardedErrors(io.StringIO):
    """The fork's standard error, which sends its text to the parent."""

    def __init__(self, send: Callable[[object], None]) -> None:
        self._send = send

    def write(self, text: str) -> int:
        self._send(text)
        return len(text)
