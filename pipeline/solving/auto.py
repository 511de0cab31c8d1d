"""The default method, `auto`: solve any problem by the cheapest method that can decide it.

`solve_problem` is the entry point. Clauses with no total go to a portfolio of solvers. Any other problem that is narrow
has a diagram, which decides any total. For a wide problem, the portfolio first satisfies the rows alone. Then these are
tried in turn until one decides the total:

    a few small windows (see `mine_total`), if the total is close
    diagrams of bands, which move the solution towards the total
    a brief run of HiGHS, which refutes a total that is far out of range
    a diagram with the full effort
    HiGHS without a limit, with the total as a row

The solvers' libraries are imported only when a problem needs them.
"""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Bools, Ints, ranges
from pipeline.core.errors import LimitError
from pipeline.model.cnf import encode
from pipeline.model.constraints import (
    Constraints,
    join_constraints,
    restrict_constraints,
    row_of_terms,
    row_sums,
)
from pipeline.solving.diagram import Solutions, extreme_solution, solutions_of
from pipeline.solving.diagram.building import FULL_EFFORT, Effort, TooWide, diagram_of
from pipeline.solving.diagram.nodes import Possible
from pipeline.solving.interrupts import run_interruptibly, run_uninterrupted
from pipeline.solving.meter import Meter
from pipeline.solving.mine_total import decide_by_component, move_to_total
from pipeline.solving.problem import Problem, Slack, component_labels, decide
from pipeline.solving.settings import threshold

# A diagram with this many terms takes about as long as a solver does to load the rows and solve them.
_MODEST_TERMS, _MODEST_TERMS_PER_ROW = 200_000, 400
_MERGE_SHARE = 4  # one merge may take a quarter of those terms
_MODEST_WIDTH = 25  # a wider diagram seldom stays within those terms, and planning alone shows that
_MAX_UNSPLIT_ROWS = 1000  # so few rows are not worth splitting into components
_MAX_WINDOW_DISTANCE = 12  # a few small windows make up this many mines faster than a diagram is built
_MAX_IDLE_SHIFTS = 2
_LEAST_PROGRESS = 0.25  # a shift of the bands is idle if it gains less than this share of the remaining distance
_BRIEF_HIGHS_S, _BRIEF_HIGHS_S_PER_ROW = 0.1, 1e-4

_DEPTH, _DEPTH_OF_SHORT_ROWS = 4, 12  # the depth of a band
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # steps of this length spread the shifts evenly
_STRETCH, _STRETCH_ROWS = 12, 3000  # the least depth of a stretch, and its least number of rows
_LOOKAHEAD = 4  # the depth of the rows ahead that a stretch includes
_BAND_EFFORT = Effort(width=20, merge_terms=200_000)

_MAX_UNFORKED_ROWS = 3000
_MINICARD_CONFLICTS, _MINICARD_CONFLICTS_PER_ROW = 4000, 4
_HIGHS_SHARE, _HIGHS_LEAST_S = 0.5, 0.1  # a turn of HiGHS gets this share of the time so far, and at least this long
# For each later turn: the effort for a diagram, and then CaDiCaL's conflicts. HiGHS runs at the end of each.
_LATER_TURNS = (Effort(width=22, merge_terms=300_000, terms=1_000_000), 2000), (FULL_EFFORT, 100_000)
_HIGHS_CALLS = "highs_calls"


# Cutting a wide problem into bands


class Neighbourhood(NamedTuple):
    """The solutions that agree with `start` on the variables in `is_fixed`. The methods are those of `Solutions`."""

    solutions: Solutions
    is_fixed: Bools
    start: Bools

    def find_solution(self) -> Bools | None:
        values = self.solutions.find_solution()
        return None if values is None else np.where(self.is_fixed, self.start, values)

    def nearest_solution(self) -> Bools:
        return np.where(self.is_fixed, self.start, self.solutions.nearest_solution())

    def possible(self) -> Possible:
        true, false = self.solutions.possible()
        return Possible(np.where(self.is_fixed, self.start, true), np.where(self.is_fixed, ~self.start, false))


