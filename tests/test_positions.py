"""Both methods for game positions agree with enumeration and other programs, and wrong probabilities are caught."""

import itertools
import json
import sys
from fractions import Fraction
from random import Random

import numpy as np
import oracles
import pytest

from pipeline import Board, HyperbolicBoard, VerificationError, count, infer, read_board, solve
from pipeline.core import arrays
from pipeline.generators import grids
from pipeline.model.tiling import neighbours
from pipeline.solving import infer as infer_module
from pipeline.solving.infer import infer_position
from pipeline.verification.placements import check_probability_sums


def check_against(board, solutions):
    assert count(board) == len(solutions)
    results = [infer(board, probabilities=True)]
    if type(board) is Board:
        results.append(infer_position(board, probabilities=True))
    if not solutions:
        assert results[0].answer == solve(board).answer == "inconsistent" and not any(results[1:])
        return
    covered = oracles.covered_cells(board)
    shares = {cell: Fraction(sum(cell in mines for mines in solutions), len(solutions)) for cell in covered}
    expected = np.where(board.cells == Board.FLAG, 1.0, np.nan)
    for cell, share in shares.items():
        expected[cell] = float(share)
    certain = [[list(cell) for cell in covered if shares[cell] == value] for value in (0, 1)]
    for result in results:
        assert np.array_equal(result.probabilities, expected, equal_nan=True)
        assert [result.safe.tolist(), result.mines.tolist()] == certain


def check_every_total(board):
    """Check all totals from just under the least to just over the greatest, and return the possible ones."""
    solutions = oracles.brute_solutions(board.with_mines(None))
    check_against(board.with_mines(None), solutions)
    flags = board.num_flags
    totals = {flags + len(mines) for mines in solutions}
    for total in [*range(max(0, min(totals, default=0) - 1), max(totals, default=flags) + 2), 10**30]:
        check_against(board.with_mines(total), [mines for mines in solutions if flags + len(mines) == total])
    return totals


def test_random_boards_match_enumeration_under_every_total():
    random = Random(31)
    for _ in range(60):
        check_every_total(oracles.random_board(random, max_covered=11))


def test_boards_with_few_forced_cells_match_enumeration_under_every_total():
    for seed in range(18):
        rows, cols = [(1, 19), (2, 8), (4, 4)][seed % 3]
        check_every_total(grids.scattered(seed, rows=rows, cols=cols, density=0.35, revealed=0.5).subject)


def test_a_gap_in_the_possible_totals_is_impossible():
    # The middle cell serves three clues at once, or each has a mine of its own.
    board = oracles.board("FF?FF FF5FF F6?6F ?FFF?")
    assert check_every_total(board) == {board.num_flags + 1, board.num_flags + 3}


def test_clues_that_overflow_their_counters_are_contradictions():
    for text in ("FFF? F0F1 FFF?", "0001? 0801? 0001?", "??? ?8? ?0? ???", "???? ?81? ????", "8"):
        assert check_every_total(oracles.board(text)) == set(), text


def test_hyperbolic_boards_match_enumeration_under_every_total():
    random = Random(32)
    for p, q in [(7, 3), (5, 4), (4, 7)] * 8:
        tiles = random.randint(1, 24)
        mines = np.array([random.random() < 0.4 for _ in range(tiles)] + [False])
        cells = np.where(mines[:-1], Board.FLAG, mines[neighbours(p, q, tiles)].sum(axis=1))
        cells[random.sample(range(tiles), min(11, tiles - 1))] = Board.COVERED
        check_every_total(HyperbolicBoard(p, q, cells))


def check_both_agree(board):
    compiled, general = infer_position(board, probabilities=True), infer(board, probabilities=True, arithmetic="exact")
    assert (compiled is None) == (general.answer == "inconsistent")
    if compiled:
        assert np.array_equal(compiled.probabilities, general.probabilities, equal_nan=True)
        assert compiled.figures.keys() >= {"extract_wall_s", "presolve_cpu_s", "presolved_variables"}
    return compiled is not None


