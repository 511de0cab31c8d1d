"""The reduction to inference: a cell is certain exactly if the circuit is unsatisfiable."""

import json
from dataclasses import replace
from random import Random

import numpy as np
import oracles
import pytest

from pipeline import Circuit, InputError, VerificationError, infer, read_circuit, reduce
from pipeline.model.circuit import from_clauses
from pipeline.reduction import paper
from pipeline.verification.methods import Goal
from pipeline.verification.references import InferredCells, Method, Reference, check_inference_board

MUX = "(a & b) | (~a & c)"


@pytest.mark.parametrize("seed", range(3))
def test_random_and_edge_case_circuits_leak_no_cell_with_the_total_or_without(seed):
    random, answers = Random(seed), set()
    for circuit in (oracles.random_inference_case(random) for _ in range(40)):
        answers.add(is_satisfiable := bool(oracles.models(circuit)))
        assert oracles.is_sound_for_inference(reduce(circuit, inference=True), is_satisfiable), circuit
    assert answers == {False, True}


def test_the_oracle_finds_the_leak_of_a_free_board():
    assert not oracles.is_sound_for_inference(reduce(read_circuit(MUX), free=True), True)


@pytest.mark.parametrize(("op", "is_satisfiable"), [("and", True), ("or", False)])
def test_a_constant_with_an_unused_input(op, is_satisfiable):
    board = reduce(Circuit("a", [(op, [])], {"out": 1}), inference=True).board
    assert [infer(one).inferable for one in (board, board.with_mines(None))] == [not is_satisfiable] * 2


@pytest.mark.parametrize("layout", ["compact", "routed", "kaye"])
def test_a_layout_without_the_guarantee_is_refused_by_name(sweeplab, layout):
    run = sweeplab.run_arguments("outputs=inference", f"layout={layout}")
    with pytest.raises(InputError, match=f"'{layout}' does not guarantee"):
        reduce(read_circuit(MUX), layout=layout, inference=True)
    assert f"'{layout}' does not guarantee" in sweeplab.in_process(*run, status=2).err


@pytest.mark.parametrize(("formula", "word"), [(MUX, "satisfiable"), ("(a | b) & ~a & ~b", "unsatisfiable")])
def test_either_answer_has_evidence_that_a_stranger_can_check(sweeplab, formula, word):
    sweeplab.in_process("reduce", formula, "--inference", "-o", "b.mine")
    done = sweeplab.in_process("infer", "b.mine", "--proof", "proof", "--certificate", "c.json")
    assert f"its circuit is {word}" in done.out
    (sweeplab.folder / "b.mine.circuit.json").unlink()
    checked = json.loads(sweeplab.in_process("check", "b.mine", "proof", "--certificate", "c.json", "--json").out)
    assert bool(checked["safe"]) == (word == "unsatisfiable")
    assert ("shows nothing by itself" in sweeplab.in_process("check", "b.mine", "proof").out) == (word == "satisfiable")


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        (["a | ~a", "--assert", "out=0"], "its circuit is unsatisfiable with the required values"),
        (["a & b", "--assert", "out", "--assert", "a=0"], "its circuit is unsatisfiable with the required values"),
        (["a & ~a", "--planted", 1], "its circuit is satisfiable with the required values"),
        (["a ^ b", "--against", "(a | b) & ~(a & b)"], "the circuits are equivalent"),
        (["a ^ b", "--against", "a | b"], "the circuits differ on some input"),
        (["two.bench"], "its circuit is unsatisfiable with all outputs true"),
    ],
)
def test_the_verdict_is_about_the_values_that_were_required(sweeplab, arguments, verdict):
    (sweeplab.folder / "two.bench").write_text("INPUT(a)\nOUTPUT(x)\nOUTPUT(y)\nx = BUFF(a)\ny = NOT(a)\n")
    assert "--planted" not in sweeplab.in_process("reduce", *arguments, "--inference", "-o", "b.mine").err
    assert f"so {verdict}\n" in sweeplab.in_process("infer", "b.mine").out


