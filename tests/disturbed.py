"""A run that is slow enough for a test to disturb it, and the checks that must hold once it has been resumed."""

import json
import signal
from contextlib import contextmanager

import pandas as pd
import pyarrow.parquet as pq
from conftest import is_alive, owned, wait_for

from pipeline import solve
from pipeline.generators.grids import perturbed

DELAY_S = 0.1
# Gives a process its own group, and enables Ctrl-C even if the tests run as a background job, which ignores it.
AT_A_TERMINAL = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}


class Disturbed:
    def __init__(self, sweeplab, *overrides, trials=70, output="out"):
        self.sweeplab, self.trials, self.output = sweeplab, trials, output
        self.log, self.folder = sweeplab.folder / "solver-pids", sweeplab.folder / output
        self._err = sweeplab.folder / "said"
        self.overrides = [
            "generator=perturbed",
            "generators.perturbed={rows:8,cols:8,density:0.3,revealed:0.15,total:false}",
            f"samples={trials}",
            "presolve=false",
            "backend=faulty",
            f"backends.faulty={{delay_s:{DELAY_S},log:'{self.log}'}}",
            "limits.memory_mb=512",
            *overrides,
        ]

    def start(self, *more, **options):
        return owned(
            self.sweeplab.start(*self.sweeplab.run_arguments(*self.overrides, *more, output=self.output), **options)
        )

    @contextmanager
    def overheard(self, *more, **options):
        """Start the run with its standard error in a file, which `said` reads while the run goes on."""
        with self._err.open("w") as err, self.start(*more, stderr=err, **options) as driver:
            yield driver

    def said(self):
        return self._err.read_text()

    def solver_pids(self):
        return list(map(int, self.log.read_text().split())) if self.log.exists() else []

    def stored(self):
        shards = self.folder.glob("trials/[!.]*.parquet")
        return {row["trial_id"]: row["wall_s"] for shard in shards for row in pq.read_table(shard).to_pylist()}

    def assert_no_solver_is_left(self):
        wait_for(lambda: not any(map(is_alive, set(self.solver_pids()))), 30)

    def finish(self, *more, redone_s=8):
        """Resume the run. Check that no stored row changes and that each trial is stored once, correctly."""
        before = self.stored()
        self.sweeplab.run(*self.overrides, *more, output=self.output)
        assert before.items() <= self.stored().items()
        self.assert_each_trial_is_stored_once()
        assert (len(self.solver_pids()) - self.trials) * DELAY_S <= redone_s
        self.assert_no_solver_is_left()

    def assert_each_trial_is_stored_once(self):
        instances, trials = (pd.read_parquet(self.folder / table) for table in ("instances", "trials"))
        assert len(instances) == instances["instance_id"].nunique() == self.trials
        assert len(trials) == trials["instance_id"].nunique() == self.trials
        for row in trials.merge(instances, on="instance_id").itertuples():
            assert row.answer == solve(perturbed(row.seed, **json.loads(row.parameters)).subject).answer
