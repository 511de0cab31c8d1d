"""Floor plans, and how one is drawn as a board or as a placement of mines.

A layout returns a `FloorPlan`: the board's size and the position of every tile. No cell has been allocated at that
point, so a board that is too large can still be refused. `draw_board` and `place_mines` then stamp the tiles into an
array, many copies of a tile in each NumPy operation.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Bools, Ints, bands
from pipeline.core.errors import InputError
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.game import box_sums
from pipeline.model.logic import FALSE, TRUE, negation
from pipeline.model.network import Network
from pipeline.reduction.tile import Tile

TileCounts = Counter[tuple[str, Tile]]  # the number of copies of each (part, tile) on a board

_ORS_PER_XOR = 3

# The values on the canvas, the array that tiles are stamped into. It has a margin of one cell around the board.
# Every value above _SAFE is a mine, and every value from _FLAG up becomes a flag. A joint is toggled with XOR, so two
# ports that face each other clear it again.
_CLUE, _SAFE, _MINE, _FLAG, _JOINT_ACROSS, _JOINT_DOWN = 0, 1, 2, 4, 8, 16
_CHUNK_CELLS = 1 << 14


class Stamps:
    """Copies of one tile, given by their top left corners and the literals of their inputs p and q.

    Each of these may be a number or an array. `part` is one of the layout's `parts`.
    """

    rows: Ints
    cols: Ints
    p: Ints
    q: Ints

    def __init__(
        self, tile: Tile, part: str, rows: ArrayLike, cols: ArrayLike, p: ArrayLike, q: ArrayLike = FALSE
    ) -> None:
        self.tile, self.part = tile, part
        self.rows, self.cols, self.p, self.q = (array.reshape(-1) for array in np.broadcast_arrays(rows, cols, p, q))


class Probe(NamedTuple):
    """A covered cell that holds a mine exactly when some signal has the value `when`."""

    row: int
    col: int
    when: bool


class RemainingLogic(NamedTuple):
    """How much logic a layout was left with, after it folded constants and merged repeated gates.

    `ors` is its size in two-input ORs. `verdict` is the goal's value if folding made it a constant, and else None.
    """

    ors: int
    verdict: bool | None

    @classmethod
    def of(cls, gates: Iterable[tuple[str, Collection[int]]], clauses: Sequence[tuple[int, ...]]) -> "RemainingLogic":
        """Measure some gates, and a goal that is the AND of `clauses`. The clauses' own ORs must be among the gates."""
        clauses = [clause for clause in clauses if clause != (TRUE,)]
        ors = count_ors(gates) + max(0, len(clauses) - 1)
        units = {clause[0] for clause in clauses if len(clause) == 1}
        if FALSE in units or not units.isdisjoint(map(negation, units)):
            return cls(ors, False)
        return cls(ors, None if clauses else True)


def count_ors(gates: Iterable[tuple[str, Collection[int]]]) -> int:
    """Return the size of some gates in two-input ORs. A two-input XOR counts as three."""
    return sum(max(0, len(args) - 1) * (_ORS_PER_XOR if op == "xor" else 1) for op, args in gates)


@dataclass(frozen=True, eq=False, kw_only=True)
class FloorPlan:
    """The plan of one board. `stamps` is a list of `Stamps`, or a function that yields them.

    `inputs` has a (row, col, value) for each input: a cell that holds a mine when the input has that value. `output` is
    a cell that holds a mine when the goal is true, and a free board needs one. The `asserted` cells become flags, and
    must all hold mines exactly when the goal is true, or always on a free board. `unpaired` lists the asserted cells
    that have no opposite cell, so that the mine total is fixed only because they are flagged. `sizes` gives the
    layout's quantities, or computes them from a count of each (part, tile).

    Flags and joints may overhang the board by one cell. Stamps use literals of the given network, to which the plan may
    add gates. A layout that rewrites the circuit into networks of its own lists them in `logic`, from the given one
    onwards. Each is paired with those of its literals that are the inputs of the next.
    """

    rows: int
    cols: int
    stamps: Sequence[Stamps] | Callable[[], Iterable[Stamps]]
    inputs: Sequence[tuple[int, int, bool]]
    output: tuple[int, int] | None = None
    asserted: Sequence[tuple[int, int]] = ()
    unpaired: Sequence[tuple[int, int]] = ()
    sizes: Mapping[str, int] | Callable[[TileCounts], Mapping[str, int]] = field(default_factory=dict)
    logic: Sequence[tuple[Network, Sequence[int]]] = ()
    _remaining: RemainingLogic | None = None  # set by a layout that simplifies more than constants


def stamps_of(plan: FloorPlan) -> Iterable[Stamps]:
    return plan.stamps() if callable(plan.stamps) else plan.stamps


def literal_values(plan: FloorPlan, inputs: Sequence[int]) -> Ints:
    """Return the value of every literal that the stamps can use, when the circuit has these inputs."""
    values = [0, 1]  # a plan without logic has only the two constants
    for network, next_inputs in plan.logic:
        values = network.evaluate(inputs)
        inputs = [values[literal] for literal in next_inputs]
    return np.array(values, np.int8)


def count_copies(counts: TileCounts, *names: str) -> int:
    """Return how many tiles have one of these names, in all parts together."""
    return sum(number for (_, tile), number in counts.items() if tile.name in names)


