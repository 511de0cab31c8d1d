"""Games in a run, sampling to a precision, and the report on both."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from pipeline import play, read_board
from pipeline.analysis.sections.games import Curve, GameResult, midpoint, peak
from pipeline.core.proportions import Proportion
from pipeline.generators.games import Rules

GAMES = "generator=games", "task=play", "generators.games.batch=100"
SMALL = *GAMES, "generators.games.rows=6", "generators.games.cols=6"
DENSITIES = *SMALL, "generators.games.mines=1,6,9,16", "player=certain", "generators.games.rule=opening"


def table(sweeplab, name, output="out"):
    return pd.read_csv(sweeplab.folder / output / "report" / "tables" / f"{name}.csv")


def outcomes(results, **values):
    rows = results.table.sort_values("sample")
    return "".join(rows[(rows[list(values)] == pd.Series(values)).all(axis=1)]["outcomes"])


def test_a_run_plays_the_games_of_the_command_and_compares_players_in_pairs(sweeplab):
    done = sweeplab.run(*GAMES, "player=certain,safest", "samples=3", "seed=5", "repetitions=2", "presolve=true,false")
    scores = [play(9, 9, 10, games=300, player=player, seed=5) for player in ("safest", "certain")]
    assert [outcomes(done.results, player=name, repetition=1) for name in ("safest", "certain")] == [
        score.outcomes for score in scores
    ]
    assert done.summary["verified"] == done.summary["trials"] == 12
    rates, (pair,) = table(sweeplab, "win_rates"), table(sweeplab, "pairs").to_dict("records")
    for row, score in zip(rates.to_dict("records"), scores, strict=True):
        found = [row[name] / 100 for name in ("won low", "won high", "flagged %", "flagged low", "flagged high")]
        assert found == pytest.approx([*score.interval, score.flagged, *score.flagged_interval])
        assert (row["games"], row["guesses"]) == (300, pytest.approx(score.guesses / 300))
    lead = scores[0].wins - scores[1].wins
    assert (pair["only first won"], pair["only second won"], pair["lead %"]) == (lead, 0, pytest.approx(lead / 3))
    assert 0 < pair["lead low"] < pair["lead %"] < pair["lead high"]
    assert table(sweeplab, "references")["ours"].tolist() == ["agrees"]
    assert f"the player safest wins {scores[0].win_rate:.2%}" in done.out

    trial = done.results.table.sort_values("sample").iloc[-1]
    assert f"wins: {trial.wins} -> {trial.wins}" in sweeplab.in_process("replay", "out", trial.trial_id).out
    assert "no benchmark problem" in sweeplab.in_process("export", "out", "-o", "set", status=2).err


def test_games_and_boards_share_a_run(sweeplab):
    done = sweeplab.run(*SMALL, "generator=games,perturbed", "task=play,solve", "fixed_samples=1")
    found = done.results.table
    assert sorted(found["generator"] + " " + found["task"]) == ["games play"] * 2 + ["perturbed solve"] * 2
    assert table(sweeplab, "win_rates")["games"].tolist() == [100]
    sweeplab.in_process("export", "out", "-o", "set")
    assert len(pd.read_csv(sweeplab.folder / "set" / "manifest.csv")) == 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["task=play"], "set both"),
        (["generator=games"], "set both"),
        ([*GAMES, "player=safe"], "did you mean 'safest'"),
        ([*GAMES, "generators.games.mines=81"], "has room for 80 mines"),
        ([*GAMES, "generators.games.mines=8", "generators.games.density=0.1"], "not both"),
        (["precision=0"], "precision must be at least"),
        (["precision=0.1", "stop_after=1"], "cannot be combined"),
    ],
)
def test_a_bad_config_is_refused(sweeplab, overrides, message):
    assert message in sweeplab.in_process(*sweeplab.run_arguments(*overrides), status=2).err


def test_a_plugins_false_claim_fails_the_run_and_is_shrunk(sweeplab):
    overrides = *SMALL, "generators.games.batch=8", "player=by_inference,reckless", "audit=true", "cluster=serial"
    done = sweeplab.run(*overrides, status=1)
    assert done.failed == {"answers pass verification"}
    assert table(sweeplab, "win_rates")["player"].tolist() == ["by_inference"]
    (saved,) = done.summary["reproductions"]
    assert read_board(sweeplab.folder / saved["file"]).cells.size <= 12
    assert "minimal position" in sweeplab(*saved["command"].split()[1:], status=1).err


def test_games_of_an_earlier_version_are_not_pooled_with_new_ones(sweeplab):
    sweeplab.run(*SMALL, "samples=3", "player=single")
    sweeplab.plant("experiment/games.py", "_PROVE_EVERY = 1000", "_PROVE_EVERY = 999")
    assert "leave out 200 games" in sweeplab.run(*SMALL, "player=single").out
    assert table(sweeplab, "win_rates")["games"].tolist() == [100]
    sweeplab.run(*SMALL, "samples=4", "player=single", "reuse_stale=true")
    assert table(sweeplab, "win_rates")["games"].tolist() == [400]


def test_a_batch_that_runs_out_of_time_is_too_hard_until_the_limit_is_raised(sweeplab):
    overrides = *GAMES, "generators.games.batch=30000"
    assert not sweeplab.run(*overrides, "limits.timeout_s=0.01", "precision=0.01", status=3).summary["imprecise_points"]
    (row,) = table(sweeplab, "win_rates").to_dict("records")
    assert [row[name] for name in ("games", "too hard", "won %", "won or too hard %")] == [30_000, 30_000, 0, 100]
    sweeplab.run(*overrides)
    assert table(sweeplab, "win_rates")["won %"].between(88, 91).all()


# Precision


def samples_by(results, option):
    return results.instances.groupby(f"param_{option}").size().to_dict()


def test_precision_samples_where_the_curve_is_steep_and_resumes_to_the_same_rows(sweeplab):
    done = sweeplab.run(*DENSITIES, "precision=0.025", "report=true")
    samples, rates = samples_by(done.results, "mines"), table(sweeplab, "win_rates")
    assert samples[9] > 1.5 * samples[16] and samples[9] > 4 * samples[1]
    for share in ("won", "flagged"):
        assert (rates[f"{share} high"] - rates[f"{share} %"]).max() <= 2.5
        assert (rates[f"{share} %"] - rates[f"{share} low"]).max() <= 2.5
    assert rates["games"].max() < 1.3 * 1.96**2 / 4 / 0.025**2
    assert done.summary["complete"] and not done.summary["imprecise_points"]
    assert "figures/play_density.png" in done.summary["files"]
    won = table(sweeplab, "midpoints").set_index("point").loc["half of the games won"]
    assert 6 / 36 < won["low"] < won["density"] < won["high"] < 9 / 36

    capped = sweeplab.run(*DENSITIES, "precision=0.025", "max_samples=3", output="other")
    assert max(samples_by(capped.results, "mines").values()) == 3 and "wider than precision asks" in capped.out
    resumed = sweeplab.run(*DENSITIES, "precision=0.025", "cluster=local", "cluster.workers=2", output="other")
    assert all(outcomes(resumed.results, param_mines=n) == outcomes(done.results, param_mines=n) for n in samples)
    assert resumed.results.runs[-1]["reused_trials"] == len(capped.results.trials)
    assert len(sweeplab.run(*DENSITIES, "precision=0.025", output="other").results.runs) == 2


def test_precision_applies_to_the_share_of_consistent_boards(sweeplab):
    options = "generators.kcnf.variables=8", "generators.kcnf.ratio=1,5,12", "layout=compact"
    done = sweeplab.run(*options, "precision=0.15", "backend=[]")
    samples = samples_by(done.results, "ratio")
    assert samples[5] > max(samples[1], samples[12])
    grids = sweeplab.run("generator=perturbed", "precision=0.12", output="grids").results.trials["answer"]
    (row,) = table(sweeplab, "consistency", "grids").to_dict("records")
    assert (row["answered"], row["consistent %"]) == (len(grids), pytest.approx(100 * (grids == "consistent").mean()))
    assert sorted(table(sweeplab, "consistency")["answered"]) == sorted(samples.values())
    for answers in (grids, *(own["expected"] for _, own in done.results.instances.groupby("param_ratio"))):
        test = binomtest(int((answers == "consistent").sum()), len(answers))
        assert np.abs(np.array(test.proportion_ci(method="wilson")) - test.statistic).max() <= 0.15


def test_precision_gives_up_on_a_point_without_answers(sweeplab):
    done = sweeplab.run("precision=0.1", "limits.max_cells=1", status=3)
    assert (done.summary["instances"], done.summary["imprecise_points"]) == (1, 1)


# Midpoints


def curve(shares, efforts=None):
    efforts = efforts or [(0, 0)] * len(shares)
    return Curve(
        "",
        [
            GameResult(Rules.of(10, 10, 10 * number), 1, "", share, 0, share, 0, effort, 0, {})
            for number, (share, effort) in enumerate(zip(shares, efforts, strict=True), 1)
        ],
    )


def test_the_interval_of_a_midpoint_covers_the_true_one():
    random, found = np.random.default_rng(8), []
    for _ in range(300):
        shares = [Proportion.of_successes(random.binomial(200, rate), 200) for rate in (0.9, 0.7, 0.5, 0.3, 0.1)]
        found.append(midpoint(curve(shares), "won"))
    densities, lows, highs = np.array(found).T
    assert ((lows <= 0.3) & (highs >= 0.3)).mean() > 0.92 and (highs - lows).mean() < 0.08
    assert densities.mean() == pytest.approx(0.3, abs=0.003)
    assert np.isnan(midpoint(curve([Proportion.of_successes(wins, 100) for wins in (99, 90, 80)]), "won")).all()


def test_the_interval_of_a_peak_spans_the_points_that_may_be_highest():
    shares = [Proportion()] * 5
    assert peak(curve(shares, [(1, 1), (5, 1), (50, 1), (49, 1), (3, 1)])) == pytest.approx((0.3, 0.2, 0.5))
    assert np.isnan(peak(curve(shares, [(n, 0.1) for n in range(5)])).high)
