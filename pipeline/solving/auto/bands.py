"""The solutions near a known one, for a problem that is too wide for a diagram.

Number the rows by their distance from one row, and take so many distances at a time as a *band*. With the variables
between bands held at their known values, each band stands alone. On a board in the plane, a band is only as wide as it
is deep, however large the board is (Baker's technique). Most variables stay free, so the diagram of the bands reaches
most totals, and shows most undecided variables to be so. Shifting the bands frees the others.
"""

from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Bools, Ints, ranges
from pipeline.constraints.linear import Constraints, row_of_terms
from pipeline.solving.diagram.building import Effort, TooWide
from pipeline.solving.diagram.nodes import Possible
from pipeline.solving.diagram.solutions import Solutions, solutions_of
from pipeline.solving.problem import Problem, component_labels

DEPTH = 4  # of a band, and so the number of different shifts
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
        system = problem.rows_within(is_wide)
        distances = _distances(system)[row_of_terms(system)]
        self._farthest, self._nearest = np.full((2, system.num_variables), -1)
        np.maximum.at(self._farthest, system.variables, distances)
        self._nearest[:] = self._farthest
        np.minimum.at(self._nearest, system.variables, distances)
        self._shift = 0

    def near(self, start: Bools, also_held: Bools | None = None) -> Near:
        """For a solution of the rows. Each call shifts the bands."""
        self._shift += 1
        is_held = (self._nearest < self._farthest) & (self._farthest % DEPTH == self._shift % DEPTH)
        if also_held is not None:
            is_held |= also_held
        while True:
            rest = self._problem.given(is_held, start)
            assert rest is not None  # since `start` is a solution
            try:
                solutions = solutions_of(rest, _EFFORT._replace(seed=self._shift))
            except TooWide as wide:
                is_held |= wide.cut
                continue
            assert solutions is not None
            return Near(solutions, is_held, start)


def _distances(system: Constraints) -> Ints:
    """For each row, the steps to the first row of its component, where a step is a shared variable."""
    by_variable = row_of_terms(system)[np.argsort(system.variables, kind="stable")]
    degrees, lengths = np.bincount(system.variables), np.diff(system.starts)
    variable_starts = np.cumsum(degrees) - degrees
    _, front = np.unique(component_labels(system)[system.variables[system.starts[:-1]]], return_index=True)
    distances, steps = np.full(len(system), -1), 0
    while len(front):
        distances[front] = steps
        variables = system.variables[ranges(system.starts[front], lengths[front])]
        touched = by_variable[ranges(variable_starts[variables], degrees[variables])]
        front, steps = np.unique(touched[distances[touched] < 0]), steps + 1
    return distances
