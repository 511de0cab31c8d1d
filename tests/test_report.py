"""The statistics and figures of a report, on rows with chosen times."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from made_up import data, rows_of
from scipy import optimize, stats

from pipeline import load_results
from pipeline.analysis import compare, findings
from pipeline.analysis.data import load_data
from pipeline.analysis.render import figures
from pipeline.analysis.report import write_report
from pipeline.analysis.sections import ranking, scaling
from pipeline.analysis.sections.outcomes import outcomes_table, outliers_table
from pipeline.analysis.sections.scaling import frontier_table
from pipeline.analysis.sections.sizes import common_boards, layouts_table
from pipeline.analysis.stats import bootstrap_interval, censored_fit


def test_par2_and_the_virtual_best_match_a_calculation_by_hand():
    rankings = ranking.rank_setups(data({"a": [[1.0], [None], [3.0], [5.0]], "b": [[2.0], [4.0], [None]]}))
    table = ranking.par2_table(rankings, 10).frame.set_index("setup")
    assert ranking.ranking_warnings(rankings)[0].startswith("presolved grids are ranked on only 3 of 4 instances")
    assert table["PAR-2 (s)"].to_dict() == pytest.approx({"virtual best": 8 / 3, "a": 8, "b": 26 / 3})
    assert table["solved"].to_dict() == {"virtual best": 3, "a": 2, "b": 2}


@pytest.mark.parametrize("size", [400, 50_000])
def test_the_bootstrap_interval_matches_the_standard_error(size):
    values = np.random.default_rng(27).normal(5, 2, size)
    low, high = bootstrap_interval(values)
    assert low < values.mean() < high and high - low == pytest.approx(2 * 1.96 * stats.sem(values), rel=0.12)


def test_the_censored_fit_is_the_maximum_likelihood_and_its_interval_covers_the_truth():
    random, covered = np.random.default_rng(28), 0
    x = np.repeat(np.arange(10.0), 6)
    for _ in range(200):
        y = np.minimum(0.5 * x + random.normal(0, 0.6, len(x)), 2.5)
        fit = censored_fit(x, y, y == 2.5)
        covered += fit.low < 0.5 < fit.high
    assert 180 <= covered < 200
    assert np.polyfit(x, y, 1)[0] < 0.4  # ordinary least squares is biased by the timeouts

    def cost(p):
        model = stats.norm(p[0] + p[1] * x, np.exp(p[2]))
        return -np.where(y == 2.5, model.logsf(y), model.logpdf(y)).sum()

    assert fit.slope == pytest.approx(optimize.minimize(cost, [0, 0.3, 0]).x[1], abs=1e-4)


def test_growth_fits_tell_a_power_law_from_an_exponential():
    size = np.repeat(np.arange(10.0, 101, 10), 5)
    noise = np.exp(np.random.default_rng(29).normal(0, 0.2, len(size)))

    def series(name, seconds):
        frame = {
            "subject": range(len(size)),
            "size": size,
            "seconds": np.minimum(seconds, 50),
            "censored": seconds > 50,
        }
        return scaling.TimeSeries("f", "grid", "solve", name, "whole trial", True, pd.DataFrame(frame))

    table = pd.DataFrame(
        scaling.fit_growth([series("p", 1e-4 * size**3 * noise), series("e", 1e-3 * np.exp(0.15 * size) * noise)])
    )
    assert table["better"].tolist() == ["power law", "exponential"] and table["timeouts"].min() > 0
    assert (table["b"][0], table["r"][1]) == pytest.approx((3, 0.15), rel=0.05)
    assert scaling.fit_growth([series("quick", 1e-9 * size**3 * noise)])[0]["better"] == "too quick to tell"


def test_a_slowdown_counts_only_beyond_the_noise():
    random = np.random.default_rng(30)

    def changes(factor, noise, repetitions=3):
        old, new = (data({"a": (f * np.exp(random.normal(0, noise, (8, repetitions)))).tolist()}) for f in (1, factor))
        return len(compare.compare(old, new, 0.25, 0.02).changes.frame)

    assert [changes(1, 0.5), changes(1.4, 1.0), changes(1.1, 0.001), changes(2, 0, repetitions=1)] == [0] * 4
    assert changes(1.5, 0.02) == 8 and changes(2, 0.25) > 0


def test_a_new_timeout_is_a_change_unless_the_old_time_was_close_to_the_limit():
    result = compare.compare(data({"a": [[1.0], [9.5], [None]]}), data({"a": [[None], [None], [2.0]]}), 0.25, 0.02)
    assert result.changes.frame[["instance_id", "new"]].to_numpy().tolist() == [["0", "timeout"]]
    assert result.differences.frame["instance_id"].tolist() == ["1", "2"]


def test_layouts_are_ranked_apart_and_no_backend_is_credited_with_a_wrong_answer_or_with_presolves_work():
    def trial(backend, seconds, **more):
        return {"backend": backend, "wall_s": seconds} | more

    settled = {"presolved_constraints": 0, "solve_wall_s": None}
    rows = rows_of(
        ({"layout": "paper"}, [trial("a", 4.0), trial("b", 6.0)]),
        ({"layout": "paper"}, [trial("a", 0.1, **settled), trial("b", 0.3, **settled)]),
        ({"layout": "compact"}, [trial("a", 2.0), trial("b", 1.0)]),
        ({"layout": "compact"}, [trial("a", 2.0, verified=True), trial("b", 0.1, answer="inconsistent")]),
        ({"layout": "compact", "expected": "inconsistent"}, [trial("a", 2.0, answer="inconsistent"), trial("b", 0.1)]),
    )
    table = ranking.par2_table(ranking.rank_setups(rows), 10).frame.query("setup != 'virtual best'")
    assert table[["boards", "setup", "solved", "PAR-2 (s)"]].round(3).to_numpy().tolist() == [
        ["presolved compact boards", "a", 3, 2.0],
        ["presolved compact boards", "b", 1, 13.667],
        ["presolved paper boards", "a", 1, 4.0],
        ["presolved paper boards", "b", 1, 6.0],
        ["presolved paper boards", "presolve alone", 1, 0.2],
    ]
    assert outcomes_table(rows).frame.set_index("setup")["wrong"].to_dict() == {"a": 0, "b": 2}


def test_the_frontier_ends_at_a_wrong_answer_though_a_larger_size_was_solved():
    answers = {1: "consistent", 2: "inconsistent", 3: "consistent"}
    rows = rows_of(*(({"circuit_size": n, "expected": "consistent"}, [{"answer": a}]) for n, a in answers.items()))
    assert frontier_table(rows).frame.loc[0, "all solved up to":"largest tried"].tolist() == [1, 3, 3]


def test_a_row_of_an_earlier_release_pairs_with_a_new_one_of_the_same_circuit():
    new = {"seed": 7, "sample": 0, "layout": "compact", "outputs": "asserted", "size_value": 3.0, "run_seed": 0}
    assert len(common_boards(rows_of(({"seed": 7, "layout": "paper"}, []), (new, [])))) == 2


def test_layouts_are_compared_on_the_circuits_that_all_built_and_none_folded():
    areas = {"paper": [100, 400, 900, 50, 60], "compact": [10, 160, 810, 1, None]}
    boards = [
        {"layout": layout, "seed": seed, "sample": seed, "rows": area, "num_unrevealed": area, "circuit_size": 1 + seed}
        for layout in areas
        for seed, area in enumerate(areas[layout])
    ]
    boards[-2]["folded"] = "settled"
    table = layouts_table(common_boards(rows_of(*((board, []) for board in boards)))).frame.set_index("layout")
    assert table["circuits"].tolist() == [3, 3] and table["folded, left out"].tolist() == [1, 1]
    ratios = table.loc["compact", [f"{kind} ratio to paper" for kind in ("least", "geometric mean", "greatest")]]
    assert ratios.tolist() == pytest.approx([0.1, 0.036 ** (1 / 3), 0.9])
    assert table["cells exponent"].to_dict() == pytest.approx({"compact": 4, "paper": 2})


def test_a_winner_is_named_only_if_its_lead_is_significant():
    random = np.random.default_rng(31)

    (even,) = ranking.rank_setups(data({"a": [[1.0]] * 30, "b": [[1.0]] * 30}))

    def sentence(factor):
        times = pd.DataFrame({"a": random.lognormal(0, 0.5, 30), "b": factor * random.lognormal(0, 0.5, 30)})
        times = times[times.mean().sort_values().index]
        return findings.describe_winner(even._replace(scores=even.scores._replace(par2=times, at_best=times)))

    assert "a is the fastest. It solved 30 of 30" in sentence(3)
    assert sum("leads, but not significantly" in sentence(1) for _ in range(20)) >= 17


def test_an_exponential_search_is_found_behind_a_slower_polynomial_setup_time():
    noise = iter(np.random.default_rng(32).lognormal(0, 0.1, 200))

    def instance(size):
        search = 1e-5 * np.exp(0.1 * size) * next(noise)
        return {"circuit_size": size}, [{"solve_wall_s": search, "wall_s": search + 0.01 * size**2 * next(noise)}]

    rows = rows_of(*map(instance, np.repeat(np.arange(10, 101, 10), 5)), timeout_s=1000)
    fits = [row for span in scaling.Span for row in scaling.fit_growth(list(scaling.time_series(rows, span)))]
    assert {row["time of"]: row["better"] for row in fits} == {"whole trial": "power law", "solve stage": "exponential"}


def lines_of(plot):
    return [[line for line in panel.axes.lines if not line.get_label().startswith("_")] for panel in plot.panels]


def test_a_setup_has_one_style_in_every_figure_and_its_own_colour_in_each_panel():
    random, names = np.random.default_rng(33), [f"b{n}" for n in range(12)]
    rows = rows_of(
        *(
            ({"layout": layout, "circuit_size": size}, [{"backend": name, "wall_s": random.random()} for name in names])
            for layout in ("paper", "compact")
            for size in (10, 20, 40)
        )
    )
    styles, seen = figures.SetupStyles(names), set()
    series = list(scaling.time_series(rows, scaling.Span.WHOLE))
    for plot in (
        ranking.cactus_plot(rows, ranking.rank_setups(rows), styles),
        scaling.scaling_plot(series, scaling.Span.WHOLE, styles),
    ):
        for lines in lines_of(plot):
            assert len({line.get_color() for line in lines}) == len(lines) <= 7
            seen |= {(line.get_label(), line.get_color(), line.get_marker()) for line in lines}
    assert len(seen) == len({style[1:] for style in seen}) == 12 + 1
    assert {style[1] for style in seen}.isdisjoint(figures.series_style(n)["color"] for n in range(6))


def test_unrelated_files_are_neither_joined_nor_fitted_and_other_tasks_are_not_ranked():
    def file(size):
        parameters = json.dumps({"file": f"c{size}.bench", "sha256": "0"})
        trials = [{"wall_s": size}, {"wall_s": size, "task": "count", "backend": "auto"}]
        return {"generator": "files", "parameters": parameters, "circuit_size": size}, trials

    rows = rows_of(*map(file, range(1, 9)))
    series = list(scaling.time_series(rows, scaling.Span.WHOLE))
    plot = scaling.scaling_plot(series, scaling.Span.WHOLE, figures.SetupStyles(["a", "task count"]))
    assert [[(line.get_label(), line.get_linestyle()) for line in lines] for lines in lines_of(plot)] == [
        [("a", "None")],
        [("task count", "None")],
    ]
    assert not scaling.fit_growth(series) and len(ranking.rank_setups(rows)[0].scores.par2.columns) == 1


def test_an_outlier_is_far_slower_than_its_peers():
    found = outliers_table(data({"a": [[0.2], [0.3], [0.25], [4.0], [2.0]], "b": [[0.001], [0.001], [0.05]]})).frame
    assert found[["setup", "seconds", "reason"]].to_numpy().tolist() == [["a", 4.0, "13 times the median of 0.3 s"]]


def test_a_merge_keeps_every_folders_times_and_timeouts_but_not_a_copy_twice(sweeplab):
    done = sweeplab.run("generator=wall", "presolve=false", "limits.timeout_s=30", output="quick")
    (quick,) = done.results.trials["wall_s"]
    for name in ("copy", "slow"):
        shutil.copytree(sweeplab.folder / "quick", sweeplab.folder / name)
    (shard,) = sweeplab.folder.glob("slow/trials/2*")
    rows = pq.read_table(shard)
    timeout = {"run_id": "later", "termination": "timeout", "answer": "unknown", "verified": None, "wall_s": 30.0}
    pq.write_table(rows.from_pylist([rows.to_pylist()[0] | timeout], rows.schema), shard)
    folders = [sweeplab.folder / name for name in ("quick", "copy", "slow")]
    summary = write_report(folders, sweeplab.folder / "all", figures=False)
    assert (summary["trials"], summary["in_several_folders"], summary["terminations"]["timeout"]) == (2, 1, 1)
    assert "/slow " in pd.read_csv(sweeplab.folder / "all/tables/timeouts.csv")["command"][0]
    assert ranking.rank_setups(load_data(folders).current)[0].scores.par2.iloc[0, 0] == pytest.approx((quick + 60) / 2)
    with pytest.warns(UserWarning, match="1 trial ran in more than one of the folders"):
        assert load_results(*folders).trials["wall_s"].tolist() == [quick]
