"""Sections on a swept option other than size, such as the clause ratio: the consistent share, and the hardness.

Hardness is the time of the solver's search, unless the user chose a measure. Presolve costs about the same at every
value of such an option, and would flatten the peak of a phase transition.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import FILES, Data, label_rows, outputs_option
from pipeline.analysis.measures import SEARCH_TIME, WALL_TIME, Measure
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import Plot
from pipeline.analysis.render.tables import Table
from pipeline.analysis.stats import MIN_FOR_INTERVAL, median_interval
from pipeline.core.errors import Answer
from pipeline.core.proportions import Proportion
from pipeline.generators import GAMES
from pipeline.records.rows import label_variants, parse_options, split_names

PHASE_OPTIONS = {"ratio": "clauses per variable", "density": "mine density"}  # known to have a transition
_MIN_VALUES = 3


class Curve(NamedTuple):
    """Instances that differ only in the swept option and their seed. Both frames have x, y, low and high.

    `shares` is empty if it is the same at every value, and `hardness` if there are no trials. Where trials met a limit,
    the median of `hardness` lies between `y`, which may be NaN, and `most`, which may be infinite.
    """

    generator: str
    label: str
    shares: pd.DataFrame
    hardness: pd.DataFrame


class Sweep(NamedTuple):
    """The curves over one option. Their hardness is the `measure` of `setup`."""

    option: str
    setup: str
    measure: Measure
    curves: list[Curve]

    @property
    def name(self) -> str:
        return f"phase_{self.option}"


def option_sweeps(data: Data) -> Iterator[Sweep]:
    """Yield each option that is no size and has a curve of three values or more."""
    instances = data.instances
    for option, values in data.swept.items():
        if len(values) < _MIN_VALUES or not (len(data.trials) or option in PHASE_OPTIONS):
            continue
        sizing = [names for names in instances["size_options"].dropna().unique() if option in split_names(names)]
        x = pd.to_numeric(instances[f"param_{option}"], errors="coerce")
        chosen = x.notna() & ~instances["size_options"].isin(sizing) & ~instances["generator"].isin([GAMES, FILES])
        if not chosen.any():
            continue
        points = instances.loc[chosen, ["generator"]].assign(x=x, curve=_curve_labels(instances[chosen], option))
        points = points[points.groupby("curve", observed=True)["x"].transform("nunique") >= _MIN_VALUES]
        setup, measure, hardness = _hardness(data, points.index)
        points = points.assign(consistent=_is_consistent(data)).join(hardness)
        curves = [
            Curve(generator, label, _shares(own), _medians(own))
            for (generator, label), own in points.groupby(["generator", "curve"], observed=True)
        ]
        if curves := [one for one in curves if len(one.shares) or len(one.hardness)]:
            yield Sweep(option, setup, measure, curves)


def _curve_labels(instances: pd.DataFrame, option: str) -> pd.Categorical:
    def label(rows: list[dict[str, Any]]) -> list[str]:
        variants = []
        for row in rows:
            options = parse_options(row["parameters"]) | {option: None, "layout": row["layout"]} | outputs_option(row)
            variants.append((row["generator"], options))
        return label_variants(variants)

    return label_rows(instances, ["generator", "parameters", "layout", "outputs"], label)


def _is_consistent(data: Data) -> pd.Series:
    """Return 1 or 0 for each instance, or NaN if neither its source nor a trial gives the answer."""
    expected = data.instances["expected"].map({Answer.CONSISTENT: 1.0, Answer.INCONSISTENT: 0.0}).astype(float)
    return expected.fillna(data.board_answers.astype(float))


def _hardness(data: Data, instances: pd.Index) -> tuple[str, Measure, pd.DataFrame]:
    """Return the quickest setup on these instances, a measure, and its median on each. Solving is preferred.

    In choosing the setup, an unsolved trial counts as the time limit, or one could become the quickest by failing. The
    medians cover only trials that ran, and lie between `least` and `most`. A trial that met a limit may have any value
    above its lower bound, and `unknown` is the share of trials that do not even have such a bound.
    """
    trials, measure = data.trials, data.measure
    chosen = trials["instance"].isin(instances) & ~data.lacks_measure
    if (is_solving := chosen & trials["task"].isin(["solve"])).any():
        chosen = is_solving
    if not chosen.any():
        return "", measure, pd.DataFrame(columns=["least", "most", "unknown"], dtype=float)
    seconds = trials["wall_s"].where(data.is_solved, WALL_TIME.ceiling(trials))[chosen]
    by_setup = pd.DataFrame({"seconds": seconds, "instance": trials["instance"][chosen]})
    totals = by_setup.groupby(trials["setup"], observed=True).agg({"seconds": "mean", "instance": "nunique"})
    setup = totals["seconds"][totals["instance"] == totals["instance"].max()].idxmin()
    chosen &= trials["setup"].isin([setup])
    if measure == WALL_TIME and trials.loc[chosen, SEARCH_TIME.column].count() > chosen.sum() / 2:
        measure = SEARCH_TIME
    bounds = data.observed(measure).replace(np.inf, np.nan)
    least = measure.of(trials).where(data.is_solved, bounds)
    frame = pd.DataFrame(
        {"least": least.fillna(0), "most": least.where(data.is_solved, np.inf), "unknown": least.isna()}
    )
    by_instance = frame[chosen & (data.is_solved | data.is_censored)].groupby(trials["instance"])
    return setup, measure, by_instance.agg({"least": "median", "most": "median", "unknown": "mean"})


def _shares(points: pd.DataFrame) -> pd.DataFrame:
    totals = points.groupby("x")["consistent"].agg(["sum", "count"]).query("count > 0")
    shares = {x: Proportion.of_successes(total, size) for x, total, size in totals.itertuples()}
    frame = pd.DataFrame([(x, one.mean, *one.interval) for x, one in shares.items()], columns=["x", "y", "low", "high"])
    return frame if frame["y"].nunique() > 1 else frame[:0]


def _medians(points: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for x, own in points.dropna(subset="least").groupby("x"):
        least, most = own["least"].to_numpy(float), own["most"].to_numpy(float)
        y, top = np.median(least) if own["unknown"].mean() < 0.5 else np.nan, np.median(most)
        low, high = median_interval(least)[0], median_interval(most)[1]
        rows.append((x, y, low, high, y < top, top))
    frame = pd.DataFrame(rows, columns=["x", "y", "low", "high", "is_lower_bound", "most"])
    frame["high"] = frame["high"].replace(np.inf, np.nan)
    return frame if len(frame) > 1 and frame["y"].any() else frame[:0]


def sweep_plot(sweep: Sweep) -> Plot:
    option, setup, measure, curves = sweep
    axis, sentences = PHASE_OPTIONS.get(option, option), []
    if any(len(curve.shares) for curve in curves):
        sentences.append("The share is of the instances whose answer is known, with Wilson's 95% interval.")
    if timed := [curve.hardness for curve in curves if len(curve.hardness)]:
        sentences.append(f"The {measure.noun} is the median over the instances for {setup}.")
        sentences.append(f"Its bars are 95% intervals from order statistics, which need {MIN_FOR_INTERVAL} instances.")
    if any((points["low"].notna() & points["high"].isna()).any() for points in timed):
        sentences.append("A bar is left out if trials that met a limit leave it without an upper end.")
    if any((points["y"] != points["most"]).any() for points in timed):
        sentences.append("Where trials met a limit, a median is missing or only a lower bound (a hollow triangle).")
    title = f"Phase transition over {axis}" if option in PHASE_OPTIONS else f"Results against {option}"
    plot = Plot(sweep.name, title, " ".join(sentences))
    generators = dict.fromkeys(curve.generator for curve in curves)
    groups = [own for one in generators for own in figures.split_into_panels([c for c in curves if c.generator == one])]
    panels = [
        (own, kind) for own in groups for kind in ("shares", "hardness") if any(len(getattr(c, kind)) for c in own)
    ]
    for group, kind in plot.limit_panels(panels):
        panel = plot.add_panel(setup if kind == "hardness" else "")
        for number, curve in enumerate(group):
            panel.line(getattr(curve, kind), curve.label, figures.series_style(number))
        if kind == "shares":
            panel.axes.set_ylim(-0.03, 1.03)
            panel.label_axes(axis, "share that is consistent")
        else:
            panel.label_axes(axis, measure.with_unit(f"median {measure.noun}"), log="y")
    return plot


def consistency_table(data: Data) -> Table | None:
    """Give the share of consistent boards for each combination of options, if a run sampled it to a precision."""
    if not any(run["config"].get("precision") for run in data.runs):
        return None
    instances, rows = data.instances, []
    keys = [instances["name"].str.replace(r" #\d+$", "", regex=True), instances["layout"], instances["outputs"]]
    for key, own in _is_consistent(data).dropna().groupby(keys, dropna=False):
        share = Proportion.of_successes(own.sum(), len(own))
        rows.append((*key, share.size, *(100 * value for value in (share.mean, *share.interval))))
    if not rows:
        return None
    frame = pd.DataFrame(rows, columns=["instances", "layout", "outputs", "answered", "consistent %", "low", "high"])
    caption = "The share of the boards with a known answer that are consistent, with its 95% interval."
    return Table("consistency", "Consistent boards", caption, frame.dropna(axis=1, how="all"), decimals=2)
