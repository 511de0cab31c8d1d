"""Writes a results folder. One driver at a time does so, and killing it at any moment leaves the tables valid.

Every file is written under a temporary name and then renamed into place. Rows are flushed every two seconds, and a
file for each flush would make 300,000 files in a week. So new rows are appended to the newest shard, whichever run
began it: the shard is rewritten with the new rows at its end, and renamed over itself until it is full.

    flush    a        b          c (full)      d
    files    [a]      [a b]      [a b c]       [a b c] [d]

Invariant: appending never moves a row to another file, and never removes a file name. So a reader that has listed the
folder finds each row once, however late it opens each file, and a kill leaves either the old shard or the new one.

The writer never discards a row. Stale and duplicate rows are *retired*: copied to `stale/`, and then removed.
"""

import errno
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.core.errors import Answer, InputError, LimitError, Termination
from pipeline.core.files import atomic_write, partial_path, remove_partial_paths
from pipeline.records.folder import (
    AUDIT,
    CONFIGS,
    FACTS,
    KEYS,
    PROOFS,
    ROWS,
    SCHEMAS,
    STALE,
    DamagedShard,
    FolderLock,
    Store,
    TableName,
    arrow_table,
    count_outcomes,
    lock_folder,
    repeated_ids,
)
from pipeline.records.proofs import PackedFiles, unpack_file
from pipeline.records.rows import InstanceRow, Row

# A shard is full at either size. This bounds what a flush rewrites, and what one damaged file can lose.
FULL_ROWS = 4000
FULL_BYTES = 2 * 2**20

_RUN_ID = r"\d{8}T\d{6}\.\d{6}"
# The optional groups match the names that older releases gave.
_SHARD_NAME = re.compile(rf"{_RUN_ID}-(restored-)?\d+(-merged-{_RUN_ID})?\.parquet")
_SCHEMA_SHARD = "0-schema.parquet"  # sorts before every run id
# The folder may hold the user's files too. Only half-written files in these folders and with these names are ours.
_OUR_FOLDERS = (".", "runs", CONFIGS, "inputs", PROOFS, *SCHEMAS, *(f"{STALE}/{table}" for table in SCHEMAS))
_OUR_NAMES = re.compile(_RUN_ID + r"|[0-9a-f]{50}|[0-9a-f]{20}$|(0-)?schema\.parquet$|audit\.json$")


@contextmanager
def open_writer(store: Store) -> Iterator["Writer"]:
    """Create and lock the folder, and yield its writer. Raise `InputError` if another run is writing to it."""
    try:
        for name in (*SCHEMAS, "runs"):
            (store.folder / name).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {store.folder}: {error.strerror}") from None
    with lock_folder(store.folder) as lock:
        yield Writer(store, lock)


