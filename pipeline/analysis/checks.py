"""Everything that must be true of a run's rows. Any failure makes the command exit 1."""

import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import SOURCE_ENDINGS, Data, has_crashed
from pipeline.analysis.formulas import fits, terms_of
from pipeline.analysis.render.tables import Absent, Table
from pipeline.core.outcomes import EXPLAINED, Answer
from pipeline.core.text import escape_surrogates
from pipeline.records.folder import Completion, TableName

# Trials that were asked the same question must say the same.
#
# Any difference is a failure. But agreement counts as a check only where it could have failed for a reason: a backend
# that is repeated, or that stands alone, agrees with nobody.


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


_LISTED = ["instance_id", "trial_id", "detail", "command"]
_NO_FAILURES = pd.DataFrame(columns=_LISTED)
_SELF_TEST = 'sweeplab run experiment=blank generator=tree audit=true cluster=serial "output=$(mktemp -d)"'


@dataclass(frozen=True, eq=False)
class Check:
    """`failures` has instance_id, trial_id and detail, and the data's `row` that failed, a `command` or both."""

    name: str
    checked: int
    failures: pd.DataFrame


def _check(name: str, checked: int, rows: pd.DataFrame, detail: pd.Series) -> Check:
    if not len(rows):  # as nearly always, and shrinking a failure runs every check hundreds of times
        return Check(name, int(checked), _NO_FAILURES)
    failures = rows.reindex(columns=["instance_id", "trial_id"]).astype("string").assign(detail=detail.astype("string"))
    failures["row"] = rows.index
    return Check(name, int(checked), failures)


def _flagged(name: str, rows: pd.DataFrame) -> Check:
    wrong = rows[rows["verified"].eq(False).fillna(False)]
    return _check(name, rows["verified"].notna().sum(), wrong, wrong["error"])


def _crashes(name: str, rows: pd.DataFrame, *later_endings: str) -> Check:
    wrong = rows[has_crashed(rows, *later_endings)]
    return _check(name, len(rows), wrong, wrong["error"].fillna("it ended in a way that no limit explains"))


def _proofs(instances: pd.DataFrame) -> Check:
    """A proof that met a limit has neither passed nor failed."""
    ending = instances["proof_termination"]
    has_failed = instances["proof_verified"].eq(False).fillna(False) | (ending.notna() & ~ending.isin(EXPLAINED))
    wrong = instances[has_failed]
    detail = wrong["proof_error"].fillna("it ended in a way that no limit explains")
    return _check("proofs pass their check", (has_failed | instances["proof_verified"].notna()).sum(), wrong, detail)


def _expected(data: Data) -> Check:
    trials, expected = data.trials, data.of_instance("expected")
    known = expected.notna() & (trials["answer"] != Answer.UNKNOWN) & ~trials["other_board"]
    wrong = trials[known & (trials["answer"] != expected).fillna(False)]
    detail = wrong["setup"].astype("string") + " says " + wrong["answer"] + ", not " + expected[wrong.index]
    return _check("answers match the source circuit or generator", known.sum(), wrong, detail)


def _agreed(data: Data, name: str, found: Agreement) -> Check:
    disputes = found.disputes
    if not len(disputes):
        return Check(name, found.compared, _NO_FAILURES)
    check = _check(name, found.compared, data.instances.loc[disputes.index], disputes["detail"])
    return replace(check, failures=check.failures.assign(setup=disputes["setup"], command=disputes["command"]))


def _answers_agree(data: Data) -> list[Check]:
    """A dispute between backends is reported once, under their check."""
    backends, methods = between_backends(data), between_methods(data, "answer")
    others = methods.disputes.drop(backends.disputes.index)
    methods = Agreement(methods.compared - len(backends.disputes), others)
    return [
        _agreed(data, "backends agree on answers", backends),
        _agreed(data, "tasks and settings agree on answers", methods),
    ]


