"""Draw a board in the terminal, or as SVG, PNG or an interactive HTML page.

A large board is drawn as an overview; --window shows a part of it in full. On the page of a board from
`sweeplab reduce` you can set the circuit's inputs or load a solution, ask any cell for its signal, and search for a
gate to light its wire.
"""

import argparse
import os
import shutil
from pathlib import Path
from typing import get_args

from pipeline.cli import arguments, display
from pipeline.core.errors import InputError
from pipeline.formats.circuit_file import SUFFIX, CircuitFile, path_beside
from pipeline.formats.io import open_output
from pipeline.formats.overwrite_guard import check_output
from pipeline.model.board import Board
from pipeline.workflows.render import FORMATS, Drawing, NoCircuit, Shown, draw, picture_format

EXAMPLES = [
    "sweeplab render game.mine --probabilities",
    "sweeplab render mux.mine -o mux.svg --parts --solution",
    "sweeplab render huge.swb -o corner.png --window 0,0,60,90",
    "sweeplab render mux.mine -o mux.html",
]
_NOT_ASKED = NoCircuit("it was not asked for", "use --parts")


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
    way = _way_back(board, args.board) if args.parts or format == "html" else _NOT_ASKED
    if args.parts and isinstance(way, NoCircuit):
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
    with open_output(args.output) as stream:
        stream.write(content)
    return 0


def _way_back(board: Board, path: str) -> CircuitFile | NoCircuit:
    if (way := arguments.way_back(board, path)) is not None:
        return way
    if not os.path.isfile(path):
        return NoCircuit("the board was not read from a file", "render the file that `sweeplab reduce` wrote")
    beside = path_beside(path)
    if beside.is_file():
        return NoCircuit(f"{beside.name} cannot be read, or is another board's", "reduce the circuit again", True)
    return NoCircuit(f"there was no {beside.name} beside the board", "put that file back and render it again")
