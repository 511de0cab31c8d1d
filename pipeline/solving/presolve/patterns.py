"""Recognises clusters of rows that are copies of one pattern, and works out what each pattern implies.

Nothing here knows about tiles. It pays because a board with a million crossings holds only a few distinct patterns.

`analyse` examines one pattern on its truth table. `PatternMatcher` sorts thousands of clusters at a time by their
shape, and analyses one cluster of each shape. If that leaves many shapes, colour refinement first renumbers each
cluster, so that turned and mirrored copies get the same shape.
"""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints, low_bits
from pipeline.model import logic
from pipeline.model.logic import (
    FALSE,
    TRUE,
    SumOfProducts,
    TruthTable,
    is_negated,
    literal_of,
    negated_if,
    negation,
    variable_of,
)
from pipeline.solving.presolve.rows import Rows, hash_matrix_rows

# What a pattern implies

MAX_VARIABLES = 16
_MAX_KEPT = 8
_MAX_EXTRA_CLAUSES = 1  # a cluster may be replaced by this many more clauses than it has rows
_CACHED_PATTERNS = 1 << 14
# The factors of the unknowns, which are the constant and then the coefficients, and last the right-hand side.
_LinearEquation = list[Fraction | int]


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


class Affine(NamedTuple):
    constant: int
    coefficients: list[int]


class Removal(NamedTuple):
    """The private variables that a pattern can do without.

    The `removed` variables are functions of the `kept` ones: the i-th is `tables[i, m]` under the assignment m.
    `clauses` (one for each column, padded with `FALSE`) replace the rows. The removed variables have the `weights` in
    the mine total, and `weight` is what they add to it together, as a function of the kept ones.
    """

    removed: list[int]
    kept: list[int]
    tables: Bools
    clauses: Ints
    weights: Ints
    weight: Affine


class Implications(NamedTuple):
    """What a pattern implies. Each column of `equal` is a pair of equal local literals.

    The pair (`FALSE`, `TRUE`) says that the pattern has no solution.
    """

    equal: Ints
    removal: Removal | None


@lru_cache(maxsize=_CACHED_PATTERNS)
def analyse(pattern: Pattern) -> Implications:
    """Find a pattern's equal literals, and the private variables that can be removed.

    Invariant: a variable is removed only if it is private and the kept ones determine it. So each assignment of the
    kept variables that the new clauses allow stands for exactly one solution of the rows.

    From x1 + x2 + x3 = 1 and x2 + x3 + x4 = 1 it follows that x4 is x1. If x3 is private it can go too, and its weight
    of 1 in the mine total becomes 1 - x1 - x2:

    >>> rows = PatternRow((2, 4, 6), 1, 1), PatternRow((4, 6, 8), 1, 1)
    >>> equal, removal = analyse(Pattern(rows, private=(None, None, 1, None)))
    >>> equal.T.tolist(), removal.removed, removal.kept, removal.weight
    ([[8, 2]], [3], [1, 2], Affine(constant=1, coefficients=[-1, -1]))
    >>> removal.clauses.T.tolist()  # NOT x1 OR NOT x2
    [[3, 5]]
    """
    count = len(pattern.private)
    tables = logic.literal_tables(count)
    solutions = _solution_table(pattern.rows, tables)
    if not solutions:
        return Implications(np.array([[FALSE], [TRUE]], np.int32), None)
    shared = [variable for variable, weight in enumerate(pattern.private, 1) if weight is None]
    private = [variable for variable, weight in enumerate(pattern.private, 1) if weight is not None]
    # With the shared variables first, none of them has a private twin, which might be removed.
    twins = _find_twins([*shared, *private], solutions, tables)

    # Variables with a twin are sure to be determined, so they go first.
    candidates = [*sorted(twins), *(variable for variable in reversed(private) if variable not in twins)]
    kept = _drop_determined(candidates, solutions, count)
    removed = [variable for variable in private if variable not in kept]
    kept += [variable for variable in shared if variable not in twins]
    removal = _plan_removal(pattern, solutions, removed, kept) if removed and len(kept) <= _MAX_KEPT else None
    if removal is not None:
        twins = {variable: twin for variable, twin in twins.items() if variable in shared}
    return Implications(np.array([list(map(literal_of, twins)), list(twins.values())], np.int32), removal)


