"""The variables that have one value in all solutions.

A narrow problem's diagram shows them at once. For a wide one, and for a certificate, solutions are collected.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import LimitError
from pipeline.model.cnf import encode
from pipeline.model.constraints import Constraints, join_constraints, restrict_constraints
from pipeline.solving import auto
from pipeline.solving import diagram as descent
from pipeline.solving.auto import Bands, modest_effort
from pipeline.solving.backends.sat import CADICAL, loaded, model_of
from pipeline.solving.count import CLAUSE_EFFORT
from pipeline.solving.diagram import Solutions, solutions_of
from pipeline.solving.diagram.building import TooWide, diagram_of
from pipeline.solving.interrupts import is_quick, run_interruptibly, run_uninterrupted
from pipeline.solving.meter import Meter
from pipeline.solving.problem import Problem, Slack
from pipeline.solving.settings import threshold

Witness = Callable[[Bools], None]

UNDECIDED = -1

_FEW_CLAUSES = 5000  # a solver is done with these before a diagram is planned


def backbone(
    problem: Problem, meter: Meter, witness: Witness, every_cell: bool = False, may_give_up: bool = False
) -> Ints | None:
    """For each variable 0 or 1 if it is fixed, else `UNDECIDED`; None if there is no solution.

    Solutions on the way go to `witness`; with `every_cell`, enough of them for each undecided variable to take both
    values. Raises `TooWide` only if it `may_give_up`.
    """
    wanted = np.ones((2, problem.system.num_variables), bool)
    is_wide = np.zeros(problem.system.num_variables, bool)
    try:
        with meter.stage("solve"):
            solutions = _narrow_solutions(problem)
            if solutions is None or (first := solutions.one()) is None:
                return None
            wanted = solutions.possible().by_value()
        if not every_cell:
            witness(first)
            return _fixed(wanted)
    except TooWide as wide:
        if may_give_up:
            raise
        is_wide = problem.components_with(wide.cut)
        if (first := auto.of_wide(problem, is_wide, meter)) is None:
            return None

    def collect() -> Collected:
        return Collector(problem, is_wide, meter, every_cell).collect(first, wanted)

    seen, found = run_interruptibly(lambda: run_uninterrupted(collect), is_quick(problem.system, 0), meter)
    for packed in found:
        witness(np.unpackbits(packed, count=len(first)).view(bool))
    return _fixed(seen)


def _narrow_solutions(problem: Problem) -> Solutions | None:
    if not problem.is_clausal():
        return solutions_of(problem)
    if len(problem.system) <= threshold(_FEW_CLAUSES, low=20):
        raise TooWide(~problem.loose())
    return solutions_of(problem, CLAUSE_EFFORT)


def _fixed(possible: Bools) -> Ints:
    return np.where(possible.all(axis=0), UNDECIDED, possible[1]).astype(np.int8)


# Solutions of a problem's rows, whatever its total, that have as many wanted values as can be found.


class Proposer(ExitStack):
    """A diagram gives the very best solution. Else one incremental CaDiCaL is told to prefer the wanted values.

    `known` is a solution with no wanted value. Proposals stay close to it, so that their totals do too.
    """

    def __init__(self, problem: Problem, known: Bools, meter: Meter, may_use_diagram: bool) -> None:
        super().__init__()
        self._problem, self.known, self._meter, self._may_use_diagram = problem, known, meter, may_use_diagram
        self._is_loose = problem.loose()
        self._solver: Any = None

    def solution_with(self, wanted: Bools) -> Bools | None:
        """With at least one value of `wanted[value, variable]`, or None if there is none.

        Values that turn out to be in no solution are struck from `wanted`. Later calls may want only fewer.
        """
        has_wish = wanted.any(axis=0)
        wishes = has_wish & ~self._is_loose
        values = self._of_rows(wishes) if wishes.any() else None
        if values is None:
            wanted[:, wishes] = False
            if not wanted.any():
                return None
            values = self.known
        return np.where(self._is_loose, self.known ^ has_wish, values)

    def _of_rows(self, wishes: Bools) -> Bools | None:
        if self._may_use_diagram:
            with suppress(TooWide), self._meter.stage("solve"):
                gains = np.where(wishes, np.where(self.known, -1, 1), 0)
                diagram = diagram_of(self._problem.system, gains, modest_effort(self._problem))
                assert diagram is not None
                values = descent.extreme(diagram, greatest=True)
                return values if (wishes & (values != self.known)).any() else None
            self._may_use_diagram = False
        if self._solver is None:
            self._load(wishes)
        # The clause of the wanted values holds only while its own variable is assumed.
        own_wishes = wishes[self._loaded]
        preferred = np.arange(1, len(self._loaded) + 1) * np.where(self.known[self._loaded] ^ own_wishes, 1, -1)
        self._last_variable += 1
        self._solver.add_clause([-self._last_variable, *preferred[own_wishes].tolist()])
        self._solver.set_phases(preferred.tolist())
        with self._meter.stage("solve"):
            if not self._solver.solve([self._last_variable]):
                return None
        values = self.known.copy()
        values[self._loaded] = model_of(self._solver, len(self._loaded))
        self._solver.add_clause([-self._last_variable])
        return values

    def _load(self, wishes: Bools) -> None:
        """The solver's variable i + 1 is `_loaded[i]`."""
        is_loaded = self._problem.components_with(wishes)
        self._loaded = np.flatnonzero(is_loaded)
        with self._meter.stage("encode"):
            system = self._problem.rows_within(is_loaded)
            cnf = encode(restrict_constraints(system, np.arange(len(system)), self._loaded))
        self._meter.add(encoded_variables=cnf.variables, encoded_constraints=len(cnf))
        with self._meter.stage("load"):
            # A lucky guess, such as all false, would come before the preferred values.
            self._solver = self.enter_context(loaded(CADICAL, cnf, {"lucky": 0}))
        self.callback(lambda: self._meter.add(**self._solver.accum_stats()))
        self._last_variable = cnf.variables


