"""Workers as SLURM jobs. A job that ends, for whatever reason, is replaced.

dask-jobqueue starts the scheduler and writes the job script. It submits nothing, since it does not follow its jobs.
"""

import argparse
import logging
import math
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from pipeline.core.errors import InputError
from pipeline.core.plugins import Count
from pipeline.experiment.clusters.dask_pool import DaskPool, no_worker_ttl, short_logs
from pipeline.experiment.clusters.remote import TlsSettings
from pipeline.experiment.clusters.slurm_jobs import COMMANDS, JobPoller, JobSlots, SlurmQueue, options_in
from pipeline.experiment.config.syntax import parse_duration
from pipeline.experiment.job import MIN_MEMORY_MB, Seconds
from pipeline.experiment.worker import WorkerConfig

# The `#SBATCH` lines of a job script, read as `sbatch` reads them.
#
# The user's directives may ask for what a config key asks for too. The worker's memory limit and the check of the wall
# time must then go by the directive, so these few options are parsed here. All others are left to `sbatch`.


_SIZE = re.compile(r"(\d+)(?:([KMGT])B?)?", re.IGNORECASE)
_MB_PER_UNIT = {"K": 2**-10, "M": 1, "G": 2**10, "T": 2**20}
_RESERVED_OPTIONS = {  # sbatch takes any prefix of a long option that is not ambiguous
    r"-a|--ar|(hetjob|packjob|:)$": "each submission must be one job; set cluster.jobs",
    r"-J|--job": "a run finds its jobs by the name that it gives them",
    r"-M|--clusters?(=|$)": "set SLURM_CLUSTERS in the environment, which squeue and scancel obey too",
    r"-W|--wait$": "sbatch must return at once",
    r"--wr": "the job's command is the worker; put shell lines in cluster.prologue",
    r"--mem-per-g": "the worker must know how much memory it has; set cluster.memory_mb",
}


class Resources(NamedTuple):
    """What some directives ask for, or None where they are silent. A memory of 0 is all that the node has."""

    partition: str | None = None
    account: str | None = None
    cpus: int | None = None
    memory_mb: int | None = None
    memory_per_cpu_mb: int | None = None
    walltime_minutes: float | None = None
    least_walltime_minutes: float | None = None


def resources_of(directives: Sequence[str], prologue: Sequence[str]) -> Resources:
    """Raises `InputError` for an option that a run cannot work with. Of a repeated option, the last one counts."""
    found = argparse.Namespace()
    for key, lines in (("directives", [f"#SBATCH {line}" for line in directives]), ("prologue", prologue)):
        try:
            words = options_in("\n".join(lines))
            _check_words(words)
            _parser().parse_known_args(words, found)
        except ValueError as error:
            raise InputError(f"cluster.{key} cannot have {error}") from None
    return Resources(*(getattr(found, name) for name in Resources._fields))


def _check_words(words: list[str]) -> None:
    for word in words:
        for pattern, reason in _RESERVED_OPTIONS.items():
            if re.match(pattern, word):
                raise ValueError(f"{word}: {reason}")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message.removeprefix("argument "))


def _parser() -> _Parser:
    parser = _Parser(add_help=False)
    parser.add_argument("-p", "--partition")
    parser.add_argument("-A", "--account")
    parser.add_argument("-c", "--cpus-per-task", dest="cpus", type=int)
    parser.add_argument("--mem", dest="memory_mb", type=_megabytes)
    parser.add_argument("--mem-per-cpu", dest="memory_per_cpu_mb", type=_megabytes)
    parser.add_argument("-t", "--time", dest="walltime_minutes", type=_minutes)
    parser.add_argument("--time-min", dest="least_walltime_minutes", type=_minutes)
    parser.add_argument("-n", "--ntasks", type=_one)
    parser.add_argument("-N", "--nodes", type=_one)
    return parser


