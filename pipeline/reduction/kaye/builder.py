"""Plans boards of Kaye's gadgets, as tightly as we can, so that a comparison with them is fair.

The circuit's steps become two-input AND gates, and `_Router` places those and their wires from west to east, each as
far west as it fits. A few orders of the gates and arrangements of the bays are tried, and the smallest board wins.
There is no randomness, and the effort is set by the circuit's size, so a circuit always gets the same board.
The clues around the outermost flags are left off the board.

Signals run east on *lanes*, three rows apart. Five lanes together make a *bay*, where AND gates stand one after
another. A *feeder* is the vertical wire that brings an operand. It leaves its lane by a splitter, or by a bend if no
other gate needs the signal, and needs a crossing only on lanes that carry a signal there. A gate has one port above and
one below, so if both operands come from the same side, the nearer one makes a *detour* round the gate:

    lane  ---------+------        a result waits on the middle lane of its bay, and moves
    lane  ---+-----|------        to a free lane only if another gate needs the bay first
             |     |
    bay      |    AND gate ----
             +-----+

Invariant: the inputs decide every covered cell outside the AND gates, and the asserted cells all hold mines exactly
when the goal is true.

x1 OR x2 is one gate with nothing around it. It is asserted by a flag on a cell that holds the gate's negation:

>>> network = Network(num_inputs=2)
>>> floor = plan(network, network.any_of([literal_of(1), literal_of(2)]), free=False)
>>> (floor.rows, floor.cols), floor.asserted
((11, 18), [(5, 7)])
"""

from bisect import insort
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import count, islice
from math import isqrt
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.model.board import Cell
from pipeline.model.logic import TRUE, literal_of, negated_if, negation, variable_of
from pipeline.model.network import Network
from pipeline.reduction.kaye import tiles
from pipeline.reduction.kaye.tiles import DOWN, EAST, UP, WIRE_LENGTH, StampCollector, can_run, simplest_run_inverts
from pipeline.reduction.plan import FloorPlan, Stamps, TileCounts, count_copies
from pipeline.reduction.scheduling import Step, build_steps, candidate_orders, measure_steps, nearest

_CONSTANT = variable_of(TRUE)
_IDLE = -1  # in place of a literal, on a lane that carries no signal
_FIRST_COL = 1
_PITCH = WIRE_LENGTH  # rows between lanes, so that a feeder meets every lane in the same phase
_HALF_BAY = 2  # lanes on each side of a bay's middle lane
_BAY_LANES = 2 * _HALF_BAY + 1

# Distances in cells, from the anchor of a tile to its joints.
_JUNCTION = 2  # of a bend or a splitter
_CROSSING = 3  # along the lane
_GATE_PORT = 3
_GATE_EXIT = 17
_GATE_HEIGHT = 5  # to its outermost flags; a detour runs on that row
_BAY_EDGE = _PITCH * (_HALF_BAY + 1) - _JUNCTION  # from a bay's middle row to where a feeder enters it
# The cells of a gate that hold its upper operand and the negation of that, as rows above and columns east of its
# anchor. The lower operand's cells are their mirror image. The result and its negation lie on the anchor's row.
_OPERAND, _NOT_OPERAND = (1, 2), (2, 0)
_RESULT, _NOT_RESULT = 5, 6
# The columns from one feeder, or from one gate's ports, to the next feeder.
_AFTER_FEEDER = 2 * _JUNCTION
_AFTER_GATE = _GATE_EXIT + _JUNCTION

# Changing any of these changes boards, which must stay the same from release to release.
_EFFORT = 2000  # gates placed, over all attempts
_MAX_ATTEMPTS = 24
_SPACINGS = (1, 2, 0)  # gates between a gate and its reader
_LOOKAHEAD = 8  # gates that are searched for one that keeps the spacing
_NEAREST = 3  # bays or free lanes that are considered on each side
_DETOUR_COST = 6  # costs are in columns, and are added to the column that a choice can start at
_MOVE_COST = 12
_LANE_COST = 0.25  # for each lane that a feeder passes


class _AndGate(NamedTuple):
    """The literal `result` is the AND of the literals `operands`, which belong to two different signals."""

    operands: tuple[int, int]
    result: int

    @property
    def reads(self) -> tuple[int, int]:
        return variable_of(self.operands[0]), variable_of(self.operands[1])


