"""Exact numbers of solutions, and the chance of a mine under each covered cell."""

import numpy as np

from pipeline.base.literals import negation
from pipeline.boards.board import Board
from pipeline.constraints.clues import Clues, extract
from pipeline.solving.counting.exhaustive import exhaustive_chances, is_small
from pipeline.solving.counting.routes import Route
from pipeline.solving.counting.tally import Chances, ProblemTally
from pipeline.solving.interrupts import for_the_user
from pipeline.solving.meter import Meter
from pipeline.solving.positions.position import position_of
from pipeline.solving.presolve.definitions import with_definitions
from pipeline.solving.presolve.presolved import prepared


def count(board: Board, *, presolve: bool = True, timeout: float | None = None) -> int:
    """The number of placements that fit the board. Raises `LimitError` if it is out of reach.

    It is exact, except that wide components go to Ganak, which has a tiny chance of a wrong count.

    >>> count(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1))
    2
    """
    return for_the_user(timeout, lambda: count_solutions(board, presolve, Meter()))


def count_solutions(board: Board, presolve: bool, meter: Meter) -> int:
    with meter.stage("solve"):
        if presolve and (position := position_of(board)):
            meter.routes.add(Route.DECOMPOSITION)
            return position.count()
    with meter.stage("extract"):
        clues = extract(board)
    reduced = prepared(clues, presolve, meter)
    with meter.stage("solve"):
        if reduced is None:
            meter.routes.add(Route.ARITHMETIC)
            return 0
        tally = ProblemTally(reduced.problem)
        meter.routes |= tally.routes
        return tally.count


def cell_chances(clues: Clues, presolve: bool, meter: Meter) -> Chances | None:
    """None if the board is inconsistent."""
    chances = None
    if (reduced := prepared(clues, presolve, meter)) is None:
        meter.routes.add(Route.ARITHMETIC)
    else:
        with meter.stage("encode"):
            problem, literals, gates = with_definitions(reduced)
        with meter.stage("solve"):
            if is_small(reduced.problem, gates):
                meter.routes.add(Route.EXHAUSTIVE)
                found = exhaustive_chances(reduced.problem, gates)
            else:
                tally = ProblemTally(problem)
                meter.routes |= tally.routes
                found = tally.chances() if tally.count else None
        if found is not None:
            by_literal = np.concatenate([[0.0, 1.0], np.column_stack([found.true, found.false]).ravel()])
            chances = Chances(by_literal[literals], by_literal[negation(literals)])
    return chances
