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
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Bools, Ints, ranges
from pipeline.core.errors import LimitError
from pipeline.model.cnf import encode
from pipeline.model.constraints import (
    Clues,
    Constraints,
    join_constraints,
    restrict_constraints,
    row_of_terms,
    row_sums,
)
from pipeline.solving import diagram as descent
from pipeline.solving.backends import Decider
from pipeline.solving.backends.sat import CADICAL, loaded, model_of
from pipeline.solving.diagram import Solutions, solutions_of
from pipeline.solving.diagram.building import FULL_EFFORT, Effort, TooWide, diagram_of
from pipeline.solving.diagram.nodes import Possible
from pipeline.solving.interrupts import run_interruptibly, run_uninterrupted
from pipeline.solving.meter import Meter
from pipeline.solving.mine_total import decide_apart, moved
from pipeline.solving.presolve.engine import Presolved, is_regular, prepared
from pipeline.solving.problem import Problem, Slack, component_labels, decide
from pipeline.solving.settings import threshold

# The default's solvers, each imported only once it is needed. That is done before any fork, so that it lasts.


_HIGHS_CALLS = "highs_calls"


def portfolio_backend() -> Decider:

    return portfolio


def highs_backend() -> Callable[..., ArrayLike | None]:
    from pipeline.solving.backends.highs import highs

    def counted(constraints: Constraints, meter: Meter, **own: Any) -> ArrayLike | None:
        meter.add(**{_HIGHS_CALLS: 1})
        return highs(constraints, meter, **own)

    return counted


def libraries_used(figures: Mapping[str, float]) -> set[str]:
    """Of the solvers that the default may have run, given its figures."""
    return {"python-sat", "highspy"} if _HIGHS_CALLS in figures else {"python-sat"}


# A problem that is too wide for a diagram, taken a band at a time.
#
# Number the rows by their distance from one row, and take so many distances at a time as a *band*. With the variables
# between bands held at their known values, each band stands alone. On a board in the plane, a band is only as wide as it
# is deep, however large the board is (Baker's technique). Most variables stay free, so the diagram of the bands reaches
# most totals, and shows most undecided variables to be so. Shifting the bands frees the others. If instead
# the rows between the bands are dropped, what remains shows most of the values that are in no solution.


_DEPTH, _DEPTH_OF_SHORT_ROWS = 4, 12  # of a band
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # steps of this length spread the shifts evenly
_STRETCH, _AHEAD, _STRETCH_ROWS = 12, 4, 3000
_EFFORT = Effort(width=20, merge_terms=200_000)


class Near(NamedTuple):
    """The solutions that agree with `start` wherever `is_held`."""

    solutions: Solutions
    is_held: Bools
    start: Bools

    def one(self) -> Bools | None:
        values = self.solutions.one()
        return None if values is None else np.where(self.is_held, self.start, values)

    def nearest(self) -> Bools:
        return np.where(self.is_held, self.start, self.solutions.nearest())

    def possible(self) -> Possible:
        true, false = self.solutions.possible()
        return Possible(np.where(self.is_held, self.start, true), np.where(self.is_held, ~self.start, false))


