"""SAT solvers through python-sat."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pysat.solvers import Solver

from pipeline.core.arrays import Bools
from pipeline.core.plugins import tunable
from pipeline.model.cnf import Cnf, Encoding, encode
from pipeline.model.constraints import Constraints, shuffle_constraints
from pipeline.solving.backends import Backend, tuning
from pipeline.solving.interrupts import run_uninterrupted
from pipeline.solving.meter import Meter

CADICAL = "cadical195"


@tunable(tuning.CADICAL)
def cadical(constraints: Constraints, meter: Meter, *, encoding: Encoding = "direct", **own: int) -> Bools | None:
    return _solve(CADICAL, constraints, meter, encoding, own.get("seed"), {k: int(value) for k, value in own.items()})


@tunable(tuning.SEED)
def kissat(constraints: Constraints, meter: Meter, *, encoding: Encoding = "direct", **own: int) -> Bools | None:
    return _solve("kissat404", constraints, meter, encoding, own.get("seed"), {})


@tunable(tuning.GLUCOSE)
def glucose(constraints: Constraints, meter: Meter, *, encoding: Encoding = "direct", **own: Any) -> Bools | None:
    seed = own.pop("seed", None)
    native = {name.replace("_", "-"): value for name, value in own.items()}
    if seed is not None:
        native["rnd-seed"] = seed + 1  # from 0, its generator gives nothing but 0
    return _solve("glucose42", constraints, meter, encoding, seed, native)


@tunable(tuning.SEED)
def minicard(
    constraints: Constraints, meter: Meter, *, encoding: Literal[Encoding, "native"] = "native", **own: int
) -> Bools | None:
    return _solve("minicard", constraints, meter, encoding, own.get("seed"), {})


CADICAL_BACKEND = Backend(cadical, libraries=("python-sat",))
KISSAT_BACKEND = Backend(kissat, libraries=("python-sat",))
GLUCOSE_BACKEND = Backend(glucose, libraries=("python-sat",))
MINICARD_BACKEND = Backend(minicard, libraries=("python-sat",))


def loaded(name: str, cnf: Cnf, native: Mapping[str, Any] | None = None) -> Any:
    solver = Solver(name=name)
    for option, value in (native or {}).items():
        solver.configure({option: value})  # one at a time, or Glucose takes only the first
    add_clause = solver.solver.add_clause
    for clause in cnf:
        add_clause(clause)
    for rows, bound in cnf.at_most:
        for literals in rows.tolist():
            solver.add_atmost(literals, bound)
    return solver


def model_of(solver: Any, variables: int) -> Bools:
    """python-sat's model stops at the highest variable that it has seen; the rest are free."""
    model = np.array(solver.get_model()[:variables], np.int32)
    values = np.zeros(variables, bool)
    values[model[model > 0] - 1] = True
    return values


def _solve(
    name: str,
    constraints: Constraints,
    meter: Meter,
    encoding: Literal[Encoding, "native"],
    seed: int | None,
    native: Mapping[str, Any],
) -> Bools | None:
    """A seed shuffles the problem: these solvers make few random choices, and their luck is in the order of things."""
    if seed is not None:
        with meter.stage("encode"):
            mixed, new_numbers = shuffle_constraints(constraints, seed)
        values = _solve(name, mixed, meter, encoding, None, native)
        return None if values is None else values[new_numbers]
    with meter.stage("encode"):
        cnf = encode(constraints, native=True) if encoding == "native" else encode(constraints, encoding)
    meter.add(encoded_variables=cnf.variables, encoded_constraints=len(cnf))
    return run_uninterrupted(lambda: _search(name, cnf, native, constraints.num_variables, meter))


def _search(name: str, cnf: Cnf, native: Mapping[str, Any], variables: int, meter: Meter) -> Bools | None:
    with meter.stage("load"):
        solver = loaded(name, cnf, native)
    with solver:
        with meter.stage("solve"):
            satisfiable = solver.solve()
        if not name.startswith("kissat"):  # python-sat has no counters for Kissat
            meter.add(**solver.accum_stats())
        return model_of(solver, variables) if satisfiable else None
