"""A results folder: its schemas, its files, its lock, and how far its latest run got.

    DIR/instances/*.parquet, DIR/trials/*.parquet   the two tables, as shards
    DIR/runs/*.json                                 the config, provenance and progress of each run
    DIR/configs/                                    each run's config as YAML, and its requirements for pip
    DIR/audit.json, DIR/failures/                   the audit's checks, and shrunk failures
    DIR/inputs/                                     copies of the user's files, named by their SHA-256
    DIR/proofs/INSTANCE_ID/                         the proofs that were kept, each with its board
    DIR/report/, DIR/logs/                          the report, and the output of SLURM jobs
    DIR/stale/, DIR/damaged/                        rows and shards that were taken out of the tables
    DIR/.lock                                       locked by the run that is writing

`Store` only reads, so anyone may use it at any time. `writer` changes a folder, and `reader` loads one into pandas.
"""

import errno
import fcntl
import json
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.core.errors import InputError
from pipeline.core.files import PathLike
from pipeline.core.text import escape_surrogates
from pipeline.records.rows import InstanceRow, Row, TrialRow, column_names, digest, own_columns

T = TypeVar("T")
TableName = Literal["instances", "trials"]

FORMAT_VERSION = 1  # adding a column does not change it, because readers fill in nulls where a shard lacks one
VERSION_KEY = b"sweeplab_format"
AUDIT = "audit.json"
CONFIGS = "configs"
STALE = "stale"
PROOFS = "proofs"

ROWS: dict[TableName, type[Row]] = {"instances": InstanceRow, "trials": TrialRow}
KEYS: dict[TableName, str] = {"instances": "instance_id", "trials": "trial_id"}
# Two rows with the same id may differ in their timings, but never in these columns.
FACTS: dict[TableName, tuple[str, ...]] = {
    "instances": ("rows", "cols", "num_unrevealed", "num_flags", "hidden_mines", "board_sha256", "expected"),
    "trials": ("answer", "count", "certain_digest", "wins"),
}
_OUTCOME_COLUMNS: dict[TableName, tuple[str, ...]] = {
    "instances": ("termination", "expected", "verified"),
    "trials": ("termination", "answer", "verified"),
}
_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
_MAX_READ_ATTEMPTS = 5  # for a shard that a run on another host keeps replacing


# Schemas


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
    """Convert rows to an Arrow table. Text that is not valid UTF-8 is escaped."""
    schema = SCHEMAS[table]
    if not rows:
        return schema.empty_table()
    transposed = zip(*(row.__getstate__() for row in rows), strict=True)
    values = dict(zip(column_names(ROWS[table]), transposed, strict=True))
    return pa.table([_arrow_array(values[column.name], column.type) for column in schema], schema=schema)


def _arrow_array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:
        return pa.array([_escape_text(value) for value in values], kind)


def _escape_text(value: str | dict[str, float] | None) -> object:
    if isinstance(value, dict):
        return {escape_surrogates(name): number for name, number in value.items()}
    return value and escape_surrogates(value)


# Reading files


class DamagedShard(InputError):
    """A shard is truncated or fails its checksum. The next run sets it aside and redoes its rows."""


