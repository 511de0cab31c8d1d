"""Time against instance size: of the whole trial, and of the solver's search alone.

The two can grow in quite different ways. Building and presolving a board take polynomial time, and can hide an
exponential search under them at every size that was run.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis import looks
from pipeline.analysis.data import GRID, Data
from pipeline.analysis.plotting import Panel, Plot, thinned, wrapped
from pipeline.analysis.tables import Absent
from pipeline.core.outcomes import Termination

SOURCE = "source circuit"
NEEDS_SIZES = "no family has times at three sizes or more"
_MAX_BINS = 16
_CENSORED = (Termination.TIMEOUT, Termination.MEMORY)
_TIMES = ["subject", "is_listed", "size", "seconds", "censored"]
_OF_INSTANCE = ["subject", "is_listed", "size", "family", "is_related"]
_BEFORE_THE_SEARCH = [f"{stage}_wall_s" for stage in ("extract", "presolve", "encode", "load")]


class Span(StrEnum):
    WHOLE = "whole trial"
    SOLVE = "solve stage"


class Series(NamedTuple):
    """The times of one setup on one family and layout. `is_related` is false for files that only share a run.

    `times` has subject, is_listed, size, seconds and censored (the limit was hit, so `seconds` is a lower bound).
    """

    family: str
    layout: str
    task: str
    setup: str
    span: Span
    is_related: bool
    times: pd.DataFrame


def all_series(data: Data, span: Span) -> Iterator[Series]:
    """Skips, refusals, crashes and wrong answers have no time.

    A trial that ran out of memory counts as a timeout. It is among the hardest of its size, and without it the times
    of the others would stand for that size.
    """
    if not len(data.trials):
        return
    for frame in (_of_trials(data, span), _of_sources(data, span)):
        frame = frame[(frame["seconds"] > 0) & (frame["size"] > 0).fillna(False)].astype({"size": float})
        for (family, layout, task, setup), times in frame.groupby(["family", "layout", "task", "setup"], observed=True):
            if times["size"].nunique() > 2:
                yield Series(family, layout, task, setup, span, bool(times["is_related"].all()), times[_TIMES])


def _of_trials(data: Data, span: Span) -> pd.DataFrame:
    trials = data.trials
    censored = trials["termination"].isin(_CENSORED) & trials["wall_s"].notna()
    if span is Span.WHOLE:
        seconds = trials["wall_s"].where(data.is_solved).mask(censored, trials["timeout_s"])
    else:
        # A trial stores its stages' times as a search begins, so one without `encode` never got that far.
        searched = (trials["timeout_s"] - trials[_BEFORE_THE_SEARCH].sum(axis=1)).where(trials["encode_wall_s"].notna())
        seconds = trials["solve_wall_s"].where(data.is_solved).mask(censored, searched)
    columns = {name: data.of_instance(name) for name in _OF_INSTANCE}
    return trials[["layout", "task", "setup"]].assign(seconds=seconds, censored=censored, **columns)


def _of_sources(data: Data, span: Span) -> pd.DataFrame:
    columns = [*_OF_INSTANCE, "timeout_s", "source_termination", "source_wall_s", "source_solve_wall_s"]
    rows = data.instances.loc[data.instances["source_termination"].notna(), columns].drop_duplicates("subject")
    censored = rows["source_termination"].isin(_CENSORED)
    seconds = rows["source_wall_s" if span is Span.WHOLE else "source_solve_wall_s"]
    seconds = seconds.where(rows["source_termination"].isin([Termination.FINISHED])).mask(censored, rows["timeout_s"])
    return rows[_OF_INSTANCE].assign(layout="", task="solve", setup=SOURCE, seconds=seconds, censored=censored)


def _medians(times: pd.DataFrame) -> pd.DataFrame:
    size = times["size"]
    bins = size if size.nunique() <= _MAX_BINS else pd.cut(np.log(size), _MAX_BINS, labels=False)
    return times.groupby(bins).agg(
        size=("size", "median"), seconds=("seconds", "median"), censored=("censored", "mean")
    )


def plot(series: list[Series], span: Span, look_of: looks.SetupLooks) -> Plot | Absent:
    name, title = ("scaling", "Time against size") if span is Span.WHOLE else ("scaling_solve", "Search against size")
    sources = {one.family: one for one in series if one.setup == SOURCE}
    groups: dict[tuple[str, str, str], dict[str, Series]] = defaultdict(dict)
    for one in series:
        if one.setup != SOURCE:
            groups[one.family, one.layout, one.task][one.setup] = one
    if not groups:
        return Absent(title, NEEDS_SIZES)
    caption = (
        f"Seconds of the {span}. Each small point is a trial, and lines join the medians of a family; unrelated files"
        " are not joined. A hollow triangle is a lower bound, where half the trials or more ran out of time or memory."
    )
    figure = Plot(name, title, caption, ("setup", "family", SOURCE, "circuit size", "stages"))
    panels = [(key, setups) for key, group in groups.items() for setups in look_of.panels_of(group)]
    solving_first = sorted(panels, key=lambda panel: panel[0][2] != "solve")
    for (family, layout, task), setups in figure.first(solving_first):
        panel = figure.panel(f"{family}, {layout}" if task == "solve" else f"{family}, {layout}, task {task}")
        for setup in setups:
            _draw(panel, groups[family, layout, task][setup], look_of[setup], len(setups) + 1)
        if task == "solve" and family in sources:
            _draw(panel, sources[family], looks.BASELINE, len(setups) + 1)
        panel.label("cells" if layout == GRID else "circuit size", f"seconds, {span}", log="xy")
    return figure


def _draw(panel: Panel, series: Series, look: looks.Look, parts: int) -> None:
    points, label = thinned(series.times, parts), wrapped(series.setup)
    place = points["size"], points["seconds"], points["subject"]
    if series.is_related:
        panel.dots(*place, **look | {"markersize": 2, "alpha": 0.3})
        points = _medians(series.times)
        panel.axes.plot(points["size"], points["seconds"], label=label, **look)
    else:
        panel.dots(*place, label=label, **look)
    bounds = points[points["censored"] >= 0.5]
    panel.axes.plot(bounds["size"], bounds["seconds"], "^", color=look["color"], mfc="white", markersize=8)
