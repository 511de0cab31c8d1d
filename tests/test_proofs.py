"""Proofs refute the direct encoding of the clues, and both dratify and the tests' own strict checker accept them."""

from collections import Counter
from itertools import product
from random import Random

import numpy as np
import oracles
import proof_oracle
import pytest
from pysat.solvers import Solver

from pipeline import Board, HyperbolicBoard, LimitError, VerificationError, check, infer, read_circuit, reduce, solve
from pipeline.generators import circuits, grids
from pipeline.reduction.layouts import LAYOUTS
from pipeline.solving import interrupts
from pipeline.solving.presolve import rules
from pipeline.solving.proofs import drat, lemmas, writer
from pipeline.verification import proofs
from pipeline.workflows import boards


@pytest.fixture(autouse=True)
def without_forks(monkeypatch):
    monkeypatch.setattr(interrupts, "_MAX_QUICK_VARIABLES", 10**6)
    monkeypatch.setattr(writer, "MAX_QUICK_CELLS", 10**6)
    monkeypatch.setattr(boards, "MAX_QUICK_CELLS", 10**6)


def cells(array):
    return set(map(tuple, array.tolist()))


def prove_and_check(board, folder, strictly=True, **options):
    """Prove the board's certain cells, or its inconsistency, and return what `check` says of that proof."""
    result = infer(board, proof=folder, **options)
    shown = check(board, folder)
    assert shown.answer == (None if result.answer == "consistent" else "inconsistent")
    assert (cells(shown.safe), cells(shown.mines)) == (cells(result.safe), cells(result.mines))
    assert not strictly or proof_oracle.is_refutation(folder)
    return shown


def perturbed_disc(seed, p, q, tiles):
    board, random = grids.hyperbolic(seed, p=p, q=q, tiles=tiles).subject, Random(seed)
    tile = random.choice(np.flatnonzero(board.cells >= 0).tolist())
    board.cells[0, tile] = abs(board.cells[0, tile] + random.choice([-1, 0, 1]))
    return board


def test_the_clauses_are_the_direct_encoding_with_cells_in_row_order():
    random = Random(1)
    discs = [perturbed_disc(seed, p, q, 30) for seed in range(5) for p, q in ((7, 3), (5, 4), (4, 6))]
    flagged = HyperbolicBoard(7, 3, [1, Board.FLAG, Board.FLAG, Board.COVERED])
    for board in [*discs, flagged, *(oracles.random_board(random, max_covered=20) for _ in range(300))]:
        derived = {frozenset(clause) for block in proofs.clue_clauses(board) for clause in block.tolist()}
        assert derived == proof_oracle.direct_clauses(board)


@pytest.mark.parametrize("size", range(7))
def test_the_counter_allows_just_the_assignments_with_the_total(size):
    order = np.random.default_rng(size).permutation(size) + 1
    for mines in range(-1, size + 2):
        with Solver(name="minisat22") as solver:
            solver.append_formula(clause for block in proofs.total_clauses(order, mines) for clause in block.tolist())
            for signs in product((1, -1), repeat=size):
                assignment = [sign * variable for variable, sign in enumerate(signs, 1)]
                assert solver.solve(assignment) == (signs.count(1) == mines)


def test_proofs_on_small_boards_match_brute_force_and_use_the_total_only_if_needed(tmp_path):
    random, kinds = Random(2), Counter()
    for number in range(150):
        board = oracles.random_board(random, max_covered=10)
        covered = set(oracles.covered_cells(board))

        def truth(position, covered=covered):
            solutions = oracles.brute_solutions(position)
            return (covered.difference(*solutions), covered.intersection(*solutions)) if solutions else None

        shown = prove_and_check(board, tmp_path, presolve=number % 5 > 0)
        assert truth(board) == (None if shown.answer else (cells(shown.safe), cells(shown.mines)))
        assert shown.uses_total == (truth(board) != truth(board.with_mines(None)))
        if shown.answer and not shown.uses_total:
            assert set(proof_oracle.read_cnf(tmp_path)) == proof_oracle.direct_clauses(board)
        kinds[shown.answer, shown.uses_total] += 1
    assert len(kinds) == 4 and min(kinds.values()) >= 3


# Settings that send small boards down the code paths of large or unusual ones.
PATHS = {
    "lightly": [(writer, "is_regular", lambda _: False)],
    "fully": [],
    "gathered after every step": [(lemmas, "_LONG_WIRE", 0)],
    "never gathered": [(lemmas, "_LONG_WIRE", 10**9)],
    "touched rows only": [(rules, "_ROWS_PER_FACT", 0)],
    "one literal at a time": [(rules, "_MAX_FORCING_ROUNDS", 0)],
    "lemma budget exceeded": [(writer, "_BASE_LEMMAS", 3), (writer, "_EQUATIONS_PER_LEMMA", 10**9)],
    "small pieces": [
        (drat, "_VARIABLES_PER_BATCH", 3),
        (drat, "_PIECE_BYTES", 8),
        (drat, "_CONFLICTS_PER_CALL", 1),
    ],
}


