"""Merging the small shards that earlier releases left, or that remain when rows are retired.

Writing a merged file and then deleting its parts would leave every row there twice in between. So all the merged files
of a table take the place of all their parts in one step, by `exchange`. Only neighbours are merged, which keeps the
rows in order. Merging is never needed: whatever stands in its way, the shards stay as they are and the run goes on.

Invariant: a merged file has a name that no shard has had. A reader with an older list of the folder then fails to open
a part, and can start again. It never reads both a part and the file that it went into.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from pipeline.base.errors import InputError
from pipeline.base.stages import announce
from pipeline.records.exchange import Successor
from pipeline.records.schema import TableName
from pipeline.records.shards import SHARD_NAME, UNLIKE_COLUMNS, is_full, is_ours, joined, write_shard
from pipeline.records.store import STALE, Store

MIN_FILES_SAVED = 32  # a merge can make a reader start again, so it should be rare
_SMALL_PER_FULL = 2  # a shard is small if this many like it would not fill one
_MAX_CHUNKS = 64  # a chunk of one row takes far more memory than the row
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
        try:
            successor.begin()
            _merge(store, table, shards, successor, run_id)
        finally:
            successor.clear_away()


def _merge(store: Store, table: TableName, shards: Sequence[Path], successor: Successor, run_id: str) -> None:
    groups = list(_groups(store, shards))
    if len(shards) - len(groups) < MIN_FILES_SAVED:
        return
    announce(f"merging {len(shards):,} shards of {table}")
    replaced: set[str] = set()
    for group in (group for group in groups if len(group) > 1):
        parts, rows = _read_together(store, table, group)
        if len(parts) > 1:
            with open(successor.spare / _merged_name(parts[0], run_id), "xb") as stream:
                write_shard(stream, rows)
                stream.flush()
                os.fsync(stream.fileno())
            replaced.update(part.name for part in parts)
    if replaced:
        successor.take_over(replaced)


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
    for path in group:
        with suppress(InputError, *UNLIKE_COLUMNS):
            rows = joined([rows, store.read_whole(path, table)])
            parts.append(path)
        if len(parts) % _MAX_CHUNKS == 0:
            rows = rows.combine_chunks()
    return parts, rows


def _merged_name(first_part: Path, run_id: str) -> str:
    name = SHARD_NAME.fullmatch(first_part.name)
    assert name is not None
    return f"{name['place']}-merged-{run_id}.parquet"
