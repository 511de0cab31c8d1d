"""Stored results as pandas tables."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.core.errors import InputError
from pipeline.core.files import PathLike
from pipeline.core.outcomes import Answer, Termination
from pipeline.records.folder import FACTS, KEYS, Store, TableName, arrow_table
from pipeline.records.rows import InstanceRow, TrialRow, parse_options

_NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.string(): pd.StringDtype("pyarrow"),
}
_LIMITS = ["timeout_s", "memory_mb", "build_timeout_s", "max_cells"]
_SAME_TRIAL = ["instance_id", "task", "backend", "options", "presolve", "repetition"]
_READING_ORDER = ["generator", "size_value", "name", "outputs", "layout", *_SAME_TRIAL]


@dataclass(frozen=True, eq=False)
class Results:
    """One row per instance, one per trial, and the config and provenance of each run."""

    instances: pd.DataFrame
    trials: pd.DataFrame
    runs: list[dict[str, Any]]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each trial, with the columns of its instance. One that both tables have ends in `_instance`.

        A trial that was run again under a higher limit is here once, with the row that tells more.
        """
        trials = self.trials[~is_superseded(self.trials)]
        joined = trials.merge(self.instances, how="left", on="instance_id", suffixes=("", "_instance"))
        ordered = joined.sort_values(_READING_ORDER, ignore_index=True)
        return ordered[["name", *joined.columns.drop("name")]]


def is_superseded(trials: pd.DataFrame) -> pd.Series:
    """For each row, whether one of the same trial under other limits tells more."""
    if not any(trials[limit].nunique() > 1 for limit in _LIMITS) and not _has_copies(trials):
        return pd.Series(False, index=trials.index)
    merits = {
        "refuted": trials["verified"].eq(False).fillna(False),
        "finished": trials["termination"].isin([Termination.FINISHED]),
        "verified": trials["verified"].notna(),
        "measured": ~trials["termination"].isin([Termination.SKIPPED]),
    }
    rows = trials[[*_SAME_TRIAL, *_LIMITS]].assign(folder=trials.get("folder", 0), **merits)
    rows = rows.sort_values([*merits, *_LIMITS], ascending=False)
    # Another folder's row is a repetition, unless it is a skip or met a lower limit than this trial has had.
    best = rows.groupby(_SAME_TRIAL)[["measured", *_LIMITS[:2]]].transform("max")
    is_outdone = ~rows["finished"] & (rows[best.columns] < best).any(axis=1)
    return (rows.duplicated([*_SAME_TRIAL, "folder"]) | is_outdone.mask(~rows.duplicated(_SAME_TRIAL), False)).reindex(
        trials.index
    )


def _has_copies(trials: pd.DataFrame) -> bool:
    return "folder" in trials and trials["folder"].nunique() > 1 and not trials["trial_id"].is_unique


def load_results(folder: PathLike, *more: PathLike) -> Results:
    """Load one results folder, or merge several.

    Each generator option also gets a column `param_<name>` in `instances`. A row that several folders
    hold is kept once, with a warning; if they disagree on its answer or size, that is an `InputError`.
    """
    return load([folder, *more], {})


def load(
    folders: Sequence[PathLike], columns: Mapping[TableName, Sequence[str]], as_repetitions: bool = False
) -> Results:
    """With `as_repetitions`, each run of a trial that several folders hold is kept, and rows say their `folder`."""
    stores = [Store.existing(folder) for folder in folders]

    def read(table: TableName) -> pa.Table:
        names = columns.get(table)
        if names and len(stores) > 1:
            names = list(dict.fromkeys([*names, "run_id"]))
        parts = [store.read(table, names) for store in stores]
        if as_repetitions:
            parts = [
                part.append_column("folder", pa.array(np.full(len(part), n, np.int16))) for n, part in enumerate(parts)
            ]
        return pa.concat_tables(parts)

    # Trials first: while a run is writing, each one then finds its instance.
    trials = _merged(read("trials"), "trials", as_repetitions)
    runs = {run["run_id"]: run for store in stores for run in store.runs()}
    return Results(_with_parameters(_merged(read("instances"), "instances")), trials, list(runs.values()))


def results_from_rows(instances: list[InstanceRow], trials: list[TrialRow]) -> Results:
    """Rows that were never stored."""
    frame = _merged(arrow_table("instances", instances), "instances")
    return Results(_with_parameters(frame), _merged(arrow_table("trials", trials), "trials"), [])


def _with_parameters(instances: pd.DataFrame) -> pd.DataFrame:
    codes, distinct = pd.factorize(instances["parameters"])
    parameters = pd.DataFrame([parse_options(text) for text in distinct]).add_prefix("param_").take(codes)
    return pd.concat([instances, parameters.reset_index(drop=True)], axis=1)


def _series(column: pa.ChunkedArray) -> pd.Series:
    if column.type == pa.int64() and column.null_count == len(column):
        # Half the columns are null for any one kind of instance, and untouched zeros take no memory.
        return pd.Series(
            pd.arrays.IntegerArray(np.zeros(len(column), np.int64), np.ones(len(column), bool)), copy=False
        )
    if pa.types.is_map(column.type):
        return column.to_pandas(maps_as_pydicts="lossy")
    return column.to_pandas(types_mapper=_NULLABLE.get)


def _merged(rows: pa.Table, table: TableName, as_repetitions: bool = False) -> pd.DataFrame:
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    del rows
    for name in columns:  # one at a time, so that the table is never held in both forms
        columns[name] = _series(columns[name])
        pa.default_memory_pool().release_unused()
    frame = pd.DataFrame(columns, copy=False)
    key = KEYS[table]
    if frame[key].is_unique:
        return frame
    repeated = frame[frame[key].duplicated(keep=False)]
    for column in frame.columns.intersection(FACTS[table]):
        known = repeated[repeated[column].notna() & (repeated[column].astype(str) != Answer.UNKNOWN)]
        values = known.groupby(key)[column].nunique()
        if (values > 1).any():
            raise InputError(
                f"cannot merge: {key} {values.idxmax()} is stored with different values of {column!r};"
                " `sweeplab compare` shows where two folders differ"
            )
    runs = frame.drop_duplicates(frame.columns.intersection([key, "run_id"]), ignore_index=True)  # not a folder's copy
    if as_repetitions:
        return runs
    if table == "trials" and (others := int(runs[key].duplicated().sum())):
        advice = "load the folders one by one for all their times, or see `sweeplab report`"
        warnings.warn(
            f"{others:,} trials were run in several folders, and one row of each is kept; {advice}", stacklevel=4
        )
    # Of the copies of a row, keep one that failed its check, else one that finished.
    rank = (frame["termination"] != Termination.FINISHED).astype(int) - 2 * frame["verified"].eq(False).fillna(False)
    return frame.loc[rank.sort_values(kind="stable").index].drop_duplicates(key).sort_index().reset_index(drop=True)
