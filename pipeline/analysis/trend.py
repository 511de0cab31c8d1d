"""Nights side by side: their verdicts, coverage and times, and whether the latest is worse than those before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis import drift
from pipeline.analysis.data import labelled, setup_names
from pipeline.analysis.nights import CASE, Night, changes
from pipeline.analysis.tables import Table
from pipeline.base.outcomes import Answer, Termination
from pipeline.records.schema import FACTS

EVERYTHING = "all trials"
_MIN_CASES = 4  # that a night must share with others, for its level in a group to count


class Regression(NamedTuple):
    what: str
    where: str
    detail: str


@dataclass(frozen=True, eq=False)
class Trend:
    """`by_setup` and `by_boards` have a column for each night: a group's time, over that of its first night."""

    nights: list[Night]
    changes: list[str]
    by_setup: pd.DataFrame
    by_boards: pd.DataFrame
    regressions: list[Regression]

    @property
    def is_judged(self) -> bool:
        """Whether the latest night's times could be set against any earlier ones."""
        return EVERYTHING in self.by_setup.index and bool(pd.notna(self.by_setup.loc[EVERYTHING].iloc[-1]))

    def overview(self) -> Table:
        rows = []
        for place, (night, changed) in enumerate(zip(self.nights, self.changes, strict=True)):
            missing = [f"{one.axis} {one.value}" for one in night.covered if not one.done]
            rows.append(
                {"no.": place + 1, "night": night.name, "verdict": night.verdict}
                | {"trials": night.num_trials, "verified": night.num_verified}
                | {"covered": f"{len(night.covered) - len(missing)} of {len(night.covered)}" if night.covered else ""}
                | {"not covered": ", ".join(missing), "time": self.by_setup[place].get(EVERYTHING), "changed": changed}
            )
        caption = (
            "Covered counts the generators, layouts, tasks and backends that got a trial. A night that ends with its"
            " budget is INCOMPLETE. Time is that of the trials that nights share, over the first night's."
        )
        return Table("nights", "Nights", caption, pd.DataFrame(rows).astype({"time": float}), ("trial", "verified"), 2)

    def findings(self) -> Table:
        frame = pd.DataFrame(self.regressions, columns=Regression._fields)
        return Table("regressions", "Regressions", "Each of these makes the command exit 1.", frame, ("setup",), 2)


def trend_of(nights: list[Night], tolerance: float) -> Trend:
    trials = pd.concat([night.trials.assign(night=place) for place, night in enumerate(nights)], ignore_index=True)
    trials = trials[trials.groupby(CASE)["night"].transform("nunique") > 1].reset_index(drop=True)
    trials["setup"] = labelled(trials, CASE[1:], setup_names)
    trials["boards"] = trials["generator"] + ", " + trials["layout"]
    log_times = _log_times(trials, len(nights))
    by_setup = _groups(log_times, "setup", everything=True)
    by_boards = _groups(log_times, "boards")
    latest = nights[-1]
    regressions = [Regression("failed check", latest.name, check) for check in latest.failed_checks]
    regressions += [*_changed_facts(trials, nights), *_worse_endings(trials, len(nights) - 1)]
    regressions += _slowdowns(by_setup | by_boards, nights, tolerance)
    changed = ["", *("; ".join(changes(before.run, after.run)) for before, after in pairwise(nights))]
    return Trend(
        nights, changed, _relative_times(by_setup, len(nights)), _relative_times(by_boards, len(nights)), regressions
    )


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
    """A new timeout is left to the times, since a busy machine gives those too."""
    earlier = trials[trials["night"] < latest]
    always_finished = earlier["termination"].isin([Termination.FINISHED]).groupby([earlier[key] for key in CASE]).all()
    stopped = trials[
        (trials["night"] == latest) & trials["termination"].isin([Termination.MEMORY, Termination.REFUSED])
    ]
    for row in stopped.merge(always_finished[always_finished].index.to_frame(index=False)).itertuples():
        yield Regression(
            "worse ending", f"{row.name}, {row.layout}, {row.setup}", f"{row.termination}, and finished before"
        )
