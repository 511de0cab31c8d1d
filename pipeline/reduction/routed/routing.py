"""Routes all nets by negotiated congestion, after McMurchie and Ebeling's PathFinder.

At first, nets may share an edge. Sharing costs more with a `penalty` that rises in every round, and an edge also gets
dearer with each round in which it has been shared. So the net with the cheapest alternative gives way. Gates take part
too: one moves to a nearby site if that makes its nets no dearer. A *conflict* is a shared edge, or a net with no route.

When the conflicts stop falling, empty rows and columns are inserted where they are, and the negotiation goes on.

Routing always ends. Every `_PATIENCE` rounds either cut the conflicts by a fixed share or widen the grid, and the grid
may not outgrow a given number of sites.
"""

from math import inf, prod

import numpy as np
from scipy.spatial import KDTree

from pipeline.core.arrays import Ints
from pipeline.core.compiled import kernel, random_below, subkernel
from pipeline.reduction.routed.maze import (
    FAILED,
    FREE,
    NOWHERE,
    UNLIMITED,
    Grid,
    Routing,
    Wires,
    Workspace,
    allocate_edges,
    lay_down,
    new_routing,
    new_workspace,
    reroute_net,
    rip_up,
)
from pipeline.reduction.routed.netlist import Hypergraph
from pipeline.reduction.routed.placement import GatePlacement
from pipeline.reduction.routed.tiles import EAST, SOUTH

_MAX_NETS_PER_GATE = 4

# Changing any constant below changes boards, which must stay the same from release to release.

# Negotiation
_FIRST_PENALTY, _MAX_PENALTY, _PENALTY_AFTER_WIDENING = 8, 160, 40
_PENALTY_GROWTH = 1.06
_HISTORY_STEP = 6
_MAX_TRIM = 16  # edges on each side of a shared one that are rerouted with it
_PATIENCE = 40  # rounds
_PROGRESS = 0.75  # the share of the conflicts that may be left after `_PATIENCE` rounds
_OVERLOAD_MIN_ROUNDS, _OVERLOAD_MIN_CONFLICTS = 8, 100
_OVERLOAD_LIMIT = 1.4  # conflicts for each site, times the rounds so far

# Moving gates
_NEAR_CONFLICT = 2  # a gate within this many sites of a shared edge tries a move in every round
_NEIGHBOURHOOD, _ROUNDS_PER_MOVE = 12, 10  # a gate within this many sites tries one every so many rounds
_TRIM_FOR_MOVE = 6  # edges from the gate's old site
_LONG_NETS = 500  # a gate whose nets have more edges than this skips some of its tries
_BUDGET_SLACK = 64  # added to a search's budget, since its estimates run high
_HOPS = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1), (0, 2), (0, -2), (2, 0), (-2, 0)])  # to the nearest white sites

# Widening
_LINES_INSERTED = 2  # at each place, so that every site keeps its colour
_RELIEF_RANGE = 8  # lines on either side that an insertion helps
_LINES_PER_INSERTION = 40  # a side is widened in one more place at once for every so many lines


def route(graph: Hypergraph, placement: GatePlacement, max_sites: int, rng: Ints) -> Routing | None:
    """Return a routing without conflicts, or None if that would take more than `max_sites` sites."""
    (rows, cols), row, col = placement
    no_edges = [np.empty(0, np.int64)] * graph.num_nets
    history = np.zeros(2 * (rows + 2) * (cols + 2), np.int64)
    routing = new_routing(graph, (rows, cols), (row + 1) * (cols + 2) + col + 1, no_edges, history)
    penalty, conflicts_before = _FIRST_PENALTY, inf
    while prod(routing.shape) <= max_sites:
        routing = _negotiate(routing, penalty, rng)
        if not (conflicts := _count_conflicts(routing)):
            return routing
        routing = _widen(routing, both_ways=conflicts >= conflicts_before)
        penalty, conflicts_before = _PENALTY_AFTER_WIDENING, conflicts
    return None


# Negotiation


def _negotiate(routing: Routing, penalty: float, rng: Ints) -> Routing:
    """Run rounds until no conflict is left, or the conflicts stop falling, or the grid is clearly overloaded."""
    work = new_workspace(len(routing.grid.gate_at))
    fewest = fewest_before = inf
    rounds = 0
    while fewest <= _PROGRESS * fewest_before:
        fewest_before = fewest
        for _ in range(_PATIENCE):
            routing = _compact_pool(routing)
            _reroute_conflicts(routing, work, _MAX_TRIM, int(penalty), rng)
            if _count_conflicts(routing):
                _move_gates(routing, work, _gates_to_move(routing, rounds), int(penalty), rng)
            fewest, rounds = min(fewest, _count_conflicts(routing)), rounds + 1
            if not fewest or _is_overloaded(routing, fewest, rounds):
                return routing
            routing.grid.history[routing.grid.users > 1] += _HISTORY_STEP
            penalty = min(_MAX_PENALTY, penalty * _PENALTY_GROWTH)
    return routing


