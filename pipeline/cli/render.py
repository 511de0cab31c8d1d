"""Draw a board in the terminal, or as SVG, PNG or an interactive HTML page.

A large board is drawn as an overview; --window shows a part of it in full. The page of a board from
`sweeplab reduce` lets you toggle the circuit's inputs and watch the mines move.
"""

import argparse
import shutil
from pathlib import Path
from typing import get_args

from pipeline.base.errors import InputError
from pipeline.cli import arguments, display
from pipeline.formats.guard import check_output
from pipeline.formats.streams import output
from pipeline.formats.wayback import SUFFIX
from pipeline.workflows.drawing import FORMATS, Drawing, Shown, draw, picture_format

EXAMPLES = [
    "sweeplab render game.mine --probabilities",
    "sweeplab render mux.mine -o mux.svg --parts --solution",
    "sweeplab render huge.swb -o corner.png --window 0,0,60,90",
    "sweeplab render mux.mine -o mux.html",
]


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_board(parser)
    parser.add_argument("-o", "--output", metavar="FILE", default="-", help="default: the terminal")
    arguments.add_output_format(parser, dict.fromkeys(FORMATS.values()))
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--solution", action="store_true", help="show a placement")
    shown.add_argument("--infer", action="store_true", help="show the certain cells")
    shown.add_argument("--probabilities", action="store_true", help="show each cell's chance of a mine, in per cent")
    parser.add_argument("--parts", action="store_true", help="tint and label the parts of a reduced board")
    parser.add_argument(
        "--window", metavar="ROW,COL,ROWS,COLS", type=arguments.numbers(4), help="draw only these cells"
    )
    arguments.add_timeout(parser)


def run(args: argparse.Namespace) -> int:
    format = picture_format(args.output, args.to)
    board = arguments.board_from(args)
    check_output(args.output)  # before the work, which may be long
    way = arguments.way_back(board, args.board) if args.parts or format == "html" else None
    if args.parts and way is None:
        raise InputError(f"--parts needs the file {args.board}{SUFFIX}, which `sweeplab reduce` writes")
    drawing = Drawing(
        format=format,
        title=Path(args.board).name,
        shown=next((flag for flag in get_args(Shown) if getattr(args, flag)), None),
        window=args.window,
        columns=shutil.get_terminal_size((200, 50)).columns,
        colour=args.output == "-" and display.wants_colour(),
        timeout=args.timeout,
    )
    content = draw(board, way, drawing)
    with output(args.output) as stream:
        stream.write(content)
    return 0
