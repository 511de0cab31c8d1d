"""Cuts a net where it is in trouble, and joins the pieces again by the cheapest ways. The rest of it stays.

The net is lifted off the grid onto a bench, as a set of links at each site. Loose ends are cut back, what is left falls
into pieces, and one search after another joins two of them.

Invariant: a gate is a leaf of its net. Between calls the bench is clear.
"""

from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.reduction.routed.compass import EAST, SOUTH
from pipeline.reduction.routed.compiled import inner, roll
from pipeline.reduction.routed.grid import (
    CLOSED,
    FREE,
    Grid,
    Routing,
    Wires,
    beside,
    distance,
    edge_at,
    opposite,
    price,
)
from pipeline.reduction.routed.maze import NOWHERE, START, Maze, begin, maze_of, reach, search

UNLIMITED = 1 << 34
FAILED = UNLIMITED + 1  # what a net costs that could not be joined
_UNSORTED = -1  # in place of a piece


class Bench(NamedTuple):
    """`links` has a bit for each side of a site, and `piece_of` is 0 off the net. `sites` has the `size` on it."""

    links: Ints
    piece_of: Ints
    is_pin: Ints
    sites: Ints
    size: Ints
    stack: Ints
    maze: Maze


def bench_of(sites: int) -> Bench:
    links, piece_of, is_pin, listed, stack = np.zeros((5, sites), np.int64)
    return Bench(links, piece_of, is_pin, listed, np.zeros(1, np.int64), stack, maze_of(sites))


@inner
def lift(grid: Grid, wires: Wires, net: int, pressure: int) -> int:
    """Takes the net off its edges, which it remembers. Returns what they would cost it now."""
    cost = 0
    for edge in wires.pool[wires.start[net] : wires.start[net] + wires.length[net]]:
        grid.users[edge] -= 1
        cost += price(grid, edge, pressure)
    return cost if wires.length[net] else FAILED


@inner
def lay(grid: Grid, wires: Wires, net: int, pressure: int) -> int:
    """Puts a lifted net back on its edges, and returns their cost."""
    cost = 0
    for edge in wires.pool[wires.start[net] : wires.start[net] + wires.length[net]]:
        cost += price(grid, edge, pressure)
        grid.users[edge] += 1
    return cost if wires.length[net] else FAILED


@inner
def make_room(wires: Wires, net: int, length: int) -> int:
    """Forgets the net's edges, and returns where in the pool to write so many new ones."""
    if length > wires.room[net]:
        wires.start[net], wires.room[net] = wires.end[0], length + length // 2
        wires.end[0] += wires.room[net]
    wires.length[net] = length
    return wires.start[net]


@inner
def mend(
    routing: Routing, bench: Bench, net: int, moved: int, cut_back: int, pressure: int, budget: int, dice: Ints
) -> None:
    """Gives a lifted net new edges, or none if a search would cost more than `budget`.

    It is cut at the site to which a gate has `moved`. If that is `NOWHERE`, it is cut where another net is. It is
    always cut where it passes through another net's gate.
    """
    graph, grid, wires = routing
    gates = graph.pins[graph.first_pin[net] : graph.first_pin[net + 1]]
    if len(gates) == 1:
        _place_stub(grid, wires, net, grid.site_of[gates[0]], pressure)
        return
    for gate in gates:
        _list(bench, grid.site_of[gate])
        bench.is_pin[grid.site_of[gate]] = True
    for edge in wires.pool[wires.start[net] : wires.start[net] + wires.length[net]]:
        if not _is_cut(bench, grid, edge, moved):
            _link(bench, edge >> 1, edge & 1, grid.width)
    _cut_loose_ends(bench, grid, cut_back)

    is_whole = True
    for _ in range(_sort_into_pieces(bench, grid, gates) - 1):
        is_whole = is_whole and _join(bench, grid, grid.site_of[gates[roll(dice, len(gates))]], pressure, budget)
    _cut_loose_ends(bench, grid, UNLIMITED)
    _clear(bench, wires, net, is_whole)


@inner
def _is_cut(bench: Bench, grid: Grid, edge: int, moved: int) -> bool:
    for site in (edge >> 1, beside(edge >> 1, edge & 1, grid.width)):
        if site == moved or (grid.gate_at[site] != FREE and not bench.is_pin[site]):
            return True
    return moved == NOWHERE and grid.users[edge] > 0


@inner
def _place_stub(grid: Grid, wires: Wires, net: int, site: int, pressure: int) -> None:
    least, best = FAILED, EAST
    for side in range(4):
        end, cost = beside(site, side, grid.width), 0
        if grid.gate_at[end] != CLOSED:
            for around in range(4):
                cost += price(grid, edge_at(end, around, grid.width), pressure)
            if cost < least:
                least, best = cost, side
    start, end = make_room(wires, net, 4), beside(site, best, grid.width)
    for turn in range(4):
        wires.pool[start + turn] = edge_at(end, (opposite(best) + turn) % 4, grid.width)


