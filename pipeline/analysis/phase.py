"""The phase transition: how answers and times change with the clause ratio or the mine density."""

import pandas as pd

from pipeline.analysis.data import Data, asked, labelled, named
from pipeline.analysis.plotting import Plot, floats, legend, panels, plain, style
from pipeline.base.outcomes import Answer, Termination
from pipeline.records.identity import readable

_AXES = {"ratio": "clauses per variable", "density": "mine density"}
_MAX_CURVES = 12


def plot(data: Data, option: str) -> Plot | None:
    instances, trials = data.instances, data.trials
    column = f"param_{option}"
    if column not in instances or instances[column].nunique() < 3:
        return None
    solves = trials.loc[
        trials["task"].isin(["solve"]) & (trials["instance"] >= 0),
        ["instance", "setup", "answer", "termination", "wall_s"],
    ]
    answered = solves[solves["answer"] != Answer.UNKNOWN]
    said = answered["answer"].isin([Answer.CONSISTENT]).groupby(answered["instance"]).max().astype(float)
    expected = instances["expected"].map({Answer.CONSISTENT: 1.0, Answer.INCONSISTENT: 0.0}).astype(float)
    # The quickest setup overall stands for the time; a timeout counts at its limit.
    timed = solves[solves["termination"].isin([Termination.FINISHED, Termination.TIMEOUT])]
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
    curves = [(name, part) for name, part in frame.groupby("curve") if part["x"].nunique() >= 3][:_MAX_CURVES]
    if not curves:
        return None
    figure, axes = panels(2 if setup else 1, width=4.4)
    for number, (name, part) in enumerate(curves):
        points = part.groupby("x").agg(consistent=("consistent", "mean"), seconds=("seconds", "median"))
        for panel, measure in zip(axes, points, strict=False):
            panel.plot(points.index, floats(points[measure]), label=plain(name), **style(number))
    axes[0].set(xlabel=_AXES[option], ylabel="share that is consistent", ylim=(-0.03, 1.03))
    if setup:
        axes[1].set(xlabel=_AXES[option], ylabel=plain(f"median seconds, {setup}"), yscale="log")
    legend(figure, axes)
    caption = "The share is of the instances whose answer is known. Times are those of the quickest setup."
    return Plot(f"phase_{option}", f"Phase transition over {_AXES[option]}", caption, figure)


def _curves(instances: pd.DataFrame, option: str) -> pd.Series:
    """A label for each set of instances that differ only in this option."""

    def labels(rows: list[dict[str, str]]) -> list[str]:
        options = [
            (row["generator"], readable(row["parameters"]) | {option: None, "layout": row["layout"]} | asked(row))
            for row in rows
        ]
        return named(options)

    return pd.Series(labelled(instances, ["generator", "parameters", "layout", "outputs"], labels))
