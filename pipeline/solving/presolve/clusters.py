"""Replaces small clusters of rows by what they imply, for all the copies of a pattern at once.

A cluster is either a group of overlapping rows (see `rules`), or all the clauses of one variable (see `GateFinder`). A
variable is *private* to a cluster if no other row uses it, and *shared* otherwise. `patterns` finds each pattern's
equal literals, and the private variables that the others determine. This module translates those results from the
pattern's local variables to the real ones of every copy, and moves the removed variables' weight in the mine total.

Invariant: no row is in two clusters, and only private variables are removed. So what is done to one cluster cannot
disturb another, and all the changes can be made in one step.

In the cluster x1 + x2 + x3 = 1, x3 is private. So x3 is "neither x1 nor x2", and one clause takes the row's place:

>>> one = np.ones(2, np.int8)
>>> rows = Rows(np.array([[6, 4, 2], [8, 4, 2]]).T, size=3 * one, low=one, high=one)
>>> matcher = PatternMatcher(max_patterns=1)
>>> change = simplify_clusters(rows, np.array([0, _NO_CLUSTER]), variables=5, total=None, matcher=matcher)
>>> change.definitions[0].targets.tolist(), change.definitions[0].tables.tolist()
([[6]], [[True, False, False, False]])
>>> change.apply(rows).literals.T.tolist()  # the other row, and NOT x1 OR NOT x2
[[8, 4, 2], [3, 5, 0]]
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from pipeline.core.arrays import Bools, Ints, begins_run, chunks, low_bits, pair_keys, split_keys
from pipeline.model.logic import is_negated, sign_of, variable_of
from pipeline.solving.presolve.patterns import (
    MAX_VARIABLES,
    NO_ROW,
    PatternCopies,
    PatternMatcher,
    Removal,
    literal_traits,
)
from pipeline.solving.presolve.rows import Equalities, Rows, clauses_to_rows, stack_rows
from pipeline.solving.presolve.rules import NO_OBSERVER, Observer
from pipeline.solving.presolve.trail import Definition

_MAX_ROWS = 24  # a larger cluster is left alone
_NO_CLUSTER = -1
_BATCH_CLUSTERS = 1 << 13
_FEW_CLUSTERS = 32  # a length with at most this many clusters is rare, and the rare lengths share one batch


@dataclass
class Change:
    """What the clusters imply. `dropped` holds row numbers, and `added` holds the clauses that replace those rows."""

    facts: list[Equalities] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    dropped: list[Ints] = field(default_factory=list)
    added: list[Rows] = field(default_factory=list)

    def apply(self, rows: Rows) -> Rows:
        keep = np.ones(len(rows), bool)
        for dropped in self.dropped:
            keep[dropped] = False
        return stack_rows([rows.where(keep), *self.added])


@dataclass(eq=False)
class RunningTotal:
    """The board's mine total, carried through presolve as a weighted sum. As a row, it would overlap all the others.

    `weights` has an entry for each variable, which is 0 for the constant variable 0. A weight w on NOT x means
    w * (1 - x): a weight -w on x, and a constant w that comes off the target.

    Invariant: a solution of the rows has the right number of mines exactly if its weighted sum is `target`.

    Three cells hold two mines. Once x2 is known to be NOT x1, those two hold one mine, and x3 holds the other:

    >>> total = RunningTotal(np.array([0, 1, 1, 1]), target=2)
    >>> total.substitute(np.array([0, 2, 3, 4]), variables=3)  # x3 is now called x2
    >>> total.weights.tolist(), total.target
    ([0, 0, 1], 1)
    """

    weights: Ints
    target: int

    @classmethod
    def of_cells(cls, images: Ints, variables: int, mines: int) -> "RunningTotal":
        """Start a total in which each cell weighs 1. Cell v is the literal `images[v]` of one of the `variables`."""
        total = cls(np.ones(len(images), np.int8), mines)
        total.substitute(images, variables)
        return total

    def remove(self, weights: Ints, literals: Ints) -> None:
        """Remove the terms `weights[i]` times each of `literals[i]`, which must be their variables' whole weight.

        Only the constants go now. The rest goes at the next `substitute`, which must map those variables to `FALSE`.
        """
        self.target += int(weights @ is_negated(literals).sum(axis=1))

    def add(self, weights: Ints, literals: Ints) -> None:
        """Add the terms `weights[i]` times `literals[i]` to the sum."""
        terms = (weights * sign_of(literals)).astype(np.int64, copy=False)
        np.add.at(self.weights, variable_of(literals).astype(np.intp), terms)
        self.target -= int((weights * is_negated(literals)).sum())

    def substitute(self, images: Ints, variables: int) -> None:
        """Replace each variable by its image, a literal of one of the new `variables`."""
        old_weights, self.weights = self.weights, np.zeros(variables, np.int64)
        for span in chunks(len(images)):
            self.add(old_weights[span], images[span])
        self.weights[0] = 0


def simplify_clusters(
    rows: Rows,
    labels: Ints,
    variables: int,
    total: RunningTotal | None,
    matcher: PatternMatcher,
    observer: Observer = NO_OBSERVER,
) -> Change:
    """Return the change to make. `labels` gives each row the number of its cluster, or `_NO_CLUSTER`.

    `total` is modified at once: the weight of the removed variables moves to the kept ones.
    """
    change = Change()
    traits = literal_traits(_find_private(rows, labels, variables), None if total is None else total.weights)
    for batch in _batch_by_length(labels):
        for copies in matcher.copies(rows, batch, traits):
            observer.on_pattern(copies)
            equal, removal = copies.implications
            if equal.size:
                change.facts.append(Equalities(*copies.instantiate(equal).reshape(2, -1)))
            if removal is not None:
                _apply_removal(removal, copies, change, total)
    return change


def _find_private(rows: Rows, labels: Ints, variables: int) -> Bools:
    """Mark the private variables. Each takes the label of one of its rows, and is private if its other rows agree."""
    owners, is_private = np.empty(variables, labels.dtype), np.ones(variables, bool)
    for span in chunks(len(rows)):
        owners[variable_of(rows.literals[:, span]).astype(np.intp)] = labels[span]
    for span in chunks(len(rows)):
        members = variable_of(rows.literals[:, span]).astype(np.intp)
        is_private[members.compress((owners.take(members, mode="wrap") != labels[span]).ravel())] = False
    return is_private


def _batch_by_length(labels: Ints) -> Iterator[Ints]:
    """Yield batches of clusters of one length, commonest first, and last the clusters of all rare lengths.

    `batch[j]` has the row numbers of cluster j, padded with `NO_ROW`.
    """
    (clustered,) = (labels != _NO_CLUSTER).nonzero()
    by_cluster = clustered.take(labels.take(clustered).argsort(kind="stable"))
    (starts,) = begins_run(labels.take(by_cluster)).nonzero()
    too_long = _MAX_ROWS + 1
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


def _apply_removal(removal: Removal, copies: PatternCopies, change: Change, total: RunningTotal | None) -> None:
    targets, arguments = copies.literals[removal.removed], copies.literals[removal.kept]
    change.definitions.append(Definition(targets, arguments, removal.tables))
    change.dropped.append(copies.clusters)
    if removal.clauses.size:
        literals = copies.instantiate(removal.clauses)  # by place, clause and copy
        change.added.append(clauses_to_rows(literals.reshape(len(literals), -1)))
    if total is not None:
        total.remove(removal.weights, targets)
        total.target -= removal.weight.constant * len(copies.clusters)
        if any(removal.weight.coefficients):
            total.add(np.repeat(removal.weight.coefficients, len(copies.clusters)), arguments.reshape(-1))


# Clusters that fold gates

_MAX_DEGREE = _MAX_ROWS // 2
# A fingerprint has the fields | number of rows | their sizes together |, which for a candidate do not overflow.
_SIZE_BITS = 10

# A rank has the fields | degree | scrambled variable | variable |. If ties went by the variable alone, only the
# first gate of a chain would win in each pass.
_VARIABLE_BITS = 32
_SCRAMBLED_BITS = 16
_SCRAMBLER = 40503  # 2^16 over the golden ratio, which sends neighbouring numbers far apart
_LAST_RANK = 1 << 62  # for variables that are not candidates; its variable field is 0, which is never a candidate


class GateFinder:
    """Makes a cluster of all the clauses of one variable, which folds a gate into the gate that reads it.

    The variable is private to such a cluster, and so may be removed. But a row can be in only one cluster at a time.
    So the candidate variables are ranked, each row goes to its candidate of the lowest rank, and a candidate that gets
    all of its rows has a cluster. The others wait for a later pass.

    Invariant: a variable is tried again only after the number or the sizes of its rows have changed.

    Here x2 stands in two clauses, and every other variable in only one:

    >>> rows = clauses_to_rows(np.array([[4, 2], [6, 5], [10, 8]]).T)  # x2 OR x1, x3 OR NOT x2, x5 OR x4
    >>> finder = GateFinder(variables=6)
    >>> finder.next_clusters(rows).tolist()
    [2, 2, -1]
    >>> finder.next_clusters(rows) is None
    True
    """

    def __init__(self, variables: int) -> None:
        self._tried = np.zeros(variables, np.int32)  # each variable's fingerprint when it last had a cluster

    def renumber(self, survivors: Ints) -> None:
        self._tried = self._tried.take(survivors)

    def next_clusters(self, rows: Rows) -> Ints | None:
        """Label each row with the variable whose cluster it is in, or return None if no untried candidate is left."""
        is_clause = rows.are_clauses()
        if not is_clause.any():
            return None
        members = variable_of(rows.literals.compress(is_clause, axis=1)).astype(np.intp)
        fingerprints = _fingerprints(members, rows.size.compress(is_clause), len(self._tried))
        degrees = fingerprints >> _SIZE_BITS
        is_candidate = (fingerprints != self._tried) & (degrees > 1) & (degrees <= _MAX_DEGREE)
        is_candidate[0] = False
        if is_candidate.any():
            is_candidate[variable_of(rows.literals.compress(~is_clause, axis=1))] = False
        most_neighbours = (fingerprints & low_bits(_SIZE_BITS)) - degrees
        if (suspects := is_candidate & (most_neighbours >= MAX_VARIABLES)).any():
            too_wide = _find_too_wide(members, suspects)  # each would only keep its neighbours waiting for a pass
            self._tried[too_wide], is_candidate[too_wide] = fingerprints[too_wide], False
        if not is_candidate.any():
            return None
        owners = _ranks(is_candidate, degrees).take(members).min(axis=0) & low_bits(_VARIABLE_BITS)
        has_cluster = is_candidate.copy()
        has_cluster[members.compress((members != owners).ravel())] = False
        self._tried[has_cluster] = fingerprints[has_cluster]
        labels = np.full(len(rows), _NO_CLUSTER, np.int32)
        labels[is_clause] = np.where(has_cluster.take(owners), owners, _NO_CLUSTER)
        return labels


def _fingerprints(members: Ints, sizes: Ints, variables: int) -> Ints:
    """Return for each variable a number that encodes how many rows it has, and their total size."""
    fingerprints = np.zeros(variables, np.int64)
    shares = sizes.astype(np.int64) + (1 << _SIZE_BITS)
    for place in members:
        np.add.at(fingerprints, place, shares)
    return fingerprints


def _find_too_wide(members: Ints, is_suspect: Bools) -> Ints:
    """Return the suspects whose rows together have more variables than a pattern may have."""
    places, rows = is_suspect.take(members).nonzero()
    together = members.take(rows, axis=1)
    keys = pair_keys(members[places, rows], together).compress((together != 0).ravel())
    keys.sort()
    suspects, _ = split_keys(keys.compress(begins_run(keys)))
    return np.flatnonzero(np.bincount(suspects) > MAX_VARIABLES)


def _ranks(is_candidate: Bools, degrees: Ints) -> Ints:
    (candidates,) = is_candidate.nonzero()
    scrambled = (candidates * _SCRAMBLER) & low_bits(_SCRAMBLED_BITS)
    ranks = np.full(len(degrees), _LAST_RANK)
    ranks[candidates] = (degrees.take(candidates) << _SCRAMBLED_BITS | scrambled) << _VARIABLE_BITS | candidates
    return ranks
