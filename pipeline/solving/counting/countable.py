"""A problem split for counting: one diagram for its narrow parts, and Ganak for each wide one."""

import math
from functools import cached_property
from operator import mul

import numpy as np

from pipeline.core.arrays import Bools, Floats, Ints
from pipeline.core.errors import LimitError
from pipeline.solving.auto.bands import Bands
from pipeline.solving.auto.choosing import of_wide
from pipeline.solving.counting.cost import Cost
from pipeline.solving.counting.routes import Route
from pipeline.solving.counting.tally import Tally, cost_of_tally, shares
from pipeline.solving.counting.wide import Wide
from pipeline.solving.diagram.building import FULL_EFFORT, Effort, TooWide
from pipeline.solving.diagram.exact import Counting
from pipeline.solving.diagram.solutions import Solutions, solutions_of
from pipeline.solving.meter import Meter
from pipeline.solving.problem import Problem, Total, component_labels, parts

CLAUSE_EFFORT = Effort(width=14)  # clauses forbid so little that a table is nearly full
_MAX_WEIGHED_SOLUTIONS = 10**9
_OWN_BYTES = 120 * 2**20  # the interpreter, its libraries and the board
_BYTES_PER_SHARE = 300  # a box's step in Python takes as long as multiplying so many


class Countable:
    """Made by `countable_of`. The costs are known before anything is counted."""

    def __init__(self, narrow: Solutions, wide: list[tuple[Ints, Wide]], free: int) -> None:
        """`wide` has the variables of each such part, and `free` counts those that are in no row and weigh nothing."""
        self.narrow, self._wide, self._free = narrow, wide, free
        self.routes = {Route.GANAK} if wide else set()
        if narrow.diagram.layers or not wide:
            self.routes.add(Route.DECOMPOSITION if narrow.diagram.layers else Route.ARITHMETIC)

    @property
    def is_narrow(self) -> bool:
        return not self._wide

    @cached_property
    def _counting(self) -> Counting:
        return Counting(self.narrow.diagram)

    def cost(self, with_chances: bool) -> Cost:
        counting, goal = self._counting, self.narrow.goal
        bits = int(counting.bits.sum()) + sum(len(variables) for variables, _ in self._wide)
        span = int((counting.spans - 1).sum()) + sum(part.span for _, part in self._wide)
        lowest = int(counting.lowest.sum()) + sum(part.lowest for _, part in self._wide)
        room = max(0, min(goal.most - lowest, lowest + span - goal.least))
        whole_bits = bits + min(goal.spare, math.ceil(room * math.log2(goal.spare + 1)))
        number = len(counting.bits) + len(self._wide)
        cost = counting.cost_of_counts().then(
            cost_of_tally(number, bits, span, room, whole_bits if with_chances else None)
        )
        if with_chances:
            digits = int((counting.spans[counting.part_of_boxes()] + 2).sum())  # two more for the divisions
            completions = int(counting.spans.sum()) * whole_bits // 8
            shares_work = digits * whole_bits // 8 + _BYTES_PER_SHARE * len(self.narrow.diagram.boxes.sizes)
            cost = cost.then(counting.cost_of_mines()).then(Cost(0, shares_work)).beside(completions)
        return cost.beside(self.narrow.diagram.held_bytes + _OWN_BYTES)

    def count(self) -> int:
        return self._tally(keep_tree=False).count << self._free

    def _tally(self, keep_tree: bool) -> Tally:
        polynomials = self._counting.polynomials()
        for _, part in self._wide:
            polynomials.append(part.polynomial)
            if not any(part.polynomial.counts):
                break
        return Tally(polynomials, self.narrow.goal.spare, self.narrow.goal.most, keep_tree)

    def chances(self) -> Floats | None:
        """For each variable, a row with its chances of being true and false. None if there is no solution."""
        tally, narrow = self._tally(keep_tree=True), self.narrow
        if not tally.count:
            return None
        completions = list(tally.completions())
        by_box = [
            shares(sum(map(mul, mines, completions[part])), tally.count * size)
            for (part, mines), size in zip(self._counting.mines(), narrow.diagram.boxes.sizes.tolist(), strict=True)
        ]
        pairs = np.array([*by_box, (0.5, 0.5)])[narrow.diagram.boxes.of_variable]  # no box is box -1
        heavy = tally.spare_shares()
        pairs[narrow.spare] = np.where(narrow.weights[narrow.spare, None] < 0, heavy[::-1], heavy)
        for (variables, part), ways in zip(self._wide, completions[len(narrow.diagram.parts) :], strict=False):
            pairs[variables] = [shares(mines, tally.count) for mines in part.mines(ways)]
        return pairs


def countable_of(problem: Problem, meter: Meter, may_give_up: bool = False) -> Countable | None:
    """None only if there is no solution. Raises `TooWide` only if it `may_give_up`."""
    weights = problem.weights()
    rest, is_wide = problem, np.zeros(len(weights), bool)
    wide: list[tuple[Ints, Wide]] = []
    while True:
        try:
            narrow = solutions_of(rest, CLAUSE_EFFORT if problem.is_clausal() else FULL_EFFORT)
            break
        except TooWide as error:
            if may_give_up:
                raise
            is_wide |= problem.components_with(error.cut)
        system = problem.rows_within(is_wide)
        wide = [
            (variables, Wide(part, weights[variables])) for variables, part in parts(system, component_labels(system))
        ]
        total = problem.total and Total(np.where(is_wide, 0, weights), problem.total.target)
        rest = Problem(problem.rows_within(~is_wide), total)
    if narrow is None or not (wide or narrow.is_within_reach):
        return None
    if wide:
        rows = Problem(problem.rows_within(is_wide))
        if (values := of_wide(rows, is_wide, meter)) is None:  # which a solver finds far sooner than Ganak
            meter.routes.add(Route.SOLVER)
            return None
        _check_few_solutions(Problem(problem.rows_within(problem.components_with(is_wide & (weights != 0)))), values)
    free = int(np.count_nonzero(problem.free()))
    return Countable(narrow.pruned(), sorted(wide, key=lambda one: len(one[0])), free)


def _check_few_solutions(weighty: Problem, values: Bools) -> None:
    """A total keeps Ganak from splitting a part, so it all but lists the solutions. Bands show if they are too many."""
    if not len(weighty.system):
        return
    diagram = Bands(weighty, ~weighty.loose()).near(values).solutions.diagram
    if diagram.log_counts()[diagram.parts].max(initial=0) > math.log2(_MAX_WEIGHED_SOLUTIONS):
        raise LimitError(
            "a part is too wide, and has too many solutions, to count under the mine total; it may be possible without"
            " the total (--ignore-total); solving, and inferring the certain cells, need no count"
        )
