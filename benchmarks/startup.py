"""The fixed cost of a run: the CPU time of one serial trial, and the number of source files in which it runs code.

    SWEEPLAB_BASELINE=/other/checkout/.venv/bin/sweeplab python benchmarks/startup.py

The baseline is an installation of sweeplab 0.1.0, which is commit 2fa5d8c. The two take turns, and the median counts.
Much of the time goes on importing pandas, Hydra, pydantic and NumPy. Both targets are missed, largely because
even with `report=false` a run records its requirements, tests its checkers, checks its rows and writes its tables.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from harness import main, report

ONE_TRIAL = (
    *("run", "experiment=blank", "cluster=serial", "report=false"),
    *("generator=tree", "generators.tree.literals=8", "generators.tree.variables=4", "samples=1", "backend=cadical"),
)
OURS = str(Path(sys.executable).with_name("sweeplab"))
ROUNDS = 11

# Every process of the run imports this, and logs each of our files in which it calls a function.
SITECUSTOMIZE = """
import inspect, os, sys, threading

seen = set()

def log_call(frame, event, argument):
    code = frame.f_code
    if code.co_filename not in seen and code.co_flags & inspect.CO_OPTIMIZED and not code.co_name.startswith("<"):
        seen.add(code.co_filename)
        if frame.f_globals.get("__name__", "").startswith("pipeline.") and code.co_filename.endswith(".py"):
            with open(os.environ["CALLED_FILES"], "a") as log:
                print(code.co_filename, file=log)

sys.settrace(log_call)
threading.settrace(log_call)
"""


def run_one_trial(command: str, **variables: str) -> float:
    """Return the CPU time of the run and all its processes."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | variables
    with tempfile.TemporaryDirectory() as folder:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([command, *ONE_TRIAL], cwd=folder, env=env, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def count_files(command: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(SITECUSTOMIZE)
        log = Path(folder, "called")
        run_one_trial(command, PYTHONPATH=folder, CALLED_FILES=str(log))
        return len(set(log.read_text().splitlines()))


def baseline() -> str:
    return os.environ.get("SWEEPLAB_BASELINE") or sys.exit("set SWEEPLAB_BASELINE to the command of sweeplab 0.1.0")


def cpu_time() -> None:
    rounds = [(run_one_trial(OURS), run_one_trial(baseline())) for _ in range(ROUNDS + 1)]
    ours, theirs = map(median, zip(*rounds[1:], strict=True))  # the first round fills the caches
    report("CPU time of a one-trial run", ours / theirs, f"{ours:.2f} s against {theirs:.2f} s", at_most=0.7)


def files() -> None:
    report("files that run code", count_files(OURS), f"the baseline has {count_files(baseline())}", at_most=70)


if __name__ == "__main__":
    main(cpu_time, files)
