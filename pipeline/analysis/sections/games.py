"""Sections on whole games: win rates, other programs' rates, players in pairs, and the transition over mine density."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from itertools import pairwise
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import LIMIT_ENDINGS, Data, is_true
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import Plot
from pipeline.analysis.render.tables import Table
from pipeline.core.arrays import Floats
from pipeline.core.proportions import Z_95, Proportion
from pipeline.core.text import counted, first_few, join_with_and
from pipeline.generators.games import Rules

_MIN_DENSITIES = 3
_BOARD = "{board} with {mines} mines, rule {start}"  # from the columns of `_describe`
_MEASURES = {"flagged": "share of mines flagged", "won": "share of games won", "effort": "effort per game"}


class GameResult(NamedTuple):
    """All the batches of one player under one set of the generator's options.

    `won` counts the games that were `too_hard` as lost. The other figures leave out the batches that met a limit.
    `effort` is a mean with its standard error, and `outcomes` has the letters of each finished batch by instance.
    """

    rules: Rules
    batch: int
    player: str
    won: Proportion
    too_hard: int
    flagged: Proportion
    guesses: float
    effort: tuple[float, float]
    seconds: float
    outcomes: dict[int, str]


def pool_batches(data: Data) -> list[GameResult]:
    """A batch that was played more than once counts once. One that failed a check or crashed does not count.

    Nor does the fixed set, which is there to compare nights and can repeat the run's own games.
    """
    trials = data.trials
    is_counted = trials["player"].notna() & (trials["instance"] >= 0)
    if not is_counted.any():
        return []
    is_counted &= ~is_true(data.of_instance("fixed")) & ~data.is_by_older_player
    is_counted &= data.is_solved | (trials["termination"].isin(LIMIT_ENDINGS) & trials["wall_s"].notna())
    batches = trials[is_counted].assign(parameters=data.of_instance("parameters")).sort_values("games")
    results = []
    for (parameters, player), own in batches.drop_duplicates(["instance", "setup"]).groupby(
        ["parameters", "setup"], observed=True
    ):
        options, done = json.loads(parameters), own[own["games"].notna()].sort_values("instance_id")
        batch, played = options.pop("batch"), int(done["games"].sum())
        stopped = batch * (len(own) - len(done))
        flagged = Proportion.pooled(
            map(Proportion.of_moments, done["flagged"], done["flagged_sd"], [batch] * len(done))
        )
        deviation = np.sqrt((done["effort_sd"] ** 2).mean() + done["effort"].var(ddof=0))
        result = GameResult(
            rules=Rules.of(**options),
            batch=batch,
            player=player,
            won=Proportion.of_successes(int(done["wins"].sum()), played + stopped),
            too_hard=int(done["too_hard"].sum()) + stopped,
            flagged=flagged,
            guesses=done["guesses"].sum() / played if played else np.nan,
            effort=(done["effort"].mean(), deviation / np.sqrt(max(1, played))),
            seconds=done["wall_s"].mean() / batch,
            outcomes=dict(zip(done["instance"], done["outcomes"], strict=True)),
        )
        results.append(result)
    return sorted(results, key=lambda one: (one.rules.rows * one.rules.cols, *vars(one.rules).values(), -one.won.mean))


def pooling_warnings(data: Data) -> list[str]:
    games = int(data.trials["games"][data.is_by_older_player].sum())
    warning = f"the win rates leave out {counted(games, 'game')} that an earlier version of the code played"
    return [warning] if games else []


def _grouped(results: list[GameResult], key: Callable[[GameResult], Hashable]) -> list[list[GameResult]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return list(groups.values())


def by_board(results: list[GameResult]) -> list[list[GameResult]]:
    """Group the players that got the same games, with the strongest first."""
    return _grouped(results, lambda one: (one.rules, one.batch))


def tables(results: list[GameResult]) -> Iterator[Table]:
    if not results:
        return
    curves = density_curves(results)
    built = (
        _midpoints_table(curves),
        _win_rates_table(results),
        _references_table(results),
        _pairs_table(results),
    )
    yield from (table for table in built if len(table.frame))


def _describe(rules: Rules) -> dict[str, Any]:
    return {"board": f"{rules.rows} x {rules.cols}", "mines": rules.mines, "start": f"{rules.rule} {list(rules.click)}"}


def _percentages(name: str, share: Proportion) -> dict[str, float]:
    low, high = share.interval if share.size else (np.nan, np.nan)
    return {f"{name} %": 100 * share.mean, f"{name} low": 100 * low, f"{name} high": 100 * high}


def _win_rates_table(results: list[GameResult]) -> Table:
    rows, has_too_hard = [], any(one.too_hard for one in results)
    for one in results:
        row = _describe(one.rules) | {"player": one.player, "games": one.won.size, **_percentages("won", one.won)}
        if has_too_hard:
            at_most = Proportion.of_successes(one.won.total + one.too_hard, one.won.size)
            row |= {"too hard": one.too_hard, **_percentages("won or too hard", at_most)}
        rows.append(row | _percentages("flagged", one.flagged) | {"guesses": one.guesses, "ms": 1000 * one.seconds})
    caption = "The guesses and the milliseconds are means for one game."
    table = Table("win_rates", "Win rates", caption, pd.DataFrame(rows), group=_BOARD, decimals=2)
    columns = "player", "games", "won %", "won low", "won high", "too hard"
    return table.with_paper_columns({name: name for name in columns}, "The share of the games that each player won.")


# Other programs' win rates


class _Reference(NamedTuple):
    """A win rate of the program MineSweeperProb. `player` is the one of ours to set beside it."""

    rules: Rules
    player: str
    method: str
    percent: float
    games: int


def _references() -> Iterator[_Reference]:
    """The rates of PSEQ are those in the program's README. The others were measured by running it."""
    boards = (9, 9, 10, (2, 2)), (16, 16, 40, (2, 2)), (16, 30, 99, (3, 3))
    rates = {
        ("safe", "safest", "safest"): [(89.45, 200_000), (74.38, 100_000), (35.68, 60_000)],
        ("opening", "certain", "certain"): [(91.89, 200_000), (71.54, 100_000), (16.26, 60_000)],
        ("safe", "best", "PSEQ"): [(91.678, 10**8), (78.123, 10**8), (39.616, 10**8)],
        ("safe", "best", "PSEQ-D256"): [(91.695, 10**8), (78.230, 10**8), (40.047, 10**8)],
        ("opening", "best", "PSEQ"): [(97.145, 10**8), (88.927, 10**8), (52.784, 10**8)],
        ("opening", "best", "PSEQ-D256"): [(97.167, 10**8), (89.076, 10**8), (53.450, 10**8)],
    }
    for (rule, player, method), figures_by_board in rates.items():
        for (rows, cols, mines, click), (percent, games) in zip(boards, figures_by_board, strict=True):
            rules = Rules(rows, cols, mines, "opening", click) if rule == "opening" else Rules.of(rows, cols, mines)
            yield _Reference(rules, player, method, percent, games)


