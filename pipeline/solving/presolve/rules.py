"""Merges equal literals in the rows, and then those that the changed rows make equal, round after round.

The variables keep their numbers meanwhile, so a round with few facts has to rewrite only the rows that they touch.

Invariant: after each round, the rows are normalised and hold only the roots of the classes.

Given x1 = x2, the row x1 + NOT x2 + x3 = 2 forces x3, which the next round takes out of x3 + x4 + x5 + x6 = 2:

>>> two = np.array([2, 2], np.int8)
>>> rows = normalise(np.array([[2, 5, 6, 0], [6, 8, 10, 12]], np.int32).T, low=two, high=two)
>>> result = settle(rows, [Equalities(np.array([2]), np.array([4]))], variables=7, thoroughly=True)
>>> result.roots.tolist(), result.rows.literals.T.tolist(), result.rounds
([0, 2, 2, 1, 8, 10, 12], [[12, 10, 8]], 2)
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints, begins_run, chunks, low_bits, pair_keys, split_keys
from pipeline.model.logic import FALSE, literal_of, negated_if, negation, variable_of
from pipeline.solving.presolve.patterns import PatternCopies
from pipeline.solving.presolve.rows import (
    Equalities,
    Rows,
    UnsatisfiableRows,
    all_true,
    find_facts,
    forced_literals,
    join_equalities,
    normalise,
    stack_rows,
    substitute,
)
from pipeline.solving.settings import threshold
from pipeline.solving.union_find import Contradiction, connected_components, flatten, identity, map_literals, unite

# Whoever wants to follow presolve step by step, as the writer of a proof does.


class Observer:
    """Is told of each step before anything is built on it, in the variables of that moment. This one does nothing."""

    def rewrites(self, rows: Rows, images: Ints) -> None:
        """The variables of these rows are replaced by their images, and opposite literals cancel."""

    def adds(self, left: Rows, right: Rows, sums: Rows, replacing: Ints) -> None:
        """Equations are added in pairs. The sums that are facts are used, and those numbered in `replacing`."""

    def finds(self, copies: PatternCopies) -> None:
        """What a pattern implies is applied to each of its copies."""

    def renumbers(self, images: Ints, survivors: Ints, rows: Rows) -> None:
        """A step ends with these rows. Old variable v is the new literal `images[v]`, and new v was `survivors[v]`."""

    def meets_impossible_sums(self, left: Rows, right: Rows) -> None:
        """The sum of each of these pairs of equations has no solution."""

    def meets_opposed(self, facts: Equalities) -> None:
        """These facts together make some literal equal to its negation."""


NO_OBSERVER = Observer()


# Follows forced literals one at a time. A long chain of them would cost a whole array pass per link.
#
# Each row has room for so many more true literals, and for so many more false ones. When either runs out, the row's
# other literals are forced the other way.
#
# Invariant: the room of a row reflects exactly the literals in the state `_COUNTED`.
#
# >>> from pipeline.solving.presolve.rows import clauses_to_rows as clauses
# >>> propagate(clauses(np.array([[2, 0], [4, 3], [7, 5]]).T), variables=4).tolist()  # x1, so x2, so NOT x3
# [2, 4, 7]


# The states of a literal, in the order in which it passes through them.
_UNKNOWN = 0
_FOUND = 1  # known to be true, and waiting for its turn
_COUNTED = 2  # and taken off the room of its rows


def propagate(rows: Rows, variables: int) -> Ints:
    """Every literal that follows from counting within single rows."""
    # The loop reads single numbers, which is quicker through `data`, a memoryview, than from an array.
    by_row, width = np.ascontiguousarray(rows.literals.T).reshape(-1), len(rows.literals)
    members = by_row.data
    occurrences, starts = _index_occurrences(by_row, width, variables)
    room_for_true, room_for_false = rows.high.copy().data, (rows.size - rows.low).data

    found: list[int] = sorted(set(forced_literals(rows).tolist()))
    state = bytearray([_UNKNOWN]) * literal_of(variables)
    for literal in found:
        state[literal] = _FOUND
    for literal in found:  # which grows on the way
        opposite = negation(literal)
        if state[opposite] != _UNKNOWN:
            raise Contradiction
        state[literal] = _COUNTED
        for member, room, rest_are_false in ((literal, room_for_true, 1), (opposite, room_for_false, 0)):
            for row in occurrences[starts[member] : starts[member + 1]]:
                room[row] -= 1
                if room[row] < 0:
                    raise Contradiction
                if room[row] > 0:
                    continue
                for other in members[row * width : (row + 1) * width]:
                    # `negated_if` and `negation` are written out: the calls cost 8% on a long chain.
                    implied = other ^ rest_are_false
                    if other != FALSE and state[implied] == _UNKNOWN and state[implied ^ 1] != _COUNTED:
                        state[implied] = _FOUND
                        found.append(implied)
    return np.array(found, np.int32)


def _index_occurrences(by_row: Ints, width: int, variables: int) -> tuple[memoryview, memoryview]:
    """Row numbers, and `starts`: the rows of literal l are those from `starts[l]` up to `starts[l + 1]`."""
    (places,) = (by_row != FALSE).nonzero()
    literals = by_row.take(places)
    keys = pair_keys(literals, places // width)
    keys.sort()
    _, row_numbers = split_keys(keys)
    counts = np.bincount(literals, minlength=literal_of(variables))
    return row_numbers.data, np.concatenate([[0], np.cumsum(counts)]).data


_ROWS_PER_FACT = 8  # with more rows than this for each fact, a round picks out those that it touches
_MAX_ROUNDS = 200
# After so many rounds with forced literals, these may be the heads of long chains. Those are quicker to follow one
# literal at a time, although that needs an index of all the rows.
_MAX_FORCING_ROUNDS = 24


class SettleResult(NamedTuple):
    rows: Rows
    roots: Ints  # for each variable, the equal literal of the lowest variable
    rounds: int


def settle(
    rows: Rows, facts: Sequence[Equalities], variables: int, *, thoroughly: bool, observer: Observer = NO_OBSERVER
) -> SettleResult:
    """`rows` need not be normalised, and are not changed. Unless `thoroughly`, it stops once the facts are few."""
    parent = identity(variables)
    _merge(parent, join_equalities(facts), observer)
    observer.rewrites(rows, parent)
    rows = substitute(rows, parent)
    rounds, waits = 1, 0
    facts = find_facts(rows)
    while facts and rounds < _MAX_ROUNDS:
        are_few = _ROWS_PER_FACT * sum(len(fact.left) for fact in facts) < len(rows)
        if are_few and not thoroughly:
            break
        if facts[0].fixes_values:
            waits += 1
        if waits > threshold(_MAX_FORCING_ROUNDS, low=0):
            facts, waits = [*facts, all_true(propagate(rows, variables))], 0
        hooked = _merge(parent, join_equalities(facts), observer)
        if _ROWS_PER_FACT * len(hooked) < len(rows):
            facts = find_facts(_rewrite_touched(rows, hooked, parent, observer))
        else:
            observer.rewrites(rows, parent)
            rows = substitute(rows, parent)
            facts = find_facts(rows)
        rounds += 1
    if rounds > 1:
        flatten(parent)
    return SettleResult(rows.where(rows.can_fail()), parent, rounds)


def _merge(parent: Ints, facts: Equalities, observer: Observer) -> Ints:
    try:
        return unite(parent, *facts)
    except Contradiction:
        observer.meets_opposed(facts)
        raise


def _rewrite_touched(rows: Rows, hooked: Ints, parent: Ints, observer: Observer) -> Rows:
    """Replace the `hooked` variables by their roots, in place. Returns the rows that have changed."""
    is_hooked = np.zeros(len(parent), bool)
    is_hooked[hooked] = True
    is_touched = np.empty(len(rows), bool)
    for span in chunks(len(rows)):
        is_hooked.take(variable_of(rows.literals[:, span]), mode="wrap").any(axis=0, out=is_touched[span])
    (touched,) = is_touched.nonzero()
    before = rows.take(touched)
    observer.rewrites(before, parent)
    after = normalise(map_literals(parent, before.literals), before.low, before.high)
    rows.overwrite(touched, after)
    return after


# Rows that share two variables or more: their sums and differences, and the clusters that they form.
#
# To find them, every pair of variables in a row becomes a key with the fields | variable | variable | row number |.
# One sort then brings together the rows that have the same pair.
#
# Taking x1 + x2 + x3 = 1 from x1 + x2 + x3 + x4 = 2 leaves x4 = 1:
#
# >>> needs = np.array([1, 2], np.int8)
# >>> rows, _ = combine(normalised(np.array([[2, 4, 6, 0], [2, 4, 6, 8]]).T, needs, needs), variables=5)
# >>> rows.literals.T.tolist(), rows.low.tolist()
# ([[6, 4, 2], [8, 0, 0]], [1, 1])


_KEY_BITS = 63
_MAX_VARIABLE_BITS = 31
# Each two places give a stretch of keys that is nearly in order. A merge sort is quickest if those are few.
_MAX_MERGED_PLACES = 5
_PARTNERS = 3  # an equation is combined with this many others for each pair of its variables


def _find_overlaps(rows: Rows, variables: int, reach: int) -> tuple[Ints, Ints]:
    """Pairs of rows with two variables in common. Each row meets the next `reach` others that have the two."""
    row_bits = len(rows).bit_length()
    row_mask = low_bits(row_bits)
    keys = _overlap_keys(rows, variables, row_bits)
    keys.sort(kind="stable" if len(rows.literals) <= _MAX_MERGED_PLACES else None)
    pairs = []
    for span, distance in product(chunks(len(keys)), range(1, reach + 1)):
        earlier, later = keys[:-distance][span], keys[distance:][span]
        same_variables = np.flatnonzero((earlier ^ later) <= row_mask)
        pairs.append([(side.take(same_variables) & row_mask).astype(np.int32) for side in (earlier, later)])
    left, right = np.concatenate(pairs, axis=1)
    return left, right


def _overlap_keys(rows: Rows, variables: int, row_bits: int) -> Ints:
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


def label_overlap_clusters(rows: Rows, variables: int) -> Ints:
    """For each row, the first row that a chain of overlaps links it to."""
    return connected_components(len(rows), *_find_overlaps(rows, variables, reach=1))


def combine_equations(rows: Rows, variables: int, observer: Observer = NO_OBSERVER) -> tuple[Rows, list[Equalities]]:
    """Add and subtract overlapping equations. Returns `rows` itself if none could be shortened.

    A row is replaced only by its combination with an earlier one in the order of (size, position), so all
    the replacements can be made at once and the system stays equivalent.
    """
    equations = np.flatnonzero(rows.low == rows.high)
    equations = equations[np.argsort(rows.size[equations], kind="stable")]
    earlier, later = _find_overlaps(rows.take(equations), variables, _PARTNERS)
    pairs = np.sort(pair_keys(earlier, later).compress(earlier != later))
    earlier, later = split_keys(pairs.compress(begins_run(pairs)))
    if not len(later):
        return rows, []
    targets = np.tile(equations[later], 2)  # once for the sum, and once for the difference
    left, right = rows.take(targets), _in_both_signs(rows.take(equations[earlier]))
    try:
        results = _add_equations(left, right)
    except UnsatisfiableRows as broken:
        observer.meets_impossible_sums(left.take(broken.numbers), right.take(broken.numbers))
        raise
    shorter = np.flatnonzero(results.size < left.size)
    replaced, first = np.unique(targets[shorter], return_index=True)
    replacing = shorter[first]
    observer.adds(left, right, results, replacing)
    if not len(replacing):
        return rows, find_facts(results)
    keep = np.ones(len(rows), bool)
    keep[replaced] = False
    return stack_rows([rows.where(keep), results.take(replacing)]), find_facts(results)


def _in_both_signs(equations: Rows) -> Rows:
    """The equations, and then the same about the negated literals. To add one of those is to subtract."""
    negated = negated_if(equations.literals, equations.literals != FALSE)
    needs = np.concatenate([equations.low, equations.size - equations.low])
    return Rows(np.hstack([equations.literals, negated]), np.tile(equations.size, 2), needs, needs)


def _add_equations(left: Rows, right: Rows) -> Rows:
    needs = left.low + right.low
    return normalise(np.vstack([left.literals, right.literals]), needs, needs)
