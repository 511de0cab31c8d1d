"""Polynomials with large, non-negative integer coefficients, lowest first."""

from collections.abc import Iterator, Sequence
from math import comb
from typing import NamedTuple

from pipeline.solving.thresholds import threshold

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


def decimal(number: int) -> str:
    """All the digits. Python's own conversion is quadratic, and refuses more than 4,300."""
    if number.bit_length() < 2000:
        return str(number)
    from gmpy2 import mpz

    return mpz(number).digits()
