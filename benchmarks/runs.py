"""The cost of running trials, resuming and reporting, on two workers.

A tiny trial generates, solves and verifies its own board of 3 x 3, so it measures the pipeline and not a solver. All
the parts take about fifteen minutes. To run some of them, name them: `python benchmarks/runs.py overhead`.
"""

import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster
from harness import main, report, run_command, timed

from pipeline import run, solve
from pipeline.experiment import dispatch, driver
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.plan import Plan
from pipeline.generators.grids import scattered
from pipeline.records.folder import KEYS, SCHEMAS, Store
from pipeline.records.writer import open_writer

# Each trial has an instance of its own, and runs under both limits. Presolve alone settles nearly all of TINY, so
# SOLVED goes without it, and each of its trials reaches CaDiCaL.
TINY = "experiment=blank", "generator=scattered", "generators.scattered={rows:3,cols:3}"
SOLVED = *TINY, "presolve=false"
BUSY = "experiment=blank", "generator=kcnf", "generators.kcnf={variables:170,ratio:4.6}", "layout=compact", "samples=60"


@contextmanager
def _cluster(workers: int) -> Iterator[Client]:
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=workers, threads_per_worker=1, **loopback) as cluster, Client(cluster) as client:
        yield client


class Spent(NamedTuple):
    """The cost of a run from its plan to its stored rows. The CPU time is the driver's and the scheduler's."""

    wall_s: float
    cpu_s: float
    share_at_solver: float


def _drive(client: Client, *overrides: str) -> Spent:
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(StringIO()):
        remote = "cluster=remote", f"cluster.address={client.scheduler.address}", f"output={folder}"
        settings = settings_of(compose([*overrides, *remote]))
        wall, cpu = time.perf_counter(), time.process_time()
        with open_writer(store := Store(folder)) as writer:
            plan = Plan(settings)
            driver.execute(plan, driver.prepare(plan, writer), writer)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        trials = store.read("trials", ["verified", "solve_wall_s"])
    assert trials["verified"].to_pylist() == [True] * plan.num_trials
    return Spent(wall, cpu, 1 - trials["solve_wall_s"].null_count / len(trials))


def _nothing(_: int) -> None:
    pass


def tiny_trials() -> None:
    """Compare our batches with one Dask task for each trial. That shows what batching saves, not what a run costs."""
    with _cluster(2) as client:
        client.gather(client.map(_nothing, range(-200, 0)))
        cpu = time.process_time()
        bare = 10_000 / timed(lambda: client.gather(client.map(_nothing, range(10_000))))[0]
        per_task = (time.process_time() - cpu) / 10_000
        spent = _drive(client, *TINY, "samples=30000")
        with patch.object(dispatch, "_MAX_BATCH_ROWS", 1):
            per_batch = _drive(client, *TINY, "samples=2000").cpu_s / 2000
    rate = 30_000 / spent.wall_s
    detail = f"{rate:.0f} against {bare:.0f} a second; {spent.share_at_solver:.0%} reach CaDiCaL"
    report("tiny trials in batches over single no-op tasks", rate / bare, detail, at_least=1)
    report("driver and scheduler, CPU ms per trial", spent.cpu_s / 30, "in full batches")
    report("driver and scheduler, CPU ms per batch", 1e3 * per_batch, f"{per_task * 1e3:.2f} ms per bare task")


def _solve_by_hand(seeds: range) -> list[str]:
    return [solve(scattered(seed, rows=3, cols=3).subject, presolve=False).answer for seed in seeds]


def overhead() -> None:
    """Compare a run with the same work in bare batches on the same cluster, without limits, checks or stored rows.

    This misses its target. More than half of the extra time is in the trial's own process, which reports each phase and
    reads its clocks and memory.
    """
    trials, batch = 20_000, 500
    batches = [range(start, start + batch) for start in range(0, trials, batch)]
    rounds = []
    with _cluster(2) as client:
        client.run(_solve_by_hand, range(1))
        for _ in range(3):  # in turns, and the median round counts, because the machine's speed drifts
            bare = timed(lambda: client.gather(client.map(_solve_by_hand, batches, pure=False)))[0]
            spent = _drive(client, *SOLVED, f"samples={trials}")
            rounds.append((spent.wall_s / bare, bare, spent))
    (least, *_), (_, bare, spent), (greatest, *_) = sorted(rounds)
    detail = f"from {least:.2f} to {greatest:.2f}; {trials / spent.wall_s:.0f} against {trials / bare:.0f} a second"
    detail += f"; {spent.share_at_solver:.0%} reach CaDiCaL"
    report("a run over bare batches, time", spent.wall_s / bare, detail, at_most=1.8)


