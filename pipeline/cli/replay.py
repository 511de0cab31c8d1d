"""Repeat stored trials on this machine, and show how their environment and results differ. The folder is not changed.

Exits 1 if an answer or size has changed, or the new rows fail a check, as two that disagree do.
A command in stored results is never run: a trial of backend=command needs it given again, with --command.
"""

import argparse
import json
from typing import Any

from pipeline.cli.arguments import add_json
from pipeline.core.text import printable
from pipeline.records.folder import Store
from pipeline.workflows.runs import Replay, Replays, ThenAndNow, replay

EXAMPLES = [
    "sweeplab replay results/demo 3fa41c",
    "sweeplab replay results/demo 3fa41c 9be207",
    "sweeplab replay results/mine 70d2e8 --command 'minisat {cnf} {model}'",
]
_ENDINGS = ("termination", "proof_termination")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the output folder of a run")
    parser.add_argument(
        "ids",
        metavar="ID",
        nargs="+",
        help="a trial's id, or an instance's to build it and redo any proof; a unique start will do",
    )
    parser.add_argument(
        "--command",
        metavar="LINE",
        action="append",
        default=[],
        help="the solver's command line, for trials of backend=command; once for each solver",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    found = replay(Store.existing(args.folder), args.ids, args.command)
    if args.json:
        each = list(map(_as_json, found.each))
        print(json.dumps((each[0] if len(each) == 1 else {"replays": each}) | {"failures": found.failures}))
        return int(found.have_failed)
    for one in found.each:
        _show(one)
    for failure in found.failures:
        print(printable(f"FAIL {failure.splitlines()[0]}"))
    print(_conclusion(found))
    return int(found.have_failed)


def _conclusion(found: Replays) -> str:
    if found.have_failed:
        return "CHANGED or failing"
    endings = [pair for one in found.each for name, pair in one.result.items() if name in _ENDINGS]
    if changed := [f"{stored} then, {now} now" for stored, now in endings if stored != now]:
        return f"no conflict, but the ending differs: {'; '.join(changed)}"
    times = [one.result["wall_s"] for one in found.each if one.has_same_time is False]
    if changed := [f"{stored:.3g} s then, {now:.3g} s now" for stored, now in times]:
        return f"the answer was reproduced, and the time was not: {'; '.join(changed)}"
    return "reproduced"


def _as_json(found: Replay) -> dict[str, Any]:
    ids = {"trial_id": found.trial.trial_id if found.trial else None, "instance_id": found.recipe.instance_id}
    differences = {"changed": found.changed, "same_time": found.has_same_time, "environment": found.environment}
    return ids | found.result | differences


def _show(found: Replay) -> None:
    trial, recipe = found.trial, found.recipe
    if trial:
        print(f"trial {trial.trial_id}: {trial.task} with {trial.backend} {trial.options}, presolve {trial.presolve}")
    print(f"instance {recipe.instance_id}: {recipe.generator} {recipe.parameters}, seed {recipe.seed}")
    _show_pairs("result", found.result | found.changed)
    _show_pairs("environment", found.environment)


def _show_pairs(title: str, pairs: dict[str, ThenAndNow]) -> None:
    print(f"{title} (stored -> now):" + ("" if pairs else " the same"))
    for name, pair in pairs.items():
        if any(value is not None for value in pair):
            shown = " -> ".join(f"{value:.4g}" if isinstance(value, float) else str(value) for value in pair)
            print(f"  {name}: {printable(shown)}")
