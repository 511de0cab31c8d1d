"""Reading a results folder. Anyone may, at any time: nothing here writes, locks or runs anything.

DIR/instances/*.parquet, DIR/trials/*.parquet   the tables, as shards
DIR/runs/*.json                                 config, provenance and progress of each run
DIR/audit.json, DIR/failures/                   the checks of single tiles, and shrunk failures
DIR/inputs/                                     copies of the user's files, named by content
DIR/proofs/INSTANCE_ID/                         the proofs that were kept, each with its board
DIR/stale/, DIR/damaged/                        shards taken out of the tables
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.base.errors import InputError
from pipeline.base.files import PathLike
from pipeline.records.identity import digest
from pipeline.records.schema import FORMAT_VERSION, SCHEMAS, VERSION_KEY, TableName

AUDIT = "audit.json"
STALE = "stale"
PROOFS = "proofs"


class DamagedShard(InputError):
    pass


class Store:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)

    @classmethod
    def existing(cls, folder: PathLike) -> "Store":
        if not all((Path(folder) / table).is_dir() for table in SCHEMAS):
            raise InputError(f"{folder} holds no results: it has no instances/ and trials/ folders")
        return cls(folder)

    def shards(self, table: TableName, under: str = "") -> list[Path]:
        folder = self.folder / under / table
        names = os.listdir(folder) if folder.is_dir() else []
        return [folder / name for name in sorted(names) if name.endswith(".parquet") and name[0] not in "._"]

    def read_shard(self, path: Path, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        """The columns of one shard, with nulls for any that were added after it was written."""
        schema = SCHEMAS[table]
        wanted = pa.schema([schema.field(name) for name in columns or schema.names])
        try:
            # By its bytes, since Arrow cannot take a name that is not UTF-8 as text.
            with pa.OSFile(os.fsencode(path)) as file, pq.ParquetFile(file, page_checksum_verification=True) as shard:
                version = int((shard.metadata.metadata or {}).get(VERSION_KEY, 0))
                if not 1 <= version <= FORMAT_VERSION:
                    cause = "comes from a later sweeplab; upgrade" if version else "was not written by sweeplab"
                    raise InputError(f"{path} {cause}")
                found = shard.read(wanted.names, use_threads=False)
        except (pa.ArrowInvalid, OSError) as error:
            if getattr(error, "errno", None):
                raise InputError(f"cannot read {path}: {error}") from None
            raise DamagedShard(f"{path} is damaged; run the experiment again to redo its rows") from None
        present = set(found.column_names)
        arrays = [found[f.name] if f.name in present else pa.nulls(len(found), f.type) for f in wanted]
        return pa.table(arrays, schema=wanted)

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        parts = [self.read_shard(path, table, columns) for path in self.shards(table)]
        return (
            pa.concat_tables(parts) if parts else SCHEMAS[table].empty_table().select(columns or SCHEMAS[table].names)
        )

    def runs(self) -> list[dict[str, Any]]:
        """The record of each run that added rows or found them all there at last, oldest first."""
        return [_record(path, "run_id", "config", "environment", "versions", "hosts") for path in self._run_paths()]

    def _run_paths(self) -> list[Path]:
        return sorted((self.folder / "runs").glob("[!.]*.json"))

    def audit(self) -> dict[str, Any]:
        """The fault of each tile or None, and the shrunk failures, if the last run to audit left them."""
        path = self.folder / AUDIT
        return _record(path, "tiles", "reproductions") if path.exists() else {"tiles": {}, "reproductions": []}

    def input_path(self, sha256: str) -> Path:
        if not (sha256.isascii() and sha256.isalnum()):
            raise InputError(f"{self.folder}: {sha256!r} is not the digest of a file")
        return self.folder / "inputs" / sha256

    def proof_folder(self, instance_id: str) -> Path:
        return self.folder / PROOFS / instance_id

    def state(self) -> str:
        """Changes whenever the tables or the records of their runs do."""
        paths = [path for table in SCHEMAS for path in self.shards(table)] + self._run_paths()
        stats = [(path.name, path.stat()) for path in paths]
        return digest(repr([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats] + [self.audit()]))


def _record(path: Path, *keys: str) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        if missing := [key for key in keys if key not in record]:
            raise ValueError(f"it has no {missing[0]}")
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}); move it away to go on without it") from None
    return record
