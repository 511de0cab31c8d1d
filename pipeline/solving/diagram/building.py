"""Build the diagram of some rows by merging tables.

Each row begins as a *table* that lists the values of its boxes that satisfy it. A merge makes one table of two, and
forgets the boxes that no other table has. The boxes that a table remembers are its *scope*, and the bits that they need
together are its *width*. The merges are planned first, and then those of one round are carried out all at once.

Each entry of a table is a node of the diagram, and has a *key*: one integer in which each box has some bits for its
value. Two entries whose keys agree on the boxes that their tables share make a term. The terms that agree on the scope
of the new table make a node. Each of these two steps is one sort, of keys with the number of their merge in front.

Invariants: a box has the same bits in every table, and two boxes of one merge have no bit in common. So `&` compares
entries and `|` joins them. No table is empty, since an empty one means that the rows have no solution.

>>> from pipeline.model.constraints import from_rows
>>> system = from_rows(4, [([0, 1, 2], [1, 1, 1], 1, 1), ([2, 3], [1, 1], 1, 1)])
>>> diagram = diagram_of(system, np.ones(4, np.int64))
>>> [int(totals[diagram.root]) for totals in diagram.extremes]
[1, 2]
"""

from math import comb
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints, low_bits, pair_keys, ranges, split_keys
from pipeline.core.errors import LimitError
from pipeline.model.constraints import Constraints, join_constraints, row_of_terms, row_sums
from pipeline.solving.diagram.nodes import Boxes, Choices, Diagram, Layer, boxes_of, split_into_batches
from pipeline.solving.settings import threshold
from pipeline.solving.union_find import Contradiction

KEY_BITS = 46  # a key of this length fits in a machine integer, together with the number of its merge
_MAX_ROW_BITS = 18  # the most bits that the boxes of one row may need together
_MAX_ROW_VARIABLES = 62  # so that a leaf's number of ways is a machine integer
_BINOMIALS = np.array([[comb(n, k) for k in range(_MAX_ROW_VARIABLES + 1)] for n in range(_MAX_ROW_VARIABLES + 1)])
_TERMS_PER_ROW = 20  # allowed on top of the effort, so that size alone never makes a problem too wide

_MAX_CANDIDATES = 7  # a table considers this many of the other tables that have one of its boxes
_SCRAMBLER = 0x9E3779B1  # scrambles the order of ties, or only the first pair of a chain would merge in a round
_TIES = 1 << 32
# The cost of a merge is the width of its result, with a discount if one of its tables is nearly that wide already.
_WIDTH_COST, _GROWTH_CREDIT = 3, 2

_BATCH_LEAVES = 1 << 19  # the entries of one batch of rows, counted before any is dropped
_BATCH_ENTRIES = 1 << 16  # so that the number of a merge fits in front of a key
_BATCH_TERMS = 1 << 18


class Effort(NamedTuple):
    """Limits on a diagram: the width of a table, the terms of one merge, and the terms of all merges.

    Another `seed` breaks ties in the plan differently.
    """

    width: int = 32
    merge_terms: int = 3_000_000
    terms: int = 16_000_000
    seed: int = 0


FULL_EFFORT = Effort()  # takes at most about 400 MB
CLAUSE_EFFORT = Effort(width=14)  # clauses forbid so little that their tables are nearly full


class TooWide(LimitError):
    """The diagram would exceed its limits. With the variables of `cut` fixed, the rest would be narrower."""

    def __init__(self, cut: Bools) -> None:
        super().__init__("the constraints are too wide for dynamic programming")
        self.cut = cut


class TooManyTerms(Exception):
    """Merging these `tables` would have exceeded a limit on terms."""

    def __init__(self, tables: Ints) -> None:
        super().__init__()
        self.tables = tables


class Round(NamedTuple):
    """Merges that can run together: the tables `left[i]` and `right[i]` become the table `made[i]`."""

    left: Ints
    right: Ints
    made: Ints


