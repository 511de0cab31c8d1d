"""The checks can fail: each planted fault must change the verdict and the exit status."""

import shlex

import pandas as pd
from made_up import report_without_figures
from shared_sandbox import shared_sandbox  # noqa: F401

from pipeline.analysis.render.tables import Table

TREES = ("generator=tree", "generators.tree.literals=[1,4,9]", "samples=2")


def test_a_widened_tile_fails_the_size_formulas_with_the_smallest_counterexample(sweeplab):
    # The board stays correct, but is three columns wider.
    sweeplab.plant("reduction/paper/tiles.py", '"P . p", sides', '"P . p P . p", sides')
    done = sweeplab.run(*TREES, status=1)
    assert "paper cols = 11 + 6n + 17h" in done.failed
    assert not done.failed & {"paper rows = 3 + 6l", "answers pass verification"}
    cols = pd.read_csv(sweeplab.folder / "out/report/tables/overhead.csv").set_index("quantity").loc["cols"]
    assert (cols["verdict"], cols["least residual"], cols["greatest residual"]) == ("FAILS", 3, 3)
    assert cols["smallest counterexample"].startswith("n=5 l=1 h=1")
    command = next(one["command"] for one in done.summary["failures"] if one["check"].startswith("paper cols"))
    assert "FAIL paper cols = 11 + 6n + 17h" in sweeplab(*shlex.split(command)[1:], status=1).out
    report_without_figures(sweeplab, "out", status=1)
    sweeplab.run(*TREES, status=1)


def test_a_wrong_clue_fails_the_board_and_its_answers(sweeplab):
    sweeplab.plant(
        "reduction/plan.py", "    return Board(cells", "    cells[4, plan.cols - 2] += 1\n    return Board(cells"
    )
    done = sweeplab.run(*TREES, status=1)
    assert {"boards fit their circuits", "answers match the source circuit or generator"} <= done.failed


def test_wrong_extracted_inputs_fail_verification(sweeplab):
    sweeplab.plant("reduction/paper/builder.py", "when=False", "when=True")
    done = sweeplab.run(*TREES, status=1)
    assert "do not satisfy the circuit" in done.out


def test_a_backend_that_denies_a_solution_is_caught_by_the_source_circuit_and_by_other_backends(sweeplab):
    lying = "backend=[cadical,faulty]", "backends.faulty.fault=deny"
    done = sweeplab.run("generator=kcnf", "generators.kcnf={variables:12,planted:true}", *lying, status=1)
    assert {"answers match the source circuit or generator", "backends agree on answers"} <= done.failed
    unknown = sweeplab.run(
        "generator=perturbed", "generators.perturbed.revealed=0.1", "samples=4", *lying, status=1, output="b"
    )
    assert unknown.failed == {"backends agree on answers", "answers pass verification"}
    command = next(one["command"] for one in unknown.summary["failures"] if one["check"].startswith("backends agree"))
    shown = sweeplab.in_process(*shlex.split(command)[1:], status=1).out
    assert "FAIL backends agree on answers: cadical: consistent; faulty: inconsistent" in shown


def test_a_backend_that_invents_a_solution_is_caught_by_the_checker(sweeplab):
    done = sweeplab.run("generator=strip", "backend=faulty", "backends.faulty.fault=invent", status=1)
    assert done.failed == {"answers pass verification"}
    assert done.results.trials["answer"].tolist() == ["unknown"]


def test_text_is_escaped_in_every_form_of_a_table():
    table = Table("t", "", "", pd.DataFrame({"name": ["=1+1", "a|<b>_x_ 50% \\input{y}\nz"], "value": [-1.25, 3]}))
    assert table.csv().splitlines()[1] == "'=1+1,-1.25"
    assert r"| a\|\<b\>\_x\_ 50% \\input{y} z | 3 |" in table.markdown()
    assert r"a\textbar{}\textless{}b\textgreater{}\_x\_ 50\% \textbackslash{}input\{y\} z & 3" in table.latex()
