"""Watches a Dask cluster from the client's event loop, so that nothing out there can block the driver.

Two tasks share the work. One talks to the scheduler, and may wait for ever: it calls the roll, has newcomers vetted and
recalls batches from silent and paused workers. The other only keeps time, and moves the link between its states:

    ANSWERING   the usual state
    SILENT      no answer for `silence_s`. The connection stands and nothing is recalled, since a scheduler that is
                only busy still has our batches running.
    LOST        the connection broke, or another scheduler has the address. Every batch is recalled, and a new client
                tries to connect.

The run fails after `patience_s` in which it has not had both an answering scheduler and a usable worker. Time in which
the driver was suspended does not count.

Nothing is ever asked of the scheduler that would change another client's work: a silent worker is avoided, not removed.
"""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from pipeline.core.errors import InputError, LimitError
from pipeline.experiment.worker import WorkerConfig, describe_worker

# Which workers can be given work, from the scheduler's roll calls and from what each says of itself.
#
# A worker sends its scheduler a heartbeat every second or so, however long its trials are, since those run in other
# processes. A roll call has the time of each one's latest. Those times are only compared for equality, so the clocks of
# the machines need not agree: a worker is silent once its time has stood still for `silence_s` of roll calls.
#
# The gap between two calls counts for `LONGEST_STEP_S` at most. If it was longer, then the driver or the scheduler was
# itself held up, and the heartbeats may be lying unread in a socket:
#
#     call at       0    1    2    600    601
#     heartbeat     a    b    b    b      c
#     unheard for   0    0    1    4      0
#
# Heartbeats do not show that a worker takes work. Dask pauses one whose own process nears its memory limit: it finishes
# the tasks that it is running, and starts no others. The roll call has that status too.
#
# Invariant: neither silence nor a pause is final. A worker that is heard again, or resumes, is used again.


SILENCE_S = 20.0
LONGEST_STEP_S = 3.0
_PAUSES = {"paused": "paused for lack of memory", "closing_gracefully": "being retired"}  # by Dask's status


class UsableWorkers(NamedTuple):
    """The workers that can be given work just now. `is_everyone` unless the scheduler has others too."""

    addresses: tuple[str, ...] = ()
    names: frozenset[str] = frozenset()
    threads: int = 0
    is_everyone: bool = True


@dataclass
class _Worker:
    address: str
    name: str
    threads: int
    heartbeat: float
    unheard_s: float = 0.0
    is_silent: bool = False
    pause: str | None = None  # why it starts no task
    is_accepted: bool = False
    refusal: str | None = None

    def __str__(self) -> str:
        return f"worker {self.address}" if self.name == self.address else f"worker {self.name} at {self.address}"


class WorkerHealth:
    """`say` is told of whatever the user should know."""

    def __init__(self, terms: WorkerConfig, say: Callable[[str], None]) -> None:
        self._terms, self._say = terms, say
        self._workers: dict[str, _Worker] = {}
        self._small_memories_mb: set[int] = set()
        self.hosts: list[dict[str, Any]] = []

    def call(self, present: Mapping[str, Mapping[str, Any]], elapsed_s: float, silence_s: float) -> None:
        """`present` is the scheduler's account of its workers, by address, `elapsed_s` after the last."""
        for address in self._workers.keys() - present.keys():
            gone = self._workers.pop(address)
            if gone.is_accepted and not gone.is_silent:
                self._say(f"{gone} has left; its trials go to other workers")
        for address, account in present.items():
            worker, heartbeat = self._workers.get(address), account["last_seen"]
            if worker is None:
                worker = _Worker(address, str(account["name"]), account["nthreads"], heartbeat)
                self._workers[address] = worker
            elif heartbeat != worker.heartbeat:
                if worker.is_silent:
                    self._say(f"{worker} answers again")
                worker.heartbeat, worker.unheard_s, worker.is_silent = heartbeat, 0.0, False
            elif not worker.is_silent:
                worker.unheard_s += min(elapsed_s, LONGEST_STEP_S)
                if worker.unheard_s >= silence_s:
                    worker.is_silent = True
                    self._say(f"{worker} has been silent for {silence_s:g} s; its trials go to other workers")
            if (pause := _PAUSES.get(account.get("status", ""))) != worker.pause:
                worker.pause = pause
                change = f"is {pause}; its waiting trials go to other workers" if pause else "has resumed"
                self._say(f"{worker} {change}")

    def vet(self, address: str, answer: Any) -> None:
        """`answer` is what `describe` returned or raised there."""
        worker = self._workers.get(address)
        if worker is None or isinstance(answer, OSError | TimeoutError):
            return  # it left as it was asked, or is too busy to answer: ask again
        differences = (
            [f"no usable sweeplab ({answer!r})"] if isinstance(answer, BaseException) else answer["differences"]
        )
        if differences:
            worker.refusal = f"worker {address} is refused: it has {'; '.join(differences)}"
            self._say(worker.refusal)
            return
        worker.is_accepted = True
        if answer["machine"] not in self.hosts:
            self.hosts.append(answer["machine"])
        memory_mb = answer["memory_mb"]
        if memory_mb < self._terms.limits.memory_mb and memory_mb not in self._small_memories_mb:
            self._small_memories_mb.add(memory_mb)
            self._say(f"workers of {memory_mb:,} MB run one trial at a time, with that as its memory limit")

    def clear(self) -> None:
        self._workers.clear()

    def staff(self) -> UsableWorkers:
        usable = [one for one in self._workers.values() if one.is_accepted and not one.is_silent and not one.pause]
        return UsableWorkers(
            addresses=tuple(one.address for one in usable),
            names=frozenset(one.name for one in usable),
            threads=sum(one.threads for one in usable),
            is_everyone=len(usable) == len(self._workers),
        )

    def silent(self) -> list[str]:
        return [one.address for one in self._workers.values() if one.is_silent]

    def paused(self) -> dict[str, str]:
        """The workers that would be usable if they started tasks, each with the reason why it does not."""
        heard = (one for one in self._workers.values() if one.is_accepted and not one.is_silent)
        return {one.address: one.pause for one in heard if one.pause}

    def unvetted(self) -> list[str]:
        return [one.address for one in self._workers.values() if not (one.is_accepted or one.refusal or one.is_silent)]

    def refusal_of_all(self) -> str | None:
        """The first reason, if every worker that is or may become usable has been refused."""
        if self.unvetted() or any(one.is_accepted for one in self._workers.values()):
            return None
        return next((one.refusal for one in self._workers.values() if one.refusal), None)


