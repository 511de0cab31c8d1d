"""Kaye's gadgets, laid out as tightly as we can, so that a comparison with them is fair.

`gates` turns the circuit's steps into AND gates, and `router` places those and their wires. A few orders of the gates
and arrangements of the bays are tried, and the smallest board is taken. There is no randomness, and the effort is set
by the circuit's size, so a circuit always gets the same board.

Invariant: the inputs decide every covered cell outside the AND gates, and the asserted cells all hold mines exactly
when the goal is true.

x1 OR x2 is one gate with nothing around it. It is asserted by a flag on a cell that holds NOT t:

>>> network = Network(num_inputs=2)
>>> floor = plan(network, network.any_of([literal_of(1), literal_of(2)]), free=False)
>>> (floor.rows, floor.cols), floor.asserted
((11, 18), [(5, 7)])
"""

from bisect import bisect_left, insort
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
from pipeline.reduction.kaye.tiles import DOWN, EAST, UP, WIRE_LENGTH, Sheet, can_run, plainest_inverts
from pipeline.reduction.plan import Census, FloorPlan, Stamps, copies_of
from pipeline.reduction.scheduling import Step, orders, remains_of, steps_of

# A circuit as two-input AND gates, which are all that Kaye's gadgets compute.
#
# A step's OR is false exactly when the AND of its negated operands is true, so it becomes a chain of ANDs.
#
# Invariant: a gate reads two different signals, and comes after the gates that make them.
#
# >>> network = Network(num_inputs=3)
# >>> x1, x2, x3 = map(literal_of, (1, 2, 3))
# >>> gates, asserted = gates_of(network, [Step((x1, x2, x3), None)])
# >>> first, second = gates
# >>> (first.operands, second.operands) == ((negation(x1), negation(x2)), (first.result, negation(x3)))
# True
# >>> asserted == [negation(second.result)]
# True


_LOOKAHEAD = 8  # gates among which one is sought that need not wait


class AndGate(NamedTuple):
    """All three are literals."""

    operands: tuple[int, int]
    result: int

    @property
    def reads(self) -> tuple[int, int]:
        return variable_of(self.operands[0]), variable_of(self.operands[1])


def gates_of(network: Network, steps: Sequence[Step]) -> tuple[list[AndGate], list[int]]:
    """The gates, and the literals that are asserted. The links of chains are added to `network`."""
    gates, asserted = [], []
    for step in steps:
        if not step.operands:
            continue
        so_far, *rest = step.operands
        for number, operand in enumerate(rest, 1):
            is_result = number == len(rest) and step.result is not None
            either = literal_of(step.result or 0) if is_result else network.add("or", [so_far, operand])
            gates.append(AndGate((negation(so_far), negation(operand)), negation(either)))
            so_far = either
        if step.result is None:
            asserted.append(so_far)
    return gates, asserted


def interleaved(gates: Sequence[AndGate], spacing: int) -> list[AndGate]:
    """The same gates, with others put between a gate and its reader, so that they can stand side by side.

    A gate is held back until `spacing` gates have followed those that it reads, if a nearby gate can go instead.
    """
    made_at = {variable_of(gate.result): len(gates) for gate in gates}
    order: list[AndGate] = []
    waiting, coming = list[AndGate](), iter(gates)
    while len(order) < len(gates):
        waiting += (gate for _, gate in zip(range(_LOOKAHEAD - len(waiting)), coming, strict=False))
        latest = len(order) - spacing
        rested = (gate for gate in waiting if all(made_at.get(signal, latest - 1) < latest for signal in gate.reads))
        gate = next(rested, waiting[0])
        waiting.remove(gate)
        made_at[variable_of(gate.result)] = len(order)
        order.append(gate)
    return order


def readers_of(gates: Sequence[AndGate]) -> Counter[int]:
    return Counter(signal for gate in gates for signal in gate.reads)


def lanes_needed(gates: Sequence[AndGate]) -> int:
    """The most signals that are on their way to a gate at once. An input that is read once starts at its gate."""
    reads_left = readers_of(gates)
    live: set[int] = set()
    most = 0
    for gate in gates:
        live.update(signal for signal in gate.reads if reads_left[signal] > 1)
        most = max(most, len(live))
        reads_left.subtract(gate.reads)
        live.add(variable_of(gate.result))
        live -= {signal for signal in (*gate.reads, variable_of(gate.result)) if not reads_left[signal]}
    return most


