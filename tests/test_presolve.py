"""Presolve keeps exactly the solutions of a board, checked against brute force and a SAT solver."""

import hashlib
from itertools import product
from random import Random

import numpy as np
import oracles
import pytest

from pipeline import Board, Circuit, count, read_board, read_circuit, reduce, solve
from pipeline.core import arrays
from pipeline.generators import circuits, grids
from pipeline.model import constraints
from pipeline.model.constraints import Clues, extract_clues, is_satisfied
from pipeline.reduction.layouts import LAYOUTS
from pipeline.solving import interrupts, union_find
from pipeline.solving.presolve import clusters, engine, patterns, rows, rules
from pipeline.solving.presolve.engine import Engine, is_regular, presolve
from pipeline.solving.presolve.trail import define_cells


@pytest.fixture(autouse=True)
def without_forks(monkeypatch):
    monkeypatch.setattr(interrupts, "_MAX_QUICK_VARIABLES", 10**6)


def expansions(clues, lightly=False):
    """Return every solution of the presolved problem, expanded to the numbers of the cells that hold mines."""
    result = presolve(clues, lightly=lightly)
    if result is None:
        return []
    system, total = result.problem.system, result.problem.total
    every = (np.array(bits, bool) for bits in product((0, 1), repeat=system.num_variables))
    kept = (v for v in every if is_satisfied(system, v) and (total is None or total.weights @ v == total.target))
    return sorted(tuple(np.flatnonzero(result.expand(values)).tolist()) for values in kept)


def as_numbers(board, solutions):
    number = {cell: index for index, cell in enumerate(oracles.covered_cells(board))}
    return sorted(tuple(sorted(number[cell] for cell in mines)) for mines in solutions)


def test_presolve_keeps_exactly_the_solutions_of_small_boards():
    random = Random(18)
    for _ in range(250):
        board = oracles.random_board(random, max_covered=10)
        assert expansions(extract_clues(board)) == as_numbers(board, oracles.brute_solutions(board))


def dense_equations(seed, count, variables):
    """Yield clues with their solutions. They overlap far more than on a grid, so every rule meets weights and signs."""
    random = np.random.default_rng(seed)
    table = np.array(list(product((0, 1), repeat=variables)))
    for _ in range(count):
        hidden = table[random.integers(len(table))]
        rows = [
            random.permutation(variables)[: random.choice([2, 2, 3, 3, 4, 5])]
            for _ in range(random.integers(3, variables - 1))
        ]
        needs = np.array([hidden[row].sum() + (random.random() < 0.03) for row in rows], np.int8)
        total = int(hidden.sum()) if random.random() < 0.7 else None
        fits = np.all([table[:, row].sum(axis=1) == need for row, need in zip(rows, needs, strict=True)], axis=0)
        wanted = table[fits if total is None else fits & (table.sum(axis=1) == total)]
        members = np.array([[*row, *[-1] * (5 - len(row))] for row in rows], np.int32).T.copy()
        solutions = sorted(tuple(np.flatnonzero(row).tolist()) for row in wanted)
        yield Clues(np.arange(variables), members, needs, total), solutions


def test_presolve_keeps_exactly_the_solutions_of_dense_equations():
    for clues, solutions in dense_equations(19, count=250, variables=11):
        assert expansions(clues) == solutions


# Settings that send small systems down the code paths of large or unusual ones.
PATHS = {
    "lightly": [],
    "touched rows only": [(rules, "_ROWS_PER_FACT", 0)],
    "one literal at a time": [(rules, "_MAX_FORCING_ROUNDS", 0)],
    "rounds cut short": [(rules, "_MAX_ROUNDS", 1)],
    "sorting network": [(rows, "_NETWORK_ROWS_PER_PLACE", 0)],
    "batches of one length": [(clusters, "_FEW_CLUSTERS", 0), (clusters, "_BATCH_CLUSTERS", 2)],
    "long keys": [(patterns, "_MAX_INT32_LITERAL", 0), (constraints, "_MAX_INT32_CELLS", 0)],
    "heavy cells": [(patterns, "_SHARED", 2)],
    "hashes that collide": [(patterns, "hash_matrix_rows", lambda matrix: np.zeros(len(matrix), np.int64))],
}


@pytest.mark.parametrize("path", PATHS)
def test_every_code_path_keeps_exactly_the_solutions(path, monkeypatch):
    for setting in PATHS[path]:
        monkeypatch.setattr(*setting)
    random, lightly = Random(path), path == "lightly"
    for clues, solutions in dense_equations(random.getrandbits(32), count=15, variables=9):
        assert expansions(clues, lightly) == solutions
        board = oracles.random_board(random, max_covered=8)
        assert expansions(extract_clues(board), lightly) == as_numbers(board, oracles.brute_solutions(board))
    board = reduce(circuits.kcnf(random.getrandbits(32), variables=4, ratio=1).subject, layout="compact").board
    assert lightly or expansions(extract_clues(board)) == as_numbers(board, oracles.sat_solutions(board))


