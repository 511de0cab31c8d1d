"""The referee of whole games, which checks a player's record against the mine layouts.

`check_records` takes all the games of a deal at once. It checks that the moves follow the rules, that no claim
contradicts the mines, and that the outcome is right.

`check_reasoning` goes through one game turn by turn, and proves each claim from what the player could see. So it also
finds a false claim that happened to be lucky. It tries one clue at a time, then a SAT solver on the clues, and only
then the mine total, which SAT solvers find hard.
"""

from collections.abc import Iterator
from functools import partial
from itertools import groupby, product

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import VerificationError
from pipeline.model.board import COVERED, FLAG, Board, Cell
from pipeline.model.play import Action, Deal, Outcome, Record
from pipeline.verification.methods import Rule, enumerate_placements, rules_of_board

_MAX_CONFLICTS = 100_000
_FEW_CONFLICTS = 300  # before enumeration is tried instead


class FalseClaim(VerificationError):
    """In game number `game`, the player called a cell certain that is not. `board` is the position at that turn."""

    def __init__(self, game: int, board: Board, cell: Cell, is_flag: bool) -> None:
        super().__init__(f"game {game}: {describe_claim(cell, is_flag)}")
        self.game, self.board = game, board


def describe_claim(cell: Cell, is_flag: bool) -> str:
    claim, truth = ("a mine", "be safe") if is_flag else ("safe", "be a mine")
    return f"the player claimed that [{cell[0]}, {cell[1]}] is certainly {claim}, but it may {truth}"


# All games at once


def _over_neighbours(combine: np.ufunc, values: Ints) -> Ints:
    """Combine the value of each cell with those of its neighbours, on an array of boards."""
    across = values.copy()
    combine(across[..., 1:], values[..., :-1], out=across[..., 1:])
    combine(across[..., :-1], values[..., 1:], out=across[..., :-1])
    around = across.copy()
    combine(around[..., 1:, :], across[..., :-1, :], out=around[..., 1:, :])
    combine(around[..., :-1, :], across[..., 1:, :], out=around[..., :-1, :])
    return around


def _clues_of(mines: Bools) -> Ints:
    """Return each safe cell's clue. The number at a mine is not zero."""
    return _over_neighbours(np.add, mines.view(np.int8))


def check_records(deal: Deal, record: Record) -> None:
    """Raise `VerificationError` if a game breaks a rule, has a claim that its mines refute, or a wrong outcome."""
    mines, turns, actions = deal.mines, np.ascontiguousarray(record.turns), np.ascontiguousarray(record.actions)

    def did(action: Action) -> Bools:
        return actions == action.value

    def require(message: str, is_broken: Bools) -> None:
        if is_broken.any():
            raise VerificationError(f"game {deal.first + np.argwhere(is_broken)[0, 0]}: {message}")

    if (is_refuted := (did(Action.OPENED) & mines) | (did(Action.FLAGGED) & ~mines)).any():
        index, row, col = np.argwhere(is_refuted)[0].tolist()
        board = _position_before(turns[index, row, col], mines[index], turns[index], actions[index])
        raise FalseClaim(deal.first + index, board, (row, col), not mines[index, row, col])

    is_used, is_start = actions > 0, turns == 1
    is_open = is_used & (actions <= Action.GUESSED.value)
    require("a move has no turn", is_used != (turns > 0))
    require("a cell of the start was left out", (deal.start > 0) & ~is_start)
    require("a move was made before the start", is_start & (actions != deal.start) & ~did(Action.SPREAD))
    require("a later move counts as part of the start", (did(Action.GIVEN) | did(Action.GIVEN_FLAG)) & ~is_start)

    # Counting down from a turn that no game reaches, the maximum over the neighbours is the earliest zero among them.
    never = np.iinfo(np.int32).max
    first_zero = never - _over_neighbours(np.maximum, (never - turns) * (is_open & (_clues_of(mines) == 0)))
    require("a zero did not open its neighbours", (first_zero < never) & ~(is_open & (turns <= first_zero)))
    require("a cell opened without a move or a zero", did(Action.SPREAD) & (turns != first_zero))

    by_game = (len(mines), -1)
    is_hit = (is_open & mines).reshape(by_game)
    has_lost, has_cleared = is_hit.any(axis=1), (is_open | mines).reshape(by_game).all(axis=1)
    hit_turns = turns.reshape(by_game)[np.arange(len(mines)), is_hit.argmax(axis=1)]
    require("play went on after a mine was opened", has_lost & (hit_turns < turns.reshape(by_game).max(axis=1)))
    is_won = has_cleared & ~has_lost
    is_wrong = (has_lost != (record.outcomes == Outcome.LOST)) | (is_won != (record.outcomes == Outcome.WON))
    require("the outcome does not follow from the moves", is_wrong | ~np.isin(record.outcomes, list(Outcome)))


