"""When a worker counts as silent or paused, and what becomes of its batches on a scheduler that others use too."""

import signal
from contextlib import ExitStack, closing

import psutil
import pytest
from conftest import wait_for
from distributed import Client
from disturbed import Disturbed
from test_clusters import Cluster

from pipeline.experiment.clusters.dask_pool import DaskPool
from pipeline.experiment.clusters.monitor import SILENCE_S, WorkerHealth
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.plan import Plan
from pipeline.experiment.resume import PendingWork
from pipeline.records.folder import Store

FIT = {"differences": [], "machine": {}, "memory_mb": 2**40}


@pytest.fixture
def plan(tmp_path):
    return Plan(settings_of(compose(["experiment=blank", "generator=tree", "samples=4", f"output={tmp_path}/out"])))


class RollCalls:
    def __init__(self, plan, *names, refused=()):
        self.notes = []
        self.roster = WorkerHealth(plan.terms, self.notes.append)
        self._present = {name: {"name": name, "nthreads": 2, "last_seen": 0, "status": "running"} for name in names}
        self.call()
        for name in names:
            self.roster.vet(name, FIT | {"differences": ["other code"]} if name in refused else FIT)

    def call(self, *heard, after_s=1):
        for name in heard:
            self._present[name]["last_seen"] += 1
        self.roster.call(self._present, after_s, SILENCE_S)
        return self.roster.staff().names


def test_a_worker_is_given_up_after_20_silent_seconds_and_taken_back_when_it_is_heard(plan):
    calls = RollCalls(plan, "a", "b")
    assert [calls.call("a") for _ in range(25)] == [{"a", "b"}] * 19 + [{"a"}] * 6
    assert calls.call("b") == {"a", "b"}
    assert calls.notes == [
        "worker b has been silent for 20 s; its trials go to other workers",
        "worker b answers again",
    ]


def test_a_driver_that_was_suspended_gives_nobody_up(plan):
    calls = RollCalls(plan, "a", "b")
    assert calls.call(after_s=3600) == calls.call() == {"a", "b"} and not calls.notes


def test_a_refused_worker_does_not_end_a_run_whose_good_one_may_thaw(plan):
    calls = RollCalls(plan, "good", "other", refused=["other"])
    assert [calls.call("other") for _ in range(20)][-1] == set()
    assert calls.roster.refusal_of_all() is None


@pytest.mark.long
def test_a_frozen_worker_loses_our_batches_and_keeps_other_peoples_data(sweeplab, plan, recwarn):
    jobs = list(map(PendingWork(plan, Store(plan.settings.output)).job, range(4)))
    with ExitStack() as stack:
        cluster, tended = Cluster(sweeplab, stack), []
        worker = psutil.Process(cluster.add_worker().pid)
        stranger, client = (stack.enter_context(Client(cluster.address, set_as_default=False)) for _ in range(2))
        theirs = stranger.scatter("irreplaceable")
        pool = stack.enter_context(closing(DaskPool(client, plan.terms, tend=tended.append, silence_s=3)))

        worker.suspend()
        out = [pool.submit([job]) for job in jobs]
        wait_for(lambda: pool.slots() == 0 and tended[-1] == set())
        assert not any(future.result(60).rows for future in out)
        assert set(client.nthreads()) == set(stranger.who_has([theirs])[theirs.key])

        again = pool.submit(jobs[:1])
        worker.resume()
        wait_for(lambda: pool.slots() == 1 and len(tended[-1]) == 1)
        assert again.exception(60) is None
        wait_for(lambda: pool.submit(jobs[:1]).result(60).rows)
        assert theirs.result() == "irreplaceable"

        def has_said(words):
            pool.slots()
            return any(words in str(note.message) for note in recwarn)

        cluster.scheduler.send_signal(signal.SIGSTOP)  # which is no reason to drop the connection
        try:
            wait_for(lambda: has_said("the scheduler has been silent for 3 s"))
        finally:
            cluster.scheduler.send_signal(signal.SIGCONT)
        wait_for(lambda: has_said("the scheduler answers again"))


def pause_above(client, share):
    """Dask's own memory monitor then pauses or resumes the workers."""
    client.run(lambda dask_worker: setattr(dask_worker.memory_manager, "memory_pause_fraction", share))


@pytest.mark.long
def test_a_paused_worker_finishes_its_trial_and_gives_up_the_rest_and_a_run_with_no_other_stops(sweeplab):
    gate = sweeplab.folder / "gate"
    gate.write_text("0")
    sweeplab.env["FAULTY_GATE"] = str(gate)
    with ExitStack() as stack:
        cluster, run = Cluster(sweeplab, stack), Disturbed(sweeplab, trials=6)
        cluster.add_worker()
        client = stack.enter_context(Client(cluster.address, set_as_default=False))

        def batches_held():
            return sum(map(len, client.processing().values()))

        with run.overheard(*cluster.overrides, "cluster.patience_s=10") as driver:
            wait_for(lambda: run.solver_pids() and batches_held() == 2)
            pause_above(client, 1e-9)
            wait_for(lambda: batches_held() == 1)
            gate.write_text("99")
            assert driver.wait(120) == 3
        assert "is paused for lack of memory; its waiting trials go to other workers" in run.said()
        assert "no worker for 10 s, except 1 paused for lack of memory; run the command again" in run.said()
        assert len(run.stored()) == len(run.solver_pids()) == 1

        with run.overheard(*cluster.overrides) as driver:
            wait_for(lambda: "is paused" in run.said())
            pause_above(client, 0.8)
            assert driver.wait(120) == 0
        assert "has resumed" in run.said()
        run.assert_each_trial_is_stored_once()


def test_dask_cannot_pause_a_local_worker(sweeplab):
    sweeplab.env["DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE"] = "0.000001"
    done = sweeplab.run("cluster=local", "cluster.workers=1", "generator=tree")
    assert "paused" not in done.err and done.results.trials["verified"].all()


def test_sigterm_ends_the_wait_for_the_first_worker(sweeplab):
    with ExitStack() as stack:
        cluster, run = Cluster(sweeplab, stack), Disturbed(sweeplab)
        with run.overheard(*cluster.overrides) as driver:
            wait_for(lambda: "waiting for the first worker" in run.said())
            cluster.scheduler.send_signal(signal.SIGSTOP)  # nor may closing wait for it
            driver.terminate()
            assert driver.wait(60) == 130
    assert run.said().endswith("sweeplab: interrupted\n") and "Traceback" not in run.said()
