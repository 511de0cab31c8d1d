"""Each unknown cell's chance of a mine, from the components' graphs and the mine total.

1. A forward pass counts the paths to each node, by their number of mines. At the last node, that is the component's
   polynomial.
2. If the components together hold t mines, the spare cells hold the rest in C(spare, mines - t) ways. Those binomials
   and the other components' polynomials give a *weight* to each number of mines in one component.
3. A backward pass carries these weights to each edge. A box's chance is the weighted share of its mines.

Invariant: a chance is 0 or 1 only if the cell is certain. All terms are sums and products of non-negative numbers, so
the only danger is that a positive number underflows to zero. Each vector is therefore scaled to have its largest entry
near 1, and positive entries below `_TINY` are rounded up to it. No product has more than two such factors.

The same code runs at two precisions, which the type of the array `numbers` selects. Play uses doubles. `infer` uses
double-double arithmetic, with the two parts of a number stored as a complex one. That has about 104 bits, which is
enough to round each chance exactly as the ratio of the true counts would be rounded.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.compiled import subkernel
from pipeline.solving.play.frontier import Frontier
from pipeline.solving.play.grid import Fields, Grid

Numbers = NDArray[Any]

_WAYS = np.array([[float(math.comb(size, mines)) for mines in range(9)] for size in range(9)])
_TINY = 1e-100
_ALMOST_ZERO, _ALMOST_ONE = math.ulp(0), math.nextafter(1, 0)
# Within these limits nothing overflows, and rounding up to `_TINY` changes no chance noticeably.
_MAX_SOLUTIONS, _MAX_SPAN, _MAX_TILT, _MIN_OVERLAP = 1e60, 200, 4, 1e-70
_SPLITTER = 2.0**27 + 1  # splits a double into two halves whose products are exact (Dekker)
_RELATIVE_ERROR = 2.0**-76  # of a double-double chance, which takes far fewer than 2^26 operations of error 2^-102
_LOG_2 = math.log(2)


# Arithmetic. The first operand is a double, or a double-double as a complex number. The second may be either.


@subkernel
def _renormalised(high: float, low: float) -> complex:
    total = high + low
    return complex(total, low - (total - high))


@subkernel
def _add(a: Any, b: Any) -> Any:
    if isinstance(a, complex):
        total = a.real + b.real
        rest = total - a.real
        return _renormalised(total, (a.real - (total - rest)) + (b.real - rest) + a.imag + b.imag)
    else:  # noqa: RET505, since Numba drops only the branch that a test of the type excludes
        return a + b


@subkernel
def _multiply(a: Any, b: Any) -> Any:
    if isinstance(a, complex):
        product = a.real * b.real
        a_high = _SPLITTER * a.real - (_SPLITTER * a.real - a.real)
        b_high = _SPLITTER * b.real - (_SPLITTER * b.real - b.real)
        a_low, b_low = a.real - a_high, b.real - b_high
        error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
        return _renormalised(product, error + (a.real * b.imag + a.imag * b.real))
    else:  # noqa: RET505
        return a * b


@subkernel
def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, complex):
        quotient = a.real / b.real
        back = _multiply(complex(b.real, b.imag), quotient)
        return _renormalised(quotient, ((a.real - back.real) + (a.imag - back.imag)) / b.real)
    else:  # noqa: RET505
        return a / b


@subkernel
def _chance(mine: Any, safe: Any) -> float:
    """Return mine / (mine + safe), or NaN if double-double arithmetic cannot tell how it is rounded."""
    if mine.real == 0 or safe.real == 0:
        return 1.0 * (mine.real > 0)
    share = _divide(mine, _add(mine, safe))
    if share.imag and share.real + share.imag * (1 + _RELATIVE_ERROR * share.real / abs(share.imag)) != share.real:
        return math.nan
    return min(max(share.real, _ALMOST_ZERO), _ALMOST_ONE)


@subkernel
def _normalise(numbers: Numbers, start: int, length: int, used: Fields) -> int:
    """Divide a vector by the power of two that brings its largest entry near 1, and return that exponent."""
    largest = 0.0
    for place in range(start, start + length):
        largest = max(largest, numbers[place].real)
    exponent = math.frexp(largest)[1]
    scale = math.ldexp(1.0, -exponent)
    for place in range(start, start + length):
        if numbers[place].real > 0:
            numbers[place] = _multiply(numbers[place], scale)
            if numbers[place].real < _TINY:
                numbers[place], used.was_rounded_up = _TINY, True
    return exponent


# The passes over one component. Each live node has two vectors by number of mines: the paths that lead to it, and the
# weight of those that lead on from it. The component has one more, for its weights.


@subkernel
def span_of(node: Fields) -> int:
    """Return how many different numbers of mines the paths to a node can have."""
    return node.most - node.least + 1


@subkernel
def _count_paths(frontier: Frontier, numbers: Numbers, component: Fields) -> bool:
    """Make the forward pass, or return False if the component is too large for it."""
    nodes, used, last = frontier.nodes, frontier.used[0], frontier.nodes[component.last_node]
    end = used.numbers
    for index in range(component.first_node, component.last_node + 1):
        if nodes[index].is_live:
            nodes[index].numbers = min(end, len(numbers))
            end += 2 * span_of(nodes[index])
    if span_of(last) > _MAX_SPAN or end + span_of(last) > len(numbers):
        return False
    for place in range(used.numbers, end):
        numbers[place] = 0
    numbers[nodes[component.first_node].numbers] = 1
    for index in range(component.first_box, component.end_box):
        box = frontier.boxes[index]
        for number in range(box.first_edge, box.end_edge):
            edge = frontier.edges[number]
            source, target, ways = nodes[edge.source], nodes[edge.target], _WAYS[box.cells, edge.mines]
            if target.is_live:
                to = target.numbers + source.least + edge.mines - target.least
                for extra in range(span_of(source)):
                    numbers[to + extra] = _add(numbers[to + extra], _multiply(numbers[source.numbers + extra], ways))
    component.solutions = 0.0
    for extra in range(span_of(last)):
        component.solutions += numbers[last.numbers + extra].real
    if not component.solutions <= _MAX_SOLUTIONS:
        return False
    component.weights, used.numbers = end, end + span_of(last)
    return True


@subkernel
def _set_chances(frontier: Frontier, numbers: Numbers, component: Fields) -> None:
    """Make the backward pass from the component's weights, and give each box its chance."""
    nodes, zero, last = frontier.nodes, numbers[0], frontier.nodes[component.last_node]
    for index in range(component.first_node, component.last_node):
        if nodes[index].is_live:
            for extra in range(span_of(nodes[index])):
                numbers[nodes[index].numbers + span_of(nodes[index]) + extra] = 0
    for extra in range(span_of(last)):
        numbers[last.numbers + span_of(last) + extra] = numbers[component.weights + extra]
    for index in range(component.end_box - 1, component.first_box - 1, -1):
        box, mine, safe = frontier.boxes[index], zero, zero
        for number in range(box.first_edge, box.end_edge):
            edge = frontier.edges[number]
            source, target, ways = nodes[edge.source], nodes[edge.target], _WAYS[box.cells, edge.mines]
            if target.is_live:
                span, through = span_of(source), zero
                after = target.numbers + span_of(target) + source.least + edge.mines - target.least
                for extra in range(span):
                    onward, own = _multiply(numbers[after + extra], ways), source.numbers + extra
                    numbers[own + span] = _add(numbers[own + span], onward)
                    through = _add(through, _multiply(numbers[own], onward))
                mine = _add(mine, _multiply(through, float(edge.mines)))
                safe = _add(safe, _multiply(through, float(box.cells - edge.mines)))
        box.chance = _chance(mine, safe)


