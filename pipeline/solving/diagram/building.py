"""From rows to their diagram: carries out the merges of a schedule, those of one round all at once.

Each entry of a table is a node. Two entries whose keys agree on the boxes that their tables share make a term, and the
terms that agree on the boxes that the new table remembers make a node. Both steps are one sort, of keys that have the
number of their merge in front.

Invariant: no table is empty. One that would be means that the rows have no solution.

>>> from pipeline.model.constraints import from_rows
>>> system = from_rows(4, [([0, 1, 2], [1, 1, 1], 1, 1), ([2, 3], [1, 1], 1, 1)])
>>> diagram = diagram_of(system, np.ones(4, np.int64))
>>> [int(totals[diagram.root]) for totals in diagram.extremes]
[1, 2]
"""

from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints, low_bits, ranges
from pipeline.core.errors import LimitError
from pipeline.model.constraints import Constraints
from pipeline.solving.batches import runs_of_at_most
from pipeline.solving.classes import Contradiction
from pipeline.solving.diagram.boxes import Boxes, boxes_of
from pipeline.solving.diagram.leaves import check_rows, leaves_of
from pipeline.solving.diagram.nodes import Diagram, Layer
from pipeline.solving.diagram.schedule import KEY_BITS, MergePlan, Stuck, scheduled
from pipeline.solving.thresholds import threshold

_BATCH_ENTRIES = 1 << 16  # so that the number of a merge fits in front of a key
_BATCH_TERMS = 1 << 18
_TERMS_PER_ROW = 20  # are allowed besides the effort, so that size alone never makes a problem too wide


class Effort(NamedTuple):
    """How much a diagram may cost: the width of a table, the terms of one merge, and all the terms.

    Another `seed` breaks the schedule's ties differently.
    """

    width: int = 32
    merge_terms: int = 3_000_000
    terms: int = 16_000_000
    seed: int = 0


FULL_EFFORT = Effort()  # about 400 MB at the most


class TooWide(LimitError):
    """With values for the variables of `cut`, the rest would be narrower."""

    def __init__(self, cut: Bools) -> None:
        super().__init__("the rows are too tangled for a diagram")
        self.cut = cut


def diagram_of(system: Constraints, weights: Ints, effort: Effort = FULL_EFFORT) -> Diagram | None:
    """None if there is no solution. `weights` is what each variable adds to the total. No row may be empty."""
    boxes = boxes_of(system, weights)
    try:
        return _built(boxes, effort)
    except Stuck as stuck:
        raise TooWide(boxes.variables_of(stuck.boxes)) from None
    except Contradiction:
        return None


def _built(boxes: Boxes, effort: Effort) -> Diagram:
    bits = np.frexp(boxes.sizes)[1].astype(np.int64)
    check_rows(boxes, bits)
    schedule = scheduled(boxes.system, bits, threshold(effort.width, low=3), effort.seed)
    leaves = leaves_of(boxes, bits, schedule.box_bits)
    if not leaves.counts.all():
        raise Contradiction
    keys = leaves.keys & np.repeat(schedule.masks[: len(leaves.counts)], leaves.counts)  # without a row's own boxes
    tables = _Tables(schedule, np.append(leaves.counts, 1), np.append(keys, 0), effort)
    tables.merge_all()
    unit, parts = len(leaves.keys), tables.firsts[schedule.last_tables]
    weights, ways = np.append(leaves.weights, 0), np.append(leaves.ways, 1)
    return Diagram(boxes, weights, ways, leaves.choices, tables.layers, parts, _joining(parts, unit, tables.num_nodes))


