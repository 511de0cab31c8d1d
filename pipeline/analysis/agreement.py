"""Trials that were asked the same question must say the same.

Any difference is a failure. But agreement counts as a check only where it could have failed for a reason: a backend
that is repeated, or that stands alone, agrees with nobody.
"""

import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import Data
from pipeline.core.outcomes import Answer

_MAX_SHOWN_DIGITS = 40
_NO_DISPUTES = pd.DataFrame(columns=["detail", "setup", "command"])


class Agreement(NamedTuple):
    """`compared` instances had something to agree on.

    `disputes` has, by the instance's position, who said what (`detail`), the `setup` of one witness for each thing
    said, and a `command` that runs those side by side.
    """

    compared: int
    disputes: pd.DataFrame


def between_backends(data: Data) -> Agreement:
    """On the instances that different backends answered."""
    trials = data.trials
    chosen = _answered(trials, "answer") & trials["task"].isin(["solve"])
    chosen[chosen] = _varies(_codes(trials.loc[chosen, "solver"]), trials.loc[chosen, "instance"])
    return _agreement(data, chosen, "answer", parties=["solver"])


def between_methods(data: Data, column: str) -> Agreement:
    """Between the tasks, options and presolve settings of an instance, whatever their backends."""
    return _agreement(data, _answered(data.trials, column), column, parties=["task", "options", "presolve"])


def _answered(trials: pd.DataFrame, column: str) -> pd.Series:
    answered = trials[column].notna() & ~trials["answer"].isin([Answer.UNKNOWN]) & (trials["instance"] >= 0)
    if column == "answer":
        answered &= ~trials["other_board"]
    return answered.astype(bool)


def _agreement(data: Data, chosen: pd.Series, column: str, parties: list[str]) -> Agreement:
    trials = data.trials
    instance = trials.loc[chosen, "instance"]
    if instance.is_unique:  # each has one trial at most
        return Agreement(0, _NO_DISPUTES)
    disputed = _varies(_codes(trials.loc[chosen, column]), instance)
    compared = disputed.copy()
    for party in parties:
        compared |= _varies(_codes(trials.loc[chosen, party]), instance)
    if not disputed.any():
        return Agreement(instance[compared].nunique(), _NO_DISPUTES)
    wrong = trials.loc[instance.index[disputed], ["instance", "trial_id", "folder", "setup", "wall_s", column]]
    said = wrong["setup"].astype("string") + ": " + wrong[column].str.slice(0, _MAX_SHOWN_DIGITS)
    witnesses = wrong.sort_values("wall_s").drop_duplicates(["instance", column]).astype({"setup": "string"})
    of_folder = witnesses.groupby(["instance", "folder"])["trial_id"].agg(shlex.join)
    starts = [data.replay_commands[folder] for folder in of_folder.index.get_level_values("folder")]
    commands = pd.Series(
        [f"{start} {ids}" for start, ids in zip(starts, of_folder, strict=True)], of_folder.index, "string"
    )
    disputes = {
        "detail": said.groupby(wrong["instance"]).agg(lambda parts: "; ".join(sorted(set(parts)))),
        "setup": witnesses.groupby("instance")["setup"].agg(" against ".join),
        "command": commands.groupby("instance").agg("; ".join),
    }
    return Agreement(instance[compared].nunique(), pd.DataFrame(disputes))


def _codes(values: pd.Series) -> pd.Series:
    return pd.Series(pd.factorize(values)[0], index=values.index)


def _varies(codes: pd.Series, instance: pd.Series) -> np.typing.NDArray[np.bool_]:
    """For each trial, whether the trials of its instance have more than one code."""
    if not codes.any():  # there is only one
        return np.zeros(len(codes), bool)
    grouped = codes.groupby(instance, sort=False)
    return (grouped.transform("min") != grouped.transform("max")).to_numpy(copy=True)
