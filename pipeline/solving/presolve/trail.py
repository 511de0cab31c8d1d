"""The result of presolve, and the two ways back from it to the board's cells.

Each step of presolve renumbers the variables. The *old* variables are those before the step, and the *new* ones those
after it. The *trail* records the steps. Walking it backwards, `Presolved.expand` turns one solution into a value for
every cell, and `define_cells` gives every cell a literal, for questions about all solutions.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints, distinct_columns, groups
from pipeline.model import logic
from pipeline.model.constraints import join_constraints
from pipeline.model.logic import (
    FALSE,
    TRUE,
    SumOfProducts,
    TruthTable,
    column_of,
    is_negated,
    literal_of,
    negated_if,
    negation,
    variable_of,
)
from pipeline.solving.presolve.rows import Rows, clauses_to_rows, to_constraints
from pipeline.solving.problem import Problem, Total
from pipeline.solving.union_find import identity, map_literals


class Definition(NamedTuple):
    """Removed variables as functions of kept ones, in every copy of one pattern. All the literals are old ones.

    In copy j, the literal `targets[i, j]` has the value `tables[i, m]`, where bit b of m is `arguments[b, j]`.
    """

    targets: Ints
    arguments: Ints
    tables: Bools


class TrailEntry(NamedTuple):
    """One step. Old variable v equals the new literal `images[v]`, unless one of the `definitions` defines it.

    No target is an argument of the same entry, so the definitions hold in any order.
    """

    images: Ints
    definitions: list[Definition]

    def old_values(self, new_values: Bools) -> Bools:
        """Undo the step for one solution. Both arrays begin with the constant variable 0."""
        values = _values_of(self.images, new_values)
        for targets, arguments, tables in self.definitions:
            bit_values = 1 << np.arange(len(arguments))
            assignments = bit_values @ _values_of(arguments, values)
            values[variable_of(targets)] = tables.take(assignments, axis=1) ^ is_negated(targets).astype(bool)
        return values


@dataclass(frozen=True, eq=False)
class Presolved:
    """A smaller problem with as many solutions as the board, and the steps that led to it."""

    problem: Problem
    trail: list[TrailEntry]

    def expand(self, values: Bools) -> Bools:
        """Return the values of the board's variables, given those of the problem's."""
        values = np.concatenate([[False], values])
        for entry in reversed(self.trail):
            values = entry.old_values(values)
        return values[1:]


def _values_of(literals: Ints, values: Bools) -> Bools:
    return values.take(variable_of(literals)) ^ is_negated(literals).astype(bool)


# A literal for every cell


class DefinedProblem(NamedTuple):
    """A presolved problem, extended by one variable for each of the `gates`.

    `literals[i]` is true when covered cell i holds a mine. It is `FALSE` or `TRUE` if presolve has fixed the cell.
    """

    problem: Problem
    literals: Ints
    gates: list[SumOfProducts]


def define_cells(presolved: Presolved, settled: Ints | None = None) -> DefinedProblem:
    """Give every covered cell a literal, by adding gates for the cells that presolve removed.

    Each distinct function of the kept variables becomes a *gate*: one new variable, with the clauses that define it.
    Functions are compared in a normal form, so a thousand crossings of the same two wires cost one gate. `settled` has
    0 or 1 for each presolved variable whose value is known, and -1 for the others. No gate reads a known variable.

    Invariant: after each step back, every variable of that step has a literal that equals it in all solutions. A gate
    is determined by earlier variables, so it does not change the number of solutions.

    Say that presolve kept two cells as x1 and x2, and removed a third as their AND and a fourth as their NAND:

    >>> from pipeline.model.constraints import from_rows
    >>> tables = np.array([[0, 0, 0, 1], [1, 1, 1, 0]], bool)
    >>> removed = Definition(targets=np.array([[6], [8]]), arguments=np.array([[2], [4]]), tables=tables)
    >>> step = TrailEntry(images=np.array([0, 2, 4, 0, 0]), definitions=[removed])
    >>> defined = define_cells(Presolved(Problem(from_rows(2, [])), [step]))
    >>> defined.literals.tolist()  # x1, x2, x3, NOT x3
    [2, 4, 6, 7]
    >>> defined.gates  # x3 is x1 AND x2
    [((2, 4),)]
    """
    system, total = presolved.problem.system, presolved.problem.total
    gates = _GateTable(system.num_variables)
    literals = identity(1 + system.num_variables)  # for each variable of the step that the walk has reached
    if settled is not None:
        literals[1:][settled == 0], literals[1:][settled == 1] = FALSE, TRUE
    for entry in reversed(presolved.trail):
        literals = map_literals(literals, entry.images)
        for definition in entry.definitions:
            _define_targets(definition, literals, gates)
    families, made = gates.families(), gates.last_variable - system.num_variables
    if total is not None:
        total = Total(np.pad(total.weights, (0, made)), total.target)  # a gate weighs nothing
    defining = to_constraints(_defining_clauses(families, made, 1 + system.num_variables), gates.last_variable)
    return DefinedProblem(
        Problem(join_constraints(system, defining), total), literals[1:], _sums_of_products(families, made)
    )


def _define_targets(definition: Definition, literals: Ints, gates: "_GateTable") -> None:
    """Fill in the `literals` of the targets. Copies that have the same operands are worked out once."""
    operands, kind_of_copy = distinct_columns(map_literals(literals, definition.arguments))
    inputs, local = _to_local_variables(operands)
    local_forms, form_of_kind = distinct_columns(local)
    functions = list(map(tuple, definition.tables.tolist()))
    by_kind = np.empty((len(functions), operands.shape[1]), np.int32)
    for form, kinds in groups(form_of_kind):
        local_operands, own_inputs = tuple(local_forms[:, form].tolist()), inputs.take(kinds, axis=1)
        by_kind[:, kinds] = [gates.literals(_normal_form(values, local_operands), own_inputs) for values in functions]
    found = by_kind.take(kind_of_copy, axis=1)
    literals[variable_of(definition.targets)] = negated_if(found, is_negated(definition.targets))


def _to_local_variables(operands: Ints) -> tuple[Ints, Ints]:
    """Return for each column the literals that its local variables stand for, and its operands in terms of those.

    The local variables are 0 for the constant, then 1, 2, ... in the order of the real ones. So few columns differ.

    >>> [matrix.T.tolist() for matrix in _to_local_variables(np.array([[19, TRUE, 8, 18]]).T)]
    [[[0, 8, 18, 0, 0]], [[5, 1, 2, 4]]]
    """
    variables = variable_of(operands)
    local, before = np.zeros_like(variables), 0
    for variable in np.sort(variables, axis=0):
        local += (variable != before) & (variable <= variables)
        before = variable
    inputs = np.zeros((1 + len(operands), operands.shape[1]), np.int32)
    inputs[local, np.arange(operands.shape[1])] = literal_of(variables)
    return inputs, literal_of(local, is_negated(operands))


class _NormalForm(NamedTuple):
    """A function as a `table` over just the `variables` that it depends on. It is `negated` if true at zero."""

    variables: list[int]
    table: TruthTable
    negated: bool


@cache
def _normal_form(values: tuple[bool, ...], operands: tuple[int, ...]) -> _NormalForm:
    """Normalise the function with these values over these operands, which may be constant, negated or repeated.

    >>> _normal_form((False, False, False, True), (TRUE, 5))  # true AND NOT x2 is the negation of x2
    _NormalForm(variables=[2], table=2, negated=True)
    """
    count = variable_of(max(operands, default=FALSE))
    tables = logic.literal_tables(count)
    minterms = [tables[TRUE]]  # for each m, the assignments under which the operands are the bits of m
    for operand in operands:
        minterms = [table & tables[literal] for literal in (negation(operand), operand) for table in minterms]
    function = sum(compress(minterms, values))

    variables = []
    assignments = [0]  # of the variables that matter, with all others false
    for variable in range(1, count + 1):
        if_false, if_true = logic.cofactors(function, variable, count)
        if if_false != if_true:
            variables.append(variable)
            assignments += [assignment | logic.assignment_of(variable) for assignment in assignments]
    outcomes = [bool(function >> assignment & 1) for assignment in assignments]
    negated = outcomes[0]
    return _NormalForm(variables, sum(1 << m for m, outcome in enumerate(outcomes) if outcome != negated), negated)


class _GateFamily(NamedTuple):
    """All the gates of one function. Gate `numbers[j]`, counted from 0, has the literals `inputs[:, j]`."""

    numbers: Ints
    inputs: Ints
    where_false: SumOfProducts
    where_true: SumOfProducts

    def instantiate(self, cube: logic.Cube) -> Ints:
        """Return the cube for each gate as a column, with the gate's inputs in place of the variables 1, 2, ..."""
        local = np.array(cube, np.int32)
        return negated_if(self.inputs[column_of(local)], is_negated(local)[:, None])