class Bands:
    """Cuts a problem that is too wide for a diagram into narrow bands. `is_wide` marks the components to cut.

    The rows are numbered by their distance from one row, and a range of distances is a *band*. With the variables
    between the bands fixed at known values, each band is independent. On a board in the plane, a band is only as wide
    as it is deep, however large the board is (Baker's technique). Most variables are not fixed, so the diagram of the
    bands reaches most totals, and shows most undecided variables to be undecided. Shifting the bands frees the other
    variables.

    If instead the rows between the bands are dropped, the rest shows most of the values that are in no solution.
    """

    def __init__(self, problem: Problem, is_wide: Bools) -> None:
        self._problem = problem
        self._system = system = problem.rows_within(is_wide)
        self._row_distances = _row_distances(system)
        of_terms = self._row_distances[row_of_terms(system)]
        self._farthest, self._nearest = np.full((2, system.num_variables), -1)
        np.maximum.at(self._farthest, system.variables, of_terms)
        self._nearest[:] = self._farthest
        np.minimum.at(self._nearest, system.variables, of_terms)
        self._depth = threshold(_DEPTH if problem.has_long_rows() else _DEPTH_OF_SHORT_ROWS, low=3)
        self._shift = 0

    def neighbourhood(self, start: Bools, also_fixed: Bools | None = None) -> Neighbourhood:
        """Shift the bands, and return the solutions that agree with `start` between them.

        `start` must satisfy the rows.
        """
        is_fixed = self._next_cut() if also_fixed is None else self._next_cut() | also_fixed
        solutions = self._cut_until_narrow(lambda cut: self._problem.with_fixed(cut, start), is_fixed)
        return Neighbourhood(solutions, is_fixed, start)

    def relaxed_possible(self) -> Possible:
        """Shift the bands, and return the possible values without the total and the rows between the bands.

        A value that is not possible here is in no solution.
        """
        system = self._problem.system

        def relaxed(cut: Bools) -> Problem:
            rows = np.flatnonzero(row_sums(system, cut[system.variables].view(np.int8)) == 0)
            return Problem(restrict_constraints(system, rows, np.arange(system.num_variables)))

        return self._cut_until_narrow(relaxed, self._next_cut()).possible()

    def _next_cut(self) -> Bools:
        """Shift the bands, and return the mask of the variables between them."""
        self._shift += 1
        place = int(self._shift * _GOLDEN_RATIO % 1 * self._depth)
        return (self._nearest < self._farthest) & (self._farthest % self._depth == place)

    def _cut_until_narrow(self, rest_of: Callable[[Bools], Problem | None], cut: Bools) -> Solutions:
        """Extend `cut` in place until `rest_of(cut)` is narrow, and return its solutions, which must exist."""
        while True:
            rest = rest_of(cut)
            assert rest is not None
            try:
                solutions = solutions_of(rest, _BAND_EFFORT._replace(seed=self._shift))
            except TooWide as wide:
                cut |= wide.cut
            else:
                assert solutions is not None
                return solutions

    def solve_in_stretches(self, solver: Callable[[Constraints], Bools | None]) -> Bools | None:
        """Solve the wide rows one stretch of distances at a time. Return None if they have no solution.

        This pays because a solver's time grows faster than its number of rows. Each stretch includes some rows ahead of
        it. A stretch that has no solution is tried again with more of the rows behind it.
        """
        system, distances = self._system, self._row_distances
        rows_before = np.concatenate([[0], np.cumsum(np.bincount(distances))])
        values, everything = np.zeros(system.num_variables, bool), np.arange(system.num_variables)
        stretch, lookahead = threshold(_STRETCH, low=2), threshold(_LOOKAHEAD, low=1)
        stretch_rows = threshold(_STRETCH_ROWS, low=1)
        done = overlap = 0
        while done < len(rows_before) - 1:
            stop = max(done + stretch, int(np.searchsorted(rows_before, rows_before[done] + stretch_rows)))
            start = done - overlap
            chosen = np.flatnonzero((start <= distances) & (distances < stop + lookahead))
            rows = restrict_constraints(system, chosen, everything)
            rest = Problem(rows).with_fixed(self._nearest < start, values)
            if (found := None if rest is None else solver(rest.system)) is not None:
                values = np.where(self._nearest < start, values, found)
                done, overlap = stop, 0
            elif start <= 0:
                return None
            elif overlap > stretch:  # choices matter far away, as along a circuit's wires
                return solver(system)
            else:
                overlap = 2 * overlap + lookahead
        return values


def _row_distances(system: Constraints) -> Ints:
    """Return each row's distance from the first row of its component. Rows that share a variable are adjacent."""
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


# Choosing a method


