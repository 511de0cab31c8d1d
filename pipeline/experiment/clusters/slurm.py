"""Workers as SLURM jobs, through dask-jobqueue. A job that ends, for whatever reason, is replaced."""

import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.base.errors import InputError
from pipeline.base.plugins import Count
from pipeline.experiment.clusters.dask_pool import DaskPool, short_logs
from pipeline.experiment.clusters.pool import Pool
from pipeline.experiment.clusters.tls import Secured
from pipeline.experiment.trial.job import MIN_MEMORY_MB, Seconds
from pipeline.experiment.worker import Terms

_WORKER_MB = 512  # the Dask worker itself, beside its trials
_MAX_FALSE_STARTS = 3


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

    def _options(self, terms: Terms) -> dict[str, Any]:
        memory_mb = self.memory_mb or self.cores * terms.limits.memory_mb + _WORKER_MB
        if memory_mb < _WORKER_MB + MIN_MEMORY_MB:
            raise InputError(f"cluster.memory_mb leaves a trial no room beside the worker's {_WORKER_MB} MB")
        if 60 * self.walltime_minutes <= terms.limits.timeout_s:
            raise InputError("cluster.walltime_minutes must be longer than limits.timeout_s, or slow trials never end")
        if terms.proofs and 60 * self.walltime_minutes <= terms.proofs.timeout_s:
            raise InputError("cluster.walltime_minutes must be longer than limits.proof_timeout_s")
        logs = Path(self.log_folder).expanduser().resolve()
        logs.mkdir(parents=True, exist_ok=True)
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
        if not shutil.which("sbatch"):
            raise InputError("cluster=slurm needs the sbatch command, which is not on the PATH")
        from dask_jobqueue import SLURMCluster
        from distributed import Client

        options = self._options(terms)
        with short_logs(), ExitStack() as stack:
            try:
                cluster = stack.enter_context(SLURMCluster(**options))
            except (RuntimeError, OSError, ValueError) as error:
                raise InputError(f"cannot start the scheduler: {error.__cause__ or error}") from None
            trial = subprocess.run(
                ["sbatch", "--test-only"], input=cluster.job_script(), capture_output=True, text=True
            )
            if trial.returncode:
                raise InputError(f"SLURM does not accept the workers' job: {' '.join(trial.stderr.split())}")
            client = stack.enter_context(Client(cluster, set_as_default=False))
            yield DaskPool(client, terms, tend=_Jobs(cluster, self).tend)


class _Jobs:
    """dask-jobqueue does not notice that a job has ended, so the queue is asked."""

    def __init__(self, cluster: Any, settings: Slurm) -> None:
        self._cluster, self._settings = cluster, settings
        self._joined: set[str] = set()
        self._false_starts, self._polled = 0, time.monotonic()
        cluster.scale(jobs=settings.jobs)

    def tend(self, workers: set[str]) -> None:
        self._joined |= workers
        if time.monotonic() < self._polled + self._settings.poll_s:
            return
        self._polled = time.monotonic()
        submitted = {name: job.job_id for name, job in list(self._cluster.workers.items())}
        try:
            command = ["squeue", "--me", "--noheader", "--format=%A"]
            queued = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout.split()
        except (OSError, subprocess.SubprocessError):
            return  # a busy controller: ask again later
        ended = [name for name, job_id in submitted.items() if job_id not in queued]
        for name in ended:
            self._false_starts = 0 if name in self._joined else self._false_starts + 1
        if not workers and self._false_starts >= _MAX_FALSE_STARTS * self._settings.jobs:
            raise InputError(
                f"SLURM jobs keep ending before their workers join; see {self._settings.log_folder}."
                " On more than one machine, cluster.interface must name a network that they share"
            )
        self._cluster.sync(self._forget, ended)
        self._cluster.scale(jobs=self._settings.jobs)

    async def _forget(self, names: list[str]) -> None:
        for name in names:
            self._cluster.workers.pop(name, None)
            self._cluster.worker_spec.pop(name, None)
