"""How each setup's trials ended, and what stands behind their answers."""

import re
import shlex
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.checks import Check
from pipeline.analysis.data import GRID, Data, has_crashed
from pipeline.analysis.render.tables import Absent, Table
from pipeline.core.outcomes import Answer, Termination
from pipeline.verification.references import Basis

NEEDS_TRIALS = "there are no trials"


def outcomes_table(data: Data) -> Table | Absent:
    trials = data.trials
    if not len(trials):
        return Absent("Outcomes", NEEDS_TRIALS)
    columns = {str(name): trials["termination"].isin([name]) for name in Termination}
    for answer in (Answer.CONSISTENT, Answer.INCONSISTENT):
        columns[str(answer)] = trials["answer"].isin([answer]) & ~trials["is_wrong"]
    columns |= {"wrong": trials["is_wrong"], "verified": trials["verified"].fillna(False).astype(bool)}
    frame = pd.DataFrame(columns).groupby([trials["setup"], trials["task"]], observed=True).sum().reset_index()
    caption = "How many trials ended in each way, and what those that finished said. A wrong answer is counted as that."
    terms = "setup", "task", "refused", "skipped", "consistent", "wrong", "verified"
    return Table("outcomes", "Outcomes", caption, frame, terms, keys=2)


def evidence_table(data: Data) -> Table | Absent:
    trials = data.trials
    keys = ["task", "answer", "verified", "verified_by", "verified_with"]
    counts = trials.groupby(keys, dropna=False, observed=True).size().rename("trials").reset_index()
    counts = counts[~counts["answer"].isin([Answer.UNKNOWN])]
    if not len(counts):
        return Absent("Evidence", "no trial gave an answer")
    without = counts["verified"].map({False: "FAILS"}).astype("string").fillna("none")
    basis = counts["verified_by"].where(counts["verified"].fillna(False))
    frame = counts[["task", "answer"]].assign(
        evidence=basis.fillna(without), method=counts["verified_with"], trials=counts["trials"]
    )
    caption = (
        "What confirmed each answer. A placement or a proof passes its checker. Any other answer is found again from"
        " the source circuit or the board's clues, by a method that shares no encoder and no solver library with the"
        " trial, or is known to the generator. With evidence 'none', no such method got there within the"
        " limits."
    )
    return Table("evidence", "Evidence", caption, frame, ("task", "consistent"), keys=2)


# The trials that a reader will want to look into, each with what it ran and a command that runs it again.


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


def timeouts_table(data: Data) -> Table | Absent:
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


def outliers_table(data: Data) -> Table | Absent:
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


# All that failed, in one table, and in groups of one kind so that no kind can bury another.


_PARTICULARS = re.compile(r"\b[0-9a-f]{20}\b|\d+(?:[.,]\d+)*")
_MAX_KIND_LENGTH = 120


class Kind(NamedTuple):
    """`rows` are the failures of one check whose messages differ only in their numbers."""

    check: str
    message: str
    rows: pd.DataFrame


def failures_table(data: Data, checks: list[Check]) -> Table:
    columns = ["check", "instance_id", "trial_id", "detail", *DESCRIPTION]
    parts = [_of_check(data, check) for check in checks if len(check.failures)]
    frame = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=[*columns, "subject"])
    caption = (
        "Wrong answers, wrong sizes and crashes; timeouts and other limits are not failures. Each command shows its"
        " failure again, and exits 1 while it is there."
    )
    return Table("failures", "Failures", caption, frame[columns], ("setup", "layout"), subjects=frame["subject"])


def _of_check(data: Data, check: Check) -> pd.DataFrame:
    failures = check.failures.reset_index(drop=True)
    rows = data.trials if failures["trial_id"].notna().any() else data.instances
    if "row" in failures:
        about = described(data, rows.loc[failures["row"]])
        failures = failures.combine_first(about.reset_index(drop=True))
    return failures.reindex(columns=["instance_id", "trial_id", "detail", "subject", *DESCRIPTION]).assign(
        check=check.name
    )


