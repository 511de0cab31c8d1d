"""Write a board in another format, or its constraints for another solver.

A circuit can be written as .bench, .blif, AIGER (.aag, .aig) or DIMACS (.cnf).
"""

import argparse

from pipeline.cli import arguments
from pipeline.cli.circuit_arguments import add_reading, reading_from
from pipeline.core.errors import InputError
from pipeline.formats.boards import files as boards
from pipeline.formats.circuits import files as circuits
from pipeline.formats.detection import CIRCUIT_SUFFIXES, FORMATS, holds_circuit
from pipeline.formats.io import Source, suffix_of

EXAMPLES = [
    "sweeplab convert board.mine board.cnf",
    "sweeplab convert board.mine small.opb --presolve",
    "sweeplab convert puzzle.txt puzzle.mine --format hakank --mines 10",
    "sweeplab convert game.mbf - --to text --click 4,4",
    "sweeplab convert counter.v counter.aig --frames 8",
]


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_board(parser, "IN", FORMATS)
    parser.add_argument("output", metavar="OUT", help="the file to write, or - for standard output")
    arguments.add_output_format(parser, dict.fromkeys([*boards.WRITERS, *circuits.WRITERS]))
    parser.add_argument("--presolve", action="store_true", help="write the constraints that presolve leaves of a board")
    add_reading(parser)
    arguments.add_timeout(parser)


def run(args: argparse.Namespace) -> int:
    target = args.to or CIRCUIT_SUFFIXES.get(suffix_of(args.output))
    if target not in CIRCUIT_SUFFIXES.values():
        boards.output_format(args.output, args.to)  # a bad name should fail before a large input is read
        _convert_board(boards.board_source(args.board), args)
    elif target not in boards.WRITERS or circuits.is_formula(args.board, args.format):
        circuits.output_format(args.output, target)  # likewise
        _convert_circuit(circuits.circuit_source(args.board, args.format), args)
    elif holds_circuit(source := boards.board_source(args.board), args.format):  # DIMACS can hold either
        _convert_circuit(source, args)
    else:
        _convert_board(source, args)
    return 0


def _convert_circuit(source: Source, args: argparse.Namespace) -> None:
    if args.presolve:
        raise InputError("--presolve is for boards, and this is a circuit; `sweeplab reduce` makes a board of it")
    circuits.write_circuit(circuits.parse_circuit(source, reading_from(args)), args.output, format=args.to)


def _convert_board(source: Source, args: argparse.Namespace) -> None:
    board = arguments.board_in(source, args)
    if args.lenient or args.frames is not None or args.top is not None:
        raise InputError("--lenient, --frames and --top are for circuits, and this is a board")
    format = boards.output_format(args.output, args.to)
    if args.presolve:
        from pipeline.workflows.boards import write_presolved  # which loads the solving code

        write_presolved(board, args.output, format)
        return
    if board.mines is not None and format == "json" and (reduced := arguments.way_back(board, args.board)):
        board.implied_total = reduced.mines
    boards.write_board(board, args.output, format=args.to)