@pytest.mark.parametrize("options", [[], ["--free"], ["--inference"]])
def test_solve_says_when_its_inputs_need_not_satisfy_the_circuit(sweeplab, options):
    sweeplab.in_process("reduce", "a & ~b", *options, "-o", "b.mine")
    assert ("need not satisfy" in sweeplab.in_process("solve", "b.mine").out) == bool(options)


def test_a_layout_needs_no_quantity_called_fresh(sweeplab, monkeypatch):
    def plan_inference(*arguments, plan=paper.LAYOUT.plan_inference):
        return replace(plan(*arguments), sizes={})

    monkeypatch.setattr(
        paper, "LAYOUT", replace(paper.LAYOUT, quantities={}, formulas=(), plan_inference=plan_inference)
    )
    assert "paper layout\n" in sweeplab.in_process("reduce", MUX, "--inference", "-o", "b.mine").out


def test_a_gate_that_is_needed_only_when_true_gets_only_that_implication():
    # The leaves are those of (a & b) | s, and of the implication ~s | (~a & c).
    assert reduce(read_circuit(MUX), inference=True).sizes["l"] == 6


@pytest.mark.parametrize("option", ["--inference", "--free"])
def test_a_picture_names_the_fresh_variables_if_there_are_any(sweeplab, option):
    sweeplab.in_process("reduce", MUX, option, "-o", "b.mine")
    sweeplab.in_process("render", "b.mine", "--parts", "-o", "b.svg")
    assert (">fresh variable<" in (sweeplab.folder / "b.svg").read_text()) == (option == "--inference")


def test_a_certificate_has_no_placement_to_spare():
    board = reduce(read_circuit("(a | b | c) & (~a | d) & (~b | ~d) & (c ^ d)"), inference=True).board
    mines = np.array(infer(board, certificate=True).certificate)[:, board.cells == board.COVERED]
    assert np.ptp(mines.view(np.int8), axis=0).all()
    assert not any(np.ptp(np.delete(mines, one, 0).view(np.int8), axis=0).all() for one in range(len(mines)))


@pytest.mark.parametrize("is_satisfiable", [False, True])
def test_only_a_decided_source_circuit_confirms_or_refutes_an_inference(is_satisfiable):
    clauses = [range(1, 41), [1], [1 if is_satisfiable else -1]]  # too many inputs to simulate
    goal, output = Goal(from_clauses(40, clauses), {"out": True}), np.array([[2, 3]])
    answers = InferredCells(output, output[:0], None), InferredCells(output[:0], output[:0], None)
    right, wrong = answers[is_satisfiable], answers[not is_satisfiable]
    for answer in answers:  # no library is independent
        assert check_inference_board(answer, (2, 3), Reference(goal, 600), list(Method)) is None
    assert check_inference_board(right, (2, 3), Reference(goal, 600), [Method.ORTOOLS]).methods == (Method.PYSAT,)
    with pytest.raises(VerificationError, match=f"the source circuit is {'un' * (not is_satisfiable)}satisfiable"):
        check_inference_board(wrong, (2, 3), Reference(goal, 600), [Method.ORTOOLS])


def test_a_sweep_checks_both_answers_and_the_size_formulas(sweeplab):
    study = "generators.kcnf={variables:4,ratio:[1,12]}", "samples=2", "outputs=inference", "task=infer"
    done = sweeplab.run(*study)
    table = done.results.table
    assert table["verified"].all() and set(table["certain_safe"] > 0) == {False, True}
    assert (table["rows"] == 3 + 6 * (table["l"] + table["fresh"])).all()
    assert "3 + 6(l + fresh)" in "".join(path.read_text() for path in sweeplab.folder.glob("out/report/tables/*.csv"))


def test_a_3cnf_needs_less_than_twice_the_cells_of_its_plain_board(corpus):
    formula = read_circuit(next(corpus.rglob("uf20-01.cnf")))
    reduction = reduce(formula, inference=True)
    assert reduction.board.cells.size < 2 * reduce(formula).board.cells.size and not infer(reduction.board).inferable
