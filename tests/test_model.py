"""Boards, circuits and their encodings as constraints, and the placement checker."""

import subprocess
import sys
from itertools import product
from random import Random

import numpy as np
import oracles
import pytest

import pipeline
from pipeline import Board, Circuit, InputError, VerificationError, solve, verify
from pipeline.core import arrays
from pipeline.model import logic, network
from pipeline.model.constraints import extract_clues, from_clauses, is_satisfied
from pipeline.model.game import neighbour_counts
from pipeline.verification.placements import check_probability_sums

WORKED_EXAMPLES = {"??? ?1? ???": 8, "1?1 ?0? 1?1": 0, "1?? 12? 01?": 2, "F3F ?5? F3F": 2, "F3F ?5F F3F": 1}


def accepted_placements(board):
    covered = oracles.covered_cells(board)
    for bits in range(2 ** len(covered)):
        mines = frozenset(cell for i, cell in enumerate(covered) if bits >> i & 1)
        try:
            verify(board, oracles.placement(board, mines))
        except VerificationError:
            continue
        yield mines


@pytest.mark.parametrize(("text", "solutions"), WORKED_EXAMPLES.items())
def test_worked_examples_have_their_published_solution_counts(text, solutions):
    board = oracles.board(text)
    assert len(list(accepted_placements(board))) == solutions
    assert solve(board).answer == ("consistent" if solutions else "inconsistent")


def test_checker_accepts_exactly_the_solutions():
    random = Random(1)
    for _ in range(150):
        board = oracles.random_board(random, max_covered=6)
        assert set(accepted_placements(board)) == set(oracles.brute_solutions(board))


@pytest.mark.parametrize(
    ("text", "total", "placement", "fault"),
    [
        ("F?", None, [[0, 0]], "flagged"),
        ("0?", None, [[1, 0]], "revealed"),
        ("??", 2, [[1, 0]], "has 1 mines"),
        ("??", None, [[0]], "shape"),
    ],
)
def test_checker_names_the_fault(text, total, placement, fault):
    with pytest.raises(VerificationError, match=fault):
        verify(oracles.board(text, total), placement)


def test_checkers_find_a_wrong_clue_in_any_band(monkeypatch):
    monkeypatch.setattr(arrays, "BAND_CELLS", 1)
    mines = np.random.default_rng(6).random((40, 4)) < 0.3
    board = Board(np.where(mines, Board.COVERED, neighbour_counts(mines)), int(mines.sum()))
    assert len(list(arrays.bands(board.rows, board.cols))) > 2
    for checker, values in ((verify, mines), (check_probability_sums, np.where(mines, 1.0, np.nan))):
        checker(board, values)
        for row, col in np.argwhere(~mines).tolist():
            cells = board.cells.copy()
            cells[row, col] = abs(cells[row, col] - 1)
            with pytest.raises(VerificationError, match=rf"cell \[{row}, {col}\] shows"):
                checker(Board(cells), values)


def test_extraction_gives_each_distinct_equation_once_across_bands(monkeypatch):
    monkeypatch.setattr(arrays, "BAND_CELLS", 1)
    random = np.random.default_rng(2)
    for cols in (1, 2, 3, 9) * 10:
        board = Board(random.choice([-2, -1, -1, -1, 1, 2, 3], (random.integers(1, 40), cols)))
        clues, cells = extract_clues(board), oracles.covered_cells(board)
        found = [
            (frozenset(cells[v] for v in members if v >= 0), need)
            for members, need in zip(clues.members.T.tolist(), clues.needs.tolist(), strict=True)
        ]
        wanted = {(frozenset(members), need if need >= 0 else 9) for members, need in oracles.equations(board)}
        assert sorted(filter(lambda e: e[0], found), key=hash) == sorted(filter(lambda e: e[0], wanted), key=hash)
        assert any(need and not members for members, need in found) == any(n and not m for m, n in wanted)


def test_circuits_evaluate_and_encode_like_the_oracle():
    random = Random(3)
    for _ in range(200):
        circuit = oracles.random_circuit(random, max_gates=4)
        for bits in oracles.assignments(circuit):
            assert circuit.evaluate(dict(zip(circuit.inputs, bits, strict=True))) == oracles.outputs(circuit, bits)
        system = network.encode_circuit(circuit, dict.fromkeys(circuit.outputs, True))
        table = np.arange(2**system.num_variables)[:, None] >> np.arange(system.num_variables) & 1 == 1
        solutions = [tuple(row[: len(circuit.inputs)]) for row in table if is_satisfied(system, row)]
        assert sorted(solutions) == oracles.models(circuit)


def literal_values(bits):
    """Return the value of each literal, given the values of the variables 1, 2, ..."""
    return [value for bit in (False, *bits) for value in (bit, not bit)]


def test_clauses_become_rows_that_hold_for_the_same_values():
    """Constants, repeats and opposite literals included."""
    random = Random(4)
    for _ in range(300):
        clauses = [random.choices(range(8), k=random.randint(0, 4)) for _ in range(random.randint(0, 3))]
        system = from_clauses(3, clauses)
        for bits in product((False, True), repeat=3):
            values = literal_values(bits)
            assert is_satisfied(system, np.array(bits)) == all(any(values[l] for l in clause) for clause in clauses)


def test_cubes_cover_exactly_their_table():
    random = Random(5)
    for count in (0, 1, 2, 3, 4, 5) * 20:
        table = random.getrandbits(2**count)
        cubes = logic.cubes(table, count)
        for assignment in range(2**count):
            values = literal_values([bool(assignment >> bit & 1) for bit in range(count)])
            assert any(all(values[l] for l in cube) for cube in cubes) == bool(table >> assignment & 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Board([[9]]),
        lambda: Board([[1], [1, 2]]),
        lambda: Board([[0.5]]),
        lambda: Board([[1]], mines=-1),
        lambda: Circuit(["a", "a"], [], {}),
        lambda: Circuit(["a"], [("nand", [0])], {}),
        lambda: Circuit(["a"], [("and", [1])], {}),
        lambda: Circuit(["a"], [], {"out": 1}),
        lambda: Circuit(["a"], [], {"out": 0}).evaluate({}),
    ],
)
def test_malformed_models_are_refused(make):
    with pytest.raises(InputError):
        make()


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys; from pipeline import Board, read_board, reduce, solve; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"dask", "distributed", "hydra", "pandas", "pyarrow", "pysat", "highspy", "ortools", "scipy"}
    assert all(getattr(pipeline, name).__name__ == name for name in pipeline.__all__)
