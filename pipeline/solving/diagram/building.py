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

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints, low_bits, pair_keys, ranges, split_keys
from pipeline.core.errors import LimitError
from pipeline.model.constraints import Constraints, row_of_terms, row_sums
from pipeline.solving.diagram.nodes import Boxes, Choices, Diagram, Layer, boxes_of, runs_of_at_most
from pipeline.solving.settings import threshold
from pipeline.solving.union_find import Contradiction

# Which tables to merge, and in what order. Nothing is counted yet, so a problem that is too wide costs little.
#
# Each row begins as a *table* of the values of its boxes. A merge makes one table of two, and forgets the boxes that no
# other table has. The boxes that a table remembers are its *scope*, and their bits together its *width*. In a round, each
# table names the neighbour that it would most like, and all the pairs that name each other merge. That is the greedy
# order of tensor networks, taken many steps at a time.
#
# An entry of a table is one integer, its *key*, in which each box has some bits. They are given out afterwards, from the
# last merge back to the first.
#
# Invariant: a box has the same bits in every table, and two boxes of one merge have none in common. So `&` compares
# entries, and `|` joins them.
#
# Tables 0 and 1 share a box, and 2 is alone. It merges with the unit, table 3, which only sums it up:
#
# >>> from pipeline.model.constraints import from_rows
# >>> rows = from_rows(4, [([0, 1], [1, 1], 1, 1), ([1, 2], [1, 1], 1, 1), ([3], [1], 1, 1)])
# >>> plan = scheduled(rows, bits=np.ones(4, np.int64), max_width=8)
# >>> [(one.left.tolist(), one.right.tolist()) for one in plan.rounds], plan.last_tables.tolist()
# ([([2], [3]), ([0], [1])], [4, 5])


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
    everything = Scopes(*split_keys(np.sort(pair_keys(rows.variables, row_of_terms(rows)))))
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
    return _Pairs(*split_keys(distinct), shared.astype(np.int64), forgotten.astype(np.int64))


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
    boxes, tables = split_keys(keys[np.concatenate([[True], keys[1:] != keys[:-1]])])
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


# The table of each row: the values of its boxes that satisfy it. Each entry is a leaf of the diagram.
#
# All rows grow their entries together, a box at a time, and an entry is dropped as soon as the boxes still to come cannot
# make up for it. Each box has one *owner* among its rows.
#
# Invariant: only the owner's leaves carry a box's weight and its number of ways, so a solution counts each once.


MAX_ROW_BITS = 18  # for the values of all the boxes of a row
_MAX_ROW_VARIABLES = 62  # so that a leaf's number of ways is a machine integer
_BATCH_LEAVES = 1 << 19  # before any is dropped


class Leaves(NamedTuple):
    """Row i has `counts[i]` leaves, which follow those of the row before."""

    counts: Ints
    keys: Ints
    weights: Ints
    ways: Ints
    choices: Choices


class _Terms(NamedTuple):
    """For each term: the bounds on its row's sum so far once it has been added."""

    low: Ints
    high: Ints


def _binomials(top: int) -> Ints:
    table = np.zeros((top + 1, top + 1), np.int64)
    table[:, 0] = 1
    for n in range(1, top + 1):
        table[n, 1:] = table[n - 1, 1:] + table[n - 1, :-1]
    return table


_BINOMIALS = _binomials(_MAX_ROW_VARIABLES)


def check_rows(boxes: Boxes, bits: Ints) -> None:
    """Raises `Stuck` if a row alone is too wide."""
    rows = boxes.system
    too_long = row_sums(rows, boxes.sizes[rows.variables]) > _MAX_ROW_VARIABLES
    too_long |= row_sums(rows, bits[rows.variables]) > MAX_ROW_BITS
    if too_long.any():
        raise Stuck(rows.variables[np.repeat(too_long, np.diff(rows.starts))])