def _megabytes(text: str) -> int:
    if not (size := _SIZE.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is no size; write a whole number and a unit, such as 1500M or 2G")
    return math.ceil(int(size[1]) * _MB_PER_UNIT[(size[2] or "M").upper()])


def _minutes(text: str) -> float:
    if text.upper() in ("-1", "INFINITE", "UNLIMITED"):
        return math.inf
    if (minutes := int(text) if text.isdecimal() else parse_duration(text, in_minutes=True)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is no time; write minutes, or a time such as 1:30:00 or 2-12")
    return minutes or math.inf


def _one(text: str) -> None:
    if text not in ("1", "1-1"):
        raise argparse.ArgumentTypeError(
            f"{text} is too many, as a job has one worker; set cluster.cores or cluster.jobs"
        )


_WORKER_MB = 512  # the Dask worker itself, beside its trials
# Dask would hold the worker's own process to the memory limit, which is the trials', and pause it if that is small.
_NEVER_PAUSED = "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False DASK_DISTRIBUTED__WORKER__MEMORY__SPILL=False"


@dataclass(frozen=True, kw_only=True)
class Slurm(TlsSettings):
    jobs: Count = 2
    cores: Count = 1
    memory_mb: Count | None = None
    walltime_minutes: Count = 240
    partition: str | None = None
    account: str | None = None
    directives: Any = ()
    prologue: Any = ()
    python: str | None = None
    interface: str | None = None
    dashboard_address: str = "127.0.0.1:0"
    log_folder: str
    poll_s: Seconds = 15

    def __post_init__(self) -> None:
        super().__post_init__()
        # These go into a shell script unquoted.
        words = {"partition": self.partition, "account": self.account, "interface": self.interface, **self.tls_files}
        for key, word in words.items():
            if word and shlex.quote(word) != word:
                raise InputError(f"cluster.{key} must be a plain word, without spaces or shell characters: {word!r}")
        if re.search(r'["\n\\%]', str(self._logs)):
            raise InputError(f"cluster.log_folder: SLURM cannot take the name {str(self._logs)!r}")
        for key in ("directives", "prologue"):
            lines = getattr(self, key)
            if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
                raise InputError(f"cluster.{key} must be a list of lines")
        self._check_directives()

    @cached_property
    def _asked(self) -> Resources:
        """By the directives. Each of them takes the place of the line that we would write."""
        return resources_of(self.directives, self.prologue)

    @property
    def _asked_memory_mb(self) -> int | None:
        """None if the directives give no amount, or ask for the whole node's."""
        asked = self._asked
        return asked.memory_mb or (asked.memory_per_cpu_mb or 0) * (asked.cpus or self.cores) or None

    @property
    def _logs(self) -> Path:
        return Path(self.log_folder).expanduser().resolve()

    def _check_directives(self) -> None:
        """A directive may stand in for a key that is at its default, but may not contradict one that is set."""
        asked = self._asked
        for key, theirs in (
            ("partition", asked.partition),
            ("account", asked.account),
            ("memory_mb", self._asked_memory_mb),
            ("walltime_minutes", asked.walltime_minutes),
        ):
            if theirs is not None and (ours := getattr(self, key)) not in (theirs, getattr(Slurm, key)):
                raise InputError(f"cluster.{key} is {ours}, but a directive makes it {theirs}; give only one of them")
        if asked.cpus is not None and asked.cpus < self.cores:
            raise InputError(f"cluster.cores is {self.cores}, but a directive has --cpus-per-task={asked.cpus}")

    def _replaced_lines(self) -> list[str]:
        """How those of dask-jobqueue's lines start that the directives replace."""
        asked = self._asked
        values: dict[str, list[object]] = {
            "-p ": [asked.partition],
            "-A ": [asked.account],
            "--cpus-per-task=": [asked.cpus],
            "--mem=": [asked.memory_mb, asked.memory_per_cpu_mb],
            "-t ": [asked.walltime_minutes],
        }
        return [f"#SBATCH {start}" for start, given in values.items() if any(one is not None for one in given)]

    def _options(self, terms: WorkerConfig) -> dict[str, Any]:
        memory_mb = self._asked_memory_mb or self.memory_mb or self.cores * terms.limits.memory_mb + _WORKER_MB
        if memory_mb < _WORKER_MB + MIN_MEMORY_MB:
            source = "the directives' memory" if self._asked_memory_mb else "cluster.memory_mb"
            raise InputError(f"{source} leaves a trial no room beside the worker's {_WORKER_MB} MB")
        asked_minutes = self._asked.least_walltime_minutes or self._asked.walltime_minutes
        minutes = asked_minutes or self.walltime_minutes
        walltime = "the directives' wall time" if asked_minutes else "cluster.walltime_minutes"
        if 60 * minutes <= terms.limits.timeout_s:
            raise InputError(f"{walltime} must be longer than limits.timeout_s, or slow trials never end")
        if terms.proofs and 60 * minutes <= terms.proofs.timeout_s:
            raise InputError(f"{walltime} must be longer than limits.proof_timeout_s")
        scheduler = {"interface": self.interface} if self.interface else {"host": "127.0.0.1"}
        return {
            "cores": self.cores,
            "processes": 1,
            "memory": f"{memory_mb - _WORKER_MB}MiB",
            "job_cpu": self.cores,
            "job_mem": f"{memory_mb}M",
            "walltime": str(self.walltime_minutes),
            "queue": self.partition,
            "account": self.account,
            "job_name": "sweeplab",
            "job_extra_directives": [f'--output="{self._logs}/%j.log"', *self.directives],
            "job_directives_skip": self._replaced_lines(),
            "job_script_prologue": [*self.prologue, f"export {_NEVER_PAUSED}"],
            # With exec, the worker is the job's own process, so SLURM's final SIGKILL cannot miss it.
            "python": f"exec {shlex.quote(os.path.expanduser(self.python or sys.executable))}",
            "nanny": False,
            "interface": self.interface,
            "security": self.security(),
            "scheduler_options": {**scheduler, "dashboard_address": self.dashboard_address},
            "worker_extra_args": [
                "--dashboard-address",
                "127.0.0.1:0",
                *["--host", "127.0.0.1"] * (not self.interface),
            ],
            "silence_logs": logging.CRITICAL,
        }

    @contextmanager
    def start(self, terms: WorkerConfig) -> Iterator[DaskPool]:
        for command in COMMANDS:
            if not shutil.which(command):
                raise InputError(f"cluster=slurm needs the {command} command, which is not on the PATH")
        from distributed import Client

        with _signal_handlers_kept():
            from dask_jobqueue import SLURMCluster

        logs, options = self._logs, self._options(terms)
        with short_logs(), no_worker_ttl(), ExitStack() as stack:
            try:
                cluster = stack.enter_context(SLURMCluster(job_cls=_job_class(), **options))
            except (RuntimeError, OSError, ValueError) as error:
                raise InputError(f"cannot start the scheduler: {error.__cause__ or error}") from None
            try:
                logs.mkdir(parents=True, exist_ok=True)
                queue = SlurmQueue(cluster.job_script(), logs)
            except OSError as error:
                raise InputError(f"cluster.log_folder: cannot write to {logs}: {error.strerror}") from None
            if objection := queue.objection():
                raise InputError(f"SLURM does not accept the workers' job: {objection}")
            client = stack.enter_context(Client(cluster, set_as_default=False))
            keeper = JobPoller(
                queue, JobSlots(queue, self.jobs, self.poll_s, self.log_folder, time.monotonic), self.poll_s
            )
            stack.enter_context(keeper.keeping())
            yield DaskPool(client, terms, tend=keeper.tend)


def _signal_handlers_kept() -> AbstractContextManager[object]:
    """As it is imported, dask-jobqueue makes Ctrl-C exit with status 0; on any thread but the main one, that raises."""
    from unittest.mock import patch

    return patch("signal.signal")


def _job_class() -> Any:
    from dask_jobqueue.slurm import SLURMJob

    class WorkerJob(SLURMJob):
        """One script serves every job, since a worker takes its job's id as its name."""

        def __init__(self, scheduler: str, name: str, **options: Any) -> None:
            super().__init__(scheduler, name='"$SLURM_JOB_ID"', **options)

        @property
        def worker_process_memory(self) -> str:
            """In bytes. dask-jobqueue would round it to a hundredth of a GiB."""
            return str(self.worker_memory)

    return WorkerJob
