"""The reduction to inference: a cell is certain exactly if the circuit is unsatisfiable."""

import json
from random import Random

import oracles
import pytest

from pipeline import Circuit, InputError, infer, read_circuit, reduce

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
