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
from scipy import special

from pipeline.analysis.data import GRID, STAGE_COLUMNS, Data, asked, labelled, named
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import Panel, Plot, floats, thinned, wrapped
from pipeline.analysis.render.tables import Absent, Table
from pipeline.core.arrays import Bools, Floats
from pipeline.core.outcomes import Answer, Termination
from pipeline.records.rows import STAGES, parse_options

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


def scaling_plot(series: list[Series], span: Span, look_of: figures.SetupLooks) -> Plot | Absent:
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
            _draw(panel, sources[family], figures.BASELINE, len(setups) + 1)
        panel.label("cells" if layout == GRID else "circuit size", f"seconds, {span}", log="xy")
    return figure


def _draw(panel: Panel, series: Series, look: figures.Look, parts: int) -> None:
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


# Does time grow as a power of size, or exponentially? Timeouts are evidence, not missing data.


_MIN_FINISHED = 6
_DECISIVE_AIC = 4
_MIN_JUDGED_S = 0.02


class Fit(NamedTuple):
    slope: float
    low: float
    high: float
    log_likelihood: float


def censored_fit(x: Floats, y: Floats, censored: Bools) -> Fit | None:
    """The most likely line with normal errors, where a censored y is only a lower bound, and a 95% Wald interval.

    With the coefficients divided by sigma, and 1 / sigma as the last parameter, the likelihood is concave, so
    Newton's method finds its maximum. None if the data cannot fix a slope.
    """
    exact = ~censored
    if exact.sum() < _MIN_FINISHED or not np.ptp(x[exact]):
        return None
    design = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std(), y.mean() - y])
    seen, bounded, count = design[exact], design[censored], exact.sum()
    gram = seen.T @ seen

    def likelihood(theta: Floats) -> float:
        if theta[2] <= 0:
            return -np.inf
        return count * np.log(theta[2]) - theta @ gram @ theta / 2 + special.log_ndtr(bounded @ theta).sum()

    theta = np.array([0.0, 0.0, 1.0])
    for _ in range(100):
        z = bounded @ theta
        hazard = np.exp(-z * z / 2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi)
        gradient = bounded.T @ hazard - gram @ theta + [0, 0, count / theta[2]]
        information = gram + (bounded.T * hazard * (hazard + z)) @ bounded + np.diag([0, 0, count / theta[2] ** 2])
        covariance = np.linalg.pinv(information)
        step = covariance @ gradient
        if gradient @ step < 1e-9:
            slope, sensitivity = theta[1] / theta[2], np.array([0, 1, -theta[1] / theta[2]]) / theta[2]
            # The estimate of sigma is biased low, which Student's t and the degrees of freedom make up for.
            error = np.sqrt(max(0, sensitivity @ covariance @ sensitivity) * count / (count - 2))
            half = special.stdtrit(count - 2, 0.975) * error
            return Fit(slope / x.std(), (slope - half) / x.std(), (slope + half) / x.std(), likelihood(theta))
        while likelihood(theta + step) < likelihood(theta) and np.abs(step).max() > 1e-12:
            step /= 2
        theta = theta + step
    return None


def rows_of(series: list[Series]) -> list[dict[str, object]]:
    """A line of the table for each family's series that can be fitted. Unrelated files follow no law of growth."""
    rows: list[dict[str, object]] = []
    for one in (one for one in series if one.is_related):
        # Repetitions of one instance are not independent evidence.
        times = one.times.groupby("subject").agg({"size": "first", "seconds": "median", "censored": "mean"})
        size, y, censored = (
            times["size"].to_numpy(),
            np.log(times["seconds"].to_numpy()),
            times["censored"].to_numpy() >= 0.5,
        )
        power, exponential = censored_fit(np.log(size), y, censored), censored_fit(size, y, censored)
        if power and exponential:
            lead = 2 * (power.log_likelihood - exponential.log_likelihood)
            rows.append(
                {"family": one.family, "setup": one.setup, "layout": one.layout, "time of": str(one.span)}
                | {"instances": len(y), "timeouts": censored.sum()}
                | dict(
                    zip(("b", "b low", "b high", "r", "r low", "r high"), (*power[:3], *exponential[:3]), strict=True)
                )
                | {"better": _verdict(lead, times["seconds"].max()), "AIC gap": abs(lead)}
            )
    return rows


