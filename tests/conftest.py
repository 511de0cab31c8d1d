import gc
import io
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import forked
import psutil
import pytest

import pipeline
from pipeline.cli import main

ROOT = Path(__file__).parent.parent
PLUGINS = ROOT / "tests" / "plugins"
_NO_IDLE_WORK = {
    "OPENBLAS_NUM_THREADS": "1",  # the others spin for a while in each new process
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",  # these two wake 150 times a second, for the dashboard
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
}


def search_path(*folders):
    """Join folders into a value for PYTHONPATH."""
    return os.pathsep.join(map(str, folders))


def pytest_configure():
    os.environ.update(_NO_IDLE_WORK)


def pytest_collection_finish():
    gc.freeze()  # all that is imported by now stays to the end


def pytest_collection_modifyitems(items):
    """A long test that started last would leave the other workers idle."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


@pytest.fixture(autouse=True)
def _general_inference(monkeypatch):
    """`infer` would switch to the compiled code after some calls, so what a test covers would depend on the others."""
    monkeypatch.setattr("pipeline.solving.infer._MAX_POSITION_CELLS", 0)


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("SWEEPLAB_CORPUS"):
        pytest.skip("SWEEPLAB_CORPUS does not name the folder of outside files")
    return Path(os.environ["SWEEPLAB_CORPUS"])


def wait_for(condition, seconds=90):
    stop = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < stop, "waited in vain"
        time.sleep(0.05)
    return value


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def owned(process):
    """Ends a process that a test started, however the test ends."""
    with process:
        try:
            yield process
        finally:
            process.kill()


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def headless_browser(name="chromium"):
    path = chromium() if name == "chromium" else shutil.which("firefox-esr") or shutil.which("firefox")
    if not path:
        pytest.skip(f"{name} is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        if name == "chromium":
            browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        else:  # this channel drives an unpatched Firefox, through WebDriver BiDi
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser, **options):
    """A script error, or a request for anything but a local file, fails the test."""
    faults = []
    page = browser.new_page(**{"viewport": {"width": 1200, "height": 800}} | options)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def page():
    """A page of headless Chromium."""
    with headless_browser() as browser, watched_page(browser) as page:
        yield page


def _copy_or_link(source, target):
    """Python replaces a compiled file and never writes into it, so a link will do for those."""
    (os.symlink if source.endswith(".pyc") else shutil.copy2)(source, target)


class Sweeplab:
    """The real command, in a process of its own, with the test plugins installed."""

    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {"PYTHONPATH": search_path(PLUGINS)}
        self._usual_env = dict(self.env)

    def start(self, *arguments, **options):
        command = [sys.executable, "-P", "-m", "pipeline", *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **pipes | options)

    def __call__(self, *arguments, status=0, stdin=""):
        changed = {name for name, _ in self.env.items() - self._usual_env.items()}
        if any(name.startswith("PYTHON") for name in changed - {"PYTHONPATH"}):  # which only a new interpreter reads
            with owned(self.start(*arguments)) as process:
                out, err = process.communicate(stdin, timeout=600)
            found = process.returncode
        else:
            found, out, err = forked.run(list(map(str, arguments)), self.folder, self.env, stdin)
        assert found == status, out + err
        assert "Traceback" not in err
        return SimpleNamespace(out=out, err=err)

    @contextmanager
    def here(self):
        """Puts this process where the command would be."""
        with chdir(self.folder), patch.dict(os.environ, self.env):
            yield

    def in_process(self, *arguments, status=0):
        """The command without a process of its own, which is quicker still. Trials get theirs as always."""
        with self.here(), redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            found = main(list(map(str, arguments)))
        assert found in (status if isinstance(status, tuple) else [status]), out.getvalue() + err.getvalue()
        return SimpleNamespace(out=out.getvalue(), err=err.getvalue())

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).out)

    def run(self, *overrides, status=0, output="out"):
        """A small experiment, serial and without figures unless the overrides say otherwise."""
        is_usual = self.env == self._usual_env and not any(one.startswith("cluster") for one in overrides)
        done = (self.in_process if is_usual else self)(*self.run_arguments(*overrides, output=output), status=status)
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
            shutil.copytree(ROOT / "pipeline", copy, copy_function=_copy_or_link)
            shutil.copytree(ROOT / "conf", copy / "conf")
            self.env["PYTHONPATH"] += os.pathsep + str(copy.parent)
        source = (copy / module).read_text()
        assert old in source
        (copy / module).write_text(source.replace(old, new, 1))


@pytest.fixture
def sweeplab(tmp_path):
    return Sweeplab(tmp_path)
