"""Sections on what makes a trial slow: its size, its width, its stages, and the clause ratio or mine density.

Time against size is shown for the whole trial and for the solver's search alone, because the two can grow differently.
Building and presolving a board take polynomial time, which can hide an exponential search at every size that was run.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import GRID, Data, label_rows, outputs_option
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import Panel, Plot, SetupStyles, Style, sample_points, to_floats, wrap_label
from pipeline.analysis.render.tables import Absent, Table
from pipeline.core.arrays import Bools, Floats
from pipeline.core.errors import Answer, Termination
from pipeline.core.proportions import Proportion
from pipeline.generators import GAMES
from pipeline.records.rows import STAGES, label_variants, parse_options

_SOURCE = "source circuit"
_CENSORED_ENDINGS = Termination.TIMEOUT, Termination.MEMORY
_POINT_COLUMNS = ["subject", "is_listed", "size", "seconds", "censored"]
_INSTANCE_COLUMNS = ["subject", "is_listed", "size", "family", "is_related"]
_BEFORE_THE_SEARCH = [f"{stage}_wall_s" for stage in ("extract", "presolve", "encode", "load")]
_MAX_BINS = 16
_MIN_UNCENSORED = 6
_DECISIVE_AIC_GAP = 4
_MIN_FITTED_S = 0.02
_BARS_PER_PANEL = 7
_STAGE_COLOURS = ("#D9D9D9", "#A6A6A6", "#DDCC77", "#999933", "#332288", "#AA9FD8", "#4D4D4D")  # none is a setup's
_PHASE_AXES = {"ratio": "clauses per variable", "density": "mine density"}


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


class SlopeFit(NamedTuple):
    """A fitted slope, with its 95% interval from `low` to `high`."""

    slope: float
    low: float
    high: float
    log_likelihood: float


def censored_fit(x: Floats, y: Floats, censored: Bools) -> SlopeFit | None:
    """Fit a line with normal errors by maximum likelihood, where a censored y is only a lower bound (Tobit regression).

    The parameters are the intercept and the slope, each divided by sigma, and 1 / sigma. In those the log-likelihood
    is concave, so Newton's method finds its maximum. The interval is a Wald interval. Return None if the data do not
    determine a slope.
    """
    from scipy import special  # slow to import, and a run without figures never gets here

    exact = ~censored
    if exact.sum() < _MIN_UNCENSORED or not np.ptp(x[exact]):
        return None
    design = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std(), y.mean() - y])
    observed, bounded, count = design[exact], design[censored], exact.sum()
    gram = observed.T @ observed

    def log_likelihood(theta: Floats) -> float:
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
            # The estimate of sigma is biased low. Student's t and the degrees of freedom correct for that.
            error = np.sqrt(max(0, sensitivity @ covariance @ sensitivity) * count / (count - 2))
            half = special.stdtrit(count - 2, 0.975) * error
            return SlopeFit(slope / x.std(), (slope - half) / x.std(), (slope + half) / x.std(), log_likelihood(theta))
        while log_likelihood(theta + step) < log_likelihood(theta) and np.abs(step).max() > 1e-12:
            step /= 2
        theta = theta + step
    return None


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
        return Absent("Growth fits", f"no family has {_MIN_UNCENSORED} solved instances over three sizes or more")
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


# The phase transition


def consistency_table(data: Data) -> Iterator[Table]:
    """Yield the share of consistent boards for each combination of options, if a run sampled it to a precision."""
    if not any(run["config"].get("precision") for run in data.runs):
        return
    instances = data.instances
    expected = instances["expected"].map({Answer.CONSISTENT: 1.0, Answer.INCONSISTENT: 0.0}).astype(float)
    answers = expected.fillna(data.board_answers.astype(float))
    points = instances[["layout", "outputs"]].assign(name=instances["name"].str.replace(r" #\d+$", "", regex=True))
    rows = []
    for keys, own in answers.dropna().groupby([points[key] for key in ("name", "layout", "outputs")], dropna=False):
        share = Proportion.of_successes(own.sum(), len(own))
        rows.append((*keys, share.size, *(100 * value for value in (share.mean, *share.interval))))
    frame = pd.DataFrame(rows, columns=["instances", "layout", "outputs", "answered", "consistent %", "low", "high"])
    if rows:
        caption = "The share of the boards with a known answer that are consistent, with its 95% interval."
        yield Table(
            "consistency", "Consistent boards", caption, frame.dropna(axis=1, how="all"), ["consistent"], decimals=2
        )


def phase_plot(data: Data, option: str) -> Plot | Absent:
    """Plot the share of consistent instances, and the time to solve them, against the option `ratio` or `density`."""
    title = f"Phase transition over {_PHASE_AXES[option]}"
    absent = Absent(title, f"no generator's {option} takes three values or more")
    if f"param_{option}" not in data.instances or data.instances[f"param_{option}"].nunique() < 3:
        return absent
    frame, setup = _phase_points(data, option)
    frame = frame[data.instances["generator"] != GAMES]
    curves = [(name, part) for name, part in frame.groupby("curve") if part["x"].nunique() >= 3]
    if not curves:
        return absent
    caption = (
        "The share is of the instances whose answer is known, and the bars are its 95% intervals. Times are those of"
        " the quickest setup, and a trial that was not solved counts at the time limit."
    )
    plot = Plot(f"phase_{option}", title, caption, ("consistent", "setup"))
    measures = {"consistent": "share that is consistent"} | ({"seconds": "median seconds"} if setup else {})
    panels = [(group, measure) for group in figures.split_into_panels(curves) for measure in measures]
    for group, measure in plot.limit_panels(panels):
        panel = plot.add_panel(str(setup) if measure == "seconds" else "")
        for number, (name, part) in enumerate(group):
            points = part.groupby("x")[measure].agg("median" if measure == "seconds" else "mean")
            panel.axes.plot(points.index, to_floats(points), label=wrap_label(name), **figures.series_style(number))
            if measure == "consistent":
                totals = part.groupby("x")[measure].agg(["sum", "count"]).query("count > 0")
                bounds = [Proportion.of_successes(*pair).interval for pair in totals.itertuples(index=False)]
                panel.draw_intervals(totals.index, bounds, figures.series_style(number))
        if measure == "consistent":
            panel.axes.set_ylim(-0.03, 1.03)
        has_times = measure == "seconds" and any(part[measure].notna().any() for _, part in group)
        panel.label_axes(_PHASE_AXES[option], measures[measure], log="y" if has_times else "")
    return plot


def _phase_points(data: Data, option: str) -> tuple[pd.DataFrame, str | None]:
    """Return a point for each instance, and the setup that supplies the times, which is the fastest overall."""
    instances, trials = data.instances, data.trials
    columns = ["instance", "setup", "answer", "is_wrong", "wall_s", "timeout_s"]
    solves = trials.loc[trials["task"].isin(["solve"]) & (trials["instance"] >= 0), columns]
    answered = solves[(solves["answer"] != Answer.UNKNOWN) & ~solves["is_wrong"]]
    found = answered["answer"].isin([Answer.CONSISTENT]).groupby(answered["instance"]).max().astype(float)
    expected = instances["expected"].map({Answer.CONSISTENT: 1.0, Answer.INCONSISTENT: 0.0}).astype(float)
    # Unsolved trials count at the time limit, or a setup could become the fastest by failing.
    timed = solves.assign(wall_s=solves["wall_s"].where(data.is_solved, solves["timeout_s"]))
    setup = timed.groupby("setup", observed=True)["wall_s"].mean().idxmin() if len(timed) else None

    def label_curves(rows: list[dict[str, Any]]) -> list[str]:
        """Give the same label to instances that differ only in `option`."""
        variants = []
        for row in rows:
            options = parse_options(row["parameters"]) | {option: None, "layout": row["layout"]} | outputs_option(row)
            variants.append((row["generator"], options))
        return label_variants(variants)

    points = {
        "x": pd.to_numeric(instances[f"param_{option}"], errors="coerce"),
        "curve": pd.Series(label_rows(instances, ["generator", "parameters", "layout", "outputs"], label_curves)),
        "consistent": expected.fillna(found),
        "seconds": timed[timed["setup"].isin([setup])].groupby("instance")["wall_s"].median(),
    }
    return pd.DataFrame(points), setup
