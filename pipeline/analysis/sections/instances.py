"""The table of instances: a row for each circuit or grid, with its sizes and the result of every setup."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import GRID, Data, has_crashed
from pipeline.analysis.render.tables import Table, format_value
from pipeline.core.errors import Answer, Termination

_REFUSED_CELLS = r"([\d,]+) cells, past the limit"  # a refused board was never built, so only its error has its size
_MAX_COUNT_DIGITS = 15
_PAPER_ROWS = 50
UNSOLVED = {"wrong", *map(str, Termination)} - {Termination.FINISHED}  # as results


class SetupColumn(NamedTuple):
    """The results of one setup on one layout, by subject. `trials` has the positions of all its trials."""

    label: str
    trials: pd.Index
    answers: pd.Categorical
    seconds: np.typing.NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class ResultMatrix:
    """A row for each circuit or grid. `subjects` has its name and sizes, and `columns` has every setup's result."""

    subjects: pd.DataFrame
    columns: list[SetupColumn]

    def table(self) -> Table:
        results: dict[str, object] = {}
        for column in self.columns:
            results |= {f"{column.label}: answer": column.answers, f"{column.label}: seconds": column.seconds}
        frame = pd.concat([self.subjects, pd.DataFrame(results, copy=False)], axis=1)
        caption = (
            "Each circuit or grid, with its cells in each layout; for a board that was refused, the cells that it would"
            " have had. A time is the median in seconds over a setup's solver seeds and repetitions, and the result"
            " shown is the worst of them."
        )
        sizes = [name for name in self.subjects if name.endswith(" cells")]
        table = Table("instances", "Instances", caption, frame)
        paper = frame[["name", *frame.columns.intersection(["outputs", "run_seed"]), *sizes]].head(_PAPER_ROWS)
        for column in self.columns:
            pairs = zip(column.answers[:_PAPER_ROWS], column.seconds[:_PAPER_ROWS], strict=True)
            paper[column.label] = [answer if answer in UNSOLVED else format_value(seconds) for answer, seconds in pairs]
        return replace(table, paper=replace(table, frame=paper.reindex(frame.index)))


def result_matrix(data: Data) -> ResultMatrix:
    subjects = _describe_subjects(data.instances)
    return ResultMatrix(subjects, _setup_columns(data, len(subjects)))


def _describe_subjects(instances: pd.DataFrame) -> pd.DataFrame:
    by_subject = instances.groupby("subject")
    varying = [name for name in ("outputs", "run_seed") if instances[name].nunique() > 1]
    columns = {name: by_subject[name].first() for name in ("name", *instances.columns.intersection(["path"]), *varying)}
    if instances["circuit_size"].count():
        columns["circuit size"] = by_subject["circuit_size"].first()
    ids, layouts = {}, instances["layout"].fillna(GRID)
    for layout in sorted(layouts.unique(), reverse=True):
        rows = instances[["subject", "instance_id", "area", "error", "termination"]][layouts.isin([layout])]
        rows = rows.set_index("subject")
        columns[f"{layout} cells"], ids[f"{layout} instance_id"] = rows["area"], rows["instance_id"]
        if (is_refused := rows["termination"].isin([Termination.REFUSED])).any():
            predicted = rows.loc[is_refused, "error"].str.extract(_REFUSED_CELLS)[0].str.replace(",", "")
            columns[f"{layout} cells"] = rows["area"].fillna(pd.to_numeric(predicted).astype("Int64"))
            columns[f"{layout} cells are"] = is_refused.map({True: "predicted", False: ""})
    source_s = instances["source_wall_s"].where(instances["source_termination"].isin([Termination.FINISHED]))
    if source_s.count():
        columns["source (s)"] = source_s.groupby(instances["subject"]).median()
    return pd.DataFrame(columns | ids, index=columns["name"].index).reset_index(drop=True)


def short_results(trials: pd.DataFrame) -> pd.Series:
    """Return each trial's result in a word or two: its answer, count, certain cells or wins, or else how it ended."""
    results = trials["answer"].where(trials["termination"].isin([Termination.FINISHED]), trials["termination"])
    if trials["count"].count():
        digits = trials["count"].str.len()
        counts = trials["count"].mask(digits > _MAX_COUNT_DIGITS, digits.astype("string") + " digits")
        results = results.mask(digits.notna(), counts)
    if trials["certain_safe"].count():
        certain = (trials["certain_safe"] + trials["certain_mines"]).astype("string") + " certain"
        results = results.mask(certain.notna() & trials["answer"].isin([Answer.CONSISTENT]), certain)
    if trials["wins"].count():
        results = results.mask(trials["wins"].notna(), trials["wins"].astype("string") + " won")
    return results.mask(trials["is_wrong"], "wrong") if trials["is_wrong"].any() else results


def _setup_columns(data: Data, num_subjects: int) -> list[SetupColumn]:
    trials, columns = data.trials, []
    answers = pd.Categorical(short_results(trials))
    frame = trials[["layout", "setup", "wall_s"]].assign(
        subject=data.of_instance("subject"),
        severity=(~data.is_solved).astype(np.int8) + (has_crashed(trials) | trials["is_wrong"]).astype(np.int8),
    )
    has_several_layouts = trials["layout"].nunique() > 1
    for (layout, setup), rows in frame[trials["instance"] >= 0].groupby(["layout", "setup"], observed=True):
        worst, seconds = rows, rows["wall_s"]
        if not rows["subject"].is_unique:  # there are repetitions
            seconds = rows.groupby("subject")["wall_s"].transform("median")
            worst = rows.sort_values("severity", ascending=False, kind="stable").drop_duplicates("subject")
        positions, times = np.full(num_subjects, -1, np.int32), np.full(num_subjects, np.nan)
        subjects = worst["subject"].to_numpy(int)
        positions[subjects], times[subjects] = worst.index, seconds[worst.index]
        label = f"{setup}, {layout}" if has_several_layouts else setup
        columns.append(SetupColumn(label, rows.index, answers.take(positions, allow_fill=True), times))
    return columns
