"""`sweeplab play` and `pipeline.play`: users' players under the referee, and single games."""

import json
import re
import sys

import numpy as np
import oracles
import players
import pytest
from conftest import PLUGINS

from pipeline import Board, InputError, LimitError, Move, VerificationError, infer, play, read_board
from pipeline.formats.boards import saved_games
from pipeline.formats.boards.files import board_source
from pipeline.solving.play import load_player
from pipeline.verification import referee
from pipeline.verification.self_test import run_self_test
from pipeline.workflows.play import replay_game

BEGINNER = "play", "--rows", 9, "--cols", 9, "--mines", 10


def test_a_function_gets_the_same_games_as_a_built_in_player():
    ours, theirs = (play(7, 7, 9, games=30, player=one, rule="opening") for one in ("certain", players.by_inference))
    assert theirs.outcomes == ours.outcomes and {"W", "S"} == set(ours.outcomes)
    assert theirs.flagged == ours.flagged and not theirs.unproved
    assert all(theirs.game(n).position() == ours.game(n).position() for n in range(30) if ours.outcomes[n] == "S")


def test_a_player_sees_only_its_position_and_cannot_change_the_game():
    seen = []

    def meddler(board):
        seen.append(Board(board.cells.copy(), board.mines))
        assert vars(board).keys() == {"cells", "mines"} and board.cells.base is None
        moves, board.cells[:] = players.first_covered(board), 0
        return moves

    score = play(5, 5, 3, games=1, player=meddler, seed=2)
    shown, game = seen.copy(), score.game(0)
    assert shown == [game.position(move) for move in range(len(game.moves))] and score.guesses == len(shown)


@pytest.mark.parametrize("seed", range(2))
def test_a_false_claim_is_shrunk_to_a_minimal_position(seed):
    with pytest.raises(VerificationError, match=r"game \d+: the player claimed that .* is certainly safe") as raised:
        play(6, 6, 5, games=50, player=players.reckless, seed=seed)
    board = raised.value.board
    (move,) = players.reckless(board)
    assert move.certain and any(move[:2] in mines for mines in oracles.brute_solutions(board))
    assert board.cells.size <= 12 and f"minimal position, the player claimed that [{move.row}, {move.col}]" in str(
        raised.value
    )


def test_every_lucky_claim_is_caught_and_every_true_one_is_accepted(monkeypatch):
    """The player knows the layout, and claims one cell. Half the time, enumeration has to decide for the solver."""
    monkeypatch.setattr("pipeline.workflows.play._SHRINK_S", 0)
    verdicts = []
    for seed in range(24):
        monkeypatch.setattr(referee, "_FEW_CONFLICTS", 1 if seed % 2 else 1000)
        game = play(4, 4, 4, games=1, seed=seed).game(0)
        board = game.position(0)
        solutions = oracles.brute_solutions(board)
        for cell in oracles.covered_cells(board):
            claims = iter([[Move(*cell, flag=game.mines[cell], certain=True)]])
            try:
                is_accepted = not play(4, 4, 4, games=1, seed=seed, player=lambda _, c=claims: next(c, [])).unproved
            except VerificationError:
                is_accepted = False
            assert is_accepted == (len({cell in mines for mines in solutions}) == 1)
            verdicts.append(is_accepted)
    assert 20 < sum(verdicts) < len(verdicts) - 20


def test_a_claim_may_not_rely_on_a_move_in_the_same_list():
    board = oracles.board("?1??", 2)  # one of the first two is a mine, and so is the last
    with pytest.raises(VerificationError, match=r"\[0, 0\] is certainly a mine"):
        play(position=board, player=lambda _: [Move(0, 2), Move(0, 0, flag=True, certain=True)])


def test_only_flags_that_are_claimed_count_as_flagged():
    def flag_everything(board):
        return [Move(*cell, flag=True) for cell in oracles.covered_cells(board)]

    assert play(5, 5, 10, games=5, player=flag_everything).flagged == 0


def test_a_lucky_claim_cannot_be_withdrawn_by_opening_the_cell():
    moves = iter([[Move(0, 0, flag=True, certain=True)], [Move(0, 0)]])
    score = play(position=oracles.board("?1?", 1))
    with pytest.raises(VerificationError, match="after claiming"):
        replay_game(score._series, load_player(lambda _: next(moves)), int(score.game(1).mines[0, 0]))


def test_a_flag_without_a_claim_is_shown_and_can_be_opened():
    def hesitant(board):
        return [Move(0, 0, flag=board.cells[0, 0] != Board.FLAG)]

    score = play(position=oracles.board("?1?", 1), player=hesitant)
    assert (sorted(score.outcomes), score.guesses) == (["L", "W"], 2)


@pytest.mark.parametrize(
    ("player", "message"),
    [
        (lambda _: [(0, 1)], "must return a list of Move"),
        (lambda _: Move(0, 1), "a list of moves, and not Move"),
        (lambda _: None, "a list of moves, and not None"),
        (lambda _: sys.exit(0), "SystemExit"),
        (lambda _: [Move(0.5, 1)], "must return a list of Move"),
        (lambda _: [Move(-1, 0)], "outside the board"),
        (lambda _: [Move(0, 0, flag=True)], "on an open cell"),
        (lambda _: [Move(0, 0)], "none of the player's moves changes the board"),
        (lambda _: 1 / 0, "ZeroDivisionError.*test_play.py, line"),
    ],
)
def test_an_illegal_move_is_a_failure(player, message):
    with pytest.raises(VerificationError, match=f"game 0: .*{message}"):
        play(5, 5, 10, player=player)


