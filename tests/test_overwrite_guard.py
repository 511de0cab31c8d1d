"""No command overwrites a file that it has read, and none crashes on a closed standard stream."""

import gzip
import os
import subprocess
from pathlib import Path

import oracles
import pytest
from conftest import owned

from pipeline import read_board, read_circuit, write_board
from pipeline.cli import main

pytestmark = pytest.mark.filterwarnings("default::pipeline.FormatWarning")
FILES = {
    "p.mine": "3x3x2\n01H\n12H\nHHH\n",
    "p.txt": "0 1 ?\n1 2 ?\n? ? ?\n",
    "in.cnf": "p cnf 2 1\n1 -2 0\n",
    "c.bench": "INPUT(a)\nINPUT(b)\nOUTPUT(y)\ny  =  AND(a,b)\n",
    "remark.bench": "# do not share\nINPUT(a)\nOUTPUT(y)\ny = NOT(a)\n",
    "remark.txt": "# from the newspaper\n01?\n12?\n",
    "title.mine": "Tuesday\n2x1x1\nH1\n",
    "two.txt": "01?\n12?\n\n1??\n???\n",
    "two.mine": "2x1x1\nH1\n2x1x1\n1H\n",
    "layout.txt": "*...\n....\n",
    "ids": "4x2:0,1,u10\n",
    "dots.txt": "01.\n12.\n",
    "total.txt": "3 3 2\n01?\n12?\n???\n",
    "words.txt": "Mines: 1\n?1\n",
    "x.mine.circuit.json": "p cnf 1 1\n1 0\n",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    os.symlink("p.mine", "soft.mine")
    os.link("p.mine", "hard.mine")
    os.symlink(".", "here")
    assert main(["reduce", "a", "--format", "formula", "-o", "r.mine"]) == 0
    os.symlink("r.mine", "to_r.mine")
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("reduce in.cnf -o in.cnf", "also the input"),
        ("reduce c.bench -o ./c.bench --to mine", "also the input (c.bench)"),
        ("reduce x.mine.circuit.json -o x.mine", "its circuit file"),
        ("infer p.mine --certificate p.mine", "also the input"),
        ("infer p.mine --certificate soft.mine", "also the input"),
        ("infer soft.mine --certificate p.mine", "also the input"),
        ("infer p.mine --certificate hard.mine", "also the input"),
        ("infer p.mine --certificate here/p.mine", "also the input"),
        ("infer p.mine --certificate nowhere/../p.mine", "also the input"),
        ("infer r.mine --certificate r.mine.circuit.json", "circuit file of r.mine"),
        ("convert to_r.mine r.mine.circuit.json", "circuit file of to_r.mine"),
        ("render p.txt -o p.txt", "also the input"),
        ("render r.mine -o r.mine.circuit.json --to svg --parts", "circuit file of r.mine"),
        ("convert p.mine p.mine --to dimacs", "not be the same board"),
        ("convert p.mine p.mine --to text", "could not be read back"),
        ("convert p.mine p.mine --ignore-total", "mine total"),
        ("convert p.mine p.mine --mines 3", "mine total"),
        ("convert total.txt total.txt", "total"),
        ("convert layout.txt layout.txt --to mine", "mine layout"),
        ("convert ids ids", "mine layout"),
        ("convert two.mine two.mine --game 1", "holds more"),
        ("convert two.txt two.txt --game 1", "holds more"),
        ("convert remark.txt remark.txt", "'# from the newspaper' would be lost"),
        ("convert title.mine title.mine", "'Tuesday' would be lost"),
        ("convert remark.bench remark.bench", "'# do not share' would be lost"),
    ],
)
def test_an_output_that_is_an_input_is_refused(folder, capsys, command, cause):
    before = contents(folder)
    assert main(command.split()) == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert "will not write" in message and cause in message
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("convert p.mine soft.mine", FILES["p.mine"]),
        ("convert p.txt p.txt", "01?\n12?\n???\n"),
        ("convert p.txt ./p.txt --to mine", "3x3\n01H\n12H\nHHH\n"),
        ("convert dots.txt dots.txt --format hakank --to csv", "Position: 2 rows x 3 columns\n0,1,?\n1,2,?\n"),
        ("convert words.txt words.txt --to csv", "Mines: 1\n?,1\n"),
    ],
)
def test_a_lossless_conversion_in_place_is_done(folder, command, text):
    assert main(command.split()) == 0
    assert Path(command.split()[1]).read_text() == text


def test_circuits_and_packed_boards_convert_in_place_too(folder):
    circuit, board = read_circuit("c.bench"), read_board("p.mine")
    Path("p.gz").write_bytes(gzip.compress(Path("p.mine").read_bytes()))
    assert main(["convert", "c.bench", "c.bench"]) == main(["convert", "p.gz", "p.gz", "--to", "swb"]) == 0
    assert (read_circuit("c.bench"), read_board("p.gz")) == (circuit, board)
    assert gzip.decompress(Path("p.gz").read_bytes()).startswith(b"\x89SWB")


def test_other_files_and_the_python_api_may_be_overwritten(folder):
    assert main(["reduce", "in.cnf", "-o", "r.mine"]) == main(["convert", "p.mine", "p.txt"]) == 0
    assert read_board("p.mine").mines == 2
    write_board(oracles.board("1?", 1), "p.mine")
    assert read_board("p.mine").mines == 1


def run_command(sweeplab, command, **streams):
    """Return the exit status, output and error output of a real process with these standard streams."""
    with owned(sweeplab.start(*command.split(), **streams)) as process:
        out, err = process.communicate(timeout=600)
    assert "Traceback" not in (err or "") and "Exception ignored" not in (err or "")
    return process.returncode, out, err


def test_a_redirection_does_not_hide_an_input(folder, sweeplab):
    before = contents(folder)
    with open("p.mine") as board:
        status, _, err = run_command(sweeplab, "infer - --certificate p.mine", stdin=board)
        assert status == 2 and "also the input (standard input)" in err
    with open("p.mine", "a") as board:
        status, _, err = run_command(sweeplab, "count p.mine", stdout=board)
        assert status == 2 and "standard output is redirected to an input" in err
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("closed", "command", "status", "out", "err"),
    [
        ([0], "count -", 2, "", "cannot read standard input: it is closed"),
        ([0], "count p.mine --timeout 60", 0, "4\n", ""),
        ([1], "solve p.mine", 2, "", "cannot write standard output: it is closed"),
        ([1], "convert p.mine - --to mine", 2, "", "cannot write standard output: it is closed"),
        ([1], "convert p.mine q.mine", 0, "", ""),
        ([2], "count total.txt", 0, "4\n", ""),
        ([2], "count nothing.mine", 2, "", ""),
        ([0, 1, 2], "render p.mine -o p.svg", 0, "", ""),
    ],
)
def test_a_closed_stream_gives_no_traceback(folder, sweeplab, closed, command, status, out, err):
    done = run_command(sweeplab, command, preexec_fn=lambda: [os.close(descriptor) for descriptor in closed])
    assert done[:2] == (status, out) and err in done[2]


def test_a_closed_pipe_does_not_change_the_answer(folder, sweeplab):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as gone:
        assert run_command(sweeplab, "count total.txt", stderr=gone)[:2] == (0, "4\n")
        assert run_command(sweeplab, "count p.mine", stdout=gone, stdin=subprocess.DEVNULL)[0] == 141
