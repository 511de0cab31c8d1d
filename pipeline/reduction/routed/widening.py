"""Makes room where nets still share edges, by putting empty rows and columns into the grid.

They go in twos, so that every site keeps its colour. A wire that crosses the place grows by two edges.
"""

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.reduction.routed.compass import EAST, SOUTH
from pipeline.reduction.routed.grid import Routing, routing_of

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
