"""Board generators: random Minesweeper positions on square grids and on hyperbolic tilings.

`density` is the share of cells that have a mine, and `revealed` is the share of safe cells that are shown. With
`total`, the board states its number of mines.
"""

import math
from typing import Annotated

import numpy as np

from pipeline.core.plugins import Count, Extent, Range, Share, Size, requires
from pipeline.generators import Instance, limit_cells
from pipeline.model import tiling
from pipeline.model.board import COVERED, MAX_CELLS, Board
from pipeline.model.game import Game


def _random_game(random: np.random.Generator, rows: int, cols: int, density: float) -> Game:
    mines = np.zeros(rows * cols, bool)
    mines[random.permutation(mines.size)[: round(density * mines.size)]] = True
    return Game(mines.reshape(rows, cols))


def _position_of(game: Game, total: bool) -> Instance[Board]:
    board = game.position()
    return Instance(board if total else board.with_mines(None), True)


@limit_cells
def scattered(
    seed: int,
    *,
    rows: Extent = 9,
    cols: Extent = 9,
    density: Share = 0.2,
    revealed: Share = 0.5,
    total: bool = True,
) -> Instance[Board]:
    """A random layout with a random share of its safe cells shown."""
    random = np.random.default_rng(seed)
    game = _random_game(random, rows, cols, density)
    safe = random.permutation(np.flatnonzero(~game.mines))
    game.shown.flat[safe[: round(revealed * len(safe))]] = True
    return _position_of(game, total)


@limit_cells
def played(
    seed: int,
    *,
    rows: Extent = 16,
    cols: Extent = 30,
    density: Share = 0.2,
    revealed: Share = 0.5,
    total: bool = True,
) -> Instance[Board]:
    """A position reached by a lucky player, who starts on a zero and then clicks safe cells beside open ones."""
    random = np.random.default_rng(seed)
    game = _random_game(random, rows, cols, density)
    safe = random.permutation(np.flatnonzero(~game.mines))
    restarts = safe[np.argsort(game.clues.flat[safe] != 0, kind="stable")].tolist()[::-1]
    frontier: list[tuple[int, int]] = []
    missing = round(revealed * len(safe))
    while missing > 0:
        if frontier:
            chosen = random.integers(len(frontier))
            frontier[chosen], frontier[-1] = frontier[-1], frontier[chosen]
        opened = game.open(*(frontier.pop() if frontier else divmod(restarts.pop(), cols)))
        missing -= len(opened)
        frontier += [c for cell in opened for c in game.around(*cell) if not game.mines[c] and not game.shown[c]]
    return _position_of(game, total)


@requires(
    lambda rows, cols, density, revealed: round(revealed * (rows * cols - round(density * rows * cols))) > 0,
    "the position has no clue to change",
)
@limit_cells
def perturbed(
    seed: int,
    *,
    rows: Extent = 9,
    cols: Extent = 9,
    density: Share = 0.2,
    revealed: Share = 0.5,
    total: bool = True,
) -> Instance[Board]:
    """A `scattered` position with one clue raised or lowered by one. It may or may not be consistent."""
    board = scattered(seed, rows=rows, cols=cols, density=density, revealed=revealed, total=total).subject
    random = np.random.default_rng([seed, 1])
    cell = random.choice(np.flatnonzero(board.cells >= 0))
    clue = board.cells.flat[cell]
    board.cells.flat[cell] = random.choice([value for value in (clue - 1, clue + 1) if 0 <= value <= 8])
    return Instance(board)


@limit_cells
def miscounted(
    seed: int,
    *,
    rows: Extent = 9,
    cols: Extent = 9,
    density: Share = 0.2,
    revealed: Share = 0.5,
    offset: Annotated[int, Range(1, MAX_CELLS)] = 2,
) -> Instance[Board]:
    """A `scattered` position whose total is wrong by up to `offset` mines. Only the total can make it inconsistent."""
    board = scattered(seed, rows=rows, cols=cols, density=density, revealed=revealed).subject
    assert board.mines is not None
    least, most = max(0, board.mines - offset), min(rows * cols, board.mines + offset)
    total = int(np.random.default_rng([seed, 1]).integers(least, most))
    return Instance(board.with_mines(total + (total >= board.mines)))  # skips the true total


# Hyperbolic tilings, and square grids of the same size to compare them with

Tiles = Annotated[int, Range(1, tiling.MAX_TILES), Size]


@requires(tiling.is_supported, tiling.RULE)
def hyperbolic(
    seed: int,
    *,
    p: Count = 7,
    q: Count = 3,
    tiles: Tiles = 85,
    density: Share = 0.2,
    revealed: Share = 0.5,
    total: bool = True,
) -> Instance[Board]:
    """Like `scattered`, on the first `tiles` tiles of the {p,q} tiling."""
    random = np.random.default_rng(seed)
    mines, safe = np.split(random.permutation(tiles), [round(density * tiles)])
    shown = safe[: round(revealed * len(safe))]
    cells = np.full(tiles, COVERED)
    cells[shown] = np.isin(tiling.neighbours(p, q, tiles)[shown], mines).sum(axis=1)
    return Instance(tiling.HyperbolicBoard(p, q, cells, len(mines) if total else None), True)


def square(
    seed: int, *, tiles: Tiles = 81, density: Share = 0.2, revealed: Share = 0.5, total: bool = True
) -> Instance[Board]:
    """`scattered` on the nearly square grid of about `tiles` cells."""
    rows = math.isqrt(tiles)
    return scattered(seed, rows=rows, cols=round(tiles / rows), density=density, revealed=revealed, total=total)
