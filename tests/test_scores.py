"""Scores and times, which no run can check, are compared with values calculated by hand or by plain loops."""

from random import Random
from statistics import mean, median

import pandas as pd
import pytest
from made_up import rows_of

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
    rankings = ranking.rank_setups(rows_of(*instances, timeout_s=LIMIT_S))
    return ranking.par2_table(rankings, LIMIT_S).frame.set_index("setup")


@pytest.mark.parametrize("outcome", UNSOLVED)
def test_every_way_of_not_solving_scores_twice_the_limit(outcome):
    row = par2_table(*(({}, [trial(one)]) for one in (1.0, 3.0, outcome))).loc["a"]
    assert row[["instances", "solved", "PAR-2 (s)", "median (s)"]].tolist() == [3, 2, (1 + 3 + 20) / 3, 3]


def test_a_timeout_under_a_lower_limit_is_scored_at_worst_and_at_best():
    early = trial("timeout", wall_s=4.0, timeout_s=4.0)
    row = par2_table(*(({}, [one]) for one in (trial(2.0), early, trial("timeout"), trial("skipped")))).loc["a"]
    assert row[["skipped", "not yet known"]].tolist() == [1, 1]
    assert row[["PAR-2 (s)", "PAR-2 at best (s)"]].tolist() == [(2 + 20 + 20 + 20) / 4, (2 + 4 + 20 + 0) / 4]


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
        scores = [min(score(of[backend]) for backend in backends) for of in outcomes]
        solved = sum(any(all(isinstance(one, float) for one in of[b]) for b in backends) for of in outcomes)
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
    (series,) = scaling.time_series(rows, scaling.Span.WHOLE)
    largest = series.times[series.times["size"] == 30]
    assert largest[["seconds", "censored"]].to_numpy().tolist() == [[0.7, False], [LIMIT_S, True], [LIMIT_S, True]]


def test_a_setup_does_not_become_the_quickest_of_a_phase_plot_by_running_out_of_memory():
    def instance(ratio, outcome):
        return {"parameters": f'{{"ratio": {ratio}}}'}, [trial(outcome), trial(float(ratio), backend="b")]

    rows = rows_of(instance(1, 0.1), instance(2, "memory"), instance(3, "memory"))
    rows.instances["param_ratio"] = pd.Series([1, 2, 3])
    _, times = (panel.axes.lines[0].get_ydata().tolist() for panel in phase.phase_plot(rows, "ratio").panels)
    assert times == [1, 2, 3]
