"""The problem that every solving method works on: rows over 0/1 variables, with an optional mine total.

A *row* is one linear constraint. A variable that is in no row is *loose*. A loose variable is *free* if it has no
weight in the total, and *spare* if its weight is 1 or -1. A spare variable is *heavy* when it has the value that makes
the total greater. A *part* is a connected component of the rows.

`decide` is the only function that calls a backend.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from pipeline.core.arrays import Bools, Ints, groups
from pipeline.core.errors import VerificationError
from pipeline.model.constraints import Clues, Constraints, restrict_constraints, row_sums
from pipeline.solving.backends import Decider
from pipeline.solving.meter import Meter
from pipeline.solving.union_find import connected_components

_LONG_ROW = 5.5  # rows count as long above this mean number of variables


@dataclass(frozen=True, eq=False)
class Total:
    """The constraint that the weighted sum of all variables equals `target`."""

    weights: Ints
    target: int


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows in `system`, and the mine total if there is one."""

    system: Constraints
    total: Total | None = None

    @classmethod
    def of(cls, clues: Clues) -> "Problem":
        """Return the problem of a board's clues, without any presolve."""
        total = None if clues.total is None else Total(np.ones(clues.num_variables, np.int64), clues.total)
        return cls(clues.constraints(with_total=False), total)

    def loose(self) -> Bools:
        """Return the mask of the variables that are in no row."""
        return np.bincount(self.system.variables, minlength=self.system.num_variables) == 0

    def weights(self) -> Ints:
        """Return what each variable adds to the total, or zeros if there is no total."""
        return np.zeros(self.system.num_variables, np.int64) if self.total is None else self.total.weights

    def free(self) -> Bools:
        """Return the mask of the variables that are in no row and have no weight."""
        return self.loose() & (self.weights() == 0)

    def spare(self) -> Ints:
        """Return the variables that are in no row and have the weight 1 or -1."""
        if self.total is None:
            return np.empty(0, np.intp)
        return np.flatnonzero(self.loose() & (np.abs(self.total.weights) == 1))

    def with_fixed(self, is_fixed: Bools, values: Bools) -> "Problem | None":
        """Return the problem with some variables fixed at their `values`. They keep their numbers, but become free.

        Return None if that breaks a row that has no other variable.
        """
        system = self.system
        stays = ~is_fixed[system.variables]
        fixed_sums = row_sums(system, np.where(stays, 0, system.weights * values[system.variables]))
        low, high = system.low - fixed_sums, system.high - fixed_sums
        lengths = row_sums(system, stays.view(np.int8))
        is_open = lengths > 0
        if (~is_open & ((low > 0) | (high < 0))).any():
            return None
        starts = np.concatenate([[0], np.cumsum(lengths[is_open])])
        terms = system.variables[stays], system.weights[stays]
        rest = Constraints(system.num_variables, starts, *terms, low[is_open], high[is_open])
        if self.total is None:
            return Problem(rest)
        weights = self.total.weights
        return Problem(
            rest, Total(np.where(is_fixed, 0, weights), self.total.target - int(weights @ (is_fixed & values)))
        )

    def rows_within(self, is_inside: Bools) -> Constraints:
        """Return the rows of some whole components, still over all the variables."""
        system = self.system
        rows = np.flatnonzero(is_inside[system.variables[system.starts[:-1]]])
        return restrict_constraints(system, rows, np.arange(system.num_variables))

    def components_with(self, is_chosen: Bools) -> Bools:
        """Return the mask of all variables that are in a component with a chosen one."""
        labels = component_labels(self.system)
        return np.isin(labels, labels[is_chosen])

    def has_long_rows(self) -> bool:
        """Return whether clues share most of their cells with others, which makes a problem much wider."""
        return len(self.system.variables) > _LONG_ROW * len(self.system)

    def is_clausal(self) -> bool:
        """Return whether the problem is mostly clauses and has no total, like a presolved circuit's board."""
        return self.total is None and 2 * int(np.count_nonzero(self.system.low < self.system.high)) > len(self.system)


