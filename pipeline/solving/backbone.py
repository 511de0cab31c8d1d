"""Find the backbone of a problem: the variables that have the same value in all solutions.

The diagram of a narrow problem shows the backbone at once. For a wide problem, and for a certificate, solutions are
collected until every value that a variable can have has been seen.

A value of a variable is *wanted* until it has been seen in a solution, or shown to be in none. Each round proposes a
solution of the rows with as many wanted values as possible, and then moves it to the mine total while some of those
values stay fixed.

Invariant: a value that is neither seen nor wanted is in no solution.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import LimitError
from pipeline.model.cnf import encode
from pipeline.model.constraints import Constraints, join_constraints, restrict_constraints
from pipeline.solving import auto
from pipeline.solving.auto import Bands
from pipeline.solving.diagram import Solutions, extreme_solution, solutions_of
from pipeline.solving.diagram.building import CLAUSE_EFFORT, TooWide, diagram_of
from pipeline.solving.interrupts import is_quick, run_interruptibly, run_uninterrupted
from pipeline.solving.meter import Meter
from pipeline.solving.problem import Problem, Slack
from pipeline.solving.settings import threshold

Witness = Callable[[Bools], None]
_Packed = NDArray[np.uint8]  # a solution with its values packed into bits

UNDECIDED = -1

_FEW_CLAUSES = 5000  # a solver finishes this many before a diagram is even planned
_MAX_FOUND_BYTES = 2**28
_SLOW_PROGRESS = 0.9  # bands are abandoned once a shift leaves this share of the wanted values
_SHRINK_FACTOR = 4  # by which fewer wanted values are fixed, if the total cannot be met with all of them


def find_backbone(
    problem: Problem, meter: Meter, witness: Witness, every_cell: bool = False, may_give_up: bool = False
) -> Ints | None:
    """Return 0 or 1 for each variable of the backbone and `UNDECIDED` for the others, or None without a solution.

    Each solution that is found goes to `witness`. With `every_cell`, there are enough of them for each undecided
    variable to take both values. With `may_give_up`, a wide problem raises `TooWide`.
    """
    wanted = np.ones((2, problem.system.num_variables), bool)
    is_wide = np.zeros(problem.system.num_variables, bool)
    try:
        with meter.stage("solve"):
            solutions = _narrow_solutions(problem)
            if solutions is None or (first := solutions.find_solution()) is None:
                return None
            wanted = solutions.possible().by_value()
        if not every_cell:
            witness(first)
            return _to_backbone(wanted)
    except TooWide as wide:
        if may_give_up:
            raise
        is_wide = problem.components_with(wide.cut)
        if (first := auto.solve_wide(problem, is_wide, meter)) is None:
            return None

    auto.import_sat_backend()

    def collect() -> tuple[Bools, list[_Packed]]:
        return _Collector(problem, is_wide, meter, every_cell).collect(first, wanted)

    seen, found = run_interruptibly(lambda: run_uninterrupted(collect), is_quick(problem.system, 0), meter)
    for packed in found:
        witness(np.unpackbits(packed, count=len(first)).view(bool))
    return _to_backbone(seen)


def _narrow_solutions(problem: Problem) -> Solutions | None:
    """Build the problem's diagram. Raise `TooWide` if it is wide, or if a solver would be quicker."""
    if not problem.is_clausal():
        return solutions_of(problem)
    if len(problem.system) <= threshold(_FEW_CLAUSES, low=20):
        raise TooWide(~problem.loose())
    return solutions_of(problem, CLAUSE_EFFORT)


def _to_backbone(possible: Bools) -> Ints:
    return np.where(possible.all(axis=0), UNDECIDED, possible[1]).astype(np.int8)


