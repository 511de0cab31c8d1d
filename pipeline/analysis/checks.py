"""Everything that must be true of a run's rows. Any failure makes the command exit 1."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.formulas import applicable
from pipeline.analysis.tables import Table

_ANSWERS = {"answer": "backends agree on answers", "count": "counts agree", "certain_digest": "inferences agree"}


@dataclass(frozen=True, eq=False)
class Check:
    """`failures` has the columns instance_id, trial_id and detail."""

    name: str
    checked: int
    failures: pd.DataFrame


def _check(name: str, checked: int, rows: pd.DataFrame, detail: pd.Series) -> Check:
    failures = rows.reindex(columns=["instance_id", "trial_id"]).astype("string").assign(detail=detail.astype("string"))
    return Check(name, int(checked), failures)


def _flagged(name: str, rows: pd.DataFrame) -> Check:
    wrong = rows[rows["verified"].eq(False).fillna(False)]
    return _check(name, rows["verified"].notna().sum(), wrong, wrong["error"])


def _crashes(name: str, rows: pd.DataFrame, columns: list[str]) -> Check:
    wrong = rows[rows[columns].isin(["crash"]).any(axis=1)]
    return _check(name, len(rows), wrong, wrong["error"].fillna("the solver of the source circuit crashed"))


def _expected(data: Data) -> Check:
    trials, expected = data.trials, data.of_instance("expected")
    known = expected.notna() & (trials["answer"] != "unknown") & ~trials["free"]
    wrong = trials[known & (trials["answer"] != expected).fillna(False)]
    detail = wrong["setup"].astype("string") + " says " + wrong["answer"] + ", not " + expected[wrong.index]
    return _check("answers match the source circuit or generator", known.sum(), wrong, detail)


def _agreement(data: Data, column: str) -> Check:
    trials = data.trials
    answered = trials[column].notna() & (trials["answer"] != "unknown")
    if column == "answer":
        answered &= ~trials["free"]  # a circuit's free board is another board
    codes = pd.Series(pd.factorize(trials[column][answered])[0], index=trials.index[answered])
    by_instance = codes.groupby(trials["instance_id"][answered], sort=False)
    wrong = trials.loc[codes.index[by_instance.transform("min") != by_instance.transform("max")]]
    said = (wrong["setup"].astype("string") + ": " + wrong[column].str.slice(0, 40)).groupby(wrong["instance_id"])
    detail = said.agg(lambda parts: "; ".join(sorted(set(parts))))
    rows = pd.DataFrame({"instance_id": detail.index}, index=detail.index)
    return _check(_ANSWERS[column], (by_instance.size() > 1).sum(), rows, detail)


def run_checks(data: Data) -> list[Check]:
    checks = [
        _flagged("boards fit their circuits", data.instances),
        _flagged("answers pass verification", data.trials),
        _expected(data),
        *(_agreement(data, column) for column in _ANSWERS),
        _crashes("instances are built without a crash", data.instances, ["termination", "source_termination"]),
        _crashes("trials run without a crash", data.trials, ["termination"]),
    ]
    for formula, boards in applicable(data):
        if formula.kind != "compared":
            wrong = formula.counterexamples(boards)
            detail = wrong[formula.quantity].astype("string") + ", not " + formula.predict(wrong).astype("string")
            checks.append(_check(formula.name, len(boards), wrong, detail))
    return checks


def tile_check(faults: Mapping[str, str | None]) -> Check:
    detail = pd.Series([f"{name}: {fault}" for name, fault in faults.items() if fault], dtype="string")
    return _check("each tile has exactly its drawn solutions", len(faults), pd.DataFrame(index=detail.index), detail)


def reproductions(saved: list[dict[str, str]]) -> Table:
    frame = pd.DataFrame(saved, columns=["check", "instance_id", "size", "state", "command"])
    return Table("reproductions", "Shrunk failures", "Each command exits 1 for as long as the fault is there.", frame)


def overview(checks: list[Check]) -> Table:
    rows = [
        (check.name, "FAILS" if len(check.failures) else "passes", check.checked, len(check.failures))
        for check in checks
        if check.checked
    ]
    frame = pd.DataFrame(rows, columns=["check", "verdict", "checked", "failed"])
    return Table("checks", "Checks", "Checks that had nothing to look at are left out.", frame)


def failures(checks: list[Check]) -> Table:
    frame = pd.concat([check.failures.assign(check=check.name) for check in checks], ignore_index=True)
    caption = "Wrong answers, wrong sizes and crashes. Timeouts, memory limits and refusals are not failures."
    return Table("failures", "Failures", caption, frame[["check", "instance_id", "trial_id", "detail"]])
