"""Replaces small clusters of rows by what they imply, for all the copies of a pattern at once.

A variable is *private* to a cluster if no other row uses it, and else *shared*. `shapes` sorts the clusters into
patterns, and `patterns` finds the equal literals of each, and the private variables that the others determine. This
module translates those findings from a pattern's local variables to the real ones of every copy.

Invariant: no row is in two clusters, and only private variables are removed. So what is done to one cluster cannot
disturb another, and all the changes can be made in one step.

The cluster x1 + x2 + x3 = 1 has x3 to itself. So x3 is "neither x1 nor x2", and one clause takes the row's place:

>>> from pipeline.solving.presolve.patterns import Library
>>> one = np.ones(2, np.int8)
>>> rows = Rows(np.array([[6, 4, 2], [8, 4, 2]]).T, size=3 * one, low=one, high=one)
>>> change = simplify(rows, np.array([0, NO_CLUSTER]), variables=5, total=None, matcher=Matcher(Library(allowance=1)))
>>> change.definitions[0].targets.tolist(), change.definitions[0].tables.tolist()
([[6]], [[True, False, False, False]])
>>> change.applied_to(rows).literals.T.tolist()  # the other row, and NOT x1 OR NOT x2
[[8, 4, 2], [3, 5, 0]]
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from pipeline.core.arrays import Bools, Ints, begins_run, chunks
from pipeline.core.logic import variable_of
from pipeline.solving.presolve.observer import NOBODY, Observer
from pipeline.solving.presolve.patterns import Removal
from pipeline.solving.presolve.rows import Equalities, Rows, clauses, stacked
from pipeline.solving.presolve.shapes import NO_ROW, Copies, Matcher, traits_of
from pipeline.solving.presolve.total import RunningTotal
from pipeline.solving.presolve.trail import Definition

MAX_ROWS = 24  # a larger cluster is left alone
NO_CLUSTER = -1
_BATCH_CLUSTERS = 1 << 13
_FEW_CLUSTERS = 32  # the lengths that no more clusters have share one batch


@dataclass
class Change:
    """What the clusters imply. `dropped` holds numbers of rows, and `added` the clauses that replace those."""

    facts: list[Equalities] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    dropped: list[Ints] = field(default_factory=list)
    added: list[Rows] = field(default_factory=list)

    def applied_to(self, rows: Rows) -> Rows:
        keep = np.ones(len(rows), bool)
        for dropped in self.dropped:
            keep[dropped] = False
        return stacked([rows.where(keep), *self.added])


def simplify(
    rows: Rows, labels: Ints, variables: int, total: RunningTotal | None, matcher: Matcher, observer: Observer = NOBODY
) -> Change:
    """The change to make. `labels` has for each row a number that the rows of its cluster share, or `NO_CLUSTER`.

    `total` is changed at once: the weight of removed variables moves to the kept ones.
    """
    change = Change()
    traits = traits_of(_are_private(rows, labels, variables), None if total is None else total.weights)
    for batch in _batches(labels):
        for copies in matcher.copies(rows, batch, traits):
            observer.finds(copies)
            equal, removal = copies.finding
            if equal.size:
                change.facts.append(Equalities(*copies.real(equal).reshape(2, -1)))
            if removal is not None:
                _remove(removal, copies, change, total)
    return change


def _are_private(rows: Rows, labels: Ints, variables: int) -> Bools:
    """Each variable takes the label of any one of its rows. It is private if no other row of it disagrees."""
    owners, is_private = np.empty(variables, labels.dtype), np.ones(variables, bool)
    for span in chunks(len(rows)):
        owners[variable_of(rows.literals[:, span]).astype(np.intp)] = labels[span]
    for span in chunks(len(rows)):
        members = variable_of(rows.literals[:, span]).astype(np.intp)
        is_private[members.compress((owners.take(members, mode="wrap") != labels[span]).ravel())] = False
    return is_private


def _batches(labels: Ints) -> Iterator[Ints]:
    """By length: the commonest first, and last the rare ones together. `batch[j]` has the rows of cluster j."""
    (clustered,) = (labels != NO_CLUSTER).nonzero()
    by_cluster = clustered.take(labels.take(clustered).argsort(kind="stable"))
    (starts,) = begins_run(labels.take(by_cluster)).nonzero()
    too_long = MAX_ROWS + 1
    lengths = np.minimum(np.append(starts[1:], len(by_cluster)) - starts, too_long)
    counts = np.bincount(lengths, minlength=too_long + 1)
    counts[too_long] = 0
    for length in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > _FEW_CLUSTERS)].tolist():
        chosen = starts.compress(lengths == length)
        for first in range(0, len(chosen), _BATCH_CLUSTERS):
            yield by_cluster.take(np.arange(length)[:, None] + chosen[first : first + _BATCH_CLUSTERS]).T
    (rare,) = ((counts > 0) & (counts <= _FEW_CLUSTERS)).take(lengths).nonzero()
    if len(rare):
        steps = np.arange(lengths[rare].max())
        padded = by_cluster.take(starts[rare, None] + steps, mode="clip")
        yield np.where(steps < lengths[rare, None], padded, NO_ROW)


def _remove(removal: Removal, copies: Copies, change: Change, total: RunningTotal | None) -> None:
    targets, arguments = copies.literals[removal.removed], copies.literals[removal.kept]
    change.definitions.append(Definition(targets, arguments, removal.tables))
    change.dropped.append(copies.clusters)
    if removal.clauses.size:
        real = copies.real(removal.clauses)  # by place, clause and copy
        change.added.append(clauses(real.reshape(len(real), -1)))
    if total is not None:
        total.remove(removal.weights, targets)
        total.target -= removal.weight.constant * len(copies.clusters)
        if any(removal.weight.coefficients):
            total.add(np.repeat(removal.weight.coefficients, len(copies.clusters)), arguments.reshape(-1))
