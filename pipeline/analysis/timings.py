"""Reasons to doubt that the stored times can be set against each other."""

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.core.text import first_few

# A trial has waited if it was without a core for more than both of these.
_MAX_WAIT_SHARE = 0.1  # of its wall time
_MAX_WAIT_S = 0.01


def warnings_of(data: Data) -> list[str]:
    timed = data.trials.loc[data.trials["wall_s"].notna(), ["wall_s", "core_wait_s", "cpu_model"]]
    return list(filter(None, [_unlike_machines(data, timed["cpu_model"]), _waiting(timed)]))


def _unlike_machines(data: Data, models: pd.Series) -> str | None:
    counts = models.value_counts()
    described = {model: f"{model} ({count:,} trials)" for model, count in counts.items()}
    if counts.sum() < len(models):  # rows of an earlier release, whose processors only the records of their runs name
        described = {host["cpu"]: host["cpu"] for run in data.runs for host in run.get("hosts", ())} | described
    if len(described) < 2:
        return None
    return f"times come from unlike machines, and should not be compared: {first_few(list(described.values()), '; ')}"


def _waiting(timed: pd.DataFrame) -> str | None:
    shares = timed["core_wait_s"] / timed["wall_s"]
    has_waited = (shares > _MAX_WAIT_SHARE) & (timed["core_wait_s"] > _MAX_WAIT_S)
    if not has_waited.any():
        return None
    return (
        f"{has_waited.sum():,} of {len(timed):,} timed trials waited for a core, for a median"
        f" {shares[has_waited].clip(upper=1).median():.0%} of their wall times; use fewer workers, or pin_cores=true"
    )