def _compare_with_references(results: list[GameResult]) -> list[tuple[GameResult, _Reference, str]]:
    """Test each difference at the 5% level, with Bonferroni's correction for the number of them."""
    pairs = [(one, other) for one in results for other in _references() if other[:2] == (one.rules, one.player)]
    compared = []
    for one, other in pairs:
        rate = other.percent / 100
        error = np.sqrt(rate * (1 - rate) * (1 / one.won.size + 1 / other.games))
        margin = error * NormalDist().inv_cdf(1 - 0.025 / len(pairs))
        is_lower = one.won.mean + one.too_hard / one.won.size < rate - margin
        compared.append((one, other, "higher" if one.won.mean > rate + margin else "lower" if is_lower else "agrees"))
    return compared


def describe_agreement(results: list[GameResult]) -> str:
    """Return a sentence on the players whose method is the reference's own, if there are any."""
    compared = [
        (one, verdict) for one, other, verdict in _compare_with_references(results) if other.method == one.player
    ]
    if not compared:
        return ""
    players = join_with_and(sorted({one.player for one, _ in compared}))
    others = [f"{one.player} is {verdict} on {one.rules}" for one, verdict in compared if verdict != "agrees"]
    agreeing = f"{len(compared) - len(others)} of {counted(len(compared), 'comparison')}"
    sentence = f" For {players}, the win rate agrees with that of the program MineSweeperProb in {agreeing}."
    chance = f" But {first_few(others, '; ')}. Chance alone causes such a difference in one study of 20."
    return sentence + chance * bool(others)


