"""The nightly experiment passes on correct code, and catches and shrinks each planted fault."""

import hashlib
import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from shared_sandbox import shared_sandbox  # noqa: F401

from pipeline import InputError, read_board, read_circuit
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.plan import Plan

GENERATORS = 14
INFERENCE = 7  # instances in a round: an inference board of each circuit generator
CIRCUITS = 7 * 4  # and each circuit generator in each layout
ROUND, FRESH_ROUND = INFERENCE + CIRCUITS + 7, INFERENCE + CIRCUITS + 7 * 16  # with the grids and the games
SMALL = (
    "experiment=nightly",
    "seed=20260101",
    "samples=1",
    "fixed_samples=0",
    "outputs=asserted",
    "backend=[cadical,decomposition]",
    "task=[solve,count]",
    "thresholds=default",
    "limits.timeout_s=30",
)


def run_failing_night(sweeplab, *overrides):
    """Return the failed checks and the shrunk file, whose command must fail only while the fault is there."""
    sweeplab.plant("workflows/audit.py", "_SECONDS_EACH = 120.0", "_SECONDS_EACH = 500.0")  # for a slow machine
    done = sweeplab.run(*SMALL, *overrides, status=1)
    saved = done.summary["reproductions"][0]
    assert saved["state"] == "minimal"
    suite = ElementTree.parse(sweeplab.folder / "out/report/junit.xml").getroot()[0]
    assert int(suite.get("failures")) == len(done.failed) and saved["command"] in "".join(suite.itertext())
    without_fault = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for env, status in ((sweeplab.env | {"PATH": without_fault["PATH"]}, 1), (without_fault, 0)):
        again = subprocess.run(saved["command"], shell=True, cwd=sweeplab.folder, env=env, capture_output=True)
        assert again.returncode == status, again
    return done.failed, sweeplab.folder / saved["file"]


def test_the_seed_is_the_date():
    before, seed, after = datetime.now(UTC), compose(["experiment=nightly"])["seed"], datetime.now(UTC)
    assert f"{before:%Y%m%d}" <= str(seed) <= f"{after:%Y%m%d}"


def test_a_correct_night_passes_at_its_budget_and_records_its_seed(sweeplab):
    night = "experiment=nightly", "seed=20260101", "limits.timeout_s=1", "backend=cadical", "task=[solve,count]"
    few = "generator=[tree,perturbed]", "layout=[paper,compact]"
    for seconds in (3, 12, 48):  # how far a night gets depends on the machine
        done = sweeplab.run(*night, *few, f"budget_s={seconds}", status=(0, 3))
        if done.summary["verdict"] == "pass":
            break
    checked = {check["name"] for check in done.summary["checks"] if check["checked"]}
    assert {"each tile has exactly its drawn solutions", "counts agree"} <= checked
    assert done.summary["verdict"] == "pass" and done.summary["seeds"] == [20260101] and not done.summary["complete"]
    assert ElementTree.parse(sweeplab.folder / "out/report/junit.xml").getroot()[0].get("failures") == "0"
    assert done.results.table.query("fixed")["pace_s"].gt(0).any()


def test_a_night_checks_the_methods_that_users_run_or_names_those_it_missed(sweeplab):
    night = *SMALL[:5], "layout=routed", "backend=auto", "task=[solve,probabilities]", "prove=false", SMALL[-1]
    tiny = sweeplab.run(*night, "generator=tree", "generators.tree={variables:2,literals:1}", output="tiny")
    assert {"Ganak", "the router"} <= {what.partition(" (")[0] for what in tiny.summary["not_checked"]}
    assert "Not checked: the router" in tiny.out

    done = sweeplab.run(*night, "generator=[factoring,square]", "generators.square.tiles=25")
    assert done.summary["not_checked"] == []
    verified = done.results.table.query("verified == True")
    assert {"ganak", "floating point"} <= {
        way for route in verified["counting_route"].dropna() for way in route.split("+")
    }
    assert any(dict(sizes).get("routed") for sizes in verified["sizes"].dropna())
    assert {"name": "exported boards give the right answers", "checked": 4, "failed": 0} in done.summary["checks"]


def test_a_night_names_each_direction_of_the_reduction_to_inference_that_it_missed(sweeplab):
    night = *SMALL[:4], "outputs=inference", "layout=paper", "task=infer", "generator=parity", SMALL[-1]
    for faulty, missed in (("false", ["a satisfiable"]), ("true", ["an unsatisfiable"]), ("[false,true]", [])):
        done = sweeplab.run(*night, f"generators.parity.faulty={faulty}", output=f"night{len(faulty)}")
        named = [what for what in done.summary["not_checked"] if what.startswith("the reduction to inference")]
        assert named == [f"the reduction to inference (no verified inference had {one} circuit)" for one in missed]


