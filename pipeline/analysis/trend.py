"""Nights side by side: their verdicts, coverage and times, and whether the latest is worse than those before it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.checks import Covered
from pipeline.analysis.data import GRID, labelled, setup_names
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import Panel, Plot, wrapped
from pipeline.analysis.render.page import environment
from pipeline.analysis.render.tables import Absent, Table
from pipeline.analysis.report import CheckedResults, files_of, replace_files
from pipeline.analysis.verdict import Verdict
from pipeline.core.arrays import Floats
from pipeline.core.errors import InputError
from pipeline.core.files import write_text
from pipeline.core.outcomes import Answer, Termination
from pipeline.core.text import escape_surrogates, first_few
from pipeline.records.folder import FACTS
from pipeline.records.provenance import is_source

# A results folder as one night of a trend: its verdict, its coverage, what it ran on, and the trials that recur.


SETUP = ["task", "backend", "options", "presolve"]
CASE = ["instance_id", *SETUP]
_TIMES = ("wall_s", "timeout_s", "pace_s")


@dataclass(frozen=True, eq=False)
class Night:
    """`run` is the folder's latest record. `trials` are those of the fixed set, or all if it has none.

    `answered` has each combination of generator, layout and setup for which any trial of the night finished.
    """

    name: str
    run: Mapping[str, Any]
    verdict: Verdict
    gaps: list[str]
    failed_checks: list[str]
    covered: list[Covered]
    num_trials: int
    num_verified: int
    trials: pd.DataFrame
    answered: pd.DataFrame


def load_nights(places: Sequence[Path]) -> list[Night]:
    """In the order in which they began. A place may also be the folder that holds them."""
    folders = list(dict.fromkeys(folder.resolve() for place in places for folder in _folders(place)))
    names = [folder.name for folder in folders]
    nights = [_night(folder, folder.name if names.count(folder.name) == 1 else str(folder)) for folder in folders]
    return [night for _, night in sorted(nights, key=lambda dated: dated[0])]


def _folders(place: Path) -> list[Path]:
    if (place / "trials").is_dir():
        return [place]
    if found := sorted(trials.parent for trials in place.glob("*/trials") if trials.is_dir()):
        return found
    raise InputError(f"{place} holds no results, and nor does any folder in it")


def _night(folder: Path, name: str) -> tuple[str, Night]:
    """With the time at which it began."""
    judged = CheckedResults([folder], digests=True)
    data = judged.data.current
    about = {column: data.of_instance(column) for column in ("name", "generator", *FACTS["instances"])}
    columns = [*CASE, "trial_id", "layout", "termination", "is_wrong", *_TIMES, *FACTS["trials"]]
    is_fixed = data.of_instance("fixed").fillna(False).astype(bool)
    kept = (is_fixed | (not data.instances["fixed"].any())) & ~data.trials["termination"].isin([Termination.SKIPPED])
    trials = data.trials[columns].assign(**about).astype({"layout": "string"})
    finished = trials[trials["termination"].isin([Termination.FINISHED])]
    night = Night(
        name=escape_surrogates(name),
        run=data.runs[-1] if data.runs else {},
        verdict=judged.verdict,
        gaps=[gap.detail for gap in judged.gaps],
        failed_checks=[check.name for check in judged.checks if len(check.failures)],
        covered=judged.covered,
        num_trials=len(data.trials),
        num_verified=int(data.trials["verified"].sum()),
        trials=trials[kept],
        answered=finished[["generator", "layout", *SETUP]].drop_duplicates(),
    )
    return data.runs[0]["run_id"] if data.runs else "", night


def _environment_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    """Of code, libraries and machine, between the records of two runs."""
    then, now = ({**run.get("versions", {}), **run.get("environment", {})} for run in (before, after))
    old, new = before.get("dependencies", {}), after.get("dependencies", {})
    modules = sorted(name for name, value in new.items() if is_source(value) and old.get(name, value) != value)
    if modules:
        yield f"code: {first_few(modules, ', ')}"
    elif then.get("code") != now.get("code"):
        yield "code"
    for name, version in now.items():
        if name != "code" and then.get(name, version) != version:
            yield f"{name} {then[name]} to {version}"
    processors = [{host["cpu"] for host in run.get("hosts", ())} for run in (before, after)]
    if all(processors) and processors[0] != processors[1]:
        yield f"processor: {', '.join(sorted(processors[1]))}"


# Has a series of nights become slower, by more than its own noise?
#
# Each night gets a level: the mean of its log times, each taken from that of the same trial on the other nights. Two
# shapes are then fitted to the levels, since neither catches the other well:
#
#     a step, at each possible night        ___---        a steady drift        _.-'
#
# A slowdown must pass the tolerance, stand `_SIGMAS` standard errors clear of the scatter around its shape, and still be
# there on the latest night. A few nights say little about their scatter, so it is drawn towards a usual value.


_SIGMAS = 4.5
_USUAL_SCATTER, _USUAL_WEIGHT = 0.07, 4  # of log levels, and how many nights' evidence that counts as
_SWEEPS = 20


class Slowdown(NamedTuple):
    """`since` is the place of the first slow night, or None for a drift over all of them."""

    ratio: float
    since: int | None


def levels_of(log_times: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each night's level and its standard error, from a row for each trial and a column for each night, with gaps."""
    levels = pd.Series(0.0, log_times.columns)
    for _ in range(_SWEEPS if log_times.isna().to_numpy().any() else 1):
        deviations = log_times.sub((log_times - levels).mean(axis=1), axis=0)
        levels = deviations.mean()
    return levels, deviations.sem()


