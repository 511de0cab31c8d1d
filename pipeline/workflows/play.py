"""Playing games outside a run: a player's score, the replay of one game, and the smallest case of a false claim."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.errors import InputError, LimitError, SweeplabError, VerificationError
from pipeline.core.files import PathLike
from pipeline.core.plugins import Count, Seed, validate_options, validate_value
from pipeline.core.progress import announce
from pipeline.core.proportions import Proportion
from pipeline.experiment.games import Tally, play_deals
from pipeline.formats.boards import mine, saved_games
from pipeline.formats.boards.files import write_board
from pipeline.formats.boards.saved_games import Minefield
from pipeline.formats.io import note, open_output, suffix_of
from pipeline.generators import games as generator
from pipeline.generators.games import Games, Rule
from pipeline.model.board import FLAG, Board, Cell, require_board
from pipeline.model.game import Game
from pipeline.model.play import Action, Deal, Move, Outcome
from pipeline.model.tiling import HyperbolicBoard
from pipeline.solving.meter import Meter
from pipeline.solving.play import DEFAULT_PLAYER, Player, Strategy, ask, load_player
from pipeline.verification.referee import FalseClaim, check_reasoning, check_records, describe_claim, has_placement_with

DEFAULT_GAMES = 1000
PICTURE_FORMATS = ("png", "svg", "html")
LAYOUT_WRITERS = {"mbf": saved_games.write_mbf, "tatham": saved_games.write_tatham}

_MAX_GAMES = 10**10
_MAX_PLACEMENTS, _MAX_POSITION_CELLS = 100_000, 1000
_SHRINK_S = 20.0
_UNCERTAIN = Action.GUESSED, Action.SUSPECTED


@dataclass(frozen=True, eq=False)
class _Placements:
    """The games that start from one position, with one game for each of its placements.

    They all have the same random numbers, so that a player makes the same move wherever it sees the same board.
    """

    board: Board
    mines: Bools
    seed: int
    first: int
    count: int

    @classmethod
    def of(cls, board: Board, seed: int) -> "_Placements":
        from pipeline.solving.play.endgame import MAX_CELLS
        from pipeline.solving.play.engine import all_placements

        require_board(board)
        if isinstance(board, HyperbolicBoard) or board.mines is None:
            raise InputError("a position to play from must be a square grid with a mine total")
        mines = all_placements(board, _MAX_PLACEMENTS) if board.cells.size <= _MAX_POSITION_CELLS else None
        if mines is None:
            raise LimitError(
                f"the position is too large to play every placement; the limits are {_MAX_POSITION_CELLS:,} cells,"
                f" {MAX_CELLS} undecided cells and {_MAX_PLACEMENTS:,} placements"
            )
        if not len(mines):
            raise InputError("the position is inconsistent, so there is no game to play")
        return cls(board, mines, seed, 0, len(mines))

    def deals(self) -> Iterator[Deal]:
        cells, end = self.board.cells, self.first + self.count
        start = np.select([cells >= 0, cells == FLAG], [Action.GIVEN, Action.GIVEN_FLAG]).astype(np.uint8)
        rngs = np.full(len(self.mines), np.random.default_rng(self.seed).integers(1, 2**31 - 1))
        for first in range(self.first, end, DEFAULT_GAMES):
            chosen = slice(first, min(first + DEFAULT_GAMES, end))
            yield Deal(first, self.mines[chosen], start, rngs[chosen])


Series = Games | _Placements


@dataclass(frozen=True, eq=False)
class PlayedGame:
    """One game. `mines` is its layout, and `moves` lists each `Move` that the player made after the first click.

    `outcome` is "won", "lost", "stopped" or "too hard", and `unproved` is as in `Score`. `position(move)` returns the
    `Board` after that many moves, or by default at the end. `write(path, move=None, format=None)` writes what `sweeplab
    play --game` does.
    """

    outcome: str
    mines: Bools = field(repr=False)
    moves: list[Move] = field(repr=False)
    unproved: bool = field(repr=False)
    _start: list[Move] = field(repr=False)

    def position(self, move: int | None = None) -> Board:
        if move is not None and not 0 <= validate_value(move, Seed, "move") <= len(self.moves):
            raise InputError(f"the game has only {len(self.moves):,} moves, so there is no move {move:,}")
        game, is_flag = Game(self.mines), np.zeros_like(self.mines)
        for row, col, flag, certain in (*self._start, *self.moves[:move]):
            if flag:
                is_flag[row, col] = certain  # any other flag could make the position inconsistent
            elif not self.mines[row, col]:
                game.open(row, col)
        board = game.position()
        board.cells[is_flag] = FLAG
        return board

    def write(self, path: PathLike, move: int | None = None, format: str | None = None) -> None:
        chosen = format or suffix_of(path).removeprefix(".")
        if chosen in LAYOUT_WRITERS:
            if move is not None:
                raise InputError(f"the {chosen} format holds the mine layout, and cannot show the position at a move")
            clicks = [(row, col) for row, col, flag, _ in self._start if not (flag or self.mines[row, col])]
            content = LAYOUT_WRITERS[chosen](Minefield(self.mines, clicks[0] if clicks else None))
            with open_output(path) as stream:
                stream.write(content)
            if chosen == "mbf" and clicks:
                note("an MBF file holds no first click; to start the same game, use --click {},{}".format(*clicks[0]))
        elif chosen == "json":
            raise InputError("the JSON board format cannot hold a game's mine total; use a name that ends in .mine")
        elif chosen in PICTURE_FORMATS:
            from pipeline.workflows.render import render

            render(self.position(move), path, format=chosen)
        else:
            write_board(self.position(move), path, format=format)


@dataclass(frozen=True, eq=False)
class Score:
    """The result of `play`: the numbers of `games`, `wins` and `guesses`, and the `win_rate` with its 95% `interval`.

    The games that were `too_hard` count as losses there, and as wins in `upper_win_rate` and `upper_interval`.
    `flagged` is the mean share of the mines that were flagged as certain, with `flagged_interval`. A won game counts as
    all flagged.

    `outcomes` has a letter for each game: W for won, L for lost, S for stopped, and H for too hard. `unproved` counts
    the games with a claim that the referee could neither prove nor refute. `game(i)` plays game i again, or a later one
    of the same seed, and returns a `PlayedGame`.
    """

    games: int
    wins: int
    win_rate: float
    interval: tuple[float, float]
    too_hard: int
    upper_win_rate: float = field(repr=False)
    upper_interval: tuple[float, float] = field(repr=False)
    guesses: int
    flagged: float
    flagged_interval: tuple[float, float] = field(repr=False)
    unproved: int = field(repr=False)
    outcomes: str = field(repr=False)
    _series: Series = field(repr=False)
    _player: Player = field(repr=False)

    @classmethod
    def of(cls, tally: Tally, series: Series, player: Player) -> "Score":
        lower = Proportion.of_successes(tally.wins, tally.games)
        upper = Proportion.of_successes(tally.wins + tally.too_hard, tally.games)
        return cls(
            games=tally.games,
            wins=tally.wins,
            win_rate=lower.mean,
            interval=lower.interval,
            too_hard=tally.too_hard,
            upper_win_rate=upper.mean,
            upper_interval=upper.interval,
            guesses=tally.guesses,
            flagged=tally.flagged.mean,
            flagged_interval=tally.flagged.interval,
            unproved=tally.unproved,
            outcomes=tally.outcomes.decode(),
            _series=series,
            _player=player,
        )

    def game(self, number: int) -> PlayedGame:
        return replay_game(self._series, self._player, number)


def play(
    rows: int | None = None,
    cols: int | None = None,
    mines: int | None = None,
    *,
    games: int | None = None,
    player: str | Strategy = DEFAULT_PLAYER,
    click: Cell | None = None,
    rule: Rule | None = None,
    seed: int | None = None,
    position: Board | None = None,
) -> Score:
    """Play games as `sweeplab play` does, with the same defaults, and return the `Score`.

    `click` is a pair (row, col), and `position` a `Board`. `player` is a name, or a function that takes a `Board` and
    returns a list of `Move`. If the referee rejects a move, `VerificationError` is raised. For a false claim of
    certainty, the error's `board` is the shrunk position.

    >>> play(9, 9, 10, games=200, player="certain", rule="opening").win_rate > 0.8
    True
    """
    series = series_of(position, rows=rows, cols=cols, mines=mines, games=games, click=click, rule=rule, seed=seed)
    return play_series(series, prepare_player(player))


def series_of(position: Board | None, prefix: str = "", **options: Any) -> Series:
    """Return the games that the arguments of `play` describe. An option that is None has its default.

    Messages put `prefix` before an option's name.
    """
    given = {name: value for name, value in options.items() if value is not None}
    seed = validate_value(given.pop("seed", 0), Seed, "seed")
    if position is not None:
        if given:
            raise InputError(f"a position is played once for each placement, so leave out {prefix}{next(iter(given))}")
        return _Placements.of(position, seed)
    if not given.keys() >= {"rows", "cols", "mines"}:
        raise InputError(f"give {prefix}rows, {prefix}cols and {prefix}mines, or else {prefix}position")
    count = given.pop("games", DEFAULT_GAMES)
    if validate_value(count, Count, "games") > _MAX_GAMES:
        raise InputError(f"{count:,} games are past the limit of {_MAX_GAMES:,}")
    if "click" in given:
        if np.shape(click := given["click"]) != (2,):
            raise InputError(f"click must be a pair (row, col), not {click!r}")
        given["click"] = "{},{}".format(*click)
    return replace(generator.games(seed, **validate_options(generator.games, given, "")).subject, count=int(count))


def prepare_player(player: str | Strategy) -> Player:
    announce("loading the player; the first use of a built-in one compiles it, which can take a minute")
    return load_player(player)


def play_series(series: Series, player: Player) -> Score:
    def deals() -> Iterator[Deal]:
        for deal in series.deals():
            announce(f"playing game {deal.first:,} of {series.count:,}")
            yield deal

    try:
        return Score.of(play_deals(deals(), player, Meter()), series, player)
    except FalseClaim as claim:
        raise _shrunk(claim, player) from None


def replay_game(series: Series, player: Player, number: int) -> PlayedGame:
    """Play one game again, and prove all its claims."""
    limit = len(series.mines) if isinstance(series, _Placements) else _MAX_GAMES
    if validate_value(number, Seed, "game") >= limit:
        raise InputError(f"there is no game {number:,}; the games are numbered from 0 to {limit - 1:,}")
    (deal,) = replace(series, first=int(number), count=1).deals()
    record = player.play(deal)
    try:
        check_records(deal, record)
        is_proved = check_reasoning(deal, record, 0, player.is_complete)
    except FalseClaim as claim:
        raise _shrunk(claim, player) from None
    mines, turns, actions = deal.mines[0], record.turns[0], record.actions[0]
    moves = [
        Move(row, col, bool(actions[row, col] >= Action.GIVEN_FLAG), actions[row, col] not in _UNCERTAIN)
        for row, col in np.argwhere((turns > 0) & (actions != Action.SPREAD)).tolist()
    ]
    # Within a turn, the claims come first and a losing guess last.
    moves.sort(key=lambda move: (turns[move[:2]], not move.certain, mines[move[:2]] and not move.flag))
    given = sum(turns[move[:2]] == 1 for move in moves)
    return PlayedGame(
        Outcome(record.outcomes[0]).name.lower().replace("_", " "), mines, moves[given:], not is_proved, moves[:given]
    )


# Shrinking a false claim


def _false_claim_on(board: Board, strategy: Strategy) -> Move | None:
    """Return a claim that the player makes on a board, and that some placement refutes."""
    if board.mines is None:  # a game always has a total
        return None
    with suppress(SweeplabError):  # a failure of another kind is not the one that is being shrunk
        for move in ask(strategy, board):
            is_claim = move.certain and board.cells[move.row, move.col] == Board.COVERED
            if is_claim and has_placement_with(board, (move.row, move.col), not move.flag):
                return move
    return None


def _shrunk(claim: FalseClaim, player: Player) -> VerificationError:
    """Add the position to the error. It is shrunk if the player makes a false claim again when shown just that."""
    from pipeline.experiment.shrinking import shrink

    strategy, detail = player.strategy, "This was the position:"
    if strategy is not None and _false_claim_on(claim.board, strategy):
        announce("shrinking the position of a false claim")
        board, is_minimal = shrink(claim.board, lambda one: _false_claim_on(one, strategy) is not None, _SHRINK_S)
        if move := _false_claim_on(board, strategy):
            size = "minimal" if is_minimal else "smaller"
            claim.board, detail = board, f"On this {size} position, {describe_claim(move[:2], move.flag)}:"
    claim.args = (f"{claim}.\n{detail}\n{b''.join(mine.write(claim.board)).decode().rstrip()}",)
    return claim
