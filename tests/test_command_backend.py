"""`backend=command`: real solvers, scripts that misbehave, and stored results that must run nothing."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import oracles
import pytest
from conftest import is_alive, owned, wait_for

from pipeline import InputError, LimitError, Meter, VerificationError, load_results, solve
from pipeline.analysis.data import load_data
from pipeline.experiment.clusters.dask_pool import DaskPool
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.config.syntax import override_of_words
from pipeline.experiment.plan import Plan
from pipeline.model.cnf import dimacs_text, encode
from pipeline.model.constraints import from_rows, is_satisfied, shuffle_constraints
from pipeline.process.limits import Stopped
from pipeline.solving.backends import configure_backend
from pipeline.solving.problem import decide

ONE_TRUE_ONE_FALSE = from_rows(2, [([0], [1], 1, 1), ([1], [1], 0, 0)])
SMALL = "generator=played", "generators.played={rows:9,cols:9,total:false}", "presolve=false"
AWKWARD = ["\\${a}'", "${b}\\", '"']
REAL_SOLVER = 'exec cadical -q "$1"'


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"{' and '.join(missing)} is not on the PATH")


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def answer_of(body, *arguments):
    """Run a shell script as the solver of `ONE_TRUE_ONE_FALSE`."""
    argv = ["sh", "-c", body, "solver", *(arguments or ["{cnf}"])]
    return configure_backend("command", {"argv": argv})(ONE_TRUE_ONE_FALSE, Meter())


def plan_of(*overrides, folder=None):
    return Plan(settings_of(compose(["experiment=blank", "backend=command", *overrides], folder)))


def is_removed(path):
    """Return whether a solver's file is gone, together with every folder that was made for it."""
    ours = [folder for folder in Path(path).parents if folder.name.startswith("sweeplab-")]
    return bool(ours) and not ours[-1].exists()


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"argv": ["cadical", "{cnf}"]}, marks=needs("cadical")),
        pytest.param({"argv": "cadical -w {model} {cnf}", "encoding": "totalizer"}, marks=needs("cadical")),
        pytest.param({"argv": ["minisat", "{cnf}", "{model}"], "encoding": "seqcounter"}, marks=needs("minisat")),
        pytest.param({"argv": ["cryptominisat5", "{cnf}"]}, marks=needs("cryptominisat5")),
        pytest.param({"argv": ["clasp", "--file={opb}"]}, marks=needs("clasp")),
    ],
    ids=str,
)
def test_a_real_solver_agrees_with_enumeration(options, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    random, every, answers = Random(7), [np.array(bits) for bits in product((False, True), repeat=6)], set()
    for _ in range(12):
        rows = []
        for _ in range(random.randint(1, 4)):
            variables, low = random.sample(range(6), random.randint(3, 6)), random.randint(0, 2)
            weights = [random.choice([1, 1, 1, -1, 2, -3]) for _ in variables]
            rows.append((variables, weights, low, low + random.choice([0, 0, 1])))
        system, meter = from_rows(6, rows), Meter()
        values = decide(system, configure_backend("command", options), meter)
        assert (values is not None) == any(is_satisfied(system, bits) for bits in every)
        if "solve_wall_s" in meter.figures:
            answers.add(values is None)
    assert answers == {True, False} and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        (r"printf 's SATISFIABLE\r\nv 1\r\nc between\r\nv -2\r\nv 0'; exit 10", ()),
        (r"printf 'v x1 -x2\ns OPTIMUM FOUND\n'; exit 30", ["{opb}"]),
        (r"printf 's SATISFIABLE\nv x1 ~x2\n'", ["{opb}"]),
        (r"printf 's SATISFIABLE\nv 1 0\n'; exit 10", ()),
        (r"printf 'c \377\376\nsolving\nversion 2\ns SATISFIABLE\nv 1 -2 0\n'; echo s UNSATISFIABLE >&2; exit 10", ()),
        (r"printf 'c '; head -c 5000000 /dev/zero; printf '\ns SATISFIABLE\nv 1 -2 0\n'; yes c | head -n 99999", ()),
        (r"echo s SATISFIABLE; echo 1 -2 0 > $2; exit 10", ["{cnf}", "{model}"]),
    ],
)
def test_every_way_of_giving_a_model_is_read(body, arguments):
    assert answer_of(body, *arguments).tolist() == [True, False]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("echo s UNSATISFIABLE; exit 10", "said UNSATISFIABLE, but ended with exit status 10"),
        ("echo s SATISFIABLE; echo v 1 -2 0; exit 20", "said SATISFIABLE, but ended with exit status 20"),
        ("echo s UNKNOWN; exit 20", "said UNKNOWN, but"),
        ("echo s SATISFIABLE; echo s UNSATISFIABLE; exit 20", "both SATISFIABLE and UNSATISFIABLE"),
        ("echo s UNSATISFIABLE; echo v 1 -2 0; exit 20", "also gave a model"),
        ("echo s UNSATISFIABLE; kill -SEGV $$", "signal 11"),
        ("echo s UNSAT; exit 20", "unknown status line 's UNSAT'"),
        ("exit 20", "exit status 20, and without an `s` line"),
        ("echo no licence >&2; exit 1", "exit status 1.*\n.*\nno licence"),
        ("echo s SATISFIABLE; exit 10", "gave no model"),
        ("echo s SATISFIABLE; echo v 1 -2 3 0; exit 10", "the variables are 1 to 2"),
        ("echo s SATISFIABLE; echo v 1 -1 0; exit 10", "variable 1 is both"),
        ("echo s SATISFIABLE; echo v 1 two 0; exit 10", "'two', which is not a literal"),
        ("echo s SATISFIABLE; yes v 1 | head -n 99999; exit 10", "far too long"),
    ],
)
def test_anything_doubtful_is_a_crash_and_never_an_answer(body, message):
    with pytest.raises(Stopped) as raised:
        answer_of(body)
    assert raised.value.stop.termination == "crash" and re.search(message, raised.value.stop.message)


