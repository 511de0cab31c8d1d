"""Count the placements that fit a board, and compute the probability of a mine under each covered cell.

The board is presolved, and split into its connected parts. One
diagram counts all the narrow parts, and Ganak counts each wide one. Every part is counted by its number of mines, and
`polynomials` combines those counts under the mine total. The cost is checked before any long number is made.

Probabilities are exact where that is affordable, and otherwise computed in floating point. If presolve leaves very few
variables, they come from trying every assignment.
"""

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
from pipeline.model.board import Board, require_board
from pipeline.model.cnf import Cnf, encode
from pipeline.model.constraints import Clues, Constraints, LinearRow, extract_clues, from_rows, join_constraints
from pipeline.model.logic import SumOfProducts, TruthTable, is_negated, negation, variable_of
from pipeline.solving.auto import Bands, solve_wide
from pipeline.solving.diagram import Solutions, solutions_of
from pipeline.solving.diagram.building import CLAUSE_EFFORT, FULL_EFFORT, TooWide
from pipeline.solving.diagram.counting import ExactCounter, estimate_probabilities
from pipeline.solving.interrupts import run_interruptibly, run_user_call
from pipeline.solving.meter import Meter
from pipeline.solving.polynomials import Cost, Polynomial, TotalCounter, cost_of_combining, shares
from pipeline.solving.presolve.trail import Presolved, define_cells
from pipeline.solving.problem import Problem, Total, component_labels, split_by_label
from pipeline.solving.settings import DEFAULT_MEMORY_MB, Arithmetic, threshold
from pipeline.solving.solve import run_after_presolve

_MAX_ERROR = 1e-6
_EXACT_WORK = 500_000_000  # products of this many bytes take a few seconds
_BASE_BYTES = 120 * 2**20  # the interpreter, its libraries and the board
_BYTES_PER_SHARE = 300  # the Python overhead for one box takes as long as multiplying this many bytes
_WITHOUT_TOTAL = ", or leave out the mine total (--ignore-total); probabilities need no exact count"

_MAX_GANAK_VARIABLES = 14_000  # pyganak cannot return a count of more than 4,300 digits
_MAX_GANAK_CALLS = 5000
_MAX_GANAK_TOTAL = 400
_MAX_WEIGHTED_SOLUTIONS = 10**9
_MAX_ENUMERATED = 2000  # up to this many solutions are listed instead of counted once for each variable

_MAX_EXHAUSTIVE_VARIABLES = 20
_MAX_EXHAUSTIVE_BITS = 2**32  # in the truth tables of all the gates together


class Route(StrEnum):
    """The methods that can produce a count. The values are those of the column `counting_route`."""

    ARITHMETIC = "arithmetic"  # nothing was left to search: no solution, or only cells that no clue constrains
    DECOMPOSITION = "decomposition"
    EXHAUSTIVE = "exhaustive"
    FLOATING_POINT = "floating point"  # in addition to the decomposition, for probabilities that are not exact
    SOLVER = "solver"  # a solver found no solution, so Ganak was not needed
    GANAK = "ganak"


def libraries_of_routes(routes: Collection[str]) -> set[str]:
    """Return the solver libraries that these routes may use. Ganak's lists few solutions with CaDiCaL."""
    by_route = {Route.GANAK: {"pyganak", "python-sat"}, Route.SOLVER: {"highspy", "python-sat"}}
    return {library for route, libraries in by_route.items() if route in routes for library in libraries}


@dataclass(frozen=True, eq=False)
class Probabilities:
    """For each variable, the probabilities that it is true and that it is false. Each is 0 only if impossible.

    `error_bound` is None if they are ratios of exact counts, rounded once.
    """

    true: Floats
    false: Floats
    error_bound: float | None = None


