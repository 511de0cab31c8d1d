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
from pipeline.analysis import compare
from pipeline.analysis.data import load_data
from pipeline.analysis.measures import WALL_TIME
from pipeline.analysis.render import figures
from pipeline.analysis.report import write_report
from pipeline.analysis.sections import ranking, scaling
from pipeline.analysis.sections.outcomes import outcomes_table, outliers_table
from pipeline.analysis.sections.scaling import frontier_table
from pipeline.analysis.sections.sizes import common_boards, layouts_table
from pipeline.analysis.stats import bootstrap_interval, censored_fit


def test_par2_and_the_virtual_best_match_a_calculation_by_hand():
    rows = data({"a": [[1.0], [None], [3.0], [5.0]], "b": [[2.0], [4.0], [None]]})
    rankings = ranking.rank_setups(rows)
    table = ranking.par2_table(rows, rankings).frame.set_index("setup")
    assert ranking.ranking_warnings(rows, rankings)[0].startswith("presolved grids are ranked on only 3 of 4 instances")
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

    def fit(seconds):
        points = {"subject": range(len(size)), "x": size, "y": np.minimum(seconds, 50), "censored": seconds > 50}
        (found,) = scaling.fit_growth(
            [scaling.Series("f", "grid", "solve", "a", WALL_TIME, "n", True, pd.DataFrame(points))]
        )
        return found

    power, exponential = fit(1e-4 * size**3 * noise), fit(1e-3 * np.exp(0.15 * size) * noise)
    assert (
        (power.better, exponential.better) == ("power law", "exponential") and power.timeouts and exponential.timeouts
    )
    assert (power.power.slope, exponential.exponential.slope) == pytest.approx((3, 0.15), rel=0.05)
    assert fit(1e-9 * size**3 * noise).better == "too quick to tell"


@pytest.mark.parametrize(
    ("options", "sizes", "swept", "option", "values"),
    [
        ("variables", [0], {"variables": [5, 9, 7]}, "variables", [5, 9, 7]),
        ("cols+rows", [0, 1], {"rows": [2, 3, 4], "cols": [9, 9, 9]}, "rows", [2, 3, 4]),
        (
            "cols+rows",
            [0, 1],
            {"rows": [2, 3, 4], "cols": [5, 6, 7]},
            "cols \N{MULTIPLICATION SIGN} rows",
            [10, 18, 28],
        ),
        ("literals+variables", [0], {"literals": [8, 16, 32], "variables": [2, 3, 4]}, "literals", [8, 16, 32]),
    ],
)
def test_plots_fits_and_the_frontier_use_the_option_that_was_swept(options, sizes, swept, option, values):
    def instance(number, point):
        size = float(np.prod([point[index] for index in sizes]))
        parameters = json.dumps(dict(zip(swept, point, strict=True)))
        columns = {"parameters": parameters, "size_options": options, "size_value": size, "circuit_size": 100 + number}
        return columns, [{"wall_s": size**2 * (1 + number / 1e4)}]

    rows = rows_of(*(instance(*pair) for pair in enumerate([*zip(*swept.values(), strict=True)] * 2)), timeout_s=1e4)
    series = list(scaling.size_series(rows, WALL_TIME))
    points = scaling.scaling_plot("scaling", series, figures.SetupStyles("a")).values().query("`drawn as` == 'line'")
    assert set(points["x axis"]) == {option} and points["x"].tolist() == sorted(values)
    assert next(scaling.fit_growth(series)).power.slope == pytest.approx(2, abs=0.01)
    assert frontier_table(rows).frame.loc[0, ["size is", "largest tried"]].tolist() == [option, max(values)]


def test_a_count_is_plotted_only_below_the_first_size_with_a_timeout():
    timeout = {"termination": "timeout", "answer": "unknown", "wall_s": 10.0}
    trials = {size: [{"conflicts": size}, timeout if size == 4 else {"conflicts": size}] for size in range(1, 6)}
    rows = rows_of(*(({"circuit_size": size}, [one]) for size in trials for one in trials[size]), measure="conflicts")
    (series,) = scaling.size_series(rows, rows.measure)
    assert set(series.points["x"]) == set(series.points["y"]) == {1, 2, 3}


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
    table = ranking.par2_table(rows, ranking.rank_setups(rows)).frame.query("setup != 'virtual best'")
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


def test_an_exponential_search_is_found_behind_a_slower_polynomial_setup_time():
    noise = iter(np.random.default_rng(32).lognormal(0, 0.1, 200))

    def instance(size):
        search = 1e-5 * np.exp(0.1 * size) * next(noise)
        return {"circuit_size": size}, [{"solve_wall_s": search, "wall_s": search + 0.01 * size**2 * next(noise)}]

    rows = rows_of(*map(instance, np.repeat(np.arange(10, 101, 10), 5)), timeout_s=1000)
    fits = [
        fit
        for one in scaling.plotted_measures(rows)
        for fit in scaling.fit_growth(list(scaling.size_series(rows, one)))
    ]
    assert {fit.series.measure.noun: fit.better for fit in fits} == {
        "wall time": "power law",
        "search time": "exponential",
    }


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
    series = list(scaling.size_series(rows, WALL_TIME))
    for plot in (
        ranking.cactus_plot(rows, ranking.rank_setups(rows), styles),
        scaling.scaling_plot("scaling", series, styles),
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
    series = list(scaling.size_series(rows, WALL_TIME))
    plot = scaling.scaling_plot("scaling", series, figures.SetupStyles(["a", "task count"]))
    assert [[(line.get_label(), line.get_linestyle()) for line in lines] for lines in lines_of(plot)] == [
        [("a", "None")],
        [("task count", "None")],
    ]
    assert not list(scaling.fit_growth(series)) and len(ranking.rank_setups(rows)[0].scores.par2.columns) == 1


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


def test_a_character_that_the_usual_font_lacks_is_drawn_in_another_or_spelt_out(recwarn):
    plot = figures.Plot("p", "", "")
    panel = plot.add_panel("\N{MATHEMATICAL SCRIPT CAPITAL A} \U0010fffd")  # Matplotlib ships a font for the first
    panel.line(pd.DataFrame({"x": [1, 2], "y": [1, 2]}), "\u6f22\u5b57", figures.PLAIN)
    assert b"/Type3" not in plot.render().pdf and [str(one.message) for one in recwarn] == []
    assert panel.axes.get_title() == "\N{MATHEMATICAL SCRIPT CAPITAL A} <U+10FFFD>"
