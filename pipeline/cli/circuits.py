"""The commands that write a board or a circuit to a file: reduce, generate and convert."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from pipeline.cli import arguments
from pipeline.core.errors import InputError, LimitError
from pipeline.core.progress import announce
from pipeline.formats.boards import files as boards, mine
from pipeline.formats.circuits import files as circuits
from pipeline.formats.detection import CIRCUIT_SUFFIXES, FORMATS, holds_circuit
from pipeline.formats.io import Source, note, open_output, quote, suffix_of
from pipeline.model.board import MAX_CELLS, Board
from pipeline.model.circuit import Circuit

if TYPE_CHECKING:
    from pipeline.reduction.reducer import Folding, Reduction

_SHOWN_SIZES = 4  # --json prints all of them


def configure_reduce(parser: argparse.ArgumentParser) -> None:
    from pipeline.reduction.layouts import LAYOUTS

    parser.add_argument("circuit", metavar="CIRCUIT", help="a file, an infix formula, or - for standard input")
    parser.add_argument("-o", "--output", metavar="BOARD", required=True, help="the board file to write")
    arguments.add_input_format(parser, circuits.READERS)
    arguments.add_output_format(parser, boards.WRITERS)
    parser.add_argument(
        "--layout", choices=LAYOUTS.names(), default="paper", help="the construction to use (default: %(default)s)"
    )
    parser.add_argument(
        "--assert",
        dest="assertions",
        metavar="NAME[=VALUE]",
        action="append",
        help="require this value of a signal or word; may be repeated (default: every output must be true)",
    )
    parser.add_argument(
        "--planted",
        metavar="SEED",
        type=arguments.whole_number,
        help="draw a random input from SEED, and require the output values that it gives, whether 0 or 1",
    )
    parser.add_argument(
        "--against",
        metavar="OTHER",
        help="build a miter, whose solutions are the inputs on which the two circuits differ",
    )
    parser.add_argument("--free", action="store_true", help="require nothing, so that every input gives a solution")
    meaning = "build a consistent board that has a certain cell exactly when the circuit is unsatisfiable"
    parser.add_argument("--inference", action="store_true", help=meaning)
    parser.add_argument(
        "--max-cells",
        metavar="N",
        type=arguments.whole_number,
        default=MAX_CELLS,
        help="refuse a larger board (default: 1e9)",
    )
    arguments.add_timeout(parser)
    arguments.add_json(parser)
    arguments.add_read_options(parser)


def reduce_command(args: argparse.Namespace) -> int:
    """Turn a circuit into a board that is consistent exactly when the circuit is satisfiable.

    The circuit is saved beside the board as BOARD.circuit.json, so that solutions can be mapped back to inputs.

    examples:
      sweeplab reduce '(a & b) | (~a & c)' -o mux.mine
      sweeplab reduce adder.bench -o adder.mine --assert carry=0
      sweeplab reduce alu.v --top alu -o alu.mine --assert y=9 --assert op=0
      sweeplab reduce c432.bench --planted 1 -o c432.mine
      sweeplab reduce counter.aig --frames 8 -o counter.mine
      sweeplab reduce formula.cnf --inference -o puzzle.mine
      sweeplab reduce new.blif --against old.bench -o miter.mine
    """
    from pipeline.model.goals import planted_outputs
    from pipeline.reduction.reducer import measure_folding, reduce
    from pipeline.workflows.circuits import read_miter, write_reduction

    if args.json and args.output == "-":
        raise InputError("--json and -o - both need standard output")
    if args.free and args.inference:
        raise InputError("--free and --inference ask for different boards; only --inference is sound for inference")
    if args.free and args.assertions:
        raise InputError("--free asserts nothing, so it cannot be combined with --assert")
    if args.planted is not None and (args.free or args.assertions or args.against):
        raise InputError("--planted chooses the outputs, so it cannot be combined with --free, --assert or --against")
    target = boards.output_format(args.output, args.to)
    required: Mapping[str, int] | None = _parse_assertions(args.assertions) if args.assertions else None
    options = replace(arguments.read_options(args), max_cells=args.max_cells)
    if args.against is None:
        circuit, compared = circuits.parse_circuit(circuits.circuit_source(args.circuit, args.format), options), None
    else:
        circuit, compared, _ = read_miter(args.circuit, args.against, options)
    announce("laying out the board")
    if args.planted is not None:
        required = planted_outputs(circuit, args.planted)
        if not all(required.values()) and len(required) == 1:
            note(f"the planted value of the output {next(iter(required))} is 0, so the board requires it to be false")
    try:
        kind = {"free": args.free, "inference": args.inference}
        reduction = reduce(circuit, layout=args.layout, required=required, max_cells=args.max_cells, **kind)
    except LimitError as error:
        raise LimitError(
            f"{error}; --max-cells raises the limit"
            + ", and --layout compact is far smaller" * (args.layout == "paper" and not args.inference)
        ) from None
    if args.assertions and compared is None and _requires_no_output(circuit, reduction.required):
        note("--assert names no output, so the outputs may take any value")
    if args.layout == "routed" and not reduction.sizes["routed"]:
        note("routing did not give a smaller board, so the compact layout is used")
    folded = measure_folding(reduction)
    if folded.folded:
        advice = "; --planted SEED may keep more of it" * (required is None and not compared and not args.inference)
        note(f"{_describe_folding(folded)}, so the board says little about the circuit{advice}")
    write_reduction(reduction, args.output, target, compared)
    _print_reduction(args, reduction, folded)
    return 0


def _parse_assertions(assertions: Iterable[str]) -> dict[str, int]:
    """Return the value that each `--assert` requires, by name.

    >>> _parse_assertions(["carry", "y=9", "a=0x1f", "b=0b10"])
    {'carry': 1, 'y': 9, 'a': 31, 'b': 2}
    """
    required: dict[str, int] = {}
    for assertion in assertions:
        name, text = assertion.rsplit("=", 1) if "=" in assertion else (assertion, "1")
        try:
            value = int(text) if text.isdecimal() else int(text, 0)
        except ValueError:
            forms = "0 or 1, or for a word a number such as 9, 0x1f or 0b101"
            raise InputError(f"--assert {quote(assertion)}: the value must be {forms}") from None
        if required.setdefault(name, value) != value:
            raise InputError(f"--assert gives {name!r} two different values")
    return required


def _requires_no_output(circuit: Circuit, required: Mapping[str, bool]) -> bool:
    """Return whether the required signals are only inputs and the circuit's own assumptions."""
    inputs = set(circuit.inputs) - circuit.outputs.keys()
    return required.keys() <= {*inputs, *circuit.assumed}