def _position_before(turn: int, mines: Bools, turns: Ints, actions: Ints) -> Board:
    """Return the clues and the certain flags of the earlier turns."""
    is_earlier = (turns > 0) & (turns < turn)
    is_flag = is_earlier & mines & np.isin(actions, [Action.GIVEN_FLAG, Action.FLAGGED])
    is_clue = is_earlier & (actions <= Action.GUESSED)
    return Board(np.where(is_clue, _clues_of(mines), np.where(is_flag, FLAG, COVERED)), int(mines.sum()))


# One game, turn by turn


def check_reasoning(deal: Deal, record: Record, index: int, is_complete: bool) -> bool:
    """Prove the claims of a game that has passed `check_records`, or raise `FalseClaim`.

    A player that `is_complete` must also not have guessed or stopped while a cell was certainly safe. Return False if
    one of these questions was too hard to decide.
    """
    number, mines, turns, actions = deal.first + index, deal.mines[index], record.turns[index], record.actions[index]
    used = np.flatnonzero(turns)
    used = used[np.argsort(turns.flat[used], kind="stable")]
    events = zip(turns.flat[used].tolist(), used.tolist(), actions.flat[used].tolist(), strict=True)
    knowledge, is_decided = _Knowledge(mines), True

    def check_nothing_is_safe(turn: int) -> None:
        nonlocal is_decided
        for cell in knowledge.covered_safe_cells():
            is_certain = knowledge.is_certain(cell)
            is_decided &= is_certain is not None
            if is_certain:
                place = list(divmod(cell, mines.shape[1]))
                raise VerificationError(f"game {number}: at move {turn - 1}, the player missed that {place} is safe")

    for turn, group in groupby(events, key=lambda event: event[0]):
        moves = [event[1:] for event in group]
        for cell, action in moves:
            if action in (Action.OPENED, Action.FLAGGED):
                is_certain = knowledge.is_certain(cell)
                is_decided &= is_certain is not None
                if is_certain is False:
                    board = _position_before(turn, mines, turns, actions)
                    raise FalseClaim(number, board, divmod(cell, board.cols), action == Action.FLAGGED)
            elif action == Action.GUESSED and is_complete:
                check_nothing_is_safe(turn)
        unexplained = {cell for cell, action in moves if action == Action.SPREAD}
        shown = [cell for cell, action in moves if action <= Action.GIVEN_FLAG and action != Action.SPREAD]
        for cell in shown:
            spread = unexplained.intersection(knowledge.show(cell))
            unexplained -= spread
            shown += spread
        if unexplained:  # `check_records` cannot see this if zeros beside each other all open by themselves
            raise VerificationError(f"game {number}: a cell opened without a move or a zero")
    if is_complete and record.outcomes[index] == Outcome.STOPPED:
        check_nothing_is_safe(int(turns.max()) + 1)
    return is_decided


