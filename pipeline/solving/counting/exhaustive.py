"""Chances by trying every assignment at once, for a circuit's board that presolve has left with few variables.

Such a board is too wide for a decomposition, and has far too many cells to ask Ganak about each.
"""

from collections.abc import Sequence
from functools import reduce
from operator import and_, or_

import numpy as np

from pipeline.core import logic
from pipeline.core.logic import SumOfProducts, TruthTable, is_negated, variable_of
from pipeline.model.constraints import LinearRow
from pipeline.solving.counting.chances import Chances
from pipeline.solving.problem import Problem
from pipeline.solving.thresholds import threshold

_MAX_VARIABLES = 20
_MAX_BITS = 2**32  # in the truth tables of all the gates together


def is_small(problem: Problem, gates: Sequence[SumOfProducts]) -> bool:
    count = problem.system.num_variables
    return count <= threshold(_MAX_VARIABLES, low=2) and len(gates) << count <= _MAX_BITS


def exhaustive_chances(problem: Problem, gates: Sequence[SumOfProducts]) -> Chances | None:
    """For the problem's variables and then the gates; None if there is no solution."""
    solutions = _solutions(problem)
    if not solutions:
        return None
    # For each variable from the constant 0 on, the solutions in which it is true.
    tables = [0, *(column & solutions for column in logic.columns(problem.system.num_variables))]

    def table_of(literal: int) -> TruthTable:
        table = tables[variable_of(literal)]
        return table ^ solutions if is_negated(literal) else table

    for cubes in gates:
        products = (reduce(and_, map(table_of, cube)) for cube in cubes)
        tables.append(reduce(or_, products))
    whole = solutions.bit_count()
    times_true = np.array([table.bit_count() for table in tables[1:]])
    return Chances(times_true / whole, (whole - times_true) / whole)


def _solutions(problem: Problem) -> TruthTable:
    count = problem.system.num_variables
    rows: list[LinearRow] = list(problem.system.rows())
    if problem.total is not None:
        rows.append((range(count), problem.total.weights.tolist(), problem.total.target, problem.total.target))
    columns, solutions = logic.columns(count), logic.everything(count)
    for variables, weights, low, high in rows:
        by_sum = {0: solutions}  # the assignments that are left, by the sum of the row's terms so far
        for variable, weight in zip(variables, weights, strict=True):
            before, column = by_sum, columns[variable]
            by_sum = {total: table & ~column for total, table in before.items()}
            for total, table in before.items():
                by_sum[total + weight] = by_sum.get(total + weight, 0) | (table & column)
        solutions = sum(table for total, table in by_sum.items() if low <= total <= high)
    return solutions
