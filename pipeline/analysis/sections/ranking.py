"""Sections that rank the backends: PAR-2 scores, cactus plots and pairwise plots.

Setups are ranked separately for each layout and each setting of presolve, so that all of them get the same boards.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import GRID, Data
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import MAX_POINTS, Panel, Plot, SetupStyles, sample_points, wrap_label
from pipeline.analysis.render.tables import Absent, Table
from pipeline.analysis.stats import bootstrap_interval
from pipeline.core.arrays import Floats
from pipeline.core.errors import Termination

_VIRTUAL_BEST = "virtual best"
_PRESOLVE_ALONE = "presolve alone"
_NEEDS_SOLVING = "no trial has task=solve on a board that was built"
_MAX_PAIRS = 6  # of all rankings together, although each ranking gets at least one


class Scores(NamedTuple):
    """Tables with a row for each instance and a column for each setup, best first. Repetitions are averaged.

    A trial that was skipped, or stopped under a lower limit, might still be solved. `par2` counts it as unsolved, and
    `at_best` counts it as solved in the time that it has had.
    """

    par2: pd.DataFrame
    at_best: pd.DataFrame
    solved: pd.DataFrame
    skipped: pd.DataFrame
    not_yet_known: pd.DataFrame

    @property
    def is_undecided(self) -> pd.DataFrame:
        return self.skipped | self.not_yet_known

    def with_virtual_best(self) -> "Scores":
        """Add a first column with the best result on each instance, if there are several setups."""
        if len(self.par2.columns) < 2:
            return self
        any_solved = self.solved.any(axis=1)
        undecided = (table.any(axis=1) & ~any_solved for table in (self.skipped, self.not_yet_known))
        best = self.par2.min(axis=1), self.at_best.min(axis=1), any_solved, *undecided
        pairs = zip(best, self, strict=True)
        return Scores._make(pd.concat([column.rename(_VIRTUAL_BEST), table], axis=1) for column, table in pairs)


class Ranking(NamedTuple):
    """The setups on one layout, with one setting of presolve.

    `scores` covers the instances that every setup was given and that needed a backend. `left_out` counts those that
    only some setups were given. `settled` has the time of each instance that presolve settled by itself.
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


def rank_setups(data: Data) -> list[Ranking]:
    trials, rankings = data.trials, []
    is_ranked = trials["task"].isin(["solve"]) & data.of_instance("termination").isin([Termination.FINISHED])
    is_settled = data.is_solved & trials["presolved_constraints"].isin([0]) & trials["solve_wall_s"].isna()
    for layout in trials["layout"][is_ranked].unique().sort_values():
        for presolve in (True, False):
            chosen = is_ranked & trials["layout"].isin([layout]) & trials["presolve"].isin([presolve])
            if chosen.any():
                settled = trials["wall_s"][chosen & is_settled].groupby(trials["instance"]).mean()
                chosen &= ~trials["instance"].isin(settled.index)
                scores = _score(data, chosen)
                left_out = trials["instance"][chosen].nunique() - len(scores.par2)
                rankings.append(Ranking(layout, presolve, scores, left_out, settled))
    return rankings


def _score(data: Data, chosen: pd.Series) -> Scores:
    """Score the chosen trials. One that did not finish, or gave a wrong answer, scores twice the highest time limit."""
    trials, is_chosen = data.trials, chosen.to_numpy(bool)
    rows, instances = pd.factorize(trials["instance"].to_numpy()[is_chosen], sort=True)
    columns, setups = pd.factorize(trials["setup"].array[is_chosen], sort=True)
    cells, shape = rows * len(setups) + columns, (len(instances), len(setups))

    def total(values: pd.Series) -> Floats:
        sums: Any = np.bincount(cells, weights=values.to_numpy(float)[is_chosen], minlength=shape[0] * shape[1])
        return sums.reshape(shape)

    repetitions = total(chosen)
    is_common = repetitions.all(axis=1)  # every setup was given the instance

    def mean(values: pd.Series) -> pd.DataFrame:
        means = total(values)[is_common] / repetitions[is_common]
        return pd.DataFrame(means, instances[is_common], list(map(str, setups)))

    is_skipped = trials["termination"].isin([Termination.SKIPPED])
    par2 = trials["wall_s"].where(data.is_solved, 2 * trials["timeout_s"].max())
    at_best = par2.mask(is_skipped | data.is_not_yet_known, trials["wall_s"].fillna(0))
    tables = mean(par2), mean(at_best), mean(data.is_solved) == 1, mean(is_skipped) > 0, mean(data.is_not_yet_known) > 0
    best_first = tables[0].mean().sort_values().index if is_common.any() else tables[0].columns[:0]
    return Scores._make(table[best_first] for table in tables)


