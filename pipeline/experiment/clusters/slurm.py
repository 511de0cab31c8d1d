"""`cluster=slurm`: a Dask scheduler inside the driver, and workers in SLURM jobs.

This module validates the settings and writes the job script. `slurm_jobs` submits the script, and replaces each job
that ends for whatever reason.

The user's `#SBATCH` directives may ask for a resource that a config key sets too. The worker's memory limit and the
check of the wall time must then follow the directive, so those few options are parsed here, as `sbatch` parses them.
"""

import argparse
import math
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from pipeline.core.errors import InputError
from pipeline.core.plugins import Count
from pipeline.experiment.clusters.dask_pool import (
    WORKER_VARIABLES,
    DaskPool,
    embedded_scheduler,
    in_background,
    startup_errors,
)
from pipeline.experiment.clusters.remote import TlsSettings
from pipeline.experiment.clusters.slurm_jobs import COMMANDS, JobPoller, JobSlots, SlurmQueue, sbatch_options
from pipeline.experiment.config.syntax import parse_duration
from pipeline.experiment.job import MIN_MEMORY_MB, Seconds
from pipeline.experiment.worker import WorkerConfig

_WORKER_MB = 512  # for the Dask worker itself, beside its trials
_CONNECT_S = 60  # a worker that cannot reach the scheduler within this time ends its job
# The worker's memory limit is meant for its trials. Dask would apply it to the worker's own process, and pause that.
_NEVER_PAUSE = {"DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False", "DASK_DISTRIBUTED__WORKER__MEMORY__SPILL": "False"}
_SIZE = re.compile(r"(\d+)(?:([KMGT])B?)?", re.IGNORECASE)
_MB_PER_UNIT = {"K": 2**-10, "M": 1, "G": 2**10, "T": 2**20}
_RESERVED_OPTIONS = {  # sbatch takes any prefix of a long option that is not ambiguous
    r"-a|--ar|(hetjob|packjob|:)$": "each submission must be one job; set cluster.jobs",
    r"-J|--job": "a run finds its jobs by the name that it gives them",
    r"-M|--clusters?(=|$)": "set SLURM_CLUSTERS in the environment instead, so that squeue and scancel use it too",
    r"-W|--wait$": "sbatch must return at once",
    r"--wr": "the job's command is the worker; put shell lines in cluster.prologue",
    r"--mem-per-g": "the worker must know how much memory it has; set cluster.memory_mb",
}


class Resources(NamedTuple):
    """The resources that directives request, or None for each that they omit. A memory of 0 means the whole node's."""

    partition: str | None = None
    account: str | None = None
    cpus: int | None = None
    memory_mb: int | None = None
    memory_per_cpu_mb: int | None = None
    walltime_minutes: float | None = None
    least_walltime_minutes: float | None = None