def _verdict(lead: float, longest_s: float) -> str:
    """`lead` is the power law's."""
    if longest_s < _MIN_JUDGED_S:
        return "too quick to tell"
    return "undecided" if abs(lead) < _DECISIVE_AIC else "power law" if lead > 0 else "exponential"


def growth_table(rows: list[dict[str, object]]) -> Table | Absent:
    if not rows:
        return Absent("Growth fits", f"no family has {_MIN_FINISHED} solved instances over three sizes or more")
    caption = (
        "Maximum-likelihood fits of a power law and of an exponential, with log-normal errors. A trial that ran out"
        " of time or memory is counted under timeouts, as a time of at least the time limit."
        " The whole trial includes reading and presolving the board, which can hide the"
        " search, so for the growth of the search read the solve stage. A fit describes the sizes that were run, and no"
        f" others; none is named if all took under {_MIN_JUDGED_S} s."
    )
    frame = pd.DataFrame(rows).sort_values(["family", "time of", "setup", "layout"])
    return Table("growth", "Growth fits", caption, frame, ("family", "setup", "b", "r", "AIC gap", "stages"), keys=4)


# Decomposition width against the number of cells.


def width_plot(data: Data) -> Plot | Absent:
    title, trials = "Decomposition width against size", data.trials
    if trials["width"].isna().all():
        return Absent(title, "no trial used backend=decomposition")
    of_instance = {name: data.of_instance(name) for name in ("area", "family", "is_related")}
    rows = trials[["width", "setup", "layout"]].assign(**of_instance)
    rows = rows[rows["width"].notna()]
    if rows["area"].nunique() < 3:
        return Absent(title, "the decomposition met boards of fewer than three sizes")
    caption = (
        "The median and range of the width that the least-degree heuristic finds, an upper bound on the treewidth."
        " On these axes, logarithmic growth is a straight line."
    )
    figure = Plot("width", title, caption, ("width", "setup", "family"))
    groups = list(figures.in_panels(sorted(rows["family"].unique())))
    panels = [
        (f"{setup}, {layout}", part, families)
        for (setup, layout), part in rows.groupby(["setup", "layout"], observed=True)
        for families in groups
        if part["family"].isin(families).any()
    ]
    for heading, part, families in figure.first(panels):
        panel = figure.panel(heading)
        for number, family in enumerate(families):
            if len(own := part[part["family"].isin([family])]):
                widths = own.groupby("area")["width"].agg(["median", "min", "max"]).astype(float)
                cells, look = floats(widths.index.to_series()), figures.series_style(number)
                line = "-" if own["is_related"].all() else ""
                panel.axes.plot(cells, widths["median"], label=wrapped(family), linestyle=line, **look)
                if line:
                    panel.axes.fill_between(cells, widths["min"], widths["max"], color=look["color"], alpha=0.15, lw=0)
        panel.axes.set_ylim(0, None)
        panel.label("cells", "width", log="x")
    return figure


# Where the time of a trial goes.


_BARS_PER_PANEL = 7
_SHADES = ("#D9D9D9", "#A6A6A6", "#DDCC77", "#999933", "#332288", "#AA9FD8", "#4D4D4D")  # none is a setup's colour
_NEEDS = "no trial finished"


def stages_table(data: Data) -> Table | Absent:
    trials = data.trials
    if not data.is_solved.any():
        return Absent("Time by stage", _NEEDS)
    keys = [trials.loc[data.is_solved, key] for key in ("setup", "task", "layout")]
    columns = {name.removesuffix("_wall_s"): name for name in STAGE_COLUMNS} | {"whole trial": "wall_s"}
    frame = pd.DataFrame(
        {
            label: trials.loc[data.is_solved, name].fillna(0).groupby(keys, observed=True).mean()
            for label, name in columns.items()
        }
    )
    caption = "Mean wall seconds of the trials that were solved."
    return Table("stages", "Time by stage", caption, frame.reset_index(), ("setup", "task", "stages"), keys=3)


