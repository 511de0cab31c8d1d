"""Hyperbolic tilings, and solving, counting and storing boards on them."""

import json
from collections import Counter
from itertools import pairwise

import numpy as np
import oracles
import pytest

from pipeline import HyperbolicBoard, InputError, count, read_board, solve, write_board
from pipeline.generators.grids import hyperbolic
from pipeline.model import tiling
from pipeline.solving.backends import BACKENDS


def ring_sizes(adjacent, rings):
    seen, ring, sizes = {0}, {0}, []
    for _ in range(rings):
        sizes.append(len(ring))
        ring = {other for tile in ring for other in adjacent[tile] if other >= 0} - seen
        seen |= ring
    return sizes


def test_rings_have_their_known_sizes():
    assert ring_sizes(tiling.neighbours(7, 3, 5000).tolist(), 8) == [1, 7, 21, 56, 147, 385, 1008, 2639]
    assert ring_sizes(tiling.neighbours(5, 4, 5000).tolist(), 6) == [1, 10, 40, 150, 560, 2090]
    corners = [set(outline) for outline in tiling.corners(5, 4, 5000).tolist()]
    around = enumerate(tiling.neighbours(5, 4, 5000).tolist())
    across_edges = [[t for t in others if t >= 0 and len(corners[t] & corners[tile]) == 2] for tile, others in around]
    assert ring_sizes(across_edges, 6) == [1, 5, 15, 40, 105, 275]


@pytest.mark.parametrize(("p", "q"), [(7, 3), (8, 3), (5, 4), (4, 5), (6, 4), (5, 5), (4, 7)])
def test_the_tiles_form_a_disc_with_q_at_each_inner_corner(p, q):
    outlines = tiling.corners(p, q, 2000).tolist()
    edges = set()
    for outline in outlines:
        assert not edges or (outline[1], outline[0]) in edges
        own = set(pairwise([*outline, outline[0]]))
        assert len(own) == p and edges.isdisjoint(own)
        edges |= own
    rim = {a for a, b in edges if (b, a) not in edges}
    meeting = Counter(corner for outline in outlines for corner in outline)
    assert {number for corner, number in meeting.items() if corner not in rim} == {q}
    assert len(meeting) - len({frozenset(edge) for edge in edges}) + len(outlines) == 1


@pytest.mark.parametrize("backend", BACKENDS.built_in)
def test_every_backend_solves_hyperbolic_boards(backend):
    random = np.random.default_rng(24)
    for seed in range(30):
        p, q = [(7, 3), (5, 4)][seed % 2]
        board = hyperbolic(seed, p=p, q=q, tiles=18, density=random.random(), revealed=0.7, total=seed % 3 > 0).subject
        board.cells[0, random.integers(18, size=6)] = [-2, -2, -2, -2, 1, 9 if q == 4 else 2] if seed % 4 == 0 else -2
        board = board if board.num_unrevealed < 15 else board.with_mines(0)
        solutions = oracles.brute_solutions(board)
        assert solve(board, backend=backend, presolve=seed % 5 == 0).answer == (
            "consistent" if solutions else "inconsistent"
        )
        assert count(board) == len(solutions)
    board = hyperbolic(0, tiles=24).subject
    assert solve(board, backend=backend, presolve=False).answer == "consistent"


def test_a_hyperbolic_board_round_trips_and_no_grid_format_takes_it(tmp_path):
    board = HyperbolicBoard(5, 4, [10] + [-1] * 9 + [-2], 10)
    write_board(board, tmp_path / "b.hyp")
    assert read_board(tmp_path / "b.hyp") == board and count(board) == 1
    with pytest.raises(InputError, match="cannot hold a hyperbolic"):
        write_board(board, tmp_path / "b.mine")
    with pytest.raises(InputError, match="needs p >= 4"):
        HyperbolicBoard(4, 4, [0])


def test_the_experiment_records_and_plots_widths(sweeplab):
    small = "generators.hyperbolic.tiles=[25,100,400]", "samples=1", "backend=decomposition", "presolve=false"
    trials = sweeplab.run("experiment=hyperbolic", *small).results.trials
    assert len(trials) == 9 and trials["verified"].all() and trials["width"].min() > 0
    assert {"figures/width.png", "figures/scaling.png"} <= set(
        json.loads(sweeplab.in_process("report", "out", "--json").out)["files"]
    )