def _references_table(results: list[GameResult]) -> Table:
    rows = [
        _describe(one.rules)
        | {
            "player": one.player,
            "reference": f"its {other.method}" if other.method == one.player else other.method,
            "reference %": other.percent,
        }
        | _percentages("won", one.won)
        | {"ours": verdict}
        for one, other, verdict in _compare_with_references(results)
    ]
    caption = (
        "The references are win rates of the program MineSweeperProb. PSEQ and PSEQ-D256 are the methods of Tu, Li,"
        " Chen, Zu and Gu (2017), whose rates its README gives from 100 million games or more. The rates of its"
        " safest and certain are not published: we measured them by running it for 60,000 to 200,000 games. Ours"
        " agrees unless the difference is significant at the 5% level, allowing for the number of rows."
    )
    return Table(
        "references",
        "Reference win rates",
        caption,
        pd.DataFrame(rows),
        row_name="{player} against {reference}",
        group=_BOARD,
        decimals=2,
    )


# Players in pairs


def _pairs_table(results: list[GameResult]) -> Table:
    rows = []
    for first, second in (pair for board in by_board(results) for pair in pairwise(board)):
        if common := first.outcomes.keys() & second.outcomes.keys():
            won, also_won = (
                np.frombuffer("".join(one.outcomes[key] for key in common).encode(), "S1") == b"W"
                for one in (first, second)
            )
            gains, losses, games = int((won & ~also_won).sum()), int((also_won & ~won).sum()), len(won)
            ties = games - gains - losses
            score = Proportion(games, gains + ties / 2, gains + ties / 4)  # each game scores 1, a half or 0
            lead = {name: 2 * value - 100 for name, value in _percentages("lead", score).items()}
            counts = {"games": games, "only first won": gains, "only second won": losses}
            rows.append(_describe(first.rules) | {"first": first.player, "second": second.player} | counts | lead)
    caption = (
        "Each player against the next weaker one, on the games that both played. The lead is the difference between"
        " their win rates in percentage points, with its 95% interval. A game that was too hard counts as lost."
    )
    return Table(
        "pairs",
        "Players in pairs",
        caption,
        pd.DataFrame(rows),
        row_name="{first} against {second}",
        group=_BOARD,
        decimals=2,
    )


# The transition over mine density


class Curve(NamedTuple):
    """The results of one player on boards that differ only in their number of mines, by rising density."""

    label: str
    points: list[GameResult]

    @property
    def densities(self) -> Floats:
        return np.array([one.rules.mines / (one.rules.rows * one.rules.cols) for one in self.points])

    def values(self, measure: str) -> Floats:
        """Return three rows: the means of one of `_MEASURES`, and the low and high ends of their 95% intervals."""
        if measure == "effort":
            means, errors = np.array([one.effort for one in self.points]).T
            return np.array([means, means - Z_95 * errors, means + Z_95 * errors])
        return np.array([(share.mean, *share.interval) for share in (getattr(one, measure) for one in self.points)]).T


def density_curves(results: list[GameResult]) -> list[Curve]:
    groups = _grouped(
        [one for one in results if one.flagged.size],
        lambda one: (one.rules.rows, one.rules.cols, one.rules.rule, one.rules.click, one.batch, one.player),
    )
    groups = [points for points in groups if len({one.rules.mines for one in points}) >= _MIN_DENSITIES]
    names = [f"{points[0].player} on {_describe(points[0].rules)['board']}" for points in groups]
    return [
        Curve(f"{name}, {_describe(points[0].rules)['start']}" if names.count(name) > 1 else name, points)
        for name, points in zip(names, groups, strict=True)
    ]