class _Attempt(NamedTuple):
    gates: list[_AndGate]  # each comes after the gates that make its operands
    asserted: list[int]  # literals
    lanes: int
    bays: list[int]  # their middle lanes


def plan(network: Network, goal: int, free: bool) -> FloorPlan:
    network, steps = build_steps(network, goal, free)
    unit_signals = {step.reads[0] for step in steps if len(step.reads) == 1}
    must_show = [*({_CONSTANT} & unit_signals), *network.inputs]
    attempts = list(islice(_attempts(network, steps), _max_attempts(steps)))
    routed = ((attempt, _route(attempt, must_show, None)) for attempt in attempts)
    best, router = min(routed, key=lambda pair: pair[1].rows * pair[1].cols)

    def cell_of(literal: int) -> Cell:
        row, col = router.cell_of[literal]
        return row - router.top, col

    def stamps() -> list[Stamps]:
        """Route the best attempt again, now that the board is known to be wanted: its stamps may fill the memory."""
        collector = StampCollector()
        return list(collector.stamps(_route(best, must_show, collector).top))

    output = None
    if free:
        [shown] = steps[-1].operands
        row, col = cell_of(shown)
        if variable_of(shown) == _CONSTANT:
            col += WIRE_LENGTH  # the constant has two wire tiles, and the first has the flag that asserts it
        output = row, col
    asserted = list(dict.fromkeys(map(cell_of, best.asserted)))
    return FloorPlan(
        rows=max(1, router.rows),
        cols=max(1, router.cols),
        stamps=cache(stamps),
        logic=[(network, [])],
        inputs=[(*cell_of(literal_of(signal)), True) for signal in network.inputs],
        output=output,
        asserted=asserted,
        sizes=partial(_sizes, {"lanes": best.lanes, "bays": len(best.bays), "assertions": len(asserted)}),
        _remaining=measure_steps(steps, free),
    )


def min_cells(network: Network, goal: int, free: bool) -> int:
    """Return a lower bound on the cells: no two gates share any of the area between a gate's ports and its exit."""
    _, steps = build_steps(network, goal, free)
    return (2 * _GATE_HEIGHT + 1) * _GATE_EXIT * _count_gates(steps)


def _sizes(known: dict[str, int], counts: TileCounts) -> dict[str, int]:
    return {quantity: count_copies(counts, name) for quantity, name in tiles.COUNTED.items()} | known


def _count_gates(steps: Sequence[Step]) -> int:
    return sum(max(0, len(step.operands) - 1) for step in steps)


