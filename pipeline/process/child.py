"""A child process that can be killed together with everything that it starts, and calls with a time limit in one.

The child runs one function, which talks to the parent through a `Channel`. It may be deep in a native solver when it
is killed, so it cannot clean up, and neither can a parent that is killed. A small *reaper* process therefore stands
between the two:

    parent ── reaper ── child ── a solver ── its helpers

On Linux the reaper adopts every orphan below it, even one in a session of its own. When the child ends, or the parent
ends or sends SIGTERM, the reaper kills its children until none is left. It then exits with the child's status. On
other systems, or if the reaper itself gets SIGKILL, only its process group is killed, and a program that has left that
group survives.

Invariants:

- After `Child.stop`, or after the thread that started the child ends, no descendant and no temporary file is left.
- The reaper signals only its own children, before it has waited for them, so it never hits a reused process id.
"""

import faulthandler
import gc
import os
import pickle
import resource
import select
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import IO, TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

from pipeline.core import files
from pipeline.core.errors import InputError, Stop, SweeplabError
from pipeline.core.text import with_output
from pipeline.process.limits import (
    OUTSIDE_SIGNALS,
    Stopped,
    children_of,
    error_of,
    oom_kill_count,
    stop_of_error,
    stop_of_exit,
    timeout_stop,
)

if TYPE_CHECKING:
    from subprocess import Popen

T = TypeVar("T")
Listener = Callable[[Any], None]
Service = Callable[["Channel"], None]

_STDOUT, _STDERR = 1, 2
_LENGTH_BYTES = 8
_PIPE_BYTES = 2**16
_KEPT_OUTPUT_BYTES = 200_000  # enough to reach past the backtraces of an abort, to the message that gives its cause
_GRACE_S, _GRACE_POLL_S = 1.0, 0.002  # for a child that has closed its pipe to finish exiting
_LIVENESS_POLL_S = 0.1

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGHUP}
_REAPER_SIGNALS = {signal.SIGCHLD, *_STOP_SIGNALS}


# One call with a time limit


def check_timeout(timeout: float) -> None:
    if not timeout > 0:
        raise InputError(f"the timeout must be a positive number of seconds, not {timeout}")


def within(timeout: float | None, work: Callable[[], T]) -> T:
    """Implement `timeout=`: return `work()`, and raise only sweeplab's errors. With None, it runs in this process."""
    if timeout is None:
        return work()
    check_timeout(timeout)
    try:
        return isolated(timeout, work)
    except Stopped as stopped:
        raise error_of(stopped.stop) from None


def isolated(seconds: float, work: Callable[[], T]) -> T:
    """Return `work()` from a fork. A `SweeplabError` is raised again here, and any other failure raises `Stopped`."""
    return _call(lambda _: work(), lambda _: None, seconds, time.monotonic(), foreground=False)


def call_in_foreground(seconds: float, since: float, work: Callable[[Listener], T], listener: Listener) -> T:
    """Like `isolated`, but the fork keeps this process's terminal, and the limit counts from monotonic time `since`.

    `work` is given a function, and whatever it passes to that function reaches `listener` in this process.
    """
    return _call(work, listener, seconds, since, foreground=True)


class _Reply(NamedTuple):
    result: Any
    error: SweeplabError | Stopped | None


def _call(work: Callable[[Listener], T], listener: Listener, seconds: float, since: float, foreground: bool) -> T:
    reply, is_in_time = None, True
    # Ctrl-C is handled at one point. Elsewhere it could orphan the child, or be swallowed by Python's fork hooks.
    with deferred_interrupt() as handle_interrupt:
        child = Child.fork(lambda channel: _send_reply(work, channel), foreground)
        try:
            while reply is None and child.alive and is_in_time:
                left = since + seconds - time.monotonic()
                is_in_time = left > 0  # if not, read once more, since it may be this process that was delayed
                for message in child.receive(min(max(left, 0), _LIVENESS_POLL_S)):
                    if isinstance(message, _Reply):
                        reply = message
                    else:
                        listener(message)
                handle_interrupt()
        finally:
            child.stop()
    if reply is None:
        raise Stopped(timeout_stop(seconds) if child.alive else child.cause_of_death())
    if child.output and sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(child.output, end="", file=sys.stderr, flush=True)  # notes, and what some solvers print
    if reply.error is not None:
        raise reply.error
    return reply.result


