"""Writing a results folder. One driver at a time does, and a kill at any moment leaves the tables valid."""

import ctypes
import errno
import json
import os
import re
import shutil
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.core.errors import InputError, LimitError
from pipeline.core.files import atomic_write
from pipeline.core.progress import announce
from pipeline.core.workspace import partial_path, remove_partial_paths
from pipeline.records.folder import (
    AUDIT,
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
    surplus_rows,
)
from pipeline.records.proofs import PackedFiles, unpack_file
from pipeline.records.rows import InstanceRow, Row

# What the writer's shards are called, how large they get, and how the newest one grows.
#
# Rows are stored every two seconds, and a file for each time would make 300,000 in a week. So new rows join the newest
# shard of their folder, whichever run began it: it is written again with them at its end, and renamed over itself.
#
#     flush    a        b          c (full)      d
#     files    [a]      [a b]      [a b c]       [a b c] [d]
#
# Invariant: growing never moves a row to another file, and never takes a name away. So a reader that has listed the
# folder finds each row once, however late it opens each file, and a kill leaves either the old shard or the new one.


# These bound what a flush writes again, and what one damaged file can take with it.
FULL_ROWS = 4000
FULL_BYTES = 2 * 2**20

RUN_ID = r"\d{8}T\d{6}\.\d{6}"
# `place` puts shards in the order of their making, and a merged one where its first part was.
SHARD_NAME = re.compile(rf"(?P<place>{RUN_ID}-(restored-)?\d+)(-merged-{RUN_ID})?\.parquet")
UNLIKE_COLUMNS = pa.ArrowInvalid, pa.ArrowTypeError  # from `_concat`, if one name has two types


def is_full(num_rows: int, num_bytes: int) -> bool:
    return num_rows >= FULL_ROWS or num_bytes >= FULL_BYTES


def is_ours(path: Path) -> bool:
    """Whether a run made this file here. A link may lead into another results folder."""
    return bool(SHARD_NAME.fullmatch(path.name)) and not path.is_symlink()


def _concat(parts: Sequence[pa.Table]) -> pa.Table:
    """With every column that any part has."""
    return pa.concat_tables(parts, promote_options="default")


def write_shard(stream: IO[bytes], rows: pa.Table) -> None:
    rows = rows.replace_schema_metadata(SCHEMAS["trials"].metadata)
    pq.write_table(rows, stream, compression="zstd", write_page_checksum=True, write_statistics=False)


class _Base(NamedTuple):
    """Where new rows go, and the rows that come before them there."""

    path: Path
    rows: pa.Table


class Tail:
    """The growing end of one folder of shards. `replace` writes a whole shard, and `new_name` never repeats itself."""

    def __init__(
        self,
        store: Store,
        table: TableName,
        under: str,
        replace: Callable[[Path, pa.Table], None],
        new_name: Callable[[], str],
    ) -> None:
        self._store, self._table, self._under = store, table, under
        self._replace, self._new_name = replace, new_name
        self._newest: Path | None = None  # looked up when it is first needed, after any merging
        self._unsettled: _Base | None = None

    @property
    def path(self) -> Path:
        """The shard that is next to grow, if it can. It need not exist."""
        if self._newest is None:
            shards = reversed(self._store.shards(self._table, self._under))
            self._newest = next(filter(is_ours, shards), None) or self.begin_shard()
        return self._newest

    def begin_shard(self) -> Path:
        self._newest = self._store.folder / self._under / self._table / self._new_name()
        return self._newest

    def append(self, rows: pa.Table) -> None:
        """Until `settle`, another call takes the place of this one. So it can be repeated after an interrupt."""
        if self._unsettled is not None:
            self._store_after(self._unsettled, rows)
            return
        if (base := self._growing()) is not None:
            # A disk that has no room for a second copy of the shard may still have some for the new rows.
            with suppress(LimitError, *UNLIKE_COLUMNS):
                self._store_after(base, rows)
                return
        self._store_after(_Base(self.begin_shard(), rows.slice(0, 0)), rows)

    def settle(self) -> None:
        self._unsettled = None

    def _growing(self) -> _Base | None:
        """None if the newest shard is full or not there. One that cannot be read is left for the next run to judge."""
        with suppress(InputError, OSError):
            if not is_full(self._store.count_rows(self.path), self.path.stat().st_size):
                return _Base(self.path, self._store.read_whole(self.path, self._table))
        return None

    def _store_after(self, base: _Base, rows: pa.Table) -> None:
        grown = _concat([base.rows, rows])
        self._unsettled = base
        self._replace(base.path, grown)


# Replacing many files of a folder in one step.
#
# A rename replaces one file. For many, the folder's successor is built beside it under a hidden name, with the new files
# and a hard link to each file that stays. Linux then exchanges the names of the two folders, which is atomic:
#
#     trials/            a b c notes        a b c notes        abc notes          abc notes
#     .trials.spare/                        abc notes          a b c notes
#                        before             built              exchanged          cleared away
#
# Invariant: the folder under the real name is always whole. So clearing away the spare one is the same work before the
# exchange as after it, and the next run can do it without knowing where a kill fell.


