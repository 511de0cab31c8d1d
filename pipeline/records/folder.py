"""Reading a results folder. Anyone may, at any time: nothing here writes, locks or runs anything.

DIR/instances/*.parquet, DIR/trials/*.parquet   the tables, as shards
DIR/runs/*.json                                 config, provenance and progress of each run
DIR/audit.json, DIR/failures/                   the checks of single tiles, and shrunk failures
DIR/inputs/                                     copies of the user's files, named by content
DIR/proofs/INSTANCE_ID/                         the proofs that were kept, each with its board
DIR/stale/, DIR/damaged/                        shards taken out of the tables
"""

import errno
import fcntl
import json
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import Field, dataclass, field, fields
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.core.errors import InputError
from pipeline.core.files import PathLike
from pipeline.core.outcomes import Answer, Termination
from pipeline.core.text import escape_surrogates
from pipeline.records.rows import InstanceRow, Row, TrialRow, column_names, digest

# The two tables in Arrow's terms, derived from their rows.


FORMAT_VERSION = 1  # a new column does not change it: readers fill in nulls where a shard lacks one
VERSION_KEY = b"sweeplab_format"

TableName = Literal["instances", "trials"]

ROWS: dict[TableName, type[Row]] = {"instances": InstanceRow, "trials": TrialRow}
KEYS: dict[TableName, str] = {"instances": "instance_id", "trials": "trial_id"}
# Two rows with one id may differ in their timings, but never in these.
FACTS: dict[TableName, tuple[str, ...]] = {
    "instances": ("rows", "cols", "num_unrevealed", "num_flags", "hidden_mines", "board_sha256", "expected"),
    "trials": ("answer", "count", "certain_digest"),
}
_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def own_columns(kind: type[Row]) -> list[Field[Any]]:
    """Those that a table does not share with the other; for `Row` itself, the shared ones."""
    return [column for column in fields(kind) if kind is Row or column.name not in column_names(Row)]


def _arrow_type(annotation: Any) -> pa.DataType:
    if isinstance(annotation, UnionType):  # X | None
        annotation = get_args(annotation)[0]
    kind = get_origin(annotation) or annotation
    if kind is dict:
        return pa.map_(*map(_arrow_type, get_args(annotation)))
    return next(arrow for python, arrow in _ARROW_TYPES.items() if issubclass(kind, python))


def _schema(kind: type[Row]) -> pa.Schema:
    columns = [(column.name, _arrow_type(column.type)) for column in own_columns(kind) + own_columns(Row)]
    return pa.schema(columns, metadata={VERSION_KEY: str(FORMAT_VERSION)})


SCHEMAS: dict[TableName, pa.Schema] = {table: _schema(kind) for table, kind in ROWS.items()}


def arrow_table(table: TableName, rows: Sequence[Row]) -> pa.Table:
    schema = SCHEMAS[table]
    if not rows:
        return schema.empty_table()
    transposed = zip(*(row.__getstate__() for row in rows), strict=True)
    values = dict(zip(column_names(ROWS[table]), transposed, strict=True))
    return pa.table([_array(values[column.name], column.type) for column in schema], schema=schema)


def _array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:
        return pa.array([_storable(value) for value in values], kind)


def _storable(value: str | dict[str, float] | None) -> object:
    if isinstance(value, dict):
        return {escape_surrogates(name): number for name, number in value.items()}
    return value and escape_surrogates(value)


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


# The lock that lets only one driver at a time write to a results folder.
#
# It is a POSIX record lock (`fcntl`), which NFS and GPFS enforce between hosts. On GPFS, `flock` is local to one node.
# The kernel releases the lock when its process ends, so a killed driver never leaves it behind, and forks do not hold it.
#
# A record lock belongs to a whole process, which has two consequences:
#
# - It does not exclude other threads, so this module keeps a list of the lock files that the process holds.
# - Closing any descriptor of the file releases it. This module never opens a file on that list. Other code may, such as
#   a notebook that copies the folder during a run, so the writer calls `renew` before it changes anything.


_NAME = ".lock"
_HELD_ELSEWHERE = BlockingIOError, PermissionError  # POSIX allows both EAGAIN and EACCES

_held: list[os.stat_result] = []
_mutex = threading.Lock()  # held while a lock file is opened or closed


def _reset_after_fork() -> None:
    global _held, _mutex
    _held, _mutex = [], threading.Lock()