class _Collector:
    """Collects solutions. Its masks of seen and wanted values are indexed by the value and then by the variable."""

    def __init__(self, problem: Problem, is_wide: Bools, meter: Meter, every_cell: bool) -> None:
        self._problem, self._is_wide, self._meter = problem, is_wide, meter
        self._every_cell = every_cell
        self._found: list[_Packed] = []
        self._variables = np.arange(len(is_wide))
        self._seen = np.zeros((2, len(is_wide)), bool)
        self._bands = Bands(problem, is_wide) if not problem.is_clausal() else None
        # One of the spare variables stands for all of them: what holds for it holds for each, by symmetry.
        self._slack = problem.total and Slack(problem, problem.total, keep=1)
        self._samples: dict[int, Bools] = {}  # a solution for each number of heavy spare variables
        self._num_fixed = len(is_wide)  # how many wanted values can probably stay fixed on the way to the total

    def collect(self, first: Bools, wanted: Bools) -> tuple[Bools, list[_Packed]]:
        """Collect solutions from `first` on, until no value is wanted. Return the seen values and the solutions."""
        problem, slack = self._problem, self._slack
        self._wanted = wanted
        if slack:
            wanted[:, slack.spare] = False
        self._record(first ^ problem.free())
        self._record(first)
        if self._bands and self._is_wide.any():
            self._settle_by_bands(self._bands, first)
        with _Proposer(problem, first, self._meter, may_use_diagram=not self._is_wide.any()) as proposer:
            while wanted.any() and (proposal := proposer.propose(wanted)) is not None:
                if (values := self._meet_total(proposal)) is not None:
                    self._record(values)
                    proposer.known = values
        if slack and len(slack.spare) and self._seen[:, slack.kept].all():
            self._seen[:, slack.spare] = True
            for values in slack.rotations(self._samples) if self._every_cell else ():
                self._store(values)
        return self._seen, self._found

    def _store(self, values: Bools) -> None:
        self._found.append(np.packbits(values))
        if len(self._found) * self._found[0].size > _MAX_FOUND_BYTES:
            raise LimitError(
                f"finding the certain cells would need more than {len(self._found):,} placements, which is past the"
                " limit on their memory"
            )

    def _record(self, values: Bools) -> None:
        """Store a solution, and mark its values as seen."""
        if self._slack:
            self._samples[self._slack.num_heavy(values)] = values
        self._store(values)
        self._seen[values.view(np.int8), self._variables] = True
        self._wanted &= ~self._seen

    def _settle_by_bands(self, bands: Bands, solution: Bools) -> None:
        """Mark what the diagrams of bands show to be possible or impossible, while that makes progress."""
        with self._meter.stage("solve"):
            while before := np.count_nonzero(self._wanted):
                if not self._every_cell:
                    self._seen |= bands.neighbourhood(solution).possible().by_value()
                    self._wanted &= ~self._seen
                self._wanted &= bands.relaxed_possible().by_value()
                if np.count_nonzero(self._wanted) > _SLOW_PROGRESS * before:
                    break

    def _meet_total(self, proposal: Bools) -> Bools | None:
        """Turn a proposal into a solution that meets the total and has at least one wanted value.

        If there is none, then no value is wanted any more, and the result is None.
        """
        if not (slack := self._slack):
            return proposal
        least, most = slack.shortfall(proposal)
        if least <= 0 <= most:
            return slack.fill(proposal)
        gained = np.flatnonzero(self._wanted[proposal.view(np.int8), self._variables])
        for chosen in self._shrinking_subsets(gained):
            with self._meter.stage("solve"):
                if (values := self._move_to_total(proposal, np.isin(self._variables, chosen))) is not None:
                    return values
        values = self._solve_exactly(self._wanted)
        if values is None:
            self._wanted[:] = False
        return values

    def _shrinking_subsets(self, gained: Ints) -> Iterator[Ints]:
        """Yield ever shorter prefixes of `gained`, starting at twice the length that was last used."""
        self._num_fixed = min(2 * self._num_fixed, len(gained))
        yield gained[: self._num_fixed]
        while self._num_fixed > 1:
            self._num_fixed = -(-self._num_fixed // _SHRINK_FACTOR)
            yield gained[: self._num_fixed]

    def _move_to_total(self, proposal: Bools, is_fixed: Bools) -> Bools | None:
        """Move a proposal to the total while some variables stay fixed. None proves nothing."""
        assert self._bands is not None
        rest = self._problem.with_fixed(is_fixed, proposal)
        assert rest is not None
        if (values := auto.move_by_windows(rest, proposal)) is not None:
            return values
        if self._is_wide.any():
            return auto.move_by_bands(self._problem, self._bands, proposal, is_fixed)
        return self._bands.neighbourhood(proposal, is_fixed).find_solution()

    def _solve_exactly(self, wanted: Bools) -> Bools | None:
        """Return a solution with any wanted value, by a method that can prove that there is none."""
        negated, variables = np.nonzero(wanted[::-1])
        negations = int(negated.sum())
        bounds = np.array([1 - negations]), np.array([len(variables) - negations])
        clause = Constraints(len(self._variables), np.array([0, len(variables)]), variables, 1 - 2 * negated, *bounds)
        problem = Problem(join_constraints(self._problem.system, clause), self._problem.total)
        return auto.solve_with_highs(problem, self._meter)


class _Proposer(ExitStack):
    """Proposes solutions of the rows, ignoring the total, that have as many wanted values as can be found.

    A diagram gives the best such solution. For a wide problem, one incremental CaDiCaL is told to prefer the wanted
    values. `known` is a solution with no wanted value. Proposals stay close to it, so that their totals do too.
    """

    def __init__(self, problem: Problem, known: Bools, meter: Meter, may_use_diagram: bool) -> None:
        super().__init__()
        self._problem, self.known, self._meter, self._may_use_diagram = problem, known, meter, may_use_diagram
        self._is_loose = problem.loose()
        self._solver: Any = None

    def propose(self, wanted: Bools) -> Bools | None:
        """Return a solution with at least one value of `wanted[value, variable]`, or None if there is none.

        Values that turn out to be in no solution are removed from `wanted`. A later call may only want a subset.
        """
        is_wanted = wanted.any(axis=0)
        targets = is_wanted & ~self._is_loose
        values = self._solve_rows(targets) if targets.any() else None
        if values is None:
            wanted[:, targets] = False
            if not wanted.any():
                return None
            values = self.known
        return np.where(self._is_loose, self.known ^ is_wanted, values)

    def _solve_rows(self, targets: Bools) -> Bools | None:
        """Return a solution of the rows that differs from `known` in some of the `targets`, or None."""
        if self._may_use_diagram:
            with suppress(TooWide), self._meter.stage("solve"):
                gains = np.where(targets, np.where(self.known, -1, 1), 0)
                diagram = diagram_of(self._problem.system, gains, auto.modest_effort(self._problem))
                assert diagram is not None
                values = extreme_solution(diagram, greatest=True)
                return values if (targets & (values != self.known)).any() else None
            self._may_use_diagram = False
        return self._solve_with_cadical(targets)

    def _solve_with_cadical(self, targets: Bools) -> Bools | None:
        from pipeline.solving.backends.sat import model_of

        if self._solver is None:
            self._load(targets)
        # The clause of the wanted values holds only while its own variable is assumed.
        own_targets = targets[self._loaded]
        preferred = np.arange(1, len(self._loaded) + 1) * np.where(self.known[self._loaded] ^ own_targets, 1, -1)
        self._last_variable += 1
        self._solver.add_clause([-self._last_variable, *preferred[own_targets].tolist()])
        self._solver.set_phases(preferred.tolist())
        with self._meter.stage("solve"):
            if not self._solver.solve([self._last_variable]):
                return None
        values = self.known.copy()
        values[self._loaded] = model_of(self._solver, len(self._loaded))
        self._solver.add_clause([-self._last_variable])
        return values

    def _load(self, targets: Bools) -> None:
        """Load the components of the targets into CaDiCaL. Its variable i + 1 is `_loaded[i]`."""
        from pipeline.solving.backends.sat import CADICAL, create_solver

        is_loaded = self._problem.components_with(targets)
        self._loaded = np.flatnonzero(is_loaded)
        with self._meter.stage("encode"):
            system = self._problem.rows_within(is_loaded)
            cnf = encode(restrict_constraints(system, np.arange(len(system)), self._loaded))
        self._meter.add(encoded_variables=cnf.variables, encoded_constraints=len(cnf))
        with self._meter.stage("load"):
            # A lucky guess, such as all false, would come before the preferred values.
            self._solver = self.enter_context(create_solver(CADICAL, cnf, {"lucky": 0}))
        self.callback(lambda: self._meter.add(**self._solver.accum_stats()))
        self._last_variable = cnf.variables
