"""Numbers the variables and rows of clusters by their roles, so that clusters that differ only in order look alike.

A tile that is turned or mirrored has its cells in another order, and so has a gate whose wires come from elsewhere.
Colour refinement tells the roles apart: a row's colour is a hash of its literals' colours, and a literal's of the rows
that it and its negation stand in. Variables are ranked by colour, and then rows by what they hold.

The result is only a renumbering. Ties and collisions of hashes can make two like clusters look different, and never the
reverse.

In (x1 OR x2) AND (x2 OR x3), and in the same with x1 in the middle, the middle variable gets the same rank:

>>> literals, rows = np.array([[2, 4, 4, 6], [2, 2, 4, 6]]), np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
>>> ranks = roles_of(literals, rows, traits=np.zeros_like(literals), bounds=np.ones((2, 2), int)).ranks
>>> bool(ranks[0, 1] == ranks[1, 0] != ranks[1, 2])
True
"""

from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.logic import FALSE, is_negated, literal_of, negated_if, negation, variable_of

_ROUNDS = 2
_MULTIPLIER = -0x61C8864680B583EB  # 2^64 over the golden ratio
_COLOUR_BITS = 36  # sums of colours are exact in floating point, and a cluster's number fits above one
_PADDING_LAST = 1 << 62


class Roles(NamedTuple):
    """For each literal given: its variable's rank in the cluster, from 1 and 0 for padding, and its row's, from 0."""

    ranks: Ints
    rows: Ints


def roles_of(literals: Ints, rows: Ints, traits: Ints, bounds: Ints) -> Roles:
    """Line j of each array is for cluster j. The first three have its literals, sorted by variable, with the row and
    the trait of each. `bounds` has a number for each row, which is 0 for padding.
    """
    clusters, length = bounds.shape
    is_real = literals != FALSE
    begins = is_real & (np.diff(variable_of(literals), axis=1, prepend=0) != 0)
    cluster_of_variable = begins.nonzero()[0]
    variable = begins.cumsum().reshape(begins.shape)[is_real] - 1  # these three count through all clusters
    literal = literal_of(variable, is_negated(literals[is_real]))
    row = (rows + length * np.arange(clusters)[:, None])[is_real]

    own_colour, bounds_colour = _mixed(traits[is_real]), _mixed(bounds.ravel())
    colour = own_colour
    for _ in range(_ROUNDS):
        row_colour = _mixed(bounds_colour + _sums(row, colour, bounds.size))
        in_rows = _sums(literal, row_colour[row], 2 * len(cluster_of_variable))
        colour = _mixed(own_colour + _mixed(in_rows[literal]) + in_rows[negation(literal)])

    variable_colour = _mixed(_sums(variable, colour, len(cluster_of_variable)))
    places = _places(cluster_of_variable << _COLOUR_BITS | variable_colour)
    rank = (1 + places - np.searchsorted(cluster_of_variable, cluster_of_variable))[variable]

    is_flipped = in_rows[1::2] > in_rows[::2]
    local = negated_if(literal_of(rank, is_negated(literal)), is_flipped[variable])
    content = bounds_colour + _sums(row, _mixed(local), bounds.size) + _PADDING_LAST * (bounds.ravel() == 0)
    row_rank = content.reshape(bounds.shape).argsort(axis=1, kind="stable").argsort(axis=1).ravel()

    roles = Roles(*np.zeros((2, *literals.shape), np.int32))
    roles.ranks[is_real], roles.rows[is_real] = rank, row_rank[row]
    return roles


def _mixed(values: Ints) -> Ints:
    product = (values.astype(np.int64) + 1) * _MULTIPLIER
    return (product ^ product >> 29) * _MULTIPLIER >> 64 - _COLOUR_BITS & (1 << _COLOUR_BITS) - 1


def _sums(groups: Ints, colours: Ints, count: int) -> Ints:
    return np.bincount(groups, colours, count).astype(np.int64)


def _places(keys: Ints) -> Ints:
    """Where each would stand if they were sorted."""
    places = np.empty(len(keys), np.int64)
    places[keys.argsort(kind="stable")] = np.arange(len(keys))
    return places
