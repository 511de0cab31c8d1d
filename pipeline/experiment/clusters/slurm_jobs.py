"""Keeping a fixed number of SLURM jobs in the queue, and removing them when the run ends.

    SlurmQueue   runs `sbatch`, `squeue`, `scontrol` and `scancel`
    JobSlots     decides when a job is over, and when another may be submitted
    JobPoller    calls those two from a background thread

Any command may fail, hang or give an incomplete answer. Nothing here treats a missing answer as "there is no such job".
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
States = dict[str, str]  # SLURM's state of each job, by id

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

UNCONFIRMED_S = 330  # by default the controller rejects a request whose credential is older than 300 s
_MISSING_POLLS = 2  # a worker may be absent for this many poll intervals and still keep its job
_MAX_FAILED_STARTS = 3  # for each slot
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

_LAST_SUBMISSION_S = 10  # how long the end of a run waits for an sbatch that is under way
_CANCEL_ATTEMPTS = 3
_CANCEL_PAUSE_S = 1


def sbatch_options(script: str) -> list[str]:
    """Return the words of a script's directives. `sbatch` reads only those before the first command.

    >>> sbatch_options("#!/bin/sh\\n#SBATCH -n 1 --comment='a b'  # why\\nls\\n#SBATCH --hold")
    ['-n', '1', '--comment=a b']
    """
    words = []
    for line in script.splitlines():
        if line.startswith(_PREFIX):
            words += _split_directive(line.removeprefix(_PREFIX).strip())
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return words


def _split_directive(directive: str) -> list[str]:
    try:
        words = shlex.split(directive, comments=True)
    except ValueError as error:
        raise ValueError(f"{directive}: {str(error).lower()}") from None
    if words and not words[0].startswith("-"):
        raise ValueError(f"{directive}: a directive must be an option of sbatch, which starts with a dash")
    return words


class Submission(NamedTuple):
    """The outcome of `sbatch`. If there is no id and no refusal, the job may exist anyway, or may appear later."""

    job_id: str | None
    is_refused: bool = False
    error: str = ""


class _Reply(NamedTuple):
    is_ok: bool
    out: str
    error: str


class SlurmQueue:
    """SLURM's commands, for the jobs of one run. The job script is saved in `folder`.

    The jobs share a unique name. So they can be found and cancelled even if `sbatch` never returned their ids, and an
    id that has since been given to another job cancels nothing. No method raises when a command fails or hangs.
    """

    def __init__(self, script: str, folder: Path) -> None:
        self.name = f"sweeplab-{secrets.token_hex(6)}"
        self.last_error = ""  # of the last command that failed
        self._script = folder / f"{self.name}.sh"
        self._script.write_text(script)
        # A variable such as SBATCH_PARTITION overrides the script's directives, and the command line overrides both.
        self._sbatch = "sbatch", *sbatch_options(script), f"--job-name={self.name}"
        self._scancel = "scancel", f"--name={self.name}"
        self._environment = {name: text for name, text in os.environ.items() if not _IGNORED_VARIABLES.fullmatch(name)}
        if cluster := os.environ.get("SBATCH_CLUSTERS"):
            self._environment["SLURM_CLUSTERS"] = cluster  # which the other commands obey too
        self._renamed: set[str] = set()  # jobs that the site has renamed, recognised by their script's path
        self._reaper_pipe: tuple[int, ...] = ()  # see `cancel_on_exit`
        self._query_deadline = self._submission_deadline = math.inf

    def test_submission(self) -> str | None:
        """Return the reason why SLURM would not accept the job, or None if it would."""
        reply = self._run(*self._sbatch, "--test-only", str(self._script))
        return None if reply.is_ok else reply.error

    def submit(self) -> Submission:
        reply = self._run(*self._sbatch, "--parsable", str(self._script))
        if submitted := _SUBMITTED.search(reply.out):
            return Submission(submitted[1])
        reason = reply.error.partition(_REFUSAL)[2]
        return Submission(None, bool(reason) and not _LOST_CONTACT.search(reason), reply.error)

    def list_jobs(self) -> States:
        """Ask `squeue` about our jobs, including those that ended recently. A job that it omits may still exist."""
        reply = self._run("squeue", "--all", "--states=all", f"--name={self.name}", "--noheader", "--format=%A %T")
        return dict(_LISTED.findall(reply.out)) if reply.is_ok else {}

    def show_jobs(self, *job_id: str) -> States | None:
        """Ask `scontrol` about one of our jobs, or all. A job that it omits is gone. Return None for no answer."""
        reply = self._run("scontrol", "--all", "--oneliner", "show", "job", *job_id)
        if _NO_SUCH_JOB in reply.error or reply.out.strip() == _NO_JOBS:
            return {}
        if not reply.is_ok or not (jobs := list(_SHOWN.finditer(reply.out))):
            return None
        ours = [job for job in jobs if self.name in job[0]]
        self._renamed |= {job["id"] for job in ours if job["name"] != self.name}
        return {job["id"]: job["state"] for job in ours}

    def cancel(self, job_id: str) -> bool:
        """Cancel a job, and return whether SLURM took the request. The job may stay in the queue for a while."""
        reply = self._run(*(["scancel"] if job_id in self._renamed else self._scancel), job_id)
        return reply.is_ok or _NO_SUCH_JOB in reply.error

    def forget(self, job_id: str) -> None:
        self._renamed.discard(job_id)

    def cancel_all(self) -> bool:
        return all([self._run(*self._scancel).is_ok, *map(self.cancel, sorted(self._renamed))])

    @property
    def is_shutting_down(self) -> bool:
        return self._query_deadline < math.inf

    def begin_shutdown(self, grace_s: float) -> None:
        """Stop waiting for queries at once, and for submissions after `grace_s`."""
        self._query_deadline = time.monotonic()
        self._submission_deadline = self._query_deadline + grace_s

    @contextmanager
    def cancel_on_exit(self) -> Iterator[Callable[[], None]]:
        """Cancel the jobs if this process dies or leaves the block without having called the yielded function.

        A shell process, the reaper, waits for a line on a pipe. It runs `scancel` if the pipe closes first. Each
        `sbatch` holds the pipe open too, so a job that is being submitted is not missed.
        """
        reading, writing = os.pipe()
        reaper = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line || exec "$@"', "reaper", *self._scancel],
            stdin=reading,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=self._environment,
            cwd="/",
            start_new_session=True,
        )
        os.close(reading)
        self._reaper_pipe = (writing,)

        def dismiss() -> None:
            with suppress(BrokenPipeError):
                os.write(writing, b"\n")
            reaper.wait()

        try:
            yield dismiss
        finally:
            self._reaper_pipe = ()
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
                pass_fds=self._reaper_pipe if program == "sbatch" else (),
                start_new_session=True,  # so that a terminal's Ctrl-C does not reach it
            )
        except OSError as cause:
            reply = _Reply(False, "", f"{program}: {cause.strerror}")
        else:
            with process:
                reply = self._wait_for_reply(process, program)
        if not reply.is_ok:
            self.last_error = reply.error
        return reply

    def _wait_for_reply(self, process: subprocess.Popen[str], program: str) -> _Reply:
        started = time.monotonic()
        try:
            while time.monotonic() < self._deadline(program, started):
                with suppress(subprocess.TimeoutExpired):
                    out, err = process.communicate(timeout=_TICK_S)
                    error = " ".join(err.split()) or f"{program} ended with status {process.returncode}"
                    return _Reply(process.returncode == 0, out, error)
            return _Reply(False, "", f"{program} did not answer")
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # a site's wrapper script has children

    def _deadline(self, program: str, started: float) -> float:
        if program == "sbatch":
            return min(started + _SUBMISSION_S, self._submission_deadline)
        if program == "scancel":
            return started + _COMMAND_S
        return min(started + _COMMAND_S, self._query_deadline)


class _Stage(Enum):
    WAITING = auto()  # for SLURM to start it, or for its worker to join
    WORKING = auto()
    MISSING = auto()
    GIVEN_UP = auto()


@dataclass
class _Job:
    stage: _Stage = _Stage.WAITING
    has_worked: bool = False
    missing_since: float = 0.0


class JobSlots:
    """Tracks a run's jobs, and decides when another may be submitted. A worker's name is its job's id.

    A run has one slot for each job that it asked for. A slot is taken when `sbatch` is called. It is freed only once
    SLURM has said that the job is over, or that there is no such job:

        sbatch -> WAITING <-> WORKING <-> MISSING -> GIVEN_UP       any of these -> over: the slot is freed
           |         ^                                (cancelled at every poll)
           +-> unconfirmed: no id came back. Either the job appears, or its request expires and the slot is freed.

    Invariant: each of our jobs that is in the queue, in whatever state, has a slot.
    """

    def __init__(
        self, queue: SlurmQueue, size: int, poll_s: float, log_folder: str, clock: Callable[[], float]
    ) -> None:
        self._queue, self._size, self._log_folder, self._clock = queue, size, log_folder, clock
        self._patience_s = _MISSING_POLLS * poll_s
        self._jobs: dict[str, _Job] = {}
        self._over: set[str] = set()
        self._unconfirmed: list[float] = []  # the time of each submission that returned no id
        self._failed_starts = self._refusals = 0  # in a row
        self._warned: set[str] = set()

    @property
    def has_unconfirmed(self) -> bool:
        return bool(self._unconfirmed)

    def submit_one(self) -> bool:
        """Submit a job if a slot is free, and return whether it got an id. Raise `InputError` if jobs keep failing."""
        if len(self._jobs) + len(self._unconfirmed) >= self._size:
            return False
        has_worker = any(job.stage is _Stage.WORKING for job in self._jobs.values())
        if not has_worker and self._failed_starts >= _MAX_FAILED_STARTS * self._size:
            raise InputError(
                f"SLURM jobs keep ending before their workers join; see {self._log_folder}."
                " On more than one machine, cluster.interface must name a network that they share"
            )
        job_id, is_refused, error = self._queue.submit()
        if job_id is not None:
            self._jobs[job_id], self._refusals = _Job(), 0
        elif is_refused:
            self._refusals = 0 if self._jobs else self._refusals + 1
            if self._refusals >= _MAX_REFUSALS:
                raise InputError(f"SLURM does not accept the workers' job: {error}")
            self._warn_once(f"SLURM refused a job, which will be submitted again: {error}")
        else:
            self._unconfirmed.append(self._clock())
            self._warn_once(
                f"sbatch did not confirm a job, so sweeplab waits up to {UNCONFIRMED_S} s before it submits another in"
                f" its place: {error}"
            )
        return job_id is not None

    def review(self, workers: Set[str], seen: Set[str]) -> None:
        """Free the slots of jobs that are over, and cancel those whose workers have been absent for too long.

        `workers` are present now. Those in `seen` have been present at some time since the last review.
        """
        states = self._queue.list_jobs()
        self._adopt(states, seen)
        self._expire_unconfirmed()
        at_work = {job_id for job_id in workers & self._jobs.keys() if self._jobs[job_id].stage is not _Stage.GIVEN_UP}
        gone = self._query_unlisted([job_id for job_id in self._jobs if job_id not in at_work], states)
        for job_id, job in list(self._jobs.items()):
            self._update_stage(job_id, job, job_id in workers, job_id in seen, states.get(job_id))
            if states.get(job_id) in _OVER or (job_id in gone and self._queue.cancel(job_id)):
                self._release(job_id)
            elif job.stage is _Stage.GIVEN_UP and not self._queue.is_shutting_down and not self._queue.cancel(job_id):
                self._warn_once(f"SLURM job {job_id} cannot be cancelled yet: {self._queue.last_error}")

    def _adopt(self, states: States, seen: Set[str]) -> None:
        """Give a slot to each of our jobs that has none: unconfirmed jobs, and any that was requeued after it ended."""
        for job_id in sorted((states.keys() | set(filter(str.isdecimal, seen))) - self._jobs.keys()):
            if job_id in self._over:
                if job_id in states and states[job_id] not in _OVER:
                    self._jobs[job_id] = _Job(_Stage.GIVEN_UP, has_worked=True)
            elif self._unconfirmed:
                del self._unconfirmed[0]  # the job may stem from any of them, so keep those that expire last
                self._jobs[job_id] = _Job()
            elif job_id in states:
                self._jobs[job_id] = _Job(_Stage.GIVEN_UP)

    def _expire_unconfirmed(self) -> None:
        """Free the slots of submissions whose requests have expired, unless `scontrol` shows a job for them."""
        expiry = self._clock() - UNCONFIRMED_S
        if self._unconfirmed and self._unconfirmed[0] < expiry and (states := self._queue.show_jobs()) is not None:
            self._adopt(states, seen=set())
            self._failed_starts += sum(since < expiry for since in self._unconfirmed)
            self._unconfirmed = [since for since in self._unconfirmed if since >= expiry]

    def _update_stage(self, job_id: str, job: _Job, is_present: bool, was_seen: bool, state: str | None) -> None:
        job.has_worked |= is_present or was_seen
        if job.stage is _Stage.GIVEN_UP:
            return
        if is_present:
            job.stage = _Stage.WORKING
        elif state in _QUEUED:  # for the first time, or after being requeued
            job.stage = _Stage.WAITING
        elif job.stage is _Stage.WORKING or was_seen:
            job.stage, job.missing_since = _Stage.MISSING, self._clock()
        elif job.stage is _Stage.MISSING and self._clock() >= job.missing_since + self._patience_s:
            job.stage = _Stage.GIVEN_UP
            if state == "RUNNING":
                self._warn_once(f"SLURM job {job_id} has lost its worker, so it is cancelled and will be replaced")

    def _query_unlisted(self, job_ids: list[str], states: States) -> set[str]:
        """Add the jobs that `squeue` omitted to `states`, and return those that SLURM no longer knows."""
        gone = set()
        for job_id in job_ids:
            if job_id in states:
                continue
            if (shown := self._queue.show_jobs(job_id)) is None:
                self._warn_once(
                    "neither squeue nor scontrol reports this run's jobs, so no job is replaced until one of them does"
                )
                break
            states |= shown
            if job_id not in shown:
                gone.add(job_id)
        return gone

    def _release(self, job_id: str) -> None:
        self._failed_starts = 0 if self._jobs.pop(job_id).has_worked else self._failed_starts + 1
        self._over.add(job_id)
        self._queue.forget(job_id)

    def _warn_once(self, note: str) -> None:
        if note not in self._warned and not self._queue.is_shutting_down:  # commands are cut short then
            self._warned.add(note)
            warnings.warn(note, stacklevel=1)


class JobPoller:
    """Keeps the slots filled, and cancels all the jobs at the end.

    It has its own thread, so that a slow controller delays no rows and Ctrl-C cannot interrupt a submission.
    """

    def __init__(self, queue: SlurmQueue, slots: JobSlots, poll_s: float) -> None:
        self._queue, self._slots, self._poll_s = queue, slots, poll_s
        self._workers: set[str] = set()
        self._seen: set[str] = set()  # since the last poll
        self._names_lock = threading.Lock()
        self._error: Exception | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._poll, name="slurm", daemon=True)

    def set_workers(self, workers: set[str]) -> None:
        """Record the names of the workers that are present now. Raise any error that has stopped the thread."""
        with self._names_lock:
            self._workers, self._seen = set(workers), self._seen | workers
        if self._error is not None:
            raise self._error

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._queue.cancel_on_exit() as dismiss_reaper:
            try:
                self._thread.start()
                yield
            finally:
                self._shut_down()
                dismiss_reaper()  # skipped if a second Ctrl-C interrupts the line above, so the reaper takes over

    def _poll(self) -> None:
        try:
            while True:
                while not self._stopping.is_set() and self._slots.submit_one():
                    pass
                if self._stopping.wait(self._poll_s):
                    return
                with self._names_lock:
                    workers, seen, self._seen = self._workers, self._seen, set()
                self._slots.review(workers, seen)
        except Exception as error:
            self._error = error

    def _shut_down(self) -> None:
        self._stopping.set()
        self._queue.begin_shutdown(_LAST_SUBMISSION_S)
        if self._thread.is_alive():
            self._thread.join()
        for _ in range(_CANCEL_ATTEMPTS):
            if is_cancelled := self._queue.cancel_all():
                break
            time.sleep(_CANCEL_PAUSE_S)
        if not is_cancelled or self._slots.has_unconfirmed:
            cause = "sbatch did not return its id" if is_cancelled else self._queue.last_error
            remedy = f"scancel --name={self._queue.name}"
            warnings.warn(f"a job may be left in the queue ({cause}); to cancel it, run `{remedy}`", stacklevel=1)
