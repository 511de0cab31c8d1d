"""Workers as SLURM jobs. A job that ends, for whatever reason, is replaced.

dask-jobqueue starts the scheduler and writes the job script. It submits nothing, since it does not follow its jobs.
"""

import logging
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.core.errors import InputError
from pipeline.core.plugins import Count
from pipeline.experiment.clusters.dask_pool import DaskPool, no_worker_ttl, short_logs
from pipeline.experiment.clusters.pool import Pool
from pipeline.experiment.clusters.slurm_directives import Resources, resources_of
from pipeline.experiment.clusters.slurm_keeper import Keeper
from pipeline.experiment.clusters.slurm_queue import COMMANDS, Queue
from pipeline.experiment.clusters.slurm_seats import Seats
from pipeline.experiment.clusters.tls import Secured
from pipeline.experiment.trial.job import MIN_MEMORY_MB, Seconds
from pipeline.experiment.worker import Terms

_WORKER_MB = 512  # the Dask worker itself, beside its trials
# Dask would hold the worker's own process to the memory limit, which is the trials', and pause it if that is small.
_NEVER_PAUSED = "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False DASK_DISTRIBUTED__WORKER__MEMORY__SPILL=False"


@dataclass(frozen=True, kw_only=True)
class Slurm(Secured):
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

    def _options(self, terms: Terms) -> dict[str, Any]:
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
    def start(self, terms: Terms) -> Iterator[Pool]:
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
                queue = Queue(cluster.job_script(), logs)
            except OSError as error:
                raise InputError(f"cluster.log_folder: cannot write to {logs}: {error.strerror}") from None
            if objection := queue.objection():
                raise InputError(f"SLURM does not accept the workers' job: {objection}")
            client = stack.enter_context(Client(cluster, set_as_default=False))
            keeper = Keeper(queue, Seats(queue, self.jobs, self.poll_s, self.log_folder, time.monotonic), self.poll_s)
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
