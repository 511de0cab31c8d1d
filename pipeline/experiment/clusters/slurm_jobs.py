"""SLURM's commands, for the jobs of one run.

The jobs share a name that no other job has. So they can be found and cancelled even if `sbatch` never told their ids,
and an id that has since gone to another job cancels nothing. No method raises when a command fails or hangs: each
says what is known, and silence is never taken for an answer.
"""

import math
import os
import re
import secrets
import shlex
import signal
import subprocess
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from pipeline.core.errors import InputError

COMMANDS = ("sbatch", "squeue", "scontrol", "scancel")
States = dict[str, str]  # by job id, in SLURM's words

_SUBMISSION_S = 60.0
_COMMAND_S = 30.0
_TICK_S = 0.1
_IGNORED_VARIABLES = re.compile(
    r"(SQUEUE|SCANCEL|SCONTROL)_.*"  # they would filter or reshape the answers
    r"|SBATCH_(ARRAY_INX|WAIT)"  # they would make one submission several jobs, or keep sbatch from returning
    r"|SBATCH_(MEM_PER_.*|CPUS_PER_GPU|ERROR)"  # other ways to set the memory, the CPUs and the log, as the script does
)
_NO_SUCH_JOB = "Invalid job id specified"
_NO_JOBS = "No jobs in the system"
_REFUSAL = "Batch job submission failed"
_LOST_CONTACT = re.compile(r"timed out|zero bytes|unable to contact|connect|communication|message", re.IGNORECASE)
_SUBMITTED = re.compile(r"^(?:Submitted batch job )?(\d+)(?:;\S+)?$", re.MULTILINE)
_LISTED = re.compile(r"^(\d+) ([A-Z_]+)$", re.MULTILINE)
_SHOWN = re.compile(r"^JobId=(?P<id>\d+) .*?JobName=(?P<name>\S*) .*?JobState=(?P<state>[A-Z_]+).*", re.MULTILINE)


_PREFIX = "#SBATCH"


def options_in(script: str) -> list[str]:
    """The words of the directives before the script's first command, which are all that `sbatch` reads.

    >>> options_in("#!/bin/sh\\n#SBATCH -n 1 --comment='a b'  # why\\nls\\n#SBATCH --hold")
    ['-n', '1', '--comment=a b']
    """
    words = []
    for line in script.splitlines():
        if line.startswith(_PREFIX):
            words += _words_of(line.removeprefix(_PREFIX).strip())
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return words


def _words_of(directive: str) -> list[str]:
    try:
        words = shlex.split(directive, comments=True)
    except ValueError as error:
        raise ValueError(f"{directive}: {str(error).lower()}") from None
    if words and not words[0].startswith("-"):
        raise ValueError(f"{directive}: a directive is an option of sbatch, and starts with a dash")
    return words


class Submission(NamedTuple):
    """Without an id, and unless it `is_refused`, the job may exist all the same, or may yet come to."""

    job_id: str | None
    is_refused: bool = False
    complaint: str = ""


class _Reply(NamedTuple):
    is_ok: bool
    out: str
    complaint: str