def run_checks(data: Data) -> list[Check]:
    """Those that need only the rows."""
    checks = [
        _flagged("boards fit their circuits", data.instances),
        _proofs(data.instances),
        _flagged("answers pass verification", data.trials),
        _expected(data),
        *_answers_agree(data),
        _agreed(data, "counts agree", between_methods(data, "count")),
        _agreed(data, "inferences agree", between_methods(data, "certain_digest")),
        _crashes("instances are built without a crash", data.instances, *SOURCE_ENDINGS),
        _crashes("trials run without a crash", data.trials),
    ]
    for fit in fits(data):
        formula, checked = fit.formula, len(fit.holds)
        if formula.kind == "compared":
            continue
        if fit.holds.all():
            checks.append(Check(formula.name, checked, _NO_FAILURES))
        else:
            wrong = data.instances.loc[fit.counterexamples(data)]
            detail = wrong[formula.quantity].astype("string") + ", not " + formula.predict(wrong).astype("string")
            checks.append(_check(formula.name, checked, wrong, detail))
    return checks


def _listed(name: str, checked: int, faults: list[tuple[str, str]]) -> Check:
    """A check whose failures belong to no row. Each is its detail and its command."""
    failures = pd.DataFrame(
        [(None, None, escape_surrogates(detail), command) for detail, command in faults], columns=_LISTED
    )
    return Check(name, max(checked, len(faults)), failures)


def _named_cases(name: str, folders: Iterable[Mapping[str, str | None]]) -> Check:
    """For each folder, the fault of each case or None."""
    cases = [case for faults in folders for case in faults.items()]
    faults = dict.fromkeys((f"{case}: {fault}", _SELF_TEST) for case, fault in cases if fault)
    return _listed(name, len(dict(cases)), list(faults))


def folder_checks(audits: Sequence[Mapping[str, Any]], completions: Mapping[str, Completion]) -> list[Check]:
    """Those on what each folder's latest run has recorded beside its rows. `completions` is by the folder's name."""
    runs = [one.run for one in completions.values()]
    delivered = [outcomes for run in runs for outcomes in run.get("delivered", {}).values()]
    lost = [
        (fault, shlex.join(["sweeplab", "report", os.path.abspath(folder)]))
        for folder, completion in completions.items()
        for fault in completion.discrepancies()
    ]
    return [
        _named_cases("each tile has exactly its drawn solutions", (audit["tiles"] for audit in audits)),
        _named_cases("exported boards give the right answers", (audit.get("exports", {}) for audit in audits)),
        _named_cases("the judges pass their controls", (run.get("controls", {}) for run in runs)),
        _listed("the tables hold the rows that were delivered", sum(sum(one.values()) for one in delivered), lost),
    ]


def reproductions(saved: list[dict[str, str]]) -> Table:
    frame = pd.DataFrame(saved, columns=["check", "instance_id", "size", "state", "command"])
    return Table("reproductions", "Shrunk failures", "Each command exits 1 for as long as the fault is there.", frame)


def overview(data: Data, checks: list[Check]) -> Table | Absent:
    rows = [
        (check.name, "FAILS" if len(check.failures) else "passes", check.checked, len(check.failures))
        for check in checks
        if check.checked
    ]
    terms = ["instance", "trial", "source circuit", *terms_of(fit.formula for fit in fits(data))]
    frame = pd.DataFrame(rows, columns=["check", "verdict", "checked", "failed"])
    return Table(
        "checks",
        "Checks",
        "Checks that had nothing to look at are left out.",
        frame,
        terms,
    ).or_absent("there was nothing to check")


# Which generators, layouts, tasks and backends a run was to cover, and how much of each it did.


class Covered(NamedTuple):
    """Trials of one value of an axis."""

    axis: str
    value: str
    planned: int
    done: int


def count_coverage(data: Data, run: Mapping[str, Any]) -> list[Covered]:
    """Empty for a run that did not record what it planned. The rows of earlier runs in its folder count too."""
    found = []
    for axis, planned in run.get("coverage", {}).items():
        done = (data.of_instance(axis) if axis == "generator" else data.trials[axis]).value_counts()
        found += [Covered(axis, value, count, min(count, int(done.get(value, 0)))) for value, count in planned.items()]
    return found


