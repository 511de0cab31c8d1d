"""The components of the frontier, each as a layered graph whose paths are its solutions.

The *frontier* is the unknown cells that touch a clue, and the other unknown cells are *spare*. Cells that touch the
same clues are interchangeable, and form a *box*. A component is built one box at a time. A node says how many mines
each unfinished clue still needs, in three bits of its key, and an edge puts some mines into the next box:

    cells   a 1 b 1 c        box a      box b      box c
                          start --0--> (1) --1--> (0) --0--> end
                                --1--> (0) --0--> (1) --1--> end

A box is certain if all the edges on complete paths agree. That takes no arithmetic, so it is exact. `weights` counts
the paths, which is needed only if no component has a certain cell.

A component is kept until one of its clues changes. The graphs are appended to arrays of a fixed size, which are emptied
when they are full. A position is *too hard* if its components do not fit even then.
"""

from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.compiled import subkernel
from pipeline.solving.play.grid import (
    BIT_COUNT,
    CHANGED,
    CLUE,
    DECIDED,
    MINE,
    SAFE,
    UNKNOWN,
    Fields,
    Grid,
    Records,
    decide,
    neighbour,
    next_clue,
    queue_clue,
    record_type,
)

BUILT, IMPOSSIBLE, TOO_LARGE = range(3)  # how building a component ends

_SLOTS, _SLOT_BITS, _SLOT_MASK = 21, 3, 7  # a clue that needs 8 mines never gets here
_HASH_PRIME = 2**31 - 1
_MAX_FAILURES = 8  # in one update, since the clues of one huge component would each try again

_COMPONENT = record_type(
    first_box="i4",
    end_box="i4",
    first_node="i4",
    last_node="i4",  # where all complete paths end
    cells="i4",
    weights="i4",  # where `weights` keeps its numbers, or 0 until it has counted the paths
    solutions="f8",
    is_weighed="?",  # its boxes have their chances, and those do not depend on the mine total
    is_replaced="?",  # while a guess is being tried out
)
_BOX = record_type(first_cell="i4", cells="i4", first_edge="i4", end_edge="i4", chance="f8")
_NODE = record_type(
    key="i8",
    least="i4",  # the fewest mines on a path to this node
    most="i4",
    numbers="i4",  # where `weights` keeps its numbers
    is_live="?",  # it lies on a complete path
)
_EDGE = record_type(source="i4", target="i4", mines="i4")
_SLOT = record_type(clue="i8", cells_left="i8")
_USED = record_type(
    components="i8",
    boxes="i8",
    cells="i8",
    nodes="i8",
    edges="i8",
    numbers="i8",
    visits="i8",
    serial="i8",  # counts all nodes ever made, so that old entries of the hash table can be told from new ones
    effort="i8",  # counts the edges that have been made in this game
    spare_chance="f8",
    was_rounded_up="?",  # see `weights`
)


class Frontier(NamedTuple):
    """`cells` lists the cells of each box. `used` says how much of each array is filled."""

    components: Records
    boxes: Records
    cells: Ints
    nodes: Records
    edges: Records
    used: Fields
    table: Ints
    slots: Records
    group: Ints  # the cells that are about to be boxed, above the slots of their clues


def new_frontier(num_cells: int, max_edges: int) -> Frontier:
    """Allocate the arrays. Memory that is never used costs nothing."""
    room = 4 * num_cells + 8
    return Frontier(
        components=np.zeros(room, _COMPONENT),
        boxes=np.zeros(room, _BOX),
        cells=np.zeros(room, np.int32),
        nodes=np.zeros(max_edges, _NODE),
        edges=np.zeros(max_edges, _EDGE),
        used=np.zeros(1, _USED),
        table=np.zeros(4 * max_edges + 16, np.int64),
        slots=np.zeros(_SLOTS, _SLOT),
        group=np.zeros((2, 8), np.int64),
    )


@subkernel
def empty_frontier(frontier: Frontier) -> None:
    used = frontier.used[0]
    used.components = used.boxes = used.cells = used.nodes = used.edges = 0
    used.numbers = 1  # the first number is always zero


@subkernel
def restart_frontier(grid: Grid, frontier: Frontier) -> None:
    """Forget every component, and queue all unfinished clues. What is built next depends only on the position."""
    empty_frontier(frontier)
    cells = grid.cells
    while grid.queues[CHANGED, 0]:
        next_clue(cells, grid.queues, CHANGED)
    for cell in range(len(cells)):
        cells[cell].component = -1
        if cells[cell].state == CLUE and cells[cell].unknown:
            queue_clue(cells, grid.queues, CHANGED, cell)


