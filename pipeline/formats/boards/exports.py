"""Export constraints for other solvers, as DIMACS, OPB, LP or free-format MPS.

Each export has exactly the solutions of the constraints. A board's constraints include its mine total. The auxiliary
variables of a DIMACS file are determined by the others, so they do not change the count.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pipeline.core.errors import LimitError
from pipeline.model.board import Board
from pipeline.model.cnf import dimacs_text, encode, encode_lines, opb_text, to_relations
from pipeline.model.constraints import Constraints, extract_clues

# Lower bounds on the memory that an export takes for a covered cell, and for one that adders sum to a total.
_BYTES_PER_CELL = 120
_BYTES_PER_ADDED_CELL = 1500


class Model(NamedTuple):
    """Constraints to export. If the variables stand for cells, `cells` has the [row, col] of each."""

    system: Constraints
    title: str
    cells: list[list[int]] | None


def board_model(board: Board) -> Model:
    cells = np.argwhere(board.cells == Board.COVERED).tolist()
    return Model(extract_clues(board).constraints(), f"Minesweeper board of {board.rows} x {board.cols}", cells)


def _legend(model: Model) -> Iterator[str]:
    """Yield the comment lines that map variables to cells."""
    key = "" if model.cells is None else "; 'cell V R C': variable V is a mine at [R, C]"
    yield f"{model.title}{key}"
    for variable, (row, col) in enumerate(model.cells or (), 1):
        yield f"cell {variable} {row} {col}"


def _write_dimacs(model: Model) -> Iterator[bytes]:
    yield from dimacs_text(encode(model.system, "exact"), _legend(model))


def _write_opb(model: Model) -> Iterator[bytes]:
    yield from opb_text(model.system.num_variables, to_relations(model.system), _legend(model))


def _variable_names(model: Model) -> tuple[list[str], str]:
    """Return the names of the variables, and a comment that explains them."""
    if model.cells is None:
        return [f"x{v + 1}" for v in range(max(1, model.system.num_variables))], model.title
    return [f"m_{row}_{col}" for row, col in model.cells] or ["unused"], "Minesweeper board; m_R_C is a mine at [R, C]"


def _write_lp(model: Model) -> Iterator[bytes]:
    names, comment = _variable_names(model)

    def linear_sum(variables: Iterable[int], weights: Iterable[int]) -> str:  # readers limit the length of a line
        terms = [
            f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight)} '}{names[v]}"
            for v, weight in zip(variables, weights, strict=True)
        ]
        return "\n   ".join(" ".join(terms[start : start + 8]) for start in range(0, len(terms), 8)).removeprefix("+ ")

    yield f"\\ {comment}\nMinimize\n".encode()
    yield f" nothing: {linear_sum(range(len(names)), [0] * len(names))}\nSubject To\n".encode()
    relations = enumerate(to_relations(model.system))
    yield from encode_lines(
        f" c{i}: {linear_sum(relation.variables, relation.weights)} {relation.sign} {relation.bound}"
        for i, relation in relations
    )
    yield from encode_lines(["Binary", *(f" {name}" for name in names), "End"])


def _write_mps(model: Model) -> Iterator[bytes]:
    (names, comment), relations = _variable_names(model), to_relations(model.system)
    entries_of: list[list[tuple[int, int]]] = [[] for _ in names]
    for row, relation in enumerate(relations):
        for variable, weight in zip(relation.variables, relation.weights, strict=True):
            entries_of[variable].append((row, weight))

    def lines() -> Iterator[str]:
        yield from (f"* {comment}", "NAME board", "ROWS", " N nothing")
        yield from (f" {'E' if relation.is_equation else 'G'} c{row}" for row, relation in enumerate(relations))
        yield from ("COLUMNS", " start 'MARKER' 'INTORG'")
        for name, entries in zip(names, entries_of, strict=True):
            yield from (f" {name} c{row} {weight}" for row, weight in entries) if entries else [f" {name} nothing 0"]
        yield from (" end 'MARKER' 'INTEND'", "RHS")
        yield from (f" need c{row} {relation.bound}" for row, relation in enumerate(relations))
        yield "BOUNDS"
        yield from (f" UP bound {name} 1" for name in names)
        yield "ENDATA"

    return encode_lines(lines())


MODEL_WRITERS: dict[str, Callable[[Model], Iterator[bytes]]] = {
    "dimacs": _write_dimacs,
    "opb": _write_opb,
    "lp": _write_lp,
    "mps": _write_mps,
}


def write_board(board: Board, format: str) -> Iterator[bytes]:
    """Export a board. Raise `LimitError` at once if that is certain to need more memory than the machine has."""
    import psutil

    has_adders = format == "dimacs" and board.mines is not None
    needed = board.num_unrevealed * (_BYTES_PER_ADDED_CELL if has_adders else _BYTES_PER_CELL)
    if needed > (memory := psutil.virtual_memory().total):
        raise LimitError(
            f"writing {board.num_unrevealed:,} covered cells as {format} takes over {needed / 1e9:,.1f} GB of memory,"
            f" and this machine has {memory / 1e9:,.1f} GB"
        )
    return MODEL_WRITERS[format](board_model(board))
