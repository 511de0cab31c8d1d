"""List every covered cell that is certainly safe or certainly a mine, with the mine total part of the reasoning."""

import argparse
import json
from typing import Any

import numpy as np

from pipeline.cli import arguments, display, proof, timeout
from pipeline.core.errors import InputError
from pipeline.core.files import make_folder
from pipeline.core.progress import announce
from pipeline.formats.certificate import write_certificate
from pipeline.formats.overwrite_guard import check_output
from pipeline.model.board import Board
from pipeline.pictures.scene import certain_cells
from pipeline.solving.count import in_floating_point
from pipeline.solving.infer import ARITHMETICS, Inference, infer, prove_inference
from pipeline.solving.polynomials import DEFAULT_MEMORY_MB
from pipeline.workflows.boards import ProofOutcome

EXAMPLES = [
    "sweeplab infer game.mine",
    "sweeplab infer game.mine --probabilities --certificate placements.json",
    "sweeplab infer game.mine --proof proof --certificate placements.json",
]


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_question(parser)
    parser.add_argument("--probabilities", action="store_true", help="also the chance of a mine under each cell")
    parser.add_argument("--certificate", metavar="FILE", help="write placements that differ on every undecided cell")
    proof.add_argument(parser, "of all the certain cells")
    parser.add_argument(
        "--arithmetic",
        choices=ARITHMETICS,
        default="auto",
        help="for the probabilities (default: exact if that is quick, else floating point with an error bound)",
    )
    arguments.add_memory(parser, DEFAULT_MEMORY_MB)


def run(args: argparse.Namespace) -> int:
    if args.certificate == "-":
        raise InputError("--certificate needs a file, since the answer goes to standard output")
    board = arguments.board_from(args)
    if args.certificate is not None:
        check_output(args.certificate)  # before the work, which may be long
    request = proof.request_from(args)
    options = {
        "presolve": args.presolve,
        "timeout": args.timeout,
        "arithmetic": args.arithmetic,
        "memory_mb": args.memory_mb,
    }
    announce("finding the certain cells")
    result = infer(board, probabilities=args.probabilities, certificate=args.certificate is not None, **options)
    if request is not None:
        make_folder(request.folder)  # the certificate may belong in it
    if result.certificate is not None:
        write_certificate(board, result.safe, result.mines, result.certificate, args.certificate)
    outcome = None
    if request is not None:
        timeout.fall_back_on(lambda: _answer(args, board, result, ProofOutcome.if_late(request)))
        outcome = ProofOutcome.of(request, lambda: prove_inference(result, board, request))
    announce("writing the answer")
    return _answer(args, board, result, outcome)


def _answer(args: argparse.Namespace, board: Board, result: Inference, outcome: ProofOutcome | None) -> int:
    if args.json:
        facts: dict[str, Any] = {"answer": result.answer, "inferable": result.inferable, **proof.facts(outcome)}
        if args.probabilities:
            grid = result.probabilities
            facts["probabilities"] = None if grid is None else np.ma.masked_invalid(grid).tolist()
            if result.error_bound is not None:
                facts |= {"arithmetic": "float", "error_bound": result.error_bound}
        print(json.dumps({**facts, "safe": result.safe.tolist(), "mines": result.mines.tolist()}))
    elif result.answer == "inconsistent":
        print("inconsistent: no placement fits, so there is nothing to infer")
    else:
        _show(board, result)
    if outcome is not None and not args.json:
        print(proof.in_words(outcome, args, has_certificate=result.certificate is not None))
    return proof.status(outcome)


def _show(board: Board, result: Inference) -> None:
    print(f"consistent, and {'some covered cells are' if result.inferable else 'no covered cell is'} certain")
    display.print_cells("safe", result.safe)
    display.print_cells("mines", result.mines)
    if (chances := result.probabilities) is not None:
        if result.error_bound is not None:
            print(in_floating_point(result.error_bound))
        undecided = np.where((chances > 0) & (chances < 1), chances, np.inf)
        if np.isfinite(least := undecided.min()):
            print(f"best guess: {np.argwhere(undecided == least)[0].tolist()}, a mine with probability {least:.6g}")
    display.print_board(board, certain_cells(board, result.safe, result.mines, chances))
