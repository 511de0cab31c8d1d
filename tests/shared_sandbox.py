"""A fixture that lets all the in-process runs of a test module share one trial process.

Starting that process is about half the cost of a small run. It keeps the folder and the environment of the test that
started it, so a test must give its plugins absolute paths.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.experiment.sandbox import Sandbox


@pytest.fixture(scope="module", autouse=True)
def shared_sandbox():
    sandbox, run = Sandbox(), Sandbox.run
    with ThreadPoolExecutor(1) as thread, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sandbox, "run", lambda _, *args, **kwargs: thread.submit(run, sandbox, *args, **kwargs).result())
        yield
        thread.submit(sandbox.close).result()