def _count_conflicts(routing: Routing) -> int:
    return int(np.count_nonzero(routing.grid.users > 1) + np.count_nonzero(routing.wires.length == 0))


def _is_overloaded(routing: Routing, conflicts: float, rounds: int) -> bool:
    """Return whether to widen the grid early.

    As a rule of thumb, conflicts fall like 1 / rounds if there is room enough. A grid that lags behind that is likely
    to need widening anyway, and its rounds are by far the slowest.
    """
    is_measurable = rounds >= _OVERLOAD_MIN_ROUNDS and conflicts > _OVERLOAD_MIN_CONFLICTS
    return is_measurable and conflicts * rounds > _OVERLOAD_LIMIT * prod(routing.shape)


def _compact_pool(routing: Routing) -> Routing:
    """Return the same routing, with its edges copied to a fresh pool if half of the old one is used up."""
    graph, grid, wires = routing
    if wires.end[0] < len(wires.pool) // 2:
        return routing
    return new_routing(graph, routing.shape, grid.site_of, routing.edges, grid.history)


@subkernel
def _pool_has_room(routing: Routing) -> bool:
    """Return whether the pool could take any new edges for all nets of one gate."""
    return len(routing.wires.pool) - routing.wires.end[0] > 2 * _MAX_NETS_PER_GATE * len(routing.grid.gate_at)


@kernel
def _reroute_conflicts(routing: Routing, work: Workspace, max_trim: int, penalty: int, rng: Ints) -> None:
    """Reroute each net that shares an edge or has no route."""
    _, grid, wires = routing
    for net in range(len(wires.start)):
        if _has_conflict(grid, wires, net) and _pool_has_room(routing):
            rip_up(grid, wires, net, penalty)
            reroute_net(routing, work, net, NOWHERE, 1 + random_below(rng, max_trim), penalty, UNLIMITED, rng)
            lay_down(grid, wires, net, penalty)


@subkernel
def _has_conflict(grid: Grid, wires: Wires, net: int) -> bool:
    for edge in wires.pool[wires.start[net] : wires.start[net] + wires.length[net]]:
        if grid.users[edge] > 1:
            return True
    return wires.length[net] == 0


# Moving gates


