"""Solve a problem with one backend, without ever giving it a long mine total.

A total ties every variable to every other, and as one long row it is slow for any solver. So the backend first solves
the rows alone. Then most of that solution stays fixed while a *window* of it is solved again, with the demand that the
window's sum be higher. (If the sum is too high, all weights are negated.) Windows begin as a few small components or a
piece of a large one, and grow until each component is a whole window. Usually the total is met long before that.

A component that has no higher sum is at its greatest. If all are, and the sum is still too low, there is no solution.
If instead some could rise only by too much, others may have to fall. Then the backend lists all the sums of each
component in turn, until some choice of those adds up to the total, or no component is left.

Invariant: the values satisfy all rows, and their sum never passes the total.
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
from pipeline.solving.problem import Problem, Slack, component_labels, decide, split_by_label
from pipeline.solving.settings import threshold

_SHORT_TOTAL = 24  # a total over at most this many variables is passed on as one more row
_MAX_CALLS = 64  # for the components of one problem
_FIRST_WINDOW, _GROWTH = 24, 4  # the first window size in variables, and the factor by which it grows
_MAX_RAISED_VARIABLES = 10**9  # low thresholds go straight to the subset sum, which few random boards need
_MAX_FAILED_PIECES = 24  # after this many consecutive pieces cannot rise, the window size grows

_Variables = list[int]


def solve_with_backend(problem: Problem, backend: Decider, meter: Meter, *, by_component: bool = False) -> Bools | None:
    """Return a solution, or None if there is none. `by_component` solves each component in its own call."""
    without_total = decide_by_component if by_component and len(problem.system) > 1 else decide
    if problem.total is None:
        return without_total(problem.system, backend, meter)
    slack = Slack(problem, problem.total)
    if slack.binds() and len(slack.row.variables) <= threshold(_SHORT_TOTAL, low=0):
        values = decide(join_constraints(problem.system, slack.row), backend, meter)
    elif (values := without_total(problem.system, backend, meter)) is not None:
        values = move_to_total(problem.system, slack, values, backend, meter)
    return None if values is None else slack.fill(values)


def decide_by_component(system: Constraints, backend: Decider, meter: Meter) -> Bools | None:
    """Call the backend on each component, smallest first. Very many components are packed into fewer calls."""
    labels = component_labels(system)
    sizes = np.bincount(labels[system.variables[system.starts[:-1]]], minlength=len(labels))
    present = np.flatnonzero(sizes)
    rank = np.full(len(labels), -1)
    components_per_call = 1 + len(present) // _MAX_CALLS
    rank[present[np.argsort(sizes[present], kind="stable")]] = np.arange(len(present)) // components_per_call
    values = np.zeros(system.num_variables, bool)
    for variables, part in split_by_label(system, rank[labels]):
        found = decide(part, backend, meter)
        if found is None:
            return None
        values[variables] = found
    return values


def move_to_total(
    system: Constraints, slack: Slack, values: Bools, backend: Decider, meter: Meter, *, smallest_only: bool = False
) -> Bools | None:
    """Turn `values` that satisfy the rows into values that satisfy the slack's row too, or return None.

    None means that there are no such values, except that it proves nothing if only the smallest windows were tried.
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
        search = _TotalSearch(_Windows(system, weights.tolist(), values.tolist(), backend, meter), least, most)
        labels = component_labels(system)
        weighted = np.flatnonzero(np.isin(labels, labels[weights != 0]))
        components = sorted((weighted[places].tolist() for _, places in groups(labels[weighted])), key=len)
    if not smallest_only and len(weighted) > threshold(_MAX_RAISED_VARIABLES, low=0):
        is_met = search.solve_subset_sum(components)
    else:
        is_met = search.raise_sum(components, smallest_only)
        if not is_met and search.has_overshot and not smallest_only:
            is_met = search.solve_subset_sum(components)
    return np.array(search.windows.values, bool) if is_met else None


