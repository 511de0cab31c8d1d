"""`sweeplab trend` finds planted regressions, and none in noise."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from conftest import Sweeplab
from shared_sandbox import shared_sandbox  # noqa: F401

from pipeline.analysis.trend import analyse_trend, find_slowdown, load_nights, write_trend

NIGHT = (
    *("generator=wall", "generators.wall.length=range(3,9)", "samples=1", "fixed_samples=6", "presolve=false"),
    *("backend=faulty,cadical", "backends.faulty.delay_s=0.02"),
)


@pytest.mark.parametrize(("nights", "scatter"), [(2, 0.05), (3, 0.08), (7, 0.1), (30, 0.1), (30, 0.2), (200, 0.15)])
def test_noise_alone_is_hardly_ever_a_slowdown(nights, scatter):
    """On real nights, the standard error of a level is about half the scatter between nights."""
    random = np.random.default_rng(67)
    assert sum(find_slowdown(random.normal(0, scatter, nights), 0.25, scatter / 2) is not None for _ in range(400)) <= 1


def test_a_step_and_a_slow_drift_are_found_and_told_apart():
    random = np.random.default_rng(68)

    def found(shape):
        return [find_slowdown(np.log(shape) + random.normal(0, 0.06, len(shape)), 0.25) for _ in range(100)]

    assert all(one.since == 9 and 1.6 < one.ratio < 2.5 for one in found([1] * 9 + [2]))
    drifts = found(1.02 ** np.arange(30))  # no night is more than 2% slower than the last
    assert all(drifts) and sum(one.since is None for one in drifts) > 90
    assert not any(found([2] * 5 + [1] * 5) + found([1, 1, 1, 3, 1, 1]) + found(1.003 ** np.arange(30)))


def test_a_slowdown_and_a_new_version_between_real_nights_are_shown_on_the_page(sweeplab, page):
    def run_night(seed):
        sweeplab.run(
            *NIGHT,
            "backend=declared,cadical",
            "backends.declared.delay_s=0.01",
            "fixed_samples=18",
            f"seed={seed}",
            output=f"n/{seed}",
        )

    run_night(3)
    assert "INCOMPLETE" in sweeplab.in_process("trend", "n", "-o", "trend", status=3).out
    sweeplab.env |= {"FAULTY_SLOWER": "30", "FAULTY_VERSION": "2"}
    run_night(1)
    found = json.loads(sweeplab.in_process("trend", "n/1", "n/3", "-o", "trend", "--json", status=1).out)
    assert [one["night"] for one in found["nights"]] == ["3", "1"] and found["nights"][1]["covered"] == "4 of 4"
    assert ("slowdown", "declared raw") in {(one["what"], one["where"]) for one in found["regressions"]}
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((sweeplab.folder / "trend/trend.html").as_uri())
    assert page.inner_text("#verdict").startswith("FAIL") and "backend declared" in page.inner_text("#nights")
    assert page.evaluate("document.images.length > 1 && document.documentElement.scrollWidth <= 360")
    assert "holds no results" in sweeplab.in_process("trend", "trend", "-o", "x", status=2).err


@pytest.fixture(scope="module")
def real_night(tmp_path_factory):
    sweeplab = Sweeplab(tmp_path_factory.mktemp("night"))
    sweeplab.run(*NIGHT, "limits.timeout_s=20")
    return sweeplab.folder / "out"


@pytest.fixture(scope="module")
def night(real_night):
    return load_nights([real_night])[0]


@pytest.fixture
def copy_night(real_night, tmp_path):
    """Return a function that copies the night as another machine might have measured it, and changes its rows."""
    random = np.random.default_rng(69)

    def copy(name, change=lambda rows: None):
        folder = shutil.copytree(real_night, tmp_path / name)
        machine = random.uniform(1, 3)  # dividing by `pace_s` must remove this factor
        for shard in folder.glob("trials/2*"):
            table = pq.read_table(shard)
            rows = table.to_pandas()
            rows["wall_s"] *= machine * random.lognormal(0, 0.15, len(rows))
            rows["pace_s"] *= machine
            change(rows)
            pq.write_table(table.from_pandas(rows, table.schema), shard)
        return load_nights([folder])[0]

    return copy


def test_copies_of_a_night_with_noise_pass_and_each_planted_regression_does_not(copy_night):
    def slower(factor):
        def change(rows):
            rows.loc[rows["backend"] == "cadical", "wall_s"] *= factor

        return change

    def regressions(nights):
        return {(one.what, one.where) for one in analyse_trend(nights, 0.25).regressions}

    calm = [copy_night(f"calm{n}", slower(1)) for n in range(5)]
    assert regressions(calm) == set()
    assert ("drift", "cadical raw") in regressions([copy_night(f"drift{n}", slower(1.2**n)) for n in range(6)])

    def miscounted(rows):
        rows["count"] = "7"

    def refuted(rows):
        rows.loc[0, "verified"] = False

    counted, wrong = (
        copy_night("counted", lambda rows: rows.insert(0, "count", rows.pop("count").fillna("1"))),
        copy_night("wrong", refuted),
    )
    assert {what for what, _ in regressions([counted, copy_night("miscounted", miscounted)])} == {"changed count"}
    assert ("failed check", "wrong") in regressions([calm[0], wrong]) and not regressions([wrong, calm[0]])
    (wrong.folder / "report").mkdir(exist_ok=True)
    (wrong.folder / "report/report.html").touch()
    nights = write_trend(analyse_trend([wrong, calm[0]], 0.25), target := wrong.folder.parent / "trend")["nights"]
    assert (
        re.search(r"answers pass verification \(1 failure\): wall length=.*, \w+ raw", nights[0]["reason"])
        and not nights[1]["reason"]
    )
    assert '<a href="../wrong/report/report.html">wrong</a>' in (target / "trend.html").read_text()


def twelve_trials(night, name, seconds):
    """Return the night with twelve trials of cadical under a 2 s limit. A string in `seconds` is a termination."""
    rows = pd.concat([night.trials.query("backend == 'cadical'").iloc[:1]] * 12, ignore_index=True)
    ids = [f"t{number}" for number in range(12)]
    rows = rows.assign(instance_id=ids, trial_id=ids, name=ids, timeout_s=2.0, pace_s=0.001)
    rows["termination"] = [one if isinstance(one, str) else "finished" for one in seconds]
    rows["wall_s"] = [2.0 if isinstance(one, str) else one for one in seconds]
    return replace(night, name=name, trials=rows)


QUICK, HANGING = [0.1] * 12, ["timeout"] * 5 + [0.1] * 7


@pytest.mark.parametrize(
    ("nights", "reported"),
    [
        ([QUICK, QUICK, HANGING], 5),
        ([QUICK, HANGING, HANGING, HANGING], 5),  # for as long as it lasts
        ([QUICK, HANGING, QUICK, HANGING], 5),
        ([QUICK, HANGING, QUICK], 0),
        ([HANGING, HANGING], 0),
        ([QUICK, ["timeout", *QUICK[1:]]], 1),
        ([QUICK, ["memory", *QUICK[1:]], ["memory", *QUICK[1:]]], 1),
        ([[1.7] * 12, ["timeout"] * 5 + [1.7] * 7], 0),  # these were near the limit
        ([[0.8] * 12, ["timeout"] + [0.8] * 11], 0),
        ([[0.8] * 12, ["timeout"] * 5 + [0.8] * 7], 5),
    ],
)
def test_a_solver_that_starts_to_hang_is_a_regression_that_names_its_setup_and_trials(night, nights, reported):
    trend = analyse_trend([twelve_trials(night, str(n), seconds) for n, seconds in enumerate(nights)], 0.25)
    found = [one for one in trend.regressions if one.what == "worse ending"]
    assert [one.where for one in found] == [f"t{number}, grid, cadical raw" for number in range(reported)]
    assert all(one.detail.endswith(f"(trial t{number})") for number, one in enumerate(found))
    assert trend.verdict == ("fail" if reported else "pass")


def test_timeouts_on_a_machine_that_is_slower_as_a_whole_are_no_regression(night):
    before, after = twelve_trials(night, "a", [0.4] * 12), twelve_trials(night, "b", ["timeout"] * 5 + [1.9] * 7)
    assert analyse_trend([before, after], 0.25).verdict == "fail"
    after.trials["pace_s"] *= 5
    assert analyse_trend([before, after], 0.25).verdict == "pass"


def test_a_night_that_covers_less_or_was_cut_short_is_incomplete(sweeplab, real_night, night):
    sweeplab.run(*NIGHT, "limits.timeout_s=20", "backend=cadical", output="narrow")
    wide, (narrow,) = night, load_nights([sweeplab.folder / "narrow"])
    command = "trend", real_night, "narrow", "-o", "trend", "--tolerance", 100
    found = json.loads(sweeplab.in_process(*command, "--json", status=3).out)
    assert (found["verdict"], found["no_longer_covered"]) == ("incomplete", ["backend faulty"])
    assert [one["covered"] for one in found["nights"]] == ["4 of 4", "3 of 4"]
    assert found["finding"].endswith("no longer covers backend faulty")
    assert analyse_trend([narrow, wide], 100).verdict == "pass"

    more = pd.concat([wide.answered, wide.answered.assign(generator="tree"), wide.answered.assign(presolve=True)])
    lost = analyse_trend([replace(wide, answered=more), wide, wide], 100).coverage[-1].lost
    assert lost == ["generator tree", "setup cadical", "setup faulty"]
    killed = replace(wide, verdict="incomplete", gaps=["the run has not finished"])
    assert analyse_trend([wide, killed], 100).gaps == ["is incomplete (the run has not finished)"]