class MergePlan(NamedTuple):
    """The merges that build a diagram, and the layout of its keys.

    Table i is row i. The table after the rows is the *unit*, which has one entry and no box. A row that shares no box
    merges with the unit, which sums up its entries. `last_tables` has one table for each connected component.

    `masks` has the bits of each table's scope, and `box_bits[b]` the key bit that holds bit b of each box's value.
    If `key_bits` is more than `KEY_BITS`, both arrays hold Python integers. `is_counted` marks the tables whose terms
    count towards the limit on all terms.
    """

    rounds: list[Round]
    last_tables: Ints
    masks: Ints
    box_bits: Ints
    key_bits: int
    is_counted: Bools


def diagram_of(system: Constraints, weights: Ints, effort: Effort = FULL_EFFORT) -> Diagram | None:
    """Build the diagram of the rows, or return None if they have no solution. Raise `TooWide` beyond the `effort`.

    `weights` is what each variable adds to the total. No row may be empty.
    """
    boxes = boxes_of(system, weights)
    check_row_widths(boxes, _MAX_ROW_BITS)
    plan, scopes = _plan_merges(boxes, threshold(effort.width, low=3), effort.seed)
    try:
        return execute_plan(boxes, plan, effort.merge_terms, effort.terms + _TERMS_PER_ROW * (len(system) + 1))
    except TooManyTerms as error:
        cut = np.concatenate([scope.boxes[np.isin(scope.tables, error.tables)] for scope in scopes])
        raise TooWide(boxes.variables_of(cut)) from None


def with_trivial_rows(system: Constraints, variables: Ints) -> Constraints:
    """Add a row that allows both values for each of the variables, so that they become part of the diagram."""
    ones = np.ones(len(variables), np.int64)
    trivial = Constraints(system.num_variables, np.arange(len(ones) + 1), variables, ones, 0 * ones, ones)
    return join_constraints(system, trivial)


def check_row_widths(boxes: Boxes, max_bits: int) -> None:
    """Raise `TooWide` if a single row has too many variables, or its boxes need more than `max_bits`."""
    rows = boxes.system
    too_long = row_sums(rows, boxes.sizes[rows.variables]) > _MAX_ROW_VARIABLES
    too_long |= row_sums(rows, boxes.bits[rows.variables]) > max_bits
    if too_long.any():
        raise TooWide(boxes.variables_of(rows.variables[np.repeat(too_long, np.diff(rows.starts))]))


def execute_plan(boxes: Boxes, plan: MergePlan, max_merge_terms: int, max_terms: int) -> Diagram | None:
    """Build a diagram by the merges of a plan, or return None if the rows have no solution.

    Raise `TooManyTerms` if one merge needs more than `max_merge_terms`, or the counted ones more than `max_terms`.
    """
    leaves = _build_leaves(boxes, plan.box_bits)
    if not leaves.counts.all():
        return None
    keys = leaves.keys & np.repeat(plan.masks[: len(leaves.counts)], leaves.counts)  # drops boxes in no other row
    tables = _Tables(plan, np.append(leaves.counts, 1), np.append(keys, 0), max_merge_terms, max_terms)
    try:
        tables.merge_all()
    except Contradiction:
        return None
    unit, parts = len(leaves.keys), tables.firsts[plan.last_tables]
    weights, ways = np.append(leaves.weights, 0), np.append(leaves.ways, 1)
    root_layers = _root_layers(parts, unit, tables.num_nodes)
    return Diagram(boxes, weights, ways, leaves.choices, tables.layers, parts, root_layers)


# Planning the merges


class _Scopes(NamedTuple):
    """Pairs of a box and a table: the table `tables[i]` has the box `boxes[i]`."""

    boxes: Ints
    tables: Ints


class _Pairs(NamedTuple):
    """Pairs of tables with boxes in common.

    `shared` is the width of those boxes, and `forgotten` is the width of those among them that are in no other table.
    """

    left: Ints
    right: Ints
    shared: Ints
    forgotten: Ints


