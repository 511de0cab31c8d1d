"""What a plan's tiles say about its signals: which tiles are gates, and which literals meet at their ports.

A stamp names a tile's inputs but not its result, and a layout may give one wire several literals along its way. Both
gaps are closed by the rules of tiles: two ports that face each other hold one mine between them, and a shared port is
one cell. So the literals on the two sides are equal for all inputs.

A *junction* is a tile with a port that depends on both inputs. A crossing is none, since each of its ports has one:

>>> from pipeline.reduction.paper.tiles import CROSSING, OR_GATE
>>> result_table(CROSSING) is None, f"{result_table(OR_GATE):04b}"
(True, '1110')
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.logic import literal_of, negated_if, negation, variable_of
from pipeline.model.circuit import Gate
from pipeline.reduction.plan import FloorPlan, stamps_of
from pipeline.reduction.tile import STATES, Port, Tile

# Truth tables, with a bit for each state 2q + p.
_P, _Q, _XOR, _ALWAYS = 0b1010, 0b1100, 0b0110, 0b1111
_ON_ONE_INPUT = {0, _ALWAYS, _P, _P ^ _ALWAYS, _Q, _Q ^ _ALWAYS}
_ACROSS, _DOWN, _SHARED = _JOINS = range(3)  # the ways in which two ports meet
NO_RESULT = -1


class Area(NamedTuple):
    top: int
    left: int
    rows: int
    cols: int

    def grown(self, margin: int) -> "Area":
        return Area(self.top - margin, self.left - margin, self.rows + 2 * margin, self.cols + 2 * margin)

    def touches(self, tile: Tile, rows: Ints, cols: Ints) -> Bools:
        """Which of the tile's copies with these corners lie at least partly inside."""
        down, right = rows - self.top, cols - self.left
        return (down > -tile.height) & (down < self.rows) & (right > -tile.width) & (right < self.cols)


class TileCopies(NamedTuple):
    """All stamps of one tile in one part. `result` has a literal for each junction, and else `NO_RESULT`."""

    tile: Tile
    part: str
    rows: Ints
    cols: Ints
    p: Ints
    q: Ints
    result: Ints


class Survey(NamedTuple):
    """`gates` define the junctions' results, as further signals. `stamped` says which signals are on the board."""

    copies: list[TileCopies]
    gates: list[Gate]
    stamped: Bools


def surveyed(plan: FloorPlan, area: Area, num_signals: int) -> Survey:
    """The stamps that touch `area`, for a plan whose last network has so many signals."""
    stamped = np.zeros(num_signals, bool)
    found = defaultdict(list)
    for group in stamps_of(plan):
        stamped[variable_of(group.p)] = stamped[variable_of(group.q)] = True
        if (near := area.touches(group.tile, group.rows, group.cols)).any():
            found[group.tile, group.part].append([array[near] for array in (group.rows, group.cols, group.p, group.q)])

    copies: list[TileCopies] = []
    gates: list[Gate] = []
    for (tile, part), batches in found.items():
        rows, cols, p, q = np.hstack(batches).astype(np.int64)
        result = np.full_like(p, NO_RESULT)
        if (table := result_table(tile)) is not None:
            result = literal_of(num_signals + len(gates) + np.arange(len(p)))
            gates += _gates(table, p, q)
        copies.append(TileCopies(tile, part, rows, cols, p, q, result))
    return Survey(copies, gates, np.append(stamped, np.ones(len(gates), bool)))


def open_states(tile: Tile) -> Ints:
    """For each covered cell, a bit for each state of the inputs in which the tile's solutions differ there."""
    differs = np.array([(solutions != solutions[0]).any(axis=0) for solutions in tile.drawn])
    return (1 << np.array(STATES)) @ differs


def result_table(tile: Tile) -> int | None:
    """What a junction works out, as the table of an OR or an XOR. None if the tile has no result, or several."""
    tables = {_as_or(table) for _, _, table in _port_tables(tile) if table not in _ON_ONE_INPUT}
    return tables.pop() if len(tables) == 1 else None


def _as_or(table: int) -> int:
    """The table or its opposite, whichever is an OR of literals or an XOR."""
    return table if table.bit_count() == 3 or table == _XOR else table ^ _ALWAYS


def _gates(table: int, p: Ints, q: Ints) -> list[Gate]:
    if table == _XOR:
        return [("xor", pair) for pair in zip(p.tolist(), q.tolist(), strict=True)]
    when_false = (table ^ _ALWAYS).bit_length() - 1  # the one state in which both operands are false
    operands = negated_if(p, when_false & 1).tolist(), negated_if(q, when_false >> 1).tolist()
    return [("or", pair) for pair in zip(*operands, strict=True)]


def _port_tables(tile: Tile) -> Iterator[tuple[Port, bool, int]]:
    """Each port that the inputs decide, whether it is shared, and its table."""
    cells = zip(tile.covered.tolist(), tile.tables.tolist(), open_states(tile).tolist(), strict=True)
    table_at = {(row, col): table for (row, col), table, is_open in cells if not is_open}
    for is_shared, ports in ((False, tile.ports), (True, tile._ports_on(tile.shared))):
        yield from ((port, is_shared, table_at[port.cell(0)]) for port in ports if port.cell(0) in table_at)


def equal_literals(copies: Sequence[TileCopies], cols: int) -> list[tuple[int, int]]:
    """The pairs of different literals that are equal, because they meet at a port of a board so many cells wide."""
    ends = [end for group in copies for end in _ends(group, pitch=cols + 2)]
    if not ends:
        return []
    places, literals = (np.concatenate(column) for column in zip(*ends, strict=True))
    order = np.argsort(places, kind="stable")
    places, literals = places[order], literals[order]
    meets = (places[1:] == places[:-1]) & (literals[1:] != literals[:-1])
    return list(zip(literals[:-1][meets].tolist(), literals[1:][meets].tolist(), strict=True))


def _ends(group: TileCopies, pitch: int) -> Iterator[tuple[Ints, Ints]]:
    """For each port, a number for where it meets another, and a literal that is the same as seen from both."""
    literal_for = {_P: group.p, _Q: group.q}
    if (made := result_table(group.tile)) is not None:
        literal_for[made] = group.result
    for port, is_shared, table in _port_tables(group.tile):
        is_opposite = table not in literal_for
        if (literal := literal_for.get(table ^ _ALWAYS if is_opposite else table)) is None:
            continue
        held = negated_if(literal, is_opposite)
        row, col = port.cell(0 if is_shared else 1)
        join = _SHARED if is_shared else _ACROSS if port.side in "WE" else _DOWN
        cell = (group.rows + row + 1) * pitch + group.cols + col + 1  # a joint may hang over the edge
        yield cell * len(_JOINS) + join, negation(held) if join != _SHARED and port.side in "NW" else held
