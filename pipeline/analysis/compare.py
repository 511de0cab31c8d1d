"""Compares two results folders: changed sizes, answers and outcomes, and slowdowns that noise does not explain.

The unit of comparison is a *case*: one setup on one instance, with all its repetitions.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.analysis.data import SOURCE_ENDINGS, Data, has_crashed, is_false, is_true, label_rows
from pipeline.analysis.render.tables import Table
from pipeline.analysis.verdict import Verdict
from pipeline.core.errors import EXPLAINED, Answer, Termination
from pipeline.records.folder import FACTS
from pipeline.records.reader import CASE, is_superseded

_FALSE_ALARM_RATE = 0.001  # for each setup
_CHANGE_COLUMNS = ["what", "instance_id", "setup", "old", "new"]
_SUFFIXES = "_old", "_new"
_BROKEN = "a crash or a failed check"


@dataclass(frozen=True, eq=False)
class Comparison:
    """`changes` has a row for each reason to exit 1, and `differences` has one for each other change of outcome.

    `instances` and `cases` count what both folders have. `only_old` and `only_new` count the remaining cases.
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
    """Compare two runs. A slowdown counts if it exceeds the share `tolerance`, on cases of `min_seconds` or more."""
    instances = _instance_outcomes(old).merge(_instance_outcomes(new), on=["instance_id", "setup"], suffixes=_SUFFIXES)
    old_cases, new_cases = _case_outcomes(old), _case_outcomes(new)
    cases = old_cases.drop(columns="setup").merge(new_cases, on=CASE, suffixes=_SUFFIXES)

    changes = [_changes_in(instances, column) for column in FACTS["instances"]]
    changes += [_changes_in(_pair_answers(old, new, column), column) for column in FACTS["trials"]]
    differences = []
    for pairs, is_worse in (
        (instances, _is_worse(instances)),
        (cases, _is_worse(cases) & ~_is_marginal_timeout(cases, tolerance)),
    ):
        changes.append(_changes_in(pairs[is_worse], "outcome"))
        differences.append(_changes_in(pairs[~is_worse], "outcome"))
    times, slowdowns = _compare_times(cases[(cases["n_old"] > 0) & (cases["n_new"] > 0)], tolerance, min_seconds)
    return Comparison(
        instances=len(instances),
        cases=len(cases),
        only_old=len(old_cases) - len(cases),
        only_new=len(new_cases) - len(cases),
        changes=Table("changes", "Changes", "", pd.concat([*changes, *slowdowns], ignore_index=True)[_CHANGE_COLUMNS]),
        differences=Table("differences", "Differences", "", pd.concat(differences, ignore_index=True)[_CHANGE_COLUMNS]),
        times=Table("times", "Times", "", times),
    )


def _is_broken(rows: pd.DataFrame, *later_endings: str) -> pd.Series:
    return is_false(rows["verified"]) | has_crashed(rows, *later_endings)


def _instance_outcomes(data: Data) -> pd.DataFrame:
    rows = data.instances[~data.instances["termination"].isin([Termination.SKIPPED])]
    broken = _is_broken(rows, *SOURCE_ENDINGS)
    return rows[["instance_id", *FACTS["instances"]]].assign(
        setup="",
        broken=broken,
        finished=rows["termination"].isin([Termination.FINISHED]),
        outcome=rows["termination"].mask(broken, _BROKEN),
    )


def _case_outcomes(data: Data) -> pd.DataFrame:
    """Summarise each case: the share of each ending, and the number, mean and sum of squares of its log times.

    A timeout counts at its limit. Skipped trials are left out, and a trial run under several limits counts once.
    """
    trials = data.trials
    is_left_out = trials["termination"].isin([Termination.SKIPPED]) | (is_superseded(trials) & ~_is_broken(trials))
    trials = trials[~is_left_out]
    endings = {str(ending): trials["termination"].isin([ending]) for ending in EXPLAINED}
    frame = trials[[*CASE, "timeout_s"]].assign(
        setup=trials["seeded_setup"],
        log_time=np.log(trials["wall_s"].where(endings[Termination.FINISHED] | endings[Termination.TIMEOUT])),
        broken=_is_broken(trials),
        verified=is_true(trials["verified"]),
        **endings,
    )
    cases = frame.groupby(CASE, as_index=False).agg(
        setup=("setup", "first"),
        limit=("timeout_s", "max"),
        n=("log_time", "count"),
        mean=("log_time", "mean"),
        variance=("log_time", "var"),
        broken=("broken", "any"),
        verified=("verified", "any"),
        **{ending: (ending, "mean") for ending in endings},
    )
    outcome = label_rows(cases, ["broken", "verified", *endings], lambda rows: list(map(_describe_outcome, rows)))
    squares = cases["variance"].fillna(0) * (cases["n"] - 1)
    return cases.assign(squares=squares, outcome=pd.Series(outcome).astype("string"))


