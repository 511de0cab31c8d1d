"""Which totals each node can have, and which nodes are in a solution whose total meets the goal.

A set of totals is a Python integer. Going up, bit i stands for the node's least total plus i. Coming down, bit j stands
for its greatest total minus j, and says that the rest of the diagram can complete that total. In those two directions,
both passes need only the set of all sums of two sets.

A node with the totals 3 and 5, times one with the totals 0 and 1, has all from 3 to 6:

>>> bin(sums(0b101, 0b11))
'0b1111'
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Bools, low_bits
from pipeline.solving.diagram.nodes import Diagram, SumGoal

Sets = NDArray[Any]  # of Python integers


@lru_cache(maxsize=1 << 12)
def sums(ours: int, theirs: int) -> int:
    """One shifted copy of a set for each run of the other, smeared over the length of that run."""
    if (ours ^ ours >> 1).bit_count() < (theirs ^ theirs >> 1).bit_count():
        ours, theirs = theirs, ours
    result = 0
    while theirs:
        start = (theirs & -theirs).bit_length() - 1
        rest = theirs & (theirs + (1 << start))  # the carry clears the lowest run
        length = (theirs ^ rest).bit_length() - start
        smeared, covered = ours, 1
        while covered < length:
            step = min(covered, length - covered)
            smeared |= smeared << step
            covered += step
        result |= smeared << start
        theirs = rest
    return result


def mirrored(totals: int, width: int) -> int:
    """The lowest `width` bits in the opposite order."""
    return int(f"{totals & low_bits(width):0{width}b}"[::-1], 2)


_each_sums = np.frompyfunc(sums, 2, 1)


def attainable(diagram: Diagram) -> Sets:
    sets = np.ones(diagram.root + 1, object)
    for layer in diagram.all_layers:
        terms = _each_sums(sets.take(layer.left), sets.take(layer.right)) << diagram.offsets(layer)
        sets[layer.nodes] = np.bitwise_or.reduceat(terms, layer.starts)
    return sets


def meeting(diagram: Diagram, sets: Sets, goal: SumGoal) -> int:
    """The totals of the root that meet the goal, counted from its least."""
    low, high = diagram.total_range
    least, most = max(goal.least, low) - low, min(goal.most, high) - low
    return sets[diagram.root] & (low_bits(most + 1) ^ low_bits(least)) if least <= most else 0


def completable(diagram: Diagram, sets: Sets, goal: SumGoal) -> Bools:
    """The nodes that are in a solution which meets the goal."""
    low, high = diagram.extremes
    widths = high - low + 1
    wanted = np.zeros(diagram.root + 1, object)
    wanted[diagram.root] = mirrored(meeting(diagram, sets, goal), int(widths[diagram.root]))
    is_wanted = np.zeros(diagram.root + 1, bool)
    for layer in reversed(diagram.all_layers):
        nodes = layer.nodes
        wanted[nodes] &= (1 << widths[nodes].astype(object)) - 1
        is_wanted[nodes] = wanted[nodes] != 0
        parents = layer.parents()
        in_use = np.flatnonzero(is_wanted.take(parents))
        parents, left, right = parents[in_use], layer.left[in_use], layer.right[in_use]
        for child, sibling in ((left, right), (right, left)):
            beyond = high[parents] - high[child] - low[sibling]  # so many of the sums are more than the child can have
            np.bitwise_or.at(wanted, child, _each_sums(wanted[parents], sets[sibling]) >> beyond)
    is_wanted[: diagram.num_leaves] = wanted[: diagram.num_leaves] & 1 != 0
    return is_wanted


def leaves_room(diagram: Diagram, goal: SumGoal) -> bool:
    """True only if any solution of one part, or value of one spare variable, can be completed to meet the goal.

    Each part can have its least total or its greatest. Taken from the narrowest, those steps and the spare variables
    reach every total in between, as long as no step is longer than all before it. That must hold with any one of them
    left out, and the goal must be a whole step from both ends.
    """
    low, high = diagram.extremes
    steps = np.sort(high[diagram.parts] - low[diagram.parts]).astype(np.int64)
    longest = max(int(steps.max(initial=0)), min(goal.spare, 1))
    before_the_last = np.concatenate([[0, 0], np.cumsum(steps)])[: len(steps)]
    has_no_gap = (steps <= goal.spare + before_the_last).all()
    from_ends = min(goal.most - int(low[diagram.root]), int(high[diagram.root]) - goal.least)
    return bool(has_no_gap) and from_ends >= longest
