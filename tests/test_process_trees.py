"""A trial's figures and limits include every program that it starts, and none of those outlives it."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading

import pyarrow.parquet as pq
import pytest
from conftest import is_alive, owned, wait_for

from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.job import Job
from pipeline.experiment.plan import Plan
from pipeline.process import limits
from pipeline.process.child import within

MB = 2**20
STUDY = "generator=strip", "backend=loaded", "presolve=false"


def by_way(done):
    trials = done.results.trials
    return trials.set_index(trials["options"].map(lambda text: json.loads(text)["way"]))


def logged(sweeplab):
    """Return the id and the cores of each process that has run a load."""
    log = sweeplab.folder / "log"
    lines = log.read_text().splitlines() if log.exists() else []
    return [(int(pid), {int(cpu) for cpu in cpus.split(",")}) for pid, cpus in map(str.split, lines)]


def load(sweeplab, **options):
    return [f"backends.loaded.{name}={value}" for name, value in {**options, "log": sweeplab.folder / "log"}.items()]


def test_cpu_time_and_memory_are_those_of_the_whole_tree(sweeplab):
    ways = "[itself,program,programs,fork,orphan]"
    busy = by_way(sweeplab.run(*STUDY, *load(sweeplab, way=ways, cpu_s=0.3), output="busy"))
    # This is a separate run, because on a virtual machine filling memory can take more CPU time than the load.
    large = by_way(sweeplab.run(*STUDY, *load(sweeplab, way=ways, mb=200, hold_s=0.8), output="large"))
    assert busy["verified"].all() and large["verified"].all()
    for way, trial in busy.iterrows():
        copies = 2 if way == "programs" else 1
        assert 0.27 * copies < trial["cpu_s"] < 0.3 * copies + 0.25, way
        assert 200 * copies < large.loc[way, "peak_rss_bytes"] / MB < 220 * copies + 80, way
        assert way == "orphan" or trial["solve_cpu_s"] > 0.27 * copies
    assert len(logged(sweeplab)) == 12 and not any(is_alive(pid) for pid, _ in logged(sweeplab))


def test_a_large_program_is_not_charged_to_the_next_trial(sweeplab):
    trials = sweeplab.run(*STUDY, "samples=3", *load(sweeplab, mb="[0,150]")).results.trials
    is_large = trials["options"].str.contains('"mb":150')
    assert (trials["peak_rss_bytes"][~is_large] < 120 * MB).all() and is_large.sum() == 3


def test_the_memory_of_rebuilding_a_stored_instance_is_not_charged_to_its_new_trial(sweeplab):
    study = "generator=wall", "generators.wall={mb:150,delay_s:0.3}"
    sweeplab.run(*study)
    results = sweeplab.run(*study, "backend=cadical,glucose").results
    assert results.trials["peak_rss_bytes"].max() < 150 * MB < results.instances["peak_rss_bytes"].item()


def test_the_memory_limit_is_on_the_programs_together(sweeplab):
    limits = "limits.memory_mb=300", "limits.timeout_s=60"
    trials = by_way(sweeplab.run(*STUDY, *limits, *load(sweeplab, way="[program,programs]", mb=170, hold_s=2)))
    assert trials["termination"].to_dict() == {"program": "finished", "programs": "memory"}
    assert trials["peak_rss_bytes"]["programs"] > 300 * MB


def test_a_trial_that_is_stopped_has_its_cpu_time_and_leaves_nothing(sweeplab):
    endless = load(sweeplab, way="[program,orphan]", cpu_s=600)
    trials = by_way(sweeplab.run(*STUDY, "limits.timeout_s=1", *endless, status=3))
    assert set(trials["termination"]) == {"timeout"}
    assert (trials["cpu_s"] > 0).all() and (trials["cpu_s"] < trials["wall_s"] + 0.5).all()
    assert not any(is_alive(pid) for pid, _ in logged(sweeplab))


@pytest.mark.parametrize("command", ["serial", "local", "solve"])
def test_nothing_outlives_a_killed_command(sweeplab, command):
    if command == "solve":
        sweeplab.in_process("generate", "strip", "-o", "b.mine")
        options = [f"--option={option}" for option in ("way=orphan", "hold_s=600", "log=log")]
        arguments = "solve", "b.mine", "--backend", "loaded", "--no-presolve", "--timeout", 600, *options
    else:
        cluster = [f"cluster={command}", *["cluster.workers=1"] * (command == "local")]
        arguments = sweeplab.run_arguments(*STUDY, *cluster, *load(sweeplab, way="orphan", hold_s=600))
    with owned(sweeplab.start(*arguments, start_new_session=True)) as process:
        ((orphan, _),) = wait_for(lambda: logged(sweeplab))
        descendants = limits.descendants_of(process.pid)
        assert orphan in descendants
        os.killpg(process.pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, descendants)))


def test_a_program_in_a_session_of_its_own_ends_with_the_call():
    def work():
        return os.posix_spawnp("sleep", ["sleep", "600"], os.environ, setsid=True)

    assert not is_alive(within(60, work))


def test_pinned_trials_run_on_the_core_that_is_stored(sweeplab):
    pinned = sweeplab.run(*STUDY, "samples=2", "pin_cores=true", *load(sweeplab)).results
    assert [cpus for _, cpus in logged(sweeplab)] == [{core} for core in pinned.trials["core"]]
    assert set(pinned.trials["cpu_model"]) == set(pinned.instances["cpu_model"]) == {pinned.runs[0]["driver"]["cpu"]}
    both = sweeplab.run(*STUDY, "samples=3", *load(sweeplab)).results.trials
    assert both["core"].isna().sum() == 1 and logged(sweeplab)[2:] == [
        (logged(sweeplab)[2][0], os.sched_getaffinity(0))
    ]


def test_two_threads_of_one_physical_core_are_never_both_reserved(monkeypatch, tmp_path):
    for cpu, siblings in enumerate(["0,2", "1,3", "0,2", "1,3", "4-5", "4-5"]):
        (tmp_path / f"cpu{cpu}/topology").mkdir(parents=True)
        (tmp_path / f"cpu{cpu}/topology/thread_siblings_list").write_text(f"{siblings}\n")
    monkeypatch.setattr(limits, "_CPUS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 3, 4, 5})
    never, refusals = threading.Event().is_set, iter([False, False, True])
    with limits.reserve_core(never) as a, limits.reserve_core(never) as b:
        with limits.reserve_core(never) as c, limits.reserve_core(lambda: next(refusals)) as none:
            assert {a, b, c} == {0, 3, 4} and none is None
        with limits.reserve_core(never) as again:
            assert again == c


def test_the_report_warns_of_trials_that_waited_for_a_core_and_of_unlike_machines(sweeplab):
    asleep = sweeplab.run(*STUDY, *load(sweeplab, way="itself", hold_s=1), output="asleep")
    assert asleep.results.trials["core_wait_s"].item() < 0.5  # sleeping does not count as waiting
    crowded = sweeplab.run(*STUDY, "samples=2", "pin_cores=true", *load(sweeplab, way="programs", cpu_s=0.2))
    assert "Note:    2 of 2 timed trials waited for a core" in crowded.out and "unlike" not in crowded.out
    for shard in sweeplab.folder.glob("asleep/trials/2*"):
        rows = pq.read_table(shard)
        place = rows.schema.get_field_index("cpu_model")
        pq.write_table(rows.set_column(place, rows.field(place), [["<b>Z80</b>"] * len(rows)]), shard)
    (unlike, _) = json.loads(sweeplab.in_process("report", "out", "asleep", "-o", "both", "--json").out)[
        "timing_warnings"
    ]
    assert "different processors" in unlike and "<b>Z80</b> (1 trials)" in unlike
    assert "&lt;b&gt;Z80" in (sweeplab.folder / "both/report.html").read_text()


COUNT_TIMED_IMPORTS = """
import pickle, sys
from pipeline.experiment.trial import Runner

def run_timed(*arguments, original=Runner._run_timed):
    before = set(sys.modules)
    result = original(*arguments)
    print(sorted(set(sys.modules) - before))
    return result

Runner._run_timed = run_timed
Runner(lambda message: None).run(*pickle.load(sys.stdin.buffer), 60)
"""


@pytest.mark.parametrize("setup", ["backend=cadical", "backend=decomposition", "task=count"])
def test_no_library_is_first_imported_while_a_trial_is_timed(setup):
    study = "experiment=blank generator=scattered,hyperbolic generators.hyperbolic.tiles=30 presolve=false samples=3"
    plan = Plan(settings_of(compose([*study.split(), "generators.scattered={rows:5,cols:5}", setup])))
    request = pickle.dumps(([Job(*plan.item(index)) for index in range(plan.num_instances)], plan.settings.limits))
    done = subprocess.run([sys.executable, "-c", COUNT_TIMED_IMPORTS], input=request, capture_output=True, check=True)
    assert done.stdout.decode().splitlines() == ["[]"] * 6
