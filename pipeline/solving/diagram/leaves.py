"""The table of each row: the values of its boxes that satisfy it. Each entry is a leaf of the diagram.

All rows grow their entries together, a box at a time, and an entry is dropped as soon as the boxes still to come cannot
make up for it. Each box has one *owner* among its rows.

Invariant: only the owner's leaves carry a box's weight and its number of ways, so a solution counts each once.
"""

from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints, ranges
from pipeline.model.constraints import Constraints, row_of_terms, row_sums
from pipeline.solving.batches import runs_of_at_most
from pipeline.solving.diagram.boxes import Boxes
from pipeline.solving.diagram.nodes import Choices
from pipeline.solving.diagram.schedule import Stuck

MAX_ROW_BITS = 18  # for the values of all the boxes of a row
_MAX_ROW_VARIABLES = 62  # so that a leaf's number of ways is a machine integer
_BATCH_ENTRIES = 1 << 19  # before any is dropped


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
    batches = runs_of_at_most(most_entries, _BATCH_ENTRIES)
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