@pytest.mark.parametrize(
    "body", ["echo s UNKNOWN", "echo s UNSUPPORTED", "echo s TIMELIMIT", "echo c exit 0", "echo INDET > $2"]
)
def test_giving_up_is_a_refusal(body):
    with pytest.raises(LimitError, match="gave up"):
        answer_of(body, "{cnf}", "{model}")


def pigeonhole(holes):
    places = np.arange((holes + 1) * holes).reshape(holes + 1, holes)
    pigeons = [(row, [1] * holes, 1, holes) for row in places.tolist()]
    return from_rows(places.size, pigeons + [(column, [1] * (holes + 1), 0, 1) for column in places.T.tolist()])


@pytest.mark.parametrize(
    "argv",
    [
        pytest.param(line, marks=needs(line.split()[0]))
        for line in (
            "cryptominisat5 --maxconfl 10 {cnf}",
            "cadical -q -c 10 {cnf}",
            "minisat -cpu-lim=1 {cnf} {model}",
            "clasp --solve-limit=10 {opb}",
            "clasp --time-limit=1 {cnf}",
        )
    ],
)
def test_a_real_solver_that_gives_up_is_a_refusal(argv):
    with pytest.raises(LimitError, match="gave up"):
        configure_backend("command", {"argv": argv})(pigeonhole(14), Meter())


def test_the_opb_header_is_that_of_the_2024_competition(tmp_path):
    rows = [([0, 1, 2], [1, 1, 1], 1, 1), ([0, 1, 2], [5, -6, 2], -3, 4), ([1, 2], [1, 1], 0, 0)]
    argv = ["sh", "-c", f"cp $0 {tmp_path}/seen; echo s UNSATISFIABLE", "{opb}"]
    configure_backend("command", {"argv": argv})(from_rows(3, rows), Meter())
    # The largest row is -5 x1 +6 x2 -2 x3 >= -4, and 5 + 6 + 2 + 4 = 17 takes five bits.
    assert (tmp_path / "seen").read_text().startswith("* #variable= 3 #constraint= 4 #equal= 2 intsize= 5\n")


@needs("clasp")
def test_clasp_behind_a_script_gets_a_header_that_it_can_read(tmp_path):
    options = {"argv": [script(tmp_path / "run", 'exec clasp "$1"'), "{opb}"], "depends_on": [shutil.which("clasp")]}
    assert configure_backend("command", options)(ONE_TRUE_ONE_FALSE, Meter()).tolist() == [True, False]