class SlurmQueue:
    """Keeps the job script in `folder`, under the jobs' name."""

    def __init__(self, script: str, folder: Path) -> None:
        self.name = f"sweeplab-{secrets.token_hex(6)}"
        self.complaint = ""  # of the last command that failed
        self._script = folder / f"{self.name}.sh"
        self._script.write_text(script)
        # A variable such as SBATCH_PARTITION overrides the script's directives, and the command line overrides both.
        self._sbatch = "sbatch", *options_in(script), f"--job-name={self.name}"
        self._scancel = "scancel", f"--name={self.name}"
        self._environment = {name: text for name, text in os.environ.items() if not _IGNORED_VARIABLES.fullmatch(name)}
        if cluster := os.environ.get("SBATCH_CLUSTERS"):
            self._environment["SLURM_CLUSTERS"] = cluster  # which the other commands obey too
        self._renamed: set[str] = set()  # by the site, and known by their script
        self._lifeline: tuple[int, ...] = ()  # the pipe that the watchman waits on
        self._queries_end = self._submissions_end = math.inf

    def objection(self) -> str | None:
        """Why SLURM would not take the job."""
        reply = self._run(*self._sbatch, "--test-only", str(self._script))
        return None if reply.is_ok else reply.complaint

    def submit(self) -> Submission:
        reply = self._run(*self._sbatch, "--parsable", str(self._script))
        if submitted := _SUBMITTED.search(reply.out):
            return Submission(submitted[1])
        reason = reply.complaint.partition(_REFUSAL)[2]
        return Submission(None, bool(reason) and not _LOST_CONTACT.search(reason), reply.complaint)

    def listed(self) -> States:
        """What `squeue` says of our jobs, the recently ended included. Nothing follows for one that it leaves out."""
        reply = self._run("squeue", "--all", "--states=all", f"--name={self.name}", "--noheader", "--format=%A %T")
        return dict(_LISTED.findall(reply.out)) if reply.is_ok else {}

    def shown(self, *job_id: str) -> States | None:
        """What `scontrol` says of one job of ours, or of all. One that it leaves out is gone. None for no answer."""
        reply = self._run("scontrol", "--all", "--oneliner", "show", "job", *job_id)
        if _NO_SUCH_JOB in reply.complaint or reply.out.strip() == _NO_JOBS:
            return {}
        if not reply.is_ok or not (jobs := list(_SHOWN.finditer(reply.out))):
            return None
        ours = [job for job in jobs if self.name in job[0]]
        self._renamed |= {job["id"] for job in ours if job["name"] != self.name}
        return {job["id"]: job["state"] for job in ours}

    def cancel(self, job_id: str) -> bool:
        """Whether SLURM has heard. The job may stay in the queue for a while yet."""
        reply = self._run(*(["scancel"] if job_id in self._renamed else self._scancel), job_id)
        return reply.is_ok or _NO_SUCH_JOB in reply.complaint

    def forget(self, job_id: str) -> None:
        self._renamed.discard(job_id)

    def cancel_all(self) -> bool:
        return all([self._run(*self._scancel).is_ok, *map(self.cancel, sorted(self._renamed))])

    @property
    def is_hurried(self) -> bool:
        return self._queries_end < math.inf

    def hurry(self, grace_s: float) -> None:
        """From now on no query is waited for, and a submission only for so long."""
        self._queries_end = time.monotonic()
        self._submissions_end = self._queries_end + grace_s

    @contextmanager
    def watched(self) -> Iterator[Callable[[], None]]:
        """Cancels the jobs if this process dies or leaves the block before it has called the function that it is given.

        A shell waits for a line on a pipe, and takes the pipe's end for our death. Each `sbatch` holds the pipe open
        too, so a job that is on its way is not missed.
        """
        reading, writing = os.pipe()
        watchman = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line || exec "$@"', "watchman", *self._scancel],
            stdin=reading,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=self._environment,
            cwd="/",
            start_new_session=True,
        )
        os.close(reading)
        self._lifeline = (writing,)

        def dismiss() -> None:
            with suppress(BrokenPipeError):
                os.write(writing, b"\n")
            watchman.wait()

        try:
            yield dismiss
        finally:
            self._lifeline = ()
            os.close(writing)

    def _run(self, program: str, *arguments: str) -> _Reply:
        try:
            process = subprocess.Popen(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                env=self._environment,
                pass_fds=self._lifeline if program == "sbatch" else (),
                start_new_session=True,  # out of the reach of a terminal's Ctrl-C
            )
        except OSError as error:
            reply = _Reply(False, "", f"{program}: {error.strerror}")
        else:
            with process:
                reply = self._reply_of(process, program)
        if not reply.is_ok:
            self.complaint = reply.complaint
        return reply

    def _reply_of(self, process: subprocess.Popen[str], program: str) -> _Reply:
        started = time.monotonic()
        try:
            while time.monotonic() < self._deadline(program, started):
                with suppress(subprocess.TimeoutExpired):
                    out, err = process.communicate(timeout=_TICK_S)
                    complaint = " ".join(err.split()) or f"{program} ended with status {process.returncode}"
                    return _Reply(process.returncode == 0, out, complaint)
            return _Reply(False, "", f"{program} did not answer")
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # a site's wrapper script has children

    def _deadline(self, program: str, started: float) -> float:
        if program == "sbatch":
            return min(started + _SUBMISSION_S, self._submissions_end)
        if program == "scancel":
            return started + _COMMAND_S
        return min(started + _COMMAND_S, self._queries_end)


