"""The short way for game positions, and the check of probabilities, against enumeration and outside answers."""

from fractions import Fraction
from random import Random

import numpy as np
import oracles
import pytest

from pipeline import Board, verify
from pipeline.generators import grids
from pipeline.solving.positions import position as short_way
from pipeline.solving.positions import sweep
from pipeline.solving.positions.position import position_of
from pipeline.verification.expectations import check_expectations


@pytest.fixture(params=["dense", "sparse"])
def reader(request, monkeypatch):
    """Each way to read a grid. One of them comes with the trimming that only long components get otherwise."""
    if request.param == "sparse":
        monkeypatch.setattr(short_way, "_MAX_DENSE_CELLS", 0)
        monkeypatch.setattr(sweep, "_TRIM_EVERY", 2)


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
    check_expectations(board, expected)


def check_every_total(board):
    """From just under the least to just over the greatest. Returns those that are possible."""
    solutions = oracles.brute_solutions(board.with_mines(None))
    check_against(board.with_mines(None), solutions)
    flags = board.num_flags
    totals = {flags + len(mines) for mines in solutions}
    for total in [*range(max(0, min(totals, default=0) - 1), max(totals, default=flags) + 2), 10**30]:
        check_against(board.with_mines(total), [mines for mines in solutions if flags + len(mines) == total])
    return totals


def test_random_boards_match_enumeration_under_every_total(reader):
    random = Random(31)
    for _ in range(150):
        check_every_total(oracles.random_board(random, max_covered=11))


def test_boards_with_few_forced_cells_match_enumeration_under_every_total(reader):
    for seed in range(30):
        rows, cols = [(1, 19), (2, 8), (4, 4)][seed % 3]
        check_every_total(grids.scattered(seed, rows=rows, cols=cols, density=0.35, revealed=0.5).subject)
