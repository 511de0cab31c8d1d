"""When a SLURM job is replaced, tested against a simulated controller whose commands fail. No SLURM is needed."""

from random import Random

import pytest

from pipeline.core.errors import InputError
from pipeline.experiment.clusters import cluster_settings
from pipeline.experiment.clusters.slurm_jobs import UNCONFIRMED_S, JobSlots, Submission

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
POLL_S = 15
NEXT_STATES = {
    "ON ITS WAY": ["PENDING"],
    "PENDING": ["RUNNING", "RUNNING", "REQUEUE_HOLD"],
    "REQUEUE_HOLD": ["PENDING"],
    "RUNNING": ["RUNNING", "COMPLETING", "PENDING", "SUSPENDED"],
    "SUSPENDED": ["RUNNING"],
    "COMPLETING": ["CANCELLED", "TIMEOUT"],
    "CANCELLED": ["PURGED"],
    "TIMEOUT": ["PURGED"],
}


class Controller:
    """Stands in for a `Queue`. Each command fails with the probability `failure_rate`."""

    last_error, is_shutting_down = "it failed", False

    def __init__(self, seed=0, failure_rate=0.0):
        self.random, self.failure_rate = Random(seed), failure_rate
        self.now, self.jobs, self.sent = 0, {}, {}

    def fails(self):
        return self.random.random() < self.failure_rate

    def live(self):
        return [job for job, state in self.jobs.items() if state not in ("CANCELLED", "TIMEOUT", "PURGED")]

    def known(self):
        return {job: state for job, state in self.jobs.items() if state not in ("ON ITS WAY", "PURGED")}

    def pass_time(self):
        self.now += POLL_S
        for job, state in self.jobs.items():
            is_due = state == "ON ITS WAY" and self.now + 2 * POLL_S >= self.sent[job] + UNCONFIRMED_S
            if state in NEXT_STATES and (is_due or self.random.random() < 0.2):
                self.jobs[job] = self.random.choice(NEXT_STATES[state])

    def submit(self):
        job, is_answered = str(len(self.jobs) + 1), not self.fails()
        if is_answered or self.random.random() < 0.5:
            self.jobs[job], self.sent[job] = "PENDING" if is_answered else "ON ITS WAY", self.now
        return Submission(job if is_answered else None)

    def list_jobs(self):
        return {job: state for job, state in self.known().items() if not self.fails()}

    def show_jobs(self, *job):
        return None if self.fails() else {one: state for one, state in self.known().items() if not job or one in job}

    def cancel(self, job):
        if self.fails():
            return False
        if job in self.live():
            self.jobs[job] = "COMPLETING"
        return True

    def forget(self, job):
        pass


def slots_of(controller, number):
    return JobSlots(controller, number, POLL_S, "logs", lambda: controller.now)


def fill(slots):
    while slots.submit_one():
        pass


@pytest.mark.parametrize("failure_rate", [0, 0.3, 0.7])
def test_there_are_never_more_jobs_than_slots_and_the_slots_are_filled_again(failure_rate, monkeypatch):
    monkeypatch.setattr("pipeline.experiment.clusters.slurm_jobs._MAX_FAILED_STARTS", 10**6)
    most = 0
    for seed in range(8):
        controller = Controller(seed, failure_rate)
        slots = slots_of(controller, 3)
        for _ in range(300):
            fill(slots)
            most = max(most, len(controller.live()))
            controller.pass_time()
            workers = {job for job in controller.live() if controller.jobs[job] == "RUNNING" and not controller.fails()}
            slots.review(workers, workers)
        assert len(controller.jobs) > 6
    assert most == 3


def test_a_worker_that_comes_back_in_time_keeps_its_job():
    controller = Controller()
    slots = slots_of(controller, 1)
    fill(slots)
    controller.jobs["1"] = "RUNNING"
    for workers in ({"1"}, set(), set(), {"1"}, set(), set(), set()):
        assert controller.jobs == {"1": "RUNNING"}
        controller.now += POLL_S
        slots.review(workers, workers)
        fill(slots)
    assert controller.jobs == {"1": "COMPLETING"}


def test_a_job_that_is_requeued_after_its_replacement_is_cancelled():
    controller = Controller()
    slots = slots_of(controller, 1)
    for state in ("TIMEOUT", "PENDING"):
        fill(slots)
        controller.jobs["1"] = state
        slots.review(set(), set())
    assert controller.jobs == {"1": "COMPLETING", "2": "PENDING"}


def test_submissions_that_are_always_refused_end_the_run():
    controller = Controller()
    controller.submit = lambda: Submission(None, True, "over the limit")
    slots = slots_of(controller, 2)
    assert not slots.submit_one() and not slots.submit_one()
    with pytest.raises(InputError, match="over the limit"):
        slots.submit_one()


@pytest.mark.parametrize("line", ["--array=1-9", "--exclusive -a 1-9", "-J mine", "--job-name=x", "--wait", "-Mother"])
def test_options_that_would_hide_or_multiply_jobs_are_refused(line):
    settings = {"kind": "slurm", "log_folder": "logs"}
    for key, lines in (("directives", [line]), ("prologue", [f"#SBATCH {line}"])):
        with pytest.raises(InputError, match=f"cluster.{key}: cannot use"):
            cluster_settings(settings | {key: lines})
    cluster_settings(settings | {"directives": ["--account=a", "--wait-all-nodes=1"], "prologue": [f"ls {line}"]})
