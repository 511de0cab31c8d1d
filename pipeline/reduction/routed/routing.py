"""Routes all nets of a spread placement: rounds of negotiation, and a wider grid whenever they stall.

It always ends. Each `_PATIENCE` rounds either cut the trouble by a fixed share or widen the grid, which may not
outgrow a given number of sites.
"""

from math import inf, prod

import numpy as np
from scipy.spatial import KDTree

from pipeline.core.arrays import Ints
from pipeline.reduction.routed.compiled import inner, kernel, roll
from pipeline.reduction.routed.maze import (
    FAILED,
    FREE,
    NOWHERE,
    UNLIMITED,
    Bench,
    Grid,
    Routing,
    Wires,
    bench_of,
    lay,
    lift,
    make_room,
    mend,
    routing_of,
)
from pipeline.reduction.routed.netlist import Hypergraph
from pipeline.reduction.routed.placement import Spread
from pipeline.reduction.routed.tiles import EAST, SOUTH

# One round of the nets' negotiation for edges, after McMurchie and Ebeling's PathFinder.
#
# Nets may share an edge, at a price that rises with the `pressure`, and with each round for which the edge has been
# shared. So the net that has the best way round takes it. Gates join in: one moves if its nets are cheaper for it.


_MAX_NETS = 4  # of one gate
_CUT_BACK_FOR_MOVE = 6  # edges from the gate's old site
_LONG = 500  # edges
_SLACK = 64  # of a search's budget, since its estimates run high
_HOPS = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1), (0, 2), (0, -2), (2, 0), (-2, 0)])  # to the nearest white sites


@inner
def _has_room(routing: Routing) -> bool:
    """Whether the pool could take any new edges for one gate's nets."""
    return len(routing.wires.pool) - routing.wires.end[0] > 2 * _MAX_NETS * len(routing.grid.gate_at)


@kernel
def reroute(routing: Routing, bench: Bench, cut_back: int, pressure: int, dice: Ints) -> None:
    """Mends each net that shares an edge or has none."""
    _, grid, wires = routing
    for net in range(len(wires.start)):
        if _is_in_trouble(grid, wires, net) and _has_room(routing):
            lift(grid, wires, net, pressure)
            mend(routing, bench, net, NOWHERE, 1 + roll(dice, cut_back), pressure, UNLIMITED, dice)
            lay(grid, wires, net, pressure)


@inner
def _is_in_trouble(grid: Grid, wires: Wires, net: int) -> bool:
    for edge in wires.pool[wires.start[net] : wires.start[net] + wires.length[net]]:
        if grid.users[edge] > 1:
            return True
    return wires.length[net] == 0


@kernel
def move_gates(routing: Routing, bench: Bench, gates: Ints, pressure: int, dice: Ints) -> None:
    """Offers each of these gates one nearby site. A try goes over all its nets, so one on long nets gets fewer."""
    graph, grid, wires = routing
    kept = np.empty((_MAX_NETS, len(grid.gate_at) + 1), np.int64)
    for gate in gates:
        length = 0
        for net in graph.nets[graph.first_net[gate] : graph.first_net[gate + 1]]:
            length += wires.length[net]
        if roll(dice, length) > _LONG:
            continue
        row, col = divmod(grid.site_of[gate], grid.width)
        for _ in range(1 + roll(dice, 2)):
            hop = roll(dice, len(_HOPS))
            row, col = row + _HOPS[hop, 0], col + _HOPS[hop, 1]
        site = row * grid.width + col
        if (
            0 <= col < grid.width
            and 0 <= site < len(grid.gate_at)
            and grid.gate_at[site] == FREE
            and _has_room(routing)
        ):
            _try_move(routing, bench, gate, site, pressure, kept, dice)


