"""Counts, probabilities and inference agree with enumeration, and with the answers of other programs."""

import json
import math
from fractions import Fraction
from functools import cache
from random import Random

import numpy as np
import oracles
import pytest
from ganak import needs_ganak
from shared_sandbox import shared_sandbox  # noqa: F401

from pipeline import Board, LimitError, Meter, count, infer, read_board, read_circuit, reduce, verify
from pipeline.formats.boards import saved_games
from pipeline.formats.boards.files import board_source
from pipeline.generators import circuits, grids
from pipeline.model.game import Game
from pipeline.solving import count as count_module, infer as infer_module, polynomials
from pipeline.solving.count import Probabilities, count_solutions
from pipeline.solving.diagram import building
from pipeline.solving.infer import run_inference
from pipeline.solving.polynomials import TotalCounter

BY_GANAK = [pytest.param(name, marks=needs_ganak) for name in ("ganak", "ganak per variable")]


@pytest.fixture(params=["exhaustive", "presolved", "raw", *BY_GANAK])
def method(request, monkeypatch):
    """Force the counter onto one method, and return its name. For `raw`, the test turns presolve off."""
    if request.param != "exhaustive":
        monkeypatch.setattr(count_module, "_MAX_EXHAUSTIVE_VARIABLES", -1)
    if request.param.startswith("ganak"):
        monkeypatch.setattr(building, "_MAX_ROW_BITS", 0)
    if request.param == "ganak per variable":
        monkeypatch.setattr(count_module, "_MAX_ENUMERATED", 0)
    return request.param


def as_set(cells):
    return set(map(tuple, cells.tolist()))


@cache
def small_boards():
    """Return random boards, each with all its solutions."""
    random = Random(21)
    boards = [oracles.random_board(random) for _ in range(160)]
    return [(board, oracles.brute_solutions(board)) for board in boards]


@cache
def circuit_boards(layout):
    """Return random circuits with their number of models, both their boards, and the free board's solutions."""
    random, cases = Random(23), []
    for _ in range(8):
        circuit = oracles.random_circuit(random)
        asserted, free = (reduce(circuit, layout=layout, free=is_free) for is_free in (False, True))
        cases.append((circuit, len(oracles.models(circuit)), asserted, free, oracles.sat_solutions(free.board)))
    return cases


def check_against(board, solutions, result):
    """Check an inference against the list of all solutions."""
    covered = oracles.covered_cells(board)
    assert result.answer == ("consistent" if solutions else "inconsistent")
    shares = {
        cell: Fraction(sum(cell in mines for mines in solutions), len(solutions)) for cell in covered if solutions
    }
    assert as_set(result.safe) == {cell for cell, share in shares.items() if share == 0}
    assert as_set(result.mines) == {cell for cell, share in shares.items() if share == 1}
    if result.probabilities is not None:
        assert {cell: result.probabilities[cell] for cell in covered} == {
            c: float(share) for c, share in shares.items()
        }
        assert np.array_equal(np.isnan(result.probabilities), board.cells >= 0)
    for placement in result.certificate or ():
        verify(board, placement)
    for cell, share in shares.items() if result.certificate is not None else ():
        assert len({placement[cell] for placement in result.certificate}) == 1 + (0 < share < 1)


def test_counts_and_probabilities_match_enumeration(method):
    for board, solutions in small_boards()[: 40 if method.startswith("ganak") else None]:
        # The public functions would fork for every call of Ganak.
        assert count_solutions(board, method != "raw", Meter()) == len(solutions)
        result = run_inference(board, probabilities=True, certificate=False, presolve=method != "raw", meter=Meter())
        assert (result.probabilities is None) == (not solutions)
        check_against(board, solutions, result)


@pytest.mark.parametrize("presolve", [True, False])
def test_inference_and_its_certificate_match_enumeration(presolve):
    for number, (board, solutions) in enumerate(small_boards()):
        check_against(board, solutions, infer(board, certificate=number % 2, presolve=presolve))


@pytest.mark.parametrize("layout", ["paper", "compact"])
@pytest.mark.parametrize("method", ["exhaustive", "presolved"], indirect=True)
def test_a_circuits_board_counts_its_models_and_its_output_is_certain_only_if_constant(layout, method):
    for circuit, models, asserted, free, solutions in circuit_boards(layout):
        assert count(asserted.board) == models
        result = infer(free.board, probabilities=True, certificate=True)
        check_against(free.board, solutions, result)
        assert (free.output_cell in as_set(result.safe) | as_set(result.mines)) == (
            models in (0, 2 ** len(circuit.inputs))
        )


def test_all_methods_agree_on_game_positions(monkeypatch):
    monkeypatch.setattr(polynomials, "_SCHOOLBOOK_PRODUCTS", 0)
    for seed in range(6):
        board = grids.scattered(seed, rows=12, cols=40 if seed else 200, revealed=0.25).subject
        results = [infer(board, probabilities=True, presolve=presolve) for presolve in (True, False)]
        assert np.array_equal(results[0].probabilities, results[1].probabilities, equal_nan=True)
        assert count(board) == count(board, presolve=False)
        assert np.array_equal(infer(board).safe, results[0].safe)


def test_the_total_is_part_of_the_reasoning():
    assert (count(oracles.board("H1HH", 1)), count(oracles.board("H1HH"))) == (2, 4)
    assert infer(oracles.board("H1HH", 1)).safe.tolist() == [[0, 3]]
    assert not infer(oracles.board("H1HH")).inferable
    result = infer(oracles.board("HHH H1H HHH", 5), probabilities=True)
    assert (result.answer, result.inferable, result.probabilities) == ("inconsistent", False, None)


