"""A stored row is redone only if a limit that it hit is raised, or something that it depended on changes."""

import json
import os
import shutil
from collections import Counter
from importlib import metadata
from unittest.mock import patch

import pandas as pd
import pytest
from conftest import ROOT, Sweeplab
from shared_sandbox import shared_sandbox  # noqa: F401

from pipeline.core.plugins import installed_version
from pipeline.records import provenance
from pipeline.records.parts import EVERY_ROW, PARTS
from pipeline.records.provenance import parts_used_by

SLOW_AT_5 = (
    *("generator=wall", "generators.wall.length=3,4,5", "presolve=false"),
    *(
        "backend=faulty,declared",
        "backends.faulty={delay_s:1.5,only_at:'5'}",
        "backends.declared={delay_s:1.5,only_at:'5'}",
    ),
)


def table(sweeplab, name):
    return pd.read_csv(sweeplab.folder / f"out/report/tables/{name}.csv", index_col="setup")


def states(sweeplab, *overrides):
    """Count a dry run's trials by state."""
    plan = json.loads(sweeplab.in_process(*sweeplab.run_arguments(*overrides), "--dry-run", "--json").out)
    return Counter(one["state"] for one in plan["trials"])


def test_raising_a_limit_redoes_only_what_hit_it_and_the_report_ranks_one_setup(sweeplab):
    first = sweeplab.run(*SLOW_AT_5, "limits.timeout_s=1").results.trials
    assert Counter(first["termination"]) == {"finished": 4, "timeout": 2}
    for no_help in (
        "limits.timeout_s=0.1",
        "limits.memory_mb=9000",
        "limits.build_timeout_s=9000",
        "limits.max_cells=1e12",
    ):
        assert states(sweeplab, *SLOW_AT_5, "limits.timeout_s=1", no_help) == {"reused": 6}

    half = sweeplab.run(*SLOW_AT_5, "limits.timeout_s=20", "backend=faulty", "report=true")
    assert "1 new: stopped before by a limit that is now higher" in half.err and len(half.results.trials) == 7
    assert [half.summary[key] for key in ("trials", "superseded", "not_yet_known", "complete")] == [6, 1, 1, True]
    ranked = table(sweeplab, "par2").drop("virtual best")
    assert ranked[["solved", "not yet known"]].to_dict("index") == {
        "faulty raw": {"solved": 3, "not yet known": 0},
        "declared raw": {"solved": 2, "not yet known": 1},
    }
    assert ranked["PAR-2 (s)"]["declared raw"] == pytest.approx(2 * 20 / 3, rel=0.05)

    whole = sweeplab.run(*SLOW_AT_5, "limits.timeout_s=30")
    assert len(whole.results.trials) == 8 and whole.results.table["verified"].tolist() == [True] * 6
    assert set(first["wall_s"]) < set(whole.results.trials["wall_s"]) and not whole.summary["not_yet_known"]
    assert states(sweeplab, *SLOW_AT_5, "limits.timeout_s=1") == {"reused": 6}


def test_raising_a_limit_redoes_only_the_trials_that_ended_at_that_limit(sweeplab):
    study = "generator=strip", "backend=faulty", "backends.faulty.fault=none,hang,starve,refuse", "limits.timeout_s=1"
    sweeplab.run(*study, "presolve=false")
    for raised in ("limits.timeout_s=2", "limits.memory_mb=5000"):
        assert states(sweeplab, *study, "presolve=false", raised) == {"reused": 3, "new": 1}


def test_an_instance_that_met_a_limit_is_not_built_again_for_a_new_backend(sweeplab):
    study = (
        "generator=wall",
        f"generators.wall={{delay_s:30,log:'{sweeplab.folder}/built'}}",
        "limits.build_timeout_s=2",
    )
    sweeplab.run(*study, status=3)
    trials = sweeplab.run(*study, "backend=cadical,glucose", "limits.timeout_s=90", status=3).results.trials
    assert trials["termination"].tolist() == ["timeout"] * 2 and trials["error"].nunique() == 1
    assert len((sweeplab.folder / "built").read_text().split()) == 1


