"""Figures of backends against each other."""

from itertools import combinations

import numpy as np
import pandas as pd

from pipeline.analysis import looks
from pipeline.analysis.data import Data
from pipeline.analysis.plotting import MAX_POINTS, Panel, Plot, thinned, wrapped
from pipeline.analysis.ranking import BEST, NEEDS_SOLVING, Contest, Scores, scores
from pipeline.analysis.tables import Absent

_MAX_PAIRS = 6  # of all contests together, though each gets one


def cactus(data: Data, contests: list[Contest], look_of: looks.SetupLooks) -> Plot | Absent:
    title = "Cactus plot"
    groups = [
        (contest, setups)
        for contest in contests
        if contest.scores.solved.to_numpy().any()
        for setups in look_of.panels_of(contest.scores.par2.columns)
    ]
    if not groups:
        return Absent(title, "no backend solved a board that every setup was given" if contests else NEEDS_SOLVING)
    caption = "The ranked instances that each setup solved, from its quickest up. Lower and longer is better."
    plot = Plot("cactus", title, caption, ("setup", BEST))
    for contest, setups in plot.first(groups):
        panel, scored = plot.panel(contest.boards), contest.scores.with_best()
        for setup in [*setups, *([BEST] if BEST in scored.par2 else [])]:
            times = scored.par2.loc[scored.solved[setup], setup].sort_values()
            line = _with_subjects(data, pd.DataFrame({"seconds": times, "rank": np.arange(1, len(times) + 1)}))
            drawn = line.iloc[np.unique(np.linspace(0, len(line) - 1, min(len(line), MAX_POINTS)).astype(int))]
            look = looks.BASELINE | {"marker": ""} if setup == BEST else look_of[setup]
            panel.axes.plot(
                drawn["rank"], drawn["seconds"], label=wrapped(setup), markevery=1 + len(drawn) // 15, **look
            )
            tagged = thinned(line, len(setups) + 1)
            panel.tag(tagged["rank"], tagged["seconds"], tagged["subject"])
        panel.label("instances solved", "seconds each", log="y")
        panel.axes.xaxis.get_major_locator().set_params(integer=True)
    return plot


def pairwise(data: Data, contests: list[Contest]) -> Plot | Absent:
    title, pairs = "Setup against setup", []
    for contest in contests:
        setups = list(contest.scores.par2.columns)
        best_against_next = list(combinations(setups, 2))[: max(1, _MAX_PAIRS // len(contests))]
        pairs += [(contest.boards, contest.scores, pair) for pair in best_against_next]
    pairs += [pair for contest in contests if (pair := _presolved_against_raw(data, contest, contests))]
    pairs = [
        (boards, scored, pair) for boards, scored, pair in pairs if not scored.is_open[list(pair)].any(axis=1).all()
    ]
    if not pairs:
        return Absent(title, "it takes two setups with task=solve on the same boards")
    caption = (
        "Seconds on each instance, for the leading setups; above the line, the one along the bottom is quicker. A time"
        " that was not solved stands at twice the limit. Trials that were skipped or are not yet known are left out."
    )
    plot = Plot("pairwise", title, caption, ("setup", "skipped"))
    for boards, scored, pair in plot.first(pairs):
        _draw_pair(plot.panel(boards), data, scored, pair)
    return plot


def _presolved_against_raw(
    data: Data, contest: Contest, contests: list[Contest]
) -> tuple[str, Scores, tuple[str, str]] | None:
    """The best of each, on all the boards of a layout."""
    raw = next((other for other in contests if other.layout == contest.layout and not other.presolve), contest)
    if not contest.presolve or raw is contest or not all(len(one.scores.par2.columns) for one in (contest, raw)):
        return None
    pair = contest.scores.par2.columns[0], raw.scores.par2.columns[0]
    chosen = data.trials["setup"].isin(pair) & data.trials["layout"].isin([contest.layout])
    return contest.boards.removeprefix("presolved "), scores(data, chosen & data.of_instance("rows").notna()), pair


def _draw_pair(panel: Panel, data: Data, scored: Scores, pair: tuple[str, str]) -> None:
    points = scored.par2[list(pair)].set_axis(["x", "y"], axis=1).assign(both=scored.solved[list(pair)].all(axis=1))
    points = points[~scored.is_open[list(pair)].any(axis=1)]
    drawn = thinned(_with_subjects(data, points))
    for chosen, look, label in (
        (drawn["both"], looks.PLAIN, "both solved"),
        (~drawn["both"], looks.MARKED, "not both"),
    ):
        if len(part := drawn[chosen]):
            panel.dots(part["x"], part["y"], part["subject"], label=label, alpha=0.7, **look)
    panel.diagonal(points["x"], points["y"])
    panel.label(*pair, log="xy")


def _with_subjects(data: Data, by_instance: pd.DataFrame) -> pd.DataFrame:
    return by_instance.join(data.instances[["subject", "is_listed"]])
