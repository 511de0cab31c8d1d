"""How much of a circuit is still on its board, once the layout has folded constants and repeats away.

Both sides are counted in two-input ORs, three to an XOR, and only as far as they feed the required outputs.
"""

from collections.abc import Collection, Iterable
from enum import StrEnum
from itertools import compress
from typing import NamedTuple

from pipeline.core.logic import FALSE, TRUE
from pipeline.model.circuit import Circuit
from pipeline.model.network import Network

_ORS_PER_XOR = 3
_MOST = 0.5


class Folded(StrEnum):
    """The values of the column `folded`."""

    SETTLED = "settled"
    MOSTLY = "mostly"


class Remains(NamedTuple):
    """What a layout was left with. `verdict` is the goal's value, if that is the same for all inputs and plainly so."""

    ors: int
    verdict: bool | None


class Folding(NamedTuple):
    """`folded` is None if the board still stands for the circuit."""

    folded: Folded | None
    kept_share: float
    verdict: bool | None


def ors_in(gates: Iterable[tuple[str, Collection[int]]]) -> int:
    return sum(max(0, len(args) - 1) * (_ORS_PER_XOR if op == "xor" else 1) for op, args in gates)


def all_but_constants(network: Network, goal: int) -> Remains:
    """For a layout that folds nothing itself."""
    in_use = compress(network.gates, network.fanouts([goal])[network.first_gate :])
    return Remains(ors_in(in_use), {FALSE: False, TRUE: True}.get(goal))


def folding_of(circuit: Circuit, required: Collection[str], remains: Remains) -> Folding:
    roots = {circuit.outputs[name] for name in required}
    needed, cone = set(roots), []
    for signal in reversed(range(len(circuit.inputs), len(circuit.inputs) + len(circuit.gates))):
        if signal in needed:
            cone.append(circuit.gates[signal - len(circuit.inputs)])
            needed.update(cone[-1][1])
    before = ors_in([*cone, ("and", roots)])
    share = min(1.0, remains.ors / before) if before else 1.0
    if remains.verdict is not None:
        return Folding(Folded.SETTLED, share, remains.verdict)
    return Folding(Folded.MOSTLY if share < _MOST else None, share, None)
