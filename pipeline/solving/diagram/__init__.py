"""All solutions of a narrow problem as one diagram, which is built and read with array operations.

`solutions_of` builds the diagram of a problem, and `Solutions` answers the questions that need no counting: one
solution with the right total, and the values that each variable can take. The other modules, in the order to read them:

    nodes       the data structure, and the passes that ignore the mine total
    building    from rows to their diagram
    counting    exact counts, and probabilities in floating point with a bound on the error

>>> from pipeline.model.constraints import from_rows
>>> from pipeline.solving.problem import Total
>>> rows = from_rows(4, [([0, 1], [1, 1], 1, 1), ([1, 2], [1, 1], 1, 1)])  # x3 is spare
>>> solutions = solutions_of(Problem(rows, Total(np.ones(4, np.int64), 3)))
>>> solutions.find_solution().tolist(), solutions.possible().false.tolist()
([True, False, True, True], [False, True, False, False])
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Bools, Ints, low_bits, ranges
from pipeline.solving.diagram.building import FULL_EFFORT, Effort, diagram_of, with_trivial_rows
from pipeline.solving.diagram.nodes import Diagram, Possible, SumGoal
from pipeline.solving.problem import Problem
from pipeline.solving.settings import threshold

_GUESSES = 24
_NEAR = 4  # the first guess aims within this distance of the total that fills half of the spare variables
_UNUSED, _LEAST, _GREATEST = 0, 1, 2

_Ends = dict[int, int]  # `_LEAST` or `_GREATEST`, by node
_TotalSets = NDArray[Any]  # a set of totals for each node, as the bits of a Python integer


@dataclass(frozen=True, eq=False)
class Solutions:
    """The solutions of a problem, as a diagram and a goal for its total.

    The diagram has every variable except the `spare` ones and the free ones, which are in no row and have no weight. A
    spare variable is *heavy* when it has the value that makes the total greater.
    """

    diagram: Diagram
    goal: SumGoal
    weights: Ints
    spare: Ints

    @property
    def is_within_reach(self) -> bool:
        """False if the total is below the least that the rows allow, or above the greatest."""
        low, high = self.diagram.total_range
        return low <= self.goal.most and self.goal.least <= high

    def prune(self) -> "Solutions":
        return replace(self, diagram=self.diagram.prune())

    def find_solution(self) -> Bools | None:
        """Return a solution that meets the total, or None if there is none."""
        values = solution_with_total(self.diagram, self.goal)
        if values is not None:
            heavy = self.goal.most - int(self.weights @ values)
            values[self.spare] = (np.arange(len(self.spare)) < heavy) ^ (self.weights[self.spare] < 0)
        return values

    def nearest_solution(self) -> Bools:
        """Return a solution of the rows with the least or the greatest total, whichever is towards the goal."""
        return extreme_solution(self.diagram, greatest=self.goal.most > self.diagram.extremes.low[self.diagram.root])

    def possible(self) -> Possible:
        """Return the values that each variable takes in some solution. The problem must have a solution."""
        diagram, goal = self.diagram, self.goal
        if _is_goal_always_reachable(diagram, goal):
            in_use, can_be_heavy, can_be_light = diagram.reachable(), True, True
        else:
            sets = _attainable_totals(diagram)
            in_use = _completable_nodes(diagram, sets, goal)
            can_be_heavy = _totals_in_goal(diagram, sets, SumGoal(goal.least, goal.most - 1)) != 0
            can_be_light = _totals_in_goal(diagram, sets, SumGoal(goal.least + 1, goal.most)) != 0
        true, false = (self.by_variable(by_box, True) for by_box in diagram.possible(in_use))
        is_negative = self.weights[self.spare] < 0
        true[self.spare] = np.where(is_negative, can_be_light, can_be_heavy)
        false[self.spare] = np.where(is_negative, can_be_heavy, can_be_light)
        return Possible(true, false)

    def by_variable(self, by_box: np.ndarray, otherwise: float) -> np.ndarray:
        """Give each variable the entry of its box, or `otherwise` if it is in no box."""
        return np.append(by_box, otherwise)[self.diagram.boxes.of_variable]  # `NO_BOX` is -1, the appended entry


def solutions_of(problem: Problem, effort: Effort = FULL_EFFORT) -> Solutions | None:
    """Return the problem's solutions, or None if its rows alone have none. Raise `TooWide` beyond the `effort`."""
    system, total, spare = problem.system, problem.total, problem.spare()
    weights = problem.weights()
    if len(isolated := np.flatnonzero(problem.loose() & (np.abs(weights) > 1))):
        system = with_trivial_rows(system, isolated)
    diagram = diagram_of(system, weights, effort)
    if diagram is None:
        return None
    most = 0 if total is None else total.target + int(np.count_nonzero(weights[spare] < 0))
    return Solutions(diagram, SumGoal(most - len(spare), most), weights, spare)