def _plan_merges(boxes: Boxes, max_width: int, seed: int = 0) -> tuple[MergePlan, list[_Scopes]]:
    """Return a plan, and the scopes of its tables. Raise `TooWide` rather than exceed `max_width`.

    In each round, every table picks the neighbour that is cheapest to merge with, and all pairs that pick each other
    merge. That is the greedy contraction order of tensor networks, taken many steps at a time. No entry is made yet, so
    a problem that is too wide costs little.

    Here the tables 0 and 1 share a box. Table 2 shares none, so it merges with the unit, table 3:

    >>> from pipeline.model.constraints import from_rows
    >>> rows = from_rows(4, [([0, 1], [1, 1], 1, 1), ([1, 2], [1, 1], 1, 1), ([3], [1], 1, 1)])
    >>> plan, _ = _plan_merges(boxes_of(rows, np.ones(4, np.int64)), max_width=8)
    >>> [(one.left.tolist(), one.right.tolist()) for one in plan.rounds], plan.last_tables.tolist()
    ([([2], [3]), ([0], [1])], [4, 5])
    """
    rows, bits = boxes.system, boxes.bits
    unit = len(rows)
    everything = _Scopes(*split_keys(np.sort(pair_keys(rows.variables, row_of_terms(rows)))))
    is_shared = np.bincount(everything.boxes, minlength=len(bits))[everything.boxes] > 1
    live = _Scopes(everything.boxes[is_shared], everything.tables[is_shared])
    private = _Scopes(everything.boxes[~is_shared], everything.tables[~is_shared])

    alone = np.flatnonzero(np.bincount(live.tables, minlength=unit) == 0)
    count = unit + 1 + len(alone)
    rounds = [Round(alone, np.full(len(alone), unit), np.arange(unit + 1, count))]
    scopes, forgotten = [], [private]  # for each round: the scopes that merge, and the boxes that the results forget
    widths = np.zeros(2 * unit + 1, np.int64)
    np.add.at(widths, live.tables, bits[live.boxes])
    successors, best = np.arange(len(widths)), np.empty(len(widths), np.int64)
    while len(live.boxes):
        pairs = _choose_pairs(_candidate_pairs(live, bits), widths, max_width, best, seed)
        if not len(pairs.left):
            raise TooWide(boxes.variables_of(live.boxes))
        made = np.arange(count, count + len(pairs.left))
        rounds.append(Round(pairs.left, pairs.right, made))
        successors[pairs.left] = successors[pairs.right] = made
        merging = successors[live.tables] >= count
        scopes.append(_Scopes(live.boxes[merging], live.tables[merging]))
        live, lost = _split_scopes(_Scopes(live.boxes, successors[live.tables]))
        forgotten.append(lost)
        is_new = live.tables >= count
        np.add.at(widths, live.tables[is_new], bits[live.boxes[is_new]])
        count += len(made)
    masks, box_bits = _assign_key_bits(scopes, forgotten, bits, count)
    made = np.arange(unit + 1, count)
    plan = MergePlan(rounds, made[successors[made] == made], masks, box_bits, KEY_BITS, np.ones(count, bool))
    return plan, [*scopes, private]


def _candidate_pairs(live: _Scopes, bits: Ints) -> _Pairs:
    """Return the pairs of tables that could merge. `live` is sorted, so the tables of one box are adjacent."""
    boxes, tables = live
    same = boxes[1:] == boxes[:-1]
    places = np.flatnonzero(same)
    padded = np.concatenate([[False], same, [False]])
    is_in_no_other = ~padded[places] & ~padded[places + 2]
    keys, widths = [], []
    for distance in range(1, _MAX_CANDIDATES + 1):
        keys.append(pair_keys(tables[places], tables[places + distance]))
        widths.append(bits[boxes[places]])
        places = places[padded[places + distance + 1]]
        if not len(places):
            break
    distinct, which = np.unique(np.concatenate(keys), return_inverse=True)
    shared = np.bincount(which, np.concatenate(widths), len(distinct))
    forgotten = np.bincount(which[: len(keys[0])], widths[0] * is_in_no_other, len(distinct))
    return _Pairs(*split_keys(distinct), shared.astype(np.int64), forgotten.astype(np.int64))


def _choose_pairs(pairs: _Pairs, widths: Ints, max_width: int, best: Ints, seed: int) -> _Pairs:
    """Return the pairs that are the cheapest for both of their tables. `best` is scratch space, one per table."""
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


