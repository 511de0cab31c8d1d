"""A results folder as one night of a trend: its verdict, its coverage, what it ran on, and the trials that recur."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.analysis.coverage import Covered
from pipeline.analysis.report import Judged
from pipeline.analysis.verdict import Verdict
from pipeline.core.errors import InputError
from pipeline.core.outcomes import Termination
from pipeline.core.text import first_few, printable
from pipeline.records.dependencies import is_source
from pipeline.records.schema import FACTS

SETUP = ["task", "backend", "options", "presolve"]
CASE = ["instance_id", *SETUP]
_TIMES = ("wall_s", "timeout_s", "pace_s")


@dataclass(frozen=True, eq=False)
class Night:
    """`run` is the folder's latest record. `trials` are those of the fixed set, or all if it has none.

    `answered` has each combination of generator, layout and setup for which any trial of the night finished.
    """

    name: str
    run: Mapping[str, Any]
    verdict: Verdict
    gaps: list[str]
    failed_checks: list[str]
    covered: list[Covered]
    num_trials: int
    num_verified: int
    trials: pd.DataFrame
    answered: pd.DataFrame


def nights_in(places: Sequence[Path]) -> list[Night]:
    """In the order in which they began. A place may also be the folder that holds them."""
    folders = list(dict.fromkeys(folder.resolve() for place in places for folder in _folders(place)))
    names = [folder.name for folder in folders]
    nights = [_night(folder, folder.name if names.count(folder.name) == 1 else str(folder)) for folder in folders]
    return [night for _, night in sorted(nights, key=lambda dated: dated[0])]


def _folders(place: Path) -> list[Path]:
    if (place / "trials").is_dir():
        return [place]
    if found := sorted(trials.parent for trials in place.glob("*/trials") if trials.is_dir()):
        return found
    raise InputError(f"{place} holds no results, and nor does any folder in it")


def _night(folder: Path, name: str) -> tuple[str, Night]:
    """With the time at which it began."""
    judged = Judged([folder], digests=True)
    data = judged.data.current
    about = {column: data.of_instance(column) for column in ("name", "generator", *FACTS["instances"])}
    columns = [*CASE, "trial_id", "layout", "termination", "is_wrong", *_TIMES, *FACTS["trials"]]
    is_fixed = data.of_instance("fixed").fillna(False).astype(bool)
    kept = (is_fixed | (not data.instances["fixed"].any())) & ~data.trials["termination"].isin([Termination.SKIPPED])
    trials = data.trials[columns].assign(**about).astype({"layout": "string"})
    finished = trials[trials["termination"].isin([Termination.FINISHED])]
    night = Night(
        name=printable(name),
        run=data.runs[-1] if data.runs else {},
        verdict=judged.verdict,
        gaps=[gap.detail for gap in judged.gaps],
        failed_checks=[check.name for check in judged.checks if len(check.failures)],
        covered=judged.covered,
        num_trials=len(data.trials),
        num_verified=int(data.trials["verified"].sum()),
        trials=trials[kept],
        answered=finished[["generator", "layout", *SETUP]].drop_duplicates(),
    )
    return data.runs[0]["run_id"] if data.runs else "", night


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    """Of code, libraries and machine, between the records of two runs."""
    then, now = ({**run.get("versions", {}), **run.get("environment", {})} for run in (before, after))
    old, new = before.get("dependencies", {}), after.get("dependencies", {})
    modules = sorted(name for name, value in new.items() if is_source(value) and old.get(name, value) != value)
    if modules:
        yield f"code: {first_few(modules, ', ')}"
    elif then.get("code") != now.get("code"):
        yield "code"
    for name, version in now.items():
        if name != "code" and then.get(name, version) != version:
            yield f"{name} {then[name]} to {version}"
    processors = [{host["cpu"] for host in run.get("hosts", ())} for run in (before, after)]
    if all(processors) and processors[0] != processors[1]:
        yield f"processor: {', '.join(sorted(processors[1]))}"