# Puts gates and wires on the board, from west to east, each as far west as it fits.
#
# Signals run east on lanes, three rows apart. Five lanes together make a bay, where AND gates stand one after another.
# A feeder brings an operand: it leaves its lane by a splitter, or by a bend if no other gate needs the signal, and
# crosses only those lanes that carry a signal there. A gate has a port above and one below, so of two operands from one
# side the nearer goes round:
#
#     lane  ---------+------        a result waits on the middle lane of its bay, and moves
#     lane  ---+-----|------        to a free lane only if another gate needs the bay first
#              |     |
#     bay      |    AND gate ----
#              +-----+
#
# Invariant: all that is on a lane is placed in the order of its columns. So a lane is fully described by its last joint,
# what the port behind that holds, and the first column that a new feeder may take.


PITCH = tiles.WIRE_LENGTH  # so a feeder meets every lane in the same phase
HALF_BAY = 2  # lanes on each side of a bay's middle one
_IDLE = -1  # what a lane holds that carries no signal
_FIRST_COL = 1

# In cells, from the centre of a tile to its joints.
_JUNCTION = 2  # of a bend or a splitter
_CROSSING = 3  # along the lane
_GATE_PORT = 3
_GATE_EXIT = 17
_GATE_HEIGHT = 5  # to its outermost flags; a feeder that goes round runs on that row
_BAY_EDGE = PITCH * (HALF_BAY + 1) - _JUNCTION  # from a bay's middle row to where a feeder enters it
# Cells of a gate, as rows above and columns east of its middle: those with its upper operand and its result, and with
# their negations. The lower operand's are the mirror image.
_OPERAND, _NOT_OPERAND = (1, 2), (2, 0)
_RESULT, _NOT_RESULT = 5, 6
# The columns from one feeder, or one gate's ports, to the next feeder.
_AFTER_FEEDER = 2 * _JUNCTION
_AFTER_GATE = _GATE_EXIT + _JUNCTION

GATE_CELLS = (2 * _GATE_HEIGHT + 1) * _GATE_EXIT  # from a gate's ports to its exit, which no other gate can take

# What a choice costs beyond its column, in columns. Boards depend on these.
_ROUND_COST = 6
_MOVE_COST = 12
_LANE_COST = 0.25  # for each lane that a feeder passes
_NEAREST = 3  # bays or free lanes that are considered on each side


class _Feeder(NamedTuple):
    """Between a lane and a bay, each by its number. It goes `way` from the lane, over the lanes `between`."""

    lane: int
    bay: int
    way: int
    between: Ints


def _feeder(lane: int, bay: int) -> _Feeder:
    way = DOWN if lane < bay else UP
    return _Feeder(lane, bay, way, np.arange(lane + way, bay - way * HALF_BAY, way))


