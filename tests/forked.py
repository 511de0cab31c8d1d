"""The command in a process of its own, forked from one that has already imported the slow libraries.

sweeplab itself is not among those, so each command still imports it afresh, from wherever its PYTHONPATH says.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["preloaded"])
_TESTS = Path(__file__).parent


def run(arguments, folder, env, stdin):
    """Its exit status, standard output and standard error."""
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
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    installed = [place for place in sys.path if Path(place) not in (_TESTS.parent, _TESTS, _TESTS / "plugins")]
    sys.path[:] = [*env["PYTHONPATH"].split(os.pathsep), *installed]
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), descriptor)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    import remembered

    from pipeline.cli import main

    if arguments[:1] == ["run"]:
        remembered.recall_sources()
    sys.exit(main(arguments))