def ranking_warnings(rankings: list[Ranking]) -> list[str]:
    return [
        f"{one.boards} are ranked on only {len(one.scores.par2):,} of {len(one.scores.par2) + one.left_out:,}"
        " instances, since the others were not given to every setup"
        for one in rankings
        if one.left_out
    ]


def par2_table(rankings: list[Ranking], limit_s: float) -> Table | Absent:
    frame = pd.DataFrame([row for ranking in rankings for row in _par2_rows(ranking)])
    warnings = ranking_warnings(rankings)
    if not len(frame):
        return Absent("PAR-2", "; ".join(warnings) or _NEEDS_SOLVING)
    caption = (
        f"Each kind of board is ranked separately, under the time limit of {limit_s:g} s, on the instances that every"
        " setup"
    )
    caption += "".join(f" Take care: {warning}." for warning in warnings)
    unneeded = [] if warnings else ["left out"]
    if any(ranking.scores.is_undecided.to_numpy().any() for ranking in rankings):
        caption += (
            " Some instances have no result under that limit: they were skipped, or are not yet known because a lower"
            " limit stopped them. PAR-2 is then an upper bound, which takes them as unsolved. 'PAR-2 at best' counts"
            " each as solved at the moment when it was stopped."
        )
    else:
        unneeded += ["skipped", "not yet known", "PAR-2 at best (s)"]
    frame = frame.drop(columns=unneeded, errors="ignore")
    frame = frame.astype(dict.fromkeys(frame.columns.intersection(["left out", "skipped", "not yet known"]), "Int64"))
    terms = ("setup", "PAR-2", "95% low, 95% high", _VIRTUAL_BEST, "presolve", _PRESOLVE_ALONE, "layout", "wrong")
    return Table("par2", "PAR-2", caption, frame, terms, keys=2)


def _par2_rows(ranking: Ranking) -> Iterator[dict[str, object]]:
    def row(setup: str, times: pd.Series, solved: int) -> dict[str, object]:
        low, high = bootstrap_interval(times.to_numpy())
        counts = {"setup": setup, "boards": ranking.boards, "instances": len(times), "solved": solved}
        return counts | {"PAR-2 (s)": times.mean(), "95% low": low, "95% high": high, "median (s)": times.median()}

    scores = ranking.scores.with_virtual_best()
    for setup, times in scores.par2.items():
        yield row(setup, times, scores.solved[setup].sum()) | {
            "left out": ranking.left_out,
            "skipped": scores.skipped[setup].sum(),
            "not yet known": scores.not_yet_known[setup].sum(),
            "PAR-2 at best (s)": scores.at_best[setup].mean(),
        }
    if len(ranking.settled):
        yield row(_PRESOLVE_ALONE, ranking.settled, len(ranking.settled))


