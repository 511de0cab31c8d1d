"""Routes all nets of a spread placement: rounds of negotiation, and a wider grid whenever they stall.

It always ends. Each `_PATIENCE` rounds either cut the trouble by a fixed share or widen the grid, which may not
outgrow a given number of sites.
"""

from math import inf, prod

import numpy as np
from scipy.spatial import KDTree

from pipeline.core.arrays import Ints
from pipeline.reduction.routed.grid import Routing, routing_of
from pipeline.reduction.routed.hypergraph import Hypergraph
from pipeline.reduction.routed.mending import bench_of
from pipeline.reduction.routed.negotiation import move_gates, reroute
from pipeline.reduction.routed.spreading import Spread
from pipeline.reduction.routed.widening import widened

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
