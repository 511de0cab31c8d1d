"""The statistical methods of the report: intervals, the paired comparison of two setups, and censored regression.

SciPy is slow to import, and many small runs need none of this, so it is imported inside the functions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Floats

_NUM_RESAMPLES = 1000
_MAX_RESAMPLE_SIZE = 2000
MIN_UNCENSORED = 6
MIN_FOR_INTERVAL = 6  # with fewer values, no test of signs or ranks can reach the 5% level
LEVEL = 0.05


def bootstrap_interval(values: Floats) -> tuple[float, float]:
    """Return a 95% percentile interval of the mean. For a large sample, smaller resamples are drawn and rescaled."""
    size = min(len(values), _MAX_RESAMPLE_SIZE)
    random = np.random.default_rng(0)
    means = values[random.integers(len(values), size=(_NUM_RESAMPLES, size), dtype=np.int32)].mean(axis=1)
    low, high = values.mean() + (np.quantile(means, [0.025, 0.975]) - values.mean()) * np.sqrt(size / len(values))
    return low, high


def median_interval(values: Floats) -> tuple[float, float]:
    """Return an interval that holds the median with a probability of at least 95%, whatever the distribution.

    Its ends are two of the values. They are NaN if there are too few.

    >>> [float(end) for end in median_interval(np.arange(1.0, 21))]
    [6.0, 15.0]
    """
    from scipy import special

    size = len(values)
    if size < MIN_FOR_INTERVAL:
        return np.nan, np.nan
    outside = np.count_nonzero(special.bdtr(np.arange(size), size, 0.5) <= LEVEL / 2) - 1
    low, high = np.sort(values)[[outside, -1 - outside]]
    return low, high


class Difference(NamedTuple):
    """The mean of `size` paired differences, with its own 95% interval.

    `p` allows for all the pairs that were tested together. It is NaN if no outcome on so few instances would have been
    significant.
    """

    size: int
    mean: float
    low: float
    high: float
    p: float

    @property
    def is_significant(self) -> bool:
        return bool(self.p <= LEVEL)


def compare_pairs(samples: Sequence[tuple[Floats, Floats]]) -> list[Difference]:
    """Test whether each sample of paired differences is centred on 0, with Holm's correction for their number.

    A sample comes in two forms: from all observations, and *balanced*, from equally many on each side. For equal
    solvers only the balanced differences are symmetric, since a mean over more seeds is less skewed. So those go into
    Wilcoxon's signed-rank test, which then holds for any distribution and number of timeouts. The others give the mean,
    its interval and a t-test. The greater p-value counts, so an interval never holds 0 if its pair is significant.

    If no pair really differs, any is called significant at most 5% of the time.
    """
    num_tests = sum(len(values) >= MIN_FOR_INTERVAL for values, _ in samples)  # the others can never be significant
    found = [_test_differences(*sample, num_tests) for sample in samples]
    raw = np.nan_to_num([one.p for one in found], nan=1)
    order, adjusted = np.argsort(raw), np.empty(len(raw))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(raw[order] * np.maximum(1, num_tests - np.arange(len(raw)))))
    return [one if np.isnan(one.p) else one._replace(p=p) for one, p in zip(found, adjusted, strict=True)]


def instances_needed(num_tests: int) -> int:
    """Return the fewest differences that are significant if they all have one sign.

    >>> [instances_needed(num_tests) for num_tests in (0, 1, 6, 100)]
    [6, 6, 8, 12]
    """
    return 1 + int(np.ceil(np.log2(max(1, num_tests) / LEVEL)))


def _test_differences(values: Floats, balanced: Floats, num_tests: int) -> Difference:
    size, mean = len(values), values.mean() if len(values) else np.nan
    if size < MIN_FOR_INTERVAL:
        return Difference(size, mean, np.nan, np.nan, np.nan)
    from scipy import stats

    error = stats.sem(values)
    half = error * stats.t.isf(LEVEL / 2, size - 1)
    if size < instances_needed(num_tests):
        p = np.nan
    elif mean == 0 or not balanced.any():
        p = 1
    else:
        by_rank = stats.wilcoxon(balanced[balanced != 0] * np.sign(mean), alternative="greater", correction=True).pvalue
        p = min(1, 2 * max(by_rank, stats.t.sf(abs(mean) / error, size - 1) if error else 0))
    return Difference(size, mean, mean - half, mean + half, p)


class SlopeFit(NamedTuple):
    """A fitted slope, with its 95% interval from `low` to `high`."""

    slope: float
    low: float
    high: float
    log_likelihood: float


def censored_fit(x: Floats, y: Floats, censored: Bools) -> SlopeFit | None:
    """Fit a line with normal errors by maximum likelihood, where a censored y is only a lower bound (Tobit regression).

    The parameters are the intercept and the slope, each divided by sigma, and 1 / sigma. In those the log-likelihood
    is concave, so Newton's method finds its maximum. The interval is a Wald interval. Return None if the data do not
    determine a slope.
    """
    from scipy import special

    exact = ~censored
    if exact.sum() < MIN_UNCENSORED or not np.ptp(x[exact]):
        return None
    design = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std(), y.mean() - y])
    observed, bounded, count = design[exact], design[censored], exact.sum()
    gram = observed.T @ observed

    def log_likelihood(theta: Floats) -> float:
        if theta[2] <= 0:
            return -np.inf
        return count * np.log(theta[2]) - theta @ gram @ theta / 2 + special.log_ndtr(bounded @ theta).sum()

    theta = np.array([0.0, 0.0, 1.0])
    for _ in range(100):
        z = bounded @ theta
        hazard = np.exp(-z * z / 2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi)
        gradient = bounded.T @ hazard - gram @ theta + [0, 0, count / theta[2]]
        information = gram + (bounded.T * hazard * (hazard + z)) @ bounded + np.diag([0, 0, count / theta[2] ** 2])
        covariance = np.linalg.pinv(information)
        step = covariance @ gradient
        if gradient @ step < 1e-9:
            slope, sensitivity = theta[1] / theta[2], np.array([0, 1, -theta[1] / theta[2]]) / theta[2]
            # The estimate of sigma is biased low. Student's t and the degrees of freedom correct for that.
            error = np.sqrt(max(0, sensitivity @ covariance @ sensitivity) * count / (count - 2))
            half = special.stdtrit(count - 2, 0.975) * error
            return SlopeFit(slope / x.std(), (slope - half) / x.std(), (slope + half) / x.std(), log_likelihood(theta))
        while log_likelihood(theta + step) < log_likelihood(theta) and np.abs(step).max() > 1e-12:
            step /= 2
        theta = theta + step
    return None
