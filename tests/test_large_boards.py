"""On boards that are far too large to enumerate, the methods agree, and limits are checked before the work starts."""

import math
from random import Random

import numpy as np
import oracles
import pytest

from pipeline import (
    Board,
    InputError,
    LimitError,
    Meter,
    VerificationError,
    count,
    generate,
    infer,
    reduce,
    solve,
    verify,
    write_board,
)
from pipeline.model.game import neighbour_counts
from pipeline.solving import (
    auto,
    backbone,
    count as count_module,
    infer as infer_module,
    solve as solve_module,
)
from pipeline.solving.backends import configure_backend
from pipeline.solving.diagram import counting, solutions_of
from pipeline.solving.diagram.building import Effort
from pipeline.solving.settings import thresholds


def scattered(side, density=0.2, revealed=0.3, seed=0):
    return generate("scattered", seed=seed, rows=side, cols=side, density=density, revealed=revealed)


def lattice(side, seed=0):
    """Return a board with one wide component, in which every covered cell touches a clue."""
    mines = np.random.default_rng(seed).random((side, side)) < 0.3
    mines[1::2, 1::2] = False
    cells = np.full((side, side), Board.COVERED)
    cells[1::2, 1::2] = neighbour_counts(mines)[1::2, 1::2]
    return Board(cells, int(mines.sum()))


def extreme_total(board, step):
    """Return the last consistent total in one direction, by bisection on the default method's answers."""
    inside, outside = board.mines, board.cells.size + 1 if step > 0 else -1
    while abs(outside - inside) > 1:
        middle = (inside + outside) // 2
        is_consistent = solve(board.with_mines(middle)).answer == "consistent"
        inside, outside = (middle, outside) if is_consistent else (inside, middle)
    return inside


def certain(result):
    return result.answer, result.safe.tolist(), result.mines.tolist()


def certain_in_process(board):
    """Infer without the forks that `infer` makes so that Ctrl-C can stop a solver."""
    return certain(infer_module.run_inference(board, False, False, True, Meter()))


@pytest.mark.parametrize("step", [-1, 1])
def test_all_methods_agree_on_the_extreme_total(step):
    board = scattered(30, density=0.1)
    last = extreme_total(board, step)
    for total, answer in ((last, "consistent"), (last + step, "inconsistent")):
        at_total = board.with_mines(total)
        assert {solve(at_total, backend=name).answer for name in ("minicard", "cadical")} == {answer}
        assert (count(at_total) > 0) == (answer == "consistent") and infer(at_total).answer == answer


def test_the_counts_of_all_totals_add_up_to_the_count_without_one():
    board = scattered(10, density=0.3)
    assert sum(count(board.with_mines(total)) for total in range(101)) == count(board.with_mines(None))


def test_floating_point_keeps_its_bound_and_the_certain_cells_at_any_total():
    board = scattered(32)
    least, greatest = extreme_total(board, -1), extreme_total(board, 1)
    for total in (least, least + 1, board.mines, greatest - 3, greatest, None):
        at_total = board.with_mines(total)
        exact, floating = (infer(at_total, probabilities=True, arithmetic=way) for way in ("exact", "float"))
        assert exact.error_bound is None and certain(exact) == certain(floating) == certain(infer(at_total))
        assert np.nanmax(np.abs(exact.probabilities - floating.probabilities)) <= floating.error_bound < 1e-8
        for end in (0, 1):
            assert np.array_equal(exact.probabilities == end, floating.probabilities == end)


def test_bands_and_solvers_agree_with_the_diagram_on_a_lattice(monkeypatch):
    board = lattice(9)
    least = extreme_total(board, -1)
    boards = [board.with_mines(total) for total in (board.mines, None, least + 1, least - 1)]
    known = [certain(infer(one)) for one in boards]
    for module in (auto, backbone):
        monkeypatch.setattr(module, "solutions_of", lambda problem, *_: solutions_of(problem, Effort(width=3)))
    assert list(map(certain_in_process, boards)) == known
    solutions = [solve(one) for one in boards]
    assert [solution.answer for solution in solutions] == [answer for answer, _, _ in known]
    assert solutions[-1].figures["highs_calls"] == 1


def test_a_board_that_is_too_wide_after_the_light_presolve_gets_the_full_one():
    for board in (scattered(16), reduce(generate("kcnf", variables=8, ratio=3), layout="compact").board):
        known = certain(infer(board))
        with thresholds("low"):
            assert solve(board).answer == known[0]
            assert certain_in_process(board) == known


def test_a_certificate_under_a_total_is_short_and_shows_every_undecided_cell():
    board = scattered(60)
    result = infer(board, certificate=True)
    for placement in result.certificate:
        verify(board, placement)
    differs = np.any(result.certificate, axis=0) & ~np.all(result.certificate, axis=0)
    assert differs.sum() == board.num_unrevealed - len(result.safe) - len(result.mines)
    assert len(result.certificate) < 40


