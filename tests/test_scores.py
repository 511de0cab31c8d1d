"""Scores and times, which no run can check, are compared with values calculated by hand or by plain loops."""

from random import Random
from statistics import mean, median

import pytest
from made_up import rows_of

from pipeline.analysis import findings
from pipeline.analysis.sections import phase, ranking, scaling, sizes

LIMIT_S = 10.0
UNSOLVED = {
    **{
        ending: {"termination": ending, "answer": "unknown", "wall_s": seconds}
        for ending, seconds in {"timeout": 10.2, "memory": 0.3, "refused": 0.1, "crash": 0.2, "skipped": None}.items()
    },
    "wrong": {"wall_s": 0.05, "verified": False},
}


def trial(outcome, **columns):
    """`outcome` is the seconds of a solved trial, or the way in which it was not solved."""
    return (UNSOLVED[outcome] if isinstance(outcome, str) else {"wall_s": outcome}) | columns


def par2_table(*instances):
    rows = rows_of(*instances, timeout_s=LIMIT_S)
    return ranking.par2_table(rows, ranking.rank_setups(rows)).frame.set_index("setup")


@pytest.mark.parametrize("outcome", UNSOLVED)
def test_every_way_of_not_solving_scores_twice_the_limit(outcome):
    row = par2_table(*(({}, [trial(one)]) for one in (1.0, 3.0, outcome))).loc["a"]
    assert row[["instances", "solved", "PAR-2 (s)", "median (s)"]].tolist() == [3, 2, (1 + 3 + 20) / 3, 3]


def test_a_timeout_under_a_lower_limit_or_a_skip_counts_as_unsolved():
    early = trial("timeout", wall_s=4.0, timeout_s=4.0)
    row = par2_table(*(({}, [one]) for one in (trial(2.0), early, trial("timeout"), trial("skipped")))).loc["a"]
    assert row[["skipped", "not yet known"]].tolist() == [1, 1]
    assert row["PAR-2 (s)"] == (2 + 20 + 20 + 20) / 4


@pytest.mark.parametrize("seed", range(4))
def test_par2_and_the_virtual_best_match_plain_loops(seed):
    random = Random(seed)

    def repetitions():
        return [random.choice(list(UNSOLVED)) if random.random() < 0.3 else random.uniform(0.1, 9.9) for _ in range(3)]

    outcomes = [{backend: repetitions() for backend in "abc"} for _ in range(12)]
    table = par2_table(*(({}, [trial(one, backend=b) for b in of for one in of[b]]) for of in outcomes))

    def score(runs):
        return mean(2 * LIMIT_S if isinstance(one, str) else one for one in runs)

    for setup, backends in {"a": "a", "b": "b", "c": "c", "virtual best": "abc"}.items():
        best = [min((of[backend] for backend in backends), key=score) for of in outcomes]
        scores, solved = list(map(score, best)), sum(isinstance(one, float) for runs in best for one in runs) / 3
        found = table.loc[setup, ["instances", "solved", "PAR-2 (s)", "median (s)"]].tolist()
        assert found == pytest.approx([12, solved, mean(scores), median(scores)])
    assert table["PAR-2 (s)"].is_monotonic_increasing


def times_by_layout(**outcomes):
    """Each position in the lists is one circuit. None means no trial, and "unbuilt" means no board."""
    instances = []
    for layout, its_outcomes in outcomes.items():
        for number, outcome in enumerate(its_outcomes):
            board = {"layout": layout, "seed": number, "sample": number}
            if outcome == "unbuilt":
                board, outcome = board | {"termination": "memory", "rows": None, "cols": None}, "memory"
            instances.append((board, [] if outcome is None else [trial(outcome)]))
    frame = sizes.layout_times_table(rows_of(*instances)).frame.set_index("layout")
    return frame[["circuits", "solved", "median seconds"]].astype(object).fillna("none").T.to_dict("list")


@pytest.mark.parametrize("outcome", [*UNSOLVED, "unbuilt"])
def test_a_layout_that_fails_on_two_of_three_circuits_has_solved_one_and_has_no_median(outcome):
    found = times_by_layout(paper=[0.1, outcome, outcome], compact=[1.0, 2.0, 6.0])
    assert found == {"paper": [3, 1, "none"], "compact": [3, 3, 2.0]}


def test_layouts_are_timed_only_on_circuits_that_each_was_given():
    assert times_by_layout(paper=[2.0, None], compact=[1.0, 9.0]) == {"paper": [1, 1, 2.0], "compact": [1, 1, 1.0]}


def test_a_size_at_which_most_trials_ran_out_of_memory_has_only_a_lower_bound():
    outcomes = {10: [0.1, 0.2, 0.3], 20: [0.4, 0.5, 0.6], 30: [0.7, "memory", "memory"]}
    rows = rows_of(*(({"circuit_size": size}, [trial(one)]) for size in outcomes for one in outcomes[size]))
    (series,) = scaling.size_series(rows, rows.measure)
    largest = series.points[series.points["x"] == 30]
    assert largest[["y", "censored"]].to_numpy().tolist() == [[0.7, False], [LIMIT_S, True], [LIMIT_S, True]]


