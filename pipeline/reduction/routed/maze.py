"""The routing grid, and the maze router that rips up and reroutes one net on it.

Two neighbouring sites share one port, which is an *edge* of the grid and can carry one net. There is a tile for every
way in which wires can pair or join the four edges of a site, so nets compete only for edges. A gate takes three or four
edges, and so blocks its site. Gates stand on the white sites of a chequerboard, for the reason given in `tiles`.

Sites are numbered row by row, inside a frame of closed sites. Edge 2s leads east from site s, and edge 2s + 1 south.

To reroute a net, `reroute_net` copies it into a `Workspace` without its congested edges, and trims the loose ends. What
is left falls into connected components. One A* search after another then joins two of those. The rest of the net stays
where it was.

Invariant: a gate is a leaf of its net. Between calls, the workspace is empty.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.compiled import random_below, subkernel
from pipeline.reduction.routed.netlist import Hypergraph
from pipeline.reduction.routed.tiles import EAST, NORTH, SOUTH, WEST

FREE, _CLOSED = -1, -2  # in place of a gate
NOWHERE = -1  # in place of a site
UNLIMITED = 1 << 34
FAILED = UNLIMITED + 1  # the cost of a net that could not be connected
_UNLABELLED = -1  # in place of a component
_SOURCE = 4  # in place of the side from which a search reached a site
_EXPANDED = -1  # in place of the cost at which a search reached a site
_SITE_BITS = 28  # a heap entry has an estimated cost in its high bits, and a site in these low ones
_SEARCHES, _HEAP_SIZE = range(2)  # indices of `_Search.counters`
_POOL_PER_SITE = 32

# Changing any of these changes boards, which must stay the same from release to release.
_BASE_COST = 16  # of an edge that has never been shared
_PENALTY_UNIT = 16  # with this penalty, one other net on an edge doubles its cost
_ESTIMATE_PER_STEP = _BASE_COST * 5 // 4  # a slight overestimate makes A* fast, and its path nearly the cheapest
_GATE_SITE_COST = 4 * _BASE_COST  # for entering the site of another net's gate


# The grid


class Grid(NamedTuple):
    width: int  # in sites, including the frame
    gate_at: Ints  # by site
    site_of: Ints  # by gate
    users: Ints  # by edge: the number of nets on it
    history: Ints  # by edge: a cost that grows in every round in which it is shared


class Wires(NamedTuple):
    """Net n has the edges `pool[start[n] : start[n] + length[n]]`, with room there for `capacity[n]`.

    They form a tree whose leaves are the net's gates, or are empty if no route was found. A net with one gate is a stub
    instead: it has all four edges of the site in which it ends, starting with the one that leads to the gate.
    """

    pool: Ints
    start: Ints
    length: Ints
    capacity: Ints
    end: Ints  # one number: where the unused part of the pool begins


class Routing(NamedTuple):
    """The gates and wires on a grid. The nodes of `graph` are the gates."""

    graph: Hypergraph
    grid: Grid
    wires: Wires

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of sites, without the frame."""
        return len(self.grid.gate_at) // self.grid.width - 2, self.grid.width - 2

    @property
    def edges(self) -> list[Ints]:
        """The edges of each net."""
        spans = zip(self.wires.start.tolist(), self.wires.length.tolist(), strict=True)
        return [self.wires.pool[start : start + length] for start, length in spans]

    @property
    def ports(self) -> list[Ints]:
        """The edges of each net that carry its signal. Of a stub's four, only the first does."""
        pins = np.diff(self.graph.first_pin).tolist()
        return [edges[:1] if count == 1 else edges for edges, count in zip(self.edges, pins, strict=True)]


def new_routing(
    graph: Hypergraph, shape: tuple[int, int], site_of: Ints, edges: Sequence[Ints], history: Ints
) -> Routing:
    rows, cols = shape
    gate_at = np.pad(np.full((rows, cols), FREE, np.int64), 1, constant_values=_CLOSED).ravel()
    gate_at[site_of] = np.arange(len(site_of))
    used, length = np.concatenate(edges).astype(np.int64), np.array(list(map(len, edges)), np.int64)
    grid = Grid(cols + 2, gate_at, site_of, np.bincount(used, minlength=2 * len(gate_at)), history)
    pool = np.zeros(len(used) + _POOL_PER_SITE * len(gate_at), np.int64)  # pages take memory only once they are used
    pool[: len(used)] = used
    return Routing(graph, grid, Wires(pool, np.cumsum(length) - length, length, length.copy(), np.array([len(used)])))