def solve_problem(problem: Problem, meter: Meter, may_give_up: bool = False) -> Bools | None:
    """Return a solution, or None if there is none. With `may_give_up`, raise `TooWide` for a wide problem."""
    if problem.is_clausal() or (problem.total is None and not len(problem.system)):
        return solve_rows(problem.system, meter)
    try:
        with meter.stage("solve"):
            return _find_solution(solutions_of(problem, modest_effort(problem)))
    except TooWide as wide:
        if may_give_up:
            raise
        return solve_wide(problem, problem.components_with(wide.cut), meter)


def modest_effort(problem: Problem) -> Effort:
    """Return limits within which a diagram is about as fast as a solver."""
    terms = min(_MODEST_TERMS + _MODEST_TERMS_PER_ROW * len(problem.system), FULL_EFFORT.terms)
    return Effort(threshold(_MODEST_WIDTH, low=1), min(terms // _MERGE_SHARE, FULL_EFFORT.merge_terms), terms)


def solve_rows(system: Constraints, meter: Meter) -> Bools | None:
    """Solve rows with the portfolio, one component at a time if there are many rows."""
    method = decide_by_component if len(system) > threshold(_MAX_UNSPLIT_ROWS, low=8) else decide
    return method(system, _portfolio, meter)


def solve_wide(problem: Problem, is_wide: Bools, meter: Meter) -> Bools | None:
    """Solve a problem in which the components marked by `is_wide` are too wide for a modest diagram."""
    if problem.is_clausal():  # all rows are close together, so bands do not help
        return solve_rows(problem.system, meter)
    bands = Bands(problem, is_wide)
    start = _solve_without_total(problem, is_wide, bands, meter)
    if start is None or problem.total is None:
        return start
    with meter.stage("solve"):
        if (values := move_by_windows(problem, start)) is not None:
            return values
        if (values := move_by_bands(problem, bands, start, max_idle=threshold(_MAX_IDLE_SHIFTS, low=0))) is not None:
            return values
    with suppress(LimitError):
        time_limit = _BRIEF_HIGHS_S + _BRIEF_HIGHS_S_PER_ROW * len(problem.system)
        if solve_with_highs(problem, meter, time_limit=time_limit) is None:
            return None  # a solution is not used, since it would depend on the clock
    with suppress(TooWide), meter.stage("solve"):
        return _find_solution(solutions_of(problem))
    return solve_with_highs(problem, meter)


def _solve_without_total(problem: Problem, is_wide: Bools, bands: Bands, meter: Meter) -> Bools | None:
    wide = bands.solve_in_stretches(lambda rows: solve_rows(rows, meter))
    if wide is None:
        return None
    narrow = solve_problem(Problem(problem.rows_within(~is_wide)), meter)
    return None if narrow is None else np.where(is_wide, wide, narrow)


def solve_with_highs(problem: Problem, meter: Meter, **limits: float) -> Bools | None:
    """Solve the problem with HiGHS, with the total as one more row."""
    assert problem.total is not None
    slack, highs = Slack(problem, problem.total), partial(_load_highs(), **limits)
    values = run_interruptibly(lambda: decide(join_constraints(problem.system, slack.row), highs, meter), False, meter)
    return None if values is None else slack.fill(values)


def move_by_windows(problem: Problem, start: Bools) -> Bools | None:
    """Move a solution of the rows to the total, if that is close. A result of None proves nothing."""
    assert problem.total is not None
    slack = Slack(problem, problem.total)
    least, most = slack.shortfall(start)
    if max(least, -most) > threshold(_MAX_WINDOW_DISTANCE, low=0):
        return None
    values = move_to_total(problem.system, slack, start, _portfolio, Meter(), smallest_only=True)
    return None if values is None else slack.fill(values)


def move_by_bands(
    problem: Problem, bands: Bands, start: Bools, is_fixed: Bools | None = None, max_idle: int = _MAX_IDLE_SHIFTS
) -> Bools | None:
    """Move a solution of the rows to the total, one shift of the bands at a time. None proves nothing."""
    assert problem.total is not None
    slack = Slack(problem, problem.total)
    distance, idle = math.inf, 0
    while idle < max_idle:
        neighbourhood = bands.neighbourhood(start, is_fixed)
        if (values := neighbourhood.find_solution()) is not None:
            return values
        start = neighbourhood.nearest_solution()
        least, most = slack.shortfall(start)
        before, distance = distance, max(least, -most)
        idle = idle + 1 if before - distance < _LEAST_PROGRESS * distance or distance <= 0 else 0
    return None


def _find_solution(solutions: Solutions | None) -> Bools | None:
    return None if solutions is None else solutions.find_solution()


# The solver portfolio


def _portfolio(constraints: Constraints, meter: Meter) -> Bools | None:
    """A backend that gives several solvers a turn each, since none is the best on everything.

    MiniCard loads clues in a fraction of the time, and is the quickest on easy problems. CaDiCaL is the steadiest on
    hard ones. HiGHS sees at once what neither can: that there are more pigeons than holes, or more mines than fit. A
    diagram sees through chains of XORs.

    The turns of the SAT solvers are measured in conflicts, and only a refutation is accepted from the timed turns of
    HiGHS. So the same problem always gets the same solution.
    """
    import_sat_backend()
    started = time.perf_counter()
    is_small = len(constraints) <= _MAX_UNFORKED_ROWS  # then the first turn is so short that Ctrl-C can wait for it
    is_settled, values = run_interruptibly(
        lambda: run_uninterrupted(lambda: _first_turn(constraints, meter)), is_small, meter
    )
    if is_settled:
        return values
    return run_interruptibly(lambda: run_uninterrupted(lambda: _later_turns(constraints, meter, started)), False, meter)


def _first_turn(constraints: Constraints, meter: Meter) -> tuple[bool, Bools | None]:
    """Run MiniCard briefly. Return whether it decided the problem, and its solution if it found one."""
    from pipeline.solving.backends.sat import model_of

    with _load_solver("minicard", constraints, meter) as solver:
        answer = _run_solver(solver, _MINICARD_CONFLICTS + _MINICARD_CONFLICTS_PER_ROW * len(constraints), meter)
        return answer is not None, model_of(solver, constraints.num_variables) if answer else None


def _later_turns(constraints: Constraints, meter: Meter, started: float) -> Bools | None:
    """Alternate between a diagram, CaDiCaL and HiGHS, and finally run CaDiCaL without a limit."""
    from pipeline.solving.backends.sat import CADICAL, model_of

    count = constraints.num_variables
    is_clausal = Problem(constraints).is_clausal()  # a diagram has already been tried on any other problem
    with _load_solver(CADICAL, constraints, meter) as solver:
        for effort, conflicts in _LATER_TURNS:
            if is_clausal:
                with suppress(TooWide), meter.stage("solve"):
                    diagram = diagram_of(constraints, np.zeros(count, np.int64), effort)
                    return None if diagram is None else extreme_solution(diagram, greatest=False)
            if (answer := _run_solver(solver, conflicts, meter)) is not None:
                break
            with suppress(LimitError):
                time_limit = max(_HIGHS_LEAST_S, _HIGHS_SHARE * (time.perf_counter() - started))
                if _load_highs()(constraints, meter, time_limit=time_limit) is None:
                    return None
        else:
            answer = _run_solver(solver, None, meter)
        return model_of(solver, count) if answer else None


def import_sat_backend() -> None:
    """Import python-sat now that it is needed. Call this before forking, or every child would import it again."""
    import_module("pipeline.solving.backends.sat")


def _load_solver(name: str, constraints: Constraints, meter: Meter) -> Any:
    """Encode the rows and load them into a python-sat solver, timing both stages."""
    from pipeline.solving.backends.sat import create_solver

    with meter.stage("encode"):
        cnf = encode(constraints, native=name == "minicard")
    meter.add(encoded_variables=cnf.variables, encoded_constraints=len(cnf))
    with meter.stage("load"):
        return create_solver(name, cnf)


def _run_solver(solver: Any, conflicts: int | None, meter: Meter) -> bool | None:
    """Return whether the rows are satisfiable, or None if the solver reaches this number of conflicts first."""
    before = solver.accum_stats()
    with meter.stage("solve"):
        if conflicts is None:
            answer: bool | None = solver.solve()
        else:
            solver.conf_budget(threshold(conflicts, low=1))
            answer = solver.solve_limited()
    meter.add(**{name: value - before[name] for name, value in solver.accum_stats().items()})
    return answer


def _load_highs() -> Callable[..., ArrayLike | None]:
    """Import HiGHS, before any fork, and return it as a backend that counts its calls."""
    from pipeline.solving.backends.highs import highs

    def count_and_solve(constraints: Constraints, meter: Meter, **own: Any) -> ArrayLike | None:
        meter.add(**{_HIGHS_CALLS: 1})
        return highs(constraints, meter, **own)

    return count_and_solve


def libraries_used(figures: Mapping[str, float]) -> set[str]:
    """Return the solver libraries that the default method may have run, given its figures."""
    return {"python-sat", "highspy"} if _HIGHS_CALLS in figures else {"python-sat"}