def count(
    board: Board, *, presolve: bool = True, timeout: float | None = None, memory_mb: int = DEFAULT_MEMORY_MB
) -> int:
    """Return the number of placements that fit the board. Ganak counts the hardest boards, with a tiny chance of error.

    >>> count(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1))
    2
    """
    require_board(board)
    memory_mb = validate_memory(memory_mb)
    return run_user_call(timeout, lambda: count_solutions(board, presolve, Meter(), memory_mb))


def validate_memory(memory_mb: int) -> int:
    """Return the memory limit as an integer, or raise `InputError` if it is not a valid one."""
    return int(validate_value(memory_mb, Count, "memory_mb"))


def count_solutions(board: Board, presolve: bool, meter: Meter, memory_mb: int = DEFAULT_MEMORY_MB) -> int:
    """Do the work of `count`, or of a trial that counts, and record its stages and routes in `meter`."""
    with meter.stage("extract"):
        clues = extract_clues(board)

    def work(reduced: Presolved, may_give_up: bool) -> int | None:
        with meter.stage("solve"):
            if (plan := plan_count(reduced.problem, meter, may_give_up)) is None:
                return None
            remedies = "" if reduced.problem.total is None else _WITHOUT_TOTAL
            plan.cost(with_probabilities=False).check(memory_mb, "an exact count of this board", remedies)
            meter.routes |= plan.routes
            return plan.count()

    found = run_after_presolve(clues, presolve, meter, work)
    if not meter.routes:
        meter.routes.add(Route.ARITHMETIC)
    return found or 0


def cell_probabilities(
    clues: Clues, presolve: bool, meter: Meter, arithmetic: Arithmetic, memory_mb: int
) -> Probabilities | None:
    """Return the probabilities of the board's covered cells, or None if the board is inconsistent."""

    def work(reduced: Presolved, may_give_up: bool) -> Probabilities | None:
        with meter.stage("encode"):
            problem, literals, gates = define_cells(reduced)
        with meter.stage("solve"):
            if arithmetic != "float" and can_enumerate(reduced.problem, gates):
                meter.routes.add(Route.EXHAUSTIVE)
                found = exhaustive_probabilities(reduced.problem, gates)
            elif plan := plan_count(problem, meter, may_give_up):
                meter.routes |= plan.routes
                found = variable_probabilities(plan, arithmetic, memory_mb)
            else:
                found = None
        if found is None:
            return None
        by_literal = np.concatenate([[0.0, 1.0], np.column_stack([found.true, found.false]).ravel()])
        return Probabilities(by_literal[literals], by_literal[negation(literals)], found.error_bound)

    probabilities = run_after_presolve(clues, presolve, meter, work)
    if probabilities is not None and probabilities.error_bound is not None:
        meter.routes.add(Route.FLOATING_POINT)
    if not meter.routes:
        meter.routes.add(Route.ARITHMETIC)
    return probabilities


def floating_point_notice(error_bound: float) -> str:
    """Return the label for probabilities in floating point. The bound is rounded up to a power of ten.

    >>> floating_point_notice(2.1e-10)
    'the probabilities are in floating point, each within 1e-09 of the exact value; the certain cells are exact'
    """
    within = 10.0 ** math.ceil(math.log10(error_bound))
    return (
        f"the probabilities are in floating point, each within {within:.0e} of the exact value; the certain cells are"
        " exact"
    )


# Counting a problem part by part


