"""A tree decomposition of a graph, by eliminating the node of least degree again and again.

To eliminate a node is to join its neighbours to one another and take it out. The node and those neighbours are
a *bag*. Its parent in the tree is the bag of the neighbour that goes first.

Invariant: the neighbours of a node at its turn all stand in its parent's bag.

A ring of four has width 2. Taking out node 0 joins 1 to 3:

>>> eliminate(4, [[0, 1], [1, 2], [2, 3], [3, 0]])
Elimination(order=[0, 1, 2, 3], neighbours=[{1, 3}, {2, 3}, {3}, set()])
"""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

from pipeline.core.errors import LimitError

_MAX_WIDTH = 400


class Elimination(NamedTuple):
    order: list[int]
    neighbours: list[set[int]]  # of each node, at its turn


def too_wide(width: int | str) -> LimitError:
    return LimitError(f"the tree decomposition has width {width}, and its tables are too large")


def eliminate(count: int, cliques: Iterable[list[int]]) -> Elimination:
    """For the graph on `count` nodes in which those of each clique are joined."""
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for clique in cliques:
        for node in clique:
            neighbours[node].update(clique)
    for node, others in enumerate(neighbours):
        others.discard(node)
    heap = sorted([(len(others), node) for node, others in enumerate(neighbours)])
    order, is_gone = [], [False] * count
    while heap:
        degree, node = heapq.heappop(heap)
        others = neighbours[node]
        if is_gone[node] or degree != len(others):  # a change of degree leaves the old entry in the heap
            continue
        if degree > _MAX_WIDTH:
            raise too_wide(f"over {_MAX_WIDTH}")
        is_gone[node] = True
        order.append(node)
        for other in others:
            theirs = neighbours[other]
            old_degree = len(theirs)
            theirs |= others
            theirs.discard(other)
            theirs.discard(node)
            if len(theirs) != old_degree:
                heapq.heappush(heap, (len(theirs), other))
    return Elimination(order, neighbours)
