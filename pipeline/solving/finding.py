"""A solution of a problem from one backend, which does all of the search."""

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.model.constraints import Constraints, joined
from pipeline.solving.backends import Decider
from pipeline.solving.meter import Meter
from pipeline.solving.moving import moved
from pipeline.solving.problem import Problem, Slack, component_labels, decide, parts
from pipeline.solving.thresholds import threshold

_SHORT_TOTAL = 24  # a total of so many variables is just one more row
_MAX_CALLS = 64


def find(problem: Problem, backend: Decider, meter: Meter, *, apart: bool = False) -> Bools | None:
    """Values that satisfy the problem, or None if there are none. `apart` solves its components separately."""
    without_total = decide_apart if apart and len(problem.system) > 1 else decide
    if problem.total is None:
        return without_total(problem.system, backend, meter)
    slack = Slack(problem, problem.total)
    if slack.binds() and len(slack.row.variables) <= threshold(_SHORT_TOTAL, low=0):
        values = decide(joined(problem.system, slack.row), backend, meter)
    elif (values := without_total(problem.system, backend, meter)) is not None:
        values = moved(problem.system, slack, values, backend, meter)
    return None if values is None else slack.fill(values)


def decide_apart(system: Constraints, backend: Decider, meter: Meter) -> Bools | None:
    """Each independent part on its own, the smallest first. Very many parts are packed into fewer calls."""
    labels = component_labels(system)
    sizes = np.bincount(labels[system.variables[system.starts[:-1]]], minlength=len(labels))
    present = np.flatnonzero(sizes)
    rank = np.full(len(labels), -1)
    rank[present[np.argsort(sizes[present], kind="stable")]] = np.arange(len(present)) // (
        1 + len(present) // _MAX_CALLS
    )
    values = np.zeros(system.num_variables, bool)
    for variables, part in parts(system, rank[labels]):
        found = decide(part, backend, meter)
        if found is None:
            return None
        values[variables] = found
    return values
