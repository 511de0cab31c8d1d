"""Shortens the nets by swapping nodes on a grid of slots: simulated annealing.

A net's length is estimated from the box around its pins: half its perimeter, and for more than three pins a further
share that grows with the square roots of its area and of their number, as a Steiner tree over random points does.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.reduction.routed.compiled import inner, kernel, roll
from pipeline.reduction.routed.hypergraph import Hypergraph

UNIT = 64  # of length: about the distance between two slots
EMPTY = -1
STEINER = 0.64
_TOP, _BOTTOM, _LEFT, _RIGHT, _LENGTH = range(5)  # the columns of a table of boxes
_LUCK_BITS = 8
# Quantiles of the exponential distribution, in fixed point. A move may cost this much times the temperature.
_LUCK = np.array([round(-math.log((step + 0.5) / 1024) * 2**_LUCK_BITS) for step in range(1024)], np.int64)


class Slots(NamedTuple):
    """By slot, row after row of `cols`: its node, and where it lies. By node: its slot, and the same place."""

    cols: int
    node_at: Ints
    y_at: Ints
    x_at: Ints
    slot_of: Ints
    y: Ints
    x: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.node_at) // self.cols, self.cols


def slots_of(cols: int, y_at: Ints, x_at: Ints, slot_of: Ints) -> Slots:
    node_at = np.full(len(y_at), EMPTY, np.int64)
    node_at[slot_of] = np.arange(len(slot_of))
    return Slots(cols, node_at, y_at, x_at, slot_of, y_at[slot_of], x_at[slot_of])


@inner
def _measure(graph: Hypergraph, slots: Slots, net: int, boxes: Ints, into: int) -> None:
    first = graph.pins[graph.first_pin[net]]
    top = bottom = slots.y[first]
    left = right = slots.x[first]
    for pin in range(graph.first_pin[net] + 1, graph.first_pin[net + 1]):
        y, x = slots.y[graph.pins[pin]], slots.x[graph.pins[pin]]
        top, bottom, left, right = min(top, y), max(bottom, y), min(left, x), max(right, x)
    boxes[into, _TOP], boxes[into, _BOTTOM], boxes[into, _LEFT], boxes[into, _RIGHT] = top, bottom, left, right
    height, width = bottom - top, right - left
    boxes[into, _LENGTH] = height + width
    pins = graph.first_pin[net + 1] - graph.first_pin[net]
    if pins > 3:
        boxes[into, _LENGTH] += int(STEINER * math.sqrt(height * width) * (math.sqrt(pins) - math.sqrt(3)))


@inner
def _is_within(boxes: Ints, net: int, slots: Slots, slot: int) -> bool:
    y, x = slots.y_at[slot], slots.x_at[slot]
    return (boxes[net, _TOP] < y) & (y < boxes[net, _BOTTOM]) & (boxes[net, _LEFT] < x) & (x < boxes[net, _RIGHT])


@inner
def _put(slots: Slots, node: int, slot: int) -> None:
    slots.node_at[slot] = node
    if node != EMPTY:
        slots.slot_of[node], slots.y[node], slots.x[node] = slot, slots.y_at[slot], slots.x_at[slot]


@kernel
def anneal(graph: Hypergraph, slots: Slots, temperature: int, reach: int, sweeps: int, dice: Ints) -> int:
    """Offers each node `sweeps` moves of up to `reach` slots. Returns how many were taken."""
    num_nets, num_nodes = len(graph.first_pin) - 1, len(slots.slot_of)
    boxes = np.empty((num_nets, _LENGTH + 1), np.int64)
    new_boxes, changed = np.empty((2 * num_nets, _LENGTH + 1), np.int64), np.empty(2 * num_nets, np.int64)
    for net in range(num_nets):
        _measure(graph, slots, net, boxes, net)

    taken = 0
    for move in range(sweeps * num_nodes):
        node = move % num_nodes
        down, right = roll(dice, 2 * reach + 1) - reach, roll(dice, 2 * reach + 1) - reach
        home = slots.slot_of[node]
        slot = home + down * slots.cols + right
        if slot == home or not (0 <= home % slots.cols + right < slots.cols and 0 <= slot < len(slots.node_at)):
            continue
        other = slots.node_at[slot]
        _put(slots, node, slot)
        _put(slots, other, home)

        # A net that has both nodes is measured twice, and found unchanged both times.
        count = growth = 0
        for moved in (node, other):
            if moved != EMPTY:
                for index in range(graph.first_net[moved], graph.first_net[moved + 1]):
                    net = graph.nets[index]
                    if not (_is_within(boxes, net, slots, home) and _is_within(boxes, net, slots, slot)):
                        _measure(graph, slots, net, new_boxes, count)
                        growth += new_boxes[count, _LENGTH] - boxes[net, _LENGTH]
                        changed[count] = net
                        count += 1

        if growth <= temperature * _LUCK[roll(dice, len(_LUCK))] >> _LUCK_BITS:
            taken += 1
            for index in range(count):
                for column in range(_LENGTH + 1):
                    boxes[changed[index], column] = new_boxes[index, column]
        else:
            _put(slots, node, home)
            _put(slots, other, slot)
    return taken
