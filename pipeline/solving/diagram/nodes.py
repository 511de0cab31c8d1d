"""A diagram: all the solutions of some rows, as sums of products.

A *node* stands for a set of partial solutions. A leaf gives values to a few boxes. Any other node is the union of its
*terms*, and a term is every combination of one from its left node with one from its right. The nodes come in layers,
and the children of a layer's terms are in earlier layers, so a pass is a few array operations for each layer.

Invariant: each solution is reached from the root in exactly one way, by taking one term of each node on the way. So the
same diagram counts with + and *, finds the least total with min and +, and so on.

    node 4 = node 0 * node 2  +  node 1 * node 3       the root: a + b = 1 and b + c = 1
    node 0: a=1, b=0    node 1: a=0, b=1    node 2: c=1    node 3: c=0
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Floats, Ints
from pipeline.model.constraints import Constraints, row_of_terms, row_sums

# Variables that no row tells apart share a *box*, whose value is how many of them are true.
#
# The eight cells around a lone clue are one box, so its table has one entry where it would have up to seventy.
#
# >>> from pipeline.model.constraints import from_rows
# >>> system = from_rows(4, [([0, 1, 2], [1, 1, 1], 1, 1), ([2, 3], [1, 1], 1, 1)])
# >>> boxes = boxes_of(system, np.ones(4, np.int64))
# >>> boxes.of_variable.tolist(), boxes.sizes.tolist(), list(boxes.system.rows())
# ([0, 0, 1, 2], [2, 1, 1], [([0, 1], [1, 1], 1, 1), ([1, 2], [1, 1], 1, 1)])


NO_BOX = -1
_MIXERS = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9  # odd, with their bits well spread
_FOLD = 31


@dataclass(frozen=True, eq=False)
class Boxes:
    """`system` has the rows with boxes for variables. `weights` is what one true variable of a box adds to the total.

    A variable that is in no row has `NO_BOX`.
    """

    of_variable: Ints
    sizes: Ints
    weights: Ints
    system: Constraints

    def variables_of(self, boxes: Ints) -> Bools:
        chosen = np.zeros(len(self.sizes) + 1, bool)  # the last is for `NO_BOX`
        chosen[boxes] = True
        return chosen[self.of_variable]

    def spread(self, values: Ints) -> Bools:
        """Values for the variables: in each box, the first so many are true."""
        order = np.argsort(self.of_variable, kind="stable")[np.count_nonzero(self.of_variable == NO_BOX) :]
        place_in_box = np.arange(len(order)) - np.repeat(np.cumsum(self.sizes) - self.sizes, self.sizes)
        result = np.zeros(len(self.of_variable), bool)
        result[order] = place_in_box < np.repeat(values, self.sizes)
        return result


def boxes_of(system: Constraints, weights: Ints) -> Boxes:
    degrees = np.bincount(system.variables, minlength=system.num_variables)
    leaders = _leaders(system, weights, degrees)
    leads = (leaders == np.arange(len(leaders))) & (degrees > 0)
    of_variable = np.where(degrees > 0, (np.cumsum(leads) - 1)[leaders], NO_BOX)
    stays = leads[system.variables]
    starts = np.concatenate([[0], np.cumsum(row_sums(system, stays.view(np.int8)))])
    count = int(np.count_nonzero(leads))
    rows = Constraints(
        count, starts, of_variable[system.variables[stays]], system.weights[stays], system.low, system.high
    )
    return Boxes(of_variable, np.bincount(of_variable[degrees > 0], minlength=count), weights[leads], rows)


def _leaders(system: Constraints, weights: Ints, degrees: Ints) -> Ints:
    """For each variable, one with the same terms and weight. A hash proposes it, and the terms themselves decide."""
    rows = row_of_terms(system)
    hashes = _mixed(weights)
    np.add.at(hashes, system.variables, _mixed(_mixed(rows + 1) + system.weights))
    _, examples, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    themselves, leaders = np.arange(len(weights)), examples[kinds]
    leaders = np.where((degrees[leaders] == degrees) & (weights[leaders] == weights), leaders, themselves)

    by_variable = np.argsort(system.variables, kind="stable")
    starts = np.cumsum(degrees) - degrees
    leaders_terms = by_variable[np.arange(len(by_variable)) + np.repeat(starts[leaders] - starts, degrees)]
    differs = (rows[by_variable] != rows[leaders_terms]) | (
        system.weights[by_variable] != system.weights[leaders_terms]
    )
    impostors = system.variables[by_variable[differs]]
    leaders[impostors] = impostors
    return leaders


def _mixed(numbers: Ints) -> Ints:
    bits = numbers.astype(np.uint64)
    for mixer in _MIXERS:
        bits *= np.uint64(mixer)
        bits ^= bits >> np.uint64(_FOLD)
    return bits.view(np.int64)


_BYTES_PER_TERM, _BYTES_PER_NODE = 12, 80


class Layer(NamedTuple):
    """Node `first + i` has the terms from `starts[i]` up to those of the next."""

    first: int
    starts: Ints
    left: Ints
    right: Ints

    @property
    def nodes(self) -> slice:
        return slice(self.first, self.first + len(self.starts))

    def lengths(self) -> Ints:
        """How many terms each node has."""
        lengths = np.empty(len(self.starts), np.intp)
        np.subtract(self.starts[1:], self.starts[:-1], out=lengths[:-1])
        lengths[-1] = len(self.left) - self.starts[-1]
        return lengths

    def parents(self) -> Ints:
        """The node of each term."""
        return np.repeat(np.arange(self.first, self.first + len(self.starts)), self.lengths())

    def part(self, places: slice) -> "Layer":
        """A run of its nodes, counted from its first."""
        terms = slice(self.starts[places.start], self.starts[places.stop] if places.stop < len(self.starts) else None)
        return Layer(self.first + places.start, self.starts[places] - terms.start, self.left[terms], self.right[terms])


class Choices(NamedTuple):
    """In a solution through the leaf `leaves[i]`, the box `boxes[i]` has the value `values[i]`. Sorted by box."""

    leaves: Ints
    boxes: Ints
    values: Ints


class Extremes(NamedTuple):
    """The least and the greatest total of each node."""

    low: Ints
    high: Ints


class SumGoal(NamedTuple):
    """The root's total must be from `least` to `most`. Spare variables, which are in no row, make up the rest."""

    least: int
    most: int

    @property
    def spare(self) -> int:
        return self.most - self.least


