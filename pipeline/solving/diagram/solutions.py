"""A problem as a diagram and a goal, and the questions that need no counting.

>>> from pipeline.model.constraints import from_rows
>>> from pipeline.solving.problem import Total
>>> rows = from_rows(4, [([0, 1], [1, 1], 1, 1), ([1, 2], [1, 1], 1, 1)])  # x3 is spare
>>> solutions = solutions_of(Problem(rows, Total(np.ones(4, np.int64), 3)))
>>> solutions.one().tolist(), solutions.possible().false.tolist()
([True, False, True, True], [False, True, False, False])
"""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.model.constraints import Constraints, joined
from pipeline.solving.diagram import descent, totals
from pipeline.solving.diagram.building import FULL_EFFORT, Effort, diagram_of
from pipeline.solving.diagram.nodes import Diagram, Possible, SumGoal
from pipeline.solving.problem import Problem


@dataclass(frozen=True, eq=False)
class Solutions:
    """The diagram has every variable but the `spare` ones, and those that are in no row and weigh nothing.

    A spare variable is *heavy* when it has the value that makes the total greater.
    """

    diagram: Diagram
    goal: SumGoal
    weights: Ints
    spare: Ints

    @property
    def is_within_reach(self) -> bool:
        """False if the total is less than the least that the rows allow, or more than the greatest."""
        low, high = self.diagram.total_range
        return low <= self.goal.most and self.goal.least <= high

    def pruned(self) -> "Solutions":
        return replace(self, diagram=self.diagram.pruned())

    def one(self) -> Bools | None:
        values = descent.solution(self.diagram, self.goal)
        if values is not None:
            heavy = self.goal.most - int(self.weights @ values)
            values[self.spare] = (np.arange(len(self.spare)) < heavy) ^ (self.weights[self.spare] < 0)
        return values

    def nearest(self) -> Bools:
        """A solution of the rows whose total is the least or the greatest, whichever is on the side of the goal."""
        return descent.extreme(self.diagram, greatest=self.goal.most > self.diagram.extremes.low[self.diagram.root])

    def possible(self) -> Possible:
        """For each variable of a problem that has a solution."""
        diagram, goal = self.diagram, self.goal
        if totals.leaves_room(diagram, goal):
            in_use, can_be_heavy, can_be_light = diagram.reached(), True, True
        else:
            sets = totals.attainable(diagram)
            in_use = totals.completable(diagram, sets, goal)
            can_be_heavy = totals.meeting(diagram, sets, SumGoal(goal.least, goal.most - 1)) != 0
            can_be_light = totals.meeting(diagram, sets, SumGoal(goal.least + 1, goal.most)) != 0
        true, false = (self.by_variable(one, True) for one in diagram.possible(in_use))
        is_negative = self.weights[self.spare] < 0
        true[self.spare] = np.where(is_negative, can_be_light, can_be_heavy)
        false[self.spare] = np.where(is_negative, can_be_heavy, can_be_light)
        return Possible(true, false)

    def by_variable(self, by_box: np.ndarray, otherwise: float) -> np.ndarray:
        return np.append(by_box, otherwise)[self.diagram.boxes.of_variable]  # no box is box -1


def solutions_of(problem: Problem, effort: Effort = FULL_EFFORT) -> Solutions | None:
    """None if the rows have no solution, whatever the total. Raises `TooWide`."""
    system, total, spare = problem.system, problem.total, problem.spare()
    weights = problem.weights()
    if len(weighty := np.flatnonzero(problem.loose() & (np.abs(weights) > 1))):
        ones = np.ones(len(weighty), np.int64)  # a row for each, which allows both values
        system = joined(system, Constraints(len(weights), np.arange(len(ones) + 1), weighty, ones, 0 * ones, ones))
    diagram = diagram_of(system, weights, effort)
    if diagram is None:
        return None
    most = 0 if total is None else total.target + int(np.count_nonzero(weights[spare] < 0))
    return Solutions(diagram, SumGoal(most - len(spare), most), weights, spare)
