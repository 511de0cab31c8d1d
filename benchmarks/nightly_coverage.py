"""The branches of `solving` and `reduction` that one night takes, by coverage.py.

    python benchmarks/nightly_coverage.py [--html FOLDER] [KEY=VALUE ...]

Tracing slows a night down, so it gets through fewer instances within its budget, and the figures are lower bounds.
A trial that is killed at its time limit adds nothing. coverage.py cannot see into Numba's kernels, so a few routed
boards are then built with NUMBA_DISABLE_JIT=1, which gives the same boards.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from coverage import Coverage

PACKAGES = ("solving", "reduction")
NIGHT = ("experiment=nightly", "seed=20260101", "report=false", "limits.timeout_s=10")
ROUTED = ("generator=kcnf", "generators.kcnf.variables=4", "layout=routed", "outputs=asserted", "samples=1")
BUILD_ONLY = ("backend=[]", "task=solve", "fixed_samples=0", "audit=false")

SETTINGS = """
[run]
branch = true
parallel = true
patch = _exit
data_file = {folder}/coverage
source = {sources}
disable_warnings = no-data-collected
"""

# coverage.py starts itself in every process. Those that do the work are killed, so they save before each reply.
SITECUSTOMIZE = """
from coverage import Coverage
from pipeline.process.child import Channel

def send(self, message, original=Channel.send):
    if type(message).__name__ in ("Done", "_Reply"):
        Coverage.current().save()
    original(self, message)

Channel.send = send
"""


def run_night(output: Path, overrides: Sequence[str], **variables: str) -> None:
    command = [Path(sys.executable).with_name("sweeplab"), "run", *NIGHT, f"output={output}", *overrides]
    subprocess.run(command, env=os.environ | variables, check=True)


def report(measured: Coverage, package: Path) -> None:
    by_file = {path: measured.branch_stats(str(path)).values() for path in sorted(package.rglob("*.py"))}
    branches = {path: sum(exits for exits, _ in stats) for path, stats in by_file.items()}
    taken = {path: sum(taken for _, taken in stats) for path, stats in by_file.items()}
    whole, reached = sum(branches.values()), sum(taken.values())
    print(f"{package.name}: {reached:,} of {whole:,} branches, {reached / whole:.1%}")
    for path in by_file:
        if taken[path] < branches[path]:
            lines = measured.analysis2(str(path))[-1] or "none"
            print(f"  {path.relative_to(package)}: {taken[path]} of {branches[path]}; lines never run: {lines}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--html", help="also write coverage.py's annotated source into this folder")
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_args()
    packages = [Path(find_spec("pipeline").origin).parent / name for name in PACKAGES]
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "settings.ini")
        settings.write_text(SETTINGS.format(folder=folder, sources=",".join(map(str, packages))))
        Path(folder, "sitecustomize.py").write_text(SITECUSTOMIZE)
        traced = {"COVERAGE_PROCESS_START": str(settings), "PYTHONPATH": folder}
        run_night(Path(folder, "night"), args.overrides, **traced)
        run_night(Path(folder, "routed"), ROUTED + BUILD_ONLY, NUMBA_DISABLE_JIT="1", **traced)
        measured = Coverage(config_file=settings)
        measured.combine()
        for package in packages:
            report(measured, package)
        if args.html:
            measured.html_report(directory=args.html)


if __name__ == "__main__":
    main()
