"""sweeplab solve"""

import argparse
import json
import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from pipeline.cli import arguments, console
from pipeline.core.arrays import Ints
from pipeline.core.errors import InputError, LimitError
from pipeline.core.files import make_folder
from pipeline.core.progress import announce
from pipeline.formats.certificate import write_certificate
from pipeline.formats.circuit_file import SUFFIX, CircuitFile, path_beside
from pipeline.formats.io import open_output
from pipeline.formats.overwrite_guard import check_output
from pipeline.model.board import Board
from pipeline.model.circuit import bits_to_numbers
from pipeline.pictures import terminal
from pipeline.pictures.scene import Overlay, Scene, certain_cells, window_of
from pipeline.solving.backends import AUTO, BACKENDS
from pipeline.solving.count import count, floating_point_notice
from pipeline.solving.infer import Inference, infer, prove_inference
from pipeline.solving.polynomials import to_decimal
from pipeline.solving.proofs.writer import ProofRequest
from pipeline.solving.settings import ARITHMETICS, DEFAULT_MEMORY_MB
from pipeline.verification.proofs import CNF_NAME, DEFAULT_CHECKER, PROOF_NAME
from pipeline.workflows.boards import (
    CheckedSolution,
    Equivalence,
    ProofOutcome,
    Proved,
    check,
    judge_equivalence,
    solve_and_check,
)
from pipeline.workflows.render import FORMATS, Drawing, NoCircuit, Shown, draw, picture_format

# Results as text for people.


_MAX_SHOWN = 60, 120


def print_cells(label: str, cells: Ints) -> None:
    listed = " ".join(f"[{row}, {col}]" for row, col in cells[:8].tolist())
    more = " ... (--json lists them all)" if len(cells) > 8 else ""
    print(f"{label}: {len(cells):,}" + (f" at {listed}{more}" if listed else ""))


def print_inputs(inputs: Mapping[str, bool], places: Mapping[str, int] | None = None) -> None:
    """Inputs named like a[0], a[1], ... are shown as one number, with a[0] as its lowest bit."""
    print("inputs:", *(f"{name}={value}" for name, value in bits_to_numbers(inputs, places or {}).items()))


def print_board(board: Board, overlay: Overlay) -> None:
    """With marks on its covered cells, if it is small enough to take in."""
    if board.rows <= _MAX_SHOWN[0] and board.cols <= _MAX_SHOWN[1]:
        drawing = terminal.draw(Scene(board, window_of(board, None), overlay), _MAX_SHOWN[1], wants_colour())
        print(f"\n{drawing}(* mine, . safe, F flag, ? undecided)")


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


# `--proof`, for `solve` and `infer`.


def _add_proof(parser: argparse.ArgumentParser, of_what: str) -> None:
    parser.add_argument(
        "--proof", metavar="DIR", help=f"write {CNF_NAME} and a DRAT proof {of_what}; see `sweeplab check`"
    )


def _proof_request(args: argparse.Namespace) -> ProofRequest | None:
    if args.proof is None:
        return None
    request = ProofRequest.of(args.proof, args.presolve, args.timeout)
    for name in (CNF_NAME, PROOF_NAME):
        check_output(request.folder / name)
    return request


def _proof_status(outcome: ProofOutcome | None) -> int:
    return LimitError.exit_status if outcome is not None and outcome.written is None else 0


def _proof_as_json(outcome: ProofOutcome | None) -> dict[str, Any]:
    if outcome is None:
        return {}
    if outcome.written is None:
        return {"proof": None, "unproved": outcome.reason}
    return {"proof": {"folder": str(outcome.folder), **outcome.written._asdict()}}


def _describe_proof(outcome: ProofOutcome, args: argparse.Namespace, has_certificate: bool = False) -> str:
    if (written := outcome.written) is None:
        return f"unproved: {outcome.reason}"
    basis = "the clues and the mine total" if written.uses_total else "the clues alone"
    size = f"{written.lemmas:,} lemma(s) in {written.proof_bytes:,} bytes"
    command = _check_command(args) + (["--certificate", args.certificate] if has_certificate else [])
    return f"proof: {size}, from {basis}. To check it: {shlex.join(command)}"


def _check_command(args: argparse.Namespace) -> list[str]:
    """With the options that say how to read the board."""
    command = ["sweeplab", "check", args.board, args.proof]
    for name in ("format", "click", "game", "labels", "mines"):
        if (value := getattr(args, name)) is not None:
            command += [f"--{name}", ",".join(map(str, value)) if name == "click" else str(value)]
    return [*command, "--ignore-total"] if args.ignore_total else command


def configure_solve(parser: argparse.ArgumentParser) -> None:
    arguments.add_question(parser)
    names = ", ".join(BACKENDS.ours)
    parser.add_argument(
        "--backend", metavar="NAME", default=AUTO, help=f"{names} (default: {AUTO}, which picks methods from the board)"
    )
    arguments.add_options(parser, "an option of the backend (cadical, if none is named), such as encoding=totalizer")
    _add_proof(parser, "if the board is inconsistent")