STUDY = (
    "generator=tree,played,files",
    "generators.files.glob=in/*",
    "layout=paper,compact",
    "backend=cadical,highs",
    "presolve=true,false",
)
EDITS = {
    "pipeline.formats.circuits.dimacs": "name == 'or'",
    "pipeline.formats.circuits.pla": "name == 'nothing'",
    "pipeline.formats.boards.mine": "name == 'two'",
    "pipeline.generators.grids": "generator == 'played'",
    "pipeline.reduction.compact.tiles": "layout == 'compact'",
    "pipeline.solving.presolve.rows": "presolve",
    "pipeline.solving.backends.highs": "backend == 'highs'",
    "pipeline.solving.infer": "name == 'nothing'",
    "pipeline.verification.placements": "name != 'nothing'",
}


def write_inputs(folder):
    (folder / "in").mkdir()
    (folder / "in/or.cnf").write_text("p cnf 2 2\n1 2 0\n-1 -2 0\n")
    (folder / "in/two.mine").write_text("3x1x1\nH1H\n")


def stale_ids(command, *overrides):
    plan = json.loads(command(*Sweeplab.run_arguments(*overrides), "--dry-run", "--json").out)
    return {one["trial_id"]: one["reason"] for one in plan["trials"] if one["state"] != "reused"}


def test_an_edit_makes_stale_exactly_the_rows_that_ran_that_code(sweeplab, monkeypatch):
    write_inputs(sweeplab.folder)
    rows, copies, original = sweeplab.run(*STUDY).results.table, {}, provenance.module_path
    monkeypatch.setattr(provenance, "module_path", lambda module: copies.get(module) or original(module))
    for module in EDITS:
        copies[module] = sweeplab.folder / f"{module}.py"
        copies[module].write_text(original(module).read_text().replace('"""', '# A comment.\n"""Reworded. ', 1))
    assert not stale_ids(sweeplab.in_process, *STUDY)
    for module, affected in EDITS.items():
        copies[module].write_text(original(module).read_text() + "EDITED = 1")
        expected = dict.fromkeys(
            rows[rows.eval(affected).fillna(False)]["trial_id"], f"stored with a different version of {module}"
        )
        assert stale_ids(sweeplab.in_process, *STUDY) == expected
        del copies[module]


def stale_after_upgrade(sweeplab, study, library):
    newer = sweeplab.folder / library / f"{library}-99.dist-info"
    newer.mkdir(parents=True)
    (newer / "METADATA").write_text(f"Name: {library}\nVersion: 99\n")
    with patch.dict(sweeplab.env, PYTHONPATH=os.pathsep.join([str(newer.parent), sweeplab.env.get("PYTHONPATH", "")])):
        stale = stale_ids(sweeplab, *study)
    assert set(stale.values()) <= {f"stored with {library} {installed_version(library)} instead of 99"}
    return set(stale)


def test_a_new_library_makes_stale_only_the_rows_that_it_can_change(sweeplab):
    study = (
        *("generator=kcnf,played,tree", "generators.kcnf={variables:40,ratio:[1,9],k:2}", "generators.played.rows=5"),
        *("layout=compact", "task=solve,count,infer", "backend=auto,cadical,highs"),
        "exclude=[{generator:kcnf,task:[count,infer]}]",
    )
    rows = sweeplab.run(*study).results.table.fillna({"verified_with": ""})
    assert {"ortools", "checker"} <= set(rows["verified_with"])
    for library, affected in {
        "highspy": "backend != 'cadical'",
        "ortools": "verified_with == 'ortools'",
        "pyganak": "task == 'count' or (task == 'infer' and generator == 'tree')",
        "psutil": "task == 'none'",
    }.items():
        assert stale_after_upgrade(sweeplab, study, library) == set(rows.query(affected)["trial_id"]), library


