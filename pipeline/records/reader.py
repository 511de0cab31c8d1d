"""Loads one or more results folders into pandas."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.core.errors import Answer, InputError, Termination
from pipeline.core.files import PathLike
from pipeline.core.text import counted, escape_surrogates
from pipeline.formats.io import file_stem
from pipeline.records.folder import FACTS, KEYS, SCHEMAS, Store, TableName, arrow_table
from pipeline.records.rows import InstanceRow, TrialRow, parse_options
from pipeline.records.upgrade import upgrade

SETUP = ["task", "backend", "options", "presolve"]
CASE = ["instance_id", *SETUP]  # the trials of one case differ only in their limits and repetition

SHOWN_HASH_DIGITS = 8

_SAME_TRIAL = [*CASE, "repetition"]
_LIMITS = ["timeout_s", "memory_mb", "build_timeout_s", "max_cells"]
_TABLE_ORDER = ["generator", "size_value", "name", "outputs", "layout", *_SAME_TRIAL]
_NULLABLE_TYPES = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype(), pa.string(): pd.StringDtype("pyarrow")}


@dataclass(frozen=True, eq=False)
class Results:
    """Stored results: the data frames `instances` and `trials`, and the records of the `runs`.

    `table` joins each trial to its instance, with the suffix `_instance` on columns that both have. A trial that ran
    again under a higher limit appears there once.
    """

    instances: pd.DataFrame
    trials: pd.DataFrame
    runs: list[dict[str, Any]]

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each trial joined to its instance. Where both tables have a column, the instance's ends in `_instance`.

        A trial that was run again under a higher limit appears once, with its most informative row.
        """
        trials = self.trials[~is_superseded(self.trials)]
        joined = trials.merge(self.instances, how="left", on="instance_id", suffixes=("", "_instance"))
        ordered = joined.sort_values(_TABLE_ORDER, ignore_index=True)
        return ordered[["name", *joined.columns.drop("name")]]


def load_results(folder: PathLike, *more: PathLike) -> Results:
    """Load one results folder, or merge several, and return `Results`.

    Each generator option gets a column `param_NAME`. Input files get a column `path`, and those with the same name get
    as much of that path in their `name` as tells them apart. A row that several folders hold is kept once, with a
    warning if that drops a time. If they disagree on its answer or size, `InputError` is raised.
    """
    stores = [Store.existing(one) for one in (folder, *more)]

    def load(table: TableName) -> pd.DataFrame:
        frame = _to_pandas(pa.concat_tables(store.read(table) for store in stores))
        return _keep_one_row_per_id(frame, table)

    trials = load("trials")  # first, so that each trial finds its instance even while a run is writing
    return _results(load("instances"), trials, _read_runs(stores))


def load_for_analysis(folders: Sequence[PathLike], omit: Collection[str] = ()) -> Results:
    """Load the folders without the columns in `omit`, and upgrade the rows of older releases.

    The extra column `folder` is the index of a row's folder. A trial that was run in several folders keeps all its
    rows, as repetitions. To tell those from copies, several folders need the column `run_id`.
    """
    stores = [Store.existing(folder) for folder in folders]

    def read(table: TableName) -> pa.Table:
        names = [name for name in SCHEMAS[table].names if name not in omit]
        parts = []
        for index, store in enumerate(stores):
            rows = store.read(table, names)
            parts.append(rows.append_column("folder", pa.array(np.full(len(rows), index, np.int16))))
        return upgrade(table, pa.concat_tables(parts))

    trials = _drop_copies(_to_pandas(read("trials")), "trials")  # first, as in `load_results`
    instances = _keep_one_row_per_id(_to_pandas(read("instances")), "instances")
    return _results(instances, trials, _read_runs(stores))


def results_from_rows(instances: list[InstanceRow], trials: list[TrialRow]) -> Results:
    """Convert rows that are in memory, as `load_for_analysis` would after they were stored."""

    def convert(table: TableName, rows: Sequence[InstanceRow | TrialRow]) -> pd.DataFrame:
        return _keep_one_row_per_id(_to_pandas(upgrade(table, arrow_table(table, rows))), table)

    return _results(convert("instances", instances), convert("trials", trials), [])


def is_superseded(trials: pd.DataFrame) -> pd.Series:
    """Return, for each row, whether the same trial has a more informative row under other limits.

    The rows of a trial are ranked: a failed check first, then finished, then verified, then not skipped, and then by
    their limits. Within a folder, only the best row counts. The best row of another folder counts too, as a
    repetition, unless it did not finish and was given less of a chance than some other row.
    """
    folder = trials.get("folder", pd.Series(0, trials.index))
    is_in_several_folders = folder.nunique() > 1 and not trials["trial_id"].is_unique
    if not is_in_several_folders and all(trials[limit].nunique() <= 1 for limit in _LIMITS):
        return pd.Series(False, index=trials.index)
    ranking = {
        "refuted": trials["verified"].eq(False).fillna(False),
        "finished": trials["termination"].isin([Termination.FINISHED]),
        "verified": trials["verified"].notna(),
        "attempted": ~trials["termination"].isin([Termination.SKIPPED]),
    }
    ranked = trials[[*_SAME_TRIAL, *_LIMITS]].assign(folder=folder, **ranking)
    ranked = ranked.sort_values([*ranking, *_LIMITS], ascending=False)
    is_best_overall = ~ranked.duplicated(_SAME_TRIAL)
    is_best_in_folder = ~ranked.duplicated([*_SAME_TRIAL, "folder"])
    chance = ["attempted", "timeout_s", "memory_mb"]
    had_less_chance = (ranked[chance] < ranked.groupby(_SAME_TRIAL)[chance].transform("max")).any(axis=1)
    counts = is_best_overall | (is_best_in_folder & (ranked["finished"] | ~had_less_chance))
    return ~counts.reindex(trials.index)


