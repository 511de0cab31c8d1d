"""The commands on single circuits and boards: their answers, messages and exit statuses."""

import json
import re

import pytest

from pipeline import read_board, read_circuit
from pipeline.cli import COMMANDS, main

HALF_ADDER = "INPUT(a)\nINPUT(b)\nOUTPUT(sum)\nOUTPUT(carry)\nsum = XOR(a, b)\ncarry = AND(a, b)\n"


def as_json(sweeplab, *arguments, **options):
    return json.loads(sweeplab.in_process(*arguments, "--json", **options).out)


@pytest.fixture
def adder(sweeplab):
    (sweeplab.folder / "adder.bench").write_text(HALF_ADDER)
    return "adder.bench"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"examples:\n  sweeplab {command} " in capsys.readouterr().out


def test_reduce_then_solve_leads_back_to_the_inputs(sweeplab, adder):
    sizes = as_json(sweeplab, "reduce", adder, "-o", "b.mine", "--assert", "sum=0", "--assert", "carry")
    board = read_board(sweeplab.folder / "b.mine")
    assert (sizes["rows"], sizes["cols"], sizes["num_flags"]) == (3 + 6 * sizes["l"], board.cols, board.num_flags)
    solved = as_json(sweeplab, "solve", "b.mine")
    assert (solved["answer"], solved["inputs"]) == ("consistent", {"a": True, "b": True})
    assert len(solved["mines"]) == sizes["hidden_mines"]
    assert "inputs: a=1 b=1" in sweeplab.in_process("solve", "b.mine", "--backend", "highs").out
    assert as_json(sweeplab, "solve", "b.mine", "--mines", board.mines + 1)["answer"] == "inconsistent"


def test_a_multipliers_board_gives_the_factors(sweeplab):
    sweeplab.in_process("generate", "factoring", "--option", "number=1022117", "-o", "f.bench")
    sweeplab.in_process("reduce", "f.bench", "-o", "f.swb", "--layout", "compact")
    assert sweeplab.in_process("solve", "f.swb").out.splitlines()[1] in (
        "inputs: a=1009 b=1013",
        "inputs: a=1013 b=1009",
    )


def test_an_inconsistent_answer_is_checked_against_the_circuit(sweeplab, adder):
    sweeplab.in_process("reduce", adder, "-o", "b.mine")
    assert sweeplab.in_process("solve", "b.mine").out == "inconsistent (the source circuit agrees)\n"
    sweeplab.in_process("reduce", adder, "-o", "b.mine", "--free")
    assert as_json(sweeplab, "solve", "b.mine")["answer"] == "consistent"


def test_a_lying_backend_exits_1(sweeplab):
    sweeplab.in_process("reduce", "a | b | c", "-o", "b.mine")
    lying = "--backend", "faulty", "--option", "fault=deny", "--no-presolve"
    assert "circuit is satisfiable" in sweeplab.in_process("solve", "b.mine", *lying, status=1).err


def test_the_circuit_file_of_another_board_is_not_used(sweeplab, adder):
    sweeplab.in_process("reduce", adder, "-o", "b.mine", "--free")
    (sweeplab.folder / "b.mine").write_text("2x1x1\nH1\n")
    done = sweeplab.in_process("solve", "b.mine")
    assert "another board" in done.err and "inputs" not in done.out


def test_totals_can_be_honoured_replaced_or_ignored(sweeplab):
    text = "3x3x5\nHHH\nH1H\nHHH\n"
    assert sweeplab.json("solve", "-", stdin=text)["answer"] == "inconsistent"
    (sweeplab.folder / "b.mine").write_text(text)
    assert as_json(sweeplab, "solve", "b.mine", "--mines", 1)["answer"] == "consistent"
    assert as_json(sweeplab, "solve", "b.mine", "--ignore-total")["answer"] == "consistent"


def test_limits_exit_3_and_bad_input_exits_2(sweeplab, adder):
    assert "--max-cells" in sweeplab.in_process("reduce", adder, "-o", "b.mine", "--max-cells", "1e2", status=3).err
    assert not (sweeplab.folder / "b.mine").exists()
    hanging = "--backend", "faulty", "--option", "fault=hang", "--timeout", "0.3"
    (sweeplab.folder / "open.mine").write_text("3x3x2\nHHH\nH2H\nHHH\n")
    assert "timeout" in sweeplab.in_process("solve", "open.mine", *hanging, status=3).err
    assert "cannot read nothing.mine" in sweeplab.in_process("solve", "nothing.mine", status=2).err
    assert "cannot write no/b.mine" in sweeplab.in_process("reduce", adder, "-o", "no/b.mine", status=2).err
    assert (
        "did you mean 'carry'" in sweeplab.in_process("reduce", adder, "-o", "b.mine", "--assert", "cary", status=2).err
    )
    assert "did you mean 'solve'" in sweeplab.in_process("sovle", status=2).err
    assert "is a circuit, not a board" in sweeplab.in_process("solve", adder, status=2).err
    assert "write '(x)'" in sweeplab.in_process("reduce", "x", "-o", "b.mine", status=2).err
    assert "holds no results" in sweeplab.in_process("report", ".", status=2).err


@pytest.mark.parametrize("name", ["satlib/uf20-01.cnf", "iscas85/c17.bench"])
def test_outside_circuits_are_solved_through_their_boards(sweeplab, corpus, name):
    sweeplab.in_process("reduce", corpus / "circuits" / name, "-o", "b.mine")
    for backend in ("cadical", "minicard"):
        inputs = as_json(sweeplab, "solve", "b.mine", "--backend", backend)["inputs"]
        assert all(read_circuit(corpus / "circuits" / name).evaluate(inputs).values())


@pytest.mark.parametrize(
    ("command", "needed", "unneeded"),
    [
        ("--help", "pipeline.cli", "numpy psutil"),
        ("solve two.mine", "pipeline.solving.solve", "pipeline.formats.circuits.netlist PIL pyarrow"),
        (
            "run experiment=blank generator=tree cluster=serial report=false",
            "pipeline.experiment.dispatch",
            "dask distributed pipeline.experiment.clusters.dask_pool",
        ),
    ],
)
def test_a_command_imports_only_what_it_needs(sweeplab, command, needed, unneeded):
    """Start-up is most of what a small command costs."""
    (sweeplab.folder / "two.mine").write_text("2x1x1\nH1\n")
    sweeplab.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {line.rpartition("|")[2].strip() for line in sweeplab(*command.split()).err.splitlines()}
    assert needed in imported and not imported & set(unneeded.split())


def test_a_backend_that_presolve_made_unnecessary_is_noted(sweeplab):
    sweeplab.in_process("reduce", "a & ~b", "-o", "b.mine")
    assert "glucose was not called" in sweeplab.in_process("solve", "b.mine", "--backend", "glucose").err
    assert not sweeplab.in_process("solve", "b.mine", "--backend", "glucose", "--no-presolve").err


def test_a_label_says_whether_a_mine_means_true_or_false(sweeplab):
    sweeplab.in_process("reduce", "a & ~b", "-o", "b.mine")
    mines = sweeplab.json("solve", "b.mine")["mines"]
    labels = re.findall(r"(~?[ab]) (\[\d+, \d+\])", sweeplab("render", "b.mine", "--parts").out)
    assert [str(cell in map(str, mines)) for _, cell in labels] == [str(name in ("a", "~b")) for name, _ in labels]
    assert len(labels) == 2
