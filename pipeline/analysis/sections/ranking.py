"""Backends against each other. Only like is set against like: one layout, with presolve or without."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import GRID, Data
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import MAX_POINTS, Panel, Plot, thinned, wrapped
from pipeline.analysis.render.tables import Absent, Table
from pipeline.core.arrays import Floats
from pipeline.core.outcomes import Termination

BEST = "virtual best"
PRESOLVE_ALONE = "presolve alone"
NEEDS_SOLVING = "no trial has task=solve on a board that was built"
_RESAMPLES = 1000
_MAX_RESAMPLED = 2000


class Scores(NamedTuple):
    """A row per instance and a column per setup, best first, averaged over repetitions.

    A trial that was skipped, or stopped under a lower limit, might yet be solved. `par2_table` counts it as unsolved, and
    `at_best` as solved in the time that it has had.
    """

    par2: pd.DataFrame
    at_best: pd.DataFrame
    solved: pd.DataFrame
    skipped: pd.DataFrame
    not_yet_known: pd.DataFrame

    @property
    def is_open(self) -> pd.DataFrame:
        return self.skipped | self.not_yet_known

    def with_best(self) -> "Scores":
        if len(self.par2.columns) < 2:
            return self
        any_solved = self.solved.any(axis=1)
        still_open = (table.any(axis=1) & ~any_solved for table in (self.skipped, self.not_yet_known))
        best = self.par2.min(axis=1), self.at_best.min(axis=1), any_solved, *still_open
        return Scores._make(pd.concat([one.rename(BEST), table], axis=1) for one, table in zip(best, self, strict=True))


class Contest(NamedTuple):
    """The setups on one layout with one setting of presolve.

    `scores` has the instances that all were given and that needed a backend. `left_out` more were given only to some,
    and `settled` has the seconds that presolve took on each one that it settled alone.
    """

    layout: str
    presolve: bool
    scores: Scores
    left_out: int
    settled: pd.Series

    @property
    def boards(self) -> str:
        kind = "grids" if self.layout == GRID else f"{self.layout} boards"
        return f"{'presolved' if self.presolve else 'raw'} {kind}"


def scores(data: Data, chosen: pd.Series) -> Scores:
    """Of the chosen trials. One that did not finish, or gave a wrong answer, scores twice the highest time limit."""
    trials = data.trials.loc[chosen, ["instance", "setup", "wall_s", "termination"]]
    solved, unknown = data.is_solved[chosen], data.is_not_yet_known[chosen]
    skipped = trials["termination"].isin([Termination.SKIPPED])
    par2 = trials["wall_s"].where(solved, 2 * data.trials["timeout_s"].max())
    at_best = par2.mask(skipped | unknown, trials["wall_s"].fillna(0))
    frame = pd.DataFrame({"par2": par2, "at_best": at_best, "solved": solved, "skipped": skipped, "unknown": unknown})
    means = frame.groupby([trials["instance"], trials["setup"]], observed=True).mean()
    wide = {name: means[name].unstack().dropna().rename(columns=str) for name in frame}
    order = list(wide["par2"].mean().sort_values().index)
    par2, at_best, solved, skipped, unknown = (table[order].set_axis(order, axis=1) for table in wide.values())
    return Scores(par2, at_best, solved == 1, skipped > 0, unknown > 0)


def contests(data: Data) -> list[Contest]:
    trials, found = data.trials, []
    ranked = trials["task"].isin(["solve"]) & data.of_instance("termination").isin([Termination.FINISHED])
    is_settled = data.is_solved & trials["presolved_constraints"].isin([0]) & trials["solve_wall_s"].isna()
    for layout in trials.loc[ranked, "layout"].unique().sort_values():
        for presolve in (True, False):
            chosen = ranked & trials["layout"].isin([layout]) & trials["presolve"].isin([presolve])
            if chosen.any():
                settled = trials.loc[chosen & is_settled, ["instance", "wall_s"]].groupby("instance")["wall_s"].mean()
                chosen &= ~trials["instance"].isin(settled.index)
                scored = scores(data, chosen)
                left_out = trials.loc[chosen, "instance"].nunique() - len(scored.par2)
                found.append(Contest(layout, presolve, scored, left_out, settled))
    return found


def bootstrap(values: Floats) -> tuple[float, float]:
    """A 95% percentile interval of the mean. A large sample is resampled in part, and the spread scaled to match."""
    size = min(len(values), _MAX_RESAMPLED)
    random = np.random.default_rng(0)
    means = values[random.integers(len(values), size=(_RESAMPLES, size), dtype=np.int32)].mean(axis=1)
    low, high = values.mean() + (np.quantile(means, [0.025, 0.975]) - values.mean()) * np.sqrt(size / len(values))
    return low, high


def warnings_of(all_contests: list[Contest]) -> list[str]:
    return [
        f"{one.boards} are ranked on only {len(one.scores.par2):,} of {len(one.scores.par2) + one.left_out:,}"
        " instances, since the others were not given to every setup"
        for one in all_contests
        if one.left_out
    ]


def _rows(contest: Contest) -> list[dict[str, object]]:
    scored, rows = contest.scores.with_best(), list[dict[str, object]]()

    def row(setup: str, times: pd.Series, solved: int) -> dict[str, object]:
        low, high = bootstrap(times.to_numpy())
        counts = {"setup": setup, "boards": contest.boards, "instances": len(times), "solved": solved}
        return counts | {"PAR-2 (s)": times.mean(), "95% low": low, "95% high": high, "median (s)": times.median()}

    for setup, times in scored.par2.items() if len(scored.par2) else ():
        still_open = {"skipped": scored.skipped[setup].sum(), "not yet known": scored.not_yet_known[setup].sum()}
        more = {"left out": contest.left_out, **still_open, "PAR-2 at best (s)": scored.at_best[setup].mean()}
        rows.append(row(setup, times, scored.solved[setup].sum()) | more)
    return rows + ([row(PRESOLVE_ALONE, contest.settled, len(contest.settled))] if len(contest.settled) else [])


def par2_table(all_contests: list[Contest], limit_s: float) -> Table | Absent:
    frame = pd.DataFrame([row for contest in all_contests for row in _rows(contest)])
    if not len(frame):
        return Absent("PAR-2", "; ".join(warnings_of(all_contests)) or NEEDS_SOLVING)
    caption = (
        f"Each kind of board is ranked apart, under the time limit of {limit_s:g} s, on the instances that every setup"
        " was given and that needed a backend. A wrong answer is not solved."
    )
    caption += "".join(f" Take care: {warning}." for warning in warnings_of(all_contests))
    is_open = any(contest.scores.is_open.to_numpy().any() for contest in all_contests)
    if is_open:
        caption += (
            " Some instances have no result under that limit: they were skipped, or are not yet known because a lower"
            " limit stopped them. PAR-2 is then an upper bound, which takes them as unsolved. At best, each would be"
            " solved in the time that it has had."
        )
    unneeded = [] if is_open else ["skipped", "not yet known", "PAR-2 at best (s)"]
    unneeded += [] if warnings_of(all_contests) else ["left out"]
    frame = frame.drop(columns=unneeded, errors="ignore")
    frame = frame.astype(dict.fromkeys(frame.columns.intersection(["left out", "skipped", "not yet known"]), "Int64"))
    terms = ("setup", "PAR-2", "95% low, 95% high", BEST, "presolve", PRESOLVE_ALONE, "layout", "wrong")
    return Table("par2", "PAR-2", caption, frame, terms, keys=2)


# Figures of backends against each other.


_MAX_PAIRS = 6  # of all contests together, though each gets one


def cactus_plot(data: Data, contests: list[Contest], look_of: figures.SetupLooks) -> Plot | Absent:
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
            look = figures.BASELINE | {"marker": ""} if setup == BEST else look_of[setup]
            panel.axes.plot(
                drawn["rank"], drawn["seconds"], label=wrapped(setup), markevery=1 + len(drawn) // 15, **look
            )
            tagged = thinned(line, len(setups) + 1)
            panel.tag(tagged["rank"], tagged["seconds"], tagged["subject"])
        panel.label("instances solved", "seconds each", log="y")
        panel.axes.xaxis.get_major_locator().set_params(integer=True)
    return plot


def pairwise_plot(data: Data, contests: list[Contest]) -> Plot | Absent:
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
        (drawn["both"], figures.PLAIN, "both solved"),
        (~drawn["both"], figures.MARKED, "not both"),
    ):
        if len(part := drawn[chosen]):
            panel.dots(part["x"], part["y"], part["subject"], label=label, alpha=0.7, **look)
    panel.diagonal(points["x"], points["y"])
    panel.label(*pair, log="xy")


def _with_subjects(data: Data, by_instance: pd.DataFrame) -> pd.DataFrame:
    return by_instance.join(data.instances[["subject", "is_listed"]])
