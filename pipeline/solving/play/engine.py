"""The compiled game loop of the built-in players, and the same reasoning applied to a single position.

Only `_open` reads the hidden clues, and only for a cell that the player has chosen. Everything that decides a move sees
just the `Grid`.
"""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Floats, Ints
from pipeline.core.compiled import kernel, subkernel
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.game import neighbour_counts
from pipeline.model.play import Action, Deal, Outcome, Record
from pipeline.solving.play import Player
from pipeline.solving.play.endgame import HAS_MINE, Endgame, new_endgame
from pipeline.solving.play.frontier import (
    Frontier,
    decide_certain_boxes,
    empty_frontier,
    new_frontier,
    restart_frontier,
    update_frontier,
)
from pipeline.solving.play.grid import (
    BORDER,
    DECIDED,
    MINE,
    OPENING,
    SAFE,
    UNKNOWN,
    Grid,
    apply_a_pair,
    apply_single_clues,
    clear_grid,
    decide,
    neighbour,
    new_grid,
    padded,
    pop,
    push,
    reveal,
    unpadded,
)
from pipeline.solving.play.guessing import (
    Guesser,
    best_cell,
    list_all_placements,
    new_guesser,
    safest_cell,
    write_chances,
)
from pipeline.solving.play.weights import Numbers, frontier_bounds, weigh
from pipeline.solving.settings import threshold

_SINGLE, _CERTAIN, _SAFEST, _BEST = range(4)
_DECIDED_SOME, _STUCK, _TOO_HARD = range(3)  # how a round of deduction ends

_MAX_EDGES = 4_000_000  # in the graphs of one position, besides four for each cell
_NUMBERS_PER_EDGE = 4

# Kernels take these as plain numbers.
_GIVEN, _GIVEN_FLAG, _SPREAD, _OPENED, _GUESSED, _FLAGGED = map(
    int, (Action.GIVEN, Action.GIVEN_FLAG, Action.SPREAD, Action.OPENED, Action.GUESSED, Action.FLAGGED)
)
_WON, _LOST, _STOPPED, _UNFINISHED = map(int, (Outcome.WON, Outcome.LOST, Outcome.STOPPED, Outcome.TOO_HARD))


# Deduction


@subkernel
def _start(grid: Grid, frontier: Frontier, mines: int) -> None:
    clear_grid(grid, mines)
    empty_frontier(frontier)
    used = frontier.used[0]
    used.visits, used.effort, used.was_rounded_up = 0, 0, False


@subkernel
def _total_may_decide(grid: Grid, frontier: Frontier) -> bool:
    """Return False if the spare cells can make up for any number of mines in the frontier, and are not certain."""
    cells, least, most = frontier_bounds(frontier)
    spare, fewest_left, most_left = grid.info[0].unknown - cells, grid.info[0].mines - most, grid.info[0].mines - least
    return not (0 <= fewest_left < spare and 0 < most_left <= spare)


@subkernel
def _deduce(grid: Grid, frontier: Frontier, numbers: Numbers, needs_chances: bool) -> int:
    """Decide some cells by the cheapest method that can. If none can, a position that `needs_chances` is weighed."""
    if apply_a_pair(grid):
        return _DECIDED_SOME
    if not update_frontier(grid, frontier):
        return _TOO_HARD
    if grid.queues[DECIDED, 0]:
        return _DECIDED_SOME
    if not (needs_chances or _total_may_decide(grid, frontier)):
        return _STUCK
    log_count = weigh(grid, frontier, numbers)
    if math.isnan(log_count):  # the numbers of outdated components may have taken the room
        restart_frontier(grid, frontier)
        log_count = weigh(grid, frontier, numbers) if update_frontier(grid, frontier) else math.nan
    if not math.isfinite(log_count):
        return _TOO_HARD
    used = frontier.used[0]
    if used.spare_chance == 0 or used.spare_chance == 1:
        for cell in range(len(grid.cells)):
            if grid.cells[cell].state == UNKNOWN and grid.cells[cell].component < 0:
                decide(grid, cell, MINE if used.spare_chance else SAFE)
    for index in range(used.components):
        decide_certain_boxes(grid, frontier, frontier.components[index])
    return _DECIDED_SOME if grid.queues[DECIDED, 0] else _STUCK


# Games


class _Game(NamedTuple):
    """The hidden clues of one game, with `HAS_MINE` for a mine, and its rows of the `Record`. All are padded."""

    clues: Ints
    turns: Ints
    actions: Ints