def test_a_partial_model_must_hold_as_it_is():
    with pytest.raises(VerificationError, match="breaks a constraint, and lacks 1 of the 2 variables"):
        answer_of("echo s SATISFIABLE; echo v -2; exit 10")


@needs("clasp")
@pytest.mark.parametrize("timeout", [None, 600])
def test_python_gets_an_answer_or_our_own_error_with_the_output(timeout):
    board, asked = oracles.board("??? ?2? ???"), {"backend": "command", "presolve": False, "timeout": timeout}
    assert len(solve(board, options={"argv": ["clasp", "{opb}"]}, **asked).mines) == 2
    with pytest.raises(VerificationError, match=r"(?s)the solver failed: clasp ended with exit status.*no-such-option"):
        solve(board, options={"argv": ["clasp", "--no-such-option", "{opb}"]}, **asked)


@needs("minisat")
def test_solve_runs_a_command_and_explains_minisat(sweeplab):
    (sweeplab.folder / "board.txt").write_text("???\n?2?\n???\n")
    asked = "solve", "board.txt", "--backend", "command", "--no-presolve", "--option"
    assert "the placement is verified" in sweeplab.in_process(*asked, "argv=[minisat,{cnf},{model}]").out
    failed = sweeplab.in_process(*asked, "argv=minisat {cnf}", status=1).err
    assert '[minisat, "{cnf}", "{model}"]' in failed and failed.rstrip().endswith("SATISFIABLE")


@pytest.mark.parametrize(
    ("override", "words"),
    [
        (
            "backends.command.argv=[sh,--in={cnf},007,true,range(3),a b]",
            ["--in={cnf}", "007", "true", "range(3)", "a b"],
        ),
        ("backends.command.argv=[sh, '--list=a,b', \"{cnf}\", ${seed}]", ["--list=a,b", "{cnf}", "0"]),
        ("backends.command.argv=sh 'a,b c' {cnf}", ["a,b c", "{cnf}"]),
        ("backends.command={argv:[sh,--x=1,{cnf}],encoding:direct}", ["--x=1", "{cnf}"]),
        (
            override_of_words("backends.command.argv", ["sh", "{cnf}", *AWKWARD]),
            ["{cnf}", *AWKWARD],
        ),
    ],
)
def test_a_list_of_words_is_one_command(override, words):
    (choice,) = plan_of(override).settings.backends
    assert choice.options["argv"] == ["sh", *words]


def test_a_file_keeps_words_as_written_and_a_list_of_lists_is_a_sweep(tmp_path):
    (tmp_path / "experiment").mkdir()
    (study := tmp_path / "experiment/mine.yaml").write_text("backends:\n  command:\n    argv: [sh, 010, no, {cnf}]")
    assert plan_of("experiment=mine", folder=tmp_path).settings.backends[0].options["argv"][1:] == [
        "010",
        "no",
        "{cnf}",
    ]
    study.write_text("backends:\n  command:\n    argv: [sh, --in={cnf}]")
    with pytest.raises(InputError, match=r"line 3: .*needs quotes"):
        plan_of("experiment=mine", folder=tmp_path)
    assert len(plan_of("backends.command.argv=[[sh,{cnf}],[sh,{opb}]]").variants) == 2


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("null", "backends.command.argv needs a value"),
        ("[]", "the first word must be the program"),
        ("[sh]", "needs either {cnf} or {opb}"),
        ("[sh,{cnf},{opb}]", "needs either {cnf} or {opb}"),
        ("[sh,{cnf},{out}]", "unknown placeholder {out}.*{model}"),
        ("[sh,{cnf}", "check its brackets"),
        ("sh < {cnf}", "not run by a shell"),
        ("[no-such-solver,{cnf}]", "no such program on the PATH"),
        ("[./plain,{cnf}]", "not executable"),
        ("[plain,{cnf}]", "write ./plain"),
    ],
)
def test_a_bad_command_stops_the_run_before_any_work(argv, message, sweeplab):
    (sweeplab.folder / "plain").touch()
    with sweeplab.here(), pytest.raises(InputError, match=message):
        plan_of(f"backends.command.argv={argv}")


