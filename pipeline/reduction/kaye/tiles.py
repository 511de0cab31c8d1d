"""Kaye's gadgets, their turned and mirrored forms, and the straight runs of wire between them.

The drawings follow minesat's, except for the splitter, which is from Hakan Kjellerstrand's boards. Signals flow east.

A *run* goes straight from one joint to another. A wire takes three cells and a NOT gate two, so a run's length and
whether it must invert decide how many NOT gates it has. Two NOT gates make a phase changer. Only a few short runs are
impossible:

>>> [[length for length in range(12) if not can_run(length, inverts)] for inverts in (False, True)]
[[1, 2, 5], [0, 1, 3, 4, 7]]
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Ints, ranges
from pipeline.model.logic import FALSE
from pipeline.reduction.plan import Stamps
from pipeline.reduction.tile import Tile, drawing_of

WIRE = Tile("wire", "= P p =")

NOT_GATE = Tile(
    "NOT gate",
    """
    . F .
    = P =
    . F .
    """,
)

# Two NOT gates in a row: one cell longer than a wire.
PHASE_CHANGER = Tile(
    "phase changer",
    """
    . F . F .
    = P . p =
    . F . F .
    """,
)

BEND = Tile(
    "bend",
    """
    . . | .
    . . p F
    = P F F
    . F F .
    """,
)

SPLITTER = Tile(
    "splitter",
    """
    . . | . .
    . . p . .
    = P . P =
    . . p . .
    . . | . .
    """,
)

# A splitter with one arm closed. Its flags are drawn, since other tiles' flags may lie where that arm's joint would be.
TAP = Tile(
    "splitter",
    """
    . . | . .
    . . p . .
    = P . P =
    . . p . .
    . F F F .
    """,
)

# The second cell of one wire's pair lies where the other wire has a joint.
CROSSING = Tile(
    "crossing",
    """
    . . . | . . .
    . . . Q . . .
    = P p q P p =
    . . . | . . .
    """,
)

# t is p AND q. It has two solutions when both are false, and one mine fewer when both are true.
AND_GATE = Tile(
    "AND gate",
    """
    . . . . . . F F . . . F . . . F . . .
    . . . . . . F s T a s T . t T . F F .
    . | . . F F . F . . . F . . . . t F .
    F P . . . S . . . . . . . . . . . . .
    F F . p P s . . . . . . . . . . T . .
    . . F . F . t T . t T . t T . t . t =
    F F . q Q r . . . . . . . . . . T . .
    F Q . . . R . . . . . . . . . . . . .
    . | . . F F . F . . . F . . . . t F .
    . . . . . . F r T b r T . t T . F F .
    . . . . . . F F . . . F . . . F . . .
    """,
    solutions="""
    p q t s a r b
    0 0 0 1 0 0 1
    0 0 0 0 1 1 0
    0 1 0 1 0 1 0
    1 0 0 1 0 1 0
    1 1 1 1 1 1 1
    """,
)

ALL = (WIRE, NOT_GATE, PHASE_CHANGER, BEND, SPLITTER, CROSSING, AND_GATE)

# The quantities that count tiles, and the name of the tile that each counts.
COUNTED = {
    "and_gates": "AND gate",
    "crossovers": "crossing",
    "splitters": "splitter",
    "bends": "bend",
    "not_gates": "NOT gate",
    "phase_changers": "phase changer",
    "wires": "wire",
}

UP, EAST, DOWN = -1, 0, 1  # the directions of a run, as the rows that one step moves down
WIRE_LENGTH, _NOT_LENGTH = 3, 2
_MIN_NOT_GATES = np.array([[0, 2, 4], [3, 5, 1]])  # by whether a run inverts, and by its length modulo 3
_TURNED_JOINTS = {"=": "|", "|": "="}


class Piece(NamedTuple):
    """A tile and its anchor: the cell of its drawing by which it is placed, its centre or the joint that leads in."""

    tile: Tile
    row: int
    col: int


def _redraw(piece: Piece, marks: ArrayLike, row: int, col: int) -> Piece:
    return Piece(Tile(piece.tile.name, drawing_of(np.asarray(marks)), solutions=piece.tile.solutions), row, col)


@cache
def _flip_vertically(piece: Piece) -> Piece:
    return _redraw(piece, piece.tile.marks[::-1], piece.tile.height - 1 - piece.row, piece.col)


def _flip_horizontally(piece: Piece) -> Piece:
    return _redraw(piece, piece.tile.marks[:, ::-1], piece.row, piece.tile.width - 1 - piece.col)


@cache
def turn(piece: Piece, direction: int) -> Piece:
    """Return a piece that flows east, turned to flow in this direction."""
    if direction == EAST:
        return piece
    marks = [[_TURNED_JOINTS.get(mark, mark) for mark in line] for line in piece.tile.marks.T.tolist()]
    down = _redraw(piece, marks, piece.col, piece.row)
    return down if direction == DOWN else _flip_vertically(down)


def _up_and_down(piece: Piece) -> dict[int, Piece]:
    return {UP: piece, DOWN: _flip_vertically(piece)}


WIRE_PIECE = Piece(WIRE, 0, 0)
AND_PIECE = Piece(AND_GATE, 5, 1)
_NOT_PIECE = Piece(NOT_GATE, 1, 0)
_PHASE_PIECE = Piece(PHASE_CHANGER, 1, 0)
# These are keyed by the direction of their vertical wire.
SPLITTERS = _up_and_down(Piece(TAP, 2, 2))
CROSSINGS = _up_and_down(Piece(CROSSING, 2, 3))
BENDS_FROM_WEST = _up_and_down(Piece(BEND, 2, 2))
BENDS_TO_EAST = {direction: _flip_horizontally(BENDS_FROM_WEST[-direction]) for direction in (UP, DOWN)}


def can_run(length: int, inverts: bool) -> bool:
    """Return whether wires and NOT gates can make a run of this length and polarity."""
    return bool(_NOT_LENGTH * _MIN_NOT_GATES[int(inverts), length % WIRE_LENGTH] <= length)


def simplest_run_inverts(length: Ints | int) -> Ints:
    """Return 1 if the run of this length with the fewest NOT gates inverts, else 0. Every length but 1 has a run."""
    return np.asarray(length % WIRE_LENGTH == _NOT_LENGTH, np.int64)


class StampCollector:
    """Collects pieces and runs, and turns them into stamps. Positions and literals may be numbers or arrays."""

    def __init__(self) -> None:
        self._pieces: dict[tuple[Piece, str], list[Ints]] = defaultdict(list)
        self._runs: dict[tuple[int, str], list[Ints]] = defaultdict(list)

    def add_piece(
        self, piece: Piece, part: str, row: ArrayLike, col: ArrayLike, p: ArrayLike, q: ArrayLike = FALSE
    ) -> None:
        self._pieces[piece, part].append(_stack(row, col, p, q))

    def add_run(
        self,
        direction: int,
        part: str,
        row: ArrayLike,
        col: ArrayLike,
        length: ArrayLike,
        literal: ArrayLike,
        inverts: ArrayLike,
    ) -> None:
        """Add a run that starts at the joint at `row` and `col`, in front of a port that holds `literal`."""
        self._runs[direction, part].append(_stack(row, col, length, literal, inverts))

    def stamps(self, top: int) -> Iterator[Stamps]:
        """Yield the stamps for a board whose first row is `top`."""
        for (direction, part), runs in self._runs.items():
            self._fill_runs(direction, part, *np.hstack(runs))
        self._runs.clear()
        for (piece, part), copies in self._pieces.items():
            rows, cols, p, q = np.hstack(copies)
            yield Stamps(piece.tile, part, rows - piece.row - top, cols - piece.col, p, q)

    def _fill_runs(
        self, direction: int, part: str, rows: Ints, cols: Ints, lengths: Ints, literals: Ints, inverts: Ints
    ) -> None:
        """Fill each run with its wires first, then its phase changers, and last a NOT gate if it inverts."""
        not_gates = _MIN_NOT_GATES[inverts, lengths % WIRE_LENGTH]
        down, right = (0, 1) if direction == EAST else (direction, 0)
        filled = np.zeros_like(lengths)
        for piece, its_part, length, counts in (
            (WIRE_PIECE, part, WIRE_LENGTH, (lengths - _NOT_LENGTH * not_gates) // WIRE_LENGTH),
            (_PHASE_PIECE, "phase", 2 * _NOT_LENGTH, not_gates // 2),
            (_NOT_PIECE, "inversion", _NOT_LENGTH, inverts),
        ):
            run = np.repeat(np.arange(len(counts)), counts)  # for each new piece
            along = filled[run] + length * ranges(np.zeros_like(counts), counts)
            row, col = rows[run] + down * along, cols[run] + right * along
            self.add_piece(turn(piece, direction), its_part, row, col, literals[run])
            filled += length * counts


def _stack(*values: ArrayLike) -> Ints:
    """Broadcast numbers and arrays into the rows of one table."""
    table = np.empty((len(values), np.broadcast(*values).size), np.int64)
    for line, value in zip(table, values, strict=True):
        line[:] = value
    return table
