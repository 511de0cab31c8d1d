"""SLURM's commands, for the jobs of one run.

The jobs share a name that no other job has. So they can be found and cancelled even if `sbatch` never told their ids,
and an id that has since gone to another job cancels nothing. No method raises when a command fails or hangs: each
says what is known, and silence is never taken for an answer.
"""

import math
import os
import re
import secrets
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.experiment.clusters.slurm_directives import options_in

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


class Submission(NamedTuple):
    """Without an id, and unless it `is_refused`, the job may exist all the same, or may yet come to."""

    job_id: str | None
    is_refused: bool = False
    complaint: str = ""


class _Reply(NamedTuple):
    is_ok: bool
    out: str
    complaint: str


class Queue:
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
