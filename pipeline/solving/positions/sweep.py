"""Count the solutions of one component of a frontier, by dynamic programming along a line of its boxes.

A clue is *active* while the sweep has passed some of its boxes but not all. It then holds a slot in the *state*, an
integer, with two fields: the mines and the safe cells that it still lacks. Both end at zero, and the slot is then free
for another clue. So the state is 0 before the first box and after the last, and each choice for a box changes it by a
constant.

Before each box, a *layer* maps every reachable state to the number of ways to reach it. That is a polynomial in the
number of mines so far, packed into one integer with `width` bits for each coefficient. Without a mine total the width
is 0, and the polynomial is a plain count. Every other question is answered on the way back through the layers. Most
boxes are a single cell, so each pass has a faster branch for that case.

Here one mine lies between two clues, or one beyond each:

>>> from pipeline import Board
>>> from pipeline.solving.positions.frontier import read_dense
>>> ((steps, bound),) = order_components(read_dense(Board([[Board.COVERED, 1, Board.COVERED, 1, Board.COVERED]])))
>>> sweep = Sweep(steps, bound, by_mines=True, max_work=100)
>>> sweep.fewest, sweep.counts
(1, [1, 1])
"""

from collections.abc import Container, Iterator
from functools import reduce
from math import comb
from operator import or_

from pipeline.model.tiling import MAX_NEIGHBOURS
from pipeline.solving.positions.frontier import Frontier, TooComplex, UnsatisfiableClues

_MAX_SLOTS = 18  # with more, the sweep would have too many states
_CROWDED = 5  # with this many active clues, a more careful choice of the next one pays
_FIELD_BITS = MAX_NEIGHBOURS.bit_length() + 1  # including a sign bit
_SLOTS = [1 << 2 * _FIELD_BITS * slot for slot in reversed(range(_MAX_SLOTS))]  # each as 1 in its field of mines
# A state has one of these bits if any of its fields is negative.
_SIGNS = sum(1 << _FIELD_BITS * field - 1 for field in range(1, 2 * _MAX_SLOTS + 1))

