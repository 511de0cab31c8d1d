"""The built-in players against plain oracles, and the games that they are dealt."""

import math
from collections import Counter, defaultdict
from functools import cache
from itertools import combinations

import numpy as np
import oracles
import pytest
from scipy.stats import binomtest, chisquare

from pipeline import Board, infer, play
from pipeline.core.proportions import Proportion
from pipeline.generators.games import Games, Rules
from pipeline.solving.play import engine, load_player
from pipeline.solving.settings import thresholds
from pipeline.verification.referee import check_reasoning, check_records

PLAYERS = "single", "certain", "safest", "best"


def layouts(games):
    return np.concatenate([deal.mines for deal in games.deals()])


@pytest.mark.parametrize(("rule", "allowed"), [("none", 9), ("safe", 8), ("opening", 5)])
def test_layouts_are_uniform_over_the_allowed_cells(rule, allowed):
    mines = layouts(Games(Rules.of(3, 3, 2, rule=rule, click="0,0"), 1, 0, 20_000))
    counts = Counter(map(bytes, mines))
    assert len(counts) == math.comb(allowed, 2) and chisquare(list(counts.values())).pvalue > 0.001
    assert (mines.sum(axis=(1, 2)) == 2).all() and mines.any(axis=0).sum() == allowed
    assert mines[:, 0, 0].any() == (rule == "none")


def test_a_game_depends_only_on_the_seed_the_rules_and_its_number():
    rules = Rules.of(16, 30, 99)
    whole = layouts(Games(rules, 7, 0, 600))
    assert np.array_equal(whole[270:280], layouts(Games(rules, 7, 270, 10)))
    assert not np.array_equal(whole[:10], layouts(Games(rules, 8, 0, 10)))
    # Stored studies are replayed from their seeds, so these may never change.
    assert np.flatnonzero(layouts(Games(Rules.of(9, 9, 10), 0, 3, 1))).tolist() == [
        6,
        18,
        27,
        33,
        41,
        48,
        66,
        67,
        68,
        70,
    ]


@pytest.mark.parametrize("player", PLAYERS)
def test_a_game_does_not_depend_on_those_before_it(player):
    score = play(9, 9, 18, games=300, player=player)
    assert [score.game(number).outcome[0].upper() for number in range(299, 259, -1)] == [*score.outcomes[:259:-1]]


@pytest.mark.parametrize("level", ["default", "low"])
@pytest.mark.parametrize("name", PLAYERS)
def test_the_referee_proves_every_claim_and_finds_nothing_missed(name, level):
    player, outcomes = load_player(name), Counter()
    for rows, cols, mines, rule in [(1, 12, 3, "none"), (4, 5, 6, "safe"), (8, 8, 16, "opening"), (6, 6, 30, "safe")]:
        (deal,) = Games(Rules.of(rows, cols, mines, rule=rule), 5, 0, 40).deals()
        with thresholds(level):
            record = player.play(deal)
        check_records(deal, record)
        assert all(check_reasoning(deal, record, index, player.is_complete) for index in range(40))
        outcomes.update(record.outcomes.tobytes().decode())
    assert outcomes["W"] and outcomes["L"] and bool(outcomes["S"]) == (name in ("single", "certain"))


def test_safest_opens_a_cell_of_least_probability_by_the_diagram():
    score, guesses = play(12, 14, 36, games=25), 0
    for game in map(score.game, range(25)):
        for number, move in enumerate(game.moves):
            if not move.certain:
                chances = infer(game.position(number), probabilities=True).probabilities
                assert 0 < chances[move[:2]] <= np.nanmin(chances) * (1 + 1e-8)
                guesses += 1
    assert guesses == score.guesses > 50


def test_safest_breaks_ties_uniformly():
    score = play(1, 7, 5, games=300, click=(0, 0))  # the neighbour is nearly always a mine, and five cells are alike
    firsts = Counter(next((move.col for move in score.game(n).moves if not move.certain), None) for n in range(300))
    assert chisquare([firsts[col] for col in range(2, 7)]).pvalue > 0.001


def test_single_stops_exactly_where_no_one_clue_decides_a_cell():
    score = play(9, 9, 14, games=40, player="single", rule="opening")
    stuck = [score.game(number).position() for number, letter in enumerate(score.outcomes) if letter == "S"]
    assert all(0 < need < len(cells) for board in stuck for cells, need in oracles.equations(board) if cells)
    assert any(infer(board).inferable for board in stuck)


