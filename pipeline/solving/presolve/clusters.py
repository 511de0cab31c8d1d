"""Replaces small clusters of rows by what they imply, for all the copies of a pattern at once.

A variable is *private* to a cluster if no other row uses it, and else *shared*. `shapes` sorts the clusters into
patterns, and `patterns` finds the equal literals of each, and the private variables that the others determine. This
module translates those findings from a pattern's local variables to the real ones of every copy.

Invariant: no row is in two clusters, and only private variables are removed. So what is done to one cluster cannot
disturb another, and all the changes can be made in one step.

The cluster x1 + x2 + x3 = 1 has x3 to itself. So x3 is "neither x1 nor x2", and one clause takes the row's place:

>>> from pipeline.solving.presolve.patterns import PatternBudget as Library
>>> one = np.ones(2, np.int8)
>>> rows = Rows(np.array([[6, 4, 2], [8, 4, 2]]).T, size=3 * one, low=one, high=one)
>>> change = simplify_clusters(rows, np.array([0, NO_CLUSTER]), variables=5, total=None, matcher=PatternMatcher(Library(allowance=1)))
>>> change.definitions[0].targets.tolist(), change.definitions[0].tables.tolist()
([[6]], [[True, False, False, False]])
>>> change.applied_to(rows).literals.T.tolist()  # the other row, and NOT x1 OR NOT x2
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

# The board's mine total, carried through presolve as a weighted sum.
#
# It is kept out of the rows, where it would overlap with all of them.
#
# Invariant: a solution of the rows has the right number of mines exactly if its weighted sum is `target`.
#
# Three cells hold two mines. Once x2 is known to be NOT x1, those two hold one whatever x1 is, and x3 holds the other:
#
# >>> total = RunningTotal(np.array([0, 1, 1, 1]), target=2)
# >>> total.substitute(np.array([0, 2, 3, 4]), variables=3)  # x3 is now called x2
# >>> total.weights.tolist(), total.target
# ([0, 0, 1], 1)


@dataclass(eq=False)
class RunningTotal:
    """`weights` has an entry for each variable. That of the constant variable 0 is 0.

    A weight w on NOT x is w * (1 - x): a weight -w on x, and a constant w that comes off the target.
    """

    weights: Ints
    target: int

    @classmethod
    def of_cells(cls, images: Ints, variables: int, mines: int) -> "RunningTotal":
        """Each cell weighs 1, and cell v is the literal `images[v]` of one of the `variables`."""
        total = cls(np.ones(len(images), np.int8), mines)
        total.substitute(images, variables)
        return total

    def remove(self, weights: Ints, literals: Ints) -> None:
        """Take out the terms `weights[i]` times each of `literals[i]`, which are all that their variables weigh.

        Only their constants go now. The rest goes at the next `substitute`, which must send those variables to `FALSE`.
        """
        self.target += int(weights @ is_negated(literals).sum(axis=1))

    def add(self, weights: Ints, literals: Ints) -> None:
        """Put the terms `weights[i]` times `literals[i]` into the sum."""
        terms = (weights * sign_of(literals)).astype(np.int64, copy=False)
        np.add.at(self.weights, variable_of(literals).astype(np.intp), terms)
        self.target -= int((weights * is_negated(literals)).sum())

    def substitute(self, images: Ints, variables: int) -> None:
        """Replace each variable by its image, a literal of one of the new `variables`."""
        old_weights, self.weights = self.weights, np.zeros(variables, np.int64)
        for span in chunks(len(images)):
            self.add(old_weights[span], images[span])
        self.weights[0] = 0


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
        return stack_rows([rows.where(keep), *self.added])


def simplify_clusters(
    rows: Rows,
    labels: Ints,
    variables: int,
    total: RunningTotal | None,
    matcher: PatternMatcher,
    observer: Observer = NO_OBSERVER,
) -> Change:
    """The change to make. `labels` has for each row a number that the rows of its cluster share, or `NO_CLUSTER`.

    `total` is changed at once: the weight of removed variables moves to the kept ones.
    """
    change = Change()
    traits = literal_traits(_are_private(rows, labels, variables), None if total is None else total.weights)
    for batch in _batches(labels):
        for copies in matcher.copies(rows, batch, traits):
            observer.finds(copies)
            equal, removal = copies.finding
            if equal.size:
                change.facts.append(Equalities(*copies.real(equal).reshape(2, -1)))
            if removal is not None:
                _apply_removal(removal, copies, change, total)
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


def _apply_removal(removal: Removal, copies: PatternCopies, change: Change, total: RunningTotal | None) -> None:
    targets, arguments = copies.literals[removal.removed], copies.literals[removal.kept]
    change.definitions.append(Definition(targets, arguments, removal.tables))
    change.dropped.append(copies.clusters)
    if removal.clauses.size:
        real = copies.real(removal.clauses)  # by place, clause and copy
        change.added.append(clauses_to_rows(real.reshape(len(real), -1)))
    if total is not None:
        total.remove(removal.weights, targets)
        total.target -= removal.weight.constant * len(copies.clusters)
        if any(removal.weight.coefficients):
            total.add(np.repeat(removal.weight.coefficients, len(copies.clusters)), arguments.reshape(-1))


# Takes the clauses of one variable as a cluster, which folds a gate into the gate that reads it.
#
# A cluster that holds every row of a variable has that variable to itself, and may remove it. But a row can be in only
# one cluster at a time. So the candidates are ranked, each row goes to its candidate of the lowest rank, and one that
# gets all of its rows has a cluster. The others wait for a later pass.
#
# Invariant: a variable is tried again only after the number or the sizes of its rows have changed.
#
# Here x2 stands in two clauses, and every other variable in only one:
#
# >>> from pipeline.solving.presolve.rows import clauses_to_rows as clauses
# >>> rows = clauses(np.array([[4, 2], [6, 5], [10, 8]]).T)  # x2 OR x1, x3 OR NOT x2, x5 OR x4
# >>> finder = GateFinder(variables=6)
# >>> finder.untried(rows).tolist()
# [2, 2, -1]
# >>> finder.untried(rows) is None
# True


_MAX_DEGREE = MAX_ROWS // 2
# A fingerprint has the fields | number of rows | their sizes together |, which for a candidate do not overflow.
_SIZE_BITS = 10

# A rank has the fields | degree | scrambled variable | variable |. If ties went by the variable alone, only the
# first gate of a chain would win in each pass.
_VARIABLE_BITS = 32
_SCRAMBLED_BITS = 16
_SCRAMBLER = 40503  # 2^16 over the golden ratio, which sends neighbouring numbers far apart
_LAST_RANK = 1 << 62  # of all that are no candidates; its variable field names the constant, which is never one


class GateFinder:
    def __init__(self, variables: int) -> None:
        self._tried = np.zeros(variables, np.int32)  # each variable's fingerprint when it last had a cluster

    def renumber(self, survivors: Ints) -> None:
        self._tried = self._tried.take(survivors)

    def untried(self, rows: Rows) -> Ints | None:
        """For each row, the variable whose cluster it is in. Those now count as tried. None if no candidate is left."""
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
        labels = np.full(len(rows), NO_CLUSTER, np.int32)
        labels[is_clause] = np.where(has_cluster.take(owners), owners, NO_CLUSTER)
        return labels


def _fingerprints(members: Ints, sizes: Ints, variables: int) -> Ints:
    """For each variable, a number that tells how many rows it has, and how long they are together."""
    fingerprints = np.zeros(variables, np.int64)
    shares = sizes.astype(np.int64) + (1 << _SIZE_BITS)
    for place in members:
        np.add.at(fingerprints, place, shares)
    return fingerprints


def _find_too_wide(members: Ints, is_suspect: Bools) -> Ints:
    """The suspects whose rows together have more variables than a pattern may."""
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
