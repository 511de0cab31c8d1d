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

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice
from math import isqrt
from typing import NamedTuple

from pipeline.core.logic import TRUE, literal_of, variable_of
from pipeline.model.game import Cell
from pipeline.model.network import Network
from pipeline.reduction.kaye.gates import AndGate, gates_of, interleaved, lanes_needed, readers_of
from pipeline.reduction.kaye.pieces import WIRE_LENGTH, Sheet
from pipeline.reduction.kaye.router import GATE_CELLS, HALF_BAY, Router
from pipeline.reduction.orders import orders
from pipeline.reduction.plan import Census, FloorPlan, Stamps, copies_of
from pipeline.reduction.steps import Step, remains_of, steps_of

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
