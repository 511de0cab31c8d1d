"""A plan's parts as a plain array, for pictures."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.reduction.plan import FloorPlan, stamps_of


def part_map(plan: FloorPlan, names: Sequence[str], window: Sequence[int], shape: tuple[int, int]) -> Ints:
    """For each block of the window (top, left, rows, cols, step), its part's place in `names`, from 1; else 0."""
    top, left, rows, cols, step = window
    parts = np.zeros(shape, np.uint8)
    for group in stamps_of(plan):
        # A tile's flags show its extent. Of a large block, a few of its cells are enough.
        cells = np.vstack([group.tile.covered, group.tile.flags])
        (high, west), (low, east) = cells.min(axis=0), cells.max(axis=0)
        first_rows, first_cols = group.rows - top, group.cols - left
        near = (
            (first_rows + low >= 0) & (first_rows + high < rows) & (first_cols + east >= 0) & (first_cols + west < cols)
        )
        first_rows, first_cols = first_rows[near], first_cols[near]
        for down, right in product(range(high, low + 1, step), range(west, east + 1, step)) if near.any() else ():
            row, col = first_rows + down, first_cols + right
            inside = (row >= 0) & (row < rows) & (col >= 0) & (col < cols)
            parts[row[inside] // step, col[inside] // step] = names.index(group.part) + 1
    return parts
