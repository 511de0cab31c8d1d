"""`sweeplab reproduce`, and the config and requirements that each run leaves for a colleague."""

import gzip
import json
import shutil
from importlib import metadata

import pyarrow.parquet as pq
import pytest
from conftest import ROOT

from pipeline import InputError, load_results
from pipeline.experiment.config.compose import as_experiment_file, compose, study_of
from pipeline.experiment.replay import match_commands

QUICK = "cluster=serial", "report=false"
GRIDS = "generator=played", "generators.played={rows:6,cols:6}"


def reproduce(sweeplab, *more, folder="out", status=0):
    return sweeplab.in_process("reproduce", folder, "-o", "new", *QUICK, *more, status=status)


def outcome(sweeplab, *more, **options):
    return json.loads(reproduce(sweeplab, "--json", *more, **options).out)


def trial_ids(folder):
    return set(load_results(folder).trials["trial_id"])


def edit_rows(folder, table, **values):
    (shard,) = folder.glob(f"{table}/2*")
    rows = pq.read_table(shard)
    pq.write_table(rows.from_pylist([row | values for row in rows.to_pylist()], rows.schema), shard)


def edit_record(folder, change):
    (path,) = folder.glob("runs/*")
    change(record := json.loads(path.read_text()))
    path.write_text(json.dumps(record))


def test_a_moved_folder_whose_inputs_were_deleted_reproduces_on_dask_with_one_command(sweeplab):
    inputs = sweeplab.folder / "inputs"
    inputs.mkdir()
    (inputs / "a.cnf.gz").write_bytes(gzip.compress(b"p cnf 2 2\n1 2 0\n-1 0\n"))
    (inputs / "a.bench").write_text("INPUT(a)\nINPUT(b)\nOUTPUT(y)\ny = XOR(a, b)\n")
    (inputs / "b.mine").write_text("2x2x1\n1H\nHH\n")
    study = "generator=files,kcnf", "generators.kcnf.variables=4", "generators.files.glob=inputs/*"
    old = sweeplab.run(*study, "outputs=asserted,planted", "samples=2", "layout=compact").results
    shutil.rmtree(inputs)
    moved = (sweeplab.folder / "out").rename(sweeplab.folder / "from a colleague")
    before = {path: path.read_bytes() for path in moved.rglob("*") if path.is_file()}

    done = sweeplab("reproduce", moved, "-o", "new", "cluster.workers=1", "report=false")
    assert "PASS: the answers and sizes of 11 instances and 11 trials agree;" in done.out
    assert ["cluster", "serial", "local"] in [line.split() for line in done.out.splitlines()]
    new = load_results(sweeplab.folder / "new")
    columns = ["trial_id", "name", "path", "board_sha256", "answer", "fingerprint"]
    assert new.table[columns].equals(old.table[columns]) and not {*new.trials["run_id"]} & {*old.trials["run_id"]}
    assert before == {path: path.read_bytes() for path in moved.rglob("*") if path.is_file()}
    assert "11 reused" in reproduce(sweeplab, folder=moved).err


@pytest.mark.parametrize("name", ["format1", "format1_evidence"])
def test_folders_of_earlier_releases_reproduce(sweeplab, name):
    found = outcome(sweeplab, folder=ROOT / "tests/data" / name)
    assert (found["missing"], found["changes"]) == (0, []) and found["cases"] == len(trial_ids(sweeplab.folder / "new"))
    assert {"what": "sweeplab", "old": "0.1.0", "new": metadata.version("sweeplab")} in found["environment"]


def test_every_run_of_a_folder_is_repeated_on_the_instances_that_it_had(sweeplab):
    sweeplab.run(*GRIDS, "samples=4")
    sweeplab.run(*GRIDS, "samples=2", "backend=glucose,cadical", "repetitions=2")
    sweeplab.run("generator=tree", "backend=[]")
    assert outcome(sweeplab)["instances"] == 5
    assert trial_ids(sweeplab.folder / "new") == trial_ids(sweeplab.folder / "out")


@pytest.mark.parametrize(
    ("study", "fewest"),
    [
        (("samples=100000", "budget_s=1"), 1),  # on a slow machine, only the first batch fits the budget
        (("samples=3", "precision=0.15"), 4),
    ],
)
def test_a_budget_or_a_precision_gives_the_stored_instances_again(sweeplab, study, fewest):
    assert fewest <= len(sweeplab.run(*GRIDS, *study).results.trials) < 100_000
    assert outcome(sweeplab)["verdict"] == "pass"
    assert trial_ids(sweeplab.folder / "new") == trial_ids(sweeplab.folder / "out")