@inner
def _try_move(routing: Routing, bench: Bench, gate: int, site: int, pressure: int, kept: Ints, dice: Ints) -> None:
    """`kept` is where the nets' old edges wait: a row for each, which begins with their number."""
    graph, grid, wires = routing
    nets, home = graph.nets[graph.first_net[gate] : graph.first_net[gate + 1]], grid.site_of[gate]
    before = 0
    for index, net in enumerate(nets):
        before += lift(grid, wires, net, pressure)
        kept[index, 0] = wires.length[net]
        for place in range(wires.length[net]):
            kept[index, 1 + place] = wires.pool[wires.start[net] + place]

    _put(grid, gate, site)
    after = laid = 0
    first = roll(dice, len(nets))
    while laid < len(nets) and after <= before:
        net = nets[(first + laid) % len(nets)]
        mend(routing, bench, net, site, _CUT_BACK_FOR_MOVE, pressure, min(before - after + _SLACK, UNLIMITED), dice)
        after += lay(grid, wires, net, pressure)
        laid += 1
    if after <= before and after < FAILED:
        return

    _put(grid, gate, home)
    for turn in range(laid):
        lift(grid, wires, nets[(first + turn) % len(nets)], pressure)
    for index, net in enumerate(nets):
        start = make_room(wires, net, kept[index, 0])
        for place in range(kept[index, 0]):
            wires.pool[start + place] = kept[index, 1 + place]
        lay(grid, wires, net, pressure)


@inner
def _put(grid: Grid, gate: int, site: int) -> None:
    grid.gate_at[grid.site_of[gate]] = FREE
    grid.gate_at[site], grid.site_of[gate] = gate, site


# Makes room where nets still share edges, by putting empty rows and columns into the grid.
#
# They go in twos, so that every site keeps its colour. A wire that crosses the place grows by two edges.


_ADDED = 2
_REACH = 8  # lines on either side of a new one that gain by it
_LINES_PER_CUT = 40  # of a side, for each place at which it may be widened at once


def widened(routing: Routing, both_ways: bool) -> Routing:
    """The stubs are taken off, since they cannot stretch."""
    graph, grid, _ = routing
    shifts = [_ADDED * (np.cumsum(cuts) - cuts) for cuts in _cuts(routing, both_ways)]  # by line, with the frame
    rows, cols = (side + int(shift[-1]) for side, shift in zip(routing.shape, shifts, strict=True))
    width = cols + 2

    def moved(sites: Ints) -> Ints:
        row, col = np.divmod(sites, grid.width)
        return (row + shifts[0][row]) * width + col + shifts[1][col]

    def stretched(edges: Ints) -> Ints:
        sites, sides = np.divmod(edges, 2)
        starts, ends = moved(sites), moved(sites + np.where(sides == SOUTH, grid.width, 1))
        steps = np.where(sides == SOUTH, width, 1)
        on_the_way = [(2 * (starts + n * steps) + sides)[starts + n * steps < ends] for n in range(1 + _ADDED)]
        return np.concatenate(on_the_way)

    is_stub = np.diff(graph.first_pin) == 1
    edges = [own[:0] if stub else stretched(own) for own, stub in zip(routing.edges, is_stub, strict=True)]
    history = np.zeros((width * (rows + 2), 2), np.int64)
    history[moved(np.arange(len(grid.gate_at)))] = grid.history.reshape(-1, 2) // 2
    return routing_of(graph, (rows, cols), moved(grid.site_of), edges, history.ravel())


def _cuts(routing: Routing, both_ways: bool) -> list[Ints]:
    """1 for each row, and each column, after which to widen. A shared edge asks for more lines that run beside it."""
    graph, grid, wires = routing
    shared, sides = np.divmod(np.flatnonzero(grid.users > 1), 2)
    walled_in = grid.site_of[graph.pins[graph.first_pin[:-1][wires.length == 0]]]
    cuts = []
    for axis, side in enumerate((EAST, SOUTH)):
        sites = np.concatenate([shared[(sides == side) | both_ways], walled_in])
        cuts.append(_near_most(np.divmod(sites, grid.width)[axis], routing.shape[axis]))
    return cuts