class CountingPlan:
    """A problem split for counting: one diagram for its narrow parts, and Ganak for each wide one."""

    def __init__(self, narrow: Solutions, wide: "list[tuple[Ints, _WidePart]]", free: int) -> None:
        """`wide` pairs each wide part with its variables, and `free` is the number of free variables."""
        self.narrow, self._wide, self._free = narrow, wide, free
        self.routes = {Route.GANAK} if wide else set()
        if narrow.diagram.layers or not wide:
            self.routes.add(Route.DECOMPOSITION if narrow.diagram.layers else Route.ARITHMETIC)

    @property
    def is_narrow(self) -> bool:
        return not self._wide

    @cached_property
    def _counter(self) -> ExactCounter:
        return ExactCounter(self.narrow.diagram)

    def cost(self, with_probabilities: bool) -> Cost:
        """Return what the count, or the exact probabilities, will cost. Ganak's own cost is unknown and left out."""
        counter, goal = self._counter, self.narrow.goal
        bits = int(counter.bits.sum()) + sum(len(variables) for variables, _ in self._wide)
        span = int((counter.spans - 1).sum()) + sum(part.span for _, part in self._wide)
        lowest = int(counter.lowest.sum()) + sum(part.lowest for _, part in self._wide)
        room = max(0, min(goal.most - lowest, lowest + span - goal.least))
        whole_bits = bits + min(goal.spare, math.ceil(room * math.log2(goal.spare + 1)))
        number = len(counter.bits) + len(self._wide)
        cost = counter.cost_of_counts().then(
            cost_of_combining(number, bits, span, room, whole_bits if with_probabilities else None)
        )
        if with_probabilities:
            digits = int((counter.spans[counter.part_of_boxes()] + 2).sum())  # two more for the divisions
            completions = int(counter.spans.sum()) * whole_bits // 8
            shares_work = digits * whole_bits // 8 + _BYTES_PER_SHARE * len(self.narrow.diagram.boxes.sizes)
            cost = cost.then(counter.cost_of_mines()).then(Cost(0, shares_work)).plus_memory(completions)
        return cost.plus_memory(self.narrow.diagram.memory_bytes + _BASE_BYTES)

    def count(self) -> int:
        return self._combine(keep_tree=False).count << self._free

    def _combine(self, keep_tree: bool) -> TotalCounter:
        """Count each part, and combine the counts. A wide part without solutions makes later ones needless."""
        polynomials = self._counter.polynomials()
        for _, part in self._wide:
            polynomials.append(part.polynomial)
            if not any(part.polynomial.counts):
                break
        return TotalCounter(polynomials, self.narrow.goal.spare, self.narrow.goal.most, keep_tree)

    def probabilities(self) -> Floats | None:
        """Return each variable's probabilities of being true and false, or None if there is no solution."""
        combined, narrow = self._combine(keep_tree=True), self.narrow
        if not combined.count:
            return None
        completions = list(combined.completions())
        by_box = [
            shares(sum(map(mul, mines, completions[part])), combined.count * size)
            for (part, mines), size in zip(self._counter.mines(), narrow.diagram.boxes.sizes.tolist(), strict=True)
        ]
        pairs = np.array([*by_box, (0.5, 0.5)])[narrow.diagram.boxes.of_variable]  # `NO_BOX` is -1, the last entry
        heavy = combined.spare_shares()
        pairs[narrow.spare] = np.where(narrow.weights[narrow.spare, None] < 0, heavy[::-1], heavy)
        for (variables, part), ways in zip(self._wide, completions[len(narrow.diagram.parts) :], strict=False):
            pairs[variables] = [shares(mines, combined.count) for mines in part.mines(ways)]
        return pairs


def plan_count(problem: Problem, meter: Meter, may_give_up: bool = False) -> CountingPlan | None:
    """Split a problem for counting. The result is None only if there is no solution.

    With `may_give_up`, a problem with a wide part raises `TooWide`.
    """
    weights = problem.weights()
    rest, is_wide = problem, np.zeros(len(weights), bool)
    wide: list[tuple[Ints, _WidePart]] = []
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
            (variables, _WidePart(part, weights[variables]))
            for variables, part in split_by_label(system, component_labels(system))
        ]
        total = problem.total and Total(np.where(is_wide, 0, weights), problem.total.target)
        rest = Problem(problem.rows_within(~is_wide), total)
    if narrow is None or not (wide or narrow.is_within_reach):
        return None
    if wide:
        rows = Problem(problem.rows_within(is_wide))
        if (values := solve_wide(rows, is_wide, meter)) is None:  # a solver shows this far sooner than Ganak
            meter.routes.add(Route.SOLVER)
            return None
        _check_few_solutions(Problem(problem.rows_within(problem.components_with(is_wide & (weights != 0)))), values)
    free = int(np.count_nonzero(problem.free()))
    return CountingPlan(narrow.prune(), sorted(wide, key=lambda one: len(one[0])), free)


