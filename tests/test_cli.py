import pytest

from pipeline import read_board, read_circuit
from pipeline.cli import COMMANDS

HALF_ADDER = "INPUT(a)\nINPUT(b)\nOUTPUT(sum)\nOUTPUT(carry)\nsum = XOR(a, b)\ncarry = AND(a, b)\n"


@pytest.fixture
def adder(sweeplab):
    (sweeplab.folder / "adder.bench").write_text(HALF_ADDER)
    return "adder.bench"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(sweeplab, command):
    assert f"examples:\n  sweeplab {command} " in sweeplab(command, "--help").out


def test_reduce_then_solve_leads_back_to_the_inputs(sweeplab, adder):
    sizes = sweeplab.json("reduce", adder, "-o", "b.mine", "--assert", "sum=0", "--assert", "carry")
    board = read_board(sweeplab.folder / "b.mine")
    assert (sizes["rows"], sizes["cols"], sizes["num_flags"]) == (3 + 6 * sizes["l"], board.cols, board.num_flags)
    solved = sweeplab.json("solve", "b.mine")
    assert (solved["answer"], solved["inputs"]) == ("consistent", {"a": True, "b": True})
    assert len(solved["mines"]) == sizes["hidden_mines"]
    assert "inputs: a=1 b=1" in sweeplab("solve", "b.mine", "--backend", "highs").out
    assert sweeplab.json("solve", "b.mine", "--mines", board.mines + 1)["answer"] == "inconsistent"


def test_a_multipliers_board_gives_the_factors(sweeplab):
    sweeplab("generate", "factoring", "--option", "number=1022117", "-o", "f.bench")
    sweeplab("reduce", "f.bench", "-o", "f.swb", "--layout", "compact")
    assert sweeplab("solve", "f.swb").out.splitlines()[1] in ("inputs: a=1009 b=1013", "inputs: a=1013 b=1009")


def test_an_inconsistent_answer_is_checked_against_the_circuit(sweeplab, adder):
    sweeplab("reduce", adder, "-o", "b.mine")
    assert sweeplab("solve", "b.mine").out == "inconsistent (the source circuit agrees)\n"
    sweeplab("reduce", adder, "-o", "b.mine", "--free")
    assert sweeplab.json("solve", "b.mine")["answer"] == "consistent"


def test_a_lying_backend_exits_1(sweeplab):
    sweeplab("reduce", "a | b | c", "-o", "b.mine")
    lying = "--backend", "faulty", "--option", "fault=deny", "--no-presolve"
    assert "circuit is satisfiable" in sweeplab("solve", "b.mine", *lying, status=1).err


def test_the_way_back_of_another_board_is_not_used(sweeplab, adder):
    sweeplab("reduce", adder, "-o", "b.mine", "--free")
    (sweeplab.folder / "b.mine").write_text("2x1x1\nH1\n")
    done = sweeplab("solve", "b.mine")
    assert "another board" in done.err and "inputs" not in done.out


def test_totals_can_be_honoured_replaced_or_ignored(sweeplab):
    text = "3x3x5\nHHH\nH1H\nHHH\n"
    assert sweeplab.json("solve", "-", stdin=text)["answer"] == "inconsistent"
    assert sweeplab.json("solve", "-", "--mines", 1, stdin=text)["answer"] == "consistent"
    assert sweeplab.json("solve", "-", "--ignore-total", stdin=text)["answer"] == "consistent"


def test_limits_exit_3_and_bad_input_exits_2(sweeplab, adder):
    assert "--max-cells" in sweeplab("reduce", adder, "-o", "b.mine", "--max-cells", "1e2", status=3).err
    assert not (sweeplab.folder / "b.mine").exists()
    hanging = "--backend", "faulty", "--option", "fault=hang", "--timeout", "0.3"
    assert "timeout" in sweeplab("solve", "-", *hanging, stdin="3x3x2\nHHH\nH2H\nHHH\n", status=3).err
    assert "cannot read nothing.mine" in sweeplab("solve", "nothing.mine", status=2).err
    assert "cannot write no/b.mine" in sweeplab("reduce", adder, "-o", "no/b.mine", status=2).err
    assert "did you mean 'carry'" in sweeplab("reduce", adder, "-o", "b.mine", "--assert", "cary", status=2).err
    assert "did you mean 'solve'" in sweeplab("sovle", status=2).err
    assert "is a circuit, not a board" in sweeplab("solve", adder, status=2).err
    assert "write '(x)'" in sweeplab("reduce", "x", "-o", "b.mine", status=2).err
    assert "holds no results" in sweeplab("report", ".", status=2).err


@pytest.mark.parametrize("name", ["satlib/uf20-01.cnf", "iscas85/c17.bench"])
def test_outside_circuits_are_solved_through_their_boards(sweeplab, corpus, name):
    sweeplab("reduce", corpus / "circuits" / name, "-o", "b.mine")
    for backend in ("cadical", "minicard"):
        inputs = sweeplab.json("solve", "b.mine", "--backend", backend)["inputs"]
        assert all(read_circuit(corpus / "circuits" / name).evaluate(inputs).values())


def test_solving_a_board_loads_no_netlist_reader(sweeplab):
    """Start-up is most of what a small board costs."""
    (sweeplab.folder / "two.mine").write_text("2x1x1\nH1\n")
    sweeplab.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = sweeplab("solve", "two.mine").err
    assert "formats.boards.mine" in imported and "formats.circuits.netlist" not in imported