class Store:
    """Read-only access to the files of a results folder. Rows are returned exactly as they are stored."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)

    @classmethod
    def existing(cls, folder: PathLike) -> "Store":
        """Open a folder that must already hold results."""
        if not all((Path(folder) / table).is_dir() for table in SCHEMAS):
            inside = sorted(path.parent for path in Path(folder).glob("*/trials"))
            advice = f"; did you mean {inside[-1]}?" if inside else ""
            raise InputError(f"{folder} holds no results: it has no instances/ and trials/ folders{advice}")
        return cls(folder)

    def shards(self, table: TableName, under: str = "") -> list[Path]:
        """List a table's shards, oldest first. `under=STALE` lists those of its retired rows."""
        folder = self.folder / under / table
        # List twice, because some file systems omit or repeat a name that is renamed over during the listing.
        names = {*os.listdir(folder), *os.listdir(folder)} if folder.is_dir() else set()
        return [folder / name for name in sorted(names) if name.endswith(".parquet") and name[0] not in "._"]

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        """Read a whole table, or some of its columns."""
        if parts := [self.read_shard(path, table, columns) for path in self.shards(table)]:
            return pa.concat_tables(parts)
        return SCHEMAS[table].empty_table().select(columns or SCHEMAS[table].names)

    def readable_shards(
        self, table: TableName, columns: Sequence[str], damaged: list[Path] | None = None
    ) -> Iterator[tuple[Path, pa.Table]]:
        """Yield the path and rows of each shard. Damaged shards are skipped, and added to `damaged` if it is given."""
        for path in self.shards(table):
            try:
                rows = self.read_shard(path, table, columns)
            except DamagedShard:
                if damaged is not None:
                    damaged.append(path)
            else:
                yield path, rows

    def read_shard(self, path: Path, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        """Read columns of one shard. A column that was added after the shard was written is filled with nulls."""
        schema = SCHEMAS[table]
        wanted = pa.schema([schema.field(name) for name in columns or schema.names])
        return _conform(_read_parquet(path, lambda shard: shard.read(wanted.names, use_threads=False)), wanted)

    def read_whole(self, path: Path, table: TableName) -> pa.Table:
        """Read a shard in order to rewrite it: this release's columns, followed by any from another release."""
        rows, schema = _read_parquet(path, lambda shard: shard.read(use_threads=False)), SCHEMAS[table]
        if rows.schema == schema:
            return rows
        known = set(schema.names)
        return _conform(rows, pa.schema([*schema, *(column for column in rows.schema if column.name not in known)]))

    def count_rows(self, path: Path) -> int:
        return _read_parquet(path, lambda shard: shard.metadata.num_rows)

    def runs(self) -> list[dict[str, Any]]:
        """Return the run records, oldest first. A run that changed nothing in a complete folder leaves none."""
        return [_read_json(path, "run_id", "config", "environment", "versions", "hosts") for path in self._run_paths()]

    def _run_paths(self) -> list[Path]:
        return sorted((self.folder / "runs").glob("[!.]*.json"))

    def audit(self) -> dict[str, Any]:
        """Return the latest audit: the fault of each tile or None, and the shrunk failures."""
        path = self.folder / AUDIT
        return _read_json(path, "tiles", "reproductions") if path.exists() else {"tiles": {}, "reproductions": []}

    def input_path(self, sha256: str) -> Path:
        if not (sha256.isascii() and sha256.isalnum()):
            raise InputError(f"{self.folder}: {sha256!r} is not the digest of a file")
        return self.folder / "inputs" / sha256

    def proof_folder(self, instance_id: str) -> Path:
        return self.folder / PROOFS / instance_id

    def state(self) -> str:
        """Return a digest that changes whenever the tables, the run records or the audit change."""
        stamps = []
        for path in [*self.shards("instances"), *self.shards("trials"), *self._run_paths()]:
            with suppress(FileNotFoundError):  # a damaged shard that a run has just set aside
                status = path.stat()
                stamps.append((path.name, status.st_size, status.st_mtime_ns))  # a shard keeps its name as it grows
        return digest(repr([*stamps, self.audit()]))


def _read_parquet(path: Path, read: Callable[[pq.ParquetFile], T], attempts: int = _MAX_READ_ATTEMPTS) -> T:
    """Open a shard, check its format version and return `read(shard)`. Every failure becomes an `InputError`."""
    try:
        # The path is passed as bytes, because Arrow rejects a string that is not valid UTF-8.
        with pa.OSFile(os.fsencode(path)) as file, pq.ParquetFile(file, page_checksum_verification=True) as shard:
            version = int((shard.metadata.metadata or {}).get(VERSION_KEY, 0))
            if not 1 <= version <= FORMAT_VERSION:
                cause = (
                    "was written by a later version of sweeplab; upgrade to read it"
                    if version
                    else "was not written by sweeplab"
                )
                raise InputError(f"{path} {cause}")
            return read(shard)
    except (pa.ArrowInvalid, OSError) as error:
        number = getattr(error, "errno", None)
        if number == errno.ESTALE and attempts > 1:  # NFS does not keep a replaced file for readers on other hosts
            return _read_parquet(path, read, attempts - 1)
        if number:
            raise InputError(f"cannot read {path}: {error}") from None
        raise DamagedShard(f"{path} is damaged; run the experiment again to redo its rows") from None


def _conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give `rows` exactly the columns of `schema`, with nulls for those that it lacks."""
    present = set(rows.column_names)
    arrays = [rows[column.name] if column.name in present else pa.nulls(len(rows), column.type) for column in schema]
    return pa.table(arrays, schema=schema)


def _read_json(path: Path, *required_keys: str) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        if missing := [key for key in required_keys if key not in record]:
            raise ValueError(f"it has no {missing[0]}")
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}); move it out of the folder to continue without it") from None
    return record


# Completion. The driver counts the outcomes that its workers deliver, and saves the counts in its run record.
# Counting the stored rows again shows whether any was lost, duplicated or altered on its way to the disk.


@dataclass
class TableCounts:
    """Counts of a table's rows. `latest` has the outcomes of the latest run's rows, and the rest cover all rows."""

    latest: Counter[str] = field(default_factory=Counter)
    terminations: Counter[str] = field(default_factory=Counter)
    failed_checks: int = 0
    damaged_shards: int = 0
    repeated_ids: int = 0


@dataclass(frozen=True)
class Completion:
    """The latest run record of a folder, which is empty if there is none, and the counts of the stored rows."""

    run: Mapping[str, Any]
    counts: Mapping[TableName, TableCounts]

    @property
    def is_finished(self) -> bool:
        return "finished" in self.run

    def planned(self, table: TableName) -> int:
        """Return the number of planned rows, or 0 if the record does not say."""
        return self.run.get(f"planned_{table}", 0)

    def done(self, table: TableName) -> int:
        """Return how many of the planned rows are stored, including those that the run reused."""
        counts = self.counts[table]
        return min(self.run.get(f"reused_{table}", 0) + counts.latest.total(), counts.terminations.total())

    def discrepancies(self) -> list[str]:
        """Describe how the planned, delivered and stored rows differ. Only a finished run records its deliveries."""
        found = [
            f"{table}: {counts.repeated_ids:,} ids have more than one row, as when two runs write to a folder at once"
            " or shards are copied into it; run the experiment again to keep one row of each"
            for table, counts in self.counts.items()
            if counts.repeated_ids
        ]
        for table, delivered in self.run.get("delivered", {}).items():
            made, planned = self.run[f"reused_{table}"] + sum(delivered.values()), self.planned(table)
            if made > planned or (made < planned and not self.run["config"]["budget_s"]):
                found.append(f"the run ended with {made:,} {table}, but {planned:,} were planned")
            stored = self.counts[table].latest
            for outcome in sorted(delivered.keys() | stored.keys()):
                if (sent := delivered.get(outcome, 0)) != stored[outcome]:
                    found.append(
                        f"{table} with {outcome}: the workers delivered {sent:,}, but {stored[outcome]:,} are stored"
                    )
        return found


def read_completion(store: Store) -> Completion:
    run = (store.runs() or [{}])[-1]
    return Completion(run, {table: _count_table(store, table, run.get("run_id")) for table in SCHEMAS})


def _count_table(store: Store, table: TableName, run_id: str | None) -> TableCounts:
    counts = TableCounts()
    ids: list[pa.ChunkedArray] = []
    damaged: list[Path] = []
    for _, shard in store.readable_shards(table, [KEYS[table], *_OUTCOME_COLUMNS[table], "run_id"], damaged):
        ids.append(shard[KEYS[table]])
        counts.terminations.update(_value_counts(shard["termination"]))
        counts.failed_checks += _value_counts(shard["verified"]).get(False, 0)
        latest = shard.filter(pc.equal(shard["run_id"], pa.scalar(run_id, pa.string())))
        for outcome, count in _count_combinations(latest.select(_OUTCOME_COLUMNS[table])):
            counts.latest[_describe_outcome(table, outcome)] += count
    counts.damaged_shards, counts.repeated_ids = len(damaged), len(repeated_ids(ids))
    return counts


def _value_counts(column: pa.ChunkedArray) -> dict[Any, int]:
    return {entry["values"]: entry["counts"] for entry in column.value_counts().to_pylist()}


def _count_combinations(rows: pa.Table) -> Iterator[tuple[Iterable[object], int]]:
    """Yield each distinct row with its count. `Table.group_by` would do this, but it imports `pyarrow.dataset`."""
    texts = [column.cast(pa.string()) for column in rows.columns]
    keys = pc.binary_join_element_wise(*texts, ",", null_handling="replace")
    for key, count in _value_counts(keys).items():
        position = pc.index(keys, key).as_py()
        yield [column[position].as_py() for column in rows.columns], count


def count_outcomes(table: TableName, rows: Iterable[Row]) -> Counter[str]:
    """Count rows by their outcome, with the same keys as `TableCounts.latest`."""
    counts = Counter(map(attrgetter(*_OUTCOME_COLUMNS[table]), rows))
    return Counter({_describe_outcome(table, values): count for values, count in counts.items()})


def _describe_outcome(table: TableName, values: Iterable[object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in zip(_OUTCOME_COLUMNS[table], values, strict=True))


def count_proof_outcomes(store: Store) -> Counter[str]:
    """Count the stored proofs by outcome: `checked`, `failed`, or the termination of one without a verdict."""
    outcomes: Counter[str] = Counter()
    for _, shard in store.readable_shards("instances", ["proof_termination", "proof_verified"]):
        for termination, verified in zip(*shard.filter(shard[0].is_valid()).to_pydict().values(), strict=True):
            outcomes[termination if verified is None else "checked" if verified else "failed"] += 1
    return outcomes


def repeated_ids(columns: Iterable[pa.ChunkedArray]) -> pa.Array:
    """Return the ids that occur more than once in these columns taken together."""
    counts = pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string()).value_counts()
    return counts.field("values").filter(pc.greater(counts.field("counts"), 1))


# The lock lets one driver at a time write to a folder. It is a POSIX record lock (`fcntl`), which NFS and GPFS enforce
# between hosts; on GPFS, `flock` is local to one node. The kernel releases it when its process ends, so a killed driver
# never leaves it behind, and forks do not inherit it. A record lock belongs to a whole process, so:
#
# - It does not exclude other threads. `_held_locks` therefore lists the lock files that this process holds.
# - Closing any descriptor of the file releases it. This module never opens a file on that list. Other code may, such
#   as a notebook that copies the folder during a run, so the writer calls `renew` before it changes anything.

_LOCK_FILE = ".lock"
_HELD_ELSEWHERE = BlockingIOError, PermissionError  # POSIX allows both EAGAIN and EACCES

_held_locks: list[os.stat_result] = []
_mutex = threading.Lock()  # held while a lock file is opened or closed


def _reset_after_fork() -> None:
    global _held_locks, _mutex
    _held_locks, _mutex = [], threading.Lock()


os.register_at_fork(after_in_child=_reset_after_fork)


class FolderLock:
    def __init__(self, folder: Path, descriptor: int) -> None:
        self._folder, self._descriptor = folder, descriptor

    def renew(self) -> None:
        """Take the lock, unless this process already has it. Raise `InputError` if another process has it."""
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except _HELD_ELSEWHERE:
            raise _in_use_error(self._folder) from None
        except OSError as error:
            raise InputError(f"cannot lock {self._folder}: {error.strerror}") from None


@contextmanager
def lock_folder(folder: Path) -> Iterator[FolderLock]:
    """Hold a folder's lock for the duration of the block. Raise `InputError` if another run holds it."""
    with _mutex, ExitStack() as on_failure:
        if _is_held_here(folder):
            raise _in_use_error(folder)
        try:
            file = on_failure.enter_context(open(folder / _LOCK_FILE, "ab"))
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}") from None
        lock = FolderLock(folder, file.fileno())
        lock.renew()
        _held_locks.append(status := os.fstat(file.fileno()))
        on_failure.pop_all()
    try:
        yield lock
    finally:
        with _mutex:
            _held_locks.remove(status)
            file.close()


def is_locked(folder: Path) -> bool:
    """Return whether a run holds the lock. This takes no lock itself, so it cannot block a run that is starting."""
    with _mutex:
        if _is_held_here(folder):
            return True
        with suppress(OSError), open(folder / _LOCK_FILE, "rb") as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except _HELD_ELSEWHERE:
                return True
        return False


def _is_held_here(folder: Path) -> bool:
    with suppress(OSError):
        status = (folder / _LOCK_FILE).stat()
        return any(os.path.samestat(status, held) for held in _held_locks)
    return False


def _in_use_error(folder: Path) -> InputError:
    return InputError(f"another run is writing to {folder}; wait for it to end, or choose another folder with output=")
