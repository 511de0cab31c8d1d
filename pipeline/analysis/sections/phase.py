"""The phase transition."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analysis.data import Data, label_rows, outputs_option
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import Plot, to_floats, wrap_label
from pipeline.analysis.render.tables import Absent, Table
from pipeline.core.errors import Answer
from pipeline.core.proportions import Proportion
from pipeline.generators import GAMES
from pipeline.records.rows import label_variants, parse_options

_PHASE_AXES = {"ratio": "clauses per variable", "density": "mine density"}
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