def test_a_setup_does_not_become_the_quickest_of_a_phase_plot_by_running_out_of_memory():
    def instance(ratio, outcome):
        return {"parameters": f'{{"ratio": {ratio}}}'}, [trial(outcome), trial(float(ratio), backend="b")]

    rows = rows_of(instance(1, 0.1), instance(2, "memory"), instance(3, "memory"))
    (sweep,) = phase.option_sweeps(rows)
    assert sweep.setup == "b" and not len(sweep.curves[0].shares)  # every board is consistent


def test_the_hardness_peak_is_found_in_the_search_behind_a_presolve_that_grows():
    random = Random(7)
    searches = {
        ratio: [peak * random.uniform(1, 2) for _ in range(20)] for ratio, peak in {3: 0.01, 4: 0.1, 5: 0.03}.items()
    }

    def instance(ratio, search):
        answer = {"answer": "consistent" if ratio < 5 else "inconsistent", "solve_wall_s": search}
        return {"parameters": f'{{"ratio": {ratio}}}'}, [trial(ratio + search, **answer)]

    (sweep,) = phase.option_sweeps(rows_of(*(instance(ratio, one) for ratio in searches for one in searches[ratio])))
    values = phase.sweep_plot(sweep).values().set_index("y axis")
    assert values.loc["share that is consistent", "y"].tolist() == [1, 1, 0]
    expected = [[median(own), sorted(own)[5], sorted(own)[14]] for own in searches.values()]  # 95.9% for 20 values
    assert values.loc["median search time (s)", ["y", "low", "high"]].to_numpy().tolist() == expected
    assert "search time of a peaks at ratio=4," in findings._sweep_finding(sweep).text


def test_a_peak_names_the_other_values_that_it_cannot_be_told_from():
    values = {3: range(1, 7), 4: range(20, 26), 5: range(22, 28), 6: [*range(10, 15), None], 7: range(1, 7)}
    text = findings._sweep_finding(ratio_sweep("conflicts", values, {})).text
    assert "peaks at ratio=5," in text and text.endswith("do not show that it is lower at ratio=4, 6.")


def ratio_sweep(measure, values, timeout):
    """Return the sweep of one trial on each instance. `values` has its measures by ratio, with None for a timeout."""
    instances = (
        (
            {"parameters": f'{{"ratio": {ratio}}}'},
            [trial("timeout", **timeout) if one is None else trial(1, **{measure: one})],
        )
        for ratio, own in values.items()
        for one in own
    )
    (sweep,) = phase.option_sweeps(rows_of(*instances, measure=measure))
    return sweep


@pytest.mark.parametrize("measure", ["conflicts", "presolve_wall_s", "solve_wall_s"])
def test_a_median_and_its_interval_hold_whatever_the_trials_that_timed_out_would_have_needed(measure):
    random = Random(3)
    truth = {ratio: [random.randint(1, 9) for _ in range(21)] for ratio in range(22)}
    seen = {ratio: [None] * ratio + own[ratio:] for ratio, own in truth.items()}  # as many timeouts as the ratio
    points = ratio_sweep(measure, seen, {}).curves[0].hardness.set_index("x")
    assert points["y"].isna().tolist() == [ratio > 10 for ratio in truth]
    for ratio, point in points.dropna(subset="y").iterrows():
        actual = sorted(truth[ratio])
        assert point["y"] <= actual[10] if point["is_lower_bound"] else point["y"] == actual[10]
        assert point["low"] <= actual[5] and not point["high"] < actual[15]


def test_no_peak_is_named_while_another_median_may_be_higher():
    def finding(measure, at_4, at_5):
        values = {3: [1] * 6, 4: [at_4] * 6, 5: [at_5] * 6, 6: [2] * 6}
        return findings._sweep_finding(ratio_sweep(measure, values, {"encode_wall_s": 1.0})).text

    assert "is not known at ratio=4, where too many trials met a limit; it is 1 at ratio=3 and 2 at" in finding(
        "conflicts", None, 7
    )
    assert "peaks at ratio=4, with at least 9 s, against 1 s" in finding("solve_wall_s", None, 7)
    assert "is not known at ratio=4, 5, where" in finding("solve_wall_s", None, None)


@pytest.mark.parametrize(("measure", "bound"), [("cpu_s", 4), ("solve_cpu_s", 3), ("solve_wall_s", 8)])
def test_the_lower_bound_of_a_timeout_leaves_out_cpu_time_that_it_did_not_get(measure, bound):
    waited = trial("timeout", cpu_s=4.0, encode_cpu_s=1.0, encode_wall_s=2.0)
    rows = rows_of(({}, [waited]), measure=measure)
    assert rows.observed(rows.measure).tolist() == [bound]


@pytest.mark.parametrize(("presolve_s", "expected"), [(0.6, ["60%"]), (0.1, [])])
def test_a_comparison_says_if_presolve_takes_much_of_the_leaders_time(presolve_s, expected):
    stages = {"presolve_wall_s": presolve_s, "solve_wall_s": 0.1}
    rows = rows_of(({}, [trial(6.0, **stages), trial(1.0, backend="b", **stages)]))
    found = findings._shared_time_findings(rows, ranking.rank_setups(rows))
    assert [word for one in found for word in one.text.split() if "%" in word] == expected


def test_setups_are_in_the_order_of_their_numbers():
    rows = rows_of(({}, [trial(1.0, options=f'{{"n": {n}}}') for n in (16, 2, 100, 4)]))
    assert rows.trials["setup"].sort_values().tolist() == ["a n=2", "a n=4", "a n=16", "a n=100"]
