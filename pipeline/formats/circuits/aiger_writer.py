"""A circuit as AIGER, in ASCII or in binary."""

from collections import deque
from collections.abc import Iterable, Iterator

from pipeline.core.logic import is_negated, literal_of, negated_if, negation, variable_of
from pipeline.formats.circuits.annotations import name_comment, network_with_names, one_line
from pipeline.formats.notes import note
from pipeline.model.circuit import Circuit, unused_name
from pipeline.model.network import Network


class _Ands:
    """A network as two-input AND gates. Each is (its own literal, the larger operand, the smaller one)."""

    def __init__(self, network: Network) -> None:
        self.gates: list[tuple[int, int, int]] = []
        self._first = network.first_gate
        self._literals = [literal_of(variable) for variable in range(network.first_gate)]
        for op, args in network.gates:
            operands = [self.literal(arg) for arg in args]
            self._literals.append(self._any(operands) if op == "or" else self._differ(*operands))

    def literal(self, in_network: int) -> int:
        return negated_if(self._literals[variable_of(in_network)], is_negated(in_network))

    def _both(self, left: int, right: int) -> int:
        literal = literal_of(self._first + len(self.gates))
        self.gates.append((literal, max(left, right), min(left, right)))
        return literal

    def _any(self, operands: list[int]) -> int:
        waiting = deque(negation(operand) for operand in operands)
        while len(waiting) > 1:  # first in, first out makes the tree balanced
            waiting.append(self._both(waiting.popleft(), waiting.popleft()))
        return negation(waiting[0])

    def _differ(self, left: int, right: int) -> int:
        return self._both(self._any([left, right]), negation(self._both(left, right)))


def write(circuit: Circuit, binary: bool = False) -> Iterator[bytes]:
    network, named = network_with_names(circuit)
    ands, inputs = _Ands(network), len(circuit.inputs)
    counts = inputs + len(ands.gates), inputs, 0, len(circuit.outputs), len(ands.gates)
    yield _lines([" ".join(["aig" if binary else "aag", *map(str, counts)])])
    if not binary:
        yield _lines(literal_of(variable) for variable in range(1, inputs + 1))
    yield _lines(ands.literal(literal) for literal in network.outputs.values())
    if binary:
        yield b"".join(_packed(gate - left) + _packed(left - right) for gate, left, right in ands.gates)
    else:
        yield _lines(f"{gate} {left} {right}" for gate, left, right in ands.gates)
    yield _lines([*_symbols("i", circuit.inputs), *_symbols("o", circuit.outputs)])
    if named:
        yield _lines(["c", *(name_comment(ands.literal(literal), name) for name, literal in named.items())])


def _symbols(kind: str, names: Iterable[str]) -> Iterator[str]:
    taken: set[str] = set()
    for index, wish in enumerate(names):
        name = unused_name(one_line(wish), taken)
        if name != wish:
            note(f"the AIGER format cannot hold the name {wish!r}, so it was changed to {name!r}")
        taken.add(name)
        yield f"{kind}{index} {name}"


def _lines(lines: Iterable[object]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")


def _packed(number: int) -> bytes:
    """Seven bits to a byte, lowest first. The top bit says that more follow."""
    packed = bytearray()
    while number > 127:
        packed.append(number & 127 | 128)
        number >>= 7
    packed.append(number)
    return bytes(packed)
