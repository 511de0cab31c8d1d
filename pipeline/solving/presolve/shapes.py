"""Tells which clusters are copies of one pattern, whatever their variables are called.

Sort the literals of a cluster by variable. Then forget the variables, and note of each literal only its row, whether
it begins a new variable, and if not, whether its sign differs from the one before; and its *trait*, which says whether
it is private and what it weighs. That list and the rows' bounds are the cluster's *shape*. All of it is done on
arrays, for thousands of clusters at a time; only one cluster of each shape is looked at in Python. Where that leaves
many shapes, the variables and rows are first sorted by the roles that `symmetry` finds.

Invariant: in every copy, putting `Copies.literals[v]` for each local variable v gives back the cluster's own rows.

The clusters {x2 OR x1, NOT x2 OR NOT x1} and {NOT x5 OR x4, x5 OR NOT x4} are two copies of one pattern:

>>> from pipeline.solving.presolve.rows import clauses
>>> rows = clauses(np.array([[4, 2], [5, 3], [11, 8], [10, 9]]).T)
>>> traits = traits_of(is_private=np.zeros(6, bool), weights=None)
>>> (copies,) = Matcher(Library(allowance=1)).copies(rows, np.array([[0, 1], [2, 3]]), traits)
>>> copies.literals.T.tolist()  # the local x2 is x2 in the first, and NOT x5 in the second
[[0, 2, 4], [0, 8, 11]]
>>> copies.real(copies.finding.equal).T.tolist()  # x2 is NOT x1, and NOT x5 is NOT x4
[[[4, 3]], [[11, 9]]]
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints, low_bits
from pipeline.core.logic import FALSE, is_negated, literal_of, negated_if, negation, variable_of
from pipeline.solving.presolve.patterns import MAX_VARIABLES, Finding, Library, Pattern, PatternRow
from pipeline.solving.presolve.rows import Rows, hashes
from pipeline.solving.presolve.symmetry import roles_of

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

_MIN_COPIES = 16  # once the library is full, fewer copies than this are not worth a look
# Sorting by role pays if a batch has more shapes than this, and more than one for so many clusters.
_FEW_SHAPES, _CLUSTERS_PER_SHAPE = 6, 100


class Copies(NamedTuple):
    """Copy j has the rows numbered `clusters[j]`. In it, the local variable v is the literal `literals[v, j]`."""

    pattern: Pattern
    finding: Finding
    clusters: Ints
    literals: Ints

    def real(self, local: Ints) -> Ints:
        """What local literals stand for in each copy, along a new last axis."""
        return negated_if(self.literals[variable_of(local)], is_negated(local)[..., None])


class _Lesson(NamedTuple):
    """What is known of a shape. Its sorted keys end with the literals, however much padding stands before them."""

    pattern: Pattern
    finding: Finding
    first_keys: Ints  # for each local variable from 1, where it first stands, as a negative index
    length: int  # its number of rows


def traits_of(is_private: Bools, weights: Ints | None) -> Ints:
    """For each literal, the fields of its entries that are the same wherever it stands."""
    if weights is None:
        weights = np.zeros(len(is_private), np.int32)
    else:
        is_private = is_private & (weights > -_SHARED) & (weights < _SHARED)
    own = (weights * is_private).astype(np.int32) << _TRAIT_SHIFT
    others = ~is_private * np.int32(_SHARED << _TRAIT_SHIFT) | _PRESENT
    return np.stack([others + own, others - own], axis=1).reshape(-1)


class Matcher:
    """Remembers the shapes that it has met, since most clusters of an irregular board last from pass to pass."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._lessons: dict[tuple[tuple[int, ...], tuple[int, ...]], _Lesson | None] = {}

    def copies(self, rows: Rows, clusters: Ints, traits: Ints) -> Iterator[Copies]:
        """The copies of each pattern that implies something. `clusters[j]` holds the row numbers of cluster j."""
        keys, bounds = _keys_and_bounds(rows, clusters, len(traits))
        literals: Ints = (keys >> _ROW_BITS & ~1 | is_negated(keys)).astype(np.int32, copy=False)
        places = keys.shape[1]
        runs = _runs(keys, literals, bounds, traits)
        if len(runs.starts) > max(_FEW_SHAPES, len(clusters) // _CLUSTERS_PER_SHAPE):
            keys, literals, bounds = _by_role(keys, literals, bounds, traits)
            runs = _runs(keys, literals, bounds, traits)
        for shape, chosen in runs.commonest_first():
            if self._library.is_full and len(chosen) < _MIN_COPIES:
                return
            lesson = self._lesson(tuple(filter(None, shape[:places])), tuple(filter(None, shape[places:])))
            if lesson is not None:
                found = np.zeros((1 + len(lesson.first_keys), len(chosen)), np.int32)
                literals.take(lesson.first_keys[:, None] + (chosen + 1) * places, out=found[1:], mode="wrap")
                yield Copies(lesson.pattern, lesson.finding, clusters.take(chosen, axis=0)[:, : lesson.length], found)

    def _lesson(self, entries: tuple[int, ...], bounds: tuple[int, ...]) -> _Lesson | None:
        shape = entries, bounds
        if shape not in self._lessons:
            pattern, first_keys = _decoded(entries, bounds)
            finding = self._library.finding(pattern)
            if finding is not None and (finding.equal.size or finding.removal is not None):
                self._lessons[shape] = _Lesson(pattern, finding, np.array(first_keys), len(bounds))
            else:
                self._lessons[shape] = None
        return self._lessons[shape]


def _keys_and_bounds(rows: Rows, clusters: Ints, literal_count: int) -> tuple[Ints, Ints]:
    """For each cluster, its keys in order and the bounds of its rows. A row of padding has the bounds 0."""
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


def _entries(keys: Ints, literals: Ints, traits: Ints) -> Ints:
    differences = keys.copy()  # from the key before; the first has none
    differences.reshape(-1)[1:] ^= keys.reshape(-1)[:-1]
    differences[:, 0] = _BEGINS
    begins = differences >= 1 << _VARIABLE_SHIFT
    entries = traits.take(literals, mode="wrap")
    entries |= keys & _ROW_FIELD
    entries |= begins.view(np.int8) * _BEGINS | is_negated(differences.astype(np.int8)) & ~begins
    entries *= literals != FALSE
    return entries


def _by_role(keys: Ints, literals: Ints, bounds: Ints, traits: Ints) -> tuple[Ints, Ints, Ints]:
    """The same three, with the variables and rows of each cluster numbered and sorted by their roles."""
    rows = (keys & _ROW_FIELD) >> 1
    roles = roles_of(literals, rows, traits.take(literals, mode="wrap"), bounds)
    keys = roles.ranks << _VARIABLE_SHIFT | roles.rows << 1 | is_negated(literals)
    order = keys.argsort(axis=1)
    cluster, place = literals.nonzero()
    new_bounds = np.zeros_like(bounds)
    new_bounds[cluster, roles.rows[cluster, place]] = bounds[cluster, rows[cluster, place]]
    return np.take_along_axis(keys, order, axis=1), np.take_along_axis(literals, order, axis=1), new_bounds


class _Runs(NamedTuple):
    """`shapes[i]` is that of cluster `order[i]`. Equal ones stand together, from a start up to its stop."""

    shapes: Ints
    order: Ints
    starts: Ints
    stops: Ints

    def commonest_first(self) -> Iterator[tuple[list[int], Ints]]:
        """Each shape with its clusters, in the order that spends the library best."""
        for run in np.argsort(self.starts - self.stops, kind="stable").tolist():
            yield self.shapes[self.starts[run]].tolist(), self.order[self.starts[run] : self.stops[run]]


def _runs(keys: Ints, literals: Ints, bounds: Ints, traits: Ints) -> _Runs:
    """Of the shapes that have few enough variables.

    Sorting by hash brings the equal shapes together. Two that only share a hash may split each other's runs.
    """
    shapes, places = np.concatenate([_entries(keys, literals, traits), bounds], axis=1), keys.shape[1]
    position_mask = low_bits(len(shapes).bit_length())
    order = hashes(shapes) & ~position_mask | np.arange(len(shapes))
    order.sort()
    order &= position_mask
    shapes = shapes.take(order, axis=0)
    is_edge = np.zeros(len(shapes) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    is_edge[1 + (shapes[1:] != shapes[:-1]).ravel().nonzero()[0] // shapes.shape[1]] = True
    (edges,) = is_edge.nonzero()
    starts, stops = edges[:-1], edges[1:]
    (small,) = ((shapes[starts, :places] & _BEGINS).sum(axis=1) <= MAX_VARIABLES * _BEGINS).nonzero()
    return _Runs(shapes, order, starts[small], stops[small])


def _decoded(entries: tuple[int, ...], bounds: tuple[int, ...]) -> tuple[Pattern, list[int]]:
    """Number the variables from 1 as they come. The first literal of each counts as the one that is not negated."""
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
