"""A real SLURM, on loopback."""

import os
import subprocess

import psutil
import pytest
from conftest import wait_for
from disturbed import Disturbed

from pipeline import load_results

slurm = pytest.mark.skipif(not os.environ.get("SWEEPLAB_TEST_SLURM"), reason="needs the SLURM that .ci/run starts")


def jobs_of(sweeplab):
    """The ids of this test's jobs, from the names of their logs."""
    return sorted(int(path.stem) for path in sweeplab.folder.glob("out/logs/*.log"))


def queued():
    return set(map(int, subprocess.check_output(["squeue", "--noheader", "--format=%A"]).split()))


@slurm
@pytest.mark.long
def test_slurm_jobs_that_are_cancelled_or_reach_their_wall_time_are_replaced(sweeplab):
    run = Disturbed(sweeplab, trials=700)
    with run.start("cluster=slurm", "cluster.jobs=2", "cluster.poll_s=1") as driver:
        wait_for(lambda: run.stored() and len(set(run.solver_pids())) == 2)
        cancelled, expired = jobs_of(sweeplab)
        subprocess.run(["scancel", str(cancelled)], check=True)
        subprocess.run(["scontrol", "update", f"JobId={expired}", "EndTime=now+2"], check=True)
        wait_for(lambda: len(jobs_of(sweeplab)) == 4)
        _, err = driver.communicate(timeout=200)
    assert driver.returncode == 0, err
    assert "TIME LIMIT" in (sweeplab.folder / f"out/logs/{expired}.log").read_text()
    assert set(load_results(run.folder).trials["termination"]) == {"finished"}
    run.finish()
    wait_for(lambda: not queued() & set(jobs_of(sweeplab)))
    wait_for(lambda: not [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(sweeplab.folder)])


@slurm
def test_slurm_jobs_that_cannot_start_end_the_run_with_a_message(sweeplab):
    arguments = sweeplab.run_arguments("cluster=slurm", "cluster.jobs=1", "cluster.poll_s=0.5")
    assert "does not accept" in sweeplab(*arguments, "cluster.partition=nowhere", status=2).err
    assert "keep ending" in sweeplab(*arguments, "cluster.python=/bin/false", status=2).err
    assert "plain word" in sweeplab(*arguments, "cluster.account='a;b'", status=2).err
