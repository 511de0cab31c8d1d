"""Writing a results folder. One driver at a time does, and a kill at any moment leaves the tables valid."""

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

from pipeline.core.errors import InputError, LimitError
from pipeline.core.files import atomic
from pipeline.core.workspace import partial_path, remove_partial_paths
from pipeline.records.completion import outcomes_of
from pipeline.records.duplicates import surplus_rows
from pipeline.records.lock import FolderLock, locked
from pipeline.records.merging import merge_small_shards
from pipeline.records.packing import PackedFiles, unpacked
from pipeline.records.rows import InstanceRow, Row
from pipeline.records.schema import KEYS, ROWS, SCHEMAS, TableName, arrow_table
from pipeline.records.shards import RUN_ID, Tail, joined, write_shard
from pipeline.records.store import AUDIT, PROOFS, STALE, DamagedShard, Store

_SCHEMA_SHARD = "0-schema.parquet"  # before every run id
# The folder may hold the user's files too. Only in these places, and under these names, is anything ours.
_OUR_FOLDERS = (".", "runs", "inputs", PROOFS, *SCHEMAS, *(f"{STALE}/{table}" for table in SCHEMAS))
_OUR_NAMES = re.compile(RUN_ID + r"|[0-9a-f]{50}|[0-9a-f]{20}$|(0-)?schema\.parquet$|audit\.json$")
_SHARD_FOLDERS = [(table, under) for under in ("", STALE) for table in SCHEMAS]


@contextmanager
def writing(store: Store) -> Iterator["Writer"]:
    """Make the folder and lock it. Raises `InputError` if another run is writing to it."""
    try:
        for part in (*SCHEMAS, "runs"):
            (store.folder / part).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {store.folder}: {error.strerror}") from None
    with locked(store.folder) as lock:
        yield Writer(store, lock)


