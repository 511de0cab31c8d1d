"""Rebuild stored instances, check them against their digests, and write them as a benchmark set.

The set has boards, source circuits, raw and presolved problems for other solvers, and manifest.csv with the known
answers. An instance that no longer comes out the same is left out, and the command exits 1.
"""

import argparse
import json
from pathlib import Path

from pipeline.cli.arguments import add_json
from pipeline.cli.standard_streams import say
from pipeline.core.text import printable
from pipeline.records.folder import Store
from pipeline.workflows.export import MANIFEST, PROBLEM_FORMATS, export

EXAMPLES = ["sweeplab export results/demo -o demo-set", "sweeplab export results/iscas c432 3fa41c -o two --to opb"]
_MAX_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the output folder of a run")
    parser.add_argument(
        "ids", metavar="ID", nargs="*", help="an instance's name, or the start of its id (default: all)"
    )
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, required=True, help="the folder to write")
    parser.add_argument("--to", choices=PROBLEM_FORMATS, default="cnf", help="the problems' format (default: cnf)")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    done = export(Store.existing(args.folder), args.ids, args.output, args.to)
    for instance_id, cause in list(done.left_out.items())[:_MAX_SHOWN]:
        say(printable(f"instance {instance_id} is left out: {cause.splitlines()[0]}"))
    counts = {"left out": len(done.left_out), "never built": done.unbuilt, "with disputed answers": done.disputed}
    remarks = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    summary = f"{done.exported:,} instances exported{remarks}: see {args.output / MANIFEST}"
    print(json.dumps(vars(done)) if args.json else printable(summary))
    return done.status