def cactus_plot(data: Data, rankings: list[Ranking], styles: SetupStyles) -> Plot | Absent:
    title = "Cactus plot"
    panels = [
        (ranking, setups)
        for ranking in rankings
        if ranking.scores.solved.to_numpy().any()
        for setups in styles.split_into_panels(ranking.scores.par2.columns)
    ]
    if not panels:
        return Absent(title, "no backend solved a board that every setup was given" if rankings else _NEEDS_SOLVING)
    caption = "The ranked instances that each setup solved, sorted by time. Lower and longer is better."
    plot = Plot("cactus", title, caption, ("setup", _VIRTUAL_BEST))
    for ranking, setups in plot.limit_panels(panels):
        panel, scores = plot.add_panel(ranking.boards), ranking.scores.with_virtual_best()
        lines = {setup: styles[setup] for setup in setups}
        if _VIRTUAL_BEST in scores.par2:
            lines[_VIRTUAL_BEST] = figures.BASELINE | {"marker": ""}
        for setup, style in lines.items():
            times = scores.par2.loc[scores.solved[setup], setup].sort_values()
            line = _add_subjects(data, pd.DataFrame({"seconds": times, "rank": np.arange(1, len(times) + 1)}))
            drawn = line.iloc[np.unique(np.linspace(0, len(line) - 1, min(len(line), MAX_POINTS)).astype(int))]
            step = 1 + len(drawn) // 15
            panel.axes.plot(drawn["rank"], drawn["seconds"], label=wrap_label(setup), markevery=step, **style)
            linked = sample_points(line, len(setups) + 1)
            panel.link_points(linked["rank"], linked["seconds"], linked["subject"])
        panel.label_axes("instances solved", "seconds each", log="y")
        panel.axes.xaxis.get_major_locator().set_params(integer=True)
    return plot


class _Pair(NamedTuple):
    """Two setups to plot against each other."""

    title: str
    scores: Scores
    setups: list[str]


def pairwise_plot(data: Data, rankings: list[Ranking]) -> Plot | Absent:
    title, pairs = "Setup against setup", []
    for ranking in rankings:
        leading = list(combinations(ranking.scores.par2.columns, 2))[: max(1, _MAX_PAIRS // len(rankings))]
        pairs += [_Pair(ranking.boards, ranking.scores, list(setups)) for setups in leading]
    pairs += _presolved_against_raw(data, rankings)
    pairs = [pair for pair in pairs if not pair.scores.is_undecided[pair.setups].any(axis=1).all()]
    if not pairs:
        return Absent(title, "it takes two setups with task=solve on the same boards")
    caption = (
        "Seconds on each instance, for the leading setups; above the line, the setup on the horizontal axis is"
        " faster. Unsolved instances are drawn at twice the limit. Trials that were skipped or are not yet known are"
        " left out."
    )
    plot = Plot("pairwise", title, caption, ("setup", "skipped"))
    for pair in plot.limit_panels(pairs):
        _draw_pair(plot.add_panel(pair.title), data, pair.scores, pair.setups)
    return plot


def _presolved_against_raw(data: Data, rankings: list[Ranking]) -> Iterator[_Pair]:
    """Pair each layout's best setup with presolve and its best without, on all the boards of that layout."""
    ranked = [ranking for ranking in rankings if len(ranking.scores.par2)]
    best_raw = {ranking.layout: ranking.scores.par2.columns[0] for ranking in ranked if not ranking.presolve}
    for ranking in ranked:
        if ranking.presolve and ranking.layout in best_raw:
            setups = [ranking.scores.par2.columns[0], best_raw[ranking.layout]]
            chosen = data.trials["setup"].isin(setups) & data.trials["layout"].isin([ranking.layout])
            scores = _score(data, chosen & data.of_instance("rows").notna())
            if len(scores.par2):
                yield _Pair(ranking.boards.removeprefix("presolved "), scores, setups)


def _draw_pair(panel: Panel, data: Data, scores: Scores, setups: list[str]) -> None:
    points = scores.par2[setups].set_axis(["x", "y"], axis=1).assign(both=scores.solved[setups].all(axis=1))
    points = points[~scores.is_undecided[setups].any(axis=1)]
    drawn = sample_points(_add_subjects(data, points))
    groups = (drawn["both"], figures.PLAIN, "both solved"), (~drawn["both"], figures.HIGHLIGHTED, "not both")
    for is_chosen, style, label in groups:
        if len(part := drawn[is_chosen]):
            panel.scatter(part["x"], part["y"], part["subject"], label=label, alpha=0.7, **style)
    panel.draw_diagonal(points["x"], points["y"])
    panel.label_axes(setups[0], setups[1], log="xy")


def _add_subjects(data: Data, by_instance: pd.DataFrame) -> pd.DataFrame:
    return by_instance.join(data.instances[["subject", "is_listed"]])
