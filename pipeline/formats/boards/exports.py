"""Constraints for other solvers. Each export has exactly their solutions, and a board's includes its total."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from pipeline.base.dimacs import clause_lines
from pipeline.boards.board import Board
from pipeline.constraints.clues import extract
from pipeline.constraints.cnf import encode
from pipeline.constraints.linear import Constraints

_LINES_AT_ONCE = 10_000


class Model(NamedTuple):
    """`cells` has the [row, col] that each variable stands for, if they stand for cells."""

    system: Constraints
    title: str
    cells: list[list[int]] | None


class _Relation(NamedTuple):
    """The weighted sum is equal to `bound`, or at least that."""

    variables: Sequence[int]
    weights: Sequence[int]
    is_equation: bool
    bound: int

    @property
    def sign(self) -> str:
        return "=" if self.is_equation else ">="


def model_of(board: Board) -> Model:
    cells = np.argwhere(board.cells == Board.COVERED).tolist()
    return Model(extract(board).constraints(), f"Minesweeper board of {board.rows} x {board.cols}", cells)


def _encoded(lines: Iterable[str]) -> Iterator[bytes]:
    remaining = iter(lines)
    while chunk := list(islice(remaining, _LINES_AT_ONCE)):
        yield ("\n".join(chunk) + "\n").encode()


def _legend(model: Model, mark: str) -> Iterator[str]:
    key = "" if model.cells is None else "; 'cell V R C': variable V is a mine at [R, C]"
    yield f"{mark} {model.title}{key}"
    for variable, (row, col) in enumerate(model.cells or (), 1):
        yield f"{mark} cell {variable} {row} {col}"


def _relations(system: Constraints) -> list[_Relation]:
    """Readers reject empty models and empty rows, so those get a variable or a term that changes nothing."""
    relations = []
    for variables, weights, low, high in system.rows():
        if not variables:
            relations += [] if low <= 0 <= high else [_Relation([0], [1], True, 2)]
        elif low == high:
            relations.append(_Relation(variables, weights, True, low))
        else:
            if low > sum(weight for weight in weights if weight < 0):
                relations.append(_Relation(variables, weights, False, low))
            if high < sum(weight for weight in weights if weight > 0):
                relations.append(_Relation(variables, [-weight for weight in weights], False, -high))
    return relations if system.num_variables else [*relations, _Relation([0], [1], True, 0)]


def write_dimacs(model: Model) -> Iterator[bytes]:
    cnf = encode(model.system, "exact")
    yield from _encoded(_legend(model, "c"))
    yield f"p cnf {cnf.variables} {len(cnf)}\n".encode()
    for block in cnf.clauses:
        yield from clause_lines(block)


def write_opb(model: Model) -> Iterator[bytes]:
    relations = _relations(model.system)

    def line(one: _Relation) -> str:
        terms = "".join(f"{weight:+} x{v + 1} " for v, weight in zip(one.variables, one.weights, strict=True))
        return f"{terms}{one.sign} {one.bound} ;"

    yield f"* #variable= {max(1, model.system.num_variables)} #constraint= {len(relations)}\n".encode()
    yield from _encoded(_legend(model, "*"))
    yield from _encoded(map(line, relations))


def _names(model: Model) -> tuple[list[str], str]:
    """Of the variables, with a line that explains them."""
    if model.cells is None:
        return [f"x{v + 1}" for v in range(max(1, model.system.num_variables))], model.title
    return [f"m_{row}_{col}" for row, col in model.cells] or ["unused"], "Minesweeper board; m_R_C is a mine at [R, C]"


def write_lp(model: Model) -> Iterator[bytes]:
    names, comment = _names(model)

    def summed(variables: Iterable[int], weights: Iterable[int]) -> str:  # readers limit the length of a line
        terms = [
            f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight)} '}{names[v]}"
            for v, weight in zip(variables, weights, strict=True)
        ]
        return "\n   ".join(" ".join(terms[start : start + 8]) for start in range(0, len(terms), 8)).removeprefix("+ ")

    yield f"\\ {comment}\nMinimize\n".encode()
    yield f" nothing: {summed(range(len(names)), [0] * len(names))}\nSubject To\n".encode()
    relations = enumerate(_relations(model.system))
    yield from _encoded(f" c{i}: {summed(one.variables, one.weights)} {one.sign} {one.bound}" for i, one in relations)
    yield from _encoded(["Binary", *(f" {name}" for name in names), "End"])


def write_mps(model: Model) -> Iterator[bytes]:
    (names, comment), relations = _names(model), _relations(model.system)
    entries_of: list[list[tuple[int, int]]] = [[] for _ in names]
    for row, one in enumerate(relations):
        for variable, weight in zip(one.variables, one.weights, strict=True):
            entries_of[variable].append((row, weight))

    def lines() -> Iterator[str]:
        yield from (f"* {comment}", "NAME board", "ROWS", " N nothing")
        yield from (f" {'E' if one.is_equation else 'G'} c{row}" for row, one in enumerate(relations))
        yield from ("COLUMNS", " start 'MARKER' 'INTORG'")
        for name, entries in zip(names, entries_of, strict=True):
            yield from (f" {name} c{row} {weight}" for row, weight in entries) if entries else [f" {name} nothing 0"]
        yield from (" end 'MARKER' 'INTEND'", "RHS")
        yield from (f" need c{row} {one.bound}" for row, one in enumerate(relations))
        yield "BOUNDS"
        yield from (f" UP bound {name} 1" for name in names)
        yield "ENDATA"

    return _encoded(lines())


MODEL_WRITERS: dict[str, Callable[[Model], Iterator[bytes]]] = {
    "dimacs": write_dimacs,
    "opb": write_opb,
    "lp": write_lp,
    "mps": write_mps,
}


def for_boards(write: Callable[[Model], Iterator[bytes]]) -> Callable[[Board], Iterator[bytes]]:
    return lambda board: write(model_of(board))
