"""A design as a `Tile`."""

from string import ascii_lowercase

import numpy as np

from pipeline.core.errors import LimitError
from pipeline.reduction.search.designs import TileDesign
from pipeline.reduction.search.request import INPUTS, SIDES, TileRequest
from pipeline.reduction.tile import MARKS, Tile, walled

_SPARE_LETTERS = [letter for letter in ascii_lowercase if letter not in f"{INPUTS}f"]


def tile_of(request: TileRequest, design: TileDesign, name: str) -> Tile:
    """It has the marks that every tile has where it can, and letters of its own for the rest."""
    standard = {
        sum((table >> state % 4 & 1) << state for state in request.states): mark for mark, table in _usable(request)
    }
    letters = {name: request.table_of(name) for name in INPUTS[: request.inputs]}
    spare = iter(_SPARE_LETTERS)

    def mark_for(table: int) -> str:
        for letter, own in letters.items():
            if table in (own, own ^ request.always):
                return letter if table == own else letter.upper()
        if table in standard:
            return standard[table]
        if (new := next(spare, None)) is None:
            raise LimitError("the tile that was found needs more letters than a drawing has")
        letters[new] = table
        return new

    marks = np.full(design.size, ".")
    for cell, table in sorted(design.tables.items()):
        marks[cell] = mark_for(table)
    lines = [list(letters), *([str(table >> state & 1) for table in letters.values()] for state in request.states)]
    solutions = "\n".join(map(" ".join, lines)) if letters.keys() - {"p", "q"} else ""
    sides = "".join(side for side in SIDES if any(port.side == side for port in request.ports))
    return Tile(name, walled(marks), solutions=solutions, shared=sides)


def _usable(request: TileRequest) -> list[tuple[str, int]]:
    """The standard marks read both p and q."""
    return list(MARKS.items()) if request.inputs > 1 else []