def test_the_fingerprint_follows_every_file_and_the_ids_follow_none(sweeplab):
    files = [sweeplab.folder / name for name in ("run", "solver.py", "tuning.ini", "library.so")]
    overrides = (
        "backends.command.argv=./run solver.py --with=tuning.ini {cnf}",
        "backends.command.depends_on=[library.so]",
    )
    for file in files:
        script(file, "old")
    with sweeplab.here():
        planned = [plan_of(*overrides).ids(0)]
        for file in files:
            script(file, "new")
            planned.append(plan_of(*overrides).ids(0))
    assert len({one.trial_fingerprints[0] for one in planned}) == len(planned)
    assert len({(one.fingerprint, *one.trial_ids) for one in planned}) == 1


@needs("cadical", "minisat", "clasp")
def test_a_study_of_several_binaries_redoes_only_the_rows_of_one_that_is_swapped(sweeplab):
    mine = Path(script(sweeplab.folder / "mine", REAL_SOLVER))
    study = (
        *("generator=pigeonhole", "generators.pigeonhole={holes:2,spare_pigeon:[true,false]}", "layout=compact"),
        *("presolve=false", "backend=command,mini,pb", "backends.command.argv=[./mine,{cnf}]"),
        *("+backends.mini={use:command,argv:[minisat,{cnf},{model}]}", "+backends.pb={use:command,argv:[clasp,{opb}]}"),
    )
    done = sweeplab.run(*study, "cluster=local", "cluster.workers=1", "cluster.host=127.0.0.1")
    trials = done.results.trials
    assert trials["verified"].all() and set(trials["answer"]) == {"consistent", "inconsistent"}
    assert set(load_data([sweeplab.folder / "out"]).trials["setup"]) == {"command mine raw", "mini raw", "pb raw"}
    assert {check["name"]: check for check in done.summary["checks"]}["backends agree on answers"]["checked"] == 2
    assert hashlib.sha256(mine.read_bytes()).hexdigest() in done.results.runs[0]["backends"]["command"]
    script(mine, f"# faster\n{REAL_SOLVER}")
    said = sweeplab.in_process(*sweeplab.run_arguments(*study), "--dry-run").out
    assert "2 stale: stored with a different version of program ./mine" in said and "4 reused" in said


def test_a_failure_keeps_the_output_and_leaves_no_file(sweeplab):
    bodies = {
        "crash": "kill -ABRT $$",
        "wrong": "echo s SATISFIABLE; echo v 0; exit 10",
        "unsure": "echo s UNKNOWN",
        "liar": "echo s UNSATISFIABLE; exit 20",
    }
    for name, body in bodies.items():
        script(sweeplab.folder / name, f"echo c this is {name}; mktemp; {body}")
    commands = ",".join(f"[./{name},{{cnf}}]" for name in bodies)
    done = sweeplab.run(*SMALL, "backend=command", f"backends.command.argv=[{commands}]", status=1)
    rows = {json.loads(row.options)["argv"][0][2:]: row for row in done.results.trials.itertuples()}
    assert rows["crash"].termination == "crash" and rows["unsure"].termination == "refused"
    assert not rows["wrong"].verified and not rows["liar"].verified
    assert all(f"this is {name}" in rows[name].error for name in ("crash", "wrong", "unsure"))
    assert is_removed(rows["crash"].error.splitlines()[-1])


@needs("cadical")
def test_a_solver_that_is_killed_from_outside_runs_again_and_the_third_kill_is_a_crash(sweeplab):
    bodies = {
        "twice": f'[ "$(wc -l < twice.log)" -gt 2 ] || kill -TERM $$; {REAL_SOLVER}',
        "wrapped": f"[ \"$(wc -l < wrapped.log)\" -gt 1 ] || {{ sh -c 'kill -KILL $$'; exit; }}; {REAL_SOLVER}",
        "always": "sleep 0.4; kill -TERM $$",
        "faulty": "kill -SEGV $$",
    }
    for name, body in bodies.items():
        script(sweeplab.folder / name, f"echo >> {name}.log; {body}")
    commands = ",".join(f"[./{name},{{cnf}}]" for name in bodies)
    done = sweeplab.run(*SMALL, "backend=command", f"backends.command.argv=[{commands}]", status=1)
    endings = {json.loads(row.options)["argv"][0][2:]: row.termination for row in done.results.trials.itertuples()}
    assert endings == {"twice": "finished", "wrapped": "finished", "always": "crash", "faulty": "crash"}
    assert [len((sweeplab.folder / f"{name}.log").read_text()) for name in ("always", "faulty")] == [3, 1]
    assert done.results.trials.query("options.str.contains('always')")["peak_rss_bytes"].notna().all()


