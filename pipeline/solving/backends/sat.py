"""The SAT backends: CaDiCaL, Kissat, Glucose and MiniCard, all through python-sat."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Unpack

import numpy as np
from pysat.solvers import Solver

from pipeline.core.arrays import Bools
from pipeline.core.plugins import Range, Share
from pipeline.model.cnf import Cnf, Encoding, encode
from pipeline.model.constraints import Constraints, shuffle_constraints
from pipeline.solving.backends import MAX_SOLVER_INT, Backend, SeedTuning
from pipeline.solving.interrupts import run_uninterrupted
from pipeline.solving.meter import Meter

CADICAL = "cadical195"


class CadicalTuning(SeedTuning, total=False):
    elim: bool
    probe: bool
    subsume: bool
    vivify: bool
    ternary: bool
    inprocessing: bool
    lucky: bool
    walk: bool
    phase: bool
    forcephase: bool
    rephase: bool
    restart: bool
    score: bool
    stabilize: bool
    stabilizeonly: bool
    chrono: Annotated[int, Range(0, 2)]
    target: Annotated[int, Range(0, 2)]
    shrink: Annotated[int, Range(0, 3)]
    restartint: Annotated[int, Range(1, MAX_SOLVER_INT)]
    reduceint: Annotated[int, Range(10, 10**6)]
    scorefactor: Annotated[int, Range(500, 1000)]


class GlucoseTuning(SeedTuning, total=False):
    rnd_freq: Share
    rnd_pol: bool
    rnd_init_act: bool
    rnd_first_descent: bool


def cadical(
    constraints: Constraints, meter: Meter, *, encoding: Encoding = "direct", **tuning: Unpack[CadicalTuning]
) -> Bools | None:
    native = {name: int(value) if isinstance(value, bool) else value for name, value in tuning.items()}
    return _solve(CADICAL, constraints, meter, encoding, tuning.get("seed"), native)


def kissat(
    constraints: Constraints, meter: Meter, *, encoding: Encoding = "direct", **tuning: Unpack[SeedTuning]
) -> Bools | None:
    return _solve("kissat404", constraints, meter, encoding, tuning.get("seed"), {})


def glucose(
    constraints: Constraints, meter: Meter, *, encoding: Encoding = "direct", **tuning: Unpack[GlucoseTuning]
) -> Bools | None:
    seed = tuning.pop("seed", None)
    native = {name.replace("_", "-"): value for name, value in tuning.items()}
    if seed is not None:
        native["rnd-seed"] = seed + 1  # with the seed 0, its random numbers are all 0
    return _solve("glucose42", constraints, meter, encoding, seed, native)


def minicard(
    constraints: Constraints,
    meter: Meter,
    *,
    encoding: Literal[Encoding, "native"] = "native",
    **tuning: Unpack[SeedTuning],
) -> Bools | None:
    return _solve("minicard", constraints, meter, encoding, tuning.get("seed"), {})


CADICAL_BACKEND = Backend(cadical, libraries=("python-sat",))
KISSAT_BACKEND = Backend(kissat, libraries=("python-sat",))
GLUCOSE_BACKEND = Backend(glucose, libraries=("python-sat",))
MINICARD_BACKEND = Backend(minicard, libraries=("python-sat",))


def create_solver(name: str, cnf: Cnf, native: Mapping[str, Any] | None = None) -> Any:
    """Return a new python-sat solver that holds the formula. `native` has options under the solver's own names."""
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
    """Return the values of the first `variables` variables. Any that the solver has never seen are false."""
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
    """Encode the constraints and solve them.

    A seed shuffles the rows and variables, because these solvers make few random choices of their own and their run
    time depends mostly on the order of the input. That is its only effect on Kissat and MiniCard, for which python-sat
    has no settings.
    """
    if seed is not None:
        with meter.stage("encode"):
            shuffled, new_numbers = shuffle_constraints(constraints, seed)
        values = _solve(name, shuffled, meter, encoding, None, native)
        return None if values is None else values[new_numbers]
    with meter.stage("encode"):
        cnf = encode(constraints, native=True) if encoding == "native" else encode(constraints, encoding)
    meter.add(encoded_variables=cnf.variables, encoded_constraints=len(cnf))
    return run_uninterrupted(lambda: _search(name, cnf, native, constraints.num_variables, meter))


def _search(name: str, cnf: Cnf, native: Mapping[str, Any], variables: int, meter: Meter) -> Bools | None:
    with meter.stage("load"):
        solver = create_solver(name, cnf, native)
    with solver:
        with meter.stage("solve"):
            satisfiable = solver.solve()
        if not name.startswith("kissat"):  # python-sat has no counters for Kissat
            meter.add(**solver.accum_stats())
        return model_of(solver, variables) if satisfiable else None
