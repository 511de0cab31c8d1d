"""The contract tests that every built-in backend must pass."""

import math
from itertools import product
from random import Random

import numpy as np
import oracles
import pytest
from pysat.solvers import Solver

from pipeline import Board, InputError, LimitError, Meter, VerificationError, reduce, solve
from pipeline.generators import circuits
from pipeline.model import cnf
from pipeline.model.constraints import from_rows, is_satisfied
from pipeline.solving.backends import BACKENDS, configure_backend
from pipeline.solving.problem import decide
from pipeline.solving.solve import placement_from_backend

DEFAULTS = [(name, {}) for name in BACKENDS.built_in]
ENCODINGS = [
    (name, {"encoding": encoding})
    for name in ("cadical", "kissat", "glucose", "minicard")
    for encoding in ("seqcounter", "totalizer")
]


@pytest.fixture(scope="module")
def small_boards():
    """Random boards with flags and totals, each with all its solutions."""
    random = Random(6)
    boards = [oracles.random_board(random) for _ in range(80)]
    return [(board, oracles.brute_solutions(board)) for board in boards]


@pytest.fixture(scope="module")
def weighted_systems():
    """Random constraints with negative weights and ranges, each with whether it has a solution."""
    random, assignments = Random(7), [np.array(bits) for bits in product((False, True), repeat=6)]
    systems = []
    for _ in range(80):
        rows = []
        for _ in range(random.randint(1, 4)):
            variables, low = random.sample(range(6), random.randint(0, 6)), random.randint(-3, 3)
            weights = [random.choice([1, 1, 1, -1, -1, 2, -3]) for _ in variables]
            rows.append((variables, weights, low, low + random.choice([0, 0, 1, 9])))
        systems.append(from_rows(6, rows))
    return [(system, any(is_satisfied(system, bits) for bits in assignments)) for system in systems]


@pytest.fixture(scope="module")
def reduced_circuits():
    """The reductions of one satisfiable and one unsatisfiable formula, each with the formula's models."""
    formulas = [circuits.kcnf(seed, variables=3, ratio=2.5, k=2).subject for seed in range(6)]
    by_answer = {bool(oracles.models(formula)): formula for formula in formulas}
    return [(reduce(by_answer[answer]), oracles.models(by_answer[answer])) for answer in (True, False)]


@pytest.mark.parametrize(("backend", "options"), DEFAULTS + ENCODINGS[:2], ids=str)
@pytest.mark.parametrize("presolve", [False, True])
def test_backend_agrees_with_enumeration_on_boards_with_flags_and_totals(backend, options, presolve, small_boards):
    for board, solutions in small_boards:
        solution = solve(board, backend=backend, options=options, presolve=presolve)
        assert solution.answer == ("consistent" if solutions else "inconsistent")
        assert not solutions or frozenset(map(tuple, solution.mines.tolist())) in solutions


@pytest.mark.parametrize(("backend", "options"), DEFAULTS + ENCODINGS, ids=str)
def test_backend_agrees_with_enumeration_on_weighted_rows(backend, options, weighted_systems):
    decider = configure_backend(backend, options)
    for system, has_solution in weighted_systems:
        values = decide(system, decider, Meter())
        assert (values is not None) == has_solution
        assert values is None or is_satisfied(system, values)


@pytest.mark.parametrize("backend", [name for name in BACKENDS.built_in if name != "brute"])
def test_backend_agrees_with_the_circuit_behind_a_board(backend, reduced_circuits):
    for reduction, models in reduced_circuits:
        solution = solve(reduction.board, backend=backend, presolve=False)
        assert solution.answer == ("consistent" if models else "inconsistent")
        assert not models or tuple(reduction.inputs(solution.placement).values()) in models


def test_a_long_total_is_honoured():
    # Each run of ?1?1? holds one or two mines, so every total between the extremes is possible.
    strip = oracles.board("?1?1?F" * 400)
    flags = strip.num_flags
    for hidden, answer in ((400, "consistent"), (613, "consistent"), (800, "consistent"), (801, "inconsistent")):
        assert solve(strip.with_mines(flags + hidden), backend="highs").answer == answer
    assert solve(strip.with_mines(flags + 613)).answer == "consistent"


def test_the_adder_encoding_allows_exactly_its_range():
    for size in range(1, 8):
        for low, high in product(range(size + 1), repeat=2):
            clauses = [clause for block in cnf._adder(size, low, high).clauses for clause in block.tolist()]
            with Solver(bootstrap_with=clauses) as solver:
                for signs in product((1, -1), repeat=size):
                    literals = [sign * variable for variable, sign in enumerate(signs, 1)]
                    assert solver.solve(literals) == (low <= signs.count(1) <= high)


def test_one_clue_and_18000_mines_is_consistent():
    cells = np.full((300, 300), Board.COVERED)
    cells[5, 5] = 1
    assert len(solve(Board(cells, 18_000)).mines) == 18_000
    assert solve(Board(cells, 10**30)).answer == "inconsistent"


def test_brute_force_refuses_what_it_cannot_finish():
    with pytest.raises(LimitError, match="at most 26 variables"):
        solve(reduce(circuits.kcnf(0, variables=40).subject).board, backend="brute")


@pytest.mark.parametrize("wrong_backend", [lambda c, _: np.ones(c.num_variables, bool), lambda c, _: [True]])
def test_a_wrong_placement_is_never_returned(wrong_backend):
    with pytest.raises(VerificationError):
        placement_from_backend(oracles.board("??? ?2? ???"), wrong_backend, False, Meter())


def test_a_timeout_stops_a_native_solver():
    with pytest.raises(LimitError, match="within the timeout"):
        solve(reduce(circuits.pigeonhole(0, holes=12).subject).board, backend="cadical", timeout=0.5)
    assert solve(oracles.board("?1"), timeout=math.inf).mines.tolist() == [[0, 0]]


def test_wrong_names_and_options_get_a_suggestion():
    board = oracles.board("?1")
    with pytest.raises(InputError, match="did you mean 'cadical'"):
        solve(board, backend="cadicl")
    with pytest.raises(InputError, match="did you mean 'totalizer'"):
        solve(board, options={"encoding": "totaliser"})
    with pytest.raises(InputError, match="unknown value 'native'"):
        solve(board, backend="kissat", options={"encoding": "native"})
