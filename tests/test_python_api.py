"""Working from a script or a notebook."""

import io
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial

import hydra
import psutil
import pytest
from conftest import owned
from PIL import Image
from pysat.solvers import Solver

import pipeline
from pipeline import InputError, VerificationError, generate, read_circuit, reduce, render
from pipeline.core.plugins import has_ganak

SMALL = {"experiment": "blank", "cluster": "serial", "report": False, "output": "out", "generator": "tree"}


@contextmanager
def python(sweeplab, code):
    """Start a Python script, which is killed if it hangs."""
    (sweeplab.folder / "script.py").write_text(code)
    options = {"cwd": sweeplab.folder, "text": True, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with owned(subprocess.Popen([sys.executable, "-u", "script.py"], **options)) as script:
        watchdog = threading.Timer(120, script.kill)
        watchdog.start()
        try:
            yield script
        finally:
            watchdog.cancel()


def test_run_does_what_the_command_does_from_any_thread_and_inside_a_hydra_app(sweeplab):
    by_command = sweeplab.run("generator=tree", "seed=1,2", output="command").results.table
    found = []
    with sweeplab.here(), hydra.initialize_config_dir(str(sweeplab.folder), version_base="1.2"):
        thread = threading.Thread(target=lambda: found.append(pipeline.run(SMALL | {"seed": [1, 2]})))
        thread.start()
        thread.join()
        assert str(hydra.version.getbase()) == "1.2" and hydra.compose(overrides=["+mine=1"]) == {"mine": 1}
    columns = ["name", "trial_id", "run_seed", "board_sha256", "answer", "param_literals", "termination_instance"]
    assert len(by_command) == 2 and found[0].table[columns].equals(by_command[columns])


def test_run_raises_on_a_failed_check_and_warns_of_an_incomplete_run(sweeplab):
    with sweeplab.here():
        with pytest.raises(VerificationError, match="answers pass verification"):
            pipeline.run(
                SMALL | {"generator": "strip", "backend": "faulty", "backends.faulty.fault": "deny", "presolve": False}
            )
        assert pipeline.load_results("out").table["verified"].tolist() == [False]
        with pytest.warns(UserWarning, match="incomplete: no instance was built"):
            pipeline.run(SMALL | {"output": "other", "limits.max_cells": 1})


def test_a_script_needs_no_main_guard_to_start_workers(sweeplab):
    code = (
        "import pipeline\nprint('starting')\n"
        "results = pipeline.run(['experiment=blank', 'generator=tree', 'cluster.workers=1', 'report=false'])\n"
        "print(results.table['verified'].tolist(), __file__[-9:])"
    )
    with python(sweeplab, code) as script:
        output, _ = script.communicate(timeout=120)
    assert output.count("starting") == 1 and output.endswith("[True] script.py\n"), output


def test_generate_and_render_do_what_the_commands_do(sweeplab):
    sweeplab.in_process("generate", "played", "--seed", 3, "--option", "rows=5", "-o", "game.mine")
    board = generate("played", seed=3, rows=5)
    assert board == pipeline.read_board(sweeplab.folder / "game.mine")
    sweeplab.in_process("render", "game.mine", "--probabilities", "--window", "0,0,4,9", "-o", "game.svg")
    drawn = render(board, sweeplab.folder / "mine.svg", probabilities=True, window=(0, 0, 4, 9))
    assert drawn.content == (sweeplab.folder / "game.svg").read_bytes() == (sweeplab.folder / "mine.svg").read_bytes()

    sweeplab.in_process("reduce", "a & ~b", "-o", "and.mine")
    sweeplab.in_process("render", "and.mine", "--parts", "--solution", "-o", "and.png")
    assert (
        render(reduce(read_circuit("a & ~b")), parts=True, solution=True).content
        == (sweeplab.folder / "and.png").read_bytes()
    )
    for bad in ({"parts": True}, {"format": "gif"}, {"solution": True, "infer": True}, {"window": (1, 2)}):
        with pytest.raises(InputError):
            render(board, **bad)
    with pytest.raises(InputError, match="did you mean"):
        generate("played", row=5)


def test_boards_and_pictures_show_themselves_in_a_notebook(page):
    from IPython.core.formatters import DisplayFormatter

    def shown(value):
        return DisplayFormatter().format(value)[0]

    huge = reduce(generate("kcnf", variables=60))
    for value in (generate("played"), generate("hyperbolic"), huge, render(generate("played"))):
        image = Image.open(io.BytesIO(shown(value)["image/png"]))
        assert len(image.convert("RGB").getcolors(10**6)) > 3 and image.width * image.height < 5e6
    assert "<svg" in shown(render(generate("played"), format="svg"))["image/svg+xml"]
    page.set_content(shown(render(reduce(read_circuit("a & ~b")), format="html"))["text/html"])
    page.frame_locator("iframe").locator("input[type=checkbox]").nth(1).wait_for()


HARD_CALLS = """
import pipeline
import signal
from pipeline.core.plugins import has_ganak
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
board = pipeline.reduce(pipeline.generate("kcnf", variables=500, ratio=4.4), layout="compact").board
wide = pipeline.reduce(pipeline.generate("kcnf", variables=300, ratio=2.5), layout="compact").board
small = pipeline.reduce(pipeline.generate("kcnf", variables=60), layout="compact").board
blank = pipeline.generate("scattered", rows=7, cols=8, revealed=0.35, total=False)

def many_small():
    while True:
        pipeline.solve(small)

backends = "cadical kissat glucose minicard highs cpsat decomposition".split()
options = {"decomposition": {"max_work": 10**12}}
calls = [lambda name=name: pipeline.solve(board, backend=name, options=options.get(name)) for name in backends]
calls += [lambda: pipeline.infer(board), lambda: pipeline.solve(board, timeout=600)]
calls += [lambda: pipeline.count(wide)] if has_ganak() else []
for name in backends:
    pipeline.solve(blank, backend=name, presolve=False)
for call in [*calls, many_small, many_small]:
    try:
        print("calling")
        call()
    except KeyboardInterrupt:
        print("interrupted")
print(pipeline.solve(blank).answer)
"""


def test_ctrl_c_stops_every_solver_promptly_and_leaves_nothing_running(sweeplab):
    with python(sweeplab, HARD_CALLS) as script:
        interrupted = 0  # left alone, none of the calls would end in hours
        while (line := script.stdout.readline()) == "calling\n":
            time.sleep(0.6)
            children = psutil.Process(script.pid).children()
            script.send_signal(signal.SIGINT)
            assert script.stdout.readline() == "interrupted\n", interrupted
            assert not any(child.is_running() for child in children)
            interrupted += 1
    assert (line, interrupted) == ("consistent\n", 12 if has_ganak() else 11)


def test_python_sat_never_gets_to_catch_the_signal_itself(monkeypatch):
    """python-sat installs its own SIGINT handler, but only when it runs on the main thread."""
    on_main, start = [], Solver.__init__

    def record_thread(*arguments, **options):
        on_main.append(threading.current_thread() is threading.main_thread())
        start(*arguments, **options)

    monkeypatch.setattr(Solver, "__init__", record_thread)
    board = pipeline.reduce(generate("kcnf", variables=20, ratio=3), layout="compact").board
    for question in (pipeline.solve, partial(pipeline.solve, backend="cadical"), pipeline.infer):
        on_main.clear()
        assert question(board).answer == "consistent"
        assert on_main and not any(on_main)


@pytest.mark.parametrize("variables", [30, 80], ids=["in place", "in a fork"])
def test_ctrl_c_at_any_moment_of_a_loop_of_calls_is_neither_lost_nor_fatal(sweeplab, variables):
    code = f"""
import os, psutil, signal, threading, pipeline
signal.signal(signal.SIGINT, signal.default_int_handler)
board = pipeline.Board([[pipeline.Board.COVERED] * {variables}, [1] * {variables}])
pipeline.solve(board, backend="cadical", presolve=False)
for moment in range(0, 100, 2):
    try:
        threading.Timer(0.005 + moment / 7919, os.kill, [os.getpid(), signal.SIGINT]).start()
        while True:
            pipeline.solve(board, backend="cadical", presolve=False)
    except KeyboardInterrupt:
        pass
print(psutil.Process().children())
"""
    with python(sweeplab, code) as script:
        assert script.communicate()[0] == "[]\n"


def test_a_backends_own_error_comes_back_from_the_fork():
    with pytest.raises(TimeoutError, match="licence server"):
        pipeline.solve(
            generate("scattered", rows=30, cols=30), backend="faulty", options={"fault": "impatient"}, presolve=False
        )


def test_a_timeout_survives_a_highs_that_the_caller_has_run_with_threads(sweeplab):
    code = """
import highspy, pipeline
def own():
    solver = highspy.Highs()
    solver.silent()
    solver.setOptionValue("threads", 4)
    solver.maximize(solver.addIntegral(lb=0, ub=3))
    return solver.getObjectiveValue()
board = pipeline.generate("scattered", rows=6, cols=6)
print(own(), *(pipeline.solve(board, backend="highs", presolve=False, timeout=t).answer for t in (60, None)), own())
"""
    with python(sweeplab, code) as script:
        assert script.communicate(timeout=120)[0] == "3.0 consistent consistent 3.0\n"


@pytest.mark.parametrize("function", ["solve", "count", "infer", "reduce"])
def test_a_path_in_place_of_an_object_is_told_which_reader_to_use(function):
    with pytest.raises(pipeline.InputError, match=r"not str; use read_"):
        getattr(pipeline, function)("mux.mine")
