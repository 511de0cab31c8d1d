"""Follows a series of nightly runs: their verdicts, coverage and times, and whether the latest night has regressed.

`load_nights` reads the folders, `analyse_trend` compares them, and `write_trend` writes the page.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd

from pipeline.analysis.checks import AxisCoverage, CheckedResults
from pipeline.analysis.data import GRID, LIMIT_ENDINGS, is_true, label_rows, setup_names
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import Panel, Plot, SetupStyles, Style
from pipeline.analysis.render.page import render_template, with_definitions
from pipeline.analysis.render.tables import Table, encode_text
from pipeline.analysis.report import write_files
from pipeline.analysis.sections import Section
from pipeline.analysis.sections.outcomes import failures_table
from pipeline.analysis.verdict import PAGE, Verdict
from pipeline.core.arrays import Floats
from pipeline.core.errors import Answer, InputError, Termination
from pipeline.core.text import counted, escape_surrogates, first_few
from pipeline.records.folder import FACTS
from pipeline.records.provenance import is_source
from pipeline.records.reader import CASE, SETUP

TREND_PAGE = "trend.html"

_ALL_TRIALS = "all trials"
_COVERED_AXES = ("generator", "layout", "task", "backend")
_MIN_CASES = 4  # that a night must share with other nights, for its time in a group to count
_LEVEL_ITERATIONS = 20
_MIN_STANDARD_ERRORS = 4.5
_PRIOR_SCATTER, _PRIOR_WEIGHT = 0.07, 4  # the usual scatter of the levels, and how many nights of evidence it is worth
# A busy machine causes timeouts too, on trials that were near the limit. So a timeout counts only if the limit is
# `_MARGIN` times the trial's usual time. A smaller margin is enough if many trials of one setup time out together.
_MARGIN, _MARGIN_IF_MANY = 4.0, 2.0
_MANY_TIMEOUTS, _MANY_TIMEOUTS_SHARE = 3, 0.25
_MAX_DETAIL_LENGTH = 200
_MIN_PLOT_RANGE = 1.6  # above and below 1, so that noise looks as small as it is


@dataclass(frozen=True, eq=False)
class Night:
    """One results folder. `run` is its latest run record.

    `trials` are those of the fixed set, or all trials if there is no fixed set. `answered` lists each combination of
    generator, layout and setup for which any trial of the night finished. `failures` describes each failed check.
    """

    name: str
    folder: Path
    first_run_id: str
    run: Mapping[str, Any]
    verdict: Verdict
    gaps: list[str]
    failures: list[str]
    planned: list[AxisCoverage]
    num_trials: int
    num_verified: int
    trials: pd.DataFrame
    answered: pd.DataFrame


class Coverage(NamedTuple):
    """How many generators, layouts, tasks and backends a night covered, out of those planned or covered earlier.

    `missing` names those for which no trial finished, and any other setup that is gone. `lost` is the part of `missing`
    that an earlier night covered.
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
    """`changes` and `coverage` have an entry for each night.

    `by_setup` and `by_boards` have a row for each group of trials and a column for each night. A value is the group's
    time relative to its first night.
    """

    nights: list[Night]
    changes: list[str]
    coverage: list[Coverage]
    by_setup: pd.DataFrame
    by_boards: pd.DataFrame
    regressions: list[Regression]

    @property
    def gaps(self) -> list[str]:
        """Why the latest night cannot pass, even without a regression. Each completes a sentence about that night."""
        latest, lost, gaps = self.nights[-1], self.coverage[-1].lost, []
        if latest.verdict == Verdict.INCOMPLETE:
            gaps.append(f"is incomplete ({'; '.join(latest.gaps)})")
        if lost:
            gaps.append(f"no longer covers {', '.join(lost)}")
        if len(self.nights) == 1:
            gaps.append("has no earlier night to be compared with")
        elif pd.isna(self.by_setup.iloc[:, -1].get(_ALL_TRIALS)):
            gaps.append("shares too few trials with the other nights for its times to be compared")
        return gaps

    @property
    def verdict(self) -> Verdict:
        return Verdict.of(bool(self.regressions), bool(self.gaps))

    def overview(self) -> Table:
        rows = []
        for index, (night, changed, coverage) in enumerate(zip(self.nights, self.changes, self.coverage, strict=True)):
            rows.append(
                {"night": night.name, "no.": index + 1, "verdict": night.verdict.upper()}
                | {"trials": night.num_trials, "verified": night.num_verified}
                | {"covered": f"{coverage.covered} of {coverage.expected}", "not covered": ", ".join(coverage.missing)}
                | {"time": self.by_setup[index].get(_ALL_TRIALS), "changed": changed}
                | {"reason": "; ".join(night.failures or night.gaps * (night.verdict == Verdict.INCOMPLETE))}
            )
        caption = (
            "Covered is the number of generators, layouts, tasks and backends that have a finished trial, out of"
            " those that this night planned or an earlier night covered. Time is the time of the trials that the"
            " nights share, relative to the first night."
        )
        return Table("nights", "Nights", caption, pd.DataFrame(rows).astype({"time": float}))

    def findings(self) -> Table:
        frame = pd.DataFrame(self.regressions, columns=Regression._fields)
        return Table(
            "regressions", "Regressions", "Each of these makes the command exit 1.", frame[["where", "what", "detail"]]
        )


