"""Check a proof from `solve --proof` or `infer --proof`.

The clauses are derived from the board again, and somebody else's DRAT checker judges the proof against them.
The exit status is 0 if it is accepted, 1 if it is false, damaged or for another board, and 3 if the checker
could not finish.
"""

import argparse
import json

from pipeline.cli import arguments, display
from pipeline.verification.proofs import DEFAULT_CHECKER
from pipeline.workflows.boards import Proved, check

EXAMPLES = [
    "sweeplab check board.mine proof",
    "sweeplab check board.mine proof --checker drat-trim",
    "sweeplab check game.mine proof --certificate placements.json",
]


def configure(parser: argparse.ArgumentParser) -> None:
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


def run(args: argparse.Namespace) -> int:
    board = arguments.board_from(args)
    proved = check(board, args.folder, checker=args.checker, certificate=args.certificate)
    checker = args.checker or DEFAULT_CHECKER
    if args.json:
        facts = {"verified": True, "checker": checker, "answer": proved.answer, "uses_total": proved.uses_total}
        print(json.dumps({**facts, "safe": proved.safe.tolist(), "mines": proved.mines.tolist()}))
    else:
        _show(proved, checker)
    return 0


def _show(proved: Proved, checker: str) -> None:
    basis = f"{checker} accepts the proof, from the clues {'and the mine total' if proved.uses_total else 'alone'}"
    if proved.answer == "inconsistent":
        print(f"verified: the board is inconsistent ({basis})")
        return
    print(f"verified: these cells are the same in every placement ({basis})")
    display.print_cells("safe", proved.safe)
    display.print_cells("mines", proved.mines)
    if proved.answer is None:
        print("not checked: that there is a placement, and no other certain cell; --certificate does that")
    else:
        print("verified: there is a placement, and no other certain cell (by the certificate)")
