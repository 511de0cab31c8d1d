"""Checks stored results, and finds what their runs left undone.

A failed check makes the verdict `fail`, and a gap makes it `incomplete`. To add a check on rows, add it to
`run_checks`.
"""

import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import SOURCE_ENDINGS, Data, has_crashed, is_false, is_true, load_data
from pipeline.analysis.formulas import FormulaFit
from pipeline.analysis.measures import WALL_TIME, Measure
from pipeline.analysis.verdict import Cause, Gap, Verdict, is_incomplete
from pipeline.core.errors import EXPLAINED, Answer
from pipeline.core.files import PathLike
from pipeline.core.text import counted, escape_surrogates
from pipeline.records.folder import Completion, Store, TableName, read_completion

_FAILURE_COLUMNS = ["instance_id", "trial_id", "detail", "command"]
_NO_FAILURES = pd.DataFrame(columns=_FAILURE_COLUMNS)
_NO_DISPUTES = pd.DataFrame(columns=["detail", "setup", "command"])
_UNEXPLAINED = "it ended unexpectedly, without reaching a limit"
_SELF_TEST = 'sweeplab run experiment=blank generator=tree audit=true cluster=serial "output=$(mktemp -d)"'
_MAX_SHOWN_DIGITS = 40


@dataclass(frozen=True, eq=False)
class Check:
    """The outcome of one check on `checked` items.

    `failures` has the columns `instance_id`, `trial_id` and `detail`. It also has `row`, the index of the row that
    failed, or `command`, which shows the failure again, or both.
    """

    name: str
    checked: int
    failures: pd.DataFrame


class AxisCoverage(NamedTuple):
    """The number of planned and stored trials with one value of an axis, such as one generator."""

    axis: str
    value: str
    planned: int
    done: int


class CheckedResults:
    """Results folders with their checks and gaps, which together decide the verdict."""

    def __init__(self, folders: Sequence[PathLike], digests: bool = False, measure: Measure = WALL_TIME) -> None:
        stores = [Store.existing(folder) for folder in folders]
        audits = [store.audit() for store in stores]
        # Count before loading. If a run is still writing, the loaded rows then include all that were counted.
        completions = {escape_surrogates(str(store.folder)): read_completion(store) for store in stores}
        self.data = data = load_data(folders, digests, measure)
        self.reproductions = [one for audit in audits for one in audit["reproductions"]]
        self.not_checked = sorted({one for audit in audits for one in audit.get("not_checked", ())})
        self.imprecise_points = sum(one.run.get("imprecise_points", 0) for one in completions.values())
        self.checks = [*_folder_checks(audits, completions), *run_checks(data)]
        self.coverage = [axis for one in completions.values() for axis in _count_coverage(data.current, one.run)]
        self.gaps = [*_unfinished_work(completions, self.coverage), *_unchecked_work(data)]

    @property
    def verdict(self) -> Verdict:
        return Verdict.of(any(len(check.failures) for check in self.checks), is_incomplete(self.gaps))


# Checks on rows. Each returns early if nothing failed, because shrinking a failure runs them hundreds of times.


def run_checks(data: Data) -> list[Check]:
    """Run the checks that need only the rows."""
    return [
        _check_verified("boards fit their circuits", data.instances),
        _check_proofs(data.instances),
        _check_verified("answers pass verification", data.trials),
        _check_expected(data),
        *_check_answers_agree(data),
        _check_agreement(data, "counts agree", _compare_methods(data, "count")),
        _check_agreement(data, "inferences agree", _compare_methods(data, "certain_digest")),
        _check_no_crash("instances are built without a crash", data.instances, *SOURCE_ENDINGS),
        _check_no_crash("trials run without a crash", data.trials),
        *(_check_formula(data, fit) for fit in data.formula_fits if fit.formula.kind != "compared"),
    ]


def _passed(name: str, checked: int) -> Check:
    return Check(name, int(checked), _NO_FAILURES)


