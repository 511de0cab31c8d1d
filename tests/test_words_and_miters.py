"""Asserting words, pinning inputs, and comparing two circuits."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import oracles
import pytest
from hardware import bits, command, number, parse

from pipeline import Circuit, InputError, count, read_board, reduce, solve, write_circuit
from pipeline.formats import circuit_file
from pipeline.model.goals import miter
from pipeline.workflows.boards import decide_equivalence

SUM = parse(
    "INPUT(a[0])\nINPUT(a[1])\nINPUT(b[0])\nINPUT(b[1])\nOUTPUT(y[0])\nOUTPUT(y[1])\nOUTPUT(y[2])\n"
    "y[0] = XOR(a[0], b[0])\ncarry = AND(a[0], b[0])\ny[1] = XOR(a[1], b[1], carry)\n"
    "y[2] = LUT 0xe8 (a[1], b[1], carry)\ny[3] = NOT(carry)\n"  # y[3] is no output, so no part of the word
)
DELAY = "INPUT(d)\nOUTPUT(q)\nt = DFF0(d)\nq = DFF0({})\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("layout", ["paper", "compact"])
def test_a_board_has_the_solutions_that_the_words_and_pins_allow(layout):
    random = Random(10)
    cases = [{"a": a, "b": b, "y": a + b, "carry": a & b & 1, "b[1]": b >> 1} for a in range(4) for b in range(4)]
    for _ in range(15):
        required = {name: random.choice(cases)[name] for name in random.sample(sorted(cases[0]), random.randint(1, 2))}
        if {"b", "b[1]"} <= required.keys():
            continue
        reduction = reduce(SUM, required=required, layout=layout)
        allowed = [case for case in cases if required.items() <= case.items()]
        assert count(reduction.board) == len(allowed)
        for case in cases:  # the returned circuit and `required` capture every assertion
            outputs = reduction.circuit.evaluate(bits("a", case["a"], 2) | bits("b", case["b"], 2))
            assert (reduction.required.items() <= outputs.items()) == (case in allowed)
        assert reduce(reduction.circuit, required=reduction.required, layout=layout).board == reduction.board


def test_plain_outputs_leave_the_circuit_as_it_is():
    reduction = reduce(SUM, required={"y[0]": np.True_, "y[2]": 0})
    assert reduction.circuit is SUM and reduction.required == {"y[0]": True, "y[2]": False}


def test_a_pin_and_a_word_give_the_other_operand(capsys):
    reduction = reduce(SUM, required={"y": 5, "a": 3})
    assert number(reduction.inputs(solve(reduction.board).placement), "b") == 2
    write_circuit(SUM, "sum.blif")
    command(capsys, "reduce", "sum.blif", "-o", "b.mine", "--assert", "y=0b101", "--assert", "a=0x3")
    assert "inputs: a=3 b=2" in command(capsys, "solve", "b.mine").out
    command(capsys, "render", "b.mine", "-o", "b.html")
    assert "names no output" in command(capsys, "reduce", "sum.blif", "-o", "b.mine", "--assert", "a=1").err
    assert "must be 0 or 1" in command(capsys, "reduce", "sum.blif", "-o", "b.mine", "--assert", "a=x", status=2).err


@pytest.mark.parametrize(
    ("required", "message"),
    [
        ({"y": 8}, "3 bit.* from 0 to 7"),
        ({"y": -1}, "from 0 to 7"),
        ({"a[0]": 2}, "one bit"),
        ({"y": "1"}, "a bool or a whole number"),
        ({"y": 1, "y[0]": 0}, "both 0 and 1"),
        ({"yy": 1}, "did you mean 'y'"),
    ],
)
def test_a_bad_assertion_is_named(required, message):
    with pytest.raises(InputError, match=message):
        reduce(SUM, required=required)


def test_a_word_with_a_gap_cannot_take_a_value_that_needs_it():
    with pytest.raises(InputError, match=r"needs the bit a\[1\]"):
        reduce(Circuit(["a[0]", "a[2]"], [], {"y": 0}), required={"a": 2})


def test_a_miter_is_true_exactly_where_the_outputs_differ():
    random, compared = Random(11), 0
    for _ in range(300):
        first, second = oracles.random_circuit(random), oracles.random_circuit(random)
        if first.outputs.keys() != second.outputs.keys():
            with pytest.raises(InputError, match="has extra"):
                miter(first, second)
            continue
        second = replace(second, inputs=second.inputs[::-1], outputs=dict(reversed(second.outputs.items())))
        joined = miter(first, second)
        for values in oracles.assignments(joined.circuit):
            inputs = dict(zip(joined.circuit.inputs, values, strict=True))
            left, right = (oracles.outputs(c, [inputs[name] for name in c.inputs]) for c in (first, second))
            assert oracles.outputs(joined.circuit, values) == {"differ": left != right}
            differing = {name: (left[name], right[name]) for name in left if left[name] != right[name]}
            assert joined.compared.differences(joined.circuit, inputs) == differing
            compared += 1
    assert compared > 500


def test_a_miter_says_when_the_two_sides_number_a_word_differently():
    assert not miter(SUM, SUM).remarks
    assert "a[0] has a different weight" in miter(SUM, replace(SUM, places={"a[0]": 1, "a[1]": 0})).remarks[0]


def compare(capsys, first, second, *flags):
    notes = command(capsys, "reduce", first, "--against", second, "-o", "m.mine", "--layout", "compact", *flags).err
    result = json.loads(command(capsys, "solve", "m.mine", "--json").out)
    return notes + command(capsys, "solve", "m.mine").out, result


def test_solve_shows_a_differing_input_or_says_that_there_is_none(capsys):
    output, result = compare(capsys, "a -> b", "b | ~a")
    assert "the circuits are equivalent\n" in output and result["equivalent"] is True
    output, result = compare(capsys, "a ^ b", "b | a")
    assert "inputs: a=1 b=1\nthe circuits differ on these inputs: out is 0 in the first and 1 in the second" in output
    assert (result["equivalent"], result["differences"]) == (False, {"out": [0, 1]})
    output, result = compare(capsys, "a ^ b", "b | a", "--assert", "a=0")
    assert "equivalent under the assertions" in output and result["conditions"] == ["a"]
    for flags in (["--free"], ["--assert", "differ=0"]):
        assert "equivalent" not in compare(capsys, "a ^ b", "~a ^ b", *flags)[1]


def test_an_answer_that_is_not_verified_claims_no_equivalence(capsys):
    compare(capsys, "a ^ b", "b | a")
    output = command(capsys, "solve", "m.mine", "--mines", 1).out  # inconsistent, for a reason of its own
    assert output.startswith("inconsistent") and "are equivalent" not in output
    assert (
        decide_equivalence(circuit_file.read(read_board("m.mine"), "m.mine"), None, verified=False).equivalent is None
    )


def test_ports_are_matched_in_order_only_if_no_name_is_shared(capsys):
    output, result = compare(capsys, "a & ~b", "p & ~q")
    assert "matched in order" in output and result["equivalent"]
    output, result = compare(capsys, "a & (b | ~b)", "(a)")
    assert "only one of the two circuits has these inputs: b" in output and result["equivalent"]
    refusal = command(capsys, "reduce", "a & b", "--against", "a & c", "-o", "m.mine", status=2).err
    assert "only the first has b; only the second has c" in refusal


def test_the_second_file_need_not_have_the_first_ones_top(capsys, tmp_path):
    models = (f".model {name}\n.inputs a\n.outputs y\n.names a y\n{name} 1\n.end\n" for name in "01")
    (tmp_path / "both.blif").write_text("".join(models))
    command(capsys, "convert", "(a)", "plain.blif")
    output, result = compare(capsys, "both.blif", "plain.blif", "--top", "1")
    assert "its own top module" in output and result["equivalent"]
    assert compare(capsys, "both.blif", "plain.blif", "--top", "0")[1]["equivalent"] is False


def test_sequential_circuits_are_compared_only_as_far_as_they_are_unrolled(capsys, tmp_path):
    (tmp_path / "two.bench").write_text(DELAY.format("t"))
    (tmp_path / "three.bench").write_text(DELAY.format("u") + "u = DFF0(t)\n")
    assert "equivalent for the first 2 frames" in compare(capsys, "two.bench", "three.bench", "--frames", 2)[0]
    assert "q@2 is 1 in the first and 0 in the second" in compare(capsys, "two.bench", "three.bench", "--frames", 3)[0]


def test_a_miter_compares_outputs_beside_bad_states_and_keeps_to_the_constraints(capsys, tmp_path):
    (tmp_path / "a.aag").write_text("aag 1 1 0 1 0 1\n2\n2\n2\n")
    (tmp_path / "b.aag").write_text("aag 1 1 0 1 0 1\n2\n0\n2\n")
    (tmp_path / "c.aag").write_text("aag 1 1 0 1 0 1 1\n2\n0\n2\n3\n")
    assert compare(capsys, "a.aag", "b.aag")[1]["differences"] == {"o0": [1, 0]}
    assert "equivalent under the assertions and constraints" in compare(capsys, "a.aag", "c.aag")[0]


def random_pla(random, kind):
    """Return the text of a random PLA, and for each minterm the values that it allows for each output."""
    marks = {cube: random.choices("01-~", k=2) for cube in map("".join, product("01", repeat=3))}
    rows = "".join(f"{cube} {''.join(marked)}\n" for cube, marked in marks.items())
    listed = {"1": {1}} if "f" in kind else {}
    listed |= {"0": {0}} if "r" in kind else {}
    listed |= {"-": {0, 1}} if "d" in kind else {}
    unlisted = {0} if "r" not in kind else {1} if "f" not in kind else {0, 1}
    allowed = {cube: [listed.get(mark, unlisted) for mark in marked] for cube, marked in marks.items()}
    return f".i 3\n.o 2\n.type {kind}\n{rows}.e\n", allowed


@pytest.mark.parametrize("kind", ["f", "fd", "fr", "fdr", "r", "dr"])
def test_two_plas_differ_only_where_both_care(capsys, kind):
    random = Random(kind)
    for other_kind in ("f", "fd", "fdr"):
        (text, allowed), (other_text, other_allowed) = random_pla(random, kind), random_pla(random, other_kind)
        Path("a.pla").write_text(text)
        Path("b.pla").write_text(other_text)
        command(capsys, "reduce", "a.pla", "--against", "b.pla", "--layout", "compact", "-o", "m.mine")
        board = read_board("m.mine")
        stored, differing = circuit_file.read(board, "m.mine"), 0
        for cube in allowed:
            expected = {f"z{i}" for i in range(2) if not allowed[cube][i] & other_allowed[cube][i]}
            inputs = {f"x{i}": bit == "1" for i, bit in enumerate(cube)}
            assert stored.compared.differences(stored.circuit, inputs).keys() == expected
            differing += bool(expected)
        assert count(board) == differing


AND_BLIF = ".model m\n.inputs a b\n.outputs out\n.names a b t\n11 1\n.names t out\n1 1\n"


@pytest.mark.parametrize(
    "text",
    [
        ".i 2\n.o 1\n.ilb a b\n.ob out\n11 1\n10 -\n.e\n",
        AND_BLIF + ".exdc\n.inputs a b\n.outputs out\n.names a b out\n10 1\n.end\n",
        AND_BLIF + ".exdc\n.names b t\n0 1\n.names a t out\n11 1\n.end\n",
    ],
)
def test_dont_cares_count_on_either_side_of_a_miter_and_nowhere_else(capsys, text):
    Path("f").write_text(text)
    for sides, solutions in [(["f", "(a)"], 0), (["(a)", "f"], 0), (["f", "a & b"], 0), (["f", "a | b"], 1)]:
        command(capsys, "reduce", sides[0], "--against", sides[1], "-o", "m.mine")
        assert count(read_board("m.mine")) == solutions
    command(capsys, "reduce", "f", "-o", "plain.mine")
    assert read_board("plain.mine") == reduce(parse("a & b")).board


def test_a_minterm_in_both_the_on_set_and_the_dont_care_set_is_a_dont_care(capsys):
    Path("f.pla").write_text(".i 2\n.o 1\n.ilb a b\n1- 1\n10 -\n.e\n")
    command(capsys, "reduce", "f.pla", "--against", "a & b", "-o", "m.mine")
    assert "are equivalent" in command(capsys, "solve", "m.mine").out


def test_dont_cares_are_unrolled_and_those_of_a_next_state_are_refused(capsys):
    model = ".model m\n.inputs d\n.outputs y\n.latch n q 0\n.names d n\n1 1\n.names q d y\n{}\n"
    Path("a.blif").write_text(model.format("11 1") + ".exdc\n.names q d y\n10 1\n.end\n")
    Path("b.blif").write_text(model.format("1- 1") + ".end\n")
    Path("c.blif").write_text(model.format("11 1") + ".exdc\n.names q n\n1 1\n.end\n")
    against = "--against", "b.blif", "--frames", 3, "-o", "m.mine"
    command(capsys, "reduce", "a.blif", *against)
    assert count(read_board("m.mine")) == 0
    assert "line 10: 'n' is the input of a latch" in command(capsys, "reduce", "c.blif", *against, status=2).err
    command(capsys, "reduce", "c.blif", *against, "--lenient")
    assert count(read_board("m.mine")) == 4  # d falls from 1 to 0 within three frames
