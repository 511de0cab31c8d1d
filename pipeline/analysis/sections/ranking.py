"""Sections that compare setups: PAR-2 scores, tests in pairs, cactus plots and pairwise plots.

Setups are ranked separately for each layout and each setting of presolve, so that all of them get the same boards. The
instance is the unit of every interval and test. A setup's trials on it, over all solver seeds and repetitions, are
first averaged, so that neither a lucky seed nor the number of seeds decides anything.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import GRID, Data
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import MAX_POINTS, Panel, Plot, SetupStyles, sample_points
from pipeline.analysis.render.tables import Table
from pipeline.analysis.stats import MIN_FOR_INTERVAL, Difference, bootstrap_interval, compare_pairs, instances_needed
from pipeline.core.arrays import Floats
from pipeline.core.errors import Termination
from pipeline.core.text import counted, first_few

_VIRTUAL_BEST = "virtual best"
_PRESOLVE_ALONE = "presolve alone"
_MAX_PLOTTED_PAIRS = 6  # of all kinds of board together, although each kind gets at least one
_MAX_PLOTTED_SEEDS = 10
_DIGITS = 12  # of a logarithm that count, since means of equal scores over more seeds may differ in later ones


class Scores(NamedTuple):
    """Tables with a row for each instance and a column for each setup, by rising PAR-2. Each is a mean over trials.

    A trial's score is its measure, or twice the measure's ceiling if it was not solved. `par2` has the mean score,
    `log` the mean of its logarithm, and the others the shares of trials. One that was skipped, or stopped under a lower
    limit, counts as unsolved although it might still be solved. A `negligible` one is below the measure's resolution.
    """

    par2: pd.DataFrame
    log: pd.DataFrame
    solved: pd.DataFrame
    skipped: pd.DataFrame
    not_yet_known: pd.DataFrame
    negligible: pd.DataFrame

    def with_virtual_best(self) -> "Scores":
        """Add a first column with the results of the best setup on each instance, if there are several setups."""
        if len(self.par2.columns) < 2:
            return self
        best = np.arange(len(self.par2)), self.par2.to_numpy().argmin(axis=1)
        columns = (pd.Series(table.to_numpy()[best], table.index, name=_VIRTUAL_BEST) for table in self)
        return Scores._make(pd.concat(pair, axis=1) for pair in zip(columns, self, strict=True))

    def informative(self, setups: list[str]) -> pd.Series:
        """Return the instances on which both setups had their full chance, and which one of them solved."""
        return ~self.undecided[setups].any(axis=1) & self.solved[setups].any(axis=1)

    @property
    def undecided(self) -> pd.DataFrame:
        return (self.skipped + self.not_yet_known) > 0


class Ranking(NamedTuple):
    """The setups on one layout, with one setting of presolve.

    `scores` covers the instances that every setup was given and that needed a backend, and `is_ranked` marks their
    trials. `left_out` counts the instances that only some setups were given. `settled` has the measure of each instance
    that presolve settled by itself.
    """

    layout: str
    presolve: bool
    scores: Scores
    is_ranked: pd.Series
    left_out: int
    settled: pd.Series

    @property
    def boards(self) -> str:
        return f"{'presolved' if self.presolve else 'raw'} {_boards_of(self.layout)}"


def _boards_of(layout: str) -> str:
    return "grids" if layout == GRID else f"{layout} boards"


def rank_setups(data: Data) -> list[Ranking]:
    trials, rankings, is_comparable = data.trials, [], _is_comparable(data)
    is_settled = data.is_solved & trials["presolved_constraints"].isin([0]) & trials["solve_wall_s"].isna()
    for layout in trials["layout"][is_comparable].unique().sort_values():
        for presolve in (True, False):
            chosen = is_comparable & trials["layout"].isin([layout]) & trials["presolve"].isin([presolve])
            if chosen.any():
                settled = data.measure.of(trials)[chosen & is_settled].groupby(trials["instance"]).mean()
                chosen &= ~trials["instance"].isin(settled.index)
                scores = _score(data, chosen)
                left_out = trials["instance"][chosen].nunique() - len(scores.par2)
                chosen &= trials["instance"].isin(scores.par2.index)
                rankings.append(Ranking(layout, presolve, scores, chosen, left_out, settled))
    return rankings


def _is_comparable(data: Data) -> pd.Series:
    is_built = data.of_instance("termination").isin([Termination.FINISHED])
    return data.trials["task"].isin(["solve"]) & is_built & ~data.lacks_measure


def _trial_scores(data: Data) -> pd.Series:
    return data.measure.of(data.trials).where(data.is_solved, 2 * data.ceiling)


def _log_scores(data: Data) -> pd.Series:
    return np.log(_trial_scores(data).clip(lower=data.measure.resolution))


def _score(data: Data, chosen: pd.Series) -> Scores:
    """Score the chosen trials, on the instances that all their setups were given."""
    trials, is_chosen = data.trials, chosen.to_numpy(bool)
    rows, instances = pd.factorize(trials["instance"].to_numpy()[is_chosen], sort=True)
    columns, setups = pd.factorize(trials["setup"].array[is_chosen], sort=True)
    cells, shape = rows * len(setups) + columns, (len(instances), len(setups))

    def total(values: pd.Series) -> Floats:
        sums: Any = np.bincount(cells, weights=values.to_numpy(float)[is_chosen], minlength=shape[0] * shape[1])
        return sums.reshape(shape)

    repetitions = total(chosen)
    is_common = repetitions.all(axis=1)

    def mean(values: pd.Series) -> pd.DataFrame:
        means = total(values)[is_common] / repetitions[is_common]
        return pd.DataFrame(means, instances[is_common], list(map(str, setups)))

    scores, is_skipped = _trial_scores(data), trials["termination"].isin([Termination.SKIPPED])
    shares = data.is_solved, is_skipped, data.is_not_yet_known, scores < data.measure.resolution
    tables = list(map(mean, (scores, _log_scores(data), *shares)))
    best_first = tables[0].mean().sort_values().index if is_common.any() else tables[0].columns[:0]
    return Scores._make(table[best_first] for table in tables)


def ranking_warnings(data: Data, rankings: list[Ranking]) -> list[str]:
    warnings = [
        f"{one.boards} are ranked on only {len(one.scores.par2):,} of {len(one.scores.par2) + one.left_out:,}"
        " instances, since the others were not given to every setup"
        for one in rankings
        if one.left_out
    ]
    if lacking := sorted(data.trials["setup"][data.lacks_measure].unique()):
        warnings.append(f"rankings and plots leave out {first_few(lacking, ', ')}, for lack of {data.measure.column}")
    return warnings


# PAR-2


def par2_table(data: Data, rankings: list[Ranking]) -> Table | None:
    frame, measure = pd.DataFrame([row for ranking in rankings for row in _par2_rows(data, ranking)]), data.measure
    if not len(frame):
        return None
    limit = f" of {data.ceiling:g} s" * measure.is_time
    caption = (
        f"PAR-2 is the mean {measure.noun}, with each unsolved trial counted as twice {measure.ceiling_noun}{limit}."
        " Its interval is a bootstrap over the instances that every setup was given."
    )
    if "spread" in frame:
        caption += (
            " A setup's solver seeds and repetitions are averaged on each instance. The spread is the ratio of the"
            " worst to the best of them, on the median instance."
        )
    counts = frame.reindex(columns=["left out", "skipped", "not yet known"]).fillna(0)
    if counts[["skipped", "not yet known"]].any(axis=None):
        caption += (
            " Trials that were skipped, or stopped by a lower limit, count as unsolved, so PAR-2 is an upper bound."
        )
    unneeded = ["left out"] * (not counts["left out"].any())
    unneeded += ["skipped", "not yet known"] * (not counts[["skipped", "not yet known"]].any(axis=None))
    frame = frame.drop(columns=unneeded, errors="ignore")
    by_seed = " The best and the worst seed are the PAR-2 of single solver seeds." * (
        measure.with_unit("best seed") in frame
    )
    table = Table("par2", "Ranking by PAR-2", caption + by_seed, frame, group="{boards}")

    columns = ["setup", "solved", measure.with_unit("PAR-2"), "95% low", "95% high", "spread"]
    paper = frame[frame.columns.intersection(columns)].assign(setup=_without_raw(frame["setup"]))
    paper["boards"] = frame["boards"] + ", " + frame["instances"].map(lambda number: counted(number, "instance"))
    paper = paper[frame["setup"] != _PRESOLVE_ALONE] if (frame["setup"] != _PRESOLVE_ALONE).any() else paper
    return replace(table, paper=replace(table, caption=caption, frame=paper))


def _without_raw(setups: pd.Series) -> pd.Series:
    """Shorten the names of setups that stand under a subheading which says "raw"."""
    return setups.str.removesuffix(" raw")


def _par2_rows(data: Data, ranking: Ranking) -> Iterator[dict[str, object]]:
    unit = data.measure.with_unit

    def row(setup: str, values: pd.Series, solved: float) -> dict[str, object]:
        low, high = bootstrap_interval(values.to_numpy()) if len(values) >= MIN_FOR_INTERVAL else (np.nan, np.nan)
        counts = {"setup": setup, "boards": ranking.boards, "instances": len(values), "solved": round(solved, 9)}
        return counts | {
            unit("PAR-2"): values.mean(),
            "95% low": low,
            "95% high": high,
            unit("median"): values.median(),
        }

    scores, spreads = ranking.scores.with_virtual_best(), _spreads(data, ranking)
    for setup, values in scores.par2.items():
        undecided = {"skipped": scores.skipped[setup].sum(), "not yet known": scores.not_yet_known[setup].sum()}
        yield (
            row(setup, values, scores.solved[setup].sum())
            | {"left out": ranking.left_out, **undecided}
            | spreads.get(setup, {})
        )
    if len(ranking.settled):
        yield row(_PRESOLVE_ALONE, ranking.settled, len(ranking.settled))


def _spreads(data: Data, ranking: Ranking) -> dict[str, dict[str, object]]:
    """Describe how the trials of each setup differ, if it has several on an instance."""
    if ranking.is_ranked.sum() == ranking.scores.par2.size:
        return {}
    trials = data.trials.loc[ranking.is_ranked, ["setup", "seeded_setup", "instance"]].assign(score=_trial_scores(data))
    found, unit = {}, data.measure.with_unit
    for setup, own in trials.groupby("setup", observed=True):
        scores = own["score"].clip(lower=data.measure.resolution).groupby(own["instance"])
        if len(own) > scores.ngroups:
            found[setup] = {"trials each": len(own) / scores.ngroups, "spread": (scores.max() / scores.min()).median()}
        by_seed = (
            own.groupby(["instance", "seeded_setup"], observed=True)["score"].mean().unstack().dropna(axis=1).mean()
        )
        if len(by_seed) > 1:
            found[setup] |= {unit("best seed"): by_seed.min(), unit("worst seed"): by_seed.max()}
    return found


# Setups in pairs


class Pair(NamedTuple):
    """Two setups on the same instances. `log_ratio` is that of `second` to `first`, and is not negative.

    `ranking` is None if the two are one backend with and without presolve.
    """

    boards: str
    ranking: Ranking | None
    scores: Scores
    first: str
    second: str
    log_ratio: Difference

    @property
    def setups(self) -> list[str]:
        return [self.first, self.second]

    @property
    def is_used(self) -> pd.Series:
        return self.scores.informative(self.setups)

    @property
    def with_unsolved(self) -> int:
        return int((self.scores.solved.loc[self.is_used, self.setups] < 1).any(axis=1).sum())

    @property
    def with_negligible(self) -> int:
        return int(self.scores.negligible.loc[self.is_used, self.setups].any(axis=1).sum())

    @property
    def left_out(self) -> int:
        """The instances that one setup solved, but on which one was skipped or had a lower limit."""
        return int((self.scores.solved[self.setups].any(axis=1) & ~self.is_used).sum())

    @property
    def is_won(self) -> bool:
        """Whether `first` is significantly better, and no instance that only `second` solved was left out."""
        is_missed = self.scores.undecided[self.first] & (self.scores.solved[self.second] > 0)
        return self.log_ratio.is_significant and not is_missed.any()

    @property
    def verdict(self) -> str:
        if np.isnan(self.log_ratio.p):
            return "too few instances for a test"
        return "differs" if self.log_ratio.is_significant else "not significant"


def compare_setups(data: Data, rankings: list[Ranking]) -> list[Pair]:
    """Compare all setups within each ranking, best first, and then each backend with and without presolve."""
    pairs, samples = [], []
    for ranking, boards, chosen in [*((one, one.boards, one.is_ranked) for one in rankings), *_presolve_pairs(data)]:
        scores = ranking.scores if ranking else _score(data, chosen)
        by_seed = _log_scores_by_seed(data, chosen)
        for first, second in combinations(scores.log.mean().sort_values(kind="stable").index, 2):
            differences = (scores.log[second] - scores.log[first])[scores.informative([first, second])]
            if not len(differences):
                continue
            if differences.mean() < 0:
                first, second, differences = second, first, -differences
            balanced = differences
            if by_seed is not None:  # a seed that only one of them has gives NaN, which the mean leaves out
                balanced = (by_seed[second] - by_seed[first]).groupby("instance").mean()[differences.index]
            pairs.append((boards, ranking, scores, first, second))
            samples.append((differences.round(_DIGITS).to_numpy(), balanced.round(_DIGITS).to_numpy()))
    return [Pair(*pair, found) for pair, found in zip(pairs, compare_pairs(samples), strict=True)]


def _log_scores_by_seed(data: Data, chosen: pd.Series) -> pd.DataFrame | None:
    """Return a column for each setup, and a row for an instance's first solver seed, its second, and so on.

    Return None if every setup has one seed.
    """
    keys = data.trials.loc[chosen, ["setup", "instance", "seeded_setup"]]
    if keys["seeded_setup"].nunique() == keys["setup"].nunique():
        return None
    logs = keys.assign(log=_log_scores(data)).groupby([*keys], observed=True, as_index=False)["log"].mean()
    logs["number"] = logs.groupby(["setup", "instance"], observed=True).cumcount()
    return logs.pivot(index=["instance", "number"], columns="setup", values="log")


def _presolve_pairs(data: Data) -> Iterator[tuple[None, str, pd.Series]]:
    """Choose the trials of each backend that has both settings of presolve, on all the boards of a layout."""
    trials, is_comparable = data.trials, _is_comparable(data)
    present = trials.loc[is_comparable, ["layout", "setup"]].drop_duplicates().astype(str)
    known = set(present.itertuples(index=False, name=None))
    for layout, setup in sorted(known):
        if (layout, raw := f"{setup} raw") in known:
            chosen = is_comparable & trials["layout"].isin([layout]) & trials["setup"].isin([setup, raw])
            yield None, _boards_of(layout), chosen


def comparison_table(data: Data, pairs: list[Pair]) -> Table | None:
    if not pairs:
        return None
    rows, measure = [], data.measure
    for pair in pairs:
        size, *ratio, p = pair.log_ratio
        lead = (pair.scores.log[pair.second] - pair.scores.log[pair.first])[pair.is_used].round(_DIGITS)
        counts = size, (lead > 0).sum(), (lead < 0).sum(), pair.with_unsolved, pair.left_out
        rows.append((pair.boards, pair.first, pair.second, *np.exp(ratio), p, pair.verdict, *counts))
    columns = ["boards", "first", "second", "ratio", "95% low", "95% high", "p", "verdict"]
    columns += ["instances", "first wins", "second wins", "with unsolved trials", "left out"]
    frame = pd.DataFrame(rows, columns=columns)
    num_tests = int((frame["instances"] >= MIN_FOR_INTERVAL).sum())
    caption = (
        f"The ratio is the {measure.noun} of the second setup over that of the first, as a geometric mean over solver"
        " seeds and repetitions, and then over the instances that either solved. An unsolved trial counts as twice"
        f" {measure.ceiling_noun}. `p` is the greater value from a paired `t`-test and Wilcoxon's signed-rank test,"
        f" with Holm's correction for {counted(num_tests, 'comparison')}; the intervals are not corrected."
    )
    if any(pair.with_negligible for pair in pairs):
        caption += f" The ratios depend on {measure.resolution_rule}."
    if most := frame["left out"].max():
        caption += (
            f" A pair leaves out up to {counted(most, 'instance')} on which one setup was skipped or had a lower limit,"
            " and this favours that setup."
        )
    if frame["p"].isna().any():
        caption += f" There is no `p` with fewer than {instances_needed(num_tests)} instances, too few for a test."
    table = Table(
        "comparison",
        "Setups in pairs",
        caption,
        frame,
        group="{boards}",
        optional=columns[-2:],
        row_name="{first} against {second}",
    )

    is_raw = frame["boards"].str.startswith("raw ")
    paper = frame[columns[:7]].assign(
        **{one: frame[one].mask(is_raw, _without_raw(frame[one])) for one in columns[1:3]}
    )
    counts_by_kind = frame.groupby("boards")["instances"].agg(["min", "max"])
    extents = {
        kind: f"{low:,} to " * (low < high) + counted(high, "instance")
        for kind, low, high in counts_by_kind.itertuples()
    }
    paper["boards"] += ", " + frame["boards"].map(extents)
    return replace(table, paper=replace(table, frame=paper))


# Figures


def cactus_plot(data: Data, rankings: list[Ranking], styles: SetupStyles) -> Plot | None:
    panels = [
        (ranking, setups)
        for ranking in rankings
        if ranking.scores.solved.to_numpy().any()
        for setups in styles.split_into_panels(ranking.scores.par2.columns)
    ]
    if not panels:
        return None
    measure = data.measure
    caption = f"The instances that each setup solved, sorted by {measure.noun}. Lower and longer is better."
    if any(ranking.is_ranked.sum() > ranking.scores.par2.size for ranking, _ in panels):
        caption += " Each of a setup's `k` trials on an instance counts as `1/k` of it."
    if data.trials["seeded_setup"].nunique() > data.trials["setup"].nunique():
        caption += f" For up to {_MAX_PLOTTED_SEEDS} solver seeds, each has a faint line."
    plot = Plot("cactus", "Cactus plot", caption)
    for ranking, setups in plot.limit_panels(panels):
        panel, par2 = plot.add_panel(ranking.boards), ranking.scores.par2
        trials = data.trials.loc[ranking.is_ranked, ["setup", "seeded_setup", "instance"]]
        for setup in setups:
            own = trials[trials["setup"] == setup]
            if 1 < own["seeded_setup"].nunique() <= _MAX_PLOTTED_SEEDS:
                faint = {"color": styles[setup]["color"], "linewidth": 0.6, "alpha": 0.35}
                for seeded, part in own.groupby("seeded_setup", observed=True):
                    panel.line(_cactus_line(data, part, len(setups))[["x", "y"]], seeded, faint, in_legend=False)
            line = _cactus_line(data, own, len(setups))
            panel.line(line, setup, styles[setup] | {"markevery": 1 + len(line) // 12})
        if len(par2.columns) > 1:
            is_best = trials["setup"].astype(str) == trials["instance"].map(par2.idxmin(axis=1))
            panel.line(
                _cactus_line(data, trials[is_best], len(setups)), _VIRTUAL_BEST, figures.BASELINE | {"marker": ""}
            )
        panel.label_axes("instances solved", measure.with_unit(measure.noun), log="y")
        panel.axes.xaxis.get_major_locator().set_params(integer=True)
    return plot


def _cactus_line(data: Data, trials: pd.DataFrame, num_lines: int) -> pd.DataFrame:
    """Return evenly spaced points of the line of these trials. Those that the page lists are linked to their trials."""
    share = 1 / trials.groupby("instance")["instance"].transform("size")
    solved = trials.index[data.is_solved[trials.index]]
    y = data.measure.of(data.trials.loc[solved, [data.measure.column]]).sort_values()
    line = pd.DataFrame({"x": share[y.index].cumsum(), "y": y, "trial": y.index})
    line = line.iloc[np.unique(np.linspace(0, len(line) - 1, min(len(line), MAX_POINTS // num_lines)).astype(int))]
    instances = data.instances.loc[trials["instance"][line.index], ["subject", "is_listed"]].set_axis(line.index)
    return line.assign(subject=instances["subject"].where(instances["is_listed"] & data.is_listed[line.index]))


def pairwise_plot(data: Data, pairs: list[Pair]) -> Plot | None:
    by_boards: dict[str, list[Pair]] = {}
    for pair in pairs:
        by_boards.setdefault(pair.boards, []).append(pair)
    if not by_boards:
        return None
    measure = data.measure
    caption = (
        f"The {measure.noun} on each instance for the leading pairs, as a geometric mean over solver seeds and"
        " repetitions. Above the line, the setup on the horizontal axis is better. An unsolved trial counts as twice"
        f" {measure.ceiling_noun}."
    )
    plot = Plot("pairwise", "Setup against setup", caption)
    leading = [pair for own in by_boards.values() for pair in own[: max(1, _MAX_PLOTTED_PAIRS // len(by_boards))]]
    for pair in plot.limit_panels(leading):
        _draw_pair(plot.add_panel(pair.boards), data, pair)
    return plot


def _draw_pair(panel: Panel, data: Data, pair: Pair) -> None:
    scores, setups = pair.scores, pair.setups
    points = (
        np.exp(scores.log[setups]).set_axis(["x", "y"], axis=1).assign(both=(scores.solved[setups] == 1).all(axis=1))
    )
    points = points[pair.is_used]
    drawn = sample_points(points.join(data.instances[["subject", "is_listed"]]))
    for column, setup in zip(("trial", "other_trial"), setups, strict=True):
        instances = data.trials["instance"][data.trials["setup"] == setup].drop_duplicates()
        drawn = drawn.assign(**{column: pd.Series(instances.index, instances.to_numpy())})
    panel.scatter(
        drawn[drawn["both"]], "both solved", figures.PLAIN | {"alpha": 0.7}, in_legend=not drawn["both"].all()
    )
    panel.scatter(drawn[~drawn["both"]], "not both", figures.HIGHLIGHTED | {"alpha": 0.7})
    panel.draw_diagonal(points["x"], points["y"])
    panel.label_axes(data.measure.with_unit(pair.first), data.measure.with_unit(pair.second), log="xy")