def solve_command(args: argparse.Namespace) -> int:
    """Find a placement of mines that fits a board's clues, flags and total, and verify it.

    For a board from `sweeplab reduce`, also print the circuit's inputs, and check the answer against the circuit.
    For one from `reduce --against`, show an input on which the two circuits differ, or say that there is none.

    examples:
      sweeplab solve board.mine
      sweeplab solve board.mine --backend highs --timeout 60 --json
      sweeplab solve board.mine --backend command --option 'argv=minisat {cnf} {model}'
      sweeplab solve board.mine --proof proof
    """
    board = arguments.board_from(args)
    way = arguments.way_back(board, args.board)
    show = partial(_print_solution, args, board, way)
    checked = solve_and_check(
        board,
        way,
        args.backend,
        arguments.options_from(args),
        args.presolve,
        args.timeout,
        _proof_request(args),
        meanwhile=lambda unconfirmed: console.fall_back_on(partial(show, unconfirmed)),
    )
    announce("writing the answer")
    return show(checked)


def _print_solution(args: argparse.Namespace, board: Board, way: CircuitFile | None, checked: CheckedSolution) -> int:
    solution = checked.solution
    result: dict[str, Any] = {"answer": solution.answer, "verified": checked.verified}
    if checked.inputs is not None:
        result["inputs"] = checked.inputs
    comparison = judge_equivalence(way, checked.inputs, checked.verified) if way else None
    if comparison:
        result |= vars(comparison)
    if args.proof is not None:
        result |= {"proof": None} | _proof_as_json(checked.proof)

    if args.json:
        print(json.dumps({**result, "mines": solution.mines.tolist(), **solution.figures}))
    elif solution.placement is None:
        print("inconsistent" + " (the source circuit agrees)" * result["verified"])
        if comparison:
            print(_in_words(comparison))
        if checked.proof is not None:
            print(_describe_proof(checked.proof, args))
    else:
        print("consistent (the placement is verified)")
        if way and checked.inputs is not None:
            print_inputs(checked.inputs, way.circuit.places)
        if comparison:
            print(_in_words(comparison))
        if args.proof is not None:
            print("no proof is written: the placement is one")
        print_cells("mines", solution.mines)
        print_board(board, solution.placement)
    return _proof_status(checked.proof)


def _in_words(comparison: Equivalence) -> str:
    if comparison.equivalent is None:
        return "no input was found on which the circuits differ, but that answer could not be checked against them"
    if not comparison.equivalent:
        outputs = (f"{name} is {first} against {second}" for name, (first, second) in comparison.differences.items())
        return f"the circuits differ on these inputs: {', '.join(outputs)}"
    frames = f" for the first {comparison.frames} frame(s)" if comparison.frames else ""
    conditions = " under the assertions and constraints" if comparison.conditions else ""
    return f"the circuits are equivalent{frames}{conditions}"


# sweeplab infer


def configure_infer(parser: argparse.ArgumentParser) -> None:
    arguments.add_question(parser)
    parser.add_argument("--probabilities", action="store_true", help="also the chance of a mine under each cell")
    parser.add_argument("--certificate", metavar="FILE", help="write placements that differ on every undecided cell")
    _add_proof(parser, "of all the certain cells")
    parser.add_argument(
        "--arithmetic",
        choices=ARITHMETICS,
        default="auto",
        help="for the probabilities (default: exact if that is quick, else floating point with an error bound)",
    )
    arguments.add_memory(parser, DEFAULT_MEMORY_MB)


def infer_command(args: argparse.Namespace) -> int:
    """List every covered cell that is certainly safe or certainly a mine, with the mine total part of the reasoning.

    examples:
      sweeplab infer game.mine
      sweeplab infer game.mine --probabilities --certificate placements.json
      sweeplab infer game.mine --proof proof --certificate placements.json
    """
    if args.certificate == "-":
        raise InputError("--certificate needs a file, since the answer goes to standard output")
    board = arguments.board_from(args)
    if args.certificate is not None:
        check_output(args.certificate)  # before the work, which may be long
    request = _proof_request(args)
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
        console.fall_back_on(lambda: _answer(args, board, result, ProofOutcome.if_late(request)))
        outcome = ProofOutcome.of(request, lambda: prove_inference(result, board, request))
    announce("writing the answer")
    return _answer(args, board, result, outcome)


def _answer(args: argparse.Namespace, board: Board, result: Inference, outcome: ProofOutcome | None) -> int:
    if args.json:
        facts: dict[str, Any] = {"answer": result.answer, "inferable": result.inferable, **_proof_as_json(outcome)}
        if args.probabilities:
            grid = result.probabilities
            facts["probabilities"] = None if grid is None else np.ma.masked_invalid(grid).tolist()
            if result.error_bound is not None:
                facts |= {"arithmetic": "float", "error_bound": result.error_bound}
        print(json.dumps({**facts, "safe": result.safe.tolist(), "mines": result.mines.tolist()}))
    elif result.answer == "inconsistent":
        print("inconsistent: no placement fits, so there is nothing to infer")
    else:
        _print_certain_cells(board, result)
    if outcome is not None and not args.json:
        print(_describe_proof(outcome, args, has_certificate=result.certificate is not None))
    return _proof_status(outcome)


