"""Classes of equal literals: union-find with signs, on whole arrays.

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

_FEW = 8  # under one variable in so many, it is quicker to pick them out than to treat all alike


class Contradiction(Exception):
    """The constraints have no solution."""


def identity(count: int) -> Ints:
    """The images that leave each of the variables 0 to `count` - 1 as it is."""
    return np.arange(0, literal_of(count), literal_of(1), dtype=np.int32)


def map_literals(images: Ints, literals: Ints) -> Ints:
    """The literals after each variable v is replaced by the literal `images[v]`."""
    result = images.take(variable_of(literals), mode="wrap")  # nothing wraps: this mode is only quicker
    result ^= is_negated(literals)  # `negated_if`, in place
    return result


def merge_classes(count: int, left: Ints, right: Ints) -> Ints:
    """For each variable, the equal literal of the lowest variable, given that `left[i]` equals `right[i]`."""
    parent = identity(count)
    unite(parent, left, right)
    return parent


def unite(parent: Ints, left: Ints, right: Ints) -> Ints:
    """Join the classes of the roots `left[i]` and `right[i]`. Returns those that are roots no more, some repeatedly.

    Each of these then points at its new root. The variables below them may not, until `flatten` is called.

    The higher root of each pair is hooked under the lower. One that several pairs want to hook takes the lowest offer,
    and the other pairs go round again.
    """
    rounds = []
    while len(left):
        hooked, losers = _hook(parent, left, right)
        _point_at_roots(parent, hooked)
        rounds.append(hooked)
        if not len(losers):
            break
        left, right = map_literals(parent, left.take(losers)), map_literals(parent, right.take(losers))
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
    """Returns the higher variable of each pair, and the positions of the pairs whose offers were not taken."""
    hooked, offers = np.empty((2, len(left)), np.int32)
    for span in chunks(len(left)):
        higher, lower = np.maximum(left[span], right[span]), np.minimum(left[span], right[span])
        hooked[span], offers[span] = variable_of(higher), negated_if(lower, is_negated(higher))
        np.minimum.at(parent, hooked[span].astype(np.intp), offers[span])
    has_lost = np.empty(len(left), bool)
    for span in chunks(len(left)):
        has_lost[span] = parent.take(hooked[span], mode="wrap") != offers[span]
    return hooked, has_lost.nonzero()[0]


def _point_at_roots(parent: Ints, variables: Ints) -> None:
    if len(variables) * _FEW < len(parent):
        _shorten(parent, variables)
    else:
        flatten(parent)


def flatten(parent: Ints) -> None:
    """Point every variable at its root. The chunks go from low to high, so no long path leaves the one in hand."""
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
            _shorten(parent, has_moved.nonzero()[0] + span.start)


def _shorten(parent: Ints, variables: Ints) -> None:
    """Pointer jumping, until each of the variables points at a root."""
    above = parent.take(variables)
    while len(variables):
        further = map_literals(parent, above)
        (moved,) = (further != above).nonzero()
        variables, above = variables.take(moved), further.take(moved)
        parent[variables] = above


def connected_components(count: int, left: Ints, right: Ints) -> Ints:
    """For each node of a graph with the edges `left[i]` to `right[i]`, the lowest node of its component.

    Each node stands in as a variable that is never negated, so node 0 is like any other.
    """
    return variable_of(merge_classes(count, literal_of(left), literal_of(right)))