class Location(NamedTuple):
    """A density with its 95% interval. Each is NaN if it is outside the densities that were played."""

    density: float
    low: float
    high: float


def describe_bounds(found: Location) -> str:
    low, high = ("unknown" if np.isnan(bound) else f"{bound:.3f}" for bound in found[1:])
    return f"95% interval {low} to {high}"


def midpoint(curve: Curve, measure: str) -> Location:
    """Return where a share falls through a half, on straight lines between the points.

    The interval runs from where the lower ends of the points' intervals first fall through a half, to where their upper
    ends last do.
    """
    x, (means, lows, highs) = curve.densities, curve.values(measure)

    def crossings(y: Floats) -> Floats:
        left = np.flatnonzero((y[:-1] >= 0.5) & (y[1:] < 0.5))
        found = x[left] + (x[left + 1] - x[left]) * (y[left] - 0.5) / (y[left] - y[left + 1])
        return found if len(found) else np.array([np.nan])

    low, high = crossings(lows)[0] if lows[0] >= 0.5 else np.nan, crossings(highs)[-1] if highs[-1] < 0.5 else np.nan
    return Location(float(np.median(crossings(means))), low, high)


def peak(curve: Curve) -> Location:
    """Return the density of the greatest effort. Its interval reaches past each point that may be the highest."""
    means, lows, highs = curve.values("effort")
    if not means.any():
        return Location(np.nan, np.nan, np.nan)
    x, rivals = np.pad(curve.densities, 1, constant_values=np.nan), np.flatnonzero(highs >= lows.max())
    return Location(x[means.argmax() + 1], x[rivals[0]], x[rivals[-1] + 2])


def _locate(curve: Curve, measure: str) -> Location:
    return peak(curve) if measure == "effort" else midpoint(curve, measure)


def _midpoints_table(curves: list[Curve]) -> Table:
    marks = {"flagged": "half of the mines flagged", "won": "half of the games won", "effort": "greatest effort"}
    rows = [(curve.label, mark, *_locate(curve, measure)) for measure, mark in marks.items() for curve in curves]
    caption = (
        "The mine density at which each share falls through a half, and at which the effort peaks, with its 95%"
        " interval. The midpoints are read off straight lines between the points, so more densities make them more"
        " accurate. A blank value lies outside the densities that were played."
    )
    frame = pd.DataFrame(rows, columns=["curve", "point", "density", "low", "high"])
    return Table("midpoints", "Midpoints over mine density", caption, frame, group="{point}", decimals=4)


def density_plots(results: list[GameResult]) -> Iterator[Plot]:
    if not (curves := density_curves(results)):
        return
    caption = (
        "Vertical bars are 95% intervals. Each triangle on the axis marks the midpoint of its curve, or the peak of"
        " the effort, and the legend gives that density with its 95% interval. A ? stands for a density outside those"
        " that were played. A game that was too hard counts as lost, and with the flags and the effort that it had"
        " reached."
    )
    plot = Plot("play_density", "Play against mine density", caption)
    panels = [(group, measure) for group in figures.split_into_panels(curves) for measure in _MEASURES]
    for group, measure in plot.limit_panels(panels):
        panel = plot.add_panel("")
        for number, curve in enumerate(group):
            means, lows, highs = curve.values(measure)
            style, found = figures.series_style(number), _locate(curve, measure)
            if measure == "effort":
                lows = np.maximum(0, lows)
            numbers = ["?" if np.isnan(value) else f"{value:.3f}" for value in found]
            label = curve.label if np.isnan(found.density) else "{}: {} ({} to {})".format(curve.label, *numbers)
            panel.line(pd.DataFrame({"x": curve.densities, "y": means, "low": lows, "high": highs}), label, style)
            on_axis = {"transform": panel.axes.get_xaxis_transform(), "clip_on": False}
            panel.axes.plot(found.density, 0, "^", color=style["color"], markersize=5, **on_axis)
        if measure != "effort":
            panel.axes.set_ylim(-0.03, 1.03)
        panel.label_axes("mine density", _MEASURES[measure], log="y" if measure == "effort" else "")
    yield plot
