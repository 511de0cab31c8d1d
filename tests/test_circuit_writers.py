"""Circuits written out: the function and the names survive, and other tools read the files."""

import json
from dataclasses import replace
from itertools import product
from random import Random

import oracles
import pytest
from hardware import cec, command, needs_abc, needs_yosys, parse, quiet_notes, run_yosys

from pipeline import Circuit, FormatWarning, InputError, read_board, read_circuit, reduce, write_circuit
from pipeline.formats import circuit_file
from pipeline.formats.circuits import dimacs

pytestmark = quiet_notes
NAMED = "INPUT(a)\nINPUT(b)\nOUTPUT(y)\nt = NAND(a, b)\nu = BUFF(t)\ny = XOR(u, a)\n"


def with_random_names(circuit, random):
    return replace(
        circuit, names={f"n{n}": random.randrange(len(circuit.inputs) + len(circuit.gates)) for n in range(3)}
    )


def named_table(circuit, names):
    return oracles.truth_table(Circuit(circuit.inputs, circuit.gates, {name: circuit.names[name] for name in names}))


@pytest.mark.parametrize("suffix", ["bench", "blif", "aag", "aig"])
def test_ports_functions_and_internal_names_come_back(tmp_path, suffix):
    random, path = Random(3), tmp_path / f"c.{suffix}"
    for _ in range(80):
        circuit = with_random_names(oracles.random_circuit(random, max_gates=40), random)
        write_circuit(circuit, path)
        back = read_circuit(path)
        assert (back.inputs, list(back.outputs)) == (circuit.inputs, list(circuit.outputs))
        assert oracles.truth_table(back) == oracles.truth_table(circuit)
        assert named_table(back, circuit.names) == named_table(circuit, circuit.names)


def test_dimacs_has_one_model_for_each_satisfying_input_and_names_its_variables():
    random = Random(4)
    for _ in range(150):
        circuit = with_random_names(oracles.random_circuit(random, max_inputs=3, max_gates=4), random)
        text = b"".join(dimacs.write(circuit)).decode()
        header, *clauses = (line.split() for line in text.splitlines() if not line.startswith("c"))
        models = [
            values
            for values in product((False, True), repeat=int(header[2]))
            if all(any(values[abs(int(n)) - 1] == (int(n) > 0) for n in clause[:-1]) for clause in clauses)
        ]
        assert [values[: len(circuit.inputs)] for values in models] == oracles.models(circuit)
        back = parse(text)
        for values in models:
            ours, theirs = (Circuit(c.inputs, c.gates, {n: c.names[n] for n in circuit.names}) for c in (circuit, back))
            assert oracles.outputs(theirs, values) == oracles.outputs(ours, values[: len(circuit.inputs)])


def test_a_cnf_comes_out_as_its_own_clauses():
    text = "p cnf 4 3\n1 -2 0\n-3 0\n2 3 -4 0\n"
    assert b"".join(dimacs.write(parse(text))).decode().endswith(text)


@pytest.mark.parametrize("suffix", ["bench", "blif", "aag"])
def test_awkward_names_are_changed_with_a_note(tmp_path, suffix):
    circuit = Circuit(["a b", "a_b", "c\n#\\", "g4"], [("xor", [0, 1, 2, 3])], {"a b": 4, "": 2}, names={"a_b": 4})
    with pytest.warns(FormatWarning, match="cannot hold"):
        write_circuit(circuit, tmp_path / f"c.{suffix}")
    assert oracles.truth_table(read_circuit(tmp_path / f"c.{suffix}")) == oracles.truth_table(circuit)


@needs_abc
@needs_yosys
def test_abc_and_yosys_read_what_we_write(tmp_path):
    random = Random(5)
    for _ in range(3):
        inputs = [f"i{n}" for n in range(5)]
        ops = random.choices(["and", "or", "xor"], k=9)
        wires = [(op, random.sample(range(5 + n), 3)) for n, op in enumerate(ops)]
        circuit = Circuit(inputs, [*wires, ("not", [13]), ("and", []), ("or", [])], {f"o{n}": n for n in range(10, 17)})
        rows = [
            "".join(f"{v:d}" for v in (*values, *row))
            for values, row in zip(oracles.assignments(circuit), oracles.truth_table(circuit), strict=True)
        ]
        (tmp_path / "table.pla").write_text(".i 5\n.o 7\n" + "".join(f"{row[:5]} {row[5:]}\n" for row in rows))
        for suffix in ("blif", "aig", "aag"):
            write_circuit(circuit, tmp_path / f"c.{suffix}")
        from_aiger = "read_aiger -module_name m c.aag; write_blif a.blif"
        run_yosys(tmp_path, f"{from_aiger}; design -reset; read_blif c.blif; write_blif b.blif")
        assert cec(tmp_path, "table.pla", "c.blif", "-n") and cec(tmp_path, "c.blif", "c.aig")
        assert cec(tmp_path, "c.aig", "a.blif") and cec(tmp_path, "c.aig", "b.blif")
    write_circuit(replace(circuit, outputs={**circuit.outputs, "o14": 13}), tmp_path / "wrong.aig")
    assert not cec(tmp_path, "c.aig", "wrong.aig")


def test_names_reach_the_circuit_file_and_do_not_change_the_board(tmp_path, capsys):
    (tmp_path / "c.bench").write_text(NAMED)
    circuit, path = parse(NAMED), tmp_path / "b.mine"
    assert circuit.names == {"t": 3, "u": 3}
    command(capsys, "reduce", tmp_path / "c.bench", "-o", path)
    board = read_board(path)
    assert board == reduce(Circuit(circuit.inputs, circuit.gates, circuit.outputs)).board
    assert circuit_file.read(board, path).circuit.names == circuit.names

    content = json.loads(circuit_file.path_beside(path).read_text())
    del content["names"]
    assert content["version"] == 1 and content["circuit"].keys() == {"inputs", "gates", "outputs"}
    circuit_file.path_beside(path).write_text(json.dumps(content))
    assert circuit_file.read(board, path).circuit == circuit
    for damage in (
        {"names": {"t": 99}},
        {"names": 5},
        {"places": {"a": "x"}},
        {"compared": {"outputs": {"y": [0, 99]}}},
    ):
        circuit_file.path_beside(path).write_text(json.dumps(content | damage))
        with pytest.raises(InputError, match="damaged"):
            circuit_file.read(board, path)


def test_convert_and_generate_write_every_format(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "a <-> b | c"
    for name in ("c.blif", "c.aig", "c.aag.gz", "c.bench", "c.cnf"):
        command(capsys, "convert", source, name)
        assert len(oracles.models(read_circuit(name))) == 4
        source = name
    assert (tmp_path / "c.aig").read_bytes().startswith(b"aig ")
    assert command(capsys, "convert", "c.blif", "-", "--to", "aiger").out.startswith("aag ")
    assert "only as bench" in command(capsys, "convert", "c.blif", "c.pla", status=2).err
    for name in ("k.cnf", "k.bench"):
        command(capsys, "generate", "kcnf", "--option", "variables=6", "-o", name)
    assert oracles.models(read_circuit("k.cnf")) == oracles.models(read_circuit("k.bench"))


def test_either_a_circuit_or_a_board_converts_to_dimacs_in_a_pipe(sweeplab):
    assert sweeplab("convert", "-", "-", "--to", "dimacs", stdin="a | b\n").out.endswith("p cnf 2 1\n1 2 0\n")
    assert "cell 1 0 0" in sweeplab("convert", "-", "-", "--to", "dimacs", stdin="2x1x1\nH1\n").out
