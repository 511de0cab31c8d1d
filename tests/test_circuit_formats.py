"""Reading circuits in each format, checked against truth tables and against writers of the tests' own."""

import json
from random import Random

import oracles
import pytest
from hardware import parse, quiet_notes

from pipeline import InputError, read_circuit
from pipeline.formats.circuits import bench
from pipeline.model.circuit import simulate
from pipeline.model.network import Network


def ands_of(circuit):
    """Return the circuit as AIGER gates (out, left, right) and output literals."""
    network, gates = Network.of(circuit), []
    literal = list(range(2 * network.first_gate))

    def both(a, b):
        gates.append((2 * (network.first_gate + len(gates)), max(a, b), min(a, b)))
        return gates[-1][0]

    for op, args in network.gates:
        value, *rest = (literal[arg] for arg in args)
        for other in rest:
            either = both(value ^ 1, other ^ 1) ^ 1
            value = either if op == "or" else both(either, both(value, other) ^ 1)
        literal += [value, value ^ 1]
    return gates, [literal[out] for out in network.outputs.values()]


def as_aiger(circuit, random, binary=False):
    (gates, outputs), n = ands_of(circuit), len(circuit.inputs)
    lines = [f"{'aig' if binary else 'aag'} {n + len(gates)} {n} 0 {len(outputs)} {len(gates)}"]
    lines += [*([] if binary else range(2, 2 * n + 1, 2)), *outputs]
    if not binary:
        lines += ["{} {} {}".format(*gate) for gate in random.sample(gates, len(gates))]
    data = bytearray("".join(f"{line}\n" for line in lines).encode())
    for delta in (d for out, left, right in gates * binary for d in (out - left, left - right)):
        data += bytes([delta & 127 | 128, delta >> 7] if delta > 127 else [delta])
    return bytes(data)


def as_blif(circuit, random):
    blocks = []
    for signal, (op, args) in enumerate(circuit.gates, len(circuit.inputs)):
        gate = type(circuit)(map(str, range(len(args))), [(op, range(len(args)))], {"o": len(args)})
        rows = {bits: oracles.outputs(gate, bits)["o"] for bits in oracles.assignments(gate)}
        value = random.choice(sorted(set(rows.values())))
        cubes = ["".join("01"[b] for b in bits) + f" {value:d}\n" for bits in rows if rows[bits] == value]
        blocks.append(".names " + " \\\n ".join(f"s{s}" for s in (*args, signal)) + "\n" + "".join(cubes))
    blocks += [f".names s{signal} {name}\n1 1\n" for name, signal in circuit.outputs.items()]
    random.shuffle(blocks)
    inputs = " ".join(f"s{i}" for i in range(len(circuit.inputs)))
    return f".model m\n.inputs {inputs}\n.outputs {' '.join(circuit.outputs)}\n{''.join(blocks)}.end\n".encode()