def _read_runs(stores: Sequence[Store]) -> list[dict[str, Any]]:
    return list({run["run_id"]: run for store in stores for run in store.runs()}.values())


def _to_pandas(rows: pa.Table) -> pd.DataFrame:
    """Convert one column at a time, so that the whole table is never in memory in both forms."""
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    del rows
    for name in columns:
        columns[name] = _to_pandas_array(columns[name])
        pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False)


def _to_pandas_array(column: pa.ChunkedArray) -> Any:
    if column.type == pa.int64() and column.null_count == len(column):
        # Half the columns are null for any one kind of instance, and untouched zeros take no memory.
        return pd.arrays.IntegerArray(np.zeros(len(column), np.int64), np.ones(len(column), bool))
    if pa.types.is_map(column.type):
        return column.to_pandas(maps_as_pydicts="lossy")
    if dtype := _NULLABLE_TYPES.get(column.type):
        return dtype.__from_arrow__(column)
    return column.to_numpy().copy()  # Arrow's own buffer is read-only


def _results(instances: pd.DataFrame, trials: pd.DataFrame, runs: list[dict[str, Any]]) -> Results:
    codes, distinct = pd.factorize(instances["parameters"])
    parameters = pd.DataFrame([parse_options(text) for text in distinct]).add_prefix("param_").take(codes)
    instances = pd.concat([instances, parameters.reset_index(drop=True)], axis=1)
    if (is_file := instances["generator"].isin(["files"])).any():
        files = _name_files(instances[is_file], runs).astype("string")
        instances = instances.assign(name=files["name"].combine_first(instances["name"]), path=files["path"])
    return Results(instances, trials, runs)


def input_paths(runs: Iterable[Mapping[str, Any]]) -> list[tuple[str, str, str]]:
    """Return the path, name and digest of each input file that the runs found. Older releases recorded none."""
    entries = (one for run in runs for one in run.get("inputs", ()))
    return list(dict.fromkeys((one["path"], one["file"], one["sha256"]) for one in entries))


def _name_files(rows: pd.DataFrame, runs: list[dict[str, Any]]) -> pd.DataFrame:
    """Return the `path` of each instance of a file, and a `name` that no instance of another file has.

    A stored name starts with the file's stem. Where two files have the same one, it is replaced with the shortest end
    of the path that differs, such as `ctrl.aig` or `v1/top.cnf`. Two versions of one file are told apart by digest.
    """
    paths, with_stem = defaultdict(list), defaultdict(list)
    for path, file, sha256 in input_paths(runs):
        paths[escape_surrogates(file), sha256].append(escape_surrogates(path))
    files = list(zip(rows["param_file"], rows["param_sha256"], strict=True))
    for key in dict.fromkeys(files):
        paths.setdefault(key, [key[0]])
        with_stem[file_stem(key[0])].append(key)
    heads = {}
    for keys in (keys for keys in with_stem.values() if len(keys) > 1):
        parts = {key: PurePath(paths[key][0]).parts for key in keys}
        uses = Counter(own[start:] for own in parts.values() for start in range(len(own)))
        for key, own in parts.items():
            ends = (own[start:] for start in reversed(range(len(own))))
            unique = next((end for end in ends if uses[end] == 1), own if [*parts.values()].count(own) == 1 else None)
            heads[key] = str(PurePath(*unique)) if unique else f"{paths[key][0]} ({key[1][:SHOWN_HASH_DIGITS]})"
    names = [
        heads[key] + name.removeprefix(key[0] if name.startswith(key[0]) else file_stem(key[0]))
        if key in heads and isinstance(name, str)
        else name
        for key, name in zip(files, rows["name"], strict=True)
    ]
    return pd.DataFrame({"name": names, "path": [", ".join(paths[key]) for key in files]}, rows.index)


def _drop_copies(frame: pd.DataFrame, table: TableName) -> pd.DataFrame:
    """Keep one row for each id and run, so that a copied folder adds nothing. Raise `InputError` on a conflict."""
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
    return frame.drop_duplicates(frame.columns.intersection([key, "run_id"]), ignore_index=True)


def _keep_one_row_per_id(frame: pd.DataFrame, table: TableName) -> pd.DataFrame:
    """Of the rows with one id, keep one that failed its check, or else one that finished."""
    key = KEYS[table]
    if frame[key].is_unique:
        return frame
    num_reruns = int(_drop_copies(frame, table)[key].duplicated().sum())
    if table == "trials" and num_reruns:
        advice = "to get all their times, load the folders one by one, or use `sweeplab report`"
        warnings.warn(
            f"{counted(num_reruns, 'trial')} ran in more than one of the folders, and only one row is kept for each;"
            f" {advice}",
            stacklevel=4,
        )
    rank = (frame["termination"] != Termination.FINISHED).astype(int) - 2 * frame["verified"].eq(False).fillna(False)
    return frame.loc[rank.sort_values(kind="stable").index].drop_duplicates(key).sort_index().reset_index(drop=True)
