"""Has a series of nights become slower, by more than its own noise?

Each night gets a level: the mean of its log times, each taken from that of the same trial on the other nights. Two
shapes are then fitted to the levels, since neither catches the other well:

    a step, at each possible night        ___---        a steady drift        _.-'

A slowdown must pass the tolerance, stand `_SIGMAS` standard errors clear of the scatter around its shape, and still be
there on the latest night. A few nights say little about their scatter, so it is drawn towards a usual value.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.core.arrays import Floats

_SIGMAS = 4.5
_USUAL_SCATTER, _USUAL_WEIGHT = 0.07, 4  # of log levels, and how many nights' evidence that counts as
_SWEEPS = 20


class Slowdown(NamedTuple):
    """`since` is the place of the first slow night, or None for a drift over all of them."""

    ratio: float
    since: int | None


def levels_of(log_times: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each night's level and its standard error, from a row for each trial and a column for each night, with gaps."""
    levels = pd.Series(0.0, log_times.columns)
    for _ in range(_SWEEPS if log_times.isna().to_numpy().any() else 1):
        deviations = log_times.sub((log_times - levels).mean(axis=1), axis=0)
        levels = deviations.mean()
    return levels, deviations.sem()


def slowdown_in(levels: Floats, tolerance: float, errors: Floats | float = 0.0) -> Slowdown | None:
    """The one that fits best, if any. `errors` are those of the levels, which are larger on a busy machine.

    >>> slowdown_in(np.log([1, 1.1, 0.9, 1, 2, 2]), 0.25).since, slowdown_in(np.log([1, 1.1, 0.9, 2, 1, 1]), 0.25)
    (4, None)
    """
    nights, least = np.arange(len(levels)), np.log1p(tolerance)
    shapes: list[tuple[int | None, Floats]] = [(since, 1.0 * (nights >= since)) for since in range(1, len(levels))]
    if len(levels) > 2:
        shapes.append((None, nights / nights[-1]))
    found = []
    for since, shape in shapes:
        centred = shape - shape.mean()
        rise = centred @ levels / (centred @ centred)
        start = levels.mean() - rise * shape.mean()
        squares = ((levels - start - rise * shape) ** 2).sum()
        variance = (squares + _USUAL_WEIGHT * _USUAL_SCATTER**2) / (len(levels) - 2 + _USUAL_WEIGHT)
        is_clear = rise > _SIGMAS * np.sqrt((centred**2 * (variance + errors**2)).sum()) / (centred @ centred)
        if rise > least and is_clear and levels[-1] - start > rise / 2:
            found.append((squares, Slowdown(float(np.exp(rise)), since)))
    return min(found, key=lambda fit: fit[0])[1] if found else None