def stages_plot(table: Table | Absent) -> Plot | Absent:
    title = "Share of each stage"
    if isinstance(table, Absent):
        return Absent(title, _NEEDS)
    figure = Plot("stage_shares", title, "The rest of a bar is time between the stages.", ("setup", "stages"))
    panels = [
        (layout, rows.iloc[start : start + _BARS_PER_PANEL])
        for layout, rows in table.frame.groupby("layout", observed=True)
        for start in range(0, len(rows), _BARS_PER_PANEL)
    ]
    for layout, rows in figure.first(panels):
        panel, places, left = figure.panel(layout), range(len(rows)), 0 * rows["whole trial"]
        for stage, shade in zip(STAGES, _SHADES, strict=True):
            share = 100 * rows[stage] / rows["whole trial"]
            panel.axes.barh(places, share, height=0.4, left=left, label=stage, color=shade)
            left = left + share
        for place, setup in zip(places, rows["setup"], strict=True):
            panel.axes.text(1, place - 0.24, wrapped(setup).partition("\n")[0], fontsize=8.5, va="bottom")
        panel.label("per cent of the mean trial", "")
        panel.axes.set(xlim=(0, 100), ylim=(_BARS_PER_PANEL - 0.6, -0.8), yticks=[])
    return figure


# The phase transition: how answers and times change with the clause ratio or the mine density.


_AXES = {"ratio": "clauses per variable", "density": "mine density"}


def phase_plot(data: Data, option: str) -> Plot | Absent:
    instances, trials = data.instances, data.trials
    column, title = f"param_{option}", f"Phase transition over {_AXES[option]}"
    absent = Absent(title, f"no generator's {option} takes three values or more")
    if column not in instances or instances[column].nunique() < 3:
        return absent
    solves = trials.loc[
        trials["task"].isin(["solve"]) & (trials["instance"] >= 0),
        ["instance", "setup", "answer", "is_wrong", "wall_s", "timeout_s"],
    ]
    answered = solves[(solves["answer"] != Answer.UNKNOWN) & ~solves["is_wrong"]]
    said = answered["answer"].isin([Answer.CONSISTENT]).groupby(answered["instance"]).max().astype(float)
    expected = instances["expected"].map({Answer.CONSISTENT: 1.0, Answer.INCONSISTENT: 0.0}).astype(float)
    # The quickest setup overall stands for the time. If its failures were left out, it could be quickest by failing.
    timed = solves.assign(wall_s=solves["wall_s"].where(data.is_solved, solves["timeout_s"]))
    setup = timed.groupby("setup", observed=True)["wall_s"].mean().idxmin() if len(timed) else None
    timed = timed[timed["setup"].isin([setup])]
    frame = pd.DataFrame(
        {
            "x": pd.to_numeric(instances[column], errors="coerce"),
            "curve": _curves(instances, option),
            "consistent": expected.fillna(said),
            "seconds": timed.groupby("instance")["wall_s"].median(),
        }
    )
    curves = [(name, part) for name, part in frame.groupby("curve") if part["x"].nunique() >= 3]
    if not curves:
        return absent
    caption = (
        "The share is of the instances whose answer is known. Times are those of the quickest setup, and a trial that"
        " was not solved counts at the time limit."
    )
    figure = Plot(f"phase_{option}", title, caption, ("consistent", "setup"))
    measures = {"consistent": "share that is consistent"} | ({"seconds": "median seconds"} if setup else {})
    for chosen, measure in figure.first(
        [(some, measure) for some in figures.in_panels(curves) for measure in measures]
    ):
        panel = figure.panel(str(setup) if measure == "seconds" else "")
        for number, (name, part) in enumerate(chosen):
            points = part.groupby("x")[measure].agg("median" if measure == "seconds" else "mean")
            panel.axes.plot(points.index, floats(points), label=wrapped(name), **figures.series_style(number))
        if measure == "consistent":
            panel.axes.set_ylim(-0.03, 1.03)
        has_times = measure == "seconds" and any(part[measure].notna().any() for _, part in chosen)
        panel.label(_AXES[option], measures[measure], log="y" if has_times else "")
    return figure


def _curves(instances: pd.DataFrame, option: str) -> pd.Series:
    """A label for each set of instances that differ only in this option."""

    def labels(rows: list[dict[str, str]]) -> list[str]:
        options = [
            (row["generator"], parse_options(row["parameters"]) | {option: None, "layout": row["layout"]} | asked(row))
            for row in rows
        ]
        return named(options)

    return pd.Series(labelled(instances, ["generator", "parameters", "layout", "outputs"], labels))
