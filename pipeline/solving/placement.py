"""From a board to a placement that has passed the checker."""

from pipeline.core.arrays import Bools
from pipeline.model.board import Board
from pipeline.model.constraints import Clues, extract, placement_of
from pipeline.solving.backends import Decider
from pipeline.solving.finding import find
from pipeline.solving.interrupts import interruptible, is_quick
from pipeline.solving.meter import Meter
from pipeline.solving.presolve.engine import Presolved, prepared
from pipeline.verification.placements import verify


def verified_placement(board: Board, backend: Decider, use_presolve: bool, meter: Meter) -> Bools | None:
    """With one backend doing all of the search."""
    with meter.stage("extract"):
        clues = extract(board)
    reduced = prepared(clues, use_presolve, meter)
    if reduced is None:
        return None
    problem, quick = reduced.problem, is_quick(reduced.problem.system, board.cells.size)
    values = interruptible(lambda: find(problem, backend, meter, apart=use_presolve), quick, meter)
    return None if values is None else expanded(board, clues, reduced, values, meter)


def expanded(board: Board, clues: Clues, reduced: Presolved, values: Bools, meter: Meter) -> Bools:
    """The verified placement behind a solution of what presolve left."""
    with meter.stage("expand"):
        placement = placement_of(board, clues, reduced.expand(values))
    with meter.stage("verify"):
        verify(board, placement)
    return placement