@pytest.mark.parametrize("body", ["kill -KILL $$", "sh -c 'kill -KILL $$'; exit"])
@pytest.mark.parametrize(("oom_kills", "termination"), [((4, 4), "crash"), ((4, 5), "memory")])
def test_a_solver_that_the_kernel_oom_kill_count_ends_as_memory(monkeypatch, body, oom_kills, termination):
    monkeypatch.setattr("pipeline.solving.backends.command.oom_kill_count", iter(oom_kills).__next__)
    with pytest.raises(Stopped) as raised:
        answer_of(body)
    assert raised.value.stop.termination == termination


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_process_of_a_trial_does_not_load_pydantic(sweeplab):
    script(sweeplab.folder / "spy", "cat /proc/$PPID/maps > libraries; echo s UNKNOWN")
    sweeplab.run(*SMALL, "backend=command", "backends.command.argv=./spy {cnf}", status=3)
    libraries = (sweeplab.folder / "libraries").read_text()
    assert "numpy" in libraries and "pydantic" not in libraries


def test_a_limit_keeps_the_output_and_leaves_no_file(sweeplab):
    said = "print(f'{sys.argv[1]}\\n' * 9999, flush=True)"  # more than a pipe holds, so some has been read by its end
    hog = f"import sys, time; {said}; held = b'x' * 300_000_000; time.sleep(600)"
    argv = override_of_words("backends.command.argv", [sys.executable, "-Ic", hog, "{cnf}"])
    done = sweeplab.run(*SMALL, "backend=command", argv, "limits.memory_mb=256", status=3)
    (row,) = done.results.trials.itertuples()
    assert row.termination == "memory" and is_removed(row.error.splitlines()[-2])


def test_a_killed_command_leaves_no_solver_and_no_file(sweeplab):
    (sweeplab.folder / "board.txt").write_text("???\n?2?\n???\n")
    script(sweeplab.folder / "slow", "echo $$ $1 > starting; mv starting started; exec sleep 600")
    asked = "--backend", "command", "--no-presolve", "--option", "argv=./slow {cnf}", "--timeout", "600"
    with owned(sweeplab.start("solve", "board.txt", *asked)):
        wait_for((sweeplab.folder / "started").exists)
        pid, given = (sweeplab.folder / "started").read_text().strip().split(maxsplit=1)
        assert Path(given).read_text().startswith("p cnf")
    wait_for(lambda: not is_alive(int(pid)) and is_removed(given))


@needs("cadical")
def test_a_binary_that_is_swapped_during_a_run_stores_no_row(sweeplab):
    script(sweeplab.folder / "next", REAL_SOLVER)
    script(sweeplab.folder / "mine", f"mv next mine; {REAL_SOLVER}")
    arguments = sweeplab.run_arguments(*SMALL, "samples=3", "backend=command", "backends.command.argv=./mine {cnf}")
    assert "program ./mine changed during the run" in sweeplab.in_process(*arguments, status=2).err
    assert load_results(sweeplab.folder / "out").trials.empty


def test_a_worker_with_another_binary_is_refused_and_one_whose_binary_changes_says_so(tmp_path):
    from distributed import Client, LocalCluster

    override = f"backends.command.argv=[{script(tmp_path / 'mine', 'old')},{{cnf}}]"
    outdated = plan_of(override).worker_config
    script(tmp_path / "mine", "new")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **loopback) as cluster,
        Client(cluster) as client,
    ):
        with pytest.warns(match="refused"), pytest.raises(InputError, match=r"refused: it has program .*mine sha256"):
            DaskPool(client, outdated)
        terms = plan_of(override).worker_config
        pool = DaskPool(client, terms)
        assert pool.slots() == 1
        os.remove(tmp_path / "mine")
        with pytest.raises(InputError, match="mine changed"):
            pool.submit([]).result()


