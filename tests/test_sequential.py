"""Unrolling, against a simulation that steps through the clock cycles, and against ABC."""

import re
import shutil
from itertools import product
from random import Random
from types import SimpleNamespace

import oracles
import pytest
from hardware import abc, cec, command, needs_abc, parse, quiet_notes

from pipeline import FormatWarning, InputError, LimitError, count, read_circuit, reduce, write_circuit

pytestmark = quiet_notes
TOGGLE = "aag 5 1 1 1 3\n2\n4 10\n4\n6 5 3\n8 4 2\n10 9 7\ni0 enable\no0 q\n"
CLOCKED = ".model m\n.inputs clk other d\n.outputs q\n{}\n.end\n"


def random_machine(random, resets=(0, 1, None), bad=0, constraints=0):
    """Return a random sequential circuit in AIGER's literals: the inputs, then the latches, then the gates."""
    inputs, latches, gates = random.randint(1, 2), random.randint(1, 3), random.randint(2, 7)
    first = 1 + inputs + latches

    def literals(count, below=first + gates):
        return [random.randrange(2, 2 * below) for _ in range(count)]

    return SimpleNamespace(
        inputs=inputs,
        latches=[(stored, random.choice(resets)) for stored in literals(latches)],
        gates=[(2 * n, *sorted(literals(2, n), reverse=True)) for n in range(first, first + gates)],
        outputs=literals(2),
        bad=literals(bad),
        constraints=literals(constraints),
    )


def simulate_frames(machine, values, frames):
    """Yield for each frame the value of every literal."""
    state = [values[f"l{n}@0"] if reset is None else reset for n, (_, reset) in enumerate(machine.latches)]
    for frame in range(frames):
        value = [False, True]
        for bit in [*(values[f"i{n}@{frame}"] for n in range(machine.inputs)), *state]:
            value += [bool(bit), not bit]
        for _, left, right in machine.gates:
            value += [value[left] and value[right], not (value[left] and value[right])]
        state = [value[stored] for stored, _ in machine.latches]
        yield value


def as_aiger(m, binary=False):
    counts = m.inputs, len(m.latches), len(m.outputs), len(m.gates), len(m.bad), len(m.constraints)
    lines = [f"{'aig' if binary else 'aag'} {m.gates[-1][0] // 2} " + " ".join(map(str, counts))]
    lines += [] if binary else range(2, 2 * m.inputs + 1, 2)
    for n, (stored, reset) in enumerate(m.latches, m.inputs + 1):
        ending = {0: "", 1: " 1", None: f" {2 * n}"}[reset]
        lines.append(f"{stored}{ending}" if binary else f"{2 * n} {stored}{ending}")
    lines += [*m.outputs, *m.bad, *m.constraints, *([] if binary else ["{} {} {}".format(*g) for g in m.gates[::-1]])]
    deltas = bytes(d for own, left, right in m.gates for d in (own - left, left - right)) if binary else b""
    return "".join(f"{line}\n" for line in lines).encode() + deltas + (b"c0 named\nc\n" if m.constraints else b"")


def signal_names(m):
    plain = [*(f"i{n}" for n in range(m.inputs)), *(f"l{n}" for n in range(len(m.latches)))]
    plain += [f"g{own}" for own, _, _ in m.gates]
    return plain, [None, None, *(name for even in plain for name in (even, f"not_{even}"))]


def as_bench(m):
    plain, name = signal_names(m)
    lines = [f"INPUT(i{n})" for n in range(m.inputs)] + [f"not_{one} = NOT({one})" for one in plain]
    lines += [f"OUTPUT(o{n})\no{n} = BUFF({name[literal]})" for n, literal in enumerate(m.outputs)]
    lines += [f"l{n} = DFF{reset or ''}({name[stored]})" for n, (stored, reset) in enumerate(m.latches)]
    return "\n".join(lines + [f"g{own} = AND({name[left]}, {name[right]})" for own, left, right in m.gates]).encode()


def as_blif(m, clock=" re clk"):
    plain, name = signal_names(m)
    lines = [".model m", " ".join([".inputs", *(["clk"] if clock else []), *plain[: m.inputs]]), ".outputs o0 o1"]
    lines += [f".names {one} not_{one}\n0 1" for one in plain]
    lines += [f".names {name[literal]} o{n}\n1 1" for n, literal in enumerate(m.outputs)]
    lines += [f".latch {name[s]} l{n}{clock} {3 if r is None else r}" for n, (s, r) in enumerate(m.latches)]
    lines += [f".names {name[left]} {name[right]} g{own}\n11 1" for own, left, right in m.gates]
    return "\n".join([*lines, ".end\n"]).encode()


def every_input(circuit):
    return (dict(zip(circuit.inputs, values, strict=True)) for values in oracles.assignments(circuit))


@pytest.mark.parametrize(
    "write", [as_aiger, lambda m: as_aiger(m, True), as_bench, as_blif], ids=["aag", "aig", "bench", "blif"]
)
def test_each_frame_has_the_outputs_of_that_clock_cycle(write):
    random = Random(6)
    for _ in range(40):
        machine, frames = random_machine(random, (0, 1) if write is as_bench else (0, 1, None)), random.randint(1, 3)
        circuit = parse(write(machine), frames=frames)
        assert len(circuit.inputs) == frames * machine.inputs + sum(reset is None for _, reset in machine.latches)
        for values in every_input(circuit):
            run = enumerate(simulate_frames(machine, values, frames))
            wanted = {f"o{n}@{t}": value[literal] for t, value in run for n, literal in enumerate(machine.outputs)}
            assert circuit.evaluate(values) == wanted