def _failed(name: str, checked: int, rows: pd.DataFrame, detail: pd.Series, **more: pd.Series) -> Check:
    ids = rows.reindex(columns=["instance_id", "trial_id"]).astype("string")
    return Check(name, int(checked), ids.assign(detail=detail.astype("string"), row=rows.index, **more))


def _check_verified(name: str, rows: pd.DataFrame) -> Check:
    checked, is_refuted = rows["verified"].count(), is_false(rows["verified"])
    if not is_refuted.any():
        return _passed(name, checked)
    return _failed(name, checked, rows[is_refuted], rows.loc[is_refuted, "error"])


def _check_no_crash(name: str, rows: pd.DataFrame, *later_endings: str) -> Check:
    crashed = has_crashed(rows, *later_endings)
    if not crashed.any():
        return _passed(name, len(rows))
    return _failed(name, len(rows), rows[crashed], rows.loc[crashed, "error"].fillna(_UNEXPLAINED))


def _check_proofs(instances: pd.DataFrame) -> Check:
    """A proof that met a limit has neither passed nor failed."""
    name, ending = "proofs pass their check", instances["proof_termination"]
    has_failed = is_false(instances["proof_verified"]) | (ending.notna() & ~ending.isin(EXPLAINED))
    checked = (has_failed | instances["proof_verified"].notna()).sum()
    if not has_failed.any():
        return _passed(name, checked)
    return _failed(name, checked, instances[has_failed], instances.loc[has_failed, "proof_error"].fillna(_UNEXPLAINED))


def _check_expected(data: Data) -> Check:
    name, trials, expected = "answers match the source circuit or generator", data.trials, data.of_instance("expected")
    is_known = expected.notna() & is_true(trials["answer"] != Answer.UNKNOWN) & ~trials["other_board"]
    differs = is_known & is_true(trials["answer"] != expected)
    if not differs.any():
        return _passed(name, is_known.sum())
    wrong = trials[differs]
    detail = wrong["seeded_setup"].astype("string") + " says " + wrong["answer"] + ", not " + expected[differs]
    return _failed(name, is_known.sum(), wrong, detail)


def _check_formula(data: Data, fit: FormulaFit) -> Check:
    wrong = fit.counterexamples(data.instances)
    if not len(wrong):
        return _passed(fit.name, len(fit.holds))
    detail = fit.measured[wrong].astype("string") + ", not " + fit.predicted[wrong].astype("string")
    return _failed(fit.name, len(fit.holds), data.instances.loc[wrong], detail)


# Trials that were asked the same question must give the same answer. Any difference is a failure. But an instance
# counts as checked only if different solvers or methods answered: repetitions of one backend confirm nothing.


class _Agreement(NamedTuple):
    """`compared` is the number of instances with answers to compare.

    `disputes` is indexed like the instances. `detail` says which setup gave which answer, `setup` names one witness
    for each answer, and `command` replays those witnesses.
    """

    compared: int
    disputes: pd.DataFrame


def _check_agreement(data: Data, name: str, agreement: _Agreement) -> Check:
    compared, disputes = agreement
    if not len(disputes):
        return _passed(name, compared)
    rows = data.instances.loc[disputes.index]
    return _failed(name, compared, rows, disputes["detail"], setup=disputes["setup"], command=disputes["command"])


def _check_answers_agree(data: Data) -> list[Check]:
    """A dispute between backends is reported only under the first of these checks."""
    backends, methods = _compare_backends(data), _compare_methods(data, "answer")
    if len(backends.disputes):
        methods = _Agreement(methods.compared - len(backends.disputes), methods.disputes.drop(backends.disputes.index))
    return [
        _check_agreement(data, "backends agree on answers", backends),
        _check_agreement(data, "tasks and settings agree on answers", methods),
    ]


def _compare_backends(data: Data) -> _Agreement:
    """Compare the answers on the instances that more than one solver answered."""
    trials = data.trials
    chosen = _has_result(trials, "answer") & trials["task"].isin(["solve"]).to_numpy()
    chosen[chosen] = _varies_by_instance(trials, chosen, "solver")
    return _compare(data, chosen, "answer", ["solver"])


