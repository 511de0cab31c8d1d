"""The properties that every layout must have, and the limits on a board's size."""

import os
import re
import subprocess
import sys
import tracemalloc
from functools import cache
from random import Random

import numpy as np
import oracles
import pytest
from hardware import command

from pipeline import Board, Circuit, InputError, LimitError, read_board, read_circuit, reduce, solve, verify
from pipeline.generators.circuits import adder, kcnf, parity, tree
from pipeline.model.network import Network
from pipeline.reduction.layouts import LAYOUTS, layout_named

NOT_X = Circuit(["x"], [("not", [0])], {"out": 1})
A_OR_B = Circuit("ab", [("or", [0, 1])], {"out": 2})
MUX = Circuit("abc", [("and", [0, 1]), ("not", [0]), ("and", [4, 2]), ("or", [3, 5])], {"out": 6})
EDGE_CASES = [
    NOT_X,
    A_OR_B,
    MUX,
    Circuit("x", [], {"out": 0}),
    Circuit("abc", [], {"out": 1}),
    Circuit("", [("and", [])], {"out": 0}),
    Circuit("", [("or", [])], {"out": 0}),
    Circuit("ab", [("or", [])], {"out": 2}),
    Circuit("ab", [], {}),
    Circuit("a", [("xor", [0, 0])], {"out": 1}),
    Circuit("ab", [("or", [0, 1]), ("not", [2]), ("or", [2, 3])], {"out": 4}),
]
layouts = pytest.mark.parametrize("layout", LAYOUTS.ours)
parsimonious = pytest.mark.parametrize("layout", ["paper", "compact", "routed"])


def circuits(count):
    random = Random(4)
    yield from EDGE_CASES
    for seed in range(count):
        yield oracles.random_circuit(random)
        shape = random.choice(["balanced", "skewed", "random"])
        yield tree(seed, variables=random.randint(1, 4), literals=random.randint(1, 12), shape=shape).subject


SAMPLES = list(circuits(15))


@cache
def reductions(layout, free):
    """Return the reduction of each of the `SAMPLES`. Several tests share them."""
    return [reduce(circuit, layout=layout, free=free) for circuit in SAMPLES]


def named(circuit, bits):
    return dict(zip(circuit.inputs, bits, strict=True))


@parsimonious
def test_solutions_and_models_correspond_one_to_one_with_a_fixed_total(layout):
    for circuit, reduction in zip(SAMPLES, reductions(layout, False), strict=True):
        placements = [oracles.placement(reduction.board, mines) for mines in oracles.sat_solutions(reduction.board)]
        assert sorted(tuple(reduction.inputs(p).values()) for p in placements) == oracles.models(circuit)
        for placement in placements:
            assert placement.sum() == reduction.board.mines
            assert np.array_equal(reduction.placement(reduction.inputs(placement)), placement)


@parsimonious
def test_a_free_board_has_one_solution_per_assignment_and_shows_the_output(layout):
    for circuit, reduction in zip(SAMPLES, reductions(layout, True), strict=True):
        board, models = reduction.board, oracles.models(circuit)
        found = {}
        for mines in oracles.sat_solutions(board):
            placement = oracles.placement(board, mines)
            assert placement.sum() == board.mines
            bits = tuple(reduction.inputs(placement).values())
            assert bits not in found
            found[bits] = reduction.output_cell in mines
        assert found == {bits: bits in models for bits in oracles.assignments(circuit)}


def test_the_clues_imply_every_flag_but_an_assertion():
    for reduction in reductions("paper", True)[:25]:
        board, asserted = reduction.board, reduction._plan.asserted
        cells = np.where(board.cells == Board.FLAG, Board.COVERED, board.cells)
        for cell in asserted:
            cells[cell] = Board.FLAG
        flags = {tuple(cell) for cell in np.argwhere(board.cells == Board.FLAG).tolist()} - set(asserted)
        assert set(oracles.sat_solutions(Board(cells))) == {mines | flags for mines in oracles.sat_solutions(board)}
        assert len(asserted) == (reduction.sizes["n"] > len(reduction.circuit.inputs))


def test_sizes_follow_the_published_formulas():
    for circuit in circuits(50):
        reduction = reduce(circuit)
        n, l, h = (reduction.sizes[name] for name in "nlh")
        assert reduction.board.cells.shape == (3 + 6 * l, 11 + 6 * n + 17 * h)
    for shape, height in (("balanced", 4), ("skewed", 15)):
        sizes = reduce(tree(0, variables=3, literals=16, shape=shape).subject).sizes
        assert (sizes["n"], sizes["l"], sizes["h"], sizes["g_or"]) == (3, 16, height, 15)


@pytest.mark.parametrize(("circuit", "size"), [(NOT_X, (9, 34, 67)), (A_OR_B, (15, 40, 163)), (MUX, (27, 63, 390))])
def test_small_boards_have_their_known_size_and_total(circuit, size):
    board = reduce(circuit).board
    assert (board.rows, board.cols, board.mines) == size


