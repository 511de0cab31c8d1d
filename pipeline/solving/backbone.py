"""The variables that have one value in all solutions.

A narrow problem's diagram shows them at once. For a wide one, and for a certificate, solutions are collected.
"""

from collections.abc import Callable

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.solving.auto import choosing
from pipeline.solving.counting.countable import CLAUSE_EFFORT
from pipeline.solving.diagram.building import TooWide
from pipeline.solving.diagram.solutions import Solutions, solutions_of
from pipeline.solving.interrupts import interruptible, is_quick, sheltered
from pipeline.solving.meter import Meter
from pipeline.solving.problem import Problem
from pipeline.solving.thresholds import threshold

Witness = Callable[[Bools], None]

UNDECIDED = -1

_FEW_CLAUSES = 5000  # a solver is done with these before a diagram is planned


def backbone(
    problem: Problem, meter: Meter, witness: Witness, every_cell: bool = False, may_give_up: bool = False
) -> Ints | None:
    """For each variable 0 or 1 if it is fixed, else `UNDECIDED`; None if there is no solution.

    Solutions on the way go to `witness`; with `every_cell`, enough of them for each undecided variable to take both
    values. Raises `TooWide` only if it `may_give_up`.
    """
    wanted = np.ones((2, problem.system.num_variables), bool)
    is_wide = np.zeros(problem.system.num_variables, bool)
    try:
        with meter.stage("solve"):
            solutions = _narrow_solutions(problem)
            if solutions is None or (first := solutions.one()) is None:
                return None
            wanted = solutions.possible().by_value()
        if not every_cell:
            witness(first)
            return _fixed(wanted)
    except TooWide as wide:
        if may_give_up:
            raise
        is_wide = problem.components_with(wide.cut)
        if (first := choosing.of_wide(problem, is_wide, meter)) is None:
            return None

    from pipeline.solving.collecting import Collected, Collector  # which loads the solvers

    def collect() -> Collected:
        return Collector(problem, is_wide, meter, every_cell).collect(first, wanted)

    seen, found = interruptible(lambda: sheltered(collect), is_quick(problem.system, 0), meter)
    for packed in found:
        witness(np.unpackbits(packed, count=len(first)).view(bool))
    return _fixed(seen)


def _narrow_solutions(problem: Problem) -> Solutions | None:
    if not problem.is_clausal():
        return solutions_of(problem)
    if len(problem.system) <= threshold(_FEW_CLAUSES, low=20):
        raise TooWide(~problem.loose())
    return solutions_of(problem, CLAUSE_EFFORT)


def _fixed(possible: Bools) -> Ints:
    return np.where(possible.all(axis=0), UNDECIDED, possible[1]).astype(np.int8)