def test_a_player_that_meets_its_limit_has_the_game_counted_apart(sweeplab):
    out = sweeplab.in_process(*BEGINNER, "--games", 20, "--player", f"{PLUGINS}/players.py:gives_up").out
    wins, too_hard = map(int, re.search(r"won (\d+) of 20 games.*\ntoo hard: (\d+) games", out).groups())
    assert wins and too_hard and f"counted as won: {(wins + too_hard) / 20:.2%}" in out


def test_a_claim_that_the_referee_cannot_decide_is_not_passed(sweeplab, monkeypatch):
    monkeypatch.setattr(referee._Solver, "solve", lambda *_: None)
    assert "neither prove nor refute" in sweeplab.in_process(*BEGINNER[:-1], 20, "--games", 1, status=3).err
    sweeplab.in_process(*BEGINNER[:-1], 20, "--game", 0, status=3)


def test_the_referee_passes_its_self_test():
    faults = {name: fault for name, fault in run_self_test(with_referee=True).items() if "referee" in name}
    assert len(faults) >= 10 and not any(faults.values())


def test_the_command_gives_the_score_of_the_function(sweeplab):
    options = "--games", 500, "--player", "best", "--rule", "opening", "--click", "2,3", "--seed", 4
    found = sweeplab.json(*BEGINNER, *options)
    score = play(9, 9, 10, games=500, player="best", rule="opening", click=(2, 3), seed=4)
    assert [found[key] for key in ("games", "wins", "win_rate")] == [500, score.wins, score.wins / 500]
    assert found["interval"] == list(score.interval) and score.interval[0] < score.win_rate < score.interval[1]


def test_a_game_is_written_in_every_form(sweeplab):
    def write(*options):
        return (sweeplab if "--to" in options else sweeplab.in_process)(
            "play", "--rows", 7, "--cols", 11, "--mines", 12, "--click", "1,4", "--game", 3, *options
        )

    game = play(7, 11, 12, games=1, click=(1, 4)).game(3)
    write("--move", 5, "-o", "five.mine"), write("-o", "game.mbf"), write("--move", 5, "-o", "five.svg")
    assert read_board(sweeplab.folder / "five.mine") == game.position(5) != game.position(4)
    assert infer(game.position(5)).answer == "consistent" and b"<svg" in (sweeplab.folder / "five.svg").read_bytes()
    assert np.array_equal(saved_games.read_mbf(board_source(sweeplab.folder / "game.mbf")).mines, game.mines)
    game_id = write("--to", "tatham").out.strip()
    assert game_id.startswith("11x7:4,1,u") and read_board(game_id) == game.position(0)
    assert np.array_equal(saved_games.read_tatham(board_source(game_id), None).mines, game.mines)
    assert f"game 3: {game.outcome} after {len(game.moves)} moves" in write().out
    assert json.loads(write("--json").out)["position"] == game.position().cells.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--mines 81", "has room for 80 mines"),
        ("--mines 73 --rule opening", "has room for 72 mines"),
        ("--click 9,0", "outside the 9 x 9 board"),
        ("--rows 0", "rows must be at least 1"),
        ("--rows 1e6", "past the limit"),
        ("--games 0", "games must be at least 1"),
        ("--player bets", "did you mean 'best'"),
        ("--player missing.py:choose", "there is no file"),
        (f"--player {PLUGINS}/players.py:missing", "has no function"),
        ("--player players.py", "takes FILE.py:FUNCTION"),
        ("--game 0 -o a.json", "cannot hold a game's mine total"),
        ("--move 3", "choose it with --game"),
        ("--game 0 --move 999", "there is no move 999"),
        ("--game 0 --move 1 -o a.mbf", "holds the mine layout"),
        ("--cols 256 --game 0 -o a.mbf", "at most 255"),
        ("--position 3x3:0,0,u008", "leave out --rows"),
    ],
)
def test_bad_options_are_refused(sweeplab, options, message):
    assert message in sweeplab.in_process(*BEGINNER, *options.split(), status=2).err


def test_every_seed_wins_half_of_an_even_guess():
    assert {play(position=oracles.board("?1?", 1), seed=seed).wins for seed in range(12)} == {1}


def test_what_a_player_prints_is_not_part_of_the_json(sweeplab):
    (sweeplab.folder / "talk.py").write_text("def stop(board):\n    print('thinking')\n    return []\n")
    done = sweeplab.in_process(*BEGINNER, "--games", 2, "--player", "talk.py:stop", "--json")
    assert json.loads(done.out)["games"] == 2 and "thinking" in done.err


def test_a_position_must_have_few_placements():
    for board, error in [(oracles.board("?1?"), InputError), (oracles.board("?1?", 2), InputError)]:
        with pytest.raises(error):
            play(position=board)
    with pytest.raises(LimitError, match="too large"):
        play(position=Board(np.full((9, 9), Board.COVERED), 10))


@pytest.mark.parametrize("shape", [(1, 1, 0), (1, 2, 1), (3, 3, 8), (5, 5, 0)])
def test_a_board_that_the_first_click_clears_is_won(shape):
    for player in ("single", "best", players.first_covered):
        assert play(*shape, games=3, player=player).outcomes == "WWW"