def find_slowdown(levels: Floats, tolerance: float, errors: Floats | float = 0.0) -> Slowdown | None:
    """The one that fits best, if any. `errors` are those of the levels, which are larger on a busy machine.

    >>> find_slowdown(np.log([1, 1.1, 0.9, 1, 2, 2]), 0.25).since, find_slowdown(np.log([1, 1.1, 0.9, 2, 1, 1]), 0.25)
    (4, None)
    """
    nights, least = np.arange(len(levels)), np.log1p(tolerance)
    shapes: list[tuple[int | None, Floats]] = [(since, 1.0 * (nights >= since)) for since in range(1, len(levels))]
    if len(levels) > 2:
        shapes.append((None, nights / nights[-1]))
    found = []
    for since, shape in shapes:
        centred = shape - shape.mean()
        rise = centred @ levels / (centred @ centred)
        start = levels.mean() - rise * shape.mean()
        squares = ((levels - start - rise * shape) ** 2).sum()
        variance = (squares + _USUAL_WEIGHT * _USUAL_SCATTER**2) / (len(levels) - 2 + _USUAL_WEIGHT)
        is_clear = rise > _SIGMAS * np.sqrt((centred**2 * (variance + errors**2)).sum()) / (centred @ centred)
        if rise > least and is_clear and levels[-1] - start > rise / 2:
            found.append((squares, Slowdown(float(np.exp(rise)), since)))
    return min(found, key=lambda fit: fit[0])[1] if found else None


EVERYTHING = "all trials"
_MIN_CASES = 4  # that a night must share with others, for its level in a group to count
_AXES = ("generator", "layout", "task", "backend")
_LIMITS = (Termination.TIMEOUT, Termination.MEMORY, Termination.REFUSED)
# A busy machine also gives new timeouts, on trials that were near the limit. So one counts only if the limit is this
# many times the trial's usual time. A smaller margin is enough when the timeouts are many, and a share of their setup.
_MARGIN, _MARGIN_OF_MANY = 4.0, 2.0
_MANY, _SHARE_OF_MANY = 3, 0.25


class Coverage(NamedTuple):
    """Of the generators, layouts, tasks and backends that a night planned or an earlier one covered.

    `missing` names the ones for which it finished no trial, and any further setup that it has lost. `lost` is the
    part of `missing` that an earlier night covered.
    """

    covered: int
    expected: int
    missing: list[str]
    lost: list[str]


class Regression(NamedTuple):
    what: str
    where: str
    detail: str


