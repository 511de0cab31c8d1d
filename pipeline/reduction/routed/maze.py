"""The cheapest way from one piece of a net to another: A* search over the sites."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.reduction.routed.compiled import inner, roll
from pipeline.reduction.routed.netlist import Hypergraph
from pipeline.reduction.routed.tiles import EAST, NORTH, SOUTH, WEST

# The grid of sites that wires run on, and what lies on it.
#
# Two neighbouring sites share one port, an edge of the grid, which can carry one net. A site has a tile for any way in
# which wires can pair or join its four edges, so the edges are all that nets compete for. A gate takes three or four, and
# so leaves no way through its site. Gates stand on the white sites of a chequerboard; `tiles` says why.
#
# Sites are numbered row by row, within a frame of closed ones. Edge 2s leads east from site s, and edge 2s + 1 south.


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


# Cuts a net where it is in trouble, and joins the pieces again by the cheapest ways. The rest of it stays.
#
# The net is lifted off the grid onto a bench, as a set of links at each site. Loose ends are cut back, what is left falls
# into pieces, and one search after another joins two of them.
#
# Invariant: a gate is a leaf of its net. Between calls the bench is clear.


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