def _max_attempts(steps: Sequence[Step]) -> int:
    gates = _count_gates(steps)
    return min(_MAX_ATTEMPTS, max(1, _EFFORT // gates)) if gates else 1


def _attempts(network: Network, steps: list[Step]) -> Iterator[_Attempt]:
    """Yield the attempts, starting with those most likely to give a small board."""
    for order in candidate_orders(steps):
        plain, asserted = _to_and_gates(network, order)
        for spacing in _SPACINGS:
            gates = _interleave(plain, spacing)
            lanes = _count_lanes(gates)
            likeliest = max(1, isqrt(lanes) * 2 // 3)
            for bays in dict.fromkeys((likeliest, likeliest + 1, max(1, likeliest - 1), 1)):
                yield _Attempt(gates, asserted, lanes + _BAY_LANES * bays, _spread_bays(bays, lanes))


def _to_and_gates(network: Network, steps: Sequence[Step]) -> tuple[list[_AndGate], list[int]]:
    """Return the steps as AND gates, the only gates that Kaye has, and the literals that are asserted.

    A step's OR is false exactly when the AND of its negated operands is true, so it becomes a chain of ANDs. The links
    of the chain are added to `network`.

    >>> x1, x2, x3 = map(literal_of, (1, 2, 3))
    >>> (first, second), asserted = _to_and_gates(Network(num_inputs=3), [Step((x1, x2, x3), None)])
    >>> (first.operands, second.operands) == ((negation(x1), negation(x2)), (first.result, negation(x3)))
    True
    >>> asserted == [negation(second.result)]
    True
    """
    gates, asserted = [], []
    for step in steps:
        if not step.operands:
            continue
        so_far, *rest = step.operands
        for number, operand in enumerate(rest, 1):
            if number == len(rest) and step.result is not None:
                either = literal_of(step.result)
            else:
                either = network.add("or", [so_far, operand])
            gates.append(_AndGate((negation(so_far), negation(operand)), negation(either)))
            so_far = either
        if step.result is None:
            asserted.append(so_far)
    return gates, asserted


def _interleave(gates: Sequence[_AndGate], spacing: int) -> list[_AndGate]:
    """Reorder the gates so that others come between a gate and its reader, and can stand beside them.

    A gate is held back until `spacing` gates have followed those that it reads, if a nearby gate can go instead.
    """
    made_at = {variable_of(gate.result): len(gates) for gate in gates}
    order: list[_AndGate] = []
    waiting, coming = list[_AndGate](), iter(gates)
    while len(order) < len(gates):
        waiting += islice(coming, _LOOKAHEAD - len(waiting))
        latest = len(order) - spacing
        ready = (gate for gate in waiting if all(made_at.get(signal, latest - 1) < latest for signal in gate.reads))
        gate = next(ready, waiting[0])
        waiting.remove(gate)
        made_at[variable_of(gate.result)] = len(order)
        order.append(gate)
    return order


def _count_readers(gates: Sequence[_AndGate]) -> Counter[int]:
    return Counter(signal for gate in gates for signal in gate.reads)


def _count_lanes(gates: Sequence[_AndGate]) -> int:
    """Return the most signals that need a lane at once. An input that is read only once starts at its gate."""
    reads_left = _count_readers(gates)
    live: set[int] = set()
    most = 0
    for gate in gates:
        live.update(signal for signal in gate.reads if reads_left[signal] > 1)
        most = max(most, len(live))
        reads_left.subtract(gate.reads)
        live.add(variable_of(gate.result))
        live -= {signal for signal in (*gate.reads, variable_of(gate.result)) if not reads_left[signal]}
    return most


def _spread_bays(bays: int, lanes: int) -> list[int]:
    """Return the middle lane of each bay, when each lies in the middle of its share of the other lanes."""
    return [(2 * bay + 1) * lanes // (2 * bays) + _BAY_LANES * bay + _HALF_BAY for bay in range(bays)]


def _route(attempt: _Attempt, must_show: Sequence[int], collector: StampCollector | None) -> "_Router":
    """Place and wire the gates of an attempt. The signals in `must_show` get a cell even if no gate reads them."""
    router = _Router(attempt.lanes, attempt.bays, collector)
    router.place_gates(attempt.gates)
    read = _count_readers(attempt.gates)
    for signal in must_show:
        if signal not in read:
            router.place_stub(signal, wires=2 if signal == _CONSTANT else 1)
    return router


class _Feeder(NamedTuple):
    """A vertical wire between a lane and a bay."""

    lane: int
    bay: int
    direction: int  # from the lane to the bay
    between: Ints  # the lanes that it passes


def _feeder(lane: int, bay: int) -> _Feeder:
    direction = DOWN if lane < bay else UP
    return _Feeder(lane, bay, direction, np.arange(lane + direction, bay - direction * _HALF_BAY, direction))


class _Router:
    """Places gates and wires from west to east. Without a `collector`, it only computes the size and `cell_of`.

    `cell_of` has, for both literals of each signal, a cell that holds a mine when the literal is true.

    Invariant: everything on a lane is placed in the order of its columns. So a lane is fully described by its last
    joint, the literal in the port behind that joint, and the first column that a new feeder may take.
    """

    def __init__(self, lanes: int, bays: Sequence[int], collector: StampCollector | None) -> None:
        self._bays, self._collector = bays, collector
        in_bays = {bay + offset for bay in bays for offset in range(-_HALF_BAY, _HALF_BAY + 1)}
        self._free = [lane for lane in range(lanes) if lane not in in_bays]
        self._outside_bays = set(self._free)
        self._joint = np.zeros(lanes, np.int64)
        self._literal = np.full(lanes, _IDLE)
        self._next_col = np.full(lanes, _FIRST_COL)
        self._lane_of: dict[int, int] = {}  # by signal
        self._reads_left: Counter[int] = Counter()
        self.cell_of: dict[int, Cell] = {}
        self.top, self.bottom, self.cols = _PITCH * lanes, -1, 0

    @property
    def rows(self) -> int:
        return max(0, self.bottom - self.top + 1)

    def place_gates(self, gates: Sequence[_AndGate]) -> None:
        self._reads_left = _count_readers(gates)
        for gate in gates:
            bay = self._choose_bay(gate)
            if self._literal[bay] != _IDLE:
                self._vacate(bay)
            self._place_gate(gate, bay)

    def place_stub(self, signal: int, wires: int) -> None:
        """Place a short wire for a signal that no gate reads, as far west as it fits. Call it after `place_gates`."""
        on_board = [lane for lane in range(len(self._next_col)) if self.top < _PITCH * lane < self.bottom] or [0]
        lane = min(on_board, key=self._next_col.__getitem__)
        is_untouched = self._next_col[lane] == _FIRST_COL  # then the board's edge closes the stub
        row, col = _PITCH * lane, 0 if is_untouched else int(self._next_col[lane])
        literal, length = literal_of(signal), wires * WIRE_LENGTH
        self._add_run(EAST, "variable", row, col - 1, length, literal, False)
        self.cell_of |= {negation(literal): (row, col), literal: (row, col + 1)}
        self._next_col[lane] = col + length + 1
        self._extend_board(row - 1, row + 1, col + length - 2)

    def _choose_bay(self, gate: _AndGate) -> int:
        sources = [self._lane_of[signal] for signal in gate.reads if signal in self._lane_of]

        def cost(bay: int) -> float:
            reached = [bay - _HALF_BAY, bay + _HALF_BAY, *sources]
            has_detour = len(sources) == 2 and (sources[0] < bay) == (sources[1] < bay)
            moves = int(self._literal[bay] != _IDLE) + (bay in sources)
            extra = _DETOUR_COST * has_detour + _MOVE_COST * moves + _LANE_COST * (max(reached) - min(reached))
            return self._first_free_col(*reached) + extra

        return min(nearest(self._bays, sum(sources) // len(sources), _NEAREST) if sources else self._bays, key=cost)

    def _take_lane(self, bay: int, avoided_direction: int | None) -> _Feeder:
        """Take a free lane that is near the bay and has been empty for long, and return its feeder."""

        def cost(lane: int) -> float:
            has_detour = (DOWN if lane < bay else UP) == avoided_direction
            return self._first_free_col(lane, bay) + _DETOUR_COST * has_detour + _LANE_COST * abs(lane - bay)

        lane = min(nearest(self._free, bay, _NEAREST), key=cost)
        self._free.remove(lane)
        return _feeder(lane, bay)

    def _vacate(self, bay: int) -> None:
        """Move the result that waits in a bay to a free lane, by a feeder that runs backwards."""
        feeder = self._take_lane(bay, None)
        lane, direction, row = feeder.lane, -feeder.direction, _PITCH * bay
        first = max(self._first_free_col(lane, bay), int(self._joint[bay]) + _JUNCTION)
        col = next(col for col in count(first) if self._can_cross(feeder, col) and self._can_tap(bay, col, None))
        literal = self._extend_lane(bay, col, None)
        self._add_piece(tiles.BENDS_FROM_WEST[direction], "wiring", row, col, literal)
        self._add_run(direction, "wiring", row + direction * _JUNCTION, col, _BAY_EDGE - _JUNCTION, literal, True)
        self._cross_lanes(feeder, col, literal)
        self._add_piece(tiles.BENDS_TO_EAST[direction], "wiring", _PITCH * lane, col, literal)
        self._literal[bay], self._literal[lane], self._joint[lane] = _IDLE, negation(literal), col + _JUNCTION
        self._lane_of[variable_of(literal)] = lane

    def _place_gate(self, gate: _AndGate, bay: int) -> None:
        feeders = self._feeders(gate, bay)
        first = self._first_free_col(bay - _HALF_BAY, bay + _HALF_BAY)
        ports: dict[int, int] = {}  # each operand, by the direction in which it enters the gate
        if [feeder.direction for feeder in feeders.values()] in ([DOWN, DOWN], [UP, UP]):
            nearer = min(feeders, key=lambda literal: len(feeders[literal].between))
            detour = feeders.pop(nearer)
            detour_col = self._choose_col({nearer: detour}, first, exact=False)
            arriving = self._lay_feeder(detour, nearer, detour_col, None)
            touching = detour_col + 2 * _JUNCTION  # where its two bends share a joint; no run is one cell long
            col = self._choose_col(feeders, touching, exact=True, avoided=touching + 1)
            self._lay_detour(detour, detour_col, col, arriving, nearer)
            ports[-detour.direction] = nearer
        else:
            col = self._choose_col(feeders, first, exact=True)
        row = _PITCH * bay
        for literal, feeder in feeders.items():
            self._lay_feeder(feeder, literal, col, literal)
            edge = row - feeder.direction * _BAY_EDGE
            self._add_run(feeder.direction, "wiring", edge, col, _BAY_EDGE - _GATE_PORT, literal, False)
            ports[feeder.direction] = literal
        for literal in gate.operands:
            if literal not in ports.values():  # an input that only this gate reads starts at the port
                direction = UP if DOWN in ports else DOWN
                ports[direction] = literal
                for shown, (up, east) in ((literal, _OPERAND), (negation(literal), _NOT_OPERAND)):
                    self.cell_of[shown] = row - direction * up, col + east
        self._add_piece(tiles.AND_PIECE, "gate", row, col, ports[DOWN], ports[UP])
        self.cell_of |= {gate.result: (row, col + _RESULT), negation(gate.result): (row, col + _NOT_RESULT)}
        self._next_col[bay - _HALF_BAY : bay + _HALF_BAY + 1] = col + _AFTER_GATE
        self._extend_board(row - _GATE_HEIGHT, row + _GATE_HEIGHT, col + _GATE_EXIT - 1)
        if self._reads_left[signal := variable_of(gate.result)]:
            self._lane_of[signal], self._literal[bay], self._joint[bay] = bay, gate.result, col + _GATE_EXIT

    def _feeders(self, gate: _AndGate, bay: int) -> dict[int, _Feeder]:
        """Return the feeder of each operand that needs one. A new input that other gates read too gets a lane here."""
        waiting = [literal for literal in gate.operands if variable_of(literal) in self._lane_of]
        feeders = {literal: _feeder(self._lane_of[variable_of(literal)], bay) for literal in waiting}
        for literal in gate.operands:
            if literal not in waiting and self._reads_left[variable_of(literal)] > 1:
                feeders[literal] = self._take_lane(bay, next((feeder.direction for feeder in feeders.values()), None))
        return feeders

    def _choose_col(self, feeders: dict[int, _Feeder], first: int, exact: bool, avoided: int | None = None) -> int:
        """Return the first column that suits all these feeders. If `exact`, each must get its operand's polarity."""
        for literal, feeder in feeders.items():
            first = max(first, self._first_free_col(feeder.lane, feeder.bay))
            if (blocked := self._blocked_lane(feeder, literal)) is not None:
                first = max(first, int(self._next_col[blocked]))

        def suits(col: int) -> bool:
            return col != avoided and all(
                self._can_cross(feeder, col) and self._can_tap(feeder.lane, col, literal if exact else None)
                for literal, feeder in feeders.items()
            )

        return next(filter(suits, count(first)))

    def _first_free_col(self, *lanes: int) -> int:
        """Return the first column that is free on these lanes and on all between them."""
        return int(self._next_col[min(lanes) : max(lanes) + 1].max())

    def _blocked_lane(self, feeder: _Feeder, literal: int) -> int | None:
        """Return the lane, if any, that loses some clues to the flags on the unused port of the feeder's splitter."""
        beyond = feeder.lane - feeder.direction
        return beyond if self._reads_left[variable_of(literal)] > 1 and beyond in self._outside_bays else None

    def _busy_lanes(self, feeder: _Feeder) -> Ints:
        return feeder.between[self._literal[feeder.between] != _IDLE]

    def _can_cross(self, feeder: _Feeder, col: int) -> bool:
        """Return whether every lane that the feeder crosses can be extended to a crossing at this column."""
        lengths = col - _CROSSING - self._joint[self._busy_lanes(feeder)]
        return not ((lengths < 0) | (lengths == 1)).any()

    def _can_tap(self, lane: int, col: int, wanted: int | None) -> bool:
        """Return whether a lane can reach a junction at this column with the literal `wanted`; None accepts either."""
        return int(self._literal[lane]) == _IDLE or can_run(*self._run_to_junction(lane, col, wanted))

    def _run_to_junction(self, lane: int, col: int, wanted: int | None) -> tuple[int, bool]:
        """Return the length of the run from a lane's last joint to a junction at `col`, and whether it inverts."""
        length = col - _JUNCTION - int(self._joint[lane])
        return length, bool(simplest_run_inverts(length) if wanted is None else self._literal[lane] != wanted)

    def _extend_lane(self, lane: int, col: int, wanted: int | None) -> int:
        """Extend a lane to a junction at this column, and return the literal that arrives there."""
        literal, joint = int(self._literal[lane]), int(self._joint[lane])
        length, inverts = self._run_to_junction(lane, col, wanted)
        self._add_run(EAST, "variable", _PITCH * lane, joint, length, literal, inverts)
        return negated_if(literal, inverts)

    def _lay_feeder(self, feeder: _Feeder, operand: int, col: int, wanted: int | None) -> int:
        """Bring an operand's signal from its lane to the edge of the bay, and return the literal that arrives."""
        lane, row, signal = feeder.lane, _PITCH * feeder.lane, variable_of(operand)
        if self._literal[lane] == _IDLE:  # an input starts at the splitter
            literal, self._lane_of[signal] = operand, lane
            self.cell_of |= {negation(operand): (row, col - 1), operand: (row + feeder.direction, col)}
        else:
            literal = self._extend_lane(lane, col, wanted)
        if (blocked := self._blocked_lane(feeder, operand)) is not None:
            self._next_col[blocked] = col + _AFTER_FEEDER
        self._reads_left[signal] -= 1
        if self._reads_left[signal]:
            self._add_piece(tiles.SPLITTERS[feeder.direction], "variable", row, col, literal)
            self._literal[lane], self._joint[lane] = negation(literal), col + _JUNCTION
        else:
            self._add_piece(tiles.BENDS_FROM_WEST[feeder.direction], "wiring", row, col, literal)
            self._literal[self._lane_of.pop(signal)] = _IDLE
            if lane in self._outside_bays:
                insort(self._free, lane)
        self._cross_lanes(feeder, col, literal)
        return literal

    def _cross_lanes(self, feeder: _Feeder, col: int, literal: int) -> None:
        """Put a crossing on each lane that the feeder passes if it carries a signal, and a plain wire otherwise."""
        direction, busy = feeder.direction, self._busy_lanes(feeder)
        joints, before = self._joint[busy], self._literal[busy]
        lengths = col - _CROSSING - joints
        inverts = simplest_run_inverts(lengths)
        self._literal[busy], self._joint[busy] = negated_if(before, inverts), col + _CROSSING
        if (collector := self._collector) is not None:
            idle = feeder.between[self._literal[feeder.between] == _IDLE]
            crossing, wire = tiles.CROSSINGS[direction], tiles.turn(tiles.WIRE_PIECE, direction)
            collector.add_run(EAST, "variable", _PITCH * busy, joints, lengths, before, inverts)
            collector.add_piece(crossing, "crossing", _PITCH * busy, col, self._literal[busy], negation(literal))
            collector.add_piece(wire, "wiring", _PITCH * idle - direction, col, literal)
        low, high = sorted((feeder.lane, feeder.bay))
        self._next_col[low : high + 1] = col + _AFTER_FEEDER
        self._extend_board(_PITCH * feeder.lane - 1, _PITCH * feeder.lane + 1, col + 1)

    def _lay_detour(self, feeder: _Feeder, col: int, gate_col: int, arriving: int, wanted: int) -> None:
        """Lead a feeder through the bay, east along its far side, and back into the gate's far port."""
        direction, middle = feeder.direction, _PITCH * feeder.bay
        row, across = middle + direction * _GATE_HEIGHT, gate_col - col - 2 * _JUNCTION
        inverts = bool(simplest_run_inverts(across))
        turning = negated_if(wanted, inverts)
        through = _BAY_EDGE + _GATE_HEIGHT - _JUNCTION
        self._add_run(direction, "wiring", middle - direction * _BAY_EDGE, col, through, arriving, arriving != turning)
        self._add_piece(tiles.BENDS_TO_EAST[direction], "wiring", row, col, negation(turning))
        self._add_run(EAST, "wiring", row, col + _JUNCTION, across, turning, inverts)
        self._add_piece(tiles.BENDS_FROM_WEST[-direction], "wiring", row, gate_col, wanted)
        self._extend_board(row - 1, row + 1, gate_col)

    def _extend_board(self, top: int, bottom: int, last_col: int) -> None:
        self.top, self.bottom, self.cols = min(self.top, top), max(self.bottom, bottom), max(self.cols, last_col + 1)

    def _add_piece(self, piece: tiles.Piece, part: str, row: int, col: int, *literals: int) -> None:
        if self._collector is not None:
            self._collector.add_piece(piece, part, row, col, *literals)

    def _add_run(self, direction: int, part: str, row: int, col: int, length: int, literal: int, inverts: bool) -> None:
        if self._collector is not None:
            self._collector.add_run(direction, part, row, col, length, literal, inverts)