class Bands:
    """`is_wide` marks the variables of the components that need cutting."""

    def __init__(self, problem: Problem, is_wide: Bools) -> None:
        self._problem = problem
        self._system = system = problem.rows_within(is_wide)
        self._distances = _distances(system)
        of_terms = self._distances[row_of_terms(system)]
        self._farthest, self._nearest = np.full((2, system.num_variables), -1)
        np.maximum.at(self._farthest, system.variables, of_terms)
        self._nearest[:] = self._farthest
        np.minimum.at(self._nearest, system.variables, of_terms)
        self._depth = threshold(_DEPTH if problem.has_long_rows() else _DEPTH_OF_SHORT_ROWS, low=3)
        self._shift = 0

    def near(self, start: Bools, also_held: Bools | None = None) -> Near:
        """For a solution of the rows. Each call shifts the bands."""
        is_held = self._next_cut() if also_held is None else self._next_cut() | also_held
        solutions = self._narrowed(lambda cut: self._problem.given(cut, start), is_held)
        return Near(solutions, is_held, start)

    def allowed(self) -> Possible:
        """Without the total and the rows between the bands. A value that is not possible here is in no solution."""
        system = self._problem.system

        def relaxed(cut: Bools) -> Problem:
            rows = np.flatnonzero(row_sums(system, cut[system.variables].view(np.int8)) == 0)
            return Problem(restrict_constraints(system, rows, np.arange(system.num_variables)))

        return self._narrowed(relaxed, self._next_cut()).possible()

    def _next_cut(self) -> Bools:
        self._shift += 1
        place = int(self._shift * _GOLDEN_RATIO % 1 * self._depth)
        return (self._nearest < self._farthest) & (self._farthest % self._depth == place)

    def _narrowed(self, rest_of: Callable[[Bools], Problem | None], cut: Bools) -> Solutions:
        """For a problem that has solutions. `cut` grows until the rest is narrow."""
        while True:
            rest = rest_of(cut)
            assert rest is not None
            try:
                solutions = solutions_of(rest, _EFFORT._replace(seed=self._shift))
            except TooWide as wide:
                cut |= wide.cut
            else:
                assert solutions is not None
                return solutions

    def solved_in_order(self, solver: Callable[[Constraints], Bools | None]) -> Bools | None:
        """A solution of the wide rows, a stretch of distances at a time: a solver's time grows faster than its rows.

        Each stretch looks some way ahead. One that has no solution is tried again with more of what is behind it.
        """
        system, distances = self._system, self._distances
        rows_before = np.concatenate([[0], np.cumsum(np.bincount(distances))])
        values, everything = np.zeros(system.num_variables, bool), np.arange(system.num_variables)
        stretch, ahead = threshold(_STRETCH, low=2), threshold(_AHEAD, low=1)
        stretch_rows = threshold(_STRETCH_ROWS, low=1)
        done = behind = 0
        while done < len(rows_before) - 1:
            stop = max(done + stretch, int(np.searchsorted(rows_before, rows_before[done] + stretch_rows)))
            start = done - behind
            rows = restrict_constraints(
                system, np.flatnonzero((start <= distances) & (distances < stop + ahead)), everything
            )
            rest = Problem(rows).given(self._nearest < start, values)
            if (found := None if rest is None else solver(rest.system)) is not None:
                values = np.where(self._nearest < start, values, found)
                done, behind = stop, 0
            elif start <= 0:
                return None
            elif behind > stretch:  # choices matter far away, as along a circuit's wires
                return solver(system)
            else:
                behind = 2 * behind + ahead
        return values


def _distances(system: Constraints) -> Ints:
    """For each row, the steps to the first row of its component, where a step is a shared variable."""
    by_variable = row_of_terms(system)[np.argsort(system.variables, kind="stable")]
    degrees, lengths = np.bincount(system.variables), np.diff(system.starts)
    variable_starts = np.cumsum(degrees) - degrees
    _, front = np.unique(component_labels(system)[system.variables[system.starts[:-1]]], return_index=True)
    distances, steps = np.full(len(system), -1), 0
    while len(front):
        distances[front] = steps
        variables = np.unique(system.variables[ranges(system.starts[front], lengths[front])])
        touched = by_variable[ranges(variable_starts[variables], degrees[variables])]
        front, steps = np.unique(touched[distances[touched] < 0]), steps + 1
    return distances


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
    values = run_interruptibly(lambda: decide(join_constraints(problem.system, slack.row), highs, meter), False, meter)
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


# The default way to a solution, which picks its methods from the problem.
#
# In the order to read them:
#
#     preparing   how much presolve
#     choosing    a diagram where the problem is narrow, and what to do where it is not
#     bands       a wide problem cut into narrow ones
#     portfolio   the solvers, each for as long as it is the best bet
#     solvers     their late imports


# How much presolve a board gets.
#
# The full presolve is what makes a circuit's board easy. On random mines it costs ten times as much as all that follows,
# so they get the light one, and the full one only if they turn out to be too wide.


T = TypeVar("T")