WRITERS = {
    "bench": lambda circuit, _: b"".join(bench.write(circuit)),
    "blif": as_blif,
    "aag": as_aiger,
    "aig": lambda circuit, random: as_aiger(circuit, random, binary=True),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_netlists_round_trip(kind):
    random = Random(8)
    for _ in range(150):
        circuit = oracles.random_circuit(random, max_gates=30 if kind == "aig" else 6)
        assert oracles.truth_table(parse(WRITERS[kind](circuit, random))) == oracles.truth_table(circuit)


def test_formulas_mean_what_python_makes_of_them():
    random = Random(9)

    def formula(depth):
        if not depth:
            return random.choice(["a", "b", "c", "~a", "~~b", "~c", "0"])
        text = f" {random.choice('&|^')} ".join(formula(random.randrange(depth)) for _ in range(random.randint(2, 3)))
        return random.choice(["{}", "({})", "~({})"]).format(text)

    for text in (formula(4) for _ in range(200)):
        circuit = read_circuit(text)
        for bits in oracles.assignments(circuit):
            values = dict(zip(circuit.inputs, bits, strict=True))
            assert circuit.evaluate(values)["out"] == eval(text, {k: -int(v) for k, v in values.items()}) & 1
    assert oracles.models(read_circuit("NOT a and (b OR false) && !0")) == [(False, True)]
    assert oracles.models(read_circuit("~(" * 10_001 + "x" + ")" * 10_001)) == [(False,)]


def test_dimacs_round_trips_with_clauses_wrapped_anywhere():
    random = Random(10)
    for _ in range(100):
        clauses = [[random.choice([-3, -2, -1, 1, 2, 3]) for _ in range(random.randint(0, 3))] for _ in range(3)]
        body = "".join(f"{n}{random.choice([' ', chr(9), chr(10)])}" for clause in clauses for n in (*clause, 0))
        circuit = parse(f"A title\nc comment\np cnf 4  3\n{body}\n%\n0\n")
        wanted = [
            b for b in oracles.assignments(circuit) if all(any(b[abs(n) - 1] == (n > 0) for n in c) for c in clauses)
        ]
        assert oracles.models(circuit) == wanted


def as_json(expression, variables="aby"):
    assignments = [{"outputs": ["y"], "expr": expression}]
    data = {"circuit": {"assignments": assignments}, "variables": list(variables)}
    return json.dumps({"type": "CircuitSAT", "variant": {}, "data": data})


def test_a_json_circuit_holds_when_its_assignments_do():
    random = Random(11)

    def expression(depth):
        op = random.choice(["And", "Or", "Xor", "Not"] if depth else ["Var", "Var", "Const"])
        if not depth:
            leaf = random.choice("aby") if op == "Var" else random.random() < 0.5
            return {"op": {op: leaf}}, str(leaf)
        parts, texts = zip(*(expression(random.randrange(depth)) for _ in range(1 + (op != "Not"))), strict=True)
        text = f"(not {texts[0]})" if op == "Not" else "(" + {"And": "&", "Or": "|", "Xor": "^"}[op].join(texts) + ")"
        return {"op": {op: parts[0] if op == "Not" else parts}}, text

    for node, text in (expression(3) for _ in range(100)):
        circuit = parse(as_json(node))
        holds = [b for b in oracles.assignments(circuit) if eval(text, dict(zip("aby", b, strict=True))) == b[2]]
        assert oracles.models(circuit) == holds


def test_bench_as_people_write_it():
    text = "My circuit\ninput(a)\nINPUT( b )\nOUTPUT(a)\nOUTPUT(y)\ny = lut 0x2 (t,\n b) # t and not b\nt = Buff(a)\n"
    assert oracles.models(parse(text)) == [(True, False)]


def test_a_netlist_10000_deep_in_reverse_order_reads():
    gates = "".join(f"s{i} = NOT(s{i - 1})\n" for i in range(10_000, 0, -1))
    assert oracles.models(parse(f"INPUT(s0)\nOUTPUT(s10000)\n{gates}")) == [(True,)]


@quiet_notes
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p cnf 2 2\n1 2 0\n", "line 2: the file ends after 1 of its 2"),
        ("p cnf 2 1\n1 2", "line 2: the last clause"),
        ("p cnf 2 1\n1 0\n2 0\n", "line 3: this is clause 2"),
        ("p cnf 2 1\n1 3 0\n", "line 2: literal 3"),
        ("p cnf 99999999999999 1\n", "line 1: .* past the limit"),
        ("p wcnf 2 1\n", "'p wcnf' is not plain"),
        ("p cnf 2 1\nx1 2 0\n", "line 2: an XOR clause"),
        ("c ind 1 0\np cnf 2 1\n1 0\n", "line 1: a projection set"),
        ("INPUT(a)\nOUTPUT(q)\nq = DFF(a)\n", "sequential, .* --frames K"),
        ("INPUT(a)\nOUTPUT(q)\nq = AND(a, r)\nr = NOT(q)\n", "line 3: 'q' depends on itself"),
        ("INPUT(a)\nOUTPUT(q)\nq = NOT(A)\n", "line 3: 'A' is never defined; names are case"),
        ("INPUT(a)\nOUTPUT(q)\nq = NOT(a)\nq = BUF(a)\n", "line 4: 'q' is already defined on line 3"),
        ("INPUT(a)\nOUTPUT(q)\nq = NAD(a, a)\n", "did you mean 'NAND'"),
        ("INPUT(a)\nOUTPUT(q)\nq = LUT 0x7 (a)\n", "line 3: the table"),
        ("INPUT(a)\nOUTPUT(q)\nq = AND(a,", "line 3: the file ends"),
        ("OUPTUT(q)\nINPUT(a)\nOUTPUT(a)\n", "line 1: expected"),
        (".model m\n.inputs a\n.outputs q\n.latch a q 0\n.end\n", "sequential, .* --frames K"),
        (".model m\n.inputs a\n.outputs q\n.names a q\n1 1\n0 0\n.end\n", "line 6: .* mixes"),
        (".model m\n.outputs a\n.end\n.inputs a\n", "line 4: '.inputs' comes after .end"),
        (".model m\n.outputs a\n.end\n.model m\n.end\n", "line 4: the model 'm' is already defined on line 1"),
        (".model m\n.outputs y\n.subckt m y=y\n.end\n", "line 1: the model 'm' contains itself"),
        (".model m\n.outputs y\n.subckt n y=y\n.end\n", "line 3: the file has no model 'n'"),
        (".model m\n.outputs y\n.subckt n z=y\n.model n\n.end\n", "line 3: the model 'n' has no port 'z'"),
        (".model m\n.outputs y\n.subckt n y=y\n.model n\n.blackbox\n.end\n", "line 4: .* black box"),
        (".model m\n.outputs y\n.gate one O=y\n.end\n", "line 3: .gate is a library gate"),
        (".model m\n.outputs y\n.nmes y\n.end\n", "line 3: '.nmes' is not a BLIF keyword"),
        (".i 2\n.o 1\n111 1\n", "line 3: expected 2 input characters"),
        (".i 2\n.o 1\n.s 2\n", "line 3: .s stands for a state table"),
        (".mv 3 2 4\n", "line 1: .mv stands for multiple-valued"),
        ("a -> ", "the formula ends"),
        ("aag 1 0 1 0 0\n2 3\n", "sequential, .* --frames K"),
        ("aag 1 1 0 0 0 0 0 1\n2\n1\n2\n", "only justice properties"),
        ("aag 2 1 0 1 1\n2\n4\n4 2 9\n", "line 4: a literal"),
        ("aag 3 1 0 1 2\n2\n4\n4 2 6\n6 4 2\n", "cycle"),
        ("aig 2 1 0 1 1\n4\n\x02", "ends at byte"),
        ("aig 4000000000 4000000000 0 0 0\n", "past the limit"),
        ("aag 99 0 0 0 99\n", "too short for what its header claims"),
        ("aag 2 2 0 0 0\n2\n4\ni0 a\ni1 a\n", "two inputs have the same name"),
        ("p cnf 1 1\n99999999999 0\n", "line 2: literal 99999999999 is past the limit"),
        (as_json({"op": {"Var": "a"}}, variables="aa"), "a list of different names"),
        ("a & (b | ", "line 1: the formula ends"),
        ("a & b) | c", "column 6"),
        (as_json({"op": {"Nand": []}}), "'Nand' is not"),
        (as_json({"op": {"Var": "z"}}), "not among the variables"),
        ('{"circuit":' + "[" * 10**5, "nested past the limit"),
        ('{"circuit": 1,\n', "line 2: not valid JSON"),
        (" \n", "the input is empty"),
        ("INPUT(a)\nOUTPUT(a\0)\n", "line 2: .* NUL byte"),
        ("hello", "not a circuit in a known format"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_circuit_is_refused_with_its_place_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize("name", ["adder", "cavlc", "ctrl", "dec", "int2float", "router"])
def test_epfl_copies_agree_under_simulation(corpus, name):
    random, results = Random(12), []
    circuits = [read_circuit(corpus / f"circuits/epfl/{name}.{kind}") for kind in ("aig", "blif")]
    words = {name: random.getrandbits(4096) for name in circuits[0].inputs}
    for circuit in circuits:
        values = simulate(circuit, [words[name] for name in circuit.inputs], 2**4096 - 1)
        results.append({name: values[signal] for name, signal in circuit.outputs.items()})
    assert results[0] == results[1] and any(results[0].values())


@quiet_notes
def test_every_outside_circuit_reads_or_is_refused_as_sequential(corpus):
    for path in sorted((corpus / "circuits").glob("*/*")):
        if "cnt" in path.name or "toggle" in path.name:
            with pytest.raises(InputError, match="--frames"):
                read_circuit(path)
            assert read_circuit(path, frames=2).outputs
        else:
            assert read_circuit(path).outputs or path.name == "empty.aag"
    satlib = corpus / "circuits/satlib"
    assert read_circuit(satlib / "uuf50-01.crlf.cnf") == read_circuit(satlib / "uuf50-01.stripped.cnf")
    c17, as_luts = (
        read_circuit(corpus / "circuits" / n) for n in ("iscas85/c17.bench", "bench_variants/c17_lut.bench")
    )
    for bits in oracles.assignments(c17):  # the two files list the second and third input in opposite order
        swapped = bits[0], bits[2], bits[1], *bits[3:]
        assert [*oracles.outputs(c17, bits).values()] == [*oracles.outputs(as_luts, swapped).values()]
