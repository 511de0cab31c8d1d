"""The two tables in Arrow's terms, derived from their rows."""

from collections.abc import Sequence
from dataclasses import Field, fields
from types import UnionType
from typing import Any, Literal, get_args, get_origin

import pyarrow as pa

from pipeline.core.text import printable
from pipeline.records.rows import InstanceRow, Row, TrialRow, column_names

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
        return {printable(name): number for name, number in value.items()}
    return value and printable(value)
