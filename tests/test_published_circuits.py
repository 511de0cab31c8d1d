"""Circuit files as benchmark sets and tools distribute them, and files that may be cut short."""

import shutil
from itertools import product
from random import Random

import oracles
import pytest
from hardware import abc, cec, command, needs_abc, needs_yosys, parse, parse_silently, quiet_notes

from pipeline import Circuit, FormatWarning, InputError, read_circuit, write_circuit
from pipeline.experiment.files import FileReadOptions
from pipeline.formats import detection
from pipeline.formats.circuits import files
from pipeline.formats.detection import holds_circuit
from pipeline.formats.io import Source
from pipeline.model.board import Board
from pipeline.model.circuit import simulate

pytestmark = quiet_notes
PORTS = ".model t\n.inputs p q\n.outputs y\n"
MUX = "INPUT(s)\nINPUT(p)\nINPUT(q)\nOUTPUT(y)\ny = MUX(s, p, q)\n"
HIERARCHY = """.model half\n.inputs a b\n.outputs s c\n.names a b s\n01 1\n10 1\n.names a b c\n11 1\n.end
.model full\n.inputs a b cin\n.outputs s c
.subckt half a=a b=b s=t c=u\n.subckt half b=cin a=t c=v s=s\n.names u v c\n00 0\n.end\n"""


