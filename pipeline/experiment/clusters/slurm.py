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
from pathlib import Path
from typing import Any

from pipeline.base.errors import InputError
from pipeline.base.plugins import Count
from pipeline.experiment.clusters.dask_pool import DaskPool, no_worker_ttl, short_logs
from pipeline.experiment.clusters.pool import Pool
from pipeline.experiment.clusters.slurm_keeper import Keeper
from pipeline.experiment.clusters.slurm_queue import COMMANDS, Queue
from pipeline.experiment.clusters.slurm_seats import Seats
from pipeline.experiment.clusters.tls import Secured
from pipeline.experiment.trial.job import MIN_MEMORY_MB, Seconds
from pipeline.experiment.worker import Terms

_WORKER_MB = 512  # the Dask worker itself, beside its trials
_RESERVED_OPTIONS = {  # sbatch takes any prefix of a long option that is not ambiguous
    r"-a|--ar|(hetjob|packjob)$": "each submission must be one job; set cluster.jobs",
    r"-J|--job": "a run finds its jobs by the name that it gives them",
    r"-M|--clusters?(=|$)": "set SLURM_CLUSTERS in the environment, which squeue and scancel obey too",
    r"-W|--wait$": "sbatch must return at once",
}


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
        if re.search(r'["\n\\%]', self.log_folder):
            raise InputError(f"cluster.log_folder: SLURM cannot take the name {self.log_folder!r}")
        for key in ("directives", "prologue"):
            lines = getattr(self, key)
            if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
                raise InputError(f"cluster.{key} must be a list of lines")
        for option in " ".join(self.directives).split():
            _check_option("directives", option)
        for option in " ".join(re.findall(r"^#SBATCH(.*)", "\n".join(self.prologue), re.MULTILINE)).split():
            _check_option("prologue", option)

    def _options(self, terms: Terms, logs: Path) -> dict[str, Any]:
        memory_mb = self.memory_mb or self.cores * terms.limits.memory_mb + _WORKER_MB
        if memory_mb < _WORKER_MB + MIN_MEMORY_MB:
            raise InputError(f"cluster.memory_mb leaves a trial no room beside the worker's {_WORKER_MB} MB")
        if 60 * self.walltime_minutes <= terms.limits.timeout_s:
            raise InputError("cluster.walltime_minutes must be longer than limits.timeout_s, or slow trials never end")
        if terms.proofs and 60 * self.walltime_minutes <= terms.proofs.timeout_s:
            raise InputError("cluster.walltime_minutes must be longer than limits.proof_timeout_s")
        scheduler = {"interface": self.interface} if self.interface else {"host": "127.0.0.1"}
        return {
            "cores": self.cores,
            "processes": 1,
            "memory": f"{memory_mb - _WORKER_MB}MiB",
            "job_mem": f"{memory_mb}M",
            "walltime": str(self.walltime_minutes),
            "queue": self.partition,
            "account": self.account,
            "job_name": "sweeplab",
            "job_extra_directives": [f'--output="{logs}/%j.log"', *self.directives],
            "job_script_prologue": list(self.prologue),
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

        logs = Path(self.log_folder).expanduser().resolve()
        options = self._options(terms, logs)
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


def _check_option(key: str, option: str) -> None:
    for pattern, reason in _RESERVED_OPTIONS.items():
        if re.match(pattern, option):
            raise InputError(f"cluster.{key} cannot have {option}: {reason}")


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
