"""Linear constraints over 0/1 variables, and their extraction from a board.

`extract_clues` reads a board's equations into the compact form `Clues`, which presolve works on. `Constraints` is the
general form, and is all that a backend ever sees.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints, bands, begins_run, low_bits, ranges
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.logic import FALSE, TRUE, column_of, sign_of
from pipeline.model.tiling import HyperbolicBoard

LinearRow = tuple[Sequence[int], Sequence[int], int, int]  # variables, weights, low, high


@dataclass(frozen=True, eq=False)
class Constraints:
    """Linear constraints of the form `low <= sum of weight * variable <= high`, over variables that are 0 or 1.

    Constraint i has the terms `starts[i]:starts[i + 1]` of `variables` and `weights`, as in a CSR matrix. Variables are
    numbered from 0, and none occurs twice in one constraint. Both bounds are always finite integers.
    """

    num_variables: int
    starts: Ints
    variables: Ints
    weights: Ints
    low: Ints
    high: Ints

    def __len__(self) -> int:
        return len(self.low)

    def rows(self) -> Iterator[LinearRow]:
        """Yield each row as `(variables, weights, low, high)`, in plain Python integers."""
        variables, weights = self.variables.tolist(), self.weights.tolist()
        spans = pairwise(self.starts.tolist())
        for (start, stop), low, high in zip(spans, self.low.tolist(), self.high.tolist(), strict=True):
            yield variables[start:stop], weights[start:stop], low, high


def from_rows(num_variables: int, rows: Iterable[LinearRow]) -> Constraints:
    columns: tuple[list[int], ...] = [0], [], [], [], []
    starts, variables, weights, lows, highs = columns
    for row_variables, row_weights, low, high in rows:
        variables.extend(row_variables)
        weights.extend(row_weights)
        lows.append(low)
        highs.append(high)
        starts.append(len(variables))
    return Constraints(num_variables, *(np.array(column, np.int64) for column in columns))


def from_clauses(num_variables: int, clauses: Iterable[Iterable[int]]) -> Constraints:
    """Make a row for each clause that is not trivially true. Variable v of the clauses becomes column v - 1.

    >>> list(from_clauses(2, [[2, 5]]).rows())  # x1 OR NOT x2
    [([0, 1], [1, -1], 0, 1)]
    """

    def rows() -> Iterator[LinearRow]:
        for clause in clauses:
            literals = dict.fromkeys(clause)
            literals.pop(FALSE, None)
            columns = list(map(column_of, literals))
            has_opposites = len(set(columns)) < len(columns)
            if has_opposites or TRUE in literals:
                continue
            # NOT x is 1 - x, and each such 1 moves into the bounds.
            weights = list(map(sign_of, literals))
            negations = weights.count(-1)
            yield columns, weights, 1 - negations, len(columns) - negations

    return from_rows(num_variables, rows())


def join_constraints(first: Constraints, second: Constraints) -> Constraints:
    """Return the rows of both systems, over the same variables."""
    return Constraints(
        max(first.num_variables, second.num_variables),
        np.concatenate([first.starts, second.starts[1:] + first.starts[-1]]),
        np.concatenate([first.variables, second.variables]),
        np.concatenate([first.weights, second.weights]),
        np.concatenate([first.low, second.low]),
        np.concatenate([first.high, second.high]),
    )


def restrict_constraints(system: Constraints, rows: Ints, variables: Ints) -> Constraints:
    """Return the chosen rows over the chosen variables, renumbered. `variables` is sorted and covers those rows."""
    lengths = system.starts[rows + 1] - system.starts[rows]
    terms = ranges(system.starts[rows], lengths)
    return Constraints(
        len(variables),
        np.concatenate([[0], np.cumsum(lengths)]),
        np.searchsorted(variables, system.variables[terms]),
        system.weights[terms],
        system.low[rows],
        system.high[rows],
    )


def shuffle_constraints(system: Constraints, seed: int) -> tuple[Constraints, Ints]:
    """Put the rows and variables in a seeded random order. Return the new system and each variable's new number."""
    random = np.random.default_rng(seed)
    new_numbers = random.permutation(system.num_variables)
    reordered = restrict_constraints(system, random.permutation(len(system)), np.arange(system.num_variables))
    return replace(reordered, variables=new_numbers[reordered.variables]), new_numbers


