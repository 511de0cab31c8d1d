"""Count the solutions of a diagram exactly, or estimate its probabilities in floating point.

Both methods make a pass up the diagram, which gives each node the weight of the partial solutions *inside* it. For
probabilities, a pass down then gives each node the weight of the ways to complete it from *outside*. The product of the
two is the weight of all solutions through that node.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Complexes, Floats, Ints
from pipeline.solving.diagram.nodes import Diagram, Layer, SumGoal, split_into_batches
from pipeline.solving.polynomials import Cost, Polynomial, unpack_digits
from pipeline.solving.settings import threshold

_Numbers = NDArray[Any]  # of Python's or GMP's integers

_HEADROOM_BITS = 8  # room for a count times the mines of a box, and for the error of its logarithm
_NUMBER_BYTES = 64  # the overhead of a number, besides its digits
_BATCH_BYTES = 1 << 24
_COPIES_OF_BATCH = 4
_GMP_BITS = 1500  # in a part whose count is longer, GMP multiplies faster than Python

_ROUNDING = 2.0**-53
_ROUNDINGS_OF_PRODUCT, _ROUNDINGS_OF_LEAF, _ROUNDINGS_OF_SPARE = 4, 24, 32
_NEGLIGIBLE = 1e-16
_DEVIATIONS, _EXTRA_ANGLES = 9, 16  # the first choice of M: so many standard deviations, plus a constant
_TILT_GRAIN = 2.0**-20  # the tilt is a multiple of this, so its product with a leaf's weight is exact
_MAX_TILT, _MAX_TILT_STEP, _MAX_TILT_STEPS = 60.0, 4.0, 40
_PROBE = 2.0**-6  # the step in the tilt from which the mean and the variance are estimated
_MARGIN = 0.5  # no tilt has its mean at the least or the greatest total, so the search aims this far inside


# Exact counts


class ExactCounter:
    """Count the solutions of each part of a pruned diagram by their total, in integers.

    A node's count is a polynomial in the total, starting at its least total. It is *packed*: stored as its value at a
    large power of two, so that each coefficient is one digit and multiplying two integers multiplies two polynomials.
    The digits of a part are as long as its number of solutions needs.

    The length of every number follows from the extremes and from a count in floating point, so the cost of a pass is
    known before it runs. For each part, `lowest` is its least total, `spans` is its number of totals, and `bits` is
    about the binary logarithm of its count.
    """

    def __init__(self, diagram: Diagram) -> None:
        self._diagram = diagram
        low, high = diagram.extremes
        logs = diagram.log_counts()
        self._part_of = self._parts_of_nodes()
        self.lowest = low[diagram.parts].astype(np.int64)
        self.spans = high[diagram.parts] - self.lowest + 1
        self.bits = np.ceil(logs[diagram.parts]).astype(np.int64)
        self._digit_bits = np.append((self.bits + _HEADROOM_BITS + 7) // 8 * 8, 0)  # the last is for nodes in no part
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
        """Return the cost of `polynomials`, which drops a node once the layer that uses it is done."""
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
        """Return the cost of `mines`, which keeps all nodes. An outside count is as long as its whole part."""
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
        """Return the number of solutions of each part by total."""
        values = self._upward_pass(keep=False)[self._diagram.parts]
        parts = zip(self.lowest.tolist(), values, self._digit_bits.tolist(), strict=False)
        return [Polynomial(lowest, unpack_digits(packed, bits)) for lowest, packed, bits in parts]

    def mines(self) -> Iterator[tuple[int, list[int]]]:
        """Yield, for each box, its part and the sum of its values over the part's solutions of each total.

        `outside` holds the ways to complete a node, by the total that they give together with the node's least total.
        """
        diagram = self._diagram
        inside, outside = self._upward_pass(keep=True), np.zeros(diagram.root + 1, object)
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
        for run in split_into_batches(self._part_bytes[self._part_of[leaves]], _BATCH_BYTES):
            np.add.at(by_box, boxes[run], outside[leaves[run]] * (inside[leaves[run]] * values[run]))
        digit_bits = self._digit_bits.tolist()
        for part, packed in zip(self.part_of_boxes().tolist(), by_box, strict=True):
            yield part, unpack_digits(packed, digit_bits[part])

    def _upward_pass(self, keep: bool) -> _Numbers:
        """Return the packed count of each node. Unless `keep` is set, only those of the parts remain."""
        diagram = self._diagram
        values = np.zeros(diagram.root + 1, object)
        values[: diagram.num_leaves] = diagram.ways
        long = np.flatnonzero(
            8 * self._part_bytes[self._part_of[: diagram.num_leaves - 1]] > threshold(_GMP_BITS, low=16)
        )
        if len(long):
            from gmpy2 import mpz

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

    def _shift(self, terms: _Numbers, layer: Layer) -> None:
        """Shift each term so that its digits count from the least total of its node instead of its own."""
        offsets = self._diagram.offsets(layer)
        moved = np.flatnonzero(offsets)
        terms[moved] <<= offsets[moved] * self._digit_bits[self._part_of[layer.left[moved]]]

    @staticmethod
    def _batches(layer: Layer, node_bytes: Ints) -> Iterator[Layer]:
        return map(layer.select, split_into_batches(node_bytes * layer.lengths(), _BATCH_BYTES))


# Probabilities in floating point


class Estimate(NamedTuple):
    """The probability that a variable of each box is true, and that a spare variable adds to the total.

    No value is further than `error_bound` from the truth.
    """

    boxes: Floats
    spare: float
    error_bound: float


def estimate_probabilities(diagram: Diagram, goal: SumGoal) -> Estimate:
    """Return the probabilities under a goal that some solution meets, with a bound on their error.

    Give each solution the weight 2 ** (tilt * total). That changes nothing among the solutions that meet the target. At
    the right tilt the target is the mean total, so about one solution in 2.5 standard deviations meets it. A discrete
    Fourier transform picks those out: the mean of exp(i * angle * (total - target)) over M evenly spaced angles is 1 if
    the total is the target, and 0 unless it is a multiple of M away. Each angle takes one pass up the diagram and one
    down.

    There are three sources of error, each bounded as a share of the weight of all solutions:

        rounding    a solution's weight goes through a known number of roundings, each of a relative 2 ** -53
        aliasing    the totals that are M or more from the target, by Chernoff's bound
        skipping    the angles at which the spare variables alone cancel nearly everything
    """
    tilt, deviation = _find_tilt(diagram, goal)
    period, aliases = _choose_period(diagram, goal, tilt, deviation)
    tilted, heavy = _TiltedDiagram(diagram, tilt), 1 / (1 + 2**-tilt)
    light = 1 / (1 + 2**tilt)
    whole = spare = 0.0
    leaves, evaluated = np.zeros(diagram.num_leaves), 0
    for step in range(period // 2 + 1):
        phase = _roots_of_unity(np.array(step), period).item()
        of_one_spare = light + heavy * phase
        of_other_spares = of_one_spare ** max(goal.spare - 1, 0)
        if abs(of_other_spares) < _NEGLIGIBLE:  # it only decreases at later angles
            break
        copies = 2 if step else 1  # the opposite angle gives the complex conjugate
        factor = copies / period * of_other_spares * _roots_of_unity(np.array(-step * goal.most), period).item()
        with_spares = factor * of_one_spare if goal.spare else factor
        root, through_leaves = tilted.run(_roots_of_unity(step * diagram.weights, period))
        whole += (root * with_spares).real
        spare += (root * factor * heavy * phase).real
        leaves += (through_leaves * with_spares).real
        evaluated += copies
    roundings = tilted.roundings() + _ROUNDINGS_OF_SPARE * (goal.spare + 1) + evaluated
    first_order = roundings * _ROUNDING * evaluated / period + aliases + _NEGLIGIBLE
    error = 2 * first_order  # the factor covers all higher orders
    if not whole > 2 * error:
        return Estimate(np.empty(0), math.nan, math.inf)
    choices, sizes = diagram.choices, diagram.boxes.sizes
    mines = np.bincount(choices.boxes, leaves[choices.leaves] * choices.values, len(sizes))
    return Estimate(mines / (sizes * whole), spare / whole, 2 * error / (whole - error))


def _roots_of_unity(steps: np.ndarray, period: int) -> Complexes:
    """Return exp(2 pi i * steps / period). Whole turns are removed first, in integers."""
    return np.exp(2j * np.pi / period * np.arange(period)).take(steps % period)


def _log_weight(diagram: Diagram, goal: SumGoal, tilt: float) -> float:
    """Return the binary logarithm of the weight of all solutions, with totals counted from the target.

    Every value of the spare variables is included.
    """
    return float(diagram.log_counts(tilt)[-1] + goal.spare * np.logaddexp2(0, tilt) - tilt * goal.most)


def _find_tilt(diagram: Diagram, goal: SumGoal) -> tuple[float, float]:
    """Return a tilt whose mean total is near the target, and the standard deviation of the total.

    It uses Newton's method within a bracket.
    """
    low, high = diagram.total_range
    if low == high and not goal.spare:
        return 0.0, 0.0
    aim = min(max(0, low + _MARGIN - goal.most), high - _MARGIN - goal.least)
    tilt, below, above = 0.0, -_MAX_TILT, _MAX_TILT
    for _ in range(_MAX_TILT_STEPS):
        less, same, more = (_log_weight(diagram, goal, tilt + side * _PROBE) for side in (-1, 0, 1))
        miss, slope = (more - less) / (2 * _PROBE) - aim, max((more - 2 * same + less) / _PROBE**2, _NEGLIGIBLE)
        deviation = math.sqrt(slope / math.log(2))
        if abs(miss) <= max(deviation, _MARGIN) / 2:
            break
        below, above = (below, tilt) if miss > 0 else (tilt, above)
        tilt -= min(max(miss / slope, -_MAX_TILT_STEP), _MAX_TILT_STEP)
        tilt = tilt if below < tilt < above else (below + above) / 2
    return round(tilt / _TILT_GRAIN) * _TILT_GRAIN, deviation


def _choose_period(diagram: Diagram, goal: SumGoal, tilt: float, deviation: float) -> tuple[int, float]:
    """Return an odd number of angles, and a bound on the share of the weight that far from the target."""
    low, high = diagram.total_range
    farthest = max(goal.most - low, high - goal.least)
    period = int(_DEVIATIONS * deviation + threshold(_EXTRA_ANGLES, low=0)) | 1
    while period <= farthest:
        push = min(period / (math.log(2) * max(deviation, 1) ** 2), _MAX_TILT_STEP)  # optimal for a normal law
        pushed = max(_log_weight(diagram, goal, tilt + side * push) for side in (-1, 1))
        log_aliases = 1 + pushed - _log_weight(diagram, goal, tilt) - push * period
        if log_aliases < math.log2(_NEGLIGIBLE):
            return period, 2**log_aliases
        period = (period + period // 2) | 1
    return (farthest + 1) | 1, 0.0


class _TiltedDiagram:
    """A diagram under a tilt. Nodes are scaled to about 1 by powers of two, which is exact and avoids overflow."""

    def __init__(self, diagram: Diagram, tilt: float) -> None:
        self._diagram = diagram
        exponents = np.rint(diagram.log_counts(tilt))
        self._leaves = diagram.ways * np.exp2(tilt * diagram.weights - exponents[: diagram.num_leaves])
        self._scales = [
            np.ldexp(
                1.0, (exponents[layer.left] + exponents[layer.right] - exponents[layer.parents()]).astype(np.int32)
            )
            for layer in diagram.all_layers
        ]
        self._weight = self._upward_pass(self._leaves)[-1]

    def run(self, phases: Complexes) -> tuple[complex, Complexes]:
        """Multiply each leaf by its phase. Return the sum over all solutions, and over those through each leaf.

        Both are shares of the weight of all solutions.
        """
        diagram = self._diagram
        inside = self._upward_pass(self._leaves * phases)
        outside = np.zeros_like(inside)
        outside[-1] = 1 / self._weight
        for layer, scales in zip(reversed(diagram.all_layers), reversed(self._scales), strict=True):
            above = np.repeat(outside[layer.nodes], layer.lengths())
            above *= scales
            np.add.at(outside, layer.left, above * inside.take(layer.right))
            np.add.at(outside, layer.right, above * inside.take(layer.left))
        return inside[-1] / self._weight, inside[: diagram.num_leaves] * outside[: diagram.num_leaves]

    def _upward_pass(self, leaves: np.ndarray) -> np.ndarray:
        values = np.empty(self._diagram.root + 1, leaves.dtype)
        values[: len(leaves)] = leaves
        for layer, scales in zip(self._diagram.all_layers, self._scales, strict=True):
            terms = values.take(layer.left)
            terms *= values.take(layer.right)
            terms *= scales
            values[layer.nodes] = np.add.reduceat(terms, layer.starts)
        return values

    def roundings(self) -> int:
        """Return the most roundings for one solution: going up, coming down, and summing a box's leaves."""
        diagram = self._diagram
        upward = np.full(diagram.root + 1, _ROUNDINGS_OF_LEAF)
        downward = 0
        for layer in diagram.all_layers:
            below = np.maximum.reduceat(upward.take(layer.left) + upward.take(layer.right), layer.starts)
            upward[layer.nodes] = below + _ROUNDINGS_OF_PRODUCT + layer.lengths()
            _, uses = np.unique(np.concatenate([layer.left, layer.right]), return_counts=True)
            downward += _ROUNDINGS_OF_PRODUCT + int(uses.max())
        return int(upward[-1]) + downward + int(np.bincount(diagram.choices.boxes).max(initial=0))