@pytest.mark.parametrize(("table", "values"), [("instances", {"rows": 7}), ("trials", {"answer": "inconsistent"})])
def test_a_changed_size_or_answer_fails(sweeplab, table, values):
    sweeplab.run(*GRIDS)
    edit_rows(sweeplab.folder / "out", table, **values)
    assert [change["what"] for change in outcome(sweeplab, status=1)["changes"]] == list(values)


def test_a_slower_time_is_shown_and_a_lost_answer_is_incomplete_until_the_limit_is_raised(sweeplab):
    sweeplab.run("generator=strip", "presolve=false", "backend=faulty", "backends.faulty.delay_s=0.6")
    edit_rows(sweeplab.folder / "out", "trials", wall_s=0.01)
    assert "INCOMPLETE: no answer or size has changed" in reproduce(sweeplab, "limits.timeout_s=0.3", status=3).out
    found = outcome(sweeplab)
    assert found["verdict"] == "pass" and found["times"][0]["ratio"] > 50


def test_a_study_of_sizes_that_ended_at_its_budget_reproduces(sweeplab):
    sweeplab.run("generator=tree", "backend=[]", "samples=100000", "budget_s=1", status=3)
    assert outcome(sweeplab)["verdict"] == "pass"


def test_a_copy_that_has_lost_a_shard_does_not_pass(sweeplab):
    sweeplab.run(*GRIDS)
    max(sweeplab.folder.glob("out/trials/2*")).unlink()
    assert "the stored results fail the check 'the stored rows match" in reproduce(sweeplab, status=3).out


def test_a_row_that_no_recorded_config_gives_is_not_counted_as_reproduced(sweeplab):
    sweeplab.run(*GRIDS, "samples=3")
    edit_record(sweeplab.folder / "out", lambda record: record["config"].update(samples=2))
    assert outcome(sweeplab, status=3)["missing"] == 1


def test_nothing_that_the_folder_names_is_run_or_used_as_a_cluster_or_an_output(sweeplab):
    for name in ("stored", "mine"):
        (sweeplab.folder / name).write_text(f"touch {sweeplab.folder}/{name}.ran; echo 's UNSATISFIABLE'")
    (sweeplab.folder / "no.mine").write_text("3x2x1\n1H2\n1H2\n")
    solver = (
        "backend=command",
        "backends.command={argv:[sh,stored,{cnf}],depends_on:[stored],zip:[argv,depends_on],seed:[1,2]}",
    )
    sweeplab.run("generator=files", "generators.files.glob=no.mine", "presolve=false", *solver)
    (sweeplab.folder / "stored.ran").unlink()
    hostile = {"output": "elsewhere", "name": "${oc.env:HOME}", "cluster": {"kind": "slurm", "prologue": ["false"]}}
    edit_record(sweeplab.folder / "out", lambda record: record["config"].update(hostile))

    assert "give it again: --command 'sh stored {cnf}'" in reproduce(sweeplab, status=2).err
    assert not (sweeplab.folder / "new").exists()
    found = outcome(sweeplab, "--command", "sh mine {cnf}")
    assert found["cases"] == 2 and [
        "stored" in one["old"] for one in found["environment"] if one["what"] == "command"
    ] == [True]
    assert "other commands" in reproduce(sweeplab, "--command", "sh mine 2 {cnf}", status=2).err
    assert [path.name for path in sweeplab.folder.glob("*.ran")] == ["mine.ran"]
    assert load_results(sweeplab.folder / "new").runs[0]["config"]["name"] == "${oc.env:HOME}"
    assert not (sweeplab.folder / "elsewhere").exists()


def test_commands_are_paired_only_where_that_is_unambiguous():
    sh, true = shutil.which("sh"), shutil.which("true")
    stored = [("/gone/sh", "{cnf}"), ("/gone/true", "{cnf}")]
    matched = match_commands(stored, [f"{true} {{cnf}}", f"{sh} {{cnf}}"])
    assert [matched[argv].program for argv in stored] == [sh, true]
    assert not match_commands([("v1/sh", "{cnf}"), ("v2/sh", "{cnf}")], ["sh {cnf}", "true {cnf}"])


