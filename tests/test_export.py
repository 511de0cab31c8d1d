"""A benchmark set holds what its manifest says, as other programs read it."""

import bz2
import gzip
import hashlib
import json
import lzma
import re
import shutil
from random import Random

import pandas as pd
import pyarrow.parquet as pq
import pyscipopt
import pytest
from conftest import ROOT
from oracles import brute_solutions, random_board, truth_table
from pysat.formula import CNF
from pysat.solvers import Solver
from shared_sandbox import shared_sandbox  # noqa: F401
from test_cli import as_json

from pipeline import generate, read_board, read_circuit, reduce
from pipeline.workflows.boards import write_presolved


def cnf_count(path):
    variables = int(next(line for line in path.read_text().splitlines() if line.startswith("p ")).split()[2])
    with Solver(name="minisat22", bootstrap_with=CNF(from_file=str(path)).clauses) as solver:
        solver.append_formula([[v, -v] for v in range(1, variables + 1)])
        return sum(1 for _ in solver.enum_models()) if variables else int(solver.solve())


def scip_solves(path):
    model = pyscipopt.Model()
    model.hideOutput()
    model.readProblem(str(path))
    model.optimize()
    return {"optimal": True, "infeasible": False}[model.getStatus()]


def manifest(sweeplab, name="set"):
    return pd.read_csv(sweeplab.folder / name / "manifest.csv", dtype={"instance_id": str})


def rewrite(folder, table, **columns):
    for shard in folder.glob(f"{table}/2*"):
        rows = pq.read_table(shard)
        for name, change in columns.items():
            rows = rows.set_column(rows.column_names.index(name), name, [change(rows[name].to_pylist())])
        pq.write_table(rows, shard)


def test_a_presolved_problem_has_as_many_solutions_as_its_board(tmp_path):
    random = Random(63)
    cases = [(board, len(brute_solutions(board))) for board in (random_board(random, 10) for _ in range(60))]
    circuits = [generate("kcnf", seed=seed, variables=5, ratio=4) for seed in range(8)]
    cases += [(reduce(one, layout="compact").board, truth_table(one).count((True,))) for one in circuits]
    for number, (board, solutions) in enumerate(cases):
        write_presolved(board, tmp_path / "b.cnf", "dimacs")
        assert cnf_count(tmp_path / "b.cnf") == solutions
        other = ("opb", "lp", "mps")[number % 3]
        write_presolved(board, tmp_path / f"b.{other}", other)
        assert scip_solves(tmp_path / f"b.{other}") == bool(solutions)


def test_convert_writes_the_presolved_problem(sweeplab):
    sweeplab.in_process("reduce", "(a | b) & (b | ~c)", "-o", "b.mine")
    sweeplab.in_process("convert", "b.mine", "b.cnf", "--presolve")
    assert "p cnf 3 2" in (sweeplab.folder / "b.cnf").read_text()
    assert "dimacs, opb, lp, mps" in sweeplab.in_process("convert", "b.mine", "b.txt", "--presolve", status=2).err
    assert "is for boards" in sweeplab.in_process("convert", "a | b", "c.cnf", "--presolve", status=2).err