@pytest.mark.parametrize("min_copies", [1, 2])
def test_presolve_keeps_exactly_the_solutions_once_no_more_patterns_may_be_analysed(min_copies, monkeypatch):
    monkeypatch.setattr(engine, "_BASE_PATTERNS", 1)
    monkeypatch.setattr(patterns, "_MIN_COPIES", min_copies)
    for clues, solutions in dense_equations(24, count=15, variables=9):
        assert expansions(clues) == solutions


def test_a_light_presolve_leaves_no_forced_or_opposite_cells():
    board = grids.scattered(0, rows=60, cols=60, revealed=0.45).subject
    light = Engine(extract_clues(board), lightly=True)
    light.run()
    assert len(light.rows) and not rows.find_facts(light.rows)


@pytest.mark.parametrize("few", [1, 8, 10**6])
def test_merging_finds_the_lowest_equal_literal(few, monkeypatch):
    monkeypatch.setattr(union_find, "_FEW", few)
    monkeypatch.setattr(arrays, "_CHUNK", 16)
    random = np.random.default_rng(few)
    for _ in range(40):
        values = np.append(0, random.integers(2, size=59))
        left, right = random.integers(60, size=(2, random.integers(70)))
        lowest = list(range(60))
        for pair in zip(left, right, strict=True):
            low, high = sorted(lowest[variable] for variable in pair)
            lowest = [low if root == high else root for root in lowest]
        left, right = 2 * left + values[left], 2 * right + values[right]
        assert (union_find.merge_classes(60, left, right) == 2 * np.array(lowest) + (values ^ values[lowest])).all()
        with pytest.raises(union_find.Contradiction):
            union_find.merge_classes(
                60, np.append(left, 2 * 59 + values[59]), np.append(right, 2 * lowest[59] + 1 - values[lowest[59]])
            )


@pytest.mark.parametrize("width", [1, 2, 3, 5, 8, 11, 16, 23, 40])
def test_the_sorting_network_puts_literals_in_descending_order(width):
    literals = 2 * np.random.default_rng(width).integers(1, 50, (width, 1000), np.int32)
    ones = np.ones(1000, np.int8)
    assert (rows.normalise(literals.copy(), ones, ones).literals == np.sort(literals, axis=0)[::-1]).all()


@pytest.mark.parametrize("layout", ["paper", "compact", "routed"])
def test_presolve_keeps_exactly_the_solutions_of_reduced_boards(layout):
    random = Random(20)
    for _ in range(25):
        board = reduce(oracles.random_circuit(random), layout=layout, free=random.random() < 0.3).board
        assert expansions(extract_clues(board)) == as_numbers(board, oracles.sat_solutions(board))
        assert solve(board).answer == solve(board, presolve=False).answer
        assert solve(board.with_mines(board.mines + 1)).answer == "inconsistent"


@pytest.mark.parametrize("layout", ["paper", "compact"])
def test_gates_give_every_cell_its_value_in_every_solution(layout):
    random, gates_seen = Random(21), 0
    for _ in range(15):
        board = reduce(oracles.random_circuit(random), layout=layout, free=True).board
        presolved = presolve(extract_clues(board))
        problem, literals, gates = define_cells(presolved)
        gates_seen += len(gates)
        found = []
        for bits in product((False, True), repeat=presolved.problem.system.num_variables):
            values = [value for bit in (False, *bits) for value in (bit, not bit)]  # of each literal
            for cubes in gates:
                output = any(all(values[literal] for literal in cube) for cube in cubes)
                values += [output, not output]
            if is_satisfied(problem.system, np.array(values[2::2], bool)):
                found.append(tuple(np.flatnonzero(np.array(values)[literals]).tolist()))
        assert sorted(found) == as_numbers(board, oracles.sat_solutions(board))
    assert gates_seen


def test_numbering_clusters_by_role_keeps_exactly_the_solutions(monkeypatch):
    monkeypatch.setattr(patterns, "_FEW_SHAPES", 0)
    random = Random(23)
    for _ in range(60):
        board = oracles.random_board(random)
        assert expansions(extract_clues(board)) == as_numbers(board, oracles.brute_solutions(board))
    for layout in ("compact", "routed") * 4:
        circuit = circuits.dag(random.getrandbits(32), variables=5, gates=12).subject
        board = reduce(circuit, layout=layout, free=True).board
        assert expansions(extract_clues(board)) == as_numbers(board, oracles.sat_solutions(board))


def test_tiles_that_are_turned_and_mirrored_are_few_patterns(monkeypatch):
    board = reduce(circuits.factoring(0, number=4087).subject, layout="routed").board

    def patterns_analysed():
        patterns.analyse.cache_clear()
        presolve(extract_clues(board))
        return patterns.analyse.cache_info().misses

    by_role = patterns_analysed()
    monkeypatch.setattr(patterns, "_FEW_SHAPES", 10**9)
    assert 2 * by_role < patterns_analysed()


def test_presolve_keeps_every_solution_of_gates_that_have_several():
    random = Random(22)
    for _ in range(20):
        board = reduce(oracles.random_circuit(random, max_gates=2), layout="kaye", free=True).board
        assert count(board) == len(oracles.sat_solutions(board))


