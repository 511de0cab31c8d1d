"""Cases whose verdicts are known, which every run puts to the judges.

A judge that passes everything looks just like a sound one for as long as it is shown only right answers. So here
each is shown wrong ones too, one for each rule that it must enforce.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pipeline.core.arrays import BAND_CELLS, Bools
from pipeline.core.errors import VerificationError
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.circuit import Circuit
from pipeline.model.tiling import HyperbolicBoard
from pipeline.verification.methods import Goal, count_by_simulation, enumerate_placements
from pipeline.verification.placements import verify
from pipeline.verification.proofs import Claim, ClaimClauses, check_with_dratify
from pipeline.verification.reductions import Dimensions, compute_dimensions

_Control = tuple[str, Callable[[], object], object]  # a name, a question, and its right answer


def run_self_test() -> dict[str, str | None]:
    """For each control, what went wrong or None."""
    faults: dict[str, str | None] = {}
    for name, question, right in (*_checker_controls(), *_proof_controls(), *_reference_controls()):
        try:
            faults[name] = None if (found := question()) == right else f"it gave {found}, not {right}"
        except Exception as error:
            faults[name] = f"it crashed with {type(error).__name__}: {error}"
    return faults


def _verdict(board: Board, *mines: tuple[int, int]) -> str:
    placement: Bools = np.zeros(board.cells.shape, bool)
    for place in mines:
        placement[place] = True
    try:
        verify(board, placement)
    except VerificationError:
        return "rejected"
    return "accepted"


def _checker_controls() -> Iterator[_Control]:
    def control(name: str, right: str, board: Board, *mines: tuple[int, int]) -> _Control:
        return f"the checker, on {name}", partial(_verdict, board, *mines), right

    ring = Board([[COVERED, COVERED, COVERED], [COVERED, 1, COVERED], [COVERED, COVERED, COVERED]])
    for row, col in np.argwhere(ring.cells == COVERED).tolist():
        yield control(f"a 1 with its mine at [{row}, {col}]", "accepted", ring, (row, col))
    yield control("a clue with too few mines", "rejected", ring)
    yield control("a clue with too many mines", "rejected", ring, (0, 0), (2, 2))
    yield control("a 0 beside a mine", "rejected", Board([[0, COVERED]]), (0, 1))
    yield control("a mine under a clue", "rejected", ring, (0, 0), (1, 1))
    yield control("a flag with no mine", "rejected", Board([[FLAG, COVERED]]))
    yield control("too few mines for the total", "rejected", ring.with_mines(2), (0, 0))
    yield control("too many mines for the total", "rejected", ring.with_mines(0), (0, 0))
    disc = HyperbolicBoard(7, 3, [1] + [COVERED] * 8)
    yield control("a hyperbolic clue that is met", "accepted", disc, (0, 7))
    yield control("a hyperbolic clue that is not", "rejected", disc, (0, 8))
    width = 512
    tall = np.full((2 * BAND_CELLS // width + 1, width), COVERED, np.int8)  # the checker works a band at a time
    tall[-1, -1] = 1
    yield control("the last clue of a large board", "rejected", Board(tall))


def _proof_verdict(board: Board, claim: Claim, proof: str) -> str:
    try:
        check_with_dratify(ClaimClauses.of(board, claim), proof)
    except VerificationError:
        return "rejected"
    return "accepted"


def _proof_controls() -> Iterator[_Control]:
    def control(name: str, right: str, board: Board, claim: Claim, proof: str) -> _Control:
        return f"the proof checker, on {name}", partial(_proof_verdict, board, claim, proof), right

    pair, proof = Board([[COVERED, 1, COVERED]]), "1 0\n0\n"
    counted = Claim(counted=np.array([1, 2]))
    yield control("clues that conflict", "accepted", Board([[COVERED, 1], [COVERED, 2]]), Claim(), proof)
    yield control("a board with a placement", "rejected", pair, Claim(), proof)
    yield control("a total that is wrong", "accepted", pair.with_mines(2), counted, proof)
    yield control("a total that is right", "rejected", pair.with_mines(1), counted, proof)
    yield control("a cell that is not certain", "rejected", pair, Claim(certain=np.array([1])), proof)
    # Each of these deletes the clauses that force a literal, and then adds the opposite literal as a RAT lemma.
    strip, denial = Board([[0, COVERED, 1, COVERED]]), "d 1 2 0\n-2 0\n0\n"
    yield control("a RAT lemma that denies a placement", "rejected", strip, Claim(), denial)
    yield control("a RAT lemma that makes a cell certain", "rejected", pair, Claim(certain=np.array([1])), denial)
    yield control("a RAT lemma that denies a total", "rejected", strip.with_mines(1), counted, "d 5 2 -3 0\n" + denial)


def _reference_controls() -> Iterator[_Control]:
    strip = Board([[COVERED, 1, COVERED, 2, FLAG, COVERED]])
    yield "enumeration, without a total", partial(enumerate_placements, strip), (2, [0, 2, 1])
    yield "enumeration, with a total", partial(enumerate_placements, strip.with_mines(3)), (1, [0, 1, 1])
    yield "enumeration, with no solution", partial(enumerate_placements, Board([[1, COVERED, 0]])), (0, [0])
    # (a AND b) OR NOT a
    circuit = Circuit(["a", "b"], [("and", (0, 1)), ("not", (0,)), ("or", (2, 3))], {"out": 4})
    yield "simulation, of a true output", partial(count_by_simulation, Goal(circuit, {"out": True})), 3
    yield "simulation, of a false output", partial(count_by_simulation, Goal(circuit, {"out": False})), 1
    yield "n, l and h", partial(compute_dimensions, Goal(circuit, {"out": True})), Dimensions(n=2, l=3, h=2)