def group_failures(failures: Table) -> list[Kind]:
    """In the order of the checks, and the commonest first."""
    frame = failures.frame.assign(subject=failures.subjects)
    headline = frame["detail"].fillna("").astype(str).str.split("\n").str[0].str.slice(0, _MAX_KIND_LENGTH)
    found = []
    for check, rows in frame.groupby("check", sort=False):
        messages = headline[rows.index].map(lambda text: _PARTICULARS.sub("#", text))
        groups = sorted(rows.groupby(messages, sort=False), key=lambda group: -len(group[1]))
        found += [Kind(check, message, part) for message, part in groups]
    return found


def of_every_kind(all_kinds: list[Kind], most: int) -> pd.DataFrame:
    """Up to `most` failures of each check, taken from its kinds in turn."""
    frame = pd.concat([kind.rows.head(most).assign(turn=range(min(most, len(kind.rows)))) for kind in all_kinds])
    order = frame.groupby("check", sort=False).ngroup()
    frame = frame.assign(order=order).sort_values(["order", "turn"], kind="stable").groupby("order").head(most)
    return frame.drop(columns=["order", "turn", "subject"])


# How many "inconsistent" answers rest on a proof, why the others do not, and what each proof cost.


_CHECKED, _FAILED, _NOT_ATTEMPTED = "checked", "failed", "not attempted"
_FIGURES = {
    "proof_uses_total": "uses total",
    "proof_bytes": "bytes",
    "proof_lemmas": "lemmas",
    "proof_write_wall_s": "write (s)",
    "proof_check_wall_s": "check (s)",
}


def summarise_proofs(data: Data) -> dict[str, Any]:
    """`unproved` counts answers by reason: `failed` a check, `not attempted`, or how the proof was stopped."""
    trials, instances = data.trials, data.instances
    answers = trials[["instance", "verified", "verified_by", "is_wrong"]][trials["answer"].isin([Answer.INCONSISTENT])]
    is_proved = answers["verified"].fillna(False).astype(bool) & answers["verified_by"].isin([Basis.PROOF])
    others = answers[~is_proved]
    stopped = instances["proof_termination"].where(instances["proof_verified"].isna())
    reasons = stopped.reindex(others["instance"]).set_axis(others.index).fillna(_NOT_ATTEMPTED)
    reasons = reasons.mask(others["is_wrong"], _FAILED)
    return {
        "asked": _was_asked(data),
        "answers": len(answers),
        "proved": int(is_proved.sum()),
        "instances": answers.loc[is_proved, "instance"].nunique(),
        "unproved": {str(reason): int(count) for reason, count in reasons.value_counts().items()},
        "not_kept": int((instances["proof_verified"] & instances["proof_error"].notna()).sum()),
    }


def proofs_table(data: Data) -> Table | Absent:
    title, instances = "Proofs", data.instances
    rows = instances[instances["proof_termination"].notna()]
    if not len(rows):
        return Absent(title, "none was attempted" if _was_asked(data) else "no run had prove=true")
    outcome = rows["proof_verified"].map({True: _CHECKED, False: _FAILED}).astype("string")
    frame = pd.concat([described(data, rows), rows[list(_FIGURES)].rename(columns=_FIGURES)], axis=1)
    frame["outcome"] = outcome.fillna(rows["proof_termination"])
    frame["reason"] = rows["proof_error"].str.split("\n").str[0]
    frame["is_plain"] = frame["reason"].isna()
    frame = frame.sort_values(["is_plain", "bytes", "subject"], ascending=[True, False, True], ignore_index=True)
    troubles = [] if frame["is_plain"].all() else ["reason"]
    columns = ["name", "layout", "outcome", *_FIGURES.values(), *troubles, "instance_id"]
    caption = (
        "One for each instance that a trial found inconsistent: first those with a fault or a limit, then the largest."
        " An answer whose proof met a limit keeps its other evidence, and a higher limit in the same folder redoes only"
        " those proofs."
    )
    return Table("proofs", title, caption, frame[columns], ("proof", "lemmas"), keys=2, subjects=frame["subject"])


