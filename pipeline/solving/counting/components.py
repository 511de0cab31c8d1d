"""Counting one independent part of a problem, by decomposition where it is narrow and by Ganak where not."""

from collections.abc import Iterator, Sequence
from functools import partial
from operator import mul
from typing import Protocol

import numpy as np

from pipeline.base.arrays import Ints
from pipeline.base.errors import LimitError
from pipeline.constraints.cnf import Cnf, encode
from pipeline.constraints.linear import Constraints, from_rows, joined
from pipeline.solving.counting.polynomials import Polynomial, unpacked
from pipeline.solving.counting.routes import Route
from pipeline.solving.decomposition import MAX_WORK, Decomposition
from pipeline.solving.interrupts import interruptible

_MAX_CLAUSE_WIDTH = 13  # clauses forbid so little that a bag's table is nearly full
_MAX_GANAK_VARIABLES = 14_000  # pyganak cannot return a count of more than 4,300 digits
_MAX_GANAK_CALLS = 5000
_MAX_GANAK_TOTAL = 400
_MAX_ENUMERATED = 2000


class Component(Protocol):
    route: Route
    polynomial: Polynomial

    def mines(self, weights: Sequence[int]) -> Iterator[tuple[Sequence[int], int]]:
        """Groups of variables, each with the sum over solutions of its mines times `weights[total - lowest]`."""


class Narrow:
    route = Route.DECOMPOSITION

    def __init__(self, tree: Decomposition, work: float = MAX_WORK) -> None:
        self._tree = tree
        packed, bits = tree.run(work), tree.digit_bits
        self._unused = ((packed & -packed).bit_length() - 1) // bits if packed and bits else 0
        self.polynomial = Polynomial(tree.lightest + self._unused, self._digits(packed) or [0])

    def _digits(self, packed: int) -> list[int]:
        return unpacked(packed >> self._unused * self._tree.digit_bits, self._tree.digit_bits)

    def mines(self, weights: Sequence[int]) -> Iterator[tuple[Sequence[int], int]]:
        for box, packed in zip(self._tree.boxes, self._tree.mines_by_box(), strict=True):
            yield box, sum(map(mul, self._digits(packed), weights))


class Wide:
    """Ganak counts but cannot track a sum, so it is called once for each total that the part can have."""

    route = Route.GANAK

    def __init__(self, system: Constraints, weights: Ints) -> None:
        self._system, self._weights = system, weights
        terms = np.flatnonzero(weights)
        lowest, span = int(weights[weights < 0].sum()), int(np.abs(weights).sum())
        if system.num_variables > _MAX_GANAK_VARIABLES or span > _MAX_GANAK_TOTAL:
            advice = "; without the mine total it may be possible" if span else ""
            raise LimitError(f"a part of {system.num_variables:,} variables is too wide and too large to count{advice}")
        self._cnfs: list[Cnf] = []
        for total in range(lowest, lowest + span + 1):
            row = terms.tolist(), weights[terms].tolist(), total, total
            self._cnfs.append(encode(joined(system, from_rows(0, [row])) if span else system, "exact"))
        self.polynomial = Polynomial(lowest, interruptible(lambda: [ganak(cnf) for cnf in self._cnfs], in_place=False))

    def mines(self, weights: Sequence[int]) -> Iterator[tuple[Sequence[int], int]]:
        count = self._system.num_variables
        used = [entry for entry in zip(self._cnfs, self.polynomial.counts, weights, strict=True) if all(entry[1:])]
        if count * sum(solutions > _MAX_ENUMERATED for _, solutions, _ in used) > _MAX_GANAK_CALLS:
            raise LimitError(
                f"a part of {count:,} variables is too wide, and has too many solutions, for probabilities"
            )
        sums = [0] * count
        for cnf, solutions, weight in used:
            way = _enumerated if solutions <= _MAX_ENUMERATED else _counted
            each = interruptible(partial(way, cnf, count), in_place=False)
            sums = [so_far + weight * mines for so_far, mines in zip(sums, each, strict=True)]
        return (([variable], mines) for variable, mines in enumerate(sums))


def counted(system: Constraints, weights: Ints) -> Component:
    try:
        tree = Decomposition(list(system.rows()), weights.tolist(), range(system.num_variables))
        mostly_clauses = 2 * np.count_nonzero(system.low < system.high) > len(system)
        if tree.width <= _MAX_CLAUSE_WIDTH or not mostly_clauses or weights.any():
            return Narrow(tree)
    except LimitError:
        pass
    return Wide(system, weights)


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
