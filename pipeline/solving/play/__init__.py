"""Playing whole games: the registry of players, and the game loop for a player that is a Python function.

The built-in players are compiled with Numba, and are imported only when one of them is loaded:

    grid       what a player knows about each cell, and the deductions from one clue or two
    frontier   the solutions of each component, kept up to date as cells open
    weights    each cell's chance of a mine
    endgame    optimal play once few placements are left
    guessing   the guesses of `safest` and `best`
    engine     their game loop, and the probabilities of a single position for `infer`

Every player turns a `Deal` into a `Record`, which `verification.referee` then checks.
"""

import traceback
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.errors import InputError, LimitError, VerificationError
from pipeline.core.plugins import Registry
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.game import Game
from pipeline.model.play import Action, Deal, Move, Outcome, Record

Strategy = Callable[[Board], Iterable[Move]]

DEFAULT_PLAYER = "safest"
PLAYERS = Registry(
    "player", {name: f"pipeline.solving.play.engine:{name}" for name in ("single", "certain", "safest", "best")}
)


class Player(NamedTuple):
    """`strategy` is a user's function, and None for a built-in player.

    A player that `is_complete` promises never to guess or stop while some cell is certainly safe.
    """

    play: Callable[[Deal], Record]
    strategy: Strategy | None = None
    is_complete: bool = False


def load_player(player: str | Strategy) -> Player:
    """Return the player with this name, or one that plays by this function. A built-in one is compiled if need be."""
    if isinstance(player, str) and ".py" in player:
        raise InputError(
            f"{player} is no installed player; `sweeplab play` takes FILE.py:FUNCTION, and Python the function"
        )
    found = PLAYERS.entry(player) if isinstance(player, str) else player
    if isinstance(found, Player):
        found.play(Deal(0, np.zeros((1, 1, 1), bool), np.full((1, 1), Action.GIVEN, np.uint8), np.ones(1, np.int64)))
        return found
    if not callable(found):
        raise InputError(f"a player must be a name or a function, not {type(found).__name__}")
    return Player(lambda deal: _play_deal(found, deal), found)


def _play_deal(strategy: Strategy, deal: Deal) -> Record:
    games, shape = len(deal.mines), deal.mines.shape
    record = Record(
        np.zeros(shape, np.int32), np.zeros(shape, np.uint8), np.zeros(games, np.uint8), np.zeros(games, int)
    )
    for index, mines in enumerate(deal.mines):
        game = _RecordedGame(Game(mines), record.turns[index], record.actions[index])
        try:
            record.outcomes[index] = game.play(strategy, deal)
        except LimitError:
            record.outcomes[index] = Outcome.TOO_HARD
        except VerificationError as error:
            raise VerificationError(f"game {deal.first + index}: {error}") from error.__cause__
    return record


def ask(strategy: Strategy, board: Board) -> list[Move]:
    """Return a player's moves on a board. Raise `VerificationError` if it fails, or makes an illegal move."""
    try:
        returned = strategy(Board(board.cells.copy(), board.mines))
        is_list = isinstance(returned, Iterable) and not isinstance(returned, Move)
        moves = list(returned) if is_list else []  # this runs the body of a generator function
    except (LimitError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f" ({place.filename}, line {place.lineno})" * (place.filename != __file__)
        raise VerificationError(f"the player failed with {type(error).__name__}: {error}{where}") from error
    if not is_list:
        raise VerificationError(f"a player must return a list of moves, and not {returned!r}")
    for move in moves:
        if not (isinstance(move, Move) and isinstance(move.row, Integral) and isinstance(move.col, Integral)):
            raise VerificationError(
                f"a player must return a list of Move(row, col) with integers, but its list has {move!r}"
            )
        if not (0 <= move.row < board.rows and 0 <= move.col < board.cols):
            raise VerificationError(f"the move at [{move.row}, {move.col}] is outside the board")
        if move.flag and board.cells[move.row, move.col] >= 0:
            raise VerificationError(f"the flag at [{move.row}, {move.col}] is on an open cell")
    return moves


class _RecordedGame:
    """One game of a user's player, with its rows of the `Record`. The player sees only the boards that `play` makes."""

    def __init__(self, game: Game, turns: Ints, actions: Ints) -> None:
        self._game, self._turns, self._actions, self._turn = game, turns, actions, 1

    def play(self, strategy: Strategy, deal: Deal) -> Outcome:
        game, total = self._game, int(self._game.mines.sum())
        for row, col in np.argwhere(deal.start).tolist():
            if not self._apply(row, col, Action(deal.start[row, col])):
                return Outcome.LOST
        while not (game.shown | game.mines).all():
            covers = np.where(self._actions >= Action.GIVEN_FLAG, FLAG, COVERED)
            board, before = Board(np.where(game.shown, game.clues, covers), total), self._actions.copy()
            if not (moves := ask(strategy, board)):
                return Outcome.STOPPED
            self._turn += 1
            # Claims are played first, so that each is recorded even if a guess in the same list ends the game.
            for row, col, is_flag, is_certain in sorted(moves, key=lambda move: (not move.certain, not move.flag)):
                if not is_certain and (game.shown | game.mines).all():
                    break
                if board.cells[row, col] < 0 and not self._apply(row, col, _action_of(is_flag, is_certain)):
                    return Outcome.LOST
            if np.array_equal(self._actions, before):
                raise VerificationError(
                    "none of the player's moves changes the board; to stop, it must return no moves"
                )
        return Outcome.WON

    def _apply(self, row: int, col: int, action: Action) -> bool:
        """Play and record a move. Return False if it opens a mine, or claims that a safe cell is one."""
        game, earlier = self._game, self._actions[row, col]
        is_mine, is_flag = game.mines[row, col], action >= Action.GIVEN_FLAG
        if earlier == Action.FLAGGED and not is_flag:
            raise VerificationError(f"the player opened [{row}, {col}], after claiming that it is certainly a mine")
        is_wrong = (is_mine and not is_flag) or (not is_mine and action == Action.FLAGGED)
        is_new_claim = (earlier, action) in ((Action.SPREAD, Action.OPENED), (Action.SUSPECTED, Action.FLAGGED))
        if not (is_wrong or is_flag):
            for cell in game.open(row, col):
                self._turns[cell], self._actions[cell] = self._turn, Action.SPREAD
        if is_wrong or is_new_claim or not earlier or (earlier == Action.SUSPECTED and not is_flag):
            self._turns[row, col], self._actions[row, col] = self._turn, action
        return not is_wrong


def _action_of(is_flag: bool, is_certain: bool) -> Action:
    if is_flag:
        return Action.FLAGGED if is_certain else Action.SUSPECTED
    return Action.OPENED if is_certain else Action.GUESSED
