"""Real, tiny experiments through the command line."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from conftest import is_alive
from shared_sandbox import shared_sandbox  # noqa: F401

from pipeline import InputError, load_results
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.plan import Plan

SMALL = ("generator=[tree,perturbed]", "generators.tree.literals=[2,7]", "samples=3", "backend=[cadical,minicard]")
FACTS = ["instance_id", "seed", "rows", "cols", "num_unrevealed", "num_flags", "hidden_mines", "expected"]


def ordered(table, columns):
    return table[columns].sort_values(columns[0]).reset_index(drop=True)


def test_any_number_of_workers_gives_the_same_rows_and_pandas_reads_them(sweeplab):
    serial = sweeplab.run(*SMALL, output="serial").results
    dask = sweeplab.run(*SMALL, "cluster=local", "cluster.workers=2", output="dask")
    assert dask.err.splitlines() == ["Plan for dask: 9 instances, 18 trials", "  18 new: not run before"]  # and no bar
    for table, columns in (("instances", FACTS), ("trials", ["trial_id", "answer", "verified"])):
        assert ordered(getattr(serial, table), columns).equals(ordered(getattr(dask.results, table), columns))
    instances, trials = (pd.read_parquet(sweeplab.folder / "dask" / table) for table in ("instances", "trials"))
    assert (len(instances), len(trials), trials["trial_id"].nunique()) == (9, 18, 18)
    assert (trials["peak_rss_bytes"] > 10**7).all()
    assert (instances.loc[instances["generator"] == "tree", "source_wall_s"] > 0).all()
    assert set(dask.results.instances["param_literals"].dropna()) == {2, 7}
    (run,) = dask.results.runs
    assert run["config"]["samples"] == 3
    assert run["environment"]["python-sat"] and run["hosts"][0]["host"] == trials["host"].iloc[0]


def test_a_worker_imports_none_of_the_drivers_libraries():
    program = "import sys, pipeline.experiment.trial, pipeline.experiment.worker; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pandas", "pyarrow", "hydra", "dask", "pydantic"}.intersection(imported)


def test_running_again_does_only_what_is_missing(sweeplab):
    first = sweeplab.run(*SMALL).results.trials
    again = sweeplab.run(*SMALL)
    assert again.results.trials.equals(first) and len(again.results.runs) == 1
    more = sweeplab.run(*SMALL, "samples=4", "backend=[cadical,minicard,glucose]").results
    assert (len(more.instances), len(more.trials)) == (12, 36)
    assert more.trials[more.trials["trial_id"].isin(first["trial_id"])]["wall_s"].tolist() == first["wall_s"].tolist()


def test_changed_code_never_reuses_a_result_silently(sweeplab):
    before = sweeplab.run(*SMALL).results.trials
    sweeplab.plant("solving/meter.py", "import time", "import time, os")
    kept = sweeplab.run(*SMALL, "reuse_stale=true")
    assert (
        kept.results.trials.equals(before)
        and "18 reused: stored with a different version of pipeline.solving.meter" in kept.err
    )
    after = sweeplab.run(*SMALL)
    assert "18 stale: stored with a different version of pipeline.solving.meter" in after.err
    assert sorted(after.results.trials["trial_id"]) == sorted(before["trial_id"])
    assert set(after.results.trials["fingerprint"]).isdisjoint(before["fingerprint"])
    assert sorted(pd.read_parquet(sweeplab.folder / "out/stale/trials")["wall_s"]) == sorted(before["wall_s"])


def test_faults_in_a_solver_become_rows_and_the_run_goes_on(sweeplab):
    log = sweeplab.folder / "pid"
    spawner = f"+backends.spawner={{use:faulty,fault:spawn,log:'{log}'}}"
    hanging = "backend=[faulty,spawner]", "backends.faulty.fault=hang", spawner, "limits.timeout_s=2"
    sweeplab.run("generator=strip", *hanging, status=3)
    failing = "backend=faulty", "backends.faulty.fault=[none,segfault,eat,gulp,raise,refuse]", "limits.memory_mb=200"
    done = sweeplab.run("generator=strip", *failing, status=1)
    trials = done.results.trials.set_index(done.results.trials["options"].map(lambda text: json.loads(text)["fault"]))
    assert trials["termination"].to_dict() == {
        "none": "finished",
        "segfault": "crash",
        "hang": "timeout",
        "spawn": "timeout",
        "eat": "memory",
        "gulp": "memory",
        "raise": "crash",
        "refuse": "refused",
    }
    assert set(trials["answer"].drop("none")) == {"unknown"}
    assert "Segmentation fault" in trials["error"]["segfault"]
    assert done.failed == {"trials run without a crash"}
    assert not is_alive(int(log.read_text()))


def test_the_time_limit_holds_inside_every_native_solver(sweeplab):
    backends = "backend=[cadical,kissat,glucose,minicard,cpsat]"
    results = sweeplab.run(
        "generator=pigeonhole", "generators.pigeonhole.holes=12", backends, "limits.timeout_s=0.2", status=3
    ).results
    assert set(results.trials["termination"]) == {"timeout"}
    assert results.instances[["source_termination", "expected"]].to_numpy().tolist() == [["timeout", "inconsistent"]]


def test_the_time_limit_holds_inside_highs(sweeplab):
    """HiGHS solves the pigeonhole problem at once with cutting planes, so it gets a random formula."""
    formula = "generator=kcnf", "generators.kcnf.variables=200", "generators.kcnf.ratio=4.5", "layout=compact"
    trials = sweeplab.run(*formula, "backend=highs", "limits.timeout_s=0.5", status=3).results.trials
    assert trials["termination"].tolist() == ["timeout"]


def test_an_instance_past_a_limit_is_refused_and_built_once_the_limit_is_raised(sweeplab):
    refused = sweeplab.run("generator=tree", "limits.max_cells=100", status=3).results
    assert refused.instances["termination"].tolist() == refused.trials["termination"].tolist() == ["refused"]
    assert sweeplab.run("generator=tree", "backend=[]", status=3).summary["not_yet_known"] == 1
    built = sweeplab.run("generator=tree").results
    assert built.instances["termination"].tolist() == ["finished"]
    assert sorted(built.trials["termination"]) == ["finished", "refused"]


def test_a_generator_that_fails_becomes_a_row(sweeplab):
    done = sweeplab.run("generator=strip", "generators.strip.broken=[true,false]", status=1)
    assert sorted(done.results.trials["termination"]) == ["crash", "finished"]
    assert "no board today" in done.out


def test_a_run_over_outside_files_is_verified_on_two_backends(sweeplab, corpus):
    globs = f"['{corpus}/circuits/satlib/uf20-*','{corpus}/circuits/iscas85/c17.bench']"
    done = sweeplab.run("generator=files", f"generators.files.glob={globs}", "backend=[cadical,glucose]")
    trials = done.results.trials
    assert len(trials) == 12 and trials["verified"].all() and set(trials["answer"]) == {"consistent"}


@pytest.mark.long
def test_the_overhead_experiment_finds_rows_and_cols_exact(sweeplab):
    done = sweeplab.run("experiment=overhead", "samples=1")
    table = pd.read_csv(sweeplab.folder / "out/report/tables/overhead.csv").query("layout == 'paper'")
    assert table["verdict"].tolist() == ["exact", "exact", "exact", "differs", "differs", "exact"]
    both = pd.read_csv(sweeplab.folder / "out/report/tables/layouts.csv").query("layout == 'compact'")
    assert both["circuits"].sum() + both["folded, left out"].sum() == 1080 // 5
    assert both["greatest ratio to paper"].max() < 1
    assert table["boards"].min() >= 200
    main_finding = done.summary["findings"][2]
    assert "rows, cols and area are exact" in main_finding and "fails no check" in main_finding
    assert done.results.instances["l"].min() == 1 and done.results.instances["l"].max() > 1000


@pytest.mark.filterwarnings("ignore:1 trials were run")
def test_merging_keeps_a_shared_row_once_and_fails_on_a_conflict(sweeplab):
    sweeplab.run("generator=tree", "samples=2", output="a")
    sweeplab.run("generator=tree", "samples=3", output="b")
    with pytest.warns(UserWarning, match="2 trials ran in more than one of the folders"):
        assert len(load_results(sweeplab.folder / "a", sweeplab.folder / "b").trials) == 3
    sweeplab.plant("reduction/paper/tiles.py", '"P . p", sides', '"P . p P . p", sides')
    sweeplab("run", *sweeplab.run_arguments("generator=tree", output="c")[1:], status=1)
    with pytest.raises(InputError, match="different values"):
        load_results(sweeplab.folder / "a", sweeplab.folder / "c")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sampels=3", "did you mean 'samples'"),
        ("+sampels=3", "did you mean 'samples'"),
        ("limits.timeout=3", "did you mean 'limits.timeout_s'"),
        ("+limits.timeout=3", "did you mean 'limits.timeout_s'"),
        ("+generators.tree.literal=3", "did you mean 'generators.tree.literals'"),
        ("+generators.adder.bit=3", "did you mean 'generators.adder.bits'"),
        ("experiment=overhed", "did you mean 'overhead'"),
        ("cluster=lokal", "did you mean 'local'"),
        ("backend=cadicl", "did you mean 'cadical'"),
        ("generators=kcnf", "generator=kcnf"),
        ("generators.tree.shape=skwed", "did you mean 'skewed'"),
        ("generators.kcnf.k=9", "k different variables"),
        ("generators.played.density=1.5", "at most 1"),
        ("generators.tree.literals=[]", "empty list"),
        ("samples=0", "at least 1"),
        ("samples=1e12", "past the limit"),
        ("limits.timeout_s=soon", "must be a number"),
        ("limits.timeout_s=nan", "must be a number"),
        ("cluster.workers=0", "at least 1"),
        ("generator=files", "glob needs a value"),
        ("overhead", "not an override"),
        ("seed=${nothing}", "nothing"),
        ("seed=[", "check its brackets"),
    ],
)
@pytest.mark.filterwarnings("ignore:the options under")
def test_a_bad_setting_fails_before_any_work(override, message):
    with pytest.raises(InputError, match=message):
        Plan(settings_of(compose([override])))


def test_a_bad_setting_exits_2_and_leaves_no_folder(sweeplab):
    (sweeplab.folder / "bad.cnf").write_text("p cnf 1 1\n2 0\n")
    refused = sweeplab.in_process("run", "generator=files", "generators.files.glob=*.cnf", status=2)
    assert "bad.cnf, line 2" in refused.err
    assert not (sweeplab.folder / "results").exists()


def test_ids_depend_on_neither_position_nor_the_spelling_of_a_number():
    def ids(*overrides):
        plan = Plan(settings_of(compose(["experiment=blank", *overrides])))
        return {trial_id for index in range(plan.num_instances) for trial_id in plan.ids(index).trial_ids}

    one = ids("generators.kcnf.ratio=4")
    assert one < ids("generator=[tree,kcnf]", "generators.kcnf.ratio=[3,4.0]", "backend=[highs,cadical]", "samples=2")
    for change in ("seed=1", "limits.timeout_s=5", "backends.cadical.encoding=totalizer", "presolve=false"):
        assert one.isdisjoint(ids("generators.kcnf.ratio=4", change))


def test_an_experiment_of_ones_own_is_found_in_a_config_folder(sweeplab):
    (sweeplab.folder / "my conf/experiment").mkdir(parents=True)
    (sweeplab.folder / "my conf/experiment/mine.yaml").write_text("# @package _global_\ngenerator: tree\nsamples: 2\n")
    sweeplab.in_process("run", "--config-dir", "my conf", "experiment=mine", "cluster=serial", "report=false")
    assert len(load_results(sweeplab.folder / "results/mine").trials) == 2