# Sharing the mine total


@subkernel
def frontier_bounds(frontier: Frontier) -> tuple[int, int, int]:
    """Return the cells of all components, and the fewest and the most mines that those can hold."""
    cells = least = most = 0
    for index in range(frontier.used[0].components):
        component = frontier.components[index]
        if not component.is_replaced:
            last = frontier.nodes[component.last_node]
            cells, least, most = cells + component.cells, least + last.least, most + last.most
    return cells, least, most


@subkernel
def _varies(frontier: Frontier, component: Fields) -> bool:
    return not (component.is_replaced or component.is_weighed)


@subkernel
def _tilted_counts(frontier: Frontier, numbers: Numbers, component: Fields, odds: float) -> int:
    """Put the component's polynomial where its weights will go, with each mine counting `odds`. Return its scale."""
    last, factor = frontier.nodes[component.last_node], 1.0
    for extra in range(span_of(last)):
        numbers[component.weights + extra] = _multiply(numbers[last.numbers + extra], factor)
        factor *= odds
    return _normalise(numbers, component.weights, span_of(last), frontier.used[0])


@subkernel
def _spare_weights(
    numbers: Numbers, start: int, length: int, spare: int, mines: int, odds: float, used: Fields
) -> float:
    """Fill a vector with C(spare, mines - t) / odds^t for each t, divided by a number whose logarithm is returned."""
    first, end, exponent = max(0, mines - spare), min(length, mines + 1), 0
    for place in range(start, start + length):
        numbers[place] = 0
    numbers[start + first] = 1
    for t in range(first, end - 1):
        numbers[start + t + 1] = _divide(_multiply(numbers[start + t], (mines - t) / odds), spare - mines + t + 1.0)
        if not _TINY < numbers[start + t + 1].real < 1 / _TINY:
            exponent += _normalise(numbers, start, t + 2, used)
    exponent += _normalise(numbers, start, length, used)
    log_binomial = math.lgamma(spare + 1) - math.lgamma(mines - first + 1) - math.lgamma(spare - mines + first + 1)
    return log_binomial - first * math.log(odds) + exponent * _LOG_2


