"""Counting one part of a problem that is too wide for a diagram, with Ganak."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.errors import LimitError
from pipeline.core.plugins import require_ganak
from pipeline.model.cnf import Cnf, encode
from pipeline.model.constraints import Constraints, from_rows, joined
from pipeline.solving.counting.polynomials import Polynomial
from pipeline.solving.interrupts import interruptible
from pipeline.solving.thresholds import threshold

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
        return [encode(joined(self._system, from_rows(0, [row])), "exact") for row in rows]

    @cached_property
    def polynomial(self) -> Polynomial:
        require_ganak()  # only now: a solver may yet show that there is nothing to count
        return Polynomial(self.lowest, interruptible(lambda: [ganak(cnf) for cnf in self._cnfs], in_place=False))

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
            each = interruptible(partial(way, cnf, count), in_place=False)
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
