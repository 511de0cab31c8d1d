"""Which jobs a run has, and when it may submit another.

A run has as many seats as it asked for jobs. A seat is taken when `sbatch` is called, and is free again only once
SLURM has said that the job is over, or that there is none:

    sbatch -> WAITING <-> WORKING <-> MISSING -> GIVEN_UP       each of them -> over: the seat is free
       |         ^                                (cancelled at every poll)
       +-> in doubt: no id came back. The job turns up, or its request expires and the seat is free.

Invariant: each job of ours that is in the queue, in whatever state, has a seat.
"""

import warnings
from collections.abc import Callable, Set
from dataclasses import dataclass
from enum import Enum, auto

from pipeline.core.errors import InputError
from pipeline.experiment.clusters.slurm_queue import Queue, States

DOUBT_S = 330  # by default the controller rejects a request whose credential is older than 300 s
MISSING_POLLS = 2  # a worker may be away for this many intervals, and still keep its job
_MAX_FALSE_STARTS = 3  # for each seat
_MAX_REFUSALS = 3
_OVER = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
_QUEUED = {"PENDING", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT"}


class _Stage(Enum):
    WAITING = auto()  # for its turn, or for its worker to join
    WORKING = auto()
    MISSING = auto()
    GIVEN_UP = auto()


@dataclass
class _Job:
    stage: _Stage = _Stage.WAITING
    has_worked: bool = False
    missing_since: float = 0.0


class Seats:
    """A worker's name is its job's id."""

    def __init__(self, queue: Queue, number: int, poll_s: float, log_folder: str, clock: Callable[[], float]) -> None:
        self._queue, self._number, self._log_folder, self._clock = queue, number, log_folder, clock
        self._patience_s = MISSING_POLLS * poll_s
        self._jobs: dict[str, _Job] = {}
        self._over: set[str] = set()
        self._doubts: list[float] = []  # when each such submission ended
        self._false_starts = self._refusals = 0  # in a row
        self._said: set[str] = set()

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._doubts)

    def submit_one(self) -> bool:
        """Whether a job was submitted. Raises `InputError` if it is hopeless."""
        if len(self._jobs) + len(self._doubts) >= self._number:
            return False
        is_staffed = any(job.stage is _Stage.WORKING for job in self._jobs.values())
        if not is_staffed and self._false_starts >= _MAX_FALSE_STARTS * self._number:
            raise InputError(
                f"SLURM jobs keep ending before their workers join; see {self._log_folder}."
                " On more than one machine, cluster.interface must name a network that they share"
            )
        job_id, is_refused, complaint = self._queue.submit()
        if job_id is not None:
            self._jobs[job_id], self._refusals = _Job(), 0
        elif is_refused:
            self._refusals = 0 if self._jobs else self._refusals + 1
            if self._refusals >= _MAX_REFUSALS:
                raise InputError(f"SLURM does not accept the workers' job: {complaint}")
            self._say_once(f"SLURM refused a job, which will be submitted again: {complaint}")
        else:
            self._doubts.append(self._clock())
            self._say_once(f"a job may have been submitted, so its place is kept for up to {DOUBT_S} s: {complaint}")
        return job_id is not None

    def review(self, workers: Set[str], seen: Set[str]) -> None:
        """Free the seats of jobs that are over, and cancel those whose workers have stayed away.

        `workers` are there now, and those in `seen` have been at some time since the last review.
        """
        states = self._queue.listed()
        self._adopt(states, seen)
        self._settle_doubts()
        at_work = {job_id for job_id in workers & self._jobs.keys() if self._jobs[job_id].stage is not _Stage.GIVEN_UP}
        gone = self._ask_after([job_id for job_id in self._jobs if job_id not in at_work], states)
        for job_id, job in list(self._jobs.items()):
            self._follow(job_id, job, job_id in workers, job_id in seen, states.get(job_id))
            if states.get(job_id) in _OVER or (job_id in gone and self._queue.cancel(job_id)):
                self._release(job_id)
            elif job.stage is _Stage.GIVEN_UP and not self._queue.is_hurried and not self._queue.cancel(job_id):
                self._say_once(f"SLURM job {job_id} cannot be cancelled yet: {self._queue.complaint}")

    def _adopt(self, states: States, seen: Set[str]) -> None:
        """Jobs of ours that have no seat: those in doubt, and any that was requeued after its end."""
        for job_id in sorted((states.keys() | set(filter(str.isdecimal, seen))) - self._jobs.keys()):
            if job_id in self._over:
                if job_id in states and states[job_id] not in _OVER:
                    self._jobs[job_id] = _Job(_Stage.GIVEN_UP, has_worked=True)
            elif self._doubts:
                del self._doubts[0]  # it may be any of them, so those that expire last are kept
                self._jobs[job_id] = _Job()
            elif job_id in states:
                self._jobs[job_id] = _Job(_Stage.GIVEN_UP)

    def _settle_doubts(self) -> None:
        """A request that has expired left no job, unless the list of all jobs has it."""
        expiry = self._clock() - DOUBT_S
        if self._doubts and self._doubts[0] < expiry and (states := self._queue.shown()) is not None:
            self._adopt(states, seen=set())
            self._false_starts += sum(since < expiry for since in self._doubts)
            self._doubts = [since for since in self._doubts if since >= expiry]

    def _follow(self, job_id: str, job: _Job, is_present: bool, was_seen: bool, state: str | None) -> None:
        job.has_worked |= is_present or was_seen
        if job.stage is _Stage.GIVEN_UP:
            return
        if is_present:
            job.stage = _Stage.WORKING
        elif state in _QUEUED:  # perhaps again
            job.stage = _Stage.WAITING
        elif job.stage is _Stage.WORKING or was_seen:
            job.stage, job.missing_since = _Stage.MISSING, self._clock()
        elif job.stage is _Stage.MISSING and self._clock() >= job.missing_since + self._patience_s:
            job.stage = _Stage.GIVEN_UP
            if state == "RUNNING":
                self._say_once(f"SLURM job {job_id} has lost its worker: it is cancelled, and will be replaced")

    def _ask_after(self, job_ids: list[str], states: States) -> set[str]:
        """Adds those that `squeue` left out to `states`, and returns the ones that SLURM no longer knows."""
        gone = set()
        for job_id in job_ids:
            if job_id in states:
                continue
            if (shown := self._queue.shown(job_id)) is None:
                self._say_once("neither squeue nor scontrol tells of our jobs; none is replaced until one does")
                break
            states |= shown
            if job_id not in shown:
                gone.add(job_id)
        return gone

    def _release(self, job_id: str) -> None:
        self._false_starts = 0 if self._jobs.pop(job_id).has_worked else self._false_starts + 1
        self._over.add(job_id)
        self._queue.forget(job_id)

    def _say_once(self, note: str) -> None:
        if note not in self._said and not self._queue.is_hurried:  # the run's end cuts commands short
            self._said.add(note)
            warnings.warn(note, stacklevel=1)
