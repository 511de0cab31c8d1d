"""Merges equal literals in the rows, and then those that the changed rows make equal, round after round.

The variables keep their numbers meanwhile, so a round with few facts has to rewrite only the rows that they touch.

Invariant: after each round, the rows are normalised and hold only the roots of the classes.

Given x1 = x2, the row x1 + NOT x2 + x3 = 2 forces x3, which the next round takes out of x3 + x4 + x5 + x6 = 2:

>>> two = np.array([2, 2], np.int8)
>>> rows = normalised(np.array([[2, 5, 6, 0], [6, 8, 10, 12]], np.int32).T, low=two, high=two)
>>> result = settled(rows, [Equalities(np.array([2]), np.array([4]))], variables=7, thoroughly=True)
>>> result.roots.tolist(), result.rows.literals.T.tolist(), result.rounds
([0, 2, 2, 1, 8, 10, 12], [[12, 10, 8]], 2)
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints, chunks
from pipeline.core.logic import variable_of
from pipeline.solving.classes import Contradiction, flatten, identity, mapped, unite
from pipeline.solving.presolve.observer import NOBODY, Observer
from pipeline.solving.presolve.propagation import propagate
from pipeline.solving.presolve.rows import Equalities, Rows, all_true, facts_of, joined, normalised, substituted
from pipeline.solving.thresholds import threshold

_ROWS_PER_FACT = 8  # with more rows than this for each fact, a round picks out those that it touches
_MAX_ROUNDS = 200
# After so many rounds with forced literals, these may be the heads of long chains. Those are quicker to follow one
# literal at a time, although that needs an index of all the rows.
_MAX_WAITS = 24


class Settled(NamedTuple):
    rows: Rows
    roots: Ints  # for each variable, the equal literal of the lowest variable
    rounds: int


def settled(
    rows: Rows, facts: Sequence[Equalities], variables: int, *, thoroughly: bool, observer: Observer = NOBODY
) -> Settled:
    """`rows` need not be normalised, and are not changed. Unless `thoroughly`, it stops once the facts are few."""
    parent = identity(variables)
    _merge(parent, joined(facts), observer)
    observer.rewrites(rows, parent)
    rows = substituted(rows, parent)
    rounds, waits = 1, 0
    facts = facts_of(rows)
    while facts and rounds < _MAX_ROUNDS:
        are_few = _ROWS_PER_FACT * sum(len(fact.left) for fact in facts) < len(rows)
        if are_few and not thoroughly:
            break
        if facts[0].fixes_values:
            waits += 1
        if waits > threshold(_MAX_WAITS, low=0):
            facts, waits = [*facts, all_true(propagate(rows, variables))], 0
        hooked = _merge(parent, joined(facts), observer)
        if _ROWS_PER_FACT * len(hooked) < len(rows):
            facts = facts_of(_rewrite_touched(rows, hooked, parent, observer))
        else:
            observer.rewrites(rows, parent)
            rows = substituted(rows, parent)
            facts = facts_of(rows)
        rounds += 1
    if rounds > 1:
        flatten(parent)
    return Settled(rows.where(rows.can_fail()), parent, rounds)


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
    after = normalised(mapped(parent, before.literals), before.low, before.high)
    rows.overwrite(touched, after)
    return after
