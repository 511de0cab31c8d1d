"""Sections on what happened to each trial: checks, failures, evidence, proofs, stages, limits and outliers."""

import json
import re
import shlex
from typing import Any, NamedTuple

import pandas as pd

from pipeline.analysis.checks import AxisCoverage, Check
from pipeline.analysis.data import LIMIT_ENDINGS, Data, is_true
from pipeline.analysis.render.tables import Table
from pipeline.core.errors import Answer, Termination
from pipeline.core.text import command_option
from pipeline.records.rows import STAGES, parse_options
from pipeline.solving.backends import COMMAND
from pipeline.verification.references import Basis

_DESCRIPTION = ["name", "layout", "setup", "parameters", "command", "command needs"]
_TRIAL_KEYS = [
    "trial_id",
    "instance_id",
    "instance",
    "folder",
    "seeded_setup",
]  # what `_describe_rows` reads of a trial
_IDS_AND_NUMBERS = re.compile(r"\b[0-9a-f]{20}\b|\d+(?:[.,]\d+)*")
_MAX_GROUP_MESSAGE_LENGTH = 120
_PROOF_HEADINGS = {
    "proof_uses_total": "uses total",
    "proof_bytes": "bytes",
    "proof_lemmas": "lemmas",
    "proof_write_wall_s": "write (s)",
    "proof_check_wall_s": "check (s)",
}
_OUTLIER_RATIO, _OUTLIER_SECONDS, _MIN_PEERS = 10, 0.1, 3


