"""The reference methods and the self-test, checked against the tests' own oracles."""

from random import Random

import oracles
import pytest
from ganak import needs_ganak

from pipeline import Board, LimitError, read_circuit, reduce
from pipeline.core.errors import Termination
from pipeline.generators import circuits, grids
from pipeline.generators.grids import hyperbolic
from pipeline.process.limits import Stopped
from pipeline.verification import methods, references
from pipeline.verification.methods import Goal, rules_of_board, rules_of_goal
from pipeline.verification.reductions import compute_dimensions
from pipeline.verification.references import FalseRefutation, Reference
from pipeline.verification.self_test import run_self_test


def asserted(circuit):
    return Goal(circuit, dict.fromkeys(circuit.outputs, True))


def random_goal(random, **sizes):
    circuit = oracles.random_circuit(random, **sizes)
    return Goal(circuit, {name: random.random() < 0.7 for name in circuit.outputs if random.random() < 0.95})


def models(goal):
    values = (oracles.outputs(goal.circuit, bits) for bits in oracles.assignments(goal.circuit))
    return sum(goal.required.items() <= outputs.items() for outputs in values)


def test_every_method_agrees_with_brute_force_on_boards():
    random = Random(41)
    boards = [oracles.random_board(random) for _ in range(150)]
    boards += [hyperbolic(seed, tiles=20, total=seed % 2 == 0).subject for seed in range(10)]
    answers = set()
    for board in boards:
        solutions = oracles.brute_solutions(board)
        mines = [sum(cell in solution for solution in solutions) for cell in oracles.covered_cells(board)]
        assert methods.enumerate_placements(board) == (len(solutions), mines)
        system = rules_of_board(board)
        assert methods.pysat_satisfiable(system) == methods.ortools_satisfiable(system) == bool(solutions)
        answers.add(bool(solutions))
    assert answers == {False, True}


def test_every_method_agrees_with_brute_force_on_circuits(monkeypatch):
    monkeypatch.setattr(methods, "_PARALLEL_INPUTS", 2)
    random = Random(42)
    for _ in range(150):
        goal = random_goal(random)
        expected, system = models(goal), rules_of_goal(goal)
        assert methods.count_by_simulation(goal) == expected
        assert methods.ortools_count(system) == expected
        assert methods.pysat_satisfiable(system) == methods.ortools_satisfiable(system) == bool(expected)


@needs_ganak
def test_ganak_agrees_with_brute_force_on_circuits():
    random = Random(42)
    for _ in range(150):
        goal = random_goal(random)
        assert methods.ganak_count(rules_of_goal(goal)) == models(goal)


def test_a_listing_that_is_cut_short_is_no_count(monkeypatch):
    monkeypatch.setattr(methods, "_MAX_LISTED", 5)
    with pytest.raises(LimitError):
        methods.ortools_count(rules_of_goal(asserted(read_circuit("a | b | c"))))


def test_n_l_and_h_from_the_circuit_give_the_size_of_its_board():
    random = Random(43)
    goals = [random_goal(random, max_inputs=5, max_gates=12) for _ in range(250)]
    goals += [asserted(circuits.dag(seed, gates=30, outputs=3, max_fanin=7).subject) for seed in range(10)]
    goals += [asserted(circuits.multiplier(0, bits=3).subject), asserted(circuits.tree(0, literals=99).subject)]
    for goal in goals:
        n, l, h = compute_dimensions(goal)
        board = reduce(goal.circuit, required=goal.required).board
        assert (board.rows, board.cols) == (3 + 6 * l, 11 + 6 * n + 17 * h)


def test_the_sample_circuit_has_the_size_that_an_outside_report_gives():
    """A student's report on Thieme and Basten's paper gives 57 x 21 cells for its sample of three literals."""
    circuit = read_circuit("(a & b) | ~a")
    assert compute_dimensions(asserted(circuit)) == (2, 3, 2)
    assert reduce(circuit).board.cells.shape == (21, 57)


WIDE_UNSAT = asserted(circuits.kcnf(0, variables=40, ratio=7).subject)
WIDE_SAT = asserted(circuits.kcnf(0, variables=40, ratio=5, planted=True).subject)


def test_a_refutation_never_comes_from_the_answers_own_library():
    reference = Reference(WIDE_UNSAT, 60)
    assert reference.refutation(["python-sat"]) == ("source circuit", ("ortools",))
    assert reference.refutation(["ortools"]) == ("source circuit", ("python-sat",))
    assert reference.refutation(None) == ("source circuit", ("ortools", "python-sat"))
    assert reference.refutation(["ortools", "python-sat"]) is None


@needs_ganak
def test_a_count_never_comes_from_the_answers_own_library():
    reference = Reference(WIDE_SAT, 60)
    by_ganak, by_ortools = reference.count([]), reference.count(["pyganak"])
    assert by_ganak.solutions == by_ortools.solutions > 0
    assert (by_ganak.evidence.methods, by_ortools.evidence.methods) == (("pyganak",), ("ortools",))


@pytest.mark.parametrize(
    "subject",
    [WIDE_SAT, asserted(read_circuit("a & b")), oracles.board("?1?"), grids.scattered(0, rows=120, cols=90).subject],
    ids=["wide circuit", "small circuit", "small board", "large board"],
)
def test_a_false_refutation_is_exposed(subject):
    with pytest.raises(FalseRefutation):
        Reference(subject.with_mines(None) if isinstance(subject, Board) else subject, 60).refutation(["python-sat"])


def test_enumeration_refutes_a_board_whose_only_fault_is_its_total():
    assert Reference(oracles.board("?1?", mines=2), 60).refutation([]) == ("clues", ("enumeration",))


def test_a_refutation_out_of_reach_is_none_and_a_crash_is_raised(monkeypatch):
    hard = Reference(asserted(circuits.pigeonhole(0, holes=12).subject), 0.3)
    assert hard.refutation(["ortools"]) is None and hard.last_limit.termination == Termination.TIMEOUT
    monkeypatch.setitem(references._DECIDERS, "ortools", lambda _: 1 / 0)
    with pytest.raises(Stopped, match="ZeroDivisionError"):
        Reference(WIDE_UNSAT, 60).refutation([])


def test_the_checkers_pass_their_self_test():
    faults = run_self_test()
    assert len(faults) > 20 and not any(faults.values())