@pytest.mark.parametrize("path", PATHS)
def test_every_code_path_gives_valid_proofs(path, monkeypatch, tmp_path):
    for setting in [(writer, "is_regular", lambda _: True), *PATHS[path]]:
        monkeypatch.setattr(*setting)
    random, answers = Random(path), set()
    for layout in LAYOUTS.ours:
        seed = random.getrandbits(32)
        boards = [
            grids.perturbed(seed, rows=7, cols=8, revealed=random.choice([0.3, 0.5])).subject,
            perturbed_disc(seed, *random.choice([(7, 3), (5, 4)]), tiles=30),
            reduce(oracles.random_circuit(random, max_gates=4), layout=layout).board,
        ]
        answers |= {prove_and_check(board, tmp_path).answer for board in boards}
    assert answers == {None, "inconsistent"}
    hard = reduce(circuits.kcnf(random.getrandbits(32), variables=8, ratio=9).subject, layout="compact").board
    assert prove_and_check(hard, tmp_path, strictly=False).answer == "inconsistent"


@pytest.mark.parametrize("layout", LAYOUTS.ours)
def test_circuits_with_long_wires_get_proofs(layout, tmp_path):
    for miter in (circuits.parity(0, bits=4), circuits.adder(0, bits=2), circuits.pigeonhole(0, holes=3)):
        board = reduce(miter.subject, layout=layout).board
        assert solve(board, proof=tmp_path).answer == check(board, tmp_path).answer == "inconsistent"
    board = reduce(circuits.kcnf(3, variables=8, ratio=4, planted=True).subject, layout=layout).board
    shown = prove_and_check(board, tmp_path, strictly=False)
    assert 0 < len(shown.safe) + len(shown.mines) < board.num_unrevealed


def test_with_presolve_the_proof_is_far_shorter_than_the_clauses(tmp_path):
    board = reduce(circuits.kcnf(0, variables=12, ratio=8).subject).board
    written = writer.write_refutation(board, tmp_path)
    assert proofs.check_proof(board, tmp_path).inconsistent
    assert (written.cnf_bytes, written.proof_bytes) == tuple(
        (tmp_path / name).stat().st_size for name in ("board.cnf", "proof.drat")
    )
    assert written.lemmas == sum(line[0] != "d" for line in (tmp_path / "proof.drat").read_text().splitlines())
    assert written.proof_bytes < written.cnf_bytes / 2


def test_the_lowest_possible_total_and_impossible_totals_get_proofs(tmp_path):
    board = grids.played(1, rows=16, cols=16).subject
    least = next(total for total in range(board.mines + 1) if solve(board.with_mines(total)).answer == "consistent")
    for total, answer in ((least - 1, "inconsistent"), (least, None), (10**30, "inconsistent")):
        shown = prove_and_check(board.with_mines(total), tmp_path, strictly=False)
        assert (shown.answer, shown.uses_total) == (answer, True)


def test_a_hyperbolic_board_with_twenty_neighbours_gets_a_proof(tmp_path):
    answers = {prove_and_check(perturbed_disc(seed, 5, 6, 40), tmp_path, strictly=False).answer for seed in range(6)}
    assert answers == {None, "inconsistent"}


def test_the_unsatisfiable_formulas_of_the_corpus_get_proofs(corpus, tmp_path):
    names = "aim-100-1_6-no-1.cnf", "dubois20.cnf", "hole6.cnf"
    for path in [corpus / "circuits/satlib/uuf50-01.stripped.cnf", *(corpus / "harder/dimacs" / one for one in names)]:
        board = reduce(read_circuit(path), layout="compact").board
        assert solve(board, proof=tmp_path).answer == check(board, tmp_path).answer == "inconsistent"


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ((writer, "_MAX_COUNTER_VARIABLES", 10), "the proof needs the mine total, and counting"),
        ((writer, "_MAX_COUNTER_PROPAGATIONS", 10), "set a timeout"),
        ((proofs, "MAX_CLAUSES", 10), "more than 10 clauses"),
    ],
)
def test_a_proof_out_of_reach_says_why_and_leaves_no_file(setting, reason, monkeypatch, tmp_path):
    monkeypatch.setattr(*setting)
    with pytest.raises(LimitError, match=f"inconsistent, but no proof could be written: .*{reason}"):
        solve(grids.played(1, rows=9, cols=9).subject.with_mines(3), proof=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_search_that_fills_the_disk_is_stopped(monkeypatch, tmp_path):
    monkeypatch.setattr(drat, "MAX_SPOOLED_BYTES", 1000)
    with pytest.raises(LimitError, match="past the limit of 1,000 bytes"):
        writer.write_refutation(reduce(circuits.pigeonhole(0, holes=10).subject, layout="compact").board, tmp_path)


@pytest.mark.parametrize("mines", [None, 1])
def test_a_wrong_answer_gets_no_proof(mines, tmp_path):
    board = oracles.board("?1?", mines)
    with pytest.raises(VerificationError, match="finds a placement"):
        writer.write_refutation(board, tmp_path)
    with pytest.raises(VerificationError, match="the search for a proof finds"):
        writer.write_refutation(board, tmp_path, certain=np.array([1]))
    assert not list(tmp_path.iterdir())
