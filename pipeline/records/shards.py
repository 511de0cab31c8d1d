"""What the writer's shards are called, how large they get, and how the newest one grows.

Rows are stored every two seconds, and a file for each time would make 300,000 in a week. So new rows join the newest
shard of their folder, whichever run began it: it is written again with them at its end, and renamed over itself.

    flush    a        b          c (full)      d
    files    [a]      [a b]      [a b c]       [a b c] [d]

Invariant: growing never moves a row to another file, and never takes a name away. So a reader that has listed the
folder finds each row once, however late it opens each file, and a kill leaves either the old shard or the new one.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.core.errors import InputError, LimitError
from pipeline.records.schema import SCHEMAS, TableName
from pipeline.records.store import Store

# These bound what a flush writes again, and what one damaged file can take with it.
FULL_ROWS = 4000
FULL_BYTES = 2 * 2**20

RUN_ID = r"\d{8}T\d{6}\.\d{6}"
# `place` puts shards in the order of their making, and a merged one where its first part was.
SHARD_NAME = re.compile(rf"(?P<place>{RUN_ID}-(restored-)?\d+)(-merged-{RUN_ID})?\.parquet")
UNLIKE_COLUMNS = pa.ArrowInvalid, pa.ArrowTypeError  # from `joined`, if one name has two types


def is_full(num_rows: int, num_bytes: int) -> bool:
    return num_rows >= FULL_ROWS or num_bytes >= FULL_BYTES


def is_ours(path: Path) -> bool:
    """Whether a run made this file here. A link may lead into another results folder."""
    return bool(SHARD_NAME.fullmatch(path.name)) and not path.is_symlink()


def joined(parts: Sequence[pa.Table]) -> pa.Table:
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
        grown = joined([base.rows, rows])
        self._unsettled = base
        self._replace(base.path, grown)
