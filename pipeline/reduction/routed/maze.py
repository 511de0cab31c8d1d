"""The cheapest way from one piece of a net to another: A* search over the sites."""

from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.reduction.routed.compass import EAST, NORTH, SOUTH, WEST
from pipeline.reduction.routed.compiled import inner
from pipeline.reduction.routed.grid import BASE_PRICE, CLOSED, FREE, Grid, beside, edge_at, opposite, price

NOWHERE = -1
START = 4  # in place of the side from which a site was reached
_SITE_BITS = 28  # an entry of the heap is an estimate and a site
_DONE = -1  # in place of a cost
# What a step is expected to cost: a little over the least, so the search is quick and its way nearly the cheapest.
_HOPE = BASE_PRICE * 5 // 4
_TRESPASS = 4 * BASE_PRICE  # for entering the site of another net's gate
_SEARCHES, _HEAP_SIZE = range(2)  # the counters


class Maze(NamedTuple):
    """By site: the last search that reached it, at what cost, and from which side."""

    reached_in: Ints
    cost: Ints
    back: Ints
    heap: Ints
    counters: Ints


def maze_of(sites: int) -> Maze:
    reached_in, cost, back = np.zeros((3, sites), np.int64)
    return Maze(reached_in, cost, back, np.empty(5 * sites, np.int64), np.zeros(2, np.int64))


@inner
def begin(maze: Maze) -> None:
    maze.counters[_SEARCHES] += 1
    maze.counters[_HEAP_SIZE] = 0


@inner
def reach(maze: Maze, site: int, cost: int, back: int, left: int) -> None:
    """`left` is the distance to the target."""
    maze.reached_in[site], maze.cost[site], maze.back[site] = maze.counters[_SEARCHES], cost, back
    heap, entry, hole = maze.heap, (cost + _HOPE * left) << _SITE_BITS | site, maze.counters[_HEAP_SIZE]
    maze.counters[_HEAP_SIZE] += 1
    while hole and heap[(hole - 1) >> 1] > entry:
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = entry


@inner
def _take_best(maze: Maze) -> int:
    maze.counters[_HEAP_SIZE] -= 1
    heap, size = maze.heap, maze.counters[_HEAP_SIZE]
    best, last, hole = heap[0], heap[size], 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += heap[child + 1] < heap[child]
        if last <= heap[child]:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = last
    return best


@inner
def search(maze: Maze, grid: Grid, piece_of: Ints, links: Ints, target: int, pressure: int, budget: int) -> int:
    """From the sites reached so far towards `target`. Returns the first site of another piece that it comes to.

    It passes through no site of its own piece, and ends at no gate that has its link already. It gives up, with
    `NOWHERE`, when the way would cost more than `budget`.
    """
    width, this_search = grid.width, maze.counters[_SEARCHES]
    target_row, target_col = divmod(target, width)
    while maze.counters[_HEAP_SIZE]:
        best = _take_best(maze)
        site = best & (1 << _SITE_BITS) - 1
        cost = maze.cost[site]
        if cost == _DONE:
            continue
        if best >> _SITE_BITS > budget:
            break
        if piece_of[site] and maze.back[site] != START:
            return site
        maze.cost[site] = _DONE
        row, col = divmod(site, width)
        for side in range(4):
            onward = beside(site, side, width)
            gate, further = grid.gate_at[onward], cost + price(grid, edge_at(site, side, width), pressure)
            if gate != FREE:
                if gate == CLOSED or links[onward]:
                    continue
                further += 0 if piece_of[onward] else _TRESPASS
            if maze.reached_in[onward] != this_search or further < maze.cost[onward]:
                down, right = int(side == SOUTH) - (side == NORTH), int(side == EAST) - (side == WEST)
                left = abs(row + down - target_row) + abs(col + right - target_col)
                reach(maze, onward, further, opposite(side), left)
    return NOWHERE
