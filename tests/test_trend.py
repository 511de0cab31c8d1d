"""`sweeplab trend` finds planted regressions, and none in noise."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from pipeline.analysis.drift import slowdown_in
from pipeline.analysis.nights import nights_in
from pipeline.analysis.trend import trend_of

NIGHT = (
    *("generator=wall", "generators.wall.length=range(3,9)", "samples=1", "fixed_samples=6", "presolve=false"),
    *("backend=faulty,cadical", "backends.faulty.delay_s=0.02"),
)


@pytest.mark.parametrize(("nights", "scatter"), [(2, 0.05), (3, 0.08), (7, 0.1), (30, 0.1), (30, 0.2), (200, 0.15)])
def test_noise_alone_is_hardly_ever_a_slowdown(nights, scatter):
    """Real nights owe about half their scatter to the spread of their own trials."""
    random = np.random.default_rng(67)
    assert sum(slowdown_in(random.normal(0, scatter, nights), 0.25, scatter / 2) is not None for _ in range(400)) <= 1


def test_a_step_and_a_slow_drift_are_found_and_told_apart():
    random = np.random.default_rng(68)

    def found(shape):
        return [slowdown_in(np.log(shape) + random.normal(0, 0.06, len(shape)), 0.25) for _ in range(100)]

    assert all(one.since == 9 and 1.6 < one.ratio < 2.5 for one in found([1] * 9 + [2]))
    drifts = found(1.02 ** np.arange(30))  # no night is more than 2% slower than the last
    assert all(drifts) and sum(one.since is None for one in drifts) > 90
    assert not any(found([2] * 5 + [1] * 5) + found([1, 1, 1, 3, 1, 1]) + found(1.003 ** np.arange(30)))


def test_real_nights_with_a_planted_slowdown_and_a_new_version(sweeplab, page):
    def night(seed):
        sweeplab.run(
            *NIGHT,
            "backend=declared,cadical",
            "backends.declared.delay_s=0.01",
            "fixed_samples=18",
            f"seed={seed}",
            output=f"n/{seed}",
        )

    night(3)
    assert "INCOMPLETE" in sweeplab.in_process("trend", "n", "-o", "trend").out
    sweeplab.env |= {"FAULTY_SLOWER": "30", "FAULTY_VERSION": "2"}
    night(1)
    found = json.loads(sweeplab.in_process("trend", "n/1", "n/3", "-o", "trend", "--json", status=1).out)
    assert [one["night"] for one in found["nights"]] == ["3", "1"] and found["nights"][1]["covered"] == "4 of 4"
    assert ("slowdown", "declared raw") in {(one["what"], one["where"]) for one in found["regressions"]}
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((sweeplab.folder / "trend/trend.html").as_uri())
    assert page.inner_text("#verdict").startswith("FAIL") and "backend declared" in page.inner_text("#nights")
    assert page.evaluate("document.images.length > 1 && document.documentElement.scrollWidth <= 360")
    assert "holds no results" in sweeplab.in_process("trend", "trend", "-o", "x", status=2).err


def test_copies_of_a_night_with_noise_pass_and_each_planted_regression_does_not(sweeplab):
    sweeplab.run(*NIGHT, output="real")
    random = np.random.default_rng(69)

    def copied(name, change):
        folder = shutil.copytree(sweeplab.folder / "real", sweeplab.folder / name)
        for shard in folder.glob("trials/2*"):
            table = pq.read_table(shard)
            rows = table.to_pandas()
            machine = random.uniform(1, 3)  # which the pace takes out
            rows["wall_s"] *= machine * random.lognormal(0, 0.15, len(rows))
            rows["pace_s"] *= machine
            change(rows)
            pq.write_table(table.from_pandas(rows, table.schema), shard)
        return folder

    def slower(factor):
        def change(rows):
            rows.loc[rows["backend"] == "cadical", "wall_s"] *= factor

        return change

    def regressions(folders):
        return {(one.what, one.where) for one in trend_of(nights_in(folders), 0.25).regressions}

    calm = [copied(f"calm{n}", slower(1)) for n in range(5)]
    assert regressions(calm) == set()
    assert ("drift", "cadical raw") in regressions([copied(f"drift{n}", slower(1.2**n)) for n in range(6)])

    def miscounted(rows):
        rows["count"] = "7"

    def refuted(rows):
        rows.loc[0, "verified"] = False

    counted, wrong = (
        copied("counted", lambda rows: rows.insert(0, "count", rows.pop("count").fillna("1"))),
        copied("wrong", refuted),
    )
    assert {what for what, _ in regressions([counted, copied("miscounted", miscounted)])} == {"changed count"}
    assert ("failed check", "wrong") in regressions([calm[0], wrong]) and not regressions([wrong, calm[0]])
