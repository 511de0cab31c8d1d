"""Nights side by side: their verdicts, coverage and times, and whether the latest is worse than those before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis import drift
from pipeline.analysis.data import GRID, labelled, setup_names
from pipeline.analysis.nights import CASE, SETUP, Night, changes
from pipeline.analysis.tables import Table
from pipeline.analysis.verdict import Verdict
from pipeline.core.outcomes import Answer, Termination
from pipeline.records.schema import FACTS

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


def trend_of(nights: list[Night], tolerance: float) -> Trend:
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
    changed = ["", *("; ".join(changes(before.run, after.run)) for before, after in pairwise(nights))]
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
        levels, errors = drift.levels_of(times)
        if len(nights := pd.DataFrame({"level": levels, "error": errors})[times.count() >= _MIN_CASES]) > 1:
            found[name] = nights
    return found


def _relative_times(groups: dict[str, pd.DataFrame], nights: int) -> pd.DataFrame:
    relative = {name: np.exp(group["level"] - group["level"].iloc[0]) for name, group in groups.items()}
    return pd.DataFrame.from_dict(relative, orient="index").reindex(columns=range(nights))


def _slowdowns(groups: dict[str, pd.DataFrame], nights: list[Night], tolerance: float) -> Iterator[Regression]:
    for name, times in groups.items():
        is_current = times.index[-1] == len(nights) - 1
        if is_current and (found := drift.slowdown_in(times["level"].to_numpy(), tolerance, times["error"].to_numpy())):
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
