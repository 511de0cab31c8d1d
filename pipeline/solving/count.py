"""Exact numbers of solutions, and the chance of a mine under each covered cell."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial, reduce
from operator import and_, mul, or_

import numpy as np

from pipeline.core.arrays import Bools, Floats, Ints
from pipeline.core.errors import LimitError
from pipeline.core.plugins import Count, require_ganak, validate_value
from pipeline.model import logic
from pipeline.model.board import Board
from pipeline.model.cnf import Cnf, encode
from pipeline.model.constraints import Clues, Constraints, LinearRow, extract_clues, from_rows, join_constraints
from pipeline.model.logic import SumOfProducts, TruthTable, is_negated, negation, variable_of
from pipeline.solving import settings
from pipeline.solving.auto import Bands, after_presolve, of_wide
from pipeline.solving.diagram import Solutions, solutions_of
from pipeline.solving.diagram.building import FULL_EFFORT, Effort, TooWide
from pipeline.solving.diagram.counting import Counting, estimate
from pipeline.solving.interrupts import run_interruptibly, run_user_call
from pipeline.solving.meter import Meter
from pipeline.solving.polynomials import Cost, Polynomial, Tally, cost_of_tally, shares
from pipeline.solving.positions import position_of
from pipeline.solving.presolve.engine import Presolved
from pipeline.solving.presolve.trail import define_cells
from pipeline.solving.problem import Problem, Total, component_labels, parts
from pipeline.solving.settings import threshold

# The ways in which a count can be reached. The values are those of the column `counting_route`.


class Route(StrEnum):
    ARITHMETIC = "arithmetic"  # nothing was left to search: no solution, or only cells that no clue constrains
    DECOMPOSITION = "decomposition"
    EXHAUSTIVE = "exhaustive"
    FLOATING_POINT = "floating point"  # beside the decomposition, for probabilities that are not exact
    SOLVER = "solver"  # found no solution, where Ganak would have had to count
    GANAK = "ganak"


def libraries_of_routes(routes: Collection[str]) -> set[str]:
    """Ganak's route lists the solutions with CaDiCaL where they are few."""
    by_route = {Route.GANAK: {"pyganak", "python-sat"}, Route.SOLVER: {"highspy", "python-sat"}}
    return {library for route, libraries in by_route.items() if route in routes for library in libraries}


# Counting one part of a problem that is too wide for a diagram, with Ganak.


_MAX_GANAK_VARIABLES = 14_000  # pyganak cannot return a count of more than 4,300 digits
_MAX_GANAK_CALLS = 5000
_MAX_GANAK_TOTAL = 400
_MAX_ENUMERATED = 2000


class Wide:
    """Ganak counts but cannot track a sum, so it is called once for each total that the part can have."""

    def __init__(self, system: Constraints, weights: Ints) -> None:
        """Raises `LimitError` at once for a part that is out of reach. Nothing is counted yet."""
        self._system, self._weights = system, weights
        self.lowest, self.span = int(weights[weights < 0].sum()), int(np.abs(weights).sum())
        if system.num_variables > _MAX_GANAK_VARIABLES or self.span > threshold(_MAX_GANAK_TOTAL, low=20):
            advice = "; it may be possible without the mine total (--ignore-total)" if self.span else ""
            raise LimitError(
                f"a part of {system.num_variables:,} variables is too wide and too large to count{advice};"
                " solving, and inferring the certain cells, need no count"
            )

    @cached_property
    def _cnfs(self) -> list[Cnf]:
        if not self.span:
            return [encode(self._system, "exact")]
        terms = np.flatnonzero(self._weights)
        totals = range(self.lowest, self.lowest + self.span + 1)
        rows = ((terms.tolist(), self._weights[terms].tolist(), total, total) for total in totals)
        return [encode(join_constraints(self._system, from_rows(0, [row])), "exact") for row in rows]

    @cached_property
    def polynomial(self) -> Polynomial:
        require_ganak()  # only now: a solver may yet show that there is nothing to count
        return Polynomial(self.lowest, run_interruptibly(lambda: [ganak(cnf) for cnf in self._cnfs], in_place=False))

    def mines(self, weights: Sequence[int]) -> list[int]:
        """For each variable, the sum of `weights[total - lowest]` over the solutions in which it is true."""
        count = self._system.num_variables
        used = [entry for entry in zip(self._cnfs, self.polynomial.counts, weights, strict=True) if all(entry[1:])]
        few = threshold(_MAX_ENUMERATED, low=4)
        if count * sum(solutions > few for _, solutions, _ in used) > threshold(_MAX_GANAK_CALLS, low=100):
            raise LimitError(
                f"a part of {count:,} variables is too wide, and has too many solutions, for probabilities"
            )
        sums = [0] * count
        for cnf, solutions, weight in used:
            way = _enumerated if solutions <= few else _counted
            each = run_interruptibly(partial(way, cnf, count), in_place=False)
            sums = [so_far + weight * mines for so_far, mines in zip(sums, each, strict=True)]
        return sums


