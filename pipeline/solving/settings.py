"""The sizes at which the default methods move on from one algorithm to the next, and a switch that lowers them.

Most of those algorithms run only on a board that is too large for any independent reference. With low thresholds a
small board takes the same paths, so their answers can be checked. A threshold decides how long an answer takes or
whether it is refused, and never what it is.

>>> with thresholds("low"):
...     threshold(4000, low=1)
1
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Thresholds = Literal["default", "low"]

_level: ContextVar[Thresholds] = ContextVar("thresholds", default="default")


@contextmanager
def thresholds(level: Thresholds) -> Iterator[None]:
    token = _level.set(level)
    try:
        yield
    finally:
        _level.reset(token)


def threshold(default: int, *, low: int) -> int:
    return min(default, low) if _level.get() == "low" else default