# Collects solutions until every value that a variable can have has been seen.
#
# A value of a variable is *wanted* until it has been seen in a solution, or shown to be in none. Each round asks for a
# solution of the rows with as many wanted values as possible, and then moves it to the mine total while holding on to
# some of them.
#
# Invariant: a value that is neither seen nor wanted is in no solution.


Packed = NDArray[np.uint8]

_MAX_FOUND_BYTES = 2**28
_SLOW_PROGRESS = 0.9  # of the wanted values are left
_SHRINKING = 4  # when a solution cannot hold so many wanted values and have the total


class Collected(NamedTuple):
    """`seen[value, variable]`, and the solutions that were found, each with its values packed into bits."""

    seen: Bools
    found: list[Packed]


class Collector:
    """`seen[value, variable]` and `wanted[value, variable]`."""

    def __init__(self, problem: Problem, is_wide: Bools, meter: Meter, every_cell: bool) -> None:
        self._problem, self._is_wide, self._meter = problem, is_wide, meter
        self._every_cell = every_cell
        self._found: list[Packed] = []
        self._variables = np.arange(len(is_wide))
        self._seen = np.zeros((2, len(is_wide)), bool)
        self._bands = Bands(problem, is_wide) if not problem.is_clausal() else None
        # One of the spare variables stands for all of them: what holds for it holds for each, by symmetry.
        self._slack = problem.total and Slack(problem, problem.total, keep=1)
        self._samples: dict[int, Bools] = {}  # a solution for each number of heavy spare variables
        self._held = len(is_wide)  # how many wanted values a solution is likely to hold on its way to the total

    def collect(self, first: Bools, wanted: Bools) -> Collected:
        """Until nothing is wanted."""
        problem, slack = self._problem, self._slack
        self._wanted = wanted
        if slack:
            wanted[:, slack.spare] = False
        self._note(first ^ problem.free())
        self._note(first)
        if self._bands and self._is_wide.any():
            self._harvest(self._bands, first)
        with Proposer(problem, first, self._meter, may_use_diagram=not self._is_wide.any()) as proposer:
            while wanted.any() and (proposal := proposer.solution_with(wanted)) is not None:
                if (values := self._with_total(proposal)) is not None:
                    self._note(values)
                    proposer.known = values
        if slack and len(slack.spare) and self._seen[:, slack.kept].all():
            self._seen[:, slack.spare] = True
            for values in slack.rotations(self._samples) if self._every_cell else ():
                self._keep(values)
        return Collected(self._seen, self._found)

    def _keep(self, values: Bools) -> None:
        self._found.append(np.packbits(values))
        if len(self._found) * self._found[0].size > _MAX_FOUND_BYTES:
            raise LimitError(f"it would take more than {len(self._found):,} placements to show every undecided cell")

    def _note(self, values: Bools) -> None:
        if self._slack:
            self._samples[self._slack.heavy(values)] = values
        self._keep(values)
        self._seen[values.view(np.int8), self._variables] = True
        self._wanted &= ~self._seen

    def _harvest(self, bands: Bands, solution: Bools) -> None:
        """Settle what the diagrams of bands can show, for as long as that pays."""
        with self._meter.stage("solve"):
            while before := np.count_nonzero(self._wanted):
                if not self._every_cell:
                    self._seen |= bands.near(solution).possible().by_value()
                    self._wanted &= ~self._seen
                self._wanted &= bands.allowed().by_value()
                if np.count_nonzero(self._wanted) > _SLOW_PROGRESS * before:
                    break

    def _with_total(self, proposal: Bools) -> Bools | None:
        """A solution with at least one wanted value. Otherwise some are shown to be in no solution."""
        if not (slack := self._slack):
            return proposal
        least, most = slack.shortfall(proposal)
        if least <= 0 <= most:
            return slack.fill(proposal)
        gained = np.flatnonzero(self._wanted[proposal.view(np.int8), self._variables])
        for chosen in self._fewer_and_fewer(gained):
            with self._meter.stage("solve"):
                if (values := self._moved(proposal, np.isin(self._variables, chosen))) is not None:
                    return values
        values = self._exactly(self._wanted)
        if values is None:
            self._wanted[:] = False
        return values

    def _fewer_and_fewer(self, gained: Ints) -> Iterator[Ints]:
        self._held = min(2 * self._held, len(gained))
        yield gained[: self._held]
        while self._held > 1:
            self._held = -(-self._held // _SHRINKING)
            yield gained[: self._held]

    def _moved(self, proposal: Bools, is_held: Bools) -> Bools | None:
        assert self._bands is not None
        rest = self._problem.given(is_held, proposal)
        assert rest is not None
        if (values := auto.moved_by_windows(rest, proposal)) is not None:
            return values
        if self._is_wide.any():
            return auto.moved_by_bands(self._problem, self._bands, proposal, is_held)
        return self._bands.near(proposal, is_held).one()

    def _exactly(self, wanted: Bools) -> Bools | None:
        """A solution with any wanted value, by a method that can prove that there is none."""
        negated, variables = np.nonzero(wanted[::-1])
        negations = int(negated.sum())
        bounds = np.array([1 - negations]), np.array([len(variables) - negations])
        clause = Constraints(len(self._variables), np.array([0, len(variables)]), variables, 1 - 2 * negated, *bounds)
        problem = Problem(join_constraints(self._problem.system, clause), self._problem.total)
        return auto.by_highs_with_total(problem, self._meter)
