"""The constraints during presolve: rows of the form "between `low` and `high` of these literals are true".

A *fact* is an equality between two literals, one of which may be a constant. This module finds the facts that follow
from a single row.

Invariant: a normalised row holds no constant and no literal beside its negation, its literals are in descending order,
and 0 <= low <= high <= size. A literal may repeat, which gives it a weight.

"Exactly three of x1, true, x2, NOT x1" comes down to "exactly one of x2", which forces x2:

>>> three = np.array([3], np.int8)
>>> rows = normalise(np.array([[2, TRUE, 4, 3]]).T, low=three, high=three)
>>> rows.literals.T.tolist(), rows.low.tolist(), forced_literals(rows).tolist()
([[4]], [1], [4])
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints, chunks, low_bits
from pipeline.model.constraints import Constraints
from pipeline.model.logic import FALSE, TRUE, column_of, is_negated, negated_if, negation, sign_of
from pipeline.solving.union_find import Contradiction, map_literals

_NETWORK_ROWS_PER_PLACE = 24  # with this many rows for each place in a row, a sorting network beats NumPy's sort

# Fixed odd multipliers for hashing: the powers of one number, with their high bits mixed into the low ones.
# A hash only ever proposes a match, which is then checked.
_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # its fractional part, in 64 bits
_MAX_HASHED_LENGTH = 1024
_MIX_SHIFT = 29
_POWERS = np.cumprod(np.full(_MAX_HASHED_LENGTH, _GOLDEN_RATIO, np.uint64))
_MULTIPLIERS = ((_POWERS ^ (_POWERS >> _MIX_SHIFT)) | 1).view(np.int64)


class UnsatisfiableRows(Contradiction):
    """The rows with these `numbers` cannot hold, whatever the other rows say."""

    def __init__(self, numbers: Ints) -> None:
        self.numbers = numbers


@dataclass(frozen=True, eq=False)
class Rows:
    """A set of rows. Row i has the `size[i]` literals of `literals[:, i]`, padded with `FALSE`.

    So `literals[p]` holds place p of every row, and a pass over many short rows is a few passes over long arrays.
    """

    literals: Ints
    size: Ints
    low: Ints
    high: Ints

    def __len__(self) -> int:
        return len(self.size)

    def take(self, chosen: Ints) -> "Rows":
        size = self.size.take(chosen)
        literals = self.literals[: size.max(initial=0)].take(chosen, axis=1, mode="wrap")
        return Rows(literals, size, self.low.take(chosen), self.high.take(chosen))

    def where(self, keep: Bools) -> "Rows":
        (chosen,) = keep.nonzero()
        return self if len(chosen) == len(self) else self.take(chosen)

    def overwrite(self, chosen: Ints, others: "Rows") -> None:
        """Replace the chosen rows by `others`, which must be no wider."""
        width = len(others.literals)
        self.literals[:width, chosen], self.literals[width:, chosen] = others.literals, FALSE
        self.size[chosen], self.low[chosen], self.high[chosen] = others.size, others.low, others.high

    def can_fail(self) -> Bools:
        """Mark the rows that some assignment violates."""
        return (self.low > 0) | (self.high < self.size)

    def are_opposites(self) -> Bools:
        """Mark the rows that say "exactly one of these two"."""
        return (self.size == 2) & (self.low == 1) & (self.high == 1)

    def are_facts(self) -> Bools:
        """Mark the rows that say no more than the facts that `find_facts` gets from them."""
        return self.are_opposites() | (self.low == self.high) & ((self.low == self.size) | (self.high == 0))

    def are_clauses(self) -> Bools:
        return (self.low == 1) & (self.high == self.size)


class Equalities(NamedTuple):
    """A batch of facts: the literals `left[i]` and `right[i]` are equal in every solution."""

    left: Ints
    right: Ints

    @property
    def fixes_values(self) -> bool:
        """Whether this batch from `find_facts` holds forced literals, rather than opposite pairs."""
        return self.right[0] == TRUE


def join_equalities(facts: Sequence[Equalities]) -> Equalities:
    if len(facts) == 1:
        return facts[0]
    nothing = np.empty(0, np.int32)
    return Equalities(*(np.concatenate(side) for side in zip((nothing, nothing), *facts, strict=True)))


def all_true(literals: Ints) -> Equalities:
    """Return the facts that these literals are true."""
    return Equalities(literals, np.full_like(literals, TRUE))


def stack_rows(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    literals = np.zeros((max(len(part.literals) for part in parts), sum(map(len, parts))), np.int32)
    start = 0
    for part in parts:
        literals[: len(part.literals), start : start + len(part)] = part.literals
        start += len(part)
    size = np.concatenate([part.size for part in parts])
    low = np.concatenate([part.low for part in parts])
    high = np.concatenate([part.high for part in parts])
    return Rows(literals, size, low, high)


def clauses_to_rows(literals: Ints) -> Rows:
    """Make a row "at least one of these" from each column. The rows are not yet normalised."""
    size = count_by_row(literals > TRUE)
    return Rows(literals, size, np.ones_like(size), size)


def count_by_row(marked: Bools) -> Ints:
    """Count the marked places of each row."""
    counts: Ints = np.add.reduce(marked.view(np.int8), axis=0, dtype=np.int8)
    return counts


def hash_matrix_rows(matrix: Ints) -> Ints:
    """Return a hash of each `matrix[i]`."""
    return matrix @ _MULTIPLIERS[: matrix.shape[1]]


def substitute(rows: Rows, images: Ints) -> Rows:
    """Replace each variable v by the literal `images[v]`, normalise the rows, and drop those that always hold."""
    parts = []
    for span in chunks(len(rows)):
        part = normalise(map_literals(images, rows.literals[:, span]), rows.low[span], rows.high[span])
        parts.append(part.where(part.can_fail()))
    return stack_rows(parts)


def normalise(literals: Ints, low: Ints, high: Ints) -> Rows:
    """Return normalised rows, or raise `UnsatisfiableRows`. This modifies `literals`.

    Constants and pairs of opposite literals move into the bounds. Such a pair counts as one, whatever its value.
    """
    is_true = literals == TRUE
    certain = count_by_row(is_true)
    if np.count_nonzero(certain):
        literals -= is_true  # TRUE becomes FALSE. Here and below, arithmetic is quicker than assigning through a mask.
    _sort_literals(literals)
    (mixed,) = (literals[:-1] == negation(literals[1:])).any(axis=0).nonzero()
    if len(mixed):
        part = literals.take(mixed, axis=1, mode="wrap")
        certain[mixed] += _cancel_opposites(part)
        literals[:, mixed] = part
    size = count_by_row(literals != FALSE)
    low, high = low - certain, np.minimum(high - certain, size)
    low *= low > 0
    if np.count_nonzero(low > high):
        raise UnsatisfiableRows(np.flatnonzero(low > high))
    return Rows(literals[: size.max(initial=0)], size, low, high)


def _cancel_opposites(literals: Ints) -> Ints:
    """Remove pairs of opposite literals from sorted rows, which stay sorted. Return how many each row had."""
    pairs = np.zeros(literals.shape[1], np.int8)
    while np.count_nonzero(opposite := literals[:-1] == negation(literals[1:])):
        # Overlapping pairs cannot occur: x, NOT x, x is not in order.
        pairs += count_by_row(opposite)
        stays = np.logical_not(opposite, out=opposite)
        literals[:-1] *= stays
        literals[1:] *= stays
        _sort_literals(literals)
    return pairs


def _sort_literals(literals: Ints) -> None:
    """Sort each row's literals in descending order. Many rows are sorted all at once, by a sorting network."""
    width, count = literals.shape
    if count < _NETWORK_ROWS_PER_PLACE * width:
        literals[::-1].sort(axis=0)
        return
    places = list(literals)
    for first, second in _sorting_network(width):
        upper, lower = places[first], places[second]
        least = np.minimum(upper, lower)
        np.maximum(upper, lower, out=upper)
        lower[:] = least


