"""Kaye's gadgets, as minesat draws them, with the splitter from Hakan Kjellerstrand's boards. Signals flow east."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Ints
from pipeline.model.logic import FALSE, negated_if
from pipeline.reduction.plan import Stamps
from pipeline.reduction.tile import Tile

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

# The same with one arm closed. Its flags are drawn, since other tiles' flags may lie where that arm's joint would be.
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


# The tiles as they stand on a board, turned and mirrored, and the straight runs of wire between them.
#
# A run goes from one joint to another. A wire takes three cells and a NOT gate two, so the length and whether the run
# must invert decide how many NOT gates it has; two of them make a phase changer. Only some short runs are impossible:
#
# >>> [[length for length in range(12) if not can_run(length, inverts)] for inverts in (False, True)]
# [[1, 2, 5], [0, 1, 3, 4, 7]]


DOWN, UP = 1, -1
EAST = 0  # the third way that a run can go

_TURNED_JOINTS = {"=": "|", "|": "="}
WIRE_LENGTH, NOT_LENGTH = 3, 2
_NOT_GATES = np.array([[0, 2, 4], [3, 5, 1]])  # the fewest, by whether a run inverts and by its length modulo 3


class Piece(NamedTuple):
    """A tile, and the cell of its drawing by which it is placed: a junction's centre, or the joint that leads in."""

    tile: Tile
    row: int
    col: int


def _redrawn(piece: Piece, marks: ArrayLike, row: int, col: int) -> Piece:
    drawing = "\n".join(map(" ".join, np.asarray(marks)))
    return Piece(Tile(piece.tile.name, drawing, solutions=piece.tile.solutions), row, col)


@cache
def flipped(piece: Piece) -> Piece:
    """Top for bottom."""
    return _redrawn(piece, piece.tile.marks[::-1], piece.tile.height - 1 - piece.row, piece.col)


@cache
def mirrored(piece: Piece) -> Piece:
    """West for east."""
    return _redrawn(piece, piece.tile.marks[:, ::-1], piece.row, piece.tile.width - 1 - piece.col)


@cache
def heading(piece: Piece, way: int) -> Piece:
    """A piece that flows east, turned to flow this way."""
    if way == EAST:
        return piece
    marks = [[_TURNED_JOINTS.get(mark, mark) for mark in line] for line in piece.tile.marks.T.tolist()]
    down = _redrawn(piece, marks, piece.col, piece.row)
    return down if way == DOWN else flipped(down)


WIRE_PIECE = Piece(WIRE, 0, 0)
NOT_PIECE = Piece(NOT_GATE, 1, 0)
PHASE_PIECE = Piece(PHASE_CHANGER, 1, 0)
AND_PIECE = Piece(AND_GATE, 5, 1)
# By the way that the upright wire goes.
BEND_FROM_WEST = {UP: Piece(BEND, 2, 2), DOWN: flipped(Piece(BEND, 2, 2))}
SPLITTER_PIECE = {UP: Piece(TAP, 2, 2), DOWN: flipped(Piece(TAP, 2, 2))}
BEND_TO_EAST = {way: mirrored(BEND_FROM_WEST[-way]) for way in (UP, DOWN)}
CROSSING_PIECE = {UP: Piece(CROSSING, 2, 3), DOWN: flipped(Piece(CROSSING, 2, 3))}


def can_run(length: int, inverts: bool) -> bool:
    return bool(NOT_LENGTH * _NOT_GATES[int(inverts), length % WIRE_LENGTH] <= length)


def plainest_inverts(length: Ints | int) -> Ints:
    """Whether the run of this length with the fewest NOT gates inverts. There is one for any length but 1."""
    return np.asarray(length % WIRE_LENGTH == NOT_LENGTH, np.int64)


class Sheet:
    """Collects pieces and runs, each given as numbers or as arrays of like ones."""

    def __init__(self) -> None:
        self._pieces: dict[tuple[Piece, str], list[Ints]] = defaultdict(list)
        self._runs: dict[tuple[int, str], list[Ints]] = defaultdict(list)

    def put(self, piece: Piece, part: str, row: ArrayLike, col: ArrayLike, p: ArrayLike, q: ArrayLike = FALSE) -> None:
        self._pieces[piece, part].append(_columns(row, col, p, q))

    def run(
        self,
        way: int,
        part: str,
        row: ArrayLike,
        col: ArrayLike,
        length: ArrayLike,
        held: ArrayLike,
        inverts: ArrayLike,
    ) -> None:
        """From the joint at `row` and `col`, in front of a port that holds `held`."""
        self._runs[way, part].append(_columns(row, col, length, held, inverts))

    def stamps(self, top: int) -> Iterator[Stamps]:
        """For a board whose first row is `top`."""
        for (way, part), runs in self._runs.items():
            self._fill(way, part, *np.hstack(runs))
        self._runs.clear()
        for (piece, part), copies in self._pieces.items():
            rows, cols, p, q = np.hstack(copies)
            yield Stamps(piece.tile, part, rows - piece.row - top, cols - piece.col, p, q)

    def _fill(self, way: int, part: str, rows: Ints, cols: Ints, lengths: Ints, held: Ints, inverts: Ints) -> None:
        """Each run has its wires first, then its phase changers, and last a NOT gate if it inverts."""
        not_gates = _NOT_GATES[inverts, lengths % WIRE_LENGTH]
        filled = np.zeros_like(lengths)
        for piece, its_part, length, counts in (
            (WIRE_PIECE, part, WIRE_LENGTH, (lengths - NOT_LENGTH * not_gates) // WIRE_LENGTH),
            (PHASE_PIECE, "phase", 2 * NOT_LENGTH, not_gates // 2),
            (NOT_PIECE, "inversion", NOT_LENGTH, inverts),
        ):
            run = np.repeat(np.arange(len(counts)), counts)
            along = filled[run] + length * (np.arange(len(run)) - (counts.cumsum() - counts)[run])
            self.put(
                heading(piece, way), its_part, rows[run] + way * along, cols[run] + (way == EAST) * along, held[run]
            )
            filled += length * counts


def _columns(*values: ArrayLike) -> Ints:
    table = np.empty((len(values), np.broadcast(*values).size), np.int64)
    for line, value in zip(table, values, strict=True):
        line[:] = value
    return table


def after_run(held: Ints, lengths: Ints) -> Ints:
    """What the last port of the plainest runs holds."""
    return negated_if(held, plainest_inverts(lengths))
