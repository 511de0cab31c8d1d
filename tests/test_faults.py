"""Runs whose processes are killed, or whose disk fails. Faults inside a solver are in test_run.py."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from random import Random

import psutil
import pytest
from conftest import PLUGINS, is_alive, wait_for
from disturbed import AT_A_TERMINAL, Disturbed

pytestmark = pytest.mark.long

LOCAL = "cluster=local", "cluster.workers=2"


def status_of(sweeplab):
    return json.loads(sweeplab.in_process("status", "out", "--json").out)


@pytest.mark.parametrize(("cluster", "seed"), [(LOCAL, 1), (("cluster=serial",), 2)], ids=["local", "serial"])
def test_the_driver_is_killed_at_a_random_moment(sweeplab, cluster, seed):
    run = Disturbed(sweeplab, trials=80 if cluster == LOCAL else 40)
    with run.start(*cluster) as driver:
        wait_for(run.solver_pids)
        time.sleep(Random(seed).uniform(1, 3))
        descendants = [child.pid for child in psutil.Process(driver.pid).children(recursive=True)]
        driver.kill()
    wait_for(lambda: not any(map(is_alive, descendants)), 30)
    assert status_of(sweeplab)["state"] == "interrupted"
    run.finish()


def test_ctrl_c_stores_what_is_done_and_ends_a_hanging_solver(sweeplab):
    run = Disturbed(sweeplab, trials=120)
    with run.start(*LOCAL, **AT_A_TERMINAL) as driver:
        wait_for(run.stored)
        os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
        _, err = driver.communicate(timeout=60)
    assert driver.returncode == 130 and err.endswith("sweeplab: interrupted\n") and "Traceback" not in err
    run.finish()
    run.log.unlink()
    with run.start(*LOCAL, "backends.faulty.fault=hang", **AT_A_TERMINAL) as driver:
        wait_for(run.solver_pids)
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.wait(30) == 130
    run.assert_no_solver_is_left()


def dask_workers(driver):
    found = []
    for child in psutil.Process(driver.pid).children():
        with suppress(psutil.Error):
            found += [child] if "--multiprocessing-fork" in child.cmdline() else []
    return found


def test_ctrl_c_ends_a_local_cluster_that_is_still_starting(sweeplab):
    run = Disturbed(sweeplab, trials=10_000)
    with run.start(*LOCAL, **AT_A_TERMINAL) as driver:
        wait_for(lambda: dask_workers(driver))[0].suspend()  # so that the start cannot end first
        descendants = psutil.Process(driver.pid).children(recursive=True)
        try:
            os.killpg(driver.pid, signal.SIGINT)
            _, err = driver.communicate(timeout=60)
            wait_for(lambda: not any(is_alive(member.pid) for member in descendants), 30)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(driver.pid, signal.SIGKILL)
    assert driver.returncode == 130 and err.endswith("sweeplab: interrupted\n") and "Traceback" not in err


def test_ctrl_c_ends_the_wait_for_a_scheduler_that_never_answers(sweeplab):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(90)
        remote = "cluster=remote", f"cluster.address=127.0.0.1:{mute.getsockname()[1]}", "cluster.connect_timeout_s=600"
        with Disturbed(sweeplab).start(*remote, **AT_A_TERMINAL) as driver, mute.accept()[0]:
            os.killpg(driver.pid, signal.SIGINT)
            _, err = driver.communicate(timeout=60)
    assert driver.returncode == 130 and err.endswith("sweeplab: interrupted\n") and "Traceback" not in err


def test_a_frozen_local_worker_is_replaced_and_a_busy_one_is_not(sweeplab):
    gate = sweeplab.folder / "gate"
    gate.write_text("0")
    sweeplab.env["FAULTY_GATE"] = str(gate)
    run = Disturbed(sweeplab, "limits.timeout_s=600", trials=12)
    with run.overheard(*LOCAL) as driver:
        wait_for(lambda: len(run.solver_pids()) == 2)
        frozen, busy = dask_workers(driver)
        descendants = [frozen, *frozen.children(recursive=True)]
        for member in descendants:
            member.suspend()
        try:
            wait_for(lambda: "has been silent for 20 s" in run.said())
            wait_for(lambda: len(run.solver_pids()) == 3)  # only a new worker can have begun that
            wait_for(lambda: not any(is_alive(member.pid) for member in descendants))
            assert is_alive(busy.pid)
        finally:
            for member in descendants:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        gate.write_text("1000")
        assert driver.wait(120) == 0
    assert run.said().count("has been silent") == 1 and "Traceback" not in run.said()
    assert len(run.solver_pids()) == run.trials + 1
    run.assert_each_trial_is_stored_once()
    run.assert_no_solver_is_left()


def test_a_worker_and_then_a_solver_process_are_killed(sweeplab):
    run = Disturbed(sweeplab, trials=120)
    with run.start(*LOCAL) as driver:
        wait_for(lambda: len(run.solver_pids()) > 10)
        first = psutil.Process(run.solver_pids()[-1])
        assert driver.pid in [parent.pid for parent in first.parents()]
        first.parent().kill()
        wait_for(lambda: len(run.solver_pids()) > 50)
        os.kill(run.solver_pids()[-1], signal.SIGKILL)
        driver.communicate(timeout=120)
    assert driver.returncode == 0 and len(run.stored()) == run.trials
    run.finish()


def test_code_that_changes_during_a_run_never_gets_the_old_fingerprint(sweeplab):
    sweeplab.plant("solving/meter.py", "import time", "import time  # before")
    run = Disturbed(sweeplab, trials=300)
    with run.start() as driver:
        wait_for(run.solver_pids)
        sweeplab.plant("solving/meter.py", "# before", "# after")
        os.kill(run.solver_pids()[-1], signal.SIGKILL)
        _, err = driver.communicate(timeout=60)
    assert driver.returncode == 2 and "changed on disk" in err and len(set(run.solver_pids())) == 1


@pytest.mark.parametrize("cluster", [(), LOCAL], ids=["serial", "local"])
def test_a_plugin_that_changes_during_a_run_stops_it(sweeplab, cluster):
    plugins = shutil.copytree(PLUGINS, sweeplab.folder / "plugins")
    sweeplab.env["PYTHONPATH"] = str(plugins)
    run = Disturbed(sweeplab, trials=3000)
    with run.start(*cluster) as driver:
        wait_for(run.solver_pids)
        (plugins / "faulty.py").write_text((plugins / "faulty.py").read_text() + "CHANGED = 1\n")
        _, err = driver.communicate(timeout=60)
    assert driver.returncode == 2 and "a plugin changed during the run (backend faulty" in err


@pytest.fixture
def small_disk(sweeplab):
    disk = sweeplab.folder / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_the_disk_fills(sweeplab, small_disk):
    run = Disturbed(sweeplab, output="disk/out")
    with run.start() as driver:
        wait_for(run.stored)
        subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/ballast"], capture_output=True)
        _, err = driver.communicate(timeout=60)
    assert driver.returncode == 3 and "no space is left" in err and "Traceback" not in err
    (small_disk / "ballast").unlink()
    run.finish()


def test_a_shard_cannot_be_written_whole(sweeplab):
    """Like a full disk, but it needs no root: a limit on file size stops a write halfway."""
    run = Disturbed(sweeplab, trials=3)
    with run.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))) as driver:
        _, err = driver.communicate(timeout=60)
    assert driver.returncode == 3 and "no space is left" in err
    run.finish()


def test_truncated_shards_are_set_aside_and_their_rows_redone(sweeplab):
    run = Disturbed(sweeplab, trials=10)
    run.finish()
    for table in ("instances", "trials"):
        shard = min((run.folder / table).glob("2*"))
        shard.write_bytes(shard.read_bytes()[:500])
    assert "is damaged" in sweeplab.in_process("report", "out", status=2).err
    run.sweeplab.run(*run.overrides)
    assert len(list(run.folder.glob("damaged/*/*.parquet"))) == 2
    run.finish()


def test_a_second_run_on_the_same_folder_is_refused_while_status_works(sweeplab):
    run = Disturbed(sweeplab, trials=100)
    with run.start() as driver:
        wait_for(run.stored)
        driver.send_signal(signal.SIGSTOP)  # so that it is still running however slow the next commands are
        assert "another run is writing" in sweeplab(*sweeplab.run_arguments(*run.overrides), status=2).err
        status = status_of(sweeplab)
        driver.send_signal(signal.SIGCONT)
        assert status["state"] == "running" and 0 < status["done_trials"] < status["planned_trials"] == 100
        driver.communicate(timeout=120)
    run.finish(redone_s=0)
    assert sweeplab.in_process("status", "out").out.startswith("finished: 100 of 100 trials\n")
