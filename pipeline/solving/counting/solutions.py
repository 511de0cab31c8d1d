"""Exact numbers of solutions, and the chance of a mine under each covered cell."""

import numpy as np

from pipeline.core.logic import negation
from pipeline.core.plugins import Count, checked_value
from pipeline.model.board import Board
from pipeline.model.constraints import Clues, extract
from pipeline.solving.auto.preparing import after_presolve
from pipeline.solving.counting.chances import Arithmetic, Chances, chances_of
from pipeline.solving.counting.cost import DEFAULT_MEMORY_MB
from pipeline.solving.counting.countable import countable_of
from pipeline.solving.counting.exhaustive import exhaustive_chances, is_small
from pipeline.solving.counting.routes import Route
from pipeline.solving.interrupts import for_the_user
from pipeline.solving.meter import Meter
from pipeline.solving.positions.position import position_of
from pipeline.solving.presolve.engine import Presolved
from pipeline.solving.presolve.trail import with_definitions

_WITHOUT_TOTAL = ", or leave out the mine total (--ignore-total); probabilities need no exact count"


def count(
    board: Board, *, presolve: bool = True, timeout: float | None = None, memory_mb: int = DEFAULT_MEMORY_MB
) -> int:
    """The number of placements that fit the board. Raises `LimitError` if it is out of reach.

    It is exact, except that wide components go to Ganak, which has a tiny chance of a wrong count. A count whose
    numbers would take more than `memory_mb` is refused before they are made.

    >>> count(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1))
    2
    """
    memory_mb = checked_memory(memory_mb)
    return for_the_user(timeout, lambda: count_solutions(board, presolve, Meter(), memory_mb))


def checked_memory(memory_mb: int) -> int:
    return int(checked_value(memory_mb, Count, "memory_mb"))


def count_solutions(board: Board, presolve: bool, meter: Meter, memory_mb: int = DEFAULT_MEMORY_MB) -> int:
    with meter.stage("solve"):
        if presolve and (position := position_of(board)):
            meter.routes.add(Route.DECOMPOSITION)
            return position.count()
    with meter.stage("extract"):
        clues = extract(board)

    def work(reduced: Presolved, may_give_up: bool) -> int | None:
        with meter.stage("solve"):
            if (countable := countable_of(reduced.problem, meter, may_give_up)) is None:
                return None
            remedies = "" if reduced.problem.total is None else _WITHOUT_TOTAL
            countable.cost(with_chances=False).check(memory_mb, "an exact count of this board", remedies)
            meter.routes |= countable.routes
            return countable.count()

    found = after_presolve(clues, presolve, meter, work)
    if not meter.routes:
        meter.routes.add(Route.ARITHMETIC)
    return found or 0


def cell_chances(clues: Clues, presolve: bool, meter: Meter, arithmetic: Arithmetic, memory_mb: int) -> Chances | None:
    """None if the board is inconsistent."""

    def work(reduced: Presolved, may_give_up: bool) -> Chances | None:
        with meter.stage("encode"):
            problem, literals, gates = with_definitions(reduced)
        with meter.stage("solve"):
            if arithmetic != "float" and is_small(reduced.problem, gates):
                meter.routes.add(Route.EXHAUSTIVE)
                found = exhaustive_chances(reduced.problem, gates)
            elif countable := countable_of(problem, meter, may_give_up):
                meter.routes |= countable.routes
                found = chances_of(countable, arithmetic, memory_mb)
            else:
                found = None
        if found is None:
            return None
        by_literal = np.concatenate([[0.0, 1.0], np.column_stack([found.true, found.false]).ravel()])
        return Chances(by_literal[literals], by_literal[negation(literals)], found.error_bound)

    chances = after_presolve(clues, presolve, meter, work)
    if chances is not None and chances.error_bound is not None:
        meter.routes.add(Route.FLOATING_POINT)
    if not meter.routes:
        meter.routes.add(Route.ARITHMETIC)
    return chances
