"""What a layout produces: a board's size and where its tiles go, before any cell is allocated."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Bools, Ints, bands
from pipeline.core.errors import InputError
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.circuit import Circuit
from pipeline.model.game import box_sums
from pipeline.model.logic import FALSE, TRUE
from pipeline.model.network import Network
from pipeline.reduction.tile import Tile

# How much of a circuit is still on its board, once the layout has folded constants and repeats away.
#
# Both sides are counted in two-input ORs, three to an XOR, and only as far as they feed the required outputs.


_ORS_PER_XOR = 3
_MOST = 0.5


class Folded(StrEnum):
    """The values of the column `folded`."""

    SETTLED = "settled"
    MOSTLY = "mostly"


class Remains(NamedTuple):
    """What a layout was left with. `verdict` is the goal's value, if that is the same for all inputs and plainly so."""

    ors: int
    verdict: bool | None


class Folding(NamedTuple):
    """`folded` is None if the board still stands for the circuit."""

    folded: Folded | None
    kept_share: float
    verdict: bool | None


def ors_in(gates: Iterable[tuple[str, Collection[int]]]) -> int:
    return sum(max(0, len(args) - 1) * (_ORS_PER_XOR if op == "xor" else 1) for op, args in gates)


def all_but_constants(network: Network, goal: int) -> Remains:
    """For a layout that folds nothing itself."""
    in_use = compress(network.gates, network.fanouts([goal])[network.first_gate :])
    return Remains(ors_in(in_use), {FALSE: False, TRUE: True}.get(goal))


def folding_of(circuit: Circuit, required: Collection[str], remains: Remains) -> Folding:
    roots = {circuit.outputs[name] for name in required}
    needed, cone = set(roots), []
    for signal in reversed(range(len(circuit.inputs), len(circuit.inputs) + len(circuit.gates))):
        if signal in needed:
            cone.append(circuit.gates[signal - len(circuit.inputs)])
            needed.update(cone[-1][1])
    before = ors_in([*cone, ("and", roots)])
    share = min(1.0, remains.ors / before) if before else 1.0
    if remains.verdict is not None:
        return Folding(Folded.SETTLED, share, remains.verdict)
    return Folding(Folded.MOSTLY if share < _MOST else None, share, None)


Census = Counter[tuple[str, Tile]]  # how many of each tile each part of the floor plan has


def copies_of(census: Census, *names: str) -> int:
    """Of the tiles with these names, in all parts."""
    return sum(number for (_, tile), number in census.items() if tile.name in names)


class Stamps:
    """Copies of one tile: the top left corners of its drawing, and the literals that are their inputs p and q.

    These are numbers or arrays, which broadcast together. `part` is the job that the copies do in the floor plan.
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


@dataclass(frozen=True, eq=False, kw_only=True)
class FloorPlan:
    """The board of one circuit. For a large one, `stamps` may be a function that makes them a few at a time.

    `inputs` has a (row, col, value) for each input: a covered cell that holds a mine when the input has that value.
    `asserted` cells become flags. Those also in `unpaired` have no opposite cell, so the total is fixed only because
    they are asserted. `output` is the cell that holds a mine when the goal is true, which a free board must have.
    `sizes` has the layout's quantities, or is a function that gives them from the count of each (part, tile).

    The stamps name literals of the network that the layout was given, to which it may add gates. Or they name those of
    the last network in `logic`: a chain, each with those of its literals that are the inputs of the next.
    """

    rows: int
    cols: int
    stamps: Sequence[Stamps] | Callable[[], Iterable[Stamps]]
    inputs: Sequence[tuple[int, int, bool]]
    output: tuple[int, int] | None = None
    asserted: Sequence[tuple[int, int]] = ()
    unpaired: Sequence[tuple[int, int]] = ()
    sizes: Mapping[str, int] | Callable[[Census], Mapping[str, int]] = field(default_factory=dict)
    logic: Sequence[tuple[Network, Sequence[int]]] = ()
    _remains: Remains | None = None  # what folding left of the circuit, if the layout folds more than constants


def stamps_of(plan: FloorPlan) -> Iterable[Stamps]:
    return plan.stamps() if callable(plan.stamps) else plan.stamps


def literal_values(plan: FloorPlan, inputs: Sequence[int]) -> Ints:
    """The value of every literal that the stamps can name."""
    values = [0, 1]  # of the constants, which are all that a plan without logic has
    for network, passed_on in plan.logic:
        values = network.evaluate(inputs)
        inputs = [values[literal] for literal in passed_on]
    return np.array(values, np.int8)


# Stamps a plan's tiles into a board or a placement, many tiles to an array operation.


# Marks on the canvas. Every mark above _SAFE is a mine. Two ports that face each other toggle their joint off again.
_SAFE, _MINE, _FLAG, _ACROSS, _DOWN = 1, 2, 4, 8, 16
_CHUNK_CELLS = 1 << 14


def draw_board(plan: FloorPlan) -> tuple[Board, Census]:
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


def place_mines(plan: FloorPlan, board: Board, inputs: Sequence[int]) -> Bools:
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
