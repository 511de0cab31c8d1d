"""Polynomials with large, non-negative integer coefficients, lowest first."""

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


class Polynomial(NamedTuple):
    """`counts[i]` solutions have the total `lowest + i`."""

    lowest: int
    counts: list[int]

    @property
    def highest(self) -> int:
        return self.lowest + len(self.counts) - 1

    def between(self, lowest: int, highest: int) -> "Polynomial":
        """Cut or padded to those totals, which overlap its own.

        >>> Polynomial(2, [5, 6, 7]).between(1, 3)
        Polynomial(lowest=1, counts=[0, 5, 6])
        """
        own = self.counts[max(0, lowest - self.lowest) : highest - self.lowest + 1]
        return Polynomial(lowest, [0] * (self.lowest - lowest) + own + [0] * (highest - self.highest))


def unpacked(packed: int, bits: int) -> list[int]:
    """The digits of a number in base 2 ** bits, up to its highest."""
    size = bits // 8
    data = int(packed).to_bytes(-(-packed.bit_length() // bits) * size, "little")
    return [int.from_bytes(data[start : start + size], "little") for start in range(0, len(data), size)]


def convolve(a: Sequence[int], b: Sequence[int]) -> list[int]:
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
    """Entry m is the sum over i of weights[m + i] * counts[i]."""
    return convolve(weights, counts[::-1])[len(counts) - 1 : len(weights)]


def binomials(n: int, top: int, length: int) -> Iterator[int]:
    """C(n, top), C(n, top - 1), and so on.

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


def to_decimal(number: int) -> str:
    """All the digits. Python's own conversion is quadratic, and refuses more than 4,300."""
    if number.bit_length() < 2000:
        return str(number)
    from gmpy2 import mpz

    return mpz(number).digits()


# What an exact count will cost, known before it is spent.


_MB = 2**20
_WORK_PER_BYTE = 12  # so that the limit on memory bounds the time as well: a few minutes by default


class Cost(NamedTuple):
    """In bytes: the most that is held at once, and all the products that are formed."""

    memory: int
    work: int

    def then(self, other: "Cost") -> "Cost":
        return Cost(max(self.memory, other.memory), self.work + other.work)

    def beside(self, held: int) -> "Cost":
        return Cost(self.memory + held, self.work)

    @property
    def needed_mb(self) -> int:
        """The least limit that allows it."""
        return math.ceil(max(self.memory, self.work / _WORK_PER_BYTE) / _MB)

    def check(self, memory_mb: int, what: str, remedies: str) -> None:
        if self.needed_mb > memory_mb:
            raise LimitError(
                f"{what} needs a memory limit of {self.needed_mb:,} MB, not {memory_mb:,};"
                f" raise it (--memory-mb, or memory_mb= in Python){remedies}"
            )


# Combines the counts of independent parts under a mine total, all in exact integers.
#
# The parts' polynomials are multiplied in a tree, and the product is weighted by the ways in which the spare variables
# make up the rest. Each product keeps only the totals from which the target can still be reached, so a target near the
# least or the greatest total is cheap. Coming down the same tree gives each part the number of ways to complete each of
# its totals.
#
# Two parts of one or two mines each, and one spare variable, hold three mines in three ways:
#
# >>> tally = Tally([Polynomial(1, [1, 1]), Polynomial(1, [1, 1])], spare=1, target=3)
# >>> tally.count, list(tally.completions())
# (3, [[2, 1], [2, 1]])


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
