"""A process that does work for us, and can be watched and killed.

The child runs one function of a `Channel`, in a session of its own, with its output going to a log. It starts in one
of two ways, and from then on they are alike:

- `Child.forked` is quick and sees the caller's data, which suits a single call;
- `Child.spawned` is a fresh interpreter, so its memory figures are its own, which suits measurements.

`Child.deputy` is a fork that acts for its parent, and so keeps the parent's session, terminal and output.

Invariant: after `stop`, neither the child nor any program that it has started is left, nor anything in its `workspace`.
The same holds if the thread that started the child ends first. A `warden` sees to both, and has the `pid`.
"""

import faulthandler
import math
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
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import IO, Any, NamedTuple, NoReturn, Protocol, TypeVar

from pipeline.core import workspace
from pipeline.core.errors import InputError, SweeplabError
from pipeline.core.outcomes import Stop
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

# Python objects over a pair of pipes, each as its length and then its pickle.
#
# `multiprocessing.connection` does the same, but importing it would add a tenth to the start-up of a command.


_LENGTH_BYTES = 8


class Channel:
    """One end. It owns both file descriptors."""

    # The length or the pickle that is being read, and the part of it that has yet to come.
    _content: bytearray
    _is_length: bool
    _unfilled: memoryview

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.descriptors = incoming, outgoing
        self._incoming = open(incoming, "rb", buffering=0)  # noqa: SIM115
        self._outgoing = open(outgoing, "wb", buffering=0)  # noqa: SIM115
        self._poller = select.poll()
        self._poller.register(incoming, select.POLLIN)
        self._expect(_LENGTH_BYTES, is_length=True)

    @classmethod
    def pair(cls) -> tuple["Channel", "Channel"]:
        (we_read, they_write), (they_read, we_write) = os.pipe(), os.pipe()
        return cls(we_read, we_write), cls(they_read, they_write)

    def send(self, message: object) -> None:
        content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        unsent = memoryview(len(content).to_bytes(_LENGTH_BYTES) + content)
        while unsent:
            unsent = unsent[self._outgoing.write(unsent) :]

    def is_ready(self, wait_s: float = 0.0) -> bool:
        """Whether a message, or the end of them all, is there to be received."""
        return bool(self._poller.poll(1000 * wait_s))

    def receive(self) -> Any:
        """Raises `EOFError` once the other end is closed."""
        self.read_until(math.inf)
        content = self._content
        self._expect(_LENGTH_BYTES, is_length=True)
        return pickle.loads(content)

    def read_until(self, deadline: float) -> bool:
        """Whether a whole message is in by that monotonic time. If not, the next call goes on with the part that is.

        So neither a huge message nor a sender that stops halfway can hold the reader up. Raises as `receive` does.
        """
        while self._unfilled:
            if deadline < math.inf and not self.is_ready(max(deadline - time.monotonic(), 0)):
                return False
            if not (received := self._incoming.readinto(self._unfilled)):
                raise EOFError
            self._unfilled = self._unfilled[received:]
            if self._is_length and not self._unfilled:
                self._expect(int.from_bytes(self._content), is_length=False)
            elif self._unfilled and time.monotonic() > deadline:
                return False
        return True

    def close(self) -> None:
        self._incoming.close()
        self._outgoing.close()

    def _expect(self, size: int, is_length: bool) -> None:
        self._content = bytearray(size)
        self._is_length = is_length
        self._unfilled = memoryview(self._content)


# A small process that stands between a parent and its child, so that nothing which the child starts is ever left.
#
# The child, or *ward*, may be deep in a native solver or be killed at any moment, so it cannot tidy up. Neither can a
# parent that is killed. The warden only waits:
#
#     parent ── warden ── ward ── a solver ── its helpers
#
# On Linux every orphan below it becomes its own child, even one in a session of its own. When the ward ends, or the
# parent does or asks for it, the warden kills its children until it has none, and then ends just as the ward did.
#
# Invariant: it signals only its own children, and only before it has waited for them. So no id can be somebody else's.


