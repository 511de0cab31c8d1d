"""Everything that must be true of a run's rows. Any failure makes the command exit 1."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from pipeline.analysis import agreement
from pipeline.analysis.data import SOURCE_ENDINGS, Data, has_crashed
from pipeline.analysis.formulas import fits, terms_of
from pipeline.analysis.tables import Absent, Table
from pipeline.core.outcomes import EXPLAINED, Answer
from pipeline.core.text import printable
from pipeline.records.completion import Completion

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


def _agreed(data: Data, name: str, found: agreement.Agreement) -> Check:
    disputes = found.disputes
    if not len(disputes):
        return Check(name, found.compared, _NO_FAILURES)
    check = _check(name, found.compared, data.instances.loc[disputes.index], disputes["detail"])
    return replace(check, failures=check.failures.assign(setup=disputes["setup"], command=disputes["command"]))


def _answers_agree(data: Data) -> list[Check]:
    """A dispute between backends is reported once, under their check."""
    backends, methods = agreement.between_backends(data), agreement.between_methods(data, "answer")
    others = methods.disputes.drop(backends.disputes.index)
    methods = agreement.Agreement(methods.compared - len(backends.disputes), others)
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
        _agreed(data, "counts agree", agreement.between_methods(data, "count")),
        _agreed(data, "inferences agree", agreement.between_methods(data, "certain_digest")),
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
    failures = pd.DataFrame([(None, None, printable(detail), command) for detail, command in faults], columns=_LISTED)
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
