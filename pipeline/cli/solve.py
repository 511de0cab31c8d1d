"""Find a placement of mines that fits a board's clues, flags and total, and verify it.

For a board from `sweeplab reduce`, also print the circuit's inputs, and check the answer against the circuit.
For one from `reduce --against`, show an input on which the two circuits differ, or say that there is none.
"""

import argparse
import json
from functools import partial
from typing import Any

from pipeline.cli import arguments, display, proof, timeout
from pipeline.core.progress import announce
from pipeline.formats.circuit_file import CircuitFile
from pipeline.model.board import Board
from pipeline.solving.backends import AUTO, BACKENDS
from pipeline.workflows.boards import CheckedSolution, Equivalence, judge_equivalence, solve_and_check

EXAMPLES = [
    "sweeplab solve board.mine",
    "sweeplab solve board.mine --backend highs --timeout 60 --json",
    "sweeplab solve board.mine --backend command --option 'argv=minisat {cnf} {model}'",
    "sweeplab solve board.mine --proof proof",
]


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_question(parser)
    names = ", ".join(BACKENDS.ours)
    parser.add_argument(
        "--backend", metavar="NAME", default=AUTO, help=f"{names} (default: {AUTO}, which picks methods from the board)"
    )
    arguments.add_options(parser, "an option of the backend (cadical, if none is named), such as encoding=totalizer")
    proof.add_argument(parser, "if the board is inconsistent")


def run(args: argparse.Namespace) -> int:
    board = arguments.board_from(args)
    way = arguments.way_back(board, args.board)
    show = partial(_show, args, board, way)
    checked = solve_and_check(
        board,
        way,
        args.backend,
        arguments.options_from(args),
        args.presolve,
        args.timeout,
        proof.request_from(args),
        meanwhile=lambda unconfirmed: timeout.fall_back_on(partial(show, unconfirmed)),
    )
    announce("writing the answer")
    return show(checked)


def _show(args: argparse.Namespace, board: Board, way: CircuitFile | None, checked: CheckedSolution) -> int:
    solution = checked.solution
    result: dict[str, Any] = {"answer": solution.answer, "verified": checked.verified}
    if checked.inputs is not None:
        result["inputs"] = checked.inputs
    comparison = judge_equivalence(way, checked.inputs, checked.verified) if way else None
    if comparison:
        result |= vars(comparison)
    if args.proof is not None:
        result |= {"proof": None} | proof.facts(checked.proof)

    if args.json:
        print(json.dumps({**result, "mines": solution.mines.tolist(), **solution.figures}))
    elif solution.placement is None:
        print("inconsistent" + " (the source circuit agrees)" * result["verified"])
        if comparison:
            print(_in_words(comparison))
        if checked.proof is not None:
            print(proof.in_words(checked.proof, args))
    else:
        print("consistent (the placement is verified)")
        if way and checked.inputs is not None:
            display.print_inputs(checked.inputs, way.circuit.places)
        if comparison:
            print(_in_words(comparison))
        if args.proof is not None:
            print("no proof is written: the placement is one")
        display.print_cells("mines", solution.mines)
        display.print_board(board, solution.placement)
    return proof.status(checked.proof)


def _in_words(comparison: Equivalence) -> str:
    if comparison.equivalent is None:
        return "no input was found on which the circuits differ, but that answer could not be checked against them"
    if not comparison.equivalent:
        outputs = (f"{name} is {first} against {second}" for name, (first, second) in comparison.differences.items())
        return f"the circuits differ on these inputs: {', '.join(outputs)}"
    frames = f" for the first {comparison.frames} frame(s)" if comparison.frames else ""
    conditions = " under the assertions and constraints" if comparison.conditions else ""
    return f"the circuits are equivalent{frames}{conditions}"
