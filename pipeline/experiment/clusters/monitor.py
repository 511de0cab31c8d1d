"""Monitoring a Dask cluster: which workers can be given work, and whether the scheduler is still there.

`ClusterMonitor` runs on the client's event loop, so nothing in the cluster can block the driver. It has two tasks. One
polls the scheduler, and may wait for ever: it lists the workers, checks the environment of new ones, and recalls
batches from silent and paused ones. The other only keeps time, and moves the connection between three states:

    ANSWERING   The usual state.
    SILENT      The scheduler has not answered for `silence_s`. The connection is kept and nothing is recalled, since a
                scheduler that is only busy still has our batches running.
    LOST        The connection broke, or another scheduler has taken the address. Every batch is recalled, and a new
                client tries to connect.

The run fails after `patience_s` in which it has not had both an answering scheduler and a usable worker. Time in which
the driver was suspended does not count. `WorkerHealth` holds the rules for single workers, and does no I/O.

The monitor never changes another client's work: a silent worker is avoided, not removed from the cluster.
"""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from pipeline.core.errors import InputError, LimitError
from pipeline.experiment.worker import WorkerConfig, describe_worker

SILENCE_S = 20.0
_POLL_S = 1.0
_TICK_S = 0.25
_MAX_STEP_S = 3.0  # the most that one gap between two polls or ticks counts for
_MIN_MISSED_HEARTBEATS = 4  # Dask spaces heartbeats out as a cluster grows
_PAUSE_REASONS = {"paused": "paused for lack of memory", "closing_gracefully": "being retired"}  # by Dask's status
_RESUME = "run the command again to resume"


class UsableWorkers(NamedTuple):
    """The workers that can be given work now. `includes_all` is false if the scheduler has other workers too."""

    addresses: tuple[str, ...] = ()
    names: frozenset[str] = frozenset()
    threads: int = 0
    includes_all: bool = True


@dataclass
class _Worker:
    address: str
    name: str
    threads: int
    heartbeat: float
    silent_s: float = 0.0
    is_silent: bool = False
    pause_reason: str | None = None
    is_accepted: bool = False
    refusal: str | None = None

    def __str__(self) -> str:
        return f"worker {self.address}" if self.name == self.address else f"worker {self.name} at {self.address}"


