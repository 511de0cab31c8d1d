"""The phase transition: how answers and times change with the clause ratio or the mine density."""

import pandas as pd

from pipeline.analysis import looks
from pipeline.analysis.data import Data, asked, labelled, named
from pipeline.analysis.plotting import Plot, floats, wrapped
from pipeline.analysis.tables import Absent
from pipeline.core.outcomes import Answer
from pipeline.records.identity import readable

_AXES = {"ratio": "clauses per variable", "density": "mine density"}


def plot(data: Data, option: str) -> Plot | Absent:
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
    for chosen, measure in figure.first([(some, measure) for some in looks.in_panels(curves) for measure in measures]):
        panel = figure.panel(str(setup) if measure == "seconds" else "")
        for number, (name, part) in enumerate(chosen):
            points = part.groupby("x")[measure].agg("median" if measure == "seconds" else "mean")
            panel.axes.plot(points.index, floats(points), label=wrapped(name), **looks.other(number))
        if measure == "consistent":
            panel.axes.set_ylim(-0.03, 1.03)
        has_times = measure == "seconds" and any(part[measure].notna().any() for _, part in chosen)
        panel.label(_AXES[option], measures[measure], log="y" if has_times else "")
    return figure


def _curves(instances: pd.DataFrame, option: str) -> pd.Series:
    """A label for each set of instances that differ only in this option."""

    def labels(rows: list[dict[str, str]]) -> list[str]:
        options = [
            (row["generator"], readable(row["parameters"]) | {option: None, "layout": row["layout"]} | asked(row))
            for row in rows
        ]
        return named(options)

    return pd.Series(labelled(instances, ["generator", "parameters", "layout", "outputs"], labels))