def _describe_outcome(case: dict[str, float]) -> str:
    if case["broken"]:
        return _BROKEN
    words = [ending if case[ending] == 1 else f"{case[ending]:.0%} {ending}" for ending in EXPLAINED if case[ending]]
    if case[Termination.FINISHED] and not case["verified"]:
        words.append("unverified")
    return ", ".join(words)


def _pair_answers(old: Data, new: Data, column: str) -> pd.DataFrame:
    before, after = (
        trials.loc[trials["answer"] != Answer.UNKNOWN, [*CASE, "seeded_setup", column]].drop_duplicates()
        for trials in (old.trials, new.trials)
    )
    after = after.rename(columns={"seeded_setup": "setup"})
    return before.drop(columns="seeded_setup").merge(after, on=CASE, suffixes=_SUFFIXES)


def _changes_in(pairs: pd.DataFrame, column: str) -> pd.DataFrame:
    """List the pairs whose old and new values of a column are both known and differ."""
    rows = pairs[is_true(pairs[f"{column}_old"] != pairs[f"{column}_new"])]
    old, new = (rows[column + suffix].astype(str) for suffix in _SUFFIXES)
    return rows[["instance_id", "setup"]].assign(what=column, old=old, new=new)


def _is_worse(pairs: pd.DataFrame) -> pd.Series:
    """Return whether each pair is newly broken, or finishes less often."""
    return ~pairs["broken_old"] & (pairs["broken_new"] | (pairs["finished_new"] < pairs["finished_old"]))


def _is_marginal_timeout(cases: pd.DataFrame, tolerance: float) -> pd.Series:
    """A new timeout is noise if the case used to finish just inside the same limit."""
    headroom = cases["limit_new"] / np.exp(cases["mean_old"])
    only_timeouts = np.isclose(cases["finished_new"] + cases["timeout_new"], 1) & ~cases["broken_new"]
    return only_timeouts & (headroom >= 1) & (headroom <= 1 + tolerance)


def _compare_times(
    cases: pd.DataFrame, tolerance: float, min_seconds: float
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """Return a row of mean times for each setup, and the slowdowns that were found."""
    # A timeout is a lower bound, so it can show only that the new code is slower.
    cases = cases.assign(shift=cases["mean_new"] - cases["mean_old"])
    cases = cases[(cases["timeout_old"] == 0) & ((cases["timeout_new"] == 0) | (cases["shift"] > 0))]
    rows, slowdowns = [], []
    for setup, own in cases.groupby("setup", observed=True):
        measurable = own[np.exp(own["mean_new"]) >= min_seconds]
        if not len(measurable):
            verdict = "too quick to compare"
        elif (measurable[["n_old", "n_new"]] == 1).all(axis=None):
            verdict = "needs repetitions"
        else:
            slower = _slower_cases(measurable, tolerance)
            old, new = (np.exp(slower["mean" + suffix]).map("{:.3g} s".format) for suffix in _SUFFIXES)
            slowdowns.append(slower[["instance_id"]].assign(setup=setup, what="time", old=old, new=new))
            verdict = "SLOWER" if len(slower) else "no slowdown"
        rows.append((setup, len(own), *np.exp(own[["mean_old", "mean_new", "shift"]].mean()), verdict))
    return pd.DataFrame(rows, columns=["setup", "cases", "old (s)", "new (s)", "ratio", "verdict"]), slowdowns


def _slower_cases(cases: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Apply a one-sided t-test to each case of a setup. If none is slower, test their mean, as the case "(all)".

    The variance of the log times is pooled over all repetitions, and the tests share one false alarm rate (Bonferroni).
    """
    from scipy import special  # slow to import

    freedom = (cases["n_old"] + cases["n_new"] - 2).sum()
    pooled_variance = (cases["squares_old"] + cases["squares_new"]).sum() / freedom
    variances = pooled_variance * (1 / cases["n_old"] + 1 / cases["n_new"])
    critical = -special.stdtrit(freedom, _FALSE_ALARM_RATE / (1 + len(cases)))
    min_shift = np.log1p(tolerance)
    slower = cases[cases["shift"] > np.maximum(min_shift, critical * np.sqrt(variances))]
    if not len(slower) and cases["shift"].mean() > max(min_shift, critical * np.sqrt(variances.sum()) / len(cases)):
        return cases[["mean_old", "mean_new"]].mean().to_frame().T.assign(instance_id="(all)")
    return slower
