"""Two results folders side by side: changed sizes, answers and outcomes, and slowdowns beyond the noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from pipeline.analysis.data import SOURCE_ENDINGS, Data, has_crashed, labelled
from pipeline.analysis.render.tables import Table
from pipeline.analysis.verdict import Verdict
from pipeline.core.outcomes import EXPLAINED, Answer, Termination
from pipeline.records.folder import FACTS
from pipeline.records.reader import is_superseded

_CASE = ["instance_id", "task", "backend", "options", "presolve"]  # limits and repetitions may differ
_FALSE_ALARMS = 0.001
_LISTED = ["what", "instance_id", "setup", "old", "new"]
_SIDES = "_old", "_new"
_BROKEN = "a crash or a failed check"


@dataclass(frozen=True, eq=False)
class Comparison:
    """`changes` has a row for each reason to exit 1, and `differences` one for each other difference in outcome.

    `instances` and `cases` are in both folders. `only_old` and `only_new` count the cases that could not be compared.
    """

    instances: int
    cases: int
    only_old: int
    only_new: int
    changes: Table
    differences: Table
    times: Table

    @property
    def verdict(self) -> Verdict:
        return Verdict.of(len(self.changes.frame) > 0, self.only_old > 0)


def compare(old: Data, new: Data, tolerance: float, min_seconds: float) -> Comparison:
    instances = _instances(old).merge(_instances(new), on=["instance_id", "setup"], suffixes=_SIDES)
    old_cases, new_cases = _cases(old), _cases(new)
    cases = old_cases.drop(columns="setup").merge(new_cases, on=_CASE, suffixes=_SIDES)

    changes = [_changed(instances, column) for column in FACTS["instances"]]
    changes += [_changed(_answers(old, new, column), column) for column in FACTS["trials"]]
    differences = []
    for both, is_worse in (
        (instances, _is_worse(instances)),
        (cases, _is_worse(cases) & ~_is_close_call(cases, tolerance)),
    ):
        changes.append(_changed(both[is_worse], "outcome"))
        differences.append(_changed(both[~is_worse], "outcome"))
    times, slowdowns = _slowdowns(cases[(cases["n_old"] > 0) & (cases["n_new"] > 0)], tolerance, min_seconds)
    return Comparison(
        instances=len(instances),
        cases=len(cases),
        only_old=len(old_cases) - len(cases),
        only_new=len(new_cases) - len(cases),
        changes=Table("changes", "Changes", "", pd.concat([*changes, *slowdowns], ignore_index=True)[_LISTED]),
        differences=Table("differences", "Differences", "", pd.concat(differences, ignore_index=True)[_LISTED]),
        times=Table("times", "Times", "", times),
    )


def _answers(old: Data, new: Data, column: str) -> pd.DataFrame:
    before, after = (
        trials.loc[trials["answer"] != Answer.UNKNOWN, [*_CASE, "setup", column]].drop_duplicates()
        for trials in (old.trials, new.trials)
    )
    return before.drop(columns="setup").merge(after, on=_CASE, suffixes=_SIDES)


def _is_broken(rows: pd.DataFrame, *later_endings: str) -> pd.Series:
    return ~rows["verified"].fillna(True).astype(bool) | has_crashed(rows, *later_endings)


def _instances(data: Data) -> pd.DataFrame:
    rows = data.instances[~data.instances["termination"].isin([Termination.SKIPPED])]
    broken = _is_broken(rows, *SOURCE_ENDINGS)
    return rows[["instance_id", *FACTS["instances"]]].assign(
        setup="",
        broken=broken,
        finished=rows["termination"].isin([Termination.FINISHED]),
        outcome=rows["termination"].mask(broken, _BROKEN),
    )


def _is_worse(both: pd.DataFrame) -> pd.Series:
    """It has newly broken, or a smaller share of it finishes."""
    return ~both["broken_old"] & (both["broken_new"] | (both["finished_new"] < both["finished_old"]))


def _is_close_call(cases: pd.DataFrame, tolerance: float) -> pd.Series:
    """A new timeout on what used to end just inside that same limit is noise."""
    headroom = cases["limit_new"] / np.exp(cases["mean_old"])
    only_timeouts = np.isclose(cases["finished_new"] + cases["timeout_new"], 1) & ~cases["broken_new"]
    return only_timeouts & (headroom >= 1) & (headroom <= 1 + tolerance)


def _changed(both: pd.DataFrame, column: str) -> pd.DataFrame:
    rows = both[(both[f"{column}_old"] != both[f"{column}_new"]).fillna(False)]
    old, new = (rows[f"{column}_{side}"].astype(str) for side in ("old", "new"))
    return rows[["instance_id", "setup"]].assign(what=column, old=old, new=new)


def _cases(data: Data) -> pd.DataFrame:
    """For each case: the share that ended in each way, and the number, mean and squared deviations of its log times.

    A timeout stands at its limit. A trial that was skipped is no case, and one run under several limits counts once.
    """
    trials = data.trials
    is_left_out = trials["termination"].isin([Termination.SKIPPED]) | (is_superseded(trials) & ~_is_broken(trials))
    trials = trials[~is_left_out]
    shares = {str(ending): trials["termination"].isin([ending]) for ending in EXPLAINED}
    frame = trials[[*_CASE, "setup", "timeout_s"]].assign(
        log=np.log(trials["wall_s"].where(shares[Termination.FINISHED] | shares[Termination.TIMEOUT])),
        broken=_is_broken(trials),
        verified=trials["verified"].fillna(False).astype(bool),
        **shares,
    )
    cases = frame.groupby(_CASE, as_index=False).agg(
        setup=("setup", "first"),
        limit=("timeout_s", "max"),
        n=("log", "count"),
        mean=("log", "mean"),
        squares=("log", "var"),
        broken=("broken", "any"),
        verified=("verified", "any"),
        **{ending: (ending, "mean") for ending in shares},
    )
    kinds = ["broken", "verified", *shares]
    outcome = pd.Series(labelled(cases, kinds, lambda rows: [_outcome(row) for row in rows])).astype("string")
    return cases.assign(squares=cases["squares"].fillna(0) * (cases["n"] - 1), outcome=outcome)


def _outcome(case: dict[str, float]) -> str:
    if case["broken"]:
        return _BROKEN
    words = [ending if case[ending] == 1 else f"{case[ending]:.0%} {ending}" for ending in EXPLAINED if case[ending]]
    if case[Termination.FINISHED] and not case["verified"]:
        words.append("unverified")
    return ", ".join(words)


def _slowdowns(cases: pd.DataFrame, tolerance: float, min_seconds: float) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """A one-sided t-test for each setup and for each case, on the noise pooled over the setup's repetitions."""
    # An old timeout says nothing about how slow the old code was.
    cases = cases[cases["timeout_old"] == 0].assign(shift=cases["mean_new"] - cases["mean_old"])
    rows, found = [], []
    for setup, part in cases.groupby("setup", observed=True):
        row = setup, len(part), *np.exp([part["mean_old"].mean(), part["mean_new"].mean(), part["shift"].mean()])
        part = part[np.exp(part["mean_new"]) >= min_seconds]
        freedom = (part["n_old"] + part["n_new"] - 2).sum()
        if not freedom:
            rows.append((*row, "needs repetitions" if len(part) else "too quick to judge"))
            continue
        variances = (
            (part["squares_old"] + part["squares_new"]).sum() / freedom * (1 / part["n_old"] + 1 / part["n_new"])
        )
        critical = -special.stdtrit(freedom, _FALSE_ALARMS / (1 + len(part)))
        floor = np.log1p(tolerance)
        slower = part[part["shift"] > np.maximum(floor, critical * np.sqrt(variances))]
        if not len(slower) and part["shift"].mean() > max(floor, critical * np.sqrt(variances.sum()) / len(part)):
            slower = part[["mean_old", "mean_new"]].mean().to_frame().T.assign(instance_id="(all)", setup=setup)
        rows.append((*row, "SLOWER" if len(slower) else "no slowdown"))
        old, new = (np.exp(slower[f"mean_{side}"]).map("{:.3g} s".format) for side in ("old", "new"))
        found.append(slower[["instance_id", "setup"]].assign(what="time", old=old, new=new))
    return pd.DataFrame(rows, columns=["setup", "cases", "old (s)", "new (s)", "ratio", "verdict"]), found