def _joining(nodes: Ints, unit: int, first: int) -> list[Layer]:
    """Products of two at a time, up to one root."""
    layers: list[Layer] = []
    while len(nodes) > 1 or not layers:
        pairs = max(1, -(-len(nodes) // 2))
        left, right = np.pad(nodes, (0, 2 * pairs - len(nodes)), constant_values=unit).reshape(pairs, 2).T
        layers.append(Layer(first, np.arange(pairs), left, right))
        nodes, first = np.arange(first, first + pairs), first + pairs
    return layers


class _Tables:
    """Table t has the `counts[t]` nodes from `firsts[t]` on."""

    def __init__(self, schedule: MergePlan, counts: Ints, keys: Ints, effort: Effort) -> None:
        self._schedule, self._effort, self._terms_left = schedule, effort, effort.terms + _TERMS_PER_ROW * len(counts)
        self.counts, self.firsts = np.zeros((2, len(schedule.masks)), np.int64)
        self.counts[: len(counts)], self.firsts[: len(counts)] = counts, np.cumsum(counts) - counts
        self._keys, self.num_nodes = keys, len(keys)
        self.layers: list[Layer] = []
        self._given_up: list[Ints] = []

    def merge_all(self) -> None:
        """A merge that is given up leaves an empty table, and so do all the merges that need it."""
        for left, right, first in self._schedule.rounds:
            made = np.arange(first, first + len(left))
            if self._given_up:
                can_merge = (self.counts[left] > 0) & (self.counts[right] > 0)
                left, right, made = left[can_merge], right[can_merge], made[can_merge]
            for span in runs_of_at_most(self.counts[left] + self.counts[right], _BATCH_ENTRIES):
                self._merge(left[span], right[span], made[span])
        if self._given_up:
            raise Stuck(self._schedule.scope_of(np.concatenate(self._given_up)))

    def _merge(self, left: Ints, right: Ints, made: Ints) -> None:
        masks = self._schedule.masks
        shared = masks[left] & masks[right]
        left_nodes, left_merges, wanted = self._entries(left, shared)
        right_nodes, _, offered = self._entries(right, shared)
        order = np.argsort(offered)
        right_nodes, offered = right_nodes[order], offered[order]
        matches_from = np.searchsorted(offered, wanted)
        matches = np.searchsorted(offered, wanted, side="right") - matches_from

        terms = np.add.reduceat(matches, np.cumsum(self.counts[left]) - self.counts[left])
        if not terms.all():
            raise Contradiction
        total = int(terms.sum())
        if len(left) > 1 and total > min(threshold(_BATCH_TERMS, low=8), self._effort.merge_terms):
            for half in (slice(len(left) // 2), slice(len(left) // 2, None)):
                self._merge(left[half], right[half], made[half])
            return
        if total > min(self._effort.merge_terms, self._terms_left):
            self._given_up += [left, right]
            return
        self._terms_left -= total

        merges, lefts = np.repeat(left_merges, matches), np.repeat(left_nodes, matches)
        rights = right_nodes.take(ranges(matches_from, matches))
        keys = self._keys.take(lefts) | self._keys.take(rights)
        self._add_layer(keys & masks[made].take(merges) | merges << KEY_BITS, lefts, rights, made)

    def _entries(self, tables: Ints, masks: Ints) -> tuple[Ints, Ints, Ints]:
        """For each entry of the tables: its node, its merge, and its key under that merge's mask."""
        counts = self.counts[tables]
        nodes, merges = ranges(self.firsts[tables], counts), np.repeat(np.arange(len(tables)), counts)
        return nodes, merges, self._keys.take(nodes) & masks.take(merges) | merges << KEY_BITS

    def _add_layer(self, keys: Ints, lefts: Ints, rights: Ints, made: Ints) -> None:
        order = np.argsort(keys)
        keys = keys.take(order)
        starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
        keys, first = keys.take(starts), self.num_nodes
        self.layers.append(Layer(first, *(one.astype(np.int32) for one in (starts, lefts[order], rights[order]))))
        self.counts[made] = counts = np.bincount(keys >> KEY_BITS)
        self.firsts[made] = first + np.cumsum(counts) - counts
        self.num_nodes += len(keys)
        if self.num_nodes > len(self._keys):
            self._keys = np.concatenate([self._keys[:first], np.empty(self.num_nodes, np.int64)])
        self._keys[first : self.num_nodes] = keys & low_bits(KEY_BITS)
