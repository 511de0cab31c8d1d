"""The boards that `cliffs.py` sweeps: sizes, densities, shares revealed, totals, lattices and circuit families."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np

from pipeline import Board, LimitError, generate, reduce
from pipeline.model.constraints import extract_clues
from pipeline.model.game import neighbour_counts
from pipeline.solving.diagram import solutions_of
from pipeline.solving.presolve.engine import presolve

DENSITIES, REVEALED = (0.1, 0.2, 0.35, 0.5), (0.02, 0.1, 0.3, 0.5, 0.8)
SOME = (0.1, 0.3), (0.2, 0.1), (0.2, 0.3), (0.35, 0.35), (0.5, 0.5), (0.3, 0.7)  # of both, for the large sizes
_HUGE_CELLS = 10**6  # where such a board is wide, every backend takes all of its ten seconds
CIRCUITS = {
    "kcnf": ("variables", (10, 50, 100, 150, 200)),
    "tree": ("literals", (10, 100, 400)),
    "dag": ("gates", (20, 300)),
    "parity": ("bits", (8, 20, 30, 40)),
    "adder": ("bits", (4, 16, 64)),
    "multiplier": ("bits", (3, 5, 6)),
    "pigeonhole": ("holes", (4, 7, 9, 12)),
    "factoring": ("number", (143, 3127, 1_022_117, 1_000_003)),
}


class Case(NamedTuple):
    name: str
    board: Board


def lattice(side: int, density: float) -> Board:
    """Return a board with a clue on every second cell of every second row, which makes one wide component."""
    mines = np.random.default_rng(side).random((side, side)) < density
    mines[1::2, 1::2] = False
    cells = np.full((side, side), Board.COVERED)
    cells[1::2, 1::2] = neighbour_counts(mines)[1::2, 1::2]
    return Board(cells, int(mines.sum()))


def with_totals(name: str, board: Board, few: bool = False) -> Iterator[Case]:
    """Yield a board with its own total and with none, and then with totals from just too few to just too many.

    If those limits are unknown, the other totals are near the board's own.
    """
    own = board.mines
    totals = {"own": own, "no": None}
    if ends := _least_and_greatest(board):
        least, greatest = ends
        totals |= {"least - 1": least - 1, "least": least, "greatest": greatest}
        if not few:
            totals |= {"least + 2": least + 2, "low": (least + own) // 2, "high": (own + greatest) // 2}
            totals |= {"greatest + 1": greatest + 1}
    elif board.cells.size < _HUGE_CELLS:
        totals |= {"95% of own": own * 95 // 100, "105% of own": own * 105 // 100, "half of own": own // 2}
    for total, label in {total: label for label, total in reversed(totals.items())}.items():
        if total is None or total >= 0:
            yield Case(f"{name}, {label} total", board.with_mines(total))


def _least_and_greatest(board: Board) -> tuple[int, int] | None:
    reduced = presolve(extract_clues(board), lightly=True)
    with suppress(LimitError):
        if solutions := reduced and solutions_of(reduced.problem):
            low, high = (int(ends[solutions.diagram.root]) for ends in solutions.diagram.extremes)
            return board.mines + low - solutions.goal.most, board.mines + high - solutions.goal.least
    return None


def _grids(generator: str, rows: int, cols: int, shares: object, few: bool = False) -> Iterator[Case]:
    for density, revealed in shares:
        board = generate(generator, rows=rows, cols=cols, density=density, revealed=revealed)
        yield from with_totals(f"{generator} {rows} x {cols}, density {density}, {revealed} revealed", board, few)


def small() -> Iterator[Case]:
    for rows, cols in ((9, 9), (16, 30), (50, 50)):
        yield from _grids("scattered", rows, cols, product(DENSITIES, REVEALED), few=rows == 9)
        yield from _grids("played", rows, cols, SOME[1:4])
        yield from _grids("perturbed", rows, cols, SOME[1:4], few=True)


def medium() -> Iterator[Case]:
    yield from _grids("scattered", 100, 100, product(DENSITIES, REVEALED))
    yield from _grids("scattered", 300, 300, SOME)
    yield from _grids("played", 300, 300, SOME[1:4], few=True)
    yield from _grids("perturbed", 300, 300, SOME[1:4], few=True)


def large() -> Iterator[Case]:
    yield from _grids("scattered", 1000, 1000, ((0.2, 0.001), *SOME), few=True)
    yield from _grids("played", 1000, 1000, SOME[2:3], few=True)


def wide() -> Iterator[Case]:
    for side, density in product((21, 45, 101), (0.2, 0.4)):
        yield from with_totals(f"lattice {side} x {side}, density {density}", lattice(side, density), few=True)
    for tiles in (200, 5000):
        yield from with_totals(f"hyperbolic, {tiles} tiles", generate("hyperbolic", tiles=tiles), few=True)


def circuits() -> Iterator[Case]:
    for (family, (option, sizes)), layout in product(CIRCUITS.items(), ("compact", "paper")):
        for size in sizes if layout == "compact" else sizes[:2]:
            board = reduce(generate(family, **{option: size}), layout=layout).board
            yield Case(f"{family}, {option} {size}, {layout}", board)
            if size == sizes[0]:
                yield Case(f"{family}, {option} {size}, {layout}, total + 1", board.with_mines(board.mines + 1))