def _send_reply(work: Callable[[Listener], object], channel: "Channel") -> None:
    try:
        channel.send(_Reply(work(channel.send), None))
    except SweeplabError as error:
        channel.send(_Reply(None, error))
    except Exception as error:
        channel.send(_Reply(None, Stopped(stop_of_error(error))))


@contextmanager
def deferred_interrupt() -> Iterator[Callable[[], None]]:
    """Delay Ctrl-C until the block ends, or until it calls the function that this yields."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield lambda: None  # only the main thread receives signals
        return
    received: list[FrameType | None] = []

    def handle() -> None:
        if received:
            frame = received.pop()
            received.clear()
            handler(signal.SIGINT, frame)

    signal.signal(signal.SIGINT, lambda _, frame: received.append(frame))
    try:
        yield handle
    finally:
        signal.signal(signal.SIGINT, handler)
        handle()


@deferred_interrupt()  # this also covers the thread's disposal, whose callbacks would swallow the exception
def on_new_thread(work: Callable[[], T]) -> T:
    """Return `work()` from a new thread. Ctrl-C waits for it, so it is never left running."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


# The parent's side


class Channel:
    """One end of a pair of pipes that carry Python objects, each as its length followed by its pickle.

    `multiprocessing.connection` does the same, but is slow to import and blocks on a message that is half written.
    """

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.descriptors = incoming, outgoing
        self.at_end = False  # whether the other end has been closed
        self._incoming = open(incoming, "rb", buffering=0)  # noqa: SIM115
        self._outgoing = open(outgoing, "wb", buffering=0)  # noqa: SIM115
        self._poller = select.poll()
        self._poller.register(incoming, select.POLLIN)
        self._buffer = bytearray()  # the start of a message that has not arrived in full

    @classmethod
    def pair(cls) -> tuple["Channel", "Channel"]:
        (we_read, they_write), (they_read, we_write) = os.pipe(), os.pipe()
        return cls(we_read, we_write), cls(they_read, they_write)

    def send(self, message: object) -> None:
        content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        unsent = memoryview(len(content).to_bytes(_LENGTH_BYTES) + content)
        while unsent:
            unsent = unsent[self._outgoing.write(unsent) :]

    def receive(self, wait_s: float, finish_s: float = 0.0) -> list[Any]:
        """Return the messages that have arrived, waiting up to `wait_s` for the first.

        A message that is partly read gets `finish_s` longer, and is then left for the next call. So neither a huge
        message nor a sender that stops halfway can block the reader.
        """
        messages: list[Any] = []
        deadline = time.monotonic() + wait_s + finish_s
        while self._poller.poll(1000 * wait_s):
            if not (piece := self._incoming.read(_PIPE_BYTES)):
                self.at_end = True
                break
            self._buffer += piece
            messages += self._take_messages()
            if (left := deadline - time.monotonic()) < 0 and self._buffer:
                break
            wait_s = left if self._buffer else 0.0
        return messages

    def close(self) -> None:
        self._incoming.close()
        self._outgoing.close()

    def _take_messages(self) -> Iterator[Any]:
        """Remove the complete messages from the buffer, and yield them."""
        while (end := _LENGTH_BYTES + int.from_bytes(self._buffer[:_LENGTH_BYTES])) <= len(self._buffer):
            message = pickle.loads(memoryview(self._buffer)[_LENGTH_BYTES:end])
            del self._buffer[:end]
            yield message