def load_nights(paths: Sequence[Path]) -> list[Night]:
    """Load nights in the order in which they began. Each path is a results folder, or a folder of them."""
    folders = list(dict.fromkeys(folder.resolve() for path in paths for folder in _results_folders(path)))
    names = [folder.name for folder in folders]
    nights = [_load_night(folder, folder.name if names.count(folder.name) == 1 else str(folder)) for folder in folders]
    return sorted(nights, key=lambda night: night.first_run_id)


def _results_folders(path: Path) -> list[Path]:
    if (path / "trials").is_dir():
        return [path]
    if found := sorted(trials.parent for trials in path.glob("*/trials") if trials.is_dir()):
        return found
    raise InputError(f"{path} holds no results, and neither does any folder in it")


def _load_night(folder: Path, name: str) -> Night:
    results = CheckedResults([folder], digests=True)
    data = results.data.current
    instance_columns = {column: data.of_instance(column) for column in ("name", "generator", *FACTS["instances"])}
    columns = [*CASE, "trial_id", "layout", "termination", "is_wrong", "wall_s", "timeout_s", "pace_s"]
    trials = data.trials[[*columns, *FACTS["trials"]]].assign(**instance_columns).astype({"layout": "string"})
    is_compared = ~trials["termination"].isin([Termination.SKIPPED])
    if data.instances["fixed"].any():
        is_compared &= is_true(data.of_instance("fixed"))
    finished = trials[trials["termination"].isin([Termination.FINISHED])]
    return Night(
        name=escape_surrogates(name),
        folder=folder,
        first_run_id=data.runs[0]["run_id"] if data.runs else "",
        run=data.runs[-1] if data.runs else {},
        verdict=results.verdict,
        gaps=[gap.detail for gap in results.gaps],
        failures=list(_describe_failures(results)),
        planned=results.coverage,
        num_trials=len(trials),
        num_verified=int(data.trials["verified"].sum()),
        trials=trials[is_compared],
        answered=finished[["generator", "layout", *SETUP]].drop_duplicates(),
    )


def _describe_failures(results: CheckedResults) -> Iterator[str]:
    """For each failed check, count its failures and give the instance, the setup and the message of the first."""
    table = failures_table(results.data, results.checks)
    for check, rows in table.frame.groupby("check", sort=False) if table else ():
        first = rows.iloc[0].dropna()
        where = ", ".join(first[column] for column in ("name", "layout", "setup") if column in first)
        detail = first.get("detail", "").partition("\n")[0][:_MAX_DETAIL_LENGTH]
        yield ": ".join(filter(None, [f"{check} ({counted(len(rows), 'failure')})", where, detail]))


def analyse_trend(nights: list[Night], tolerance: float) -> Trend:
    """Compare the nights on the trials that they share. A slowdown counts only above the share `tolerance`."""
    trials = pd.concat([night.trials.assign(night=index) for index, night in enumerate(nights)], ignore_index=True)
    trials = trials[trials.groupby(CASE)["night"].transform("nunique") > 1].reset_index(drop=True)
    trials["setup"] = label_rows(trials, SETUP, setup_names)
    trials["boards"] = trials["generator"] + ", " + trials["layout"]
    log_times = _log_times(trials, len(nights))
    by_setup = _group_levels({_ALL_TRIALS: log_times, **dict(iter(log_times.groupby("setup", observed=True)))})
    by_boards = _group_levels(dict(iter(log_times.groupby("boards", observed=True))))
    regressions = [
        *(Regression("failed check", nights[-1].name, check) for check in nights[-1].failures),
        *_changed_facts(trials, nights),
        *_worse_endings(trials, len(nights) - 1),
        *_slowdowns(by_setup | by_boards, nights, tolerance),
    ]
    changes = ["", *("; ".join(_environment_changes(before.run, after.run)) for before, after in pairwise(nights))]
    setup_times, board_times = (_relative_times(groups, len(nights)) for groups in (by_setup, by_boards))
    return Trend(nights, changes, list(_coverage(nights)), setup_times, board_times, regressions)


