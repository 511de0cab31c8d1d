"""Say how far the latest run in a folder has got. It works while the run is going."""

import argparse
import json
from datetime import timedelta

from pipeline.cli.arguments import add_json
from pipeline.core.progress import announce
from pipeline.records.folder import Store
from pipeline.workflows.runs import status_of

EXAMPLES = ["sweeplab status results/demo"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the output folder of a run")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    announce("reading the results")
    status = status_of(Store.existing(args.folder))
    if args.json:
        print(json.dumps(vars(status)))
        return 0
    left = "" if status.remaining_s is None else f", about {timedelta(seconds=round(status.remaining_s))} to go"
    print(f"{status.state}: {status.done_trials:,} of {status.planned_trials:,} trials{left}")
    print("stored:", ", ".join(f"{count:,} {name}" for name, count in status.terminations.items()) or "no trials")
    if status.proofs:
        print("proofs:", ", ".join(f"{count:,} {outcome}" for outcome, count in status.proofs.items()))
    if status.failed_verification:
        print(f"{status.failed_verification:,} FAILED verification")
    if status.damaged_shards:
        print(f"{status.damaged_shards:,} damaged shards; the next run redoes their rows")
    return 0
