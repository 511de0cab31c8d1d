"""The child process behind `timeout=`: its messages, its clean-up, and its agreement with a run about failures."""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from conftest import is_alive, wait_for

from pipeline import InputError, LimitError, VerificationError, generate, solve
from pipeline.process.child import Channel, within
from pipeline.process.limits import stop_of_exit

TERMINATIONS = {
    "none": "finished",
    "starve": "memory",
    "refuse": "refused",
    "hang": "timeout",
    **dict.fromkeys(["segfault", "raise", "impatient", "exit"], "crash"),
}


def test_a_fault_is_a_failure_under_a_timeout_exactly_when_it_is_one_in_a_run(sweeplab):
    faults = f"backends.faulty.fault=[{','.join(TERMINATIONS)}]"
    trials = sweeplab.run("generator=strip", "backend=faulty", faults, "limits.timeout_s=2", status=1).results.trials
    for fault, termination in TERMINATIONS.items():
        assert trials.loc[trials["options"].str.contains(f'"{fault}"'), "termination"].tolist() == [termination]
        error = VerificationError if termination == "crash" else LimitError
        with nullcontext() if termination == "finished" else pytest.raises(error):
            solve(generate("strip"), backend="faulty", options={"fault": fault}, timeout=1 if fault == "hang" else 60)


@pytest.mark.parametrize(("fault", "status"), [("segfault", 1), ("starve", 3)])
def test_a_command_with_a_timeout_tells_a_crash_from_a_limit(sweeplab, fault, status):
    sweeplab.in_process("generate", "strip", "-o", "b.mine")
    sweeplab("solve", "b.mine", "--backend", "faulty", "--option", f"fault={fault}", "--timeout", 60, status=status)


def test_a_backends_own_programs_end_with_the_timeout(sweeplab):
    sweeplab.in_process("generate", "strip", "-o", "b.mine")
    spawning = "--backend", "faulty", "--option", "fault=spawn", "--option", "log=pid"
    for seconds in (2, 8, 32):  # a slow machine may run out of time before the program is started
        sweeplab("solve", "b.mine", *spawning, "--timeout", seconds, status=3)
        if (sweeplab.folder / "pid").exists():
            break
    wait_for(lambda: not is_alive(int((sweeplab.folder / "pid").read_text())), 10)


def test_a_backend_that_cannot_run_says_why_before_any_work(sweeplab):
    sweeplab.env["FAULTY_MISSING"] = "no licence"
    assert (
        "cannot run on this machine: no licence" in sweeplab(*sweeplab.run_arguments("backend=declared"), status=2).err
    )
    assert not (sweeplab.folder / "out").exists()


def test_a_backends_own_version_is_part_of_its_fingerprint(sweeplab):
    sweeplab.run("generator=strip", "backend=[declared,cadical]")
    sweeplab.env["FAULTY_VERSION"] = "2"
    plan = sweeplab.json(*sweeplab.run_arguments("generator=strip", "backend=[declared,cadical]"), "--dry-run")
    assert sorted(trial["state"] for trial in plan["trials"]) == ["reused", "stale"]


def test_results_and_deliberate_errors_come_back_and_no_descriptor_leaks():
    def refuse():
        raise InputError("no")

    before = len(list(Path("/proc/self/fd").iterdir()))
    assert within(60, lambda: np.arange(10**6)).sum() == 499_999_500_000
    with pytest.raises(InputError, match="no"):
        within(60, refuse)
    with pytest.raises(VerificationError, match="signal 9"):
        within(60, lambda: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(LimitError, match="timeout"):
        within(1e-6, signal.pause)
    assert len(list(Path("/proc/self/fd").iterdir())) == before


def test_a_message_that_is_half_written_neither_blocks_the_reader_nor_is_lost():
    ours, theirs = Channel.pair()
    content = pickle.dumps("second")
    framed = len(content).to_bytes(8) + content
    theirs.send("first")
    for piece, expected in ((framed[:3], ["first"]), (framed[3:12], []), (framed[12:] + framed, ["second"] * 2)):
        os.write(theirs.descriptors[1], piece)
        assert ours.receive(0, finish_s=0.01) == expected and not ours.at_end
    theirs.close()
    assert ours.receive(60) == [] and ours.at_end
    ours.close()


def test_a_kill_by_the_kernel_for_memory_is_a_limit():
    assert stop_of_exit(-signal.SIGKILL, "", kernel_killed=True).termination == "memory"
    assert stop_of_exit(-signal.SIGSEGV, "", kernel_killed=True).termination == "crash"


@pytest.mark.skipif(os.geteuid() != 0 or sys.platform != "linux", reason="only root can join groups")
@pytest.mark.parametrize("groups", [400, 20_000])
def test_peak_memory_is_known_to_a_user_in_many_groups(groups):
    program = (
        f"import os; os.setgroups(range(10**9, 10**9 + {groups}))\n"
        "from pipeline.process import limits as memory\n"
        "before = memory.peak_bytes(); b'x' * (50 * memory.MB); print((memory.peak_bytes() - before) / memory.MB)"
    )
    assert float(subprocess.check_output([sys.executable, "-c", program])) == pytest.approx(50, abs=5)
