"""One run at a time writes to a folder, and a folder that two runs wrote to at once fails its report."""

import fcntl
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import pytest
from conftest import owned
from killed_writer import deliver
from made_up import report_without_figures

from pipeline import InputError, load_results
from pipeline.process.child import within
from pipeline.records.folder import Store, is_locked, lock_folder
from pipeline.records.writer import open_writer

OTHER_HOST = """
import fcntl, sys
file = open(sys.argv[1], "a")
try:
    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    print("taken", flush=True)
except OSError:
    print("refused", flush=True)
sys.stdin.read()
"""


@contextmanager
def other_host(folder):
    """Yield whether another process got the lock. Like another node on GPFS, it sees record locks but not `flock`."""
    command = [sys.executable, "-S", "-c", OTHER_HOST, folder / ".lock"]
    with owned(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)) as process:
        yield process.stdout.readline().strip() == "taken"


def is_free(folder):
    with other_host(folder) as has_lock:
        return has_lock


def test_a_run_on_another_host_is_seen_until_it_is_killed(tmp_path):
    with other_host(tmp_path) as has_lock:
        assert has_lock and is_locked(tmp_path)
        with pytest.raises(InputError, match="another run is writing"), open_writer(Store(tmp_path)):
            pass
    assert not is_locked(tmp_path)
    with open_writer(Store(tmp_path)):
        assert not is_free(tmp_path)
    assert is_free(tmp_path)


def test_a_second_run_a_probe_and_a_fork_in_the_same_process_leave_the_lock_held(tmp_path):
    (folder := tmp_path / "out").mkdir()
    (alias := tmp_path / "alias").symlink_to(folder)
    with lock_folder(folder):
        with pytest.raises(InputError, match="another run is writing"), lock_folder(alias):
            pass
        assert is_locked(alias) and within(60, lambda: is_locked(folder))
        with pytest.raises(InputError, match="another run is writing"):
            within(60, lock_folder(folder).__enter__)
        assert not is_free(folder)
    assert not is_locked(folder)


def test_is_locked_takes_no_lock(tmp_path, monkeypatch):
    (tmp_path / ".lock").touch()
    monkeypatch.delattr(fcntl, "lockf")
    assert not is_locked(tmp_path)


def test_a_lock_released_by_copying_the_folder_is_taken_again_or_stops_the_run(tmp_path):
    store = Store(tmp_path / "out")
    with open_writer(store) as writer:
        shutil.copytree(store.folder, tmp_path / "copy")  # which opens and closes the lock file
        deliver(writer, "a")
        assert not is_free(store.folder)
        shutil.copytree(store.folder, tmp_path / "another")
        with other_host(store.folder), pytest.raises(InputError, match="another run is writing"):
            deliver(writer, "b")
    assert store.read("trials")["trial_id"].to_pylist() == ["a"]


def test_the_rows_of_two_drivers_fail_the_report_until_a_run_keeps_one_of_each(sweeplab):
    study = "generator=played", "samples=3"
    for output in ("out", "other"):
        sweeplab.in_process(*sweeplab.run_arguments(*study, output=output))
    for part in ("instances", "trials", "runs"):
        shutil.copytree(sweeplab.folder / "other" / part, sweeplab.folder / "out" / part, dirs_exist_ok=True)
    assert "trials: 3 ids have more than one row" in report_without_figures(sweeplab, "out", status=1)
    assert sweeplab.run(*study).summary["verdict"] == "pass"
    for table in ("instances", "trials", "stale/instances", "stale/trials"):
        assert len(pd.read_parquet(sweeplab.folder / "out" / table)) == 3


def test_removing_duplicates_hides_no_failed_check_and_no_conflict(tmp_path):
    store = Store(tmp_path)
    with open_writer(store) as writer:
        deliver(writer, "failed", "conflict", termination="finished", answer="consistent", verified=True)
        deliver(writer, "slow", termination="timeout", answer="unknown")
        deliver(writer, "failed", termination="finished", answer="consistent", verified=False)
        deliver(writer, "slow", "conflict", termination="finished", answer="inconsistent")
        writer.retire_duplicates()
    kept = store.read("trials", ["trial_id", "answer", "verified"]).to_pylist()
    assert [tuple(row.values()) for row in kept] == [
        ("conflict", "consistent", True),
        ("failed", "consistent", False),
        ("slow", "inconsistent", None),
        ("conflict", "inconsistent", None),
    ]
    with pytest.raises(InputError, match="different values of 'answer'"):
        load_results(tmp_path)