def two_workers() -> None:
    times = []
    for workers in (1, 2):
        with _cluster(workers) as client:
            times.append(_drive(client, *BUSY, "repetitions=2"))
    one, two = (spent.wall_s for spent in times)
    report("two workers over one", one / two, f"{two:.1f} s against {one:.1f} s", at_least=1.8)


def giving_up() -> None:
    """Compare the scaling experiment with and without early stopping. A timeout counts at its limit.

    Early stopping saves less on many workers, because idle ones start on one more size.
    """
    spent, frontiers = [], []
    for overrides in ([], ["stop_after=null"]):
        with tempfile.TemporaryDirectory() as folder, redirect_stderr(StringIO()):
            table = run(
                ["experiment=scaling", "cluster.workers=2", "report=false", f"output={folder}", *overrides]
            ).table
        spent.append(table["wall_s"].sum())
        solved = table[table["termination"] == "finished"]
        frontiers.append(solved.groupby(solved["presolve"].astype(str))["size_value"].max().to_dict())
    detail = f"{spent[0]:.0f} s against {spent[1]:.0f} s"
    report("solver time with stop_after over without", spent[0] / spent[1], detail, at_most=0.5)
    differences = sum(frontiers[0].get(presolve) != size for presolve, size in frontiers[1].items())
    report("setups whose frontier differs", differences, f"variables, by presolve: {frontiers[0]}", at_most=0)


def long_runs() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runs = [("run", *TINY, f"samples={count}", f"output={folder}/{count}") for count in (10_000, 100_000)]
        (short, small), (long, large), (again, _) = (run_command(*arguments) for arguments in (*runs, runs[1]))
    report("100,000 trials over 10,000, time", long / short, f"{long:.1f} s against {short:.1f} s", at_most=12)
    report(
        "100,000 trials over 10,000, memory", large / small, f"{large >> 20} MB against {small >> 20} MB", at_most=1.5
    )
    report("running it again, per cent", 100 * again / long, f"{again:.2f} s", at_most=3)


def dry_run() -> None:
    """Time a dry run of a million instances with three backends each, with and without early stopping."""
    study = "experiment=blank", "generators.kcnf.variables=4,5,6,7", "backend=cadical,glucose,minicard"
    with tempfile.TemporaryDirectory() as folder:
        run_command("run", *study, "samples=3", "cluster=serial", "report=false", f"output={folder}/few")
        for patience in ("null", "2"):
            large = "run", *study, "samples=250000", f"stop_after={patience}", "--dry-run"
            empty, few = (
                min(run_command(*large, f"output={folder}/{name}")[0] for _ in range(3)) for name in ("none", "few")
            )
            work = f"dry run into 36 stored trials over into none, stop_after={patience}"
            report(work, few / empty, f"{few:.2f} s against {empty:.2f} s", at_most=3)


def _copy_rows(source: Store, target: Path, copies: int) -> None:
    """Write copies of real rows, under new ids and with jittered times. They are no more varied than the source."""
    random = np.random.default_rng(0)
    for table in KEYS:
        rows = source.read(table).to_pandas()
        (target / table).mkdir(parents=True)
        for copy in range(copies):
            changed = {name: f"{copy:05x}" + rows[name].str[5:] for name in ("instance_id", KEYS[table])}
            if table == "trials":
                changed["wall_s"] = rows["wall_s"] * random.uniform(0.9, 1.1, len(rows))
            else:
                changed["seed"] = rows["seed"] + copy
            shard = pa.Table.from_pandas(rows.assign(**changed), SCHEMAS[table])
            pq.write_table(shard, target / table / f"{copy}.parquet")


def large_report() -> None:
    """Report on copied rows of one family and four setups. More of either takes longer and gives a larger page."""
    sweep = "generators.kcnf={variables:[4,6,8,10,12],ratio:[2,3,4,5,6]}", "backend=[cadical,glucose,minicard,kissat]"
    with tempfile.TemporaryDirectory() as folder:
        run_command("run", "experiment=blank", *sweep, "samples=20", "report=false", f"output={folder}/real")
        for copies in (50, 500):
            _copy_rows(Store(f"{folder}/real"), Path(folder, str(copies)), copies)
        # The copies have no record of a run, so their verdict is "incomplete".
        (short, _), (long, peak) = (run_command("report", Path(folder, str(copies)), status=3) for copies in (50, 500))
        page_bytes = Path(folder, "500/report/report.html").stat().st_size
    report("its page, MB", page_bytes / 1e6, "report.html", at_most=10)
    report("report on 1M copied trials over 100,000", long / short, f"{long:.1f} s against {short:.1f} s", at_most=12)
    report("report on 1M copied trials, GB", peak / 1e9, "peak", at_most=2)


if __name__ == "__main__":
    main(tiny_trials, overhead, two_workers, giving_up, long_runs, dry_run, large_report)
