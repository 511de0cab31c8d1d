"""What a player knows about each cell, and the deductions that take only one clue or two.

The cells are one flat array with a border of two cells all round, so no loop has to test for an edge. Each cell keeps
the set of its unknown neighbours as eight bits, and the number of mines that those must hold. Deciding a cell updates
its eight neighbours, and queues the clues among them.

A changed clue passes through three queues, each for a more expensive method, until one of them decides a cell:

    SINGLES   the clue alone      PAIRS   the clue with each nearby clue      CHANGED   its whole component

So the work follows the changes, and not the size of the board. Nothing here sees where the mines are. A cell that is
found safe waits in `DECIDED` until the game opens it, and passes its clue to `reveal`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Ints
from pipeline.core.compiled import subkernel

Records = NDArray[Any]  # an array of a `record_type`
Fields = Any  # one of its elements

UNKNOWN, SAFE, MINE, CLUE, BORDER = range(5)  # the states of a cell
SINGLES, PAIRS, CHANGED, DECIDED, OPENING = range(5)  # the queues; the last holds the zeros that are being opened
MARGIN = 2

# Direction 7 - d is the opposite of direction d, and likewise for the 24 places where a clue can share a neighbour.
_AROUND = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
_NEARBY = [(down, right) for down in range(-2, 3) for right in range(-2, 3) if down or right]
_DOWN, _RIGHT = np.array(_AROUND).T.copy()
_NEARBY_DOWN, _NEARBY_RIGHT = np.array(_NEARBY).T.copy()
# For each nearby place, the directions of the neighbours that it does not share.
_NOT_SHARED = np.array(
    [sum(1 << d for d, (y, x) in enumerate(_AROUND) if max(abs(y - dy), abs(x - dx)) != 1) for dy, dx in _NEARBY]
)
BIT_COUNT = np.array([bits.bit_count() for bits in range(256)])


def record_type(**fields: str) -> np.dtype[Any]:
    """Return the type of a record whose fields are attributes, both in a kernel and in plain Python."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


_CELL = record_type(
    state="i1",
    need="i1",  # a clue's number minus the mines that are known around it; before it opens, just minus those mines
    unknown="u1",  # a bit for each direction that has an unknown neighbour
    queued="u1",  # a bit for each queue that holds it
    component="i4",  # of an unknown cell beside a clue, and otherwise -1
    visit="i4",  # the last build of a component that reached it
    slot="i4",  # where that build keeps a clue's need
)
_INFO = record_type(
    pitch="i8",  # the distance between two rows
    unknown="i8",  # the number of unknown cells
    mines="i8",  # the number of mines under those
    has_total="?",
    is_broken="?",  # a clue cannot be met, which never happens in a real game
)


class Grid(NamedTuple):
    """`queues[queue, 0]` is the length of a queue, whose cells follow. `blank` is `cells` before the first move."""

    cells: Records
    queues: Ints
    info: Records
    blank: Records


def padded(values: NDArray[Any], border: int = 0) -> NDArray[Any]:
    """Add the border to a board, or to each of an array of boards, and flatten each board."""
    *boards, rows, cols = values.shape
    result = np.full((*boards, rows + 2 * MARGIN, cols + 2 * MARGIN), border, values.dtype)
    result[..., MARGIN:-MARGIN, MARGIN:-MARGIN] = values
    return result.reshape(*boards, -1)