@subkernel
def _share_total(grid: Grid, frontier: Frontier, numbers: Numbers) -> float:
    """Weigh the components whose number of mines varies, and the spare cells. Return as `weigh` does.

    A product of many polynomials peaks far from where the binomials do, so that the terms which matter would be tiny in
    both. To prevent that, each mine of a component counts `odds`, and the binomials are divided by the same factor. It
    is a power of two, so this is exact.
    """
    used, info, zero = frontier.used[0], grid.info[0], numbers[0]
    cells, least, most = frontier_bounds(frontier)
    spare, mines, length = info.unknown - cells, info.mines - least, most - least + 1
    if mines < 0 or mines - spare >= length:
        return -math.inf
    tilt = math.frexp(math.sqrt(0.5) * (info.mines + 0.5) / (info.unknown - info.mines + 0.5))[1]
    odds = math.ldexp(1.0, max(-_MAX_TILT, min(tilt, _MAX_TILT)))

    # The products of the first 0, 1, 2, ... polynomials are stored one after another.
    after, product, size = used.numbers, used.numbers + length, 1
    if product >= len(numbers):
        return math.nan
    log_scale = _spare_weights(numbers, after, length, spare, mines, odds, used)
    numbers[product] = 1
    for index in range(used.components):
        component = frontier.components[index]
        if _varies(frontier, component):
            span, result = span_of(frontier.nodes[component.last_node]), product + size
            if result + size + 2 * span > len(numbers):
                return math.nan
            exponent = _tilted_counts(frontier, numbers, component, odds)
            for t in range(size + span - 1):
                total = zero
                for extra in range(max(0, t - size + 1), min(span, t + 1)):
                    total = _add(total, _multiply(numbers[product + t - extra], numbers[component.weights + extra]))
                numbers[result + t] = total
            product, size = result, size + span - 1
            log_scale += (exponent + _normalise(numbers, product, size, used)) * _LOG_2

    whole = mine = safe = zero
    for t in range(length):
        term = _multiply(numbers[product + t], numbers[after + t])
        if term.real:
            whole = _add(whole, term)
            mine = _add(mine, _multiply(term, float(mines - t)))
            safe = _add(safe, _multiply(term, float(spare - mines + t)))
    if whole.real < _MIN_OVERLAP:
        return math.nan if whole.real else -math.inf
    used.spare_chance = _chance(mine, safe)

    # `after` weighs the mines of the components up to this one, with all later ones summed out.
    for index in range(used.components - 1, -1, -1):
        component = frontier.components[index]
        if _varies(frontier, component):
            span, own, factor = span_of(frontier.nodes[component.last_node]), product, 1.0
            size -= span - 1
            product -= size
            for extra in range(span):  # the product that includes this component is no longer needed
                total = zero
                for t in range(size if numbers[component.weights + extra].real else 0):
                    total = _add(total, _multiply(numbers[product + t], numbers[after + t + extra]))
                numbers[own + extra] = total
            for t in range(size):
                total = zero
                for extra in range(span):
                    total = _add(total, _multiply(numbers[component.weights + extra], numbers[after + t + extra]))
                numbers[after + t] = total
            _normalise(numbers, after, size, used)
            _normalise(numbers, own, span, used)
            for extra in range(span):
                numbers[component.weights + extra] = _multiply(numbers[own + extra], factor)
                if numbers[own + extra].real:  # the product above may have underflowed
                    numbers[component.weights + extra] = _add(numbers[component.weights + extra], _ALMOST_ZERO)
                factor *= odds
            _normalise(numbers, component.weights, span, used)
            _set_chances(frontier, numbers, component)
    return log_scale + math.log(whole.real)


@subkernel
def weigh(grid: Grid, frontier: Frontier, numbers: Numbers) -> float:
    """Set the chance of every box and of the spare cells, and return the logarithm of the number of placements.

    That is minus infinity if there is no placement, and NaN if the position is too hard. Without a total, it leaves out
    the spare cells.
    """
    log_count, has_total = 0.0, grid.info[0].has_total
    for index in range(frontier.used[0].components):
        component = frontier.components[index]
        if component.is_replaced:
            continue
        if not (component.weights or _count_paths(frontier, numbers, component)):
            return math.nan
        span = span_of(frontier.nodes[component.last_node])
        if not component.is_weighed and (span == 1 or not has_total):
            for extra in range(span):
                numbers[component.weights + extra] = 1
            _set_chances(frontier, numbers, component)
            component.is_weighed = True
        if component.is_weighed:
            log_count += math.log(component.solutions)
    frontier.used[0].spare_chance = 0.5
    return log_count + _share_total(grid, frontier, numbers) if has_total else log_count
