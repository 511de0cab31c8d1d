"""Kaye's gadgets match their published drawings, and boards made of them match their circuits."""

import hashlib
from random import Random

import numpy as np
import oracles
import pytest
from pysat.solvers import Solver
from scipy.signal import convolve2d

from pipeline import Board, Circuit, count, read_board, read_circuit, reduce, solve, verify
from pipeline.generators.circuits import dag, kcnf
from pipeline.model.board import cells_sha256
from pipeline.reduction.kaye import tiles
from pipeline.reduction.kaye.tiles import EAST, StampCollector, can_run
from pipeline.reduction.plan import literal_values, stamps_of
from pipeline.reduction.tile_checks import isolate_tile

# The clues of minesat's drawings, and of hakank's splitter. `?` is covered, and `_` is where a wire goes on.
PUBLISHED = {
    tiles.WIRE: "1111 1??1 1111",
    tiles.NOT_GATE: "111 2F2 3?3 2F2 111",
    tiles.PHASE_CHANGER: "11211 2F3F2 3?5?3 2F3F2 11211",
    tiles.BEND: "_1221 12?F2 2?FF2 2FF31 12210",
    tiles.SPLITTER: "_111_ 11?11 1?2?1 11?11 _111_",
    tiles.CROSSING: "__111__ 112?211 1?????1 1122211",
}
AND_ROWS = """
    _____12210111011100 _____2FF323F212F321 ____24F?????3??3FF2 2___FF4F323F2112?F2 F?224?3110111001221
    FF3???2111111111?11 45F4F4??1??1??1?2?1
"""
PUBLISHED[tiles.AND_GATE] = AND_ROWS + " ".join(AND_ROWS.split()[-2::-1])


def picture(tile):
    """Return the tile's cells and the clues around them, not counting the flags around its stubs."""
    isolated = isolate_tile(tile)
    offset = isolated.cells[0] - tile.covered[0]
    walls = isolated.board.cells == Board.FLAG
    walls[tuple((tile.flags + offset).T)] = False
    cells = np.where(
        isolated.board.cells < 0,
        isolated.board.cells,
        isolated.board.cells - convolve2d(walls, np.ones((3, 3), int), "same"),
    )
    return np.vectorize(lambda cell: {Board.COVERED: "?", Board.FLAG: "F"}.get(cell, str(cell)))(cells), isolated.cells[
        0
    ]


@pytest.mark.parametrize("tile", tiles.ALL, ids=lambda tile: tile.name)
def test_a_gadget_has_the_published_clues_and_flags(tile):
    drawing = np.array([list(line) for line in PUBLISHED[tile].split()])
    ours, first = picture(tile)
    top, left = first - np.argwhere(drawing == "?")[0]
    ours = ours[top : top + drawing.shape[0], left : left + drawing.shape[1]]
    assert np.where(drawing == "_", "_", ours).tolist() == drawing.tolist()


def test_the_and_gate_has_five_solutions_and_no_fixed_number_of_mines():
    """The drawing with a wire and a bend at each input has four mines more."""
    isolated = isolate_tile(tiles.AND_GATE)
    own = {tuple(cell) for cell in isolated.cells[: len(tiles.AND_GATE.covered)].tolist()}
    offset = isolated.cells[0] - tiles.AND_GATE.covered[0]
    not_p, not_q, t = (tuple((offset + cell).tolist()) for cell in ((3, 1), (7, 1), (5, 17)))
    found = sorted(
        (not_p not in one, not_q not in one, t in one, len(one & own)) for one in oracles.sat_solutions(isolated.board)
    )
    assert found == [(0, 0, 0, 20), (0, 0, 0, 20), (0, 1, 0, 20), (1, 0, 0, 20), (1, 1, 1, 19)]


@pytest.mark.parametrize("inverts", [False, True])
def test_a_run_fills_its_length_exactly(inverts):
    for length in filter(lambda length: can_run(length, inverts), range(2, 30)):
        collector = StampCollector()
        collector.add_run(EAST, "wiring", 0, 0, length, 2, inverts)
        spans = sorted((col, col + one.tile.width - 1) for one in collector.stamps(0) for col in one.cols.tolist())
        assert [start for start, _ in spans] + [length] == [0] + [end for _, end in spans]


def circuits(number):
    """Yield random circuits, half of which have dozens of gates."""
    random = Random(18)
    for seed in range(number):
        if seed % 4 == 0:
            yield kcnf(seed, variables=random.randint(3, 7), k=random.randint(2, 3), ratio=random.uniform(1, 3)).subject
        elif seed % 4 == 1:
            yield dag(seed, variables=random.randint(2, 8), gates=random.randint(4, 16), outputs=3).subject
        else:
            yield oracles.random_circuit(random)


