"""A presolved problem with a literal for every cell of the board, for questions about single cells.

Presolve removes cells that are functions of the others. Here each distinct function comes back as one
variable with its defining clauses, so the thousand crossings of the same two wires cost one.
"""

from functools import cache

import numpy as np

from pipeline.model import truth
from pipeline.model.arrays import Ints
from pipeline.model.constraints import from_clauses, joined
from pipeline.solving.classes import mapped
from pipeline.solving.presolve import Presolved
from pipeline.solving.problem import Problem, Total


def with_definitions(presolved: Presolved) -> tuple[Problem, Ints]:
    """Cell literals are 0 (safe), 1 (mine), 2v + 2 (variable v) or 2v + 3 (its negation)."""
    system, total = presolved.problem.system, presolved.problem.total
    gates = _Gates(system.num_variables + 1)
    literal_of = np.arange(0, 2 * gates.variables, 2, dtype=np.int32)
    for images, definitions in reversed(presolved.trail):
        literal_of = mapped(literal_of, images)
        for targets, arguments, tables in definitions:
            operands = mapped(literal_of, arguments)
            kinds = np.zeros(operands.shape[1], np.int64)
            first = np.zeros(1, np.intp)
            for column in operands:
                _, first, kinds = np.unique(kinds << 32 | column, return_index=True, return_inverse=True)
            distinct = operands[:, first].T.tolist()
            for target, table in zip(targets, map(tuple, tables.tolist()), strict=True):
                literals = np.array([gates.literal(table, operand) for operand in distinct], np.int32)
                literal_of[target >> 1] = literals[kinds] ^ (target & 1)
    count = gates.variables - 1
    if total is not None:
        total = Total(np.pad(total.weights, (0, count - system.num_variables)), total.target)
    return Problem(joined(system, from_clauses(count, gates.clauses)), total), literal_of[1:]


class _Gates:
    def __init__(self, variables: int) -> None:
        self.variables = variables
        self.clauses: list[list[int]] = []
        self._known: dict[tuple[int, ...], int] = {}

    def literal(self, table: tuple[bool, ...], operands: list[int]) -> int:
        variables = sorted({0, *(operand >> 1 for operand in operands)})
        places, function, negated = _canonical(table, tuple(2 * variables.index(o >> 1) | o & 1 for o in operands))
        inputs = [variables[place] for place in places]
        if len(inputs) < 2:
            return 2 * sum(inputs) ^ negated
        key = (function, *inputs)
        if key not in self._known:
            self._known[key] = out = 2 * self.variables
            self.variables += 1
            for value, cube in _implicants(function, len(inputs)):
                self.clauses.append([(out ^ value ^ 1) - 2, *((2 * inputs[c >> 1] ^ c & 1 ^ 1) - 2 for c in cube)])
        return self._known[key] ^ negated


@cache
def _canonical(table: tuple[bool, ...], operands: tuple[int, ...]) -> tuple[list[int], int, int]:
    """The local variables that matter, the function of them that is false at zero, and whether to negate it."""

    def value(true: int) -> bool:
        return table[sum(((true >> (o >> 1) ^ o) & 1) << bit for bit, o in enumerate(operands))]

    count = max(operands, default=0) >> 1
    places = [v for v in range(1, count + 1) if any(value(m) != value(m | 1 << v) for m in range(0, 2 << count, 2))]
    values = [value(sum((m >> bit & 1) << v for bit, v in enumerate(places))) for m in range(1 << len(places))]
    return places, sum((bit != values[0]) << m for m, bit in enumerate(values)), int(values[0])


@cache
def _implicants(function: int, count: int) -> list[tuple[int, truth.Cube]]:
    tables = function ^ truth.everything(count), function
    return [(value, cube) for value, table in enumerate(tables) for cube in truth.cubes(table, count)]