def _describe_folding(folded: Folding) -> str:
    if folded.verdict is None:
        return f"constant folding leaves only {folded.kept_share:.0%} of the circuit's gates"
    return f"constant folding shows that {'every' if folded.verdict else 'no'} input gives the required outputs"


def _print_reduction(args: argparse.Namespace, reduction: Reduction, folded: Folding) -> None:
    board = reduction.board
    flags = board.num_flags
    fields: dict[str, object] = {
        "rows": board.rows,
        "cols": board.cols,
        "num_unrevealed": board.num_unrevealed,
        "num_flags": flags,
        "hidden_mines": None if board.mines is None else board.mines - flags,
    }
    if args.json:
        fields |= {"layout": args.layout, "output_cell": reduction.output_cell}
        fields |= {name: value for name, value in reduction.sizes.items() if name not in fields}
        print(json.dumps({**fields, "folded": folded.folded, "kept_share": folded.kept_share}))
    else:
        hidden = "no mine total" if board.mines is None else f"{board.mines - flags:,} mines under them"
        shown = [*list(reduction.sizes)[:_SHOWN_SIZES], *["fresh"] * args.inference]
        sizes = ", ".join(f"{name} = {value:,}" for name, value in reduction.sizes.items() if name in shown)
        print(
            f"{board.rows:,} x {board.cols:,} cells: {board.num_unrevealed:,} covered, with {hidden},"
            f" and {flags:,} flags",
            f"{args.layout} layout" + f": {sizes}" * bool(sizes),
            *([f"output cell: {list(reduction.output_cell)}"] if reduction.output_cell else []),
            sep="\n",
            file=sys.stderr if args.output == "-" else sys.stdout,
        )