@dataclass(frozen=True, eq=False)
class Trend:
    """`by_setup` and `by_boards` have a column for each night: a group's time, over that of its first night."""

    nights: list[Night]
    changes: list[str]
    coverage: list[Coverage]
    by_setup: pd.DataFrame
    by_boards: pd.DataFrame
    regressions: list[Regression]

    @property
    def is_judged(self) -> bool:
        """Whether the latest night's times could be set against any earlier ones."""
        return EVERYTHING in self.by_setup.index and bool(pd.notna(self.by_setup.loc[EVERYTHING].iloc[-1]))

    @property
    def gaps(self) -> list[str]:
        """Why the latest night cannot pass, even with no regression. Each continues a sentence about that night."""
        latest, lost, gaps = self.nights[-1], self.coverage[-1].lost, []
        if latest.verdict == Verdict.INCOMPLETE:
            gaps.append(f"is incomplete ({'; '.join(latest.gaps)})")
        if lost:
            gaps.append(f"no longer covers {', '.join(lost)}")
        if len(self.nights) == 1:
            gaps.append("has no earlier night to be compared with")
        elif not self.is_judged:
            gaps.append("shares too few trials with the others for its times to be judged")
        return gaps

    @property
    def verdict(self) -> Verdict:
        return Verdict.of(bool(self.regressions), bool(self.gaps))

    def overview(self) -> Table:
        rows = []
        for place, (night, changed, coverage) in enumerate(zip(self.nights, self.changes, self.coverage, strict=True)):
            rows.append(
                {"no.": place + 1, "night": night.name, "verdict": night.verdict.upper()}
                | {"trials": night.num_trials, "verified": night.num_verified}
                | {"covered": f"{coverage.covered} of {coverage.expected}", "not covered": ", ".join(coverage.missing)}
                | {"time": self.by_setup[place].get(EVERYTHING), "changed": changed}
            )
        caption = (
            "Covered counts the generators, layouts, tasks and backends with a finished trial, out of those that the"
            " night planned or an earlier night covered. Time is that of the trials that nights share, over the first"
            " night's."
        )
        return Table("nights", "Nights", caption, pd.DataFrame(rows).astype({"time": float}), ("trial", "verified"), 2)

    def findings(self) -> Table:
        frame = pd.DataFrame(self.regressions, columns=Regression._fields)
        return Table("regressions", "Regressions", "Each of these makes the command exit 1.", frame, ("setup",), 2)


def analyse_trend(nights: list[Night], tolerance: float) -> Trend:
    trials = pd.concat([night.trials.assign(night=place) for place, night in enumerate(nights)], ignore_index=True)
    trials = trials[trials.groupby(CASE)["night"].transform("nunique") > 1].reset_index(drop=True)
    trials["setup"] = labelled(trials, SETUP, setup_names)
    trials["boards"] = trials["generator"] + ", " + trials["layout"]
    log_times = _log_times(trials, len(nights))
    by_setup = _groups(log_times, "setup", everything=True)
    by_boards = _groups(log_times, "boards")
    latest = nights[-1]
    regressions = [Regression("failed check", latest.name, check) for check in latest.failed_checks]
    regressions += [*_changed_facts(trials, nights), *_worse_endings(trials, len(nights) - 1)]
    regressions += _slowdowns(by_setup | by_boards, nights, tolerance)
    changed = ["", *("; ".join(_environment_changes(before.run, after.run)) for before, after in pairwise(nights))]
    setup_times, board_times = (_relative_times(groups, len(nights)) for groups in (by_setup, by_boards))
    return Trend(nights, changed, list(_coverage(nights)), setup_times, board_times, regressions)


def _coverage(nights: list[Night]) -> Iterator[Coverage]:
    answered = pd.concat([night.answered.assign(night=place) for place, night in enumerate(nights)], ignore_index=True)
    answered["setup"] = labelled(answered, SETUP, setup_names)
    earlier: set[str] = set()
    for place, night in enumerate(nights):
        now, before = answered[answered["night"] == place], answered[answered["night"] < place]
        covered = {f"{axis} {value}" for axis in _AXES for value in now[axis].dropna().unique()}
        covered -= {f"layout {GRID}", *_unchosen_backends(now)}
        expected = earlier | covered | {f"{one.axis} {one.value}" for one in night.covered}
        # A setup can go while its task and backend stay: one encoding, say, or one of two outside solvers.
        is_explained = ~before["task"].isin(now["task"]) | ~before["backend"].isin(now["backend"])
        setups = sorted(f"setup {name}" for name in set(before.loc[~is_explained, "setup"]) - set(now["setup"]))
        missing, lost = (sorted(names - covered) + setups for names in (expected, earlier))
        yield Coverage(len(covered), len(expected), missing, lost)
        earlier |= covered


def _unchosen_backends(answered: pd.DataFrame) -> set[str]:
    """Only `solve` takes a backend. The rows of other tasks name one too, which the config did not choose."""
    chosen = answered.loc[answered["task"].isin(["solve"]), "backend"]
    return {f"backend {name}" for name in set(answered["backend"]) - set(chosen)}


def _log_times(trials: pd.DataFrame, nights: int) -> pd.DataFrame:
    """A row for each trial and a column for each night. A timeout stands at its limit.

    Where every trial has a pace, times are in units of it, which takes the machine's speed out.
    """
    timed = trials[trials["termination"].isin([Termination.FINISHED, Termination.TIMEOUT]) & (trials["wall_s"] > 0)]
    pace = timed["pace_s"] if timed["pace_s"].notna().all() else 1.0
    keys = [timed[key] for key in ("setup", "boards", "instance_id", "night")]
    table = np.log(timed["wall_s"] / pace).groupby(keys, observed=True).mean().unstack("night")
    return table.reindex(columns=range(nights)).dropna(thresh=2)


