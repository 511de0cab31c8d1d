"""Solve time against instance size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.plotting import Plot, legend, panels, plain, style
from pipeline.base.outcomes import Termination

SOURCE = "source circuit"
_MAX_PANELS = 9
_MAX_BINS = 16


class Series(NamedTuple):
    """The trials of one setup on one family. `times` has instance, size, seconds and censored (the limit was hit)."""

    family: str
    setup: str
    times: pd.DataFrame


def all_series(data: Data) -> Iterator[Series]:
    """A timeout stands at its limit, marked as censored. Skips, refusals, crashes and memory limits have no time."""
    instances, trials = data.instances, data.trials
    layouts = data.of_instance("layout").fillna("") if instances["layout"].nunique() > 1 else ""
    sources = instances[instances["source_termination"].notna()]
    sources = sources.drop_duplicates(["generator", "parameters", "seed", "outputs"])
    frames = (
        _times(trials, "termination", "wall_s", data.of_instance("size"), data.of_instance("family")).assign(
            setup=trials["setup"], layout=layouts, instance=trials["instance"]
        ),
        _times(sources, "source_termination", "source_wall_s", sources["size"], sources["family"]).assign(
            setup=SOURCE, layout="", instance=sources.index.to_series()
        ),
    )
    for frame in frames if len(trials) else ():
        for (family, setup, layout), times in frame.groupby(["family", "setup", "layout"], observed=True):
            if times["size"].nunique() > 2:
                yield Series(family, f"{setup}, {layout}" if layout else setup, times)


def _times(rows: pd.DataFrame, termination: str, wall: str, size: pd.Series, family: pd.Series) -> pd.DataFrame:
    censored = rows[termination].isin([Termination.TIMEOUT])
    seconds = rows[wall].mask(censored, rows["timeout_s"])
    frame = pd.DataFrame({"size": size, "seconds": seconds, "censored": censored, "family": family})
    frame = frame[
        (censored | rows[termination].isin([Termination.FINISHED])) & (size > 0).fillna(False) & (rows[wall] > 0)
    ]
    return frame.astype({"size": float})


def _medians(times: pd.DataFrame) -> pd.DataFrame:
    size = times["size"]
    bins = size if size.nunique() <= _MAX_BINS else pd.cut(np.log(size), _MAX_BINS, labels=False)
    return times.groupby(bins).agg(
        size=("size", "median"), seconds=("seconds", "median"), censored=("censored", "mean")
    )


def plot(series: list[Series]) -> Plot | None:
    families = list(dict.fromkeys(one.family for one in series))
    if not families:
        return None
    setups = sorted({one.setup for one in series} - {SOURCE})
    figure, axes = panels(min(len(families), _MAX_PANELS), height=3.6)
    for panel, family in zip(axes, families, strict=False):
        for one in (one for one in series if one.family == family):
            look = (
                {**style(0), "color": "black", "marker": "x"} if one.setup == SOURCE else style(setups.index(one.setup))
            )
            medians = _medians(one.times)
            panel.plot(medians["size"], medians["seconds"], label=plain(one.setup), **look)
            open_ended = medians[medians["censored"] >= 0.5]
            panel.plot(open_ended["size"], open_ended["seconds"], "^", color=look["color"], mfc="white", markersize=9)
        panel.set(xscale="log", yscale="log", xlabel="size", ylabel="median seconds")
        panel.set_title(plain(family), fontsize=10)
    legend(figure, axes)
    caption = (
        "Size is a circuit's number of two-input gates plus one, or a grid's number of cells. A hollow triangle"
        " marks a median that is only a lower bound, because half the trials or more timed out."
    )
    if len(families) > _MAX_PANELS:
        caption += f" The first {_MAX_PANELS} of {len(families)} families are drawn."
    return Plot("scaling", "Solve time against size", caption, figure)
