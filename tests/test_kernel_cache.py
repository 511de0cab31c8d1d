"""Numba's cache never runs old code, and a cache that cannot be used causes no failure."""

import os
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

CALLER = """
import callee, compiled

@compiled.kernel
def caller():
    return callee.value()

print(caller(), sum(caller.stats.cache_hits.values()))
"""


@pytest.fixture
def install(tmp_path):
    """A package of kernels whose own folder cannot hold a cache, even for root."""
    (folder := tmp_path / "site").mkdir()
    shutil.copy(ROOT / "pipeline/core/compiled.py", folder)
    (folder / "caller.py").write_text(CALLER)
    (folder / "__pycache__").touch()
    set_callee(folder, 1)
    return folder


def set_callee(install, value):
    (install / "callee.py").write_text(f"import compiled\n@compiled.subkernel\ndef value():\n    return {value}\n")


def value_and_hits(install, prelude=""):
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    env |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(install.parent / "home"))
    command = [sys.executable, "-c", f"{prelude}\nimport caller"]
    done = subprocess.run(command, cwd=install, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return tuple(map(int, done.stdout.split()))


def test_an_upgraded_read_only_install_runs_the_new_callee(install):
    assert value_and_hits(install) == (1, 0)
    assert value_and_hits(install) == (1, 1)
    set_callee(install, 2)
    assert value_and_hits(install) == (2, 0)


def test_a_cache_that_cannot_be_written_or_read_is_ignored(install):
    room_for_the_index_only = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    assert value_and_hits(install, room_for_the_index_only) == (1, 0)
    assert not list(install.parent.glob("home/**/*.nbc"))
    (index,) = install.parent.glob("home/**/*.nbi")
    index.write_bytes(b"")
    assert value_and_hits(install) == (1, 0)
