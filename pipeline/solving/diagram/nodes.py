"""The data structure of a diagram, and the passes over it that ignore the mine total.

A diagram represents all solutions of some rows as sums of products. Variables that no row tells apart share a *box*,
whose value is how many of them are true. A *node* stands for a set of partial solutions. A leaf gives values to a few
boxes. Any other node is the union of its *terms*, and a term is every combination of a partial solution of its left
node with one of its right node. The nodes come in layers, and the children of a layer's terms are in earlier layers, so
a pass takes a few array operations for each layer.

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

NO_BOX = -1
_MIXERS = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9  # odd multipliers with well spread bits
_FOLD = 31
_BYTES_PER_TERM, _BYTES_PER_NODE = 12, 80


@dataclass(frozen=True, eq=False)
class Boxes:
    """Groups of interchangeable variables.

    `of_variable` gives each variable's box, or `NO_BOX` for a variable that is in no row. `weights` is what one true
    variable of a box adds to the total. `system` has the same rows as the problem, with boxes in place of variables.
    """

    of_variable: Ints
    sizes: Ints
    weights: Ints
    system: Constraints

    @cached_property
    def bits(self) -> Ints:
        """The number of bits that the value of each box needs."""
        return np.frexp(self.sizes)[1].astype(np.int64)

    def variables_of(self, boxes: Ints) -> Bools:
        """Return the mask of the variables that are in these boxes."""
        chosen = np.zeros(len(self.sizes) + 1, bool)  # the last entry is for `NO_BOX`
        chosen[boxes] = True
        return chosen[self.of_variable]

    def variable_values(self, values: Ints) -> Bools:
        """Turn values of the boxes into values of the variables, by making the first ones of each box true."""
        order = np.argsort(self.of_variable, kind="stable")[np.count_nonzero(self.of_variable == NO_BOX) :]
        place_in_box = np.arange(len(order)) - np.repeat(np.cumsum(self.sizes) - self.sizes, self.sizes)
        result = np.zeros(len(self.of_variable), bool)
        result[order] = place_in_box < np.repeat(values, self.sizes)
        return result


def boxes_of(system: Constraints, weights: Ints) -> Boxes:
    """Group the variables that have the same weight in the total and in every row.

    The eight cells around a lone clue are one box, so the clue's table has one entry instead of up to seventy.

    >>> from pipeline.model.constraints import from_rows
    >>> system = from_rows(4, [([0, 1, 2], [1, 1, 1], 1, 1), ([2, 3], [1, 1], 1, 1)])
    >>> boxes = boxes_of(system, np.ones(4, np.int64))
    >>> boxes.of_variable.tolist(), boxes.sizes.tolist(), list(boxes.system.rows())
    ([0, 0, 1, 2], [2, 1, 1], [([0, 1], [1, 1], 1, 1), ([1, 2], [1, 1], 1, 1)])
    """
    degrees = np.bincount(system.variables, minlength=system.num_variables)
    representatives = _representatives(system, weights, degrees)
    is_representative = (representatives == np.arange(len(representatives))) & (degrees > 0)
    of_variable = np.where(degrees > 0, (np.cumsum(is_representative) - 1)[representatives], NO_BOX)
    stays = is_representative[system.variables]
    starts = np.concatenate([[0], np.cumsum(row_sums(system, stays.view(np.int8)))])
    count = int(np.count_nonzero(is_representative))
    rows = Constraints(
        count, starts, of_variable[system.variables[stays]], system.weights[stays], system.low, system.high
    )
    return Boxes(of_variable, np.bincount(of_variable[degrees > 0], minlength=count), weights[is_representative], rows)


def _representatives(system: Constraints, weights: Ints, degrees: Ints) -> Ints:
    """Return, for each variable, the variable that represents its box.

    A hash proposes the representative. The terms are then compared, and a variable that differs represents itself.
    """
    rows = row_of_terms(system)
    hashes = _hash(weights)
    np.add.at(hashes, system.variables, _hash(_hash(rows + 1) + system.weights))
    _, examples, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    own_numbers, representatives = np.arange(len(weights)), examples[kinds]
    is_alike = (degrees[representatives] == degrees) & (weights[representatives] == weights)
    representatives = np.where(is_alike, representatives, own_numbers)

    by_variable = np.argsort(system.variables, kind="stable")
    starts = np.cumsum(degrees) - degrees
    expected_terms = by_variable[np.arange(len(by_variable)) + np.repeat(starts[representatives] - starts, degrees)]
    differs = rows[by_variable] != rows[expected_terms]
    differs |= system.weights[by_variable] != system.weights[expected_terms]
    collisions = system.variables[by_variable[differs]]
    representatives[collisions] = collisions
    return representatives


def _hash(numbers: Ints) -> Ints:
    bits = numbers.astype(np.uint64)
    for mixer in _MIXERS:
        bits *= np.uint64(mixer)
        bits ^= bits >> np.uint64(_FOLD)
    return bits.view(np.int64)


class Layer(NamedTuple):
    """Consecutive nodes. Node `first + i` has the terms from `starts[i]` up to the start of the next node.

    Term t is the product of the nodes `left[t]` and `right[t]`.
    """

    first: int
    starts: Ints
    left: Ints
    right: Ints

    @property
    def nodes(self) -> slice:
        return slice(self.first, self.first + len(self.starts))

    def lengths(self) -> Ints:
        """Return the number of terms of each node."""
        lengths = np.empty(len(self.starts), np.intp)
        np.subtract(self.starts[1:], self.starts[:-1], out=lengths[:-1])
        lengths[-1] = len(self.left) - self.starts[-1]
        return lengths

    def parents(self) -> Ints:
        """Return the node that each term belongs to."""
        return np.repeat(np.arange(self.first, self.first + len(self.starts)), self.lengths())

    def select(self, places: slice) -> "Layer":
        """Return a range of the layer's nodes, counted from its first node, as a layer."""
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
    """The range in which the root's total must lie. Spare variables, which are in no row, make up the rest."""

    least: int
    most: int

    @property
    def spare(self) -> int:
        return self.most - self.least