def row_sums(system: Constraints, terms: Ints) -> Ints:
    """Add up `terms`, which has a value for each term of the system, row by row."""
    running = np.zeros(len(terms) + 1, np.int64)
    np.cumsum(terms, out=running[1:])
    return running[system.starts[1:]] - running[system.starts[:-1]]


def is_satisfied(system: Constraints, values: Bools) -> bool:
    """Return whether the values meet every row."""
    sums = row_sums(system, system.weights * values[system.variables])
    return bool(((system.low <= sums) & (sums <= system.high)).all())


def row_of_terms(system: Constraints) -> Ints:
    """Return the row number of each term."""
    return np.repeat(np.arange(len(system)), np.diff(system.starts))


# The equations of a board


@dataclass(frozen=True, eq=False)
class Clues:
    """A board's distinct equations, each of the form "these variables hold so many mines".

    Variable v is the covered cell with the flat index `cells[v]`. Column i of `members` lists the variables of equation
    i, padded with -1, and `needs[i]` is their number of mines. `total` is the number of mines under all covered cells
    together, if the board has a total.
    """

    cells: Ints
    members: Ints
    needs: Ints
    total: int | None

    @property
    def num_variables(self) -> int:
        return len(self.cells)

    def constraints(self, *, with_total: bool = True) -> Constraints:
        present = (self.members >= 0).T
        starts = np.zeros(len(self.needs) + 1, np.int64)
        np.cumsum(present.sum(axis=1), out=starts[1:])
        variables = self.members.T[present]
        needs = self.needs.astype(np.int64)
        count = self.num_variables
        system = Constraints(count, starts, variables, np.ones(len(variables), np.int64), needs, needs)
        if self.total is None or not with_total:
            return system
        return join_constraints(system, from_rows(count, [(range(count), [1] * count, self.total, self.total)]))


def placement_of(board: Board, clues: Clues, values: Bools) -> Bools:
    """Return the placement that has a mine under each flag, and under each covered cell whose variable is true."""
    placement = board.cells == FLAG
    placement.reshape(-1)[clues.cells] = values
    return placement


def extract_clues(board: Board) -> Clues:
    """Return a board's equations. One with no variables and a need of 1 stands for any clue that cannot be met."""
    cells = np.flatnonzero(board.cells == COVERED)
    members, needs = (
        _extract_from_tiling(board, cells)
        if isinstance(board, HyperbolicBoard)
        else _extract_from_grid(board.cells, cells)
    )
    # Every total past the number of cells is equally impossible; the cap keeps it a machine integer.
    total = None if board.mines is None else min(board.mines - board.num_flags, len(cells) + 1)
    return Clues(cells, members, needs, total)


def _extract_from_tiling(board: HyperbolicBoard, covered_cells: Ints) -> tuple[Ints, Ints]:
    tiles = np.append(board.cells[0], 0)  # the padding of `neighbours` reads as a clue
    numbers = np.full(len(tiles), -1, np.int32)
    numbers[covered_cells] = np.arange(len(covered_cells))
    is_clue = board.cells[0] >= 0
    around = board.neighbours[is_clue]
    needs = board.cells[0, is_clue] - (tiles[around] == FLAG).sum(axis=1)
    equations = np.unique(np.column_stack([-np.sort(-numbers[around]), needs]), axis=0)
    equations = equations[(equations[:, 0] >= 0) | (equations[:, -1] != 0)]
    members = equations[:, :-1].T
    return members[(members >= 0).any(axis=1)].astype(np.int32, order="C"), equations[:, -1].astype(np.int8)