def test_every_file_of_a_set_has_the_answer_and_count_of_its_line(sweeplab):
    (sweeplab.folder / "=c,1 é.bench").write_text(
        "INPUT(a)\nINPUT(b)\nOUTPUT(s)\nOUTPUT(c)\ns = XOR(a, b)\nc = AND(a, b)\n"
    )
    generators = "generator=files,perturbed,hyperbolic", "generators.files.glob=*.bench", "samples=2"
    small = "generators.perturbed={rows:3,cols:4}", "generators.hyperbolic.tiles=12"
    stored = sweeplab.run(
        *generators, *small, "outputs=asserted,free,planted", "layout=paper,compact", "task=solve,count"
    )
    (sweeplab.folder / "=c,1 é.bench").unlink()
    assert "12 instances exported" in sweeplab.in_process("export", "out", "-o", "set").out
    lines, folder = manifest(sweeplab), sweeplab.folder / "set"
    digests = stored.results.instances.set_index("instance_id")["board_sha256"]
    assert set(lines["expected"]) == {"consistent", "inconsistent"} and "'=c,1 é" in set(lines["name"])
    for line in lines.itertuples():
        board = read_board(folder / line.board)
        assert (
            hashlib.sha256(b"%dx%d" % board.cells.shape + board.cells.tobytes()).hexdigest()
            == digests[line.instance_id]
        )
        assert cnf_count(folder / line.raw) == cnf_count(folder / line.presolved) == line.count
        assert (line.expected == "consistent") == (line.count > 0) and line.evidence != "unconfirmed"
        if line.generator == "files":
            again = reduce(read_circuit(folder / line.circuit), required=json.loads(line.required))
            assert (
                cnf_count(folder / line.source)
                == len(
                    [
                        row
                        for row in truth_table(again.circuit)
                        if not again.required or row == tuple(again.required.values())
                    ]
                )
                == line.count
            )
    assert as_json(sweeplab, "solve", folder / lines.query("outputs == 'planted'")["board"].iloc[0])[
        "inputs"
    ].keys() == {
        "a",
        "b",
    }

    grid = lines.query("generator == 'perturbed'").iloc[0]
    sweeplab.in_process("export", "out", grid["instance_id"][:8], "hyperbolic tiles=12 #1", "-o", "two", "--to", "opb")
    for line in manifest(sweeplab, "two").itertuples():
        assert scip_solves(sweeplab.folder / "two" / line.raw) == (line.expected == "consistent")
    assert len(list(sweeplab.folder.glob("two/*/*"))) == 6
    assert "did you mean" in sweeplab.in_process("export", "out", "hyperbolic", "-o", "none", status=2).err
    (sweeplab.folder / "README.txt").write_text("mine")
    assert "choose another" in sweeplab.in_process("export", "out", "-o", ".", status=2).err


@pytest.mark.parametrize(("column", "other"), [("board_sha256", "0" * 64), ("hidden_mines", 1), ("verified", False)])
def test_an_instance_that_is_not_the_one_measured_is_left_out(sweeplab, column, other):
    sweeplab.run("generator=tree", "samples=2", "backend=[]")
    rewrite(sweeplab.folder / "out", "instances", **{column: lambda values: [other, *values[1:]]})
    assert "is left out" in sweeplab.in_process("export", "out", "-o", "set", status=1).err
    assert (
        manifest(sweeplab)["evidence"].tolist() == ["unconfirmed"] and len(list(sweeplab.folder.glob("set/raw/*"))) == 1
    )


def test_equally_many_solutions_are_claimed_only_where_the_layout_guarantees_it(sweeplab):
    (sweeplab.folder / "or.bench").write_text("INPUT(a)\nINPUT(b)\nINPUT(c)\nOUTPUT(y)\nx = AND(a, b)\ny = OR(x, c)\n")
    sweeplab.run("generator=files", "generators.files.glob=or.bench", "layout=compact,kaye", "task=count")
    sweeplab.in_process("export", "out", "-o", "set")
    lines = manifest(sweeplab).set_index("layout")
    assert [cnf_count(sweeplab.folder / "set" / source) for source in lines["source"]] == [5, 5]
    assert lines.loc["compact", ["parsimonious", "count"]].tolist() == [1, 5]
    assert lines.loc["kaye", "parsimonious"] == 0 and lines.loc["kaye", "count"] > 5


def test_no_answer_is_given_that_is_unknown_refuted_or_disputed(sweeplab):
    liar = "backend=faulty", "backends.faulty.fault=deny", "presolve=false"
    sweeplab.run("generator=perturbed", "generators.perturbed={rows:3,cols:3,revealed:0.15}", "seed=1", *liar, status=1)
    sweeplab.run("generator=kcnf", "limits.max_cells=10", status=1)
    assert "1 never built" in sweeplab.in_process("export", "out", "-o", "set").out
    assert manifest(sweeplab)["expected"].tolist() == ["unknown"]
    sweeplab.run("generator=played", output="other")
    rewrite(sweeplab.folder / "other", "trials", answer=lambda _: ["inconsistent"])
    sweeplab.in_process("export", "other", "-o", "set", status=1)
    assert manifest(sweeplab)[["expected", "evidence"]].to_numpy().tolist() == [["unknown", "disputed"]]


