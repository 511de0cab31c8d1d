"""A problem that is too wide for a diagram, taken a band at a time.

Number the rows by their distance from one row, and take so many distances at a time as a *band*. With the variables
between bands held at their known values, each band stands alone. On a board in the plane, a band is only as wide as it
is deep, however large the board is (Baker's technique). Most variables stay free, so the diagram of the bands reaches
most totals, and shows most undecided variables to be so. Shifting the bands frees the others. If instead
the rows between the bands are dropped, what remains shows most of the values that are in no solution.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints, ranges
from pipeline.model.constraints import Constraints, restricted, row_of_terms, row_sums
from pipeline.solving.diagram.building import Effort, TooWide
from pipeline.solving.diagram.nodes import Possible
from pipeline.solving.diagram.solutions import Solutions, solutions_of
from pipeline.solving.problem import Problem, component_labels
from pipeline.solving.thresholds import threshold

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
            return Problem(restricted(system, rows, np.arange(system.num_variables)))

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
            rows = restricted(system, np.flatnonzero((start <= distances) & (distances < stop + ahead)), everything)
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