# Extraction from a grid
#
# A grid is read in bands of rows. Each band is copied into a *frame*: a flat array with a margin on all sides, in which
# each neighbour is a fixed number of places away. Two clues give the same equation if they agree in their first covered
# neighbour, the shape of their covered neighbours and their need. So these three are packed into one key, and one sort
# finds the duplicates.

_NEIGHBOURS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1), (2, 2))
_NEEDS = 10  # a clue needs 0 to 8 more mines; 9 stands for a need that cannot be met
_OUTSIDE = min(COVERED, FLAG) - 1  # what a frame holds beyond the board
_MARGIN_ROWS = 2  # above and below a band: one of clues, and one of their neighbours

# An equation is sorted as a key with the fields | first cell | shape | need |. A shape has a bit for each neighbour.
_NEED_BITS = 4
_SHAPE_BITS = len(_NEIGHBOURS)
_CELL_SHIFT = _SHAPE_BITS + _NEED_BITS
_MAX_INT32_CELLS = 1 << (31 - _CELL_SHIFT)  # below this many cells, a key fits 32 bits


class _Band(NamedTuple):
    """The equations whose first variable lies in rows `top` to `bottom`, as sorted `keys` within that band's frame."""

    top: int
    bottom: int
    keys: Ints
    width: int  # the largest number of variables in one equation
    has_impossible_clue: bool  # some clue with no covered neighbour is not met


class _ShapeTables(NamedTuple):
    """Tables with an entry for each set of neighbours. Places count from the clue's upper left neighbour."""

    key_parts: Ints  # the set's first place and its shape, as fields of a key; negative for the empty set
    offsets: Ints  # `offsets[i]` leads from the set's first place to its i-th, or past the frame if there is none


def _extract_from_grid(grid: Ints, covered_cells: Ints) -> tuple[Ints, Ints]:
    """Return `members` and `needs`. All keys are found first, so that `members` is allocated only once."""
    found = [_scan_band(grid, top, bottom) for top, bottom in bands(*grid.shape)]
    count, has_impossible_clue = sum(len(band.keys) for band in found), any(band.has_impossible_clue for band in found)
    members = np.empty((max(band.width for band in found), count + has_impossible_clue), np.int32)
    needs = np.empty(count + has_impossible_clue, np.int8)
    done = 0
    for band in found:
        span = slice(done, done + len(band.keys))
        _write_members(band, grid.shape[1], covered_cells, members[:, span])
        needs[span] = band.keys & low_bits(_NEED_BITS)
        done = span.stop
    if has_impossible_clue:
        members[:, -1], needs[-1] = -1, 1
    return members, needs


def _scan_band(grid: Ints, top: int, bottom: int) -> _Band:
    frame, pitch = _copy_to_frame(grid, top, bottom), grid.shape[1] + 2
    centre = frame[pitch + 1 : -pitch - 1]
    needs = (centre - _flags_around(frame, pitch)).view(np.uint8)  # a negative need wraps round to a large one
    around = _covered_around(frame, pitch)
    (places,) = (((around | needs) != 0) & (centre >= 0)).nonzero()

    keys = places.astype(np.int32 if len(frame) < _MAX_INT32_CELLS else np.int64)
    keys <<= _CELL_SHIFT
    keys += _shape_tables(pitch, keys.dtype).key_parts.take(around.take(places, mode="wrap"), mode="wrap")
    keys += np.minimum(needs.take(places, mode="wrap"), _NEEDS - 1)
    keys.sort()
    edges = [0, _MARGIN_ROWS * pitch << _CELL_SHIFT, (len(frame) - _MARGIN_ROWS * pitch) << _CELL_SHIFT]
    impossible, start, stop = keys.searchsorted(np.array(edges, keys.dtype)).tolist()
    keys = keys[start:stop].compress(begins_run(keys[start:stop]))
    width = np.bitwise_count((keys >> _NEED_BITS).astype(np.uint8)).max(initial=0)
    return _Band(top, bottom, keys, int(width), impossible > 0)


