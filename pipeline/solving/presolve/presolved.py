"""Shrinks a board's constraints, keeping the number of solutions, and expands a solution back.

Of the two cells beside a 1, exactly one is a mine. That leaves one variable and no row:

>>> from pipeline.model.board import COVERED, Board
>>> from pipeline.model.constraints import extract
>>> result = presolve(extract(Board([[COVERED, 1, COVERED]])))
>>> result.problem.system.num_variables, len(result.problem.system)
(1, 0)
>>> result.expand(np.array([True])).tolist()
[True, False]
"""

from dataclasses import dataclass

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.logic import FALSE, column_of, is_negated, sign_of
from pipeline.model.constraints import Clues, Constraints, from_rows
from pipeline.solving.classes import Contradiction
from pipeline.solving.meter import Meter
from pipeline.solving.presolve.engine import Engine
from pipeline.solving.presolve.rows import Rows, count_by_row
from pipeline.solving.presolve.trail import TrailEntry
from pipeline.solving.problem import Problem, Total


@dataclass(frozen=True, eq=False)
class Presolved:
    problem: Problem
    trail: list[TrailEntry]

    def expand(self, values: Bools) -> Bools:
        """The values of the board's variables, from those of the problem's."""
        values = np.concatenate([[False], values])
        for entry in reversed(self.trail):
            values = entry.old_values(values)
        return values[1:]


def presolve(clues: Clues, *, lightly: bool = False) -> Presolved | None:
    """None if the board is inconsistent."""
    try:
        engine = Engine(clues, lightly=lightly)
        engine.run()
    except Contradiction:
        return None
    total = None if engine.total is None else Total(engine.total.weights[1:], engine.total.target)
    return Presolved(Problem(constraints_of(engine.rows, engine.variables - 1), total), engine.trail)


def prepared(clues: Clues, use_presolve: bool, meter: Meter, *, lightly: bool = False) -> Presolved | None:
    """The problem for a backend, or None if presolve has already found the board inconsistent."""
    if not use_presolve:
        with meter.stage("extract"):
            has_empty_row = (clues.members < 0).all(axis=0).any()
            return None if has_empty_row else Presolved(Problem.of(clues), [])
    with meter.stage("presolve"):
        result = presolve(clues, lightly=lightly)
    left = result.problem.system if result else from_rows(0, [])
    meter.add(presolved_variables=left.num_variables, presolved_constraints=len(left))
    return result


def constraints_of(rows: Rows, variables: int) -> Constraints:
    """A run of one literal becomes one term. NOT x is 1 - x, and each such 1 moves into the bounds. No row is empty."""
    is_last = rows.literals != FALSE  # of its run
    is_last[:-1] &= rows.literals[:-1] != rows.literals[1:]
    (places,) = is_last.T.ravel().nonzero()
    literals = rows.literals.T.ravel().take(places)
    starts = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(count_by_row(is_last), out=starts[1:])
    before_run = np.empty_like(places)  # where the run before it ends, or else the row before
    before_run[1:] = places[:-1]
    before_run[starts[:-1]] = np.arange(len(rows)) * len(rows.literals) - 1
    weights = np.subtract(places, before_run, out=places)
    weights *= sign_of(literals)
    negations = is_negated(rows.literals).sum(axis=0, dtype=np.int32).astype(np.int64)
    return Constraints(variables, starts, column_of(literals), weights, rows.low - negations, rows.high - negations)