def _was_asked(data: Data) -> bool:
    return any(run["config"].get("prove") for run in data.runs)


# A row for each circuit or grid, with its sizes in every layout and what every setup made of it.


# A refused board was never allocated, so its size is only in the message.
_REFUSED_CELLS = r"([\d,]+) cells, past the limit"
_MAX_COUNT_DIGITS = 15


class SetupColumn(NamedTuple):
    """A setup on a layout. `trials` has, for each subject, the position of the trial that speaks for it, or -1."""

    label: str
    trials: np.typing.NDArray[np.int32]
    answers: pd.Categorical
    seconds: np.typing.NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Matrix:
    """`heads` has each subject's name and sizes, and is indexed by its number."""

    heads: pd.DataFrame
    columns: list[SetupColumn]

    def table(self) -> Table:
        results: dict[str, object] = {}
        for column in self.columns:
            results |= {f"{column.label}: answer": column.answers, f"{column.label}: seconds": column.seconds}
        frame = pd.concat([self.heads, pd.DataFrame(results, copy=False)], axis=1)
        caption = (
            "Each circuit or grid, with its cells in each layout; for a board that was refused, the cells that it would"
            " have had. A time is the median of a trial's repetitions, and the answer is that of the worst."
        )
        terms = "setup", "layout", "outputs", "circuit size", "source circuit", "consistent", "wrong", "refused"
        return Table("instances", "Instances", caption, frame, terms)


def result_matrix(data: Data) -> Matrix:
    heads = _heads(data.instances)
    return Matrix(heads, _columns(data, len(heads)))


def _heads(instances: pd.DataFrame) -> pd.DataFrame:
    telling = [name for name in ("outputs", "run_seed") if instances[name].nunique() > 1]
    by_subject = instances.groupby("subject")
    heads = by_subject[["name", *telling]].first()
    circuit_size, source_s = by_subject["circuit_size"].first(), _source_seconds(instances)
    if circuit_size.notna().any():
        heads["circuit size"] = circuit_size
    for layout in instances["layout"].fillna(GRID).drop_duplicates().sort_values(ascending=False):
        chosen = instances["layout"].fillna(GRID).isin([layout])
        rows = instances.loc[chosen, ["subject", "instance_id", "area", "error", "termination"]].set_index("subject")
        heads[f"{layout} cells"] = rows["area"]
        if (refused := rows["termination"].isin([Termination.REFUSED])).any():
            predicted = rows.loc[refused, "error"].str.extract(_REFUSED_CELLS)[0].str.replace(",", "")
            heads[f"{layout} cells"] = rows["area"].fillna(pd.to_numeric(predicted).astype("Int64"))
            heads[f"{layout} cells are"] = refused.map({True: "predicted", False: ""})
        heads[f"{layout} instance_id"] = rows["instance_id"]
    if source_s.notna().any():
        heads["source (s)"] = source_s
    ids = [name for name in heads if name.endswith("instance_id")]
    return heads[[*heads.columns.drop(ids), *ids]].reset_index(drop=True)


def _source_seconds(instances: pd.DataFrame) -> pd.Series:
    finished = instances["source_termination"].isin([Termination.FINISHED])
    return instances["source_wall_s"].where(finished).groupby(instances["subject"]).median()


def _answers(trials: pd.DataFrame) -> pd.Series:
    said = trials["answer"].where(trials["termination"].isin([Termination.FINISHED]), trials["termination"])
    if trials["count"].notna().any():
        digits = trials["count"].str.len()
        said = said.mask(
            digits.notna(), trials["count"].mask(digits > _MAX_COUNT_DIGITS, digits.astype("string") + " digits")
        )
    if trials["certain_safe"].notna().any():
        certain = (trials["certain_safe"] + trials["certain_mines"]).astype("string") + " certain"
        said = said.mask(certain.notna() & trials["answer"].isin(["consistent"]), certain)
    return said.mask(trials["is_wrong"], "wrong") if trials["is_wrong"].any() else said


