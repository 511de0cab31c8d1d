"""Temporary files are removed when their process is killed, and never while it may be alive."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import pytest
from conftest import is_alive, owned, wait_for

from pipeline import VerificationError
from pipeline.core import files
from pipeline.core.files import atomic_write
from pipeline.process.child import within
from pipeline.records.folder import Store
from pipeline.records.writer import open_writer

HOLDER = """
import os, sys
from pipeline.core import files
{prelude}
with files.temporary_folder() as folder:
    (folder / "proof.drat").touch()
    print(folder, flush=True)
    sys.stdin.read()
"""
OTHER_HOST = "import types; os.uname = lambda: types.SimpleNamespace(nodename='another-node')"


@pytest.fixture
def shared_tmpdir(tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@contextmanager
def holder(prelude="", launcher=()):
    """Yield the temporary folder of another process, and kill that process at the end of the block."""
    command = [*launcher, sys.executable, "-c", HOLDER.format(prelude=prelude)]
    with owned(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)) as process:
        folder = process.stdout.readline().strip()
        os.utime(folder, (0, 0))  # age is no sign of being abandoned
        yield folder


def test_only_the_folder_of_a_process_known_to_be_dead_is_removed(shared_tmpdir):
    with holder(OTHER_HOST) as remote:  # here its id is now free, as that of a live process on another host may be
        pass
    with holder() as live:
        with holder() as killed:
            pass
        assert os.path.exists(killed)
        with files.temporary_folder():
            pass
        assert set(map(str, shared_tmpdir.iterdir())) == {remote, live}


def test_a_process_in_another_pid_namespace_leaves_ours_alone(shared_tmpdir):
    launcher = "unshare", "--pid", "--fork", "--kill-child"
    if subprocess.run(["sh", "-c", '"$@" true', "sh", *launcher], capture_output=True).returncode:
        pytest.skip("this user cannot make a PID namespace")
    with files.temporary_folder() as ours, holder(launcher=launcher):
        assert ours.exists()


def test_a_killed_child_leaves_no_temporary_or_unfinished_file(shared_tmpdir, tmp_path):
    def write_and_kill(victim):
        with files.temporary_folder() as folder, atomic_write(tmp_path / "board.mine"):
            (folder / "link").symlink_to(tmp_path / "kept")
            os.kill(victim, signal.SIGKILL)
            signal.pause()

    def in_a_grandchild():
        child = os.getpid()
        within(60, lambda: write_and_kill(child))

    (tmp_path / "kept").touch()
    with pytest.raises(VerificationError, match="signal 9"):
        within(60, in_a_grandchild)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["kept", "tmp"]


def test_a_killed_childs_own_children_end_on_a_system_without_prctl(shared_tmpdir, tmp_path, monkeypatch):
    def kill_the_child(child):
        wait_for(lambda: list(shared_tmpdir.glob("*/sweeplab-group-*")))
        (tmp_path / "pid").write_text(str(os.getpid()))
        os.kill(child, signal.SIGKILL)
        signal.alarm(30)  # so that it ends even if the test fails
        signal.pause()

    def in_a_grandchild():
        child = os.getpid()
        within(60, lambda: kill_the_child(child))

    monkeypatch.setattr("pipeline.process.child._prctl", lambda: None)
    with pytest.raises(VerificationError, match="signal 9"):
        within(60, in_a_grandchild)
    wait_for(lambda: not is_alive(int((tmp_path / "pid").read_text())), 10)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_folder_is_not_taken_for_a_workspace(shared_tmpdir, tmp_path):
    (tmp_path / "kept").touch()
    (theirs := files.new_workspace_path()).mkdir()
    (theirs / "sweeplab-file-0").symlink_to(tmp_path / "kept")
    os.chown(theirs, 1, 1)
    files.remove_workspace(theirs)
    assert theirs.exists() and (tmp_path / "kept").exists()


def test_the_next_writer_removes_a_proof_that_a_killed_driver_was_storing(tmp_path):
    program = (
        "import os, sys, pathlib; from pipeline.records import folder, writer\n"
        "writer.unpack_file = lambda _: os.kill(os.getpid(), 9)\n"
        "with writer.open_writer(folder.Store(pathlib.Path(sys.argv[1]))) as killed:\n"
        "    killed.keep_proof('a' * 20, {'proof.drat': []})"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -signal.SIGKILL
    assert list(tmp_path.glob("proofs/*/*"))
    (theirs := tmp_path / "proofs/.notes.0123abcd.partial").mkdir()
    with open_writer(Store(tmp_path)):
        assert list(tmp_path.glob("proofs/*")) == [theirs]
