"""The chance of each variable of a problem: exact where that is within reach, and else in floating point."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.errors import LimitError
from pipeline.solving.counting.countable import Countable
from pipeline.solving.diagram.floating import estimate
from pipeline.solving.diagram.solutions import Solutions
from pipeline.solving.thresholds import threshold

Arithmetic = Literal["auto", "exact", "float"]

MAX_ERROR = 1e-6
_EXACT_WORK = 500_000_000  # bytes of products, which take a few seconds


@dataclass(frozen=True, eq=False)
class Chances:
    """For each variable, the chances that it is true and that it is false; each is 0 only if impossible.

    `error_bound` is None if they are ratios of exact counts, rounded once.
    """

    true: Floats
    false: Floats
    error_bound: float | None = None


def in_floating_point(error_bound: float) -> str:
    """The label of such probabilities. The bound is rounded up.

    >>> in_floating_point(2.1e-10)
    'the probabilities are in floating point, each within 1e-09 of the truth; the certain cells are exact'
    """
    within = 10.0 ** math.ceil(math.log10(error_bound))
    return (
        f"the probabilities are in floating point, each within {within:.0e} of the truth; the certain cells are exact"
    )


def chances_of(countable: Countable, arithmetic: Arithmetic, memory_mb: int) -> Chances | None:
    """None if there is no solution. Ganak counts in whole numbers, so a problem with a wide part has no choice."""
    cost = countable.cost(with_chances=True)
    is_cheap = cost.work <= threshold(_EXACT_WORK, low=5000) and cost.needed_mb <= memory_mb
    if countable.is_narrow and (arithmetic == "float" or (arithmetic == "auto" and not is_cheap)):
        if countable.narrow.one() is None:
            return None
        if (chances := _floating(countable.narrow)) is not None:
            return chances
        if arithmetic == "float":
            raise LimitError(f"floating point cannot promise an error below {MAX_ERROR:g} here; try exact arithmetic")
    remedy = ", or allow floating point (--arithmetic auto)" if arithmetic == "exact" and countable.is_narrow else ""
    cost.check(memory_mb, "working out exact probabilities", remedy)
    pairs = countable.chances()
    return None if pairs is None else Chances(*pairs.T)


def _floating(solutions: Solutions) -> Chances | None:
    """What is certain is found exactly, and nothing else is rounded to it. None if the error could be too large."""
    found = estimate(solutions.diagram, solutions.goal)
    if not found.error_bound <= MAX_ERROR:
        return None
    true = solutions.by_variable(found.boxes, 0.5)
    true[solutions.spare] = np.where(solutions.weights[solutions.spare] < 0, 1 - found.spare, found.spare)
    possible = solutions.possible()
    true = np.where(possible.true, np.where(possible.false, np.clip(true, math.ulp(0), 1), 1.0), 0.0)
    return Chances(true, np.where(possible.false, np.maximum(1 - true, math.ulp(0)), 0.0), found.error_bound)
