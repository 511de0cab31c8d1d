"""The nightly experiment passes on sound code, and catches and shrinks each planted fault."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest

from pipeline import read_board, read_circuit
from pipeline.experiment.config.compose import compose

SMALL = "experiment=nightly", "seed=20260101", "samples=1", "backend=[cadical,decomposition]", "task=[solve,count]"


def nightly(sweeplab, *overrides):
    done = sweeplab.run(*SMALL, *overrides, status=1)
    saved = done.summary["reproductions"][0]
    assert saved["state"] == "minimal"
    suite = ElementTree.parse(sweeplab.folder / "out/report/junit.xml").getroot()[0]
    assert int(suite.get("failures")) == len(done.failed) and saved["command"] in "".join(suite.itertext())
    sound = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for env, status in ((sweeplab.env | {"PATH": sound["PATH"]}, 1), (sound, 0)):
        again = subprocess.run(saved["command"], shell=True, cwd=sweeplab.folder, env=env, capture_output=True)
        assert again.returncode == status, again
    return done.failed, sweeplab.folder / saved["file"]


def test_the_seed_is_the_date():
    before, seed, after = datetime.now(UTC), compose(["experiment=nightly"])["seed"], datetime.now(UTC)
    assert f"{before:%Y%m%d}" <= str(seed) <= f"{after:%Y%m%d}"


def test_a_sound_night_passes_within_its_budget_and_records_its_seed(sweeplab):
    done = sweeplab.run("experiment=nightly", "seed=20260101", "budget_s=8", "limits.timeout_s=1")
    assert done.summary["seeds"] == [20260101] and 0 < done.summary["instances"] < 1000
    checked = {check["name"] for check in done.summary["checks"] if check["checked"]}
    assert {"each tile has exactly its drawn solutions", "counts agree", "inferences agree"} <= checked
    assert ElementTree.parse(sweeplab.folder / "out/report/junit.xml").getroot()[0].get("failures") == "0"


def test_a_wrong_tile(sweeplab):
    sweeplab.plant("reduction/paper/tiles.py", ". 3 . 4 .", ". 3 . . .")
    failed, path = nightly(sweeplab, "generator=kcnf", "generators.kcnf.ratio=1", "layout=paper", "presolve=true")
    assert "each tile has exactly its drawn solutions" in failed
    assert "paper crossing" in json.dumps(json.loads((sweeplab.folder / "out/report/summary.json").read_text()))
    circuit = read_circuit(path)
    assert len(circuit.inputs) <= 2 and len(circuit.gates) <= 2


def test_a_wrong_encoding(sweeplab):
    sweeplab.plant("constraints/cardinality.py", "((inputs, high),", "((inputs, high + (high > 1)),")
    failed, path = nightly(sweeplab, "generator=scattered", "presolve=false")
    assert "answers pass verification" in failed
    assert read_board(path).cells.size <= 9


@pytest.mark.long
def test_an_unsound_presolve_rule(sweeplab):
    sweeplab.plant(
        "solving/presolve/rows.py",
        "(rows.size == 2) & (rows.low == 1) & (rows.high == 1)",
        "(rows.size == 2) & (rows.low == 1)",
    )
    formulas = "generator=kcnf", "generators.kcnf={variables:4,ratio:2}"
    failed, path = nightly(sweeplab, *formulas, "layout=compact", "backends.cadical.encoding=direct")
    assert "answers pass verification" in failed
    assert len(read_circuit(path).gates) <= 6
