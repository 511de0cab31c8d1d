"""Lines up the boxes of each component, so that few clues are half done at any point.

The next boxes are always those of the half-done clue with the fewest cells left. Such a clue holds a slot in the state
of the sweep, with two fields: the mines and the safe cells that it still lacks. Both end at zero, and the slot is then
free for another clue. So each choice for a box changes the state by a constant, which is worked out here.
"""

from collections.abc import Container, Iterator
from math import comb

from pipeline.model.tiling import MAX_NEIGHBOURS
from pipeline.solving.positions.frontier import Frontier, OutOfReach

_MAX_SLOTS = 18  # with more, the sweep would have too many states
_CROWDED = 5  # from so many half-done clues on, a better choice pays for itself
_FIELD_BITS = MAX_NEIGHBOURS.bit_length() + 1  # with a sign
_SLOTS = [1 << 2 * _FIELD_BITS * slot for slot in reversed(range(_MAX_SLOTS))]  # each as 1 in its field of mines

SIGNS = sum(1 << _FIELD_BITS * field - 1 for field in range(1, 2 * _MAX_SLOTS + 1))
"""A state has one of these bits if any of its fields is negative."""

_MOST_WAYS = [comb(cells, cells // 2) for cells in range(MAX_NEIGHBOURS + 1)]

BoxStep = tuple[list[int], int, int]
"""A box's cells, the change of state if all are safe, and the further change for each mine."""


def components(frontier: Frontier) -> Iterator[tuple[list[BoxStep], int]]:
    """The steps of each component, and a bound on its number of solutions."""
    needs = frontier.needs
    boxes_of: dict[int, list[tuple[int, ...]]] = {clue: [] for clue in needs}
    sizes = dict.fromkeys(needs, 0)
    for clues, cells in frontier.boxes.items():
        for clue in clues:
            boxes_of[clue].append(clues)
            sizes[clue] += len(cells)
    waiting = dict(frontier.boxes)
    slots: dict[int, int] = {}
    free_slots = _SLOTS.copy()
    for chosen in sorted(needs, key=sizes.__getitem__):
        if chosen in slots:
            continue
        steps: list[BoxStep] = []
        cells_left: dict[int, int] = {}  # of the half-done clues
        bound = _MOST_WAYS[sizes[chosen]]
        while True:
            for clues in boxes_of[chosen]:
                if clues not in waiting:
                    continue
                cells = waiting.pop(clues)
                size = len(cells)
                opened = touched = 0
                for clue in clues:
                    if clue in cells_left:
                        slot, left = slots[clue], cells_left[clue] - size
                    elif free_slots:
                        slot = slots[clue] = free_slots.pop()
                        need, left = needs[clue], sizes[clue] - size
                        opened += slot * (need + (sizes[clue] - need << _FIELD_BITS))
                    else:
                        raise OutOfReach
                    touched += slot
                    cells_left[clue] = left
                for clue in clues:
                    if not cells_left[clue]:
                        del cells_left[clue]
                        free_slots.append(slots[clue])
                one_safe = touched << _FIELD_BITS
                steps.append((cells, opened - size * one_safe, one_safe - touched))
            if not cells_left:
                break
            if len(cells_left) < _CROWDED:
                chosen = min(cells_left, key=cells_left.__getitem__)
            else:
                chosen = _least_spreading(cells_left, boxes_of, slots)
            bound *= _MOST_WAYS[cells_left[chosen]]
        yield steps, bound


def _least_spreading(
    cells_left: dict[int, int], boxes_of: dict[int, list[tuple[int, ...]]], begun: Container[int]
) -> int:
    """The half-done clue whose boxes begin the fewest new clues."""

    def cost(clue: int) -> tuple[int, int]:
        return len({other for box in boxes_of[clue] for other in box if other not in begun}), cells_left[clue]

    return min(cells_left, key=cost)