class _Windows:
    """The rows and their current solution as lists, from which small subproblems can be cut quickly."""

    def __init__(
        self, system: Constraints, weights: list[int], values: list[bool], backend: Decider, meter: Meter
    ) -> None:
        self._rows, self._weights, self.values = list(system.rows()), weights, values
        self._rows_of: list[list[int]] = [[] for _ in weights]
        for variable, row in zip(system.variables.tolist(), row_of_terms(system).tolist(), strict=True):
            self._rows_of[variable].append(row)
        self._backend, self._meter = backend, meter
        self._answers: dict[tuple[LinearRow, ...], list[bool] | None] = {}  # small components are often alike

    def gain(self, window: _Variables, values: Sequence[bool]) -> int:
        """Return by how much the sum would rise if the window took these values."""
        return sum(self._weights[v] * (new - self.values[v]) for v, new in zip(window, values, strict=True))

    def gain_range(self, window: _Variables) -> tuple[int, int]:
        """Return the least and the greatest gain of a window, ignoring the rows."""
        signs = [self._weights[variable] > 0 for variable in window]
        return self.gain(window, [not sign for sign in signs]), self.gain(window, signs)

    def solve_window(self, window: _Variables, least: int, most: int) -> list[bool] | None:
        """Return values for a window that satisfy the rows and gain from `least` to `most`, or None."""
        numbers = {variable: number for number, variable in enumerate(window)}
        touched = sorted({row for variable in window for row in self._rows_of[variable]})
        now = -self.gain(window, [False] * len(window))
        weighted = [variable for variable in window if self._weights[variable]]
        total = weighted, [self._weights[variable] for variable in weighted], now + least, now + most
        rows = tuple(self._restrict_row(row, numbers) for row in (*map(self._rows.__getitem__, touched), total))
        if rows not in self._answers:
            system = from_rows(len(window), rows)
            found = decide(system, self._backend, self._meter)
            if found is not None and not is_satisfied(system, found):  # otherwise the search might never end
                raise VerificationError("the backend returned values that break the constraints that it was given")
            self._answers[rows] = None if found is None else found.tolist()
        return self._answers[rows]

    def _restrict_row(self, row: LinearRow, numbers: dict[int, int]) -> LinearRow:
        """Return a row over the window's variables, renumbered, with all others at their current values."""
        variables, weights, low, high = row
        terms = list(zip(variables, weights, strict=True))
        outside = sum(weight for variable, weight in terms if variable not in numbers and self.values[variable])
        own = tuple(numbers[variable] for variable in variables if variable in numbers)
        return own, tuple(weight for variable, weight in terms if variable in numbers), low - outside, high - outside

    def assign(self, window: _Variables, values: Sequence[bool]) -> None:
        for variable, value in zip(window, values, strict=True):
            self.values[variable] = value

    def pieces(self, component: _Variables, size: int) -> Iterator[_Variables]:
        """Yield connected windows of up to `size` variables that cover a component.

        Each grows breadth-first from the first variable that no earlier piece has, and may overlap earlier pieces.
        """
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


class _TotalSearch:
    """The search for the total. The sum must still gain at least `least` and at most `most`."""

    def __init__(self, windows: _Windows, least: int, most: int) -> None:
        self.windows, self._least, self._most = windows, least, most
        self.has_overshot = False

    def raise_sum(self, components: list[_Variables], smallest_only: bool) -> bool:
        """Raise ever larger windows, and return whether the total was met. `components` are sorted by size."""
        size = _FIRST_WINDOW
        while components:
            fitting = sum(len(component) <= size for component in components)
            for window in _pack_windows(components[:fitting]):
                self._raise_window(window)
                if self._least <= 0:
                    return True
            components = components[fitting:]
            failures = 0
            for piece in (piece for component in components for piece in self.windows.pieces(component, size)):
                failures = 0 if self._raise_window(piece) else failures + 1
                if self._least <= 0:
                    return True
                if failures == _MAX_FAILED_PIECES:
                    break
            if smallest_only:
                break
            size *= _GROWTH
        return False

    def _raise_window(self, window: _Variables) -> bool:
        """Raise a window as far as it goes, in steps that double while they succeed. Return whether it rose."""
        before, step = self._least, 1
        while self._least > 0:
            _, room = self.windows.gain_range(window)
            values = self.windows.solve_window(window, step, room)
            if values is not None and self.windows.gain(window, values) > self._most:
                self.has_overshot = True
                values = self.windows.solve_window(window, step, self._most)
            if values is not None:
                gain = self.windows.gain(window, values)
                self.windows.assign(window, values)
                self._least, self._most = self._least - gain, self._most - gain
                step = min(2 * step, self._least)
            elif step == 1:
                break
            else:
                step = 1
        return self._least < before

    def solve_subset_sum(self, components: list[_Variables]) -> bool:
        """Choose a gain for each component so that the total is met, and return whether that is possible.

        Bit i of `reached[k]` says that the first k components can gain `floor` + i together.
        """
        options: list[dict[int, list[bool]]] = []
        reached, floor = [1], 0
        for component in components:
            options.append(gains := self._all_gains(component))
            lowest = min(gains)
            reached.append(reduce(or_, (reached[-1] << gain - lowest for gain in gains)))
            floor += lowest
            if fitting := reached[-1] >> self._least - floor & low_bits(self._most - self._least + 1):
                self._apply_subset(self._least - floor + fitting.bit_length() - 1, components, options, reached)
                return True
        return False

    def _all_gains(self, component: _Variables) -> dict[int, list[bool]]:
        """Return values for each gain that a component can have. Each one found splits its range in two."""
        gains = {0: [self.windows.values[variable] for variable in component]}
        lowest, highest = self.windows.gain_range(component)
        unknown = [(lowest, -1), (1, highest)]
        while unknown:
            least, most = unknown.pop()
            if least <= most and (values := self.windows.solve_window(component, least, most)) is not None:
                gains[gain := self.windows.gain(component, values)] = values
                unknown += [(least, gain - 1), (gain + 1, most)]
        return gains

    def _apply_subset(
        self, excess: int, components: list[_Variables], options: list[dict[int, list[bool]]], reached: list[int]
    ) -> None:
        """Trace the subset sum backwards, and give each component the values of its gain."""
        for number in reversed(range(len(options))):
            gains, lowest = options[number], min(options[number])
            fitting = (gain for gain in gains if gain - lowest <= excess)
            gain = next(gain for gain in fitting if reached[number] >> excess - (gain - lowest) & 1)
            self.windows.assign(components[number], gains[gain])
            excess -= gain - lowest


def _pack_windows(components: list[_Variables]) -> Iterator[_Variables]:
    """Yield windows of whole components. Tiny components share a window."""
    window: _Variables = []
    for component in components:
        if window and len(window) + len(component) > _FIRST_WINDOW:
            yield window
            window = []
        window += component
    if window:
        yield window
