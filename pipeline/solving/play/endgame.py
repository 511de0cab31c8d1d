"""Optimal play once few placements are left: list them all, and search the tree of moves and clues.

The value of a set of placements is the number of them that the best strategy wins. Opening a cell loses the placements
with a mine there, and splits the rest by the cell's clue. A cell is *dead* if it has the same clue wherever it is safe.
Opening one tells nothing, so only living cells are tried, and a set that has none is worth 1. A living cell that is
safe in all placements costs nothing, so it is the only move to try.

The search is a branch and bound. A move wins at most the placements in which it is safe, so moves are tried from the
safest down, and each part of a split is told how many it must win to be of any use. Values are remembered by a hash of
their set. The hash has 62 bits, and a collision could only lead to a weaker guess.
"""

from typing import Any, NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.compiled import subkernel
from pipeline.solving.play.grid import Fields, Grid, Records, record_type, suppose

MAX_CELLS = 128
HAS_MINE = 9  # in place of a clue

_MEMO_SIZE = 1 << 16
_STEPS_PER_PLACEMENT = 200  # of the backtracking that lists them, on average
_FRAME = record_type(
    **dict.fromkeys(("first", "count", "key"), "i8"),  # its set of placements, as a range of `stack` and as a hash
    **dict.fromkeys(("moves", "num_moves", "tried", "to_try"), "i8"),  # its living cells, as a range of `stack`
    **dict.fromkeys(("best", "best_move"), "i8"),
    **dict.fromkeys(("move", "bound", "part", "parts_end"), "i8"),  # the move being tried, and its remaining parts
    is_exact="?",  # otherwise `best` is only an upper bound
)
_MEMO = record_type(key="i8", search="i4", wins="i4", is_exact="?")


class Endgame(NamedTuple):
    """`clues[i, p]` is what `cells[i]` shows in placement p. `counts` is scratch space, and ends with two counters."""

    cells: Ints
    clues: Ints
    keys: Ints
    stack: Ints
    frames: Records
    memo: Records
    counts: Ints


_SEARCHES, _WORK_LEFT = -2, -1  # places in `counts`


def new_endgame(max_placements: int) -> Endgame:
    return Endgame(
        cells=np.zeros(MAX_CELLS, np.int64),
        clues=np.zeros((MAX_CELLS, max_placements), np.int8),
        keys=np.random.default_rng(0).integers(2**62, size=max_placements),
        stack=np.zeros((MAX_CELLS + 2) * (MAX_CELLS + max_placements), np.int32),
        frames=np.zeros(MAX_CELLS + 2, _FRAME),
        memo=np.zeros(_MEMO_SIZE, _MEMO),
        counts=np.zeros(MAX_CELLS + 3, np.int64),
    )


@subkernel
def list_placements(grid: Grid, endgame: Endgame, num_cells: int, mines: int) -> int:
    """List the ways to put `mines` on the first `num_cells` of `endgame.cells`, with the clue of each.

    Return their number, or -1 if there are too many or they take too long to find.
    """
    cells, chosen, pitch, capacity = grid.cells, endgame.counts, grid.info[0].pitch, endgame.clues.shape[1]
    found, depth, steps_left = 0, 0, _STEPS_PER_PLACEMENT * capacity
    chosen[0] = -1  # before the first of the values 0 and 1
    while depth >= 0:
        if depth == num_cells:
            if found < capacity:
                for index in range(num_cells):
                    endgame.clues[index, found] = HAS_MINE if chosen[index] else -cells[endgame.cells[index]].need
            found += 1
            depth -= 1
            continue
        if chosen[depth] >= 0:
            suppose(cells, pitch, endgame.cells[depth], -chosen[depth])
            mines += chosen[depth]
        steps_left -= 1
        if chosen[depth] == 1 or found > capacity or steps_left < 0:
            depth -= 1
            continue
        chosen[depth] += 1
        mines -= chosen[depth]
        if suppose(cells, pitch, endgame.cells[depth], chosen[depth]) and 0 <= mines < num_cells - depth:
            depth += 1
            chosen[depth] = -1
    return found if found <= capacity and steps_left >= 0 else -1