os.register_at_fork(after_in_child=_reset_after_fork)


class FolderLock:
    def __init__(self, folder: Path, descriptor: int) -> None:
        self._folder, self._descriptor = folder, descriptor

    def renew(self) -> None:
        """Take the lock unless this process has it already. Raises `InputError` if another process has it."""
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except _HELD_ELSEWHERE:
            raise _in_use(self._folder) from None
        except OSError as error:
            raise InputError(f"cannot lock {self._folder}: {error.strerror}") from None


@contextmanager
def lock_folder(folder: Path) -> Iterator[FolderLock]:
    with _mutex, ExitStack() as on_failure:
        if _is_held_here(folder):
            raise _in_use(folder)
        try:
            file = on_failure.enter_context(open(folder / _NAME, "ab"))
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}") from None
        lock = FolderLock(folder, file.fileno())
        lock.renew()
        _held.append(status := os.fstat(file.fileno()))
        on_failure.pop_all()
    try:
        yield lock
    finally:
        with _mutex:
            _held.remove(status)
            file.close()


def is_locked(folder: Path) -> bool:
    """Only asks, and takes no lock, so it cannot turn away a run that starts at the same moment."""
    with _mutex:
        if _is_held_here(folder):
            return True
        with suppress(OSError), open(folder / _NAME, "rb") as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except _HELD_ELSEWHERE:
                return True
        return False


def _is_held_here(folder: Path) -> bool:
    with suppress(OSError):
        status = (folder / _NAME).stat()
        return any(os.path.samestat(status, held) for held in _held)
    return False


def _in_use(folder: Path) -> InputError:
    return InputError(f"another run is writing to {folder}; wait, or set output=")


# Rows that share their id with another row of the same table.
#
# A single driver never writes any. They appear if two drivers write to a folder on a file system whose locks do not reach
# across hosts, or if shards are copied into it. A report on such a folder fails, and the next run keeps one row per id.


def repeated_ids(columns: Iterable[pa.ChunkedArray]) -> pa.Array:
    """The ids that occur more than once in these columns together."""
    counts = pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string()).value_counts()
    return counts.field("values").filter(pc.greater(counts.field("counts"), 1))


def surplus_rows(store: Store, table: TableName) -> dict[Path, list[int]]:
    """For each shard, the positions of the rows that must go to leave one row for each id.

    Rows that contradict each other all stay, so that reading the folder still reports the conflict.
    """
    key = KEYS[table]
    repeated = repeated_ids(shard[key] for _, shard in _readable_shards(store, table, [key]))
    if not len(repeated):
        return {}
    checks = ["verified", "proof_verified"] if table == "instances" else ["verified"]
    copies: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for path, shard in _readable_shards(store, table, [key, "termination", *checks, *FACTS[table]]):
        numbered = shard.append_column("position", pa.array(range(len(shard)), pa.int64()))
        for row in numbered.filter(pc.is_in(shard[key], repeated)).to_pylist():
            copies[row[key]].append(row | {"path": path})

    def merit(row: dict[str, Any]) -> tuple[bool, ...]:
        """A failed check must stay in sight. After that, the row that tells more is kept."""
        verdicts = [row[check] for check in checks]
        return False in verdicts, row["termination"] == Termination.FINISHED, *map(bool, verdicts)

    surplus = defaultdict(list)
    for rows in copies.values():
        if all(len({row[fact] for row in rows} - {None, Answer.UNKNOWN}) <= 1 for fact in FACTS[table]):
            for row in sorted(rows, key=merit, reverse=True)[1:]:
                surplus[row["path"]].append(row["position"])
    # A link may lead into another results folder, which must not be changed.
    return {path: positions for path, positions in surplus.items() if not path.is_symlink()}


def _readable_shards(store: Store, table: TableName, columns: list[str]) -> Iterator[tuple[Path, pa.Table]]:
    for path in store.shards(table):
        with suppress(DamagedShard):
            yield path, store.read_shard(path, table, columns)


# How far the latest run in a folder got, by its record and by the rows that are really in the tables.
#
# The driver counts the outcomes that its workers deliver, and puts that in the record when it finishes. Counting the
# stored rows again here shows whether any was lost, doubled or altered on its way to the disk.


