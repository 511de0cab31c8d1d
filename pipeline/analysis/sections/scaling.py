"""Sections on what makes a trial slow: its size, its width, its stages, and the clause ratio or mine density.

Time against size is shown for the whole trial and for the solver's search alone, because the two can grow differently.
Building and presolving a board take polynomial time, which can hide an exponential search at every size that was run.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import GRID, Data
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import Panel, Plot, SetupStyles, Style, sample_points, to_floats, wrap_label
from pipeline.analysis.render.tables import Absent, Table
from pipeline.analysis.stats import MIN_UNCENSORED, censored_fit
from pipeline.core.errors import Termination
from pipeline.records.rows import STAGES

_SOURCE = "source circuit"
_CENSORED_ENDINGS = Termination.TIMEOUT, Termination.MEMORY
_POINT_COLUMNS = ["subject", "is_listed", "size", "seconds", "censored"]
_INSTANCE_COLUMNS = ["subject", "is_listed", "size", "family", "is_related"]
_BEFORE_THE_SEARCH = [f"{stage}_wall_s" for stage in ("extract", "presolve", "encode", "load")]
_MAX_BINS = 16
_DECISIVE_AIC_GAP = 4
_MIN_FITTED_S = 0.02
_BARS_PER_PANEL = 7
_STAGE_COLOURS = ("#D9D9D9", "#A6A6A6", "#DDCC77", "#999933", "#332288", "#AA9FD8", "#4D4D4D")  # none is a setup's


# Time against size


class Span(StrEnum):
    """The part of a trial that is timed."""

    WHOLE = "whole trial"
    SOLVE = "solve stage"


class TimeSeries(NamedTuple):
    """The times of one setup on one family and layout. `is_related` is false for the user's unrelated files.

    `times` has the columns subject, is_listed, size, seconds and censored. A censored trial hit a limit, so its
    `seconds` is only a lower bound.
    """

    family: str
    layout: str
    task: str
    setup: str
    span: Span
    is_related: bool
    times: pd.DataFrame


def time_series(data: Data, span: Span) -> Iterator[TimeSeries]:
    """Yield each series that has three sizes or more. Skips, refusals, crashes and wrong answers are left out.

    A trial that ran out of memory counts as a timeout. It is among the hardest of its size, so leaving it out would
    bias the times of that size downwards.
    """
    if not len(data.trials):
        return
    for frame in (_trial_times(data, span), _source_times(data, span)):
        frame = frame[(frame["seconds"] > 0) & (frame["size"] > 0).fillna(False)].astype({"size": float})
        for (family, layout, task, setup), times in frame.groupby(["family", "layout", "task", "setup"], observed=True):
            if times["size"].nunique() > 2:
                is_related = bool(times["is_related"].all())
                yield TimeSeries(family, layout, task, setup, span, is_related, times[_POINT_COLUMNS])


def _trial_times(data: Data, span: Span) -> pd.DataFrame:
    trials = data.trials
    censored = trials["termination"].isin(_CENSORED_ENDINGS) & trials["wall_s"].notna()
    if span is Span.WHOLE:
        seconds = trials["wall_s"].where(data.is_solved).mask(censored, trials["timeout_s"])
    else:
        # A trial reports its stage times when its search begins, so one without `encode` never began searching.
        searched = (trials["timeout_s"] - trials[_BEFORE_THE_SEARCH].sum(axis=1)).where(trials["encode_wall_s"].notna())
        seconds = trials["solve_wall_s"].where(data.is_solved).mask(censored, searched)
    columns = {name: data.of_instance(name) for name in _INSTANCE_COLUMNS}
    return trials[["layout", "task", "setup"]].assign(seconds=seconds, censored=censored, **columns)


def _source_times(data: Data, span: Span) -> pd.DataFrame:
    columns = [*_INSTANCE_COLUMNS, "timeout_s", "source_termination", "source_wall_s", "source_solve_wall_s"]
    rows = data.instances.loc[data.instances["source_termination"].notna(), columns].drop_duplicates("subject")
    censored = rows["source_termination"].isin(_CENSORED_ENDINGS)
    seconds = rows["source_wall_s" if span is Span.WHOLE else "source_solve_wall_s"]
    seconds = seconds.where(rows["source_termination"].isin([Termination.FINISHED])).mask(censored, rows["timeout_s"])
    return rows[_INSTANCE_COLUMNS].assign(layout="", task="solve", setup=_SOURCE, seconds=seconds, censored=censored)


def scaling_plot(series: list[TimeSeries], span: Span, styles: SetupStyles) -> Plot | Absent:
    name, title = ("scaling", "Time against size") if span is Span.WHOLE else ("scaling_solve", "Search against size")
    sources = {one.family: one for one in series if one.setup == _SOURCE}
    groups: dict[tuple[str, str, str], dict[str, TimeSeries]] = defaultdict(dict)
    for one in series:
        if one.setup != _SOURCE:
            groups[one.family, one.layout, one.task][one.setup] = one
    if not groups:
        return Absent(title, "no family has times at three sizes or more")
    caption = (
        f"Seconds of the {span}. Each small point is a trial, and lines join the medians of a family; unrelated files"
        " are not joined. A hollow triangle is a lower bound, where half the trials or more ran out of time or memory."
    )
    plot = Plot(name, title, caption, ("setup", "family", _SOURCE, "circuit size", "stages"))
    panels = [(key, setups) for key, group in groups.items() for setups in styles.split_into_panels(group)]
    solving_first = sorted(panels, key=lambda panel: panel[0][2] != "solve")
    for (family, layout, task), setups in plot.limit_panels(solving_first):
        panel = plot.add_panel(f"{family}, {layout}" if task == "solve" else f"{family}, {layout}, task {task}")
        for setup in setups:
            _draw_series(panel, groups[family, layout, task][setup], styles[setup], len(setups) + 1)
        if task == "solve" and family in sources:
            _draw_series(panel, sources[family], figures.BASELINE, len(setups) + 1)
        panel.label_axes("cells" if layout == GRID else "circuit size", f"seconds, {span}", log="xy")
    return plot


def _draw_series(panel: Panel, series: TimeSeries, style: Style, num_series: int) -> None:
    points, label = sample_points(series.times, num_series), wrap_label(series.setup)
    coordinates = points["size"], points["seconds"], points["subject"]
    if series.is_related:
        panel.scatter(*coordinates, **style | {"markersize": 2, "alpha": 0.3})
        points = _binned_medians(series.times)
        panel.axes.plot(points["size"], points["seconds"], label=label, **style)
    else:
        panel.scatter(*coordinates, label=label, **style)
    bounds = points[points["censored"] >= 0.5]
    panel.axes.plot(bounds["size"], bounds["seconds"], "^", color=style["color"], mfc="white", markersize=8)


def _binned_medians(times: pd.DataFrame) -> pd.DataFrame:
    size = times["size"]
    bins = size if size.nunique() <= _MAX_BINS else pd.cut(np.log(size), _MAX_BINS, labels=False)
    return times.groupby(bins).agg({"size": "median", "seconds": "median", "censored": "mean"})


# Growth fits: does time grow as a power of the size, or exponentially?


def fit_growth(series: list[TimeSeries]) -> list[dict[str, object]]:
    """Return a row of the growth table for each series that can be fitted. Unrelated files are not fitted."""
    rows: list[dict[str, object]] = []
    for one in (one for one in series if one.is_related):
        # Each instance gives one point, because its repetitions are not independent.
        times = one.times.groupby("subject").agg({"size": "first", "seconds": "median", "censored": "mean"})
        size, log_time = times["size"].to_numpy(), np.log(times["seconds"].to_numpy())
        censored = times["censored"].to_numpy() >= 0.5
        power, exponential = censored_fit(np.log(size), log_time, censored), censored_fit(size, log_time, censored)
        if power and exponential:
            aic_gap = 2 * (power.log_likelihood - exponential.log_likelihood)
            rows.append(
                {"family": one.family, "setup": one.setup, "layout": one.layout, "time of": str(one.span)}
                | {"instances": len(size), "timeouts": censored.sum()}
                | {"b": power.slope, "b low": power.low, "b high": power.high}
                | {"r": exponential.slope, "r low": exponential.low, "r high": exponential.high}
                | {"better": _better_model(aic_gap, times["seconds"].max()), "AIC gap": abs(aic_gap)}
            )
    return rows


def _better_model(aic_gap: float, longest_s: float) -> str:
    """`aic_gap` is positive if the power law fits better."""
    if longest_s < _MIN_FITTED_S:
        return "too quick to tell"
    return "undecided" if abs(aic_gap) < _DECISIVE_AIC_GAP else "power law" if aic_gap > 0 else "exponential"


def growth_table(rows: list[dict[str, object]]) -> Table | Absent:
    if not rows:
        return Absent("Growth fits", f"no family has {MIN_UNCENSORED} solved instances over three sizes or more")
    caption = (
        "Maximum-likelihood fits of a power law and of an exponential, with log-normal errors. A trial that ran out"
        " of time or memory is counted under timeouts, as a time of at least the time limit."
        " The whole trial includes reading and presolving the board, which can hide the"
        " search, so for the growth of the search read the solve stage. A fit describes the sizes that were run, and no"
        f" others; no model is preferred if all times are under {_MIN_FITTED_S} s."
    )
    frame = pd.DataFrame(rows).sort_values(["family", "time of", "setup", "layout"])
    return Table("growth", "Growth fits", caption, frame, ("family", "setup", "b", "r", "AIC gap", "stages"), keys=4)


# Decomposition width


def width_plot(data: Data) -> Plot | Absent:
    title, trials = "Decomposition width against size", data.trials
    if trials["width"].isna().all():
        return Absent(title, "no trial used backend=decomposition")
    instance_columns = {name: data.of_instance(name) for name in ("area", "family", "is_related")}
    rows = trials[["width", "setup", "layout"]].assign(**instance_columns).dropna(subset="width")
    if rows["area"].nunique() < 3:
        return Absent(title, "backend=decomposition ran on boards of fewer than three sizes")
    caption = (
        "The median and range of the width that the least-degree heuristic finds, an upper bound on the treewidth."
        " On these axes, logarithmic growth is a straight line."
    )
    plot = Plot("width", title, caption, ("width", "setup", "family"))
    family_groups = figures.split_into_panels(sorted(rows["family"].unique()))
    panels = [
        (f"{setup}, {layout}", part, families)
        for (setup, layout), part in rows.groupby(["setup", "layout"], observed=True)
        for families in family_groups
        if part["family"].isin(families).any()
    ]
    for heading, part, families in plot.limit_panels(panels):
        panel = plot.add_panel(heading)
        for number, family in enumerate(families):
            if len(own := part[part["family"].isin([family])]):
                widths = own.groupby("area")["width"].agg(["median", "min", "max"]).astype(float)
                cells, style = to_floats(widths.index.to_series()), figures.series_style(number)
                line = "-" if own["is_related"].all() else ""
                panel.axes.plot(cells, widths["median"], label=wrap_label(family), linestyle=line, **style)
                if line:
                    panel.axes.fill_between(cells, widths["min"], widths["max"], color=style["color"], alpha=0.15, lw=0)
        panel.axes.set_ylim(0, None)
        panel.label_axes("cells", "width", log="x")
    return plot


# Time by stage


def stages_table(data: Data) -> Table | Absent:
    if not data.is_solved.any():
        return Absent("Time by stage", "no trial finished")
    headings = {f"{stage}_wall_s": stage for stage in STAGES} | {"wall_s": "whole trial"}
    keys = [data.trials.loc[data.is_solved, key] for key in ("setup", "task", "layout")]
    means = {
        heading: data.trials.loc[data.is_solved, column].fillna(0).groupby(keys, observed=True).mean()
        for column, heading in headings.items()
    }
    caption, terms = "Mean wall seconds of the trials that were solved.", ("setup", "task", "stages")
    return Table("stages", "Time by stage", caption, pd.DataFrame(means).reset_index(), terms, keys=3)


def stages_plot(table: Table | Absent) -> Plot | Absent:
    """Draw the `stages_table` as stacked bars."""
    title = "Share of each stage"
    if isinstance(table, Absent):
        return Absent(title, table.why)
    plot = Plot("stage_shares", title, "The rest of a bar is time between the stages.", ("setup", "stages"))
    panels = [
        (layout, rows.iloc[start : start + _BARS_PER_PANEL])
        for layout, rows in table.frame.groupby("layout", observed=True)
        for start in range(0, len(rows), _BARS_PER_PANEL)
    ]
    for layout, rows in plot.limit_panels(panels):
        panel, left = plot.add_panel(layout), np.zeros(len(rows))
        for stage, colour in zip(STAGES, _STAGE_COLOURS, strict=True):
            share = 100 * rows[stage] / rows["whole trial"]
            panel.axes.barh(range(len(rows)), share, height=0.4, left=left, label=stage, color=colour)
            left = left + share
        for y, setup in enumerate(rows["setup"]):
            panel.axes.text(1, y - 0.24, wrap_label(setup).partition("\n")[0], fontsize=8.5, va="bottom")
        panel.label_axes("per cent of the mean trial", "")
        panel.axes.set(xlim=(0, 100), ylim=(_BARS_PER_PANEL - 0.6, -0.8), yticks=[])
    return plot


def frontier_table(data: Data) -> Table | Absent:
    title, trials, instances = "Frontier", data.trials, data.instances
    absent = Absent(title, "no setup ran on two sizes of a family")
    size = data.of_instance("size_value").fillna(data.of_instance("size").astype(float))
    if size.nunique() <= 1:
        return absent
    unit = instances["circuit_size"].notna().map({True: "gates", False: "cells"})
    unit = instances["size_options"].where(instances["size_value"].notna()).fillna(unit.astype("string"))
    keys = {
        "family": data.of_instance("family"),
        "layout": trials["layout"],
        "setup": trials["setup"],
        "size is": unit.astype("category").array.take(trials["instance"].to_numpy(), allow_fill=True),
    }
    is_skipped = trials["termination"].isin([Termination.SKIPPED])
    frame = pd.DataFrame(keys | {"size": size, "solved": data.is_solved, "skipped": is_skipped})
    shares = frame.groupby([*keys, "size"], observed=True).mean().reset_index("size")
    rows = [(*key, *_frontier(sizes)) for key, sizes in shares.groupby(list(keys), observed=True) if len(sizes) > 1]
    if not rows:
        return absent
    columns = ["all solved up to", "largest solved", "largest tried", "skipped from"]
    table = pd.DataFrame(rows, columns=[*keys, *columns])
    table[columns] = table[columns].astype(float).convert_dtypes()
    caption = (
        "The largest size at which a setup solved every trial of that and all smaller sizes, and the largest at which"
        " it solved"
    )
    return Table("frontier", title, caption, table, ("family", "layout", "setup", "skipped"), keys=3)


def _frontier(shares: pd.DataFrame) -> tuple[float, float, float, float]:
    """Compute the table's four sizes from the shares of trials solved and skipped at each size, in ascending order."""
    size, solved, skipped = (shares[name] for name in ("size", "solved", "skipped"))
    return size[(solved == 1).cummin()].max(), size[solved > 0].max(), size[skipped < 1].max(), size[skipped > 0].min()
