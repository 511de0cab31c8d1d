import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import pipeline

ROOT = Path(__file__).parent.parent
PLUGINS = ROOT / "tests" / "plugins"


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("SWEEPLAB_CORPUS"):
        pytest.skip("SWEEPLAB_CORPUS does not name the folder of outside files")
    return Path(os.environ["SWEEPLAB_CORPUS"])


class Sweeplab:
    """The real command, in a process of its own, with the test plugins installed."""

    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {"PYTHONPATH": str(PLUGINS)}

    def start(self, *arguments, **options):
        command = [sys.executable, "-P", "-m", "pipeline", *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **pipes | options)

    def __call__(self, *arguments, status=0, stdin=""):
        with self.start(*arguments) as process:
            try:
                out, err = process.communicate(stdin, timeout=600)
            finally:
                process.kill()
        assert process.returncode == status, out + err
        assert "Traceback" not in err
        return SimpleNamespace(out=out, err=err)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).out)

    def run(self, *overrides, status=0, output="out"):
        """A small experiment, serial and without figures unless the overrides say otherwise."""
        done = self(*self.run_arguments(*overrides, output=output), status=status)
        done.results = pipeline.load_results(self.folder / output)
        done.summary = json.loads((self.folder / output / "report" / "summary.json").read_text())
        done.failed = {check["name"] for check in done.summary["checks"] if check["failed"]}
        return done

    @staticmethod
    def run_arguments(*overrides, output="out"):
        return ["run", "experiment=blank", "cluster=serial", "report=false", f"output={output}", *overrides]

    def plant(self, module, old, new):
        """From now on, run a copy of the package with a fault in its source."""
        copy = self.folder / "mutant" / "pipeline"
        if not copy.exists():
            shutil.copytree(ROOT / "pipeline", copy)
            shutil.copytree(ROOT / "conf", copy / "conf")
            self.env["PYTHONPATH"] += os.pathsep + str(copy.parent)
        source = (copy / module).read_text()
        assert old in source
        (copy / module).write_text(source.replace(old, new, 1))


@pytest.fixture
def sweeplab(tmp_path):
    return Sweeplab(tmp_path)
