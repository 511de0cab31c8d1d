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
import os
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NoReturn, Protocol

from pipeline.base.isolation import warden, workspace
from pipeline.base.isolation.channel import Channel
from pipeline.base.isolation.stops import OUTSIDE_SIGNALS, kills_for_memory, stop_of_exit
from pipeline.base.outcomes import Stop
from pipeline.base.text import with_output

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
        self._kernel_kills = kills_for_memory()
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
            warden.dismiss(self.pid)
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
        return stop._replace(message=with_output(stop.message, workspace.last_words(self._workspace)))

    def cause_of_death(self) -> Stop:
        """For a child that was no longer `alive` when it was stopped."""
        return stop_of_exit(self.status, self.output, kills_for_memory() > self._kernel_kills)

    @property
    def was_killed(self) -> bool:
        """Whether that cause is a signal that somebody sent, and so need not be the fault of the work."""
        return -self.status in OUTSIDE_SIGNALS


class _Fork:
    """Without a `log`, it is a deputy."""

    def __init__(self, service: Service, channel: Channel, log: IO[bytes] | None, folder: Path) -> None:
        parent = os.getpid()
        self._status: int | None = None
        warden.prctl()
        with warden.signals_held():
            self.pid = warden.fork()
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
    warden.become_ward(parent, let_go=channel.close, tidy_up=lambda: workspace.remove(folder))
    workspace.adopt(folder)
    faulthandler.enable(_STDERR, all_threads=False)
    service()(channel)


if __name__ == "__main__":
    module, function, parent_id, own_folder, incoming, outgoing = sys.argv[1:]
    to_parent = Channel(int(incoming), int(outgoing))
    _serve(lambda: getattr(import_module(module), function), to_parent, int(parent_id), Path(own_folder))
