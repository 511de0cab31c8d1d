"""The default's solvers. None is the best on everything, so each gets a share of the time.

MiniCard loads clues in a fraction of the time, and is the quickest on easy problems. CaDiCaL is the steadiest on hard
ones. HiGHS sees at once what neither can: that there are more pigeons than holes, or more mines than fit. A diagram
sees through chains of XORs.

The shares of the SAT solvers are counted in conflicts, and of HiGHS's limited turns only a refutation is taken. So the
same problem always gets the same solution.
"""

import time
from contextlib import suppress
from typing import Any

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.errors import LimitError
from pipeline.model.cnf import encode
from pipeline.model.constraints import Constraints
from pipeline.solving.auto.solvers import highs_backend
from pipeline.solving.backends.sat import CADICAL, loaded, model_of
from pipeline.solving.diagram import descent
from pipeline.solving.diagram.building import FULL_EFFORT, Effort, TooWide, diagram_of
from pipeline.solving.interrupts import interruptible, sheltered
from pipeline.solving.meter import Meter
from pipeline.solving.problem import Problem
from pipeline.solving.thresholds import threshold

_MINICARD_CONFLICTS, _MINICARD_CONFLICTS_PER_ROW = 4000, 4
_FEW_ROWS = 3000
_HIGHS_SHARE, _HIGHS_LEAST_S = 0.5, 0.1  # of the time so far, and however little that is
# The effort for a diagram, and then CaDiCaL's conflicts. HiGHS has a turn after each.
_LATER_TURNS = (Effort(width=22, merge_terms=300_000, terms=1_000_000), 2000), (FULL_EFFORT, 100_000)


def portfolio(constraints: Constraints, meter: Meter) -> Bools | None:
    """A backend. The first turn on a small problem is so short that Ctrl-C can wait for it."""
    started = time.perf_counter()
    is_small = len(constraints) <= _FEW_ROWS
    is_settled, values = interruptible(lambda: sheltered(lambda: _first_turn(constraints, meter)), is_small, meter)
    if is_settled:
        return values
    return interruptible(lambda: sheltered(lambda: _later_turns(constraints, meter, started)), False, meter)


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
