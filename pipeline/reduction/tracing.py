"""Ties the signals on a board to the circuit that the board was made from.

A *wire* is a set of signals that are equal or opposite for all inputs, and one of them stands for the set. Signals
come from the plan's last network, and from its junctions. They are joined and explained in three steps:

1. Those that the lineage calls the same signal of the circuit are one wire. So are those that meet at a port.
2. A wire that is no signal of the circuit is a piece of the first wire that is made from it, and is explained already.
3. An asserted OR leads nowhere, so no port says what it is. It is the network's OR with the same operands.

Every step is exact, and what none of them reaches stays unexplained.

The compact board of x1 OR x2 is one asserted OR, which step 3 finds to be the circuit's gate, signal 2:

>>> from pipeline.model.circuit import Circuit
>>> from pipeline.reduction.reducer import plan_board as planned
>>> plan = planned(Circuit(["x1", "x2"], [("or", [0, 1])], {"y": 2}), "compact", {"y": True}, False, traced=True)
>>> wiring = trace_wiring(plan, Area(0, 0, plan.rows, plan.cols), origins=4)
>>> [group.result.tolist() for group in wiring.copies if group.part == "output"] == [[wiring.carriers[2]]]
True
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.model.circuit import Gate
from pipeline.model.logic import is_negated, literal_of, negated_if, negation, variable_of
from pipeline.model.network import NO_ORIGIN, Lineage, OriginKind
from pipeline.reduction.plan import FloorPlan, stamps_of
from pipeline.reduction.tile import STATES, Port, Tile

# What a plan's tiles say about its signals: which tiles are gates, and which literals meet at their ports.
#
# A stamp names a tile's inputs but not its result, and a layout may give one wire several literals along its way. Both
# gaps are closed by the rules of tiles: two ports that face each other hold one mine between them, and a shared port is
# one cell. So the literals on the two sides are equal for all inputs.
#
# A *junction* is a tile with a port that depends on both inputs. A crossing is none, since each of its ports has one:
#
# >>> from pipeline.reduction.paper.tiles import CROSSING, OR_GATE
# >>> result_table(CROSSING) is None, f"{result_table(OR_GATE):04b}"
# (True, '1110')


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


def ambiguous_states(tile: Tile) -> Ints:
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
    cells = zip(tile.covered.tolist(), tile.tables.tolist(), ambiguous_states(tile).tolist(), strict=True)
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


NOT_CARRIED = -1
_MARGIN = 1500  # cells around a window in which wires are followed: a bound on the work for a huge board


class Wiring(NamedTuple):
    """`junctions` are further gates of the plan's last network. The literals in `copies` are those of wires.

    `carriers` has a wire's literal for each origin, or `NOT_CARRIED`. The other arrays have an entry for each signal:
    the literal of its wire and, if it stands for one, whether that is on the board, and its `OriginKind` (or 0) to which
    origin.
    """

    copies: list[TileCopies]
    junctions: list[Gate]
    carriers: Ints
    wires: Ints
    on_board: Bools
    kinships: Ints
    origins: Ints


def trace_wiring(plan: FloorPlan, window: Area, origins: int) -> Wiring:
    """For the stamps in the window, of a traced plan. `origins` counts the circuit's signals, and one for the goal."""
    network = plan.logic[-1][0]
    survey = surveyed(plan, window.grown(_MARGIN), network.num_signals)
    inputs: list[Gate] = [("input", ())] * network.first_gate
    wires = _Wires([*inputs, *network.gates, *survey.gates], _last_lineage(plan))
    for one, other in equal_literals(survey.copies, plan.cols):
        wires.join(one, other)
    wires.explain_pieces()
    wires.join_asserted_ors(network.num_signals, survey.stamped)
    wires.explain_pieces()

    wire_of = np.array([wires.find(literal) for literal in range(literal_of(len(survey.stamped)))])
    by_signal = wire_of[::2]
    carriers = np.full(origins, NOT_CARRIED)
    carriers[list(wires.carriers)] = wire_of[list(wires.carriers.values())]
    on_board = np.zeros_like(survey.stamped)
    on_board[variable_of(by_signal[survey.stamped])] = True
    kinships, owners = np.array([wires.roles.get(signal, (0, NO_ORIGIN)) for signal in range(len(by_signal))]).T
    copies = [_on_wires(group, window, wire_of) for group in survey.copies]
    return Wiring([one for one in copies if len(one.p)], survey.gates, carriers, by_signal, on_board, kinships, owners)


def _on_wires(group: TileCopies, window: Area, wire_of: Ints) -> TileCopies:
    inside = window.touches(group.tile, group.rows, group.cols)
    result = np.where(group.result == NO_RESULT, NO_RESULT, wire_of[group.result])
    columns = group.rows, group.cols, wire_of[group.p], wire_of[group.q], result
    return TileCopies(group.tile, group.part, *(column[inside] for column in columns))


def _last_lineage(plan: FloorPlan) -> Lineage:
    """Of a network that a layout built by itself, only the inputs are known."""
    first = plan.logic[0][0]
    passed_on: Sequence[int] = [literal_of(signal) for signal in first.inputs]
    lineage = Lineage.of(passed_on)
    for network, passes in plan.logic:
        numbered = enumerate(passed_on, 1)
        inputs = ((variable_of(source), literal_of(signal, is_negated(source))) for signal, source in numbered)
        lineage, passed_on = network._lineage or lineage.translated(inputs), passes
    return lineage


class _Role(NamedTuple):
    origin_kind: OriginKind
    origin: int


