"""Counts the placements of a small board exactly, with no solver.

The cells are decided one at a time. Two partial placements have the same futures if every clue that is begun but not
finished has seen the same number of mines in both. That list of numbers is a *state*, and only the number of ways to
reach each state is kept. The mine total is one more clue, which touches every cell.

    board ? 1 ?     start           nothing begun: 1 way
                    first cell      the clue has seen 0: 1 way; has seen 1: 1 way
                    second cell     nothing begun: 2 ways, the count

A pass backwards gives the ways to finish from each state, and so the placements with a mine under each cell.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.model.board import Board
from pipeline.verification.rules import Rulebook, rules_of_board

_MAX_CELLS = 10_000
_MAX_STATES = 50_000  # over all cells: about a third of a second

_State = tuple[int, ...]  # the mines that each unfinished rule has seen
_NOTHING_BEGUN: _State = ()


class Enumerated(NamedTuple):
    """`mines` says, for each covered cell in row order, how many of the `placements` have a mine there."""

    placements: int
    mines: list[int]


class _Demand(NamedTuple):
    """What one rule asks of one of its cells. `later` of its cells come after this one."""

    rule: int
    needs: int
    later: int


class _Turn(NamedTuple):
    """Deciding one cell. A state lists the rules `open_before` it, and the next one those `open_after`."""

    cell: int
    demands: list[_Demand]
    open_before: list[int]
    open_after: list[int]


def enumerated(board: Board) -> Enumerated | None:
    """None if the board is too large or too tangled.

    >>> enumerated(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1))
    Enumerated(placements=2, mines=[1, 1, 0])
    """
    if board.cells.size > _MAX_CELLS:
        return None
    book = rules_of_board(board)
    impossible = Enumerated(0, [0] * book.variables)
    if any(not 0 <= rule.least <= len(rule.literals) for rule in book.rules):
        return impossible

    history: list[tuple[_Turn, Counter[_State]]] = []
    ways_to, states = Counter({_NOTHING_BEGUN: 1}), 0
    for turn in _turns(book, _order(book, has_total=board.mines is not None)):
        if (states := states + len(ways_to)) > _MAX_STATES:
            return None
        history.append((turn, ways_to))
        reaching, ways_to = ways_to, Counter()
        for state, ways in reaching.items():
            for _, after in _moves(turn, state):
                ways_to[after] += ways
        if not ways_to:
            return impossible

    mines = [0] * book.variables
    ways_from = Counter({_NOTHING_BEGUN: 1})
    for turn, reaching in reversed(history):
        finishing, ways_from = ways_from, Counter()
        for state, ways in reaching.items():
            for is_mine, after in _moves(turn, state):
                ways_from[state] += finishing[after]
                if is_mine:
                    mines[turn.cell - 1] += ways * finishing[after]
    return Enumerated(ways_to[_NOTHING_BEGUN], mines)


def _moves(turn: _Turn, state: _State) -> Iterator[tuple[bool, _State]]:
    """Each choice for the cell that leaves all its rules possible, and the state that it leads to."""
    for is_mine in (False, True):
        seen = dict(zip(turn.open_before, state, strict=True))
        for demand in turn.demands:
            mines = seen[demand.rule] = seen.get(demand.rule, 0) + is_mine
            if not mines <= demand.needs <= mines + demand.later:
                break
        else:
            yield is_mine, tuple([seen[rule] for rule in turn.open_after])


def _order(book: Rulebook, has_total: bool) -> list[int]:
    """Breadth first along the clues, which keeps few unfinished at once. Any order gives the same answer."""
    linked: dict[int, list[int]] = {cell: [] for cell in range(1, book.variables + 1)}
    for rule in book.rules[:-1] if has_total else book.rules:
        for cell in rule.literals:
            linked[cell] += rule.literals
    order: list[int] = []
    while linked:
        queue = [next(iter(linked))]
        for cell in queue:
            if cell in linked:
                order.append(cell)
                queue += linked.pop(cell)
    return order


def _turns(book: Rulebook, order: list[int]) -> Iterator[_Turn]:
    position = {cell: place for place, cell in enumerate(order)}
    demands: dict[int, list[_Demand]] = {cell: [] for cell in order}
    for number, rule in enumerate(book.rules):
        for later, cell in enumerate(sorted(rule.literals, key=position.__getitem__, reverse=True)):
            demands[cell].append(_Demand(number, rule.least, later))
    unfinished: set[int] = set()
    for cell in order:
        before = sorted(unfinished)
        unfinished |= {demand.rule for demand in demands[cell]}
        unfinished -= {demand.rule for demand in demands[cell] if not demand.later}
        yield _Turn(cell, demands[cell], before, sorted(unfinished))
