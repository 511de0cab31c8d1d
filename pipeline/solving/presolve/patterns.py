"""What a small cluster of rows implies, worked out on its truth table.

Nothing here knows any tile. A board of a million crossings just happens to hold few distinct patterns.

Invariant: a variable is removed only if it is private and the kept ones determine it. So each assignment of the kept
variables that the new clauses allow stands for exactly one solution of the rows.

From x1 + x2 + x3 = 1 and x2 + x3 + x4 = 1 it follows that x4 is x1. If x3 is private it can go too, and its weight
of 1 in the mine total becomes 1 - x1 - x2:

>>> rows = PatternRow((2, 4, 6), 1, 1), PatternRow((4, 6, 8), 1, 1)
>>> equal, removal = analyse(Pattern(rows, private=(None, None, 1, None)))
>>> equal.T.tolist(), removal.removed, removal.kept, removal.weight
([[8, 2]], [3], [1, 2], Affine(constant=1, coefficients=[-1, -1]))
>>> removal.clauses.T.tolist()  # NOT x1 OR NOT x2
[[3, 5]]
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pipeline.core import logic
from pipeline.core.arrays import Bools, Ints
from pipeline.core.logic import FALSE, TRUE, SumOfProducts, TruthTable, literal_of, negated_if
from pipeline.solving.presolve.affine import Affine, affine_fit

MAX_VARIABLES = 16
_MAX_KEPT = 8
_MAX_EXTRA_CLAUSES = 1  # beyond the number of rows that they replace
_CACHED_PATTERNS = 1 << 14


class PatternRow(NamedTuple):
    literals: tuple[int, ...]
    low: int
    high: int


class Pattern(NamedTuple):
    """Rows over the local variables 1, 2, ...

    `private[v - 1]` is the weight of variable v in the mine total, or None if other rows use it too.
    """

    rows: tuple[PatternRow, ...]
    private: tuple[int | None, ...]


class Removal(NamedTuple):
    """The `removed` variables are functions of the `kept` ones: `tables[i, m]` for the assignment m.

    `clauses` (one per column, padded with `FALSE`) replace the rows. The removed variables have the `weights` in
    the mine total, and `weight` is what they add to it together, as a function of the kept ones.
    """

    removed: list[int]
    kept: list[int]
    tables: Bools
    clauses: Ints
    weights: Ints
    weight: Affine


class Finding(NamedTuple):
    """Each column of `equal` is a pair of local literals. (`FALSE`, `TRUE`) says that the cluster has no solution."""

    equal: Ints
    removal: Removal | None


class Library:
    """Analyses at most `allowance` distinct patterns, so that an irregular board cannot take for ever."""

    def __init__(self, allowance: int) -> None:
        self._allowance = allowance
        self._seen: set[Pattern] = set()

    @property
    def is_full(self) -> bool:
        return len(self._seen) >= self._allowance

    def finding(self, pattern: Pattern) -> Finding | None:
        if self.is_full and pattern not in self._seen:
            return None
        self._seen.add(pattern)
        return analyse(pattern)


@lru_cache(maxsize=_CACHED_PATTERNS)
def analyse(pattern: Pattern) -> Finding:
    count = len(pattern.private)
    tables = logic.literal_tables(count)
    solutions = _solutions(pattern.rows, tables)
    if not solutions:
        return Finding(np.array([[FALSE], [TRUE]], np.int32), None)
    shared = [variable for variable, weight in enumerate(pattern.private, 1) if weight is None]
    private = [variable for variable, weight in enumerate(pattern.private, 1) if weight is not None]
    # With the shared variables first, none of them has a private twin, which might be removed.
    twins = _twins([*shared, *private], solutions, tables)

    # Variables with a twin are sure to be determined, so they go first.
    candidates = [*sorted(twins), *(variable for variable in reversed(private) if variable not in twins)]
    kept = _undetermined(candidates, solutions, count)
    removed = [variable for variable in private if variable not in kept]
    kept += [variable for variable in shared if variable not in twins]
    removal = _removal(pattern, solutions, removed, kept) if removed and len(kept) <= _MAX_KEPT else None
    if removal is not None:
        twins = {variable: twin for variable, twin in twins.items() if variable in shared}
    return Finding(np.array([list(map(literal_of, twins)), list(twins.values())], np.int32), removal)


def _solutions(rows: Iterable[PatternRow], tables: Sequence[TruthTable]) -> TruthTable:
    solutions = tables[TRUE]
    for literals, low, high in rows:
        most = high + 1 if high < len(literals) else low  # the greatest count that matters
        at_least = [solutions] + [0] * most  # for each k, where k or more of the row's literals so far are true
        for seen, literal in enumerate(literals, 1):
            to_come, where_true = len(literals) - seen, tables[literal]
            for count in range(min(seen, most), max(low - to_come, 1) - 1, -1):
                at_least[count] |= at_least[count - 1] & where_true
        solutions = at_least[low] ^ at_least[most] if most > high else at_least[low]
    return solutions


def _twins(variables: list[int], solutions: TruthTable, tables: Sequence[TruthTable]) -> dict[int, int]:
    """The variables that equal a constant or a literal of an earlier one in every solution, each with that literal.

    Of the two literals of a variable, it is enough to compare the one that is false in the last solution.
    """
    last = solutions.bit_length() - 1
    earliest = {0: FALSE}  # a literal, by the solutions in which it is true
    twins = {}
    for variable in variables:
        sign = last >> (variable - 1) & 1
        literal = literal_of(variable, sign)
        twin = earliest.setdefault(solutions & tables[literal], literal)
        if twin != literal:
            twins[variable] = negated_if(twin, sign)
    return twins


def _undetermined(candidates: list[int], solutions: TruthTable, count: int) -> list[int]:
    """Forget in turn each candidate that the variables still there determine. Returns the candidates that stay."""
    staying = []
    for variable in candidates:
        if_false, if_true = logic.cofactors(solutions, variable, count)
        if if_false & if_true:  # two solutions differ in this variable alone
            staying.append(variable)
        else:
            solutions = if_false | if_true
    return staying


def _removal(pattern: Pattern, solutions: TruthTable, removed: list[int], kept: list[int]) -> Removal | None:
    """None if the clauses would outgrow the rows, or the total cannot do without the removed variables."""
    listed = _listed(solutions)
    inputs = _values(listed, kept)
    allowed = inputs @ (1 << np.arange(len(kept)))  # each solution as an assignment of the kept variables alone
    allowed_table = sum(1 << assignment for assignment in allowed.tolist())
    forbidden = logic.cubes(logic.everything(len(kept)) - allowed_table, len(kept))
    if len(forbidden) > len(pattern.rows) + _MAX_EXTRA_CLAUSES:
        return None
    outputs = _values(listed, removed)
    removed_weights = np.array([pattern.private[variable - 1] for variable in removed])
    weight = affine_fit(inputs.tolist(), (outputs @ removed_weights).tolist())
    if weight is None:
        return None
    tables = np.zeros((len(removed), 1 << len(kept)), bool)
    tables[:, allowed] = outputs.T
    return Removal(removed, kept, tables, _clauses_against(forbidden, kept), removed_weights, weight)


def _listed(table: TruthTable) -> Ints:
    """The assignments under which a table is true."""
    packed = np.frombuffer(table.to_bytes(table.bit_length() // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little").view(bool).nonzero()[0]


def _values(assignments: Ints, variables: list[int]) -> Ints:
    """For each assignment, the value of each of the variables."""
    bits = np.array([variable - 1 for variable in variables], np.intp)
    return assignments[:, None] >> bits & 1


def _clauses_against(cubes: SumOfProducts, variables: list[int]) -> Ints:
    """A column for each cube, with the clause that forbids it. The cubes call `variables` 1, 2, ..."""
    width = max(map(len, cubes), default=0)
    opposites = [FALSE, FALSE, *(literal_of(variable, sign) for variable in variables for sign in (1, 0))]
    clauses = [[opposites[literal] for literal in cube] + [FALSE] * (width - len(cube)) for cube in cubes]
    return np.array(clauses, np.int32).T