def test_a_copy_of_the_folder_or_another_study_is_refused(sweeplab):
    sweeplab.run(*GRIDS)
    assert "seed would make it another study" in reproduce(sweeplab, "seed=1", status=2).err
    shutil.copytree(sweeplab.folder / "out", sweeplab.folder / "new")
    assert "holds other results" in reproduce(sweeplab, status=2).err
    assert "each limit by itself" in reproduce(sweeplab, "limits={timeout_s:9}", status=2).err


def test_the_original_is_not_a_reproduction_of_its_reproduction(sweeplab):
    sweeplab.run(*GRIDS)
    reproduce(sweeplab)
    assert "choose a new folder" in sweeplab.in_process("reproduce", "new", "-o", "out", *QUICK, status=2).err


def test_a_result_that_is_now_skipped_or_a_proof_that_is_now_missing_is_incomplete(sweeplab):
    study = "generators.kcnf.variables=4,5", "layout=compact", "presolve=false", "stop_after=1", "limits.timeout_s=9"
    sweeplab.run("backend=faulty", "backends.faulty.delay_s=0.6", *study)
    found = outcome(sweeplab, "limits.timeout_s=0.3", status=3)
    assert sorted(row["new"] for row in found["unfinished"]) == ["skipped", "timeout"] and not found["times"]
    assert {"what": "limits.timeout_s", "old": "9", "new": "0.3"} in found["environment"]
    for name in ("out", "new"):
        shutil.rmtree(sweeplab.folder / name)
    sweeplab.run("generator=pigeonhole", "generators.pigeonhole.holes=2", "layout=compact", "prove=true")
    assert [row["what"] for row in outcome(sweeplab, "limits.proof_timeout_s=0.001", status=3)["unfinished"]] == [
        "proof"
    ]


def test_each_run_gets_only_its_own_files(sweeplab):
    for name, backend in (("a", "cadical"), ("b", "cadical,glucose")):
        (sweeplab.folder / f"{name}.txt").write_text(f"{name} | c")
        sweeplab.run("generator=files", f"generators.files.glob={name}.txt", f"backend={backend}")
    reproduce(sweeplab)
    assert trial_ids(sweeplab.folder / "new") == trial_ids(sweeplab.folder / "out")


def test_a_run_leaves_a_config_that_run_accepts_and_its_exact_requirements(sweeplab):
    sweeplab.run(*GRIDS, "seed=range(2)", "backend=cadical,faulty")
    config, requirements = (next(sweeplab.folder.glob(f"out/configs/*.{end}")) for end in ("yaml", "txt"))
    sweeplab.in_process("run", config, "cluster=serial", "output=again")
    assert trial_ids(sweeplab.folder / "again") == trial_ids(sweeplab.folder / "out")
    pins = dict(line.split("==") for line in requirements.read_text().splitlines() if line[0] != "#")
    assert pins == {name: metadata.version(name) for name in pins}
    assert {"python-sat", "distributed", "llvmlite"} <= pins.keys() and not {"sweeplab", "pytest"} & pins.keys()


@pytest.mark.parametrize(
    "overrides",
    [
        *([f"experiment={path.stem}"] for path in sorted((ROOT / "conf/experiment").glob("*.yaml"))),
        ["name='1e9'", "generator=files", "generators.files={glob:'010',required:{y:9},click:'1,2'}", "budget_s=1:30"],
        ["backend=own", r"+backends.own={use:command,argv:[sh,'\${a}','b\\\${c}',no,'1:30',{cnf}],seed:[null,1]}"],
    ],
    ids=lambda overrides: overrides[0],
)
def test_a_written_config_composes_to_the_same_study(tmp_path, overrides):
    config = compose(overrides)
    (tmp_path / "a=b.yaml").write_text(as_experiment_file(config))
    assert study_of(compose([tmp_path / "a=b.yaml"])) == study_of(config)


def test_an_experiments_file_can_be_given_by_its_path(tmp_path):
    (path := tmp_path / "my study.YML").write_text("defaults: [scaling, _self_]\nsamples: 7\n")
    config = compose([path, "seed=3"])
    assert [config[key] for key in ("output", "samples", "stop_after", "seed")] == ["results/my study", 7, 1, 3]
    (empty := tmp_path / "empty.yaml").write_text("# samples: 7\n")
    (tmp_path / "same.yaml").write_text("defaults: [scaling]\n")
    assert compose([tmp_path / "same.yaml"])["stop_after"] == 1
    for overrides, message in (
        ([path, "experiment=demo"], "no other one"),
        (["gone.yaml"], "no file gone.yaml"),
        ([empty], "empty.yaml sets no key"),
    ):
        with pytest.raises(InputError, match=message):
            compose(overrides)