def _groups(log_times: pd.DataFrame, key: str, everything: bool = False) -> dict[str, pd.DataFrame]:
    """The level and error of each group, on the nights on which it has enough trials."""
    groups = {EVERYTHING: log_times} if everything else {}
    found = {}
    for name, times in (groups | dict(list(log_times.groupby(key, observed=True)))).items():
        levels, errors = levels_of(times)
        if len(nights := pd.DataFrame({"level": levels, "error": errors})[times.count() >= _MIN_CASES]) > 1:
            found[name] = nights
    return found


def _relative_times(groups: dict[str, pd.DataFrame], nights: int) -> pd.DataFrame:
    relative = {name: np.exp(group["level"] - group["level"].iloc[0]) for name, group in groups.items()}
    return pd.DataFrame.from_dict(relative, orient="index").reindex(columns=range(nights))


def _slowdowns(groups: dict[str, pd.DataFrame], nights: list[Night], tolerance: float) -> Iterator[Regression]:
    for name, times in groups.items():
        is_current = times.index[-1] == len(nights) - 1
        if is_current and (found := find_slowdown(times["level"].to_numpy(), tolerance, times["error"].to_numpy())):
            if found.since is None:
                yield Regression("drift", name, f"{found.ratio:.2f} times as slow, over {len(times)} nights")
            else:
                yield Regression(
                    "slowdown", name, f"{found.ratio:.2f} times as slow since {nights[times.index[found.since]].name}"
                )


def _changed_facts(trials: pd.DataFrame, nights: list[Night]) -> Iterator[Regression]:
    """The latest night against all others, but for answers that are known to have been wrong."""
    said = trials[~trials["is_wrong"] & ~trials["answer"].isin([Answer.UNKNOWN])]
    is_latest = said["night"] == len(nights) - 1
    for table, keys in (("instances", CASE[:1]), ("trials", CASE)):
        for fact in FACTS[table]:  # type: ignore[index]
            now, then = (
                rows.drop_duplicates([*keys, fact], keep="last") for rows in (said[is_latest], said[~is_latest])
            )
            both = now.merge(then[[*keys, fact, "night"]], on=keys, suffixes=("", "_then"))
            for row in both[(both[fact] != both[f"{fact}_then"]).fillna(False)].to_dict("records"):
                where = ", ".join(row[part] for part in ("name", "layout", "setup")[: 3 if table == "trials" else 2])
                detail = f"{row[fact]}, but {row[f'{fact}_then']} on {nights[row['night_then']].name}"
                yield Regression(f"changed {fact}", where, detail)


def _worse_endings(trials: pd.DataFrame, latest: int) -> Iterator[Regression]:
    """The trials that meet a limit on the latest night, and used to finish clear of it.

    "Used to" means on most nights up to the last on which the trial finished, so a hang is reported for as long as it
    lasts. Times and limits are in units of the pace where every such night has one, as in `_log_times`.
    """
    trials = trials.assign(
        case=trials.groupby(CASE).ngroup(), finished=trials["termination"].isin([Termination.FINISHED])
    )
    now, earlier = trials[trials["night"] == latest], trials[trials["night"] < latest]
    last_finished = earlier["night"].where(earlier["finished"]).groupby(earlier["case"]).transform("max")
    earlier = earlier[earlier["night"] <= last_finished]
    seconds = earlier["wall_s"].astype(float).where(earlier["finished"], np.inf)
    usual = pd.DataFrame({"usual_s": seconds, "usual_paces": seconds / earlier["pace_s"].astype(float)})
    stopped = now[now["termination"].isin(_LIMITS)].drop_duplicates("case")
    stopped = stopped.join(usual.groupby(earlier["case"]).median(), on="case")
    stopped = stopped[np.isfinite(stopped["usual_s"])]

    limit_s, is_timeout = stopped["timeout_s"].astype(float), stopped["termination"].isin([Termination.TIMEOUT])
    margin = (limit_s / stopped["pace_s"].astype(float) / stopped["usual_paces"]).fillna(limit_s / stopped["usual_s"])
    is_suspect = is_timeout & (margin >= _MARGIN_OF_MANY)
    suspects = is_suspect.groupby(stopped["setup"], observed=True).transform("sum")
    in_setup = now.groupby("setup", observed=True)["case"].nunique().reindex(stopped["setup"]).to_numpy()
    are_many = is_suspect & (suspects >= np.maximum(_MANY, _SHARE_OF_MANY * in_setup))
    for row in stopped[~is_timeout | (margin >= _MARGIN) | are_many].sort_values(["setup", "name"]).itertuples():
        ending = f"timeout after {row.timeout_s:g} s" if row.termination == Termination.TIMEOUT else row.termination
        detail = f"{ending}, but it used to finish in {row.usual_s:.2g} s (trial {row.trial_id})"
        yield Regression("worse ending", f"{row.name}, {row.layout}, {row.setup}", detail)