def _print_certain_cells(board: Board, result: Inference) -> None:
    print(f"consistent, and {'some covered cells are' if result.inferable else 'no covered cell is'} certain")
    print_cells("safe", result.safe)
    print_cells("mines", result.mines)
    if (chances := result.probabilities) is not None:
        if result.error_bound is not None:
            print(floating_point_notice(result.error_bound))
        undecided = np.where((chances > 0) & (chances < 1), chances, np.inf)
        if np.isfinite(least := undecided.min()):
            print(f"best guess: {np.argwhere(undecided == least)[0].tolist()}, a mine with probability {least:.6g}")
    print_board(board, certain_cells(board, result.safe, result.mines, chances))


# sweeplab count


def configure_count(parser: argparse.ArgumentParser) -> None:
    arguments.add_question(parser)
    arguments.add_memory(parser, DEFAULT_MEMORY_MB)


def count_command(args: argparse.Namespace) -> int:
    """Count the placements that fit a board.

    The count is exact, except that wide components go to Ganak, which has a tiny chance of a wrong count.

    examples:
      sweeplab count board.mine
      sweeplab count board.mine --ignore-total --json
    """
    board = arguments.board_from(args)
    announce("counting")
    number = count(board, presolve=args.presolve, timeout=args.timeout, memory_mb=args.memory_mb)
    announce("working out the digits")
    digits = to_decimal(number)
    answer = "inconsistent" if digits == "0" else "consistent"
    print(json.dumps({"answer": answer, "count": digits}) if args.json else digits)
    return 0


# sweeplab check


def configure_check(parser: argparse.ArgumentParser) -> None:
    arguments.add_board(parser)
    parser.add_argument("folder", metavar="DIR", help="the folder with board.cnf and proof.drat")
    parser.add_argument(
        "--checker",
        metavar="PROGRAM",
        help=f"run as 'PROGRAM CNF PROOF', and has to print 's VERIFIED' (default: {DEFAULT_CHECKER}, which is installed)",
    )
    parser.add_argument("--certificate", metavar="FILE", help="from the same `infer`: check the undecided cells too")
    arguments.add_timeout(parser)
    arguments.add_json(parser)


def check_command(args: argparse.Namespace) -> int:
    """Check a proof from `solve --proof` or `infer --proof`.

    The clauses are derived from the board again, and somebody else's DRAT checker judges the proof against them.
    The exit status is 0 if it is accepted, 1 if it is false, damaged or for another board, and 3 if the checker
    could not finish.

    examples:
      sweeplab check board.mine proof
      sweeplab check board.mine proof --checker drat-trim
      sweeplab check game.mine proof --certificate placements.json
    """
    board = arguments.board_from(args)
    proved = check(board, args.folder, checker=args.checker, certificate=args.certificate)
    checker = args.checker or DEFAULT_CHECKER
    if args.json:
        facts = {"verified": True, "checker": checker, "answer": proved.answer, "uses_total": proved.uses_total}
        print(json.dumps({**facts, "safe": proved.safe.tolist(), "mines": proved.mines.tolist()}))
    else:
        _print_proved(proved, checker)
    return 0


def _print_proved(proved: Proved, checker: str) -> None:
    basis = f"{checker} accepts the proof, from the clues {'and the mine total' if proved.uses_total else 'alone'}"
    if proved.answer == "inconsistent":
        print(f"verified: the board is inconsistent ({basis})")
        return
    print(f"verified: these cells are the same in every placement ({basis})")
    print_cells("safe", proved.safe)
    print_cells("mines", proved.mines)
    if proved.answer is None:
        print("not checked: that there is a placement, and no other certain cell; --certificate does that")
    else:
        print("verified: there is a placement, and no other certain cell (by the certificate)")


# sweeplab render


_NOT_ASKED = NoCircuit("it was not asked for", "use --parts")


def configure_render(parser: argparse.ArgumentParser) -> None:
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


def render_command(args: argparse.Namespace) -> int:
    """Draw a board in the terminal, or as SVG, PNG or an interactive HTML page.

    A large board is drawn as an overview; --window shows a part of it in full. On the page of a board from
    `sweeplab reduce` you can set the circuit's inputs or load a solution, ask any cell for its signal, and search for a
    gate to light its wire.

    examples:
      sweeplab render game.mine --probabilities
      sweeplab render mux.mine -o mux.svg --parts --solution
      sweeplab render huge.swb -o corner.png --window 0,0,60,90
      sweeplab render mux.mine -o mux.html
    """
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
        colour=args.output == "-" and wants_colour(),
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