def _columns(data: Data, subjects: int) -> list[SetupColumn]:
    trials, columns = data.trials, []
    crashed = has_crashed(trials)
    frame = trials[["layout", "setup", "wall_s"]].assign(
        subject=data.of_instance("subject"),
        answer=_answers(trials).astype("category"),
        badness=(~data.is_solved).astype(np.int8) + (crashed | trials["is_wrong"]).astype(np.int8),
    )
    names_layout = trials["layout"].nunique() > 1
    for (layout, setup), rows in frame[trials["instance"] >= 0].groupby(["layout", "setup"], observed=True):
        worst, seconds = rows, rows["wall_s"]
        if not rows["subject"].is_unique:
            seconds = rows.groupby("subject")["wall_s"].transform("median")
            worst = rows.sort_values("badness", ascending=False, kind="stable").drop_duplicates("subject")
        chosen, times = np.full(subjects, -1, np.int32), np.full(subjects, np.nan)
        places = worst["subject"].to_numpy(int)
        chosen[places], times[places] = worst.index, seconds[worst.index]
        answers = frame["answer"].array.take(chosen, allow_fill=True)
        columns.append(SetupColumn(f"{setup}, {layout}" if names_layout else setup, chosen, answers, times))
    return columns


# How far each setup got in each family.


_TITLE, _NEEDS_SIZES = "Frontier", "no setup ran on two sizes of a family"
_LINE = ["family", "layout", "setup", "size is"]
_COLUMNS = ["all solved up to", "largest solved", "largest tried", "skipped from"]


def frontier_table(data: Data) -> Table | Absent:
    trials, instances = data.trials, data.instances
    own_size = data.of_instance("size_value")
    size = own_size.fillna(data.of_instance("size").astype(float))
    if size.nunique() <= 1:
        return Absent(_TITLE, _NEEDS_SIZES)
    measure = instances["circuit_size"].notna().map({True: "gates", False: "cells"})
    measure = instances["size_options"].where(instances["size_value"].notna()).fillna(measure.astype("string"))
    frame = pd.DataFrame(
        {
            "family": data.of_instance("family"),
            "layout": trials["layout"],
            "setup": trials["setup"],
            "size is": measure.astype("category").array.take(trials["instance"].to_numpy(), allow_fill=True),
            "size": size,
            "solved": data.is_solved,
            "skipped": trials["termination"].isin([Termination.SKIPPED]),
        }
    )
    shares = frame.groupby([*_LINE, "size"], observed=True).mean().reset_index("size")
    rows = [(*line, *_reach(sizes)) for line, sizes in shares.groupby(_LINE, observed=True) if len(sizes) > 1]
    table = pd.DataFrame(rows, columns=_LINE + _COLUMNS)
    table[_COLUMNS] = table[_COLUMNS].astype(float).convert_dtypes()
    caption = (
        "The largest size at which a setup solved every trial, with all below it, and the largest at which it solved"
        " any. Size is the generator's own size option, or else two-input gates or cells."
        " A skipped trial was never run, so nothing is known of it. A file that was not built has no size, and"
        " is left out."
    )
    terms = "family", "layout", "setup", "skipped"
    return Table("frontier", _TITLE, caption, table, terms, keys=3).or_absent(_NEEDS_SIZES)


def _reach(shares: pd.DataFrame) -> tuple[float, float, float, float]:
    """From the shares that were solved and skipped at each size, in order of size."""
    size, solved, skipped = (shares[name] for name in ("size", "solved", "skipped"))
    return size[(solved == 1).cummin()].max(), size[solved > 0].max(), size[skipped < 1].max(), size[skipped > 0].min()
