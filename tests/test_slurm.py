"""A real SLURM, on loopback. Wrapper scripts around its commands count our jobs and inject faults."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest
from conftest import owned, wait_for
from disturbed import AT_A_TERMINAL, Disturbed
from test_clusters import write_certificate

from pipeline import InputError, load_results
from pipeline.experiment.clusters import cluster_settings, slurm_jobs
from pipeline.experiment.clusters.slurm import parse_resources
from pipeline.experiment.clusters.slurm_jobs import JobPoller, JobSlots, SlurmQueue

slurm = pytest.mark.skipif(not os.environ.get("SWEEPLAB_TEST_SLURM"), reason="needs the SLURM that .ci/run starts")
SQUEUE, SCONTROL, SBATCH, SCANCEL = map(shutil.which, ("squeue", "scontrol", "sbatch", "scancel"))
PLAIN = {"SLURM_CONF": os.environ.get("SLURM_CONF", "")}
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"  # root sees hidden partitions
POLL_S = 0.1
SLEEPER = "#!/bin/sh\n#SBATCH --partition=hidden --mem=10 --output=/dev/null --chdir=/\n{}\nexec sleep 600\n"
FAULTS_OF_SQUEUE = {
    "fails": "echo 'slurm_load_jobs error: Socket timed out on send/recv operation' >&2; exit 1",
    "prints nothing": "exit 0",
    "denies the id": "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1",
}


def jobs_of(sweeplab):
    """Return the ids of this test's jobs, from the names of their logs."""
    return sorted(int(path.stem) for path in sweeplab.folder.glob("out/logs/*.log"))


def queued():
    return set(map(int, subprocess.check_output([SQUEUE, "--all", "--noheader", "--format=%A"], env=PLAIN).split()))


@slurm
@pytest.mark.long
def test_slurm_jobs_that_are_cancelled_or_reach_their_wall_time_are_replaced(sweeplab):
    gate = sweeplab.folder / "gate"
    gate.write_text("4")  # later trials wait, which keeps the run going until both jobs have been replaced
    sweeplab.env["FAULTY_GATE"] = str(gate)
    run = Disturbed(sweeplab, "limits.timeout_s=600", trials=20)
    with run.start("cluster=slurm", "cluster.jobs=2", "cluster.poll_s=1") as driver:
        wait_for(lambda: run.stored() and len(set(run.solver_pids())) == 2)
        cancelled, expired = jobs_of(sweeplab)
        subprocess.run(["scancel", str(cancelled)], check=True)
        subprocess.run(["scontrol", "update", f"JobId={expired}", "EndTime=now+2"], check=True)
        wait_for(lambda: len(jobs_of(sweeplab)) == 4)
        gate.write_text("999")
        _, err = driver.communicate(timeout=200)
    assert driver.returncode == 0, err
    assert "TIME LIMIT" in (sweeplab.folder / f"out/logs/{expired}.log").read_text()
    assert set(load_results(run.folder).trials["termination"]) == {"finished"}
    run.finish()
    wait_for(lambda: not queued() & set(jobs_of(sweeplab)))
    wait_for(lambda: not [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(sweeplab.folder)])


@slurm
def test_slurm_jobs_that_cannot_start_end_the_run_with_a_message(sweeplab):
    arguments = sweeplab.run_arguments("cluster=slurm", "cluster.jobs=1", "cluster.poll_s=0.2")
    assert "does not accept" in sweeplab.in_process(*arguments, "cluster.partition=nowhere", status=2).err
    assert "keep ending" in sweeplab.in_process(*arguments, "cluster.python=/bin/false", status=2).err
    assert "plain word" in sweeplab.in_process(*arguments, "cluster.account='a;b'", status=2).err


