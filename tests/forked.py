"""Run the command in a process of its own, forked from one that has already imported the slow libraries.

sweeplab itself is not among those, so each command still imports it afresh, from wherever its PYTHONPATH says.
"""

import gc
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

# No solver is among them: the order in which those are loaded matters, and the product must get it right by itself.
_LIBRARIES = [
    *("numpy", "pandas", "pandas.core.arrays.arrow.extension_types", "scipy.optimize"),
    *("pyarrow.dataset", "pyarrow.pandas_compat", "pyarrow.parquet"),
    *("matplotlib.figure", "matplotlib.backends.backend_agg", "matplotlib.backends.backend_pdf"),
    *("distributed", "hydra", "jinja2", "pydantic.main", "pydantic.type_adapter", "tqdm"),
]
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(_LIBRARIES)
_TESTS = Path(__file__).parent


def run(arguments, folder, env, stdin):
    """Return the exit status, standard output and standard error."""
    with tempfile.TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("in", "out", "err")]
        streams[0].write_text(stdin)
        process = _CONTEXT.Process(target=_command, args=(arguments, folder, dict(env), streams))
        process.start()
        try:
            process.join(600)
        finally:
            process.kill()
        return process.exitcode, streams[1].read_text(), streams[2].read_text()


def _command(arguments, folder, env, streams):
    gc.freeze()  # a collection would touch, and so copy, every page of the libraries
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    installed = [place for place in sys.path if Path(place) not in (_TESTS.parent, _TESTS, _TESTS / "plugins")]
    sys.path[:] = [*env["PYTHONPATH"].split(os.pathsep), *installed]
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), descriptor)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    from pipeline.cli import main

    sys.exit(main(arguments))
