"""Traces a board back to its circuit, for pictures: which part each cell belongs to, and which signal it carries.

A stamp names a tile's inputs but not its result, and a layout may give one wire several literals along its way. The
rules of tiles fill both gaps. Two facing ports hold exactly one mine, and a shared port is a single cell, so the
literals on the two sides of a port are equivalent.

A *junction* is a tile with a port that depends on both inputs, such as an OR gate but not a crossing. Its result
becomes a new signal, after those of the plan's last network. A *wire* is a set of signals that are equal or opposite
for all inputs, and one of them represents the set. Wires are merged and matched to the circuit in three steps:

1. Signals that the network's lineage maps to the same signal of the circuit are one wire. So are those that meet at a
   port.
2. A wire that is no signal of the circuit counts as a piece of the first matched wire that is computed from it.
3. Nothing reads an asserted OR, so no port identifies it. It is matched to the network's OR with the same operands.

Every step is exact. A wire that none of them reaches stays unmatched.

The compact board of x1 OR x2 is one asserted OR, which step 3 matches to the circuit's gate, signal 2:

>>> from pipeline.model.circuit import Circuit
>>> from pipeline.reduction.reducer import plan_board
>>> circuit = Circuit(["x1", "x2"], [("or", [0, 1])], {"y": 2})
>>> plan = plan_board(circuit, "compact", {"y": True}, False, traced=True)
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
from pipeline.reduction.tile import STATES, TABLE_P, TABLE_Q, TABLE_TRUE, TABLE_XOR, Port, Tile, as_or

NO_RESULT = -1
NOT_CARRIED = -1
_MARGIN = 1500  # cells around a window in which wires are followed, which bounds the work on a huge board
_ONE_INPUT_TABLES = {table ^ flip for table in (0, TABLE_P, TABLE_Q) for flip in (0, TABLE_TRUE)}
_ACROSS, _DOWN, _SHARED = _CONNECTIONS = range(3)  # the ways in which two ports meet


class Area(NamedTuple):
    top: int
    left: int
    rows: int
    cols: int

    def touches(self, tile: Tile, rows: Ints, cols: Ints) -> Bools:
        """Return which of the tile's copies with these corners lie at least partly inside."""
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


class Wiring(NamedTuple):
    """The wires of a board. An *origin* is a signal of the circuit, or the goal."""

    copies: list[TileCopies]  # their literals are those that represent wires
    junctions: list[Gate]  # further gates of the plan's last network
    carriers: Ints  # by origin: the literal of its wire, or `NOT_CARRIED`
    wires: Ints  # by signal: the literal of its wire
    # The rest are by signal too, and have a meaning only for a signal that represents a wire.
    on_board: Bools
    kinships: Ints  # how the wire relates to its origin, as an `OriginKind`, or 0 if it is unmatched
    origins: Ints


