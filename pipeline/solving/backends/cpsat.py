"""OR-Tools CP-SAT."""

from typing import Any

import numpy as np
from ortools.sat.python import cp_model

from pipeline.core.arrays import Bools
from pipeline.core.plugins import tunable
from pipeline.model.constraints import Constraints
from pipeline.solving.backends import Backend, tuning
from pipeline.solving.meter import Meter


@tunable(tuning.CPSAT)
def cpsat(constraints: Constraints, meter: Meter, **own: Any) -> Bools | None:
    with meter.stage("encode"):
        model = cp_model.CpModel()
        proto = model.proto
        for _ in range(constraints.num_variables):
            proto.variables.add().domain.extend((0, 1))
        for variables, weights, low, high in constraints.rows():
            linear = proto.constraints.add().linear
            linear.vars.extend(variables)
            linear.coeffs.extend(weights)
            linear.domain.extend((low, high))
    meter.add(encoded_variables=constraints.num_variables, encoded_constraints=len(constraints))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.catch_sigint_signal = False
    if "seed" in own:  # without the order of the variables, its seed changes little
        own |= {"random_seed": own.pop("seed"), "permute_variable_randomly": True}
    for name, value in own.items():
        setattr(solver.parameters, name, getattr(solver.parameters, value) if isinstance(value, str) else value)
    with meter.stage("solve"):
        status = solver.solve(model)
    meter.add(conflicts=solver.num_conflicts, decisions=solver.num_branches)
    if status == cp_model.INFEASIBLE:
        return None
    if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        raise RuntimeError(f"CP-SAT stopped with status {solver.status_name(status)}")
    return np.array(list(solver.response_proto.solution)) == 1


BACKEND = Backend(cpsat, libraries=("ortools",))