def test_a_night_covers_everything_with_its_fixed_set_before_it_repeats_anything():
    def first_rounds(seed):
        plan = Plan(settings_of(compose(["experiment=nightly", f"seed={seed}"])))
        sizes = [ROUND, FRESH_ROUND] * 2 + [CIRCUITS, FRESH_ROUND] * 2  # a fixed circuit is asserted, and then free
        items = map(plan.item, plan.order()[: sum(sizes)].tolist())
        return plan, [list(islice(items, size)) for size in sizes]

    (plan, rounds), (_, other_night) = first_rounds(1), first_rounds(2)
    for number, items in enumerate(rounds):
        groups = {(recipe.generator, recipe.layout, recipe.outputs == "inference") for recipe, _ in items}
        assert len(groups) == min(len(items), ROUND)
        assert {recipe.labels.fixed for recipe, _ in items} == {number % 2 == 0}
    assert {recipe.outputs for recipe, _ in rounds[0][:INFERENCE]} == {"inference"}
    first = rounds[0][INFERENCE:][:GENERATORS]
    assert {recipe.generator for recipe, _ in first} == plan.coverage()["generator"].keys()
    assert {recipe.layout for recipe, _ in first} == {None, *plan.settings.layouts}
    assert {trial.backend for _, trials in first for trial in trials} == plan.coverage()["backend"].keys()
    ids = [{recipe.instance_id for items in night for recipe, _ in items} for night in (rounds, other_night)]
    fixed = [recipe for items in rounds[::2] for recipe, _ in items]
    assert ids[0] & ids[1] == {recipe.instance_id for recipe in fixed}
    added = {"factoring", "miscounted", "square", "games", "free", "inference"}
    released = [one.instance_id for one in fixed if added.isdisjoint([one.generator, one.outputs])]
    assert hashlib.sha256(" ".join(sorted(released)).encode()).hexdigest().startswith("38aecd7c90a5a0f9")
    raw = {(recipe.layout, trial.task) for recipe, trials in rounds[0] for trial in trials if not trial.presolve}
    assert ("paper", "count") not in raw and {("paper", "solve"), ("compact", "count"), (None, "count")} <= raw


def test_a_budget_stops_endless_work_and_the_report_says_what_it_left_out(sweeplab):
    stuck = "generator=wall,strip", "generators.wall.delay_s=600", "samples=3", "presolve=false", "limits.timeout_s=1"
    done = sweeplab.run(*stuck, "backend=cadical,faulty", "backends.faulty.fault=hang", "budget_s=2", status=3)
    assert "no trial ran with generator wall" in done.out and not done.summary["complete"]
    left = pd.read_csv(sweeplab.folder / "out/report/tables/coverage.csv", index_col="value")
    assert left.loc["wall", ["planned", "left out"]].tolist() == [6, 6]
    assert ElementTree.parse(sweeplab.folder / "out/report/junit.xml").getroot()[0].get("errors") == "1"


def test_excluded_trials_are_neither_run_nor_reported_missing_with_early_stopping(sweeplab):
    study = "generator=wall,tree", "generators.wall.length=3,4,5", "task=solve,count", "presolve=false", "stop_after=1"
    rules = "exclude=[{task:count,generator:wall},{layout:paper}]"
    for _ in range(2):
        done = sweeplab.run(*study, rules, "backend=faulty", "backends.faulty.fault=refuse", status=3)
        assert done.results.table["termination"].tolist() == ["refused", "skipped", "skipped"]
        assert done.results.instances.query("generator == 'tree'")["verified"].tolist() == [True]
        assert [gap["cause"] for gap in done.summary["gaps"]] == ["nothing checked"]
    with pytest.raises(InputError, match="did you mean 'count'"):
        settings_of(compose(["exclude=[{task:cuont}]"]))


@pytest.mark.long
def test_a_wrong_tile_is_caught_and_shrunk(sweeplab):
    sweeplab.plant("reduction/paper/tiles.py", ". 3 . 4 .", ". 3 . . .")
    failed, path = run_failing_night(
        sweeplab, "generator=kcnf", "generators.kcnf.ratio=1", "layout=paper", "presolve=true"
    )
    assert "each tile has exactly its drawn solutions" in failed
    assert "paper crossing" in json.dumps(json.loads((sweeplab.folder / "out/report/summary.json").read_text()))
    circuit = read_circuit(path)
    assert len(circuit.inputs) <= 2 and len(circuit.gates) <= 2


@pytest.mark.long
def test_a_wrong_encoding_is_caught_and_shrunk(sweeplab):
    sweeplab.plant("model/cnf.py", "((inputs, high),", "((inputs, high + (high > 1)),")
    failed, path = run_failing_night(sweeplab, "generator=scattered", "presolve=false", "layout=paper")
    assert "answers pass verification" in failed
    assert read_board(path).cells.size <= 9


@pytest.mark.long
def test_an_unsound_presolve_rule_is_caught_and_shrunk(sweeplab):
    sweeplab.plant(
        "solving/presolve/rows.py",
        "(self.size == 2) & (self.low == 1) & (self.high == 1)",
        "(self.size == 2) & (self.low == 1)",
    )
    formulas = "generator=kcnf", "generators.kcnf={variables:3,ratio:2}"  # ten gates
    failed, path = run_failing_night(sweeplab, *formulas, "layout=compact", "backends.cadical.encoding=direct")
    assert "answers pass verification" in failed
    assert len(read_circuit(path).gates) <= 6