class Slack:
    """A total as one `row` over the variables that are not spare.

    Spare variables can make up any difference up to their number, so they only widen the row's bounds. On a game board
    they are most of the covered cells.
    """

    def __init__(self, problem: Problem, total: Total, keep: int = 0) -> None:
        """The first `keep` spare variables stay in the row, and are listed in `kept`."""
        self._weights = weights = total.weights
        in_row = weights != 0
        self.kept, self.spare = np.split(problem.spare(), [keep])
        in_row[self.spare] = False
        self._negative = weights[self.spare] < 0
        self._terms = np.flatnonzero(in_row)
        high = total.target + int(self._negative.sum())
        bounds = np.array([high - len(self.spare)]), np.array([high])
        self.row = Constraints(
            len(weights), np.array([0, len(self._terms)]), self._terms, weights[self._terms], *bounds
        )

    def binds(self) -> bool:
        """Return False if the spare variables can make up for any values of the others."""
        weights = self.row.weights
        return bool(weights[weights < 0].sum() < self.row.low[0] or weights[weights > 0].sum() > self.row.high[0])

    def needed(self, values: Bools) -> int:
        """Return how many of the spare variables must be heavy to meet the total."""
        return int(self.row.high[0] - self.row.weights @ values[self._terms])

    def shortfall(self, values: Bools) -> tuple[int, int]:
        """Return the least and the greatest change of the row's sum that would put it within its bounds."""
        most = self.needed(values)
        return most - len(self.spare), most

    def fill(self, values: Bools) -> Bools:
        """Set the spare variables in `values` so that the total is met, and return `values`."""
        values[self.spare] = (np.arange(len(self.spare)) < self.needed(values)) ^ self._negative
        return values

    def num_heavy(self, values: Bools) -> int:
        """Return how many of the kept and spare variables are heavy."""
        return self.needed(values) + int((values[self.kept] ^ (self._weights[self.kept] < 0)).sum())

    def rotations(self, samples: Mapping[int, Bools]) -> Iterator[Bools]:
        """Yield solutions in which each kept or spare variable takes both values.

        `samples` has solutions keyed by `num_heavy`. One of them is repeated with its heavy variables in other places.
        """
        both = np.concatenate([self.kept, self.spare])
        num_heavy = min(samples, key=lambda number: abs(2 * number - len(both)))
        rarer = min(num_heavy, len(both) - num_heavy)
        if not rarer:  # the samples already have all heavy and all light
            return
        for start in range(0, len(both), rarer):
            values = samples[num_heavy].copy()
            in_window = (np.arange(len(both)) - start) % len(both) < rarer
            values[both] = in_window ^ (rarer != num_heavy) ^ (self._weights[both] < 0)
            yield values


def component_labels(system: Constraints) -> Ints:
    """Label each variable with the lowest variable of its component. No row may be empty."""
    firsts = np.repeat(system.variables[system.starts[:-1]], np.diff(system.starts))
    return connected_components(system.num_variables, firsts, system.variables)


def split_by_label(system: Constraints, labels: Ints) -> Iterator[tuple[Ints, Constraints]]:
    """Yield the variables and the rows of each label that has rows. All variables of a row must have one label."""
    row_labels = labels[system.variables[system.starts[:-1]]]
    used = np.flatnonzero(np.isin(labels, row_labels))
    for (_, rows), (_, places) in zip(groups(row_labels), groups(labels[used]), strict=True):
        yield used[places], restrict_constraints(system, rows, used[places])


def decide(system: Constraints, backend: Decider, meter: Meter) -> Bools | None:
    """Return values that satisfy the rows, or None if there are none.

    Trivial rows are settled here, so the backend can rely on at least one row, no empty row and no unused variable.
    """
    lightest = row_sums(system, np.minimum(system.weights, 0))
    heaviest = row_sums(system, np.maximum(system.weights, 0))
    if ((system.low > heaviest) | (system.high < lightest)).any():
        return None
    values = np.zeros(system.num_variables, bool)
    binding = (system.low > lightest) | (system.high < heaviest)
    if not binding.any():
        return values
    values[system.variables[np.repeat(binding, np.diff(system.starts))]] = True
    used = np.flatnonzero(values)
    whole = binding.all() and len(used) == len(values)
    found = backend(system if whole else restrict_constraints(system, np.flatnonzero(binding), used), meter)
    if found is None:
        return None
    if np.shape(found) != used.shape:
        raise VerificationError(f"the backend returned values of shape {np.shape(found)} for {len(used)} variables")
    values[used] = found
    return values
