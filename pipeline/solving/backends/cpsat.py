"""The backend `cpsat`: the CP-SAT solver of OR-Tools, on one thread."""

from typing import Annotated, Any, Literal, Unpack

import numpy as np
from ortools.sat.python import cp_model

from pipeline.core.arrays import Bools
from pipeline.core.plugins import Range, Share
from pipeline.model.constraints import Constraints
from pipeline.solving.backends import Backend, SeedTuning
from pipeline.solving.meter import Meter


class CpsatTuning(SeedTuning, total=False):
    cp_model_presolve: bool
    use_phase_saving: bool
    cp_model_probing_level: Annotated[int, Range(0, 2)]
    linearization_level: Annotated[int, Range(0, 2)]
    symmetry_level: Annotated[int, Range(0, 4)]
    random_branches_ratio: Share
    initial_polarity: Literal["POLARITY_TRUE", "POLARITY_FALSE", "POLARITY_RANDOM"]


def cpsat(constraints: Constraints, meter: Meter, **tuning: Unpack[CpsatTuning]) -> Bools | None:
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
    native: dict[str, Any] = dict(tuning)
    if "seed" in native:  # its seed changes little unless the variables are shuffled too
        native |= {"random_seed": native.pop("seed"), "permute_variable_randomly": True}
    for name, value in native.items():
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
