"""Reading a results folder. Anyone may, at any time: nothing here writes, locks or runs anything.

DIR/instances/*.parquet, DIR/trials/*.parquet   the tables, as shards
DIR/runs/*.json                                 config, provenance and progress of each run
DIR/audit.json, DIR/failures/                   the checks of single tiles, and shrunk failures
DIR/inputs/                                     copies of the user's files, named by content
DIR/proofs/INSTANCE_ID/                         the proofs that were kept, each with its board
DIR/stale/, DIR/damaged/                        shards taken out of the tables
"""

import errno
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.core.errors import InputError
from pipeline.core.files import PathLike
from pipeline.records.identity import digest
from pipeline.records.schema import FORMAT_VERSION, SCHEMAS, VERSION_KEY, TableName

AUDIT = "audit.json"
STALE = "stale"
PROOFS = "proofs"
_MAX_ATTEMPTS = 5  # at reading what a run keeps replacing

T = TypeVar("T")


class DamagedShard(InputError):
    pass


class VanishedShard(InputError):
    """It has been merged or set aside since its folder was listed."""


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
        # Some file systems leave out or repeat a name that is renamed over during the listing.
        names = {*os.listdir(folder), *os.listdir(folder)} if folder.is_dir() else set()
        return [folder / name for name in sorted(names) if name.endswith(".parquet") and name[0] not in "._"]

    def scan(self, table: TableName, read: Callable[[list[Path]], T]) -> T:
        """What `read` makes of the table's shards. If a run merges them meanwhile, it is called again."""
        for _ in range(_MAX_ATTEMPTS - 1):
            inode = self._inode(table)
            with suppress(VanishedShard, FileNotFoundError):
                shards = self.shards(table)
                if self._inode(table) == inode:  # or the list may be that of a folder that was being emptied
                    return read(shards)
        return read(self.shards(table))

    def _inode(self, table: TableName) -> int | None:
        folder = self.folder / table
        return folder.stat().st_ino if folder.is_dir() else None

    def read_shard(self, path: Path, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        """The columns of one shard, with nulls for any that were added after it was written."""
        schema = SCHEMAS[table]
        wanted = pa.schema([schema.field(name) for name in columns or schema.names])
        return _conformed(_from_shard(path, lambda shard: shard.read(wanted.names, use_threads=False)), wanted)

    def read_whole(self, path: Path, table: TableName) -> pa.Table:
        """For writing it again: today's columns, and then any that only another release knows."""
        found, schema = _from_shard(path, lambda shard: shard.read(use_threads=False)), SCHEMAS[table]
        if found.schema == schema:
            return found
        known = set(schema.names)
        return _conformed(found, pa.schema([*schema, *(field for field in found.schema if field.name not in known)]))

    def count_rows(self, path: Path) -> int:
        return _from_shard(path, lambda shard: shard.metadata.num_rows)

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        parts = self.scan(table, lambda shards: [self.read_shard(path, table, columns) for path in shards])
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
        stamps = [stamp for table in SCHEMAS for stamp in self.scan(table, _stamps)] + _stamps(self._run_paths())
        return digest(repr([*stamps, self.audit()]))


def _stamps(paths: list[Path]) -> list[tuple[str, int, int]]:
    """A shard keeps its name as it grows, so the name alone says little."""
    stats = [(path.name, path.stat()) for path in paths]
    return [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]


def _from_shard(path: Path, take: Callable[[pq.ParquetFile], T], attempts: int = _MAX_ATTEMPTS) -> T:
    try:
        # By its bytes, since Arrow cannot take a name that is not UTF-8 as text.
        with pa.OSFile(os.fsencode(path)) as file, pq.ParquetFile(file, page_checksum_verification=True) as shard:
            version = int((shard.metadata.metadata or {}).get(VERSION_KEY, 0))
            if not 1 <= version <= FORMAT_VERSION:
                cause = "comes from a later sweeplab; upgrade" if version else "was not written by sweeplab"
                raise InputError(f"{path} {cause}")
            return take(shard)
    except (pa.ArrowInvalid, OSError) as error:
        number = getattr(error, "errno", None)
        if number == errno.ESTALE and attempts > 1:  # NFS does not keep a replaced file for its readers on other hosts
            return _from_shard(path, take, attempts - 1)
        if number:
            kind = VanishedShard if number == errno.ENOENT else InputError
            raise kind(f"cannot read {path}: {error}") from None
        raise DamagedShard(f"{path} is damaged; run the experiment again to redo its rows") from None


def _conformed(found: pa.Table, wanted: pa.Schema) -> pa.Table:
    present = set(found.column_names)
    arrays = [found[f.name] if f.name in present else pa.nulls(len(found), f.type) for f in wanted]
    return pa.table(arrays, schema=wanted)


def _record(path: Path, *keys: str) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        if missing := [key for key in keys if key not in record]:
            raise ValueError(f"it has no {missing[0]}")
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}); move it away to go on without it") from None
    return record
