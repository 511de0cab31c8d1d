"""A row for each circuit or grid, with its sizes in every layout and what every setup made of it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import GRID, Data, has_crashed
from pipeline.analysis.tables import Table
from pipeline.core.outcomes import Termination

# A refused board was never allocated, so its size is only in the message.
_REFUSED_CELLS = r"([\d,]+) cells, past the limit"
_MAX_COUNT_DIGITS = 15


class SetupColumn(NamedTuple):
    """A setup on a layout. `trials` has, for each subject, the position of the trial that speaks for it, or -1."""

    label: str
    trials: np.typing.NDArray[np.int32]
    answers: pd.Categorical
    seconds: np.typing.NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Matrix:
    """`heads` has each subject's name and sizes, and is indexed by its number."""

    heads: pd.DataFrame
    columns: list[SetupColumn]

    def table(self) -> Table:
        results: dict[str, object] = {}
        for column in self.columns:
            results |= {f"{column.label}: answer": column.answers, f"{column.label}: seconds": column.seconds}
        frame = pd.concat([self.heads, pd.DataFrame(results, copy=False)], axis=1)
        caption = (
            "Each circuit or grid, with its cells in each layout; for a board that was refused, the cells that it would"
            " have had. A time is the median of a trial's repetitions, and the answer is that of the worst."
        )
        terms = "setup", "layout", "outputs", "circuit size", "source circuit", "consistent", "wrong", "refused"
        return Table("instances", "Instances", caption, frame, terms)


def matrix(data: Data) -> Matrix:
    heads = _heads(data.instances)
    return Matrix(heads, _columns(data, len(heads)))


def _heads(instances: pd.DataFrame) -> pd.DataFrame:
    telling = [name for name in ("outputs", "run_seed") if instances[name].nunique() > 1]
    by_subject = instances.groupby("subject")
    heads = by_subject[["name", *telling]].first()
    circuit_size, source_s = by_subject["circuit_size"].first(), _source_seconds(instances)
    if circuit_size.notna().any():
        heads["circuit size"] = circuit_size
    for layout in instances["layout"].fillna(GRID).drop_duplicates().sort_values(ascending=False):
        chosen = instances["layout"].fillna(GRID).isin([layout])
        rows = instances.loc[chosen, ["subject", "instance_id", "area", "error", "termination"]].set_index("subject")
        heads[f"{layout} cells"] = rows["area"]
        if (refused := rows["termination"].isin([Termination.REFUSED])).any():
            predicted = rows.loc[refused, "error"].str.extract(_REFUSED_CELLS)[0].str.replace(",", "")
            heads[f"{layout} cells"] = rows["area"].fillna(pd.to_numeric(predicted).astype("Int64"))
            heads[f"{layout} cells are"] = refused.map({True: "predicted", False: ""})
        heads[f"{layout} instance_id"] = rows["instance_id"]
    if source_s.notna().any():
        heads["source (s)"] = source_s
    ids = [name for name in heads if name.endswith("instance_id")]
    return heads[[*heads.columns.drop(ids), *ids]].reset_index(drop=True)


def _source_seconds(instances: pd.DataFrame) -> pd.Series:
    finished = instances["source_termination"].isin([Termination.FINISHED])
    return instances["source_wall_s"].where(finished).groupby(instances["subject"]).median()


def _answers(trials: pd.DataFrame) -> pd.Series:
    said = trials["answer"].where(trials["termination"].isin([Termination.FINISHED]), trials["termination"])
    if trials["count"].notna().any():
        digits = trials["count"].str.len()
        said = said.mask(
            digits.notna(), trials["count"].mask(digits > _MAX_COUNT_DIGITS, digits.astype("string") + " digits")
        )
    if trials["certain_safe"].notna().any():
        certain = (trials["certain_safe"] + trials["certain_mines"]).astype("string") + " certain"
        said = said.mask(certain.notna() & trials["answer"].isin(["consistent"]), certain)
    return said.mask(trials["is_wrong"], "wrong") if trials["is_wrong"].any() else said


def _columns(data: Data, subjects: int) -> list[SetupColumn]:
    trials, columns = data.trials, []
    crashed = has_crashed(trials)
    frame = trials[["layout", "setup", "wall_s"]].assign(
        subject=data.of_instance("subject"),
        answer=_answers(trials).astype("category"),
        badness=(~data.is_solved).astype(np.int8) + (crashed | trials["is_wrong"]).astype(np.int8),
    )
    names_layout = trials["layout"].nunique() > 1
    for (layout, setup), rows in frame[trials["instance"] >= 0].groupby(["layout", "setup"], observed=True):
        worst, seconds = rows, rows["wall_s"]
        if not rows["subject"].is_unique:
            seconds = rows.groupby("subject")["wall_s"].transform("median")
            worst = rows.sort_values("badness", ascending=False, kind="stable").drop_duplicates("subject")
        chosen, times = np.full(subjects, -1, np.int32), np.full(subjects, np.nan)
        places = worst["subject"].to_numpy(int)
        chosen[places], times[places] = worst.index, seconds[worst.index]
        answers = frame["answer"].array.take(chosen, allow_fill=True)
        columns.append(SetupColumn(f"{setup}, {layout}" if names_layout else setup, chosen, answers, times))
    return columns
