"""Setups in pairs: pooled solver seeds, the effect size, the tests, and other measures than wall time."""

import json
from itertools import product
from statistics import geometric_mean

import numpy as np
import pandas as pd
import pytest
from made_up import data, report_without_figures, rows_of
from scipy import stats

from pipeline.analysis.data import load_data
from pipeline.analysis.findings import describe_winner
from pipeline.analysis.measures import Measure
from pipeline.analysis.sections import phase, ranking, scaling
from pipeline.analysis.sections.instances import result_matrix
from pipeline.analysis.stats import compare_pairs, median_interval

TIMEOUT = {"termination": "timeout", "answer": "unknown", "wall_s": 10.0}


def seeded(times):
    """Return analysis data. `times` has each backend's seconds by instance and solver seed. The limit is 10 s."""

    def trial(backend, seed, seconds):
        return {"backend": backend, "options": f'{{"seed":{seed}}}'} | (
            {"wall_s": seconds} if seconds < 10 else TIMEOUT
        )

    instances = range(len(next(iter(times.values()))))
    return rows_of(*(({}, [trial(b, *one) for b in times for one in enumerate(times[b][n])]) for n in instances))


def compared(rows):
    """Return the table of pairs, and the sentence on the first ranking."""
    rankings = ranking.rank_setups(rows)
    pairs = ranking.compare_setups(rows, rankings)
    return ranking.comparison_table(rows, pairs).frame, describe_winner(rows, rankings[0], pairs)


def test_a_lucky_seed_does_not_win_and_the_spread_of_the_seeds_is_shown():
    rows = seeded({"erratic": [[0.5, 4.0, 8.0]] * 8, "steady": [[2.0]] * 8})
    table = ranking.par2_table(rows, ranking.rank_setups(rows)).frame.set_index("setup")
    assert table.index.tolist() == ["virtual best", "steady", "erratic"]
    columns = ["PAR-2 (s)", "trials each", "spread", "best seed (s)", "worst seed (s)"]
    assert table.loc["erratic", columns].tolist() == pytest.approx([12.5 / 3, 3, 16, 0.5, 8])
    pairs, sentence = compared(rows)
    assert (
        pairs["ratio"].item() == pytest.approx(16 ** (1 / 3) / 2) and "steady leads, but not significantly" in sentence
    )


def test_the_ratio_its_interval_and_the_p_values_match_a_calculation_from_first_principles():
    random = np.random.default_rng(1)
    hardness = random.lognormal(0, 2, (12, 1))
    times = {
        name: factor * hardness * random.lognormal(0, 0.5, (12, 2))
        for name, factor in zip("abc", (1, 1.6, 5), strict=True)
    }
    for own in times.values():
        own[0] = 99  # no solver solves this one
    pairs, raw = compared(seeded(times))[0], []
    for pair in pairs.itertuples():
        scores = [[[t if t < 10 else 20 for t in own] for own in times[name]] for name in (pair.first, pair.second)]
        ratios = [geometric_mean(b) / geometric_mean(a) for a, b in zip(*scores, strict=True) if min(a + b) < 10]
        logs = np.log(ratios)
        t_test = stats.ttest_1samp(logs, 0)
        assert (pair.instances, pair.ratio) == (len(ratios), pytest.approx(geometric_mean(ratios))) and len(ratios) < 12
        assert [pair[5], pair[6]] == pytest.approx(np.exp(t_test.confidence_interval()))
        ranks = stats.rankdata(abs(logs))
        all_sums = np.array(list(product([0, 1], repeat=len(logs)))) @ ranks
        raw.append(max(t_test.pvalue, 2 * np.mean(all_sums >= ranks[logs > 0].sum())))
    ordered = sorted(raw)
    holm = [max((3 - rank) * p for rank, p in enumerate(ordered) if p <= own) for own in raw]
    assert pairs["p"].tolist() == pytest.approx(np.minimum(1, holm)) and pairs["with unsolved trials"].any()


@pytest.mark.parametrize(("solvers", "seeds"), [(2, 1), (2, 5), (4, 1)])
def test_equal_solvers_are_called_different_at_most_one_time_in_twenty(solvers, seeds):
    """The first solver has one seed. A tenth of the trials are outliers, so a mean over several is less skewed."""
    random, called, studies = np.random.default_rng(2), 0, 400
    for _ in range(studies):
        shape = solvers, 20, seeds
        logs = random.normal(0, 1, (20, 1)) + random.normal(0, 0.1, shape) + 4 * (random.random(shape) < 0.1)
        logs = np.where(logs < 1.5, logs, 1.5 + np.log(2))
        means, pairs = [logs[0, :, 0], *logs[1:].mean(axis=2)], zip(*np.triu_indices(solvers, 1), strict=True)
        samples = [(means[a] - means[b], logs[a, :, 0] - logs[b, :, 0]) for a, b in pairs]
        called += any(one.is_significant for one in compare_pairs(samples))
    assert called <= 0.05 * studies


def test_a_solver_is_the_fastest_only_if_it_beats_every_other():
    random = np.random.default_rng(3)
    hardness = random.lognormal(-2, 1, (30, 1))

    def sentence(*factors):
        return compared(
            seeded({n: f * hardness * random.lognormal(0, 0.3, (30, 3)) for n, f in zip("abc", factors, strict=True)})
        )[1]

    assert "a is the fastest: b needs" in sentence(1, 2, 4)
    assert "leads, but not significantly" in (tied := sentence(1, 1, 4)) and "significantly better than c." in tied