@cache
def _sorting_network(width: int) -> list[tuple[int, int]]:
    """Return the pairs of places that Batcher's odd-even merge sort compares, in order.

    >>> _sorting_network(4)
    [(0, 1), (2, 3), (0, 2), (1, 3), (1, 2)]
    """
    powers = [1 << bit for bit in range((width - 1).bit_length())]
    return [
        (place, place + gap)
        for level, run in enumerate(powers)  # runs of this length are merged in twos
        for gap in powers[level::-1]
        for start in range(gap % run, width, 2 * gap)
        for place in range(start, min(start + gap, width - gap))
        if place // (2 * run) == (place + gap) // (2 * run)
    ]


def drop_duplicates(rows: Rows) -> Rows:
    """Drop repeated rows. Sorting keys with the fields | hash | row number | brings the repeats together."""
    if len(rows) < 2:
        return rows
    number_mask = low_bits(len(rows).bit_length())
    keys = np.arange(len(rows))
    for span in chunks(len(rows)):
        hashed = rows.low[span] * _MULTIPLIERS[-1]
        for place, multiplier in zip(rows.literals[:, span], _MULTIPLIERS, strict=False):
            hashed += place * multiplier
        keys[span] |= hashed & ~number_mask
    keys.sort()
    (same_hash,) = ((keys[1:] ^ keys[:-1]).view(np.uint64) <= number_mask).nonzero()
    if not len(same_hash):
        return rows
    first, second = keys[same_hash] & number_mask, keys[same_hash + 1] & number_mask
    same_literals = (rows.literals.take(first, axis=1) == rows.literals.take(second, axis=1)).all(axis=0)
    same_bounds = (rows.low[first] == rows.low[second]) & (rows.high[first] == rows.high[second])
    keep = np.ones(len(rows), bool)
    keep[second[same_literals & same_bounds]] = False
    return rows.where(keep)


