"""Combines the counts of independent parts under a mine total, all in exact integers.

The parts' polynomials are multiplied in a tree, and the product is weighted by the ways in which the spare variables
make up the rest. Each product keeps only the totals from which the target can still be reached, so a target near the
least or the greatest total is cheap. Coming down the same tree gives each part the number of ways to complete each of
its totals.

Two parts of one or two mines each, and one spare variable, hold three mines in three ways:

>>> tally = Tally([Polynomial(1, [1, 1]), Polynomial(1, [1, 1])], spare=1, target=3)
>>> tally.count, list(tally.completions())
(3, [[2, 1], [2, 1]])
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul

from pipeline.solving.counting.cost import Cost
from pipeline.solving.counting.polynomials import Polynomial, binomials, convolve, correlate

_COPIES_OF_PRODUCT = 7  # its factors and itself, as lists and packed, and what GMP needs to multiply them


@dataclass(slots=True)
class _Product:
    polynomial: Polynomial
    factors: "tuple[_Product, _Product] | None" = None


class Tally:
    """Parts, with `spare` variables that are in no row and add one each to the total `target`."""

    def __init__(self, parts: Sequence[Polynomial], spare: int, target: int, keep_tree: bool = True) -> None:
        self._parts = parts or [Polynomial(0, [1])]
        self._spare, self._target, self._keep_tree = spare, target, keep_tree
        self._lowest = [0, *accumulate(part.lowest for part in self._parts)]
        self._highest = [0, *accumulate(part.highest for part in self._parts)]
        self._lengths = [0, *accumulate(len(part.counts) for part in self._parts)]
        self.count = 0
        if target - spare <= self._highest[-1] and self._lowest[-1] <= target:
            self._root = self._product(0, len(self._parts))
            self.count = int(sum(map(mul, self._root.polynomial.counts, self._spare_ways())))

    def _spare_ways(self) -> Iterator[int]:
        lowest, counts = self._root.polynomial
        return binomials(self._spare, self._target - lowest, len(counts))

    def _product(self, start: int, stop: int) -> _Product:
        if stop - start == 1:
            return _Product(self._parts[start])
        middle = bisect_left(self._lengths, (self._lengths[start] + self._lengths[stop]) // 2, start + 1, stop - 1)
        factors = self._product(start, middle), self._product(middle, stop)
        left, right = (factor.polynomial for factor in factors)
        others_least = self._lowest[-1] - self._lowest[stop] + self._lowest[start]
        others_most = self._highest[-1] - self._highest[stop] + self._highest[start] + self._spare
        whole = Polynomial(left.lowest + right.lowest, convolve(left.counts, right.counts))
        useful = whole.between(
            max(whole.lowest, self._target - others_most), min(whole.highest, self._target - others_least)
        )
        return _Product(useful, factors if self._keep_tree else None)

    def spare_shares(self) -> tuple[float, float]:
        """The chances that one spare variable adds to the total, and that it does not."""
        if not self._spare:
            return 0.5, 0.5
        lowest, counts = self._root.polynomial
        terms = enumerate(map(mul, counts, self._spare_ways()), lowest)
        return shares(sum(ways * (self._target - total) for total, ways in terms), self.count * self._spare)

    def completions(self) -> Iterator[list[int]]:
        """For each part in turn, and each of its totals: the ways for all the rest to reach the target."""
        pending = [(self._root, list(self._spare_ways()))]
        while pending:
            product, ways = pending.pop()
            if product.factors is None:
                yield ways
                continue
            left, right = (factor.polynomial for factor in product.factors)
            by_total = Polynomial(product.polynomial.lowest, ways)
            padded = by_total.between(left.lowest + right.lowest, left.highest + right.highest).counts
            pending.append((product.factors[1], correlate(padded, left.counts)))
            pending.append((product.factors[0], correlate(padded, right.counts)))


def cost_of_tally(parts: int, bits: int, span: int, room: int, completion_bits: int | None) -> Cost:
    """For parts whose counts have so many `bits` together, and whose totals `span` so much.

    `room` is how far the target is from the nearer end of its range. With `completion_bits`, the length of the whole
    count, the cost includes `completions`.
    """
    levels = max(1, math.ceil(math.log2(parts + 1)))
    length = 1 + min(span, 2 * room)
    product = length * bits // 8
    counting = Cost(_COPIES_OF_PRODUCT * product, 2 * product)  # each level down is half of the one above
    if completion_bits is None:
        return counting
    descent = 2 * length * (bits + completion_bits) // 8
    return counting.then(Cost(_COPIES_OF_PRODUCT * descent + 2 * product, levels * descent))


def shares(part: int, whole: int) -> tuple[float, float]:
    """Of a part and of the rest. Correctly rounded, except that a share is never rounded to zero."""
    part, whole = int(part), int(whole)
    return part / whole or math.ulp(0) * (part > 0), (whole - part) / whole or math.ulp(0) * (part < whole)
