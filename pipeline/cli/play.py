"""The command that plays whole games, and shows any one of them."""

import argparse
import json
import runpy
import sys
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from pipeline.cli import arguments
from pipeline.cli.boards import print_board
from pipeline.core.errors import InputError, LimitError
from pipeline.core.proportions import describe_share
from pipeline.core.text import counted, first_few
from pipeline.formats.boards.files import read_board
from pipeline.formats.io import note
from pipeline.formats.overwrite_guard import check_output
from pipeline.generators.games import Games, Rule
from pipeline.solving.play import DEFAULT_PLAYER, PLAYERS, Strategy
from pipeline.workflows import play
from pipeline.workflows.play import PlayedGame, Score

_MAX_GUESSES_LISTED = 12


def configure_play(parser: argparse.ArgumentParser) -> None:
    number = arguments.whole_number
    parser.add_argument("--rows", metavar="R", type=number, help="the height of the board")
    parser.add_argument("--cols", metavar="C", type=number, help="the width of the board")
    parser.add_argument("--mines", metavar="M", type=number, help="the number of mines")
    parser.add_argument("--games", metavar="N", type=number, help=f"how many to play (default: {play.DEFAULT_GAMES})")
    parser.add_argument(
        "--player",
        metavar="NAME",
        default=DEFAULT_PLAYER,
        help=f"{', '.join(PLAYERS.ours)}, a plugin, or your own FILE.py:FUNCTION (default: %(default)s)",
    )
    parser.add_argument(
        "--rule",
        choices=get_args(Rule),
        help="which cells have no mine: the first click (safe, the default), that cell and its neighbours (opening),"
        " or no particular cell (none)",
    )
    parser.add_argument(
        "--click",
        metavar="ROW,COL",
        type=arguments.numbers(2),
        help="the first click, counted from 0 (default: the centre with --rule opening, and otherwise 0,0)",
    )
    parser.add_argument("--seed", metavar="S", type=number, help="the run seed, which fixes the games (default: 0)")
    parser.add_argument("--position", metavar="FILE", help="instead of random games, play each placement of this board")
    arguments.add_timeout(parser)
    arguments.add_json(parser)
    group = parser.add_argument_group("showing one game")
    group.add_argument("--game", metavar="I", type=number, help="play only this game, counted from 0, and show it")
    group.add_argument("--move", metavar="K", type=number, help="show the position after K moves (default: the end)")
    group.add_argument("-o", "--output", metavar="FILE", help="write the position, a picture of it, or the mine layout")
    arguments.add_output_format(group, ["mine", "text", "csv", *play.PICTURE_FORMATS, *play.LAYOUT_WRITERS])


def play_command(args: argparse.Namespace) -> int:
    """Play random games under a referee, and print the win rate with its 95% interval.

    examples:
      sweeplab play --rows 16 --cols 30 --mines 99 --games 10000 --player best
      sweeplab play --rows 9 --cols 9 --mines 10 --player my_player.py:choose
      sweeplab play --rows 9 --cols 9 --mines 10 --game 7 --move 12 -o game.png
      sweeplab play --rows 9 --cols 9 --mines 10 --game 7 --to tatham
    """
    if args.game is None and (args.move, args.output, args.to) != (None, None, None):
        raise InputError("--move, --output and --to show one game; choose it with --game")
    if args.output is not None:
        check_output(args.output)
    options = {name: getattr(args, name) for name in ("rows", "cols", "mines", "games", "click", "rule", "seed")}
    position = None if args.position is None else read_board(args.position, click=options.pop("click"))
    series = play.series_of(position, "--", **options)
    with redirect_stdout(sys.stderr):  # whatever a user's player prints is not part of the answer
        player = play.prepare_player(_load_function(args.player) if ":" in args.player else args.player)
        score = play.play_series(series, player) if args.game is None else play.replay_game(series, player, args.game)
    if isinstance(score, PlayedGame):
        _show_game(score, args)
        return _status(int(score.unproved))
    if args.json:
        print(json.dumps({one.name: getattr(score, one.name) for one in fields(score) if _is_in_json(one.name)}))
    else:
        print(f"{args.player} on {series.rules if isinstance(series, Games) else f'each placement of {args.position}'}")
        _print_score(score, is_sample=isinstance(series, Games))
    return _status(score.unproved)


def _status(unproved: int) -> int:
    if unproved:
        note(f"{counted(unproved, 'game')} had a claim that the referee could neither prove nor refute")
    return LimitError.exit_status if unproved else 0


def _is_in_json(name: str) -> bool:
    return not name.startswith("_") and name != "outcomes"


def _load_function(target: str) -> Strategy:
    """Run the file of `FILE.py:FUNCTION`, and return the function. The file may import its neighbours."""
    file, _, name = target.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"--player {target}: there is no file {file}")
    sys.path.insert(0, str(Path(file).absolute().parent))
    try:
        found: Any = runpy.run_path(file, run_name="player").get(name)
    except Exception as error:
        raise InputError(f"{file}: running it failed with {type(error).__name__}: {error}") from None
    if not callable(found):
        raise InputError(f"{file} has no function {name!r}")
    return found


def _print_score(score: Score, is_sample: bool) -> None:
    def percent(share: float, interval: tuple[float, float]) -> str:
        return describe_share(share, interval) if is_sample else f"{share:.2%}"

    print(f"won {score.wins:,} of {counted(score.games, 'game')}: {percent(score.win_rate, score.interval)}")
    if score.too_hard:
        upper = percent(score.upper_win_rate, score.upper_interval)
        print(f"too hard: {counted(score.too_hard, 'game')}, counted as lost above; counted as won: {upper}")
    print(f"mines flagged: {percent(score.flagged, score.flagged_interval)}")
    print(f"guesses per game: {score.guesses / score.games:.2f}")


def _show_game(game: PlayedGame, args: argparse.Namespace) -> None:
    if args.output is not None or args.to is not None:
        game.write(args.output or "-", args.move, args.to)
        return
    board = game.position(args.move)
    if args.json:
        moves, mines = [move._asdict() for move in game.moves], game.mines.astype(int).tolist()
        print(json.dumps({"outcome": game.outcome, "moves": moves, "mines": mines, "position": board.cells.tolist()}))
        return
    fatal = f", on the mine at {list(game.moves[-1][:2])}" if game.outcome == "lost" and game.moves else ""
    print(f"game {args.game}: {game.outcome} after {counted(len(game.moves), 'move')}{fatal}")
    guesses = [
        f"move {number} at [{move.row}, {move.col}]"
        for number, move in enumerate(game.moves, 1)
        if not (move.flag or move.certain)
    ]
    print("guesses:", first_few(guesses, ", ", _MAX_GUESSES_LISTED) or "none")
    shown = counted(len(game.moves) if args.move is None else args.move, "move")
    print_board(board, game.mines, f"after {shown}; F flag, * hidden mine, . hidden safe cell")
