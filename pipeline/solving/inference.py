"""Which covered cells are certainly safe, or certainly mines?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pipeline.base.arrays import Bools, Floats, Ints
from pipeline.base.errors import LimitError, VerificationError
from pipeline.base.literals import is_negated, variable_of
from pipeline.boards.board import FLAG, Board
from pipeline.constraints.clues import Clues, extract, placement_of
from pipeline.solving.consistency import Consistency
from pipeline.solving.counting.routes import Route
from pipeline.solving.counting.solutions import cell_chances
from pipeline.solving.interrupts import for_the_user, interruptible, is_quick, sheltered
from pipeline.solving.meter import Meter
from pipeline.solving.positions.position import position_of
from pipeline.solving.presolve.definitions import with_definitions
from pipeline.solving.presolve.presolved import prepared
from pipeline.verification.expectations import check_expectations
from pipeline.verification.placements import verify

_MAX_CERTIFICATE_CELLS = 10**9
_ALMOST_ONE = np.nextafter(1.0, 0.0)


@dataclass(frozen=True, eq=False)
class Inference:
    """`safe` and `mines` are the certain covered cells, as rows of [row, col]; empty if the board is inconsistent.

    On request, and for a consistent board: `probabilities` has the board's shape, with NaN at clues and 1 at
    flags, and is exactly 0 or 1 only where a cell is certain. `certificate` holds verified placements in which
    every other covered cell is both safe and a mine.
    """

    answer: Consistency
    safe: Ints
    mines: Ints
    probabilities: Floats | None
    certificate: list[Bools] | None
    figures: Mapping[str, float]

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
) -> Inference:
    """Find every certain cell, with the mine total part of the reasoning.

    >>> infer(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1)).safe.tolist()
    [[0, 3]]
    """
    return for_the_user(timeout, lambda: inference(board, probabilities, certificate, presolve, Meter()))


def inference(board: Board, probabilities: bool, certificate: bool, presolve: bool, meter: Meter) -> Inference:
    short = _short_way(board, probabilities, meter) if presolve and (probabilities or not certificate) else None
    if short is not None and not certificate:
        return short
    with meter.stage("extract"):
        clues = extract(board)
    fixed = grid = None
    placements: list[Bools] | None = [] if certificate else None
    if short is not None:
        if (grid := short.probabilities) is not None:
            covered = grid.take(clues.cells)
            fixed = np.where(covered == 0, 0, np.where(covered == 1, 1, -1))
    elif probabilities and (chances := cell_chances(clues, presolve, meter)):
        fixed = np.where(chances.true == 0, 0, np.where(chances.false == 0, 1, -1))
        grid = np.where(board.cells == FLAG, 1.0, np.nan)
        grid.reshape(-1)[clues.cells] = np.where(fixed == 1, 1.0, np.minimum(chances.true, _ALMOST_ONE))
        with meter.stage("verify"):
            check_expectations(board, grid)
    if certificate or not probabilities:
        searched = _search(board, clues, presolve, meter, placements)
        if probabilities and not np.array_equal(np.asarray(searched), np.asarray(fixed)):
            raise VerificationError("counting and search disagree on which cells are certain")
        fixed = searched
    if fixed is None:
        nothing = np.empty((0, 2), np.intp)
        return Inference("inconsistent", nothing, nothing, None, None, meter.figures)
    safe, mines = (np.array(np.divmod(clues.cells[fixed == value], board.cols)).T for value in (0, 1))
    return Inference("consistent", safe, mines, grid, placements, meter.figures)


def _short_way(board: Board, probabilities: bool, meter: Meter) -> Inference | None:
    with meter.stage("solve"):
        if (position := position_of(board)) is None:
            return None
        grid = position.probabilities() if probabilities and position.is_consistent else None
        safe, mines = position.certain()
    if probabilities:
        meter.routes.add(Route.DECOMPOSITION)
    if grid is not None:
        with meter.stage("verify"):
            check_expectations(board, grid)
    return Inference("consistent" if position.is_consistent else "inconsistent", safe, mines, grid, None, meter.figures)


def _search(board: Board, clues: Clues, presolve: bool, meter: Meter, placements: list[Bools] | None) -> Ints | None:
    """For each covered cell 0 or 1 if it is certain, else -1. Every solution on the way is verified."""
    from pipeline.solving.backbone import backbone

    reduced = prepared(clues, presolve, meter)
    if reduced is None:
        return None
    with meter.stage("encode"):
        problem, literals, _ = with_definitions(reduced)
    variables, negated = variable_of(literals).astype(np.intp), is_negated(literals).astype(bool)
    seen = np.zeros((2, clues.num_variables), bool)  # as safe, and as a mine

    def witness(values: Bools) -> None:
        with meter.stage("verify"):
            cells = np.concatenate([[False], values]).take(variables) ^ negated
            placement = placement_of(board, clues, cells)
            verify(board, placement)
            if placements is not None and (not placements or not np.where(cells, seen[1], seen[0]).all()):
                placements.append(placement)
                if len(placements) * placement.size > _MAX_CERTIFICATE_CELLS:
                    raise LimitError(f"the certificate would have more than {_MAX_CERTIFICATE_CELLS:,} cells")
            seen[0] |= ~cells
            seen[1] |= cells

    def search() -> tuple[Ints | None, Bools, list[Bools] | None]:
        return backbone(problem, meter, witness, every_cell=placements is not None), seen, placements

    found, seen, witnesses = interruptible(lambda: sheltered(search), is_quick(problem.system, board.cells.size), meter)
    if placements is not None:
        placements[:] = witnesses or ()
    if found is None:
        return None
    values = np.concatenate([np.zeros(1, np.int8), found]).take(variables)
    fixed = np.where(values < 0, -1, values ^ negated)
    refuted = (seen[1] & (fixed == 0)) | (seen[0] & (fixed == 1))
    if refuted.any() or (placements is not None and not seen[:, fixed < 0].all()):
        raise VerificationError("the certain cells do not fit the placements that were found")
    return fixed
