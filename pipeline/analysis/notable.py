"""The trials that a reader will want to look into, each with what it ran and a command that runs it again."""

import shlex

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.tables import Absent, Table
from pipeline.core.outcomes import Termination

DESCRIPTION = ["name", "layout", "setup", "parameters", "command"]
_LIMITS = Termination.TIMEOUT, Termination.MEMORY, Termination.REFUSED
_OUTLIER_RATIO, _OUTLIER_SECONDS, _MIN_PEERS = 10, 0.1, 3
_TERMS = "setup", "layout"
_OF_TRIAL = "trial_id", "instance_id", "instance", "folder", "setup"  # picking rows copies every column


def described(data: Data, rows: pd.DataFrame) -> pd.DataFrame:
    """For rows of either table: the columns of `DESCRIPTION`, their subject and their ids."""
    is_trial = "trial_id" in rows
    own_id = rows["trial_id" if is_trial else "instance_id"]
    places = rows["instance"] if is_trial else rows.index
    frame = data.instances[["subject", "name", "layout", "parameters"]].reindex(places.array).set_axis(rows.index)
    starts = pd.array([f"{command} " for command in data.replay_commands], "string")
    # An id is quoted only if someone has put more than hex digits there.
    quoted = own_id if own_id.str.isalnum().all() else own_id.map(shlex.quote)
    return frame.assign(
        setup=rows["setup"].astype("string") if is_trial else None,
        command=starts.take(rows["folder"].to_numpy(int)) + quoted.astype("string"),
        instance_id=rows["instance_id"],
        trial_id=own_id if is_trial else None,
    )


def timeouts(data: Data) -> Table | Absent:
    title = "Timeouts and other limits"
    endings = data.trials["termination"], data.instances["termination"], data.instances["source_termination"]
    if not any(column.isin(_LIMITS).any() for column in endings):
        return Absent(title, "nothing met a limit")
    trials = data.trials[[*_OF_TRIAL, "termination", "error"]]
    instances = data.instances[["instance_id", "subject", "folder", "termination", "source_termination", "error"]]
    stopped = trials[trials["termination"].isin(_LIMITS)]
    sources = instances[instances["source_termination"].isin(_LIMITS)].drop_duplicates("subject")
    unbuilt = instances[instances["termination"].isin(_LIMITS) & ~instances.index.isin(stopped["instance"])]
    parts = [
        described(data, stopped).assign(ending=stopped["termination"], reason=stopped["error"]),
        described(data, unbuilt).assign(ending=unbuilt["termination"], reason=unbuilt["error"]),
        described(data, sources).assign(
            setup="source circuit", ending=sources["source_termination"], reason="CaDiCaL met that limit on the circuit"
        ),
    ]
    frame = pd.concat([part for part in parts if len(part)]).sort_values(["subject", "setup"], ignore_index=True)
    columns = [*DESCRIPTION[:3], "ending", "reason", *DESCRIPTION[3:]]
    caption = "These are results, and not failures. A higher limit in the same folder runs only these again."
    return Table("timeouts", title, caption, frame[columns], (*_TERMS, "refused"), keys=3, subjects=frame["subject"])


def outliers(data: Data) -> Table | Absent:
    """A trial's peers have its setup and layout, and its generator's options; a file's are its own repetitions."""
    title, trials = "Outliers", data.trials
    rule = f"over {_OUTLIER_RATIO} times the median of its setup on instances of the same parameters"
    none = Absent(title, f"no solved trial took {rule}")
    if not (trials["wall_s"] > _OUTLIER_SECONDS).any():
        return none
    kind = data.instances.groupby(["generator", "parameters", "outputs"], dropna=False).ngroup()
    peers = [kind.reindex(trials["instance"]).to_numpy(), trials["layout"], trials["setup"]]
    times = trials["wall_s"].where(data.is_solved | trials["termination"].isin([Termination.TIMEOUT]))
    grouped = times.groupby(peers, observed=True)
    usual = grouped.transform("median")
    is_slow = (times > _OUTLIER_RATIO * usual) & (times > usual + _OUTLIER_SECONDS)
    slow = trials.loc[is_slow & data.is_solved & (grouped.transform("count") >= _MIN_PEERS), [*_OF_TRIAL, "wall_s"]]
    if not len(slow):
        return none
    ratio = slow["wall_s"] / usual[slow.index]
    reason = ratio.map("{:.0f}".format) + " times the median of " + usual[slow.index].map("{:.3g} s".format)
    frame = described(data, slow).assign(seconds=slow["wall_s"], reason=reason).loc[ratio.sort_values().index[::-1]]
    columns = [*DESCRIPTION[:3], "seconds", "reason", *DESCRIPTION[3:]]
    caption = f"Each solved trial that took {rule}, and {_OUTLIER_SECONDS} s longer. It takes {_MIN_PEERS} to compare."
    return Table("outliers", title, caption, frame[columns], _TERMS, keys=3, subjects=frame["subject"])