def test_a_bad_state_counts_only_while_the_constraints_have_held():
    random, answers = Random(7), set()
    for _ in range(80):
        machine = random_machine(random, bad=random.randint(1, 2), constraints=random.randint(0, 2))
        circuit = parse(as_aiger(machine, binary=random.random() < 0.5), frames=3)
        for values in every_input(circuit):
            reached = False
            for value in simulate_frames(machine, values, 3):
                if not all(value[literal] for literal in machine.constraints):
                    break
                reached |= any(value[literal] for literal in machine.bad)
            assert all(circuit.evaluate(values).values()) == reached
            answers.add(reached)
    assert answers == {False, True}


def test_constraints_hold_whatever_is_asserted():
    random = Random(8)
    for _ in range(12):
        machine = random_machine(random, constraints=1)
        circuit = parse(as_aiger(machine), frames=2)
        runs = [list(simulate_frames(machine, values, 2)) for values in every_input(circuit)]
        fitting = [r for r in runs if not r[1][machine.outputs[0]] and all(v[machine.constraints[0]] for v in r)]
        assert count(reduce(circuit, required={"o0@1": 0}, layout="compact").board) == len(fitting)


def test_a_signal_is_asserted_in_one_frame_in_any_or_in_all():
    circuit = parse(TOGGLE, frames=4)
    runs = [(enable, [sum(enable[:t]) % 2 for t in range(4)]) for enable in product((0, 1), repeat=4)]
    for required, holds in [
        ({"q@2": 1}, lambda enable, q: q[2]),
        ({"q@any": 1}, lambda enable, q: any(q)),
        ({"q@all": 0}, lambda enable, q: not any(q)),
        ({"enable@any": 0, "q@3": 1}, lambda enable, q: not all(enable) and q[3]),
    ]:
        assert count(reduce(circuit, required=required, layout="compact").board) == sum(bool(holds(*r)) for r in runs)
    for name, message in {"q": "needs a frame", "q@4": "the frames are 0 to 3"}.items():
        with pytest.raises(InputError, match=message):
            reduce(circuit, required={name: 1})


def test_the_command_finds_the_first_frame_with_a_bad_state(tmp_path, capsys):
    path, board = tmp_path / "c.aag", tmp_path / "b.mine"
    path.write_text("aag 5 1 1 0 3 1\n2\n4 10 0\n4\n6 5 3\n8 4 2\n10 9 7\n")
    assert "--frames K" in command(capsys, "reduce", path, "-o", board, status=2).err
    for frames, answer in ((1, "inconsistent"), (2, "inputs: i0@0=1")):
        command(capsys, "reduce", path, "-o", board, "--frames", frames)
        assert answer in command(capsys, "solve", board).out


@pytest.mark.parametrize(
    ("latches", "message"),
    [
        (".latch d q ah clk 0", "line 4: 'q' is a level-sensitive latch"),
        (".latch d t re clk 0\n.latch t q re other 0", "line 5: 'q' uses a second clock"),
        (".latch d t re clk 0\n.latch t q fe clk 0", "line 5: 'q' uses a second clock or clock edge"),
        (".names clk other gated\n11 1\n.latch d q re gated 0", "line 6: 'q' is clocked by logic"),
        (".latch d q 7", "line 4: expected '.latch"),
    ],
)
def test_clocking_that_unrolling_cannot_model_is_refused(latches, message):
    with pytest.raises(InputError, match=message):
        parse(CLOCKED.format(latches), frames=2)


def test_the_readers_warn_of_each_assumption():
    for text, note in {
        "INPUT(d)\nOUTPUT(q)\nq = DFF(d)\n": "taken to start at 0",
        CLOCKED.format(".latch d q"): "each starts at a new input, such as q@0",
        CLOCKED.format(".latch clk q re clk 0"): "also read as data",
        TOGGLE: "--assert q@any",
        "a & b": "not unrolled",
    }.items():
        with pytest.warns(FormatWarning, match=note):
            parse(text, frames=2)


def test_the_number_of_frames_is_checked_before_any_work():
    for frames in (0, -1, 1.5, True, "2"):
        with pytest.raises(InputError, match="frames must be"):
            parse(TOGGLE, frames=frames)
    with pytest.raises(LimitError, match="past the limit"):
        parse(TOGGLE, frames=10**12)


@needs_abc
def test_abc_unrolls_to_the_same_circuit(tmp_path):
    random = Random(9)
    for _ in range(6):
        (tmp_path / "m.blif").write_bytes(as_blif(random_machine(random, (0, 1)), clock=""))
        abc(tmp_path, "read m.blif; write_bench -l m.bench; strash; frames -F 4 -i; write_blif theirs.blif")
        write_circuit(read_circuit(tmp_path / "m.blif", frames=4), tmp_path / "ours.blif")
        ours = re.sub(r"@(\d)", r"_0\1", (tmp_path / "ours.blif").read_text())
        (tmp_path / "ours.blif").write_text(ours)
        assert cec(tmp_path, "theirs.blif", "ours.blif")


@needs_abc
def test_s27_is_one_machine_in_bench_blif_and_abcs_forms(corpus, tmp_path):
    shutil.copy(corpus / "harder/mcnc/s27.blif", tmp_path)
    abc(tmp_path, "read s27.blif; strash; write_aiger -s s.aig; write_bench s.bench; frames -F 5 -i; write_blif t.blif")
    for path in (corpus / "harder/iscas89/s27.bench", *(tmp_path / name for name in ("s27.blif", "s.aig", "s.bench"))):
        write_circuit(read_circuit(path, frames=5), tmp_path / "ours.aig")
        assert cec(tmp_path, "t.blif", "ours.aig", "-n"), path
