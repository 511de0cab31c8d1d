"""A plan's parts and wiring as plain arrays, for pictures."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from pipeline.base.arrays import Ints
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


def wiring(plan: FloorPlan) -> dict[str, Any]:
    """Each covered cell's flat index, truth table and two literals, and the networks that give the literals."""
    columns: list[list[Ints]] = [[np.empty(0, np.int32)] for _ in range(4)]
    for group in stamps_of(plan):
        tile = group.tile
        cells = (group.rows * plan.cols + group.cols)[:, None] + tile.covered @ (plan.cols, 1)
        arrays = np.broadcast_arrays(cells, tile.tables, group.p[:, None], group.q[:, None])
        for column, array in zip(columns, arrays, strict=True):
            column.append(array.astype(np.int32).ravel())
    return {
        **{name: np.concatenate(column) for name, column in zip(("cells", "tables", "p", "q"), columns, strict=True)},
        "networks": [{"gates": network.gates, "passes": passes} for network, passes in plan.logic],
        "output": plan.output and plan.output[0] * plan.cols + plan.output[1],
    }
