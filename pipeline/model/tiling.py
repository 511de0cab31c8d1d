"""Regular tilings of the hyperbolic plane, and boards on them. The tilings are built without any geometry."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Ints
from pipeline.core.errors import InputError
from pipeline.model.board import Board

MAX_NEIGHBOURS = 20
MAX_TILES = 10**6
RULE = (
    "a {p,q} tiling needs p >= 4 and (p - 2)(q - 2) > 4, and a tile's p(q - 2) neighbours must number at most"
    f" {MAX_NEIGHBOURS}"
)


def is_supported(p: int, q: int) -> bool:
    return p >= 4 and (p - 2) * (q - 2) > 4 and p * (q - 2) <= MAX_NEIGHBOURS


def _spiral(p: int, q: int) -> Iterator[list[int]]:
    """Yield the tiles ring by ring, each as a list of its corners in anticlockwise order.

    A corner on the rim at which k tiles already meet sends q - k - 1 new edges outwards. The next ring has one tile
    between each two such spokes. Every tile starts with an edge of an earlier one.
    """
    yield list(range(p))
    rim, degrees = list(range(p)), [1] * p  # for each corner, the number of tiles in finished rings that meet there
    while True:
        spokes = [place for place, corner in enumerate(rim) for _ in range(q - degrees[corner] - 1)]
        spokes = [spokes[-1] - len(rim), *spokes]  # so the first tile lies along the rim
        tips = list(range(len(degrees), len(degrees) + len(spokes) - 1))
        degrees += [2] * len(tips)
        new_rim = []
        for number, tip in enumerate(tips):
            inner = [rim[place] for place in range(spokes[number + 1], spokes[number] - 1, -1)]
            outer = list(range(len(degrees), len(degrees) + p - len(inner) - 2))
            degrees += [1] * len(outer)
            new_rim += [*outer, tip]
            yield [*inner, tips[number - 1], *outer, tip]
        rim = new_rim


@lru_cache(maxsize=8)
def corners(p: int, q: int, tiles: int) -> Ints:
    """Return the corners of the first tiles of the spiral. A tile's first two are an edge of an earlier tile."""
    return np.array(list(islice(_spiral(p, q), tiles)))


@lru_cache(maxsize=8)
def neighbours(p: int, q: int, tiles: int) -> Ints:
    """Return for each tile the tiles that share an edge or a corner with it, padded with -1."""
    outlines = corners(p, q, tiles).tolist()
    meeting: dict[int, list[int]] = {}
    for tile, outline in enumerate(outlines):
        for corner in outline:
            meeting.setdefault(corner, []).append(tile)
    table = np.full((tiles, p * (q - 2)), -1, np.int32)
    for tile, outline in enumerate(outlines):
        around = sorted({other for corner in outline for other in meeting[corner]} - {tile})
        table[tile, : len(around)] = around
    return table


class HyperbolicBoard(Board):
    """A board on the {p,q} tiling, in which q regular p-gons meet at each corner.

    The tiles are numbered in a spiral from the centre, and tile t is cell [0, t]. Tiles are neighbours if they share an
    edge or a corner. p must be at least 4, and a tile may have at most 20 neighbours.

    >>> HyperbolicBoard(7, 3, [2] + [Board.COVERED] * 7).neighbours[0].tolist()
    [1, 2, 3, 4, 5, 6, 7]
    """

    def __init__(self, p: int, q: int, cells: ArrayLike, mines: int | None = None) -> None:
        if not is_supported(p, q):
            raise InputError(f"{{{p},{q}}} is not supported: {RULE}")
        self.p, self.q, self._highest_clue = p, q, p * (q - 2)
        super().__init__(np.atleast_2d(cells), mines)
        if self.rows > 1 or self.cols > MAX_TILES:
            raise InputError(f"a hyperbolic board must be given as one row of at most {MAX_TILES:,} tiles")

    @property
    def neighbours(self) -> Ints:
        """Row t lists the neighbours of tile t, padded with -1."""
        return neighbours(self.p, self.q, self.cols)

    def with_mines(self, mines: int | None) -> "HyperbolicBoard":
        return HyperbolicBoard(self.p, self.q, self.cells, mines)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HyperbolicBoard) and (self.p, self.q) == (other.p, other.q) and super().__eq__(other)
