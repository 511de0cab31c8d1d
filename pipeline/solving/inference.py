"""Which covered cells are certainly safe, or certainly mines?"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from pipeline.core.arrays import Bools, Floats, Ints, places_of
from pipeline.core.errors import VerificationError, unknown
from pipeline.core.files import PathLike
from pipeline.model.board import FLAG, Board
from pipeline.model.constraints import extract
from pipeline.solving.certainty import certain_values
from pipeline.solving.consistency import Consistency
from pipeline.solving.counting.chances import Arithmetic
from pipeline.solving.counting.cost import DEFAULT_MEMORY_MB
from pipeline.solving.counting.routes import Route
from pipeline.solving.counting.solutions import cell_chances, checked_memory
from pipeline.solving.interrupts import for_the_user
from pipeline.solving.meter import Meter
from pipeline.solving.positions.position import position_of
from pipeline.solving.proofs.drat import Written
from pipeline.solving.proofs.writer import ProofRequest
from pipeline.verification.placements import check_expectations, verify

_ALMOST_ONE = np.nextafter(1.0, 0.0)
ARITHMETICS = get_args(Arithmetic)


@dataclass(frozen=True, eq=False)
class Inference:
    """`safe` and `mines` are the certain covered cells, as rows of [row, col]; empty if the board is inconsistent.

    On request, and for a consistent board: `probabilities` has the board's shape, with NaN at clues and 1 at
    flags, and is exactly 0 or 1 only where a cell is certain. `certificate` holds verified placements in which
    every other covered cell is both safe and a mine.

    `error_bound` is None if the probabilities are ratios of exact counts, rounded once. Otherwise they come from
    floating point, and none is further than that from the truth. The certain cells are exact either way.
    """

    answer: Consistency
    safe: Ints
    mines: Ints
    probabilities: Floats | None
    certificate: list[Bools] | None
    figures: Mapping[str, float]
    error_bound: float | None = None

    @property
    def inferable(self) -> bool:
        """The decision problem: is any covered cell certain?"""
        return bool(len(self.safe) or len(self.mines))


def infer(
    board: Board,
    *,
    probabilities: bool = False,
    certificate: bool = False,
    presolve: bool = True,
    timeout: float | None = None,
    arithmetic: Arithmetic = "auto",
    memory_mb: int = DEFAULT_MEMORY_MB,
    proof: PathLike | None = None,
) -> Inference:
    """Find every certain cell, with the mine total part of the reasoning.

    With the `arithmetic` `auto`, probabilities are `exact` where that takes a few seconds and at most `memory_mb`, and
    else `float`.

    A proof of all the certain cells, or that the board is inconsistent, goes into the folder `proof`, for `check`. One
    that is out of reach raises `LimitError`.

    >>> infer(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1)).safe.tolist()
    [[0, 3]]
    """
    if arithmetic not in ARITHMETICS:
        raise unknown("arithmetic", arithmetic, ARITHMETICS)
    how = presolve, Meter(), arithmetic, checked_memory(memory_mb)
    request = None if proof is None else ProofRequest.of(proof, presolve, timeout)
    result = for_the_user(timeout, lambda: inference(board, probabilities, certificate, *how))
    if request is not None:
        prove_inference(result, board, request)
    return result


def prove_inference(result: Inference, board: Board, request: ProofRequest) -> Written:
    if result.answer == "inconsistent":
        return request.of_inconsistency(board)
    return request.of_certain_cells(board, result.safe, result.mines)


def inference(
    board: Board,
    probabilities: bool,
    certificate: bool,
    presolve: bool,
    meter: Meter,
    arithmetic: Arithmetic = "auto",
    memory_mb: int = DEFAULT_MEMORY_MB,
) -> Inference:
    if probabilities:
        result = _with_probabilities(board, presolve, meter, arithmetic, memory_mb)
        if not certificate:
            return result
        searched = _searched(board, presolve, meter, certificate=True)
        is_same = np.array_equal(searched.safe, result.safe) and np.array_equal(searched.mines, result.mines)
        if searched.answer != result.answer or not is_same:
            raise VerificationError("counting and search disagree on which cells are certain")
        return replace(result, certificate=searched.certificate)
    short = _of_position(board, meter) if presolve and not certificate else None
    return short or _searched(board, presolve, meter, certificate)


def _of_position(board: Board, meter: Meter) -> Inference | None:
    with meter.stage("solve"):
        if (position := position_of(board)) is None:
            return None
        meter.figures |= position.figures
        if (placement := position.placement()) is None:
            return _inconsistent(meter)
        safe, mines = position.certain()
    with meter.stage("verify"):
        verify(board, placement)
        if _mines_at(safe, placement) or _mines_at(mines, placement) < len(mines):
            raise VerificationError("the certain cells do not fit the placement that was found")
    return Inference("consistent", safe, mines, None, None, meter.figures)


def _mines_at(places: Ints, placement: Bools) -> int:
    return int(np.count_nonzero(placement.take(places[:, 0] * placement.shape[1] + places[:, 1]))) if len(places) else 0


def _searched(board: Board, presolve: bool, meter: Meter, certificate: bool) -> Inference:
    with meter.stage("extract"):
        clues = extract(board)
    if (found := certain_values(board, clues, presolve, meter, certificate)) is None:
        return _inconsistent(meter)
    safe, mines = (places_of(clues.cells[found.fixed == value], board.cols) for value in (0, 1))
    return Inference("consistent", safe, mines, None, found.certificate, meter.figures)


def _with_probabilities(
    board: Board, presolve: bool, meter: Meter, arithmetic: Arithmetic, memory_mb: int
) -> Inference:
    with meter.stage("solve"):
        position = position_of(board) if presolve and arithmetic != "float" else None
        if position:
            meter.routes.add(Route.DECOMPOSITION)
            meter.figures |= position.figures
            if not position.is_consistent:
                return _inconsistent(meter)
            grid, error_bound = position.probabilities(), None
            safe, mines = position.certain()
    if not position:
        with meter.stage("extract"):
            clues = extract(board)
        if (chances := cell_chances(clues, presolve, meter, arithmetic, memory_mb)) is None:
            return _inconsistent(meter)
        grid, error_bound = np.where(board.cells == FLAG, 1.0, np.nan), chances.error_bound
        grid.reshape(-1)[clues.cells] = np.where(chances.false == 0, 1.0, np.minimum(chances.true, _ALMOST_ONE))
        safe, mines = (places_of(clues.cells[chance == 0], board.cols) for chance in (chances.true, chances.false))
    with meter.stage("verify"):
        check_expectations(board, grid, error_bound or 0.0)
    return Inference("consistent", safe, mines, grid, None, meter.figures, error_bound)


def _inconsistent(meter: Meter) -> Inference:
    nothing = np.empty((0, 2), np.intp)
    return Inference("inconsistent", nothing, nothing, None, None, meter.figures)
