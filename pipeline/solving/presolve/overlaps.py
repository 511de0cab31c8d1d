"""Rows that share two variables or more: their sums and differences, and the clusters that they form.

To find them, every pair of variables in a row becomes a key with the fields | variable | variable | row number |.
One sort then brings together the rows that have the same pair.

Taking x1 + x2 + x3 = 1 from x1 + x2 + x3 + x4 = 2 leaves x4 = 1:

>>> needs = np.array([1, 2], np.int8)
>>> rows, _ = combine(normalised(np.array([[2, 4, 6, 0], [2, 4, 6, 8]]).T, needs, needs), variables=5)
>>> rows.literals.T.tolist(), rows.low.tolist()
([[6, 4, 2], [8, 0, 0]], [1, 1])
"""

from itertools import product

import numpy as np

from pipeline.core.arrays import Ints, begins_run, chunks, key_pairs, low_bits, pair_keys
from pipeline.core.logic import FALSE, negated_if, variable_of
from pipeline.solving.classes import connected
from pipeline.solving.presolve.observer import NOBODY, Observer
from pipeline.solving.presolve.rows import BrokenRows, Equalities, Rows, facts_of, normalised, stacked

_KEY_BITS = 63
_MAX_VARIABLE_BITS = 31
# Each two places give a stretch of keys that is nearly in order. A merge sort is quickest if those are few.
_MAX_MERGED_PLACES = 5
_PARTNERS = 3  # an equation is combined with this many others for each pair of its variables


def overlapping(rows: Rows, variables: int, reach: int) -> tuple[Ints, Ints]:
    """Pairs of rows with two variables in common. Each row meets the next `reach` others that have the two."""
    row_bits = len(rows).bit_length()
    row_mask = low_bits(row_bits)
    keys = _keys(rows, variables, row_bits)
    keys.sort(kind="stable" if len(rows.literals) <= _MAX_MERGED_PLACES else None)
    pairs = []
    for span, distance in product(chunks(len(keys)), range(1, reach + 1)):
        earlier, later = keys[:-distance][span], keys[distance:][span]
        same_variables = np.flatnonzero((earlier ^ later) <= row_mask)
        pairs.append([(side.take(same_variables) & row_mask).astype(np.int32) for side in (earlier, later)])
    left, right = np.concatenate(pairs, axis=1)
    return left, right


def _keys(rows: Rows, variables: int, row_bits: int) -> Ints:
    """They may lose the high bits of the second variable. A false pair wastes work and does no harm."""
    second_bits = _KEY_BITS - row_bits - variables.bit_length()
    second_mask = low_bits(min(second_bits, _MAX_VARIABLE_BITS))
    places = range(1, len(rows.literals))
    keys = np.empty(sum(second * np.count_nonzero(rows.size > second) for second in places), np.int64)
    done = 0
    for span, second in product(chunks(len(rows)), places):
        long_enough = (rows.size[span] > second).nonzero()[0]
        members = variable_of(rows.literals[: second + 1, span].take(long_enough, axis=1, mode="wrap"))
        firsts = members[:second]
        block = keys[done : done + firsts.size].reshape(firsts.shape)
        block[:] = firsts
        block <<= second_bits + row_bits
        block |= (members[second] & second_mask).astype(np.int64) << row_bits | (long_enough + span.start)
        done += firsts.size
    return keys


def cluster_labels(rows: Rows, variables: int) -> Ints:
    """For each row, the first row that a chain of overlaps links it to."""
    return connected(len(rows), *overlapping(rows, variables, reach=1))


def combine(rows: Rows, variables: int, observer: Observer = NOBODY) -> tuple[Rows, list[Equalities]]:
    """Add and subtract overlapping equations. Returns `rows` itself if none could be shortened.

    A row is replaced only by its combination with an earlier one in the order of (size, position), so all
    the replacements can be made at once and the system stays equivalent.
    """
    equations = np.flatnonzero(rows.low == rows.high)
    equations = equations[np.argsort(rows.size[equations], kind="stable")]
    earlier, later = overlapping(rows.take(equations), variables, _PARTNERS)
    pairs = np.sort(pair_keys(earlier, later).compress(earlier != later))
    earlier, later = key_pairs(pairs.compress(begins_run(pairs)))
    if not len(later):
        return rows, []
    targets = np.tile(equations[later], 2)  # once for the sum, and once for the difference
    left, right = rows.take(targets), _in_both_signs(rows.take(equations[earlier]))
    try:
        results = _sums(left, right)
    except BrokenRows as broken:
        observer.meets_impossible_sums(left.take(broken.numbers), right.take(broken.numbers))
        raise
    shorter = np.flatnonzero(results.size < left.size)
    replaced, first = np.unique(targets[shorter], return_index=True)
    replacing = shorter[first]
    observer.adds(left, right, results, replacing)
    if not len(replacing):
        return rows, facts_of(results)
    keep = np.ones(len(rows), bool)
    keep[replaced] = False
    return stacked([rows.where(keep), results.take(replacing)]), facts_of(results)


def _in_both_signs(equations: Rows) -> Rows:
    """The equations, and then the same about the negated literals. To add one of those is to subtract."""
    negated = negated_if(equations.literals, equations.literals != FALSE)
    needs = np.concatenate([equations.low, equations.size - equations.low])
    return Rows(np.hstack([equations.literals, negated]), np.tile(equations.size, 2), needs, needs)


def _sums(left: Rows, right: Rows) -> Rows:
    needs = left.low + right.low
    return normalised(np.vstack([left.literals, right.literals]), needs, needs)