def part_map(plan: FloorPlan, names: Sequence[str], window: Sequence[int], shape: tuple[int, int]) -> Ints:
    """Return the part of each block in the window (top, left, rows, cols, step): its index in `names` plus 1, or 0."""
    top, left, rows, cols, step = window
    parts = np.zeros(shape, np.uint8)
    for group in stamps_of(plan):
        # A tile extends as far as its flags. If blocks are large, every `step`-th cell of it is enough.
        cells = np.vstack([group.tile.covered, group.tile.flags])
        (north, west), (south, east) = cells.min(axis=0), cells.max(axis=0)
        tops, lefts = group.rows - top, group.cols - left
        visible = (tops + south >= 0) & (tops + north < rows) & (lefts + east >= 0) & (lefts + west < cols)
        if not visible.any():
            continue
        tops, lefts = tops[visible], lefts[visible]
        for down, right in product(range(north, south + 1, step), range(west, east + 1, step)):
            row, col = tops + down, lefts + right
            inside = (row >= 0) & (row < rows) & (col >= 0) & (col < cols)
            parts[row[inside] // step, col[inside] // step] = names.index(group.part) + 1
    return parts


def trace_wiring(plan: FloorPlan, window: Area, origins: int) -> Wiring:
    """Return the wiring inside a window of a traced plan. `origins` counts the circuit's signals, plus the goal."""
    network = plan.logic[-1][0]
    area = Area(window.top - _MARGIN, window.left - _MARGIN, window.rows + 2 * _MARGIN, window.cols + 2 * _MARGIN)
    nearby, junctions, stamped = _collect_copies(plan, area, network.num_signals)
    inputs: list[Gate] = [("input", ())] * network.first_gate
    wires = _Wires([*inputs, *network.gates, *junctions], _last_lineage(plan))
    for one, other in _equal_literals(nearby, plan.cols):
        wires.join(one, other)
    wires.match_pieces()
    wires.match_asserted_ors(network.num_signals, stamped)
    wires.match_pieces()

    wire_of = np.array([wires.find(literal) for literal in range(literal_of(len(stamped)))])
    by_signal = wire_of[::2]
    carriers = np.full(origins, NOT_CARRIED)
    carriers[list(wires.carriers)] = wire_of[list(wires.carriers.values())]
    on_board = np.zeros_like(stamped)
    on_board[variable_of(by_signal[stamped])] = True
    kinships, owners = np.array([wires.roles.get(signal, (0, NO_ORIGIN)) for signal in range(len(by_signal))]).T
    copies = [_crop_and_relabel(group, window, wire_of) for group in nearby]
    return Wiring([one for one in copies if len(one.p)], junctions, carriers, by_signal, on_board, kinships, owners)


def ambiguous_states(tile: Tile) -> Ints:
    """Return, for each covered cell, a bit for each state in which the tile's solutions disagree on that cell."""
    differs = np.array([(solutions != solutions[0]).any(axis=0) for solutions in tile.drawn_solutions])
    return (1 << np.array(STATES)) @ differs


def result_table(tile: Tile) -> int | None:
    """Return the function that a junction computes, as the table of an OR or XOR. None for no result, or several.

    >>> from pipeline.reduction.paper.tiles import CROSSING, OR_GATE
    >>> result_table(CROSSING) is None, f"{result_table(OR_GATE):04b}"
    (True, '1110')
    """
    tables = {
        table if table.bit_count() == 3 or table == TABLE_XOR else table ^ TABLE_TRUE
        for _, _, table in _port_tables(tile)
        if table not in _ONE_INPUT_TABLES
    }
    return tables.pop() if len(tables) == 1 else None


def _port_tables(tile: Tile) -> Iterator[tuple[Port, bool, int]]:
    """Yield each port that the inputs determine, whether it is shared, and its truth table."""
    ambiguous = ambiguous_states(tile)
    for is_shared, ports in ((False, tile.ports), (True, tile.shared_ports)):
        for port in ports:
            if not ambiguous[index := tile.cell_index[port.cell(0)]]:
                yield port, is_shared, int(tile.tables[index])


def _collect_copies(plan: FloorPlan, area: Area, num_signals: int) -> tuple[list[TileCopies], list[Gate], Bools]:
    """Return the copies that touch `area`, a gate for each junction among them, and which signals are on the board.

    The junctions' signals are numbered from `num_signals`.
    """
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
            gates += _junction_gates(table, p, q)
        copies.append(TileCopies(tile, part, rows, cols, p, q, result))
    return copies, gates, np.append(stamped, np.ones(len(gates), bool))


def _junction_gates(table: int, p: Ints, q: Ints) -> list[Gate]:
    if table == TABLE_XOR:
        return [("xor", pair) for pair in zip(p.tolist(), q.tolist(), strict=True)]
    form = as_or(table)
    operands = negated_if(p, form.negates_p).tolist(), negated_if(q, form.negates_q).tolist()
    return [("or", pair) for pair in zip(*operands, strict=True)]


def _equal_literals(copies: Sequence[TileCopies], cols: int) -> list[tuple[int, int]]:
    """Return the pairs of different literals that meet at a port, on a board that is `cols` cells wide."""
    ends = [end for group in copies for end in _port_ends(group, pitch=cols + 2)]
    if not ends:
        return []
    keys, literals = (np.concatenate(column) for column in zip(*ends, strict=True))
    order = np.argsort(keys, kind="stable")
    keys, literals = keys[order], literals[order]
    meets = (keys[1:] == keys[:-1]) & (literals[1:] != literals[:-1])
    return list(zip(literals[:-1][meets].tolist(), literals[1:][meets].tolist(), strict=True))


def _port_ends(group: TileCopies, pitch: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield keys and literals for each port of the copies. Two ports that meet get equal keys and equal literals."""
    literal_for = {TABLE_P: group.p, TABLE_Q: group.q}
    if (computed := result_table(group.tile)) is not None:
        literal_for[computed] = group.result
    for port, is_shared, table in _port_tables(group.tile):
        is_opposite = table not in literal_for
        if (literal := literal_for.get(table ^ TABLE_TRUE if is_opposite else table)) is None:
            continue
        literal = negated_if(literal, is_opposite)
        row, col = port.cell(0 if is_shared else 1)
        connection = _SHARED if is_shared else _ACROSS if port.side in "WE" else _DOWN
        cell = (group.rows + row + 1) * pitch + group.cols + col + 1  # a joint may hang over the edge
        if not is_shared and port.side in "NW":  # facing ports are opposite, so one of the two is negated
            literal = negation(literal)
        yield cell * len(_CONNECTIONS) + connection, literal


def _crop_and_relabel(group: TileCopies, window: Area, wire_of: Ints) -> TileCopies:
    """Keep the copies inside the window, and replace each literal by that of its wire."""
    inside = window.touches(group.tile, group.rows, group.cols)
    result = np.where(group.result == NO_RESULT, NO_RESULT, wire_of[group.result])
    columns = group.rows, group.cols, wire_of[group.p], wire_of[group.q], result
    return TileCopies(group.tile, group.part, *(column[inside] for column in columns))


def _last_lineage(plan: FloorPlan) -> Lineage:
    """Return the lineage of the plan's last network. If a layout recorded none, only the network's inputs are known."""
    sources: Sequence[int] = [literal_of(signal) for signal in plan.logic[0][0].inputs]
    lineage = Lineage.of(sources)
    for network, next_sources in plan.logic:
        numbered = enumerate(sources, 1)
        inputs = ((variable_of(source), literal_of(signal, is_negated(source))) for signal, source in numbered)
        lineage, sources = network._lineage or lineage.translated(inputs), next_sources
    return lineage


class _Role(NamedTuple):
    origin_kind: OriginKind
    origin: int


class _Wires:
    """A union-find over literals. `gates` has an entry for each signal, and `roles` one for each matched wire."""

    def __init__(self, gates: Sequence[Gate], lineage: Lineage) -> None:
        self._gates = gates
        self._parent = [literal_of(signal) for signal in range(len(gates))]
        self.roles: dict[int, _Role] = {}
        self.carriers: dict[int, int] = {}  # by origin
        for literal, origin_kind, origin in sorted(lineage.links, key=lambda link: link.origin_kind):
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
        """Merge the wires of two equal literals. Two signals of the circuit stay apart, even though they are equal."""
        if not (self._is_origin(one) and self._is_origin(other)):
            self._merge(one, other)

    def _is_origin(self, literal: int) -> bool:
        role = self.roles.get(self._wire(literal))
        return role is not None and role.origin_kind == OriginKind.SAME

    def _merge(self, one: int, other: int) -> None:
        """The representative is a signal of the circuit if possible, else a matched wire, else the earlier one."""

        def rank(literal: int) -> tuple[bool, bool, int]:
            return not self._is_origin(literal), variable_of(literal) not in self.roles, literal

        kept, dropped = sorted((self.find(one), self.find(other)), key=rank)
        if variable_of(kept) != variable_of(dropped):
            self._parent[variable_of(dropped)] = negated_if(kept, is_negated(dropped))
            self.roles.pop(variable_of(dropped), None)

    def match_pieces(self) -> None:
        """Do step 2: give the unmatched operands of each matched wire, to any depth, the same origin."""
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

    def match_asserted_ors(self, first_junction: int, stamped: Bools) -> None:
        """Do step 3: join each unmatched OR junction that nothing reads to the network's OR of the same operands."""
        unmatched = list(self._ors(range(first_junction, len(self._gates)), matched=False))
        read = {self._wire(arg) for signal in unmatched for arg in self._gates[signal][1]}
        ends = [signal for signal in unmatched if self._wire(literal_of(signal)) not in read]
        if not ends:
            return
        # An OR that only feeds larger ORs is no clause. Leaving those out keeps a long chain from being quadratic.
        reads = {arg for _, args in self._gates[:first_junction] if len(args) > 1 for arg in args}
        clauses = {
            self._flat_operands(signal, stamped): signal
            for signal in self._ors(reversed(range(first_junction)), matched=True)
            if literal_of(signal, negated=True) in reads or literal_of(signal) not in reads
        }
        for signal in ends:
            if (clause := clauses.get(self._flat_operands(signal, stamped))) is not None:
                self.join(literal_of(clause), literal_of(signal))

    def _ors(self, signals: Iterable[int], matched: bool) -> Iterator[int]:
        for signal in signals:
            if self._gates[signal][0] == "or" and (self._wire(literal_of(signal)) in self.roles) == matched:
                yield signal

    def _flat_operands(self, signal: int, stamped: Bools) -> frozenset[int]:
        """Return an OR's operands with nested ORs expanded, except for signals of the circuit that are on the board."""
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