def test_a_count_past_the_memory_limit_is_refused_before_any_number_is_made(monkeypatch):
    board = scattered(80)
    with monkeypatch.context() as patch:
        patch.setattr(counting.ExactCounter, "_upward_pass", None)
        with pytest.raises(
            LimitError, match=r"needs a memory limit of (\d+) MB, but the limit is 10 MB;.*--ignore-total"
        ) as refusal:
            count(board, memory_mb=10)
        with pytest.raises(LimitError, match="allow floating point"):
            infer(board, probabilities=True, arithmetic="exact", memory_mb=10)
        assert infer(board, probabilities=True, memory_mb=10).error_bound < 1e-8
        assert count(board.with_mines(5), memory_mb=10) == 0
    assert count(board, memory_mb=int(str(refusal.value).split(" MB")[0].split()[-1])) == count(board) > 0


def test_a_wide_part_with_too_many_solutions_is_refused_before_ganak_starts(monkeypatch):
    monkeypatch.setattr(count_module, "FULL_EFFORT", Effort(width=12))
    with pytest.raises(LimitError, match="too many solutions, to count under the mine total"):
        count(lattice(19))


def test_probabilities_whose_error_could_be_too_large_are_not_given(monkeypatch):
    monkeypatch.setattr(count_module, "_MAX_ERROR", 1e-20)
    monkeypatch.setattr(count_module, "_EXACT_WORK", 0)
    with pytest.raises(LimitError, match="cannot guarantee"):
        infer(scattered(20), probabilities=True, arithmetic="float")
    assert infer(scattered(20), probabilities=True).error_bound is None


@pytest.mark.parametrize("bad", [{"arithmetic": "double"}, {"memory_mb": 0}, {"memory_mb": "1G"}])
def test_the_error_names_a_bad_option(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        infer(scattered(5), **bad)


def test_the_commands_label_floating_point_and_name_the_remedies(sweeplab):
    write_board(scattered(80), sweeplab.folder / "b.mine")
    asked = "infer", "b.mine", "--probabilities", "--arithmetic"
    assert "in floating point, each within 1e-" in sweeplab.in_process(*asked, "float").out
    floating, exact = (sweeplab.json(*asked, way) for way in ("float", "exact"))
    assert floating["arithmetic"] == "float" and 0 < floating["error_bound"] < 1e-8 and "error_bound" not in exact
    assert "--memory-mb" in sweeplab.in_process("count", "b.mine", "--memory-mb", 10, status=3).err


def test_a_named_backend_does_all_of_the_search(monkeypatch):
    def counting_calls(name, options):
        backend = configure_backend(name, options)
        return lambda constraints, meter: meter.add(**{name: 1}) or backend(constraints, meter)

    monkeypatch.setattr(solve_module, "configure_backend", counting_calls)
    board = scattered(30)
    extreme = extreme_total(board, 1)
    assert "cadical" not in solve(board).figures
    assert "cadical" in solve(board, options={"encoding": "totalizer"}).figures
    assert "cadical" in solve(board, presolve=False).figures
    monkeypatch.setattr(solve_module, "solve_problem", None)
    assert solve(board.with_mines(extreme), backend="glucose").figures["glucose"] > 1


def test_the_default_always_has_the_figures_of_presolve():
    for board in (scattered(5), scattered(90), reduce(generate("kcnf", variables=8)).board):
        for result in (solve(board), infer(board)):
            assert result.figures.keys() >= {"extract_wall_s", "presolve_cpu_s", "presolved_variables"}


@pytest.mark.parametrize("turn", ["diagram", "cadical", "highs"])
def test_each_later_turn_of_the_portfolio_agrees_with_the_circuit(turn, monkeypatch):
    monkeypatch.setattr(auto, "_first_turn", lambda *_: (False, None))
    if turn != "diagram":
        monkeypatch.setattr(auto, "_LATER_TURNS", [(Effort(width=-1), 1)] * (turn == "highs"))
        monkeypatch.setattr(auto, "_HIGHS_SHARE", math.inf)
    for seed in range(3):
        circuit = generate("kcnf", seed=seed, variables=9, ratio=5.5)
        placement = solve_module.find_placement(reduce(circuit, layout="compact").board, None, True, Meter())
        assert (placement is not None) == bool(oracles.models(circuit))


@pytest.mark.parametrize("few", [-1, 14], ids=["by simulation and search", "by trying all"])
def test_the_certain_cells_of_a_circuits_board_are_right_without_a_certificate(monkeypatch, few):
    monkeypatch.setattr(infer_module, "_FEW_VARIABLES", few)
    random = Random(31)
    circuits = [oracles.random_circuit(random, 5, 9) for _ in range(6)]
    for circuit in circuits + [generate("kcnf", seed=seed, variables=7, ratio=3) for seed in range(2)]:
        board = reduce(circuit, layout=random.choice(["compact", "compact", "paper"])).board
        solutions, result = oracles.sat_solutions(board), infer(board)
        covered = set(oracles.covered_cells(board)) if solutions else set()
        assert set(map(tuple, result.safe.tolist())) == covered.difference(*solutions)
        assert set(map(tuple, result.mines.tolist())) == covered.intersection(*solutions)


def test_certain_cells_that_do_not_fit_a_placement_are_caught(monkeypatch):
    original = infer_module._literal_values
    monkeypatch.setattr(infer_module, "_literal_values", lambda *arguments: 1 - original(*arguments))
    with pytest.raises(VerificationError, match="do not fit"):
        infer(oracles.board("?10"))
