"""Takes the clauses of one variable as a cluster, which folds a gate into the gate that reads it.

A cluster that holds every row of a variable has that variable to itself, and may remove it. But a row can be in only
one cluster at a time. So the candidates are ranked, each row goes to its candidate of the lowest rank, and one that
gets all of its rows has a cluster. The others wait for a later pass.

Invariant: a variable is tried again only after the number or the sizes of its rows have changed.

Here x2 stands in two clauses, and every other variable in only one:

>>> from pipeline.solving.presolve.rows import clauses
>>> rows = clauses(np.array([[4, 2], [6, 5], [10, 8]]).T)  # x2 OR x1, x3 OR NOT x2, x5 OR x4
>>> finder = GateFinder(variables=6)
>>> finder.untried(rows).tolist()
[2, 2, -1]
>>> finder.untried(rows) is None
True
"""

import numpy as np

from pipeline.core.arrays import Bools, Ints, begins_run, key_pairs, low_bits, pair_keys
from pipeline.core.logic import variable_of
from pipeline.solving.presolve.clusters import MAX_ROWS, NO_CLUSTER
from pipeline.solving.presolve.patterns import MAX_VARIABLES
from pipeline.solving.presolve.rows import Rows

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
            too_wide = _too_wide(members, suspects)  # each would only keep its neighbours waiting for a pass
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


def _too_wide(members: Ints, is_suspect: Bools) -> Ints:
    """The suspects whose rows together have more variables than a pattern may."""
    places, rows = is_suspect.take(members).nonzero()
    together = members.take(rows, axis=1)
    keys = pair_keys(members[places, rows], together).compress((together != 0).ravel())
    keys.sort()
    suspects, _ = key_pairs(keys.compress(begins_run(keys)))
    return np.flatnonzero(np.bincount(suspects) > MAX_VARIABLES)


def _ranks(is_candidate: Bools, degrees: Ints) -> Ints:
    (candidates,) = is_candidate.nonzero()
    scrambled = (candidates * _SCRAMBLER) & low_bits(_SCRAMBLED_BITS)
    ranks = np.full(len(degrees), _LAST_RANK)
    ranks[candidates] = (degrees.take(candidates) << _SCRAMBLED_BITS | scrambled) << _VARIABLE_BITS | candidates
    return ranks