def _copy_to_frame(grid: Ints, top: int, bottom: int) -> Ints:
    rows, cols = grid.shape
    start, stop = top - _MARGIN_ROWS, bottom + _MARGIN_ROWS
    frame = np.full((stop - start, cols + 2), _OUTSIDE, np.int8)
    first, last = max(start, 0), min(stop, rows)
    frame[first - start : last - start, 1:-1] = grid[first:last]
    return frame.reshape(-1)


def _flags_around(frame: Ints, pitch: int) -> Ints:
    """Count the flags in each 3 x 3 box. The result is indexed by the place of the box's upper left cell."""
    flags = (frame == FLAG).view(np.int8)
    in_row = flags[:-2] + flags[1:-1]
    in_row += flags[2:]
    in_box = in_row[: -2 * pitch] + in_row[pitch:-pitch]
    in_box += in_row[2 * pitch :]
    return in_box


def _covered_around(frame: Ints, pitch: int) -> Ints:
    """Return for each 3 x 3 box a byte with a bit for each of the `_NEIGHBOURS` that is covered.

    It adds and multiplies, because NumPy does that faster on bytes than it shifts them.
    """
    covered = (frame == COVERED).view(np.uint8)
    left, middle, right = covered[:-2], covered[1:-1], covered[2:]
    two = right + right
    three = two + middle
    three += three
    three += left
    two += left
    around = three[2 * pitch :] * (1 << 2)  # the row below, with room for the two cells beside the clue
    around += two[pitch:-pitch]
    around *= 1 << 3  # and for the three above it
    around += three[: -2 * pitch]
    return around


def _write_members(band: _Band, cols: int, covered_cells: Ints, members: Ints) -> None:
    """Decode the band's keys into variable numbers, and write those into `members`."""
    pitch, frame_top = cols + 2, band.top - _MARGIN_ROWS
    start, stop = covered_cells.searchsorted([band.top * cols, (band.bottom + _MARGIN_ROWS) * cols]).tolist()
    cells = covered_cells[start:stop]
    places = cells // cols
    places *= pitch - cols
    places += cells
    places += 1 - frame_top * pitch
    variables = np.empty((band.bottom + _MARGIN_ROWS - frame_top) * pitch, np.int32)  # read only where it is set
    variables[places] = np.arange(start, stop, dtype=np.int32)
    variables[-1] = -1

    keys = band.keys.astype(np.intp)
    shapes, firsts = keys >> _NEED_BITS & low_bits(_SHAPE_BITS), keys >> _CELL_SHIFT
    for offsets, row in zip(_shape_tables(pitch, band.keys.dtype).offsets, members, strict=False):
        places = offsets.take(shapes, mode="wrap")
        places += firsts
        variables.take(places, mode="clip", out=row)


@cache
def _shape_tables(pitch: int, key_type: np.dtype[np.integer]) -> _ShapeTables:
    """Build the tables. The shape of a set of neighbours is the first set that it can be translated onto."""
    present = (np.arange(1 << _SHAPE_BITS)[:, None] >> np.arange(_SHAPE_BITS) & 1).astype(bool)
    beyond = 1 << 40
    places = np.sort(np.where(present, [down * pitch + right for down, right in _NEIGHBOURS], beyond))
    firsts = np.where(present.any(axis=1), places[:, 0], 0)
    offsets = np.where(places == beyond, beyond, places - firsts[:, None])
    seen: dict[bytes, int] = {}
    shapes = np.array([seen.setdefault(row.tobytes(), mask) for mask, row in enumerate(offsets)])
    key_parts = (firsts << _CELL_SHIFT | shapes << _NEED_BITS).astype(key_type)
    key_parts[0] = np.iinfo(key_type).min
    return _ShapeTables(key_parts, np.ascontiguousarray(offsets.T))
