"""Holds a layout's tiles to their drawings: each alone, and then among the neighbours that its plans give it.

Which tiles meet, and how, only the plans can say. So the second check takes whole boards of small circuits. For every
assignment of the inputs, the drawn placement must fit every clue, and no other solution may exist. A fault is traced
to the tiles around the first cell at which it shows.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import VerificationError
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.game import neighbour_counts
from pipeline.model.logic import FALSE, TRUE
from pipeline.reduction import plan as canvas
from pipeline.reduction.layouts import layout_named
from pipeline.reduction.plan import FloorPlan, Stamps, literal_values, stamps_of
from pipeline.reduction.reducer import Reduction, check_forward
from pipeline.reduction.tile import Tile
from pipeline.verification.methods import Cell
from pipeline.verification.placements import verify
from pipeline.verification.reductions import DrawnSolutions, ExtraSolutionSearch, find_unforced_flag, remove_flags

# A tile on a board of its own.


_ROOM = 4  # around a tile: a joint, a stub, its flags and their clues
_TO_STUB = 2
# By the side of the port that it faces.
_STUBS = {"N": Tile("stub", "p", sides="S"), "S": Tile("stub", "p", sides="N")}
_STUBS |= {"W": Tile("stub", "p", sides="E"), "E": Tile("stub", "p", sides="W")}


class IsolatedTile(NamedTuple):
    """`cells` are the tile's covered ones and then its stubs. `solutions` says which hold mines in each drawn solution.

    `states` has the inputs of each of those, as 2q + p.
    """

    board: Board
    cells: Ints
    solutions: Ints
    states: list[int]

    def placement(self, solution: Ints) -> Bools:
        mines = self.board.cells == FLAG
        mines[tuple(self.cells.T)] = solution
        return mines


def isolate_tile(tile: Tile) -> IsolatedTile:
    """Each port faces a stub: one covered cell, which stands for the next tile and is walled in by flags."""
    if tile.shared:
        tile = replace(tile, sides=tile.sides + tile.shared)
    index_of = {(row, col): index for index, (row, col) in enumerate(tile.covered.tolist())}
    ports = [index_of[port.cell(0)] for port in tile.ports]
    stubs = [np.add(port.cell(_TO_STUB), _ROOM) for port in tile.ports]
    stamps = [Stamps(tile, "", _ROOM, _ROOM, FALSE)]
    for port, index, (row, col) in zip(tile.ports, ports, stubs, strict=True):
        stamps.append(Stamps(_STUBS[port.side], "", row, col, FALSE if tile.mines[0, index] else TRUE))
    plan = FloorPlan(rows=tile.height + 2 * _ROOM, cols=tile.width + 2 * _ROOM, stamps=stamps, inputs=[])
    cells = canvas.draw_board(plan)[0].cells

    used = np.argwhere(cells != 0)
    (top, left), (bottom, right) = used.min(axis=0), used.max(axis=0)
    state_of = {tuple(row): state for state, rows in reversed(list(enumerate(tile.drawn))) for row in rows.tolist()}
    own = np.array(sorted(state_of, key=state_of.__getitem__), np.int8)
    return IsolatedTile(
        board=Board(cells[top : bottom + 1, left : right + 1]),
        cells=np.vstack([tile.covered + _ROOM, *stubs]) - (top, left),
        solutions=np.hstack([own, 1 - own[:, ports]]),
        states=sorted(state_of.values()),
    )


_REACH = 2  # two cells this near can touch one clue
_NOBODY = -1


class Flaw(NamedTuple):
    """`placement` is the unwanted solution or the missing one, and `place` is where to look, on a large board."""

    message: str
    board: Board
    placement: Bools
    place: Cell | None = None


def find_tile_flaw(tile: Tile) -> Flaw | None:
    lone = isolate_tile(tile)
    for state, solution in zip(lone.states, lone.solutions, strict=True):
        placement = lone.placement(solution)
        try:
            verify(lone.board, placement)
        except VerificationError as error:
            message = f"the drawn solution for p = {state & 1}, q = {state >> 1} is missing: {error}"
            return Flaw(message, lone.board, placement)
    stray = ExtraSolutionSearch(lone.board).undrawn([DrawnSolutions(lone.cells, lone.solutions)], [])
    return None if stray is None else Flaw("it has a solution that is not drawn", lone.board, stray)


class _Copy(NamedTuple):
    tile: Tile
    row: int
    col: int
    p: int
    q: int

    @property
    def cells(self) -> Ints:
        return self.tile.covered + (self.row, self.col)  # noqa: RUF005

    def drawn(self, values: Sequence[int]) -> DrawnSolutions:
        """Its solutions when the literals have these values."""
        return DrawnSolutions(self.cells, self.tile.drawn[values[self.p] + 2 * values[self.q]])

    def __str__(self) -> str:
        return f"{self.tile.name} at [{self.row}, {self.col}]"


class Meeting(NamedTuple):
    """Two tiles that can touch one clue, and how far the second lies from the first."""

    first: Tile
    second: Tile
    down: int
    right: int


class BoardChecker:
    """The tiles of one board. Its asserted flags are lifted, so that the drawn placement of any assignment fits it."""

    def __init__(self, reduction: Reduction) -> None:
        self._reduction, plan = reduction, reduction._plan
        self._board = remove_flags(reduction.board, plan.asserted)
        self._copies = [
            _Copy(group.tile, *numbers)
            for group in stamps_of(plan)
            for numbers in zip(*(one.tolist() for one in (group.rows, group.cols, group.p, group.q)), strict=True)
        ]
        self._with_choices = [number for number, copy in enumerate(self._copies) if copy.tile.has_choices]
        self._owners = np.full(self._board.cells.shape, _NOBODY)
        for number, copy in enumerate(self._copies):
            self._owners[tuple(copy.cells.T)] = number

    @property
    def tiles(self) -> list[Tile]:
        return list(dict.fromkeys(copy.tile for copy in self._copies))

    def meetings(self) -> set[Meeting]:
        rows, cols = np.nonzero(self._owners != _NOBODY)
        framed, pairs = np.pad(self._owners, _REACH, constant_values=_NOBODY), set()
        for down, right in product(range(2 * _REACH + 1), repeat=2):
            pairs |= set(
                zip(self._owners[rows, cols].tolist(), framed[rows + down, cols + right].tolist(), strict=True)
            )
        copies = ((self._copies[a], self._copies[b]) for a, b in pairs if b not in (a, _NOBODY))
        return {
            Meeting(a.tile, b.tile, b.row - a.row, b.col - a.col) for a, b in copies if (a.row, a.col) <= (b.row, b.col)
        }

    def flaw(self) -> Flaw | None:
        return next(self._flaws(), None)

    def _flaws(self) -> Iterator[Flaw]:
        names = self._reduction.circuit.inputs
        assignments = [dict(zip(names, bits, strict=True)) for bits in product((False, True), repeat=len(names))]
        yield from self._overwritten(self._reduction.placement(assignments[0]))
        search = ExtraSolutionSearch(self._board)
        for inputs in assignments:
            placement = self._reduction.placement(inputs)
            yield from self._missing(inputs, placement)
            yield from self._unwanted(inputs, placement, search)
        if layout_named(self._reduction.layout).implied_flags:
            yield from self._unimplied()

    def _unimplied(self) -> Iterator[Flaw]:
        if (stray := find_unforced_flag(self._board, self._reduction._plan.asserted)) is not None:
            place = _first((self._board.cells == FLAG) & ~stray)
            message = f"implied_flags is promised, but the clues do not imply the flag at {list(place)}"
            yield Flaw(message, remove_flags(self._board, [place]), stray, place)

    def _overwritten(self, placement: Bools) -> Iterator[Flaw]:
        if (lost := (self._owners != _NOBODY) & (self._board.cells != COVERED)).any():
            place = _first(lost)
            yield Flaw(
                f"a flag lies on the covered cell {list(place)}{self._near(place)}", self._board, placement, place
            )

    def _missing(self, inputs: Mapping[str, bool], placement: Bools) -> Iterator[Flaw]:
        cells = self._board.cells
        try:
            check_forward(self._reduction, inputs)
        except VerificationError as error:
            broken = (cells >= 0) & (cells != neighbour_counts(placement))
            place = _first(broken) if broken.any() else None
            message = f"the drawn solution{_for(inputs)} is missing: {error}{self._near(place) if place else ''}"
            yield Flaw(message, self._board, placement, place)

    def _unwanted(self, inputs: Mapping[str, bool], placement: Bools, search: ExtraSolutionSearch) -> Iterator[Flaw]:
        """Tiles with one solution must be as in `placement`, and each of the others as one of its drawings."""
        plan = self._reduction._plan
        values = literal_values(plan, list(inputs.values())).tolist()
        decided = (self._owners != _NOBODY) & ~np.isin(self._owners, self._with_choices)
        groups = [DrawnSolutions(np.argwhere(decided), placement[decided][None])]
        groups += (self._copies[number].drawn(values) for number in self._with_choices)
        probes = zip(plan.inputs, inputs.values(), strict=True)
        given = [((row, col), value == when) for (row, col, when), value in probes]
        given += ((place, True) for place in plan.asserted)
        if (stray := search.undrawn(groups, given)) is not None:
            place = self._source_of(stray, placement, values)
            message = f"there is a solution{_for(inputs)} that is not drawn: see cell {list(place)}{self._near(place)}"
            yield Flaw(message, self._board, stray, place)

    def _source_of(self, stray: Bools, placement: Bools, values: Sequence[int]) -> Cell:
        """Most tiles that differ only pass a wrong signal on.

        The fault is in one that is as none of its drawings, or else where a wrong tile meets a right one.
        """
        wrong = [number for number, copy in enumerate(self._copies) if not copy.drawn(values).admits(stray)]
        for copy in (self._copies[number] for number in wrong):
            if not DrawnSolutions(copy.cells, np.vstack(copy.tile.drawn)).admits(stray):
                return next((row, col) for row, col in copy.cells.tolist() if stray[row, col] != placement[row, col])
        is_wrong = np.isin(self._owners, wrong)
        is_right = (self._owners != _NOBODY) & ~is_wrong
        meets = is_wrong & (neighbour_counts(neighbour_counts(is_right) > 0) > 0)
        return _first(meets if meets.any() else is_wrong)

    def _near(self, place: Cell) -> str:
        row, col = place
        around = self._owners[max(0, row - _REACH) : row + _REACH + 1, max(0, col - _REACH) : col + _REACH + 1]
        names = [str(self._copies[number]) for number in np.unique(around[around != _NOBODY])]
        return f", by {' and '.join(names)}" if names else ""


def _first(cells: Bools) -> Cell:
    row, col = np.argwhere(cells)[0].tolist()
    return row, col


def _for(inputs: Mapping[str, bool]) -> str:
    return f" for {', '.join(f'{name} = {value:d}' for name, value in inputs.items())}" if inputs else ""
