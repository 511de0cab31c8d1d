"""The statistical methods of the report."""

from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Floats

_NUM_RESAMPLES = 1000
_MAX_RESAMPLE_SIZE = 2000
MIN_UNCENSORED = 6


def bootstrap_interval(values: Floats) -> tuple[float, float]:
    """Return a 95% percentile interval of the mean. For a large sample, smaller resamples are drawn and rescaled."""
    size = min(len(values), _MAX_RESAMPLE_SIZE)
    random = np.random.default_rng(0)
    means = values[random.integers(len(values), size=(_NUM_RESAMPLES, size), dtype=np.int32)].mean(axis=1)
    low, high = values.mean() + (np.quantile(means, [0.025, 0.975]) - values.mean()) * np.sqrt(size / len(values))
    return low, high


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
    from scipy import special  # slow to import, and a run without figures never gets here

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
