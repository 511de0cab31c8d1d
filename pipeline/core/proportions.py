"""Shares with their 95% intervals: a win rate, the share of consistent boards, or the mean share of mines flagged."""

import math
from collections.abc import Iterable
from typing import NamedTuple

Z_95 = 1.959963984540054


class Proportion(NamedTuple):
    """The number of observations between 0 and 1, their sum, and the sum of their squares."""

    size: int = 0
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of_successes(cls, successes: float, size: int) -> "Proportion":
        return cls(size, successes, successes)

    @classmethod
    def of_moments(cls, mean: float, deviation: float, size: int) -> "Proportion":
        return cls(size, mean * size, (deviation**2 + mean**2) * size)

    @classmethod
    def pooled(cls, parts: Iterable["Proportion"]) -> "Proportion":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def mean(self) -> float:
        return self.total / self.size if self.size else math.nan

    @property
    def variance(self) -> float:
        return max(0.0, self.squares / self.size - self.mean**2) if self.size else 0.0

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, with the observed variance in place of p(1 - p).

        The two variances are the same if every observation is 0 or 1. The interval is never empty, even if all the
        observations are equal.

        >>> [round(bound, 4) for bound in Proportion.of_successes(81, 263).interval]
        [0.2553, 0.3662]
        """
        weight = self.size + Z_95**2
        centre = (self.total + Z_95**2 / 2) / weight
        radius = Z_95 * math.sqrt(self.size * self.variance + Z_95**2 / 4) / weight
        return (centre - radius if self.total else 0.0), (centre + radius if self.total < self.size else 1.0)

    @property
    def margin(self) -> float:
        """The distance from the mean to the farther end of the interval."""
        low, high = self.interval
        return max(self.mean - low, high - self.mean)


def describe_share(share: float, interval: tuple[float, float], decimals: int = 2) -> str:
    """Return a share and its 95% interval as percentages.

    >>> describe_share(0.5, (0.25, 0.75), decimals=0)
    '50% (95% interval 25% to 75%)'
    """
    return f"{share:.{decimals}%} (95% interval {interval[0]:.{decimals}%} to {interval[1]:.{decimals}%})"
