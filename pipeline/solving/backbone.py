"""The variables that have one value in all solutions, found with one incremental solver."""

from collections.abc import Callable

import numpy as np

from pipeline.base.arrays import Bools, Ints
from pipeline.constraints.cnf import encode
from pipeline.constraints.linear import restricted, satisfied
from pipeline.solving.backends.sat import CADICAL, loaded, model_of
from pipeline.solving.meter import Meter
from pipeline.solving.problem import Problem, Slack


def backbone(problem: Problem, meter: Meter, witness: Callable[[Bools], None], every_cell: bool) -> Ints | None:
    """For each variable 0 or 1 if it is fixed, else -1; None if there is no solution.

    The solver is asked for a solution that differs from the first in some candidate, and told to prefer
    differing in all. Each one rules candidates out, and a final "no" proves the rest. Every solution goes to
    `witness`; with `every_cell`, so do enough of them for each free variable to take both values.
    """
    count = problem.system.num_variables
    loose = problem.loose()
    # One of the spare variables stands for all of them: what holds for it holds for each, by symmetry.
    slack = problem.total and Slack(problem, problem.total, keep=1)
    free = loose if problem.total is None else loose & (problem.total.weights == 0)
    candidates = ~free
    if slack:
        candidates[slack.spare] = False
    with meter.stage("encode"):
        cnf = encode(problem.system)
    meter.add(encoded_variables=cnf.variables, encoded_constraints=len(cnf))
    with meter.stage("load"):
        solver = loaded(CADICAL, cnf)
    top, first = cnf.variables, None
    samples: dict[int, Bools] = {}  # a solution for each number of mines among the spare variables
    assumptions: list[int] = []
    with solver:
        while True:
            with meter.stage("solve"):
                if not solver.solve(assumptions):
                    break
                values = model_of(solver, count)
            if slack and not satisfied(slack.row, values):
                # The total is encoded only once a solution has missed it.
                with meter.stage("encode"):
                    row = restricted(slack.row, np.array([0]), np.arange(top))
                    total = encode(row, "totalizer")
                    solver.append_formula(total)
                    top = total.variables
                continue
            if slack:
                slack.fill(values)
                samples[slack.heavy(values)] = values
            if first is None:
                first = values
                witness(values ^ free)
            witness(values)
            candidates &= values == first
            # Each candidate with its other value, as the solver's DIMACS literal.
            flipped = ((np.flatnonzero(candidates) + 1) * np.where(first[candidates], -1, 1)).tolist()
            if not flipped:
                break
            top += 1
            solver.append_formula([[-top, *flipped], *([-old] for old in assumptions)])
            solver.set_phases(flipped)
            assumptions = [top]
        meter.add(**solver.accum_stats())
    if first is None:
        return None
    fixed = np.where(candidates, first, -1).astype(np.int8)
    if slack and len(slack.spare):
        if candidates[slack.kept[0]]:
            fixed[slack.spare] = first[slack.spare]
        elif every_cell:
            for values in slack.rotations(samples):
                witness(values)
    return fixed