class Possible(NamedTuple):
    """For each variable or box: whether some solution has one true variable there, and whether some has a false one."""

    true: Bools
    false: Bools

    def by_value(self) -> Bools:
        """Indexed by the value, and then by the variable or box."""
        return np.array([self.false, self.true])


@dataclass(frozen=True, eq=False)
class Diagram:
    """The leaves are the first nodes. Leaf i adds `weights[i]` to the total, and stands for `ways[i]` assignments.

    `layers` lead up to the `parts`, a node for each set of rows that shares nothing with the rest. `joining` leads
    from those to the root, which is the last node.
    """

    boxes: Boxes
    weights: Ints
    ways: Ints
    choices: Choices
    layers: list[Layer]
    parts: Ints
    joining: list[Layer]

    @cached_property
    def all_layers(self) -> list[Layer]:
        return self.layers + self.joining

    @property
    def num_leaves(self) -> int:
        return len(self.weights)

    @property
    def root(self) -> int:
        return self.all_layers[-1].nodes.stop - 1

    @property
    def num_terms(self) -> int:
        return sum(len(layer.left) for layer in self.layers)

    @property
    def held_bytes(self) -> int:
        """With what a pass over it needs."""
        return _BYTES_PER_TERM * self.num_terms + _BYTES_PER_NODE * self.root

    def terms_of(self, node: int) -> tuple[Ints, Ints]:
        """The left and the right children of a node that is no leaf."""
        layer = self.all_layers[bisect_right(self.all_layers, node, key=lambda layer: layer.first) - 1]
        alone = layer.part(slice(node - layer.first, node - layer.first + 1))
        return alone.left, alone.right

    @cached_property
    def extremes(self) -> Extremes:
        low, high = np.empty((2, self.root + 1), np.int32)
        low[: self.num_leaves] = high[: self.num_leaves] = self.weights
        for layer in self.all_layers:
            for totals, best in ((low, np.minimum), (high, np.maximum)):
                totals[layer.nodes] = best.reduceat(totals.take(layer.left) + totals.take(layer.right), layer.starts)
        return Extremes(low, high)

    @property
    def total_range(self) -> tuple[int, int]:
        """The least and the greatest total of any solution."""
        low, high = self.extremes
        return int(low[self.root]), int(high[self.root])

    def pruned(self) -> "Diagram":
        """Without the terms that are in no solution, whatever its total. All leaves stay."""
        kept = self.reached()
        kept[: self.num_leaves] = True
        numbers = np.cumsum(kept, dtype=np.int32) - 1

        def rest_of(layer: Layer) -> Layer:
            parents = layer.parents()
            terms = np.flatnonzero(kept.take(parents))
            nodes = numbers.take(parents.take(terms))
            starts = np.flatnonzero(np.diff(nodes, prepend=-1)).astype(np.int32)
            return Layer(int(nodes[0]), starts, numbers.take(layer.left[terms]), numbers.take(layer.right[terms]))

        layers, joining = list(map(rest_of, self.layers)), list(map(rest_of, self.joining))
        return replace(self, layers=layers, parts=numbers[self.parts], joining=joining)

    def reached(self) -> Bools:
        """The nodes that are in some solution, whatever its total."""
        reached = np.zeros(self.root + 1, bool)
        reached[self.root] = True
        for layer in reversed(self.all_layers):
            in_use = reached.take(layer.parents())
            reached[layer.left[in_use]] = reached[layer.right[in_use]] = True
        return reached

    def offsets(self, layer: Layer) -> Ints:
        """How far the least total of each term lies above that of its node."""
        low = self.extremes.low
        return low.take(layer.left) + low.take(layer.right) - low.take(layer.parents())

    def log_counts(self, tilt: float = 0.0) -> Floats:
        """For each node, the binary logarithm of the sum over its solutions of 2 ** (tilt * total)."""
        logs = np.empty(self.root + 1)
        logs[: self.num_leaves] = np.log2(self.ways) + tilt * self.weights
        for layer in self.all_layers:
            terms = logs.take(layer.left) + logs.take(layer.right)
            logs[layer.nodes] = largest = np.maximum.reduceat(terms, layer.starts)
            terms -= np.repeat(largest, layer.lengths())
            logs[layer.nodes] += np.log2(np.add.reduceat(np.exp2(terms), layer.starts))
        return logs

    def possible(self, in_use: Bools) -> Possible:
        """For each box, given the nodes that are in some solution."""
        made = in_use.take(self.choices.leaves)
        boxes, values = self.choices.boxes[made], self.choices.values[made]
        true, false = np.zeros((2, len(self.boxes.sizes)), bool)
        true[boxes[values > 0]] = True
        false[boxes[values < self.boxes.sizes[boxes]]] = True
        return Possible(true, false)

    def values(self, in_use: Bools) -> Bools:
        """For each variable, given the nodes of one solution. Those in no row are false."""
        return self.boxes.spread(self.choices.values[in_use.take(self.choices.leaves)])


# Cuts work of uneven sizes into batches.


def runs_of_at_most(sizes: Ints, limit: int) -> Iterator[slice]:
    """Runs of items whose sizes add up to no more than `limit`. A larger item is a run of its own.

    >>> [(run.start, run.stop) for run in runs_of_at_most(np.array([2, 2, 9, 1]), 4)]
    [(0, 2), (2, 3), (3, 4)]
    """
    ends, start = np.cumsum(sizes), 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] - sizes[start] + limit, side="right")))
        yield slice(start, stop)
        start = stop