def ganak(cnf: Cnf, *true: int) -> int:
    from pyganak import Counter

    counter = Counter()
    counter.new_vars(cnf.variables)
    counter.add_clauses([*cnf, *([variable] for variable in true)])
    try:
        return counter.count()
    except ValueError:
        raise LimitError("the count of one part has more digits than pyganak can return") from None


def _counted(cnf: Cnf, count: int) -> list[int]:
    """As `_enumerated`, for solutions that are too many to list."""
    return [ganak(cnf, variable + 1) for variable in range(count)]


def _enumerated(cnf: Cnf, count: int) -> list[int]:
    """In how many solutions each of the first variables is true."""
    from pipeline.solving.backends.sat import CADICAL, loaded, model_of

    mines = np.zeros(count, np.int64)
    with loaded(CADICAL, cnf) as solver:
        while solver.solve():
            values = model_of(solver, count)
            mines += values
            solver.add_clause((np.arange(1, count + 1) * np.where(values, -1, 1)).tolist())
    return mines.tolist()


# A problem split for counting: one diagram for its narrow parts, and Ganak for each wide one.


CLAUSE_EFFORT = Effort(width=14)  # clauses forbid so little that a table is nearly full
_MAX_WEIGHED_SOLUTIONS = 10**9
_OWN_BYTES = 120 * 2**20  # the interpreter, its libraries and the board
_BYTES_PER_SHARE = 300  # a box's step in Python takes as long as multiplying so many


class Countable:
    """Made by `countable_of`. The costs are known before anything is counted."""

    def __init__(self, narrow: Solutions, wide: list[tuple[Ints, Wide]], free: int) -> None:
        """`wide` has the variables of each such part, and `free` counts those that are in no row and weigh nothing."""
        self.narrow, self._wide, self._free = narrow, wide, free
        self.routes = {Route.GANAK} if wide else set()
        if narrow.diagram.layers or not wide:
            self.routes.add(Route.DECOMPOSITION if narrow.diagram.layers else Route.ARITHMETIC)

    @property
    def is_narrow(self) -> bool:
        return not self._wide

    @cached_property
    def _counting(self) -> Counting:
        return Counting(self.narrow.diagram)

    def cost(self, with_chances: bool) -> Cost:
        counting, goal = self._counting, self.narrow.goal
        bits = int(counting.bits.sum()) + sum(len(variables) for variables, _ in self._wide)
        span = int((counting.spans - 1).sum()) + sum(part.span for _, part in self._wide)
        lowest = int(counting.lowest.sum()) + sum(part.lowest for _, part in self._wide)
        room = max(0, min(goal.most - lowest, lowest + span - goal.least))
        whole_bits = bits + min(goal.spare, math.ceil(room * math.log2(goal.spare + 1)))
        number = len(counting.bits) + len(self._wide)
        cost = counting.cost_of_counts().then(
            cost_of_tally(number, bits, span, room, whole_bits if with_chances else None)
        )
        if with_chances:
            digits = int((counting.spans[counting.part_of_boxes()] + 2).sum())  # two more for the divisions
            completions = int(counting.spans.sum()) * whole_bits // 8
            shares_work = digits * whole_bits // 8 + _BYTES_PER_SHARE * len(self.narrow.diagram.boxes.sizes)
            cost = cost.then(counting.cost_of_mines()).then(Cost(0, shares_work)).beside(completions)
        return cost.beside(self.narrow.diagram.held_bytes + _OWN_BYTES)

    def count(self) -> int:
        return self._tally(keep_tree=False).count << self._free

    def _tally(self, keep_tree: bool) -> Tally:
        polynomials = self._counting.polynomials()
        for _, part in self._wide:
            polynomials.append(part.polynomial)
            if not any(part.polynomial.counts):
                break
        return Tally(polynomials, self.narrow.goal.spare, self.narrow.goal.most, keep_tree)

    def chances(self) -> Floats | None:
        """For each variable, a row with its chances of being true and false. None if there is no solution."""
        tally, narrow = self._tally(keep_tree=True), self.narrow
        if not tally.count:
            return None
        completions = list(tally.completions())
        by_box = [
            shares(sum(map(mul, mines, completions[part])), tally.count * size)
            for (part, mines), size in zip(self._counting.mines(), narrow.diagram.boxes.sizes.tolist(), strict=True)
        ]
        pairs = np.array([*by_box, (0.5, 0.5)])[narrow.diagram.boxes.of_variable]  # no box is box -1
        heavy = tally.spare_shares()
        pairs[narrow.spare] = np.where(narrow.weights[narrow.spare, None] < 0, heavy[::-1], heavy)
        for (variables, part), ways in zip(self._wide, completions[len(narrow.diagram.parts) :], strict=False):
            pairs[variables] = [shares(mines, tally.count) for mines in part.mines(ways)]
        return pairs