_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_ORDERS_TO_END = {signal.SIGTERM, signal.SIGHUP}
_AWAITED = {signal.SIGCHLD, *_ORDERS_TO_END}


@contextmanager
def signals_held() -> Iterator[None]:
    """Around the fork of a warden, which must miss no order. They stay held in the warden."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def fork() -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about NumPy's idle threads
        return os.fork()


def dismiss(warden: int) -> None:
    """Have it end everything, even if it has been suspended."""
    os.kill(warden, signal.SIGTERM)
    os.kill(warden, signal.SIGCONT)


def become_ward(parent: int, let_go: Callable[[], None], tidy_up: Callable[[], None]) -> None:
    """Fork, and return only in the ward.

    This one is its warden: it calls `let_go` to close the ward's files, and `tidy_up` once all below it have ended.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _depend_on(parent, signal.SIGTERM)
    warden = os.getpid()
    if ward := fork():
        let_go()
        _watch(ward, tidy_up)
    _depend_on(warden, signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _AWAITED)


@cache
def prctl() -> Any:
    """None except on Linux. A parent that calls this first spares each fork the import."""
    import ctypes

    return getattr(ctypes.CDLL(None), "prctl", None)


def _depend_on(parent: int, at_its_end: signal.Signals) -> None:
    """Also adopt the orphans below: the ward does so that their time counts as its own."""
    if prctl() is not None:
        prctl()(_PR_SET_PDEATHSIG, at_its_end)
        prctl()(_PR_SET_CHILD_SUBREAPER, 1)
    if os.getppid() != parent:
        os._exit(1)


def _watch(ward: int, tidy_up: Callable[[], None]) -> NoReturn:
    ended, status = 0, 0
    while not ended:
        if signal.sigwait(_AWAITED) in _ORDERS_TO_END:
            os.kill(ward, signal.SIGKILL)
        ended, status = os.waitpid(ward, os.WNOHANG)
    _end_orphans()
    tidy_up()
    if os.WIFSIGNALED(status):
        fatal = os.WTERMSIG(status)
        with suppress(OSError):  # SIGKILL has no handler to take away
            signal.signal(fatal, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {fatal})
        os.kill(os.getpid(), fatal)
    os._exit(os.WEXITSTATUS(status))


def _end_orphans() -> None:
    """The children of each come to us as it dies. One that has become another user's is out of our reach."""
    while killed := list(filter(_kill, children_of(os.getpid()))):
        for orphan in killed:
            os.waitpid(orphan, 0)


def _kill(child: int) -> bool:
    with suppress(PermissionError):
        os.kill(child, signal.SIGKILL)
        return True
    return False


Service = Callable[[Channel], None]

_STDOUT, _STDERR = 1, 2
_KEPT_OUTPUT_BYTES = 200_000  # enough to reach past the backtraces of an abort, to the message that gives its cause
_GRACE_S, _GRACE_POLL_S = 1.0, 0.002  # for a child that has closed its pipe to finish exiting
_PATIENCE_S = 1.0


class _Handle(Protocol):
    """The part of `subprocess.Popen` that is needed here."""

    pid: int

    def poll(self) -> int | None: ...

    def wait(self) -> int: ...