def test_an_uncertain_cell_is_never_rounded_to_certainty(monkeypatch):
    # Each clue needs one more mine beside it. Sharing the middle cell saves a mine, and here mines are very scarce.
    cells = np.full((40_000, 5), Board.COVERED)
    cells[0], cells[1] = oracles.board("?4?4?").cells[0], Board.FLAG
    probabilities = infer(Board(cells, 5 + 2), probabilities=True).probabilities
    assert probabilities[0, 0] == 1 / (1 + 5 * 39_998)
    assert TotalCounter([], 10**400, 1).spare_shares() == (5e-324, 1.0)
    probabilities = Probabilities(np.array([1.0, 1e-20]), np.array([1e-20, 1.0]))
    monkeypatch.setattr(infer_module, "cell_probabilities", lambda *_: probabilities)
    result = infer(oracles.board("?1?"), probabilities=True, presolve=False)
    assert not result.inferable and 0 < result.probabilities[0, 2] < result.probabilities[0, 0] < 1


def test_a_huge_count_prints_in_full(sweeplab):
    rows = ["H" * 300] * 300
    rows[5] = "HHHHH1" + "H" * 294
    digits = sweeplab.json("count", "-", stdin="\n".join(["300x300x18000", *rows]))["count"]
    expected = 8 * math.comb(89_991, 17_999)
    assert len(digits) == math.floor(math.log10(expected)) + 1 and int(digits[-4000:]) == expected % 10**4000


def test_a_board_past_the_limits_is_refused(monkeypatch):
    monkeypatch.setattr(building, "_MAX_ROW_BITS", 0)
    with pytest.raises(LimitError, match="too wide and too large"):
        count(reduce(circuits.kcnf(0, variables=20).subject).board, presolve=False)


def test_the_commands_print_counts_probabilities_and_certificates(sweeplab):
    text = "4x1x1\nH1HH\n"
    found = sweeplab.json("infer", "-", "--probabilities", "--certificate", "c.json", stdin=text)
    assert found == {
        "answer": "consistent",
        "inferable": True,
        "safe": [[0, 3]],
        "mines": [],
        "probabilities": [[0.5, None, 0.5, 0.0]],
    }
    assert sorted(json.loads((sweeplab.folder / "c.json").read_text())["placements"]) == [[[0, 0]], [[0, 2]]]
    assert " 50%   1 50%   ." in sweeplab("infer", "-", "--probabilities", stdin=text).out
    assert " ? 1 ? ." in sweeplab("infer", "-", stdin=text).out
    assert sweeplab("infer", "-", "--mines", 3, stdin=text).out.startswith("inconsistent")
    assert sweeplab("count", "-", "--ignore-total", stdin=text).out == "4\n"


def test_an_experiment_sweeps_every_task_and_checks_it_against_the_circuit(sweeplab):
    tasks = "task=[solve,count,infer,probabilities]", "presolve=[true,false]", "backend=[cadical,decomposition]"
    trials = sweeplab.run(
        "generator=[tree,perturbed]", "generators.tree.literals=4", "samples=2", *tasks
    ).results.trials
    assert len(trials) == 4 * 2 * 5 and set(trials["termination"]) == {"finished"}
    assert trials[trials["free"]]["verified"].sum() == 2 * 2 * 2
    sweeplab.plant("solving/count.py", "problem.free()", "problem.free()[1:]")
    wrong = sweeplab.run("generator=tree", "generators.tree={variables:20,literals:9}", "task=count", status=1)
    assert "from the source circuit" in wrong.out and wrong.failed == {"answers pass verification"}


KNOWN_COUNTS = {
    **{f"circuits/satlib/uf20-0{i}.cnf": n for i, n in enumerate([8, 29, 1, 3, 2], 1)},
    "circuits/satlib/uf50-01.cnf": 24,
    **{f"circuits/satlib/uuf50-0{name}.cnf": 0 for name in ("1.crlf", "1.stripped", "2.stripped", "3.stripped")},
    **{f"boards/hakank/minesweeper{name}.txt": 1 for name in (*range(10), "_config2")},
    "boards/hakank/minesweeper_config3.txt": 4,
    "boards/hakank/minesweeper_kaye_wire.txt": 2,
    "boards/hakank/minesweeper_kaye_splitter.txt": 131072,
}


def test_counts_match_those_known_for_the_corpus(corpus):
    for name, known in KNOWN_COUNTS.items():
        board = read_board(corpus / name) if name.startswith("boards") else reduce(read_circuit(corpus / name)).board
        assert count(board) == known, name


def test_expert_positions_match_jsminesweeper_and_ms_toollib(corpus):
    data = json.loads((corpus / "boards/expert100.json").read_text())
    known = zip(data["positions"], data["jsminesweeper_model_counts"], data["ms_toollib_probabilities"], strict=True)
    for number, (position, solutions, probabilities) in enumerate(known):
        covered = np.array(position) == 10
        board = Board(np.where(covered, Board.COVERED, position), 99)
        assert count(board) == int(solutions)
        result = infer(board, probabilities=True, certificate=number % 4 == 0)
        assert np.abs(result.probabilities - probabilities)[covered].max() < 1e-9


def test_tathams_games_are_cleared_without_a_guess(corpus):
    source = board_source(corpus / "boards/tatham/game_ids.txt")
    for number in range(1, 16):
        layout = saved_games.read_tatham(source, number)
        game, clicks = Game(layout.mines), [layout.click]
        while clicks:
            for cell in clicks:
                game.open(*cell)
            clicks = infer(game.position()).safe.tolist()
        assert np.array_equal(game.shown, ~layout.mines), number
