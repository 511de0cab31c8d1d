"""The `decomposition` backend: dynamic programming over a tree decomposition.

The boxes of the problem (see `diagram/nodes.py`) are the nodes of a graph, in which the boxes of each row are joined.
The node of least degree is *eliminated* again and again: its neighbours are joined to one another, and it is removed. A
node and its neighbours at that moment are a *bag* of the tree decomposition, whose width is the size of the largest bag
less one.

The tables of the rows are then merged bag by bag, in the same order (bucket elimination). This module only plans those
merges. `diagram` carries them out, and reads a solution from the result.

Invariant: the boxes of every merge lie within one bag.
"""

import heapq
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import LimitError
from pipeline.core.plugins import Count
from pipeline.model.constraints import Constraints, restrict_constraints
from pipeline.model.tiling import MAX_NEIGHBOURS
from pipeline.solving.backends import Backend
from pipeline.solving.diagram import solution_with_total
from pipeline.solving.diagram.building import (
    KEY_BITS,
    MergePlan,
    Round,
    TooManyTerms,
    TooWide,
    check_row_widths,
    execute_plan,
    with_trivial_rows,
)
from pipeline.solving.diagram.nodes import Boxes, SumGoal, boxes_of
from pipeline.solving.meter import Meter

_MAX_WIDTH = 400
_MAX_SHORT_ROW = MAX_NEIGHBOURS // 2  # variables. A longer last row may be a mine total.


def decomposition(constraints: Constraints, meter: Meter, *, max_work: Count = 5_000_000) -> Bools | None:
    """Return a solution, or None. Raise `LimitError` if the bags' tables have more than `max_work` entries in all."""
    with meter.stage("encode"):
        system, weights, goal = _split_off_total(constraints)
        boxes = boxes_of(system, weights)
        rows = [list(members) for members, *_ in boxes.system.rows()]
        bags = _eliminate(len(boxes.sizes), rows)
    width = max(len(bag.neighbours) for bag in bags)
    meter.add(encoded_variables=len(boxes.sizes), encoded_constraints=len(constraints))
    meter.figures["width"] = max(width, meter.figures.get("width", 0))
    with meter.stage("solve"):
        try:
            check_row_widths(boxes, MAX_NEIGHBOURS)
            diagram = execute_plan(boxes, _plan_merges(boxes, rows, bags), max_work, max_work)
        except (TooWide, TooManyTerms):
            raise _too_wide(width) from None
        return None if diagram is None else solution_with_total(diagram, goal)


BACKEND = Backend(decomposition, libraries=())


def _split_off_total(constraints: Constraints) -> tuple[Constraints, Ints, SumGoal]:
    """Turn a long last row into weights and a goal for their sum. As a row, it would put all its boxes into one bag."""
    weights, last = np.zeros(constraints.num_variables, np.int64), len(constraints) - 1
    terms = slice(constraints.starts[last], None)
    if len(constraints.variables[terms]) <= _MAX_SHORT_ROW:
        return constraints, weights, SumGoal(0, 0)
    weights[constraints.variables[terms]] = constraints.weights[terms]
    variables = np.arange(constraints.num_variables)
    rest = restrict_constraints(constraints, np.arange(last), variables)
    system = with_trivial_rows(rest, np.setdiff1d(variables, rest.variables))
    return system, weights, SumGoal(int(constraints.low[last]), int(constraints.high[last]))


def _too_wide(width: int | str) -> LimitError:
    return LimitError(
        f"the tree decomposition has width {width}, and its tables are too large; raise max_work or use another backend"
    )


class _Bag(NamedTuple):
    """A box, and its neighbours when it is eliminated."""

    box: int
    neighbours: set[int]


def _eliminate(count: int, rows: list[list[int]]) -> list[_Bag]:
    """Return the bags of `count` boxes, in the order of the least-degree heuristic.

    A ring of four has width 2. Eliminating box 0 joins 1 to 3:

    >>> [tuple(bag) for bag in _eliminate(4, [[0, 1], [1, 2], [2, 3], [3, 0]])]
    [(0, {1, 3}), (1, {2, 3}), (2, {3}), (3, set())]
    """
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for row in rows:
        for box in row:
            neighbours[box].update(row)
    for box, others in enumerate(neighbours):
        others.discard(box)
    heap = sorted([(len(others), box) for box, others in enumerate(neighbours)])
    bags, is_eliminated = [], [False] * count
    while heap:
        degree, box = heapq.heappop(heap)
        others = neighbours[box]
        if is_eliminated[box] or degree != len(others):  # a change of degree leaves the old entry in the heap
            continue
        if degree > _MAX_WIDTH:
            raise _too_wide(f"over {_MAX_WIDTH}")
        is_eliminated[box] = True
        bags.append(_Bag(box, others))
        for other in others:
            theirs = neighbours[other]
            old_degree = len(theirs)
            theirs |= others
            theirs.discard(other)
            theirs.discard(box)
            if len(theirs) != old_degree:
                heapq.heappush(heap, (len(theirs), other))
    return bags


