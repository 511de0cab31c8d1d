"""Backends against each other, on the instances that all of them were given."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.plotting import MAX_POINTS, Plot, diagonal, legend, panels, plain, style, thinned
from pipeline.analysis.tables import Table
from pipeline.base.arrays import Floats
from pipeline.base.outcomes import Termination

BEST = "virtual best"
_RESAMPLES = 1000
_MAX_RESAMPLED = 2000
_MAX_PAIRED = 4


class Scores(NamedTuple):
    """A row per instance and a column per setup, averaged over repetitions, under the time limit `limit_s`.

    A trial that was skipped, or stopped under a lower limit, might yet be solved. `par2` counts it as unsolved, and
    `at_best` as solved in the time that it has had.
    """

    par2: pd.DataFrame
    at_best: pd.DataFrame
    solved: pd.DataFrame
    skipped: pd.DataFrame
    not_yet_known: pd.DataFrame
    limit_s: float

    @property
    def is_open(self) -> pd.DataFrame:
        return self.skipped | self.not_yet_known


def scores(data: Data) -> Scores:
    """A trial that did not finish, or gave a wrong answer, scores twice the highest time limit."""
    built = data.of_instance("termination").isin([Termination.FINISHED])
    chosen = data.trials["task"].isin(["solve"]) & built
    trials = data.trials.loc[chosen, ["instance", "setup", "wall_s", "timeout_s", "termination"]]
    solved, unknown = data.is_solved[chosen], data.is_not_yet_known[chosen]
    skipped, limit_s = trials["termination"].isin([Termination.SKIPPED]), data.trials["timeout_s"].max()
    par2 = trials["wall_s"].where(solved, 2 * limit_s)
    at_best = par2.mask(skipped | unknown, trials["wall_s"].fillna(0))
    frame = pd.DataFrame({"par2": par2, "at_best": at_best, "solved": solved, "skipped": skipped, "unknown": unknown})
    means = frame.groupby([trials["instance"], trials["setup"]], observed=True).mean()
    wide = {name: means[name].unstack().dropna().rename(columns=str) for name in frame}
    order = list(wide["par2"].mean().sort_values().index)
    par2, at_best, solved, skipped, unknown = (table[order].set_axis(order, axis=1) for table in wide.values())
    return Scores(par2, at_best, solved == 1, skipped > 0, unknown > 0, limit_s)


def _with_best(scored: Scores) -> Scores:
    if len(scored.par2.columns) < 2:
        return scored
    any_solved = scored.solved.any(axis=1)
    best = (
        scored.par2.min(axis=1),
        scored.at_best.min(axis=1),
        any_solved,
        scored.skipped.any(axis=1) & ~any_solved,
        scored.not_yet_known.any(axis=1) & ~any_solved,
    )
    tables = (pd.concat([column.rename(BEST), table], axis=1) for column, table in zip(best, scored, strict=False))
    return Scores._make((*tables, scored.limit_s))


def bootstrap(values: Floats) -> tuple[float, float]:
    """A 95% percentile interval of the mean. A large sample is resampled in part, and the spread scaled to match."""
    size = min(len(values), _MAX_RESAMPLED)
    random = np.random.default_rng(0)
    means = [values[random.integers(len(values), size=size)].mean() for _ in range(_RESAMPLES)]
    low, high = values.mean() + (np.quantile(means, [0.025, 0.975]) - values.mean()) * np.sqrt(size / len(values))
    return low, high


def par2(scored: Scores) -> Table:
    scored = _with_best(scored)
    rows = [
        (setup, len(times), scored.solved[setup].sum(), times.mean(), *bootstrap(times.to_numpy()), times.median())
        for setup, times in scored.par2.items()
        if len(times)
    ]
    frame = pd.DataFrame(
        rows, columns=["setup", "instances", "solved", "PAR-2 (s)", "95% low", "95% high", "median (s)"]
    )
    caption = (
        f"Mean time to solve, counting a failure as twice the time limit of {scored.limit_s:g} s, on the instances that"
        " every setup was given. Intervals are by bootstrap over instances. The virtual best takes the quickest setup"
        " on each instance."
    )
    if scored.is_open.to_numpy().any():
        frame["skipped"], frame["not yet known"] = scored.skipped.sum().array, scored.not_yet_known.sum().array
        frame["PAR-2 at best (s)"] = scored.at_best.mean().array
        caption += (
            " Some instances have no result under that limit: they were skipped, or are not yet known because a lower"
            " limit stopped them. PAR-2 is then an upper bound, which takes them as unsolved. At best, each would be"
            " solved in the time that it has had."
        )
    return Table("par2", "PAR-2", caption, frame)


def cactus(scored: Scores) -> Plot | None:
    if not scored.solved.to_numpy().any():
        return None
    scored = _with_best(scored)
    figure, axes = panels(1, width=8, height=4)
    for number, (setup, times) in enumerate(scored.par2.items()):
        ordered = np.sort(times[scored.solved[setup]].to_numpy())
        shown = np.unique(np.linspace(0, len(ordered) - 1, min(len(ordered), MAX_POINTS)).astype(int))
        look = (
            {"color": "black", "linestyle": ":", "zorder": 3} if setup == BEST else style(number) | {"markevery": 0.1}
        )
        axes[0].plot(shown + 1, ordered[shown], label=plain(setup), **look)
    axes[0].set(yscale="log", xlabel="instances solved", ylabel="seconds each")
    legend(figure, axes)
    return Plot("cactus", "Cactus plot", "How many instances each setup solves within a time. Lower is better.", figure)


def pairwise(scored: Scores) -> Plot | None:
    setups = list(scored.par2.columns)
    if len(setups) < 2 or not len(scored.par2):
        return None
    times = thinned(scored.par2)
    pairs = list(combinations(setups, 2)) if len(setups) <= _MAX_PAIRED else [(setups[0], s) for s in setups[1:10]]
    figure, axes = panels(len(pairs), height=3.3)
    for panel, pair in zip(axes, pairs, strict=True):
        measured = times[~scored.is_open.loc[times.index, list(pair)].any(axis=1)]
        both = scored.solved.loc[measured.index, list(pair)].all(axis=1)
        x, y = (measured[setup].to_numpy() for setup in pair)
        for number, chosen in enumerate((both, ~both)):
            panel.plot(x[chosen], y[chosen], alpha=0.6, **style(number) | {"linestyle": "", "markersize": 3})
        diagonal(panel, x, y)
        panel.set(xlabel=plain(pair[0]), ylabel=plain(pair[1]))
    caption = "Seconds on each instance. Orange points were not solved by one side, and stand at twice the limit."
    caption += " Those that were skipped or are not yet known are left out." * bool(scored.is_open.to_numpy().any())
    caption += " The best setup is set against the next ones." * (len(setups) > _MAX_PAIRED)
    return Plot("pairwise", "Setup against setup", caption, figure)
