"""What a run has left undone or unchecked. Any gap but the end of its budget makes its verdict `incomplete`."""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from pipeline.analysis.coverage import Covered
from pipeline.analysis.data import Data
from pipeline.records.completion import Completion
from pipeline.records.schema import TableName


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
