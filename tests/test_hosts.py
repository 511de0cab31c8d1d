"""A driver, a scheduler and workers on separate hosts, with no folder in common."""

import subprocess
import sys
from contextlib import ExitStack

import pytest
from conftest import wait_for
from disturbed import Disturbed
from network import Network

from pipeline import load_results

PORT = 8786
TCP_TIMEOUT = "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP"
SHORTEST_TCP_TIMEOUT = "11s"  # that Dask accepts
ALL = 10_000


class Site:
    def __init__(self, sweeplab, stack):
        self._sweeplab, self._network = sweeplab, Network(stack, sweeplab.folder)
        self.driver, self._head = self._network.host("driver"), self._host_with_own_disk("head")
        self._url = f"tcp://{self._head.address}:{PORT}"
        self.overrides = "cluster=remote", f"cluster.address={self._url}"

    def _host_with_own_disk(self, name):
        host = self._network.host(name)
        host.mount_own_disk()
        return host

    def _dask(self, host, *arguments):
        """Start a Dask process that never drops a quiet connection, so that only sweeplab can notice one."""
        folder = self._sweeplab.folder
        env = self._sweeplab.env | {TCP_TIMEOUT: "1h", "TMPDIR": str(folder), "FAULTY_GATE": str(folder / "gate")}
        listening = "--host", host.address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        return host.start(
            sys.executable, "-P", "-m", "dask", *arguments, *listening, env=env, stderr=subprocess.DEVNULL
        )

    def start_scheduler(self):
        self._head.path("listening").unlink(missing_ok=True)
        scheduler = self._dask(self._head, "scheduler", f"--port={PORT}", "--scheduler-file=listening")
        wait_for(self._head.path("listening").exists)
        return scheduler

    def start_worker(self, name, trials):
        """Start a worker that finishes `trials` trials, and then waits in the next until `allow` permits more."""
        host = self._host_with_own_disk(name)
        allow(host, trials)
        options = "--no-nanny", "--nthreads=1", "--memory-limit=4GiB", f"--name={name}"
        host.worker = self._dask(host, "worker", self._url, *options)
        return host

    def start_run(self, *overrides, output="out"):
        arguments = self._sweeplab.run_arguments(*overrides, *self.overrides, output=output)
        env = self._sweeplab.env | {TCP_TIMEOUT: SHORTEST_TCP_TIMEOUT}
        with (self._sweeplab.folder / "said").open("w") as err:
            command = sys.executable, "-P", "-m", "pipeline", *arguments
            return self.driver.start(*command, env=env, stdout=subprocess.DEVNULL, stderr=err)


def allow(host, trials):
    host.path("gate").write_text(str(trials))


def begun(host):
    log = host.path("solver-pids")
    return len(log.read_text().split()) if log.exists() else 0


@pytest.fixture
def site(sweeplab):
    with ExitStack() as stack:
        yield Site(sweeplab, stack)


@pytest.mark.long
def test_a_run_across_hosts_outlasts_partitions_a_vanished_worker_and_a_scheduler_restart(sweeplab, site):
    run = Disturbed(sweeplab, "limits.timeout_s=600", trials=24)

    def wait_for_note(*words):
        """Wait until one line of the driver's standard error has all these words."""

        def is_said():
            assert driver.poll() is None, run.said()
            return any(all(word in line for word in words) for line in run.said().splitlines())

        wait_for(is_said, 150)

    scheduler = site.start_scheduler()
    parted, vanishing, steady = workers = [site.start_worker(name, 0) for name in ("parted", "vanishing", "steady")]
    driver = site.start_run(*run.overrides, "cluster.silence_s=4")
    wait_for(lambda: all(map(begun, workers)), 150)
    assert run.folder.exists() and not any(host.path("out").exists() for host in workers)

    # One worker is cut off, and finishes trials that nobody hears of. Another loses power.
    parted.cut_off()
    allow(parted, 2)
    vanishing.cut_off()
    vanishing.worker.kill()
    allow(steady, 3)
    wait_for_note("worker parted at", "has been silent")
    wait_for_note("worker vanishing at", "has been silent")
    parted.plug_in()
    wait_for_note("worker parted at", "is responding again")
    allow(steady, 6)
    wait_for(lambda: begun(parted) > 2 and run.stored())

    site.driver.cut_off()
    wait_for_note("lost the connection to the scheduler")
    site.driver.plug_in()
    wait_for_note("connected to the scheduler again")

    # Dask's workers end with their scheduler, so a new one joins the next.
    before = run.stored()
    scheduler.kill()
    scheduler.wait()
    site.start_scheduler()
    late = site.start_worker("late", ALL)
    assert driver.wait(150) == 0, run.said()
    assert run.said().count("connected to the scheduler again") >= 2 and "Traceback" not in run.said()
    assert before.items() <= run.stored().items()
    run.assert_each_trial_is_stored_once()
    assert set(load_results(run.folder).trials["termination"]) == {"finished"}

    (sweeplab.folder / "mine.cnf").write_text("p cnf 2 2\n1 2 0\n-1 0\n")
    assert not late.path("mine.cnf").exists()
    assert site.start_run("generator=files", "generators.files.glob=mine.cnf", output="own").wait(150) == 0, run.said()
    assert load_results(sweeplab.folder / "own").trials["verified"].tolist() == [True]