class Writer:
    """The writer of one run. Create it with `open_writer`."""

    def __init__(self, store: Store, lock: FolderLock) -> None:
        self.store, self._lock = store, lock
        self.run_id = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        self.has_retired_duplicates = False
        self._pending: dict[TableName, list[Row]] = {table: [] for table in SCHEMAS}
        self._num_shards = 0
        self._appenders = {
            (table, under): _ShardAppender(store, table, under, self._replace_shard, self._new_shard_name)
            for table in SCHEMAS
            for under in ("", STALE)
        }
        self._to_replace: dict[str, Path] = {}  # the shard of each stored instance that this run will build again
        self._shards_by_instance: dict[TableName, dict[str, list[Path]]] = {table: {} for table in SCHEMAS}
        self._indexed: set[Path] = set()  # the shards that are in that index, and have not grown since
        for name in _OUR_FOLDERS:
            remove_partial_paths(store.folder / name, _OUR_NAMES)
        for table in SCHEMAS:
            self._write_schema_shard(table)

    # New rows and files

    def add(self, table: TableName, rows: Sequence[Row]) -> None:
        """Queue rows for the next `flush`, and mark them as this run's."""
        for row in rows:
            row.run_id = self.run_id
        self._pending[table] += rows

    def flush(self) -> None:
        """Store the queued rows. Instances go first, so that no stored trial lacks its instance."""
        self._lock.renew()  # even with nothing to write, so that a lost lock is soon taken again
        if self._to_replace:
            self._replace_instances()
        for table, rows in self._pending.items():
            if rows:
                self._append(table, arrow_table(table, rows))
                rows.clear()
            # Commit only after clearing the queue, so that a flush after an interrupt cannot store the rows twice.
            self._appenders[table, ""].commit()

    def record_run(self, record: Mapping[str, Any]) -> None:
        self._write_json(self.store.folder / "runs" / f"{self.run_id}.json", {"run_id": self.run_id, **record})

    def record_config(self, config: str, requirements: str) -> None:
        """Store what someone needs in order to start the same run."""
        for suffix, text in (("yaml", config), ("requirements.txt", requirements)):
            with self._open(self.store.folder / CONFIGS / f"{self.run_id}.{suffix}") as stream:
                stream.write(text.encode())

    def record_audit(self, audit: Mapping[str, Any]) -> None:
        self._write_json(self.store.folder / AUDIT, audit)

    def keep_input(self, sha256: str, content: bytes) -> None:
        with self._open(self.store.input_path(sha256)) as stream:
            stream.write(content)

    def keep_proof(self, instance_id: str, files: PackedFiles) -> None:
        """Store a proof's folder, which appears whole or not at all. An earlier proof is moved to `stale/`."""
        target = self.store.proof_folder(instance_id)
        try:
            with partial_path(target) as partial:
                for name, pieces in files.items():
                    with self._open(partial / name) as stream:
                        stream.writelines(unpack_file(pieces))
                if target.exists():
                    retired = self.store.folder / STALE / PROOFS
                    retired.mkdir(parents=True, exist_ok=True)
                    target.rename(retired / f"{self.run_id}-{instance_id}")
                partial.rename(target)
        except OSError as error:
            raise InputError(f"cannot write {target}: {error.strerror}") from None

    # Changes to stored rows

    def revise(self, table: TableName, instance_ids: Collection[str], change: Callable[[Row], None]) -> Counter[str]:
        """Apply `change` to the stored rows of these instances, with one rename for each shard.

        Return the net change in the number of this run's rows with each outcome.
        """
        difference: Counter[str] = Counter()
        for path, ids in self._shards_of_instances(table, instance_ids).items():
            shard = self.store.read_whole(path, table)
            is_chosen = _has_value(shard["instance_id"], ids)
            chosen, known = shard.filter(is_chosen), SCHEMAS[table].names
            rows = [ROWS[table](**values) for values in chosen.select(known).to_pylist()]
            own_rows = [row for row in rows if row.run_id == self.run_id]
            difference.subtract(count_outcomes(table, own_rows))
            for row in rows:
                change(row)
            difference.update(count_outcomes(table, own_rows))
            columns = [*arrow_table(table, rows).columns, *chosen.drop_columns(known).columns]
            revised = pa.table(columns, schema=shard.schema)
            self._replace_shard(path, _concat(shard.filter(pc.invert(is_chosen)), revised))
        return difference

    def retire_trials(self, ids: Collection[str]) -> None:
        """Move trials to `stale/` at once, which is safe because no other row depends on a trial."""
        appender = self._appenders["trials", ""]
        for path, found in self._shards_with_ids("trials", ids):
            if path != appender.path and appender.path.exists():
                # A reader may have seen the old row and be about to open the newest shard. So the new row must go
                # into a shard that the reader has not listed.
                appender.begin_shard()
            self._retire("trials", path, found)

    def mark_instances_for_replacement(self, ids: Collection[str]) -> None:
        """Mark stored instances for replacement. Trials depend on them, so each stays until its new row is flushed."""
        self._to_replace = {key: path for path, found in self._shards_with_ids("instances", ids) for key in found}

    def _replace_instances(self) -> None:
        replacements: dict[Path, list[InstanceRow]] = defaultdict(list)
        others = []
        for row in self._pending["instances"]:
            if isinstance(row, InstanceRow) and row.instance_id in self._to_replace:
                replacements[self._to_replace[row.instance_id]].append(row)
            else:
                others.append(row)
        for path, rows in replacements.items():
            self._retire("instances", path, [row.instance_id for row in rows], rows)
        self._pending["instances"] = others

    def _retire(self, table: TableName, path: Path, ids: list[str], replacements: Sequence[Row] = ()) -> None:
        """Copy a shard's rows with these ids to `stale/`. One rename then removes them and adds their replacements."""
        rows = self.store.read_whole(path, table)
        is_retired = _has_value(rows[KEYS[table]], ids)
        self._append_and_commit(table, rows.filter(is_retired), STALE)
        self._replace_shard(path, _concat(rows.filter(pc.invert(is_retired)), arrow_table(table, replacements)))

    def _shards_with_ids(self, table: TableName, ids: Collection[str]) -> Iterator[tuple[Path, list[str]]]:
        """Yield each shard that has rows with any of these ids, and the ids that it has."""
        for path in self.store.shards(table) if ids else ():
            keys = self.store.read_shard(path, table, [KEYS[table]])[KEYS[table]].to_pylist()
            if found := [key for key in keys if key in ids]:
                yield path, found

    def _shards_of_instances(self, table: TableName, instance_ids: Collection[str]) -> dict[Path, list[str]]:
        """Group instances by the shards that have their rows. A run asks often, so only changed shards are read."""
        index, found = self._shards_by_instance[table], defaultdict(list)
        for path in self.store.shards(table) if instance_ids else ():
            if path not in self._indexed:
                for key in self.store.read_shard(path, table, ["instance_id"])["instance_id"].unique().to_pylist():
                    if path not in index.setdefault(key, []):
                        index[key].append(path)
                self._indexed.add(path)
        for key in instance_ids:
            for path in index.get(key, ()):
                found[path].append(key)
        return found

    # Repairs at the start of a run

    def set_aside(self, shard: Path) -> None:
        """Move a damaged shard out of its table."""
        target = self.store.folder / "damaged" / shard.parent.name / shard.name
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(shard, target)

    def retire_duplicates(self) -> None:
        """Where an id has several rows, move all but one to `stale/`."""
        for table in SCHEMAS:
            for path, positions in _surplus_rows(self.store, table).items():
                with suppress(DamagedShard):
                    rows = self.store.read_whole(path, table)
                    is_surplus = _has_value(pa.array(range(len(rows))), positions)
                    self._append_and_commit(table, rows.filter(is_surplus), STALE)
                    self._replace_shard(path, rows.filter(pc.invert(is_surplus)))
                    self.has_retired_duplicates = True

    def restore_instances(self) -> bool:
        """Copy back from `stale/` each instance that has trials but no row. Return whether there was any."""
        retired = self.store.shards("instances", under=STALE)
        if not retired:
            return False
        stored, needed = (self.store.read(table, ["instance_id"])["instance_id"] for table in ("instances", "trials"))
        missing = set(needed.filter(pc.invert(pc.is_in(needed, stored))).to_pylist())
        restored = False
        for path in reversed(retired) if missing else ():  # the latest first
            try:
                rows = self.store.read_whole(path, "instances")
            except DamagedShard:  # the run builds the instance again if it is in the plan
                continue
            # A stale shard may hold several rows of one instance, of which the last is the latest.
            positions = {key: index for index, key in enumerate(rows["instance_id"].to_pylist()) if key in missing}
            if positions:
                self._append_and_commit("instances", rows.take(list(positions.values())))
                missing -= positions.keys()
                restored = True
        return restored

    def _write_schema_shard(self, table: TableName) -> None:
        """Keep an empty first shard with every column, because pandas takes a folder's columns from its first file."""
        path = self.store.folder / table / _SCHEMA_SHARD
        with suppress(OSError, pa.ArrowInvalid), open(path, "rb") as stream:
            if set(pq.read_schema(stream).names) >= set(SCHEMAS[table].names):
                return
        self._replace_shard(path, SCHEMAS[table].empty_table())

    # Writing files

    def _append(self, table: TableName, rows: pa.Table, under: str = "") -> None:
        appender = self._appenders[table, under]
        appender.append(rows)
        self._indexed.discard(appender.path)

    def _append_and_commit(self, table: TableName, rows: pa.Table, under: str = "") -> None:
        """Append rows that no later flush will write again."""
        try:
            self._append(table, rows, under)
        finally:
            self._appenders[table, under].commit()

    def _new_shard_name(self) -> str:
        self._num_shards += 1
        return f"{self.run_id}-{self._num_shards:06}.parquet"

    def _replace_shard(self, path: Path, rows: pa.Table) -> None:
        with self._open(path) as stream:
            write_shard(stream, rows)

    def _write_json(self, path: Path, content: Mapping[str, Any]) -> None:
        with self._open(path) as stream:
            stream.write(json.dumps(content, indent=1).encode())

    @contextmanager
    def _open(self, path: Path) -> Iterator[IO[bytes]]:
        """Open a file for an atomic write under the lock. A full disk raises `LimitError`."""
        self._lock.renew()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as stream:
                yield stream
        except (InputError, OSError) as error:
            if getattr(error.__cause__ or error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise LimitError(
                    f"no space is left to write in {self.store.folder}. The stored rows are safe: free some space and"
                    " run the same command again"
                ) from None
            raise


class _ShardAppender:
    """Appends rows to the newest shard of one folder, and begins a new shard when that one is full."""

    def __init__(
        self,
        store: Store,
        table: TableName,
        under: str,
        replace_shard: Callable[[Path, pa.Table], None],
        new_name: Callable[[], str],
    ) -> None:
        self._store, self._table, self._under = store, table, under
        self._replace_shard, self._new_name = replace_shard, new_name
        self._newest: Path | None = None
        self._uncommitted: tuple[Path, pa.Table] | None = None  # the last append's shard, and the rows it had before

    @property
    def path(self) -> Path:
        """The shard to append to next, which need not exist yet. It is never a link into another results folder."""
        if self._newest is None:
            shards = reversed(self._store.shards(self._table, self._under))
            own_shards = (path for path in shards if _SHARD_NAME.fullmatch(path.name) and not path.is_symlink())
            self._newest = next(own_shards, None) or self.begin_shard()
        return self._newest

    def begin_shard(self) -> Path:
        self._newest = self._store.folder / self._under / self._table / self._new_name()
        return self._newest

    def append(self, rows: pa.Table) -> None:
        """Store rows. Until `commit`, another call replaces them, so an interrupted call can safely be repeated."""
        if self._uncommitted is not None:
            self._write(*self._uncommitted, rows)
            return
        if (existing := self._read_unless_full()) is not None:
            # A disk with no room for a second copy of the shard may still have room for the new rows alone.
            with suppress(LimitError):
                self._write(self.path, existing, rows)
                return
        self._write(self.begin_shard(), rows.slice(0, 0), rows)

    def commit(self) -> None:
        self._uncommitted = None

    def _read_unless_full(self) -> pa.Table | None:
        """Return the newest shard's rows, or None if it is full, missing or damaged."""
        with suppress(InputError, OSError):
            if self.path.stat().st_size < FULL_BYTES and self._store.count_rows(self.path) < FULL_ROWS:
                return self._store.read_whole(self.path, self._table)
        return None

    def _write(self, path: Path, existing: pa.Table, rows: pa.Table) -> None:
        combined = _concat(existing, rows)
        self._uncommitted = path, existing
        self._replace_shard(path, combined)


def write_shard(stream: IO[bytes], rows: pa.Table) -> None:
    rows = rows.replace_schema_metadata(SCHEMAS["trials"].metadata)  # the format version, which both tables share
    pq.write_table(rows, stream, compression="zstd", write_page_checksum=True, write_statistics=False)


def _concat(*parts: pa.Table) -> pa.Table:
    """Concatenate tables, keeping every column that any of them has."""
    return pa.concat_tables(parts, promote_options="default")


def _has_value(column: pa.ChunkedArray, values: Sequence[object]) -> pa.ChunkedArray:
    return pc.is_in(column, pa.array(values, column.type))


def _surplus_rows(store: Store, table: TableName) -> dict[Path, list[int]]:
    """Return, for each shard, the positions of the rows to retire so that every id has one row.

    A single driver never writes duplicates. They appear if shards are copied into a folder, or if two drivers write to
    it on a file system whose locks do not work across hosts. Rows that contradict each other all stay, so that reading
    the folder still reports the conflict.
    """
    key = KEYS[table]
    repeated = repeated_ids(shard[key] for _, shard in store.readable_shards(table, [key]))
    if not len(repeated):
        return {}
    checks = ["verified", "proof_verified"] if table == "instances" else ["verified"]
    copies: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for path, shard in store.readable_shards(table, [key, "termination", *checks, *FACTS[table]]):
        numbered = shard.append_column("position", pa.array(range(len(shard)), pa.int64()))
        for row in numbered.filter(pc.is_in(shard[key], repeated)).to_pylist():
            copies[row[key]].append(row | {"path": path})

    def priority(row: dict[str, Any]) -> tuple[bool, ...]:
        """Prefer a failed check, which must stay visible, then a finished row, then a verified one."""
        verdicts = [row[check] for check in checks]
        return False in verdicts, row["termination"] == Termination.FINISHED, *map(bool, verdicts)

    surplus = defaultdict(list)
    for rows in copies.values():
        if all(len({row[fact] for row in rows} - {None, Answer.UNKNOWN}) <= 1 for fact in FACTS[table]):
            for row in sorted(rows, key=priority, reverse=True)[1:]:
                surplus[row["path"]].append(row["position"])
    # A link may lead into another results folder, which must not be changed.
    return {path: positions for path, positions in surplus.items() if not path.is_symlink()}