def after_presolve(clues: Clues, presolve: bool, meter: Meter, work: Callable[[Presolved, bool], T]) -> T | None:
    """`work(reduced, may_give_up)`, or None if presolve finds the board inconsistent.

    If it may give up, it does so by raising `TooWide`, and is called again after the full presolve.
    """
    if presolve and not is_regular(clues):
        if (reduced := prepared(clues, True, meter, lightly=True)) is None:
            return None
        with suppress(TooWide):
            return work(reduced, not reduced.problem.has_long_rows())  # whose clusters are too large to simplify
        for name in ("presolved_variables", "presolved_constraints"):
            del meter.figures[name]
    reduced = prepared(clues, presolve, meter)
    return None if reduced is None else work(reduced, False)


# The default's solvers. None is the best on everything, so each gets a share of the time.
#
# MiniCard loads clues in a fraction of the time, and is the quickest on easy problems. CaDiCaL is the steadiest on hard
# ones. HiGHS sees at once what neither can: that there are more pigeons than holes, or more mines than fit. A diagram
# sees through chains of XORs.
#
# The shares of the SAT solvers are counted in conflicts, and of HiGHS's limited turns only a refutation is taken. So the
# same problem always gets the same solution.


_MINICARD_CONFLICTS, _MINICARD_CONFLICTS_PER_ROW = 4000, 4
_MAX_UNFORKED_ROWS = 3000
_HIGHS_SHARE, _HIGHS_LEAST_S = 0.5, 0.1  # of the time so far, and however little that is
# The effort for a diagram, and then CaDiCaL's conflicts. HiGHS has a turn after each.
_LATER_TURNS = (Effort(width=22, merge_terms=300_000, terms=1_000_000), 2000), (FULL_EFFORT, 100_000)


def portfolio(constraints: Constraints, meter: Meter) -> Bools | None:
    """A backend. The first turn on a small problem is so short that Ctrl-C can wait for it."""
    started = time.perf_counter()
    is_small = len(constraints) <= _MAX_UNFORKED_ROWS
    is_settled, values = run_interruptibly(
        lambda: run_uninterrupted(lambda: _first_turn(constraints, meter)), is_small, meter
    )
    if is_settled:
        return values
    return run_interruptibly(lambda: run_uninterrupted(lambda: _later_turns(constraints, meter, started)), False, meter)


def _first_turn(constraints: Constraints, meter: Meter) -> tuple[bool, Bools | None]:
    """Whether that has settled it, and the answer if so."""
    with _solver("minicard", constraints, meter) as solver:
        answer = _limited(solver, _MINICARD_CONFLICTS + _MINICARD_CONFLICTS_PER_ROW * len(constraints), meter)
        return answer is not None, model_of(solver, constraints.num_variables) if answer else None


def _later_turns(constraints: Constraints, meter: Meter, started: float) -> Bools | None:
    count = constraints.num_variables
    is_clausal = Problem(constraints).is_clausal()  # any other problem has had its turn with a diagram
    with _solver(CADICAL, constraints, meter) as solver:
        for effort, conflicts in _LATER_TURNS:
            if is_clausal:
                with suppress(TooWide), meter.stage("solve"):
                    diagram = diagram_of(constraints, np.zeros(count, np.int64), effort)
                    return None if diagram is None else descent.extreme(diagram, greatest=False)
            if (answer := _limited(solver, conflicts, meter)) is not None:
                break
            with suppress(LimitError):
                time_limit = max(_HIGHS_LEAST_S, _HIGHS_SHARE * (time.perf_counter() - started))
                if highs_backend()(constraints, meter, time_limit=time_limit) is None:
                    return None
        else:
            answer = _limited(solver, None, meter)
        return model_of(solver, count) if answer else None


def _solver(name: str, constraints: Constraints, meter: Meter) -> Any:
    with meter.stage("encode"):
        cnf = encode(constraints, native=name == "minicard")
    meter.add(encoded_variables=cnf.variables, encoded_constraints=len(cnf))
    with meter.stage("load"):
        return loaded(name, cnf)


def _limited(solver: Any, conflicts: int | None, meter: Meter) -> bool | None:
    """None if it has met so many conflicts."""
    before = solver.accum_stats()
    with meter.stage("solve"):
        if conflicts is None:
            answer: bool | None = solver.solve()
        else:
            solver.conf_budget(threshold(conflicts, low=1))
            answer = solver.solve_limited()
    meter.add(**{name: value - before[name] for name, value in solver.accum_stats().items()})
    return answer
