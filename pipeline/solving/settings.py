"""The settings that steer the default methods: arithmetic, memory limit and thresholds.

A *threshold* is a size at which a default method switches from one algorithm to the next. Most of those algorithms run
only on boards that are too large for any independent reference. With low thresholds, a small board takes the same
paths, so their answers can be checked. A threshold decides how long an answer takes or whether it is refused, and never
what the answer is.

>>> with thresholds("low"):
...     threshold(4000, low=1)
1
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, get_args

Arithmetic = Literal["auto", "exact", "float"]  # of probabilities
ARITHMETICS = get_args(Arithmetic)

DEFAULT_MEMORY_MB = 1000  # the limit on an exact count

Thresholds = Literal["default", "low"]
_level: ContextVar[Thresholds] = ContextVar("thresholds", default="default")


@contextmanager
def thresholds(level: Thresholds) -> Iterator[None]:
    """Use the thresholds of this level inside the block."""
    token = _level.set(level)
    try:
        yield
    finally:
        _level.reset(token)


def threshold(default: int, *, low: int) -> int:
    """Return the value of a threshold at the current level."""
    return min(default, low) if _level.get() == "low" else default