@subkernel
def _enter(endgame: Endgame, frame: Fields, parent: Fields, first: int, size: int, floor: int) -> int:
    """Return the value of a set if it is known, and otherwise prepare `frame` to search it and return -1.

    A value that is at most `floor` is of no use to the parent, so an upper bound that low will do.
    """
    stack, key = endgame.stack, 0
    if size == 1:
        return 1
    for place in range(first, first + size):
        key ^= endgame.keys[stack[place]]
    known = endgame.memo[key % _MEMO_SIZE]
    if known.key == key and known.search == endgame.counts[_SEARCHES] and (known.is_exact or known.wins <= floor):
        return known.wins

    # Each move is stored as its number of safe placements and its cell, and they are sorted with the safest first.
    moves, num_moves = parent.parts_end, 0
    for index in range(parent.num_moves):
        cell, safe, seen = stack[parent.moves + index] % MAX_CELLS, 0, 0
        for place in range(first, first + size):
            clue: Any = np.int64(endgame.clues[cell, stack[place]])
            safe += clue != HAS_MINE
            seen |= 1 << clue
        seen &= (1 << HAS_MINE) - 1
        if seen & (seen - 1):
            move, place = safe * MAX_CELLS + cell, moves + num_moves
            while place > moves and stack[place - 1] < move:
                stack[place] = stack[place - 1]
                place -= 1
            stack[place] = move
            num_moves += 1
    endgame.counts[_WORK_LEFT] -= parent.num_moves * (size + 2)
    frame.first, frame.count, frame.key, frame.moves, frame.num_moves = first, size, key, moves, num_moves
    frame.tried, frame.to_try = 0, 1 if num_moves and stack[moves] // MAX_CELLS == size else num_moves
    frame.best, frame.best_move, frame.is_exact, frame.bound = max(1, floor), -1, floor < 1, 0
    return -1


@subkernel
def _split(endgame: Endgame, frame: Fields) -> None:
    """Start on the frame's next move: sort the placements in which it is safe by their clue."""
    stack, starts = endgame.stack, endgame.counts
    frame.bound, frame.move = divmod(stack[frame.moves + frame.tried], MAX_CELLS)
    frame.tried += 1
    frame.part = frame.moves + frame.num_moves
    frame.parts_end = frame.part + frame.bound
    for clue in range(HAS_MINE + 1):
        starts[clue] = 0
    for place in range(frame.first, frame.first + frame.count):
        starts[endgame.clues[frame.move, stack[place]]] += 1
    start = frame.part
    for clue in range(HAS_MINE + 1):
        starts[clue], start = start, start + starts[clue]
    for place in range(frame.first, frame.first + frame.count):
        clue = endgame.clues[frame.move, stack[place]]
        stack[starts[clue]] = stack[place]
        starts[clue] += 1


@subkernel
def best_move(endgame: Endgame, num_cells: int, num_placements: int, max_work: int) -> int:
    """Return the cell that wins the most of the listed placements, or -1 if all are alike or the work runs out."""
    stack, frames = endgame.stack, endgame.frames
    endgame.counts[_SEARCHES] += 1
    endgame.counts[_WORK_LEFT] = max_work
    for index in range(num_cells):
        stack[index] = index
    for index in range(num_placements):
        stack[num_cells + index] = index
    frames[0].moves, frames[0].num_moves, frames[0].parts_end = 0, num_cells, num_cells + num_placements
    if _enter(endgame, frames[1], frames[0], num_cells, num_placements, 0) >= 0:
        return -1
    depth = 1
    while endgame.counts[_WORK_LEFT] >= 0:
        frame = frames[depth]
        if frame.bound > frame.best and frame.part < frame.parts_end:
            first, clue = frame.part, endgame.clues[frame.move, stack[frame.part]]
            while frame.part < frame.parts_end and endgame.clues[frame.move, stack[frame.part]] == clue:
                frame.part += 1
            size = frame.part - first
            wins = _enter(endgame, frames[depth + 1], frame, first, size, size - (frame.bound - frame.best))
            if wins < 0:
                depth += 1
            else:
                frame.bound -= size - wins
            continue
        if frame.bound > frame.best:
            frame.best, frame.best_move, frame.is_exact = frame.bound, frame.move, True
        if frame.tried < frame.to_try and stack[frame.moves + frame.tried] // MAX_CELLS > frame.best:
            _split(endgame, frame)
            continue
        if depth == 1:
            return endgame.cells[frame.best_move] if frame.best_move >= 0 else -1
        known = endgame.memo[frame.key % _MEMO_SIZE]
        known.key, known.search = frame.key, endgame.counts[_SEARCHES]
        known.wins, known.is_exact = frame.best, frame.is_exact
        depth -= 1
        frames[depth].bound -= frame.count - frame.best
    return -1
