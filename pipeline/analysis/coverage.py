"""Which generators, layouts, tasks and backends a run was to cover, and how much of each it did."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.tables import Absent, Table


class Covered(NamedTuple):
    """Trials of one value of an axis."""

    axis: str
    value: str
    planned: int
    done: int


def covered(data: Data, run: Mapping[str, Any]) -> list[Covered]:
    """Empty for a run that did not record what it planned. The rows of earlier runs in its folder count too."""
    found = []
    for axis, planned in run.get("coverage", {}).items():
        done = (data.of_instance(axis) if axis == "generator" else data.trials[axis]).value_counts()
        found += [Covered(axis, value, count, min(count, int(done.get(value, 0)))) for value, count in planned.items()]
    return found


def table(all_covered: list[Covered]) -> Table | Absent:
    frame = pd.DataFrame(all_covered, columns=Covered._fields)
    frame = frame.groupby(["axis", "value"], sort=False, as_index=False).sum()
    frame["left out"] = frame["planned"] - frame["done"]
    if not frame["left out"].any():
        return Absent(
            "Left out", "every planned trial has its row" if all_covered else "no run recorded planned trials"
        )
    caption = "The trials of each generator, layout, task and backend that the budget or an interruption left out."
    return Table("coverage", "Left out", caption, frame, ("trial", "layout", "task"), keys=2)
