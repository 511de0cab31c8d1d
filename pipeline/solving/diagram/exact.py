"""The solutions of each part of a diagram, counted by their total in whole numbers.

A node's count is a polynomial in the total, from its least total on. It is *packed*: stored as its value at a large
power of two, so that each coefficient is one digit, and the product of two integers is that of two polynomials. A
part's digits are as long as its number of solutions needs.

The length of every number follows from the extremes and from a count in floating point. So `Counting` knows what a pass
will cost before it spends anything.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray

from pipeline.core.arrays import Ints
from pipeline.solving.batches import runs_of_at_most
from pipeline.solving.counting.cost import Cost
from pipeline.solving.counting.polynomials import Polynomial, unpacked
from pipeline.solving.diagram.nodes import Diagram, Layer
from pipeline.solving.thresholds import threshold

Numbers = NDArray[Any]  # of Python's or GMP's integers

_HEADROOM_BITS = 8  # for a count times the mines of a box, and the error of its logarithm
_NUMBER_BYTES = 64  # what a number takes besides its digits
_BATCH_BYTES = 1 << 24
_COPIES_OF_BATCH = 4
_GMP_BITS = 1500  # in a part whose count is longer, GMP multiplies faster than Python


class BoxCounts(NamedTuple):
    """`mines[i]` is the sum of the box's values over the solutions of its part whose total is the least plus i."""

    part: int
    mines: list[int]


class Counting:
    """For a pruned diagram. `bits` is about the logarithm of each part's count, and `spans` its number of totals."""

    def __init__(self, diagram: Diagram) -> None:
        self._diagram = diagram
        low, high = diagram.extremes
        logs = diagram.log_counts()
        self._part_of = self._parts_of_nodes()
        self.lowest = low[diagram.parts].astype(np.int64)
        self.spans = high[diagram.parts] - self.lowest + 1
        self.bits = np.ceil(logs[diagram.parts]).astype(np.int64)
        self._digit_bits = np.append((self.bits + _HEADROOM_BITS + 7) // 8 * 8, 0)  # the last is for nodes of no part
        self._bytes = ((high - low) * self._digit_bits[self._part_of] + logs).astype(np.int64) // 8 + _NUMBER_BYTES
        self._part_bytes = np.append(self._bytes[diagram.parts], 0)

    def _parts_of_nodes(self) -> Ints:
        diagram = self._diagram
        part_of = np.full(diagram.root + 1, -1, np.int32)
        part_of[diagram.parts] = np.arange(len(diagram.parts))
        for layer in reversed(diagram.layers):
            part_of[layer.left] = part_of[layer.right] = np.repeat(part_of[layer.nodes], layer.lengths())
        return part_of

    def cost_of_counts(self) -> Cost:
        """A node is dropped once the layer that uses it is done."""
        held = peak = int(self._bytes[: self._diagram.num_leaves].sum())
        work = largest = 0
        for layer in self._diagram.layers:
            sizes = self._bytes[layer.nodes]
            products = sizes * layer.lengths()
            held += int(sizes.sum())
            work, largest, peak = work + int(products.sum()), max(largest, int(products.max())), max(peak, held)
            held -= int(self._bytes[np.unique(np.concatenate([layer.left, layer.right]))].sum())
        return Cost(peak + _COPIES_OF_BATCH * max(largest, _BATCH_BYTES), work)

    def cost_of_mines(self) -> Cost:
        """All nodes are kept, and coming down each is as long as its whole part."""
        outside = self._part_bytes[self._part_of]
        products = [outside[layer.nodes] * layer.lengths() for layer in self._diagram.layers]
        largest = max([_BATCH_BYTES, *(int(one.max()) for one in products)])
        memory = int(self._bytes.sum() + outside.sum()) + _COPIES_OF_BATCH * largest
        return Cost(memory, 3 * sum(int(one.sum()) for one in products))

    def part_of_boxes(self) -> Ints:
        choices = self._diagram.choices
        part_of_box = np.zeros(len(self._diagram.boxes.sizes), np.intp)
        np.maximum.at(part_of_box, choices.boxes, self._part_of[choices.leaves])
        return part_of_box

    def polynomials(self) -> list[Polynomial]:
        values = self._upward(keep=False)[self._diagram.parts]
        parts = zip(self.lowest.tolist(), values, self._digit_bits.tolist(), strict=False)
        return [Polynomial(lowest, unpacked(packed, bits)) for lowest, packed, bits in parts]

    def mines(self) -> Iterator[BoxCounts]:
        """For each box in turn. `outside` has the ways to complete a node, by the total that its least then gives."""
        diagram = self._diagram
        inside, outside = self._upward(keep=True), np.zeros(diagram.root + 1, object)
        outside[diagram.parts] = 1
        for whole_layer in reversed(diagram.layers):
            for layer in self._batches(whole_layer, self._part_bytes[self._part_of[whole_layer.nodes]]):
                above = np.repeat(outside[layer.nodes], layer.lengths())
                self._shift(above, layer)
                np.add.at(outside, layer.left, above * inside.take(layer.right))
                np.add.at(outside, layer.right, above * inside.take(layer.left))
                inside[layer.nodes] = outside[layer.nodes] = 0
        leaves, boxes, values = diagram.choices
        by_box = np.zeros(len(diagram.boxes.sizes), object)
        for run in runs_of_at_most(self._part_bytes[self._part_of[leaves]], _BATCH_BYTES):
            np.add.at(by_box, boxes[run], outside[leaves[run]] * (inside[leaves[run]] * values[run]))
        digit_bits = self._digit_bits.tolist()
        for part, packed in zip(self.part_of_boxes().tolist(), by_box, strict=True):
            yield BoxCounts(part, unpacked(packed, digit_bits[part]))

    def _upward(self, keep: bool) -> Numbers:
        diagram = self._diagram
        values = np.zeros(diagram.root + 1, object)
        values[: diagram.num_leaves] = diagram.ways
        long = np.flatnonzero(
            8 * self._part_bytes[self._part_of[: diagram.num_leaves - 1]] > threshold(_GMP_BITS, low=16)
        )
        values[long] *= mpz(1)
        unit = diagram.num_leaves - 1
        for whole_layer in diagram.layers:
            for layer in self._batches(whole_layer, self._bytes[whole_layer.nodes]):
                terms = values.take(layer.left) * values.take(layer.right)
                self._shift(terms, layer)
                values[layer.nodes] = np.add.reduceat(terms, layer.starts)
            if not keep:
                values[whole_layer.left] = values[whole_layer.right] = 0
                values[unit] = 1
        return values

    def _shift(self, terms: Numbers, layer: Layer) -> None:
        """Count each term's digits from its node's least total, and not from its own."""
        offsets = self._diagram.offsets(layer)
        moved = np.flatnonzero(offsets)
        terms[moved] <<= offsets[moved] * self._digit_bits[self._part_of[layer.left[moved]]]

    @staticmethod
    def _batches(layer: Layer, node_bytes: Ints) -> Iterator[Layer]:
        return map(layer.part, runs_of_at_most(node_bytes * layer.lengths(), _BATCH_BYTES))