def forced_literals(rows: Rows) -> Ints:
    """Return the literals that are true because a row needs all of its literals, or none of them."""
    (full,) = ((rows.low == rows.size) | (rows.high == 0)).nonzero()
    literals = rows.literals.take(full, axis=1, mode="wrap")
    return negated_if(literals, rows.high.take(full) == 0).compress((literals != FALSE).ravel())


def find_facts(rows: Rows) -> list[Equalities]:
    """Return the forced literals, and the opposite literals of each row "exactly one of these two"."""
    facts = []
    if len(true := forced_literals(rows)):
        facts.append(all_true(true))
    if len(pairs := rows.are_opposites().nonzero()[0]):
        first, second = (place.take(pairs, mode="wrap") for place in rows.literals[:2])
        facts.append(Equalities(first, negation(second)))
    return facts


def to_constraints(rows: Rows, variables: int) -> Constraints:
    """Convert normalised rows, none of them empty, to linear constraints.

    A run of one literal becomes one weighted term. NOT x is 1 - x, and each such 1 moves into the bounds.
    """
    is_last = rows.literals != FALSE  # marks the last place of each run
    is_last[:-1] &= rows.literals[:-1] != rows.literals[1:]
    (places,) = is_last.T.ravel().nonzero()
    literals = rows.literals.T.ravel().take(places)
    starts = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(count_by_row(is_last), out=starts[1:])
    before_run = np.empty_like(places)  # where the previous run ends, or else the previous row
    before_run[1:] = places[:-1]
    before_run[starts[:-1]] = np.arange(len(rows)) * len(rows.literals) - 1
    weights = np.subtract(places, before_run, out=places)
    weights *= sign_of(literals)
    negations = is_negated(rows.literals).sum(axis=0, dtype=np.int32).astype(np.int64)
    return Constraints(variables, starts, column_of(literals), weights, rows.low - negations, rows.high - negations)
