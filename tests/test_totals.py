"""Every method for a mine total agrees with enumeration, on all totals from just too low to just too high."""

from fractions import Fraction
from itertools import product
from random import Random

import numpy as np
import pytest
from ganak import needs_ganak

from pipeline import Meter, VerificationError
from pipeline.model.constraints import from_rows, is_satisfied
from pipeline.solving import auto, backbone, diagram, mine_total
from pipeline.solving.backends import BACKENDS, configure_backend
from pipeline.solving.count import plan_count, variable_probabilities
from pipeline.solving.diagram import building, counting, nodes, solutions_of
from pipeline.solving.diagram.building import Effort, TooWide
from pipeline.solving.problem import Problem, Total
from pipeline.solving.settings import thresholds


def random_problem(random):
    """Return short rows along a line, which form several components, and weights that leave gaps between totals."""
    count, rows = random.randint(1, 12), []
    planted = [random.random() < 0.5 for _ in range(count)]
    for _ in range(random.randint(0, count * 2 // 3)):
        start = random.randrange(count)
        near = range(start, min(count, start + random.choice([2, 3, 5])))
        variables = random.sample(near, random.randint((len(near) + 1) // 2, len(near)))
        weights = [random.choice([1, 1, 1, 1, -1, 2]) for _ in variables]
        need = sum(w * planted[v] for v, w in zip(variables, weights, strict=True)) + (random.random() < 0.03)
        rows.append((variables, weights, need, need + random.choice([0, 0, 0, 1])))
    palette = random.choice([[1], [1, 1, -1, 0], [2, -2, 0], [3, 2, 1, -3], [2, 2, 2, 5]])
    return rows, np.array([random.choice(palette) for _ in range(count)])


def cases(seed, number):
    """Yield problems, each with all of its solutions as the rows of an array."""
    random = Random(seed)
    for _ in range(number):
        rows, weights = random_problem(random)
        every = np.array(list(product((False, True), repeat=len(weights))))
        for variables, row_weights, low, high in rows:
            sums = every[:, variables] @ row_weights
            every = every[(low <= sums) & (sums <= high)]
        system, totals = from_rows(len(weights), rows), every @ weights
        yield Problem(system), every
        for target in range(totals.min() - 1, totals.max() + 2) if len(every) else [0]:
            yield Problem(system, Total(weights, target)), every[totals == target]


def check_solution(values, solutions):
    assert (values is None) == (not len(solutions))
    assert values is None or (solutions == values).all(axis=1).any()


def check_fixed(fixed, solutions):
    assert (fixed is None) == (not len(solutions))
    if fixed is not None:
        assert fixed.tolist() == np.where(solutions.all(axis=0), 1, np.where(solutions.any(axis=0), -1, 0)).tolist()


@pytest.fixture
def all_wide(monkeypatch):
    """Make every problem too wide. No table may remember a variable, so bands are cut down to single rows."""

    def narrowest(problem, effort=None):
        return solutions_of(problem, Effort(width=-1))

    for module in (auto, backbone):
        monkeypatch.setattr(module, "solutions_of", narrowest)
    for name, value in (("_DEPTH_OF_SHORT_ROWS", 2), ("_STRETCH", 1), ("_LOOKAHEAD", 1), ("_STRETCH_ROWS", 1)):
        monkeypatch.setattr(auto, name, value)


@pytest.mark.parametrize("backend", BACKENDS.built_in)
def test_every_backend_moves_a_solution_to_the_total(backend, monkeypatch):
    monkeypatch.setattr(mine_total, "_SHORT_TOTAL", 0)
    monkeypatch.setattr(mine_total, "_FIRST_WINDOW", 2)
    for number, (problem, solutions) in enumerate(cases(1, 40 if backend == "minicard" else 3)):
        check_solution(
            mine_total.solve_with_backend(problem, configure_backend(backend), Meter(), by_component=number % 2),
            solutions,
        )


def test_a_named_backend_never_sees_a_long_total():
    # Each component has three variables, and one or two mines.
    rows = [([v, v + 1], [1, 1], 1, 1) for start in range(0, 3000, 3) for v in (start, start + 1)]
    longest = []

    def recording(constraints, meter):
        longest.append(np.diff(constraints.starts).max())
        return configure_backend("minicard")(constraints, meter)

    for target, is_possible in ((999, False), (1000, True), (1501, True), (2000, True), (2001, False)):
        problem = Problem(from_rows(3000, rows), Total(np.ones(3000, int), target))
        values = mine_total.solve_with_backend(problem, recording, Meter())
        assert values.sum() == target if is_possible else values is None
    assert max(longest) <= 24


def test_a_backend_that_ignores_the_total_is_caught_instead_of_being_called_for_ever():
    problem = Problem(from_rows(60, [([v, v + 1], [1, 1], 0, 1) for v in range(59)]), Total(np.ones(60, int), 20))
    with pytest.raises(VerificationError, match="break the constraints"):
        mine_total.solve_with_backend(
            problem, lambda constraints, _: np.zeros(constraints.num_variables, bool), Meter()
        )


@pytest.mark.parametrize("guesses", [diagram._GUESSES, 0])
def test_a_diagram_finds_a_solution_and_the_backbone(guesses, monkeypatch):
    monkeypatch.setattr(diagram, "_GUESSES", guesses)
    for problem, solutions in cases(2 + guesses, 25):
        found = []
        check_fixed(backbone.find_backbone(problem, Meter(), found.append), solutions)
        check_solution(found[0] if found else None, solutions)


def test_a_diagram_is_the_same_in_small_batches_and_when_every_hash_collides(monkeypatch):
    for name in ("_BATCH_TERMS", "_BATCH_ENTRIES", "_BATCH_LEAVES"):
        monkeypatch.setattr(building, name, 3)
    monkeypatch.setattr(nodes, "_MIXERS", (0,))
    for problem, solutions in cases(3, 12):
        plan = plan_count(problem, Meter())
        assert (plan.count() if plan else 0) == len(solutions)


def test_exact_probabilities_are_the_rounded_ratios_and_floating_ones_keep_their_bound():
    for problem, solutions in cases(4, 18):
        plan = plan_count(problem, Meter())
        assert (plan.count() if plan else 0) == len(solutions)
        exact, floating = (plan and variable_probabilities(plan, way, 1000) for way in ("exact", "float"))
        assert (exact is None) == (floating is None) == (not len(solutions))
        if exact is not None:
            truth = [float(Fraction(int(times), len(solutions))) for times in solutions.sum(axis=0)]
            assert exact.true.tolist() == truth and exact.error_bound is None
            assert np.abs(floating.true - truth).max() <= floating.error_bound < 1e-9
            assert np.array_equal([floating.true == 0, floating.false == 0], [exact.true == 0, exact.false == 0])


def test_the_error_bound_covers_the_angles_that_are_left_out(monkeypatch):
    """With few angles there is real aliasing, and the bound must still hold."""
    rows = [([v, v + 1, v + 2], [1, 1, 1], 1, 1) for v in range(0, 400, 2)]
    plan = plan_count(Problem(from_rows(600, rows), Total(np.ones(600, int), 200)), Meter())
    exact = variable_probabilities(plan, "exact", 1000).true
    errors = []
    for negligible in (1e-16, 1e-8, 1e-4):
        monkeypatch.setattr(counting, "_NEGLIGIBLE", negligible)
        monkeypatch.setattr(counting, "_DEVIATIONS", 0)
        found = counting.estimate_probabilities(plan.narrow.diagram, plan.narrow.goal)
        errors.append(np.abs(found.boxes[plan.narrow.diagram.boxes.of_variable[:401]] - exact[:401]).max())
        assert errors[-1] <= found.error_bound
    assert errors[0] < 1e-13 < 1e-9 < errors[2]


@pytest.mark.parametrize("window_distance", [12, -1], ids=["windows first", "bands only"])
def test_a_wide_problem_is_solved_by_solvers_and_bands(all_wide, window_distance, monkeypatch):
    monkeypatch.setattr(auto, "_MAX_WINDOW_DISTANCE", window_distance)
    contradiction = Problem(from_rows(2, [([0, 1], [1, 1], 1, 1), ([0, 1], [1, -1], 0, 0)]))
    for problem, solutions in [(contradiction, []), *cases(5 + window_distance, 6)]:
        is_wide = ~problem.loose()
        check_solution(auto.solve_wide(problem, is_wide, Meter()), solutions)


@pytest.mark.parametrize("every_cell", [False, True])
def test_the_backbone_of_a_wide_problem_matches_enumeration(all_wide, every_cell):
    for problem, solutions in cases(6 + every_cell, 7):
        shown = []
        fixed = backbone.find_backbone(problem, Meter(), shown.append, every_cell)
        check_fixed(fixed, solutions)
        for values in shown:
            check_solution(values, solutions)
        if every_cell:
            check_fixed(fixed, np.array(shown))


def test_low_thresholds_change_no_answer():
    with thresholds("low"):
        for problem, solutions in cases(8, 6):
            check_solution(mine_total.solve_with_backend(problem, configure_backend("minicard"), Meter()), solutions)
            check_solution(auto.solve_problem(problem, Meter()), solutions)


@needs_ganak
def test_ganak_counts_wide_parts_under_every_total(monkeypatch):
    monkeypatch.setattr(building, "_MAX_ROW_BITS", 1)
    for problem, solutions in cases(9, 3):
        plan = plan_count(problem, Meter())
        assert (plan.count() if plan else 0) == len(solutions)
        if len(solutions):
            assert variable_probabilities(plan, "exact", 1000).true.tolist() == solutions.mean(axis=0).tolist()


def test_a_merge_with_too_many_terms_names_the_variables_to_cut():
    loose_chain = [([v, v + 1, v + 2], [1, 1, 1], 1, 2) for v in range(8)]
    tight_chain = [([v, v + 1], [1, 1], 1, 1) for v in range(10, 19)]
    with pytest.raises(TooWide) as error:
        solutions_of(Problem(from_rows(20, loose_chain + tight_chain)), Effort(merge_terms=4))
    assert error.value.cut[:10].any() and not error.value.cut[10:].any()


@pytest.mark.parametrize(("last_rows", "is_consistent"), [([], True), ([([0], [1], 1, 1)], False)])
def test_a_stretch_that_fails_is_solved_again_with_the_rows_behind_it(all_wide, last_rows, is_consistent):
    """All the variables are equal, and only the far end of the chain says that they are false."""
    rows = [([v, v + 1], [1, -1], 0, 0) for v in range(12)] + [([12], [1], 0, 0), *last_rows]
    problem = Problem(from_rows(13, rows))

    def preferring_true(system):
        options = (np.full(13, value) for value in (True, False))
        return next((values for values in options if is_satisfied(system, values)), None)

    values = auto.Bands(problem, np.ones(13, bool)).solve_in_stretches(preferring_true)
    assert not values.any() if is_consistent else values is None
