"""Collects solutions until every value that a variable can have has been seen.

A value of a variable is *wanted* until it has been seen in a solution, or shown to be in none. Each round asks for a
solution of the rows with as many wanted values as possible, and then moves it to the mine total while holding on to
some of them.

Invariant: a value that is neither seen nor wanted is in no solution.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import LimitError
from pipeline.model.constraints import Constraints, joined
from pipeline.solving.auto import choosing
from pipeline.solving.auto.bands import Bands
from pipeline.solving.meter import Meter
from pipeline.solving.problem import Problem, Slack
from pipeline.solving.proposals import Proposer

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
        if (values := choosing.moved_by_windows(rest, proposal)) is not None:
            return values
        if self._is_wide.any():
            return choosing.moved_by_bands(self._problem, self._bands, proposal, is_held)
        return self._bands.near(proposal, is_held).one()

    def _exactly(self, wanted: Bools) -> Bools | None:
        """A solution with any wanted value, by a method that can prove that there is none."""
        negated, variables = np.nonzero(wanted[::-1])
        negations = int(negated.sum())
        bounds = np.array([1 - negations]), np.array([len(variables) - negations])
        clause = Constraints(len(self._variables), np.array([0, len(variables)]), variables, 1 - 2 * negated, *bounds)
        problem = Problem(joined(self._problem.system, clause), self._problem.total)
        return choosing.by_highs_with_total(problem, self._meter)
