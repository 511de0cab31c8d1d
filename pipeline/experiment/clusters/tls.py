"""TLS between the driver, the scheduler and the workers."""

import os
from dataclasses import dataclass
from typing import Any

from pipeline.core.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Secured:
    """PEM files. `tls_key` may be left out if `tls_cert` holds the key too."""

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
        paths = {key: getattr(self, key) for key in ("tls_ca_file", "tls_cert", "tls_key")}
        return {key: path and os.path.abspath(os.path.expanduser(path)) for key, path in paths.items()}

    def security(self) -> Any:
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