_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # from Linux's fcntl.h and fs.h
_PROBES = ".probe-a", ".probe-b"
_Inventory = dict[str, int | None]  # by relative path, parents first: a file's inode, or None for a folder


def exchange(one: Path, other: Path) -> None:
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    if renameat2(_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Successor:
    """Within a `with` block, write the new files in `spare` and then call `take_over`.

    Any `OSError` leaves the folder whole, with either its old files or its new ones.
    Only files with names like `ours` are ever deleted outright. `refuge` is a folder for any that are in doubt.
    """

    def __init__(self, folder: Path, ours: re.Pattern[str], refuge: Path) -> None:
        self._folder, self._ours, self._refuge = folder, ours, refuge
        self.spare = folder.with_name(f".{folder.name}.spare")

    def __enter__(self) -> None:
        if self._folder.is_symlink() or self._folder.stat().st_dev != self._folder.parent.stat().st_dev:
            raise OSError(errno.EXDEV, "the folder's files are elsewhere")
        self.spare.mkdir()
        try:
            _copy_access(self._folder, self.spare)  # first, so that new files inherit what they would have there
        except OSError:
            self.spare.rmdir()
            raise

    def __exit__(self, *_: object) -> None:
        self.clear_away()

    def try_out(self) -> None:
        """Fails before any work is spent where folders cannot be exchanged, as on NFS."""
        with self:
            probes = [self.spare / name for name in _PROBES]
            for probe in probes:
                probe.mkdir()
            exchange(*probes)

    def take_over(self, replaced: Collection[str]) -> None:
        """Everything in the folder stays, but for the files with these names."""
        inventory = _inventory(self._folder)
        for name, inode in inventory.items():
            if inode is None:
                (self.spare / name).mkdir()
                _copy_access(self._folder / name, self.spare / name)
            elif name not in replaced:
                os.link(self._folder / name, self.spare / name, follow_symlinks=False)
        _sync(self.spare)
        if _inventory(self._folder) != inventory:
            raise OSError(errno.EBUSY, "someone else is writing in the folder")
        exchange(self.spare, self._folder)
        _sync(self._folder.parent)  # or after a power cut, the old folder might be back without its files

    def clear_away(self) -> None:
        """Delete our own files from the spare folder, and second links to files that the real one has.

        Anything else may be an only copy, such as a file saved at the instant of the exchange. It goes to the refuge.
        """
        if self.spare.is_symlink() or not self.spare.is_dir():
            return
        spares, kept = _inventory(self.spare), _inventory(self._folder)
        files = {name: inode for name, inode in spares.items() if inode is not None}
        # Links go first. A reader that is still listing this folder then meets a name that it cannot open, and does
        # not take the files that stayed for all there is.
        links = [name for name, inode in files.items() if kept.get(name) == inode]
        for name in dict.fromkeys([*links, *filter(self._ours.fullmatch, files)]):
            (self.spare / name).unlink()
        for name in reversed(["", *(name for name in spares if name not in files)]):
            with suppress(OSError):  # it is not empty
                (self.spare / name).rmdir()
        if self.spare.exists():
            self._refuge.mkdir(exist_ok=True)
            self.spare.rename(self._refuge / f"files-from-{self._folder.name}-{os.urandom(4).hex()}")


def _inventory(folder: Path, prefix: str = "") -> _Inventory:
    found: _Inventory = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                found[prefix + entry.name] = None
                found |= _inventory(Path(entry), f"{prefix}{entry.name}/")
            else:
                found[prefix + entry.name] = entry.stat(follow_symlinks=False).st_ino
    return found


def _copy_access(source: Path, target: Path) -> None:
    """The owner, group, mode and access lists. Only root can do that for someone else's folder."""
    status = source.stat()
    os.chown(target, status.st_uid, status.st_gid)
    shutil.copystat(source, target)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


# Merging the small shards that earlier releases left, or that remain when rows are retired.
#
# Writing a merged file and then deleting its parts would leave every row there twice in between. So all the merged files
# of a table take the place of all their parts in one step, by `exchange`. Only neighbours are merged, which keeps the
# rows in order. Merging is never needed: whatever stands in its way, the shards stay as they are and the run goes on.
#
# Invariant: a merged file has a name that no shard has had. A reader with an older list of the folder then fails to open
# a part, and can start again. It never reads both a part and the file that it went into.


MIN_FILES_SAVED = 32  # a merge can make a reader start again, so it should be rare
_SMALL_PER_FULL = 2  # a shard is small if this many like it would not fill one
_FILES_PER_ROUND = 20_000  # so that a run that is stopped in a long merge has not worked in vain
_READ_AT_ONCE = 64  # a table of one row takes far more memory than the row
_OVERHEAD_BYTES = 32 * 2**10  # more than the footer and page headers of a shard, which a merged one has only once


class _Size(NamedTuple):
    """What some shards would add to a merged one."""

    num_rows: int = 0
    num_bytes: int = 0


def merge_small_shards(store: Store, table: TableName, under: str, run_id: str) -> None:
    """Only for the holder of the folder's lock. It also clears away what a killed merge has left."""
    successor = Successor(store.folder / under / table, SHARD_NAME, refuge=store.folder / STALE)
    with suppress(OSError):
        successor.clear_away()
        shards = store.shards(table, under)
        if len(shards) <= MIN_FILES_SAVED:
            return
        successor.try_out()
        groups = list(_groups(store, shards))
        if len(shards) - len(groups) < MIN_FILES_SAVED:
            return
        waiting = deque(group for group in groups if len(group) > 1)
        while waiting:
            with successor:
                replaced: set[str] = set()
                while waiting and len(replaced) < _FILES_PER_ROUND:
                    announce(f"merging small shards of {table}: {sum(map(len, waiting)):,} to go")
                    replaced.update(_merge(store, table, waiting.popleft(), successor.spare, run_id))
                if replaced:
                    successor.take_over(replaced)


def _merge(store: Store, table: TableName, group: Sequence[Path], target: Path, run_id: str) -> list[str]:
    """Write one file in the folder `target`, and name the shards that it stands for."""
    parts, rows = _read_together(store, table, group)
    if len(parts) <= 1:
        return []
    with open(target / _merged_name(parts[0], run_id), "xb") as stream:
        write_shard(stream, rows)
        stream.flush()
        os.fsync(stream.fileno())
    return [part.name for part in parts]


def _groups(store: Store, shards: Sequence[Path]) -> Iterator[list[Path]]:
    """Neighbours that together fill one shard. One that is large, unreadable or not ours is a group by itself."""
    group: list[Path] = []
    total = _Size()
    for path in shards:
        size = _size_if_small(store, path)
        if group and (size is None or is_full(*total)):
            yield group
            group, total = [], _Size()
        if size is None:
            yield [path]
        else:
            group.append(path)
            total = _Size(total.num_rows + size.num_rows, total.num_bytes + size.num_bytes)
    if group:
        yield group


def _size_if_small(store: Store, path: Path) -> _Size | None:
    with suppress(InputError):
        if is_ours(path):
            num_rows, num_bytes = store.count_rows(path), path.stat().st_size
            if not is_full(_SMALL_PER_FULL * num_rows, _SMALL_PER_FULL * num_bytes):
                return _Size(num_rows, max(0, num_bytes - _OVERHEAD_BYTES))
    return None


def _read_together(store: Store, table: TableName, group: Sequence[Path]) -> tuple[list[Path], pa.Table]:
    """The shards that can be merged, and their rows. One with a damaged page or a clashing column is left out."""
    parts: list[Path] = []
    rows = pa.table({})
    for start in range(0, len(group), _READ_AT_ONCE):
        found = {}
        for path in group[start : start + _READ_AT_ONCE]:
            with suppress(InputError):
                found[path] = store.read_whole(path, table)
        try:
            rows = _concat([rows, *found.values()]).combine_chunks()
            parts += found
        except UNLIKE_COLUMNS:
            for path, part in found.items():
                with suppress(*UNLIKE_COLUMNS):
                    rows = _concat([rows, part])
                    parts.append(path)
    return parts, rows


def _merged_name(first_part: Path, run_id: str) -> str:
    name = SHARD_NAME.fullmatch(first_part.name)
    assert name is not None
    return f"{name['place']}-merged-{run_id}.parquet"


_SCHEMA_SHARD = "0-schema.parquet"  # before every run id
# The folder may hold the user's files too. Only in these places, and under these names, is anything ours.
_OUR_FOLDERS = (".", "runs", "inputs", PROOFS, *SCHEMAS, *(f"{STALE}/{table}" for table in SCHEMAS))
_OUR_NAMES = re.compile(RUN_ID + r"|[0-9a-f]{50}|[0-9a-f]{20}$|(0-)?schema\.parquet$|audit\.json$")
_SHARD_FOLDERS = [(table, under) for under in ("", STALE) for table in SCHEMAS]


@contextmanager
def open_writer(store: Store) -> Iterator["Writer"]:
    """Make the folder and lock it. Raises `InputError` if another run is writing to it."""
    try:
        for part in (*SCHEMAS, "runs"):
            (store.folder / part).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {store.folder}: {error.strerror}") from None
    with lock_folder(store.folder) as lock:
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
                        stream.writelines(unpack_file(pieces))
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
            gains.subtract(count_outcomes(table, own))
            for row in rows:
                change(row)
            gains.update(count_outcomes(table, own))
            changed = [*arrow_table(table, rows).columns, *chosen.drop_columns(known).columns]
            self._replace(path, _concat([shard.filter(pc.invert(is_chosen)), pa.table(changed, schema=shard.schema)]))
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
        self._replace(path, _concat([rows.filter(pc.invert(leaves)), arrow_table(table, arriving)]))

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
            with atomic_write(path) as stream:
                yield stream
        except (InputError, OSError) as error:
            if getattr(error.__cause__ or error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise LimitError(
                    f"no room left to write in {self.store.folder}. The stored rows are safe:"
                    " free some space and run the same command again"
                ) from None
            raise
