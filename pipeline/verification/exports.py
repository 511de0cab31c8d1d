"""Checks one row of an exported benchmark set's manifest against what the set's README promises.

The board, DIMACS and OPB files are parsed here, by code that shares nothing with their writers, and CP-SAT lists the
solutions of each. A list stops at `MAX_LISTED`, so larger counts are compared only as "at least that many".
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from pipeline.core.errors import Answer, VerificationError
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.tiling import HyperbolicBoard
from pipeline.verification.methods import Goal, Rule, RuleSet, ortools_count_up_to, rules_of_board, rules_of_goal

MAX_LISTED = 200


def check_manifest_row(line: Mapping[str, str], folder: Path, board: Board, goal: Goal | None) -> int:
    """Check the row's columns and files, and return the number of the board's solutions, up to `MAX_LISTED`.

    `board` and `goal` are the row's board and circuit files as sweeplab's own readers read them.
    """
    if not isinstance(board, HyperbolicBoard):
        _require("the board as sweeplab reads it", board, _parse_mine((folder / line["board"]).read_text()))
    digest = hashlib.sha256(f"{board.rows}x{board.cols}".encode() + board.cells.tobytes()).hexdigest()
    _require("board_sha256", line["board_sha256"], digest)
    _require("the column mines", line["mines"], "" if board.mines is None else str(board.mines))

    solutions = ortools_count_up_to(rules_of_board(board), MAX_LISTED)
    _require("the column expected", line["expected"], Answer.of(solutions > 0))
    if line["count"]:
        _require("the column count", min(int(line["count"]), MAX_LISTED), solutions)
    for kind in ("raw", "presolved"):
        _require(f"the count of the {kind} file", _count_file(folder / line[kind]), solutions)
    if goal is not None:
        inputs = ortools_count_up_to(rules_of_goal(goal), MAX_LISTED)
        _require("the count of the source file", _count_file(folder / line["source"]), inputs)
        _require("the circuit's answer", Answer.of(inputs > 0), Answer.of(solutions > 0))
        if line["parsimonious"] == "1":
            _require("the count of a parsimonious board", solutions, inputs)
    return solutions


def _require(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise VerificationError(f"{what} is {found}, and should be {expected}")


def _parse_mine(text: str) -> Board:
    header, *rows = text.split()
    width, height, *total = map(int, header.split("x"))
    _require("the header's size", (width, height), (len(rows[0]), len(rows)))
    values = {"H": COVERED, "F": FLAG} | {str(clue): clue for clue in range(9)}
    return Board([[values[cell] for cell in row] for row in rows], *total)


def _count_file(path: Path) -> int:
    parse = _parse_opb if path.suffix == ".opb" else _parse_dimacs
    return ortools_count_up_to(parse(path.read_text().splitlines()), MAX_LISTED)


def _parse_dimacs(lines: list[str]) -> RuleSet:
    (_, _, variables, count), *clauses = (line.split() for line in lines if not line.startswith("c"))
    _require("the header's number of clauses", int(count), len(clauses))
    return RuleSet(int(variables), [Rule([*map(int, literals)], 1, len(literals)) for *literals, _ in clauses])


def _parse_opb(lines: list[str]) -> RuleSet:
    """Parse OPB. A term w x becomes w copies of x, or -w copies of NOT x with the bound raised by as many.

    >>> _parse_opb(["* #variable= 2 #constraint= 1", "+2 x1 -1 x2 >= 1 ;"])
    RuleSet(variables=2, rules=[Rule(literals=[1, 1, -2], least=2, most=3)])
    """
    _, _, variables, _, count, *_ = lines[0].split()
    rules = []
    for *terms, relation, bound, _ in (line.split() for line in lines if not line.startswith("*")):
        literals: list[int] = []
        for weight, name in zip(map(int, terms[::2]), terms[1::2], strict=True):
            literals += [int(name[1:]) if weight > 0 else -int(name[1:])] * abs(weight)
        least = int(bound) + sum(literal < 0 for literal in literals)
        rules.append(Rule(literals, least, {"=": least, ">=": len(literals)}[relation]))
    _require("the header's number of constraints", int(count), len(rules))
    return RuleSet(int(variables), rules)