class WorkerHealth:
    """Tracks which workers are accepted, refused, silent or paused, and passes each change to `notify`.

    A worker sends the scheduler a heartbeat about every second, however long its trials take, since those run in other
    processes. Each poll gives the time of every worker's latest heartbeat. Those times are only compared for equality,
    so the machines' clocks need not agree: a worker is silent once its time has not changed for `silence_s`.

    The gap between two polls counts for at most `_MAX_STEP_S`. A longer gap means that the driver or the scheduler was
    itself held up, and heartbeats may be waiting unread in a socket:

        poll at       0    1    2    600    601
        heartbeat     a    b    b    b      c
        silent for    0    0    1    4      0

    A heartbeat does not show that a worker takes work. Dask pauses a worker whose own process nears its memory limit.
    That worker finishes its running tasks and starts no others. Each poll gives that status too.

    Invariant: neither silence nor a pause is final. A worker that is heard again, or resumes, is used again.
    """

    def __init__(self, config: WorkerConfig, notify: Callable[[str], None]) -> None:
        self._config, self._notify = config, notify
        self._workers: dict[str, _Worker] = {}  # by address
        self._reported_memories_mb: set[int] = set()
        self.hosts: list[dict[str, Any]] = []

    def record_poll(self, present: Mapping[str, Mapping[str, Any]], elapsed_s: float, silence_s: float) -> None:
        """Take in the scheduler's description of its workers, by address, `elapsed_s` after the previous one."""
        for address in self._workers.keys() - present.keys():
            gone = self._workers.pop(address)
            if gone.is_accepted and not gone.is_silent:
                self._notify(f"{gone} has left; its trials go to other workers")
        for address, description in present.items():
            worker, heartbeat = self._workers.get(address), description["last_seen"]
            if worker is None:
                worker = _Worker(address, str(description["name"]), description["nthreads"], heartbeat)
                self._workers[address] = worker
            elif heartbeat != worker.heartbeat:
                if worker.is_silent:
                    self._notify(f"{worker} is responding again")
                worker.heartbeat, worker.silent_s, worker.is_silent = heartbeat, 0.0, False
            elif not worker.is_silent:
                worker.silent_s += min(elapsed_s, _MAX_STEP_S)
                if worker.silent_s >= silence_s:
                    worker.is_silent = True
                    self._notify(f"{worker} has been silent for {silence_s:g} s; its trials go to other workers")
            if (reason := _PAUSE_REASONS.get(description.get("status", ""))) != worker.pause_reason:
                worker.pause_reason = reason
                change = f"is {reason}; its waiting trials go to other workers" if reason else "has resumed"
                self._notify(f"{worker} {change}")

    def record_check(self, address: str, answer: Any) -> None:
        """Accept or refuse a worker. `answer` is what `describe_worker` returned or raised on it."""
        worker = self._workers.get(address)
        if worker is None or isinstance(answer, OSError | TimeoutError):
            return  # it has left, or is too busy to answer and will be asked again
        differences = (
            [f"no working installation of sweeplab ({answer!r})"]
            if isinstance(answer, BaseException)
            else answer["differences"]
        )
        if differences:
            worker.refusal = f"worker {address} is refused: it has {'; '.join(differences)}"
            self._notify(worker.refusal)
            return
        worker.is_accepted = True
        if answer["machine"] not in self.hosts:
            self.hosts.append(answer["machine"])
        memory_mb = answer["memory_mb"]
        if memory_mb < self._config.limits.memory_mb and memory_mb not in self._reported_memories_mb:
            self._reported_memories_mb.add(memory_mb)
            self._notify(
                f"some workers have only {memory_mb:,} MB, so they run one trial at a time, with that as its memory"
                " limit"
            )

    def clear(self) -> None:
        self._workers.clear()

    def usable(self) -> UsableWorkers:
        usable = [worker for worker in self._responsive() if not worker.pause_reason]
        return UsableWorkers(
            addresses=tuple(worker.address for worker in usable),
            names=frozenset(worker.name for worker in usable),
            threads=sum(worker.threads for worker in usable),
            includes_all=len(usable) == len(self._workers),
        )

    def silent(self) -> list[str]:
        return [worker.address for worker in self._workers.values() if worker.is_silent]

    def paused(self) -> dict[str, str]:
        """Return the reason for each pause of a worker that would otherwise be usable, by address."""
        return {worker.address: worker.pause_reason for worker in self._responsive() if worker.pause_reason}

    def unchecked(self) -> list[str]:
        return [one.address for one in self._workers.values() if not (one.is_accepted or one.refusal or one.is_silent)]

    def refusal_of_all(self) -> str | None:
        """Return the first refusal, if every worker that could become usable has been refused."""
        if self.unchecked() or any(worker.is_accepted for worker in self._workers.values()):
            return None
        return next((worker.refusal for worker in self._workers.values() if worker.refusal), None)

    def _responsive(self) -> list[_Worker]:
        return [worker for worker in self._workers.values() if worker.is_accepted and not worker.is_silent]


class Recovery(NamedTuple):
    """What a kind of cluster can do about a fault. The functions are called on the client's event loop."""

    reconnect: Callable[[], Awaitable[Any]] | None = None  # returns a new client
    replace_worker: Callable[[str], None] | None = None  # takes the address of a silent worker
    restart_s: float = math.inf  # how long to keep trying a host that answers but has no scheduler


class Submitter(Protocol):
    """What the monitor needs from the code that sends batches. A recalled batch returns an empty report."""

    def set_workers(self, client: Any, usable: UsableWorkers) -> None:
        """Send further batches through this client, to these workers."""

    def recall_all(self) -> None: ...

    async def recall_from(self, workers: Sequence[str]) -> None:
        """Recall the batches that these workers are running, have queued, or have finished and not handed over."""

    async def recall_queued(self, worker: str) -> None:
        """Recall the batches that a paused worker has not started. It still finishes and hands over the others."""


class _State(Enum):
    ANSWERING = auto()
    SILENT = auto()
    LOST = auto()


