"""Runs on real Dask clusters, all on loopback, and the sizes of the batches that a cluster is sent."""

import json
import math
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import Future
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from conftest import Sweeplab, owned, wait_for
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Client, Security
from disturbed import Disturbed
from hardware import needs_yosys

from pipeline import load_results
from pipeline.core.errors import Stop, Termination
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.dispatch import InOrder, dispatch
from pipeline.experiment.job import stopped_rows
from pipeline.experiment.plan import Plan
from pipeline.experiment.resume import PendingWork
from pipeline.experiment.sandbox import BatchResult
from pipeline.experiment.schedule import ProofQueue
from pipeline.records.folder import Store

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def write_certificate(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    times = {"not_valid_before": datetime.now(UTC) - timedelta(1), "not_valid_after": datetime.now(UTC) + timedelta(1)}
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, **{k: v.replace(tzinfo=None) for k, v in times.items()}
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    return str(path)


class Cluster:
    """A scheduler and workers in processes of their own, which share no folder with the driver.

    They run in another directory. As root, they also run in a mount namespace that hides the `out` folder.
    """

    def __init__(self, sweeplab, stack, pem=None):
        self.sweeplab, self.stack, self.workers = sweeplab, stack, 0
        self.home = sweeplab.folder / "elsewhere"
        self.home.mkdir()
        (sweeplab.folder / "out").mkdir()
        self.tls = ["--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", pem, "--protocol", "tls"] if pem else []
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", "s.json")
        wait_for(lambda: (self.home / "s.json").exists() and (self.home / "s.json").read_text().endswith("}"))
        self.address = json.loads((self.home / "s.json").read_text())["address"]
        self.security = pem and Security(tls_ca_file=pem, tls_client_cert=pem, require_encryption=True)
        self.overrides = ["cluster=remote", f"cluster.address={self.address}"]
        self.overrides += [f"cluster.tls_ca_file={pem}", f"cluster.tls_cert={pem}"] if pem else []

    def _start(self, *arguments, env=None):
        command = [sys.executable, "-P", "-m", "dask", *arguments, *LOOPBACK, *self.tls]
        if not subprocess.run(["sh", "-c", "unshare --mount true"], capture_output=True).returncode:
            hide = shlex.join(["mount", "-t", "tmpfs", "-o", "ro", "none", str(self.sweeplab.folder / "out")])
            command = ["unshare", "--mount", "sh", "-c", f"{hide} && exec {shlex.join(command)}"]
        process = subprocess.Popen(command, cwd=self.home, env=env or self.sweeplab.env, stderr=subprocess.DEVNULL)
        return self.stack.enter_context(owned(process))

    def add_worker(self, threads=1, memory="4GiB", env=None):
        worker = self._start(
            "worker", self.address, "--no-nanny", f"--nthreads={threads}", f"--memory-limit={memory}", env=env
        )
        self.workers += 1
        with Client(self.address, security=self.security, set_as_default=False) as client:
            client.wait_for_workers(self.workers, timeout=60)
        return worker

    def run(self, *overrides, output):
        """Run a small experiment on this cluster, with the driver in this process, and return its trials."""
        self.sweeplab.in_process(*self.sweeplab.run_arguments(*self.overrides, *overrides, output=output))
        return load_results(self.sweeplab.folder / output).trials


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A TLS cluster whose one worker has two threads, 1 GiB of memory, and no Yosys on its PATH."""
    sweeplab = Sweeplab(tmp_path_factory.mktemp("shared"))
    programs = sweeplab.folder / "programs"
    programs.mkdir()
    for program in ("sh", "mount", "unshare"):
        (programs / program).symlink_to(shutil.which(program))
    with ExitStack() as stack:
        cluster = Cluster(sweeplab, stack, write_certificate(sweeplab.folder / "ours.pem"))
        cluster.add_worker(threads=2, memory="1GiB", env=sweeplab.env | {"PATH": str(programs)})
        yield cluster


def test_a_remote_run_over_tls_needs_no_shared_folder(shared):
    (shared.sweeplab.folder / "out/mine.cnf").write_text("p cnf 2 2\n1 2 0\n-1 0\n")
    trials = shared.run("generator=[files,tree]", "generators.files.glob=out/*.cnf", output="out/files")
    assert trials["verified"].tolist() == [True, True]
    assert set(trials["memory_mb"]) == {1024}  # the worker's memory, which is less than the default limit


def test_a_driver_with_an_untrusted_certificate_cannot_join(shared, sweeplab):
    untrusted = f"cluster.tls_cert={write_certificate(sweeplab.folder / 'other.pem')}", "cluster.connect_timeout_s=0.5"
    assert "cannot connect" in sweeplab.in_process(*sweeplab.run_arguments(*shared.overrides, *untrusted), status=2).err


@needs_yosys
def test_a_worker_needs_no_yosys(shared):
    verilog = "module m(input a, b, output y); assign y = a & ~b; endmodule\n"
    (shared.sweeplab.folder / "out/m.v").write_text(verilog)
    trials = shared.run("generator=files", "generators.files.glob=out/m.v", output="out/verilog")
    assert trials["verified_by"].tolist() == ["placement"]


def test_trials_share_a_worker_only_if_their_memory_limits_fit(shared, tmp_path):
    # The first run is longer, so that both threads have time to start their processes.
    for memory_mb, samples, most in ((512, 4, 2), (600, 2, 1)):
        gauge = tmp_path / str(memory_mb)
        gauge.mkdir()
        slow = "backend=faulty", f"backends.faulty={{delay_s:1,gauge:'{gauge}'}}", "presolve=false"
        study = "generator=strip", f"samples={samples}", f"limits.memory_mb={memory_mb}"
        shared.run(*study, *slow, output=f"out/{memory_mb}")
        assert max(int(path.read_text()) for path in gauge.glob("*.seen")) == most


def test_a_worker_with_other_code_or_solvers_is_refused(sweeplab, stack):
    cluster, other = Cluster(sweeplab, stack), Sweeplab(sweeplab.folder)
    other.plant("solving/meter.py", "import time", "import time  # changed")
    (sweeplab.folder / "mutant/python_sat-0.1.dist-info").mkdir()
    (sweeplab.folder / "mutant/python_sat-0.1.dist-info/METADATA").write_text("Name: python-sat\nVersion: 0.1\n")
    cluster.add_worker(env=other.env)
    run = Disturbed(sweeplab, *cluster.overrides, trials=8)
    err = sweeplab.in_process(*sweeplab.run_arguments(*run.overrides), status=2).err
    assert "no worker has the same code" in err and "python-sat 0.1" in err and "code " in err
    good = cluster.add_worker()
    assert "is refused" in sweeplab.in_process(*sweeplab.run_arguments(*run.overrides)).err
    reapers = psutil.Process(good.pid).children()
    assert set(run.solver_pids()) == {child.pid for reaper in reapers for child in reaper.children()}


@pytest.mark.long
def test_a_remote_run_survives_the_loss_of_its_driver_and_of_its_scheduler(sweeplab, stack):
    cluster = Cluster(sweeplab, stack)
    cluster.add_worker()
    run = Disturbed(sweeplab, trials=50)
    with run.start(*cluster.overrides, "backends.faulty.fault=hang"):
        wait_for(run.solver_pids)
    run.assert_no_solver_is_left()
    with run.start(*cluster.overrides, "cluster.restart_s=2", "cluster.connect_timeout_s=4") as driver:
        wait_for(run.stored)
        cluster.scheduler.kill()
        _, err = driver.communicate(timeout=120)
    assert driver.returncode == 3 and "did not restart within 2 s" in err and "Traceback" not in err
    run.finish()


def test_a_local_run_listens_only_on_loopback_and_dask_cannot_pause_its_worker(sweeplab):
    gate = sweeplab.folder / "gate"
    gate.write_text("0")
    sweeplab.env |= {"FAULTY_GATE": str(gate), "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "0.000001"}
    run = Disturbed(sweeplab, "cluster=local", "cluster.workers=1", trials=3)
    with run.start() as driver:
        wait_for(run.solver_pids)
        processes = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
        listening = {c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"}
        gate.write_text("3")
        _, err = driver.communicate(timeout=120)
    assert listening == {"127.0.0.1"}
    assert driver.returncode == 0 and "paused" not in err


class OneSecondTrials:
    """A pool that answers at once, as if each job had taken a second. It records the size of each batch."""

    def __init__(self, slots, limits):
        self._slots, self._limits, self.sizes = slots, limits, []

    def slots(self):
        return self._slots

    def submit(self, jobs):
        self.sizes.append(len(jobs))
        report, future = BatchResult(seconds=len(jobs)), Future()
        for job in jobs:
            report.rows.extend(stopped_rows(job, self._limits, Stop(Termination.CRASH, "made up")))
        future.set_result(report)
        return future


@pytest.mark.parametrize(("slots", "largest_batch"), [(2, 1), (200, 4)])
def test_only_a_large_cluster_gets_several_slow_trials_in_one_batch(tmp_path, slots, largest_batch):
    samples = 8 * slots
    plan = Plan(settings_of(compose(["experiment=blank", "generator=tree", f"samples={samples}"])))
    pending, pool = PendingWork(plan, Store(tmp_path)), OneSecondTrials(slots, plan.settings.limits)
    feed = InOrder(map(pending.job, range(samples)))
    batches = dispatch(feed, ProofQueue(pending), pool, plan.settings.limits, math.inf)
    trial_ids = [row.trial_id for rows in batches for row in rows.trials]
    assert len(trial_ids) == len(set(trial_ids)) == samples
    assert max(pool.sizes) == largest_batch
