"""Rows as clauses, with no new variables. A literal that stands in a row twice stands in a clause once.

>>> clauses_of(PatternRow((2, 2, 4), low=1, high=2))  # x1 + x1 + x2 is 1 or 2
[(3, 5), (2, 4)]
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate, combinations, groupby
from math import comb

import numpy as np

from pipeline.core.arrays import Ints, distinct_columns, groups
from pipeline.core.logic import literal_of, negation, sign_of, variable_of
from pipeline.solving.presolve.patterns import PatternRow
from pipeline.solving.presolve.rows import Rows
from pipeline.solving.proving.cases import Clause


def _lengths(row: PatternRow) -> tuple[int, int]:
    """So many of its literals are never all true, and so many never all false."""
    return max(row.high + 1, 0), max(len(row.literals) - row.low + 1, 0)


def most_clauses(row: PatternRow) -> int:
    return sum(comb(len(row.literals), length) for length in _lengths(row))


def clauses_of(row: PatternRow) -> list[Clause]:
    """The row must not hold a literal beside its negation."""
    too_many, too_few = _lengths(row)
    chosen = [*combinations(map(negation, row.literals), too_many), *combinations(row.literals, too_few)]
    if len(set(row.literals)) == len(row.literals):
        return chosen
    return list(dict.fromkeys(tuple(dict.fromkeys(clause)) for clause in chosen))


def row_clauses(rows: Rows, names: Ints) -> Iterator[Ints]:
    """Of normalised rows, in DIMACS, where variable v is called `names[v]`."""
    if not len(rows):
        return
    is_new = np.ones(rows.literals.shape, np.int8)
    is_new[1:] = rows.literals[1:] != rows.literals[:-1]
    shapes, shape_of_row = distinct_columns(np.vstack([rows.size, rows.low, rows.high, is_new]))
    for shape, chosen in groups(shape_of_row):
        size, low, high, *begins = shapes[:, shape].tolist()
        local = PatternRow(tuple(map(literal_of, accumulate(begins[:size]))), low, high)
        firsts = rows.literals[np.flatnonzero(begins[:size])[:, None], chosen]
        yield from stamped(clauses_of(local), in_dimacs(firsts, names))


def in_dimacs(literals: Ints, names: Ints) -> Ints:
    return names.take(variable_of(literals)) * sign_of(literals)


def stamped(clauses: Iterable[Clause], cells: Ints) -> Iterator[Ints]:
    """The clauses for every copy j, in which the local variable v is the DIMACS literal `cells[v - 1, j]`.

    Their order is kept: all copies of one clause come before any copy of the next.
    """
    for length, run in groupby(clauses, key=len):
        local = np.array(list(run), np.int32)
        real = cells[variable_of(local) - 1] * sign_of(local)[..., None]  # by clause, place and copy
        yield real.transpose(0, 2, 1).reshape(len(local) * cells.shape[1], length)
