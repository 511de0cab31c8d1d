"""Random positions on hyperbolic tilings, and square ones to compare them with."""

import math
from typing import Annotated

import numpy as np

from pipeline.core.plugins import Count, Range, Share, Size, requires
from pipeline.generators.grids import scattered
from pipeline.generators.instance import Instance
from pipeline.model import tiling
from pipeline.model.board import COVERED, Board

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
