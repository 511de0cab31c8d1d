"""A solution of any problem, by the cheapest method that can settle it.

Clauses with no total go to the solvers. Any other problem that is narrow has a diagram, which settles any total. For a
wide one the solvers satisfy the rows, and then a total is given to each of these until one settles it:

    a few small windows, if the total is close
    diagrams of bands, which move the solution towards the total
    HiGHS for a moment, which refutes a total that is far out
    a diagram at any cost
    HiGHS, with the total as a row
"""

import math
from contextlib import suppress
from functools import partial

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.errors import LimitError
from pipeline.model.constraints import Constraints, joined
from pipeline.solving.auto.bands import Bands
from pipeline.solving.auto.solvers import highs_backend, portfolio_backend
from pipeline.solving.diagram.building import FULL_EFFORT, Effort, TooWide
from pipeline.solving.diagram.solutions import Solutions, solutions_of
from pipeline.solving.finding import decide_apart
from pipeline.solving.interrupts import interruptible
from pipeline.solving.meter import Meter
from pipeline.solving.moving import moved
from pipeline.solving.problem import Problem, Slack, decide
from pipeline.solving.thresholds import threshold

# A diagram with this many terms takes about as long as a solver does to load the rows and solve them.
_TERMS, _TERMS_PER_ROW = 200_000, 400
_MERGE_SHARE = 4
_WIDTH = 25  # a wider diagram seldom stays within those terms, and its schedule says so at once
_IDLE_SHIFTS, _LEAST_PROGRESS = 2, 0.25  # of the distance to the total, or a shift of the bands is idle
_MOMENT_S, _MOMENT_S_PER_ROW = 0.1, 1e-4
_SHORT_WAY = 12  # mines, which a few small windows make up sooner than a diagram is built
_FEW_ROWS = 1000  # are not worth splitting into components


def modest_effort(problem: Problem) -> Effort:
    terms = min(_TERMS + _TERMS_PER_ROW * len(problem.system), FULL_EFFORT.terms)
    return Effort(threshold(_WIDTH, low=1), min(terms // _MERGE_SHARE, FULL_EFFORT.merge_terms), terms)


def solution(problem: Problem, meter: Meter, may_give_up: bool = False) -> Bools | None:
    """Raises `TooWide` only if it `may_give_up`."""
    if problem.is_clausal() or (problem.total is None and not len(problem.system)):
        return of_rows(problem.system, meter)
    try:
        with meter.stage("solve"):
            return _one(solutions_of(problem, modest_effort(problem)))
    except TooWide as wide:
        if may_give_up:
            raise
        return of_wide(problem, problem.components_with(wide.cut), meter)


def of_rows(system: Constraints, meter: Meter) -> Bools | None:
    return (decide_apart if len(system) > threshold(_FEW_ROWS, low=8) else decide)(system, portfolio_backend(), meter)


def of_wide(problem: Problem, is_wide: Bools, meter: Meter) -> Bools | None:
    """`is_wide` marks the variables of the components that are too wide for a modest diagram."""
    if problem.is_clausal():  # where nothing is far from anything else, and bands are of no use
        return of_rows(problem.system, meter)
    bands = Bands(problem, is_wide)
    start = _of_rows_alone(problem, is_wide, bands, meter)
    if start is None or problem.total is None:
        return start
    with meter.stage("solve"):
        if (values := moved_by_windows(problem, start)) is not None:
            return values
        if (values := moved_by_bands(problem, bands, start, patience=threshold(_IDLE_SHIFTS, low=0))) is not None:
            return values
    with suppress(LimitError):
        if by_highs_with_total(problem, meter, time_limit=_MOMENT_S + _MOMENT_S_PER_ROW * len(problem.system)) is None:
            return None  # and a solution is not taken, since it would depend on the clock
    with suppress(TooWide), meter.stage("solve"):
        return _one(solutions_of(problem))
    return by_highs_with_total(problem, meter)


def by_highs_with_total(problem: Problem, meter: Meter, **limits: float) -> Bools | None:
    assert problem.total is not None
    slack, highs = Slack(problem, problem.total), partial(highs_backend(), **limits)
    values = interruptible(lambda: decide(joined(problem.system, slack.row), highs, meter), False, meter)
    return None if values is None else slack.fill(values)


def moved_by_windows(problem: Problem, start: Bools) -> Bools | None:
    """From a solution of the rows to one with the total, if that is close. None proves nothing."""
    assert problem.total is not None
    slack = Slack(problem, problem.total)
    least, most = slack.shortfall(start)
    if max(least, -most) > threshold(_SHORT_WAY, low=0):
        return None
    values = moved(problem.system, slack, start, portfolio_backend(), Meter(), briefly=True)
    return None if values is None else slack.fill(values)


def moved_by_bands(
    problem: Problem, bands: Bands, start: Bools, is_held: Bools | None = None, patience: int = _IDLE_SHIFTS
) -> Bools | None:
    """From a solution of the rows to one with the total. None proves nothing: it only got no further."""
    assert problem.total is not None
    slack = Slack(problem, problem.total)
    distance, idle = math.inf, 0
    while idle < patience:
        near = bands.near(start, is_held)
        if (values := near.one()) is not None:
            return values
        start = near.nearest()
        least, most = slack.shortfall(start)
        before, distance = distance, max(least, -most)
        idle = idle + 1 if before - distance < _LEAST_PROGRESS * distance or distance <= 0 else 0
    return None


def _of_rows_alone(problem: Problem, is_wide: Bools, bands: Bands, meter: Meter) -> Bools | None:
    wide = bands.solved_in_order(lambda rows: of_rows(rows, meter))
    if wide is None:
        return None
    narrow = solution(Problem(problem.rows_within(~is_wide)), meter)
    return None if narrow is None else np.where(is_wide, wide, narrow)


def _one(solutions: Solutions | None) -> Bools | None:
    return None if solutions is None else solutions.one()