@subkernel
def _open(grid: Grid, game: _Game, first: int, turn: int, action: int) -> int:
    """Open a cell, and the neighbours of every zero in turn. Return how many cells opened, or -1 for a mine."""
    game.turns[first], game.actions[first] = turn, action
    if game.clues[first] == HAS_MINE:
        return -1
    opened = 0
    push(grid.queues, OPENING, first)
    while grid.queues[OPENING, 0]:
        cell = pop(grid.queues, OPENING)
        reveal(grid, cell, int(game.clues[cell]))
        opened += 1
        for direction in range(0 if game.clues[cell] else 8):
            other = neighbour(cell, direction, grid.info[0].pitch)
            if not game.turns[other] and grid.cells[other].state != BORDER:
                game.turns[other], game.actions[other] = turn, _SPREAD
                push(grid.queues, OPENING, other)
    return opened


@subkernel
def _play(
    grid: Grid,
    frontier: Frontier,
    numbers: Numbers,
    chances: Floats,
    guesser: Guesser | None,
    level: int,
    game: _Game,
    start: Ints,
    rng: Ints,
) -> int:
    """Play one game from the `start` of its `Deal`, and return its outcome."""
    safe_left, turn = grid.info[0].unknown - grid.info[0].mines, 1
    for cell in range(len(start)):
        if start[cell] == _GIVEN_FLAG:
            game.turns[cell], game.actions[cell] = turn, _GIVEN_FLAG
            decide(grid, cell, MINE)
        elif start[cell] == _GIVEN and not game.turns[cell]:
            opened = _open(grid, game, cell, turn, _GIVEN)
            if opened < 0:
                return _LOST
            safe_left -= opened
    while safe_left:
        apply_single_clues(grid)
        action = _OPENED
        if not grid.queues[DECIDED, 0]:
            found = _STUCK if level == _SINGLE else _deduce(grid, frontier, numbers, level >= _SAFEST)
            if found == _TOO_HARD:
                return _UNFINISHED
            if found == _STUCK:
                if level < _SAFEST:
                    return _STOPPED
                write_chances(grid, frontier, chances)
                guess, effort = -1, frontier.used[0].effort
                if guesser is not None:
                    guess = best_cell(grid, frontier, numbers, guesser)
                frontier.used[0].effort, action = effort, _GUESSED
                decide(grid, guess if guess >= 0 else safest_cell(grid, chances, rng), SAFE)
        while grid.queues[DECIDED, 0] and safe_left:
            cell = pop(grid.queues, DECIDED)
            if game.turns[cell]:
                continue
            turn += 1
            if grid.cells[cell].state == MINE:
                game.turns[cell], game.actions[cell] = turn, _FLAGGED
                continue
            opened = _open(grid, game, cell, turn, action)
            if opened < 0:
                return _LOST
            safe_left -= opened
    return _WON


@kernel
def _play_games(
    grid: Grid,
    frontier: Frontier,
    numbers: Numbers,
    guesser: Guesser | None,
    level: int,
    mines: int,
    start: Ints,
    clues: Ints,
    rngs: Ints,
    record: Record,
) -> None:
    chances = np.empty(len(start))
    for number in range(len(clues)):
        _start(grid, frontier, mines)
        game = _Game(clues[number], record.turns[number], record.actions[number])
        rng = rngs[number : number + 1]
        record.outcomes[number] = _play(grid, frontier, numbers, chances, guesser, level, game, start, rng)
        record.efforts[number] = frontier.used[0].effort


class _Memory(NamedTuple):
    """The arrays for boards of one shape. Calls can share them, as a kernel holds the GIL and clears them."""

    grid: Grid
    frontier: Frontier
    numbers: Numbers


@lru_cache(maxsize=2)
def _memory(rows: int, cols: int, max_edges: int, number_type: type) -> _Memory:
    frontier = new_frontier(rows * cols, max_edges)
    return _Memory(new_grid(rows, cols), frontier, np.zeros(_NUMBERS_PER_EDGE * len(frontier.edges), number_type))


@lru_cache(maxsize=1)
def _guesser(rows: int, cols: int, max_edges: int) -> Guesser:
    """The guesses that it remembers hold only for one shape and one limit."""
    return new_guesser(_memory(rows, cols, max_edges, float).grid)


