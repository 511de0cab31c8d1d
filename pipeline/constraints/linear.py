"""Linear constraints over 0/1 variables: all that a backend ever sees."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from pipeline.base.arrays import Bools, Ints, ranges
from pipeline.base.literals import FALSE, TRUE, column_of, sign_of

LinearRow = tuple[Sequence[int], Sequence[int], int, int]  # variables, weights, low, high


@dataclass(frozen=True, eq=False)
class Constraints:
    """Rows of the form low <= sum of weight * variable <= high, over variables that are 0 or 1.

    Row i has the terms `starts[i]:starts[i + 1]` of `variables` and `weights`, as in a CSR matrix.
    Variables are numbered from 0, and none stands twice in a row.
    """

    num_variables: int
    starts: Ints
    variables: Ints
    weights: Ints
    low: Ints
    high: Ints

    def __len__(self) -> int:
        return len(self.low)

    def rows(self) -> Iterator[LinearRow]:
        """Each row as `(variables, weights, low, high)`, in plain Python integers."""
        variables, weights = self.variables.tolist(), self.weights.tolist()
        spans = pairwise(self.starts.tolist())
        for (start, stop), low, high in zip(spans, self.low.tolist(), self.high.tolist(), strict=True):
            yield variables[start:stop], weights[start:stop], low, high


def from_rows(num_variables: int, rows: Iterable[LinearRow]) -> Constraints:
    columns: tuple[list[int], ...] = [0], [], [], [], []
    starts, variables, weights, lows, highs = columns
    for row_variables, row_weights, low, high in rows:
        variables.extend(row_variables)
        weights.extend(row_weights)
        lows.append(low)
        highs.append(high)
        starts.append(len(variables))
    return Constraints(num_variables, *(np.array(column, np.int64) for column in columns))


def from_clauses(num_variables: int, clauses: Iterable[Iterable[int]]) -> Constraints:
    """A row for each clause of literals that can be false. Variable v of the clauses is column v - 1.

    >>> list(from_clauses(2, [[2, 5]]).rows())  # x1 OR NOT x2
    [([0, 1], [1, -1], 0, 1)]
    """

    def rows() -> Iterator[LinearRow]:
        for clause in clauses:
            literals = dict.fromkeys(clause)
            literals.pop(FALSE, None)
            columns = list(map(column_of, literals))
            has_opposites = len(set(columns)) < len(columns)
            if has_opposites or TRUE in literals:
                continue
            # NOT x is 1 - x, and each such 1 moves into the bounds.
            weights = list(map(sign_of, literals))
            negations = weights.count(-1)
            yield columns, weights, 1 - negations, len(columns) - negations

    return from_rows(num_variables, rows())


def joined(first: Constraints, second: Constraints) -> Constraints:
    """The rows of both, over the same variables."""
    return Constraints(
        max(first.num_variables, second.num_variables),
        np.concatenate([first.starts, second.starts[1:] + first.starts[-1]]),
        np.concatenate([first.variables, second.variables]),
        np.concatenate([first.weights, second.weights]),
        np.concatenate([first.low, second.low]),
        np.concatenate([first.high, second.high]),
    )


def restricted(system: Constraints, rows: Ints, variables: Ints) -> Constraints:
    """The chosen rows over the chosen variables, renumbered. `variables` is sorted and covers the rows."""
    lengths = system.starts[rows + 1] - system.starts[rows]
    terms = ranges(system.starts[rows], lengths)
    return Constraints(
        len(variables),
        np.concatenate([[0], np.cumsum(lengths)]),
        np.searchsorted(variables, system.variables[terms]),
        system.weights[terms],
        system.low[rows],
        system.high[rows],
    )


def shuffled(system: Constraints, seed: int) -> tuple[Constraints, Ints]:
    """The same problem with its rows and variables in a seeded order, and each variable's new number."""
    random = np.random.default_rng(seed)
    new_numbers = random.permutation(system.num_variables)
    reordered = restricted(system, random.permutation(len(system)), np.arange(system.num_variables))
    return replace(reordered, variables=new_numbers[reordered.variables]), new_numbers


def row_sums(system: Constraints, terms: Ints) -> Ints:
    """For each row, the sum of its entries in `terms`."""
    running = np.zeros(len(terms) + 1, np.int64)
    np.cumsum(terms, out=running[1:])
    return running[system.starts[1:]] - running[system.starts[:-1]]


def satisfied(system: Constraints, values: Bools) -> bool:
    sums = row_sums(system, system.weights * values[system.variables])
    return bool(((system.low <= sums) & (sums <= system.high)).all())


def row_of_terms(system: Constraints) -> Ints:
    return np.repeat(np.arange(len(system)), np.diff(system.starts))
