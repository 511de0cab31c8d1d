"""Union-find with signs, on whole arrays. It keeps classes of equal literals, and labels connected components.

Each variable has a parent, a literal that it is known to equal. A root is its own parent.

Invariant: any other parent is a literal of a lower variable. So there are no cycles, the root of a class is its
lowest variable, and a variable with a known value has the root `FALSE` or `TRUE`.

If x3 = NOT x2 and x2 = x1, then x1 is the root of all three:

>>> merge_classes(4, np.array([6, 4]), np.array([5, 2])).tolist()
[0, 2, 2, 3]
"""

import numpy as np

from pipeline.core.arrays import Ints, chunks, concat_flat
from pipeline.model.logic import is_negated, literal_of, negated_if, negation, variable_of

_FEW = 8  # if fewer than one variable in this many needs work, picking them out is quicker than a full pass


class Contradiction(Exception):
    """The constraints have no solution."""


def identity(count: int) -> Ints:
    """Return the images that map each of the variables 0 to `count` - 1 to itself."""
    return np.arange(0, literal_of(count), literal_of(1), dtype=np.int32)


def map_literals(images: Ints, literals: Ints) -> Ints:
    """Return the literals with each variable v replaced by the literal `images[v]`."""
    result = images.take(variable_of(literals), mode="wrap")  # no index wraps, but this mode is quicker
    result ^= is_negated(literals)  # `negated_if`, in place
    return result


def merge_classes(count: int, left: Ints, right: Ints) -> Ints:
    """Return the root literal of each variable, given that `left[i]` equals `right[i]`."""
    parent = identity(count)
    unite(parent, left, right)
    return parent


def unite(parent: Ints, left: Ints, right: Ints) -> Ints:
    """Join the classes of the roots `left[i]` and `right[i]`. Return the former roots, some of them repeatedly.

    Each former root then points at its new root. The variables below it may not, until `flatten` is called.

    The higher root of each pair is hooked under the lower one. If several pairs offer a parent to the same root, it
    takes the lowest, and the other pairs are tried again in the next round.
    """
    rounds = []
    while len(left):
        hooked, rejected = _hook(parent, left, right)
        _point_at_roots(parent, hooked)
        rounds.append(hooked)
        if not len(rejected):
            break
        left, right = map_literals(parent, left.take(rejected)), map_literals(parent, right.take(rejected))
        if np.count_nonzero(left == negation(right)):
            raise Contradiction
        (apart,) = (left != right).nonzero()
        left, right = left.take(apart), right.take(apart)
    for hooked in rounds[-2::-1]:  # the roots of one round may have been hooked in the next
        for span in chunks(len(hooked)):
            variables = hooked[span].astype(np.intp)
            parent[variables] = map_literals(parent, parent.take(variables, mode="wrap"))
    return concat_flat(rounds)


def _hook(parent: Ints, left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """Hook the higher variable of each pair. Return those variables, and the indices of the rejected pairs."""
    hooked, offers = np.empty((2, len(left)), np.int32)
    for span in chunks(len(left)):
        higher, lower = np.maximum(left[span], right[span]), np.minimum(left[span], right[span])
        hooked[span], offers[span] = variable_of(higher), negated_if(lower, is_negated(higher))
        np.minimum.at(parent, hooked[span].astype(np.intp), offers[span])
    is_rejected = np.empty(len(left), bool)
    for span in chunks(len(left)):
        is_rejected[span] = parent.take(hooked[span], mode="wrap") != offers[span]
    return hooked, is_rejected.nonzero()[0]


def _point_at_roots(parent: Ints, variables: Ints) -> None:
    if len(variables) * _FEW < len(parent):
        _jump_pointers(parent, variables)
    else:
        flatten(parent)


def flatten(parent: Ints) -> None:
    """Point every variable at its root. The chunks go from low to high, so a long path stays within one chunk."""
    for span in chunks(len(parent)):
        above = parent[span]
        while True:
            further = map_literals(parent, above)
            has_moved = further != above
            above[:] = further
            moved = np.count_nonzero(has_moved)
            if moved * _FEW <= len(above):
                break
        if moved:
            _jump_pointers(parent, has_moved.nonzero()[0] + span.start)


def _jump_pointers(parent: Ints, variables: Ints) -> None:
    """Replace each variable's parent by its grandparent, until all of them point at roots."""
    above = parent.take(variables)
    while len(variables):
        further = map_literals(parent, above)
        (moved,) = (further != above).nonzero()
        variables, above = variables.take(moved), further.take(moved)
        parent[variables] = above


def connected_components(count: int, left: Ints, right: Ints) -> Ints:
    """Return the lowest node of each node's component, in the graph with the edges `left[i]` to `right[i]`.

    Each node is treated as a variable that is never negated, so node 0 is like any other.
    """
    return variable_of(merge_classes(count, literal_of(left), literal_of(right)))