class Child:
    """A running child. `pid` is its reaper's id, and `alive` says whether more messages can come.

    `status` and `output` are set by `stop`.
    """

    def __init__(self, start: Callable[[Channel, IO[bytes], Path], "_Fork | Popen[bytes]"]) -> None:
        self._workspace = files.new_workspace_path()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._channel, theirs = Channel.pair()
        self._oom_kills = oom_kill_count()
        try:
            self._reaper = start(theirs, self._log, self._workspace)
        finally:
            theirs.close()
        self.pid, self.alive = self._reaper.pid, True
        self.status, self.output = 0, ""
        self._registration = ExitStack()
        self._registration.enter_context(files.register_process_group(self.pid))

    @classmethod
    def fork(cls, service: Service, foreground: bool) -> "Child":
        """Start a fork, which is quick and sees the caller's data.

        In the `foreground` it keeps the parent's session, terminal and output, and leaves Ctrl-C to the parent.
        Otherwise it has a session of its own, and its output goes to a log.
        """
        return cls(lambda channel, log, folder: _Fork(service, channel, None if foreground else log, folder))

    @classmethod
    def spawn(cls, module: str, service: str, environment: Mapping[str, str]) -> "Child":
        """Start a fresh interpreter, whose memory figures are its own, and have it run the named function."""
        import subprocess

        def start(channel: Channel, log: IO[bytes], folder: Path) -> "Popen[bytes]":
            program = f"from {__name__} import run_spawned; run_spawned()"
            arguments = module, service, os.getpid(), folder, *channel.descriptors
            return subprocess.Popen(
                [sys.executable, "-P", "-c", program, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                pass_fds=channel.descriptors,
                start_new_session=True,
                env=environment,
            )

        return cls(start)

    def send(self, message: object) -> None:
        with suppress(BrokenPipeError):  # the child has died, which `receive` will report
            self._channel.send(message)

    def receive(self, wait_s: float, finish_s: float = 0.0) -> list[Any]:
        """Return the child's messages as `Channel.receive` does, and update `alive`."""
        self.alive = self._reaper.poll() is None  # checked first, so that a dead child's last messages are not missed
        messages = self._channel.receive(wait_s, finish_s if self.alive else _GRACE_S)
        if self._channel.at_end:
            self.alive = False
            give_up = time.monotonic() + _GRACE_S
            while not messages and self._reaper.poll() is None and time.monotonic() < give_up:
                time.sleep(_GRACE_POLL_S)
        return messages

    def stop(self) -> None:
        """Kill the child and its descendants, and remove their temporary files."""
        if self._reaper.poll() is None:
            os.kill(self.pid, signal.SIGTERM)
            os.kill(self.pid, signal.SIGCONT)  # in case it has been suspended
        self.status = self._reaper.wait()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)  # in case the reaper was itself killed, or cannot adopt orphans
        self._registration.close()
        files.remove_workspace(self._workspace)
        self._channel.close()
        with self._log:
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _KEPT_OUTPUT_BYTES))
            self.output = self._log.read().decode(errors="replace")

    def with_program_output(self, stop: Stop) -> Stop:
        """Add to `stop` the latest output of a program that the child is waiting for. The child must still run."""
        return stop._replace(message=with_output(stop.message, files.saved_output(self._workspace)))

    def cause_of_death(self) -> Stop:
        """Classify the exit of a child that was no longer `alive` when it was stopped."""
        return stop_of_exit(self.status, self.output, oom_kill_count() > self._oom_kills)

    @property
    def was_killed(self) -> bool:
        """Whether it died of a signal from outside, which need not be the fault of its work."""
        return -self.status in OUTSIDE_SIGNALS


class _Fork:
    """A forked reaper, with the `pid`, `poll` and `wait` of a `Popen`. Without a `log`, it stays in the foreground."""

    def __init__(self, service: Service, channel: Channel, log: IO[bytes] | None, folder: Path) -> None:
        parent = os.getpid()
        self._status: int | None = None
        _prctl()  # loaded here, so that not every fork has to import ctypes
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _REAPER_SIGNALS)  # the reaper must not miss an early signal
        try:
            self.pid = _fork()
            if not self.pid:
                _run_forked(service, channel, log, parent, folder)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def poll(self, flags: int = os.WNOHANG) -> int | None:
        if self._status is None:
            ended, status = os.waitpid(self.pid, flags)
            if ended:
                self._status = os.waitstatus_to_exitcode(status)
        return self._status

    def wait(self) -> int:
        return self.poll(flags=0) or 0