def _describe_rows(data: Data, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `_DESCRIPTION` columns, the subject and the ids of some instances or trials."""
    is_trial = "trial_id" in rows
    own_id = rows["trial_id" if is_trial else "instance_id"]
    positions = rows["instance"] if is_trial else rows.index
    frame = data.instances[["subject", "name", "layout", "parameters"]].reindex(positions.array).set_axis(rows.index)
    prefixes = pd.array([f"{command} " for command in data.replay_commands], "string")
    quoted = own_id if own_id.str.isalnum().all() else own_id.map(shlex.quote)  # a tampered id could hold anything
    return frame.assign(
        setup=rows["seeded_setup"].astype("string") if is_trial else None,
        command=prefixes.take(rows["folder"].to_numpy(int)) + quoted.astype("string"),
        instance_id=rows["instance_id"],
        trial_id=own_id if is_trial else None,
    )


def replay_options(trials: pd.DataFrame) -> pd.Series:
    """Return the option that `replay` needs for each of the trials that ran an external solver."""
    options = trials["options"][trials["backend"] == COMMAND]
    needed = {text: command_option(map(str, parse_options(text).get("argv") or ())) for text in options.unique()}
    return options.map(needed)


def _with_replay_options(data: Data, frame: pd.DataFrame) -> pd.DataFrame:
    """Add what the user must add to each `command`. It is kept apart, since a stored solver may not be trusted."""
    needed = replay_options(data.trials)
    by_id = dict(zip(data.trials["trial_id"][needed.index], needed, strict=True))

    def options_for(command: str) -> str | None:
        return " ".join(dict.fromkeys(by_id[word] for word in re.split("[ ;]", command) if word in by_id)) or None

    return frame.assign(**{"command needs": frame["command"].map(options_for) if by_id else None})


# Checks and failures


class FailureGroup(NamedTuple):
    """The failures of one check whose messages differ only in numbers. Grouping keeps a rare failure visible."""

    check: str
    message: str
    rows: pd.DataFrame


def checks_table(checks: list[Check]) -> Table | None:
    rows = [
        (check.name, "FAILS" if len(check.failures) else "passes", check.checked, len(check.failures))
        for check in checks
        if check.checked
    ]
    if not rows:
        return None
    frame = pd.DataFrame(rows, columns=["check", "verdict", "checked", "failed"])
    return Table("checks", "Checks", "Checks that had nothing to look at are left out.", frame, optional=["failed"])


def reproductions_table(saved: list[dict[str, str]]) -> Table:
    frame = pd.DataFrame(saved, columns=["check", "instance_id", "size", "state", "command"])
    return Table("reproductions", "Shrunk failures", "Each command exits 1 for as long as the fault is there.", frame)


def failures_table(data: Data, checks: list[Check]) -> Table | None:
    parts = [_describe_failures(data, check) for check in checks if len(check.failures)]
    if not parts:
        return None
    frame = _with_replay_options(data, pd.concat(parts, ignore_index=True))
    columns = ["check", "instance_id", "trial_id", "detail", *_DESCRIPTION]
    caption = (
        "Wrong answers, wrong sizes and crashes; timeouts and other limits are not failures. Each command shows its"
        " failure again, and exits 1 while it is there."
    )
    return Table("failures", "Failures", caption, frame[columns], subjects=frame["subject"])


def _describe_failures(data: Data, check: Check) -> pd.DataFrame:
    failures = check.failures.reset_index(drop=True)
    if "row" in failures:
        rows = data.trials if failures["trial_id"].notna().any() else data.instances
        failures = failures.combine_first(_describe_rows(data, rows.loc[failures["row"]]).reset_index(drop=True))
    columns = ["instance_id", "trial_id", "detail", "subject", *_DESCRIPTION]
    return failures.reindex(columns=columns).assign(check=check.name)


def group_failures(failures: Table | None) -> list[FailureGroup]:
    """Group the failures, in the order of the checks, with each check's largest group first."""
    if failures is None:
        return []
    frame = failures.frame.assign(subject=failures.subjects)
    first_lines = frame["detail"].fillna("").astype(str).str.split("\n").str[0].str.slice(0, _MAX_GROUP_MESSAGE_LENGTH)
    groups = []
    for check, rows in frame.groupby("check", sort=False):
        messages = first_lines[rows.index].map(lambda text: _IDS_AND_NUMBERS.sub("#", text))
        largest_first = sorted(rows.groupby(messages, sort=False), key=lambda group: -len(group[1]))
        groups += [FailureGroup(check, message, part) for message, part in largest_first]
    return groups


def sample_failures(groups: list[FailureGroup], limit: int) -> list[dict[str, Any]]:
    """Return up to `limit` failures of each check as JSON records, taken from its groups in turn."""
    if not groups:
        return []
    frame = pd.concat([group.rows.head(limit).assign(turn=range(min(limit, len(group.rows)))) for group in groups])
    frame = frame.assign(order=frame.groupby("check", sort=False).ngroup())
    sample = frame.sort_values(["order", "turn"], kind="stable").groupby("order").head(limit)
    return json.loads(sample.drop(columns=["order", "turn", "subject"]).to_json(orient="records"))


# Totals


def coverage_table(coverage: list[AxisCoverage]) -> Table | None:
    if all(one.done == one.planned for one in coverage):
        return None
    frame = pd.DataFrame(coverage, columns=AxisCoverage._fields)
    frame = frame.groupby(["axis", "value"], sort=False, as_index=False).sum()
    frame["left out"] = frame["planned"] - frame["done"]
    caption = "The trials of each generator, layout, task and backend that the budget or an interruption left out."
    return Table("coverage", "Left out", caption, frame, group="{axis}")


def outcomes_table(data: Data) -> Table | None:
    trials = data.trials
    if not len(trials):
        return None
    columns = {str(name): trials["termination"].isin([name]) for name in Termination}
    for answer in (Answer.CONSISTENT, Answer.INCONSISTENT):
        columns[str(answer)] = trials["answer"].isin([answer]) & ~trials["is_wrong"]
    columns |= {"wrong": trials["is_wrong"], "verified": is_true(trials["verified"])}
    frame = pd.DataFrame(columns).groupby([trials["setup"], trials["task"]], observed=True).sum().reset_index()
    caption = (
        "How many trials ended in each way, and what those that finished said. A wrong answer counts only as wrong."
    )
    return Table("outcomes", "Outcomes", caption, frame, group="task {task}", optional=list(columns))


def evidence_table(data: Data) -> Table | None:
    keys = ["task", "answer", "verified", "verified_by", "verified_with"]
    counts = data.trials.groupby(keys, dropna=False, observed=True).size()
    rows = []
    for (task, answer, verified, basis, method), count in counts.items():
        if answer != Answer.UNKNOWN:
            evidence = "none" if pd.isna(verified) else basis if verified else "FAILS"
            rows.append((task, answer, evidence, method, count))
    if not rows:
        return None
    frame = pd.DataFrame(rows, columns=["task", "answer", "evidence", "method", "trials"]).astype({"method": "string"})
    caption = (
        "What confirmed each answer. A placement or a proof passes its checker. Any other answer is found again from"
        " the source circuit or the board's clues, by a method that shares no encoder and no solver library with the"
        " trial, or is known to the generator. With evidence 'none', no such method finished within the"
        " limits."
    )
    return Table("evidence", "Evidence", caption, frame, group="task {task}", row_name="{answer}, {evidence}")


def stages_table(data: Data) -> Table | None:
    if not data.is_solved.any():
        return None
    headings = {f"{stage}_wall_s": stage for stage in STAGES} | {"wall_s": "whole trial"}
    keys = [data.trials[key] for key in ("setup", "task", "layout")]
    means = data.trials.loc[data.is_solved, list(headings)].fillna(0).groupby(keys, observed=True).mean()
    caption = (
        "Mean wall seconds of the trials that were solved. The stages are extract (board to constraints), presolve,"
        " encode (for the solver), load (into it), solve (its search), expand (back to cells) and verify (the check of"
        " the placement)."
    )
    frame = means.rename(columns=headings).reset_index()
    return Table("stages", "Time by stage", caption, frame, group="task {task}, {layout}", optional=STAGES, decimals=4)


# Proofs


def summarise_proofs(data: Data) -> dict[str, Any]:
    """Return the summary's `proofs` entry.

    `answers` counts the trials that say "inconsistent", `proved` those of them that rest on a checked proof, and
    `instances` the instances of the latter. `unproved` counts the other answers by reason. `not_kept` counts the
    checked proofs whose files were asked for, but met a limit.
    """
    trials, instances = data.trials, data.instances
    is_inconsistent = trials["answer"].isin([Answer.INCONSISTENT])
    is_proved = is_inconsistent & is_true(trials["verified"]) & trials["verified_by"].isin([Basis.PROOF])
    unproved = {}
    if (is_unproved := is_inconsistent & ~is_proved).any():
        ending = data.of_instance("proof_termination").where(data.of_instance("proof_verified").isna())
        unproved = ending.fillna("not attempted").mask(trials["is_wrong"], "failed")[is_unproved].value_counts()
    return {
        "asked": _asked_for_proofs(data),
        "answers": int(is_inconsistent.sum()),
        "proved": int(is_proved.sum()),
        "instances": trials["instance"][is_proved].nunique(),
        "unproved": {str(reason): int(count) for reason, count in unproved.items()},
        "not_kept": int((instances["proof_verified"] & instances["proof_error"].notna()).sum()),
    }


def proofs_table(data: Data) -> Table | None:
    has_proof = data.instances["proof_termination"].notna()
    if not has_proof.any():
        return None
    rows = data.instances[has_proof]
    frame = pd.concat([_describe_rows(data, rows), rows[list(_PROOF_HEADINGS)].rename(columns=_PROOF_HEADINGS)], axis=1)
    verdict = rows["proof_verified"].map({True: "checked", False: "failed"}).astype("string")
    frame["outcome"] = verdict.fillna(rows["proof_termination"])
    frame["reason"] = rows["proof_error"].str.split("\n").str[0]
    frame["is_fine"] = frame["reason"].isna()
    frame = frame.sort_values(["is_fine", "bytes", "subject"], ascending=[True, False, True], ignore_index=True)
    reason = [] if frame["is_fine"].all() else ["reason"]
    columns = ["name", "layout", "outcome", *_PROOF_HEADINGS.values(), *reason, "instance_id"]
    caption = (
        "One for each instance that a trial found inconsistent: first those with a fault or a limit, then the largest."
        " An answer whose proof met a limit keeps its other evidence, and a higher limit in the same folder redoes only"
        " those proofs."
    )
    return Table("proofs", "Proofs", caption, frame[columns], subjects=frame["subject"])


def _asked_for_proofs(data: Data) -> bool:
    return any(run["config"].get("prove") for run in data.runs)


# The trials that were stopped or unusually slow


def timeouts_table(data: Data) -> Table | None:
    endings = data.trials["termination"], data.instances["termination"], data.instances["source_termination"]
    if not any(column.isin(LIMIT_ENDINGS).any() for column in endings):
        return None
    trials = data.trials[[*_TRIAL_KEYS, "termination", "error"]]
    instances = data.instances[["instance_id", "subject", "folder", "termination", "source_termination", "error"]]
    stopped = trials[trials["termination"].isin(LIMIT_ENDINGS)]
    unbuilt = instances[instances["termination"].isin(LIMIT_ENDINGS) & ~instances.index.isin(stopped["instance"])]
    sources = instances[instances["source_termination"].isin(LIMIT_ENDINGS)].drop_duplicates("subject")
    parts = [
        _describe_rows(data, stopped).assign(ending=stopped["termination"], reason=stopped["error"]),
        _describe_rows(data, unbuilt).assign(ending=unbuilt["termination"], reason=unbuilt["error"]),
        _describe_rows(data, sources).assign(
            setup="source circuit", ending=sources["source_termination"], reason="CaDiCaL met that limit on the circuit"
        ),
    ]
    frame = pd.concat([part for part in parts if len(part)]).sort_values(["subject", "setup"], ignore_index=True)
    columns = ["name", "layout", "setup", "ending", "reason", "parameters", "command", "command needs"]
    caption = "These are results, and not failures. A higher limit in the same folder runs only these again."
    frame = _with_replay_options(data, frame)
    return Table("timeouts", "Timeouts and other limits", caption, frame[columns], subjects=frame["subject"])


def outliers_table(data: Data) -> Table | None:
    """Compare each trial with its peers: the trials with the same setup, layout and generator options."""
    trials = data.trials
    rule = f"over {_OUTLIER_RATIO} times the median of its setup on instances of the same parameters"
    if not (trials["wall_s"] > _OUTLIER_SECONDS).any():
        return None
    recipe = data.instances.groupby(["generator", "parameters", "outputs"], dropna=False).ngroup()
    times = trials["wall_s"].where(data.is_solved | trials["termination"].isin([Termination.TIMEOUT]))
    keys = [recipe.reindex(trials["instance"]).to_numpy(), trials["layout"], trials["setup"]]
    peers = times.groupby(keys, observed=True)
    median = peers.transform("median")
    is_slow = (times > _OUTLIER_RATIO * median) & (times > median + _OUTLIER_SECONDS)
    slow = trials.loc[is_slow & data.is_solved & (peers.transform("count") >= _MIN_PEERS), [*_TRIAL_KEYS, "wall_s"]]
    if not len(slow):
        return None
    ratio = slow["wall_s"] / median[slow.index]
    reason = ratio.map("{:.0f}".format) + " times the median of " + median[slow.index].map("{:.3g} s".format)
    frame = _describe_rows(data, slow).assign(seconds=slow["wall_s"], reason=reason)
    frame = _with_replay_options(data, frame.loc[ratio.sort_values().index[::-1]])
    columns = ["name", "layout", "setup", "seconds", "reason", "parameters", "command", "command needs"]
    caption = (
        f"Each solved trial that took {rule}, and {_OUTLIER_SECONDS} s longer. Groups of fewer than {_MIN_PEERS}"
        " trials are ignored."
    )
    return Table("outliers", "Outliers", caption, frame[columns], subjects=frame["subject"])
