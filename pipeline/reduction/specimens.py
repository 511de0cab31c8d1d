"""A tile on a board of its own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.logic import FALSE, TRUE
from pipeline.model.board import FLAG, Board
from pipeline.reduction import canvas
from pipeline.reduction.plan import FloorPlan, Stamps
from pipeline.reduction.tile import Tile

_ROOM = 4  # around a tile: a joint, a stub, its flags and their clues
_TO_STUB = 2
# By the side of the port that it faces.
_STUBS = {"N": Tile("stub", "p", sides="S"), "S": Tile("stub", "p", sides="N")}
_STUBS |= {"W": Tile("stub", "p", sides="E"), "E": Tile("stub", "p", sides="W")}


class Specimen(NamedTuple):
    """`cells` are the tile's covered ones and then its stubs. `solutions` says which hold mines in each drawn solution.

    `states` has the inputs of each of those, as 2q + p.
    """

    board: Board
    cells: Ints
    solutions: Ints
    states: list[int]

    def placement(self, solution: Ints) -> Bools:
        mines = self.board.cells == FLAG
        mines[tuple(self.cells.T)] = solution
        return mines


def specimen(tile: Tile) -> Specimen:
    """Each port faces a stub: one covered cell, which stands for the next tile and is walled in by flags."""
    if tile.shared:
        tile = replace(tile, sides=tile.sides + tile.shared)
    index_of = {(row, col): index for index, (row, col) in enumerate(tile.covered.tolist())}
    ports = [index_of[port.cell(0)] for port in tile.ports]
    stubs = [np.add(port.cell(_TO_STUB), _ROOM) for port in tile.ports]
    stamps = [Stamps(tile, "", _ROOM, _ROOM, FALSE)]
    for port, index, (row, col) in zip(tile.ports, ports, stubs, strict=True):
        stamps.append(Stamps(_STUBS[port.side], "", row, col, FALSE if tile.mines[0, index] else TRUE))
    plan = FloorPlan(rows=tile.height + 2 * _ROOM, cols=tile.width + 2 * _ROOM, stamps=stamps, inputs=[])
    cells = canvas.draw(plan)[0].cells

    used = np.argwhere(cells != 0)
    (top, left), (bottom, right) = used.min(axis=0), used.max(axis=0)
    state_of = {tuple(row): state for state, rows in reversed(list(enumerate(tile.drawn))) for row in rows.tolist()}
    own = np.array(sorted(state_of, key=state_of.__getitem__), np.int8)
    return Specimen(
        board=Board(cells[top : bottom + 1, left : right + 1]),
        cells=np.vstack([tile.covered + _ROOM, *stubs]) - (top, left),
        solutions=np.hstack([own, 1 - own[:, ports]]),
        states=sorted(state_of.values()),
    )
