"""`run --dry-run`, `replay` and `compare`."""

import json
import re
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ROOT
from test_cli import as_json

from pipeline import load_results

TREES = "generator=tree", "samples=3"


def test_a_dry_run_explains_each_trial_and_writes_nothing(sweeplab):
    assert "3 new" in sweeplab.in_process(*sweeplab.run_arguments(*TREES), "--dry-run").out
    assert not (sweeplab.folder / "out").exists()
    stored = set(sweeplab.run(*TREES, "backend=[cadical,faulty]").results.trials["trial_id"])
    plugins = shutil.copytree(ROOT / "tests/plugins", sweeplab.folder / "plugins")
    (plugins / "faulty.py").write_text((plugins / "faulty.py").read_text() + "CHANGED = 1\n")
    sweeplab.env["PYTHONPATH"] = str(plugins)
    wider = sweeplab.run_arguments(*TREES, "samples=4", "backend=[cadical,faulty,glucose]")
    trials = sweeplab.json(*wider, "--dry-run")["trials"]
    assert sorted(trial["state"] for trial in trials) == ["new"] * 6 + ["reused"] * 3 + ["stale"] * 3
    assert {trial["trial_id"] for trial in trials if trial["state"] != "new"} == stored
    assert all(
        trial["reason"] == "stored with a different version of faulty" for trial in trials if trial["state"] == "stale"
    )
    assert len({trial["reason"] for trial in trials if trial["state"] == "new"}) == 2


def test_replay_repeats_a_trial_and_shows_what_differs(sweeplab):
    (sweeplab.folder / "f.cnf").write_text("p cnf 3 1\n1 2 3 0\n")
    trial_id = sweeplab.run("generator=files", "generators.files.glob=f.cnf").results.trials["trial_id"][0]
    (sweeplab.folder / "f.cnf").unlink()
    assert re.search("the same\n(the answer was )?reproduced", sweeplab.in_process("replay", "out", trial_id[:8]).out)
    assert "no trial_id" in sweeplab.in_process("replay", "out", "zz", status=2).err
    sweeplab.plant("solving/backends/sat.py", "if satisfiable else None", "if False else None")
    found = sweeplab.json("replay", "out", trial_id, status=1)
    assert found["changed"]["answer"] == ["consistent", "inconsistent"] and "code" in found["environment"]


def test_replay_of_an_outlier_says_that_the_time_was_not_reproduced(sweeplab):
    study = "generator=strip", "backend=faulty", "backends.faulty.delay_s=0.01", "presolve=false"
    sweeplab.env["FAULTY_SLOWER"] = "100"
    sweeplab.in_process(*sweeplab.run_arguments(*study))
    trial_id = load_results(sweeplab.folder / "out").trials["trial_id"][0]
    assert sweeplab.in_process("replay", "out", trial_id).out.endswith("\nreproduced\n")
    del sweeplab.env["FAULTY_SLOWER"]
    assert "the answer was reproduced, but the time was not: 1." in sweeplab.in_process("replay", "out", trial_id).out


def test_names_in_someone_elses_results_are_never_imported_or_run(sweeplab):
    trial_id = sweeplab.run("generator=tree").results.trials["trial_id"][0]
    (sweeplab.folder / "trap.py").write_text("open('sprung', 'w')\ndef go(*_): pass\n")
    sweeplab.env["PYTHONPATH"] = str(sweeplab.folder)
    shard = min((sweeplab.folder / "out/trials").glob("2*"))
    rows = pq.read_table(shard)
    pq.write_table(rows.set_column(rows.column_names.index("backend"), "backend", pa.array(["trap:go"])), shard)
    (record,) = (sweeplab.folder / "out/runs").iterdir()
    run = json.loads(record.read_text())
    run["config"] |= {"_target_": "trap.go", "name": "${oc.env:HOME}{{ 6 * 7 }}"}
    record.write_text(json.dumps(run))
    assert "unknown backend 'trap:go'" in sweeplab("replay", "out", trial_id, status=2).err
    sweeplab("report", "out", status=3)  # no trial has the planned backend
    assert "${oc.env:HOME}{{ 6 * 7 }}" in (sweeplab.folder / "out/report/report.html").read_text()
    assert not (sweeplab.folder / "sprung").exists()


@pytest.mark.long
def test_compare_fails_on_a_changed_answer_or_size(sweeplab):
    both = "generator=[tree,strip]", "presolve=false"
    sweeplab.run(*both, output="old")
    sweeplab.run(*both, "limits.timeout_s=30", output="same")
    assert "PASS" in sweeplab.in_process("compare", "old", "same").out
    sweeplab.plant("reduction/paper/tiles.py", '"P . p", sides', '"P . p P . p", sides')
    sweeplab.plant("solving/backends/sat.py", "if satisfiable else None", "if len(cnf) > 200 and satisfiable else None")
    sweeplab.run(*both, output="new", status=1)
    assert {"cols", "answer"} <= {
        change["what"] for change in as_json(sweeplab, "compare", "old", "new", status=1)["changes"]
    }
    sweeplab.run(*both, "seed=1", output="other", status=1)
    assert "no instance in common" in sweeplab.in_process("compare", "old", "other", status=2).err


def test_compare_fails_when_finished_trials_run_out_of_memory(sweeplab):
    six = "generator=strip", "samples=6", "backend=faulty", "presolve=false"
    sweeplab.run(*six, output="roomy")
    sweeplab.env["FAULTY_STARVES"] = "1"
    sweeplab.in_process(*sweeplab.run_arguments(*six, output="starved"), status=3)
    changes = as_json(sweeplab, "compare", "roomy", "starved", status=1)["changes"]
    assert [(change["old"], change["new"]) for change in changes] == [("finished", "memory")] * 6
    assert "6 outcomes changed" in sweeplab.in_process("compare", "starved", "roomy").out


def test_compare_does_not_pass_a_run_that_lacks_trials_of_the_old_one(sweeplab):
    sweeplab.run("generator=strip", "samples=3", output="all")
    sweeplab.run("generator=strip", "samples=1", output="few")
    assert "INCOMPLETE" in sweeplab.in_process("compare", "all", "few", status=3).out
    assert as_json(sweeplab, "compare", "few", "all")["verdict"] == "pass"


def test_compare_fails_on_a_slowdown_but_not_on_a_speed_up(sweeplab):
    slow = (
        "generator=strip",
        "samples=2",
        "repetitions=4",
        "backend=faulty",
        "backends.faulty.delay_s=0.05",
        "presolve=false",
    )
    sweeplab.run(*slow, output="quick")
    sweeplab.env["FAULTY_SLOWER"] = "7"
    sweeplab.in_process(*sweeplab.run_arguments(*slow, output="slow"))
    assert "SLOWER" in sweeplab.in_process("compare", "quick", "slow", status=1).out
    assert "no slowdown" in sweeplab.in_process("compare", "slow", "quick").out
