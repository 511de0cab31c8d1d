"""Dynamic programming over a tree decomposition: counts and single solutions.

Variables that no row tells apart share a *box*, whose value is how many of them are true: its mines. The boxes are
eliminated one by one (see `elimination`), and each has a *bag* in the tree. A bag multiplies the tables of its rows
with the messages of its children (see `factors`), sums over its own box, and sends the result to its parent.

Invariant: for each assignment of the bag's other boxes, its message counts the ways to fill the boxes of its subtree
so that all the rows of that subtree hold.

A count that tracks the mine total is a polynomial in the total. It is *packed*: stored as its value at a large power
of two, so that each coefficient is one digit, and Python's integers multiply, add and divide polynomials.

Take a + b + c = 1 and c + d = 1, where a and b share a box. One solution has one mine, and two have two:

>>> tree = Decomposition([([0, 1, 2], [1, 1, 1], 1, 1), ([2, 3], [1, 1], 1, 1)], weights=[1, 1, 1, 1])
>>> tree.boxes, tree.digit_bits
([[0, 1], [2], [3]], 8)
>>> f"{tree.run():_x}"  # 02, 01 and 00 solutions with the totals 2, 1 and 0
'2_0100'
>>> tree.solution(low=1, high=1)
[2]
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from math import comb
from operator import mul
from typing import NamedTuple

from pipeline.core.arrays import low_bits
from pipeline.model.constraints import LinearRow
from pipeline.solving.elimination import eliminate, too_wide
from pipeline.solving.factors import CountsByKey, Factor, assignments, product

MAX_WORK = 5_000_000  # table entries, weighted by the length of their numbers
_LONG_NUMBER_BITS = 2000  # an entry counts once more for each so many bits
_GMP_DIGIT_BITS = 200  # with longer digits, the counts are GMP's integers
_MAX_UNSHARED_FIELDS = 40  # up to this many boxes, each has a field of its own in the keys
_BYTE_BITS = 8
_NO_BOXES = 0  # the key of the empty assignment


@dataclass(slots=True)
class _BoxRow:
    """A row whose terms are boxes."""

    boxes: list[int]
    weights: list[int]
    low: int
    high: int


@dataclass(slots=True)
class _Bag:
    counts: CountsByKey  # for each assignment of the bag, the ways to fill its box and those below it
    message: Factor  # the same, summed over the values of its box


class _Descent(NamedTuple):
    """On the way down to one solution: a bag whose assignment `key` is chosen, and what its children must supply."""

    bag: int
    key: int
    ways: int  # the product of their messages at that key
    exponent: int  # the digit of `ways` in which the solution is counted


class Decomposition:
    """`weights`, indexed by variable, says how much each adds to the total that is tracked.

    `also` names variables that count even if they are in no row. Digit e of a packed count, of `digit_bits` bits, is
    for the total `lightest` + e. If nothing has a weight, `digit_bits` is 0 and a packed count is a plain one.
    """

    def __init__(
        self, rows: Sequence[LinearRow], weights: Sequence[int] | None = None, also: Iterable[int] = ()
    ) -> None:
        self.boxes: list[list[int]] = []
        self._weights: list[int] = []  # of one mine in each box
        self._rows = [_BoxRow([], [], low, high) for _, _, low, high in rows]
        self._fill_boxes(rows, weights, also)
        self._sizes = list(map(len, self.boxes))
        self._order, self._neighbours = eliminate(len(self.boxes), [row.boxes for row in self._rows])
        self.width = max(map(len, self._neighbours), default=0)
        self.lightest = sum(full for full in map(mul, self._weights, self._sizes) if full < 0)
        self.digit_bits = _digit_bits(sum(self._sizes)) if any(self._weights) else 0

        self._field_bits = max(self._sizes, default=1).bit_length()
        self._field_mask = low_bits(self._field_bits)
        self._top = len(self.boxes)  # an extra bag with no box, which gathers the roots of the forest

    def _fill_boxes(self, rows: Sequence[LinearRow], weights: Sequence[int] | None, also: Iterable[int]) -> None:
        """Variables share a box if they have the same weight in the total, and in every row."""
        terms: dict[int, list[tuple[int, int]]] = {variable: [] for variable in also}  # row numbers and weights
        for number, (variables, row_weights, _, _) in enumerate(rows):
            for variable, weight in zip(variables, row_weights, strict=True):
                terms.setdefault(variable, []).append((number, weight))
        alike: dict[tuple[int, tuple[tuple[int, int], ...]], list[int]] = {}
        for variable, own_terms in terms.items():
            alike.setdefault((weights[variable] if weights else 0, tuple(own_terms)), []).append(variable)
        self.boxes += alike.values()
        for box, (weight_in_total, box_terms) in enumerate(alike):
            self._weights.append(weight_in_total)
            for number, weight in box_terms:
                row = self._rows[number]
                row.boxes.append(box)
                row.weights.append(weight)

    def run(self, work: float = MAX_WORK) -> int:
        """The packed count, from the leaves up. Raises `LimitError` once the tables have taken more than `work`."""
        self._shifts = self._place_fields()
        self._children: list[list[int]] = [[] for _ in range(self._top + 1)]
        self._bags: dict[int, _Bag] = {}
        turn_of = {box: turn for turn, box in enumerate(self._order)}.__getitem__
        # A row or a message goes to the bag of its first box to be eliminated, which holds all the others.
        inboxes: list[list[Factor]] = [[] for _ in range(self._top + 1)]
        for row in self._rows:
            inboxes[min(row.boxes, key=turn_of, default=self._top)].append(self._factor_of(row))
        ways_to_fill = cache(self._ways_to_fill)
        for box in self._order:
            ways = ways_to_fill(self._sizes[box], self._weights[box])
            bag = self._bags[box] = self._bag(box, ways, inboxes[box], work)
            inboxes[box].clear()
            if not bag.counts:
                self.packed = 0
                return 0
            sample = next(reversed(bag.counts.values()))
            work -= len(bag.counts) * (1 + sample.bit_length() // _LONG_NUMBER_BITS)
            if work < 0:
                raise too_wide(self.width)
            parent = min(self._neighbours[box], key=turn_of, default=self._top)
            inboxes[parent].append(bag.message)
            self._children[parent].append(box)
        self.packed = _one(self.digit_bits)
        for root in inboxes[self._top]:
            self.packed *= root.counts.get(_NO_BOXES, 0)
        return self.packed

    def _place_fields(self) -> list[int]:
        """Where each box sits in a key. Boxes that never share a bag may share a place, which keeps keys short."""
        bits = self._field_bits
        shifts = list(range(0, bits * len(self.boxes), bits))
        if len(self.boxes) > _MAX_UNSHARED_FIELDS:
            for box in reversed(self._order):
                taken = {shifts[other] for other in self._neighbours[box]}
                shifts[box] = next(shift for shift in count(0, bits) if shift not in taken)
        return shifts

    def _factor_of(self, row: _BoxRow) -> Factor:
        """A count of 1 for each assignment that satisfies the row."""
        sizes = tuple([self._sizes[box] for box in row.boxes])
        units = [1 << self._shifts[box] for box in row.boxes]  # the key of one mine in each box
        allowed = assignments(sizes, tuple(row.weights), row.low, row.high)
        return Factor(sum(units) * self._field_mask, {sum(map(mul, values, units)): 1 for values in allowed})

    def _bag(self, box: int, ways: list[int], inbox: list[Factor], work: float) -> _Bag:
        """Join the inbox, multiply by the `ways` to fill the box itself, and sum over the box's values."""
        shift, field_mask = self._shifts[box], self._field_mask
        if inbox:
            joined = product(inbox, work, self.width)
        else:  # a box in no row may have any value
            joined = Factor(field_mask << shift, {mines << shift: 1 for mines in range(len(ways))})
        others = joined.mask ^ (field_mask << shift)
        counts = joined.counts
        sums: CountsByKey = {}
        for key, below in counts.items():
            counts[key] = with_box = below * ways[key >> shift & field_mask]
            without_box = key & others
            sums[without_box] = sums.get(without_box, 0) + with_box
        return _Bag(counts, Factor(others, sums))

    def _ways_to_fill(self, size: int, weight: int) -> list[int]:
        """For each number of mines, the packed count of the ways to put them in a box."""
        one, bits = _one(self.digit_bits), self.digit_bits
        return [(one * comb(size, mines)) << (_exponent(size, weight, mines) * bits) for mines in range(size + 1)]

    def solution(self, low: int = 0, high: int = 0) -> list[int] | None:
        """After a `run`: the true variables of a solution whose total is from `low` to `high`."""
        last_digit = self.packed.bit_length() // self.digit_bits if self.digit_bits else 0
        exponents = range(max(0, low - self.lightest), min(last_digit, high - self.lightest) + 1)
        exponent = next((exponent for exponent in exponents if self._has(self.packed, exponent)), None)
        if exponent is None:
            return None
        true: list[int] = []
        pending = [_Descent(self._top, _NO_BOXES, self.packed, exponent)]
        while pending:
            parent, key, ways_left, exponent_left = pending.pop()
            for box in self._children[parent]:
                message = self._bags[box].message
                own_ways = message.counts[key & message.mask]
                ways_left //= own_ways
                share = self._share(exponent_left, own_ways, ways_left)
                exponent_left -= share
                mines, descent = self._choose(box, key, share)
                true += self.boxes[box][:mines]
                pending.append(descent)
        return true

    def _share(self, exponent: int, ours: int, theirs: int) -> int:
        """The least part of an exponent that one packed count can supply while another supplies the rest."""
        possible = (part for part in range(exponent + 1) if self._has(ours, part))
        return next(part for part in possible if self._has(theirs, exponent - part))

    def _choose(self, box: int, parent_key: int, exponent: int) -> tuple[int, _Descent]:
        """A value for a box that fits its parent's assignment and lets its subtree reach the exponent."""
        bag, size = self._bags[box], self._sizes[box]
        others = bag.message.mask
        fitting = (key for key in bag.counts if key & others == parent_key & others)
        key = next(key for key in fitting if self._has(bag.counts[key], exponent))
        mines = key >> self._shifts[box] & self._field_mask
        used = _exponent(size, self._weights[box], mines)
        ways_below = (bag.counts[key] >> (used * self.digit_bits)) // comb(size, mines)
        return mines, _Descent(box, key, ways_below, exponent - used)

    def _has(self, packed: int, exponent: int) -> bool:
        """Is this digit of a packed count other than zero?"""
        if not self.digit_bits:
            return exponent == 0 and packed != 0
        return (packed >> (exponent * self.digit_bits)) & low_bits(self.digit_bits) != 0


def _digit_bits(variables: int) -> int:
    """Whole bytes, and so many that no count of solutions fills them, even when multiplied by a box's size."""
    needed = variables + variables.bit_length()
    return _BYTE_BITS * (needed // _BYTE_BITS + 1)


def _exponent(size: int, weight: int, mines: int) -> int:
    """How much more a box weighs with these mines than at its lightest."""
    lightest_mines = size if weight < 0 else 0
    return weight * (mines - lightest_mines)


def _one(digit_bits: int) -> int:
    """The number 1, in the type of integer that suits counts with such digits."""
    if digit_bits <= _GMP_DIGIT_BITS:
        return 1
    from gmpy2 import mpz

    return mpz(1)