def _split_scopes(scopes: _Scopes) -> tuple[_Scopes, _Scopes]:
    """Sort and deduplicate scopes. Return the boxes that are still shared, and those that only one table has."""
    keys = np.sort(pair_keys(*scopes), kind="stable")  # a stable sort is quick on nearly sorted keys
    boxes, tables = split_keys(keys[np.concatenate([[True], keys[1:] != keys[:-1]])])
    same = np.concatenate([[False], boxes[1:] == boxes[:-1], [False]])
    is_shared = same[1:] | same[:-1]
    return _Scopes(boxes[is_shared], tables[is_shared]), _Scopes(boxes[~is_shared], tables[~is_shared])


def _assign_key_bits(scopes: list[_Scopes], forgotten: list[_Scopes], bits: Ints, tables: int) -> tuple[Ints, Ints]:
    """Return the `masks` and `box_bits` of a plan.

    The rounds are visited from the last to the first. A box takes the lowest bits that are free in the table that
    forgets it.
    """
    masks, box_masks = np.zeros(tables, np.int64), np.zeros(len(bits), np.int64)
    box_bits = np.zeros((bits.max(initial=0), len(bits)), np.int64)
    nothing = _Scopes(np.empty(0, np.int64), np.empty(0, np.int64))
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


# The table of each row


class _Leaves(NamedTuple):
    """The entries of all rows. Row i has `counts[i]` of them, which follow those of the previous row."""

    counts: Ints
    keys: Ints
    weights: Ints
    ways: Ints
    choices: Choices


class _PrefixBounds(NamedTuple):
    """For each term of a row, the bounds on the sum of the terms up to and including it."""

    low: Ints
    high: Ints


def _build_leaves(boxes: Boxes, box_bits: Ints) -> _Leaves:
    """List the entries of every row's table. They are the leaves of the diagram.

    Each box has one *owner* among its rows. Only the owner's leaves carry the box's weight and its number of
    assignments, so that a solution counts each of them once.
    """
    rows, bits = boxes.system, boxes.bits
    owners = _owners(rows)
    bounds = _prefix_bounds(boxes)
    value_starts = np.cumsum(boxes.sizes + 1) - (boxes.sizes + 1)
    box_of_code = np.repeat(np.arange(len(bits)), boxes.sizes + 1)
    values = np.arange(len(box_of_code)) - value_starts[box_of_code]
    codes = np.zeros(len(values), box_bits.dtype)  # the key of each value of each box
    for place, bit in enumerate(box_bits):
        codes |= bit[box_of_code] * (values >> place & 1)

    most_entries = 1 << row_sums(rows, bits[rows.variables])
    batches = split_into_batches(most_entries, _BATCH_LEAVES)
    parts = [
        _enumerate_entries(boxes, np.arange(span.start, span.stop), bounds, codes, value_starts) for span in batches
    ]
    nothing = np.empty(0, np.int64)
    of_row, keys = (np.concatenate(column) for column in zip((nothing, nothing), *parts, strict=True))
    counts = np.bincount(of_row, minlength=len(rows))

    choices = _leaf_choices(keys, counts, owners, box_bits)
    sizes = boxes.sizes[choices.boxes]
    weights, ways = np.zeros(len(keys), np.int64), np.ones(len(keys), np.int64)
    np.add.at(weights, choices.leaves, boxes.weights[choices.boxes] * choices.values)
    several = np.flatnonzero(sizes > 1)
    np.multiply.at(ways, choices.leaves[several], _BINOMIALS[sizes[several], choices.values[several]])
    return _Leaves(counts, keys, weights, ways, choices)


def _owners(rows: Constraints) -> Ints:
    """Return the shortest row of each box, which is likely to have the fewest leaves."""
    of_term = row_of_terms(rows)
    ranks = np.full(rows.num_variables, np.iinfo(np.int64).max)
    np.minimum.at(ranks, rows.variables, np.diff(rows.starts)[of_term] * len(rows) + of_term)
    return ranks % max(len(rows), 1)