@inner
def _list(bench: Bench, site: int) -> None:
    if not bench.piece_of[site]:
        bench.piece_of[site] = _UNSORTED
        bench.sites[bench.size[0]] = site
        bench.size[0] += 1


@inner
def _link(bench: Bench, site: int, side: int, width: int) -> None:
    other = beside(site, side, width)
    _list(bench, site)
    _list(bench, other)
    bench.links[site] |= 1 << side
    bench.links[other] |= 1 << opposite(side)


@inner
def _cut_loose_ends(bench: Bench, grid: Grid, most: int) -> None:
    """By up to `most` edges each."""
    links, ends = bench.links, 0
    for site in bench.sites[: bench.size[0]]:
        if _is_loose(bench, site):
            bench.stack[ends] = site
            ends += 1
    for site in bench.stack[:ends]:
        cut = 0
        while cut < most and _is_loose(bench, site):
            side = (links[site] >> 1) - (links[site] >> 3)  # of its one bit
            links[site] = 0
            site = beside(site, side, grid.width)
            links[site] &= ~(1 << opposite(side))
            cut += 1


@inner
def _is_loose(bench: Bench, site: int) -> bool:
    links = bench.links[site]
    return (links != 0) & (links & links - 1 == 0) & (bench.is_pin[site] == 0)


@inner
def _sort_into_pieces(bench: Bench, grid: Grid, gates: Ints) -> int:
    """Numbers the pieces from 1, and returns how many there are. What hangs on no gate is dropped."""
    pieces = 0
    for gate in gates:
        if bench.piece_of[grid.site_of[gate]] == _UNSORTED:
            pieces += 1
            bench.piece_of[grid.site_of[gate]], bench.stack[0], height = pieces, grid.site_of[gate], 1
            while height:
                height -= 1
                site = bench.stack[height]
                for side in range(4):
                    onward = beside(site, side, grid.width)
                    if bench.links[site] >> side & 1 and bench.piece_of[onward] == _UNSORTED:
                        bench.piece_of[onward], bench.stack[height] = pieces, onward
                        height += 1
    kept = 0
    for site in bench.sites[: bench.size[0]]:
        if bench.piece_of[site] == _UNSORTED:
            bench.piece_of[site] = bench.links[site] = 0
        else:
            bench.sites[kept] = site
            kept += 1
    bench.size[0] = kept
    return pieces


@inner
def _takes_a_link(bench: Bench, site: int) -> bool:
    return (bench.is_pin[site] == 0) | (bench.links[site] == 0)


@inner
def _nearest(bench: Bench, to: int, piece: int, is_of_piece: bool, width: int) -> int:
    least, nearest = UNLIMITED, NOWHERE
    for site in bench.sites[: bench.size[0]]:
        is_wanted = (bench.piece_of[site] == piece) == is_of_piece
        if is_wanted and _takes_a_link(bench, site):
            how_far = distance(site, to, width)
            if how_far < least:
                least, nearest = how_far, site
    return nearest


@inner
def _join(bench: Bench, grid: Grid, pin: int, pressure: int, budget: int) -> bool:
    """Joins the piece of that pin to a nearby one."""
    piece, maze, width = bench.piece_of[pin], bench.maze, grid.width
    target = _nearest(bench, pin, piece, False, width)
    target = _nearest(bench, _nearest(bench, target, piece, True, width), piece, False, width)
    begin(maze)
    for site in bench.sites[: bench.size[0]]:
        if bench.piece_of[site] == piece and _takes_a_link(bench, site):
            reach(maze, site, 0, START, distance(site, target, width))
    site = search(maze, grid, bench.piece_of, bench.links, target, pressure, budget)
    if site == NOWHERE:
        return False
    joined = bench.piece_of[site]
    while maze.back[site] != START:
        _link(bench, site, maze.back[site], width)
        site = beside(site, maze.back[site], width)
    for site in bench.sites[: bench.size[0]]:
        if bench.piece_of[site] == piece or bench.piece_of[site] == _UNSORTED:
            bench.piece_of[site] = joined
    return True


@inner
def _clear(bench: Bench, wires: Wires, net: int, is_kept: bool) -> None:
    sites, length = bench.sites[: bench.size[0]], 0
    for site in sites:
        length += (bench.links[site] >> EAST & 1) + (bench.links[site] >> SOUTH & 1)
    index = make_room(wires, net, length * is_kept)
    for site in sites:
        for side in (EAST, SOUTH):
            if is_kept and bench.links[site] >> side & 1:
                wires.pool[index] = 2 * site + side
                index += 1
        bench.links[site] = bench.piece_of[site] = bench.is_pin[site] = 0
    bench.size[0] = 0