class _Knowledge:
    """What follows from the cells that have been shown in one game. Cells are numbered in row order.

    A cell is *settled* once it is proved to be what it really is. The true layout is always one solution, so a cell is
    certain exactly if no solution has the opposite there.
    """

    def __init__(self, mines: Bools) -> None:
        self._shape, self._mines, self._clues = mines.shape, mines.ravel().tolist(), _clues_of(mines).ravel().tolist()
        self._total = self._mines_left = int(mines.sum())
        self._settled: set[int] = set()
        self._shown: set[int] = set()
        self._unsettled_around: dict[int, set[int]] = {}  # for each clue that has any
        self._changed: list[int] = []  # those of these clues that may now settle a cell alone
        self._unsent: list[int] = []  # those that the solver does not have yet
        self._variables: dict[int, int] = {}  # of each cell that the solver knows
        self._solver = _Solver()

    def _around(self, cell: int) -> list[int]:
        (rows, cols), (row, col) = self._shape, divmod(cell, self._shape[1])
        box = product(range(max(0, row - 1), min(rows, row + 2)), range(max(0, col - 1), min(cols, col + 2)))
        return [y * cols + x for y, x in box]

    def _literal(self, cell: int) -> int:
        """Return the literal which says that a cell is what it really is."""
        variable = self._variables.setdefault(cell, len(self._variables) + 1)
        return variable if self._mines[cell] else -variable

    def _settle(self, cell: int) -> None:
        if cell not in self._settled:
            self._settled.add(cell)
            self._mines_left -= self._mines[cell]
            if cell in self._variables:
                self._solver.add(Rule([self._literal(cell)], 1, 1))
            for clue in self._around(cell):
                if clue in self._unsettled_around:
                    self._unsettled_around[clue].discard(cell)
                    self._changed.append(clue)

    def show(self, cell: int) -> list[int]:
        """Take note of a clue or a given flag, and return the cells around it if it is a zero."""
        self._settle(cell)
        self._shown.add(cell)
        around = self._around(cell)
        if not self._mines[cell] and (unsettled := set(around) - self._settled):
            self._unsettled_around[cell] = unsettled
            self._changed.append(cell)
            self._unsent.append(cell)
        return [] if self._clues[cell] else around

    def covered_safe_cells(self) -> Iterator[int]:
        """Yield the safe cells that are not shown. Those that touch no clue are all alike, so one stands for them."""
        beside_clues = self._settled.union(*self._unsettled_around.values())
        yield from (cell for cell in beside_clues - self._shown if not self._mines[cell])
        others = (cell for cell, is_mine in enumerate(self._mines) if not is_mine and cell not in beside_clues)
        if (other := next(others, None)) is not None:
            yield other

    def is_certain(self, cell: int) -> bool | None:
        """Return whether a cell is certain, or None if that is too hard to decide."""
        while self._changed and cell not in self._settled:
            cells = self._unsettled_around.get(clue := self._changed.pop(), set())
            if len({self._mines[other] for other in cells}) < 2:  # the clue needs all of them to be mines, or none
                for other in self._unsettled_around.pop(clue, ()):
                    self._settle(other)
        is_certain = cell in self._settled or self._search(cell)
        if is_certain:
            self._settle(cell)
        return is_certain

    def _search(self, cell: int) -> bool | None:
        while self._unsent:
            cells = self._unsettled_around.get(self._unsent.pop(), set())
            need = sum(self._mines[other] for other in cells)
            self._solver.add(Rule([abs(self._literal(other)) for other in cells], need, need))
        found = self._solver.solve([-self._literal(cell)], _MAX_CONFLICTS)
        if not found:
            return None if found is None else True
        # The solution is a counterexample if the cells that the solver does not know can make up the total.
        true = self._solver.true_variables()
        known = [variable in true for other, variable in self._variables.items() if other not in self._settled]
        if 0 <= self._mines_left - sum(known) <= len(self._mines) - len(self._settled) - len(known):
            return False
        visible = [
            FLAG if is_mine and other in self._settled else clue if other in self._shown else COVERED
            for other, (is_mine, clue) in enumerate(zip(self._mines, self._clues, strict=True))
        ]
        board = Board(np.reshape(visible, self._shape), self._total)
        found = has_placement_with(board, divmod(cell, board.cols), not self._mines[cell])
        return None if found is None else not found


def has_placement_with(board: Board, cell: Cell, is_mine: bool) -> bool | None:
    """Return whether some placement has a mine under a covered cell, or none there. None means too hard to decide.

    >>> [has_placement_with(Board([[COVERED, 1, COVERED, COVERED]], total), (0, 3), True) for total in (1, 2)]
    [False, True]
    """
    solver, index = _Solver(), int((board.cells == COVERED).ravel()[: cell[0] * board.cols + cell[1]].sum())
    for rule in rules_of_board(board).rules:
        solver.add(rule)
    solve = partial(solver.solve, [index + 1 if is_mine else -index - 1])
    if (found := solve(_FEW_CONFLICTS)) is not None:
        return found
    if (counts := enumerate_placements(board)) is not None:
        return counts.mines[index] > 0 if is_mine else counts.mines[index] < counts.placements
    return solve(_MAX_CONFLICTS)


class _Solver:
    """Minicard, which takes rules as they are."""

    def __init__(self) -> None:
        from pysat.solvers import Minicard

        self._minicard, self._is_impossible = Minicard(), False

    def add(self, rule: Rule) -> None:
        literals = list(rule.literals)
        self._is_impossible |= rule.least > len(literals) or rule.most < 0
        if literals and not self._is_impossible:
            self._minicard.add_atmost(literals, rule.most)
            self._minicard.add_atmost([-literal for literal in literals], len(literals) - rule.least)

    def solve(self, assumptions: list[int], max_conflicts: int) -> bool | None:
        self._minicard.conf_budget(max_conflicts)
        # Without `expect_interrupt`, the library handles Ctrl-C itself, which can hang the process.
        return not self._is_impossible and self._minicard.solve_limited(assumptions, expect_interrupt=True)

    def true_variables(self) -> set[int]:
        return {literal for literal in self._minicard.get_model() if literal > 0}
