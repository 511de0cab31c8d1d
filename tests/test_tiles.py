"""Each tile alone on a board, solved exhaustively: its solutions must be exactly its truth table."""

from itertools import product

import numpy as np
import oracles
import pytest

from pipeline import Board, FloorPlan, Stamps
from pipeline.reduction.compact import tiles as compact
from pipeline.reduction.paper import tiles
from pipeline.reduction.plan import draw_board


def alone(tile):
    """Return a board with the tile two cells from each edge, and flags in front of all its ports."""
    plan = FloorPlan(rows=tile.height + 4, cols=tile.width + 4, stamps=[Stamps(tile, "", 2, 2, 0)], inputs=[])
    return draw_board(plan)[0].with_mines(None)


SAME, OPPOSITE = {(0, 0), (1, 1)}, {(0, 1), (1, 0)}
PAIRS = list(product((0, 1), repeat=2))
# The tile, its published shape and mine counts, its ports, and the values that they may take together.
# A tile's first port holds the negation of what enters it, so a wire's two ports are opposite.
CASES = [
    (tiles.WIRE, (5, 5), {2}, [(2, 0), (2, 4)], OPPOSITE),
    (tiles.VERTICAL_WIRE, (5, 5), {2}, [(0, 2), (4, 2)], OPPOSITE),
    (tiles.INVERTER, (5, 5), {2}, [(2, 0), (2, 4)], SAME),
    (tiles.SPLIT, (5, 5), {1, 4}, [(0, 2), (2, 0), (2, 4), (4, 2)], {(0,) * 4, (1,) * 4}),
    (tiles.CROSSING, (5, 5), {3}, [(2, 0), (2, 4), (0, 2), (4, 2)], {(1 - p, p, 1 - q, q) for p, q in PAIRS}),
    (tiles.OR_GATE, (7, 6), {3}, [(0, 0), (6, 0), (3, 5)], {(u, v, 1 - (u | v)) for u, v in PAIRS}),
    (tiles.WIRE_GATE, (1, 6), {2}, [(0, 0), (0, 5)], OPPOSITE),
    (tiles.FINAL_INVERTER, (1, 3), {1}, [(0, 0), (0, 2)], OPPOSITE),
    *(
        (tiles.displacement(k), (3 * abs(k) + 1, 3), {1 + abs(k)}, [(max(0, -3 * k), 0), (max(0, 3 * k), 2)], OPPOSITE)
        for k in range(-4, 5)
    ),
]


@pytest.mark.parametrize(("tile", "shape", "mines", "ports", "table"), CASES, ids=[case[0].name for case in CASES])
def test_tile_computes_its_truth_table(tile, shape, mines, ports, table):
    board = alone(tile)
    solutions = oracles.brute_solutions(board)
    assert (tile.height, tile.width) == shape
    assert {len(solution) for solution in solutions} == mines
    seen = [tuple(int((row + 2, col + 2) in solution) for row, col in ports) for solution in solutions]
    assert sorted(seen) == sorted(table)
    drawn = {frozenset(map(tuple, (tile.covered[row == 1] + 2).tolist())) for row in tile.mines}
    assert drawn == set(solutions)


def port_values(function):
    return {tuple(map(int, function(p, q))) for p, q in PAIRS}


# The values of each tile's ports, in the order of its sides.
COMPACT_CASES = {
    compact.TRACK: SAME,
    compact.WIRE: OPPOSITE,
    compact.CROSSING: port_values(lambda p, q: (not q, q, not p, p)),
    compact.TAP: port_values(lambda p, q: (not q, q, q)),
    compact.NEGATING_TAP: port_values(lambda p, q: (not q, q, not q)),
    compact.GATE: port_values(lambda p, q: (not q, q, not p, p or q)),
    compact.NEGATING_GATE: port_values(lambda p, q: (not q, q, not p, p or not q)),
    compact.TURN: SAME,
    compact.MEET: port_values(lambda p, q: (not p, not q, not (p or q))),
}


@pytest.mark.parametrize("tile", compact.ALL, ids=lambda tile: tile.name)
def test_every_variant_of_a_compact_tile_computes_its_truth_table(tile):
    for westward, south in product((False, True), ("loose", "none")):
        if south == "none" and tile in (compact.TURN, compact.MEET, compact.WIRE):
            continue
        west, east = (6, 2) if westward else (2, 6)
        where = {"N": (2, 4), "S": (6, 4), "W": (4, west), "E": (4, east)}
        kept = [i for i, side in enumerate(tile.sides) if (side, south) != ("S", "none")]
        solutions = oracles.brute_solutions(alone(compact.variant(tile, westward, "loose", south)))
        seen = [tuple(int(where[tile.sides[i]] in solution) for i in kept) for solution in solutions]
        assert sorted(seen) == sorted(tuple(row[i] for i in kept) for row in COMPACT_CASES[tile])


def test_two_facing_ports_are_the_published_not_gadget():
    assert Board(alone(tiles.FINAL_INVERTER).cells[1:4, 2:5]) == oracles.board("F3F ?5? F3F")


def test_every_tile_has_a_case():
    assert {tile for tile in vars(tiles).values() if isinstance(tile, tiles.Tile)} <= {case[0] for case in CASES}
    assert np.array_equal(tiles.VERTICAL_WIRE.marks, tiles.WIRE.marks.T)