class Router:
    """`bays` are the numbers of their middle lanes. With no `sheet`, only the size and `cell_of` are worked out.

    `cell_of` has, for both literals of each signal, a cell that holds a mine when the literal is true.
    """

    def __init__(self, lanes: int, bays: Sequence[int], sheet: Sheet | None) -> None:
        self._bays, self._sheet = bays, sheet
        in_bays = {bay + offset for bay in bays for offset in range(-HALF_BAY, HALF_BAY + 1)}
        self._free = [lane for lane in range(lanes) if lane not in in_bays]
        self._plain = set(self._free)
        self._held = np.full(lanes, _IDLE)
        self._joint = np.zeros(lanes, np.int64)
        self._clear = np.full(lanes, _FIRST_COL)
        self._lane_of: dict[int, int] = {}
        self._reads_left: Counter[int] = Counter()
        self.cell_of: dict[int, Cell] = {}
        self.top, self.bottom, self.cols = PITCH * lanes, -1, 0

    @property
    def rows(self) -> int:
        return max(0, self.bottom - self.top + 1)

    def place(self, gates: Sequence[AndGate]) -> None:
        self._reads_left = readers_of(gates)
        for gate in gates:
            bay = self._best_bay(gate)
            if self._held[bay] != _IDLE:
                self._move_out(bay)
            self._place_gate(gate, bay)

    def place_alone(self, signal: int, pairs: int) -> None:
        """A stub of wire for a signal that no gate reads, where there is room soonest. It comes after all gates."""
        on_board = [lane for lane in range(len(self._clear)) if self.top < PITCH * lane < self.bottom] or [0]
        lane = min(on_board, key=self._clear.__getitem__)
        is_untouched = self._clear[lane] == _FIRST_COL  # then the board's edge closes the stub
        row, col = PITCH * lane, 0 if is_untouched else int(self._clear[lane])
        literal, length = literal_of(signal), pairs * tiles.WIRE_LENGTH
        self._run(EAST, "variable", row, col - 1, length, literal, False)
        self.cell_of |= {negation(literal): (row, col), literal: (row, col + 1)}
        self._clear[lane] = col + length + 1
        self._take_room(row - 1, row + 1, col + length - 2)

    def _best_bay(self, gate: AndGate) -> int:
        sources = [self._lane_of[signal] for signal in gate.reads if signal in self._lane_of]

        def cost(bay: int) -> float:
            reached = [bay - HALF_BAY, bay + HALF_BAY, *sources]
            goes_round = len(sources) == 2 and (sources[0] < bay) == (sources[1] < bay)
            moves = int(self._held[bay] != _IDLE) + (bay in sources)
            extra = _ROUND_COST * goes_round + _MOVE_COST * moves + _LANE_COST * (max(reached) - min(reached))
            return self._first_col(*reached) + extra

        return min(_nearest(self._bays, sum(sources) // len(sources)) if sources else self._bays, key=cost)

    def _take_lane(self, bay: int, avoided_way: int | None) -> _Feeder:
        """The feeder of a free lane that is near the bay, and has long been clear."""

        def cost(lane: int) -> float:
            column = self._first_col(lane, bay)
            return column + _ROUND_COST * ((DOWN if lane < bay else UP) == avoided_way) + _LANE_COST * abs(lane - bay)

        lane = min(_nearest(self._free, bay), key=cost)
        self._free.remove(lane)
        return _feeder(lane, bay)

    def _move_out(self, bay: int) -> None:
        """Takes the result that waits in a bay to a free lane, by a feeder that runs backwards."""
        feeder = self._take_lane(bay, None)
        lane, way, row = feeder.lane, -feeder.way, PITCH * bay
        first = max(self._first_col(lane, bay), int(self._joint[bay]) + _JUNCTION)
        col = next(col for col in count(first) if self._can_pass(feeder, col) and self._can_tap(bay, col, None))
        held = self._run_to(bay, col, None)
        self._put(tiles.BEND_FROM_WEST[way], "wiring", row, col, held)
        self._run(way, "wiring", row + way * _JUNCTION, col, _BAY_EDGE - _JUNCTION, held, True)
        self._pass(feeder, col, held)
        self._put(tiles.BEND_TO_EAST[way], "wiring", PITCH * lane, col, held)
        self._held[bay], self._held[lane], self._joint[lane] = _IDLE, negation(held), col + _JUNCTION
        self._lane_of[variable_of(held)] = lane

    def _place_gate(self, gate: AndGate, bay: int) -> None:
        """`ports` has each operand by the way in which it enters the gate."""
        feeders = self._feeders(gate, bay)
        first = self._first_col(bay - HALF_BAY, bay + HALF_BAY)
        ports: dict[int, int] = {}
        if [feeder.way for feeder in feeders.values()] in ([DOWN, DOWN], [UP, UP]):
            nearer = min(feeders, key=lambda literal: len(feeders[literal].between))
            round_about = feeders.pop(nearer)
            round_col = self._feed_col({nearer: round_about}, first, exact=False)
            round_held = self._feed(round_about, nearer, round_col, None)
            touching = round_col + 2 * _JUNCTION  # where its two bends share a joint; no run is one cell long
            col = self._feed_col(feeders, touching, exact=True, avoided=touching + 1)
            self._go_round(round_about, round_col, col, round_held, nearer)
            ports[-round_about.way] = nearer
        else:
            col = self._feed_col(feeders, first, exact=True)
        row = PITCH * bay
        for literal, feeder in feeders.items():
            self._feed(feeder, literal, col, literal)
            self._run(feeder.way, "wiring", row - feeder.way * _BAY_EDGE, col, _BAY_EDGE - _GATE_PORT, literal, False)
            ports[feeder.way] = literal
        for literal in gate.operands:
            if literal not in ports.values():  # an input that only this gate reads starts at the port
                way = UP if DOWN in ports else DOWN
                ports[way] = literal
                for shown, (up, east) in ((literal, _OPERAND), (negation(literal), _NOT_OPERAND)):
                    self.cell_of[shown] = row - way * up, col + east
        self._put(tiles.AND_PIECE, "gate", row, col, ports[DOWN], ports[UP])
        self.cell_of |= {gate.result: (row, col + _RESULT), negation(gate.result): (row, col + _NOT_RESULT)}
        self._clear[bay - HALF_BAY : bay + HALF_BAY + 1] = col + _AFTER_GATE
        self._take_room(row - _GATE_HEIGHT, row + _GATE_HEIGHT, col + _GATE_EXIT - 1)
        if self._reads_left[signal := variable_of(gate.result)]:
            self._lane_of[signal], self._held[bay], self._joint[bay] = bay, gate.result, col + _GATE_EXIT

    def _feeders(self, gate: AndGate, bay: int) -> dict[int, _Feeder]:
        """By operand. A new input that other gates read too gets its lane here."""
        waiting = [literal for literal in gate.operands if variable_of(literal) in self._lane_of]
        feeders = {literal: _feeder(self._lane_of[variable_of(literal)], bay) for literal in waiting}
        for literal in gate.operands:
            if literal not in waiting and self._reads_left[variable_of(literal)] > 1:
                feeders[literal] = self._take_lane(bay, next((feeder.way for feeder in feeders.values()), None))
        return feeders

    def _feed_col(self, feeders: dict[int, _Feeder], first: int, exact: bool, avoided: int | None = None) -> int:
        """The first column that suits all these feeders. If `exact`, each must leave its lane with its very literal."""
        for literal, feeder in feeders.items():
            first = max(first, self._first_col(feeder.lane, feeder.bay))
            if (shaded := self._shaded(feeder, literal)) is not None:
                first = max(first, int(self._clear[shaded]))

        def suits(col: int) -> bool:
            return col != avoided and all(
                self._can_pass(feeder, col) and self._can_tap(feeder.lane, col, literal if exact else None)
                for literal, feeder in feeders.items()
            )

        return next(filter(suits, count(first)))

    def _first_col(self, *lanes: int) -> int:
        """The first that is clear on these lanes and on all between them."""
        return int(self._clear[min(lanes) : max(lanes) + 1].max())

    def _shaded(self, feeder: _Feeder, literal: int) -> int | None:
        """The lane, if any, that loses some clues to the flags on a splitter's unused port."""
        beyond = feeder.lane - feeder.way
        return beyond if self._reads_left[variable_of(literal)] > 1 and beyond in self._plain else None

    def _crossed(self, feeder: _Feeder) -> Ints:
        return feeder.between[self._held[feeder.between] != _IDLE]

    def _can_pass(self, feeder: _Feeder, col: int) -> bool:
        lengths = col - _CROSSING - self._joint[self._crossed(feeder)]
        return not ((lengths < 0) | (lengths == 1)).any()

    def _stretch(self, lane: int, col: int, wanted: int | None) -> tuple[int, bool]:
        """The length of the run from a lane's last joint to a junction at this column, and whether it inverts."""
        length = col - _JUNCTION - int(self._joint[lane])
        return length, bool(plainest_inverts(length) if wanted is None else self._held[lane] != wanted)

    def _can_tap(self, lane: int, col: int, wanted: int | None) -> bool:
        return int(self._held[lane]) == _IDLE or can_run(*self._stretch(lane, col, wanted))

    def _run_to(self, lane: int, col: int, wanted: int | None) -> int:
        """Continues a lane to a junction at this column, and gives what it holds there."""
        held, joint = int(self._held[lane]), int(self._joint[lane])
        length, inverts = self._stretch(lane, col, wanted)
        self._run(EAST, "variable", PITCH * lane, joint, length, held, inverts)
        return negated_if(held, inverts)

    def _feed(self, feeder: _Feeder, literal: int, col: int, wanted: int | None) -> int:
        """Takes a signal from its lane to the edge of the bay, and gives what arrives."""
        lane, row, signal = feeder.lane, PITCH * feeder.lane, variable_of(literal)
        if self._held[lane] == _IDLE:  # an input starts at the splitter
            held, self._lane_of[signal] = literal, lane
            self.cell_of |= {negation(literal): (row, col - 1), literal: (row + feeder.way, col)}
        else:
            held = self._run_to(lane, col, wanted)
        if (shaded := self._shaded(feeder, literal)) is not None:
            self._clear[shaded] = col + _AFTER_FEEDER
        self._reads_left[signal] -= 1
        if self._reads_left[signal]:
            self._put(tiles.SPLITTER_PIECE[feeder.way], "variable", row, col, held)
            self._held[lane], self._joint[lane] = negation(held), col + _JUNCTION
        else:
            self._put(tiles.BEND_FROM_WEST[feeder.way], "wiring", row, col, held)
            self._held[self._lane_of.pop(signal)] = _IDLE
            if lane in self._plain:
                insort(self._free, lane)
        self._pass(feeder, col, held)
        return held

    def _pass(self, feeder: _Feeder, col: int, held: int) -> None:
        """A crossing on each lane between that has a signal, and a plain wire on each other."""
        way, crossed = feeder.way, self._crossed(feeder)
        joints, before = self._joint[crossed], self._held[crossed]
        lengths = col - _CROSSING - joints
        self._held[crossed], self._joint[crossed] = tiles.after_run(before, lengths), col + _CROSSING
        if self._sheet is not None:
            idle = feeder.between[self._held[feeder.between] == _IDLE]
            self._sheet.run(EAST, "variable", PITCH * crossed, joints, lengths, before, plainest_inverts(lengths))
            self._sheet.put(
                tiles.CROSSING_PIECE[way], "crossing", PITCH * crossed, col, self._held[crossed], negation(held)
            )
            self._sheet.put(tiles.heading(tiles.WIRE_PIECE, way), "wiring", PITCH * idle - way, col, held)
        low, high = sorted((feeder.lane, feeder.bay))
        self._clear[low : high + 1] = col + _AFTER_FEEDER
        self._take_room(PITCH * feeder.lane - 1, PITCH * feeder.lane + 1, col + 1)

    def _go_round(self, feeder: _Feeder, col: int, gate_col: int, held: int, wanted: int) -> None:
        """Through the bay, east along its far side, and back into the gate's far port."""
        way, middle = feeder.way, PITCH * feeder.bay
        row, across = middle + way * _GATE_HEIGHT, gate_col - col - 2 * _JUNCTION
        inverts = bool(plainest_inverts(across))
        turning = negated_if(wanted, inverts)
        through = _BAY_EDGE + _GATE_HEIGHT - _JUNCTION
        self._run(way, "wiring", middle - way * _BAY_EDGE, col, through, held, held != turning)
        self._put(tiles.BEND_TO_EAST[way], "wiring", row, col, negation(turning))
        self._run(EAST, "wiring", row, col + _JUNCTION, across, turning, inverts)
        self._put(tiles.BEND_FROM_WEST[-way], "wiring", row, gate_col, wanted)
        self._take_room(row - 1, row + 1, gate_col)

    def _take_room(self, top: int, bottom: int, last_col: int) -> None:
        self.top, self.bottom, self.cols = min(self.top, top), max(self.bottom, bottom), max(self.cols, last_col + 1)

    def _put(self, piece: tiles.Piece, part: str, row: int, col: int, *literals: int) -> None:
        if self._sheet is not None:
            self._sheet.put(piece, part, row, col, *literals)

    def _run(self, way: int, part: str, row: int, col: int, length: int, held: int, inverts: bool) -> None:
        if self._sheet is not None:
            self._sheet.run(way, part, row, col, length, held, inverts)


def _nearest(numbers: Sequence[int], middle: int) -> Sequence[int]:
    at = bisect_left(numbers, middle)
    return numbers[max(0, at - _NEAREST) : at + _NEAREST]


# Boards depend on these, and a circuit must keep its board.
_EFFORT = 2000  # gates placed, over all attempts
_MAX_ATTEMPTS = 24
_SPACINGS = (1, 2, 0)

_BAY_LANES = 2 * HALF_BAY + 1
_CONSTANT = variable_of(TRUE)
# The tiles that each quantity counts.
COUNTED = {
    "and_gates": "AND gate",
    "crossovers": "crossing",
    "splitters": "splitter",
    "bends": "bend",
    "not_gates": "NOT gate",
    "phase_changers": "phase changer",
    "wires": "wire",
}


class _Attempt(NamedTuple):
    """`bays` are the numbers of their middle lanes."""

    gates: list[AndGate]
    asserted: list[int]
    lanes: int
    bays: list[int]


def plan(network: Network, goal: int, free: bool) -> FloorPlan:
    network, steps = steps_of(network, goal, free)
    unit_signals = {step.reads[0] for step in steps if len(step.reads) == 1}
    named = [*({_CONSTANT} & unit_signals), *network.inputs]
    attempts = list(islice(_attempts(network, steps), _attempts_allowed(steps)))
    routed = ((attempt, _routed(attempt, named, None)) for attempt in attempts)
    best, router = min(routed, key=lambda pair: pair[1].rows * pair[1].cols)

    def cell_of(literal: int) -> Cell:
        row, col = router.cell_of[literal]
        return row - router.top, col

    output = None
    if free:
        [shown] = steps[-1].operands
        row, col = cell_of(shown)  # of the constant's two pairs, the first has the flag that pins it
        output = row, col + WIRE_LENGTH * (variable_of(shown) == _CONSTANT)
    asserted = list(dict.fromkeys(map(cell_of, best.asserted)))
    return FloorPlan(
        rows=max(1, router.rows),
        cols=max(1, router.cols),
        stamps=cache(partial(_stamps, best, named)),
        logic=[(network, [])],
        inputs=[(*cell_of(literal_of(signal)), True) for signal in network.inputs],
        output=output,
        asserted=asserted,
        sizes=partial(_sizes, {"lanes": best.lanes, "bays": len(best.bays), "assertions": len(asserted)}),
        _remains=remains_of(steps, free),
    )


def least_cells(network: Network, goal: int, free: bool) -> int:
    return GATE_CELLS * _num_gates(steps_of(network, goal, free)[1])


def _num_gates(steps: Sequence[Step]) -> int:
    return sum(max(0, len(step.operands) - 1) for step in steps)


def _attempts_allowed(steps: Sequence[Step]) -> int:
    gates = _num_gates(steps)
    return min(_MAX_ATTEMPTS, max(1, _EFFORT // gates)) if gates else 1


def _attempts(network: Network, steps: list[Step]) -> Iterator[_Attempt]:
    """The likeliest to be small come first."""
    for order in orders(steps):
        plain, asserted = gates_of(network, order)
        for spacing in _SPACINGS:
            gates = interleaved(plain, spacing)
            lanes = lanes_needed(gates)
            likeliest = max(1, isqrt(lanes) * 2 // 3)
            for bays in dict.fromkeys((likeliest, likeliest + 1, max(1, likeliest - 1), 1)):
                yield _Attempt(gates, asserted, lanes + _BAY_LANES * bays, _spread(bays, lanes))


def _spread(bays: int, lanes: int) -> list[int]:
    """Each bay in the middle of its share of the other lanes."""
    return [(2 * bay + 1) * lanes // (2 * bays) + _BAY_LANES * bay + HALF_BAY for bay in range(bays)]


def _routed(attempt: _Attempt, named: Sequence[int], sheet: Sheet | None) -> Router:
    """`named` are the signals that need a cell even if no gate reads them."""
    router = Router(attempt.lanes, attempt.bays, sheet)
    router.place(attempt.gates)
    read = readers_of(attempt.gates)
    for signal in named:
        if signal not in read:
            router.place_alone(signal, pairs=2 if signal == _CONSTANT else 1)
    return router


def _stamps(attempt: _Attempt, named: Sequence[int]) -> list[Stamps]:
    """The routing is done again, now that the board is known to be wanted: its stamps may fill the memory."""
    sheet = Sheet()
    return list(sheet.stamps(_routed(attempt, named, sheet).top))


def _sizes(known: dict[str, int], census: Census) -> dict[str, int]:
    return {quantity: copies_of(census, name) for quantity, name in COUNTED.items()} | known
