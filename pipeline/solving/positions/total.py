"""Shares a mine total among the components and the spare cells.

Each component takes its fewest mines and some extra ones. If the extras add up to k, the spare cells hold `left - k`
mines in C(spare, left - k) ways. Probabilities need only the ratios of those binomials, which are far smaller than
they are. Which sums are possible needs no counting at all: a set of numbers is kept as the bits of an integer.

>>> total = SharedTotal([[1, 0, 1], [1, 1]], spare=0, left=2)
>>> total.count(), total.one_share()
(1, [2, 0])
"""

from math import comb, perm
from operator import mul
from typing import NamedTuple

from pipeline.solving.counting.polynomials import binomials

_BITS_PER_RATIO = 10  # about so many for each extra mine; a binomial has at most one for each spare cell


class Weights(NamedTuple):
    """Numbers of solutions of the whole board, all divided by the same factor."""

    completions: list[list[int]]  # of one solution of a component, by component and extra
    spare_mines: int  # summed over all solutions
    solutions: int


class SharedTotal:
    """`counts[component][extra]` is a number of solutions, and `left` the mines beyond all components' fewest."""

    def __init__(self, counts: list[list[int]], spare: int, left: int) -> None:
        self._counts, self._spare, self._left = counts, spare, left
        self._span = sum(map(len, counts)) - len(counts)
        self._least, self._most = max(0, left - spare), min(self._span, left)  # of the extras together
        self._sums = [1]  # those that the components before each one can make
        for own in counts:
            sums = 0
            for extra, ways in enumerate(own):
                if ways:
                    sums |= self._sums[-1] << extra
            self._sums.append(sums)
        fitting = (2 << self._most) - (1 << self._least) if self._least <= self._most else 0
        self._possible = self._sums[-1] & fitting
        self.is_possible = self._possible != 0

    def count(self) -> int:
        product = [1]
        for own in self._counts:
            product = _convolve(product, own)
        ratios = self._ratios()
        (binomial,) = binomials(self._spare, self._left - self._least, 1)
        return int(binomial * sum(map(mul, product, ratios)) // ratios[self._least])

    def spare_mines(self) -> tuple[int, int]:
        """The fewest and the most mines that the spare cells can hold."""
        lowest = self._possible & -self._possible
        return self._left - (self._possible.bit_length() - 1), self._left - (lowest.bit_length() - 1)

    def one_share(self) -> list[int]:
        """Extras for each component that leave the fewest mines to the spare cells."""
        rest = self._possible.bit_length() - 1
        share = []
        for own, sums in zip(self._counts[::-1], self._sums[-2::-1], strict=True):
            share.append(next(extra for extra, ways in enumerate(own) if ways and sums >> rest - extra & 1))
            rest -= share[-1]
        return share[::-1]

    def possible_extras(self) -> list[int]:
        """For each component, the set of its extras that the rest of the board can complete."""
        wanted, found = self._possible, []
        for own, sums in zip(self._counts[::-1], self._sums[-2::-1], strict=True):
            extras = earlier = 0
            for extra, ways in enumerate(own):
                if ways and wanted >> extra & sums:
                    extras |= 1 << extra
                    earlier |= wanted >> extra
            found.append(extras)
            wanted = earlier
        return found[::-1]

    def weights(self) -> Weights:
        ratios = self._ratios()
        if not self._counts:
            return Weights([], self._left, 1)
        weights = _weights(self._counts, ratios)
        whole = sum(map(mul, self._counts[0], weights[0]))
        spare_mines = self._left * whole
        for own, own_weights in zip(self._counts, weights, strict=True):
            spare_mines -= sum(map(mul, map(mul, own, range(len(own))), own_weights))
        return Weights(weights, spare_mines, whole)

    def _ratios(self) -> list[int]:
        """For each sum of extras, a number in proportion to the ways of filling the spare cells."""
        spare, left, least, most = self._spare, self._left, self._least, self._most
        if spare < _BITS_PER_RATIO * (most - least):
            ratio = comb(spare, left - least)
        else:
            ratio = perm(spare - left + most, most - least)  # the product of the divisors below
        ratios = [0] * least + [ratio]
        for mines in range(left - least, left - most, -1):
            ratio = ratio * mines // (spare - mines + 1)
            ratios.append(ratio)
        return ratios + [0] * (self._span - most)


def _convolve(long: list[int], short: list[int]) -> list[int]:
    padding = [0] * (len(short) - 1)
    return _correlate(padding + long + padding, short[::-1])


def _correlate(weights: list[int], counts: list[int]) -> list[int]:
    """The weights by the extras of the other components, once this one is summed out."""
    first = counts[0]
    sums = [first * weight for weight in weights[: len(weights) - len(counts) + 1]]
    for extra in range(1, len(counts)):
        ways = counts[extra]
        sums = [so_far + ways * weight for so_far, weight in zip(sums, weights[extra:], strict=False)]
    return sums


def _weights(counts: list[list[int]], joint: list[int]) -> list[list[int]]:
    """From the weights by the sum of these components' extras, those by each one's own."""
    if len(counts) == 1:
        return [joint]
    first, second = counts[: len(counts) // 2], counts[len(counts) // 2 :]
    for_first = for_second = joint
    for own in second:
        for_first = _correlate(for_first, own)
    for own in first:
        for_second = _correlate(for_second, own)
    return _weights(first, for_first) + _weights(second, for_second)