class Possible(NamedTuple):
    """For each variable or box, whether some solution has a true variable there, and whether some has a false one."""

    true: Bools
    false: Bools

    def by_value(self) -> Bools:
        """Return both masks as one array, indexed by the value and then by the variable or box."""
        return np.array([self.false, self.true])


@dataclass(frozen=True, eq=False)
class Diagram:
    """All solutions of some rows.

    The leaves are the first nodes. Leaf i adds `weights[i]` to the total, and stands for `ways[i]` assignments.
    `layers` lead up to the `parts`, which has one node for each connected component of the rows. `root_layers` multiply
    the parts together and end in the root, which is the last node.
    """

    boxes: Boxes
    weights: Ints
    ways: Ints
    choices: Choices
    layers: list[Layer]
    parts: Ints
    root_layers: list[Layer]

    @cached_property
    def all_layers(self) -> list[Layer]:
        return self.layers + self.root_layers

    @property
    def num_leaves(self) -> int:
        return len(self.weights)

    @property
    def root(self) -> int:
        return self.all_layers[-1].nodes.stop - 1

    @property
    def memory_bytes(self) -> int:
        """An estimate of the memory that the diagram and one pass over it need."""
        return _BYTES_PER_TERM * sum(len(layer.left) for layer in self.layers) + _BYTES_PER_NODE * self.root

    def terms_of(self, node: int) -> tuple[Ints, Ints]:
        """Return the left and the right children of a node that is not a leaf."""
        layer = self.all_layers[bisect_right(self.all_layers, node, key=lambda layer: layer.first) - 1]
        single = layer.select(slice(node - layer.first, node - layer.first + 1))
        return single.left, single.right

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

    def prune(self) -> "Diagram":
        """Return a copy without the terms that are in no solution of the rows. All leaves are kept."""
        kept = self.reachable()
        kept[: self.num_leaves] = True
        numbers = np.cumsum(kept, dtype=np.int32) - 1

        def prune_layer(layer: Layer) -> Layer:
            parents = layer.parents()
            terms = np.flatnonzero(kept.take(parents))
            nodes = numbers.take(parents.take(terms))
            starts = np.flatnonzero(np.diff(nodes, prepend=-1)).astype(np.int32)
            return Layer(int(nodes[0]), starts, numbers.take(layer.left[terms]), numbers.take(layer.right[terms]))

        layers, root_layers = list(map(prune_layer, self.layers)), list(map(prune_layer, self.root_layers))
        return replace(self, layers=layers, parts=numbers[self.parts], root_layers=root_layers)

    def reachable(self) -> Bools:
        """Return the mask of the nodes that are in some solution of the rows, whatever its total."""
        reachable = np.zeros(self.root + 1, bool)
        reachable[self.root] = True
        for layer in reversed(self.all_layers):
            in_use = reachable.take(layer.parents())
            reachable[layer.left[in_use]] = reachable[layer.right[in_use]] = True
        return reachable

    def offsets(self, layer: Layer) -> Ints:
        """Return how far the least total of each term lies above that of its node."""
        low = self.extremes.low
        return low.take(layer.left) + low.take(layer.right) - low.take(layer.parents())

    def log_counts(self, tilt: float = 0.0) -> Floats:
        """Return, for each node, the binary logarithm of the sum of 2 ** (tilt * total) over its solutions."""
        logs = np.empty(self.root + 1)
        logs[: self.num_leaves] = np.log2(self.ways) + tilt * self.weights
        for layer in self.all_layers:
            terms = logs.take(layer.left) + logs.take(layer.right)
            logs[layer.nodes] = largest = np.maximum.reduceat(terms, layer.starts)
            terms -= np.repeat(largest, layer.lengths())
            logs[layer.nodes] += np.log2(np.add.reduceat(np.exp2(terms), layer.starts))
        return logs

    def possible(self, in_use: Bools) -> Possible:
        """Return the possible values of each box, given the nodes that are in some solution."""
        made = in_use.take(self.choices.leaves)
        boxes, values = self.choices.boxes[made], self.choices.values[made]
        true, false = np.zeros((2, len(self.boxes.sizes)), bool)
        true[boxes[values > 0]] = True
        false[boxes[values < self.boxes.sizes[boxes]]] = True
        return Possible(true, false)

    def values(self, in_use: Bools) -> Bools:
        """Return the value of each variable, given the nodes of one solution. A variable in no row is false."""
        return self.boxes.variable_values(self.choices.values[in_use.take(self.choices.leaves)])


def split_into_batches(sizes: Ints, limit: int) -> Iterator[slice]:
    """Yield runs of items whose sizes add up to at most `limit`. A larger item is a run of its own.

    >>> [(run.start, run.stop) for run in split_into_batches(np.array([2, 2, 9, 1]), 4)]
    [(0, 2), (2, 3), (3, 4)]
    """
    ends, start = np.cumsum(sizes), 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] - sizes[start] + limit, side="right")))
        yield slice(start, stop)
        start = stop
