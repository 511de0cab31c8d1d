"""All the solutions of a narrow problem as one diagram, built and read with array operations.

In the order to read them:

    nodes       what a diagram is, and the passes over it that ignore the mine total
    building    from a problem to its diagram, with the help of
      boxes       variables that no row tells apart
      schedule    which tables to merge, and in what order
      leaves      the table of each row
    totals      which totals each node can have, and which of them lead to the target
    descent     one solution with the right total
    exact       counts and marginals in whole numbers
    floating    marginals in floating point, with a bound on the error
    solutions   a whole problem, with the variables that are in no row
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Bools, Ints, low_bits, ranges
from pipeline.model.constraints import Constraints, join_constraints
from pipeline.solving.diagram.building import FULL_EFFORT, Effort, diagram_of
from pipeline.solving.diagram.nodes import Diagram, Possible, SumGoal
from pipeline.solving.problem import Problem
from pipeline.solving.settings import threshold

# Which totals each node can have, and which nodes are in a solution whose total meets the goal.
#
# A set of totals is a Python integer. Going up, bit i stands for the node's least total plus i. Coming down, bit j stands
# for its greatest total minus j, and says that the rest of the diagram can complete that total. In those two directions,
# both passes need only the set of all sums of two sets.
#
# A node with the totals 3 and 5, times one with the totals 0 and 1, has all from 3 to 6:
#
# >>> bin(sums(0b101, 0b11))
# '0b1111'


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


# One solution whose total meets the goal, from the root of a diagram down.
#
# A node's least and greatest totals are sure to have solutions, and those of many nodes can be found together. So a
# descent splits a total until only such *ends* are left. At each node it can give one child an end and the other child
# the remainder, which makes a single path. That needs nothing but the extremes, and fails only if it runs into a gap
# between a node's totals. After some failures, the sets of all totals are worked out, and they leave no doubt.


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
    sets = attainable(diagram)
    if not (reachable := meeting(diagram, sets, goal)):
        return None
    return _completed(diagram, _traced(diagram, sets, low + reachable.bit_length() - 1))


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


def _traced(diagram: Diagram, sets: Sets, total: int) -> Ends:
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
            if excess >= 0 and (splits := sets[left] & mirrored(sets[right], excess + 1)):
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


# A problem as a diagram and a goal, and the questions that need no counting.
#
# >>> from pipeline.model.constraints import from_rows
# >>> from pipeline.solving.problem import Total
# >>> rows = from_rows(4, [([0, 1], [1, 1], 1, 1), ([1, 2], [1, 1], 1, 1)])  # x3 is spare
# >>> solutions = solutions_of(Problem(rows, Total(np.ones(4, np.int64), 3)))
# >>> solutions.one().tolist(), solutions.possible().false.tolist()
# ([True, False, True, True], [False, True, False, False])


@dataclass(frozen=True, eq=False)
class Solutions:
    """The diagram has every variable but the `spare` ones, and those that are in no row and weigh nothing.

    A spare variable is *heavy* when it has the value that makes the total greater.
    """

    diagram: Diagram
    goal: SumGoal
    weights: Ints
    spare: Ints

    @property
    def is_within_reach(self) -> bool:
        """False if the total is less than the least that the rows allow, or more than the greatest."""
        low, high = self.diagram.total_range
        return low <= self.goal.most and self.goal.least <= high

    def pruned(self) -> "Solutions":
        return replace(self, diagram=self.diagram.pruned())

    def one(self) -> Bools | None:
        values = solution(self.diagram, self.goal)
        if values is not None:
            heavy = self.goal.most - int(self.weights @ values)
            values[self.spare] = (np.arange(len(self.spare)) < heavy) ^ (self.weights[self.spare] < 0)
        return values

    def nearest(self) -> Bools:
        """A solution of the rows whose total is the least or the greatest, whichever is on the side of the goal."""
        return extreme(self.diagram, greatest=self.goal.most > self.diagram.extremes.low[self.diagram.root])

    def possible(self) -> Possible:
        """For each variable of a problem that has a solution."""
        diagram, goal = self.diagram, self.goal
        if leaves_room(diagram, goal):
            in_use, can_be_heavy, can_be_light = diagram.reached(), True, True
        else:
            sets = attainable(diagram)
            in_use = completable(diagram, sets, goal)
            can_be_heavy = meeting(diagram, sets, SumGoal(goal.least, goal.most - 1)) != 0
            can_be_light = meeting(diagram, sets, SumGoal(goal.least + 1, goal.most)) != 0
        true, false = (self.by_variable(one, True) for one in diagram.possible(in_use))
        is_negative = self.weights[self.spare] < 0
        true[self.spare] = np.where(is_negative, can_be_light, can_be_heavy)
        false[self.spare] = np.where(is_negative, can_be_heavy, can_be_light)
        return Possible(true, false)

    def by_variable(self, by_box: np.ndarray, otherwise: float) -> np.ndarray:
        return np.append(by_box, otherwise)[self.diagram.boxes.of_variable]  # no box is box -1


def solutions_of(problem: Problem, effort: Effort = FULL_EFFORT) -> Solutions | None:
    """None if the rows have no solution, whatever the total. Raises `TooWide`."""
    system, total, spare = problem.system, problem.total, problem.spare()
    weights = problem.weights()
    if len(weighty := np.flatnonzero(problem.loose() & (np.abs(weights) > 1))):
        ones = np.ones(len(weighty), np.int64)  # a row for each, which allows both values
        system = join_constraints(
            system, Constraints(len(weights), np.arange(len(ones) + 1), weighty, ones, 0 * ones, ones)
        )
    diagram = diagram_of(system, weights, effort)
    if diagram is None:
        return None
    most = 0 if total is None else total.target + int(np.count_nonzero(weights[spare] < 0))
    return Solutions(diagram, SumGoal(most - len(spare), most), weights, spare)
