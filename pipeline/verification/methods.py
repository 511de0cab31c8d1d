"""The methods that answer a question a second time: simulation, enumeration, and outside solvers.

Enumeration and the solvers work on *rules*, the plainest possible encoding of a board or a circuit, with no
simplification. Literals are DIMACS: v for variable v, counted from 1, and -v for its negation.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import count, product
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.errors import LimitError
from pipeline.model.board import COVERED, FLAG, Board, Cell
from pipeline.model.circuit import Circuit, simulate
from pipeline.model.tiling import HyperbolicBoard


class Goal(NamedTuple):
    """A circuit, and the values that its outputs must have."""

    circuit: Circuit
    required: Mapping[str, bool]


class Rule(NamedTuple):
    """At `least` and at `most` so many of the literals are true."""

    literals: Sequence[int]
    least: int
    most: int


class RuleSet(NamedTuple):
    variables: int
    rules: list[Rule]


def rules_of_board(board: Board) -> RuleSet:
    """Return a rule for each clue, and last one for the total. Variable v is the v-th covered cell in row order.

    >>> rules_of_board(Board([[COVERED, 2, FLAG, COVERED]], mines=2)).rules
    [Rule(literals=[1], least=1, most=1), Rule(literals=range(1, 3), least=1, most=1)]
    """
    variable = {place: number for number, place in enumerate(_cells_where(board.cells == COVERED), 1)}
    flags = set(_cells_where(board.cells == FLAG))
    rules = []
    for clue in _cells_where(board.cells >= 0):
        around = _around(board, clue)
        hidden = int(board.cells[clue]) - len(flags.intersection(around))
        rules.append(Rule([variable[place] for place in around if place in variable], hidden, hidden))
    if board.mines is not None:
        hidden = board.mines - len(flags)
        rules.append(Rule(range(1, len(variable) + 1), hidden, hidden))
    return RuleSet(len(variable), rules)


def _cells_where(chosen: np.typing.NDArray[np.bool_]) -> Iterator[Cell]:
    return ((row, col) for row, col in np.argwhere(chosen).tolist())


def _around(board: Board, place: Cell) -> list[Cell]:
    """Return the neighbours. The list may include the cell itself and cells off the board, which are never covered."""
    row, col = place
    if isinstance(board, HyperbolicBoard):
        return [(0, tile) for tile in board.neighbours[col].tolist()]
    return list(product((row - 1, row, row + 1), (col - 1, col, col + 1)))


def rules_of_goal(goal: Goal) -> RuleSet:
    """Return clauses with one solution for each assignment that meets the goal. The inputs fix all other variables."""
    fresh = count(1)
    literal = [next(fresh) for _ in goal.circuit.inputs]  # for each signal
    false = next(fresh)
    clauses = [[-false]]

    def any_of(operands: list[int]) -> int:
        result = next(fresh)
        clauses.append([-result, *operands])
        clauses.extend([result, -operand] for operand in operands)
        return result

    def differ(a: int, b: int) -> int:
        result = next(fresh)
        clauses.extend([[-result, a, b], [-result, -a, -b], [result, -a, b], [result, a, -b]])
        return result

    for operator, signals in goal.circuit.gates:
        operands = [literal[signal] for signal in signals]
        if operator == "not":
            result = -operands[0]
        elif operator == "or":
            result = any_of(operands)
        elif operator == "and":
            result = -any_of([-operand for operand in operands])
        else:
            result = false
            for operand in operands:
                result = differ(result, operand)
        literal.append(result)
    for name, value in goal.required.items():
        output = literal[goal.circuit.outputs[name]]
        clauses.append([output if value else -output])
    return RuleSet(next(fresh) - 1, [Rule(clause, 1, len(clause)) for clause in clauses])


# Simulation

_PARALLEL_INPUTS = 14  # so many inputs take all their values within one integer; a loop covers the rest
_MAX_OPERATIONS = 500_000  # on such integers: about half a second. A single evaluation is always allowed.


def count_by_simulation(goal: Goal) -> int | None:
    """Count the assignments that meet the goal by evaluating the circuit on all of them, thousands at a time.

    Return None if the circuit has too many inputs for its size.

    >>> count_by_simulation(Goal(Circuit(["a", "b"], [("or", [0, 1])], {"out": 2}), {"out": True}))
    3
    """
    circuit = goal.circuit
    parallel = min(len(circuit.inputs), _PARALLEL_INPUTS)
    looped = len(circuit.inputs) - parallel
    operations = len(circuit.inputs) + sum(1 + len(operands) for _, operands in circuit.gates)
    if looped and operations * 2**looped > _MAX_OPERATIONS:
        return None
    all_true, found = 2 ** (2**parallel) - 1, 0
    for rest in product((0, all_true), repeat=looped):
        values = simulate(circuit, [*_input_patterns(parallel), *rest], all_true)
        satisfied = all_true
        for name, wanted in goal.required.items():
            output = values[circuit.outputs[name]]
            satisfied &= output if wanted else ~output
        found += satisfied.bit_count()
    return found


@cache
def _input_patterns(inputs: int) -> list[int]:
    """Return for each input an integer whose bit m is its value in assignment m.

    >>> [f"{pattern:04b}" for pattern in _input_patterns(2)]
    ['1010', '1100']
    """
    runs = [2**place for place in range(inputs)]
    return [int(("1" * run + "0" * run) * (2**inputs // (2 * run)), base=2) for run in runs]


# Enumeration by dynamic programming
#
# The cells are decided one at a time. A clue is *open* if some but not all of its cells are decided. Two partial
# placements can be completed in the same ways if every open clue has seen the same number of mines in both. That list
# of numbers is a *state*, and only the number of ways to reach each state is kept. The mine total is one more clue,
# which touches every cell.
#
#     board ? 1 ?     start           no open clue: 1 way
#                     first cell      the clue has seen 0: 1 way; it has seen 1: 1 way
#                     second cell     no open clue: 2 ways, which is the count
#
# A backward pass gives the ways to finish from each state, and so the placements with a mine under each cell.

_MAX_CELLS = 10_000
_MAX_STATES = 50_000  # over all cells: about a third of a second

_State = tuple[int, ...]  # the mines that each unfinished rule has seen
_NO_OPEN_RULES: _State = ()


class Enumeration(NamedTuple):
    """The number of `placements`, and for each covered cell in row order, how many of them have a mine there."""

    placements: int
    mines: list[int]


class _Requirement(NamedTuple):
    """One rule as seen from one of its cells. The rule `needs` so many mines, and has `later` cells after this one."""

    rule: int
    needs: int
    later: int


class _Step(NamedTuple):
    """The decision on one cell. The state before it lists the rules `open_before`, and the next state `open_after`."""

    cell: int
    requirements: list[_Requirement]
    open_before: list[int]
    open_after: list[int]


def enumerate_placements(board: Board) -> Enumeration | None:
    """Count a board's placements exactly, without a solver. Return None if that would take too many cells or states.

    >>> enumerate_placements(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1))
    Enumeration(placements=2, mines=[1, 1, 0])
    """
    if board.cells.size > _MAX_CELLS:
        return None
    system = rules_of_board(board)
    impossible = Enumeration(0, [0] * system.variables)
    if any(not 0 <= rule.least <= len(rule.literals) for rule in system.rules):
        return impossible

    history: list[tuple[_Step, Counter[_State]]] = []
    ways_to, states = Counter({_NO_OPEN_RULES: 1}), 0
    for step in _steps(system, _cell_order(system, has_total=board.mines is not None)):
        if (states := states + len(ways_to)) > _MAX_STATES:
            return None
        history.append((step, ways_to))
        reaching, ways_to = ways_to, Counter()
        for state, ways in reaching.items():
            for _, after in _transitions(step, state):
                ways_to[after] += ways
        if not ways_to:
            return impossible

    mines = [0] * system.variables
    ways_from = Counter({_NO_OPEN_RULES: 1})
    for step, reaching in reversed(history):
        finishing, ways_from = ways_from, Counter()
        for state, ways in reaching.items():
            for is_mine, after in _transitions(step, state):
                ways_from[state] += finishing[after]
                if is_mine:
                    mines[step.cell - 1] += ways * finishing[after]
    return Enumeration(ways_to[_NO_OPEN_RULES], mines)


def _transitions(step: _Step, state: _State) -> Iterator[tuple[bool, _State]]:
    """Yield each choice for the cell that leaves all its rules satisfiable, with the state that it leads to."""
    for is_mine in (False, True):
        seen = dict(zip(step.open_before, state, strict=True))
        for requirement in step.requirements:
            mines = seen[requirement.rule] = seen.get(requirement.rule, 0) + is_mine
            if not mines <= requirement.needs <= mines + requirement.later:
                break
        else:
            yield is_mine, tuple([seen[rule] for rule in step.open_after])


def _cell_order(system: RuleSet, has_total: bool) -> list[int]:
    """Order the cells breadth first along the clues, so that few are open at once. Any order gives the same answer."""
    linked: dict[int, list[int]] = {cell: [] for cell in range(1, system.variables + 1)}
    for rule in system.rules[:-1] if has_total else system.rules:
        for cell in rule.literals:
            linked[cell] += rule.literals
    order: list[int] = []
    while linked:
        queue = [next(iter(linked))]
        for cell in queue:
            if cell in linked:
                order.append(cell)
                queue += linked.pop(cell)
    return order


def _steps(system: RuleSet, order: list[int]) -> Iterator[_Step]:
    position = {cell: place for place, cell in enumerate(order)}
    requirements: dict[int, list[_Requirement]] = {cell: [] for cell in order}
    for number, rule in enumerate(system.rules):
        for later, cell in enumerate(sorted(rule.literals, key=position.__getitem__, reverse=True)):
            requirements[cell].append(_Requirement(number, rule.least, later))
    unfinished: set[int] = set()
    for cell in order:
        before = sorted(unfinished)
        unfinished |= {requirement.rule for requirement in requirements[cell]}
        unfinished -= {requirement.rule for requirement in requirements[cell] if not requirement.later}
        yield _Step(cell, requirements[cell], before, sorted(unfinished))


# Outside solvers
#
# They get the rules as they are. Each library is imported only when it is used.

_MAX_LISTED = 100_000


def _is_clause(rule: Rule) -> bool:
    return rule.least == 1 and rule.most >= len(rule.literals)


def _is_impossible(system: RuleSet) -> bool:
    return any(rule.least > len(rule.literals) or rule.most < 0 for rule in system.rules)


def pysat_satisfiable(system: RuleSet) -> bool:
    from pysat.solvers import Gluecard4

    if _is_impossible(system):
        return False
    with Gluecard4() as solver:
        for rule in system.rules:
            literals = list(rule.literals)
            if _is_clause(rule):
                solver.add_clause(literals)
            elif literals:
                solver.add_atmost(literals, rule.most)
                solver.add_atmost([-literal for literal in literals], len(literals) - rule.least)
        return bool(solver.solve())


def ortools_satisfiable(system: RuleSet) -> bool:
    return ortools_count_up_to(system, up_to=1) > 0


def ortools_count(system: RuleSet) -> int:
    if (found := ortools_count_up_to(system, up_to=_MAX_LISTED)) == _MAX_LISTED:
        raise LimitError(f"there are {_MAX_LISTED:,} solutions or more, too many to list")
    return found


def ortools_count_up_to(system: RuleSet, up_to: int) -> int:
    """Return the number of solutions, or `up_to` if there are more."""
    from ortools.sat.python import cp_model

    if _is_impossible(system):
        return 0
    model = cp_model.CpModel()
    value: dict[int, Any] = {}
    for variable in range(1, system.variables + 1):
        value[variable] = model.new_bool_var("")
        value[-variable] = ~value[variable]
    for rule in system.rules:
        literals = [value[literal] for literal in rule.literals]
        if _is_clause(rule):
            model.add_bool_or(literals)
        elif literals:
            model.add_linear_constraint(cp_model.LinearExpr.sum(literals), rule.least, rule.most)

    class Lister(cp_model.CpSolverSolutionCallback):  # type: ignore[misc]
        found = 0

        def on_solution_callback(self) -> None:
            self.found += 1
            if self.found == up_to:
                self.stop_search()

    solver, lister = cp_model.CpSolver(), Lister()
    solver.parameters.num_workers = 1
    solver.parameters.enumerate_all_solutions = up_to > 1
    status = solver.solve(model, lister)
    if lister.found < up_to and status not in (cp_model.OPTIMAL, cp_model.INFEASIBLE):
        raise RuntimeError(f"CP-SAT stopped with status {solver.status_name(status)}")
    return min(lister.found, up_to)


def ganak_count(system: RuleSet) -> int:
    """Count the solutions of rules that are all clauses, as those of a circuit are."""
    from pyganak import Counter

    assert all(map(_is_clause, system.rules))
    counter = Counter()
    counter.new_vars(system.variables)
    counter.add_clauses([list(rule.literals) for rule in system.rules])
    try:
        return int(counter.count())
    except ValueError:
        raise LimitError("the count has more digits than pyganak can return") from None