class Child:
    """`alive` says whether more messages can come. `status` and `output` are known after `stop`."""

    def __init__(self, start: Callable[[Channel, IO[bytes], Path], _Handle]) -> None:
        self._workspace = workspace.new_name()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._channel, theirs = Channel.pair()
        self._kernel_kills = oom_kill_count()
        try:
            self._handle = start(theirs, self._log, self._workspace)
        finally:
            theirs.close()
        self.pid, self.alive = self._handle.pid, True
        self.status, self.output = 0, ""
        self._registration = ExitStack()
        self._registration.enter_context(workspace.process_group(self.pid))

    @classmethod
    def forked(cls, service: Service) -> "Child":
        return cls(lambda channel, log, folder: _Fork(service, channel, log, folder))

    @classmethod
    def deputy(cls, service: Service) -> "Child":
        """It ignores Ctrl-C, which its parent hears too."""
        return cls(lambda channel, _, folder: _Fork(service, channel, None, folder))

    @classmethod
    def spawned(cls, service: Service, environment: Mapping[str, str]) -> "Child":
        """`service` is a function at the top of a module, which the child imports."""
        import subprocess

        def start(channel: Channel, log: IO[bytes], folder: Path) -> _Handle:
            arguments = service.__module__, service.__name__, os.getpid(), folder, *channel.descriptors
            return subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                pass_fds=channel.descriptors,
                start_new_session=True,
                env=environment,
            )

        return cls(start)

    def send(self, message: object) -> None:
        with suppress(BrokenPipeError):  # it has died, as `receive` will find
            self._channel.send(message)

    def receive(self, wait_s: float = 0.0, patience_s: float = _PATIENCE_S) -> list[Any]:
        """All the messages so far, after waiting up to `wait_s` for the first.

        One that is still arriving `patience_s` after that is left for the next call.
        """
        self.alive = self._handle.poll() is None  # asked first, so that the last words of a dead child are not missed
        messages: list[Any] = []
        deadline = time.monotonic() + wait_s + (patience_s if self.alive else _GRACE_S)
        try:
            while self._channel.is_ready(0.0 if messages else wait_s) and self._channel.read_until(deadline):
                messages.append(self._channel.receive())
        except EOFError:
            self.alive = False
            give_up = time.monotonic() + _GRACE_S
            while not messages and self._handle.poll() is None and time.monotonic() < give_up:
                time.sleep(_GRACE_POLL_S)
        return messages

    def stop(self) -> None:
        if self._handle.poll() is None:
            dismiss(self.pid)
        self.status = self._handle.wait()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)  # for a warden that was itself killed, or adopts no orphans
        self._registration.close()
        workspace.remove(self._workspace)
        self._channel.close()
        with self._log:
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _KEPT_OUTPUT_BYTES))
            self.output = self._log.read().decode(errors="replace")

    def with_last_words(self, stop: Stop) -> Stop:
        """With the end of the output of a program that the child is waiting for, if any. Call it before `stop`."""
        return stop._replace(message=with_output(stop.message, workspace.saved_output(self._workspace)))

    def cause_of_death(self) -> Stop:
        """For a child that was no longer `alive` when it was stopped."""
        return stop_of_exit(self.status, self.output, oom_kill_count() > self._kernel_kills)

    @property
    def was_killed(self) -> bool:
        """Whether that cause is a signal that somebody sent, and so need not be the fault of the work."""
        return -self.status in OUTSIDE_SIGNALS


class _Fork:
    """Without a `log`, it is a deputy."""

    def __init__(self, service: Service, channel: Channel, log: IO[bytes] | None, folder: Path) -> None:
        parent = os.getpid()
        self._status: int | None = None
        prctl()
        with signals_held():
            self.pid = fork()
            if not self.pid:
                self._run(service, channel, log, parent, folder)

    @staticmethod
    def _run(service: Service, channel: Channel, log: IO[bytes] | None, parent: int, folder: Path) -> NoReturn:
        try:
            if log is None:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                _serve(lambda: service, channel, parent, folder)
            else:
                os.setsid()
                signal.signal(signal.SIGINT, signal.SIG_DFL)
                with _output_to(log):
                    _serve(lambda: service, channel, parent, folder)
            os._exit(0)
        finally:
            os._exit(1)  # never return into the caller's code

    def poll(self, flags: int = os.WNOHANG) -> int | None:
        if self._status is None:
            ended, status = os.waitpid(self.pid, flags)
            if ended:
                self._status = os.waitstatus_to_exitcode(status)
        return self._status

    def wait(self) -> int:
        return self.poll(flags=0) or 0


