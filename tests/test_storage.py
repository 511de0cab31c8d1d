"""A run loses no row and none of the user's files, and no unusual value in a row can stop it."""

import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest
from conftest import ROOT
from made_up import report_without_figures
from shared_sandbox import shared_sandbox  # noqa: F401

from pipeline import load_results
from pipeline.experiment.job import Limits, Recipe, Trial
from pipeline.records.folder import SCHEMAS, Store
from pipeline.records.writer import open_writer

NOT_UTF8 = os.fsdecode(b"caf\xe9")


def tables(folder):
    return [pd.read_parquet(folder / table) for table in ("instances", "trials")]


def test_a_misspelt_column_is_an_error():
    row = Trial("t", "solve", "b", "{}", True, 0, "").blank_row(Recipe("i", "g", "{}", None, 0, 0, ""), Limits())
    with pytest.raises(AttributeError):
        row.anwser = "consistent"


def test_any_counter_or_error_message_of_a_plugin_can_be_stored(sweeplab):
    kinds = "backends.faulty.fault=[count,miscount,babble,none]"
    done = sweeplab.run("generator=strip", "backend=faulty", kinds, "presolve=false", "report=true", status=1)
    trials = done.results.trials.set_index(done.results.trials["options"].map(lambda text: json.loads(text)["fault"]))
    assert trials["termination"].to_dict() == {
        "count": "finished",
        "miscount": "crash",
        "babble": "crash",
        "none": "finished",
    }
    own = trials.loc["count"]
    assert own["answer"] == "consistent" and pd.isna(own["count"]) and own["wall_s"] < 100
    assert own["counters"].pop("ponder_wall_s") >= 0 and own["counters"].pop("ponder_cpu_s") >= 0
    assert own["counters"] == {
        "count": 3,
        "answer": 1,
        "wall_s": 1e6,
        "conflict": 7,
        "width": 2.5,
        "restarts": 1e30,
        r"\udc80": 1,
    }
    assert trials["counters"]["none"] is None
    assert r"bad \udc80 byte" in trials["error"]["babble"] and "not a number" in trials["error"]["miscount"]
    assert len(tables(sweeplab.folder / "out")[1]) == 4


def test_file_and_folder_names_that_are_not_utf8_are_stored_and_replayed(sweeplab):
    (sweeplab.folder / f"{NOT_UTF8}.cnf").write_text("p cnf 2 1\n1 2 0\n")
    (sweeplab.folder / "plain.cnf").write_text("p cnf 3 1\n1 2 3 0\n")
    sweeplab.env["PYTHONIOENCODING"] = "utf-8:strict"
    done = sweeplab.run("generator=files", "generators.files.glob=*.cnf", "report=true", output=NOT_UTF8)
    assert sorted(done.results.instances["param_file"]) == [r"caf\udce9.cnf", "plain.cnf"]
    assert "reproduced" in sweeplab("replay", NOT_UTF8, *done.results.trials["trial_id"]).out


def test_a_mine_total_past_64_bits_is_stored_as_null(sweeplab):
    huge = sweeplab.run("generator=strip", "generators.strip.mines=1e30", "backend=[]", status=3)
    assert huge.results.instances["hidden_mines"].isna().all()


def test_an_instance_keeps_its_row_until_the_new_row_is_stored(sweeplab):
    study = "generator=tree", "samples=7"
    sweeplab.run(*study, "limits.max_cells=100", status=3)
    sweeplab.run(*study, "budget_s=0.01", status=(0, 3))  # it may have had time for a trial
    instances, trials = tables(sweeplab.folder / "out")
    assert len(instances) == instances["instance_id"].nunique() == 7
    assert 7 <= len(trials) < 14 and len(trials.merge(instances, on="instance_id")) == len(trials)
    assert sweeplab.run(*study).summary["complete"]
    instances, trials = tables(sweeplab.folder / "out")
    assert (len(instances), len(trials)) == (7, 14) and set(instances["termination"]) == {"finished"}
    assert set(pd.read_parquet(sweeplab.folder / "out/stale/instances")["termination"]) == {"refused"}


def test_a_built_instance_is_not_replaced_under_a_lower_limit(sweeplab):
    hard = "generator=pigeonhole", "generators.pigeonhole.holes=11", "layout=compact", "limits.timeout_s=0.2"
    before = sweeplab.run(*hard, status=3).results.instances
    assert before["source_termination"].tolist() == ["timeout"]
    assert sweeplab.run(*hard, "limits.max_cells=100", status=3).results.instances.equals(before)


def test_instances_that_were_retired_without_a_replacement_are_restored(sweeplab):
    sweeplab.run("generator=tree", "samples=3")
    folder = sweeplab.folder / "out"
    (folder / "stale/instances").mkdir(parents=True)
    for shard in folder.glob("instances/2*"):
        shard.rename(folder / "stale/instances" / shard.name)
    done = sweeplab.run("generator=played")
    assert len(done.results.trials.merge(done.results.instances, on="instance_id")) == 4 and done.summary["complete"]


def test_a_writer_removes_only_its_own_partial_files(tmp_path):
    folder = tmp_path / "out"
    theirs = ["notes/.draft.partial", "notes/.a.0123abcd.partial", "trials/.draft.partial", ".thesis.0123abcd.partial"]
    ours = ["trials/.20260101T000000.000000-000001.parquet.0123abcd.partial", ".audit.json.0123abcd.partial"]
    for name in theirs + ours:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("half")
    with open_writer(Store(folder)):
        assert [name for name in theirs + ours if (folder / name).exists()] == theirs


def test_pandas_sees_every_column_of_a_folder_that_two_releases_wrote_to(sweeplab):
    folder = shutil.copytree(ROOT / "tests/data/format1", sweeplab.folder / "out")
    before = len(pq.read_table(folder / "trials"))
    sweeplab.run("generator=played")
    instances, trials = tables(folder)
    assert list(trials) == SCHEMAS["trials"].names and list(instances) == SCHEMAS["instances"].names
    assert trials["verified_by"].dropna().tolist() == ["placement"] and len(trials) == before + 1
    assert len(load_results(folder).trials) == before + 1


def test_an_ending_that_this_release_does_not_know_is_a_failure(sweeplab):
    sweeplab.run("generator=played")
    (shard,) = sweeplab.folder.glob("out/trials/2*")
    rows = pq.read_table(shard)
    pq.write_table(rows.set_column(rows.column_names.index("termination"), "termination", [["melted"]]), shard)
    summary = json.loads(report_without_figures(sweeplab, "out", "--json", status=1))
    assert "trials run without a crash" in {failure["check"] for failure in summary["failures"]}
    assert summary["terminations"]["melted"] == 1


def test_a_run_without_figures_imports_none_of_the_libraries_for_them(sweeplab):
    script = "import sys; from pipeline.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, *sweeplab.run_arguments("generator=tree")]
    done = subprocess.run(command, cwd=sweeplab.folder, capture_output=True, text=True, check=True)
    assert "PASS" in done.stdout
    assert not {"matplotlib", "jinja2", "PIL", "scipy", "pyarrow.dataset"} & set(done.stdout.split())