# Building one component


@subkernel
def _activate(cells: Records, slots: Records, clue: int, visit: int) -> bool:
    """Give a clue a free slot, if there is one."""
    for slot in range(_SLOTS):
        if not slots[slot].cells_left:
            slots[slot].clue, slots[slot].cells_left = clue, BIT_COUNT[cells[clue].unknown]
            cells[clue].visit, cells[clue].slot = visit, slot
            return True
    return False


@subkernel
def _add_layer(frontier: Frontier, first: int, clues: int, size: int, new_needs: int) -> int:
    """Extend the nodes from `first` on by a box that touches the slots in `clues`. Return how building goes."""
    nodes, edges, table, slots, used = frontier.nodes, frontier.edges, frontier.table, frontier.slots, frontier.used[0]
    end = num_nodes = used.nodes
    num_edges, most_new = used.edges, (end - first) * (size + 1)
    if max(num_nodes, num_edges) + most_new > len(edges):
        return TOO_LARGE
    mask, one_mine, slot = 15, 0, 0
    while mask < 2 * most_new:
        mask = 2 * mask + 1
    while clues >> slot:
        if clues >> slot & 1:
            slots[slot].cells_left -= size
            one_mine += 1 << _SLOT_BITS * slot
        slot += 1
    num_slots, first_serial = slot, used.serial + 1
    for source in range(first, end):
        key, fewest, most = nodes[source].key + new_needs, 0, size
        for slot in range(num_slots):
            if clues >> slot & 1:
                need = key >> _SLOT_BITS * slot & _SLOT_MASK
                fewest, most = max(fewest, need - slots[slot].cells_left), min(most, need)
        for mines in range(fewest, most + 1):
            new_key = key - mines * one_mine
            place = new_key % _HASH_PRIME * 48271 % _HASH_PRIME & mask
            while table[place] >= first_serial and nodes[end + table[place] - first_serial].key != new_key:
                place = place + 1 & mask
            least, greatest = nodes[source].least + mines, nodes[source].most + mines
            if table[place] < first_serial:
                table[place] = first_serial + num_nodes - end
                node = nodes[num_nodes]
                node.key, node.least, node.most, node.is_live = new_key, least, greatest, False
                num_nodes += 1
            target = end + table[place] - first_serial
            nodes[target].least, nodes[target].most = min(nodes[target].least, least), max(nodes[target].most, greatest)
            edges[num_edges].source, edges[num_edges].target, edges[num_edges].mines = source, target, mines
            num_edges += 1
    used.serial += num_nodes - end
    used.effort += num_edges - used.edges
    used.nodes, used.edges = num_nodes, num_edges
    return BUILT if num_nodes > end else IMPOSSIBLE


@subkernel
def build_component(grid: Grid, frontier: Frontier, start: int) -> int:
    """Append the component of a clue, and return how that went.

    The next clue to finish is always the one with the fewest cells left, which keeps few clues unfinished at a time.
    """
    cells, slots, group, used, pitch = grid.cells, frontier.slots, frontier.group, frontier.used[0], grid.info[0].pitch
    used.visits += 1
    visit, component = used.visits, frontier.components[used.components]
    if used.nodes == len(frontier.nodes):
        return TOO_LARGE
    component.first_box, component.first_node, first_cell = used.boxes, used.nodes, used.cells
    layer, root = used.nodes, frontier.nodes[used.nodes]
    root.key, root.least, root.most, root.is_live = 0, 0, 0, False
    used.nodes += 1
    for slot in range(_SLOTS):
        slots[slot].cells_left = 0
    _activate(cells, slots, start, visit)
    new_needs, num_slots = int(cells[start].need), 1
    while True:
        clue, fewest = -1, 9
        for slot in range(num_slots):
            if 0 < slots[slot].cells_left < fewest:
                clue, fewest = slots[slot].clue, slots[slot].cells_left
        if clue < 0:
            break
        if used.cells + fewest > len(frontier.cells):
            return TOO_LARGE

        count = 0
        for direction in range(8):
            cell = neighbour(clue, direction, pitch)
            if cells[cell].state != UNKNOWN or cells[cell].visit == visit:
                continue
            cells[cell].visit, clues = visit, 0
            for onward in range(8):
                other = neighbour(cell, onward, pitch)
                if cells[other].state == CLUE:
                    if cells[other].visit != visit:
                        if not _activate(cells, slots, other, visit):
                            return TOO_LARGE
                        new_needs += np.int64(cells[other].need) << _SLOT_BITS * cells[other].slot
                        num_slots = max(num_slots, cells[other].slot + 1)
                    clues |= 1 << cells[other].slot
            group[0, count], group[1, count] = cell, clues
            count += 1

        for first in range(count):
            clues = group[1, first]
            if not clues:
                continue
            box = frontier.boxes[used.boxes]
            box.first_cell, box.first_edge = used.cells, used.edges
            for member in range(first, count):
                if group[1, member] == clues:
                    frontier.cells[used.cells], group[1, member] = group[0, member], 0
                    used.cells += 1
            box.cells, next_layer = used.cells - box.first_cell, used.nodes
            ending = _add_layer(frontier, layer, clues, int(box.cells), new_needs)
            if ending != BUILT:
                return ending
            box.end_edge, layer, new_needs = used.edges, next_layer, 0
            used.boxes += 1

    component.end_box, component.last_node, component.cells = used.boxes, layer, used.cells - first_cell
    component.weights, component.is_weighed, component.is_replaced = 0, False, False
    used.components += 1
    _mark_live_nodes(frontier, component)
    return BUILT