def _near_most(troubled: Ints, lines: int) -> Ints:
    """The line near the most trouble, then the one near the most of the rest, and so on."""
    cuts = np.zeros(lines + 2, np.int64)
    nearness = _REACH + 1 - abs(np.arange(-_REACH, _REACH + 1))
    for _ in range(1 + lines // _LINES_PER_CUT):
        if len(troubled):
            gains = np.convolve(np.bincount(troubled, minlength=len(cuts)), nearness)[_REACH : _REACH + lines + 1]
            cuts[gains.argmax()] = 1
            troubled = troubled[abs(troubled - gains.argmax()) > _REACH]
    return cuts


# Boards depend on these, and a circuit must keep its board.
_FIRST_PRESSURE, _LAST_PRESSURE, _PRESSURE_AFTER_WIDENING = 8, 160, 40
_PRESSURE_GROWTH = 1.06
_HISTORY_STEP = 6
_CUT_BACK = 16  # the most edges, each way from a shared one, that are routed anew
_NEAR_TROUBLE = 2  # sites, within which a gate is offered a move in every round
_NEIGHBOURHOOD, _ROUNDS_PER_MOVE = 12, 10  # sites, and how often the further gates within them are
_PATIENCE = 40  # rounds
_PROGRESS = 0.75  # of the trouble may be left after so many rounds
_FIRST_LOOK, _MUCH_TROUBLE = 8, 100  # rounds, and shared edges, before a grid can count as swamped
_SWAMPED = 1.4  # shared edges for each site, times the rounds so far


def routed(graph: Hypergraph, spread: Spread, max_sites: int, dice: Ints) -> Routing | None:
    """One in which no edge is shared. None if that would take more than `max_sites`."""
    (rows, cols), row, col = spread
    no_edges = [np.empty(0, np.int64)] * graph.num_nets
    history = np.zeros(2 * (rows + 2) * (cols + 2), np.int64)
    routing = routing_of(graph, (rows, cols), (row + 1) * (cols + 2) + col + 1, no_edges, history)
    pressure, trouble_before = _FIRST_PRESSURE, inf
    while prod(routing.shape) <= max_sites:
        routing = _negotiated(routing, pressure, dice)
        if not (trouble := _trouble(routing)):
            return routing
        routing = widened(routing, both_ways=trouble >= trouble_before)
        pressure, trouble_before = _PRESSURE_AFTER_WIDENING, trouble
    return None


def _trouble(routing: Routing) -> int:
    """Edges that are shared, and nets that have none."""
    return int(np.count_nonzero(routing.grid.users > 1) + np.count_nonzero(routing.wires.length == 0))


def _negotiated(routing: Routing, pressure: float, dice: Ints) -> Routing:
    """Until there is no trouble, or it has stopped falling, or the grid is swamped."""
    bench = bench_of(len(routing.grid.gate_at))
    least = least_before = inf
    rounds = 0
    while least <= _PROGRESS * least_before:
        least_before = least
        for _ in range(_PATIENCE):
            routing = _with_room(routing)
            reroute(routing, bench, _CUT_BACK, int(pressure), dice)
            if _trouble(routing):
                move_gates(routing, bench, _gates_to_move(routing, rounds), int(pressure), dice)
            least, rounds = min(least, _trouble(routing)), rounds + 1
            if not least or _is_swamped(routing, least, rounds):
                return routing
            routing.grid.history[routing.grid.users > 1] += _HISTORY_STEP
            pressure = min(_LAST_PRESSURE, pressure * _PRESSURE_GROWTH)
    return routing


def _is_swamped(routing: Routing, trouble: float, rounds: int) -> bool:
    """A rule of thumb: with room enough, the trouble falls as fast as 1 / rounds. A grid that lags behind that is
    likely to need widening anyway, and its rounds are the slowest by far.
    """
    return rounds >= _FIRST_LOOK and trouble > _MUCH_TROUBLE and trouble * rounds > _SWAMPED * prod(routing.shape)


def _with_room(routing: Routing) -> Routing:
    """With a new pool, if half of it is used up."""
    graph, grid, wires = routing
    if wires.end[0] < len(wires.pool) // 2:
        return routing
    return routing_of(graph, routing.shape, grid.site_of, routing.edges, grid.history)


def _gates_to_move(routing: Routing, round_number: int) -> Ints:
    """Those near a shared edge, and in turn the others of its neighbourhood, whose shorter wires leave more room."""
    grid = routing.grid
    shared = np.column_stack(np.divmod(np.flatnonzero(grid.users > 1) // 2, grid.width))
    places = np.column_stack(np.divmod(grid.site_of, grid.width))
    gaps = KDTree(shared).query(places, p=np.inf, distance_upper_bound=_NEIGHBOURHOOD + 0.5)[0]
    has_turn = (np.arange(len(gaps)) + round_number) % _ROUNDS_PER_MOVE == 0
    return np.flatnonzero((gaps <= _NEAR_TROUBLE) | (has_turn & (gaps <= _NEIGHBOURHOOD)))