def countable_of(problem: Problem, meter: Meter, may_give_up: bool = False) -> Countable | None:
    """None only if there is no solution. Raises `TooWide` only if it `may_give_up`."""
    weights = problem.weights()
    rest, is_wide = problem, np.zeros(len(weights), bool)
    wide: list[tuple[Ints, Wide]] = []
    while True:
        try:
            narrow = solutions_of(rest, CLAUSE_EFFORT if problem.is_clausal() else FULL_EFFORT)
            break
        except TooWide as error:
            if may_give_up:
                raise
            is_wide |= problem.components_with(error.cut)
        system = problem.rows_within(is_wide)
        wide = [
            (variables, Wide(part, weights[variables])) for variables, part in parts(system, component_labels(system))
        ]
        total = problem.total and Total(np.where(is_wide, 0, weights), problem.total.target)
        rest = Problem(problem.rows_within(~is_wide), total)
    if narrow is None or not (wide or narrow.is_within_reach):
        return None
    if wide:
        rows = Problem(problem.rows_within(is_wide))
        if (values := of_wide(rows, is_wide, meter)) is None:  # which a solver finds far sooner than Ganak
            meter.routes.add(Route.SOLVER)
            return None
        _check_few_solutions(Problem(problem.rows_within(problem.components_with(is_wide & (weights != 0)))), values)
    free = int(np.count_nonzero(problem.free()))
    return Countable(narrow.pruned(), sorted(wide, key=lambda one: len(one[0])), free)


def _check_few_solutions(weighty: Problem, values: Bools) -> None:
    """A total keeps Ganak from splitting a part, so it all but lists the solutions. Bands show if they are too many."""
    if not len(weighty.system):
        return
    diagram = Bands(weighty, ~weighty.loose()).near(values).solutions.diagram
    if diagram.log_counts()[diagram.parts].max(initial=0) > math.log2(_MAX_WEIGHED_SOLUTIONS):
        raise LimitError(
            "a part is too wide, and has too many solutions, to count under the mine total; it may be possible without"
            " the total (--ignore-total); solving, and inferring the certain cells, need no count"
        )


# The chance of each variable of a problem: exact where that is within reach, and else in floating point.


MAX_ERROR = 1e-6
_EXACT_WORK = 500_000_000  # bytes of products, which take a few seconds


@dataclass(frozen=True, eq=False)
class Chances:
    """For each variable, the chances that it is true and that it is false; each is 0 only if impossible.

    `error_bound` is None if they are ratios of exact counts, rounded once.
    """

    true: Floats
    false: Floats
    error_bound: float | None = None


def floating_point_notice(error_bound: float) -> str:
    """The label of such probabilities. The bound is rounded up.

    >>> floating_point_notice(2.1e-10)
    'the probabilities are in floating point, each within 1e-09 of the truth; the certain cells are exact'
    """
    within = 10.0 ** math.ceil(math.log10(error_bound))
    return (
        f"the probabilities are in floating point, each within {within:.0e} of the truth; the certain cells are exact"
    )