# The reaper and the child


def _run_forked(service: Service, channel: Channel, log: IO[bytes] | None, parent: int, folder: Path) -> NoReturn:
    try:
        with ExitStack() as redirections:
            if log is None:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
            else:
                os.setsid()
                signal.signal(signal.SIGINT, signal.SIG_DFL)
                redirections.enter_context(_output_to(log))
            _split_off_child(channel, parent, folder)
            service(channel)
        os._exit(0)
    finally:
        os._exit(1)  # never return into the caller's code


def run_spawned() -> None:
    """Run the program that `Child.spawn` starts. Only the child imports the service, so the reaper stays small."""
    module, name, parent, folder, incoming, outgoing = sys.argv[1:]
    channel = Channel(int(incoming), int(outgoing))
    _split_off_child(channel, int(parent), Path(folder))
    gc.disable()  # modules live to the end, so searching them for garbage is wasted time, now and later
    service = getattr(import_module(module), name)
    gc.freeze()
    gc.enable()
    service(channel)


@contextmanager
def _output_to(log: IO[bytes]) -> Iterator[None]:
    """Redirect the descriptors, and also Python's streams, which may lead elsewhere or hold the parent's text."""
    os.dup2(log.fileno(), _STDOUT)
    os.dup2(log.fileno(), _STDERR)
    stream = open(_STDERR, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
    with redirect_stdout(stream), redirect_stderr(stream):
        yield


def _split_off_child(channel: Channel, parent: int, folder: Path) -> None:
    """Fork, and return only in the new child. The calling process becomes its reaper."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.pthread_sigmask(signal.SIG_BLOCK, _REAPER_SIGNALS)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _tie_to_parent(parent, signal.SIGTERM)
    reaper = os.getpid()
    if child := _fork():
        channel.close()
        _reap(child, folder)
    _tie_to_parent(reaper, signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _REAPER_SIGNALS)
    files.adopt_workspace(folder)
    faulthandler.enable(_STDERR, all_threads=False)


def _fork() -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about NumPy's idle threads
        return os.fork()


@cache
def _prctl() -> Any:
    """Return Linux's `prctl`, or None on other systems."""
    import ctypes

    return getattr(ctypes.CDLL(None), "prctl", None)


def _tie_to_parent(parent: int, death_signal: signal.Signals) -> None:
    """Ask for a signal when the parent ends, and adopt orphans. The child adopts them so that their time counts."""
    if (prctl := _prctl()) is not None:
        prctl(_PR_SET_PDEATHSIG, death_signal)
        prctl(_PR_SET_CHILD_SUBREAPER, 1)
    if os.getppid() != parent:
        os._exit(1)


def _reap(child: int, folder: Path) -> NoReturn:
    """Wait for the child, or kill it on request. Then clean up after it, and exit in the same way as it did."""
    ended, status = 0, 0
    while not ended:
        if signal.sigwait(_REAPER_SIGNALS) in _STOP_SIGNALS:
            os.kill(child, signal.SIGKILL)
        ended, status = os.waitpid(child, os.WNOHANG)
    while killed := list(filter(_try_kill, children_of(os.getpid()))):  # each death hands us that process's children
        for orphan in killed:
            os.waitpid(orphan, 0)
    files.remove_workspace(folder)
    if os.WIFSIGNALED(status):
        fatal = os.WTERMSIG(status)
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(fatal, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {fatal})
        os.kill(os.getpid(), fatal)
    os._exit(os.WEXITSTATUS(status))


def _try_kill(pid: int) -> bool:
    """Kill a process, or return false if it now belongs to another user."""
    with suppress(PermissionError):
        os.kill(pid, signal.SIGKILL)
        return True
    return False