@pytest.mark.parametrize(
    ("text", "solutions"),
    [
        (PORTS + ".and_gate_delay 2.5\n.default_input_arrival 0 0\n.wire_load_slope 0\n.names p q y\n11 1\n.end\n", 1),
        (PORTS + ".names p q t\n11 1\n.cname gate\n.attr src x\n.conn t y\n.end\n", 1),
        (PORTS + ".names p $true y\n11 1\n.end\n", 2),
        (b"aig 3 2 0 1 1\n6\n\x02\x02cn\0\0\0\x02t\0\nThis file was produced by the GIA package in ABC\n", 1),
        ("p and not q\n", 1),
        ("(p \u2227 q) \u2228 \u00acr\n", 5),
        ("p -> q\n", 3),
        ("p <-> q\n", 2),
        (MUX, 4),
        (f"```bench\n{MUX}```\n", 4),
        ("\n```\np or q\n```", 3),
        ("INPUT(a)\nOUTPUT(y)\ny = NXOR(a, vdd)\n", 1),
        ("title\n.i 3\n.o 1\n.ilb a b\n c\n.p 2\n1 1 2|4 # both\n0\n01 1\n.e\n", 3),
        (".i 2\n.o 1\n.type r\n11 0\n.e\n", 3),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_these_read_without_a_note(text, solutions):
    assert len(oracles.models(parse_silently(text))) == solutions


@pytest.mark.parametrize(
    ("text", "note", "solutions"),
    [
        ("p cnf 3 2\n1 2 0\n-1 3 0\n0\n", "line 4: the header says 2 clauses, so this last 0", 4),
        ("p cnf 2 3\n1 2\n-1 -2 0\n1 0\n", "line 2: .* each line is read as one clause", 1),
        (PORTS + ".names p q y\n1- 1\n-1 1\n", "there is no .end", 3),
        (PORTS + ".names p q y\n11 1\n.exdc\n.inputs p q\n.outputs y\n.names p y\n0 1\n.end\n", "line 6: .*care", 1),
        (PORTS + ".names p y\n1 1\n.end\n.model u\n.end\n", "--top picks another, such as 'u'", 2),
        ("INPUT(a)\nOUTPUT(a)\nt = NOT(lost)\n", "line 3: 'lost' is never defined; no output depends", 1),
        (".i 2\n.o 1\n11 1\n0- -\n.e\n", "don't-care", 1),
        (".i 2\n.o 1\n.type fr\n11 1\n00 0\n.e\n", "neither its on-set nor", 1),
        (".i 2\n.o 3\n.ob y\n11 111\n00 111\n.e\n", ".ob does not give 3 different names", 2),
        (".i 2\n.o 1\n1- 1\n", "neither a .p nor a .e", 2),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_these_read_with_a_note(text, note, solutions):
    with pytest.warns(FormatWarning, match=note):
        assert len(oracles.models(parse(text))) == solutions


@pytest.mark.parametrize(
    ("text", "cause", "solutions"),
    [
        ("p cnf 2 3\n1 2 0\n-1 0\n", "ends after 2 of its 3", 1),
        ("p cnf 2 1\n1 2 0\n-1 0\n", "line 3: this is clause 2", 1),
        ("p cnf 2 3\n1 2 0\n-1 0\n2 0\n2 0\n0\n", "line 5: this is clause 4", 1),
        ("p cnf 1 1\n1 3 0\n", "line 2: literal 3", 6),
        ("p cnf 3 2\n1 2\n-1 3\n", "line 2: this line has no closing 0", 4),
        ("p cnf 3 9\n1 2\n-1 3\n", "line 2: this line has no closing 0", 4),
        ("p cnf 3 2\n1 2\n3 0\n", "line 2: this line has no closing 0", 3),  # or a wrapped file that is cut short
        ("p cnf 2 1\n1\n2\n", "the last clause has no closing 0", 3),
        ("p cnf 2 5\n1 2 0\n-1", "the last clause has no closing 0", 3),
        ("p cnf 2\n1 2 0\n", "line 1: expected 'p cnf", 3),
        (PORTS + ".names p q y\n1- 1\n-1", "line 6: .* incomplete row", 2),
        (PORTS + ".names p q y\n", "line 4: .* before this cover's rows", 0),
        (PORTS + ".names p y\n1 1\n.names p \\\n", "line 6: .* middle of this statement", 2),
        (PORTS + ".names p lost y\n10 1\n.end\n", "line 4: 'lost' is never defined", 2),
        ("INPUT(a)\nOUTPUT(a)\nq = AND(a,", "line 3: the file ends", 1),
        (".i 2\n.o 1\n.p 3\n11 1\n00 1\n", "2 cubes, but .p says 3", 2),
        (".i 2\n.o 1\n.p 2\n11 1\n00", "middle of a cube", 1),
        ("aag 2 2 0 1 1\n2\n4\n6\n6 2 4\n", "line 1: .* do not add up to the header's 2", 1),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_a_doubtful_file_is_refused_with_a_remedy_that_works(text, cause, solutions):
    with pytest.raises(InputError, match=f"{cause}.*--lenient"):
        parse(text)
    with pytest.warns(FormatWarning) as notes:
        assert len(oracles.models(parse(text, lenient=True))) == solutions
    assert any("--lenient" in str(note.message) for note in notes)


def test_a_cnf_cut_short_at_any_byte_is_refused():
    random = Random(1)
    for _ in range(60):
        clauses = [[v * random.choice([-1, 1]) for v in random.sample(range(1, 12), 4)] for _ in range(6)]
        body = "".join(f"{n}{random.choice([' ', ' ', chr(10)])}" for clause in clauses for n in (*clause, 0)).rstrip()
        for length in range(len(body)):
            with pytest.raises(InputError):
                parse(f"p cnf 11 6\n{body[:length]}")


@pytest.mark.parametrize(
    "sample",
    [
        HIERARCHY + ".model s\n.inputs c d\n.outputs q\n.latch t q re c 1\n.conn d t\n.exdc\n.names q\n.end\n",
        ".i 3\n.o 2\n.ilb a b c\n.ob y z\n.type fr\n.p 2\n1-0 10\n011 ~1\n.e\n",
        "aag 3 1 1 1 1 1 1 1 1\n2\n4 6 4\n4\n5\n3\n1\n2\n3\n6 5 3\nl0 q\nc0 k\nc\nsweeplab name 7 t\n",
        "aig 3 1 1 0 1 1\n6 1\n4\n\x01\x02b0 never\ncn\0\0",
        "INPUT(d)\nOUTPUT(y)\nq = DFF1(y)\ny = MUX(d, q, gnd)\n",
        "c sweeplab name -2 t\np cnf 3 3\n1 2\n-1 -2 0\n3 0\n0\n",
        "a -> (b iff not c)\n",
    ],
    ids=lambda sample: sample[:8],
)
def test_damage_gives_a_circuit_or_our_own_error(sample):
    random, refused = Random(4), 0
    for _ in range(600):
        text = list(sample)
        for _ in range(random.randint(1, 3)):
            at, other = random.randint(0, len(text)), random.randint(0, len(sample))
            piece = random.choice(["", "0", "-1", "\n", " ", "\\", ".", ",", "9" * 5000, sample[other : other + 6]])
            text[at : at + random.choice([0, 1, 1, 4, 999])] = piece
        try:
            parse("".join(text), frames=2, lenient=random.random() < 0.5)
        except InputError as error:
            assert str(error).startswith("f") and len(str(error)) < 400
            refused += 1
    assert 100 < refused < 600


def test_an_empty_clause_that_the_header_counts_is_kept():
    assert oracles.models(parse("p cnf 1 2\n1 0\n0\n", lenient=True)) == []


def test_the_command_accepts_a_doubtful_file_only_with_lenient(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bare.cnf").write_text("1 2 0\n-1 3 0\n")
    assert "--lenient" in command(capsys, "reduce", "bare.cnf", "-o", "b.mine", status=2).err
    assert "without a header" in command(capsys, "reduce", "bare.cnf", "-o", "b.mine", "--lenient").err
    assert command(capsys, "count", "b.mine").out.split() == ["4"]
    with pytest.warns(FormatWarning, match="without a header"):
        assert len(oracles.models(read_circuit("bare.cnf", lenient=True))) == 4


def test_implication_and_equivalence_bind_and_group_as_in_logic():
    meanings = {
        "a -> b -> c": lambda a, b, c: a <= (b <= c),
        "a | b => ~b & c": lambda a, b, c: (a or b) <= (not b and c),
        "a <-> b -> c": lambda a, b, c: a == (b <= c),
        "a \u2192 b \u2194 c": lambda a, b, c: (a <= b) == c,
        "a <=> b iff c": lambda a, b, c: (a == b) == c,
        "a /\\ b implies c \\/ \u22a5": lambda a, b, c: (a and b) <= c,
        "implies implies iff iff c": lambda a, b, c: (a <= b) == c,
    }
    for text, meaning in meanings.items():
        assert oracles.models(read_circuit(text)) == [v for v in product((False, True), repeat=3) if meaning(*v)], text


def test_a_formula_file_is_distinguished_from_a_board():
    assert isinstance(FileReadOptions().subject(Source("f.txt", b"# a formula\np and not q\n")), Circuit)
    assert isinstance(FileReadOptions().subject(Source("f.txt", b"one and two\n1?\n11\n")), Board)
    assert not holds_circuit(Source("f.txt", b"H | 1 | F\n"), None)


def test_subcircuits_are_flattened_under_the_model_that_no_other_uses():
    full = parse(HIERARCHY)
    assert oracles.truth_table(full) == [(sum(v) % 2 == 1, sum(v) > 1) for v in oracles.assignments(full)]
    assert {"t", "half:0/s", "half:1/c"} <= full.names.keys()
    assert parse(HIERARCHY, top="half").inputs == ("a", "b")
    with pytest.raises(InputError, match="did you mean 'half'"):
        parse(HIERARCHY, top="hlf")


def test_a_hierarchy_that_doubles_at_each_level_is_refused_before_it_is_built():
    models = "".join(f".model m{n}\n.outputs y\n.subckt m{n + 1} y=y\n.subckt m{n + 1}\n.end\n" for n in range(60))
    with pytest.raises(InputError, match="past the limit"):
        parse(f"{models}.model m60\n.outputs y\n.names y\n.end\n")


@needs_abc
def test_abc_agrees_on_the_multiplexer_on_subcircuits_and_on_random_tables(tmp_path):
    random, files = Random(2), {"mux.bench": MUX, "full.blif": HIERARCHY}
    for index in range(6):
        inputs, outputs = random.randint(2, 12), random.randint(1, 11)
        rows = ["".join([*random.choices("01-", k=inputs), " ", *random.choices("011-~", k=outputs)]) for _ in range(9)]
        files[f"{index}.pla"] = "\n".join([f".i {inputs}", f".o {outputs}", *rows, ".e\n"])
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        write_circuit(read_circuit(tmp_path / name), tmp_path / "ours.aig")
        assert cec(tmp_path, name, "ours.aig"), name


@needs_abc
@pytest.mark.parametrize(
    "name",
    "mcnc/i2.blif mcnc/wim.blif mcnc/xor5.pla tools/abc9.aig tools/yosys_hier.blif iscas85/c2670.bench".split(),  # noqa: SIM905
)
def test_abc_agrees_on_the_published_files(corpus, tmp_path, name):
    path = shutil.copy(corpus / "harder" / name, tmp_path)
    write_circuit(read_circuit(path), tmp_path / "ours.blif")
    abc(tmp_path, f"read {name.split('/')[1]}; strash; write_aiger -s theirs.aig")
    assert cec(tmp_path, "theirs.aig", "ours.blif", "-n")


def test_every_harder_file_loads_as_it_is(corpus):
    for path in (corpus / "harder").glob("*/*"):
        if path.suffix != ".v":
            assert read_circuit(path, frames=2 if path.stem == "s27" else None).outputs
    dubois = read_circuit(corpus / "harder/dimacs/dubois100.cnf")
    assert [len(args) for op, args in dubois.gates if op == "or"] == [3] * 800


@needs_yosys
def test_every_form_of_the_alu_computes_the_same(corpus):
    random = Random(3)
    words = [random.getrandbits(4096) for _ in range(11)]

    def outputs(circuit):
        values = simulate(circuit, words, 2**4096 - 1)
        return {name: values[signal] for name, signal in circuit.outputs.items()}

    names = "alu.v abc9.aig yosys_conn.blif yosys_default.blif yosys_hier.blif yosys_iname.blif"
    first, *others = (outputs(read_circuit(corpus / "harder/tools" / name)) for name in names.split())
    assert all(other == first for other in others)


def test_every_format_that_can_be_detected_has_a_reader():
    assert tuple(files.READERS) == detection.CIRCUIT_FORMATS