def test_a_new_library_gets_another_try_at_a_check_that_did_not_confirm_the_answer(sweeplab):
    sweeplab.plant("verification/methods.py", "    from ortools", "    raise MemoryError\n    from ortools")
    study = "generator=kcnf", "generators.kcnf={variables:40,ratio:[1,9],k:2}", "layout=compact"
    rows = sweeplab.run(*study).results.table
    (unchecked,) = rows.query("check_termination == 'memory'")["trial_id"]
    assert stale_after_upgrade(sweeplab, study, "ortools") == {unchecked}


def test_a_plugin_depends_on_every_part_only_if_it_calls_the_python_api():
    assert parts_used_by(["pipeline.Board", "pipeline.Backend"]) == {EVERY_ROW}
    assert parts_used_by(["pipeline.solving.backends.highs.BACKEND"]) == {EVERY_ROW, "highs"}
    assert parts_used_by(["pipeline.solve"]) == parts_used_by(["pipeline"]) == set(PARTS)


def test_an_edit_to_a_plugins_helper_is_noticed(sweeplab):
    site = sweeplab.folder / "site"
    (site / "mine/deep").mkdir(parents=True)
    (site / "mine-1.dist-info").mkdir()
    files = {
        "mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
        "mine-1.dist-info/top_level.txt": "mine\n",
        "mine-1.dist-info/entry_points.txt": "[sweeplab.backends]\nmine = mine.entry:run\n",
        "mine/__init__.py": "",
        "mine/entry.py": "def run(*given):\n    from .deep import helper\n    return helper.go(*given)",
        "mine/deep/helper.py": "import importlib, tqdm\ngo = importlib.import_module('loose').cadical",
        "mine/unused.py": "",
        "loose.py": "from pipeline.solving.backends.sat import cadical",
    }
    for name, text in files.items():
        (site / name).write_text(text)
    sweeplab.env["PYTHONPATH"] = str(site)
    study = "generator=scattered", "backend=mine,cadical", "presolve=false"
    (run,) = sweeplab.run(*study).results.runs
    assert run["dependencies"]["tqdm"] == metadata.version("tqdm")
    for name, text in (("mine/unused.py", "x = 1"), ("mine/deep/helper.py", "x = 1"), ("loose.py", "x = 1")):
        (site / name).write_text(f"{files[name]}\n{text}")
    assert list(stale_ids(sweeplab, *study).values()) == [
        "stored with a different version of loose; a different version of mine.deep.helper"
    ]


@pytest.mark.parametrize("other", ['x = "a" # b', 'f("""a # b""")', 'x = "a # c"', '"a"\n"b"\nx = "a # b"'])
def test_a_change_outside_comments_changes_the_digest(other):
    assert provenance.parse_source(b'x = "a # b"').digest != provenance.parse_source(other.encode()).digest


def test_rows_of_an_earlier_release_are_found_by_the_same_config_and_can_be_kept(sweeplab):
    folder = shutil.copytree(ROOT / "tests/data/format1", sweeplab.folder / "out")
    (run,) = (json.loads(path.read_text()) for path in folder.glob("runs/*"))
    config = {key: value for key, value in run["config"].items() if key not in ("cluster", "output")}
    (sweeplab.folder / "experiment").mkdir()
    (sweeplab.folder / "experiment/old.yaml").write_text(json.dumps(config))
    old = "--config-dir", ".", "experiment=old"
    assert states(sweeplab, *old) == {"stale": run["planned_trials"]}
    assert states(sweeplab, *old, "reuse_stale=true") == {"reused": run["planned_trials"]}


def test_an_editable_part_of_a_namespace_package_counts_by_its_source(tmp_path, monkeypatch):
    """The other part is an ordinary install, in another folder."""
    for folder, name, editable in (("shared", "acme_lib", False), ("user", "acme_tools", True)):
        (info := tmp_path / folder / f"{name}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "top_level.txt").write_text("acme\n")
        (info / "direct_url.json").write_text(json.dumps({"dir_info": {"editable": editable}}))
        monkeypatch.syspath_prepend(info.parent)
    (tmp_path / "shared/acme").mkdir()
    assert provenance._owning_libraries("acme", ()) == []
