"""The self-test of the checkers: cases with known verdicts, which every run tries.

A checker that accepts everything looks sound for as long as it sees only right answers. So here each checker also gets
wrong answers, one for each rule that it must enforce.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pipeline.core.arrays import BAND_CELLS, Bools
from pipeline.core.errors import VerificationError
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.circuit import Circuit
from pipeline.model.play import Action, Deal, Outcome, Record
from pipeline.model.tiling import HyperbolicBoard
from pipeline.verification.methods import Goal, count_by_simulation, enumerate_placements
from pipeline.verification.placements import verify
from pipeline.verification.proofs import Claim, ClaimClauses, check_with_dratify
from pipeline.verification.reductions import Dimensions, compute_dimensions

_Case = tuple[str, Callable[[], object], object]  # a name, a computation, and its expected result


def run_self_test(with_referee: bool = False) -> dict[str, str | None]:
    """Return for each case what went wrong, or None if it passed."""
    faults: dict[str, str | None] = {}
    referee_cases = _referee_cases() if with_referee else ()
    for name, compute, expected in (*_placement_cases(), *_proof_cases(), *_reference_cases(), *referee_cases):
        try:
            faults[name] = None if (found := compute()) == expected else f"it gave {found}, not {expected}"
        except Exception as error:
            faults[name] = f"it crashed with {type(error).__name__}: {error}"
    return faults


def _placement_verdict(board: Board, *mines: tuple[int, int]) -> str:
    placement: Bools = np.zeros(board.cells.shape, bool)
    for place in mines:
        placement[place] = True
    try:
        verify(board, placement)
    except VerificationError:
        return "rejected"
    return "accepted"


def _placement_cases() -> Iterator[_Case]:
    def case(name: str, expected: str, board: Board, *mines: tuple[int, int]) -> _Case:
        return f"the checker, on {name}", partial(_placement_verdict, board, *mines), expected

    ring = Board([[COVERED, COVERED, COVERED], [COVERED, 1, COVERED], [COVERED, COVERED, COVERED]])
    for row, col in np.argwhere(ring.cells == COVERED).tolist():
        yield case(f"a 1 with its mine at [{row}, {col}]", "accepted", ring, (row, col))
    yield case("a clue with too few mines", "rejected", ring)
    yield case("a clue with too many mines", "rejected", ring, (0, 0), (2, 2))
    yield case("a 0 beside a mine", "rejected", Board([[0, COVERED]]), (0, 1))
    yield case("a mine under a clue", "rejected", ring, (0, 0), (1, 1))
    yield case("a flag with no mine", "rejected", Board([[FLAG, COVERED]]))
    yield case("too few mines for the total", "rejected", ring.with_mines(2), (0, 0))
    yield case("too many mines for the total", "rejected", ring.with_mines(0), (0, 0))
    disc = HyperbolicBoard(7, 3, [1] + [COVERED] * 8)
    yield case("a hyperbolic clue that is met", "accepted", disc, (0, 7))
    yield case("a hyperbolic clue that is not", "rejected", disc, (0, 8))
    width = 512
    tall = np.full((2 * BAND_CELLS // width + 1, width), COVERED, np.int8)  # the checker works a band at a time
    tall[-1, -1] = 1
    yield case("the last clue of a large board", "rejected", Board(tall))


def _proof_verdict(board: Board, claim: Claim, proof: str) -> str:
    try:
        formula = ClaimClauses.of(board, claim)
        check_with_dratify(formula.variables, formula.blocks, proof)
    except VerificationError:
        return "rejected"
    return "accepted"


def _proof_cases() -> Iterator[_Case]:
    def case(name: str, expected: str, board: Board, claim: Claim, proof: str) -> _Case:
        return f"the proof checker, on {name}", partial(_proof_verdict, board, claim, proof), expected

    pair, proof = Board([[COVERED, 1, COVERED]]), "1 0\n0\n"
    counted = Claim(counted=np.array([1, 2]))
    yield case("clues that conflict", "accepted", Board([[COVERED, 1], [COVERED, 2]]), Claim(), proof)
    yield case("a board with a placement", "rejected", pair, Claim(), proof)
    yield case("a total that is wrong", "accepted", pair.with_mines(2), counted, proof)
    yield case("a total that is right", "rejected", pair.with_mines(1), counted, proof)
    yield case("a cell that is not certain", "rejected", pair, Claim(certain=np.array([1])), proof)
    # Each of these deletes the clauses that force a literal, and then adds the opposite literal as a RAT lemma.
    strip, denial = Board([[0, COVERED, 1, COVERED]]), "d 1 2 0\n-2 0\n0\n"
    yield case("a RAT lemma that denies a placement", "rejected", strip, Claim(), denial)
    yield case("a RAT lemma that makes a cell certain", "rejected", pair, Claim(certain=np.array([1])), denial)
    yield case("a RAT lemma that denies a total", "rejected", strip.with_mines(1), counted, "d 5 2 -3 0\n" + denial)


def _reference_cases() -> Iterator[_Case]:
    strip = Board([[COVERED, 1, COVERED, 2, FLAG, COVERED]])
    yield "enumeration, without a total", partial(enumerate_placements, strip), (2, [0, 2, 1])
    yield "enumeration, with a total", partial(enumerate_placements, strip.with_mines(3)), (1, [0, 1, 1])
    yield "enumeration, with no solution", partial(enumerate_placements, Board([[1, COVERED, 0]])), (0, [0])
    # (a AND b) OR NOT a
    circuit = Circuit(["a", "b"], [("and", (0, 1)), ("not", (0,)), ("or", (2, 3))], {"out": 4})
    yield "simulation, of a true output", partial(count_by_simulation, Goal(circuit, {"out": True})), 3
    yield "simulation, of a false output", partial(count_by_simulation, Goal(circuit, {"out": False})), 1
    yield "n, l and h", partial(compute_dimensions, Goal(circuit, {"out": True})), Dimensions(n=2, l=3, h=2)


def _referee_verdict(layout: str, moves: list[tuple[int, Action]], outcome: Outcome) -> str:
    """Referee a game on one row, with `*` for a mine. It starts at column 1, and each move is a turn of its own."""
    from pipeline.verification.referee import check_reasoning, check_records

    mines = np.array([[[symbol == "*" for symbol in layout]]])
    turns, actions = np.zeros(mines.shape, np.int32), np.zeros(mines.shape, np.uint8)
    for turn, (col, action) in enumerate([(1, Action.GIVEN), *moves], 1):
        turns[0, 0, col], actions[0, 0, col] = turn - (action == Action.SPREAD), action
    deal = Deal(0, mines, actions[0] * (actions[0] == Action.GIVEN), np.ones(1, int))
    record = Record(turns, actions, np.array([outcome]), np.zeros(1, int))
    try:
        check_records(deal, record)
        return "accepted" if check_reasoning(deal, record, 0, is_complete=True) else "undecided"
    except VerificationError:
        return "rejected"


def _referee_cases() -> Iterator[_Case]:
    def case(name: str, expected: str, layout: str, outcome: Outcome, *moves: tuple[int, Action]) -> _Case:
        return f"the referee, on {name}", partial(_referee_verdict, layout, list(moves), outcome), expected

    won, lost, stopped = Outcome.WON, Outcome.LOST, Outcome.STOPPED
    yield case("a lucky guess", "accepted", "*..", won, (2, Action.GUESSED))
    yield case("a claim that needs the total", "accepted", "*...", won, (3, Action.OPENED), (2, Action.SPREAD))
    yield case("a lucky claim that a cell is safe", "rejected", "*..", won, (2, Action.OPENED))
    yield case("a lucky claim of a mine", "rejected", "*..", stopped, (0, Action.FLAGGED))
    yield case("a claim that opens a mine", "rejected", "*..", lost, (0, Action.OPENED))
    yield case("a missed safe cell", "rejected", "*...", stopped)
    yield case("a win with a covered cell", "rejected", "*..", won)
    yield case("a win on a mine", "rejected", "*..", won, (0, Action.GUESSED))
    yield case("a move after a loss", "rejected", "*..", lost, (0, Action.GUESSED), (2, Action.GUESSED))
    yield case("a cell that opens by itself", "rejected", "*..", won, (2, Action.SPREAD))
