"""Which tables to merge, and in what order. Nothing is counted yet, so a problem that is too wide costs little.

Each row begins as a *table* of the values of its boxes. A merge makes one table of two, and forgets the boxes that no
other table has. The boxes that a table remembers are its *scope*, and their bits together its *width*. In a round, each
table names the neighbour that it would most like, and all the pairs that name each other merge. That is the greedy
order of tensor networks, taken many steps at a time.

An entry of a table is one integer, its *key*, in which each box has some bits. They are given out afterwards, from the
last merge back to the first.

Invariant: a box has the same bits in every table, and two boxes of one merge have none in common. So `&` compares
entries, and `|` joins them.

Tables 0 and 1 share a box, and 2 is alone. It merges with the unit, table 3, which only sums it up:

>>> from pipeline.model.constraints import from_rows
>>> rows = from_rows(4, [([0, 1], [1, 1], 1, 1), ([1, 2], [1, 1], 1, 1), ([3], [1], 1, 1)])
>>> plan = scheduled(rows, bits=np.ones(4, np.int64), max_width=8)
>>> [(one.left.tolist(), one.right.tolist()) for one in plan.rounds], plan.last_tables.tolist()
([([2], [3]), ([0], [1])], [4, 5])
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints, key_pairs, pair_keys
from pipeline.model.constraints import Constraints, row_of_terms

KEY_BITS = 46
_MAX_NEIGHBOURS = 7  # of the tables that have one box, each considers this many
_SCRAMBLER = 0x9E3779B1  # ties go by a scrambled number, or only the first pair of a chain would merge in a round
_TIES = 1 << 32
# A merge is judged by the width of its result, and more kindly if one of its tables is nearly that wide already.
_WIDTH_COST, _GROWTH_CREDIT = 3, 2


class Stuck(Exception):
    """No more tables can be merged within the limits. Without these boxes, they would be done."""

    def __init__(self, boxes: Ints) -> None:
        super().__init__()
        self.boxes = boxes


class Round(NamedTuple):
    """Table `left[i]` and table `right[i]` become table `first + i`."""

    left: Ints
    right: Ints
    first: int


class Scopes(NamedTuple):
    """Table `tables[i]` has the box `boxes[i]`."""

    boxes: Ints
    tables: Ints


@dataclass(frozen=True, eq=False)
class MergePlan:
    """Table i is row i, and the one after the rows is the unit. `last_tables` has one for each part of the problem.

    `masks` has the bits of each table's scope, and `box_bits[b]` the bit that stands for bit b of each box's value.
    """

    rounds: list[Round]
    last_tables: Ints
    masks: Ints
    box_bits: Ints
    scopes: list[Scopes]

    def scope_of(self, tables: Ints) -> Ints:
        return np.concatenate([one.boxes[np.isin(one.tables, tables)] for one in self.scopes])


class _Pairs(NamedTuple):
    """Tables with a box in common. `shared` is the width of those boxes, and `forgotten` of those in no other."""

    left: Ints
    right: Ints
    shared: Ints
    forgotten: Ints


def scheduled(rows: Constraints, bits: Ints, max_width: int, seed: int = 0) -> MergePlan:
    """For rows over boxes whose values take `bits`. Raises `Stuck` rather than make a table wider than `max_width`."""
    unit = len(rows)
    everything = Scopes(*key_pairs(np.sort(pair_keys(rows.variables, row_of_terms(rows)))))
    is_shared = np.bincount(everything.boxes, minlength=len(bits))[everything.boxes] > 1
    live = Scopes(everything.boxes[is_shared], everything.tables[is_shared])
    private = Scopes(everything.boxes[~is_shared], everything.tables[~is_shared])

    alone = np.flatnonzero(np.bincount(live.tables, minlength=unit) == 0)
    rounds = [Round(alone, np.full(len(alone), unit), unit + 1)]
    scopes, forgotten = [], [private]  # of the tables that merge in each round, and what their results forget
    count = unit + 1 + len(alone)
    widths = np.zeros(2 * unit + 1, np.int64)
    np.add.at(widths, live.tables, bits[live.boxes])
    successors, best = np.arange(len(widths)), np.empty(len(widths), np.int64)
    while len(live.boxes):
        pairs = _chosen(_pairs(live, bits), widths, max_width, best, seed)
        if not len(pairs.left):
            raise Stuck(live.boxes)
        rounds.append(Round(pairs.left, pairs.right, count))
        successors[pairs.left] = successors[pairs.right] = np.arange(count, count + len(pairs.left))
        merging = successors[live.tables] >= count
        scopes.append(Scopes(live.boxes[merging], live.tables[merging]))
        live, lost = _after_merging(Scopes(live.boxes, successors[live.tables]))
        forgotten.append(lost)
        is_new = live.tables >= count
        np.add.at(widths, live.tables[is_new], bits[live.boxes[is_new]])
        count += len(pairs.left)
    masks, box_bits = _key_bits(scopes, forgotten, bits, count)
    made = np.arange(unit + 1, count)
    return MergePlan(rounds, made[successors[made] == made], masks, box_bits, [*scopes, private])


def _pairs(live: Scopes, bits: Ints) -> _Pairs:
    """`live` is sorted, so the tables of one box stand together."""
    boxes, tables = live
    same = boxes[1:] == boxes[:-1]
    places = np.flatnonzero(same)
    padded = np.concatenate([[False], same, [False]])
    is_theirs_alone = ~padded[places] & ~padded[places + 2]
    keys, widths = [], []
    for distance in range(1, _MAX_NEIGHBOURS + 1):
        keys.append(pair_keys(tables[places], tables[places + distance]))
        widths.append(bits[boxes[places]])
        places = places[padded[places + distance + 1]]
        if not len(places):
            break
    distinct, which = np.unique(np.concatenate(keys), return_inverse=True)
    shared = np.bincount(which, np.concatenate(widths), len(distinct))
    forgotten = np.bincount(which[: len(keys[0])], widths[0] * is_theirs_alone, len(distinct))
    return _Pairs(*key_pairs(distinct), shared.astype(np.int64), forgotten.astype(np.int64))


def _chosen(pairs: _Pairs, widths: Ints, max_width: int, best: Ints, seed: int) -> _Pairs:
    """The pairs that are the best for both of their tables. `best` is room to work in, with a place for each table."""
    left, right = widths[pairs.left], widths[pairs.right]
    together = left + right - pairs.shared
    after = together - pairs.forgotten
    cost = _WIDTH_COST * after - _GROWTH_CREDIT * np.maximum(left, right)
    ties = np.arange(len(after)) * (_SCRAMBLER * (2 * seed + 1) % _TIES) % _TIES
    ranks = cost * _TIES + ties
    never = np.iinfo(np.int64).max
    ranks[(after > max_width) | (together > KEY_BITS)] = never
    best[pairs.left] = best[pairs.right] = never - 1
    np.minimum.at(best, pairs.left, ranks)
    np.minimum.at(best, pairs.right, ranks)
    mutual = np.flatnonzero((best[pairs.left] == ranks) & (best[pairs.right] == ranks))
    return _Pairs(*(column[mutual] for column in pairs))


def _after_merging(scopes: Scopes) -> tuple[Scopes, Scopes]:
    """Sorted and without repeats: the boxes that are still shared, and those that are left to one table."""
    keys = np.sort(pair_keys(*scopes), kind="stable")  # which is quick on keys that are nearly in order
    boxes, tables = key_pairs(keys[np.concatenate([[True], keys[1:] != keys[:-1]])])
    same = np.concatenate([[False], boxes[1:] == boxes[:-1], [False]])
    is_shared = same[1:] | same[:-1]
    return Scopes(boxes[is_shared], tables[is_shared]), Scopes(boxes[~is_shared], tables[~is_shared])


def _key_bits(scopes: list[Scopes], forgotten: list[Scopes], bits: Ints, tables: int) -> tuple[Ints, Ints]:
    """A box takes the lowest bits that are free in the table that forgets it."""
    masks, box_masks = np.zeros(tables, np.int64), np.zeros(len(bits), np.int64)
    box_bits = np.zeros((bits.max(initial=0), len(bits)), np.int64)
    nothing = Scopes(np.empty(0, np.int64), np.empty(0, np.int64))
    for merging, lost in zip(reversed([nothing, *scopes]), reversed(forgotten), strict=True):
        order = np.argsort(lost.tables, kind="stable")
        boxes, owners = lost.boxes[order], lost.tables[order]
        before = np.cumsum(bits[boxes]) - bits[boxes]
        skipped = before - before[np.searchsorted(owners, owners)]  # the bits of the same table's earlier boxes
        taken = masks[owners]
        for step in range(skipped.max(initial=0)):
            taken |= np.where(skipped > step, taken + 1, 0)  # x | (x + 1) sets the lowest bit that is clear
        for place in range(bits[boxes].max(initial=0)):
            lowest_free = np.where(bits[boxes] > place, ~taken & (taken + 1), 0)
            box_bits[place, boxes] = lowest_free
            box_masks[boxes] |= lowest_free
            taken |= lowest_free
        np.add.at(masks, merging.tables, box_masks[merging.boxes])
    return masks, box_bits