def leaves_of(boxes: Boxes, bits: Ints, box_bits: Ints) -> Leaves:
    """`box_bits` says where in a key each bit of each box's value goes."""
    rows = boxes.system
    owners = _owners(rows)
    terms = _terms(boxes)
    value_starts = np.cumsum(boxes.sizes + 1) - (boxes.sizes + 1)
    box_of_code = np.repeat(np.arange(len(bits)), boxes.sizes + 1)
    values = np.arange(len(box_of_code)) - value_starts[box_of_code]
    codes = np.zeros(len(values), np.int64)  # the key of each value of each box
    for place, bit in enumerate(box_bits):
        codes |= bit[box_of_code] * (values >> place & 1)

    most_entries = 1 << row_sums(rows, bits[rows.variables])
    batches = runs_of_at_most(most_entries, _BATCH_LEAVES)
    parts = [_entries(boxes, np.arange(span.start, span.stop), terms, codes, value_starts) for span in batches]
    nothing = np.empty(0, np.int64)
    of_row, keys = (np.concatenate(column) for column in zip((nothing, nothing), *parts, strict=True))
    counts = np.bincount(of_row, minlength=len(rows))

    choices = _choices(keys, counts, owners, box_bits)
    sizes = boxes.sizes[choices.boxes]
    weights, ways = np.zeros(len(keys), np.int64), np.ones(len(keys), np.int64)
    np.add.at(weights, choices.leaves, boxes.weights[choices.boxes] * choices.values)
    several = np.flatnonzero(sizes > 1)
    np.multiply.at(ways, choices.leaves[several], _BINOMIALS[sizes[several], choices.values[several]])
    return Leaves(counts, keys, weights, ways, choices)


def _owners(rows: Constraints) -> Ints:
    """For each box, the shortest of its rows, which is likely to have the fewest leaves."""
    of_term = row_of_terms(rows)
    ranks = np.full(rows.num_variables, np.iinfo(np.int64).max)
    np.minimum.at(ranks, rows.variables, np.diff(rows.starts)[of_term] * len(rows) + of_term)
    return ranks % max(len(rows), 1)


def _terms(boxes: Boxes) -> _Terms:
    rows = boxes.system
    of_term = row_of_terms(rows)
    full = rows.weights * boxes.sizes[rows.variables]

    def still_to_come(amounts: Ints) -> Ints:
        running = np.cumsum(amounts)
        return running[rows.starts[1:] - 1][of_term] - running

    low = rows.low[of_term] - still_to_come(np.maximum(full, 0))
    high = rows.high[of_term] - still_to_come(np.minimum(full, 0))
    return _Terms(low, high)


def _entries(boxes: Boxes, of_row: Ints, terms: _Terms, codes: Ints, value_starts: Ints) -> tuple[Ints, Ints]:
    """The row and the key of each entry of some rows, in the order of the rows."""
    rows = boxes.system
    keys, sums = np.zeros(len(of_row), np.int64), np.zeros(len(of_row), np.int64)
    done_rows, done_keys = [], []
    place = 0
    while len(of_row):
        term = rows.starts[of_row] + place
        box, weight = rows.variables[term], rows.weights[term]
        # The values v from 0 to the box's size with low <= sum + weight * v <= high.
        ends = terms.low[term] - sums, terms.high[term] - sums
        least, most = np.where(weight > 0, ends, ends[::-1])
        least, most = np.maximum(-(-least // weight), 0), np.minimum(most // weight, boxes.sizes[box])
        options = np.maximum(most - least + 1, 0)
        values, parent = ranges(least, options), np.repeat(np.arange(len(of_row)), options)
        keys = keys[parent] | codes[value_starts[box][parent] + values]
        sums = sums[parent] + weight[parent] * values
        of_row = of_row[parent]
        place += 1
        goes_on = rows.starts[of_row] + place < rows.starts[of_row + 1]
        done_rows.append(of_row[~goes_on])
        done_keys.append(keys[~goes_on])
        of_row, keys, sums = of_row[goes_on], keys[goes_on], sums[goes_on]
    all_rows = np.concatenate(done_rows)
    order = np.argsort(all_rows, kind="stable")
    return all_rows[order], np.concatenate(done_keys)[order]


def _choices(keys: Ints, counts: Ints, owners: Ints, box_bits: Ints) -> Choices:
    lengths = counts[owners]
    leaves = ranges((np.cumsum(counts) - counts)[owners], lengths)
    own_keys = keys[leaves]
    values = np.zeros(len(leaves), np.int8)
    for place, bit in enumerate(box_bits):
        values |= (own_keys & np.repeat(bit, lengths) != 0).view(np.int8) << place
    return Choices(leaves.astype(np.int32), np.repeat(np.arange(len(owners), dtype=np.int32), lengths), values)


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