def coverage_table(all_covered: list[Covered]) -> Table | Absent:
    frame = pd.DataFrame(all_covered, columns=Covered._fields)
    frame = frame.groupby(["axis", "value"], sort=False, as_index=False).sum()
    frame["left out"] = frame["planned"] - frame["done"]
    if not frame["left out"].any():
        return Absent(
            "Left out", "every planned trial has its row" if all_covered else "no run recorded planned trials"
        )
    caption = "The trials of each generator, layout, task and backend that the budget or an interruption left out."
    return Table("coverage", "Left out", caption, frame, ("trial", "layout", "task"), keys=2)


# What a run has left undone or unchecked. Any gap but the end of its budget makes its verdict `incomplete`.


class Cause(StrEnum):
    BUDGET = "budget"
    UNCOVERED = "uncovered"
    INTERRUPTED = "interrupted"
    MISSING_ROWS = "missing rows"
    NOTHING_CHECKED = "nothing checked"


class Gap(NamedTuple):
    cause: Cause
    detail: str


def is_incomplete(gaps: Iterable[Gap]) -> bool:
    """A run that ends at its budget has done what the user asked, unless it has another gap too."""
    return any(gap.cause != Cause.BUDGET for gap in gaps)


def gaps_in(data: Data, completions: Mapping[str, Completion], covered: list[Covered]) -> list[Gap]:
    """`completions` has each folder's latest run, by the folder's name."""
    gaps = []
    for folder, completion in completions.items():
        if gap := _shortfall(completion):
            gaps.append(gap._replace(detail=f"{folder}: {gap.detail}") if len(completions) > 1 else gap)
    if untried := dict.fromkeys(f"{one.axis} {one.value}" for one in covered if not one.done):
        gaps.append(Gap(Cause.UNCOVERED, f"no trial has {', '.join(untried)}"))
    return gaps + list(_unchecked(data))


def _shortfall(completion: Completion) -> Gap | None:
    if not completion.run:
        return Gap(Cause.MISSING_ROWS, "no record says what was planned")
    table: TableName = "trials" if completion.planned("trials") else "instances"
    done, planned = completion.done(table), completion.planned(table)
    extent = f"{done:,} of {planned:,} {table}"
    if not completion.is_finished:
        return Gap(Cause.INTERRUPTED, f"the run has not finished ({extent})" if planned else "the run has not finished")
    budget_s, proofs_left = completion.run["config"].get("budget_s"), completion.run.get("proofs_left")
    if done >= planned and proofs_left:
        ending = f"the budget of {budget_s:g} s ran out" if budget_s else "the run ended"
        return Gap(Cause.BUDGET if budget_s else Cause.MISSING_ROWS, f"{ending} with {proofs_left:,} proofs to go")
    if done >= planned:
        return None
    if budget_s and not completion.run.get("complete"):
        # Without planned trials there is no coverage, and so nothing shows that every generator and layout had a turn.
        cause = Cause.BUDGET if any(completion.run.get("coverage", {}).values()) else Cause.UNCOVERED
        return Gap(cause, f"the budget of {budget_s:g} s ran out at {extent}")
    return Gap(Cause.MISSING_ROWS, f"the folder holds only {extent}")


def _unchecked(data: Data) -> Iterator[Gap]:
    instances, trials = data.instances, data.trials
    if orphans := int((trials["instance"] < 0).sum()):
        yield Gap(Cause.MISSING_ROWS, f"{orphans:,} trials have no row for their instance")
    if not instances["rows"].notna().any():
        yield Gap(Cause.NOTHING_CHECKED, "no instance was built")
    elif len(trials) and not trials["verified"].notna().any():
        yield Gap(Cause.NOTHING_CHECKED, "no answer could be checked")
    elif not len(trials) and not instances["verified"].notna().any():
        yield Gap(Cause.NOTHING_CHECKED, "nothing was checked: there are no trials, and no circuits")