@dataclass(frozen=True, kw_only=True)
class Slurm(TlsSettings):
    """The settings of a SLURM cluster. `conf/cluster/slurm.yaml` explains each."""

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
        # These go into the job script.
        words = {"partition": self.partition, "account": self.account, "interface": self.interface, **self.tls_files}
        for key, word in words.items():
            if word and shlex.quote(word) != word:
                raise InputError(f"cluster.{key} must be a plain word, without spaces or shell characters: {word!r}")
        if re.search(r'["\n\\%]', str(self._logs)):
            raise InputError(f"cluster.log_folder: SLURM does not accept the path {str(self._logs)!r}")
        for key in ("directives", "prologue"):
            lines = getattr(self, key)
            if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
                raise InputError(f"cluster.{key} must be a list of lines")
        self._check_directives()

    @cached_property
    def _requested(self) -> Resources:
        """The resources that the user's directives request."""
        return parse_resources(self.directives, self.prologue)

    @property
    def _requested_memory_mb(self) -> int | None:
        """The memory that the directives request, or None if they give no amount or ask for the whole node's."""
        requested = self._requested
        return requested.memory_mb or (requested.memory_per_cpu_mb or 0) * (requested.cpus or self.cores) or None

    @property
    def _logs(self) -> Path:
        return Path(self.log_folder).expanduser().resolve()

    @property
    def _protocol(self) -> str:
        return "tls" if self.tls_cert else "tcp"

    def _check_directives(self) -> None:
        """A directive may stand in for a key that is at its default, but may not contradict one that is set."""
        requested = self._requested
        for key, theirs in (
            ("partition", requested.partition),
            ("account", requested.account),
            ("memory_mb", self._requested_memory_mb),
            ("walltime_minutes", requested.walltime_minutes),
        ):
            if theirs is not None and (ours := getattr(self, key)) not in (theirs, getattr(Slurm, key)):
                raise InputError(f"cluster.{key} is {ours}, but a directive sets it to {theirs}; give only one of them")
        if requested.cpus is not None and requested.cpus < self.cores:
            raise InputError(f"cluster.cores is {self.cores}, but a directive has --cpus-per-task={requested.cpus}")

    @contextmanager
    def start(self, config: WorkerConfig) -> Iterator[DaskPool]:
        for command in COMMANDS:
            if not shutil.which(command):
                raise InputError(f"cluster=slurm needs the {command} command, which is not on the PATH")
        memory_mb = self._job_memory_mb(config)
        self._check_wall_time(config)
        network = {"interface": self.interface} if self.interface else {"host": "127.0.0.1"}
        scheduler = embedded_scheduler(
            **network, protocol=self._protocol, security=self.security(), dashboard_address=self.dashboard_address
        )
        with ExitStack() as stack:
            with startup_errors("the scheduler"):
                client = stack.enter_context(in_background(scheduler))
            try:
                self._logs.mkdir(parents=True, exist_ok=True)
                queue = SlurmQueue(self._job_script(client.scheduler.address, memory_mb), self._logs)
            except OSError as error:
                raise InputError(f"cluster.log_folder: cannot write to {self._logs}: {error.strerror}") from None
            if reason := queue.test_submission():
                raise InputError(f"SLURM does not accept the workers' job: {reason}")
            slots = JobSlots(queue, self.jobs, self.poll_s, self.log_folder, time.monotonic)
            poller = JobPoller(queue, slots, self.poll_s)
            stack.enter_context(poller.running())
            yield stack.enter_context(closing(DaskPool(client, config, on_workers=poller.set_workers)))

    def _job_memory_mb(self, config: WorkerConfig) -> int:
        memory_mb = self._requested_memory_mb or self.memory_mb or self.cores * config.limits.memory_mb + _WORKER_MB
        if memory_mb < _WORKER_MB + MIN_MEMORY_MB:
            source = "the memory in the directives" if self._requested_memory_mb else "cluster.memory_mb"
            raise InputError(
                f"{source} is too small: the worker itself needs {_WORKER_MB} MB, and a trial needs {MIN_MEMORY_MB} MB"
                " more"
            )
        return memory_mb

    def _check_wall_time(self, config: WorkerConfig) -> None:
        requested_minutes = self._requested.least_walltime_minutes or self._requested.walltime_minutes
        minutes = requested_minutes or self.walltime_minutes
        source = "the wall time in the directives" if requested_minutes else "cluster.walltime_minutes"
        if 60 * minutes <= config.limits.timeout_s:
            raise InputError(
                f"{source} must be longer than limits.timeout_s, or a slow trial could never reach its time limit"
            )
        if config.proofs and 60 * minutes <= config.proofs.timeout_s:
            raise InputError(f"{source} must be longer than limits.proof_timeout_s")

    def _job_script(self, scheduler_address: str, memory_mb: int) -> str:
        """Return the script of a job with `memory_mb` of memory. One script serves all the jobs of a run."""
        lines = [
            "#!/usr/bin/env bash",
            *(f"#SBATCH {directive}" for directive in (*self._own_directives(memory_mb), *self.directives)),
            *self.prologue,
            *(f"export {name}={value}" for name, value in (WORKER_VARIABLES | _NEVER_PAUSE).items()),
            # With exec, the worker is the job's own process, so SLURM's final SIGKILL cannot miss it.
            f'exec {shlex.join(self._worker_command(scheduler_address, memory_mb))} --name "$SLURM_JOB_ID"',
        ]
        return "\n".join(lines) + "\n"

    def _own_directives(self, memory_mb: int) -> Iterator[str]:
        """Yield the directives that the config keys call for, except those that the user's directives replace."""
        requested = self._requested
        if self.partition and requested.partition is None:
            yield f"--partition={self.partition}"
        if self.account and requested.account is None:
            yield f"--account={self.account}"
        yield "--ntasks=1"
        if requested.cpus is None:
            yield f"--cpus-per-task={self.cores}"
        if requested.memory_mb is None and requested.memory_per_cpu_mb is None:
            yield f"--mem={memory_mb}M"
        if requested.walltime_minutes is None:
            yield f"--time={self.walltime_minutes}"
        yield f'--output="{self._logs}/%j.log"'

    def _worker_command(self, scheduler_address: str, memory_mb: int) -> list[str]:
        python = os.path.expanduser(self.python or sys.executable)
        command = [python, "-m", "distributed.cli.dask_worker", scheduler_address, "--no-nanny"]
        command += [f"--nthreads={self.cores}", f"--memory-limit={(memory_mb - _WORKER_MB) * 2**20}"]
        command += [f"--interface={self.interface}" if self.interface else "--host=127.0.0.1"]
        command += [f"--protocol={self._protocol}", f"--death-timeout={_CONNECT_S}", "--dashboard-address=127.0.0.1:0"]
        if self.tls_cert:
            ca_file, cert, key = self.tls_files.values()
            command += [f"--tls-ca-file={ca_file}", f"--tls-cert={cert}", f"--tls-key={key or cert}"]
        return command


def parse_resources(directives: Sequence[str], prologue: Sequence[str]) -> Resources:
    """Return the resources that the directives, and any `#SBATCH` lines of the prologue, request.

    If an option is repeated, the last one counts. Raise `InputError` for an option that a run cannot work with.
    """
    found = argparse.Namespace()
    for key, lines in (("directives", [f"#SBATCH {line}" for line in directives]), ("prologue", prologue)):
        try:
            words = sbatch_options("\n".join(lines))
            _refuse_reserved_options(words)
            _parser().parse_known_args(words, found)
        except ValueError as error:
            raise InputError(f"cluster.{key}: cannot use {error}") from None
    return Resources(*(getattr(found, name) for name in Resources._fields))


def _refuse_reserved_options(words: list[str]) -> None:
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
    parser.add_argument("-n", "--ntasks", type=_only_one)
    parser.add_argument("-N", "--nodes", type=_only_one)
    return parser


def _megabytes(text: str) -> int:
    if not (size := _SIZE.fullmatch(text)):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a size; write a whole number and a unit, such as 1500M or 2G"
        )
    return math.ceil(int(size[1]) * _MB_PER_UNIT[(size[2] or "M").upper()])


def _minutes(text: str) -> float:
    if text.upper() in ("-1", "INFINITE", "UNLIMITED"):
        return math.inf
    if (minutes := int(text) if text.isdecimal() else parse_duration(text, in_minutes=True)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time; write minutes, or a time such as 1:30:00 or 2-12")
    return minutes or math.inf


def _only_one(text: str) -> None:
    if text not in ("1", "1-1"):
        raise argparse.ArgumentTypeError(
            f"the value must be 1, not {text}, because a job runs one worker; set cluster.cores or cluster.jobs instead"
        )