def _compare_methods(data: Data, column: str) -> _Agreement:
    """Compare a result between the tasks, options and presolve settings of each instance, whatever their backends."""
    return _compare(data, _has_result(data.trials, column), column, ["task", "options", "presolve"])


def _has_result(trials: pd.DataFrame, column: str) -> np.typing.NDArray[np.bool_]:
    has_result = (
        trials[column].notna() & ~trials["answer"].isin([Answer.UNKNOWN, Answer.PLAYED]) & (trials["instance"] >= 0)
    )
    if column == "answer":
        has_result &= ~trials["other_board"]
    return has_result.to_numpy(bool, copy=True)


def _compare(data: Data, chosen: np.typing.NDArray[np.bool_], column: str, method_columns: list[str]) -> _Agreement:
    """Compare `column` among the chosen trials. Two trials use different methods if any of `method_columns` differs."""
    trials = data.trials
    instance = trials["instance"][chosen]
    if instance.is_unique:
        return _Agreement(0, _NO_DISPUTES)
    is_disputed = _varies_by_instance(trials, chosen, column)
    is_compared = np.any([is_disputed, *(_varies_by_instance(trials, chosen, one) for one in method_columns)], axis=0)
    disputes = _describe_disputes(data, instance.index[is_disputed], column) if is_disputed.any() else _NO_DISPUTES
    return _Agreement(instance[is_compared].nunique(), disputes)


def _varies_by_instance(
    trials: pd.DataFrame, chosen: np.typing.NDArray[np.bool_], column: str
) -> np.typing.NDArray[np.bool_]:
    """Return, for each chosen trial, whether the chosen trials of its instance have several values in `column`."""
    codes = pd.Series(pd.factorize(trials[column].array[chosen])[0])
    if not codes.any():  # there is only one value
        return np.zeros(len(codes), bool)
    grouped = codes.groupby(trials["instance"].to_numpy()[chosen], sort=False)
    return (grouped.transform("min") != grouped.transform("max")).to_numpy()


def _describe_disputes(data: Data, disputed: pd.Index, column: str) -> pd.DataFrame:
    trials = data.trials.loc[disputed, ["instance", "trial_id", "folder", "wall_s", column]]
    trials["setup"] = data.trials["seeded_setup"]
    claims = trials["setup"].astype("string") + ": " + trials[column].str.slice(0, _MAX_SHOWN_DIGITS)
    witnesses = trials.sort_values("wall_s").drop_duplicates(["instance", column]).astype({"setup": "string"})
    ids = witnesses.groupby(["instance", "folder"])["trial_id"].agg(shlex.join)
    replay = data.replay_commands
    commands = pd.Series([f"{replay[folder]} {text}" for (_, folder), text in ids.items()], ids.index, "string")
    columns = {
        "detail": claims.groupby(trials["instance"]).agg(lambda parts: "; ".join(sorted(set(parts)))),
        "setup": witnesses.groupby("instance")["setup"].agg(" against ".join),
        "command": commands.groupby("instance").agg("; ".join),
    }
    return pd.DataFrame(columns)


# Checks on what each folder's latest run recorded besides its rows. `completions` is keyed by the folder's name.


def _folder_checks(audits: Sequence[Mapping[str, Any]], completions: Mapping[str, Completion]) -> list[Check]:
    runs = [one.run for one in completions.values()]
    num_delivered = sum(sum(outcomes.values()) for run in runs for outcomes in run.get("delivered", {}).values())
    discrepancies = [
        (detail, shlex.join(["sweeplab", "report", os.path.abspath(folder)]))
        for folder, completion in completions.items()
        for detail in completion.discrepancies()
    ]
    return [
        _check_cases("each tile has exactly its drawn solutions", (audit["tiles"] for audit in audits)),
        _check_cases("exported boards give the right answers", (audit.get("exports", {}) for audit in audits)),
        _check_cases("the checkers pass their self-test", (run.get("controls", {}) for run in runs)),
        _check_without_rows("the stored rows match what the workers delivered", num_delivered, discrepancies),
    ]


