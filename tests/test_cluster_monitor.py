"""When a worker counts as silent or paused, and what happens to its batches on a shared scheduler."""

import signal
from contextlib import ExitStack, closing
from importlib import import_module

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

MATCHING = {"differences": [], "machine": {}, "memory_mb": 2**40}


@pytest.fixture
def plan(tmp_path):
    return Plan(settings_of(compose(["experiment=blank", "generator=tree", "samples=4", f"output={tmp_path}/out"])))


class Polls:
    """Feeds made-up polls of a scheduler to a `WorkerHealth`."""

    def __init__(self, plan, *names, refused=()):
        self.notes = []
        self.health = WorkerHealth(plan.worker_config, self.notes.append)
        self._present = {name: {"name": name, "nthreads": 2, "last_seen": 0, "status": "running"} for name in names}
        self.poll()
        for name in names:
            self.health.record_check(name, MATCHING | {"differences": ["other code"]} if name in refused else MATCHING)

    def poll(self, *heard, after_s=1):
        for name in heard:
            self._present[name]["last_seen"] += 1
        self.health.record_poll(self._present, after_s, SILENCE_S)
        return self.health.usable().names


def test_a_worker_is_given_up_after_20_silent_seconds_and_taken_back_when_it_is_heard(plan):
    polls = Polls(plan, "a", "b")
    assert [polls.poll("a") for _ in range(25)] == [{"a", "b"}] * 19 + [{"a"}] * 6
    assert polls.poll("b") == {"a", "b"}
    assert polls.notes == [
        "worker b has been silent for 20 s; its trials go to other workers",
        "worker b is responding again",
    ]


def test_a_driver_that_was_suspended_gives_nobody_up(plan):
    polls = Polls(plan, "a", "b")
    assert polls.poll(after_s=3600) == polls.poll() == {"a", "b"} and not polls.notes


def test_a_refused_worker_does_not_end_a_run_whose_good_one_may_answer_again(plan):
    polls = Polls(plan, "good", "other", refused=["other"])
    assert [polls.poll("other") for _ in range(20)][-1] == set()
    assert polls.health.refusal_of_all() is None


@pytest.mark.long
def test_a_frozen_worker_loses_our_batches_and_keeps_other_peoples_data(sweeplab, plan, recwarn):
    jobs = list(map(PendingWork(plan, Store(plan.settings.output)).job, range(4)))
    with ExitStack() as stack:
        cluster, usable_names = Cluster(sweeplab, stack), []
        worker = psutil.Process(cluster.add_worker().pid)
        other_client, client = (stack.enter_context(Client(cluster.address, set_as_default=False)) for _ in range(2))
        theirs = other_client.scatter("irreplaceable")
        pool = stack.enter_context(
            closing(DaskPool(client, plan.worker_config, on_workers=usable_names.append, silence_s=2))
        )

        worker.suspend()
        out = [pool.submit([job]) for job in jobs]
        wait_for(lambda: pool.slots() == 0 and usable_names[-1] == set())
        assert not any(future.result(60).rows for future in out)
        assert set(client.nthreads()) == set(other_client.who_has([theirs])[theirs.key])

        again = pool.submit(jobs[:1])
        worker.resume()
        wait_for(lambda: pool.slots() == 1 and len(usable_names[-1]) == 1)
        assert again.exception(60) is None
        wait_for(lambda: pool.submit(jobs[:1]).result(60).rows)
        assert theirs.result() == "irreplaceable"

        def has_noted(words):
            pool.slots()
            return any(words in str(note.message) for note in recwarn)

        cluster.scheduler.send_signal(signal.SIGSTOP)  # which is no reason to drop the connection
        try:
            wait_for(lambda: has_noted("the scheduler has been silent for 2 s"))
        finally:
            cluster.scheduler.send_signal(signal.SIGCONT)
        wait_for(lambda: has_noted("the scheduler is responding again"))


def pause_above(client, share):
    """Make Dask pause the workers that use more than this share of their memory, and resume the others."""
    client.run(lambda dask_worker: setattr(dask_worker.memory_manager, "memory_pause_fraction", share))


@pytest.mark.long
def test_a_paused_worker_finishes_its_trial_and_gives_up_the_rest_and_a_run_with_no_other_stops(sweeplab):
    gate = sweeplab.folder / "gate"
    gate.write_text("0")
    sweeplab.env["FAULTY_GATE"] = str(gate)
    with ExitStack() as stack:
        cluster, run = Cluster(sweeplab, stack), Disturbed(sweeplab, trials=4)
        cluster.add_worker()
        client = stack.enter_context(Client(cluster.address, set_as_default=False))

        client.run(import_module, "pipeline.experiment.worker")  # so that this is not part of the short patience

        def batches_held():
            return sum(map(len, client.processing().values()))

        with run.overheard(*cluster.overrides, "cluster.patience_s=5") as driver:
            wait_for(lambda: run.solver_pids() and batches_held() == 2)
            pause_above(client, 1e-9)
            wait_for(lambda: batches_held() == 1)
            gate.write_text("99")
            assert driver.wait(120) == 3
        assert "is paused for lack of memory; its waiting trials go to other workers" in run.said()
        assert "no worker for 5 s, except 1 paused for lack of memory; run the command again" in run.said()
        assert len(run.stored()) == len(run.solver_pids()) == 1

        with run.overheard(*cluster.overrides) as driver:
            wait_for(lambda: "is paused" in run.said())
            pause_above(client, 0.8)
            assert driver.wait(120) == 0
        assert "has resumed" in run.said()
        run.assert_each_trial_is_stored_once()


def test_sigterm_ends_the_wait_for_the_first_worker(sweeplab):
    with ExitStack() as stack:
        cluster, run = Cluster(sweeplab, stack), Disturbed(sweeplab)
        with run.overheard(*cluster.overrides) as driver:
            wait_for(lambda: "waiting for the first worker" in run.said())
            cluster.scheduler.send_signal(signal.SIGSTOP)  # nor may closing wait for it
            driver.terminate()
            assert driver.wait(60) == 130
    assert run.said().endswith("sweeplab: interrupted\n") and "Traceback" not in run.said()