def test_results_from_before_there_were_digests_are_checked_by_their_sizes(sweeplab):
    shutil.copytree(ROOT / "tests/data/format1", sweeplab.folder / "old")
    sweeplab.in_process("export", "old", "-o", "set")
    lines = manifest(sweeplab)
    assert len(lines) == len(pd.read_parquet(sweeplab.folder / "old/instances"))
    assert set(lines["checked_by"]) == {"sizes"} and "tree literals=12" in set(lines["name"])
    assert set(lines.query("expected == 'inconsistent'")["evidence"]) == {"unconfirmed"}


def test_a_placement_from_before_evidence_was_recorded_still_confirms_its_answer(sweeplab):
    sweeplab.run("generator=played")
    for shard in sweeplab.folder.glob("out/trials/*.parquet"):
        pq.write_table(pq.read_table(shard).drop_columns(["verified_by", "verified_with"]), shard)
    sweeplab.in_process("export", "out", "-o", "set")
    assert manifest(sweeplab)[["expected", "evidence"]].to_numpy().tolist() == [["consistent", "placement"]]


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("xz", lzma), ("bz2", bz2)])
def test_chosen_parts_are_compressed_copies_of_those_in_the_full_set(sweeplab, suffix, library):
    sweeplab.run("generator=tree,played", "generators.played={rows:6,cols:6}", "layout=compact")
    sweeplab.in_process("export", "out", "-o", "full")
    sweeplab.in_process("export", "out", "-o", "small", "--parts", "board, source,presolved", "--compress", suffix)
    full, small = (pd.read_csv(sweeplab.folder / name / "manifest.csv") for name in ("full", "small"))
    assert small[["circuit", "raw"]].isna().all(axis=None) and not (sweeplab.folder / "small/raw").exists()
    for part in ("board", "source", "presolved"):
        for plain, packed in zip(full[part].dropna(), small[part].dropna(), strict=True):
            content = library.decompress((sweeplab.folder / "small" / packed).read_bytes())
            assert content == (sweeplab.folder / "full" / plain).read_bytes()
    assert "the source circuit agrees" in sweeplab.in_process("solve", f"small/{small['board'].iloc[-1]}").out
    assert "did you mean 'board'" in sweeplab.in_process("export", "out", "-o", "x", "--parts", "boards", status=2).err


@pytest.mark.parametrize("options", [[], ["--to", "opb", "--compress", "gz"]], ids=["cnf", "opb.gz"])
def test_the_size_of_a_large_set_is_stated_before_it_is_written(sweeplab, monkeypatch, options):
    sweeplab.run("generators.kcnf.variables=6", "layout=paper,kaye", "backend=[]")
    export = "export", "out", "-o", "set", *options
    expected = sum(json.loads(sweeplab.in_process(*export, "--dry-run", "--json").out)["expected_bytes"].values())
    assert not (sweeplab.folder / "set").exists() and sweeplab.in_process(*export).err == ""
    assert 0.5 < expected / sum(path.stat().st_size for path in sweeplab.folder.glob("set/*/*")) < 2
    monkeypatch.setattr("pipeline.cli.runs._LARGE_SET_BYTES", expected - 1)
    (sweeplab.folder / "file").touch()
    refused = sweeplab.in_process("export", "out", "-o", "file/set", *options, status=2).err
    assert re.search(r"will take about [\d.]+ [kM]B \(board .*--parts.*\n.*cannot write", refused)


def test_the_files_of_an_earlier_set_are_kept_and_counted(sweeplab):
    sweeplab.run("generator=tree", "layout=compact")
    export = "export", "out", "-o", "set", "--compress", "gz"
    assert [sweeplab.in_process(*export).err for _ in range(2)] == ["", ""]
    assert "also holds 3 files that the manifest does not" in sweeplab.in_process(*export, "--parts", "board,raw").err
    assert len(list(sweeplab.folder.glob("set/source/*"))) == 1