def _check_few_solutions(weighted: Problem, values: Bools) -> None:
    """Raise `LimitError` if the bands around one solution already have too many solutions for Ganak.

    A total keeps Ganak from splitting a part, so it nearly lists the solutions one by one.
    """
    if not len(weighted.system):
        return
    diagram = Bands(weighted, ~weighted.loose()).neighbourhood(values).solutions.diagram
    if diagram.log_counts()[diagram.parts].max(initial=0) > math.log2(_MAX_WEIGHTED_SOLUTIONS):
        raise LimitError(
            "a component of the board is too wide, and has too many solutions, to count under the mine total."
            " Counting may be possible without the total (--ignore-total). Solving the board and finding its certain"
            " cells need no count"
        )


def variable_probabilities(plan: CountingPlan, arithmetic: Arithmetic, memory_mb: int) -> Probabilities | None:
    """Return the probabilities of a problem's variables, or None if there is no solution.

    Ganak counts in integers, so a problem with a wide part always gets exact probabilities.
    """
    cost = plan.cost(with_probabilities=True)
    is_cheap = cost.work <= threshold(_EXACT_WORK, low=5000) and cost.needed_mb <= memory_mb
    if plan.is_narrow and (arithmetic == "float" or (arithmetic == "auto" and not is_cheap)):
        if plan.narrow.find_solution() is None:
            return None
        if (probabilities := _floating_probabilities(plan.narrow)) is not None:
            return probabilities
        if arithmetic == "float":
            raise LimitError(
                f"floating point cannot guarantee an error below {_MAX_ERROR:g} on this board; try exact arithmetic"
            )
    remedy = ", or allow floating point (--arithmetic auto)" if arithmetic == "exact" and plan.is_narrow else ""
    cost.check(memory_mb, "computing exact probabilities", remedy)
    pairs = plan.probabilities()
    return None if pairs is None else Probabilities(*pairs.T)


def _floating_probabilities(solutions: Solutions) -> Probabilities | None:
    """Return probabilities in floating point, or None if their error could be too large.

    The certain variables are found exactly, and no other probability is rounded to 0.
    """
    found = estimate_probabilities(solutions.diagram, solutions.goal)
    if not found.error_bound <= _MAX_ERROR:
        return None
    true = solutions.by_variable(found.boxes, 0.5)
    true[solutions.spare] = np.where(solutions.weights[solutions.spare] < 0, 1 - found.spare, found.spare)
    possible = solutions.possible()
    true = np.where(possible.true, np.where(possible.false, np.clip(true, math.ulp(0), 1), 1.0), 0.0)
    return Probabilities(true, np.where(possible.false, np.maximum(1 - true, math.ulp(0)), 0.0), found.error_bound)


# Wide parts, with Ganak