def extreme_solution(diagram: Diagram, greatest: bool) -> Bools:
    """Return a solution of the rows that has the least or the greatest total."""
    return _expand_ends(diagram, {diagram.root: _GREATEST if greatest else _LEAST})


# Finding one solution


def solution_with_total(diagram: Diagram, goal: SumGoal) -> Bools | None:
    """Return values of the diagram's variables whose total meets the goal, or None if there are none.

    A node's least and greatest totals, its *ends*, are sure to have solutions, and those of many nodes can be found
    together. So the descent from the root splits the total until only ends are left. It first guesses the splits, which
    needs only the extremes, but fails if it runs into a gap between a node's totals. After some failures it computes
    the sets of all totals, which always decide.

    As far as possible, about half of the spare variables are left to be filled.
    """
    low, high = diagram.total_range
    if goal.most < low or goal.least > high:
        return None
    middle = min(max((goal.least + goal.most) // 2, low), high)
    near = SumGoal(max(goal.least, middle - _NEAR), min(goal.most, middle + _NEAR))
    random = Random(0)
    for attempt in range(threshold(_GUESSES, low=0)):
        if ends := _guess_ends(diagram, goal if attempt else near, random):
            return _expand_ends(diagram, ends)
    sets = _attainable_totals(diagram)
    if not (reachable := _totals_in_goal(diagram, sets, goal)):
        return None
    return _expand_ends(diagram, _trace_ends(diagram, sets, low + reachable.bit_length() - 1))


def _guess_ends(diagram: Diagram, goal: SumGoal, random: Random) -> _Ends | None:
    """Descend along one random path, and return None if it meets a gap.

    At each node, one child gets an end and the other child gets the remainder. Invariant: the range from `least` to
    `most` overlaps that of `node`.
    """
    low, high = diagram.extremes
    ends: _Ends = {}
    node, (least, most) = diagram.root, goal
    while low[node] < least and high[node] > most:
        left, right = diagram.terms_of(node)
        overlapping = np.flatnonzero((low[left] + low[right] <= most) & (high[left] + high[right] >= least))
        if not len(overlapping):
            return None
        term = overlapping[random.randrange(len(overlapping))]
        first, second = random.sample([int(left[term]), int(right[term])], 2)
        if high[first] + low[second] <= most:
            ends[first], taken, node = _GREATEST, int(high[first]), second
        else:
            ends[second], taken, node = _LEAST, int(low[second]), first
        least, most = least - taken, most - taken
    ends[node] = _LEAST if low[node] >= least else _GREATEST
    return ends


def _trace_ends(diagram: Diagram, sets: _TotalSets, total: int) -> _Ends:
    """Split a total that the root can have into ends, guided by the sets of all totals."""
    low, high = diagram.extremes
    ends: _Ends = {}
    pending = [(diagram.root, total)]
    while pending:
        node, total = pending.pop()
        if total in (low[node], high[node]):
            ends[node] = _LEAST if total == low[node] else _GREATEST
            continue
        for left, right in zip(*diagram.terms_of(node), strict=True):
            excess = total - int(low[left] + low[right])
            if excess >= 0 and (splits := sets[left] & _reverse_bits(sets[right], excess + 1)):
                share = int(low[left]) + splits.bit_length() - 1
                pending += [(int(left), share), (int(right), total - share)]
                break
    return ends


def _expand_ends(diagram: Diagram, ends: _Ends) -> Bools:
    """Return the values of the variables in a solution in which these nodes have these ends."""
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
        chosen = fitting[np.searchsorted(fitting, np.cumsum(lengths) - lengths)]  # the first such term of each node
        states[left[chosen]] = states[right[chosen]] = state[chosen]
    return diagram.values(states != _UNUSED)


# Sets of totals. Going up, bit i stands for a node's least total plus i. Coming down, bit j stands for its greatest
# total minus j, and says that the rest of the diagram can complete that total. With those two orders, both passes
# need only one operation, the sumset.


@lru_cache(maxsize=1 << 12)
def _sumset(ours: int, theirs: int) -> int:
    """Return the set of all sums of a member of each set.

    For each run of consecutive members of one set, the other set is shifted and repeated over the length of the run. A
    node with the totals 3 and 5, times one with the totals 0 and 1, has all totals from 3 to 6:

    >>> bin(_sumset(0b101, 0b11))
    '0b1111'
    """
    if (ours ^ ours >> 1).bit_count() < (theirs ^ theirs >> 1).bit_count():
        ours, theirs = theirs, ours
    result = 0
    while theirs:
        start = (theirs & -theirs).bit_length() - 1
        rest = theirs & (theirs + (1 << start))  # the carry clears the lowest run
        length = (theirs ^ rest).bit_length() - start
        repeated, covered = ours, 1
        while covered < length:
            step = min(covered, length - covered)
            repeated |= repeated << step
            covered += step
        result |= repeated << start
        theirs = rest
    return result


_sumsets = np.frompyfunc(_sumset, 2, 1)


def _reverse_bits(totals: int, width: int) -> int:
    """Return the lowest `width` bits in reverse order."""
    return int(f"{totals & low_bits(width):0{width}b}"[::-1], 2)


def _attainable_totals(diagram: Diagram) -> _TotalSets:
    """Return the set of totals that each node can have."""
    sets = np.ones(diagram.root + 1, object)
    for layer in diagram.all_layers:
        terms = _sumsets(sets.take(layer.left), sets.take(layer.right)) << diagram.offsets(layer)
        sets[layer.nodes] = np.bitwise_or.reduceat(terms, layer.starts)
    return sets


def _totals_in_goal(diagram: Diagram, sets: _TotalSets, goal: SumGoal) -> int:
    """Return the root's totals that meet the goal, counted from its least total."""
    low, high = diagram.total_range
    least, most = max(goal.least, low) - low, min(goal.most, high) - low
    return sets[diagram.root] & (low_bits(most + 1) ^ low_bits(least)) if least <= most else 0


def _completable_nodes(diagram: Diagram, sets: _TotalSets, goal: SumGoal) -> Bools:
    """Return the mask of the nodes that are in a solution which meets the goal."""
    low, high = diagram.extremes
    widths = high - low + 1
    wanted = np.zeros(diagram.root + 1, object)
    wanted[diagram.root] = _reverse_bits(_totals_in_goal(diagram, sets, goal), int(widths[diagram.root]))
    is_wanted = np.zeros(diagram.root + 1, bool)
    for layer in reversed(diagram.all_layers):
        nodes = layer.nodes
        wanted[nodes] &= (1 << widths[nodes].astype(object)) - 1
        is_wanted[nodes] = wanted[nodes] != 0
        parents = layer.parents()
        in_use = np.flatnonzero(is_wanted.take(parents))
        parents, left, right = parents[in_use], layer.left[in_use], layer.right[in_use]
        for child, sibling in ((left, right), (right, left)):
            beyond = high[parents] - high[child] - low[sibling]  # this many of the sums exceed the child's range
            np.bitwise_or.at(wanted, child, _sumsets(wanted[parents], sets[sibling]) >> beyond)
    is_wanted[: diagram.num_leaves] = wanted[: diagram.num_leaves] & 1 != 0
    return is_wanted


def _is_goal_always_reachable(diagram: Diagram, goal: SumGoal) -> bool:
    """Return True only if any solution of one part, or value of one spare variable, can meet the goal.

    Each part can have its least total or its greatest, which differ by a *step*. Taken from the shortest, the steps and
    the spare variables reach every total in between, as long as no step is longer than all before it together. That
    must hold with any one of them left out, and the goal must be a whole step away from both ends of the range.
    """
    low, high = diagram.extremes
    steps = np.sort(high[diagram.parts] - low[diagram.parts]).astype(np.int64)
    longest = max(int(steps.max(initial=0)), min(goal.spare, 1))
    before_the_last = np.concatenate([[0, 0], np.cumsum(steps)])[: len(steps)]
    has_no_gap = (steps <= goal.spare + before_the_last).all()
    from_ends = min(goal.most - int(low[diagram.root]), int(high[diagram.root]) - goal.least)
    return bool(has_no_gap) and from_ends >= longest
