"""Which cell to open when none is certainly safe: the choices of the players `safest` and `best`.

If few placements are left, `best` has `endgame` find the optimal move. Otherwise it looks one move ahead. It tries each
possible clue of the safer cells, and scores a cell by the chance of surviving both this move and the next, with a bonus
for the chance that the next move is certain. That follows the idea that David Hill describes in the README of
JSMinesweeper. His other rule, to make unavoidable guesses first, made no measurable difference here.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats, Ints
from pipeline.core.compiled import random_below, subkernel
from pipeline.solving.play.endgame import MAX_CELLS, Endgame, best_move, list_placements, new_endgame
from pipeline.solving.play.frontier import (
    BUILT,
    Frontier,
    build_component,
    cell_range,
    restart_frontier,
    update_frontier,
)
from pipeline.solving.play.grid import (
    BIT_COUNT,
    CLUE,
    MINE,
    UNKNOWN,
    Grid,
    Records,
    neighbour,
    record_type,
    suppose,
)
from pipeline.solving.play.weights import Numbers, frontier_bounds, weigh

_TIE = 1e-9  # chances that differ by less than this share differ only by rounding
_MAX_PLACEMENTS, _MAX_ENDGAME_WORK = 2000, 20_000_000  # higher limits cost time, for no measurable gain
_MAX_CANDIDATES = 48
_CHOICE = record_type(key="i8", cell="i8")
_NUM_CHOICES = 1 << 12
_PRIME = 2**31 - 1

# These two were chosen on expert games of seed 1001, so the win rate must be measured on other seeds.
_PROGRESS_BONUS = 0.1
_SECOND_SAFEST_WEIGHT = 0.35  # in the safety of the next move, which favours a position that has several good cells


class Guesser(NamedTuple):
    """The working memory of `best`. `choices` remembers recent guesses, since the first positions of games recur."""

    endgame: Endgame
    chances: Floats  # of each cell
    candidates: Ints
    choices: Records


def new_guesser(grid: Grid) -> Guesser:
    chances, candidates = np.zeros(len(grid.cells)), np.zeros(_MAX_CANDIDATES + 1, np.int64)
    return Guesser(new_endgame(_MAX_PLACEMENTS), chances, candidates, np.zeros(_NUM_CHOICES, _CHOICE))


@subkernel
def write_chances(grid: Grid, frontier: Frontier, chances: Floats) -> None:
    """Give each cell of a weighed position its chance of a mine."""
    for cell in range(len(chances)):
        state = grid.cells[cell].state
        chances[cell] = frontier.used[0].spare_chance if state == UNKNOWN else 1.0 * (state == MINE)
    for index in range(frontier.used[0].components):
        component = frontier.components[index]
        for number in range(component.first_box, component.end_box):
            box = frontier.boxes[number]
            for place in range(box.first_cell, box.first_cell + box.cells):
                chances[frontier.cells[place]] = box.chance


@subkernel
def safest_cell(grid: Grid, chances: Floats, rng: Ints) -> int:
    """Return an unknown cell with the least chance of a mine, chosen uniformly among the ties."""
    least, ties = 2.0, 0
    for cell in range(len(chances)):
        if grid.cells[cell].state == UNKNOWN:
            least = min(least, chances[cell])
    least *= 1 + _TIE
    for cell in range(len(chances)):
        ties += grid.cells[cell].state == UNKNOWN and chances[cell] <= least
    chosen = random_below(rng, ties)
    for cell in range(len(chances)):
        chosen -= grid.cells[cell].state == UNKNOWN and chances[cell] <= least
        if chosen < 0:
            return cell
    return -1


# Looking one move ahead


@subkernel
def _next_safety(grid: Grid, frontier: Frontier) -> float:
    """Return the safety of the next move in a weighed position, which is 1 only if that move is certain."""
    used, least, second = frontier.used[0], 1.0, 1.0
    spare = grid.info[0].unknown - frontier_bounds(frontier)[0]
    if spare:
        least = used.spare_chance
        second = least if spare > 1 else 1.0
    for index in range(used.components):
        component = frontier.components[index]
        for number in range(component.first_box, component.first_box if component.is_replaced else component.end_box):
            box = frontier.boxes[number]
            if box.chance < least:
                least, second = box.chance, box.chance if box.cells > 1 else least
            else:
                second = min(second, box.chance)
    if least == 0 or least == 1:  # in the second case the game is won
        return 1.0
    return 1 - least - _SECOND_SAFEST_WEIGHT * (second - least)


@subkernel
def _replace_components(grid: Grid, frontier: Frontier, cell: int, is_replaced: bool) -> None:
    """Mark the components that opening a cell would change."""
    for direction in range(9):
        other = grid.cells[cell if direction == 8 else neighbour(cell, direction, grid.info[0].pitch)]
        if other.state == UNKNOWN and other.component >= 0:
            frontier.components[other.component].is_replaced = is_replaced


@subkernel
def _weigh_outcome(grid: Grid, frontier: Frontier, numbers: Numbers, cell: int) -> float:
    """Build the components around a cell that is supposed to be open, and weigh the position."""
    earlier_visits = frontier.used[0].visits
    for direction in range(8, -1, -1):
        clue = cell if direction == 8 else neighbour(cell, direction, grid.info[0].pitch)
        own = grid.cells[clue]
        is_unbuilt = own.state == CLUE and own.unknown > 0 and own.visit <= earlier_visits
        if is_unbuilt and build_component(grid, frontier, clue) != BUILT:
            return -math.inf
    return weigh(grid, frontier, numbers)


@subkernel
def _score(
    grid: Grid, frontier: Frontier, numbers: Numbers, guesser: Guesser, cell: int, log_count: float, to_beat: float
) -> float:
    """Return the score of opening a cell, or a lower one as soon as it is clear that it cannot beat `to_beat`.

    A cell that can show only one clue tells nothing, and scores almost 0.
    """
    own, used, info, safety = grid.cells[cell], frontier.used[0], grid.info[0], 1 - guesser.chances[cell]
    before, need = (used.components, used.boxes, used.cells, used.nodes, used.edges, used.numbers), own.need
    _replace_components(grid, frontier, cell, True)
    suppose(grid.cells, info.pitch, cell, 0)
    own.state = CLUE
    info.unknown -= 1
    survival, progress, untried, outcomes = 0.0, 0.0, safety, 0
    for mines in range(min(BIT_COUNT[own.unknown], 7) + 1):
        own.need = mines
        chance = math.exp(_weigh_outcome(grid, frontier, numbers, cell) - log_count)
        if chance > 0:  # and not NaN
            next_safety = _next_safety(grid, frontier)
            survival += chance * next_safety
            progress += chance * (next_safety == 1)
            untried, outcomes = untried - chance, outcomes + 1
        used.components, used.boxes, used.cells, used.nodes, used.edges, used.numbers = before
        if untried < _TIE or (survival + untried) * (1 + _PROGRESS_BONUS * (progress + untried)) <= to_beat:
            break
    own.state, own.need = UNKNOWN, need
    info.unknown += 1
    suppose(grid.cells, info.pitch, cell, 0)
    _replace_components(grid, frontier, cell, False)
    if outcomes == 1 and untried < _TIE:
        return _TIE * safety
    return survival * (1 + _PROGRESS_BONUS * progress)


@subkernel
def _add_candidate(guesser: Guesser, count: int, cell: int) -> int:
    """Insert a cell among the `count` candidates, which are sorted with the safest first. Return their new number."""
    place = count
    while place and guesser.chances[guesser.candidates[place - 1]] > guesser.chances[cell] * (1 + _TIE):
        guesser.candidates[place] = guesser.candidates[place - 1]
        place -= 1
    guesser.candidates[place] = cell
    return min(count + 1, _MAX_CANDIDATES)


@subkernel
def _all_candidates(grid: Grid, guesser: Guesser) -> int:
    """List the unknown cells. Of those far from every clue, only one with the fewest neighbours is worth trying."""
    cells, count, remote = grid.cells, 0, -1
    for cell in range(len(cells)):
        if cells[cell].state != UNKNOWN:
            continue
        is_near = cells[cell].component >= 0
        for direction in range(8):
            other = cells[neighbour(cell, direction, grid.info[0].pitch)]
            is_near |= other.state == UNKNOWN and other.component >= 0
        if not is_near:
            if cells[cell].unknown and (
                remote < 0 or BIT_COUNT[cells[cell].unknown] < BIT_COUNT[cells[remote].unknown]
            ):
                remote = cell
        else:
            count = _add_candidate(guesser, count, cell)
    if remote >= 0:
        count = min(count, _MAX_CANDIDATES - 1)
        count = _add_candidate(guesser, count, remote)
    return count


@subkernel
def _look_ahead(grid: Grid, frontier: Frontier, numbers: Numbers, guesser: Guesser, log_count: float) -> int:
    """Return the best of the candidates, or -1 if there is none."""
    count = _all_candidates(grid, guesser)
    best, best_score = guesser.candidates[0] if count else -1, 0.0
    for index in range(count if count > 1 else 0):
        cell = guesser.candidates[index]
        safety = 1 - guesser.chances[cell]
        if safety * (1 + _PROGRESS_BONUS * safety) <= best_score:
            break
        score = _score(grid, frontier, numbers, guesser, cell, log_count, best_score)
        if score > best_score * (1 + _TIE):
            best, best_score = cell, score
    return best


# Choosing the guess


@subkernel
def list_all_placements(grid: Grid, frontier: Frontier, endgame: Endgame) -> int:
    """List the placements of all unknown cells, as `list_placements` does. The frontier goes first, to prune early."""
    count = 0
    if grid.info[0].unknown > MAX_CELLS:
        return -1
    for index in range(frontier.used[0].components):
        for place in cell_range(frontier, frontier.components[index]):
            endgame.cells[count] = frontier.cells[place]
            count += 1
    for cell in range(len(grid.cells)):
        if grid.cells[cell].state == UNKNOWN and grid.cells[cell].component < 0:
            endgame.cells[count] = cell
            count += 1
    return list_placements(grid, endgame, count, grid.info[0].mines)


@subkernel
def _choose(grid: Grid, frontier: Frontier, numbers: Numbers, guesser: Guesser, log_count: float) -> int:
    endgame, has_few = guesser.endgame, log_count < math.log(_MAX_PLACEMENTS + 0.5)
    found = list_all_placements(grid, frontier, endgame) if has_few else 0
    cell = best_move(endgame, grid.info[0].unknown, found, _MAX_ENDGAME_WORK) if found > 0 else -1
    if cell >= 0:
        return cell
    return _look_ahead(grid, frontier, numbers, guesser, log_count)


@subkernel
def best_cell(grid: Grid, frontier: Frontier, numbers: Numbers, guesser: Guesser) -> int:
    """Return the guess of `best`, or -1 if it has no preference.

    The frontier is built afresh, so that the choice depends only on the position. A remembered choice is then the same
    as a new one, and no game depends on those before it.
    """
    restart_frontier(grid, frontier)
    log_count = weigh(grid, frontier, numbers) if update_frontier(grid, frontier) else math.nan
    if math.isnan(log_count):
        return -1
    low = high = grid.info[0].mines
    for cell in range(len(grid.cells)):
        code = 16 * np.int64(grid.cells[cell].state) + grid.cells[cell].need + 8
        low, high = (low * 48271 + code) % _PRIME, (high * 69621 + code) % _PRIME
    key, remembered = high << 31 | low, guesser.choices[low % _NUM_CHOICES]
    if remembered.key != key or grid.cells[remembered.cell].state != UNKNOWN:
        write_chances(grid, frontier, guesser.chances)
        remembered.key, remembered.cell = key, _choose(grid, frontier, numbers, guesser, log_count)
    return remembered.cell
