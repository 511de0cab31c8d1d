"""`cluster=remote`: a Dask scheduler that is already running, and that other people may be using too."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from pipeline.core.errors import InputError
from pipeline.experiment.clusters.dask_pool import Connection, DaskPool, in_background, quiet_dask
from pipeline.experiment.clusters.monitor import SILENCE_S, Recovery
from pipeline.experiment.job import Seconds
from pipeline.experiment.worker import WorkerConfig


@dataclass(frozen=True, kw_only=True)
class TlsSettings:
    """The PEM files that secure a remote or SLURM cluster. `tls_key` may be left out if `tls_cert` holds the key."""

    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None

    def __post_init__(self) -> None:
        if any(self.tls_files.values()) and not (self.tls_ca_file and self.tls_cert):
            raise InputError("TLS needs both cluster.tls_ca_file and cluster.tls_cert")
        for key, path in self.tls_files.items():
            if path and not os.path.isfile(path):
                raise InputError(f"cluster.{key}: {path} is not a file")

    @property
    def tls_files(self) -> dict[str, str | None]:
        """The absolute path of each file, by its config key."""
        paths = {key: getattr(self, key) for key in ("tls_ca_file", "tls_cert", "tls_key")}
        return {key: path and os.path.abspath(os.path.expanduser(path)) for key, path in paths.items()}

    def security(self) -> Any:
        """Return the `distributed.Security` for these files, or None if TLS is not used."""
        from distributed import Security

        if not self.tls_cert:
            return None
        ca_file, cert, key = self.tls_files.values()
        roles = {
            f"tls_{role}_{kind}": path
            for role in ("client", "scheduler", "worker")
            for kind, path in (("cert", cert), ("key", key or cert))
        }
        return Security(require_encryption=True, tls_ca_file=ca_file, **roles)


@dataclass(frozen=True, kw_only=True)
class Remote(TlsSettings):
    """The settings of a remote cluster. `monitor` explains the time limits."""

    address: str
    connect_timeout_s: Seconds = 10
    patience_s: Seconds = 600
    restart_s: Seconds = 60
    silence_s: Seconds = SILENCE_S

    @contextmanager
    def start(self, config: WorkerConfig) -> Iterator[DaskPool]:
        address = self.address if "://" in self.address else f"{'tls' if self.tls_cert else 'tcp'}://{self.address}"
        if address.startswith("tls://") != bool(self.tls_cert):
            raise InputError(
                "a tls:// address needs cluster.tls_ca_file and cluster.tls_cert, and those keys need a tls:// address"
            )
        with in_background(self._connect(address)) as connection:
            recovery = Recovery(reconnect=connection.open, restart_s=self.restart_s)
            pool = DaskPool(connection.client, config, self.patience_s, silence_s=self.silence_s, recovery=recovery)
            with closing(pool):
                yield pool

    @asynccontextmanager
    async def _connect(self, address: str) -> AsyncIterator[Connection]:
        with quiet_dask():
            connection = Connection(address, security=self.security(), timeout=self.connect_timeout_s)
            async with aclosing(connection):
                try:
                    await connection.open()
                except (OSError, ValueError, RuntimeError) as error:
                    raise InputError(f"cannot connect to the scheduler at {address}: {error}") from None
                yield connection
