"""Does time grow as a power of size, or exponentially? Timeouts are evidence, not missing data."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pipeline.analysis.scaling import Series
from pipeline.analysis.tables import Absent, Table
from pipeline.core.arrays import Bools, Floats

_MIN_FINISHED = 6
_DECISIVE_AIC = 4
_MIN_JUDGED_S = 0.02


class Fit(NamedTuple):
    slope: float
    low: float
    high: float
    log_likelihood: float


def censored_fit(x: Floats, y: Floats, censored: Bools) -> Fit | None:
    """The most likely line with normal errors, where a censored y is only a lower bound, and a 95% Wald interval.

    With the coefficients divided by sigma, and 1 / sigma as the last parameter, the likelihood is concave, so
    Newton's method finds its maximum. None if the data cannot fix a slope.
    """
    exact = ~censored
    if exact.sum() < _MIN_FINISHED or not np.ptp(x[exact]):
        return None
    design = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std(), y.mean() - y])
    seen, bounded, count = design[exact], design[censored], exact.sum()
    gram = seen.T @ seen

    def likelihood(theta: Floats) -> float:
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
            # The estimate of sigma is biased low, which Student's t and the degrees of freedom make up for.
            error = np.sqrt(max(0, sensitivity @ covariance @ sensitivity) * count / (count - 2))
            half = special.stdtrit(count - 2, 0.975) * error
            return Fit(slope / x.std(), (slope - half) / x.std(), (slope + half) / x.std(), likelihood(theta))
        while likelihood(theta + step) < likelihood(theta) and np.abs(step).max() > 1e-12:
            step /= 2
        theta = theta + step
    return None


def rows_of(series: list[Series]) -> list[dict[str, object]]:
    """A line of the table for each family's series that can be fitted. Unrelated files follow no law of growth."""
    rows: list[dict[str, object]] = []
    for one in (one for one in series if one.is_related):
        # Repetitions of one instance are not independent evidence.
        times = one.times.groupby("subject").agg({"size": "first", "seconds": "median", "censored": "mean"})
        size, y, censored = (
            times["size"].to_numpy(),
            np.log(times["seconds"].to_numpy()),
            times["censored"].to_numpy() >= 0.5,
        )
        power, exponential = censored_fit(np.log(size), y, censored), censored_fit(size, y, censored)
        if power and exponential:
            lead = 2 * (power.log_likelihood - exponential.log_likelihood)
            rows.append(
                {"family": one.family, "setup": one.setup, "layout": one.layout, "time of": str(one.span)}
                | {"instances": len(y), "timeouts": censored.sum()}
                | dict(
                    zip(("b", "b low", "b high", "r", "r low", "r high"), (*power[:3], *exponential[:3]), strict=True)
                )
                | {"better": _verdict(lead, times["seconds"].max()), "AIC gap": abs(lead)}
            )
    return rows


def _verdict(lead: float, longest_s: float) -> str:
    """`lead` is the power law's."""
    if longest_s < _MIN_JUDGED_S:
        return "too quick to tell"
    return "undecided" if abs(lead) < _DECISIVE_AIC else "power law" if lead > 0 else "exponential"


def table(rows: list[dict[str, object]]) -> Table | Absent:
    if not rows:
        return Absent("Growth fits", f"no family has {_MIN_FINISHED} solved instances over three sizes or more")
    caption = (
        "Maximum-likelihood fits of a power law and of an exponential, with log-normal errors. A trial that ran out"
        " of time or memory is counted under timeouts, as a time of at least the time limit."
        " The whole trial includes reading and presolving the board, which can hide the"
        " search, so for the growth of the search read the solve stage. A fit describes the sizes that were run, and no"
        f" others; none is named if all took under {_MIN_JUDGED_S} s."
    )
    frame = pd.DataFrame(rows).sort_values(["family", "time of", "setup", "layout"])
    return Table("growth", "Growth fits", caption, frame, ("family", "setup", "b", "r", "AIC gap", "stages"), keys=4)