# Writes a trend: its page, tables, figures and summary.


TREND_PAGE = "trend.html"
_SUMMARY = "trend.json"
_NEEDS = "no two of these nights share enough trials; a nightly's fixed_samples gives them some"
_LEAST_SPAN = 1.6  # of a panel, above and below 1, so that noise looks as small as it is


def write_trend(trend: Trend, target: Path) -> dict[str, Any]:
    """Returns the summary."""
    overview = trend.overview()
    summary = {"verdict": trend.verdict, "headline": trend.verdict.upper(), "finding": _finding(trend)}
    items: list[Any] = [*([trend.findings()] if trend.regressions else []), overview, *_times(trend)]
    page = environment().get_template(TREND_PAGE).render(items=items, **summary)
    files = {name: pieces for item in items for name, pieces in files_of(item).items()}
    files[TREND_PAGE] = [escape_surrogates(page).encode()]
    replace_files(target, files, _SUMMARY)
    found: dict[str, Any] = summary | {
        "regressions": [one._asdict() for one in trend.regressions],
        "no_longer_covered": trend.coverage[-1].lost,
        "files": list(files),
    }
    found["nights"] = json.loads(overview.frame.to_json(orient="records"))
    write_text(target / _SUMMARY, json.dumps(found, indent=1) + "\n")
    return found


def _finding(trend: Trend) -> str:
    latest, gaps = f"Night {len(trend.nights)} ({trend.nights[-1].name})", ", and ".join(trend.gaps)
    if trend.regressions:
        kinds = ", ".join(dict.fromkeys(one.what for one in trend.regressions))
        return f"{latest} shows {len(trend.regressions):,} regression(s): {kinds}" + (gaps and f". It also {gaps}")
    if gaps:
        return f"{latest} failed no check, but {gaps}"
    return f"{latest} failed no check, changed no answer, and is no slower than noise explains"


def _times(trend: Trend) -> list[Any]:
    if not len(trend.by_setup):
        return [Absent("Times", _NEEDS)]
    caption = (
        "The geometric mean time of the trials that nights share, over the first night's. On the fixed set, each"
        " time is first divided by that of a standard loop beside it, which takes out the machine's speed. A dotted"
        " line marks a change of code, library or processor."
    )
    plot = Plot("times", "Times", caption, ("setup", "layout"))
    setups = trend.by_setup.drop(EVERYTHING)
    look_of = figures.SetupLooks(setups.index)
    panels = [("", trend.by_setup.loc[[EVERYTHING]], [figures.PLAIN])]
    panels += [
        ("by setup", setups.loc[some], [look_of[one] for one in some]) for some in look_of.panels_of(setups.index)
    ]
    panels += [
        ("by generator and layout", trend.by_boards.loc[some], list(map(figures.series_style, range(len(some)))))
        for some in figures.in_panels(list(trend.by_boards.index))
    ]
    for title, times, its_looks in plot.first(panels):
        _draw(plot.panel(title), trend, times, its_looks)
    frame = pd.concat([trend.by_setup, trend.by_boards]).set_axis([night.name for night in trend.nights], axis=1)
    table = Table(
        "times_by_night", "Times by night", "The numbers behind those lines.", frame.reset_index(names="trials of")
    )
    return [plot.rendered(), table]


def _draw(panel: Panel, trend: Trend, times: pd.DataFrame, its_looks: list[figures.Look]) -> None:
    for place in np.flatnonzero([bool(changed) for changed in trend.changes]):
        panel.axes.axvline(place + 0.5, color="0.4", linestyle=":", linewidth=1)
    for (name, line), look in zip(times.iterrows(), its_looks, strict=True):
        panel.axes.plot(line.dropna().index + 1, line.dropna(), label=wrapped(name), **look)
    panel.axes.set_ylim(min(1 / _LEAST_SPAN, times.min().min() / 1.1), max(_LEAST_SPAN, times.max().max() * 1.1))
    panel.label("night no.", "relative time", log="y")
    panel.axes.xaxis.get_major_locator().set_params(integer=True)
