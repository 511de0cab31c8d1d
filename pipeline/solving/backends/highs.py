"""The backend `highs`, which solves the constraints as a 0/1 integer program."""

from typing import Annotated, Unpack

import highspy
import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.errors import LimitError
from pipeline.core.plugins import Range, Share
from pipeline.model.constraints import Constraints
from pipeline.process.child import on_new_thread
from pipeline.solving.backends import MAX_SOLVER_INT, Backend, SeedTuning
from pipeline.solving.meter import Meter


class HighsTuning(SeedTuning, total=False):
    presolve: bool
    mip_detect_symmetry: bool
    mip_allow_restart: bool
    mip_heuristic_effort: Share
    mip_pscost_minreliable: Annotated[int, Range(0, MAX_SOLVER_INT)]
    mip_pool_soft_limit: Annotated[int, Range(1, MAX_SOLVER_INT)]


def highs(constraints: Constraints, meter: Meter, **tuning: Unpack[HighsTuning]) -> Bools | None:
    count = constraints.num_variables
    with meter.stage("encode"):
        model = highspy.HighsLp()
        model.num_col_, model.num_row_ = count, len(constraints)
        model.col_cost_, model.col_lower_, model.col_upper_ = np.zeros(count), np.zeros(count), np.ones(count)
        model.row_lower_, model.row_upper_ = constraints.low.astype(float), constraints.high.astype(float)
        model.integrality_ = [highspy.HighsVarType.kInteger] * count
        matrix = model.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_, matrix.index_ = constraints.starts, constraints.variables
        matrix.value_ = constraints.weights.astype(float)
    meter.add(encoded_variables=count, encoded_constraints=len(constraints))
    with meter.stage("load"):
        solver = highspy.Highs()
        _expect_ok(solver.setOptionValue("output_flag", False))
        _expect_ok(solver.setOptionValue("threads", 1))
        for name, value in tuning.items():
            setting = ("on" if value else "off") if name == "presolve" else value
            _expect_ok(solver.setOptionValue("random_seed" if name == "seed" else name, setting))
        _expect_ok(solver.passModel(model))
    # HiGHS keeps a scheduler for each thread that has called it. The scheduler of this thread may have worker threads,
    # which conflict with threads=1 and do not survive a fork. A new thread starts without a scheduler.
    with meter.stage("solve"):
        _expect_ok(on_new_thread(solver.run))
    meter.add(decisions=max(0, solver.getInfo().mip_node_count))
    status = solver.getModelStatus()
    if status == highspy.HighsModelStatus.kInfeasible:
        return None
    if status == highspy.HighsModelStatus.kTimeLimit:
        raise LimitError("HiGHS reached its time limit")
    if status == highspy.HighsModelStatus.kMemoryLimit:
        raise MemoryError
    if status != highspy.HighsModelStatus.kOptimal:
        raise RuntimeError(f"HiGHS stopped with status {solver.modelStatusToString(status)!r}")
    return np.array(solver.getSolution().col_value) > 0.5


def _expect_ok(status: "highspy.HighsStatus") -> None:
    """Raise if a call failed. HiGHS reports errors only through return values."""
    if status == highspy.HighsStatus.kError:
        raise RuntimeError("HiGHS returned an error")


BACKEND = Backend(highs, libraries=("highspy",))
