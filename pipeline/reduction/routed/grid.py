"""The grid of sites that wires run on, and what lies on it.

Two neighbouring sites share one port, an edge of the grid, which can carry one net. A site has a tile for any way in
which wires can pair or join its four edges, so the edges are all that nets compete for. A gate takes three or four, and
so leaves no way through its site. Gates stand on the white sites of a chequerboard; `tiles` says why.

Sites are numbered row by row, within a frame of closed ones. Edge 2s leads east from site s, and edge 2s + 1 south.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.reduction.routed.compass import WEST
from pipeline.reduction.routed.compiled import inner
from pipeline.reduction.routed.hypergraph import Hypergraph

FREE, CLOSED = -1, -2  # in place of a gate
BASE_PRICE = 16  # of an edge that has never been fought over
PRESSURE_UNIT = 16
_POOL_PER_SITE = 32


class Grid(NamedTuple):
    """`width` includes the frame. `users` counts the nets on each edge, and `history` grows while there are several."""

    width: int
    gate_at: Ints
    site_of: Ints
    users: Ints
    history: Ints


class Wires(NamedTuple):
    """Net n has the edges `pool[start[n] : start[n] + length[n]]`, in a stretch of `room[n]`.

    They are a tree whose leaves are its gates, or none if no way was found. A net with one gate is a stub instead: it
    has all four edges of the site in which it ends, the gate's first. `end` holds where the unused pool begins.
    """

    pool: Ints
    start: Ints
    length: Ints
    room: Ints
    end: Ints


class Routing(NamedTuple):
    """The nodes of `graph` are the gates."""

    graph: Hypergraph
    grid: Grid
    wires: Wires

    @property
    def shape(self) -> tuple[int, int]:
        """Without the frame."""
        return len(self.grid.gate_at) // self.grid.width - 2, self.grid.width - 2

    @property
    def ports(self) -> list[Ints]:
        """By net, the edges that its signal passes. Of a stub's four, that is only the first."""
        pins = np.diff(self.graph.first_pin).tolist()
        return [edges[:1] if count == 1 else edges for edges, count in zip(self.edges, pins, strict=True)]

    @property
    def is_used(self) -> Bools:
        """For each site, in rows and with the frame, whether it has a port."""
        sites, is_south = np.divmod(np.concatenate(self.ports), 2)
        is_used = np.zeros(len(self.grid.gate_at), bool)
        is_used[sites] = is_used[sites + np.where(is_south, self.grid.width, 1)] = True
        return is_used.reshape(-1, self.grid.width)

    @property
    def used_shape(self) -> tuple[int, int]:
        """Of the box around the sites that are used."""
        rows, cols = np.nonzero(self.is_used)
        return int(np.ptp(rows)) + 1, int(np.ptp(cols)) + 1

    @property
    def edges(self) -> list[Ints]:
        """By net."""
        spans = zip(self.wires.start.tolist(), self.wires.length.tolist(), strict=True)
        return [self.wires.pool[start : start + length] for start, length in spans]


def routing_of(
    graph: Hypergraph, shape: tuple[int, int], site_of: Ints, edges: Sequence[Ints], history: Ints
) -> Routing:
    rows, cols = shape
    gate_at = np.pad(np.full((rows, cols), FREE, np.int64), 1, constant_values=CLOSED).ravel()
    gate_at[site_of] = np.arange(len(site_of))
    used, length = np.concatenate(edges).astype(np.int64), np.array(list(map(len, edges)), np.int64)
    grid = Grid(cols + 2, gate_at, site_of, np.bincount(used, minlength=2 * len(gate_at)), history)
    pool = np.zeros(len(used) + _POOL_PER_SITE * len(gate_at), np.int64)  # which takes memory only as it is used
    pool[: len(used)] = used
    return Routing(graph, grid, Wires(pool, np.cumsum(length) - length, length, length.copy(), np.array([len(used)])))


@inner
def beside(site: int, side: int, width: int) -> int:
    step = width if side & 1 else 1
    return site + step if side < WEST else site - step


@inner
def edge_at(site: int, side: int, width: int) -> int:
    return 2 * (site if side < WEST else beside(site, side, width)) + (side & 1)


@inner
def opposite(side: int) -> int:
    return side ^ 2


@inner
def distance(one: int, other: int, width: int) -> int:
    return abs(one // width - other // width) + abs(one % width - other % width)


@inner
def price(grid: Grid, edge: int, pressure: int) -> int:
    """For one more net."""
    return (BASE_PRICE + grid.history[edge]) * (PRESSURE_UNIT + pressure * grid.users[edge]) // PRESSURE_UNIT
