"""The commands that answer a question about one board, or draw it: solve, infer, count, check and render."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from pipeline.cli import arguments, console
from pipeline.core.arrays import Ints
from pipeline.core.errors import InputError, LimitError
from pipeline.core.files import make_folder
from pipeline.core.progress import announce
from pipeline.core.text import counted
from pipeline.formats.certificate import write_certificate
from pipeline.formats.circuit_file import SUFFIX, CircuitFile, path_beside
from pipeline.formats.io import note, open_output
from pipeline.formats.overwrite_guard import check_output
from pipeline.model.board import Board
from pipeline.model.circuit import bits_to_numbers
from pipeline.pictures import terminal
from pipeline.pictures.scene import Overlay, Scene, certain_cells, window_of
from pipeline.solving.settings import ARITHMETICS, DEFAULT_MEMORY_MB
from pipeline.verification.proofs import CNF_NAME, DEFAULT_CHECKER, PROOF_NAME

if TYPE_CHECKING:
    from pipeline.solving.infer import Inference
    from pipeline.solving.proofs.writer import ProofRequest
    from pipeline.workflows.boards import CheckedSolution, Equivalence, ProofOutcome, Proved
    from pipeline.workflows.render import NoCircuit

_MAX_ROWS, _MAX_COLUMNS = 60, 120  # of a board that is drawn below an answer
_MAX_CELLS_LISTED = 8


def configure_solve(parser: argparse.ArgumentParser) -> None:
    from pipeline.solving.backends import AUTO, BACKENDS

    arguments.add_solving(parser)
    names = ", ".join(BACKENDS.ours)
    parser.add_argument(
        "--backend",
        metavar="NAME",
        default=AUTO,
        help=f"the solver to use; the default, auto, chooses methods to suit the board (choices: {names})",
    )
    arguments.add_options(parser, "set an option of the backend; without --backend, this selects cadical")
    _add_proof(parser, "that the board is inconsistent")


def solve_command(args: argparse.Namespace) -> int:
    """Find a placement of mines that fits a board's clues, flags and total, and verify it.

    For a board from `sweeplab reduce`, also print the circuit's inputs, and check the answer against the circuit.

    examples:
      sweeplab solve board.mine
      sweeplab solve board.mine --backend highs --timeout 60 --json
      sweeplab solve board.mine --backend command --option 'argv=minisat {cnf} {model}'
      sweeplab solve board.mine --proof proof
    """
    from pipeline.solving.backends import AUTO
    from pipeline.workflows.boards import solve_and_check

    board = arguments.load_board(args)
    circuit_file = arguments.load_circuit_file(board, args.board)
    show = partial(_print_solution, args, board, circuit_file)
    checked = solve_and_check(
        board,
        circuit_file,
        args.backend,
        arguments.parse_options(args),
        args.presolve,
        args.timeout,
        _proof_request(args),
        on_provisional=lambda unconfirmed: console.set_timeout_fallback(partial(show, unconfirmed)),
    )
    if args.backend != AUTO and args.presolve and "solve_wall_s" not in checked.solution.figures:
        note(f"presolve decided the board, so the backend {args.backend} was not called; --no-presolve calls it")
    announce("writing the answer")
    return show(checked)


def _print_solution(
    args: argparse.Namespace, board: Board, circuit_file: CircuitFile | None, checked: CheckedSolution
) -> int:
    """Print the answer of `solve`, and return the exit status."""
    from pipeline.workflows.boards import decide_equivalence

    solution = checked.solution
    result: dict[str, Any] = {"answer": solution.answer, "verified": checked.verified}
    if checked.inputs is not None:
        result["inputs"] = checked.inputs
    comparison = None
    if circuit_file and not circuit_file.free:
        comparison = decide_equivalence(circuit_file, checked.inputs, checked.verified)
    if comparison:
        result |= vars(comparison)
    if args.proof is not None:
        result |= {"proof": None} | _proof_as_json(checked.proof)

    if args.json:
        print(json.dumps({**result, "mines": solution.mines.tolist(), **solution.figures}))
    elif solution.placement is None:
        print("inconsistent" + " (the source circuit agrees)" * result["verified"])
        if comparison:
            print(_describe_equivalence(comparison))
        if checked.proof is not None:
            print(_describe_proof(checked.proof, args))
    else:
        print("consistent (the placement is verified)")
        if circuit_file and checked.inputs is not None:
            # The bits a[0], a[1], ... are shown as one number.
            values = bits_to_numbers(checked.inputs, circuit_file.circuit.places or {})
            print("inputs:", *(f"{name}={value}" for name, value in values.items()))
            if circuit_file.free:
                print("this board leaves the outputs free, so these inputs need not satisfy the circuit")
        if comparison:
            print(_describe_equivalence(comparison))
        if args.proof is not None:
            print("no proof is written, because the placement itself shows that the board is consistent")
        _print_cells("mines", solution.mines)
        print_board(board, solution.placement)
    return _proof_status(checked.proof)


def _describe_equivalence(comparison: Equivalence) -> str:
    if comparison.equivalent is None:
        return "no input was found on which the circuits differ, but that answer could not be checked against them"
    if not comparison.equivalent:
        outputs = (
            f"{name} is {first} in the first and {second} in the second"
            for name, (first, second) in comparison.differences.items()
        )
        return f"the circuits differ on these inputs: {', '.join(outputs)}"
    frames = f" for the first {counted(comparison.frames, 'frame')}" if comparison.frames else ""
    conditions = " under the assertions and constraints" if comparison.conditions else ""
    return f"the circuits are equivalent{frames}{conditions}"


def configure_infer(parser: argparse.ArgumentParser) -> None:
    arguments.add_solving(parser)
    parser.add_argument("--probabilities", action="store_true", help="also give each cell's probability of a mine")
    parser.add_argument(
        "--certificate", metavar="FILE", help="write placements which show that no other cell is certain"
    )
    _add_proof(parser, "of all the certain cells")
    parser.add_argument(
        "--arithmetic",
        choices=ARITHMETICS,
        default="auto",
        help="how to compute probabilities; auto is exact if that is quick, and otherwise uses floating point",
    )
    arguments.add_memory(parser, DEFAULT_MEMORY_MB)


def infer_command(args: argparse.Namespace) -> int:
    """List every covered cell that is certainly safe or certainly a mine, given the clues and the mine total.

    examples:
      sweeplab infer game.mine
      sweeplab infer game.mine --probabilities --certificate placements.json
      sweeplab infer game.mine --proof proof --certificate placements.json
    """
    from pipeline.solving.infer import infer, prove_inference
    from pipeline.workflows.boards import ProofOutcome

    if args.certificate == "-":
        raise InputError("--certificate needs a file, since the answer goes to standard output")
    board = arguments.load_board(args)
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
        console.set_timeout_fallback(lambda: _print_inference(args, board, result, ProofOutcome.timed_out(request)))
        outcome = ProofOutcome.attempt(request, lambda: prove_inference(result, board, request))
    announce("writing the answer")
    return _print_inference(args, board, result, outcome)


def _print_inference(args: argparse.Namespace, board: Board, result: Inference, outcome: ProofOutcome | None) -> int:
    """Print the answer of `infer`, and return the exit status."""
    if args.json:
        fields: dict[str, Any] = {"answer": result.answer, "inferable": result.inferable, **_proof_as_json(outcome)}
        if args.probabilities:
            grid = result.probabilities
            fields["probabilities"] = None if grid is None else np.ma.masked_invalid(grid).tolist()
            if result.error_bound is not None:
                fields |= {"arithmetic": "float", "error_bound": result.error_bound}
        print(json.dumps({**fields, "safe": result.safe.tolist(), "mines": result.mines.tolist()}))
    elif result.answer == "inconsistent":
        print("inconsistent: no placement fits, so there is nothing to infer")
    else:
        _print_certain_cells(board, result)
        source = arguments.load_circuit_file(board, args.board)
        if source and source.inference and source.fits_total(board):
            print(f"this is an inference board, so {_describe_source(source, result.inferable)}")
    if outcome is not None and not args.json:
        print(_describe_proof(outcome, args, has_certificate=result.certificate is not None))
    return _proof_status(outcome)


def _describe_source(source: CircuitFile, is_inferable: bool) -> str:
    """Say what the answer for an inference board means for its circuit."""
    from pipeline.workflows.boards import decide_equivalence

    if equivalence := decide_equivalence(source, None, verified=True):
        return _describe_equivalence(equivalence) if is_inferable else "the circuits differ on some input"
    if source.required != dict.fromkeys(source.circuit.outputs, True):
        condition = " with the required values"
    else:
        condition = " with all outputs true" * (len(source.required) > 1)
    return f"its circuit is {'un' * is_inferable}satisfiable{condition}"


def _print_certain_cells(board: Board, result: Inference) -> None:
    from pipeline.solving.count import floating_point_notice

    print(f"consistent, and {'some covered cells are' if result.inferable else 'no covered cell is'} certain")
    _print_cells("safe", result.safe)
    _print_cells("mines", result.mines)
    if (probabilities := result.probabilities) is not None:
        if result.error_bound is not None:
            print(floating_point_notice(result.error_bound))
        undecided = np.where((probabilities > 0) & (probabilities < 1), probabilities, np.inf)
        if np.isfinite(least := undecided.min()):
            print(f"best guess: {np.argwhere(undecided == least)[0].tolist()}, a mine with probability {least:.6g}")
    print_board(board, certain_cells(board, result.safe, result.mines, probabilities))


def configure_count(parser: argparse.ArgumentParser) -> None:
    arguments.add_solving(parser)
    arguments.add_memory(parser, DEFAULT_MEMORY_MB)


def count_command(args: argparse.Namespace) -> int:
    """Count the placements that fit a board.

    The count is not an estimate. But the hardest boards go to the counter Ganak, which has a tiny chance of error.

    examples:
      sweeplab count board.mine
      sweeplab count board.mine --ignore-total --json
    """
    from pipeline.solving.count import count
    from pipeline.solving.polynomials import to_decimal

    board = arguments.load_board(args)
    announce("counting")
    number = count(board, presolve=args.presolve, timeout=args.timeout, memory_mb=args.memory_mb)
    announce("working out the digits")
    digits = to_decimal(number)
    answer = "inconsistent" if digits == "0" else "consistent"
    print(json.dumps({"answer": answer, "count": digits}) if args.json else digits)
    return 0


def configure_check(parser: argparse.ArgumentParser) -> None:
    arguments.add_board(parser)
    parser.add_argument("folder", metavar="DIR", help="the folder with board.cnf and proof.drat")
    parser.add_argument(
        "--checker",
        metavar="PROGRAM",
        help=f"the DRAT checker to run (default: the bundled {DEFAULT_CHECKER})",
    )
    parser.add_argument("--certificate", metavar="FILE", help="also check this file from `infer --certificate`")
    arguments.add_timeout(parser)
    arguments.add_json(parser)


def check_command(args: argparse.Namespace) -> int:
    """Check a proof from `solve --proof` or `infer --proof`.

    The clauses are derived from the board again, and an independent checker verifies the proof against them. The exit
    status is 1 if the proof is false, damaged or for another board, and 3 if the checker could not finish.

    examples:
      sweeplab check board.mine proof
      sweeplab check board.mine proof --checker drat-trim
      sweeplab check game.mine proof --certificate placements.json
    """
    from pipeline.workflows.boards import check

    board = arguments.load_board(args)
    if os.path.isfile(args.folder):
        raise InputError(f"{args.folder} is a file; give the folder that holds {CNF_NAME} and {PROOF_NAME}")
    proved = check(board, args.folder, checker=args.checker, certificate=args.certificate)
    checker = args.checker or DEFAULT_CHECKER
    if args.json:
        fields = {"verified": True, "checker": checker, "answer": proved.answer, "uses_total": proved.uses_total}
        print(json.dumps({**fields, "safe": proved.safe.tolist(), "mines": proved.mines.tolist()}))
    else:
        _print_proved(proved, checker)
    return 0


def _print_proved(proved: Proved, checker: str) -> None:
    basis = f"{checker} accepts the proof, from the clues {'and the mine total' if proved.uses_total else 'alone'}"
    if proved.answer == "inconsistent":
        print(f"verified: the board is inconsistent ({basis})")
        return
    has_certain_cells = len(proved.safe) + len(proved.mines) > 0
    other = "other " if has_certain_cells else ""
    if has_certain_cells:
        print(f"verified: these cells are the same in every placement ({basis})")
        _print_cells("safe", proved.safe)
        _print_cells("mines", proved.mines)
    else:
        print("the proof claims no certain cell, so it shows nothing by itself")
    if proved.answer is None:
        print(f"not checked: that a placement exists and no {other}cell is certain; pass --certificate to check that")
    else:
        print(f"verified: there is a placement, and no {other}certain cell (by the certificate)")


def configure_render(parser: argparse.ArgumentParser) -> None:
    from pipeline.workflows.render import FORMATS

    arguments.add_board(parser)
    parser.add_argument("-o", "--output", metavar="FILE", default="-", help="the file to write (default: the terminal)")
    arguments.add_output_format(parser, dict.fromkeys(FORMATS.values()))
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--solution", action="store_true", help="show a placement")
    shown.add_argument("--infer", action="store_true", help="show the certain cells")
    shown.add_argument("--probabilities", action="store_true", help="show each cell's probability of a mine")
    shown.add_argument("--playable", action="store_true", help="make a page on which the reader plays, with help")
    parser.add_argument("--parts", action="store_true", help="colour and label the parts of a circuit's board")
    parser.add_argument(
        "--window", metavar="ROW,COL,ROWS,COLS", type=arguments.numbers(4), help="draw only these cells"
    )
    arguments.add_timeout(parser)


def render_command(args: argparse.Namespace) -> int:
    """Draw a board in the terminal, or as SVG, PNG or an interactive HTML page.

    examples:
      sweeplab render game.mine --probabilities
      sweeplab render mux.mine -o mux.svg --parts --solution
      sweeplab render huge.swb -o corner.png --window 0,0,60,90
      sweeplab render mux.mine -o mux.html
      sweeplab render game.mine -o game.html --playable
    """
    from pipeline.workflows.render import DrawOptions, NoCircuit, OverlayKind, draw, picture_format

    format = picture_format(args.output, args.to)
    board = arguments.load_board(args)
    check_output(args.output)  # before the work, which may be long
    circuit_file: CircuitFile | NoCircuit = NoCircuit("it was not asked for", "use --parts")
    if args.playable and args.parts:
        raise InputError("a playable page hides the circuit, so --playable cannot be combined with --parts")
    if args.parts or (format == "html" and not args.playable):
        circuit_file = arguments.load_circuit_file(board, args.board) or _explain_missing_circuit(args.board)
    if args.parts and isinstance(circuit_file, NoCircuit):
        raise InputError(f"--parts needs the file {args.board}{SUFFIX}, which `sweeplab reduce` writes")
    options = DrawOptions(
        format=format,
        title=Path(args.board).name,
        overlay_kind=next((flag for flag in get_args(OverlayKind) if getattr(args, flag)), None),
        window=args.window,
        columns=shutil.get_terminal_size((200, 50)).columns,
        colour=args.output == "-" and console.wants_colour(),
        timeout=args.timeout,
        playable=args.playable,
    )
    content = draw(board, circuit_file, options)
    with open_output(args.output) as stream:
        stream.write(content)
    return 0


def _explain_missing_circuit(path: str) -> NoCircuit:
    from pipeline.workflows.render import NoCircuit

    if not os.path.isfile(path):
        return NoCircuit("the board was not read from a file", "render the file that `sweeplab reduce` wrote")
    beside = path_beside(path)
    if beside.is_file():
        return NoCircuit(f"{beside.name} is unreadable or belongs to another board", "reduce the circuit again", True)
    return NoCircuit(f"there was no {beside.name} beside the board", "put that file back and render it again")


def _print_cells(label: str, cells: Ints) -> None:
    listed = " ".join(f"[{row}, {col}]" for row, col in cells[:_MAX_CELLS_LISTED].tolist())
    more = " ... (--json lists them all)" if len(cells) > _MAX_CELLS_LISTED else ""
    print(f"{label}: {len(cells):,}" + (f" at {listed}{more}" if listed else ""))


def print_board(board: Board, overlay: Overlay, key: str = "* mine, . safe, F flag, ? undecided") -> None:
    """Draw a board with marks on its covered cells, unless it is too large to read in a terminal."""
    if board.rows <= _MAX_ROWS and board.cols <= _MAX_COLUMNS:
        drawing = terminal.draw(Scene(board, window_of(board, None), overlay), _MAX_COLUMNS, console.wants_colour())
        print(f"\n{drawing}({key})")


# `--proof`, which `solve` and `infer` share.


def _add_proof(parser: argparse.ArgumentParser, subject: str) -> None:
    parser.add_argument("--proof", metavar="DIR", help=f"write a DRAT proof {subject} into this folder")


def _proof_request(args: argparse.Namespace) -> ProofRequest | None:
    """Return the request that `--proof` makes, if any. Its files are checked now, before the work."""
    from pipeline.solving.proofs.writer import ProofRequest

    if args.proof is None:
        return None
    request = ProofRequest.of(args.proof, args.presolve, args.timeout)
    for name in (CNF_NAME, PROOF_NAME):
        check_output(request.folder / name)
    return request


def _proof_status(outcome: ProofOutcome | None) -> int:
    """Return the exit status, which is that of a limit if a proof was wanted and none was written."""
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
    size = f"{counted(written.lemmas, 'lemma')} in {counted(written.proof_bytes, 'byte')}"
    command = _check_command_line(args) + (["--certificate", args.certificate] if has_certificate else [])
    return f"proof: {size}, from {basis}. To check it: {shlex.join(command)}"


def _check_command_line(args: argparse.Namespace) -> list[str]:
    """Return the `sweeplab check` command for this proof, with the options that say how to read the board."""
    command = ["sweeplab", "check", args.board, args.proof]
    for name in ("format", "click", "game", "labels", "mines"):
        if (value := getattr(args, name)) is not None:
            command += [f"--{name}", ",".join(map(str, value)) if name == "click" else str(value)]
    return [*command, "--ignore-total"] if args.ignore_total else command