def _solution_table(rows: Iterable[PatternRow], tables: Sequence[TruthTable]) -> TruthTable:
    """Return the truth table of the assignments that meet all the rows."""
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


def _find_twins(variables: list[int], solutions: TruthTable, tables: Sequence[TruthTable]) -> dict[int, int]:
    """Map each variable to its *twin*, if it has one: a constant or an earlier literal that it always equals.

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


def _drop_determined(candidates: list[int], solutions: TruthTable, count: int) -> list[int]:
    """Eliminate in turn each candidate that the remaining variables determine, and return the candidates that stay."""
    staying = []
    for variable in candidates:
        if_false, if_true = logic.cofactors(solutions, variable, count)
        if if_false & if_true:  # two solutions differ in this variable alone
            staying.append(variable)
        else:
            solutions = if_false | if_true
    return staying


def _plan_removal(pattern: Pattern, solutions: TruthTable, removed: list[int], kept: list[int]) -> Removal | None:
    """Return None if the clauses would outgrow the rows, or if the kept variables cannot take over the weight."""
    listed = _true_assignments(solutions)
    inputs = _variable_values(listed, kept)
    allowed = inputs @ (1 << np.arange(len(kept)))  # each solution as an assignment of the kept variables alone
    allowed_table = sum(1 << assignment for assignment in allowed.tolist())
    forbidden = logic.cubes(logic.true_table(len(kept)) - allowed_table, len(kept))
    if len(forbidden) > len(pattern.rows) + _MAX_EXTRA_CLAUSES:
        return None
    outputs = _variable_values(listed, removed)
    removed_weights = np.array([pattern.private[variable - 1] for variable in removed])
    weight = _fit_affine(inputs.tolist(), (outputs @ removed_weights).tolist())
    if weight is None:
        return None
    tables = np.zeros((len(removed), 1 << len(kept)), bool)
    tables[:, allowed] = outputs.T
    return Removal(removed, kept, tables, _clauses_against(forbidden, kept), removed_weights, weight)


def _true_assignments(table: TruthTable) -> Ints:
    """Return the assignments under which a table is true."""
    packed = np.frombuffer(table.to_bytes(table.bit_length() // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little").view(bool).nonzero()[0]


def _variable_values(assignments: Ints, variables: list[int]) -> Ints:
    """Return a matrix with the value of each variable under each assignment."""
    bits = np.array([variable - 1 for variable in variables], np.intp)
    return assignments[:, None] >> bits & 1


def _clauses_against(cubes: SumOfProducts, variables: list[int]) -> Ints:
    """Return a column for each cube, with the clause that forbids it. The cubes number `variables` from 1."""
    width = max(map(len, cubes), default=0)
    opposites = [FALSE, FALSE, *(literal_of(variable, sign) for variable in variables for sign in (1, 0))]
    clauses = [[opposites[literal] for literal in cube] + [FALSE] * (width - len(cube)) for cube in cubes]
    return np.array(clauses, np.int32).T


def _fit_affine(points: list[list[int]], values: list[int]) -> Affine | None:
    """Fit an affine function with whole coefficients to the values, by exact Gaussian elimination.

    Unknowns that the points leave open are set to 0. Return None if there is no fit, or if that fit is not whole.

    >>> _fit_affine([[0, 0], [1, 0], [0, 1]], [1, 0, 0])  # 1 - a - b
    Affine(constant=1, coefficients=[-1, -1])
    >>> _fit_affine([[0, 0], [1, 0], [0, 1], [1, 1]], [0, 0, 0, 1]) is None  # a AND b
    True
    >>> _fit_affine([[0, 0, 0], [1, 1, 0], [1, 0, 1], [0, 1, 1]], [0, 1, 1, 1]) is None  # (a + b + c) / 2
    True
    """
    dimensions = len(points[0])
    if len(set(values)) == 1:
        return Affine(values[0], [0] * dimensions)
    pivots = _echelon_form(points, values)
    if pivots is None:
        return None
    solution: list[Fraction | int] = [0] * (1 + dimensions)
    for column, (*factors, right_side) in reversed(pivots.items()):
        solution[column] = right_side - sum(factor * known for factor, known in zip(factors, solution, strict=True))
    if any(unknown.denominator != 1 for unknown in solution):
        return None
    constant, *coefficients = map(int, solution)
    return Affine(constant, coefficients)


def _echelon_form(points: list[list[int]], values: list[int]) -> dict[int, _LinearEquation] | None:
    """Return for each pivot column an equation with 1 there and 0 in earlier pivots, or None on a conflict."""
    pivots: dict[int, _LinearEquation] = {}
    for point, value in zip(points, values, strict=True):
        equation: _LinearEquation = [1, *point, value]
        for column, pivot in pivots.items():
            if factor := equation[column]:
                equation = [ours - factor * theirs for ours, theirs in zip(equation, pivot, strict=True)]
        leading = next((column for column, entry in enumerate(equation) if entry), None)
        if leading is None:  # it says 0 = 0
            continue
        if leading == len(equation) - 1:  # it says that 0 is something else
            return None
        lead = equation[leading]
        # Fractions are slow, and dividing by 1 or -1 needs none.
        pivots[leading] = [entry * lead if abs(lead) == 1 else Fraction(entry, lead) for entry in equation]
    return pivots


# Matching clusters to patterns
#
# Sort the literals of a cluster by variable. Then forget the variables, and note of each literal only its row, whether
# it begins a new variable, and if not, whether its sign differs from the one before. Also note its *trait*, which says
# whether it is private and what it weighs. That list and the rows' bounds are the cluster's *shape*.

NO_ROW = -1  # pads a cluster that is shorter than the others of its batch

# A literal is sorted as a key with the fields | variable | row | sign |. The sign is the last bit, as in a literal.
_ROW_BITS = 5
_ROW_FIELD = low_bits(_ROW_BITS) << 1
_VARIABLE_SHIFT = 1 + _ROW_BITS
_MAX_INT32_LITERAL = low_bits(31 - _ROW_BITS)
# In a shape it is an entry with the fields | trait | 1 | begins a variable | row | flips the sign |, and padding is 0.
_FLIPS = 1
_BEGINS = 1 << _VARIABLE_SHIFT
_PRESENT = _BEGINS << 1
_TRAIT_SHIFT = _VARIABLE_SHIFT + 2
# A trait is the weight of a private literal, or else `_SHARED`. One that weighs more than fits counts as shared.
_SHARED = 1 << 22
# The bounds of a row have the fields | 1 | low | high |, and padding is 0.
_BOUND_BITS = 8

_MIN_COPIES = 16  # once no new pattern may be analysed, shapes with fewer copies than this are skipped
# Sorting by role pays if a batch has more shapes than this, and more than one for so many clusters.
_FEW_SHAPES, _CLUSTERS_PER_SHAPE = 6, 100


class PatternCopies(NamedTuple):
    """The copies of one pattern. Copy j has the rows `clusters[j]`, and its local variable v is `literals[v, j]`."""

    pattern: Pattern
    implications: Implications
    clusters: Ints
    literals: Ints

    def instantiate(self, local: Ints) -> Ints:
        """Translate local literals to those of each copy, along a new last axis."""
        return negated_if(self.literals[variable_of(local)], is_negated(local)[..., None])


class _KnownShape(NamedTuple):
    """An analysed shape. A cluster's sorted keys begin with any padding, so places are counted from the end."""

    pattern: Pattern
    implications: Implications
    first_keys: Ints  # for each local variable from 1, the place of its first key, as a negative index
    length: int  # its number of rows