def is_satisfiable(circuit):
    """Ask MiniSat, with an encoding that is independent of the product's."""
    with Solver(name="minisat22") as solver:
        spare = len(circuit.inputs) + len(circuit.gates) + 1
        for out, (op, args) in enumerate(circuit.gates, len(circuit.inputs) + 1):
            args = [arg + 1 for arg in args]
            if op == "xor":
                solver.add_clause([-(so_far := spare)])
                for arg in args:
                    spare += 1
                    solver.append_formula([[a * so_far, b * arg, -a * b * spare] for a in (1, -1) for b in (1, -1)])
                    so_far = spare
                args, spare = [so_far], spare + 1
            either, args = (-out, [-arg for arg in args]) if op == "and" else (-out if op == "not" else out, args)
            solver.append_formula([[-either, *args], *([either, -arg] for arg in args)])
        return solver.solve(assumptions=[signal + 1 for signal in circuit.outputs.values()])


def test_random_circuits_keep_their_satisfiability_and_their_inputs_map_back():
    answers = []
    for circuit in circuits(80):
        reduction = reduce(circuit, layout="kaye")
        placement = solve(reduction.board).placement
        answers.append(placement is not None)
        assert reduction.board.mines is None and answers[-1] == is_satisfiable(circuit)
        assert placement is None or tuple(reduction.inputs(placement).values()) in oracles.models(circuit)
    assert 8 < sum(answers) < 72


def test_no_tile_disturbs_another_so_the_count_doubles_for_each_gate_with_two_false_inputs():
    large = [dag(0, variables=6, gates=90, outputs=8).subject, kcnf(0, variables=7, ratio=6).subject]
    for circuit in [*circuits(8), *large]:
        reduction = reduce(circuit, layout="kaye", free=True)
        gates = [group for group in stamps_of(reduction._plan) if group.tile.name == "AND gate"]
        expected = 0
        for bits in oracles.assignments(circuit):
            verify(reduction.board, reduction.placement(dict(zip(circuit.inputs, bits, strict=True))))
            values = literal_values(reduction._plan, bits)
            expected += 2 ** sum(int((values[one.p] + values[one.q] == 0).sum()) for one in gates)
        assert count(reduction.board) == expected


C17 = "~(~(a & c) & ~(b & ~(c & d)))", "~(~(b & ~(c & d)) & ~(~(c & d) & e))"


@pytest.mark.parametrize(
    ("formula", "minesat"), [("a | b", (30, 43)), ("(a & b) | (~a & c)", (66, 106)), *((one, (96, 167)) for one in C17)]
)
def test_boards_are_no_larger_than_minesats(formula, minesat):
    board = reduce(read_circuit(formula), layout="kaye").board
    assert board.rows <= minesat[0] and board.cols <= minesat[1]


def test_wires_cross_only_if_they_must():
    assert reduce(read_circuit("((a | b) & c) | d"), layout="kaye", free=True).sizes["crossovers"] == 0
    assert reduce(read_circuit("(a & b) | (~a & c)"), layout="kaye").sizes["crossovers"] == 0


def test_a_board_has_no_empty_border():
    for circuit in [Circuit("a", [], {"out": 0}), *circuits(10)]:
        cells = reduce(circuit, layout="kaye", free=True).board.cells
        assert all(line.any() for line in (cells[0], cells[-1], cells[:, 0], cells[:, -1]))


def test_the_splitter_is_the_one_on_hakanks_board(corpus):
    theirs = read_board(corpus / "boards/hakank/minesweeper_kaye_splitter.txt").cells
    [(row, col)] = np.argwhere(theirs == 2)
    drawn = oracles.board(" ".join(PUBLISHED[tiles.SPLITTER].split()[1:-1]))
    assert np.array_equal(theirs[row - 1 : row + 2, col - 2 : col + 3], drawn.cells)


def test_the_paper_layout_has_the_size_that_is_quoted_for_the_papers_sample():
    assert reduce(read_circuit("(a & b) | ~a")).board.cells.shape == (21, 57)


def test_a_circuit_keeps_its_board():
    """Pictures lay a board's circuit out again, and stored sizes depend on the board too."""
    boards = (
        reduce(one, layout="kaye", free=free).board
        for one in [*circuits(8), kcnf(0, variables=30).subject]
        for free in (False, True)
    )
    assert hashlib.sha256("".join(map(cells_sha256, boards)).encode()).hexdigest()[:16] == "c1a910b214027686"