def draw_board(plan: FloorPlan) -> tuple[Board, TileCounts]:
    """Return the board of a plan, and the number of copies of each tile on it.

    The clues are counted from the mines for all-false inputs. Any other inputs would give the same clues, because a
    tile flags every cell whose clue would vary.
    """
    values = literal_values(plan, [0] * len(plan.inputs))
    pitch = plan.cols + 2
    canvas = np.zeros((plan.rows + 2, pitch), np.int8)
    flat = canvas.reshape(-1)
    counts: TileCounts = Counter()
    for group in stamps_of(plan):
        tile = group.tile
        counts[group.part, tile] += len(group.rows)
        if not len(group.rows):
            continue
        _check_stamps(group, plan, len(values))
        covered, flags = _offsets(tile.covered + 1, pitch), _offsets(tile.flags + 1, pitch)
        joints = [
            (_offsets(cells + 1, pitch), _JOINT_ACROSS if side in "WE" else _JOINT_DOWN)
            for side, cells in tile.joints.items()
        ]
        for corners, mines in _chunks(group, pitch, values):
            flat[corners + covered] = mines + _SAFE  # _SAFE or _MINE
            flat[corners + flags] = _FLAG
            for offsets, joint in joints:
                flat[corners + offsets] ^= joint
    canvas[[0, -1]] = canvas[:, [0, -1]] = _CLUE
    _close_unconnected_ports(canvas)
    lacking = sum(int(canvas[row + 1, col + 1] == _SAFE) for row, col in plan.unpaired)
    cells, total = _convert_to_cells(canvas)
    for cell in plan.asserted:
        cells[cell] = FLAG
    return Board(cells, total + lacking), counts


def place_mines(plan: FloorPlan, board: Board, inputs: Sequence[int]) -> Bools:
    """Return the mines of the plan's board when the circuit has these inputs."""
    values = literal_values(plan, inputs)
    placement = board.cells == FLAG
    flat = placement.reshape(-1).view(np.int8)
    for group in stamps_of(plan):
        covered = _offsets(group.tile.covered, plan.cols)
        for corners, mines in _chunks(group, plan.cols, values):
            flat[corners + covered] = mines
    return placement


def _check_stamps(group: Stamps, plan: FloorPlan, num_literals: int) -> None:
    """Raise `InputError` unless the literals exist and the tiles lie on the board. Flags may overhang by one cell."""
    tile = group.tile
    if any(array.dtype.kind not in "iu" for array in (group.rows, group.cols, group.p, group.q)):
        raise InputError(f"the places and literals of tile {tile.name!r} must be whole numbers")
    (top, left), (bottom, right) = tile.extent
    for places, low, high in ((group.rows, -top, plan.rows - bottom), (group.cols, -left, plan.cols - right)):
        if places.min() < low or places.max() >= high:
            first = np.argmax((places < low) | (places >= high))
            corner = [int(group.rows[first]), int(group.cols[first])]
            raise InputError(f"tile {tile.name!r} at {corner} reaches past the {plan.rows} x {plan.cols} board")
    if any(literals.min() < 0 or literals.max() >= num_literals for literals in (group.p, group.q)):
        raise InputError(f"tile {tile.name!r} is given a literal that the network does not have")


def _offsets(cells: Ints, pitch: int) -> Ints:
    """Return rows of [row, col] as a column of flat indices, in an array that is `pitch` cells wide."""
    return cells[:, :1] * pitch + cells[:, 1:]


def _chunks(group: Stamps, pitch: int, values: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield the flat corners of the copies and their mines (a column for each copy), in chunks that fit the cache."""
    step = 1 + _CHUNK_CELLS // len(group.tile.covered)
    for start in range(0, len(group.rows), step):
        chunk = slice(start, start + step)
        states = values.take(group.p[chunk]) + 2 * values.take(group.q[chunk])
        yield group.rows[chunk] * pitch + group.cols[chunk], group.tile.mines.T.take(states, axis=1)


def _close_unconnected_ports(canvas: Ints) -> None:
    """Flag the two cells beside each joint that only one port faces."""
    flat, pitch = canvas.reshape(-1), canvas.shape[1]
    for top, bottom in bands(*canvas.shape):
        joints = np.flatnonzero(canvas[top:bottom] >= _JOINT_ACROSS) + top * pitch
        beside = np.where(flat[joints] & _JOINT_ACROSS, pitch, 1)
        flat[joints - beside] |= _FLAG
        flat[joints + beside] |= _FLAG


def _convert_to_cells(canvas: Ints) -> tuple[Ints, int]:
    """Return the board's cells and its number of mines.

    To save memory, the cells overwrite the canvas. They have no margin, so the writing stays behind the reading.
    """
    rows, cols = canvas.shape[0] - 2, canvas.shape[1] - 2
    cells = canvas.reshape(-1)[: rows * cols].reshape(rows, cols)
    total = 0
    for top, bottom in bands(rows, cols):
        mines = canvas[top : bottom + 2] > _SAFE
        total += int(np.count_nonzero(mines[1:-1]))
        stamped = canvas[top + 1 : bottom + 1, 1:-1]
        band = box_sums(mines)
        _fill(band, COVERED, where=stamped != _CLUE)
        _fill(band, FLAG, where=stamped >= _FLAG)
        cells[top:bottom] = band
    return cells, total


def _fill(cells: Ints, value: int, where: Bools) -> None:
    """Do `cells[where] = value` by arithmetic, which is at least twice as fast on a mask as irregular as a board's."""
    change = value - cells
    change *= where.view(np.int8)
    cells += change