@subkernel
def _mark_live_nodes(frontier: Frontier, component: Fields) -> None:
    """Find the complete paths. A box gets the chance 0 or 1 if they all agree on it, and otherwise a half."""
    nodes = frontier.nodes
    nodes[component.last_node].is_live = True
    for index in range(component.end_box - 1, component.first_box - 1, -1):
        box, can_be_mine, can_be_safe = frontier.boxes[index], False, False
        for number in range(box.first_edge, box.end_edge):
            edge = frontier.edges[number]
            if nodes[edge.target].is_live:
                nodes[edge.source].is_live = True
                can_be_mine |= edge.mines > 0
                can_be_safe |= edge.mines < box.cells
        box.chance = 0.5 if can_be_mine and can_be_safe else 1.0 * can_be_mine


# Keeping the components up to date


@subkernel
def cell_range(frontier: Frontier, component: Fields) -> range:
    """Return the places of a component's cells in `frontier.cells`."""
    first = frontier.boxes[component.first_box].first_cell
    return range(first, first + component.cells)


@subkernel
def decide_certain_boxes(grid: Grid, frontier: Frontier, component: Fields) -> None:
    for index in range(component.first_box, component.end_box):
        box = frontier.boxes[index]
        if box.chance == 0 or box.chance == 1:
            for place in range(box.first_cell, box.first_cell + box.cells):
                decide(grid, int(frontier.cells[place]), MINE if box.chance else SAFE)


@subkernel
def _drop_outdated(grid: Grid, frontier: Frontier) -> None:
    """Remove the components that have lost a cell, either to a decision or to a newer component."""
    kept, used = 0, frontier.used[0]
    for index in range(used.components):
        places, is_current = cell_range(frontier, frontier.components[index]), True
        for place in places:
            cell = grid.cells[frontier.cells[place]]
            is_current &= cell.state == UNKNOWN and cell.component == index
        if is_current:
            for place in places:
                grid.cells[frontier.cells[place]].component = kept
            frontier.components[kept] = frontier.components[index]
            kept += 1
    used.components = kept


@subkernel
def update_frontier(grid: Grid, frontier: Frontier) -> bool:
    """Build the component of each changed clue, and decide its certain cells. Return False if that is too hard."""
    used = frontier.used[0]
    while True:
        started_empty, earlier_visits, failures = used.nodes == 0, used.visits, 0
        while grid.queues[CHANGED, 0] and failures < _MAX_FAILURES:
            clue = next_clue(grid.cells, grid.queues, CHANGED)
            if not grid.cells[clue].unknown or grid.cells[clue].visit > earlier_visits:
                continue
            before = used.boxes, used.cells, used.nodes, used.edges
            ending = build_component(grid, frontier, clue)
            if ending == BUILT:
                component = frontier.components[used.components - 1]
                for place in cell_range(frontier, component):
                    grid.cells[frontier.cells[place]].component = used.components - 1
                decide_certain_boxes(grid, frontier, component)
            else:
                grid.info[0].is_broken |= ending == IMPOSSIBLE
                used.boxes, used.cells, used.nodes, used.edges = before
                failures += 1
        if not failures:
            _drop_outdated(grid, frontier)
            return True
        restart_frontier(grid, frontier)
        if grid.queues[DECIDED, 0] or started_empty:
            return grid.queues[DECIDED, 0] > 0
