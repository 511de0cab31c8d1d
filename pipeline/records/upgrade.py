"""Fills in what rows from older releases lack, so that the code that uses them needs no special cases.

Stored shards are never rewritten for this. A column that is newer than a row is null for it, and `upgrade` replaces
those nulls in memory where the rest of the row implies the value. To handle a new column, add a step there.
`run_seed`, `size_value`, `board_sha256` and `cpu_model` cannot be reconstructed, and stay null.
"""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.errors import Answer, Outputs
from pipeline.records.folder import TableName
from pipeline.records.rows import join_names, label_variants, parse_options
from pipeline.verification.references import Basis, Method

# The options that were taken for an instance's size before generators declared theirs.
_USUAL_SIZE_OPTIONS = {"variables", "literals", "gates", "bits", "holes", "number", "tiles", "rows", "cols"}


def upgrade(table: TableName, rows: pa.Table) -> pa.Table:
    """Upgrade a whole table, since an instance's name depends on the others. The steps' columns must be present."""
    if table == "trials":
        return _add_evidence(rows)
    return _add_size_options(_add_names(_add_outputs(rows)))


def _add_outputs(rows: pa.Table) -> pa.Table:
    """Before `outputs` was an axis, every circuit had its outputs asserted."""
    is_old = pc.and_(rows["layout"].is_valid(), rows["outputs"].is_null())
    return _set_where(rows, is_old, outputs=str(Outputs.ASSERTED))


def _add_names(rows: pa.Table) -> pa.Table:
    """Name an instance after its file, or after its generator and the options that vary."""

    def names(recipes: list[tuple[str, dict[str, Any]]]) -> list[str | None]:
        labels = zip(recipes, label_variants(recipes), strict=True)
        return [options["file"] if generator == "files" else label for (generator, options), label in labels]

    return _fill_from_recipes(rows, "name", names)


def _add_size_options(rows: pa.Table) -> pa.Table:
    """Recognise the size options by their names. This also serves a plugin generator that declares none."""
    return _fill_from_recipes(
        rows, "size_options", lambda recipes: [join_names(_USUAL_SIZE_OPTIONS & set(options)) for _, options in recipes]
    )


def _add_evidence(rows: pa.Table) -> pa.Table:
    """Supply the evidence behind verified trials of the release that had no `verified_by`.

    That release checked a placement as this one does, and checked the other tasks against the source circuit. But it
    checked "inconsistent" with the solver that gave the answer. That is no evidence, so such rows become unverified.
    """
    is_old = pc.and_(rows["verified"], rows["verified_by"].is_null())
    if not pc.any(is_old).as_py():
        return rows
    is_consistent = pc.and_(is_old, pc.equal(rows["answer"], str(Answer.CONSISTENT)))
    is_placement = pc.and_(is_consistent, pc.equal(rows["task"], "solve"))
    rows = _set_where(rows, pc.and_not(is_old, is_consistent), verified=None)
    rows = _set_where(rows, is_consistent, verified_by=str(Basis.SOURCE_CIRCUIT))
    return _set_where(rows, is_placement, verified_by=str(Basis.PLACEMENT), verified_with=str(Method.CHECKER))


def _set_where(rows: pa.Table, condition: pa.ChunkedArray, **values: object) -> pa.Table:
    for name, value in values.items():
        column = pc.if_else(condition.fill_null(False), pa.scalar(value, rows[name].type), rows[name])
        rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows


def _fill_from_recipes(
    rows: pa.Table, column: str, compute: Callable[[list[tuple[str, dict[str, Any]]]], list[str | None]]
) -> pa.Table:
    """Fill the nulls of a text column. `compute` maps the distinct (generator, options) pairs to their values."""
    if not rows[column].null_count:
        return rows
    keys = pc.binary_join_element_wise(rows["generator"], rows["parameters"], "\0")
    distinct = keys.unique()
    pairs = (key.split("\0", 1) for key in distinct.to_pylist())
    values = pa.array(compute([(generator, parse_options(text)) for generator, text in pairs]), pa.string())
    filled = pc.coalesce(rows[column], values.take(pc.index_in(keys, distinct)))
    return rows.set_column(rows.column_names.index(column), column, filled)