class Writer:
    def __init__(self, store: Store, lock: FolderLock) -> None:
        self.store, self._lock = store, lock
        self.run_id = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        self.has_retired_duplicates = False
        self._pending: dict[TableName, list[Row]] = {table: [] for table in SCHEMAS}
        self._shards = 0
        self._tails = {
            store.folder / under / table: Tail(store, table, under, self._replace, self._new_name)
            for table, under in _SHARD_FOLDERS
        }
        self._homes: dict[str, Path] = {}  # the shard of each stored instance that this run is to replace
        self._indexed: set[Path] = set()
        self._shards_of: dict[TableName, dict[str, list[Path]]] = {table: {} for table in SCHEMAS}  # by instance
        for part in _OUR_FOLDERS:
            remove_partial_paths(store.folder / part, _OUR_NAMES)
        for table in SCHEMAS:
            self._declare_columns(table)

    def merge_small_shards(self) -> None:
        """This alone moves rows between shards. Call it first: all else relies on a row staying where it was seen."""
        for table, under in _SHARD_FOLDERS:
            merge_small_shards(self.store, table, under, self.run_id)

    def add(self, table: TableName, rows: Sequence[Row]) -> None:
        for row in rows:
            row.run_id = self.run_id
        self._pending[table] += rows

    def flush(self) -> None:
        """Instances go first, so that no stored trial lacks its instance."""
        self._lock.renew()  # also when there is nothing to write, so that a lost lock is soon held again
        if self._homes:
            self._replace_instances()
        for table, rows in self._pending.items():
            path = self.store.folder / table
            if rows:
                self._write(path, arrow_table(table, rows))
                rows.clear()
            # Only once the rows are gone, so that a flush after an interrupt here cannot store them twice.
            self._tails[path].settle()

    def record_run(self, record: Mapping[str, Any]) -> None:
        with self._output(self.store.folder / "runs" / f"{self.run_id}.json") as stream:
            stream.write(json.dumps({"run_id": self.run_id, **record}, indent=1).encode())

    def record_audit(self, audit: Mapping[str, Any]) -> None:
        with self._output(self.store.folder / AUDIT) as stream:
            stream.write(json.dumps(audit, indent=1).encode())

    def keep_input(self, sha256: str, content: bytes) -> None:
        with self._output(self.store.input_path(sha256)) as stream:
            stream.write(content)

    def keep_proof(self, instance_id: str, files: PackedFiles) -> None:
        """Its folder appears whole or not at all. One that was there moves to `stale/`."""
        target = self.store.proof_folder(instance_id)
        try:
            with partial_path(target) as partial:
                for name, pieces in files.items():
                    with self._output(partial / name) as stream:
                        stream.writelines(unpacked(pieces))
                if target.exists():
                    retired = self.store.folder / STALE / PROOFS
                    retired.mkdir(parents=True, exist_ok=True)
                    target.rename(retired / f"{self.run_id}-{instance_id}")
                partial.rename(target)
        except OSError as error:
            raise InputError(f"cannot write {target}: {error.strerror}") from None

    def revise(self, table: TableName, instance_ids: Collection[str], change: Callable[[Row], None]) -> Counter[str]:
        """Change the stored rows of these instances, with one rename for each shard.

        Returns how many more of this run's rows now have each outcome.
        """
        gains: Counter[str] = Counter()
        for path, ids in self._shards_about(table, instance_ids).items():
            shard = self.store.read_whole(path, table)
            is_chosen = pc.is_in(shard["instance_id"], pa.array(ids, pa.string()))
            chosen, known = shard.filter(is_chosen), SCHEMAS[table].names
            rows = [ROWS[table](**values) for values in chosen.select(known).to_pylist()]
            own = [row for row in rows if row.run_id == self.run_id]
            gains.subtract(outcomes_of(table, own))
            for row in rows:
                change(row)
            gains.update(outcomes_of(table, own))
            changed = [*arrow_table(table, rows).columns, *chosen.drop_columns(known).columns]
            self._replace(path, joined([shard.filter(pc.invert(is_chosen)), pa.table(changed, schema=shard.schema)]))
        return gains

    def set_aside(self, shard: Path) -> None:
        """Take a damaged shard out of its table."""
        target = self.store.folder / "damaged" / shard.parent.name / shard.name
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(shard, target)

    def retire_duplicates(self) -> None:
        """Where an id has several rows, move all but one to `stale/`."""
        for table in SCHEMAS:
            for path, positions in surplus_rows(self.store, table).items():
                with suppress(DamagedShard):
                    rows = self.store.read_whole(path, table)
                    leaves = pc.is_in(pa.array(range(len(rows))), pa.array(positions))
                    self._write_once(self.store.folder / STALE / table, rows.filter(leaves))
                    self._replace(path, rows.filter(pc.invert(leaves)))
                    self.has_retired_duplicates = True

    def retire_trials(self, ids: Collection[str]) -> None:
        """Move rows to `stale/` now. Nothing depends on a trial's row."""
        tail = self._tails[self.store.folder / "trials"]
        for path, leaving in self._shards_with("trials", ids):
            if path != tail.path and tail.path.exists():
                # A reader may have seen the old row, and be about to open the newest shard. It must not meet the new.
                tail.begin_shard()
            self._swap("trials", path, leaving, [])

    def expect_instances(self, ids: Collection[str]) -> None:
        """These stored rows are to be replaced. Trials depend on them, so each stays until its successor is here."""
        self._homes = {key: path for path, keys in self._shards_with("instances", ids) for key in keys}

    def restore_instances(self) -> bool:
        """Bring back from `stale/` any instance that has trials but no row, and say whether there was one."""
        retired = self.store.shards("instances", under=STALE)
        if not retired:
            return False
        stored, needed = (self.store.read(table, ["instance_id"])["instance_id"] for table in ("instances", "trials"))
        missing = set(needed.filter(pc.invert(pc.is_in(needed, stored))).to_pylist())
        restored = False
        for path in reversed(retired) if missing else ():  # the latest first
            try:
                rows = self.store.read_whole(path, "instances")
            except DamagedShard:  # a run makes the instance again if its plan has it
                continue
            # A shard there may hold several rows of one instance, of which the last is the latest.
            places = {key: place for place, key in enumerate(rows["instance_id"].to_pylist()) if key in missing}
            if places:
                self._write_once(self.store.folder / "instances", rows.take(list(places.values())))
                missing -= places.keys()
                restored = True
        return restored

    def _declare_columns(self, table: TableName) -> None:
        """pandas takes a folder's columns from its first file. So that one has no rows, and all of today's columns."""
        path = self.store.folder / table / _SCHEMA_SHARD
        with suppress(OSError, pa.ArrowInvalid), open(path, "rb") as stream:
            if set(pq.read_schema(stream).names) >= set(SCHEMAS[table].names):
                return
        self._replace(path, SCHEMAS[table].empty_table())

    def _shards_with(self, table: TableName, ids: Collection[str]) -> Iterator[tuple[Path, list[str]]]:
        for path in self.store.shards(table) if ids else ():
            keys = self.store.read_shard(path, table, [KEYS[table]])[KEYS[table]].to_pylist()
            if found := [key for key in keys if key in ids]:
                yield path, found

    def _shards_about(self, table: TableName, instance_ids: Collection[str]) -> dict[Path, list[str]]:
        """Asked again and again during a run, so a shard is searched only if it is new or has grown."""
        index, found = self._shards_of[table], defaultdict(list)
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

    def _replace_instances(self) -> None:
        successors: dict[Path, list[InstanceRow]] = defaultdict(list)
        others = []
        for row in self._pending["instances"]:
            if isinstance(row, InstanceRow) and row.instance_id in self._homes:
                successors[self._homes[row.instance_id]].append(row)
            else:
                others.append(row)
        for path, rows in successors.items():
            self._swap("instances", path, [row.instance_id for row in rows], rows)
        self._pending["instances"] = others

    def _swap(self, table: TableName, path: Path, leaving: list[str], arriving: Sequence[Row]) -> None:
        """The old rows are safe in `stale/` first. Then one rename takes them out and puts the new ones in."""
        rows = self.store.read_whole(path, table)
        leaves = pc.is_in(rows[KEYS[table]], pa.array(leaving, pa.string()))
        self._write_once(self.store.folder / STALE / table, rows.filter(leaves))
        self._replace(path, joined([rows.filter(pc.invert(leaves)), arrow_table(table, arriving)]))

    def _write(self, path: Path, rows: pa.Table) -> None:
        """Add rows to the folder of shards at `path`, in place of any that its tail has not settled."""
        tail = self._tails[path]
        tail.append(rows)
        self._indexed.discard(tail.path)

    def _write_once(self, path: Path, rows: pa.Table) -> None:
        """The same for rows that no later flush will bring again."""
        try:
            self._write(path, rows)
        finally:
            self._tails[path].settle()

    def _new_name(self) -> str:
        self._shards += 1
        return f"{self.run_id}-{self._shards:06}.parquet"

    def _replace(self, path: Path, rows: pa.Table) -> None:
        with self._output(path) as stream:
            write_shard(stream, rows)

    @contextmanager
    def _output(self, path: Path) -> Iterator[IO[bytes]]:
        self._lock.renew()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic(path) as stream:
                yield stream
        except (InputError, OSError) as error:
            if getattr(error.__cause__ or error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise LimitError(
                    f"no room left to write in {self.store.folder}. The stored rows are safe:"
                    " free some space and run the same command again"
                ) from None
            raise
