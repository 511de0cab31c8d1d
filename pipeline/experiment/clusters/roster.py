"""Which workers can be given work, from the scheduler's roll calls and from what each says of itself.

A worker sends its scheduler a heartbeat every second or so, however long its trials are, since those run in other
processes. A roll call has the time of each one's latest. Those times are only compared for equality, so the clocks of
the machines need not agree: a worker is silent once its time has stood still for `silence_s` of roll calls.

The gap between two calls counts for `LONGEST_STEP_S` at most. If it was longer, then the driver or the scheduler was
itself held up, and the heartbeats may be lying unread in a socket:

    call at       0    1    2    600    601
    heartbeat     a    b    b    b      c
    unheard for   0    0    1    4      0

Heartbeats do not show that a worker takes work. Dask pauses one whose own process nears its memory limit: it finishes
the tasks that it is running, and starts no others. The roll call has that status too.

Invariant: neither silence nor a pause is final. A worker that is heard again, or resumes, is used again.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pipeline.experiment.worker import Terms

SILENCE_S = 20.0
LONGEST_STEP_S = 3.0
_PAUSES = {"paused": "paused for lack of memory", "closing_gracefully": "being retired"}  # by Dask's status


class Staff(NamedTuple):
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


class Roster:
    """`say` is told of whatever the user should know."""

    def __init__(self, terms: Terms, say: Callable[[str], None]) -> None:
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

    def staff(self) -> Staff:
        usable = [one for one in self._workers.values() if one.is_accepted and not one.is_silent and not one.pause]
        return Staff(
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