class _GateTable:
    """Gives each distinct function of two or more variables the next free variable."""

    def __init__(self, last_variable: int) -> None:
        self._first_variable = last_variable + 1
        self.last_variable = last_variable
        # The variable of each gate, by its table and number of inputs, and then by those inputs.
        self._outputs: dict[tuple[TruthTable, int], dict[bytes, int]] = defaultdict(dict)

    def literals(self, form: _NormalForm, inputs: Ints) -> Ints:
        """Return for each column j a literal that equals the function when its variable v is `inputs[v, j]`."""
        variables, table, negated = form
        if len(variables) < 2:
            return negated_if(inputs[variables[0] if variables else 0], negated)
        by_inputs = self._outputs[table, len(variables)]
        keys = _column_keys(inputs[variables])
        new = [key for key in dict.fromkeys(keys) if key not in by_inputs]
        by_inputs.update(zip(new, range(self.last_variable + 1, self.last_variable + 1 + len(new)), strict=True))
        self.last_variable += len(new)
        return literal_of(np.fromiter(map(by_inputs.__getitem__, keys), np.int32, len(keys)), negated)

    def families(self) -> list[_GateFamily]:
        return [
            _GateFamily(
                np.fromiter(by_inputs.values(), np.int32) - self._first_variable,
                np.frombuffer(b"".join(by_inputs), np.int32).reshape(-1, arity).T,
                *_covers(table, arity),
            )
            for (table, arity), by_inputs in self._outputs.items()
        ]


