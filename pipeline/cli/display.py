"""Results as text for people."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.model.arrays import Bools, Ints
from pipeline.model.board import Board

_MAX_SHOWN = 60, 120


def _fits(board: Board, cell_width: int) -> bool:
    return type(board) is Board and board.rows <= _MAX_SHOWN[0] and cell_width * board.cols <= _MAX_SHOWN[1]


def print_cells(label: str, cells: Ints) -> None:
    listed = " ".join(f"[{row}, {col}]" for row, col in cells[:8].tolist())
    more = " ... (--json lists them all)" if len(cells) > 8 else ""
    print(f"{label}: {len(cells):,}" + (f" at {listed}{more}" if listed else ""))


def print_inputs(inputs: Mapping[str, bool]) -> None:
    """Inputs named like a[0], a[1], ... are shown as one number, with a[0] as its lowest bit."""
    values: dict[str, int] = {}
    for name, value in inputs.items():
        bit = re.fullmatch(r"(.+)\[([0-9]{1,3})\]", name)
        word, place = (bit[1], int(bit[2])) if bit and bit[1] not in inputs else (name, 0)
        values[word] = values.get(word, 0) | value << place
    print("inputs:", *(f"{name}={value}" for name, value in values.items()))


def print_grid(board: Board, marks: Mapping[str, Bools], key: str) -> None:
    """The board with marks on its covered cells, if it is small enough to take in."""
    if not _fits(board, 1):
        return
    symbols = np.array([*"012345678F?"])[board.cells]
    for symbol, cells in marks.items():
        symbols[cells & (board.cells == Board.COVERED)] = symbol
    print("", *map("".join, symbols.tolist()), f"({key})", sep="\n")


def print_verdict(summary: Mapping[str, Any], report: Path, as_json: bool) -> int:
    """Returns the exit status."""
    if as_json:
        print(json.dumps(summary))
        return int(summary["verdict"] != "pass")
    ended = ", ".join(f"{count:,} {name}" for name, count in summary["terminations"].items() if count)
    unbuilt = f" ({summary['unbuilt_instances']:,} not built)" if summary["unbuilt_instances"] else ""
    print(f"{summary['instances']:,} instances{unbuilt}, {summary['trials']:,} trials" + (ended and f": {ended}"))
    for check in summary["checks"]:
        if check["checked"]:
            passed = check["checked"] - check["failed"]
            print(f"  {'FAIL' if check['failed'] else 'ok':5}{check['name']}: {passed:,} of {check['checked']:,}")
        for failure in [failure for failure in summary["failures"] if failure["check"] == check["name"]][:3]:
            detail = (failure["detail"] or "?").splitlines()[0][:300]
            what = f"trial {failure['trial_id']}" if failure["trial_id"] else f"instance {failure['instance_id']}"
            print(f"         {what + ': ' if failure['instance_id'] else ''}{detail}")
    for one in summary["reproductions"]:
        print(f"{one['file']} ({one['size']}; {one['state']}) fails with: {one['command']}")
    page = "report.html" if "report.html" in summary["files"] else "summary.json"
    print(f"{summary['verdict'].upper()}: see {report / page}")
    return int(summary["verdict"] != "pass")


def print_chances(board: Board, probabilities: Ints) -> None:
    undecided = np.where((probabilities > 0) & (probabilities < 1), probabilities, np.inf)
    if np.isfinite(least := undecided.min()):
        print(f"best guess: {np.argwhere(undecided == least)[0].tolist()}, a mine with probability {least:.6g}")
    if not _fits(board, 4):
        return
    print()
    for cells, chances in zip(board.cells.tolist(), probabilities.tolist(), strict=True):
        print("".join(_chance(cell, chance).rjust(4) for cell, chance in zip(cells, chances, strict=True)))
    print("(* mine, . safe, F flag; --json has all the digits)")


def _chance(cell: int, chance: float) -> str:
    if cell != Board.COVERED:
        return "F" if cell == Board.FLAG else str(cell)
    return {0.0: ".", 1.0: "*"}.get(chance) or f"{min(99, max(1, round(100 * chance)))}%"