_ROLL_CALL_S = 1.0
_TICK_S = 0.25
_MIN_MISSED_HEARTBEATS = 4  # Dask spaces them out as a cluster grows
_RESUME = "run the command again to resume"


class Recovery(NamedTuple):
    """What a kind of cluster can do about a fault. The functions are called on the client's loop."""

    reconnect: Callable[[], Awaitable[Any]] | None = None  # gives a new client
    replace: Callable[[str], None] | None = None  # the silent worker at this address
    restart_s: float = math.inf  # for how long to reconnect to a host that answers, but has no scheduler


class _Link(Enum):
    ANSWERING = auto()
    SILENT = auto()
    LOST = auto()


class ClusterMonitor:
    """Other threads may read its public attributes, and take from `notes`."""

    def __init__(
        self,
        client: Any,
        terms: WorkerConfig,
        courier: Any,
        remedies: Recovery,
        patience_s: float,
        silence_s: float,
    ) -> None:
        self._terms, self._courier, self._remedies = terms, courier, remedies
        self._patience_s, self._silence_s = patience_s, silence_s
        self.notes: deque[str] = deque()
        self._roster = WorkerHealth(terms, self.notes.append)
        self.hosts = self._roster.hosts
        self.staff = UsableWorkers()
        self.is_vetting = False
        self.failure: Exception | None = None
        self._requests: dict[str, asyncio.Task[None]] = {}  # one for each worker, so that a frozen one delays no other
        self._unanswered_s = self._unstaffed_s = 0.0
        self._has_reconnected = False
        self._adopt(client)

    def _adopt(self, client: Any) -> None:
        self._client, self._stream, self._link = client, client.scheduler_comm, _Link.ANSWERING
        self._scheduler_id: str | None = None
        self._is_other_scheduler = False
        self._unanswered_s = 0.0

    async def keep_watch(self) -> None:
        """Until it is cancelled, or has set `failure`."""
        talk, ticked = asyncio.create_task(self._talk()), time.monotonic()
        try:
            while True:
                await asyncio.sleep(_TICK_S)
                if talk.done():
                    talk.result()
                if self._link is not _Link.LOST and self._is_cut_off():
                    talk.cancel()
                    self._lose_scheduler()
                    talk = asyncio.create_task(self._talk())
                before, ticked = ticked, time.monotonic()
                self._keep_time(min(ticked - before, LONGEST_STEP_S))
        except Exception as error:
            self.failure = error
        finally:
            for task in (talk, *self._requests.values()):
                task.cancel()

    def _is_cut_off(self) -> bool:
        """Dask's client reconnects by itself for a few seconds, with a new stream and without its futures."""
        is_same_stream = self._client.status == "running" and self._client.scheduler_comm is self._stream
        return not is_same_stream or self._stream.closed() or self._is_other_scheduler

    def _lose_scheduler(self) -> None:
        if self._remedies.reconnect is None:
            raise LimitError(f"lost the scheduler; {_RESUME}")
        self._link = _Link.LOST
        self.notes.append("lost the scheduler; trying to connect again")
        for request in self._requests.values():
            request.cancel()
        self._roster.clear()
        self._publish()
        self._courier.recall_all()

    def _keep_time(self, step_s: float) -> None:
        self._unanswered_s += step_s
        if self._link is _Link.ANSWERING and self._unanswered_s >= self._silence_s:
            self._link = _Link.SILENT
            self.notes.append(f"the scheduler has been silent for {self._silence_s:g} s; waiting{self._for_how_long()}")
        if self._link is _Link.ANSWERING and self.staff.threads:
            self._unstaffed_s = 0.0
            return
        self._unstaffed_s += step_s
        is_out_of_patience = self._unstaffed_s > self._patience_s
        # After a restart the workers come back in any order, and a refused one may be first.
        if (refusal := self._roster.refusal_of_all()) and (is_out_of_patience or not self._has_reconnected):
            raise InputError(f"no worker matches this driver; {refusal}")
        if is_out_of_patience and self._link is _Link.ANSWERING:
            lack = f"no worker for {self._patience_s:g} s{self._pauses()}"
            raise LimitError(f"the cluster has had {lack}; {_RESUME}")
        if is_out_of_patience:
            raise LimitError(f"lost the scheduler, and it was not back within {self._patience_s:g} s; {_RESUME}")

    def _pauses(self) -> str:
        counts = Counter(self._roster.paused().values())
        return "".join(f", except {count} {pause}" for pause, count in counts.items())

    def _for_how_long(self) -> str:
        left_s = self._patience_s - self._unstaffed_s
        return f" for up to {max(0, left_s):.0f} s" if math.isfinite(left_s) else ""

    async def _talk(self) -> None:
        if self._link is _Link.LOST:
            await self._reconnect()
        called = time.monotonic()
        while True:
            if (present := await self._workers_present()) is not None:
                before, called = called, time.monotonic()
                self._hear(present, called - before)
                await self._relieve(self._roster.silent())
            await asyncio.sleep(_ROLL_CALL_S)

    async def _reconnect(self) -> None:
        assert self._remedies.reconnect is not None
        refused_s = 0.0
        while True:
            began = time.monotonic()
            try:
                self._adopt(await self._remedies.reconnect())
                break
            except Exception as error:  # a scheduler that is half way up fails in many ways
                refused_s = refused_s + time.monotonic() - began + _ROLL_CALL_S if _was_refused(error) else 0.0
            if refused_s > self._remedies.restart_s:
                raise LimitError(
                    f"lost the scheduler, and it did not restart in {self._remedies.restart_s:g} s; {_RESUME}"
                )
            await asyncio.sleep(_ROLL_CALL_S)
        self._has_reconnected = True
        self.notes.append("connected to the scheduler again; the unfinished trials are sent again")

    async def _workers_present(self) -> dict[str, Any] | None:
        """None if our scheduler did not answer."""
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

    def _hear(self, present: dict[str, Any], elapsed_s: float) -> None:
        from distributed.scheduler import heartbeat_interval

        if self._link is _Link.SILENT:
            self.notes.append("the scheduler answers again")
        self._link, self._unanswered_s = _Link.ANSWERING, 0.0
        was_staffed = bool(self.staff.threads)
        silence_s = max(self._silence_s, _MIN_MISSED_HEARTBEATS * heartbeat_interval(len(present)))
        self._roster.call(present, elapsed_s, silence_s)
        self._publish()
        if was_staffed and not self.staff.threads:
            self.notes.append(f"no worker is left{self._pauses()}; waiting{self._for_how_long()}")
        for address, request in list(self._requests.items()):
            if request.done() or address not in present:
                self._requests.pop(address).cancel()
        for addresses, ask in ((self._roster.unvetted(), self._vet), (self._roster.paused(), self._relieve_paused)):
            for address in addresses:
                if address not in self._requests:
                    self._requests[address] = asyncio.create_task(ask(address))

    async def _vet(self, address: str) -> None:
        try:
            answers = await self._client.run(describe_worker, self._terms, workers=[address], on_error="return")
        except Exception:
            return  # the scheduler's fault: ask again
        self._roster.vet(address, answers[address])
        self._publish()

    async def _relieve_paused(self, address: str) -> None:
        with suppress(Exception):  # it has just left, or the scheduler has: the next roll call tells
            await self._courier.recall_waiting(address)

    async def _relieve(self, silent: list[str]) -> None:
        """At every roll call, since the scheduler takes a silent worker for an idle one and moves batches to it."""
        if not silent:
            return
        with suppress(Exception):  # one of them has just left, or the scheduler has: the next roll call tells
            await self._courier.recall_from(silent)
        if self._remedies.replace:
            for address in silent:
                self._remedies.replace(address)

    def _publish(self) -> None:
        self.is_vetting = bool(self._roster.unvetted())
        self.staff = self._roster.staff()
        self._courier.direct(self._client, self.staff)


def _was_refused(error: BaseException | None) -> bool:
    """Then the host can be reached, and nothing listens there. In a partition there is no answer at all."""
    while error is not None and not isinstance(error, ConnectionRefusedError):
        error = error.__cause__
    return error is not None
