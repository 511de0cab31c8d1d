"""Places the gates on a grid of slots, so that the nets are short.

Annealing alone leaves a large circuit twisted and torn. So the gates are paired, the pairs are paired, and so on, until
a few hundred clusters are left. Those are annealed from a high temperature. Then each slot is halved, its cluster's two
members take the halves, and they are annealed from a temperature too low to undo the coarse order.
Last, the slots are moved to where the wires will push them, and the gates settle again at those distances.

Invariant: each node has a slot of its own.
"""

from math import isqrt, sqrt
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.reduction.routed.annealing import UNIT, Slots, anneal, slots_of
from pipeline.reduction.routed.hypergraph import Hypergraph, merged
from pipeline.reduction.routed.pairing import paired
from pipeline.reduction.routed.spreading import stretched_slots


class _Cooling(NamedTuple):
    """The first temperature is `warmth` slots' lengths for a node with one net."""

    warmth: float
    steps: int
    sweeps: int


# Boards depend on these, and a circuit must keep its board.
_COARSEST = 400
_FROM_CHAOS = _Cooling(warmth=4.0, steps=36, sweeps=48)
_REFINING = _Cooling(warmth=1.6, steps=16, sweeps=12)
_SETTLING = _Cooling(warmth=1.5, steps=28, sweeps=12)
_SETTLINGS = 2
_COOLING_RATE = 0.9
_TAKEN = 0.25  # the share of moves taken at which their reach stays as it is
_MIN_REACH = 2.0


def placed(graph: Hypergraph, fill: float, dice: Ints) -> Slots:
    levels, clusters = [merged(graph, np.arange(graph.num_nodes))], []
    while levels[-1].num_nodes > _COARSEST:
        clusters.append(paired(levels[-1]))
        levels.append(merged(levels[-1], clusters[-1]))
    slots = _in_order(levels[-1].num_nodes, is_tall=len(clusters) % 2 == 1)
    _cool(levels[-1], slots, _FROM_CHAOS, dice)
    for depth in reversed(range(len(clusters))):
        slots = _halved(slots, clusters[depth], is_tall=depth % 2 == 0)
        _cool(levels[depth], slots, _REFINING, dice)
    for _ in range(_SETTLINGS):
        slots = stretched_slots(graph, slots, fill)
        _cool(levels[0], slots, _SETTLING, dice)
    return slots


def _in_order(nodes: int, is_tall: bool) -> Slots:
    rows = max(1, isqrt(nodes // (1 + is_tall)))
    return _even_slots(rows, -(-nodes // rows), np.arange(nodes), is_tall)


def _halved(slots: Slots, cluster_of: Ints, is_tall: bool) -> Slots:
    """Slots that are tall, twice as high as wide, become square ones, and square ones tall."""
    is_second = np.ones(len(cluster_of), np.int64)
    is_second[np.unique(cluster_of, return_index=True)[1]] = 0
    (rows, cols), (row, col) = slots.shape, np.divmod(slots.slot_of[cluster_of], slots.cols)
    if is_tall:
        return _even_slots(2 * rows, cols, (2 * row + is_second) * cols + col, is_tall=False)
    return _even_slots(rows, 2 * cols, 2 * (row * cols + col) + is_second, is_tall=True)


def _even_slots(rows: int, cols: int, slot_of: Ints, is_tall: bool) -> Slots:
    width = round(UNIT / sqrt(1 + is_tall))
    row, col = np.divmod(np.arange(rows * cols), cols)
    return slots_of(cols, row * width * (1 + is_tall), col * width, slot_of)


def _cool(graph: Hypergraph, slots: Slots, cooling: _Cooling, dice: Ints) -> None:
    temperature, reach = cooling.warmth * UNIT * sqrt(len(graph.pins) / graph.num_nodes), _MIN_REACH + 1
    for _ in range(cooling.steps):
        taken = anneal(graph, slots, int(temperature), int(reach), cooling.sweeps, dice)
        reach *= 1 - _TAKEN + taken / (cooling.sweeps * graph.num_nodes)
        reach = min(max(_MIN_REACH, reach), max(slots.shape))
        temperature *= _COOLING_RATE