def unpadded(values: NDArray[Any], cols: int) -> NDArray[Any]:
    """Undo `padded`."""
    *boards, size = values.shape
    return values.reshape(*boards, size // (cols + 2 * MARGIN), cols + 2 * MARGIN)[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


def new_grid(rows: int, cols: int) -> Grid:
    states, pitch = padded(np.full((rows, cols), UNKNOWN, np.int8), BORDER), cols + 2 * MARGIN
    blank = np.zeros(len(states), _CELL)
    blank["state"], blank["component"] = states, -1
    for direction, (down, right) in enumerate(_AROUND):
        blank["unknown"] |= np.roll(states == UNKNOWN, -down * pitch - right).astype(np.uint8) << direction
    info = np.zeros(1, _INFO)
    info["pitch"] = pitch
    return Grid(blank.copy(), np.zeros((OPENING + 1, rows * cols + 1), np.int32), info, blank)


@subkernel
def clear_grid(grid: Grid, mines: int) -> None:
    """Make every cell unknown. A negative number of mines means that the total is not known."""
    for cell in range(len(grid.cells)):
        grid.cells[cell] = grid.blank[cell]
    for queue in range(len(grid.queues)):
        grid.queues[queue, 0] = 0
    info = grid.info[0]
    info.unknown, info.mines, info.has_total, info.is_broken = grid.queues.shape[1] - 1, mines, mines >= 0, False


@subkernel
def neighbour(cell: int, direction: int, pitch: int) -> int:
    return cell + _DOWN[direction] * pitch + _RIGHT[direction]


@subkernel
def push(queues: Ints, queue: int, cell: int) -> None:
    queues[queue, 0] += 1
    queues[queue, queues[queue, 0]] = cell


@subkernel
def pop(queues: Ints, queue: int) -> int:
    queues[queue, 0] -= 1
    return int(queues[queue, queues[queue, 0] + 1])


@subkernel
def queue_clue(cells: Records, queues: Ints, queue: int, clue: int) -> None:
    if not cells[clue].queued >> queue & 1:
        cells[clue].queued |= 1 << queue
        push(queues, queue, clue)


@subkernel
def next_clue(cells: Records, queues: Ints, queue: int) -> int:
    clue = pop(queues, queue)
    cells[clue].queued ^= 1 << queue
    return clue


@subkernel
def decide(grid: Grid, cell: int, state: int) -> None:
    """Record that an unknown cell is `SAFE` or a `MINE`."""
    cells, queues, info = grid.cells, grid.queues, grid.info[0]
    mines, pitch = int(state == MINE), info.pitch
    cells[cell].state = state
    info.unknown -= 1
    info.mines -= mines
    push(queues, DECIDED, cell)
    for direction in range(8):
        other = neighbour(cell, direction, pitch)
        cells[other].unknown ^= 128 >> direction
        cells[other].need -= mines
        if cells[other].state == CLUE:
            queue_clue(cells, queues, SINGLES, other)


@subkernel
def suppose(cells: Records, pitch: int, cell: int, mines: int) -> bool:
    """Give a cell 0 or 1 mines for the moment, and return whether the clues around it can still be met.

    A second call with the number negated undoes the first.
    """
    fits = True
    for direction in range(8):
        other = cells[neighbour(cell, direction, pitch)]
        other.unknown ^= 128 >> direction
        other.need -= mines
        if other.state == CLUE and not 0 <= other.need <= BIT_COUNT[other.unknown]:
            fits = False
    return fits


@subkernel
def reveal(grid: Grid, cell: int, clue: int) -> None:
    """Record the clue of a cell that has been opened."""
    if grid.cells[cell].state == UNKNOWN:
        decide(grid, cell, SAFE)
    grid.cells[cell].state = CLUE
    grid.cells[cell].need += clue
    queue_clue(grid.cells, grid.queues, SINGLES, cell)


@subkernel
def _decide_around(grid: Grid, clue: int, directions: int, state: int) -> None:
    for direction in range(8):
        if directions >> direction & 1:
            decide(grid, neighbour(clue, direction, grid.info[0].pitch), state)


@subkernel
def apply_single_clues(grid: Grid) -> None:
    """Decide the neighbours of each changed clue that needs all of them to be mines, or none."""
    cells, queues = grid.cells, grid.queues
    while queues[SINGLES, 0]:
        clue = next_clue(cells, queues, SINGLES)
        need, unknown = int(cells[clue].need), int(cells[clue].unknown)
        if 0 < need < BIT_COUNT[unknown]:
            queue_clue(cells, queues, PAIRS, clue)
        elif need < 0 or need > BIT_COUNT[unknown]:
            grid.info[0].is_broken = True
        elif unknown:
            _decide_around(grid, clue, unknown, MINE if need else SAFE)


@subkernel
def apply_a_pair(grid: Grid) -> bool:
    """Decide the cells of the first pair of clues that allows it, and return whether there was one.

    Two clues differ by as much as their unshared cells do. If that is the most that those cells can differ by, then
    one clue's are all mines, and the other's are all safe.
    """
    cells, queues, pitch = grid.cells, grid.queues, grid.info[0].pitch
    while queues[PAIRS, 0]:
        clue = next_clue(cells, queues, PAIRS)
        unknown = int(cells[clue].unknown)
        if not unknown:
            continue
        for place in range(len(_NOT_SHARED)):
            other = clue + _NEARBY_DOWN[place] * pitch + _NEARBY_RIGHT[place]
            ours = unknown & _NOT_SHARED[place]
            if ours == unknown or cells[other].state != CLUE:
                continue
            theirs = cells[other].unknown & _NOT_SHARED[len(_NOT_SHARED) - 1 - place]
            excess = cells[clue].need - cells[other].need
            ours_are_mines = excess == BIT_COUNT[ours]
            if (ours or theirs) and (ours_are_mines or -excess == BIT_COUNT[theirs]):
                _decide_around(grid, clue, ours, MINE if ours_are_mines else SAFE)
                _decide_around(grid, other, theirs, SAFE if ours_are_mines else MINE)
                queue_clue(cells, queues, SINGLES, clue)  # it has not met the remaining clues yet
                return True
        queue_clue(cells, queues, CHANGED, clue)
    return False
