"""Count the placements that fit a board.

The count is exact, except that wide components go to Ganak, which has a tiny chance of a wrong count.
"""

import argparse
import json

from pipeline.cli import arguments
from pipeline.core.progress import announce
from pipeline.solving.count import count
from pipeline.solving.polynomials import DEFAULT_MEMORY_MB, decimal

EXAMPLES = ["sweeplab count board.mine", "sweeplab count board.mine --ignore-total --json"]


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_question(parser)
    arguments.add_memory(parser, DEFAULT_MEMORY_MB)


def run(args: argparse.Namespace) -> int:
    board = arguments.board_from(args)
    announce("counting")
    number = count(board, presolve=args.presolve, timeout=args.timeout, memory_mb=args.memory_mb)
    announce("working out the digits")
    digits = decimal(number)
    answer = "inconsistent" if digits == "0" else "consistent"
    print(json.dumps({"answer": answer, "count": digits}) if args.json else digits)
    return 0