def _column_keys(matrix: Ints) -> list[bytes]:
    columns: list[bytes] = np.ascontiguousarray(matrix.T).view(f"V{len(matrix) * matrix.itemsize}").ravel().tolist()
    return columns


@cache
def _covers(table: TruthTable, count: int) -> tuple[SumOfProducts, SumOfProducts]:
    """Return the cubes on which the function is false, and those on which it is true."""
    return logic.cubes(table ^ logic.true_table(count), count), logic.cubes(table, count)


def _sums_of_products(families: list[_GateFamily], gates: int) -> list[SumOfProducts]:
    """Return each gate's function. They are nested tuples, which the garbage collector soon stops tracking."""
    made: list[SumOfProducts] = [()] * gates
    for family in families:
        by_cube = [zip(*family.instantiate(cube).tolist(), strict=True) for cube in family.where_true]
        for number, cubes in zip(family.numbers.tolist(), zip(*by_cube, strict=True), strict=True):
            made[number] = cubes
    return made


def _defining_clauses(families: list[_GateFamily], gates: int, first_variable: int) -> Rows:
    """Return the clauses gate by gate: each cube on which a gate is false or true implies that value."""
    counts = np.zeros(gates, np.intp)
    for family in families:
        counts[family.numbers] = len(family.where_false) + len(family.where_true)
    starts = counts.cumsum() - counts
    width = 1 + max((len(family.inputs) for family in families), default=0)
    literals = np.zeros((width, counts.sum()), np.int32)
    for family in families:
        outputs, places = literal_of(family.numbers + first_variable), starts[family.numbers]
        for implied, cubes in ((negation(outputs), family.where_false), (outputs, family.where_true)):
            for cube in cubes:
                literals[0, places], literals[1 : 1 + len(cube), places] = implied, negation(family.instantiate(cube))
                places += 1
    return clauses_to_rows(literals)