def configure_generate(parser: argparse.ArgumentParser) -> None:
    from pipeline.generators import GENERATORS

    parser.add_argument(
        "generator", metavar="GENERATOR", help=f"the generator (choices: {', '.join(GENERATORS.built_in)})"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", required=True, help="the file to write, or - for standard output"
    )
    parser.add_argument(
        "--seed", metavar="SEED", type=arguments.whole_number, default=0, help="the instance seed (default: 0)"
    )
    arguments.add_options(parser, "set an option of the generator")
    arguments.add_output_format(parser, dict.fromkeys([*boards.WRITERS, *circuits.WRITERS]))


def generate_command(args: argparse.Namespace) -> int:
    """Write one instance of a generator to a file, as a board or a circuit.

    examples:
      sweeplab generate played --seed 7 -o game.mine
      sweeplab generate hyperbolic --option p=5 --option q=4 --option tiles=201 -o disc.hyp
    """
    from pipeline.workflows.circuits import generate

    announce("generating")
    subject = generate(args.generator, seed=args.seed, options=arguments.parse_options(args))
    if isinstance(subject, Board):
        boards.write_board(subject, args.output, format=args.to)
    else:
        circuits.write_circuit(subject, args.output, format=args.to)
    return 0


def configure_convert(parser: argparse.ArgumentParser) -> None:
    arguments.add_board(parser, "IN", FORMATS)
    parser.add_argument("output", metavar="OUT", help="the file to write, or - for standard output")
    arguments.add_output_format(parser, dict.fromkeys([*boards.WRITERS, *circuits.WRITERS]))
    parser.add_argument("--presolve", action="store_true", help="write the board's constraints after presolve")
    parser.add_argument("--playable", action="store_true", help="write hidden mines too, for JSMinesweeper's player")
    arguments.add_read_options(parser)
    arguments.add_timeout(parser)


def convert_command(args: argparse.Namespace) -> int:
    """Write a board or a circuit in another format, or write a board's constraints for another solver.

    examples:
      sweeplab convert board.mine board.cnf
      sweeplab convert board.mine small.opb --presolve
      sweeplab convert puzzle.txt puzzle.mine --format hakank --mines 10
      sweeplab convert game.mbf - --to text --click 4,4
      sweeplab convert puzzle.mine game.mine --playable
      sweeplab convert counter.v counter.aig --frames 8
    """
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
    if args.presolve or args.playable:
        option = "--presolve" if args.presolve else "--playable"
        raise InputError(f"{option} is for boards, and this is a circuit; `sweeplab reduce` makes a board of it")
    circuits.write_circuit(circuits.parse_circuit(source, arguments.read_options(args)), args.output, format=args.to)


def _convert_board(source: Source, args: argparse.Namespace) -> None:
    board = arguments.load_board_from(source, args)
    if args.lenient or args.frames is not None or args.top is not None:
        raise InputError("--lenient, --frames and --top apply to circuits, but this is a board")
    format = boards.output_format(args.output, args.to)
    if args.playable:
        from pipeline.workflows.boards import mines_to_hide

        if format != "mine" or args.presolve:
            raise InputError(
                "--playable writes the mine format, and cannot be combined with another or with --presolve"
            )
        pieces = list(mine.write_playable(board, mines_to_hide(board, args.timeout)))
        with open_output(args.output) as stream:
            stream.writelines(pieces)
        return
    if args.presolve:
        from pipeline.workflows.boards import write_presolved

        write_presolved(board, args.output, format)
        return
    if (
        board.mines is not None
        and format == "json"
        and (circuit_file := arguments.load_circuit_file(board, args.board))
    ):
        board.implied_total = circuit_file.mines
    boards.write_board(board, args.output, format=args.to)