class ClusterMonitor:
    """Watches the scheduler and the workers. Other threads may read its public attributes, and pop from `notes`."""

    def __init__(
        self,
        client: Any,
        config: WorkerConfig,
        submitter: Submitter,
        recovery: Recovery,
        patience_s: float,
        silence_s: float,
    ) -> None:
        self._config, self._submitter, self._recovery = config, submitter, recovery
        self._patience_s, self._silence_s = patience_s, silence_s
        self.notes: deque[str] = deque()
        self._health = WorkerHealth(config, self.notes.append)
        self.hosts = self._health.hosts
        self.usable = UsableWorkers()
        self.is_checking_workers = False
        self.failure: Exception | None = None
        self._requests: dict[str, asyncio.Task[None]] = {}  # one for each worker, so that a frozen one delays no other
        self._unusable_s = 0.0  # since the run last had both an answering scheduler and a usable worker
        self._has_reconnected = False
        self._use_client(client)

    def _use_client(self, client: Any) -> None:
        self._client, self._stream, self._state = client, client.scheduler_comm, _State.ANSWERING
        self._scheduler_id: str | None = None
        self._is_other_scheduler = False
        self._unanswered_s = 0.0

    async def run(self) -> None:
        """Monitor the cluster until this task is cancelled or has set `failure`."""
        polling, last_tick = asyncio.create_task(self._poll()), time.monotonic()
        try:
            while True:
                await asyncio.sleep(_TICK_S)
                if polling.done():
                    polling.result()
                if self._state is not _State.LOST and self._is_disconnected():
                    polling.cancel()
                    self._handle_lost_scheduler()
                    polling = asyncio.create_task(self._poll())
                previous_tick, last_tick = last_tick, time.monotonic()
                self._advance_clocks(min(last_tick - previous_tick, _MAX_STEP_S))
        except Exception as error:
            self.failure = error
        finally:
            for task in (polling, *self._requests.values()):
                task.cancel()

    def _is_disconnected(self) -> bool:
        """Dask's client may reconnect by itself. It then has a new stream and has lost its futures, so that counts."""
        is_same_stream = self._client.status == "running" and self._client.scheduler_comm is self._stream
        return not is_same_stream or self._stream.closed() or self._is_other_scheduler

    def _handle_lost_scheduler(self) -> None:
        if self._recovery.reconnect is None:
            raise LimitError(f"lost the connection to the scheduler; {_RESUME}")
        self._state = _State.LOST
        self.notes.append("lost the connection to the scheduler; trying to connect again")
        for request in self._requests.values():
            request.cancel()
        self._health.clear()
        self._publish_workers()
        self._submitter.recall_all()

    def _advance_clocks(self, step_s: float) -> None:
        """Count `step_s` towards the limits on silence and patience, and raise if the run cannot go on."""
        self._unanswered_s += step_s
        if self._state is _State.ANSWERING and self._unanswered_s >= self._silence_s:
            self._state = _State.SILENT
            self.notes.append(f"the scheduler has been silent for {self._silence_s:g} s; {self._describe_wait()}")
        if self._state is _State.ANSWERING and self.usable.threads:
            self._unusable_s = 0.0
            return
        self._unusable_s += step_s
        is_out_of_patience = self._unusable_s > self._patience_s
        # After a restart the workers come back in any order, and a refused one may be first.
        if (refusal := self._health.refusal_of_all()) and (is_out_of_patience or not self._has_reconnected):
            raise InputError(f"no worker has the same code and libraries as this driver; {refusal}")
        if is_out_of_patience and self._state is _State.ANSWERING:
            lack = f"no worker for {self._patience_s:g} s{self._describe_pauses()}"
            raise LimitError(f"the cluster has had {lack}; {_RESUME}")
        if is_out_of_patience:
            raise LimitError(f"the scheduler has not responded for {self._patience_s:g} s; {_RESUME}")

    def _describe_pauses(self) -> str:
        counts = Counter(self._health.paused().values())
        return "".join(f", except {count} {reason}" for reason, count in counts.items())

    def _describe_wait(self) -> str:
        left_s = self._patience_s - self._unusable_s
        return f"waiting for up to {max(0, left_s):.0f} s" if math.isfinite(left_s) else "waiting"

    async def _poll(self) -> None:
        if self._state is _State.LOST:
            await self._reconnect()
        last_poll = time.monotonic()
        while True:
            if (present := await self._list_workers()) is not None:
                previous_poll, last_poll = last_poll, time.monotonic()
                self._handle_poll(present, last_poll - previous_poll)
                await self._recall_from_silent_workers()
            await asyncio.sleep(_POLL_S)

    async def _reconnect(self) -> None:
        reconnect, restart_s = self._recovery.reconnect, self._recovery.restart_s
        assert reconnect is not None
        refused_s = 0.0
        while True:
            began = time.monotonic()
            try:
                self._use_client(await reconnect())
                break
            except Exception as error:  # a scheduler that is still starting fails in many ways
                refused_s = refused_s + time.monotonic() - began + _POLL_S if _was_refused(error) else 0.0
            if refused_s > restart_s:
                raise LimitError(f"the scheduler has stopped, and did not restart within {restart_s:g} s; {_RESUME}")
            await asyncio.sleep(_POLL_S)
        self._has_reconnected = True
        self.notes.append("connected to the scheduler again; the unfinished trials are sent again")

    async def _list_workers(self) -> dict[str, Any] | None:
        """Return the scheduler's description of its workers, or None if our scheduler did not answer."""
        try:
            identity = await self._client.scheduler.identity(n_workers=-1)
        except Exception:
            return None
        if self._scheduler_id is None:
            self._scheduler_id = identity["id"]
            if not identity["workers"]:
                self.notes.append("waiting for the first worker")
        self._is_other_scheduler = identity["id"] != self._scheduler_id
        return None if self._is_other_scheduler else identity["workers"]

    def _handle_poll(self, present: dict[str, Any], elapsed_s: float) -> None:
        from distributed.scheduler import heartbeat_interval

        if self._state is _State.SILENT:
            self.notes.append("the scheduler is responding again")
        self._state, self._unanswered_s = _State.ANSWERING, 0.0
        had_workers = bool(self.usable.threads)
        silence_s = max(self._silence_s, _MIN_MISSED_HEARTBEATS * heartbeat_interval(len(present)))
        self._health.record_poll(present, elapsed_s, silence_s)
        self._publish_workers()
        if had_workers and not self.usable.threads:
            self.notes.append(f"no worker is left{self._describe_pauses()}; {self._describe_wait()}")
        for address, request in list(self._requests.items()):
            if request.done() or address not in present:
                self._requests.pop(address).cancel()
        for addresses, ask in ((self._health.unchecked(), self._check), (self._health.paused(), self._recall_queued)):
            for address in addresses:
                if address not in self._requests:
                    self._requests[address] = asyncio.create_task(ask(address))

    async def _check(self, address: str) -> None:
        try:
            answers = await self._client.run(describe_worker, self._config, workers=[address], on_error="return")
        except Exception:
            return  # the scheduler failed, not the worker; the next poll asks again
        self._health.record_check(address, answers[address])
        self._publish_workers()

    async def _recall_queued(self, address: str) -> None:
        with suppress(Exception):  # the worker or the scheduler has just left, which the next poll will show
            await self._submitter.recall_queued(address)

    async def _recall_from_silent_workers(self) -> None:
        """This runs after every poll, since the scheduler takes a silent worker for idle and moves batches to it."""
        if not (silent := self._health.silent()):
            return
        with suppress(Exception):  # a worker or the scheduler has just left, which the next poll will show
            await self._submitter.recall_from(silent)
        if self._recovery.replace_worker:
            for address in silent:
                self._recovery.replace_worker(address)

    def _publish_workers(self) -> None:
        self.is_checking_workers = bool(self._health.unchecked())
        self.usable = self._health.usable()
        self._submitter.set_workers(self._client, self.usable)


def _was_refused(error: BaseException | None) -> bool:
    """Return whether the host was reached and nothing listens there. A network partition gives no answer at all."""
    while error is not None and not isinstance(error, ConnectionRefusedError):
        error = error.__cause__
    return error is not None
