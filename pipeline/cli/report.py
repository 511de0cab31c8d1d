"""Check stored results, and write their tables, figures and page. Several folders are merged.

The exit status is 0 for a pass, 1 if a check failed, and 3 if the run was cut short or checked nothing.
"""

import argparse
from pathlib import Path

from pipeline.analysis.report import write_report
from pipeline.cli.arguments import add_json
from pipeline.cli.verdict import print_verdict
from pipeline.core.errors import InputError
from pipeline.core.progress import announce

EXAMPLES = ["sweeplab report results/demo", "sweeplab report results/demo results/scaling -o results/both"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path, help="the output folder of a run")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, help="where to write (default: DIR/report)")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.output is None and len(args.folders) > 1:
        raise InputError("a report on several folders needs -o DIR")
    target = args.output or args.folders[0] / "report"
    announce("checking the results and writing the report")
    return print_verdict(write_report(args.folders, target), target, args.json)
