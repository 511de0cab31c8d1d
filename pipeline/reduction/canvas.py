"""Stamps a plan's tiles into a board or a placement, many tiles to an array operation."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.model.arrays import Bools, Ints, bands
from pipeline.model.board import COVERED, FLAG, Board, box_sums
from pipeline.reduction.plan import Census, Plan, Stamps

# Marks on the canvas. Every mark above _SAFE is a mine. Facing ports toggle the same joint back off.
_SAFE, _MINE, _FLAG, _JOINT = 1, 2, 4, 8
_CHUNK_CELLS = 1 << 15


def draw(plan: Plan) -> tuple[Board, Census]:
    """The board, and how many of each (part, tile) it has.

    The clues are counted from the placement for all-false inputs: by the flag rule, any other would do.
    """
    values = np.array(plan.evaluate([0] * len(plan.inputs)), np.int8)
    pitch = plan.cols + 2
    canvas = np.zeros((plan.rows + 2, pitch), np.int8)
    flat = canvas.reshape(-1)
    census: Census = Counter()
    for group in plan.stamps():
        tile = group.tile
        census[group.part, tile] += len(group.rows)
        covered, flags, *joints = ((cells + 1) @ (pitch, 1) for cells in (tile.covered, tile.flags, *tile.joints))
        for corners, mines in _chunks(group, pitch, values):
            flat[corners + covered] = mines + _SAFE
            flat[corners + flags] = _FLAG
            for joint in joints:
                flat[corners + joint] ^= _JOINT
    canvas[[0, -1]] = canvas[:, [0, -1]] = 0

    cells = np.empty((plan.rows, plan.cols), np.int8)
    total = 0
    for top, bottom in bands(plan.rows, plan.cols):
        marks = canvas[top : bottom + 2]
        mines = marks > _SAFE
        total += int(np.count_nonzero(mines[1:-1]))
        inner = marks[1:-1, 1:-1]
        clues = box_sums(mines)
        clues *= inner == 0
        clues += (inner != 0) * np.int8(COVERED)
        np.add(clues, (inner >= _FLAG) * np.int8(FLAG - COVERED), out=cells[top:bottom])
    for cell in plan.asserted:
        cells[cell] = FLAG
    return Board(cells, total), census


def place(plan: Plan, board: Board, inputs: Sequence[int]) -> Bools:
    """The mines of the board when the circuit has these inputs."""
    values = np.array(plan.evaluate(inputs), np.int8)
    placement = board.cells == FLAG
    flat = placement.reshape(-1).view(np.int8)
    for group in plan.stamps():
        covered = group.tile.covered @ (plan.cols, 1)
        for corners, mines in _chunks(group, plan.cols, values):
            flat[corners + covered] = mines
    return placement


def _chunks(group: Stamps, pitch: int, values: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Flat corners (as a column) and the mines of each tile's covered cells, a cache-sized run at a time."""
    step = 1 + _CHUNK_CELLS // len(group.tile.covered)
    for start in range(0, len(group.rows), step):
        run = slice(start, start + step)
        states = values[group.p[run]] + 2 * values[group.q[run]]
        yield (group.rows[run] * pitch + group.cols[run])[:, None], group.tile.mines.take(states, axis=0)
