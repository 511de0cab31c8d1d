"""Set two runs side by side. Exits 1 on a changed answer or size, a worse outcome, or a slowdown beyond the noise.

It exits 3 if nothing got worse, but the new run lacks trials of the old one.
The noise is that of the repetitions, so times are judged only if a run had repetitions=2 or more.
"""

import argparse
import json

from pipeline.analysis.compare import Comparison, compare
from pipeline.analysis.data import load_data
from pipeline.cli.arguments import add_json
from pipeline.core.errors import InputError
from pipeline.core.progress import announce

EXAMPLES = ["sweeplab compare results/before results/after"]
_MAX_LISTED = 30


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a results folder")
    parser.add_argument("new", metavar="NEW", help="a results folder with the same instances")
    parser.add_argument("--tolerance", metavar="SHARE", type=float, default=0.25, help="least slowdown (default: 0.25)")
    parser.add_argument(
        "--min-seconds", metavar="S", type=float, default=0.02, help="least time judged (default: 0.02)"
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if not (args.tolerance >= 0 and args.min_seconds >= 0):
        raise InputError("--tolerance and --min-seconds must be numbers from 0 up")
    announce("reading the results")
    old, new = (load_data([folder], digests=True) for folder in (args.old, args.new))
    announce("comparing")
    result = compare(old, new, args.tolerance, args.min_seconds)
    if not result.instances:
        raise InputError(f"{args.old} and {args.new} have no instance in common; use the same config and seed")
    if args.json:
        counts = {name: getattr(result, name) for name in ("verdict", "instances", "cases", "only_old", "only_new")}
        tables = result.changes, result.differences, result.times
        print(json.dumps(counts | {table.name: json.loads(table.frame.to_json(orient="records")) for table in tables}))
    else:
        _show(result)
    return result.verdict.exit_status


def _show(result: Comparison) -> None:
    print(f"in common: {result.instances:,} instances and {result.cases:,} cases (trials, repetitions aside)")
    if result.only_old or result.only_new:
        print(f"not compared: {result.only_old:,} cases only in the old run, and {result.only_new:,} only in the new")
    for table in (result.times, result.differences, result.changes):
        if len(table.frame):
            print(f"\n{table.title}:\n{table.text(_MAX_LISTED)}")
    if changes := len(result.changes.frame):
        print(f"\nFAIL: {changes:,} changes")
    elif result.only_old:
        print(f"\nINCOMPLETE: nothing got worse, but the new run lacks {result.only_old:,} of the old one's cases")
    elif differences := len(result.differences.frame):
        print(f"\nPASS: {differences:,} outcomes differ, but none counts as worse")
    else:
        print("\nPASS: no change")