def _plan_merges(boxes: Boxes, rows: list[list[int]], bags: list[_Bag]) -> MergePlan:
    """Plan bucket elimination. A table waits in the bucket of its first box, whose bag holds all its other boxes."""
    tables, unit = _PlannedTables(rows, np.bincount(boxes.system.variables).tolist()), len(rows)
    turn_of = {bag.box: turn for turn, bag in enumerate(bags)}
    buckets: list[list[int]] = [[] for _ in bags]
    last_tables: list[int] = []
    bag_tables: list[int] = []  # the merges that complete a bag, as opposed to the steps towards one

    def put_in_bucket(table: int) -> None:
        scope = tables.scopes[table]
        (buckets[min(map(turn_of.__getitem__, scope))] if scope else last_tables).append(table)

    def complete_bag(table: int) -> None:
        bag_tables.append(table)
        put_in_bucket(table)

    for row in range(len(rows)):
        if tables.scopes[row]:
            put_in_bucket(row)
        else:
            complete_bag(tables.merge(row, unit))
    for bucket in filter(None, buckets):  # a result always goes to a later bucket
        complete_bag(tables.merge_bucket(bucket))

    box_bits, box_masks = _assign_key_bits(boxes.bits.tolist(), bags)
    masks = [sum(map(box_masks.__getitem__, scope)) for scope in tables.scopes]
    key_bits = max(box_masks).bit_length()
    key_type = np.int64 if key_bits <= KEY_BITS else object
    rounds = [Round(*np.array(merges).T) for merges in tables.rounds.values()]
    is_counted = np.zeros(len(masks), bool)
    is_counted[bag_tables] = True
    return MergePlan(
        rounds, np.array(last_tables), np.array(masks, key_type), np.array(box_bits, key_type), key_bits, is_counted
    )


class _PlannedTables:
    """The scope of each table, and the merges so far by the earliest round in which they can run."""

    def __init__(self, rows: list[list[int]], uses: list[int]) -> None:
        self._uses = uses  # for each box, how many unmerged tables have it
        self.scopes = [{box for box in row if uses[box] > 1} for row in [*rows, []]]  # the last is the unit
        self._ready_in = [0] * len(self.scopes)  # the first round that can use each table
        self.rounds: dict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def merge(self, left: int, right: int) -> int:
        """Add a merge, and return the table that it makes."""
        made, scope = len(self.scopes), self.scopes[left] | self.scopes[right]
        for box in self.scopes[left] & self.scopes[right]:
            self._uses[box] -= 1
            if self._uses[box] == 1:
                scope.remove(box)
        self.scopes.append(scope)
        number = max(self._ready_in[left], self._ready_in[right])
        self.rounds[number].append((left, right, made))
        self._ready_in.append(number + 1)
        return made

    def merge_bucket(self, bucket: list[int]) -> int:
        """Merge tables into one. Start from the widest, and always add the one that brings the fewest new boxes."""
        waiting = sorted(bucket, key=lambda table: len(self.scopes[table]))
        result = waiting.pop()
        while waiting:
            new_boxes = [len(self.scopes[table] - self.scopes[result]) for table in waiting]
            result = self.merge(result, waiting.pop(new_boxes.index(min(new_boxes))))
        return result


def _assign_key_bits(bits: list[int], bags: list[_Bag]) -> tuple[list[list[int]], list[int]]:
    """Return the `box_bits` of a plan, and each box's mask. Boxes that share no bag may share bits."""
    box_bits, masks = [[0] * len(bits) for _ in range(max(bits))], [0] * len(bits)
    for box, neighbours in reversed(bags):
        taken = sum(map(masks.__getitem__, neighbours))  # the neighbours share a later bag, so their bits differ
        for place in range(bits[box]):
            box_bits[place][box] = lowest_free = ~taken & (taken + 1)
            masks[box] |= lowest_free
            taken |= lowest_free
    return box_bits, masks
