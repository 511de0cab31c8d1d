"""Sections on how a trial's cost grows with the size that the study swept: plots, fits, the frontier and the width.

Wall time is shown together with the time of the solver's search alone, because the two can grow differently. Building
and presolving a board take polynomial time, which can hide an exponential search at every size that was run.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import CENSORED_ENDINGS, GRID, Data
from pipeline.analysis.measures import SEARCH_TIME, WALL_TIME, Measure
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import Panel, Plot, SetupStyles, Style, sample_points
from pipeline.analysis.render.tables import Table
from pipeline.analysis.stats import MIN_UNCENSORED, SlopeFit, censored_fit
from pipeline.core.errors import Termination

SOURCE = "source circuit"
POWER_LAW, EXPONENTIAL = "power law", "exponential"
MIN_SIZES = 3

_SERIES_KEYS = ["family", "layout", "task", "setup"]
_MAX_BINS, _MAX_TICKS = 16, 7
_DECISIVE_AIC_GAP = 4
_MIN_FITTED_S = 0.02
_UNDECIDED, _TOO_QUICK = "undecided", "too quick to tell"
_ZERO_AS_ONE = " A count of 0 is taken as 1, which has a logarithm."


def _instance_columns(data: Data) -> pd.DataFrame:
    return data.instances[["subject", "is_listed", "family", "is_related"]].join(data.sizes)


def _by_trial(data: Data, instances: pd.DataFrame) -> pd.DataFrame:
    return instances.reindex(data.trials["instance"].to_numpy()).set_axis(data.trials.index)


# The measure against size


class Series(NamedTuple):
    """One measure of one setup on one family and layout. `is_related` is false for the user's unrelated files.

    `points` has the columns subject, is_listed, x, y and censored, and trial except for the source circuit. `x` is a
    value of `option`. A censored trial hit a limit, so its `y` is only a lower bound.
    """

    family: str
    layout: str
    task: str
    setup: str
    measure: Measure
    option: str
    is_related: bool
    points: pd.DataFrame


def plotted_measures(data: Data) -> list[Measure]:
    return [WALL_TIME, SEARCH_TIME] if data.measure == WALL_TIME else [data.measure]


def size_series(data: Data, measure: Measure) -> Iterator[Series]:
    """Yield each series that has three sizes or more. Skips, refusals, crashes and wrong answers are left out.

    A trial that ran out of memory counts as a timeout. It is among the hardest of its size, so leaving it out would
    bias that size downwards. For the same reason, a series ends before the first size at which a limit leaves no lower
    bound, as it does not for a count.
    """
    if not len(data.trials) or data.sizes["size"].nunique() < MIN_SIZES:
        return
    instances = _instance_columns(data).rename(columns={"size": "x"})
    for frame in (_trial_points(data, measure, instances), _source_points(data, measure, instances)):
        for (family, layout, task, setup), points in frame.groupby(_SERIES_KEYS, observed=True):
            is_related = bool(points["is_related"].all())
            first_unknown = points["x"][np.isinf(points["y"])].min() if is_related else np.nan
            points = points[np.isfinite(points["y"]) & (points["x"] > 0) & ~(points["x"] >= first_unknown)]
            points = points.assign(y=points["y"].clip(lower=measure.resolution))
            if points["x"].nunique() >= MIN_SIZES:
                option, kept = points["option"].iloc[0], points.drop(columns=[*_SERIES_KEYS, "option", "is_related"])
                yield Series(family, layout, task, setup, measure, option, is_related, kept)


def _trial_points(data: Data, measure: Measure, instances: pd.DataFrame) -> pd.DataFrame:
    trials, y, censored = data.trials, data.observed(measure), data.is_censored
    points = trials[["layout", "task", "setup"]].join(_by_trial(data, instances))
    points["is_listed"] = points["is_listed"].astype(bool) & data.is_listed
    return points.assign(y=y, censored=censored, trial=trials.index)[(trials["instance"] >= 0) & ~data.lacks_measure]


def _source_points(data: Data, measure: Measure, instances: pd.DataFrame) -> pd.DataFrame:
    ending = data.instances["source_termination"]
    limit = data.instances["timeout_s"] if measure in (WALL_TIME, SEARCH_TIME) else np.inf
    censored = ending.isin(CENSORED_ENDINGS)
    values = data.instances.get(f"source_{measure.column}")
    y = np.nan if values is None else values.where(ending.isin([Termination.FINISHED])).mask(censored, limit)
    points = instances.assign(layout="", task="solve", setup=SOURCE, y=y, censored=censored)
    return points[ending.notna()].drop_duplicates("subject")


def scaling_plot(name: str, series: list[Series], styles: SetupStyles) -> Plot | None:
    """Plot the series of one measure."""
    sources = {one.family: one for one in series if one.setup == SOURCE}
    groups: dict[tuple[str, str, str], dict[str, Series]] = defaultdict(dict)
    for one in series:
        if one.setup != SOURCE:
            groups[one.family, one.layout, one.task][one.setup] = one
    if not groups:
        return None
    measure, options = series[0].measure, {one.option for one in series}
    caption = "Each small point is a trial, and lines join the medians."
    if not all(one.is_related for one in series):
        caption += " Unrelated files are not joined."
    if not measure.unit:
        caption += _ZERO_AS_ONE
    if sources:
        caption += " The source circuit is solved directly, with no board."
    if any(one.points["censored"].any() for one in series):
        caption += " A hollow triangle is only a lower bound, because trials ran out of time or memory."
    title = f"{measure.noun[0].upper()}{measure.noun[1:]} against {options.pop() if len(options) == 1 else 'size'}"
    plot = Plot(name, title, caption)
    panels = [(key, setups) for key, group in groups.items() for setups in styles.split_into_panels(group)]
    solving_first = sorted(panels, key=lambda panel: panel[0][2] != "solve")
    for (family, layout, task), setups in plot.limit_panels(solving_first):
        heading = [family, *[f"{layout} layout"] * (layout != GRID), *[f"task {task}"] * (task != "solve")]
        panel, group = plot.add_panel(", ".join(heading)), groups[family, layout, task]
        if task == "solve" and layout != GRID and family in sources:  # first, so that it hides no setup's marks
            _draw_series(panel, sources[family], figures.BASELINE, len(setups) + 1)
        for setup in setups:
            _draw_series(panel, group[setup], styles[setup], len(setups) + 1)
        panel.label_axes(group[setups[0]].option, measure.with_unit(measure.noun), log="xy")
        sizes = np.unique(np.concatenate([group[setup].points["x"] for setup in setups]))
        if np.diff(np.log(sizes)).min() > np.ptp(np.log(sizes)) / _MAX_TICKS:  # their labels have room
            panel.axes.set_xticks(sizes)
    return plot


def _draw_series(panel: Panel, series: Series, style: Style, num_series: int) -> None:
    points = sample_points(series.points, num_series)
    if not series.is_related:
        panel.scatter(points.assign(is_lower_bound=points["censored"]), series.setup, style)
        return
    panel.scatter(points, series.setup, style | {"markersize": 2, "alpha": 0.3}, in_legend=False)
    x = series.points["x"]
    bins = x if x.nunique() <= _MAX_BINS else pd.cut(np.log(x), _MAX_BINS, labels=False)
    points = series.points.assign(most=series.points["y"].mask(series.points["censored"], np.inf))
    medians = points.groupby(bins.to_numpy())[["x", "y", "most"]].median()
    panel.line(medians.assign(is_lower_bound=medians["y"] < medians["most"]), series.setup, style)


# Growth fits: does the measure grow as a power of the size, or exponentially?


class Growth(NamedTuple):
    """Both models, fitted to one series. `aic_gap` is positive if the power law fits better."""

    series: Series
    instances: int
    timeouts: int
    power: SlopeFit
    exponential: SlopeFit
    aic_gap: float

    @property
    def better(self) -> str:
        if self.series.measure.is_time and self.series.points["y"].max() < _MIN_FITTED_S:
            return _TOO_QUICK
        return _UNDECIDED if abs(self.aic_gap) < _DECISIVE_AIC_GAP else POWER_LAW if self.aic_gap > 0 else EXPONENTIAL


def fit_growth(series: list[Series]) -> Iterator[Growth]:
    """Fit each series that has enough solved instances. Unrelated files are not fitted."""
    for one in (one for one in series if one.is_related):
        # Each instance gives one point, because its solver seeds and repetitions are not independent.
        points = one.points.groupby("subject").agg({"x": "first", "y": "median", "censored": "mean"})
        size, log_y, censored = (
            points["x"].to_numpy(),
            np.log(points["y"].to_numpy()),
            points["censored"].to_numpy() >= 0.5,
        )
        power, exponential = censored_fit(np.log(size), log_y, censored), censored_fit(size, log_y, censored)
        if power and exponential:
            aic_gap = 2 * (power.log_likelihood - exponential.log_likelihood)
            yield Growth(one, len(size), int(censored.sum()), power, exponential, aic_gap)


def growth_table(fits: list[Growth]) -> Table | None:
    if not fits:
        return None
    rows = [
        {"family": one.family, "setup": one.setup, "layout": one.layout, "measure": one.measure.noun, "x": one.option}
        | {"instances": fit.instances, "timeouts": fit.timeouts}
        | dict(zip(("b", "b low", "b high"), fit.power, strict=False))
        | dict(zip(("r", "r low", "r high"), fit.exponential, strict=False))
        | {"better": fit.better, "AIC gap": abs(fit.aic_gap)}
        for fit in fits
        for one in [fit.series]
    ]
    caption = (
        "Maximum-likelihood fits of a power law `a * x^b` and of an exponential `a * exp(r * x)`, with log-normal"
        " errors. A trial that ran out of time or memory gives only a lower bound. A fit describes only the sizes that"
        f" were run, and needs {MIN_UNCENSORED} solved instances."
    )
    if any(fit.better == _UNDECIDED for fit in fits):
        caption += f" The better model is {_UNDECIDED} if the two differ in AIC by less than {_DECISIVE_AIC_GAP}."
    if any(fit.better == _TOO_QUICK for fit in fits):
        caption += f" A series is {_TOO_QUICK} if all its times are under {_MIN_FITTED_S} s, where overheads dominate."
    if any(fit.series.measure.column not in ("wall_s", "cpu_s") for fit in fits):
        caption += " A trial that needed no search has no search time or count, and is left out of that fit."
    if not all(fit.series.measure.unit for fit in fits):
        caption += _ZERO_AS_ONE
    frame = pd.DataFrame(rows).sort_values(
        ["family", "measure", "layout", "setup"], ascending=[True, False, False, True]
    )
    group = "{measure} against {x}: {family}, {layout}"
    table = Table("growth", "Growth fits", caption, frame, group=group, optional=["timeouts"])
    return table.with_paper_columns(
        {name: name for name in ("setup", "b", "b low", "b high", "r", "r low", "r high", "better")}
    )


# How far each setup got


def frontier_table(data: Data) -> Table | None:
    trials = data.trials
    if data.sizes["size"].nunique() <= 1:
        return None
    instances = _by_trial(data, _instance_columns(data)[["family", "option", "size"]])
    frame = instances.rename(columns={"option": "size is"}).join(trials[["layout", "setup"]])
    frame = frame.assign(solved=data.is_solved, skipped=trials["termination"].isin([Termination.SKIPPED]))
    keys = ["family", "layout", "setup", "size is"]
    shares = frame.groupby([*keys, "size"], observed=True).mean().reset_index("size")
    rows = [(*key, *_frontier(sizes)) for key, sizes in shares.groupby(keys, observed=True) if len(sizes) > 1]
    if not rows:
        return None
    columns = ["all solved up to", "largest solved", "largest tried", "skipped from"]
    table = pd.DataFrame(rows, columns=[*keys, *columns])
    table[columns] = table[columns].astype(float).convert_dtypes()
    caption = (
        "The largest size at which a setup solved every trial of that and all smaller sizes, and the largest at which"
        " it solved any."
    )
    return Table("frontier", "Largest sizes solved", caption, table, group="{size is} of {family}, {layout}")


def _frontier(shares: pd.DataFrame) -> tuple[float, float, float, float]:
    """Compute the table's four sizes from the shares of trials solved and skipped at each size, in ascending order."""
    size, solved, skipped = (shares[name] for name in ("size", "solved", "skipped"))
    return size[(solved == 1).cummin()].max(), size[solved > 0].max(), size[skipped < 1].max(), size[skipped > 0].min()


# Decomposition width


def width_plot(data: Data) -> Plot | None:
    trials = data.trials
    if trials["width"].isna().all():
        return None
    rows = trials[["width", "setup", "layout"]].join(_by_trial(data, _instance_columns(data))).dropna(subset="width")
    if rows["size"].nunique() < MIN_SIZES:
        return None
    caption = (
        "The median and range of the width that the least-degree heuristic finds, an upper bound on the treewidth."
        " On these axes, logarithmic growth is a straight line."
    )
    plot = Plot("width", "Decomposition width against size", caption)
    panels = [
        (f"{setup}, {layout}", option, families)
        for (setup, layout, option), part in rows.groupby(["setup", "layout", "option"], observed=True)
        for families in figures.split_into_panels(list(part.groupby("family", observed=True)))
    ]
    for heading, option, families in plot.limit_panels(panels):
        panel = plot.add_panel(heading)
        for number, (family, own) in enumerate(families):
            widths = own.groupby("size")["width"].agg(y="median", low="min", high="max").reset_index(names="x")
            (panel.line if own["is_related"].all() else panel.scatter)(widths, family, figures.series_style(number))
        panel.axes.set_ylim(0, None)
        panel.label_axes(option, "width", log="x")
    return plot
