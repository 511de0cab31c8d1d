"""Show verdicts, coverage and times across nightly runs, and mark changes of code or library.

Exits 1 if the latest night failed a check, changed an answer or size, meets a limit on a trial that used to finish,
or is slower by more than noise. Otherwise it exits 3 if that night is incomplete, no longer covers something, or
shares too few trials with the others to be compared.
"""

import argparse
import json
from pathlib import Path

from pipeline.analysis.trend import TREND_PAGE, analyse_trend, load_nights, write_trend
from pipeline.cli.arguments import add_json
from pipeline.core.errors import InputError
from pipeline.core.progress import announce
from pipeline.core.text import printable

EXAMPLES = ["sweeplab trend results/nightly -o results/trend", "sweeplab trend results/nightly/202601* -o january"]
_MAX_LISTED = 30


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", metavar="DIR", nargs="+", type=Path, help="a night's folder, or the one that holds them"
    )
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, required=True, help="the folder to write")
    parser.add_argument("--tolerance", metavar="SHARE", type=float, default=0.25, help="least slowdown (default: 0.25)")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if not args.tolerance >= 0:
        raise InputError("--tolerance must be a number from 0 up")
    announce("reading and checking the nights")
    trend = analyse_trend(load_nights(args.folders), args.tolerance)
    announce("drawing the trend")
    summary = write_trend(trend, args.output)
    if args.json:
        print(json.dumps(summary))
    else:
        print(printable(trend.overview().text(len(trend.nights))), end="\n\n")
        if trend.regressions:
            print(printable(trend.findings().text(_MAX_LISTED)), end="\n\n")
        print(printable(f"{summary['headline']}: {summary['finding']}; see {args.output / TREND_PAGE}"))
    return trend.verdict.exit_status
