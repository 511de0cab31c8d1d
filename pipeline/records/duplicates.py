"""Rows that share their id with another row of the same table.

A single driver never writes any. They appear if two drivers write to a folder on a file system whose locks do not reach
across hosts, or if shards are copied into it. A report on such a folder fails, and the next run keeps one row per id.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.outcomes import Answer, Termination
from pipeline.records.schema import FACTS, KEYS, TableName
from pipeline.records.store import DamagedShard, Store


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
