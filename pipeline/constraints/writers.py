"""Constraints in the two formats of the solver competitions: DIMACS CNF and OPB."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pipeline.base.dimacs import clause_lines
from pipeline.constraints.cnf import Cnf
from pipeline.constraints.linear import Constraints

_LINES_AT_ONCE = 10_000


class Relation(NamedTuple):
    """The weighted sum is equal to `bound`, or at least that."""

    variables: Sequence[int]
    weights: Sequence[int]
    is_equation: bool
    bound: int

    @property
    def sign(self) -> str:
        return "=" if self.is_equation else ">="


def encoded_lines(lines: Iterable[str]) -> Iterator[bytes]:
    remaining = iter(lines)
    while chunk := list(islice(remaining, _LINES_AT_ONCE)):
        yield ("\n".join(chunk) + "\n").encode()


def relations_of(system: Constraints) -> list[Relation]:
    """Readers reject empty models and empty rows, so those get a variable or a term that changes nothing."""
    relations = []
    for variables, weights, low, high in system.rows():
        if not variables:
            relations += [] if low <= 0 <= high else [Relation([0], [1], True, 2)]
        elif low == high:
            relations.append(Relation(variables, weights, True, low))
        else:
            if low > sum(weight for weight in weights if weight < 0):
                relations.append(Relation(variables, weights, False, low))
            if high < sum(weight for weight in weights if weight > 0):
                relations.append(Relation(variables, [-weight for weight in weights], False, -high))
    return relations if system.num_variables else [*relations, Relation([0], [1], True, 0)]


def dimacs_text(cnf: Cnf, comments: Iterable[str] = ()) -> Iterator[bytes]:
    yield from encoded_lines(f"c {comment}" for comment in comments)
    yield f"p cnf {cnf.variables} {len(cnf)}\n".encode()
    for block in cnf.clauses:
        yield from clause_lines(block)


def opb_text(
    variables: int, relations: Sequence[Relation], comments: Iterable[str] = (), short_header: bool = False
) -> Iterator[bytes]:
    """With the header of the 2024 competition, or the `short_header` of the earlier ones.

    `intsize` is the number of bits in the largest sum of the absolute values of a row's weights and bound.
    """

    def line(one: Relation) -> str:
        terms = "".join(f"{weight:+} x{v + 1} " for v, weight in zip(one.variables, one.weights, strict=True))
        return f"{terms}{one.sign} {one.bound} ;"

    header = f"* #variable= {max(1, variables)} #constraint= {len(relations)}"
    if not short_header:
        largest = max((sum(map(abs, one.weights)) + abs(one.bound) for one in relations), default=1)
        header += f" #equal= {sum(one.is_equation for one in relations)} intsize= {largest.bit_length()}"
    yield f"{header}\n".encode()
    yield from encoded_lines(f"* {comment}" for comment in comments)
    yield from encoded_lines(map(line, relations))
