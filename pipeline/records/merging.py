"""Merging the small shards that earlier releases left, or that remain when rows are retired.

Writing a merged file and then deleting its parts would leave every row there twice in between. So all the merged files
of a table take the place of all their parts in one step, by `exchange`. Only neighbours are merged, which keeps the
rows in order. Merging is never needed: whatever stands in its way, the shards stay as they are and the run goes on.

Invariant: a merged file has a name that no shard has had. A reader with an older list of the folder then fails to open
a part, and can start again. It never reads both a part and the file that it went into.
"""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from pipeline.core.errors import InputError
from pipeline.core.progress import announce
from pipeline.records.exchange import Successor
from pipeline.records.schema import TableName
from pipeline.records.shards import SHARD_NAME, UNLIKE_COLUMNS, is_full, is_ours, joined, write_shard
from pipeline.records.store import STALE, Store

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
            rows = joined([rows, *found.values()]).combine_chunks()
            parts += found
        except UNLIKE_COLUMNS:
            for path, part in found.items():
                with suppress(*UNLIKE_COLUMNS):
                    rows = joined([rows, part])
                    parts.append(path)
    return parts, rows


def _merged_name(first_part: Path, run_id: str) -> str:
    name = SHARD_NAME.fullmatch(first_part.name)
    assert name is not None
    return f"{name['place']}-merged-{run_id}.parquet"
