"""Write one instance of a generator to a file: a board, or a circuit as .bench, .blif, .aag, .aig or .cnf."""

import argparse

from pipeline.cli import arguments
from pipeline.core.progress import announce
from pipeline.formats.boards.files import WRITERS, write_board
from pipeline.formats.circuits import files as circuits
from pipeline.generators import GENERATORS
from pipeline.model.board import Board
from pipeline.workflows.circuits import generate

EXAMPLES = [
    "sweeplab generate played --seed 7 -o game.mine",
    "sweeplab generate hyperbolic --option p=5 --option q=4 --option tiles=201 -o disc.hyp",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("generator", metavar="GENERATOR", help=", ".join(GENERATORS.built_in))
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the file to write, or -")
    parser.add_argument("--seed", type=arguments.whole_number, default=0, help="the instance's own seed (default: 0)")
    arguments.add_options(parser, "an option of the generator, such as density=0.25")
    arguments.add_output_format(parser, dict.fromkeys([*WRITERS, *circuits.WRITERS]))


def run(args: argparse.Namespace) -> int:
    announce("generating")
    subject = generate(args.generator, seed=args.seed, options=arguments.options_from(args))
    if isinstance(subject, Board):
        write_board(subject, args.output, format=args.to)
    else:
        circuits.write_circuit(subject, args.output, format=args.to)
    return 0
