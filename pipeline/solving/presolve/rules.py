"""The presolve rules that rewrite rows: merging equal literals, unit propagation, and sums of equations.

`settle` applies a batch of facts, and then the facts that follow from the changed rows, until there are none.
`combine_equations` adds and subtracts equations that overlap, which shortens rows and yields new facts. The remaining
rule, which replaces whole clusters of rows, is in `clusters`.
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


class Observer:
    """Follows presolve step by step, as the proof logger does. This base class does nothing.

    Each method is called before presolve builds on the step, and its arguments use the variable numbers of that moment.
    """

    def on_rewrite(self, rows: Rows, images: Ints) -> None:
        """The variables of these rows are replaced by their images, and opposite literals cancel."""

    def on_sums(self, left: Rows, right: Rows, sums: Rows, replacing: Ints) -> None:
        """Equations are added in pairs. Presolve uses the sums that are facts, and those listed in `replacing`."""

    def on_pattern(self, copies: PatternCopies) -> None:
        """The implications of a pattern are applied to each of its copies."""

    def on_renumber(self, images: Ints, survivors: Ints, rows: Rows) -> None:
        """A step ends with these rows. Old variable v becomes `images[v]`, and new variable v was `survivors[v]`."""

    def on_impossible_sums(self, left: Rows, right: Rows) -> None:
        """The sum of each of these pairs of equations has no solution."""

    def on_conflicting_facts(self, facts: Equalities) -> None:
        """These facts together make some literal equal to its negation."""


NO_OBSERVER = Observer()


# Merging equal literals

_ROWS_PER_FACT = 8  # with more rows than this for each fact, a round rewrites only the rows that it touches
_MAX_ROUNDS = 200
# After so many rounds with forced literals, these may be the heads of long chains. Those are quicker to follow one
# literal at a time, although that needs an index of all the rows.
_MAX_FORCING_ROUNDS = 24


class SettleResult(NamedTuple):
    rows: Rows
    roots: Ints  # for each variable, the equal literal of the lowest variable
    rounds: int


def settle(
    rows: Rows, facts: Sequence[Equalities], variables: int, *, to_fixpoint: bool, observer: Observer = NO_OBSERVER
) -> SettleResult:
    """Merge the literals that the facts make equal, and repeat with the facts that the changed rows give.

    `rows` need not be normalised, and are not modified. Without `to_fixpoint`, it stops once a round has few facts.
    The variables keep their numbers, so a round with few facts has to rewrite only the rows that they touch.

    Invariant: after each round, the rows are normalised and hold only the roots of the classes of equal literals.

    Given x1 = x2, the row x1 + NOT x2 + x3 = 2 forces x3, which the next round takes out of x3 + x4 + x5 + x6 = 2:

    >>> two = np.array([2, 2], np.int8)
    >>> rows = normalise(np.array([[2, 5, 6, 0], [6, 8, 10, 12]], np.int32).T, low=two, high=two)
    >>> result = settle(rows, [Equalities(np.array([2]), np.array([4]))], variables=7, to_fixpoint=True)
    >>> result.roots.tolist(), result.rows.literals.T.tolist(), result.rounds
    ([0, 2, 2, 1, 8, 10, 12], [[12, 10, 8]], 2)
    """
    parent = identity(variables)
    _merge(parent, join_equalities(facts), observer)
    observer.on_rewrite(rows, parent)
    rows = substitute(rows, parent)
    rounds, forcing_rounds = 1, 0
    facts = find_facts(rows)
    while facts and rounds < _MAX_ROUNDS:
        are_few = _ROWS_PER_FACT * sum(len(fact.left) for fact in facts) < len(rows)
        if are_few and not to_fixpoint:
            break
        if facts[0].fixes_values:
            forcing_rounds += 1
        if forcing_rounds > threshold(_MAX_FORCING_ROUNDS, low=0):
            facts, forcing_rounds = [*facts, all_true(propagate(rows, variables))], 0
        hooked = _merge(parent, join_equalities(facts), observer)
        if _ROWS_PER_FACT * len(hooked) < len(rows):
            facts = find_facts(_rewrite_touched(rows, hooked, parent, observer))
        else:
            observer.on_rewrite(rows, parent)
            rows = substitute(rows, parent)
            facts = find_facts(rows)
        rounds += 1
    if rounds > 1:
        flatten(parent)
    return SettleResult(rows.where(rows.can_fail()), parent, rounds)


def _merge(parent: Ints, facts: Equalities, observer: Observer) -> Ints:
    """Unite the classes of equal literals, and return the variables that are no longer roots."""
    try:
        return unite(parent, *facts)
    except Contradiction:
        observer.on_conflicting_facts(facts)
        raise


def _rewrite_touched(rows: Rows, hooked: Ints, parent: Ints, observer: Observer) -> Rows:
    """Replace the `hooked` variables by their roots, in place, and return the rows that changed."""
    is_hooked = np.zeros(len(parent), bool)
    is_hooked[hooked] = True
    is_touched = np.empty(len(rows), bool)
    for span in chunks(len(rows)):
        is_hooked.take(variable_of(rows.literals[:, span]), mode="wrap").any(axis=0, out=is_touched[span])
    (touched,) = is_touched.nonzero()
    before = rows.take(touched)
    observer.on_rewrite(before, parent)
    after = normalise(map_literals(parent, before.literals), before.low, before.high)
    rows.overwrite(touched, after)
    return after


# Unit propagation

# The states of a literal, in the order in which it passes through them.
_UNKNOWN = 0
_FOUND = 1  # known to be true, and waiting for its turn
_COUNTED = 2  # and taken off the room of its rows


def propagate(rows: Rows, variables: int) -> Ints:
    """Return every literal that follows by counting within single rows.

    This follows forced literals one at a time, because a long chain of them would cost an array pass for each link.
    Each row has room for so many more true literals, and for so many more false ones. When either runs out, the row's
    other literals are forced the other way.

    Invariant: the room of a row reflects exactly the literals in the state `_COUNTED`.

    >>> from pipeline.solving.presolve.rows import clauses_to_rows
    >>> rows = clauses_to_rows(np.array([[2, 0], [4, 3], [7, 5]]).T)
    >>> propagate(rows, variables=4).tolist()  # x1, so x2, so NOT x3
    [2, 4, 7]
    """
    # The loop reads single numbers, which is quicker through `data`, a memoryview, than from an array.
    by_row, width = np.ascontiguousarray(rows.literals.T).reshape(-1), len(rows.literals)
    members = by_row.data
    occurrences, starts = _index_occurrences(by_row, width, variables)
    room_for_true, room_for_false = rows.high.copy().data, (rows.size - rows.low).data

    found: list[int] = sorted(set(forced_literals(rows).tolist()))
    state = bytearray([_UNKNOWN]) * literal_of(variables)
    for literal in found:
        state[literal] = _FOUND
    for literal in found:  # the list grows during the loop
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
    """Return row numbers and `starts`. The rows of literal l are those from `starts[l]` up to `starts[l + 1]`."""
    (places,) = (by_row != FALSE).nonzero()
    literals = by_row.take(places)
    keys = pair_keys(literals, places // width)
    keys.sort()
    _, row_numbers = split_keys(keys)
    counts = np.bincount(literals, minlength=literal_of(variables))
    return row_numbers.data, np.concatenate([[0], np.cumsum(counts)]).data


# Overlapping rows

_KEY_BITS = 63
_MAX_VARIABLE_BITS = 31
# Each pair of places gives a nearly sorted stretch of keys. A merge sort is quickest if there are few stretches.
_MAX_MERGED_PLACES = 5
_PARTNERS = 3  # an equation is combined with this many others for each pair of its variables


def combine_equations(rows: Rows, variables: int, observer: Observer = NO_OBSERVER) -> tuple[Rows, list[Equalities]]:
    """Add and subtract overlapping equations. Return the rows (`rows` itself if none got shorter) and any new facts.

    A row is replaced only by its combination with an earlier one in the order of (size, position). So all the
    replacements can be made at once, and the system stays equivalent.

    Subtracting x1 + x2 + x3 = 1 from x1 + x2 + x3 + x4 = 2 leaves x4 = 1:

    >>> needs = np.array([1, 2], np.int8)
    >>> rows, _ = combine_equations(normalise(np.array([[2, 4, 6, 0], [2, 4, 6, 8]]).T, needs, needs), variables=5)
    >>> rows.literals.T.tolist(), rows.low.tolist()
    ([[6, 4, 2], [8, 0, 0]], [1, 1])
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
        observer.on_impossible_sums(left.take(broken.numbers), right.take(broken.numbers))
        raise
    shorter = np.flatnonzero(results.size < left.size)
    replaced, first = np.unique(targets[shorter], return_index=True)
    replacing = shorter[first]
    observer.on_sums(left, right, results, replacing)
    if not len(replacing):
        return rows, find_facts(results)
    keep = np.ones(len(rows), bool)
    keep[replaced] = False
    return stack_rows([rows.where(keep), results.take(replacing)]), find_facts(results)


def label_overlap_clusters(rows: Rows, variables: int) -> Ints:
    """Label each row with the first row that a chain of overlaps links it to."""
    return connected_components(len(rows), *_find_overlaps(rows, variables, reach=1))


def _find_overlaps(rows: Rows, variables: int, reach: int) -> tuple[Ints, Ints]:
    """Return pairs of rows that share two variables. A row is paired with the next `reach` rows that have those two.

    Every pair of variables in a row becomes a key with the fields | variable | variable | row number |. One sort then
    brings together the rows that have the same pair.
    """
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
    """Return the keys. They may lose the high bits of the second variable, but a false overlap only wastes work."""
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


def _in_both_signs(equations: Rows) -> Rows:
    """Return the equations, and then the same ones over negated literals. Adding one of those is a subtraction."""
    negated = negated_if(equations.literals, equations.literals != FALSE)
    needs = np.concatenate([equations.low, equations.size - equations.low])
    return Rows(np.hstack([equations.literals, negated]), np.tile(equations.size, 2), needs, needs)


def _add_equations(left: Rows, right: Rows) -> Rows:
    needs = left.low + right.low
    return normalise(np.vstack([left.literals, right.literals]), needs, needs)
