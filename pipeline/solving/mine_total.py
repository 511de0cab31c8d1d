"""Moves a solution to the mine total, one small question to the backend at a time.

A total ties every variable to every other, and as one long row it is slow for any solver. But the rest of a solution
can stand while a *window* of it is solved again, with the demand that the window's sum be higher. (If the total is too
high, all weights are negated.) Windows begin as a few small components or a piece of a large one, and grow until each
component is a whole window. Mostly the total is met long before.

A component that has no higher sum is at its greatest. If all are, and the total is still short, there is no solution.
If instead some could rise only by too much, others may have to fall. Then each component in turn is asked for all its
sums, until some choice of those adds up, or none is left.

Invariant: the values satisfy all rows, and their sum never passes the goal.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

import numpy as np

from pipeline.core.arrays import Bools, groups, low_bits
from pipeline.core.errors import VerificationError
from pipeline.model.constraints import Constraints, LinearRow, from_rows, is_satisfied, join_constraints, row_of_terms
from pipeline.solving.backends import Decider
from pipeline.solving.meter import Meter
from pipeline.solving.problem import Problem, Slack, component_labels, decide, parts
from pipeline.solving.settings import threshold

_FIRST_WINDOW, _GROWTH = 24, 4
_MAX_CLIMBED = 10**9  # variables. Low thresholds go straight to the subset sum, which few random boards need.
_PATIENCE = 24  # after so many pieces in a row that cannot rise, those of one size are given up

Variables = list[int]


def moved(
    system: Constraints, slack: Slack, values: Bools, backend: Decider, meter: Meter, *, briefly: bool = False
) -> Bools | None:
    """From `values` that satisfy the rows, some that satisfy the slack's row too; None if there are none.

    `briefly` tries only the smallest windows, and then None proves nothing.
    """
    least, most = slack.shortfall(values)
    if least <= 0 <= most:
        return values.copy()
    weights = np.zeros(system.num_variables, np.int64)
    weights[slack.row.variables] = slack.row.weights
    if most < 0:
        weights, least, most = -weights, -most, -least
    if least > np.maximum(weights, 0).sum() - weights @ values:
        return None
    with meter.stage("encode"):
        mover = _Mover(_Windows(system, weights.tolist(), values.tolist(), backend, meter), least, most)
        labels = component_labels(system)
        weighty = np.flatnonzero(np.isin(labels, labels[weights != 0]))
        components = sorted((weighty[places].tolist() for _, places in groups(labels[weighty])), key=len)
    if not briefly and len(weighty) > threshold(_MAX_CLIMBED, low=0):
        is_met = mover.trade(components)
    else:
        is_met = mover.climb(components, briefly) or (mover.has_overshot and not briefly and mover.trade(components))
    return np.array(mover.windows.values, bool) if is_met else None


class _Windows:
    """The rows and a solution of them, as lists, from which small problems are quickly cut."""

    def __init__(
        self, system: Constraints, weights: list[int], values: list[bool], backend: Decider, meter: Meter
    ) -> None:
        self._rows, self._weights, self.values = list(system.rows()), weights, values
        self._rows_of: list[list[int]] = [[] for _ in weights]
        for variable, row in zip(system.variables.tolist(), row_of_terms(system).tolist(), strict=True):
            self._rows_of[variable].append(row)
        self._backend, self._meter = backend, meter
        self._answers: dict[tuple[LinearRow, ...], list[bool] | None] = {}  # small components are often alike

    def gain(self, window: Variables, values: Sequence[bool]) -> int:
        return sum(self._weights[v] * (new - self.values[v]) for v, new in zip(window, values, strict=True))

    def reach(self, window: Variables) -> tuple[int, int]:
        """The least and the most that its sum could gain, were there no rows."""
        signs = [self._weights[variable] > 0 for variable in window]
        return self.gain(window, [not sign for sign in signs]), self.gain(window, signs)

    def ask(self, window: Variables, least: int, most: int) -> list[bool] | None:
        """Other values for a window, with which its sum gains from `least` to `most`."""
        numbers = {variable: number for number, variable in enumerate(window)}
        touched = sorted({row for variable in window for row in self._rows_of[variable]})
        now = -self.gain(window, [False] * len(window))
        weighty = [variable for variable in window if self._weights[variable]]
        total = weighty, [self._weights[variable] for variable in weighty], now + least, now + most
        rows = tuple(self._inside(row, numbers) for row in (*map(self._rows.__getitem__, touched), total))
        if rows not in self._answers:
            system = from_rows(len(window), rows)
            found = decide(system, self._backend, self._meter)
            if found is not None and not is_satisfied(system, found):  # or the climb might never end
                raise VerificationError("the backend gave values that break the rows that it was given")
            self._answers[rows] = None if found is None else found.tolist()
        return self._answers[rows]

    def _inside(self, row: LinearRow, numbers: dict[int, int]) -> LinearRow:
        variables, weights, low, high = row
        terms = list(zip(variables, weights, strict=True))
        outside = sum(weight for variable, weight in terms if variable not in numbers and self.values[variable])
        own = tuple(numbers[variable] for variable in variables if variable in numbers)
        return own, tuple(weight for variable, weight in terms if variable in numbers), low - outside, high - outside

    def take(self, window: Variables, values: Sequence[bool]) -> None:
        for variable, value in zip(window, values, strict=True):
            self.values[variable] = value

    def pieces(self, component: Variables, size: int) -> Iterator[Variables]:
        """Each grows outwards from the first variable that no earlier piece has, and may overlap those."""
        covered: set[int] = set()
        for start in component:
            if start in covered:
                continue
            piece, queue = {start: None}, deque([start])
            while queue and len(piece) < size:
                for row in self._rows_of[queue.popleft()]:
                    new = [variable for variable in self._rows[row][0] if variable not in piece][: size - len(piece)]
                    piece |= dict.fromkeys(new)
                    queue += new
            covered.update(piece)
            yield list(piece)


class _Mover:
    """The sum must yet gain from `least` to `most`."""

    def __init__(self, windows: _Windows, least: int, most: int) -> None:
        self.windows, self._least, self._most = windows, least, most
        self.has_overshot = False

    def climb(self, components: list[Variables], briefly: bool) -> bool:
        """`components` are sorted by size."""
        size = _FIRST_WINDOW
        while components:
            fitting = sum(len(component) <= size for component in components)
            for window in _packed(components[:fitting]):
                self._raise(window)
                if self._least <= 0:
                    return True
            components = components[fitting:]
            idle = 0
            for piece in (piece for component in components for piece in self.windows.pieces(component, size)):
                idle = 0 if self._raise(piece) else idle + 1
                if self._least <= 0:
                    return True
                if idle == _PATIENCE:
                    break
            if briefly:
                break
            size *= _GROWTH
        return False

    def _raise(self, window: Variables) -> bool:
        """As far as it goes, in steps that double while they succeed. Says whether it rose."""
        before, step = self._least, 1
        while self._least > 0:
            _, room = self.windows.reach(window)
            values = self.windows.ask(window, step, room)
            if values is not None and self.windows.gain(window, values) > self._most:
                self.has_overshot = True
                values = self.windows.ask(window, step, self._most)
            if values is not None:
                gain = self.windows.gain(window, values)
                self.windows.take(window, values)
                self._least, self._most = self._least - gain, self._most - gain
                step = min(2 * step, self._least)
            elif step == 1:
                break
            else:
                step = 1
        return self._least < before

    def trade(self, components: list[Variables]) -> bool:
        """A subset sum. Bit i of `reached[k]` says that the first k components can gain `floor` + i between them."""
        options: list[dict[int, list[bool]]] = []
        reached, floor = [1], 0
        for component in components:
            options.append(gains := self._all_gains(component))
            lowest = min(gains)
            reached.append(reduce(or_, (reached[-1] << gain - lowest for gain in gains)))
            floor += lowest
            if fitting := reached[-1] >> self._least - floor & low_bits(self._most - self._least + 1):
                self._share_out(self._least - floor + fitting.bit_length() - 1, components, options, reached)
                return True
        return False

    def _all_gains(self, component: Variables) -> dict[int, list[bool]]:
        """Each sum that is found splits the range that it was in."""
        gains = {0: [self.windows.values[variable] for variable in component]}
        lowest, highest = self.windows.reach(component)
        unknown = [(lowest, -1), (1, highest)]
        while unknown:
            least, most = unknown.pop()
            if least <= most and (values := self.windows.ask(component, least, most)) is not None:
                gains[gain := self.windows.gain(component, values)] = values
                unknown += [(least, gain - 1), (gain + 1, most)]
        return gains

    def _share_out(
        self, excess: int, components: list[Variables], options: list[dict[int, list[bool]]], reached: list[int]
    ) -> None:
        for number in reversed(range(len(options))):
            gains, lowest = options[number], min(options[number])
            fitting = (gain for gain in gains if gain - lowest <= excess)
            gain = next(gain for gain in fitting if reached[number] >> excess - (gain - lowest) & 1)
            self.windows.take(components[number], gains[gain])
            excess -= gain - lowest


def _packed(components: list[Variables]) -> Iterator[Variables]:
    """Tiny components share a window."""
    window: Variables = []
    for component in components:
        if window and len(window) + len(component) > _FIRST_WINDOW:
            yield window
            window = []
        window += component
    if window:
        yield window


# A solution of a problem from one backend, which does all of the search.


_SHORT_TOTAL = 24  # a total of so many variables is just one more row
_MAX_CALLS = 64


def find(problem: Problem, backend: Decider, meter: Meter, *, apart: bool = False) -> Bools | None:
    """Values that satisfy the problem, or None if there are none. `apart` solves its components separately."""
    without_total = decide_apart if apart and len(problem.system) > 1 else decide
    if problem.total is None:
        return without_total(problem.system, backend, meter)
    slack = Slack(problem, problem.total)
    if slack.binds() and len(slack.row.variables) <= threshold(_SHORT_TOTAL, low=0):
        values = decide(join_constraints(problem.system, slack.row), backend, meter)
    elif (values := without_total(problem.system, backend, meter)) is not None:
        values = moved(problem.system, slack, values, backend, meter)
    return None if values is None else slack.fill(values)


def decide_apart(system: Constraints, backend: Decider, meter: Meter) -> Bools | None:
    """Each independent part on its own, the smallest first. Very many parts are packed into fewer calls."""
    labels = component_labels(system)
    sizes = np.bincount(labels[system.variables[system.starts[:-1]]], minlength=len(labels))
    present = np.flatnonzero(sizes)
    rank = np.full(len(labels), -1)
    rank[present[np.argsort(sizes[present], kind="stable")]] = np.arange(len(present)) // (
        1 + len(present) // _MAX_CALLS
    )
    values = np.zeros(system.num_variables, bool)
    for variables, part in parts(system, rank[labels]):
        found = decide(part, backend, meter)
        if found is None:
            return None
        values[variables] = found
    return values