@contextmanager
def _output_to(log: IO[bytes]) -> Iterator[None]:
    """Python's streams too, since the parent's may lead elsewhere than to the descriptors, or hold unwritten text."""
    os.dup2(log.fileno(), _STDOUT)
    os.dup2(log.fileno(), _STDERR)
    stream = open(_STDERR, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
    with redirect_stdout(stream), redirect_stderr(stream):
        yield


def _serve(service: Callable[[], Service], channel: Channel, parent: int, folder: Path) -> None:
    """The service is looked up only in the ward, so that a spawned warden stays small."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    become_ward(parent, let_go=channel.close, tidy_up=lambda: workspace.remove(folder))
    workspace.adopt(folder)
    faulthandler.enable(_STDERR, all_threads=False)
    service()(channel)


if __name__ == "__main__":
    module, function, parent_id, own_folder, incoming, outgoing = sys.argv[1:]
    to_parent = Channel(int(incoming), int(outgoing))
    _serve(lambda: getattr(import_module(module), function), to_parent, int(parent_id), Path(own_folder))


# Ctrl-C, held back over steps that must not be left half done.


T = TypeVar("T")


@contextmanager
def deferred_interrupt() -> Iterator[Callable[[], None]]:
    """A SIGINT during the block takes effect after it, or when the block calls the function that it is given."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield lambda: None  # no other thread hears signals
        return
    heard: list[FrameType | None] = []

    def let_through() -> None:
        if heard:
            frame = heard.pop()
            heard.clear()
            handler(signal.SIGINT, frame)

    signal.signal(signal.SIGINT, lambda _, frame: heard.append(frame))
    try:
        yield let_through
    finally:
        signal.signal(signal.SIGINT, handler)
        let_through()


@deferred_interrupt()  # also over the thread's disposal, whose callbacks would swallow the exception
def on_new_thread(work: Callable[[], T]) -> T:
    """`work()`, which is never left running."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


# One call in a child process, under a time limit.


Listener = Callable[[Any], None]

_LIVENESS_POLL_S = 0.1


class _Reply(NamedTuple):
    result: Any
    error: SweeplabError | Stopped | None


def check_timeout(timeout: float) -> None:
    if not timeout > 0:
        raise InputError(f"the timeout must be a positive number of seconds, not {timeout}")


def within(timeout: float | None, work: Callable[[], T]) -> T:
    """`work()` as `timeout=` promises it: in this process if that is None, and with only our own errors if not."""
    if timeout is None:
        return work()
    check_timeout(timeout)
    try:
        return isolated(timeout, work)
    except Stopped as stopped:
        raise error_of(stopped.stop) from None


def isolated(seconds: float, work: Callable[[], T]) -> T:
    """`work()` in a fork. An error that it raises on purpose is raised here, and any other end as `Stopped`."""
    result: T = _call(Child.forked, lambda _: work(), lambda _: None, seconds, time.monotonic())
    return result


def call_in_foreground(seconds: float, since: float, work: Callable[[Listener], T], observe: Listener) -> T:
    """As `isolated`, but in a `Child.deputy`, and with the seconds counted from the monotonic time `since`.

    `work` is given a function, and whatever it passes to that reaches `hear` in this process.
    """
    result: T = _call(Child.deputy, work, observe, seconds, since)
    return result


def _call(
    start: Callable[..., Child], work: Callable[[Listener], object], observe: Listener, seconds: float, since: float
) -> Any:
    reply, is_in_time = None, True
    # Ctrl-C is let in at one place. Elsewhere it could orphan the child, or be swallowed by Python's hooks on a fork.
    with deferred_interrupt() as let_interrupt_through:
        child = start(lambda channel: _answer(work, channel))
        try:
            while reply is None and child.alive and is_in_time:
                left = since + seconds - time.monotonic()
                is_in_time = left > 0  # if not, one last look: it may be this process that was held up
                for message in child.receive(min(max(left, 0), _LIVENESS_POLL_S), patience_s=0):
                    if isinstance(message, _Reply):
                        reply = message
                    else:
                        observe(message)
                let_interrupt_through()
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


def _answer(work: Callable[[Listener], object], channel: Channel) -> None:
    try:
        channel.send(_Reply(work(channel.send), None))
    except SweeplabError as error:
        channel.send(_Reply(None, error))
    except Exception as error:
        channel.send(_Reply(None, Stopped(stop_of_error(error))))
