"""`--timeout` covers all of a command, and a slow one shows its stage on a terminal."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager, suppress

import pytest
from conftest import is_alive, owned, wait_for

import pipeline
from pipeline.core.files import atomic_write
from pipeline.process.child import call_in_foreground, within
from pipeline.process.limits import Stopped
from pipeline.workflows import boards

BOARD = "3x3x2\nHHH\nH2H\nHHH\n"
HANGING = "solve", "b.mine", "--backend", "faulty", "--option", "fault=hang"
ERASED = "\r\x1b[K"


def hang(*_, **__):
    time.sleep(600)


@pytest.fixture(autouse=True)
def board(sweeplab):
    (sweeplab.folder / "b.mine").write_text(BOARD)
    return pipeline.read_board(sweeplab.folder / "b.mine")


@pytest.mark.parametrize(
    ("command", "step"),
    [
        ("solve b.mine", "pipeline.formats.circuit_file.read"),
        ("solve b.mine", "pipeline.pictures.terminal.draw"),
        ("count b.mine", "pipeline.solving.polynomials.to_decimal"),
        ("infer b.mine --certificate c.json", "json.dumps"),
        ("render b.mine -o b.svg", "pipeline.pictures.images.draw"),
        ("render b.mine -o b.svg", "os.fsync"),
    ],
)
def test_any_step_is_cut_short_and_leaves_nothing(sweeplab, monkeypatch, command, step):
    monkeypatch.setattr(step, hang)
    done = sweeplab.in_process(*command.split(), "--timeout", 0.3, status=3)
    assert (done.out, done.err) == ("", "sweeplab: no answer within the timeout of 0.3 s\n")
    assert os.listdir(sweeplab.folder) == ["b.mine"]


def test_a_blocked_standard_input_is_cut_short(sweeplab):
    with owned(sweeplab.start("count", "-", "--timeout", 0.5)) as process:
        assert process.wait(60) == 3 and process.stdout.read() == ""


def test_an_answer_is_printed_if_time_runs_out_while_it_is_confirmed(sweeplab, monkeypatch):
    sweeplab.in_process("reduce", "a & ~a", "-o", "no.mine")
    assert sweeplab.in_process("solve", "no.mine", "--timeout", 60).out == "inconsistent (the source circuit agrees)\n"
    monkeypatch.setattr(boards.Reference, "refutation", hang)
    assert sweeplab.in_process("solve", "no.mine", "--timeout", 1.5).out == "inconsistent\n"


@pytest.mark.parametrize("command", ["infer -", "render - --to svg -o /dev/stdout", "count nothing.mine"])
def test_a_timeout_that_is_not_reached_changes_nothing(sweeplab, command):
    def outcome(*more):
        with owned(sweeplab.start(*command.split(), *more)) as process:
            return process.communicate("?1\n", 60), process.returncode

    assert outcome("--timeout", 60) == outcome()


def test_render_in_python_times_its_drawing_and_still_warns(board, monkeypatch, tmp_path):
    with pytest.warns(UserWarning, match="inconsistent"):
        picture = pipeline.render(board.with_mines(3), tmp_path / "b.svg", solution=True, timeout=60)
    assert picture.content == (tmp_path / "b.svg").read_bytes()
    monkeypatch.setattr("pipeline.pictures.images.draw", hang)
    with pytest.raises(pipeline.LimitError, match="timeout"):
        pipeline.render(board, timeout=0.1)


def test_a_child_that_stops_halfway_through_a_message_is_timed_out():
    def stop_halfway(tell):
        os.write(tell.__self__.descriptors[1], (1000).to_bytes(8) + b"half")
        os.kill(os.getpid(), signal.SIGSTOP)

    with pytest.raises(Stopped, match="timeout"):
        call_in_foreground(0.2, time.monotonic(), stop_halfway, print)


def test_the_programs_and_files_of_a_nested_fork_are_removed_when_its_parent_is_killed(tmp_path):
    def inner():
        with atomic_write(tmp_path / "never"):
            (tmp_path / "pid").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
            os.kill(os.getppid(), signal.SIGKILL)
            hang()

    with pytest.raises(pipeline.VerificationError):
        within(60, lambda: within(60, inner))
    wait_for(lambda: not is_alive(int((tmp_path / "pid").read_text())), 10)
    assert not list(tmp_path.glob(".*"))


@contextmanager
def on_terminal(sweeplab, *arguments, columns=80, term="xterm"):
    """Run a command on a terminal, with no delay before its progress line.

    Yield the keyboard, and a function that reads the screen up to a pattern.
    """
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    code = f"""
import fcntl, signal, sys, termios
from pipeline.cli import console, main
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)
console._DELAY_S, console._TICK_S = 0, 0.01
sys.exit(main({list(arguments)}))
"""
    place = {
        "cwd": sweeplab.folder,
        "env": sweeplab.env | {"TERM": term, "COLUMNS": str(columns)},
        "start_new_session": True,
    }
    process = subprocess.Popen([sys.executable, "-c", code], stdin=theirs, stdout=theirs, stderr=theirs, **place)
    os.close(theirs)
    screen = bytearray()

    def read_to(pattern):
        with suppress(OSError):  # the command has ended
            while not re.search(pattern.encode(), screen) and select.select([ours], [], [], 60)[0]:
                screen.extend(os.read(ours, 4096))
        return screen.decode()

    with owned(process), open(ours, "wb", buffering=0) as keyboard:
        yield keyboard, read_to


@pytest.mark.parametrize("limit", [(), ("--timeout", "600")])
def test_the_progress_line_advances_during_a_native_solver_and_is_erased_at_ctrl_c(sweeplab, limit):
    with on_terminal(sweeplab, *HANGING, *limit) as (keyboard, read_to):
        read_to(r"[1-9]\d* s, solving")
        keyboard.write(b"\x03")
        screen = read_to("interrupted\r\n")
    assert re.search(r"\rsweeplab: [1-9]\d* s, solving", screen)
    assert screen.endswith(f"{ERASED}sweeplab: interrupted\r\n") and screen.count("\n") == 1


def test_the_progress_line_fits_and_is_erased_before_notes_and_the_answer(sweeplab):
    (sweeplab.folder / "b.mine.circuit.json").write_text("damaged")
    with on_terminal(sweeplab, *HANGING[:-1], "delay_s=0.2", "--timeout", "60", columns=22) as (_, read_to):
        screen = read_to("undecided")
    assert max(map(len, re.findall(r"\r([^\r\n]*)\x1b\[K", screen))) == 19
    assert f"{ERASED}sweeplab: note:" in screen and f"{ERASED}consistent" in screen
    assert "\x1b[K" not in screen.partition("consistent")[2]


def test_a_dumb_terminal_gets_no_progress_line(sweeplab):
    with on_terminal(sweeplab, "count", "b.mine", term="dumb") as (_, read_to):
        assert read_to("\n") == "28\r\n"


def test_a_run_on_a_terminal_shows_a_progress_bar_and_wraps_its_summary(sweeplab):
    with on_terminal(sweeplab, *sweeplab.run_arguments("generator=tree", "samples=3"), columns=60) as (_, read_to):
        screen = read_to("PASS.*\n")
    summary = screen[screen.index("Run:") :].splitlines()
    assert re.search(r"\d/3 \[", screen) and summary[1].startswith(" " * 9) and max(map(len, summary)) <= 60