def test_presolve_agrees_with_the_raw_backend_on_larger_grids():
    boards = [grids.perturbed(seed, rows=12, cols=12, revealed=0.35, total=seed % 2 == 0).subject for seed in range(30)]
    answers = [solve(board).answer for board in boards]
    assert answers == [solve(board, presolve=False).answer for board in boards]
    assert len(set(answers)) == 2


@pytest.mark.parametrize("layout", ["paper", "compact"])
@pytest.mark.parametrize("turn", [np.asarray, np.transpose, np.fliplr, np.rot90, lambda cells: np.rot90(cells, 2)])
def test_a_formulas_board_shrinks_to_the_formula_however_it_is_turned(layout, turn):
    board = reduce(circuits.kcnf(1, variables=20).subject, layout=layout).board
    problem = presolve(extract_clues(Board(turn(board.cells), board.mines))).problem
    assert problem.system.num_variables <= 20 and len(problem.system) <= 85
    assert problem.total is None


def test_a_long_chain_of_forced_cells_takes_few_passes():
    # In a row of ones under covered cells, each cell is forced only by the two before it.
    cells = np.ones((2, 30_001), np.int8)
    cells[0], cells[0, 0], cells[1, 0] = Board.COVERED, Board.FLAG, 1
    result = presolve(extract_clues(Board(cells)))
    assert result.problem.system.num_variables == 0 and len(result.trail) < 10


def test_many_long_chains_side_by_side_are_followed_to_their_ends():
    # In each chain the first two cells are safe, and any three in a row hold one mine.
    cells = np.arange(100 * 900, dtype=np.int32).reshape(100, 900)
    triples = np.stack([cells[:, :-2], cells[:, 1:-1], cells[:, 2:]]).reshape(3, -1)
    starts = np.stack([cells[:, 0], cells[:, 1], np.full(100, -1, np.int32)])
    needs = np.repeat(np.int8([0, 1]), [100, triples.shape[1]])
    result = presolve(Clues(cells.ravel(), np.hstack([starts, triples]), needs, None), lightly=True)
    assert len(result.trail) == 1 and (result.expand(np.empty(0, bool)) == (cells.ravel() % 3 == 2)).all()


def test_components_are_solved_separately():
    board = oracles.board(" ".join(["???F" * 12, "?3?F" + "?3?F" * 11, "???F" * 12]))
    assert solve(board, backend="brute").answer == "consistent"


def test_working_in_chunks_changes_nothing(monkeypatch):
    board = reduce(circuits.kcnf(2, variables=4, ratio=2).subject).board
    whole = expansions(extract_clues(board))
    monkeypatch.setattr(arrays, "_CHUNK", 37)
    assert whole and expansions(extract_clues(board)) == whole


def test_an_unused_input_survives_presolve():
    assert len(expansions(extract_clues(reduce(Circuit("ab", [], {"out": 0})).board))) == 2


def test_the_google_ctf_board_gives_its_known_hash(corpus):
    placement = solve(read_board(corpus / "boards/gctf2023/gameboard.txt.xz")).placement
    known = "d8675fca837faa20bc0f3a7ad10e9d2682fa0c35c40872938f1d45e5ed97ab27"
    assert hashlib.sha256(placement[23].tobytes()).hexdigest() == known


def test_satlib_boards_are_unsatisfiable_on_every_kind_of_backend(corpus):
    board = reduce(read_circuit(corpus / "circuits/satlib/uuf50-02.stripped.cnf")).board
    assert {solve(board, backend=backend).answer for backend in ("cadical", "highs", "cpsat")} == {"inconsistent"}


@pytest.mark.parametrize("layout", LAYOUTS.ours)
def test_the_boards_of_circuits_are_regular(layout):
    made = [circuits.kcnf(0, variables=5), circuits.kcnf(0, variables=12), circuits.dag(0), circuits.parity(0)]
    assert all(is_regular(extract_clues(reduce(instance.subject, layout=layout).board)) for instance in made)


def test_the_boards_of_other_compilers_are_regular(corpus):
    paths = [*corpus.glob("boards/mine/pyrtlsweeper_*.mine"), corpus / "boards/gctf2023/gameboard.txt.xz"]
    assert all(is_regular(extract_clues(read_board(path))) for path in paths)


@pytest.mark.parametrize("generator", [grids.scattered, grids.played, grids.perturbed, grids.hyperbolic])
def test_random_positions_are_not_regular(generator):
    size = {"tiles": 400} if generator is grids.hyperbolic else {"rows": 30, "cols": 30}
    for density, revealed in product((0.02, 0.2, 0.5), (0.1, 0.5, 0.9)):
        assert not is_regular(extract_clues(generator(0, density=density, revealed=revealed, **size).subject))


def test_a_lattice_of_clues_and_a_board_without_any_are_not_regular():
    cells = np.full((21, 21), Board.COVERED)
    assert not is_regular(extract_clues(Board(cells)))
    cells[1::2, 1::2] = 2
    assert not is_regular(extract_clues(Board(cells)))
