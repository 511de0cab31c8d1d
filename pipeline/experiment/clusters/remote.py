"""A Dask scheduler that is already running, and that others may be using too."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass

from pipeline.core.errors import InputError
from pipeline.experiment.clusters.background import in_background
from pipeline.experiment.clusters.connection import Connection, quiet_dask
from pipeline.experiment.clusters.dask_pool import DaskPool, short_logs
from pipeline.experiment.clusters.lookout import Remedies
from pipeline.experiment.clusters.pool import Pool
from pipeline.experiment.clusters.roster import SILENCE_S
from pipeline.experiment.clusters.tls import Secured
from pipeline.experiment.trial.job import Seconds
from pipeline.experiment.worker import Terms


@dataclass(frozen=True, kw_only=True)
class Remote(Secured):
    address: str
    connect_timeout_s: Seconds = 10
    patience_s: Seconds = 600
    restart_s: Seconds = 60
    silence_s: Seconds = SILENCE_S

    @contextmanager
    def start(self, terms: Terms) -> Iterator[Pool]:
        address = self.address if "://" in self.address else f"{'tls' if self.tls_cert else 'tcp'}://{self.address}"
        if address.startswith("tls://") != bool(self.tls_cert):
            raise InputError("a tls:// address goes with cluster.tls_ca_file and cluster.tls_cert, and only that does")
        with in_background(self._joined(address)) as connection:
            remedies = Remedies(reconnect=connection.open, restart_s=self.restart_s)
            pool = DaskPool(connection.client, terms, self.patience_s, silence_s=self.silence_s, remedies=remedies)
            with closing(pool):
                yield pool

    @asynccontextmanager
    async def _joined(self, address: str) -> AsyncIterator[Connection]:
        with short_logs(), quiet_dask():
            connection = Connection(address, security=self.security(), timeout=self.connect_timeout_s)
            async with aclosing(connection):
                try:
                    await connection.open()
                except (OSError, ValueError, RuntimeError) as error:
                    raise InputError(f"cannot join the scheduler at {address}: {error}") from None
                yield connection