def _check_cases(name: str, folders: Iterable[Mapping[str, str | None]]) -> Check:
    """Make a check from recorded test cases. Each of `folders` maps a case to its fault, or to None if it passed."""
    cases = [case for faults in folders for case in faults.items()]
    faults = dict.fromkeys((f"{case}: {fault}", _SELF_TEST) for case, fault in cases if fault)
    return _check_without_rows(name, len(dict(cases)), list(faults))


def _check_without_rows(name: str, checked: int, faults: list[tuple[str, str]]) -> Check:
    """Make a check whose failures belong to no row. Each fault is a detail and a command."""
    if not faults:
        return _passed(name, checked)
    failures = [(None, None, escape_surrogates(detail), command) for detail, command in faults]
    return Check(name, max(checked, len(faults)), pd.DataFrame(failures, columns=_FAILURE_COLUMNS))


# Coverage and gaps


def _count_coverage(data: Data, run: Mapping[str, Any]) -> Iterator[AxisCoverage]:
    """Count the trials of each generator, layout, task and backend that a run planned, including reused trials."""
    for axis, planned in run.get("coverage", {}).items():
        done = (data.of_instance(axis) if axis == "generator" else data.trials[axis]).value_counts().to_dict()
        for value, count in planned.items():
            yield AxisCoverage(axis, value, count, min(count, done.get(value, 0)))


def _unfinished_work(completions: Mapping[str, Completion], coverage: list[AxisCoverage]) -> Iterator[Gap]:
    for folder, completion in completions.items():
        if gap := _shortfall(completion):
            yield gap._replace(detail=f"{folder}: {gap.detail}") if len(completions) > 1 else gap
    if untried := dict.fromkeys(f"{one.axis} {one.value}" for one in coverage if not one.done):
        yield Gap(Cause.UNCOVERED, f"no trial ran with {', '.join(untried)}")


def _shortfall(completion: Completion) -> Gap | None:
    """Explain why a folder holds less than its latest run planned, if it does."""
    if not completion.run:
        return Gap(Cause.MISSING_ROWS, "the folder has no record of what was planned")
    table: TableName = "trials" if completion.planned("trials") else "instances"
    done, planned = completion.done(table), completion.planned(table)
    extent = f"{done:,} of {planned:,} {table}"
    if not completion.is_finished:
        return Gap(Cause.INTERRUPTED, f"the run has not finished ({extent})" if planned else "the run has not finished")
    budget_s, proofs_left = completion.run["config"].get("budget_s"), completion.run.get("proofs_left")
    if done >= planned and proofs_left:
        ending = f"the budget of {budget_s:g} s ran out" if budget_s else "the run ended"
        return Gap(
            Cause.BUDGET if budget_s else Cause.MISSING_ROWS,
            f"{ending} with {counted(proofs_left, 'proof')} still to write",
        )
    if done >= planned:
        return None
    if budget_s and not completion.run.get("complete"):
        # Coverage counts trials. If none were planned, nothing shows that every generator and layout had a turn.
        cause = Cause.BUDGET if any(completion.run.get("coverage", {}).values()) else Cause.UNCOVERED
        return Gap(cause, f"the budget of {budget_s:g} s ran out after {extent}")
    return Gap(Cause.MISSING_ROWS, f"the folder holds only {extent}")


def _unchecked_work(data: Data) -> Iterator[Gap]:
    instances, trials = data.instances, data.trials
    if orphans := int((trials["instance"] < 0).sum()):
        yield Gap(Cause.MISSING_ROWS, f"the instance's row is missing for {counted(orphans, 'trial')}")
    if not instances["rows"].count():
        yield Gap(Cause.NOTHING_CHECKED, "no instance was built")
    elif len(trials) and not trials["verified"].count():
        yield Gap(Cause.NOTHING_CHECKED, "no answer could be checked")
    elif not len(trials) and not instances["verified"].count():
        yield Gap(Cause.NOTHING_CHECKED, "nothing was checked, because there are neither trials nor circuits")