def test_long_components_match_the_diagram_up_to_the_extreme_totals():
    board = grids.scattered(3, rows=5, cols=24, density=0.3, revealed=0.35).subject
    possible = [check_both_agree(board.with_mines(total)) for total in range(15, 70)]
    assert any(possible) and not possible[0] and not possible[-1]


def test_probabilities_are_rounded_as_the_exact_ratios_are():
    for seed in range(60):
        side, density = (12, 20, 45)[seed % 3], (0.12, 0.2, 0.3, 0.6)[seed % 4]
        assert check_both_agree(grids.played(seed, rows=side, cols=side, density=density, revealed=0.3).subject)


def test_counts_match_those_known_for_the_corpus(corpus):
    for cells in json.loads((corpus / "boards/expert100.json").read_text())["positions"]:
        assert check_both_agree(Board(np.where(np.array(cells) == 10, Board.COVERED, cells), 99))
    for name, solutions in {"0": 1, "9": 1, "_config3": 4, "_kaye_wire": 2, "_kaye_splitter": 131072}.items():
        assert count(read_board(corpus / f"boards/hakank/minesweeper{name}.txt")) == solutions


def test_a_large_board_with_one_clue_has_exact_probabilities():
    cells = np.full((1000, 1000), Board.COVERED, np.int8)
    cells[5, 5] = 1
    result = infer(Board(cells, 200_000), probabilities=True)
    assert not result.inferable and result.error_bound is None
    assert (result.probabilities[4, 4], result.probabilities[0, 0]) == (1 / 8, 199_999 / 999_991)


def test_a_very_small_chance_is_not_called_certain():
    """Each pair of 1s shares one mine or has two, and the total leaves a single mine over."""
    board = oracles.board("?1?1?F" * 150 + "?" * 5000, 150 + 150 + 1)
    for result in filter(None, [infer_position(board, probabilities=True), infer(board, probabilities=True)]):
        assert not result.inferable


def test_a_wide_board_is_left_to_the_diagram():
    lattice = np.full((31, 31), Board.COVERED)
    lattice[1::2, 1::2] = 3
    assert infer_position(Board(lattice), probabilities=True) is None


def test_the_compiled_code_is_loaded_only_for_many_calls(monkeypatch):
    used, board = [], oracles.board("?1??", 1)
    monkeypatch.setattr(infer_module, "_MAX_POSITION_CELLS", 4)
    monkeypatch.setattr(infer_module, "_positions_seen", itertools.count(1))
    monkeypatch.setattr(infer_module, "infer_position", lambda *_: used.append(True))
    monkeypatch.delitem(sys.modules, "pipeline.solving.play.engine", raising=False)
    assert [infer(board).inferable and len(used) for _ in range(22)] == [0] * 20 + [1, 2]


@pytest.mark.parametrize("is_grid", [True, False])
def test_the_check_finds_any_one_wrong_probability(monkeypatch, is_grid):
    monkeypatch.setattr(arrays, "BAND_CELLS", 1)
    board = grids.scattered(1, rows=17, cols=3).subject
    if not is_grid:
        board = HyperbolicBoard(7, 3, [2, Board.FLAG] + [Board.COVERED] * 9, 3)
    right, free = infer(board, probabilities=True).probabilities, board.with_mines(None)
    beside_a_clue = {cell for cells, _ in oracles.equations(board) for cell in cells}
    check_probability_sums(board, right)
    for cell in oracles.covered_cells(board):
        wrong = right.copy()
        wrong[cell] += 1e-9
        check_probability_sums(board, wrong, error_bound=1e-9)
        with pytest.raises(VerificationError, match="add up to"):
            check_probability_sums(free if cell in beside_a_clue else board, wrong)
        wrong[cell] = np.nan
        with pytest.raises(VerificationError, match="no probability"):
            check_probability_sums(free, wrong, error_bound=1)
    with pytest.raises(VerificationError, match="the board has"):
        check_probability_sums(board.with_mines(10**400), right)
