"""Stamps a plan's tiles into a board or a placement, many tiles to an array operation."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.core.arrays import Bools, Ints, bands
from pipeline.core.errors import InputError
from pipeline.model.board import COVERED, FLAG, Board, box_sums
from pipeline.reduction.plan import Census, FloorPlan, Stamps, literal_values, stamps_of

# Marks on the canvas. Every mark above _SAFE is a mine. Two ports that face each other toggle their joint off again.
_SAFE, _MINE, _FLAG, _ACROSS, _DOWN = 1, 2, 4, 8, 16
_CHUNK_CELLS = 1 << 14


def draw(plan: FloorPlan) -> tuple[Board, Census]:
    """The board, and how many of each (part, tile) it has.

    The clues are counted from the placement for all-false inputs: by the flag rule, any other would do.
    """
    values = literal_values(plan, [0] * len(plan.inputs))
    pitch = plan.cols + 2
    canvas = np.zeros((plan.rows + 2, pitch), np.int8)
    flat = canvas.reshape(-1)
    census: Census = Counter()
    for group in stamps_of(plan):
        tile = group.tile
        census[group.part, tile] += len(group.rows)
        if not len(group.rows):
            continue
        _check_group(group, plan, len(values))
        covered, flags = _offsets(tile.covered + 1, pitch), _offsets(tile.flags + 1, pitch)
        joints = [(_offsets(at + 1, pitch), _ACROSS if side in "WE" else _DOWN) for side, at in tile.joints.items()]
        for corners, mines in _chunks(group, pitch, values):
            flat[corners + covered] = mines + _SAFE
            flat[corners + flags] = _FLAG
            for joint, mark in joints:
                flat[corners + joint] ^= mark
    canvas[[0, -1]] = canvas[:, [0, -1]] = 0
    _close_loose_ports(canvas)
    lacking = sum(int(canvas[row + 1, col + 1] == _SAFE) for row, col in plan.unpaired)
    cells, total = _finished(canvas)
    for cell in plan.asserted:
        cells[cell] = FLAG
    return Board(cells, total + lacking), census


def _check_group(group: Stamps, plan: FloorPlan, literals: int) -> None:
    """A tile's covered cells must be on the board. Its flags and joints may hang one cell over the edge."""
    tile = group.tile
    if any(array.dtype.kind not in "iu" for array in (group.rows, group.cols, group.p, group.q)):
        raise InputError(f"the places and literals of tile {tile.name!r} must be whole numbers")
    (top, left), (bottom, right) = tile.extent
    for places, low, high in ((group.rows, -top, plan.rows - bottom), (group.cols, -left, plan.cols - right)):
        if places.min() < low or places.max() >= high:
            first = np.argmax((places < low) | (places >= high))
            corner = [int(group.rows[first]), int(group.cols[first])]
            raise InputError(f"tile {tile.name!r} at {corner} reaches past the {plan.rows} x {plan.cols} board")
    if any(named.min() < 0 or named.max() >= literals for named in (group.p, group.q)):
        raise InputError(f"tile {tile.name!r} is given a literal that the network does not have")


def _close_loose_ports(canvas: Ints) -> None:
    flat, pitch = canvas.reshape(-1), canvas.shape[1]
    for top, bottom in bands(*canvas.shape):
        loose = np.flatnonzero(canvas[top:bottom] >= _ACROSS) + top * pitch
        beside = np.where(flat[loose] & _ACROSS, pitch, 1)
        flat[loose - beside] |= _FLAG
        flat[loose + beside] |= _FLAG


def _finished(canvas: Ints) -> tuple[Ints, int]:
    """The cells and the number of mines. The cells overwrite the canvas, a band behind where it is read."""
    rows, cols = canvas.shape[0] - 2, canvas.shape[1] - 2
    cells = canvas.reshape(-1)[: rows * cols].reshape(rows, cols)
    total = 0
    for top, bottom in bands(rows, cols):
        mines = canvas[top : bottom + 2] > _SAFE
        total += int(np.count_nonzero(mines[1:-1]))
        inner = canvas[top + 1 : bottom + 1, 1:-1]
        clues = box_sums(mines)
        clues *= (inner == 0).view(np.int8)
        clues += (inner != 0).view(np.int8) * COVERED
        np.add(clues, (inner >= _FLAG).view(np.int8) * (FLAG - COVERED), out=cells[top:bottom])
    return cells, total


def place(plan: FloorPlan, board: Board, inputs: Sequence[int]) -> Bools:
    """The mines of the board when the circuit has these inputs."""
    values = literal_values(plan, inputs)
    placement = board.cells == FLAG
    flat = placement.reshape(-1).view(np.int8)
    for group in stamps_of(plan):
        covered = _offsets(group.tile.covered, plan.cols)
        for corners, mines in _chunks(group, plan.cols, values):
            flat[corners + covered] = mines
    return placement


def _offsets(cells: Ints, pitch: int) -> Ints:
    return cells[:, :1] * pitch + cells[:, 1:]


def _chunks(group: Stamps, pitch: int, values: Ints) -> Iterator[tuple[Ints, Ints]]:
    """The tiles' flat corners, and the mines of their covered cells (a column each), a cache-sized run at a time."""
    step = 1 + _CHUNK_CELLS // len(group.tile.covered)
    for start in range(0, len(group.rows), step):
        run = slice(start, start + step)
        states = values.take(group.p[run]) + 2 * values.take(group.q[run])
        yield group.rows[run] * pitch + group.cols[run], group.tile.mines.T.take(states, axis=1)