# Which jobs a run has, and when it may submit another.
#
# A run has as many seats as it asked for jobs. A seat is taken when `sbatch` is called, and is free again only once
# SLURM has said that the job is over, or that there is none:
#
#     sbatch -> WAITING <-> WORKING <-> MISSING -> GIVEN_UP       each of them -> over: the seat is free
#        |         ^                                (cancelled at every poll)
#        +-> in doubt: no id came back. The job turns up, or its request expires and the seat is free.
#
# Invariant: each job of ours that is in the queue, in whatever state, has a seat.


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


class JobSlots:
    """A worker's name is its job's id."""

    def __init__(
        self, queue: SlurmQueue, number: int, poll_s: float, log_folder: str, clock: Callable[[], float]
    ) -> None:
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


# Keeps a run's jobs in the queue, and takes them out at its end.
#
# That has a thread of its own, so a slow controller holds up no rows, and Ctrl-C cannot cut a submission in half.


_LAST_SUBMISSION_S = 10  # how long the end of a run waits for an sbatch that is under way
_CANCEL_ATTEMPTS = 3
_CANCEL_PAUSE_S = 1


class JobPoller:
    def __init__(self, queue: SlurmQueue, seats: JobSlots, poll_s: float) -> None:
        self._queue, self._seats, self._poll_s = queue, seats, poll_s
        self._workers: set[str] = set()
        self._seen: set[str] = set()  # since the last poll
        self._names_lock = threading.Lock()
        self._error: Exception | None = None
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="slurm", daemon=True)

    def tend(self, workers: set[str]) -> None:
        """Takes the names of the workers that there are now. Raises whatever has stopped the thread."""
        with self._names_lock:
            self._workers, self._seen = set(workers), self._seen | workers
        if self._error is not None:
            raise self._error

    @contextmanager
    def keeping(self) -> Iterator[None]:
        with self._queue.watched() as dismiss_watchman:
            try:
                self._thread.start()
                yield
            finally:
                self._end()
                dismiss_watchman()  # who takes over if a second Ctrl-C cuts the line above short

    def _keep(self) -> None:
        try:
            while True:
                while not self._ending.is_set() and self._seats.submit_one():
                    pass
                if self._ending.wait(self._poll_s):
                    return
                with self._names_lock:
                    workers, seen, self._seen = self._workers, self._seen, set()
                self._seats.review(workers, seen)
        except Exception as error:
            self._error = error

    def _end(self) -> None:
        self._ending.set()
        self._queue.hurry(_LAST_SUBMISSION_S)
        if self._thread.is_alive():
            self._thread.join()
        for _ in range(_CANCEL_ATTEMPTS):
            if is_cancelled := self._queue.cancel_all():
                break
            time.sleep(_CANCEL_PAUSE_S)
        if not is_cancelled or self._seats.is_in_doubt:
            cause = "sbatch gave no id for one" if is_cancelled else self._queue.complaint
            remedy = f"scancel --name={self._queue.name}"
            warnings.warn(f"a job may be left in the queue ({cause}); to be sure, run `{remedy}`", stacklevel=1)
