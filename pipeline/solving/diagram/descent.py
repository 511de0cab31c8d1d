"""One solution whose total meets the goal, from the root of a diagram down.

A node's least and greatest totals are sure to have solutions, and those of many nodes can be found together. So a
descent splits a total until only such *ends* are left. At each node it can give one child an end and the other child
the remainder, which makes a single path. That needs nothing but the extremes, and fails only if it runs into a gap
between a node's totals. After some failures, the sets of all totals are worked out, and they leave no doubt.
"""

from random import Random

import numpy as np

from pipeline.core.arrays import Bools, ranges
from pipeline.solving.diagram import totals
from pipeline.solving.diagram.nodes import Diagram, SumGoal
from pipeline.solving.thresholds import threshold

_GUESSES = 24
_NEAR = 4  # totals on either side of the one that fills half of the spare variables
_UNUSED, _LEAST, _GREATEST = 0, 1, 2

Ends = dict[int, int]  # `_LEAST` or `_GREATEST`, by node


def solution(diagram: Diagram, goal: SumGoal) -> Bools | None:
    """The value of each variable. It leaves about half of the spare variables to be filled, as far as that can be."""
    low, high = diagram.total_range
    if goal.most < low or goal.least > high:
        return None
    middle = min(max((goal.least + goal.most) // 2, low), high)
    near = SumGoal(max(goal.least, middle - _NEAR), min(goal.most, middle + _NEAR))
    random = Random(0)
    for attempt in range(threshold(_GUESSES, low=0)):
        if ends := _guessed(diagram, goal if attempt else near, random):
            return _completed(diagram, ends)
    sets = totals.attainable(diagram)
    if not (meeting := totals.meeting(diagram, sets, goal)):
        return None
    return _completed(diagram, _traced(diagram, sets, low + meeting.bit_length() - 1))


def extreme(diagram: Diagram, greatest: bool) -> Bools:
    return _completed(diagram, {diagram.root: _GREATEST if greatest else _LEAST})


def _guessed(diagram: Diagram, goal: SumGoal, random: Random) -> Ends | None:
    """Invariant: the goal, which is now that of `node`, overlaps its range."""
    low, high = diagram.extremes
    ends: Ends = {}
    node, (least, most) = diagram.root, goal
    while low[node] < least and high[node] > most:
        left, right = diagram.terms_of(node)
        overlapping = np.flatnonzero((low[left] + low[right] <= most) & (high[left] + high[right] >= least))
        if not len(overlapping):
            return None
        term = overlapping[random.randrange(len(overlapping))]
        one, other = random.sample([int(left[term]), int(right[term])], 2)
        if high[one] + low[other] <= most:
            ends[one], taken, node = _GREATEST, int(high[one]), other
        else:
            ends[other], taken, node = _LEAST, int(low[other]), one
        least, most = least - taken, most - taken
    ends[node] = _LEAST if low[node] >= least else _GREATEST
    return ends


def _traced(diagram: Diagram, sets: totals.Sets, total: int) -> Ends:
    """For a total that the root can have."""
    low, high = diagram.extremes
    ends: Ends = {}
    pending = [(diagram.root, total)]
    while pending:
        node, total = pending.pop()
        if total in (low[node], high[node]):
            ends[node] = _LEAST if total == low[node] else _GREATEST
            continue
        for left, right in zip(*diagram.terms_of(node), strict=True):
            excess = total - int(low[left] + low[right])
            if excess >= 0 and (splits := sets[left] & totals.mirrored(sets[right], excess + 1)):
                share = int(low[left]) + splits.bit_length() - 1
                pending += [(int(left), share), (int(right), total - share)]
                break
    return ends


def _completed(diagram: Diagram, ends: Ends) -> Bools:
    low, high = diagram.extremes
    states = np.full(diagram.root + 1, _UNUSED, np.int8)
    states[list(ends)] = list(ends.values())
    for layer in reversed(diagram.all_layers):
        if not len(places := np.flatnonzero(states[layer.nodes])):
            continue
        lengths = layer.lengths()[places]
        terms, nodes = ranges(layer.starts[places], lengths), np.repeat(places + layer.first, lengths)
        left, right, state = layer.left[terms], layer.right[terms], states[nodes]
        reaches_least = low[left] + low[right] == low[nodes]
        fitting = np.flatnonzero(np.where(state == _LEAST, reaches_least, high[left] + high[right] == high[nodes]))
        chosen = fitting[np.searchsorted(fitting, np.cumsum(lengths) - lengths)]  # the first of each node
        states[left[chosen]] = states[right[chosen]] = state[chosen]
    return diagram.values(states != _UNUSED)