@subkernel
def _neighbour(site: int, side: int, width: int) -> int:
    step = width if side & 1 else 1
    return site + step if side < WEST else site - step


@subkernel
def _edge_at(site: int, side: int, width: int) -> int:
    return 2 * (site if side < WEST else _neighbour(site, side, width)) + (side & 1)


@subkernel
def _opposite(side: int) -> int:
    return side ^ 2


@subkernel
def _distance(one: int, other: int, width: int) -> int:
    return abs(one // width - other // width) + abs(one % width - other % width)


@subkernel
def _edge_cost(grid: Grid, edge: int, penalty: int) -> int:
    """Return what one more net would pay for the edge. `penalty` weighs the nets that are on it already."""
    return (_BASE_COST + grid.history[edge]) * (_PENALTY_UNIT + penalty * grid.users[edge]) // _PENALTY_UNIT


@subkernel
def rip_up(grid: Grid, wires: Wires, net: int, penalty: int) -> int:
    """Take the net off the grid, and return what its edges would cost it now. `wires` still lists them."""
    cost = 0
    for edge in wires.pool[wires.start[net] : wires.start[net] + wires.length[net]]:
        grid.users[edge] -= 1
        cost += _edge_cost(grid, edge, penalty)
    return cost if wires.length[net] else FAILED


@subkernel
def lay_down(grid: Grid, wires: Wires, net: int, penalty: int) -> int:
    """Put a ripped-up net back on the grid, and return the cost of its edges."""
    cost = 0
    for edge in wires.pool[wires.start[net] : wires.start[net] + wires.length[net]]:
        cost += _edge_cost(grid, edge, penalty)
        grid.users[edge] += 1
    return cost if wires.length[net] else FAILED


@subkernel
def allocate_edges(wires: Wires, net: int, length: int) -> int:
    """Discard the net's edges, and return where in the pool to write `length` new ones."""
    if length > wires.capacity[net]:
        wires.start[net], wires.capacity[net] = wires.end[0], length + length // 2
        wires.end[0] += wires.capacity[net]
    wires.length[net] = length
    return wires.start[net]


# A* search


class _Search(NamedTuple):
    """The state of a search. Searches are numbered, so that the arrays need no clearing between them."""

    reached_in: Ints  # by site: the last search that reached it
    cost: Ints  # by site: at what cost
    back: Ints  # by site: from which side
    heap: Ints
    counters: Ints


@subkernel
def _start_search(search: _Search) -> None:
    search.counters[_SEARCHES] += 1
    search.counters[_HEAP_SIZE] = 0


@subkernel
def _push(search: _Search, site: int, cost: int, back: int, to_target: int) -> None:
    search.reached_in[site], search.cost[site], search.back[site] = search.counters[_SEARCHES], cost, back
    entry = (cost + _ESTIMATE_PER_STEP * to_target) << _SITE_BITS | site
    heap, hole = search.heap, search.counters[_HEAP_SIZE]
    search.counters[_HEAP_SIZE] += 1
    while hole and heap[(hole - 1) >> 1] > entry:
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = entry


@subkernel
def _pop(search: _Search) -> int:
    search.counters[_HEAP_SIZE] -= 1
    heap, size = search.heap, search.counters[_HEAP_SIZE]
    best, last, hole = heap[0], heap[size], 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += heap[child + 1] < heap[child]
        if last <= heap[child]:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = last
    return best


@subkernel
def _find_path(
    search: _Search, grid: Grid, component_of: Ints, links: Ints, target: int, penalty: int, budget: int
) -> int:
    """Search from the pushed sites towards `target`, and return the first site found that is in another component.

    The path passes through no site of its own component, and ends at no gate that is connected already. The result is
    `NOWHERE` if the path would cost more than `budget`.
    """
    width, this_search = grid.width, search.counters[_SEARCHES]
    target_row, target_col = divmod(target, width)
    while search.counters[_HEAP_SIZE]:
        best = _pop(search)
        site = best & (1 << _SITE_BITS) - 1
        cost = search.cost[site]
        if cost == _EXPANDED:
            continue
        if best >> _SITE_BITS > budget:
            break
        if component_of[site] and search.back[site] != _SOURCE:
            return site
        search.cost[site] = _EXPANDED
        row, col = divmod(site, width)
        for side in range(4):
            onward = _neighbour(site, side, width)
            gate, new_cost = grid.gate_at[onward], cost + _edge_cost(grid, _edge_at(site, side, width), penalty)
            if gate != FREE:
                if gate == _CLOSED or links[onward]:
                    continue
                new_cost += 0 if component_of[onward] else _GATE_SITE_COST
            if search.reached_in[onward] != this_search or new_cost < search.cost[onward]:
                down, right = int(side == SOUTH) - (side == NORTH), int(side == EAST) - (side == WEST)
                to_target = abs(row + down - target_row) + abs(col + right - target_col)
                _push(search, onward, new_cost, _opposite(side), to_target)
    return NOWHERE


# Rerouting one net


class Workspace(NamedTuple):
    """The net that is being rerouted, in a form that is easy to edit."""

    links: Ints  # by site: a bit for each side on which the net leaves it
    component_of: Ints  # by site: 0 if it is not on the net
    is_pin: Ints  # by site
    sites: Ints  # the first `size[0]` entries are the sites on the net
    size: Ints
    stack: Ints
    search: _Search


def new_workspace(sites: int) -> Workspace:
    links, component_of, is_pin, on_net, stack, reached_in, cost, back = np.zeros((8, sites), np.int64)
    search = _Search(reached_in, cost, back, heap=np.empty(5 * sites, np.int64), counters=np.zeros(2, np.int64))
    return Workspace(links, component_of, is_pin, on_net, np.zeros(1, np.int64), stack, search)


@subkernel
def reroute_net(
    routing: Routing, work: Workspace, net: int, moved_to: int, trim: int, penalty: int, budget: int, rng: Ints
) -> None:
    """Give a ripped-up net new edges, or none if a search would cost more than `budget`.

    The net is cut at the site `moved_to`, where one of its gates now stands. If that is `NOWHERE`, it is cut at the
    edges that other nets use. It is always cut where it passes through another net's gate. Each loose end is then
    shortened by up to `trim` edges.
    """
    graph, grid, wires = routing
    gates = graph.pins[graph.first_pin[net] : graph.first_pin[net + 1]]
    if len(gates) == 1:
        _place_stub(grid, wires, net, grid.site_of[gates[0]], penalty)
        return
    for gate in gates:
        _add_site(work, grid.site_of[gate])
        work.is_pin[grid.site_of[gate]] = True
    for edge in wires.pool[wires.start[net] : wires.start[net] + wires.length[net]]:
        if not _must_cut(work, grid, edge, moved_to):
            _add_link(work, edge >> 1, edge & 1, grid.width)
    _trim_loose_ends(work, grid, trim)

    is_connected = True
    for _ in range(_label_components(work, grid, gates) - 1):
        if is_connected:
            pin = grid.site_of[gates[random_below(rng, len(gates))]]
            is_connected = _connect_component(work, grid, pin, penalty, budget)
    _trim_loose_ends(work, grid, UNLIMITED)
    _store_and_clear(work, wires, net, is_connected)


@subkernel
def _must_cut(work: Workspace, grid: Grid, edge: int, moved_to: int) -> bool:
    for site in (edge >> 1, _neighbour(edge >> 1, edge & 1, grid.width)):
        if site == moved_to or (grid.gate_at[site] != FREE and not work.is_pin[site]):
            return True
    return moved_to == NOWHERE and grid.users[edge] > 0


@subkernel
def _place_stub(grid: Grid, wires: Wires, net: int, site: int, penalty: int) -> None:
    """End a net that has one gate in the neighbouring site whose four edges are cheapest."""
    least, best = FAILED, EAST
    for side in range(4):
        end, cost = _neighbour(site, side, grid.width), 0
        if grid.gate_at[end] != _CLOSED:
            for around in range(4):
                cost += _edge_cost(grid, _edge_at(end, around, grid.width), penalty)
            if cost < least:
                least, best = cost, side
    start, end = allocate_edges(wires, net, 4), _neighbour(site, best, grid.width)
    for turn in range(4):
        wires.pool[start + turn] = _edge_at(end, (_opposite(best) + turn) % 4, grid.width)


@subkernel
def _add_site(work: Workspace, site: int) -> None:
    if not work.component_of[site]:
        work.component_of[site] = _UNLABELLED
        work.sites[work.size[0]] = site
        work.size[0] += 1


@subkernel
def _add_link(work: Workspace, site: int, side: int, width: int) -> None:
    other = _neighbour(site, side, width)
    _add_site(work, site)
    _add_site(work, other)
    work.links[site] |= 1 << side
    work.links[other] |= 1 << _opposite(side)


@subkernel
def _trim_loose_ends(work: Workspace, grid: Grid, max_edges: int) -> None:
    """Remove up to `max_edges` edges from each branch that ends at no gate."""
    links, ends = work.links, 0
    for site in work.sites[: work.size[0]]:
        if _is_loose_end(work, site):
            work.stack[ends] = site
            ends += 1
    for site in work.stack[:ends]:
        removed = 0
        while removed < max_edges and _is_loose_end(work, site):
            side = (links[site] >> 1) - (links[site] >> 3)  # the position of its only bit
            links[site] = 0
            site = _neighbour(site, side, grid.width)
            links[site] &= ~(1 << _opposite(side))
            removed += 1


@subkernel
def _is_loose_end(work: Workspace, site: int) -> bool:
    """Return whether the site has exactly one link, and no gate."""
    links = work.links[site]
    return (links != 0) & (links & links - 1 == 0) & (work.is_pin[site] == 0)


@subkernel
def _label_components(work: Workspace, grid: Grid, gates: Ints) -> int:
    """Number the components that have a gate from 1, drop the others, and return how many are left."""
    components = 0
    for gate in gates:
        if work.component_of[grid.site_of[gate]] == _UNLABELLED:
            components += 1
            work.component_of[grid.site_of[gate]], work.stack[0], height = components, grid.site_of[gate], 1
            while height:
                height -= 1
                site = work.stack[height]
                for side in range(4):
                    onward = _neighbour(site, side, grid.width)
                    if work.links[site] >> side & 1 and work.component_of[onward] == _UNLABELLED:
                        work.component_of[onward], work.stack[height] = components, onward
                        height += 1
    kept = 0
    for site in work.sites[: work.size[0]]:
        if work.component_of[site] == _UNLABELLED:
            work.component_of[site] = work.links[site] = 0
        else:
            work.sites[kept] = site
            kept += 1
    work.size[0] = kept
    return components


@subkernel
def _accepts_link(work: Workspace, site: int) -> bool:
    """Return whether a path may start or end at the site. A gate takes only one link."""
    return (work.is_pin[site] == 0) | (work.links[site] == 0)


@subkernel
def _nearest_site(work: Workspace, to: int, component: int, is_inside: bool, width: int) -> int:
    """Return the nearest site of the net that accepts a link, either inside a component or outside it."""
    least, nearest = UNLIMITED, NOWHERE
    for site in work.sites[: work.size[0]]:
        is_wanted = (work.component_of[site] == component) == is_inside
        if is_wanted and _accepts_link(work, site):
            distance = _distance(site, to, width)
            if distance < least:
                least, nearest = distance, site
    return nearest


@subkernel
def _connect_component(work: Workspace, grid: Grid, pin: int, penalty: int, budget: int) -> bool:
    """Connect the component of a pin to a nearby one, and return whether a path was found."""
    component, search, width = work.component_of[pin], work.search, grid.width
    target = _nearest_site(work, pin, component, False, width)
    target = _nearest_site(work, _nearest_site(work, target, component, True, width), component, False, width)
    _start_search(search)
    for site in work.sites[: work.size[0]]:
        if work.component_of[site] == component and _accepts_link(work, site):
            _push(search, site, 0, _SOURCE, _distance(site, target, width))
    site = _find_path(search, grid, work.component_of, work.links, target, penalty, budget)
    if site == NOWHERE:
        return False
    joined = work.component_of[site]
    while search.back[site] != _SOURCE:
        _add_link(work, site, search.back[site], width)
        site = _neighbour(site, search.back[site], width)
    for site in work.sites[: work.size[0]]:
        if work.component_of[site] == component or work.component_of[site] == _UNLABELLED:
            work.component_of[site] = joined
    return True


@subkernel
def _store_and_clear(work: Workspace, wires: Wires, net: int, is_connected: bool) -> None:
    """Store the workspace's links as the net's edges, or no edges unless `is_connected`, and empty the workspace."""
    sites, length = work.sites[: work.size[0]], 0
    for site in sites:
        length += (work.links[site] >> EAST & 1) + (work.links[site] >> SOUTH & 1)
    index = allocate_edges(wires, net, length if is_connected else 0)
    for site in sites:
        for side in (EAST, SOUTH):
            if is_connected and work.links[site] >> side & 1:
                wires.pool[index] = 2 * site + side
                index += 1
        work.links[site] = work.component_of[site] = work.is_pin[site] = 0
    work.size[0] = 0