@parsimonious
def test_required_outputs_can_be_false_or_left_out(layout):
    half_adder = Circuit("ab", [("xor", [0, 1]), ("and", [0, 1])], {"sum": 2, "carry": 3})
    for required, count in (({"sum": True}, 2), ({"carry": False}, 3), ({"sum": False, "carry": False}, 1), (None, 0)):
        assert len(oracles.sat_solutions(reduce(half_adder, layout=layout, required=required).board)) == count
    with pytest.raises(InputError, match="did you mean 'carry'"):
        reduce(half_adder, layout=layout, required={"cary": True})


@layouts
def test_a_chain_of_inverters_far_past_the_recursion_limit_reduces(layout):
    chain = Circuit("x", [("not", [signal]) for signal in range(10_001)], {"out": 10_001})
    reduction = reduce(chain, layout=layout)
    assert reduction.inputs(solve(reduction.board).placement) == {"x": False}


def test_a_long_chain_of_gates_is_refused_by_its_predicted_size():
    chain = Circuit("ab", [(("and", "or")[i % 2], [i + 1, 0]) for i in range(10_000)], {"out": 10_001})
    with pytest.raises(LimitError, match="60,009 x 170,023"):
        reduce(chain)


@pytest.mark.parametrize("layout", ["compact", "kaye", "routed"])
def test_a_board_far_past_the_limit_is_refused_from_a_lower_bound(layout):
    with pytest.raises(LimitError, match=r"would have at least [\d,]+ cells, past the limit of 1,000"):
        reduce(kcnf(0, variables=200).subject, layout=layout, max_cells=1000)


@pytest.mark.parametrize("layout", ["compact", "kaye", "routed"])
@pytest.mark.parametrize("free", [False, True])
def test_the_lower_bound_never_exceeds_the_real_size(layout, free):
    chain = Circuit("abcdefgh", [("or", [0, 1]), *(("or", [i, i + 6]) for i in range(2, 8))], {"out": 14})
    larger = [
        reduce(one, layout=layout, free=free) for one in (chain, parity(0, bits=8).subject, adder(0, bits=2).subject)
    ]
    for reduction in (*reductions(layout, free), *larger):
        network = Network.of(reduction.circuit)
        bound = layout_named(layout)._min_cells(network, network.goal(reduction.required), free)
        assert bound <= reduction.board.cells.size


@layouts
def test_a_board_of_exactly_the_limit_is_built(layout):
    board = reduce(MUX, layout=layout).board
    assert reduce(MUX, layout=layout, max_cells=board.cells.size).board == board


def test_reading_the_declarations_imports_no_builder():
    script = """if True:
        import sys
        from pipeline.reduction.layouts import LAYOUTS, layout_named
        for name in LAYOUTS.ours:
            layout_named(name)
        print([name for name in sys.modules if name.endswith(".builder") or name in ("numba", "scipy")])
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_frames_whose_inputs_alone_are_past_the_limit_are_not_unrolled(tmp_path, capsys):
    (tmp_path / "f.bench").write_text("INPUT(a)\nINPUT(b)\nOUTPUT(q)\nq = DFF(t)\nt = XOR(q, a, b)\n")
    arguments = "reduce", tmp_path / "f.bench", "--frames", 10**6, "--max-cells", 1000, "-o", tmp_path / "f.mine"
    for more in ([], ["--against", tmp_path / "f.bench"]):
        assert "at least 2,000,000 cells, one for each input" in command(capsys, *arguments, *more, status=3).err


def test_reduce_ends_at_its_timeout_and_writes_nothing(tmp_path, capsys):
    os.mkfifo(tmp_path / "never.cnf")
    result = command(capsys, "reduce", tmp_path / "never.cnf", "--timeout", 0.2, "-o", tmp_path / "f.mine", status=3)
    assert "0.2 s" in result.err and not result.out and os.listdir(tmp_path) == ["never.cnf"]
    command(capsys, "reduce", "a | b", "--timeout", 100, "-o", tmp_path / "f.mine")
    assert read_board(tmp_path / "f.mine") == reduce(A_OR_B).board
    assert "inputs:" in command(capsys, "solve", tmp_path / "f.mine").out


# The routed layout is left out, because its router takes more memory than its board.
@pytest.mark.parametrize(("layout", "variables"), [("paper", 60), ("compact", 300), ("kaye", 120)])
def test_the_limit_is_checked_before_allocating(layout, variables):
    circuit = kcnf(0, variables=variables, ratio=3).subject
    layout_named(layout)._warm_up()
    tracemalloc.start()
    with pytest.raises(LimitError, match=r"= [\d,]+ cells, past the limit of 1,000,000") as refusal:
        reduce(circuit, layout=layout, max_cells=10**6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < int(re.search(r"= ([\d,]+) cells", str(refusal.value))[1].replace(",", ""))


def test_inputs_mapped_forward_verify_on_the_board_of_c432(corpus):
    circuit, random = read_circuit(corpus / "circuits/iscas85/c432.bench"), Random(5)
    for _ in range(2):
        inputs = named(circuit, [random.random() < 0.5 for _ in circuit.inputs])
        reduction = reduce(circuit, required=circuit.evaluate(inputs))
        verify(reduction.board, reduction.placement(inputs))
        assert reduction.inputs(reduction.placement(inputs)) == inputs
