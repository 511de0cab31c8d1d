"""One round of the nets' negotiation for edges, after McMurchie and Ebeling's PathFinder.

Nets may share an edge, at a price that rises with the `pressure`, and with each round for which the edge has been
shared. So the net that has the best way round takes it. Gates join in: one moves if its nets are cheaper for it.
"""

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.reduction.routed.compiled import inner, kernel, roll
from pipeline.reduction.routed.grid import FREE, Grid, Routing, Wires
from pipeline.reduction.routed.maze import NOWHERE
from pipeline.reduction.routed.mending import FAILED, UNLIMITED, Bench, lay, lift, make_room, mend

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
