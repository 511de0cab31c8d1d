"""The fast path for game positions agrees with enumeration and other programs, and wrong probabilities are caught."""

import json
import math
from fractions import Fraction
from random import Random

import numpy as np
import oracles
import pytest

from pipeline import Board, HyperbolicBoard, VerificationError, count, infer, read_board, verify
from pipeline.core import arrays
from pipeline.generators import grids
from pipeline.model.tiling import neighbours
from pipeline.solving import positions
from pipeline.solving.positions import position_of, sweep
from pipeline.verification.placements import check_probability_sums


@pytest.fixture(params=["dense", "sparse"])
def reader(request, monkeypatch):
    """Choose how a grid is read. `sparse` also turns on the code that otherwise needs a large board or component."""
    if request.param == "sparse":
        monkeypatch.setattr(positions, "_ALWAYS_DENSE_CELLS", 0)
        monkeypatch.setattr(sweep, "_TRIM_EVERY", 2)
        monkeypatch.setattr(sweep, "_CROWDED", 2)
        monkeypatch.setattr(positions, "_FILL_CELLS", 3)


def check_against(board, solutions):
    position = position_of(board)
    assert (position.count(), position.is_consistent) == (len(solutions), bool(solutions))
    covered = oracles.covered_cells(board) if solutions else []
    shares = {cell: Fraction(sum(cell in mines for mines in solutions), len(solutions)) for cell in covered}
    certain = [[list(cell) for cell in covered if shares[cell] == value] for value in (0, 1)]
    assert [cells.tolist() for cells in position.certain()] == certain
    if not solutions:
        assert position.placement() is None
        return
    verify(board, position.placement())
    expected = np.where(board.cells == Board.FLAG, 1.0, np.nan)
    for cell, share in shares.items():
        expected[cell] = float(share)
    assert np.array_equal(position.probabilities(), expected, equal_nan=True)
    assert [cells.tolist() for cells in position.certain()] == certain
    check_probability_sums(board, expected)


def check_every_total(board):
    """Check all totals from just under the least to just over the greatest, and return the possible ones."""
    solutions = oracles.brute_solutions(board.with_mines(None))
    check_against(board.with_mines(None), solutions)
    flags = board.num_flags
    totals = {flags + len(mines) for mines in solutions}
    for total in [*range(max(0, min(totals, default=0) - 1), max(totals, default=flags) + 2), 10**30]:
        check_against(board.with_mines(total), [mines for mines in solutions if flags + len(mines) == total])
    return totals


def test_random_boards_match_enumeration_under_every_total(reader):
    random = Random(31)
    for _ in range(100):
        check_every_total(oracles.random_board(random, max_covered=11))


def test_boards_with_few_forced_cells_match_enumeration_under_every_total(reader):
    for seed in range(30):
        rows, cols = [(1, 19), (2, 8), (4, 4)][seed % 3]
        check_every_total(grids.scattered(seed, rows=rows, cols=cols, density=0.35, revealed=0.5).subject)


def test_a_gap_in_the_possible_totals_is_impossible(reader):
    # The middle cell serves three clues at once, or each has a mine of its own.
    board = oracles.board("FF?FF FF5FF F6?6F ?FFF?")
    assert check_every_total(board) == {board.num_flags + 1, board.num_flags + 3}


def test_clues_that_overflow_their_counters_are_contradictions(reader):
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


def test_long_components_match_the_general_counter_up_to_the_extreme_totals():
    board = grids.scattered(3, rows=5, cols=24, density=0.3, revealed=0.35).subject
    possible = [total for total in range(board.cells.size) if position_of(board.with_mines(total)).is_consistent]
    assert sum(position_of(board.with_mines(total)).count() for total in possible) == count(
        board.with_mines(None), presolve=False
    )
    for total in (*possible[:2], board.mines, possible[-1]):
        limited = board.with_mines(total)
        position, known = position_of(limited), infer(limited, probabilities=True, presolve=False)
        verify(limited, position.placement())
        assert all(map(np.array_equal, position.certain(), (known.safe, known.mines)))
        assert np.array_equal(position.probabilities(), known.probabilities, equal_nan=True)


def test_counts_match_those_known_for_the_corpus(corpus):
    data = json.loads((corpus / "boards/expert100.json").read_text())
    for cells, solutions in zip(data["positions"], data["jsminesweeper_model_counts"], strict=True):
        board = Board(np.where(np.array(cells) == 10, Board.COVERED, cells), 99)
        position = position_of(board)
        assert position.count() == int(solutions)
        verify(board, position.placement())
    for name, solutions in {"0": 1, "9": 1, "_config3": 4, "_kaye_wire": 2, "_kaye_splitter": 131072}.items():
        assert position_of(read_board(corpus / f"boards/hakank/minesweeper{name}.txt")).count() == solutions


def test_a_large_board_with_one_clue_needs_no_binomial(monkeypatch):
    monkeypatch.setattr("pipeline.solving.positions.binomials", None)
    cells = np.full((1000, 1000), Board.COVERED, np.int8)
    cells[5, 5] = 1
    board = Board(cells, 200_000)
    position = position_of(board)
    verify(board, position.placement())
    assert [len(cells) for cells in position.certain()] == [0, 0]
    probabilities = position.probabilities()
    assert (probabilities[4, 4], probabilities[0, 0]) == (1 / 8, 199_999 / 999_991)
    check_probability_sums(board, probabilities)


def test_large_and_wide_boards_are_left_to_the_general_counter():
    assert position_of(Board(np.zeros((1000, 1000), np.int8))) is None
    lattice = np.full((31, 31), Board.COVERED)
    lattice[1::2, 1::2] = 3
    assert position_of(Board(lattice)) is None


def test_an_uncertain_share_is_never_rounded_to_certainty():
    huge = 10**400
    shares = [positions._share(part, huge) for part in (0, 1, huge - 1, huge)]
    assert shares == [0, math.ulp(0), math.nextafter(1, 0), 1]


@pytest.mark.parametrize("is_grid", [True, False])
def test_the_check_finds_any_one_wrong_probability(monkeypatch, is_grid):
    monkeypatch.setattr(arrays, "BAND_CELLS", 1)
    board = grids.scattered(1, rows=17, cols=3).subject
    if not is_grid:
        board = HyperbolicBoard(7, 3, [2, Board.FLAG] + [Board.COVERED] * 9, 3)
    right, free = position_of(board).probabilities(), board.with_mines(None)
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