def test_a_stronger_player_wins_every_game_that_needs_no_guess():
    wins = [np.array([*play(16, 16, 40, games=500, player=name).outcomes]) == "W" for name in PLAYERS]
    single, certain, safest, best = wins
    assert (single <= certain).all() and (certain <= safest).all() and (certain <= best).all()
    assert single.sum() < certain.sum() < safest.sum() < best.sum()


@pytest.mark.parametrize(
    ("player", "options", "rate"),
    [("safest", {}, 0.3568), ("certain", {"rule": "opening", "click": (3, 3)}, 0.1626)],
)
def test_expert_win_rates_agree_with_minesweeperprobs(player, options, rate):
    assert binomtest(play(16, 30, 99, games=8000, player=player, **options).wins, 8000, rate).pvalue > 0.001


def test_a_position_that_is_too_hard_is_counted_apart():
    with thresholds("low"):
        score = play(8, 8, 16, games=300, rule="opening")
    full = play(8, 8, 16, games=300, rule="opening")
    assert score.too_hard == score.outcomes.count("H") > 0 == full.too_hard
    assert all(letter in ("H", other) for letter, other in zip(score.outcomes, full.outcomes, strict=True))
    assert score.win_rate <= full.win_rate <= score.upper_win_rate == (score.wins + score.too_hard) / 300


# Optimal play


def most_wins(board):
    """The placements that the best strategy wins, by trying every cell in every position."""
    cells = oracles.covered_cells(board)

    @cache
    def value(placements):
        best = 1
        for row, col in cells:
            parts = defaultdict(list)
            for mines in placements:
                if (row, col) not in mines:
                    parts[sum(max(abs(row - y), abs(col - x)) == 1 for y, x in mines)].append(mines)
            if all(len(part) < len(placements) for part in parts.values()):
                best = max(best, sum(value(frozenset(part)) for part in parts.values()))
        return best

    return value(frozenset(oracles.brute_solutions(board)))


def test_best_plays_small_endgames_optimally():
    score, gains = play(4, 4, 5, games=60), 0
    for board in (score.game(number).position(2) for number in range(60) if len(score.game(number).moves) > 2):
        if board.num_unrevealed <= 11:
            best = play(position=board, player="best")
            assert (best.games, best.wins) == (len(oracles.brute_solutions(board)), most_wins(board))
            gains += best.wins > play(position=board, player="safest").wins
    assert gains > 3


def test_listing_the_largest_endgame_leaves_the_search_counter_alone():
    """Otherwise `best` would take the values that it remembers from earlier games for those of this one."""
    cells = np.full((10, 13), Board.COVERED)
    cells[0, 0] = cells[9, 12] = 1
    score = play(position=Board(cells, 2), player="best")  # 128 unknown cells
    endgame = engine.new_endgame(9)
    engine._list_position(
        engine.new_grid(10, 13), engine.new_frontier(1, 0), endgame, engine.padded(cells.astype(np.int8), -1), 2
    )
    assert score.games == 9 and not endgame.counts[-2:].any()


def test_best_wins_the_published_cases():
    empty = play(position=Board(np.full((4, 4), Board.COVERED), 4), player="best")
    assert (empty.wins, empty.games) == (961, len([*combinations(range(16), 4)]))
    opened = play(position=oracles.board("????? ?1??? ?3??? ?????", 5), player="best")
    assert (opened.wins, opened.games) == (285, 360)


# Intervals


def test_the_interval_of_a_win_rate_is_wilsons():
    for wins, games in [(0, 10), (3, 10), (10, 10), (35_680, 100_000)]:
        expected = binomtest(wins, games).proportion_ci(method="wilson")
        assert Proportion.of_successes(wins, games).interval == pytest.approx(tuple(expected))


def test_the_interval_of_a_mean_share_covers_it_despite_rare_outliers():
    samples = np.random.default_rng(3).choice([0, 0.97, 1], (2000, 100), p=[0.01, 0.2, 0.79])
    intervals = np.array([Proportion(100, row.sum(), row @ row).interval for row in samples])
    assert ((intervals[:, 0] <= 0.984) & (intervals[:, 1] >= 0.984)).mean() > 0.93
