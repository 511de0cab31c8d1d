"""Backends against each other. Only like is set against like: one layout, with presolve or without."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import GRID, Data
from pipeline.analysis.tables import Absent, Table
from pipeline.core.arrays import Floats
from pipeline.core.outcomes import Termination

BEST = "virtual best"
PRESOLVE_ALONE = "presolve alone"
NEEDS_SOLVING = "no trial has task=solve on a board that was built"
_RESAMPLES = 1000
_MAX_RESAMPLED = 2000


class Scores(NamedTuple):
    """A row per instance and a column per setup, best first, averaged over repetitions.

    A trial that was skipped, or stopped under a lower limit, might yet be solved. `par2` counts it as unsolved, and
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


def par2(all_contests: list[Contest], limit_s: float) -> Table | Absent:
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