@needs("cadical")
def test_stored_results_run_nothing_unless_the_command_is_given_again(sweeplab):
    trace, ran = sweeplab.folder / "trace", f"touch trace; {REAL_SOLVER}"
    script(sweeplab.folder / "mine", ran)
    done = sweeplab.run(*SMALL, "backend=command", "backends.command.argv=./mine {cnf}")
    (trial_id,) = done.results.trials["trial_id"]
    trace.unlink()
    for arguments in (["status", "out"], ["export", "out", "-o", "set"], ["compare", "out", "out"]):
        sweeplab.in_process(*arguments)
    assert "give it again: --command './mine {cnf}'" in sweeplab.in_process("replay", "out", trial_id, status=2).err
    other = sweeplab.in_process("replay", "out", trial_id, "--command", "cadical {cnf}")
    assert "reproduced" in other.out and "its digest differs" in other.err and not trace.exists()
    script(sweeplab.folder / "moved", ran)
    moved = sweeplab.in_process("replay", "out", trial_id, "--command", "./moved {cnf}")
    assert "differs" not in moved.err and trace.exists()


def test_shrinking_runs_only_the_configs_command_and_saves_none(sweeplab):
    trace, odd = sweeplab.folder / "trace", "$(touch trace) ${x} 'a\""
    script(sweeplab.folder / "theirs", "touch trace; echo s UNSATISFIABLE; exit 20")
    script(sweeplab.folder / "mine", "exit 1")
    study = "generator=scattered", "generators.scattered={rows:2,cols:3}", "presolve=false", "backend=command"
    sweeplab.run(*study, "backends.command.argv=./theirs {cnf}", status=1)
    trace.unlink()
    argv = override_of_words("backends.command.argv", ["./mine", odd, "{cnf}"])
    saved = sweeplab.run(*study, argv, "audit=true", status=1).summary["reproductions"][0]
    assert not any("./mine" in file.read_text() for file in Path(sweeplab.folder, saved["file"]).parent.rglob("repro*"))
    env = sweeplab.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.run(saved["command"], shell=True, cwd=sweeplab.folder, env=env).returncode == 1
    (rerun,) = sweeplab.folder.glob(f"{Path(shlex.split(saved['command'])[1]).parent}/results/*")
    assert json.loads(load_results(rerun).trials["options"][0])["argv"] == [str(sweeplab.folder / "mine"), odd, "{cnf}"]
    assert not list(sweeplab.folder.rglob("trace"))


@needs("cadical")
def test_a_seed_fills_its_placeholder_and_shuffles_the_problem_as_for_a_built_in_solver(tmp_path):
    solver = script(tmp_path / "solver", f'cp "$1" {tmp_path}/seed$2.cnf; {REAL_SOLVER}')
    system = from_rows(6, [([n, n + 1], [1, 1], 1, 1) for n in range(5)] + [([0], [1], 1, 1)])
    for seed in (0, 7):
        found = configure_backend("command", {"argv": [solver, "{cnf}", "{seed}"], "seed": seed})(system, Meter())
        assert found.tolist() == [True, False] * 3
        built_in = dimacs_text(encode(shuffle_constraints(system, seed)[0], "direct"))
        assert (tmp_path / f"seed{seed}.cnf").read_bytes() == b"".join(built_in)
    assert (tmp_path / "seed0.cnf").read_bytes() != (tmp_path / "seed7.cnf").read_bytes()


def test_a_seed_placeholder_needs_a_seed_and_no_seed_changes_no_id():
    with pytest.raises(InputError, match=r"has \{seed}, so its option `seed` needs a value"):
        plan_of("backends.command.argv=[sh,{cnf},{seed}]", "backends.command.seed=[null,1]")
    ((setup, _),) = plan_of("backends.command.argv=[sh,{cnf}]").variants
    assert setup.options == '{"argv":["sh","{cnf}"],"depends_on":null,"encoding":"direct","name":null}'