class _Wires:
    """A union-find over literals. `gates` has an entry for each signal, and `roles` for each wire that is explained."""

    def __init__(self, gates: Sequence[Gate], lineage: Lineage) -> None:
        self._gates = gates
        self._parent = [literal_of(signal) for signal in range(len(gates))]
        self.roles: dict[int, _Role] = {}
        self.carriers: dict[int, int] = {}  # by origin
        for literal, origin_kind, origin in sorted(lineage.links, key=lambda descent: descent.origin_kind):
            self.roles.setdefault(self._wire(literal), _Role(origin_kind, origin))
            if origin_kind == OriginKind.SAME:
                self._merge(self.carriers.setdefault(origin, literal), literal)

    def find(self, literal: int) -> int:
        while (parent := self._parent[variable_of(literal)]) != literal_of(variable_of(literal)):
            literal = negated_if(parent, is_negated(literal))
        return literal

    def _wire(self, literal: int) -> int:
        return variable_of(self.find(literal))

    def join(self, one: int, other: int) -> None:
        """Two signals of the circuit stay apart, even if they are equal."""
        if not (self._is_origin(one) and self._is_origin(other)):
            self._merge(one, other)

    def _is_origin(self, literal: int) -> bool:
        role = self.roles.get(self._wire(literal))
        return role is not None and role.origin_kind == OriginKind.SAME

    def _merge(self, one: int, other: int) -> None:
        """The better explained of the two stands for both, and else the earlier."""

        def rank(literal: int) -> tuple[bool, bool, int]:
            return not self._is_origin(literal), variable_of(literal) not in self.roles, literal

        kept, dropped = sorted((self.find(one), self.find(other)), key=rank)
        if variable_of(kept) != variable_of(dropped):
            self._parent[variable_of(dropped)] = negated_if(kept, is_negated(dropped))
            self.roles.pop(variable_of(dropped), None)

    def explain_pieces(self) -> None:
        operands = defaultdict[int, list[int]](list)
        for signal, (_, args) in enumerate(self._gates):
            operands[self._wire(literal_of(signal))] += map(self._wire, args)
        for whole, (origin_kind, origin) in sorted(self.roles.items()):
            role = _Role(OriginKind.PIECE if origin_kind == OriginKind.SAME else origin_kind, origin)
            pending = list(operands[whole])
            while pending:
                if (wire := pending.pop()) not in self.roles and self._gates[wire][0] != "input":
                    self.roles[wire] = role
                    pending += operands[wire]

    def join_asserted_ors(self, first_junction: int, stamped: Bools) -> None:
        unexplained = list(self._ors(range(first_junction, len(self._gates)), explained=False))
        read = {self._wire(arg) for signal in unexplained for arg in self._gates[signal][1]}
        ends = [signal for signal in unexplained if self._wire(literal_of(signal)) not in read]
        if not ends:
            return
        # An OR that other ORs only take in is no clause. Leaving those out keeps a long chain from being quadratic.
        reads = {arg for _, args in self._gates[:first_junction] if len(args) > 1 for arg in args}
        clauses = {
            self._operands(signal, stamped): signal
            for signal in self._ors(reversed(range(first_junction)), explained=True)
            if literal_of(signal, negated=True) in reads or literal_of(signal) not in reads
        }
        for signal in ends:
            if (clause := clauses.get(self._operands(signal, stamped))) is not None:
                self.join(literal_of(clause), literal_of(signal))

    def _ors(self, signals: Iterable[int], explained: bool) -> Iterator[int]:
        for signal in signals:
            if self._gates[signal][0] == "or" and (self._wire(literal_of(signal)) in self.roles) == explained:
                yield signal

    def _operands(self, signal: int, stamped: Bools) -> frozenset[int]:
        """Of an OR, with the ORs among them spelt out, short of the circuit's own signals that are on the board."""
        pending, seen, operands = list(self._gates[signal][1]), set(), set()
        while pending:
            if (literal := pending.pop()) in seen:
                continue
            seen.add(literal)
            op, args = self._gates[variable_of(literal)]
            if op != "or" or is_negated(literal) or (stamped[variable_of(literal)] and self._is_origin(literal)):
                operands.add(literal)
            else:
                pending += args
        return frozenset(operands)


# A plan's parts as a plain array, for pictures.


def part_map(plan: FloorPlan, names: Sequence[str], window: Sequence[int], shape: tuple[int, int]) -> Ints:
    """For each block of the window (top, left, rows, cols, step), its part's place in `names`, from 1; else 0."""
    top, left, rows, cols, step = window
    parts = np.zeros(shape, np.uint8)
    for group in stamps_of(plan):
        # A tile's flags show its extent. Of a large block, a few of its cells are enough.
        cells = np.vstack([group.tile.covered, group.tile.flags])
        (high, west), (low, east) = cells.min(axis=0), cells.max(axis=0)
        first_rows, first_cols = group.rows - top, group.cols - left
        near = (
            (first_rows + low >= 0) & (first_rows + high < rows) & (first_cols + east >= 0) & (first_cols + west < cols)
        )
        first_rows, first_cols = first_rows[near], first_cols[near]
        for down, right in product(range(high, low + 1, step), range(west, east + 1, step)) if near.any() else ():
            row, col = first_rows + down, first_cols + right
            inside = (row >= 0) & (row < rows) & (col >= 0) & (col < cols)
            parts[row[inside] // step, col[inside] // step] = names.index(group.part) + 1
    return parts