@pytest.mark.parametrize(("instances", "words"), [(4, "too few instances for a test"), (6, "a is the fastest")])
def test_solving_all_against_none_needs_six_instances(instances, words):
    assert words in compared(data({"a": [[1 + n / 10] for n in range(instances)], "b": [[None]] * instances}))[1]


def test_presolve_is_compared_on_all_boards_but_those_that_were_skipped():
    skipped = {"termination": "skipped", "answer": "unknown"}
    settled = {"wall_s": 1.0, "presolved_constraints": 0, "solve_wall_s": None}
    raws = [*({"wall_s": 4.0} for _ in range(6)), skipped]
    rows = rows_of(*(({}, [settled, raw | {"presolve": False}]) for raw in raws))
    pairs = ranking.comparison_table(rows, ranking.compare_setups(rows, ranking.rank_setups(rows))).frame
    assert pairs[["first", "second", "instances", "verdict"]].to_numpy().tolist() == [["a", "a raw", 6, "differs"]]
    assert pairs["ratio"].item() == pytest.approx(4)


def test_a_setup_is_not_the_fastest_by_skipping_the_hard_instances():
    skipped = {"termination": "skipped", "answer": "unknown"}
    for skips in (2, 9):
        mine = [*({"wall_s": 0.02 * n} for n in range(1, 9)), *[skipped] * skips]
        pairs, sentence = compared(rows_of(*(({}, [a, {"backend": "b", "wall_s": 1.0}]) for a in mine)))
        assert "no setup is the best throughout: b needs" in sentence and f"leaving out {skips} instances" in sentence
        assert pairs["left out"].item() == skips


def test_a_higher_limit_for_another_task_changes_no_comparison():
    instances = [({}, [TIMEOUT if n % 2 else {"wall_s": 0.1}, {"backend": "b", "wall_s": 1.0}]) for n in range(8)]
    other = {}, [{"task": "count", "timeout_s": 60.0, "wall_s": 1.0}]
    assert compared(rows_of(*instances))[0].equals(compared(rows_of(*instances, other))[0])


def test_nearly_all_solved_is_not_rounded_to_all():
    rows = data({"a": [[1, 1, 1]] * 199 + [[1, 1, None]], "b": [[2, 2, 2]] * 200})
    assert "a solved 199.67 of 200 instances and b solved 200 (a mean" in compared(rows)[1]
    assert "199.67" in ranking.par2_table(rows, ranking.rank_setups(rows)).latex()


def test_a_board_that_was_never_built_has_no_search_time_and_a_count_of_zero_stays_in_a_series(sweeplab):
    study = "generators.kcnf={variables:[6,7,8],ratio:[1,2,3,30]}", "layout=compact", "presolve=false"
    assert sweeplab.run(*study, "limits.max_cells=12000").results.table["termination"].isin(["refused"]).sum() == 3
    rows = load_data([sweeplab.folder / "out"], measure=Measure("conflicts"))
    *_, last = (curve for sweep in phase.option_sweeps(rows) for curve in sweep.curves)
    assert last.hardness["x"].tolist() == [1, 2, 3]
    assert (rows.trials["conflicts"] == 0).any()
    series = [one for one in scaling.size_series(rows, rows.measure) if one.setup != scaling.SOURCE]
    assert sum(len(one.points) for one in series) == 9


def test_the_interval_of_a_median_holds_it_at_least_19_times_in_20():
    for size in range(6, 60):
        low, _ = median_interval(np.arange(float(size)))
        assert 2 * stats.binom.cdf(low, size, 0.5) <= 0.05 < 2 * stats.binom.cdf(low + 1, size, 0.5)


def test_a_measure_ranks_by_its_column_and_leaves_out_a_solver_that_lacks_it(sweeplab):
    study = "generators.kcnf={variables:8,ratio:8}", "layout=compact", "presolve=false", "samples=2"
    table = sweeplab.run(*study, "backend=cadical,glucose,kissat", "backends.glucose.seed=1,2").results.table
    summary = json.loads(report_without_figures(sweeplab, "out", "--measure", "conflicts", "--json"))
    assert summary["ranking_warnings"] == ["rankings and plots leave out kissat raw, for lack of conflicts"]
    scores = pd.read_csv(sweeplab.folder / "out/report/tables/par2.csv", index_col="setup")["PAR-2"]
    means = table.dropna(subset="conflicts").groupby("backend")["conflicts"].mean().add_suffix(" raw")
    assert scores.drop("virtual best").to_dict() == pytest.approx(means.to_dict())
    for measure, message in (("conflict", "did you mean 'conflicts'"), ("width", "no trial has a value of width")):
        assert message in sweeplab.in_process("report", "out", "--measure", measure, status=2).err


def test_the_table_of_instances_keeps_a_setup_whose_name_is_that_of_a_detail():
    rows = data({"a": [[1.5]], "path": [[2.5]]})
    assert "1.50 & 2.50" in result_matrix(rows).table().latex()


@pytest.mark.parametrize("fewest", [0, 1])
def test_a_ratio_says_if_it_rests_on_counting_zero_as_one(fewest):
    trials = [{"wall_s": 1.0, "conflicts": fewest}, {"backend": "b", "wall_s": 1.0, "conflicts": 50}]
    sentence = compared(rows_of(*[({}, trials)] * 6, measure="conflicts"))[1]
    assert "b needs 50.0 times" in sentence and ("counting 0 as 1" in sentence) == (fewest == 0)
