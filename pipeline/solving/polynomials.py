"""Exact arithmetic for counting: polynomials with huge coefficients, their products, and what those cost.

The solutions of a part of a problem are counted by their total, as a polynomial with non-negative integer coefficients,
lowest first. Independent parts multiply. Long numbers go to GMP, which is imported only when they occur.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import comb
from operator import mul
from typing import NamedTuple

from pipeline.core.errors import LimitError
from pipeline.solving.settings import threshold

_SCHOOLBOOK_PRODUCTS = 2000
_MB = 2**20
_WORK_PER_BYTE = 12  # makes the memory limit bound the time as well, to a few minutes by default
_COPIES_OF_PRODUCT = 7  # the product and its factors, as lists and packed, and GMP's working memory


class Polynomial(NamedTuple):
    """Numbers of solutions by total: `counts[i]` solutions have the total `lowest + i`."""

    lowest: int
    counts: list[int]

    @property
    def highest(self) -> int:
        return self.lowest + len(self.counts) - 1

    def between(self, lowest: int, highest: int) -> "Polynomial":
        """Return the polynomial cut or padded to a range of totals, which must overlap its own.

        >>> Polynomial(2, [5, 6, 7]).between(1, 3)
        Polynomial(lowest=1, counts=[0, 5, 6])
        """
        own = self.counts[max(0, lowest - self.lowest) : highest - self.lowest + 1]
        return Polynomial(lowest, [0] * (self.lowest - lowest) + own + [0] * (highest - self.highest))


def unpack_digits(packed: int, bits: int) -> list[int]:
    """Return the digits of a number in base 2 ** bits, lowest first. `bits` is a multiple of 8."""
    size = bits // 8
    data = int(packed).to_bytes(-(-packed.bit_length() // bits) * size, "little")
    return [int.from_bytes(data[start : start + size], "little") for start in range(0, len(data), size)]


def convolve(a: Sequence[int], b: Sequence[int]) -> list[int]:
    """Return the product of two polynomials. Long ones are packed into integers, which GMP multiplies."""
    length = len(a) + len(b) - 1
    if len(a) * len(b) > threshold(_SCHOOLBOOK_PRODUCTS, low=0) and min(len(a), len(b)) > threshold(16, low=1):
        from gmpy2 import pack, unpack

        bits = max(a).bit_length() + max(b).bit_length() + length.bit_length()
        product = unpack(pack(list(a), bits) * pack(list(b), bits), bits)
        return product + [0] * (length - len(product))
    result = [0] * length
    for i, x in enumerate(a):
        for j, y in enumerate(b, i):
            result[j] += x * y
    return result


def correlate(weights: Sequence[int], counts: Sequence[int]) -> list[int]:
    """Return the list whose entry m is the sum over i of weights[m + i] * counts[i]."""
    return convolve(weights, counts[::-1])[len(counts) - 1 : len(weights)]


def binomials(n: int, top: int, length: int) -> Iterator[int]:
    """Yield C(n, top), C(n, top - 1), and so on.

    >>> list(binomials(3, 4, 6))
    [0, 1, 3, 3, 1, 0]
    """
    value = 0
    for k in range(top, top - length, -1):
        value = 0 if not 0 <= k <= n else value * (k + 1) // (n - k) if value else _comb(n, k)
        yield value


def _comb(n: int, k: int) -> int:
    if n < threshold(2000, low=0):
        return comb(n, k)
    import gmpy2

    return gmpy2.comb(n, k)


def shares(part: int, whole: int) -> tuple[float, float]:
    """Return the shares of a part and of the rest. They are correctly rounded, but never rounded to zero."""
    part, whole = int(part), int(whole)
    return part / whole or math.ulp(0) * (part > 0), (whole - part) / whole or math.ulp(0) * (part < whole)


def to_decimal(number: int) -> str:
    """Return all digits of a number. Python's own conversion is quadratic, and refuses more than 4,300 digits."""
    if number.bit_length() < 2000:
        return str(number)
    from gmpy2 import mpz

    return mpz(number).digits()


# Combining independent parts under a mine total


@dataclass(slots=True)
class _Product:
    polynomial: Polynomial
    factors: "tuple[_Product, _Product] | None" = None


class TotalCounter:
    """Count the ways in which independent parts and `spare` variables add up to the total `target`.

    A spare variable is in no row and adds 0 or 1. The polynomials of the parts are multiplied in a tree, and the
    product is weighted by the ways in which the spare variables make up the rest. Each product keeps only the totals
    from which the target can still be reached, so a target near the least or the greatest total is cheap. `completions`
    comes down the same tree, and needs `keep_tree`.

    Two parts of one or two mines each, and one spare variable, hold three mines in three ways:

    >>> counter = TotalCounter([Polynomial(1, [1, 1]), Polynomial(1, [1, 1])], spare=1, target=3)
    >>> counter.count, list(counter.completions())
    (3, [[2, 1], [2, 1]])
    """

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
        """Yield, for each total of the product, the ways for the spare variables to make up the rest."""
        lowest, counts = self._root.polynomial
        return binomials(self._spare, self._target - lowest, len(counts))

    def _product(self, start: int, stop: int) -> _Product:
        """Multiply the parts from `start` up to `stop`, split into two halves of about equal length."""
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
        """Return the probabilities that one spare variable adds to the total, and that it does not."""
        if not self._spare:
            return 0.5, 0.5
        lowest, counts = self._root.polynomial
        terms = enumerate(map(mul, counts, self._spare_ways()), lowest)
        return shares(sum(ways * (self._target - total) for total, ways in terms), self.count * self._spare)

    def completions(self) -> Iterator[list[int]]:
        """Yield, for each part and each of its totals, the ways for all the rest to reach the target."""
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


class Cost(NamedTuple):
    """The cost of an exact count in bytes: the peak memory, and the length of all the products that are formed."""

    memory: int
    work: int

    def then(self, other: "Cost") -> "Cost":
        """Return the cost of this step followed by another."""
        return Cost(max(self.memory, other.memory), self.work + other.work)

    def plus_memory(self, held: int) -> "Cost":
        """Return the cost if `held` more bytes stay in memory throughout."""
        return Cost(self.memory + held, self.work)

    @property
    def needed_mb(self) -> int:
        """The least memory limit that allows this cost."""
        return math.ceil(max(self.memory, self.work / _WORK_PER_BYTE) / _MB)

    def check(self, memory_mb: int, what: str, remedies: str) -> None:
        """Raise `LimitError` if the cost exceeds the limit."""
        if self.needed_mb > memory_mb:
            raise LimitError(
                f"{what} needs a memory limit of {self.needed_mb:,} MB, but the limit is {memory_mb:,} MB; raise it"
                f" (--memory-mb, or memory_mb= in Python; a run cannot change it){remedies}"
            )


def cost_of_combining(parts: int, bits: int, span: int, room: int, completion_bits: int | None) -> Cost:
    """Return the cost of a `TotalCounter` for parts whose counts have `bits` and whose totals `span` this much.

    `room` is how far the target is from the nearer end of its range. If `completion_bits`, the length of the whole
    count, is given, then the cost includes `completions`.
    """
    levels = max(1, math.ceil(math.log2(parts + 1)))
    length = 1 + min(span, 2 * room)
    product = length * bits // 8
    counting = Cost(_COPIES_OF_PRODUCT * product, 2 * product)  # each level costs half as much as the one above
    if completion_bits is None:
        return counting
    descent = 2 * length * (bits + completion_bits) // 8
    return counting.then(Cost(_COPIES_OF_PRODUCT * descent + 2 * product, levels * descent))