def chances_of(countable: Countable, arithmetic: settings.Arithmetic, memory_mb: int) -> Chances | None:
    """None if there is no solution. Ganak counts in whole numbers, so a problem with a wide part has no choice."""
    cost = countable.cost(with_chances=True)
    is_cheap = cost.work <= threshold(_EXACT_WORK, low=5000) and cost.needed_mb <= memory_mb
    if countable.is_narrow and (arithmetic == "float" or (arithmetic == "auto" and not is_cheap)):
        if countable.narrow.one() is None:
            return None
        if (chances := _floating(countable.narrow)) is not None:
            return chances
        if arithmetic == "float":
            raise LimitError(f"floating point cannot promise an error below {MAX_ERROR:g} here; try exact arithmetic")
    remedy = ", or allow floating point (--arithmetic auto)" if arithmetic == "exact" and countable.is_narrow else ""
    cost.check(memory_mb, "working out exact probabilities", remedy)
    pairs = countable.chances()
    return None if pairs is None else Chances(*pairs.T)


def _floating(solutions: Solutions) -> Chances | None:
    """What is certain is found exactly, and nothing else is rounded to it. None if the error could be too large."""
    found = estimate(solutions.diagram, solutions.goal)
    if not found.error_bound <= MAX_ERROR:
        return None
    true = solutions.by_variable(found.boxes, 0.5)
    true[solutions.spare] = np.where(solutions.weights[solutions.spare] < 0, 1 - found.spare, found.spare)
    possible = solutions.possible()
    true = np.where(possible.true, np.where(possible.false, np.clip(true, math.ulp(0), 1), 1.0), 0.0)
    return Chances(true, np.where(possible.false, np.maximum(1 - true, math.ulp(0)), 0.0), found.error_bound)


# Chances by trying every assignment at once, for a circuit's board that presolve has left with few variables.
#
# Such a board is too wide for a decomposition, and has far too many cells to ask Ganak about each.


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
    tables = [0, *(column & solutions for column in logic.variable_tables(problem.system.num_variables))]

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
    columns, solutions = logic.variable_tables(count), logic.true_table(count)
    for variables, weights, low, high in rows:
        by_sum = {0: solutions}  # the assignments that are left, by the sum of the row's terms so far
        for variable, weight in zip(variables, weights, strict=True):
            before, column = by_sum, columns[variable]
            by_sum = {total: table & ~column for total, table in before.items()}
            for total, table in before.items():
                by_sum[total + weight] = by_sum.get(total + weight, 0) | (table & column)
        solutions = sum(table for total, table in by_sum.items() if low <= total <= high)
    return solutions


_WITHOUT_TOTAL = ", or leave out the mine total (--ignore-total); probabilities need no exact count"


def count(
    board: Board, *, presolve: bool = True, timeout: float | None = None, memory_mb: int = settings.DEFAULT_MEMORY_MB
) -> int:
    """The number of placements that fit the board. Raises `LimitError` if it is out of reach.

    It is exact, except that wide components go to Ganak, which has a tiny chance of a wrong count. A count whose
    numbers would take more than `memory_mb` is refused before they are made.

    >>> count(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1))
    2
    """
    memory_mb = checked_memory(memory_mb)
    return run_user_call(timeout, lambda: count_solutions(board, presolve, Meter(), memory_mb))


def checked_memory(memory_mb: int) -> int:
    return int(validate_value(memory_mb, Count, "memory_mb"))


def count_solutions(board: Board, presolve: bool, meter: Meter, memory_mb: int = settings.DEFAULT_MEMORY_MB) -> int:
    with meter.stage("solve"):
        if presolve and (position := position_of(board)):
            meter.routes.add(Route.DECOMPOSITION)
            return position.count()
    with meter.stage("extract"):
        clues = extract_clues(board)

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


def cell_chances(
    clues: Clues, presolve: bool, meter: Meter, arithmetic: settings.Arithmetic, memory_mb: int
) -> Chances | None:
    """None if the board is inconsistent."""

    def work(reduced: Presolved, may_give_up: bool) -> Chances | None:
        with meter.stage("encode"):
            problem, literals, gates = define_cells(reduced)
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