_OUTCOME_COLUMNS: dict[TableName, tuple[str, ...]] = {
    "instances": ("termination", "expected", "verified"),
    "trials": ("termination", "answer", "verified"),
}


def _outcome(table: TableName, values: Iterable[object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in zip(_OUTCOME_COLUMNS[table], values, strict=True))


def count_outcomes(table: TableName, rows: Iterable[Row]) -> Counter[str]:
    counts = Counter(map(attrgetter(*_OUTCOME_COLUMNS[table]), rows))
    return Counter({_outcome(table, values): count for values, count in counts.items()})


@dataclass
class TableCounts:
    """What one table holds. `latest` counts the outcomes of the latest run's rows; the rest is about all of them."""

    latest: Counter[str] = field(default_factory=Counter)
    terminations: Counter[str] = field(default_factory=Counter)
    failed_checks: int = 0
    damaged_shards: int = 0
    repeated_ids: int = 0


@dataclass(frozen=True)
class Completion:
    """`run` is the latest record, and empty if there is none."""

    run: Mapping[str, Any]
    held: Mapping[TableName, TableCounts]

    @property
    def is_finished(self) -> bool:
        return "finished" in self.run

    def planned(self, table: TableName) -> int:
        """0 for the instances of a record from before they were counted."""
        return self.run.get(f"planned_{table}", 0)

    def done(self, table: TableName) -> int:
        held = self.held[table]
        return min(self.run.get(f"reused_{table}", 0) + held.latest.total(), held.terminations.total())

    def discrepancies(self) -> list[str]:
        """Where plan, delivery and tables differ. Only a finished run has said what was delivered."""
        found = [
            f"{table}: {held.repeated_ids:,} ids have more than one row, as when two runs write to a folder at once or"
            " shards are copied into it; run the experiment again to keep one row of each"
            for table, held in self.held.items()
            if held.repeated_ids
        ]
        for table, delivered in self.run.get("delivered", {}).items():
            made, planned = self.run[f"reused_{table}"] + sum(delivered.values()), self.planned(table)
            if made > planned or (made < planned and not self.run["config"]["budget_s"]):
                found.append(f"the run ended with {made:,} {table}, where {planned:,} were planned")
            stored = self.held[table].latest
            for outcome in sorted(delivered.keys() | stored.keys()):
                if (sent := delivered.get(outcome, 0)) != stored[outcome]:
                    found.append(f"{table} with {outcome}: {sent:,} delivered, but {stored[outcome]:,} stored")
        return found


def read_completion(store: Store) -> Completion:
    run = (store.runs() or [{}])[-1]
    held = {table: store.scan(table, partial(_holdings, store, table, run.get("run_id"))) for table in _OUTCOME_COLUMNS}
    return Completion(run, held)


def proof_outcome(termination: str, verified: bool | None) -> str:
    """In one word: `checked`, `failed`, or how it was stopped."""
    return termination if verified is None else "checked" if verified else "failed"


def count_proof_outcomes(store: Store) -> Counter[str]:
    """How many of the instances' proofs have each outcome."""
    return store.scan("instances", partial(_proof_outcomes, store))


def _proof_outcomes(store: Store, shards: list[Path]) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for path in shards:
        with suppress(DamagedShard):
            shard = store.read_shard(path, "instances", ["proof_termination", "proof_verified"])
            proofs = shard.filter(shard["proof_termination"].is_valid())
            outcomes.update(map(proof_outcome, *proofs.to_pydict().values()))
    return outcomes


def _holdings(store: Store, table: TableName, run_id: str | None, shards: list[Path]) -> TableCounts:
    held, columns = TableCounts(), _OUTCOME_COLUMNS[table]
    ids: list[pa.ChunkedArray] = []
    for path in shards:
        try:
            shard = store.read_shard(path, table, [KEYS[table], *columns, "run_id"])
        except DamagedShard:
            held.damaged_shards += 1
            continue
        ids.append(shard[KEYS[table]])
        groups = pa.TableGroupBy(shard, [*columns, "run_id"], use_threads=False).aggregate([([], "count_all")])
        for values in groups.to_pylist():
            count = values["count_all"]
            held.terminations[values["termination"]] += count
            if values["verified"] is False:
                held.failed_checks += count
            if values["run_id"] == run_id:
                held.latest[_outcome(table, (values[name] for name in columns))] += count
    held.repeated_ids = len(repeated_ids(ids))
    return held
