"""The timing, memory measurement and reporting that all benchmarks share.

The machine's speed drifts, so most targets are ratios of two times from the same run, and a short time is the best of
several repeats. `python benchmarks/SCRIPT.py` runs all of a script's benchmarks, or those named after it.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pipeline import Board, Solution, solve
from pipeline.process import limits
from pipeline.records.provenance import describe_machine
from pipeline.solving.presolve import patterns

T = TypeVar("T")
_missed: list[str] = []


def timed(work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best(work: Callable[[], object], repeats: int = 5) -> float:
    return min(timed(work)[0] for _ in range(repeats))


def best_in_turns(works: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Return the best time of each. They take turns, so that a drift in the machine's speed affects all alike."""
    times = [[timed(work)[0] for work in works] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def cold_solve(board: Board) -> Solution:
    """Solve a board from its array to the verified answer, with presolve's pattern cache emptied."""
    patterns.analyse.cache_clear()
    return solve(board)


def peak_bytes(work: Callable[[], object]) -> int:
    """Return how far `work` raises the resident memory, measured in a forked process."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)

    def measure() -> None:
        before = limits.trim_heap()
        limits.reset_peak()
        work()
        writer.send(limits.peak_bytes() - before)

    process = context.Process(target=measure)
    process.start()
    writer.close()
    peak: int = reader.recv()
    process.join()
    return peak


def run_command(*arguments: object, status: int = 0) -> tuple[float, int]:
    """Return the seconds and the peak resident bytes of one whole `sweeplab` process."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "pipeline", *map(str, arguments)]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                peak = 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            time.sleep(0.02)
        log.seek(0)
        assert process.returncode == status, log.read().decode()
    return time.perf_counter() - start, peak


def corpus(name: str) -> Path:
    if not os.environ.get("SWEEPLAB_CORPUS"):
        sys.exit("set SWEEPLAB_CORPUS to the folder of outside files")
    return Path(os.environ["SWEEPLAB_CORPUS"], name)


def report(
    work: str, value: float, detail: str, *, at_least: float | None = None, at_most: float | None = None
) -> None:
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    target = f"at least {at_least:g}" if at_least is not None else f"at most {at_most:g}" if at_most is not None else ""
    print(f"{'ok  ' if met else 'MISS'} {work}: {value:.3g} ({target or 'no target'}); {detail}", flush=True)
    _missed.extend([work] * (not met))


def main(*benchmarks: Callable[[], Any]) -> None:
    """Run the benchmarks named on the command line, or all. Exit with status 1 if a target is missed."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if not by_name.keys() >= set(sys.argv[1:]):
        sys.exit(f"choose from: {' '.join(by_name)}")
    print(f"{describe_machine()['cpu']}, {os.cpu_count()} cores, Python {sys.version.split()[0]}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
    sys.exit(bool(_missed))