class Site:
    """`squeue` and `scontrol` see what an ordinary user would, and `sbatch` notes how many of its jobs are queued."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.path = f"{folder}{os.pathsep}{os.environ['PATH']}"
        bodies = {
            "squeue": f"""for word; do  # --me must still mean us
                  shift; [ "$word" != --me ] || word=--user={os.getuid()}; set -- "$@" "$word"
                done
                exec {AS_NOBODY} {SQUEUE} "$@" """,
            "scontrol": f'exec {AS_NOBODY} {SCONTROL} "$@"',
            "scancel": f'exec {SCANCEL} "$@"',
            "sbatch": f"""case "$*" in *--test-only*) exec {SBATCH} "$@";; esac
                said=$({SBATCH} "$@") || exit
                echo "${{said##* }}" >> "$here/ids"
                env -i SLURM_CONF="$SLURM_CONF" {SQUEUE} --all -h -o %A | grep -cxFf "$here/ids" >> "$here/counts"
                . "$here/answer.fault"
                echo "$said" """,
        }
        for name, body in bodies.items():
            start = f'#!/bin/sh\nhere="{folder}"\necho 1 >> "$here/{name}.calls"\n. "$here/{name}.fault"\n'
            (folder / name).write_text(start + body)
            (folder / name).chmod(0o755)
        self.set_faults()

    def set_faults(self, **faults):
        """Set the shell lines that run before each command. Those of `answer` run after a submission."""
        for name in (*slurm_jobs.COMMANDS, "answer"):
            (self.folder / "new").write_text(faults.get(name, ""))
            (self.folder / "new").replace(self.folder / f"{name}.fault")

    def numbers(self, name):
        return list(map(int, (self.folder / name).read_text().split())) if (self.folder / name).exists() else []

    @property
    def ids(self):
        return self.numbers("ids")

    @property
    def most_at_once(self):
        return max(self.numbers("counts"))

    def wait_for_polls(self, number=3):
        goal = len(self.numbers("squeue.calls")) + number
        wait_for(lambda: len(self.numbers("squeue.calls")) > goal)

    def wait_until_empty(self):
        wait_for(lambda: not queued() & set(self.ids), 30)

    @contextmanager
    def poller(self, slots=1, line=""):
        """Yield a running `JobPoller` whose jobs only sleep. The test tells it which of them have workers."""
        queue = SlurmQueue(SLEEPER.format(line), self.folder)
        poller = JobPoller(queue, JobSlots(queue, slots, POLL_S, "logs", time.monotonic), POLL_S)
        with poller.running():
            wait_for(lambda: len(self.numbers("counts")) >= slots)
            yield poller
        assert self.most_at_once == slots
        self.wait_until_empty()


@pytest.fixture
def site(sweeplab, monkeypatch):
    site = Site(sweeplab.folder / "site")
    monkeypatch.setenv("PATH", site.path)
    sweeplab.env["PATH"] = site.path
    yield site
    if site.ids:
        subprocess.run([SCANCEL, "--quiet", *map(str, site.ids)], env=PLAIN)


def state_of(job):
    return subprocess.check_output(
        [SQUEUE, "-h", "-t", "all", "-o", "%T", "-j", str(job)], env=PLAIN, text=True
    ).strip()


def fields_of(job):
    shown = subprocess.check_output([SCONTROL, "--oneliner", "show", "job", str(job)], env=PLAIN, text=True)
    return dict(word.split("=", 1) for word in shown.split() if "=" in word)


@slurm
def test_a_job_has_what_the_config_asks_for_and_sbatch_variables_fill_in_the_rest(sweeplab, site):
    variables = {"PARTITION": "test", "TIMELIMIT": "5", "MEM_PER_NODE": "99", "CPUS_PER_GPU": "1"}
    variables |= {"OUTPUT": "lost.log", "ERROR": "lost.log", "NO_REQUEUE": "1", "ACCOUNT": "site"}
    sweeplab.env |= {f"SBATCH_{name}": value for name, value in variables.items()}
    sweeplab.env["DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE"] = "0.000001"  # which the job's script must override
    gauge = sweeplab.folder / "gauge"
    gauge.mkdir()
    cluster = "cluster=slurm", "cluster.partition=hidden", "cluster.jobs=1", "cluster.cores=2", "cluster.poll_s=0.5"
    job = "cluster.walltime_minutes=30:00", "cluster.directives=[--requeue]", "limits.memory_mb=4000"
    trials = "generator=strip", "samples=4", "presolve=false", "backend=faulty"
    done = sweeplab.in_process(
        *sweeplab.run_arguments(*cluster, *job, *trials, f"backends.faulty={{delay_s:1,gauge:'{gauge}'}}")
    )

    assert len(site.ids) == 1 and site.numbers("squeue.calls")  # a job on a hidden partition is not submitted again
    expected = {"Partition": "hidden", "TimeLimit": "00:30:00", "MinMemoryNode": "8512M", "Requeue": "1"}
    assert fields_of(*site.ids).items() >= (expected | {"Account": "site"}).items()
    assert jobs_of(sweeplab) == site.ids and not (sweeplab.folder / "lost.log").exists()
    assert "paused" not in done.err
    assert set(load_results(sweeplab.folder / "out").trials["memory_mb"]) == {4000}
    assert max(int(path.read_text()) for path in gauge.glob("*.seen")) == 2
    site.wait_until_empty()


@slurm
def test_a_worker_joins_over_tls_with_the_memory_that_the_directives_ask_for(sweeplab, site):
    pem = write_certificate(sweeplab.folder / "ours.pem")
    network = f"cluster.tls_ca_file={pem}", f"cluster.tls_cert={pem}", "cluster.interface=lo"
    directives = "cluster.directives=['--mem-per-cpu=1G','-c 2','--time=0:90:00']"
    arguments = sweeplab.run_arguments("cluster=slurm", "cluster.jobs=1", *network, directives, "generator=strip")
    sweeplab.in_process(*arguments)
    assert fields_of(*site.ids).items() >= {"MinMemoryCPU": "1G", "NumCPUs": "2", "TimeLimit": "01:30:00"}.items()
    assert set(load_results(sweeplab.folder / "out").trials["memory_mb"]) == {2048 - 512}
    assert "tls://127.0.0.1" in (sweeplab.folder / f"out/logs/{site.ids[0]}.log").read_text()


@slurm
def test_times_and_sizes_in_directives_are_read_as_sbatch_reads_them(site):
    times = "7", "30:00", "0:1", "90:90", "1:30:00", "1-2", "1-2:30", "2-0:0:1"
    for time_limit, size in zip(times, ("100", "1500K", "2G", "2gb", "1025k", "3M", "7m", "1G"), strict=True):
        directive = f"--hold -t{time_limit} --mem {size}"
        fields = fields_of(SlurmQueue(SLEEPER.format(f"#SBATCH {directive}"), site.folder).submit().job_id)
        days, _, clock = fields["TimeLimit"].rpartition("-")
        hours, minutes, _ = map(int, clock.split(":"))
        megabytes = int(fields["MinMemoryNode"][:-1]) * {"M": 1, "G": 1024}[fields["MinMemoryNode"][-1]]
        requested = parse_resources([directive], [])
        assert (requested.walltime_minutes, requested.memory_mb) == (
            1440 * int(days or 0) + 60 * hours + minutes,
            megabytes,
        )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"memory_mb": 3000, "cores": 2, "directives": ["--mem-per-cpu=2G"]}, "memory_mb is 3000, but .* it to 4096"),
        ({"partition": "a", "directives": ["--exclusive --part b"]}, "partition is a, but a directive sets it to b"),
        ({"account": "a", "prologue": ["# ours", "#SBATCH -Ab"]}, "account is a, but"),
        ({"walltime_minutes": 60, "directives": ["--time=30:00"]}, "walltime_minutes is 60, but .* it to 30"),
        ({"cores": 4, "directives": ["-c2"]}, "cores is 4, but"),
        ({"directives": ["--ntasks=4"]}, "a job runs one worker"),
        ({"directives": ["-N 2"]}, "a job runs one worker"),
        ({"directives": ["--mem-per-gpu=1G"]}, "set cluster.memory_mb"),
        ({"directives": ["--mem=1.5G"]}, "is not a size"),
        ({"directives": ["qos=long"]}, "starts with a dash"),
        ({"directives": ["--comment='open"]}, "no closing quotation"),
    ],
)
def test_a_directive_that_contradicts_the_config_or_cannot_be_read_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        cluster_settings({"kind": "slurm", "log_folder": "logs"} | keys)


@slurm
@pytest.mark.parametrize(
    ("directive", "message"),
    [
        ("--time=1", "wall time in the directives must be longer"),
        ("--time-min=1", "wall time"),
        ("--mem=500", "is too small"),
    ],
)
def test_a_directive_must_leave_a_trial_its_time_and_memory(sweeplab, directive, message):
    arguments = sweeplab.run_arguments("cluster=slurm", f"cluster.directives=[{directive}]", "limits.timeout_s=60")
    assert message in sweeplab.in_process(*arguments, status=2).err


@slurm
def test_a_held_job_keeps_its_place_whatever_squeue_does_and_an_ended_one_is_replaced(site, monkeypatch):
    for name, value in {"SQUEUE_STATES": "R", "SQUEUE_PARTITION": "test", "SCANCEL_STATE": "RUNNING"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("SBATCH_ARRAY_INX", "1-3")
    with site.poller(line="#SBATCH --hold") as poller:
        seen_by_a_user = subprocess.check_output([site.folder / "squeue", "--me", "-ho%A"], env=PLAIN, text=True)
        assert str(site.ids[0]) not in seen_by_a_user.split()
        for number, fault in enumerate(["", *FAULTS_OF_SQUEUE.values()], 1):
            site.set_faults(squeue=fault)
            poller.set_workers({str(site.ids[-1])})  # as if it had worked and been requeued, or the run would give up
            poller.set_workers(set())
            site.wait_for_polls()
            assert len(site.ids) == number and state_of(site.ids[-1]) == "PENDING"
            subprocess.run([SCANCEL, str(site.ids[-1])], env=PLAIN, check=True)
            wait_for(lambda number=number: len(site.ids) > number)


@slurm
def test_nothing_is_replaced_while_nothing_is_known_and_a_query_that_hangs_does_not_delay_the_end(site, monkeypatch):
    monkeypatch.setattr(slurm_jobs, "_COMMAND_S", 3600)
    with pytest.warns(match="no job is replaced"), site.poller(line="#SBATCH --hold"):
        site.set_faults(squeue="exit 0", scontrol="exit 0")
        site.wait_for_polls()
        assert len(site.ids) == 1
        site.set_faults(squeue='touch "$here/hanging"; sleep 3600')
        wait_for((site.folder / "hanging").exists)


@slurm
def test_a_job_that_has_lost_its_worker_is_cancelled_and_replaced_only_once_it_has_left_the_queue(site):
    slow_to_end = f"trap '' TERM; touch {site.folder}/running"
    with pytest.warns(match="lost its worker|cannot be cancelled"), site.poller(line=slow_to_end) as poller:
        wait_for((site.folder / "running").exists)
        poller.set_workers({str(site.ids[0])})
        site.wait_for_polls()
        assert not site.numbers("scancel.calls")
        site.set_faults(scancel="exit 1")
        poller.set_workers(set())
        wait_for(lambda: len(site.numbers("scancel.calls")) > 2)
        assert len(site.ids) == 1
        site.set_faults()
        wait_for(lambda: len(site.ids) == 2)
        assert state_of(site.ids[0]) == "CANCELLED"


@slurm
@pytest.mark.filterwarnings("ignore:a job may")
@pytest.mark.parametrize(
    "answer", ["sleep 3600", "echo 'Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1"]
)
def test_a_job_whose_id_never_came_back_is_not_submitted_twice_and_is_cancelled(site, monkeypatch, answer):
    site.set_faults(answer=answer, squeue="exit 0")
    with site.poller(line="#SBATCH --hold"):
        monkeypatch.setattr(slurm_jobs, "_SUBMISSION_S", 0)
        site.wait_for_polls()
    assert len(site.ids) == 1


@slurm
def test_only_our_own_jobs_are_cancelled_and_a_failure_to_cancel_is_reported(site, monkeypatch):
    monkeypatch.setattr(slurm_jobs, "_CANCEL_PAUSE_S", 0)
    other = SlurmQueue(SLEEPER.format("#SBATCH --hold"), site.folder)
    ours = SlurmQueue(SLEEPER.format("#SBATCH --hold"), site.folder)
    theirs = other.submit().job_id
    assert ours.show_jobs(theirs) == {} and ours.cancel(theirs) and ours.cancel_all()
    assert other.list_jobs() == other.show_jobs() == {theirs: "PENDING"}
    subprocess.run([SCONTROL, "update", f"JobId={theirs}", "JobName=renamed"], env=PLAIN, check=True)
    assert other.show_jobs(theirs) == {theirs: "PENDING"} and other.cancel_all() and state_of(theirs) == "CANCELLED"
    site.set_faults(scancel="exit 1")
    poller = JobPoller(ours, JobSlots(ours, 1, POLL_S, "logs", time.monotonic), POLL_S)
    with pytest.warns(match=f"run `scancel --name={ours.name}`"), poller.running():
        wait_for(lambda: len(site.ids) == 2)


@slurm
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_in_the_middle_of_a_submission_leaves_no_job(sweeplab, site, stop):
    second_waits = 'if [ -e "$here/ids" ]; then touch "$here/waiting"; until [ -e "$here/go" ]; do sleep 0.05; done; fi'
    site.set_faults(sbatch=second_waits)
    cluster = "cluster=slurm", "cluster.jobs=2", "cluster.partition=hidden", "cluster.directives=['--hold']"
    with owned(sweeplab.start(*sweeplab.run_arguments(*cluster, "generator=strip"), **AT_A_TERMINAL)) as driver:
        try:
            wait_for((site.folder / "waiting").exists)
            os.killpg(driver.pid, stop)
        finally:
            (site.folder / "go").touch()
        _, err = driver.communicate(timeout=120)
    assert driver.returncode == (-stop if stop == signal.SIGKILL else 130) and "Traceback" not in err, err
    wait_for(lambda: len(site.ids) == 2)
    site.wait_until_empty()