class _WidePart:
    """A part that is too wide for a diagram. Ganak cannot track a sum, so it is called once for each total."""

    def __init__(self, system: Constraints, weights: Ints) -> None:
        """Raise `LimitError` at once if the part is out of reach. Nothing is counted yet."""
        self._system, self._weights = system, weights
        self.lowest, self.span = int(weights[weights < 0].sum()), int(np.abs(weights).sum())
        if system.num_variables > _MAX_GANAK_VARIABLES or self.span > threshold(_MAX_GANAK_TOTAL, low=20):
            advice = " Counting may be possible without the mine total (--ignore-total)." if self.span else ""
            raise LimitError(
                f"a component of {system.num_variables:,} variables is too wide and too large to count.{advice}"
                " Solving the board and finding its certain cells need no count"
            )

    @cached_property
    def _cnfs(self) -> list[Cnf]:
        """One formula for each total that the part can have."""
        if not self.span:
            return [encode(self._system, "exact")]
        terms = np.flatnonzero(self._weights)
        totals = range(self.lowest, self.lowest + self.span + 1)
        rows = ((terms.tolist(), self._weights[terms].tolist(), total, total) for total in totals)
        return [encode(join_constraints(self._system, from_rows(0, [row])), "exact") for row in rows]

    @cached_property
    def polynomial(self) -> Polynomial:
        require_ganak()  # not earlier, since a solver may show that there is nothing to count
        counts = run_interruptibly(lambda: [_run_ganak(cnf) for cnf in self._cnfs], in_place=False)
        return Polynomial(self.lowest, counts)

    def mines(self, weights: Sequence[int]) -> list[int]:
        """Return, for each variable, the sum of `weights[total - lowest]` over the solutions in which it is true."""
        count = self._system.num_variables
        used = [entry for entry in zip(self._cnfs, self.polynomial.counts, weights, strict=True) if all(entry[1:])]
        few = threshold(_MAX_ENUMERATED, low=4)
        if count * sum(solutions > few for _, solutions, _ in used) > threshold(_MAX_GANAK_CALLS, low=100):
            raise LimitError(
                f"a component of {count:,} variables is too wide, and has too many solutions, to compute probabilities"
            )
        sums = [0] * count
        for cnf, solutions, weight in used:
            method = _mines_by_enumeration if solutions <= few else _mines_by_counting
            each = run_interruptibly(partial(method, cnf, count), in_place=False)
            sums = [so_far + weight * mines for so_far, mines in zip(sums, each, strict=True)]
        return sums


def _run_ganak(cnf: Cnf, *true: int) -> int:
    """Count the solutions in which the given literals are true.

    Ganak's cache is probabilistic, so the count has a tiny chance of being wrong. pyganak cannot turn that off. Ganak
    also sometimes prints a line to standard output.
    """
    from pyganak import Counter

    counter = Counter()
    counter.new_vars(cnf.variables)
    counter.add_clauses([*cnf, *([variable] for variable in true)])
    try:
        return counter.count()
    except ValueError:
        raise LimitError("the count of one component has more digits than pyganak can return") from None


def _mines_by_counting(cnf: Cnf, count: int) -> list[int]:
    """Return in how many solutions each of the first `count` variables is true, by one count for each."""
    return [_run_ganak(cnf, variable + 1) for variable in range(count)]


def _mines_by_enumeration(cnf: Cnf, count: int) -> list[int]:
    """Return in how many solutions each of the first `count` variables is true, by listing the solutions."""
    from pipeline.solving.backends.sat import CADICAL, create_solver, model_of

    mines = np.zeros(count, np.int64)
    with create_solver(CADICAL, cnf) as solver:
        while solver.solve():
            values = model_of(solver, count)
            mines += values
            solver.add_clause((np.arange(1, count + 1) * np.where(values, -1, 1)).tolist())
    return mines.tolist()


# Trying every assignment


def can_enumerate(problem: Problem, gates: Sequence[SumOfProducts]) -> bool:
    """Return whether the problem is small enough for `exhaustive_probabilities`."""
    count = problem.system.num_variables
    return count <= threshold(_MAX_EXHAUSTIVE_VARIABLES, low=2) and len(gates) << count <= _MAX_EXHAUSTIVE_BITS


def exhaustive_probabilities(problem: Problem, gates: Sequence[SumOfProducts]) -> Probabilities | None:
    """Return the probabilities of the problem's variables and then of the gates, or None without a solution.

    All assignments are tried at once, on truth tables. This suits a circuit's board that presolve has left with few
    variables: it is too wide for a diagram, and has far too many cells to ask Ganak about each.
    """
    solutions = _solution_table(problem)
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
    return Probabilities(times_true / whole, (whole - times_true) / whole)


def _solution_table(problem: Problem) -> TruthTable:
    """Return the truth table of the assignments that satisfy the rows and the total."""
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