def _play_deal(level: int, deal: Deal) -> Record:
    games, rows, cols = deal.mines.shape
    size = rows, cols, threshold(_MAX_EDGES + 4 * rows * cols, low=rows * cols)
    clues = padded(np.where(deal.mines, np.int8(HAS_MINE), neighbour_counts(deal.mines)))
    turns, actions = np.zeros(clues.shape, np.int32), np.zeros(clues.shape, np.uint8)
    record = Record(turns, actions, np.zeros(games, np.uint8), np.zeros(games, np.int64))
    guesser, mines = _guesser(*size) if level == _BEST else None, int(deal.mines[0].sum())
    _play_games(*_memory(*size, float), guesser, level, mines, padded(deal.start), clues, deal.rngs.copy(), record)
    return record._replace(turns=unpadded(turns, cols), actions=unpadded(actions, cols))


single = Player(partial(_play_deal, _SINGLE))
certain = Player(partial(_play_deal, _CERTAIN), is_complete=True)
safest = Player(partial(_play_deal, _SAFEST), is_complete=True)
best = Player(partial(_play_deal, _BEST), is_complete=True)


# Single positions

_MAX_POSITION_EDGES = 100_000  # a harder position is left to the diagram


@subkernel
def _load(grid: Grid, frontier: Frontier, cells: Ints, mines: int) -> None:
    _start(grid, frontier, mines)
    for cell in range(len(cells)):
        if cells[cell] == FLAG:
            decide(grid, cell, MINE)
        elif cells[cell] >= 0:
            reveal(grid, cell, int(cells[cell]))


@subkernel
def _deduce_all(grid: Grid, frontier: Frontier, numbers: Numbers) -> bool:
    """Decide every certain cell and weigh the rest. Return False if the position is too hard or inconsistent."""
    while True:
        apply_single_clues(grid)
        grid.queues[DECIDED, 0] = 0
        if grid.info[0].is_broken:
            return False
        found = _deduce(grid, frontier, numbers, True)
        if found != _DECIDED_SOME:
            return found == _STUCK


@kernel
def _find_chances(
    grid: Grid, frontier: Frontier, numbers: Numbers, cells: Ints, mines: int, chances: Floats
) -> tuple[int, int]:
    """Return the numbers of undecided cells and of unfinished clues in the frontier, or -1 for a failure."""
    _load(grid, frontier, cells, mines)
    if not _deduce_all(grid, frontier, numbers) or frontier.used[0].was_rounded_up:
        return -1, -1
    write_chances(grid, frontier, chances)
    clues = 0
    for cell in range(len(cells)):
        if math.isnan(chances[cell]):
            return -1, -1
        if cells[cell] >= 0:
            chances[cell] = math.nan
            clues += grid.cells[cell].unknown > 0
    return frontier_bounds(frontier)[0], clues


def exact_probabilities(board: Board) -> tuple[Floats, int, int] | None:
    """Return each cell's probability of a mine on a grid, and the cells and the clues that deduction left undecided.

    A probability is NaN at a clue and 1 at a flag. Each is the ratio of the exact counts, rounded once, and is 0 or 1
    only if the cell is certain. Return None if that cannot be guaranteed, or if the board is inconsistent.

    >>> exact_probabilities(Board([[COVERED, 1, COVERED, COVERED]], mines=1))
    (array([[0.5, nan, 0.5, 0. ]]), 2, 1)
    """
    mines = -1 if board.mines is None else min(board.mines, board.cells.size + 1)
    cells, memory = padded(board.cells, COVERED), _memory(board.rows, board.cols, _MAX_POSITION_EDGES, complex)
    chances = np.empty(len(cells))
    undecided, clues = _find_chances(*memory, cells, mines, chances)
    return None if clues < 0 else (unpadded(chances, board.cols).copy(), undecided, clues)


@kernel
def _list_position(grid: Grid, frontier: Frontier, endgame: Endgame, cells: Ints, mines: int) -> int:
    _load(grid, frontier, cells, mines)
    apply_single_clues(grid)
    if grid.info[0].is_broken or not grid.info[0].unknown:
        return int(not (grid.info[0].is_broken or grid.info[0].mines))
    return list_all_placements(grid, frontier, endgame)


def all_placements(board: Board, limit: int) -> Bools | None:
    """Return every placement of a grid that has a total, or None if they are more than `limit` or too hard to list."""
    assert board.mines is not None
    grid, endgame = new_grid(board.rows, board.cols), new_endgame(limit)
    mines = min(board.mines, board.cells.size + 1)
    count = _list_position(grid, new_frontier(1, 0), endgame, padded(board.cells, COVERED), mines)
    if count < 0:
        return None
    placements, unknown = np.tile(grid.cells["state"] == MINE, (count, 1)), grid.info[0].unknown
    placements[:, endgame.cells[:unknown]] = endgame.clues[:unknown, :count].T == HAS_MINE
    return unpadded(placements, board.cols)