_MOST_WAYS = [comb(cells, cells // 2) for cells in range(MAX_NEIGHBOURS + 1)]
_BINOMIALS = [[comb(size, mines) for mines in range(size + 1)] for size in range(MAX_NEIGHBOURS + 1)]
_SIZE_BITS = MAX_NEIGHBOURS.bit_length()  # a coefficient must have room for a box's mines over all solutions
_TRIM_EVERY = 16  # steps
_BITS_PER_WORK = 4000  # this many bits of a polynomial cost as much as the rest of a transition

# A box's cells, the change of state if all of them are safe, and the further change for each mine.
BoxStep = tuple[list[int], int, int]
_StateCounts = dict[int, int]


def order_components(frontier: Frontier) -> Iterator[tuple[list[BoxStep], int]]:
    """Yield the steps of each component, and an upper bound on its number of solutions.

    The order keeps few clues active at a time. The next boxes are those of the active clue with the fewest cells left,
    or, if many are active, of the one that activates the fewest others.
    """
    needs = frontier.needs
    boxes_of: dict[int, list[tuple[int, ...]]] = {clue: [] for clue in needs}
    sizes = dict.fromkeys(needs, 0)
    for clues, cells in frontier.boxes.items():
        for clue in clues:
            boxes_of[clue].append(clues)
            sizes[clue] += len(cells)
    waiting = dict(frontier.boxes)
    slots: dict[int, int] = {}
    free_slots = _SLOTS.copy()
    for chosen in sorted(needs, key=sizes.__getitem__):
        if chosen in slots:
            continue
        steps: list[BoxStep] = []
        cells_left: dict[int, int] = {}  # of the active clues
        bound = _MOST_WAYS[sizes[chosen]]
        while True:
            for clues in boxes_of[chosen]:
                if clues not in waiting:
                    continue
                cells = waiting.pop(clues)
                size = len(cells)
                opened = touched = 0
                for clue in clues:
                    if clue in cells_left:
                        slot, left = slots[clue], cells_left[clue] - size
                    elif free_slots:
                        slot = slots[clue] = free_slots.pop()
                        need, left = needs[clue], sizes[clue] - size
                        opened += slot * (need + (sizes[clue] - need << _FIELD_BITS))
                    else:
                        raise TooComplex
                    touched += slot
                    cells_left[clue] = left
                for clue in clues:
                    if not cells_left[clue]:
                        del cells_left[clue]
                        free_slots.append(slots[clue])
                one_safe = touched << _FIELD_BITS
                steps.append((cells, opened - size * one_safe, one_safe - touched))
            if not cells_left:
                break
            if len(cells_left) < _CROWDED:
                chosen = min(cells_left, key=cells_left.__getitem__)
            else:
                chosen = _least_opening_clue(cells_left, boxes_of, slots)
            bound *= _MOST_WAYS[cells_left[chosen]]
        yield steps, bound


def _least_opening_clue(
    cells_left: dict[int, int], boxes_of: dict[int, list[tuple[int, ...]]], started: Container[int]
) -> int:
    """Return the active clue whose boxes activate the fewest new clues."""

    def cost(clue: int) -> tuple[int, int]:
        return len({other for box in boxes_of[clue] for other in box if other not in started}), cells_left[clue]

    return min(cells_left, key=cost)


class Sweep:
    """The forward pass over one component, and the backward passes that answer questions about it.

    `counts[extra]` solutions have `fewest + extra` mines, and the first and last counts are not zero. `work` is about
    the number of transitions that were tried.
    """

    def __init__(self, steps: list[BoxStep], bound: int, by_mines: bool, max_work: int) -> None:
        self._steps = steps
        self._width = width = bound.bit_length() + _SIZE_BITS if by_mines else 0
        self._layers: list[_StateCounts] = []
        self._trimmed: dict[int, int] = {}  # the bits that were dropped from the layer after a step
        layer, work, cost = {0: 1}, 0, 1
        for index, (cells, all_safe, per_mine) in enumerate(steps):
            work += len(layer) * (len(cells) + 1) * cost
            if work > max_work:
                raise TooComplex
            self._layers.append(layer)
            after: _StateCounts = {}
            if len(cells) == 1:
                for state, ways in layer.items():
                    state += all_safe
                    if not state & _SIGNS:
                        after[state] = after[state] + ways if state in after else ways
                    state += per_mine
                    if not state & _SIGNS:
                        ways <<= width
                        after[state] = after[state] + ways if state in after else ways
            else:
                binomials = _BINOMIALS[len(cells)]
                for state, ways in layer.items():
                    state += all_safe
                    for mines, choices in enumerate(binomials):
                        if not state & _SIGNS:
                            after[state] = after.get(state, 0) + (ways * choices << mines * width)
                        state += per_mine
            if not after:
                raise UnsatisfiableClues
            layer = after
            if width and index % _TRIM_EVERY == _TRIM_EVERY - 1:
                layer, self._trimmed[index] = _trim(layer, width)
                cost = 1 + max(layer.values()).bit_length() // _BITS_PER_WORK
        self.work = work
        self.fewest, self.counts, self._last_zeros = 0, [layer[0]], 0
        if width:
            self._last_zeros = _zero_bits(layer[0], width)
            self.fewest = (sum(self._trimmed.values()) + self._last_zeros) // width
            packed, mask = layer[0] >> self._last_zeros, (1 << width) - 1
            self.counts = [packed >> shift & mask for shift in range(0, packed.bit_length(), width)]

    def _mask(self, extras: int) -> int:
        """Return the mask of the last layer's coefficients for a set of extra mines, which is given as bits."""
        width = self._width
        if not width:
            return -1
        ones = sum(1 << extra * width for extra in range(len(self.counts)) if extras >> extra & 1)
        return (ones << width) - ones << self._last_zeros

    def solution(self, extra: int) -> list[int]:
        """Return the mines of one solution that has `extra` more than the fewest."""
        found: list[int] = []
        state, wanted, width = 0, self._mask(1 << extra), self._width
        for index in reversed(range(len(self._steps))):
            (cells, all_safe, per_mine), layer = self._steps[index], self._layers[index]
            wanted <<= self._trimmed.get(index, 0)
            state -= all_safe
            for cell in cells:
                if layer.get(state, 0) & wanted:
                    break
                found.append(cell)
                state -= per_mine
                wanted >>= width
        return found

    def certain(self, extras: int) -> tuple[list[int], list[int]]:
        """Return the safe cells and the mines of all solutions whose extra mines are in a set, given as bits."""
        is_all = extras.bit_count() == len(self.counts) - self.counts.count(0)
        safe: list[int] = []
        mines: list[int] = []
        boxes = self._possible_values() if is_all else self._possible_values_within(extras)
        for cells, can_be_safe, can_be_mine in boxes:
            if not can_be_mine:
                safe += cells
            elif not can_be_safe:
                mines += cells
        return safe, mines

    def _possible_values(self) -> Iterator[tuple[list[int], bool, bool]]:
        """Yield each box, whether one of its cells is safe in some solution, and whether one is a mine."""
        after = {0}  # the states that lead to the end
        for (cells, all_safe, per_mine), layer in zip(reversed(self._steps), reversed(self._layers), strict=True):
            before = set()
            size, can_be_safe, can_be_mine = len(cells), False, False
            for state in after:
                state -= all_safe
                if state in layer:
                    before.add(state)
                    can_be_safe = True
                state -= per_mine
                if size > 1:
                    for _ in range(size - 1):
                        if state in layer:
                            before.add(state)
                            can_be_safe = can_be_mine = True
                        state -= per_mine
                if state in layer:
                    before.add(state)
                    can_be_mine = True
            yield cells, can_be_safe, can_be_mine
            after = before

    def _possible_values_within(self, extras: int) -> Iterator[tuple[list[int], bool, bool]]:
        """Yield the same as `_possible_values`, for the solutions whose extra mines are in a set."""
        after, width = {0: self._mask(extras)}, self._width  # for each state, the coefficients that lead to the end
        for index in reversed(range(len(self._steps))):
            (cells, all_safe, per_mine), layer = self._steps[index], self._layers[index]
            if index in self._trimmed:
                after = {state: wanted << self._trimmed[index] for state, wanted in after.items()}
            before: _StateCounts = {}
            size, can_be_safe, can_be_mine = len(cells), False, False
            if size == 1:
                for state, wanted in after.items():
                    state -= all_safe
                    if state in layer and layer[state] & wanted:
                        before[state] = before[state] | wanted if state in before else wanted
                        can_be_safe = True
                    state -= per_mine
                    if state in layer and layer[state] & (wanted := wanted >> width):
                        before[state] = before[state] | wanted if state in before else wanted
                        can_be_mine = True
            else:
                choices = range(size + 1)
                for state, wanted in after.items():
                    state -= all_safe
                    for mines in choices:
                        if state in layer and layer[state] & (earlier := wanted >> mines * width):
                            before[state] = before[state] | earlier if state in before else earlier
                            can_be_safe, can_be_mine = can_be_safe or mines < size, can_be_mine or mines > 0
                        state -= per_mine
            yield cells, can_be_safe, can_be_mine
            after = before

    def mines(self, weights: list[int]) -> Iterator[tuple[list[int], int]]:
        """Yield each box with its mines summed over all solutions. A solution counts `weights[extra]` times."""
        width = self._width
        mask = (1 << width) - 1
        after, zeros = {0: 1}, self._last_zeros  # the low bits of a product that lie below `fewest` mines
        for index in reversed(range(len(self._steps))):
            (cells, all_safe, per_mine), layer = self._steps[index], self._layers[index]
            if index in self._trimmed:
                after, dropped = _trim(after, width)
                zeros += self._trimmed[index] - dropped
            before: _StateCounts = {}
            packed = 0
            if len(cells) == 1:
                for state, ways in after.items():
                    state -= all_safe
                    if state in layer:
                        before[state] = before[state] + ways if state in before else ways
                    state -= per_mine
                    if state in layer:
                        ways <<= width
                        before[state] = before[state] + ways if state in before else ways
                        packed += layer[state] * ways
            else:
                binomials = _BINOMIALS[len(cells)]
                for state, ways in after.items():
                    state -= all_safe
                    for mines, choices in enumerate(binomials):
                        if state in layer:
                            through = ways * choices << mines * width
                            before[state] = before.get(state, 0) + through
                            packed += layer[state] * mines * through
                        state -= per_mine
            after = before
            packed >>= zeros
            if len(weights) == 1:
                yield cells, packed * weights[0]
                continue
            weighted = 0
            for weight in weights:
                weighted += (packed & mask) * weight
                packed >>= width
            yield cells, weighted


def _zero_bits(packed: int, width: int) -> int:
    """Return the number of bits in the zero coefficients at the low end of a packed polynomial."""
    return ((packed & -packed).bit_length() - 1) // width * width


def _trim(layer: _StateCounts, width: int) -> tuple[_StateCounts, int]:
    """Drop the low coefficients that are zero in every state. Return the new layer, and the number of bits dropped."""
    zeros = _zero_bits(reduce(or_, layer.values()), width)
    return {state: ways >> zeros for state, ways in layer.items()}, zeros
