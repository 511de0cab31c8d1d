"""The accuracy of the stored times and memory under known loads, and the rate of trials on many workers.

Both use the tests' plugin `loads`. To run only some parts, name them: `python benchmarks/timing.py limit`.
"""

import logging
import os
import sys
import tempfile
import time
from bisect import bisect
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any
from unittest.mock import patch

from distributed import LocalCluster
from harness import main, report

PLUGINS = str(Path(__file__).parent.parent / "tests" / "plugins")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PLUGINS, os.environ.get("PYTHONPATH")]))
sys.path.append(PLUGINS)

from pipeline import run  # noqa: E402
from pipeline.records.writer import Writer  # noqa: E402

MB = 2**20
STUDY = "experiment=blank", "generator=strip", "backend=loaded", "presolve=false", "report=false"
_STEADY_S = 30  # for which the rate is measured


def _trials(*overrides: str, **load: object) -> Any:
    options = [f"backends.loaded.{name}={value}" for name, value in load.items()]
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(StringIO()):
        trials = run([*STUDY, *options, *overrides, f"output={folder}"]).trials
    assert trials["verified"].all()
    return trials


def known_loads() -> None:
    """Compare the stored figures with those of a process that fills a known memory and uses a known CPU time.

    The load runs in the trial's process, as a program, as two programs at once, as a fork, and as an orphan in its own
    session. The worst of three trials counts. What the same trial uses with no load is subtracted.
    """
    for way in ("itself", "program", "programs", "fork", "orphan"):
        idle = _trials("cluster=serial", "samples=3", way=way, hold_s=0.3)[["cpu_s", "peak_rss_bytes"]].median()
        copies = 2 if way == "programs" else 1
        for cpu_s, mb in ((1.5, 400), (0.3, 100)):
            trials = _trials("cluster=serial", "samples=3", way=way, cpu_s=cpu_s, mb=mb)
            for name, column, known, unit, allowed in (
                ("CPU time", "cpu_s", cpu_s, 1, 5),
                ("memory", "peak_rss_bytes", mb, MB, 10),
            ):
                errors = (trials[column] - idle[column]) / (copies * known * unit) - 1
                detail = f"{trials[column].median() / unit:.3g} stored, and {idle[column] / unit:.3g} with no load"
                report(
                    f"{way}, {name} of {copies} x {known}, error in %",
                    100 * errors.abs().max(),
                    detail,
                    at_most=allowed,
                )


def _share_of_ideal_rate(workers: int, threads: int, seconds: float) -> float:
    """Return the rate at which sleeping trials reach the writer, as a share of the ideal rate.

    It is measured from when every thread has its process until the work runs short.
    """
    slots, arrivals = workers * threads, list[float]()
    add = Writer.add

    def record_arrivals(writer: Writer, table: Any, rows: Any) -> None:
        arrivals.extend([time.time()] * len(rows) * (table == "trials"))
        add(writer, table, rows)

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    quiet = {"silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=threads, memory_limit=0, **loopback, **quiet) as cluster,
        tempfile.NamedTemporaryFile("r") as log,
        patch.object(Writer, "add", record_arrivals),
    ):
        samples = round(slots * (_STEADY_S + _START_S * slots) / seconds) + 3 * slots
        remote = "cluster=remote", f"cluster.address={cluster.scheduler_address}", f"samples={samples}"
        _trials(*remote, way="itself", hold_s=seconds, log=log.name)
        lines = log.read().splitlines()
    first_lines = {line.split()[0]: number for number, line in reversed(list(enumerate(lines)))}
    begin, end = arrivals[min(max(first_lines.values()) + slots, samples - 1)], arrivals[-2 * slots]
    assert len(first_lines) >= slots and end - begin > _STEADY_S / 2, "the threads did not all start in time"
    return (bisect(arrivals, end) - bisect(arrivals, begin)) / (end - begin) / (slots / seconds)


_START_S = 0.05  # allowed for each thread's process, on top of the steady time


def many_threads() -> None:
    """Measure the rate of 2 s trials. The driver, the scheduler, the workers and the trials all share this machine.

    Slow trials cost the driver little, because a large cluster reports less often and so has several in each batch.
    """
    seconds = 2.0
    for workers, threads in ((8, 25), (1, 200)):
        share = _share_of_ideal_rate(workers, threads, seconds)
        detail = f"{share * workers * threads / seconds:.0f} trials a second"
        report(
            f"{workers} x {threads} threads, {seconds:g} s trials, share of the ideal rate", share, detail, at_least=0.9
        )


def limit() -> None:
    """Measure the rate of 1 s trials on the same threads, which is nearer to the most that one driver can feed."""
    share = _share_of_ideal_rate(8, 25, 1.0)
    report("8 x 25 threads, 1 s trials, trials a second", share * 200, f"{share:.0%} of the ideal", at_least=160)


if __name__ == "__main__":
    main(known_loads, many_threads, limit)