def _environment_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    """Describe what changed in the code, the libraries and the processor between two run records."""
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


def _coverage(nights: list[Night]) -> Iterator[Coverage]:
    answered = pd.concat([night.answered.assign(night=index) for index, night in enumerate(nights)], ignore_index=True)
    answered["setup"] = label_rows(answered, SETUP, setup_names)
    earlier: set[str] = set()
    for index, night in enumerate(nights):
        now, before = answered[answered["night"] == index], answered[answered["night"] < index]
        # Only `solve` takes a backend. The rows of other tasks name one too, but the config did not choose it.
        values = {axis: now[axis] for axis in _COVERED_AXES} | {"backend": now["backend"][now["task"].isin(["solve"])]}
        covered = {f"{axis} {value}" for axis in values for value in values[axis].dropna()} - {f"layout {GRID}"}
        expected = earlier | covered | {f"{one.axis} {one.value}" for one in night.planned}
        # A setup can disappear while its task and backend stay: one encoding, say, or one of two outside solvers.
        could_remain = before["task"].isin(now["task"]) & before["backend"].isin(now["backend"])
        lost_setups = sorted(f"setup {name}" for name in set(before.loc[could_remain, "setup"]) - set(now["setup"]))
        missing, lost = (sorted(names - covered) + lost_setups for names in (expected, earlier))
        yield Coverage(len(covered), len(expected), missing, lost)
        earlier |= covered


# Changed answers and new timeouts


def _changed_facts(trials: pd.DataFrame, nights: list[Night]) -> Iterator[Regression]:
    """Compare the latest night's sizes and answers with all earlier ones, except answers known to be wrong."""
    answered = trials[~trials["is_wrong"] & ~trials["answer"].isin([Answer.UNKNOWN])]
    is_latest = answered["night"] == len(nights) - 1
    for facts, keys, labels in (
        (FACTS["instances"], ["instance_id"], ["name", "layout"]),
        (FACTS["trials"], CASE, ["name", "layout", "setup"]),
    ):
        for fact in facts:
            now, then = (answered[side].drop_duplicates([*keys, fact], keep="last") for side in (is_latest, ~is_latest))
            pairs = now.merge(then[[*keys, fact, "night"]], on=keys, suffixes=("", "_then"))
            for row in pairs[is_true(pairs[fact] != pairs[f"{fact}_then"])].to_dict("records"):
                detail = f"{row[fact]}, but {row[f'{fact}_then']} on {nights[row['night_then']].name}"
                yield Regression(f"changed {fact}", ", ".join(row[label] for label in labels), detail)


def _worse_endings(trials: pd.DataFrame, latest: int) -> Iterator[Regression]:
    """Yield the trials that meet a limit on the latest night, and used to finish well within it.

    "Used to" means on most nights up to the last one on which the trial finished, so a hang is reported for as long as
    it lasts. Times and limits are divided by the pace where it is known, as in `_log_times`.
    """
    trials = trials.assign(
        case=trials.groupby(CASE).ngroup(), finished=trials["termination"].isin([Termination.FINISHED])
    )
    now, earlier = trials[trials["night"] == latest], trials[trials["night"] < latest]
    last_finished = earlier["night"].where(earlier["finished"]).groupby(earlier["case"]).transform("max")
    earlier = earlier[earlier["night"] <= last_finished]
    seconds = earlier["wall_s"].astype(float).where(earlier["finished"], np.inf)
    usual = pd.DataFrame({"usual_s": seconds, "usual_paces": seconds / earlier["pace_s"].astype(float)})
    stopped = now[now["termination"].isin(LIMIT_ENDINGS)].drop_duplicates("case")
    stopped = stopped.join(usual.groupby(earlier["case"]).median(), on="case")
    stopped = stopped[np.isfinite(stopped["usual_s"])]

    limit_s, is_timeout = stopped["timeout_s"].astype(float), stopped["termination"].isin([Termination.TIMEOUT])
    margin = (limit_s / stopped["pace_s"].astype(float) / stopped["usual_paces"]).fillna(limit_s / stopped["usual_s"])
    is_suspect = is_timeout & (margin >= _MARGIN_IF_MANY)
    num_suspects = is_suspect.groupby(stopped["setup"], observed=True).transform("sum")
    num_cases = now.groupby("setup", observed=True)["case"].nunique().reindex(stopped["setup"]).to_numpy()
    is_one_of_many = is_suspect & (num_suspects >= np.maximum(_MANY_TIMEOUTS, _MANY_TIMEOUTS_SHARE * num_cases))
    for row in stopped[~is_timeout | (margin >= _MARGIN) | is_one_of_many].sort_values(["setup", "name"]).itertuples():
        ending = f"timeout after {row.timeout_s:g} s" if row.termination == Termination.TIMEOUT else row.termination
        detail = f"{ending}, but it used to finish in {row.usual_s:.2g} s (trial {row.trial_id})"
        yield Regression("worse ending", f"{row.name}, {row.layout}, {row.setup}", detail)