def _prefix_bounds(boxes: Boxes) -> _PrefixBounds:
    rows = boxes.system
    of_term = row_of_terms(rows)
    full = rows.weights * boxes.sizes[rows.variables]

    def still_to_come(amounts: Ints) -> Ints:
        running = np.cumsum(amounts)
        return running[rows.starts[1:] - 1][of_term] - running

    low = rows.low[of_term] - still_to_come(np.maximum(full, 0))
    high = rows.high[of_term] - still_to_come(np.minimum(full, 0))
    return _PrefixBounds(low, high)


def _enumerate_entries(
    boxes: Boxes, of_row: Ints, bounds: _PrefixBounds, codes: Ints, value_starts: Ints
) -> tuple[Ints, Ints]:
    """Return the row and the key of each entry of some rows, in the order of the rows.

    All rows extend their entries together, one box at a time. An entry is dropped as soon as the remaining boxes cannot
    bring its sum within the row's bounds.
    """
    rows = boxes.system
    keys, sums = np.zeros(len(of_row), codes.dtype), np.zeros(len(of_row), np.int64)
    done_rows, done_keys = [], []
    place = 0
    while len(of_row):
        term = rows.starts[of_row] + place
        box, weight = rows.variables[term], rows.weights[term]
        # The values v from 0 to the box's size with low <= sum + weight * v <= high.
        ends = bounds.low[term] - sums, bounds.high[term] - sums
        least, most = np.where(weight > 0, ends, ends[::-1])
        least, most = np.maximum(-(-least // weight), 0), np.minimum(most // weight, boxes.sizes[box])
        options = np.maximum(most - least + 1, 0)
        values, parent = ranges(least, options), np.repeat(np.arange(len(of_row)), options)
        keys = keys[parent] | codes[value_starts[box][parent] + values]
        sums = sums[parent] + weight[parent] * values
        of_row = of_row[parent]
        place += 1
        is_unfinished = rows.starts[of_row] + place < rows.starts[of_row + 1]
        done_rows.append(of_row[~is_unfinished])
        done_keys.append(keys[~is_unfinished])
        of_row, keys, sums = of_row[is_unfinished], keys[is_unfinished], sums[is_unfinished]
    all_rows = np.concatenate(done_rows)
    order = np.argsort(all_rows, kind="stable")
    return all_rows[order], np.concatenate(done_keys)[order]


def _leaf_choices(keys: Ints, counts: Ints, owners: Ints, box_bits: Ints) -> Choices:
    """Read the value of each box from the keys of its owner's leaves."""
    lengths = counts[owners]
    leaves = ranges((np.cumsum(counts) - counts)[owners], lengths)
    own_keys = keys[leaves]
    values = np.zeros(len(leaves), np.int8)
    for place, bit in enumerate(box_bits):
        values |= (own_keys & np.repeat(bit, lengths) != 0).view(np.int8) << place
    return Choices(leaves.astype(np.int32), np.repeat(np.arange(len(owners), dtype=np.int32), lengths), values)


# Merging the tables


class _Tables:
    """The tables of a plan while they are being merged. Table t has the `counts[t]` nodes from `firsts[t]` on."""

    def __init__(self, plan: MergePlan, counts: Ints, keys: Ints, max_merge_terms: int, max_terms: int) -> None:
        self._plan, self._max_merge_terms, self._terms_left = plan, max_merge_terms, max_terms
        self.counts, self.firsts = np.zeros((2, len(plan.masks)), np.int64)
        self.counts[: len(counts)], self.firsts[: len(counts)] = counts, np.cumsum(counts) - counts
        self._keys, self.num_nodes = keys, len(keys)
        self.layers: list[Layer] = []
        self._skipped: list[Ints] = []

    def merge_all(self) -> None:
        """Run all rounds. A merge with too many terms is skipped, and so is every merge that needs its result.

        The other merges still run, so that `TooManyTerms` names all the tables that are too large.
        """
        for left, right, made in self._plan.rounds:
            if self._skipped:
                can_merge = (self.counts[left] > 0) & (self.counts[right] > 0)
                left, right, made = left[can_merge], right[can_merge], made[can_merge]
            for span in split_into_batches(self.counts[left] + self.counts[right], _BATCH_ENTRIES):
                self._merge(left[span], right[span], made[span])
        if self._skipped:
            raise TooManyTerms(np.concatenate(self._skipped))

    def _merge(self, left: Ints, right: Ints, made: Ints) -> None:
        """Run a batch of merges as one new layer, or split the batch if it has too many terms."""
        masks = self._plan.masks
        shared = masks[left] & masks[right]
        left_nodes, left_merges, wanted = self._entries(left, shared)
        right_nodes, _, offered = self._entries(right, shared)
        order = _sort_order(offered)
        right_nodes, offered = right_nodes[order], offered[order]
        matches_from = np.searchsorted(offered, wanted)
        matches = np.searchsorted(offered, wanted, side="right") - matches_from

        terms = np.add.reduceat(matches, np.cumsum(self.counts[left]) - self.counts[left])
        if not terms.all():
            raise Contradiction
        total, counted = int(terms.sum()), int(terms @ self._plan.is_counted[made])
        if len(left) > 1 and total > min(threshold(_BATCH_TERMS, low=8), self._max_merge_terms):
            for half in (slice(len(left) // 2), slice(len(left) // 2, None)):
                self._merge(left[half], right[half], made[half])
            return
        if total > self._max_merge_terms or counted > self._terms_left:
            self._skipped += [left, right]
            return
        self._terms_left -= counted

        merges, lefts = np.repeat(left_merges, matches), np.repeat(left_nodes, matches)
        rights = right_nodes.take(ranges(matches_from, matches))
        keys = self._keys.take(lefts) | self._keys.take(rights)
        self._add_layer(self._sort_keys(keys, masks[made], merges), lefts, rights, made)

    def _entries(self, tables: Ints, masks: Ints) -> tuple[Ints, Ints, Ints]:
        """Return, for each entry of the tables, its node, its merge, and its sort key under that merge's mask."""
        counts = self.counts[tables]
        nodes, merges = ranges(self.firsts[tables], counts), np.repeat(np.arange(len(tables)), counts)
        return nodes, merges, self._sort_keys(self._keys.take(nodes), masks, merges)

    def _sort_keys(self, keys: Ints, masks: Ints, merges: Ints) -> Ints:
        """Restrict each key to the mask of its merge, and put the number of the merge in front."""
        return keys & masks.take(merges) | merges.astype(keys.dtype, copy=False) << self._plan.key_bits

    def _add_layer(self, keys: Ints, lefts: Ints, rights: Ints, made: Ints) -> None:
        """Group the terms by their sort keys into the nodes of the tables `made`."""
        order = _sort_order(keys)
        keys = keys.take(order)
        starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
        keys, first = keys.take(starts), self.num_nodes
        self.layers.append(Layer(first, *(one.astype(np.int32) for one in (starts, lefts[order], rights[order]))))
        self.counts[made] = counts = np.bincount((keys >> self._plan.key_bits).astype(np.intp, copy=False))
        self.firsts[made] = first + np.cumsum(counts) - counts
        self.num_nodes += len(keys)
        if self.num_nodes > len(self._keys):
            self._keys = np.concatenate([self._keys[:first], np.empty(self.num_nodes, keys.dtype)])
        self._keys[first : self.num_nodes] = keys & low_bits(self._plan.key_bits)


def _sort_order(keys: Ints) -> Ints:
    """Python integers are slow to compare, and the stable sort makes fewer comparisons."""
    return np.argsort(keys, kind="stable" if keys.dtype == object else None)


def _root_layers(nodes: Ints, unit: int, first: int) -> list[Layer]:
    """Return layers that multiply the nodes two at a time, until one root is left."""
    layers: list[Layer] = []
    while len(nodes) > 1 or not layers:
        pairs = max(1, -(-len(nodes) // 2))
        left, right = np.pad(nodes, (0, 2 * pairs - len(nodes)), constant_values=unit).reshape(pairs, 2).T
        layers.append(Layer(first, np.arange(pairs), left, right))
        nodes, first = np.arange(first, first + pairs), first + pairs
    return layers