def literal_traits(is_private: Bools, weights: Ints | None) -> Ints:
    """Return for each literal the fields of its shape entries that do not depend on where it stands."""
    if weights is None:
        weights = np.zeros(len(is_private), np.int32)
    else:
        is_private = is_private & (weights > -_SHARED) & (weights < _SHARED)
    own = (weights * is_private).astype(np.int32) << _TRAIT_SHIFT
    others = ~is_private * np.int32(_SHARED << _TRAIT_SHIFT) | _PRESENT
    return np.stack([others + own, others - own], axis=1).reshape(-1)


class PatternMatcher:
    """Finds the copies of patterns. It caches shapes, since most clusters of an irregular board last several passes.

    Invariant: in every copy, putting `literals[v]` for each local variable v gives back the cluster's own rows.

    The clusters {x2 OR x1, NOT x2 OR NOT x1} and {NOT x5 OR x4, x5 OR NOT x4} are two copies of one pattern:

    >>> from pipeline.solving.presolve.rows import clauses_to_rows
    >>> rows = clauses_to_rows(np.array([[4, 2], [5, 3], [11, 8], [10, 9]]).T)
    >>> traits = literal_traits(is_private=np.zeros(6, bool), weights=None)
    >>> (copies,) = PatternMatcher(max_patterns=1).copies(rows, np.array([[0, 1], [2, 3]]), traits)
    >>> copies.literals.T.tolist()  # the local x2 is x2 in the first, and NOT x5 in the second
    [[0, 2, 4], [0, 8, 11]]
    >>> copies.instantiate(copies.implications.equal).T.tolist()  # x2 is NOT x1, and NOT x5 is NOT x4
    [[[4, 3]], [[11, 9]]]
    """

    def __init__(self, max_patterns: int) -> None:
        """At most `max_patterns` distinct patterns are analysed, so that an irregular board cannot take too long."""
        self._max_patterns = max_patterns
        self._analysed: set[Pattern] = set()
        self._known: dict[tuple[tuple[int, ...], tuple[int, ...]], _KnownShape | None] = {}

    def copies(self, rows: Rows, clusters: Ints, traits: Ints) -> Iterator[PatternCopies]:
        """Yield the copies of each pattern that implies something. `clusters[j]` holds the row numbers of cluster j."""
        keys, bounds = _keys_and_bounds(rows, clusters, len(traits))
        literals: Ints = (keys >> _ROW_BITS & ~1 | is_negated(keys)).astype(np.int32, copy=False)
        places = keys.shape[1]
        groups = _group_by_shape(keys, literals, bounds, traits)
        if len(groups.starts) > max(_FEW_SHAPES, len(clusters) // _CLUSTERS_PER_SHAPE):
            keys, literals, bounds = _sort_by_role(keys, literals, bounds, traits)
            groups = _group_by_shape(keys, literals, bounds, traits)
        for shape, chosen in groups.commonest_first():
            if len(self._analysed) >= self._max_patterns and len(chosen) < _MIN_COPIES:
                return
            known = self._look_up(tuple(filter(None, shape[:places])), tuple(filter(None, shape[places:])))
            if known is not None:
                found = np.zeros((1 + len(known.first_keys), len(chosen)), np.int32)
                literals.take(known.first_keys[:, None] + (chosen + 1) * places, out=found[1:], mode="wrap")
                row_numbers = clusters.take(chosen, axis=0)[:, : known.length]
                yield PatternCopies(known.pattern, known.implications, row_numbers, found)

    def _look_up(self, entries: tuple[int, ...], bounds: tuple[int, ...]) -> _KnownShape | None:
        shape = entries, bounds
        if shape not in self._known:
            pattern, first_keys = _decode_shape(entries, bounds)
            if len(self._analysed) < self._max_patterns:
                self._analysed.add(pattern)
            implications = analyse(pattern) if pattern in self._analysed else None
            if implications is not None and (implications.equal.size or implications.removal is not None):
                self._known[shape] = _KnownShape(pattern, implications, np.array(first_keys), len(bounds))
            else:
                self._known[shape] = None
        return self._known[shape]


def _keys_and_bounds(rows: Rows, clusters: Ints, literal_count: int) -> tuple[Ints, Ints]:
    """Return each cluster's sorted keys and the bounds of its rows. A row of padding has the bounds 0."""
    count, length = clusters.shape
    by_row, is_row = clusters.T.ravel(), clusters.T.ravel() != NO_ROW
    bounds = rows.low.take(by_row).astype(np.int32) << _BOUND_BITS | rows.high.take(by_row)
    bounds |= 1 << 2 * _BOUND_BITS
    literals = rows.literals[: rows.size.take(by_row).max()].take(by_row, axis=1, mode="wrap")
    if not is_row.all():
        literals *= is_row
        bounds *= is_row
    keys: Ints = variable_of(literals).astype(np.int32 if literal_count <= _MAX_INT32_LITERAL else np.int64, copy=False)
    keys <<= _VARIABLE_SHIFT
    keys |= is_negated(literals)
    keys |= np.arange(0, 2 * length, 2, dtype=np.int32).repeat(count)
    keys = np.ascontiguousarray(keys.reshape(-1, count).T)
    keys.sort(axis=1)
    return keys, bounds.reshape(length, count).T


def _shape_entries(keys: Ints, literals: Ints, traits: Ints) -> Ints:
    """Turn sorted keys into the entries of shapes, which no longer name any variable."""
    differences = keys.copy()  # from the key before; the first has none
    differences.reshape(-1)[1:] ^= keys.reshape(-1)[:-1]
    differences[:, 0] = _BEGINS
    begins = differences >= 1 << _VARIABLE_SHIFT
    entries = traits.take(literals, mode="wrap")
    entries |= keys & _ROW_FIELD
    entries |= begins.view(np.int8) * _BEGINS | is_negated(differences.astype(np.int8)) & ~begins
    entries *= literals != FALSE
    return entries


class _ShapeGroups(NamedTuple):
    """Clusters grouped by shape. Cluster `order[i]` has `shapes[i]`, and each group runs from a start to its stop."""

    shapes: Ints
    order: Ints
    starts: Ints
    stops: Ints

    def commonest_first(self) -> Iterator[tuple[list[int], Ints]]:
        """Yield each shape with its clusters. The commonest come first, in case not all of them can be analysed."""
        for run in np.argsort(self.starts - self.stops, kind="stable").tolist():
            yield self.shapes[self.starts[run]].tolist(), self.order[self.starts[run] : self.stops[run]]


def _group_by_shape(keys: Ints, literals: Ints, bounds: Ints, traits: Ints) -> _ShapeGroups:
    """Group the clusters by shape, leaving out those with too many variables.

    Sorting by hash brings equal shapes together. Two shapes that only share a hash may split each other's groups.
    """
    shapes, places = np.concatenate([_shape_entries(keys, literals, traits), bounds], axis=1), keys.shape[1]
    position_mask = low_bits(len(shapes).bit_length())
    order = hash_matrix_rows(shapes) & ~position_mask | np.arange(len(shapes))
    order.sort()
    order &= position_mask
    shapes = shapes.take(order, axis=0)
    is_edge = np.zeros(len(shapes) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    is_edge[1 + (shapes[1:] != shapes[:-1]).ravel().nonzero()[0] // shapes.shape[1]] = True
    (edges,) = is_edge.nonzero()
    starts, stops = edges[:-1], edges[1:]
    (small,) = ((shapes[starts, :places] & _BEGINS).sum(axis=1) <= MAX_VARIABLES * _BEGINS).nonzero()
    return _ShapeGroups(shapes, order, starts[small], stops[small])


def _decode_shape(entries: tuple[int, ...], bounds: tuple[int, ...]) -> tuple[Pattern, list[int]]:
    """Return the pattern of a shape, and the place of each variable's first key.

    The variables are numbered from 1 as they come. The first literal of each counts as the one that is not negated.
    """
    members: list[list[int]] = [[] for _ in bounds]
    first_keys: list[int] = []
    private = []
    literal = FALSE
    for key_number, entry in enumerate(entries, -len(entries)):
        if entry & _BEGINS:
            first_keys.append(key_number)
            literal, trait = literal_of(len(first_keys)), entry >> _TRAIT_SHIFT
            private.append(None if trait == _SHARED else trait)
        elif entry & _FLIPS:
            literal = negation(literal)
        members[(entry & _ROW_FIELD) >> 1].append(literal)
    mask = low_bits(_BOUND_BITS)
    rows = [
        PatternRow(tuple(row), both >> _BOUND_BITS & mask, both & mask)
        for row, both in zip(members, bounds, strict=True)
    ]
    return Pattern(tuple(sorted(rows)), tuple(private)), first_keys


# Colour refinement
#
# A tile that is turned or mirrored has its cells in another order, and so has a gate whose wires come from elsewhere.
# Colour refinement numbers variables and rows by their roles instead. A row's colour is a hash of its literals'
# colours, and a literal's colour is a hash of the rows that it and its negation stand in. Variables are ranked by
# colour, and then rows by what they hold. The result is only a renumbering, so ties and hash collisions can make two
# equal clusters look different, but never the reverse.

_REFINEMENT_ROUNDS = 2
_MULTIPLIER = -0x61C8864680B583EB  # 2^64 over the golden ratio
_COLOUR_BITS = 36  # sums of colours are exact in floating point, and a cluster's number fits above one
_PADDING_LAST = 1 << 62


class _Roles(NamedTuple):
    """For each literal, the rank of its variable in the cluster (from 1; 0 is padding), and of its row (from 0)."""

    ranks: Ints
    rows: Ints


def _sort_by_role(keys: Ints, literals: Ints, bounds: Ints, traits: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the same three arrays, with each cluster's variables and rows renumbered and sorted by their roles."""
    rows = (keys & _ROW_FIELD) >> 1
    roles = _refine_roles(literals, rows, traits.take(literals, mode="wrap"), bounds)
    keys = roles.ranks << _VARIABLE_SHIFT | roles.rows << 1 | is_negated(literals)
    order = keys.argsort(axis=1)
    cluster, place = literals.nonzero()
    new_bounds = np.zeros_like(bounds)
    new_bounds[cluster, roles.rows[cluster, place]] = bounds[cluster, rows[cluster, place]]
    return np.take_along_axis(keys, order, axis=1), np.take_along_axis(literals, order, axis=1), new_bounds


def _refine_roles(literals: Ints, rows: Ints, traits: Ints, bounds: Ints) -> _Roles:
    """Rank the variables and rows of each cluster by their roles.

    Index j of each array is for cluster j. The first three arrays have its literals, sorted by variable, with the row
    and the trait of each. `bounds` has a number for each row, which is 0 for padding.

    In (x1 OR x2) AND (x2 OR x3), and in the same with x1 in the middle, the middle variable gets the same rank:

    >>> literals, rows = np.array([[2, 4, 4, 6], [2, 2, 4, 6]]), np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    >>> ranks = _refine_roles(literals, rows, traits=np.zeros_like(literals), bounds=np.ones((2, 2), int)).ranks
    >>> bool(ranks[0, 1] == ranks[1, 0] != ranks[1, 2])
    True
    """
    clusters, length = bounds.shape
    is_real = literals != FALSE
    begins = is_real & (np.diff(variable_of(literals), axis=1, prepend=0) != 0)
    cluster_of_variable = begins.nonzero()[0]
    variable = begins.cumsum().reshape(begins.shape)[is_real] - 1  # these three are numbered across all clusters
    literal = literal_of(variable, is_negated(literals[is_real]))
    row = (rows + length * np.arange(clusters)[:, None])[is_real]

    own_colour, bounds_colour = _hash_colours(traits[is_real]), _hash_colours(bounds.ravel())
    colour = own_colour
    for _ in range(_REFINEMENT_ROUNDS):
        row_colour = _hash_colours(bounds_colour + _sum_by_group(row, colour, bounds.size))
        in_rows = _sum_by_group(literal, row_colour[row], 2 * len(cluster_of_variable))
        colour = _hash_colours(own_colour + _hash_colours(in_rows[literal]) + in_rows[negation(literal)])

    variable_colour = _hash_colours(_sum_by_group(variable, colour, len(cluster_of_variable)))
    places = (cluster_of_variable << _COLOUR_BITS | variable_colour).argsort(kind="stable").argsort()
    rank = (1 + places - np.searchsorted(cluster_of_variable, cluster_of_variable))[variable]

    is_flipped = in_rows[1::2] > in_rows[::2]
    local = negated_if(literal_of(rank, is_negated(literal)), is_flipped[variable])
    content = (
        bounds_colour + _sum_by_group(row, _hash_colours(local), bounds.size) + _PADDING_LAST * (bounds.ravel() == 0)
    )
    row_rank = content.reshape(bounds.shape).argsort(axis=1, kind="stable").argsort(axis=1).ravel()

    roles = _Roles(*np.zeros((2, *literals.shape), np.int32))
    roles.ranks[is_real], roles.rows[is_real] = rank, row_rank[row]
    return roles


def _hash_colours(values: Ints) -> Ints:
    product = (values.astype(np.int64) + 1) * _MULTIPLIER
    return (product ^ product >> 29) * _MULTIPLIER >> 64 - _COLOUR_BITS & (1 << _COLOUR_BITS) - 1


def _sum_by_group(groups: Ints, colours: Ints, count: int) -> Ints:
    return np.bincount(groups, colours, count).astype(np.int64)