# Slowdowns. Each night gets a *level*: the mean of its log times, each relative to the same trial on the other nights.


def _log_times(trials: pd.DataFrame, num_nights: int) -> pd.DataFrame:
    """Return a row for each case and a column for each night. A timeout counts at its limit.

    If every trial has a `pace_s`, the times are divided by it, which removes the machine's speed.
    """
    timed = trials[trials["termination"].isin([Termination.FINISHED, Termination.TIMEOUT]) & (trials["wall_s"] > 0)]
    pace = timed["pace_s"] if timed["pace_s"].notna().all() else 1.0
    keys = [timed[key] for key in ("setup", "boards", "instance_id", "night")]
    table = np.log(timed["wall_s"] / pace).groupby(keys, observed=True).mean().unstack("night")
    return table.reindex(columns=range(num_nights)).dropna(thresh=2)


def _group_levels(groups: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return each group's level and its standard error, for the nights on which the group has enough cases."""
    found = {}
    for name, log_times in groups.items():
        # If some cases are missing on some nights, the cases' means and the nights' levels are fitted in turn.
        levels = pd.Series(0.0, log_times.columns)
        for _ in range(_LEVEL_ITERATIONS if log_times.isna().to_numpy().any() else 1):
            deviations = log_times.sub((log_times - levels).mean(axis=1), axis=0)
            levels = deviations.mean()
        nights = pd.DataFrame({"level": levels, "error": deviations.sem()})[log_times.count() >= _MIN_CASES]
        if len(nights) > 1:
            found[name] = nights
    return found


def _relative_times(groups: dict[str, pd.DataFrame], num_nights: int) -> pd.DataFrame:
    relative = {name: np.exp(group["level"] - group["level"].iloc[0]) for name, group in groups.items()}
    return pd.DataFrame.from_dict(relative, orient="index").reindex(columns=range(num_nights))


def _slowdowns(groups: dict[str, pd.DataFrame], nights: list[Night], tolerance: float) -> Iterator[Regression]:
    for name, group in groups.items():
        has_latest = group.index[-1] == len(nights) - 1
        if has_latest and (found := find_slowdown(group["level"].to_numpy(), tolerance, group["error"].to_numpy())):
            factor = f"{found.ratio:.2f} times as slow"
            if found.since is None:
                yield Regression("drift", name, f"{factor}, over {len(group)} nights")
            else:
                yield Regression("slowdown", name, f"{factor} since {nights[group.index[found.since]].name}")


class Slowdown(NamedTuple):
    """`since` is the index of the first slow night, or None for a steady drift over all nights."""

    ratio: float
    since: int | None


def find_slowdown(levels: Floats, tolerance: float, errors: Floats | float = 0.0) -> Slowdown | None:
    """Return the significant slowdown that best fits the nights' levels, if any. `errors` are their standard errors.

    Two kinds of shape are fitted, because neither detects the other well:

        a step, at each possible night   ___---        a steady drift   _.-'

    A slowdown must exceed the tolerance and `_MIN_STANDARD_ERRORS`, and half of it must remain on the latest night.

    >>> find_slowdown(np.log([1, 1.1, 0.9, 1, 2, 2]), 0.25).since, find_slowdown(np.log([1, 1.1, 0.9, 2, 1, 1]), 0.25)
    (4, None)
    """
    nights = np.arange(len(levels))
    steps = nights >= nights[1:, np.newaxis]  # row i is 1 from night i + 1 on
    shapes = np.vstack([steps, nights / nights[-1]]) if len(levels) > 2 else steps.astype(float)

    # Fit levels = start + rise * shape by least squares, for all shapes at once.
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    weights = centred / (centred**2).sum(axis=1, keepdims=True)
    rise = weights @ levels
    start = levels.mean() - rise * shapes.mean(axis=1)
    squared_residuals = ((levels - start[:, np.newaxis] - rise[:, np.newaxis] * shapes) ** 2).sum(axis=1)

    # A few nights say little about the scatter between nights, so the estimate is pulled towards a usual value.
    scatter_variance = (squared_residuals + _PRIOR_WEIGHT * _PRIOR_SCATTER**2) / (len(levels) - 2 + _PRIOR_WEIGHT)
    rise_error = np.sqrt((weights**2 * (scatter_variance[:, np.newaxis] + errors**2)).sum(axis=1))

    is_large, is_significant = rise > np.log1p(tolerance), rise > _MIN_STANDARD_ERRORS * rise_error
    is_still_there = levels[-1] - start > rise / 2
    candidates = np.flatnonzero(is_large & is_significant & is_still_there)
    if not len(candidates):
        return None
    best = int(candidates[squared_residuals[candidates].argmin()])
    return Slowdown(float(np.exp(rise[best])), since=best + 1 if best < len(steps) else None)


# The page


def write_trend(trend: Trend, target: Path) -> dict[str, Any]:
    """Write the page, tables, figure and `trend.json` into `target`, and return the content of the last."""
    pages = [night.folder / "report" / PAGE for night in trend.nights]
    links = [quote(os.fsencode(os.path.relpath(page, target.resolve()))) if page.exists() else None for page in pages]
    overview = replace(trend.overview(), links=links)
    opening = {"verdict": trend.verdict, "headline": trend.verdict.upper(), "finding": _finding(trend)}
    sections = [*([trend.findings()] if trend.regressions else []), overview, *_time_sections(trend)]
    files = {name: pieces for section in sections for name, pieces in section.files().items()}
    page = render_template(TREND_PAGE, shown=with_definitions(sections), has_times=len(trend.by_setup), **opening)
    files[TREND_PAGE] = encode_text([page])
    summary = {
        **opening,
        "regressions": [one._asdict() for one in trend.regressions],
        "no_longer_covered": trend.coverage[-1].lost,
        "files": list(files),
        "nights": json.loads(overview.frame.to_json(orient="records")),
    }
    write_files(target, files, "trend.json", summary)
    return summary


def _finding(trend: Trend) -> str:
    latest, gaps = f"Night {len(trend.nights)} ({trend.nights[-1].name})", ", and ".join(trend.gaps)
    if trend.regressions:
        kinds = ", ".join(dict.fromkeys(one.what for one in trend.regressions))
        return f"{latest} shows {counted(len(trend.regressions), 'regression')}: {kinds}" + (
            gaps and f". It also {gaps}"
        )
    if gaps:
        return f"{latest} failed no check, but {gaps}"
    return f"{latest} failed no check, changed no answer, and is not significantly slower"


def _time_sections(trend: Trend) -> list[Section]:
    if not len(trend.by_setup):
        return []
    caption = (
        "The geometric mean time of the trials that the nights share, relative to the first night. For the fixed"
        " instances, each time is first divided by that of a calibration loop, which corrects for the machine's"
        " speed. A dotted line marks a change of code, library or processor."
    )
    plot = Plot("times", "Times", caption)
    setups = trend.by_setup.drop(_ALL_TRIALS)
    styles = SetupStyles(setups.index)
    panels = [("", trend.by_setup.loc[[_ALL_TRIALS]], [figures.PLAIN])]
    for names in styles.split_into_panels(setups.index):
        panels.append(("by setup", setups.loc[names], [styles[name] for name in names]))
    for names in figures.split_into_panels(list(trend.by_boards.index)):
        line_styles = list(map(figures.series_style, range(len(names))))
        panels.append(("by generator and layout", trend.by_boards.loc[names], line_styles))
    for title, times, line_styles in plot.limit_panels(panels):
        _draw_times(plot.add_panel(title), trend, times, line_styles)
    frame = pd.concat([trend.by_setup, trend.by_boards]).set_axis([night.name for night in trend.nights], axis=1)
    frame = frame.reset_index(names="trials of")
    return [plot.render(), Table("times_by_night", "Times by night", "The values that are plotted above.", frame)]


def _draw_times(panel: Panel, trend: Trend, times: pd.DataFrame, styles: list[Style]) -> None:
    for index in np.flatnonzero([bool(changed) for changed in trend.changes]):
        panel.axes.axvline(index + 0.5, color="0.4", linestyle=":", linewidth=1)
    for (name, line), style in zip(times.iterrows(), styles, strict=True):
        panel.line(pd.DataFrame({"x": line.index + 1, "y": line}).dropna(), name, style)
    low, high = times.min().min() / 1.1, times.max().max() * 1.1
    panel.axes.set_ylim(min(1 / _MIN_PLOT_RANGE, low), max(_MIN_PLOT_RANGE, high))
    panel.label_axes("night no.", "relative time", log="y")
    panel.axes.xaxis.get_major_locator().set_params(integer=True)