def _gates_to_move(routing: Routing, round_number: int) -> Ints:
    """Return the gates near a shared edge, and by turns those further off, since shorter wires there free up room."""
    grid = routing.grid
    shared = np.column_stack(np.divmod(np.flatnonzero(grid.users > 1) // 2, grid.width))
    places = np.column_stack(np.divmod(grid.site_of, grid.width))
    gaps = KDTree(shared).query(places, p=np.inf, distance_upper_bound=_NEIGHBOURHOOD + 0.5)[0]
    has_turn = (np.arange(len(gaps)) + round_number) % _ROUNDS_PER_MOVE == 0
    return np.flatnonzero((gaps <= _NEAR_CONFLICT) | (has_turn & (gaps <= _NEIGHBOURHOOD)))


@kernel
def _move_gates(routing: Routing, work: Workspace, gates: Ints, penalty: int, rng: Ints) -> None:
    """Try one nearby site for each gate. A try walks all of the gate's nets, so a gate on long nets gets fewer."""
    graph, grid, wires = routing
    saved = np.empty((_MAX_NETS_PER_GATE, len(grid.gate_at) + 1), np.int64)
    for gate in gates:
        length = 0
        for net in graph.nets[graph.first_net[gate] : graph.first_net[gate + 1]]:
            length += wires.length[net]
        if random_below(rng, length) > _LONG_NETS:
            continue
        row, col = divmod(grid.site_of[gate], grid.width)
        for _ in range(1 + random_below(rng, 2)):
            hop = random_below(rng, len(_HOPS))
            row, col = row + _HOPS[hop, 0], col + _HOPS[hop, 1]
        site = row * grid.width + col
        is_on_grid = 0 <= col < grid.width and 0 <= site < len(grid.gate_at)
        if is_on_grid and grid.gate_at[site] == FREE and _pool_has_room(routing):
            _try_move(routing, work, gate, site, penalty, saved, rng)


@subkernel
def _try_move(routing: Routing, work: Workspace, gate: int, site: int, penalty: int, saved: Ints, rng: Ints) -> None:
    """Move the gate and reroute its nets, then undo that if they cost more than before.

    `saved` is scratch space for the old routes. Each net gets a row: the number of its edges, followed by the edges.
    """
    graph, grid, wires = routing
    nets, home = graph.nets[graph.first_net[gate] : graph.first_net[gate + 1]], grid.site_of[gate]
    before = 0
    for index, net in enumerate(nets):
        before += rip_up(grid, wires, net, penalty)
        saved[index, 0] = wires.length[net]
        for place in range(wires.length[net]):
            saved[index, 1 + place] = wires.pool[wires.start[net] + place]

    _put_gate(grid, gate, site)
    after = laid = 0
    first = random_below(rng, len(nets))
    while laid < len(nets) and after <= before:
        net = nets[(first + laid) % len(nets)]
        budget = min(before - after + _BUDGET_SLACK, UNLIMITED)
        reroute_net(routing, work, net, site, _TRIM_FOR_MOVE, penalty, budget, rng)
        after += lay_down(grid, wires, net, penalty)
        laid += 1
    if after <= before and after < FAILED:
        return

    _put_gate(grid, gate, home)
    for turn in range(laid):
        rip_up(grid, wires, nets[(first + turn) % len(nets)], penalty)
    for index, net in enumerate(nets):
        start = allocate_edges(wires, net, saved[index, 0])
        for place in range(saved[index, 0]):
            wires.pool[start + place] = saved[index, 1 + place]
        lay_down(grid, wires, net, penalty)


@subkernel
def _put_gate(grid: Grid, gate: int, site: int) -> None:
    grid.gate_at[grid.site_of[gate]] = FREE
    grid.gate_at[site], grid.site_of[gate] = gate, site


# Widening


def _widen(routing: Routing, both_ways: bool) -> Routing:
    """Insert empty rows and columns near the conflicts. Wires are stretched across them, and stubs are ripped up."""
    graph, grid, _ = routing
    # For each row and each column, including the frame, how far it moves.
    shifts = [_LINES_INSERTED * (np.cumsum(marks) - marks) for marks in _choose_insertions(routing, both_ways)]
    rows, cols = (side + int(shift[-1]) for side, shift in zip(routing.shape, shifts, strict=True))
    width = cols + 2

    def renumber(sites: Ints) -> Ints:
        row, col = np.divmod(sites, grid.width)
        return (row + shifts[0][row]) * width + col + shifts[1][col]

    def stretch(edges: Ints) -> Ints:
        sites, sides = np.divmod(edges, 2)
        starts, ends = renumber(sites), renumber(sites + np.where(sides == SOUTH, grid.width, 1))
        steps = np.where(sides == SOUTH, width, 1)
        passed = (starts + n * steps for n in range(1 + _LINES_INSERTED))
        return np.concatenate([(2 * sites + sides)[sites < ends] for sites in passed])

    is_stub = np.diff(graph.first_pin) == 1
    edges = [own[:0] if stub else stretch(own) for own, stub in zip(routing.edges, is_stub, strict=True)]
    history = np.zeros((width * (rows + 2), 2), np.int64)
    history[renumber(np.arange(len(grid.gate_at)))] = grid.history.reshape(-1, 2) // 2
    return new_routing(graph, (rows, cols), renumber(grid.site_of), edges, history.ravel())


def _choose_insertions(routing: Routing, both_ways: bool) -> list[Ints]:
    """Mark with 1 the rows, and the columns, after which to insert. A shared edge calls for lines parallel to it."""
    graph, grid, wires = routing
    shared, sides = np.divmod(np.flatnonzero(grid.users > 1), 2)
    unrouted = grid.site_of[graph.pins[graph.first_pin[:-1][wires.length == 0]]]
    marks = []
    for axis, side in enumerate((EAST, SOUTH)):
        sites = np.concatenate([shared[(sides == side) | both_ways], unrouted])
        marks.append(_mark_busiest_lines(np.divmod(sites, grid.width)[axis], routing.shape[axis]))
    return marks


def _mark_busiest_lines(conflict_lines: Ints, lines: int) -> Ints:
    """Mark the line near the most conflicts, then the one near the most of the remaining conflicts, and so on."""
    marks = np.zeros(lines + 2, np.int64)
    nearness = _RELIEF_RANGE + 1 - abs(np.arange(-_RELIEF_RANGE, _RELIEF_RANGE + 1))
    for _ in range(1 + lines // _LINES_PER_INSERTION):
        if len(conflict_lines):
            gains = np.convolve(np.bincount(conflict_lines, minlength=len(marks)), nearness)
            best = gains[_RELIEF_RANGE : _RELIEF_RANGE + lines + 1].argmax()
            marks[best] = 1
            conflict_lines = conflict_lines[abs(conflict_lines - best) > _RELIEF_RANGE]
    return marks
