"""Sorts sums of rows into patterns. A single row whose opposite literals cancel counts as a sum too.

All that matters of a variable is its *role*: how often it stands in each row of the sum, as it first appears and
negated. Two sums with the same roles and bounds are copies of one pattern.

x1 + x2 + x3 = 2 and NOT x1 + NOT x2 = 1 add up to x3 = 1:

>>> one = np.ones(1, np.int8)
>>> terms = Rows(np.array([[2, 4, 6]]).T, 3 * one, 2 * one, 2 * one), Rows(np.array([[3, 5]]).T, 2 * one, one, one)
>>> ((rows, literals),) = patterns_of(terms)
>>> literals.T.tolist(), sum_of(rows)  # the local x1 is x3
([[6, 2, 4]], PatternRow(literals=(2,), low=1, high=1))
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from pipeline.core.arrays import Bools, Ints, distinct_columns, groups, low_bits
from pipeline.core.logic import FALSE, TRUE, is_negated, literal_of, negation, variable_of
from pipeline.solving.presolve.patterns import PatternRow
from pipeline.solving.presolve.rows import Rows, count_by_row

# A role has two fields for each row of the sum: the places of the variable's first literal, and of its negation.
_COUNT_BITS = 6


def have_opposites(literals: Ints) -> Bools:
    """For each row, whether it holds some variable both negated and not."""
    found = np.zeros(literals.shape[1], bool)
    for first, second in combinations(literals, 2):
        found |= (first == negation(second)) & (first > TRUE)
    return found


def patterns_of(terms: Sequence[Rows]) -> Iterator[tuple[tuple[PatternRow, ...], Ints]]:
    """Sum j is that of row j of all the `terms`, which may hold constants.

    Gives the rows of each pattern, and `literals`: in its copy j, the local variable v is `literals[v - 1, j]`.
    """
    if not len(terms[0]):
        return
    literals = np.vstack([np.where(term.literals == TRUE, FALSE, term.literals) for term in terms])
    bounds = [bound - count_by_row(term.literals == TRUE) for term in terms for bound in (term.low, term.high)]
    roles = _roles(literals, [number for number, term in enumerate(terms) for _ in term.literals])
    order = np.argsort(roles, axis=0, kind="stable")
    roles, literals = np.take_along_axis(roles, order, 0), np.take_along_axis(literals, order, 0)
    shapes, shape_of_sum = distinct_columns(np.vstack([roles, *bounds]))
    for shape, chosen in groups(shape_of_sum):
        (present,) = shapes[: len(roles), shape].nonzero()
        rows = _decoded(shapes[present, shape].tolist(), shapes[len(roles) :, shape].tolist())
        yield rows, literals[present[:, None], chosen]


def _roles(literals: Ints, term_of_place: list[int]) -> Ints:
    """Each variable's role, at the place where it first stands. All other places have 0."""
    variables = variable_of(literals)
    roles = np.zeros(literals.shape, np.int32)
    is_taken = literals == FALSE
    for first in range(len(literals)):
        is_first = ~is_taken[first]
        for place in range(first, len(literals)):
            is_same = is_first & (variables[place] == variables[first])
            field = 2 * term_of_place[place] + is_negated(literals[place] ^ literals[first])
            roles[first] += is_same << field * _COUNT_BITS
            is_taken[place] |= is_same
    return roles


def _decoded(roles: list[int], bounds: list[int]) -> tuple[PatternRow, ...]:
    rows = []
    for term, (low, high) in enumerate(zip(bounds[::2], bounds[1::2], strict=True)):
        literals: list[int] = []
        for variable, role in enumerate(roles, 1):
            for sign in (0, 1):
                places = role >> (2 * term + sign) * _COUNT_BITS & low_bits(_COUNT_BITS)
                literals += [literal_of(variable, sign)] * places
        rows.append(PatternRow(tuple(literals), low, high))
    return tuple(rows)


def sum_of(rows: Sequence[PatternRow]) -> PatternRow:
    """A literal and its negation count for one together, whatever their value."""
    places = Counter(literal for row in rows for literal in row.literals)
    left = places - Counter({negation(literal): count for literal, count in places.items()})
    pairs = (places.total() - left.total()) // 2
    low, high = sum(row.low for row in rows) - pairs, sum(row.high for row in rows) - pairs
    return PatternRow(tuple(sorted(left.elements())), low, high)
