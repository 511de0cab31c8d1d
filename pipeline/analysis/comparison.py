"""Two results folders side by side: changed sizes and answers, and slowdowns beyond the noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from pipeline.analysis.data import Data
from pipeline.analysis.tables import Table
from pipeline.records.schema import FACTS

_CASE = ["instance_id", "task", "backend", "options", "presolve"]  # limits and repetitions may differ
_FALSE_ALARMS = 0.001


@dataclass(frozen=True, eq=False)
class Comparison:
    """`changes` has a row for each reason to exit 1."""

    instances: int
    cases: int
    changes: Table
    times: Table


def compare(old: Data, new: Data, tolerance: float, min_seconds: float) -> Comparison:
    both = old.instances.merge(new.instances, on="instance_id", suffixes=("_old", "_new"))
    changes = [_changed(both.assign(setup=""), column) for column in FACTS["instances"]]
    for column in FACTS["trials"]:
        said = [
            d.trials.loc[d.trials["answer"] != "unknown", [*_CASE, "setup", column]].drop_duplicates()
            for d in (old, new)
        ]
        changes.append(
            _changed(said[0].drop(columns="setup").merge(said[1], on=_CASE, suffixes=("_old", "_new")), column)
        )
    cases = _timings(old).drop(columns="setup").merge(_timings(new), on=_CASE, suffixes=("_old", "_new"))
    broken = cases[cases["broken_new"] & ~cases["broken_old"]]
    changes.append(
        broken[["instance_id", "setup"]].assign(what="outcome", old="sound", new="a crash or a failed check")
    )
    times, slowdowns = _slowdowns(cases[(cases["n_old"] > 0) & (cases["n_new"] > 0)], tolerance, min_seconds)
    frame = pd.concat([*changes, *slowdowns], ignore_index=True)[["what", "instance_id", "setup", "old", "new"]]
    return Comparison(len(both), len(cases), Table("changes", "Changes", "", frame), Table("times", "Times", "", times))


def _changed(both: pd.DataFrame, column: str) -> pd.DataFrame:
    rows = both[(both[f"{column}_old"] != both[f"{column}_new"]).fillna(False)]
    old, new = (rows[f"{column}_{side}"].astype(str) for side in ("old", "new"))
    return rows[["instance_id", "setup"]].assign(what=column, old=old, new=new)


def _timings(data: Data) -> pd.DataFrame:
    """For each case, the number, mean and summed squared deviations of its log times. A timeout is at its limit."""
    trials = data.trials
    frame = trials[[*_CASE, "setup"]].assign(
        log=np.log(trials["wall_s"].where(trials["termination"].isin(["finished", "timeout"]))),
        timeout=trials["termination"].isin(["timeout"]),
        broken=(trials["termination"].isin(["crash"]) | ~trials["verified"].fillna(True)).astype(bool),
    )
    cases = frame.groupby(_CASE, as_index=False).agg(
        setup=("setup", "first"),
        n=("log", "count"),
        mean=("log", "mean"),
        squares=("log", "var"),
        timeout=("timeout", "any"),
        broken=("broken", "any"),
    )
    return cases.assign(squares=cases["squares"].fillna(0) * (cases["n"] - 1))


def _slowdowns(cases: pd.DataFrame, tolerance: float, min_seconds: float) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """A one-sided t-test for each setup and for each case, on the noise pooled over the setup's repetitions."""
    # An old timeout says nothing about how slow the old code was.
    cases = cases[~cases["timeout_old"]].assign(shift=cases["mean_new"] - cases["mean_old"])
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
