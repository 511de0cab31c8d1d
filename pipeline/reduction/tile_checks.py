"""Checks that a layout's tiles behave as they are drawn: each tile alone, and then among its neighbours.

`find_tile_flaw` puts one tile on a board of its own. Only a layout's plans show which tiles meet and how, so
`BoardChecker` takes the whole board of a small circuit. For every assignment of the inputs, the drawn placement must
fit every clue, and no other solution may exist. A flaw is traced to the tiles around the first cell where it shows.

This module builds the boards and explains the findings. The checking itself is done by `verification`, which shares no
code with the layouts.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import VerificationError
from pipeline.model.board import COVERED, FLAG, Board, Cell
from pipeline.model.game import neighbour_counts
from pipeline.model.logic import FALSE, TRUE
from pipeline.reduction.layouts import layout_named
from pipeline.reduction.plan import FloorPlan, Stamps, draw_board, literal_values, stamps_of
from pipeline.reduction.reducer import Reduction, check_forward
from pipeline.reduction.tile import Tile
from pipeline.verification.placements import verify
from pipeline.verification.reductions import DrawnSolutions, ExtraSolutionSearch, find_unforced_flag, remove_flags

_MARGIN = 4  # cells around an isolated tile: a joint, a stub, its flags and their clues
_TO_STUB = 2  # cells from a port to the stub that faces it
_STUB_FACING = {side: Tile("stub", "p", sides=opposite) for side, opposite in zip("NSWE", "SNEW", strict=True)}
_REACH = 2  # two cells at most this far apart can touch the same clue
_NO_TILE = -1


class Flaw(NamedTuple):
    """`placement` is the unwanted solution or the missing one. On a large board, `place` says where to look."""

    message: str
    board: Board
    placement: Bools
    place: Cell | None = None


class IsolatedTile(NamedTuple):
    """A tile on a board of its own."""

    board: Board
    cells: Ints  # the tile's covered cells, followed by its stubs
    solutions: Ints  # a row for each drawn solution, which says which of `cells` hold mines
    states: list[int]  # the inputs of each solution, as 2q + p

    def placement(self, solution: Ints) -> Bools:
        mines = self.board.cells == FLAG
        mines[tuple(self.cells.T)] = solution
        return mines


def isolate_tile(tile: Tile) -> IsolatedTile:
    """Put a tile on its own board. Each port faces a stub: one covered cell among flags, in place of the next tile."""
    if tile.shared:
        tile = replace(tile, sides=tile.sides + tile.shared)
    ports = [tile.cell_index[port.cell(0)] for port in tile.ports]
    stubs = [np.add(port.cell(_TO_STUB), _MARGIN) for port in tile.ports]
    stamps = [Stamps(tile, "", _MARGIN, _MARGIN, FALSE)]
    for port, index, (row, col) in zip(tile.ports, ports, stubs, strict=True):
        stamps.append(Stamps(_STUB_FACING[port.side], "", row, col, FALSE if tile.mines[0, index] else TRUE))
    plan = FloorPlan(rows=tile.height + 2 * _MARGIN, cols=tile.width + 2 * _MARGIN, stamps=stamps, inputs=[])
    cells = draw_board(plan)[0].cells

    used = np.argwhere(cells != 0)
    (top, left), (bottom, right) = used.min(axis=0), used.max(axis=0)
    # A solution that several states have is listed once, under the lowest of them.
    highest_first = reversed(list(enumerate(tile.drawn_solutions)))
    state_of = {tuple(row): state for state, rows in highest_first for row in rows.tolist()}
    solutions = np.array(sorted(state_of, key=state_of.__getitem__), np.int8)
    return IsolatedTile(
        board=Board(cells[top : bottom + 1, left : right + 1]),
        cells=np.vstack([tile.covered + _MARGIN, *stubs]) - (top, left),
        solutions=np.hstack([solutions, 1 - solutions[:, ports]]),
        states=sorted(state_of.values()),
    )


def find_tile_flaw(tile: Tile) -> Flaw | None:
    """Return a flaw unless the tile alone has exactly its drawn solutions."""
    isolated = isolate_tile(tile)
    for state, solution in zip(isolated.states, isolated.solutions, strict=True):
        placement = isolated.placement(solution)
        try:
            verify(isolated.board, placement)
        except VerificationError as error:
            message = f"the drawn solution for p = {state & 1}, q = {state >> 1} does not fit the board: {error}"
            return Flaw(message, isolated.board, placement)
    extra = ExtraSolutionSearch(isolated.board).undrawn([DrawnSolutions(isolated.cells, isolated.solutions)], [])
    return None if extra is None else Flaw("it has a solution that is not drawn", isolated.board, extra)


class _Copy(NamedTuple):
    """One copy of a tile on a board."""

    tile: Tile
    row: int
    col: int
    p: int
    q: int

    @property
    def cells(self) -> Ints:
        return self.tile.covered + (self.row, self.col)  # noqa: RUF005

    def solutions(self, values: Sequence[int]) -> DrawnSolutions:
        """Return its drawn solutions when the literals have these values."""
        return DrawnSolutions(self.cells, self.tile.drawn_solutions[values[self.p] + 2 * values[self.q]])

    def __str__(self) -> str:
        return f"{self.tile.name} at [{self.row}, {self.col}]"


class Meeting(NamedTuple):
    """Two tiles that can touch the same clue, and the offset of the second from the first."""

    first: Tile
    second: Tile
    down: int
    right: int


class BoardChecker:
    """Checks the tiles of one board. Its asserted flags become covered cells, so that every assignment fits it."""

    def __init__(self, reduction: Reduction) -> None:
        self._reduction, plan = reduction, reduction._plan
        self._board = remove_flags(reduction.board, plan.asserted)
        self._copies = [
            _Copy(group.tile, *numbers)
            for group in stamps_of(plan)
            for numbers in zip(*(one.tolist() for one in (group.rows, group.cols, group.p, group.q)), strict=True)
        ]
        self._ambiguous = [number for number, copy in enumerate(self._copies) if copy.tile.is_ambiguous]
        self._owners = np.full(self._board.cells.shape, _NO_TILE)  # for each covered cell, the number of its copy
        for number, copy in enumerate(self._copies):
            self._owners[tuple(copy.cells.T)] = number

    @property
    def tiles(self) -> list[Tile]:
        return list(dict.fromkeys(copy.tile for copy in self._copies))

    def meetings(self) -> set[Meeting]:
        """Return the distinct ways in which two tiles meet on the board."""
        rows, cols = np.nonzero(self._owners != _NO_TILE)
        padded, pairs = np.pad(self._owners, _REACH, constant_values=_NO_TILE), set()
        owners = self._owners[rows, cols].tolist()
        for down, right in product(range(2 * _REACH + 1), repeat=2):
            pairs |= set(zip(owners, padded[rows + down, cols + right].tolist(), strict=True))
        copies = ((self._copies[a], self._copies[b]) for a, b in pairs if b not in (a, _NO_TILE))
        return {
            Meeting(a.tile, b.tile, b.row - a.row, b.col - a.col) for a, b in copies if (a.row, a.col) <= (b.row, b.col)
        }

    def flaw(self) -> Flaw | None:
        return next(self._find_flaws(), None)

    def _find_flaws(self) -> Iterator[Flaw]:
        names = self._reduction.circuit.inputs
        assignments = [dict(zip(names, bits, strict=True)) for bits in product((False, True), repeat=len(names))]
        yield from self._find_overwritten_cell(self._reduction.placement(assignments[0]))
        search = ExtraSolutionSearch(self._board)
        for inputs in assignments:
            placement = self._reduction.placement(inputs)
            yield from self._find_missing_solution(inputs, placement)
            yield from self._find_extra_solution(inputs, placement, search)
        if layout_named(self._reduction.layout).implied_flags:
            yield from self._find_unimplied_flag()

    def _find_overwritten_cell(self, placement: Bools) -> Iterator[Flaw]:
        if (overwritten := (self._owners != _NO_TILE) & (self._board.cells != COVERED)).any():
            place = _first_cell(overwritten)
            message = f"a flag lies on the covered cell {list(place)}{self._name_tiles_near(place)}"
            yield Flaw(message, self._board, placement, place)

    def _find_missing_solution(self, inputs: Mapping[str, bool], placement: Bools) -> Iterator[Flaw]:
        cells = self._board.cells
        try:
            check_forward(self._reduction, inputs)
        except VerificationError as error:
            broken = (cells >= 0) & (cells != neighbour_counts(placement))
            place = _first_cell(broken) if broken.any() else None
            tiles = self._name_tiles_near(place) if place else ""
            yield Flaw(
                f"the drawn solution{_name_inputs(inputs)} does not fit the board: {error}{tiles}",
                self._board,
                placement,
                place,
            )

    def _find_extra_solution(
        self, inputs: Mapping[str, bool], placement: Bools, search: ExtraSolutionSearch
    ) -> Iterator[Flaw]:
        """A tile with one solution must match `placement`, and an ambiguous tile must match one of its drawings."""
        plan = self._reduction._plan
        values = literal_values(plan, list(inputs.values())).tolist()
        decided = (self._owners != _NO_TILE) & ~np.isin(self._owners, self._ambiguous)
        groups = [DrawnSolutions(np.argwhere(decided), placement[decided][None])]
        groups += (self._copies[number].solutions(values) for number in self._ambiguous)
        probes = zip(plan.inputs, inputs.values(), strict=True)
        given = [((row, col), value == when) for (row, col, when), value in probes]
        given += ((place, True) for place in plan.asserted)
        if (extra := search.undrawn(groups, given)) is not None:
            place = self._locate_cause(extra, placement, values)
            message = f"there is a solution{_name_inputs(inputs)} that is not drawn: see cell {list(place)}"
            yield Flaw(message + self._name_tiles_near(place), self._board, extra, place)

    def _find_unimplied_flag(self) -> Iterator[Flaw]:
        if (extra := find_unforced_flag(self._board, self._reduction._plan.asserted)) is not None:
            place = _first_cell((self._board.cells == FLAG) & ~extra)
            message = f"the layout declares implied_flags, but the clues do not imply the flag at {list(place)}"
            yield Flaw(message, remove_flags(self._board, [place]), extra, place)

    def _locate_cause(self, extra: Bools, placement: Bools, values: Sequence[int]) -> Cell:
        """Return the cell where an unwanted solution starts to go wrong.

        Most tiles that differ from `placement` only pass a wrong signal on. The cause is a tile that matches none of
        its drawings, or else a place where a wrong tile meets a right one.
        """
        wrong = [number for number, copy in enumerate(self._copies) if not copy.solutions(values).admits(extra)]
        for copy in (self._copies[number] for number in wrong):
            if not DrawnSolutions(copy.cells, np.vstack(copy.tile.drawn_solutions)).admits(extra):
                return next((row, col) for row, col in copy.cells.tolist() if extra[row, col] != placement[row, col])
        is_wrong = np.isin(self._owners, wrong)
        is_right = (self._owners != _NO_TILE) & ~is_wrong
        meets = is_wrong & (neighbour_counts(neighbour_counts(is_right) > 0) > 0)
        return _first_cell(meets if meets.any() else is_wrong)

    def _name_tiles_near(self, place: Cell) -> str:
        row, col = place
        around = self._owners[max(0, row - _REACH) : row + _REACH + 1, max(0, col - _REACH) : col + _REACH + 1]
        names = [str(self._copies[number]) for number in np.unique(around[around != _NO_TILE])]
        return f", near {' and '.join(names)}" if names else ""


def _first_cell(mask: Bools) -> Cell:
    row, col = np.argwhere(mask)[0].tolist()
    return row, col


def _name_inputs(inputs: Mapping[str, bool]) -> str:
    return f" for {', '.join(f'{name} = {value:d}' for name, value in inputs.items())}" if inputs else ""
