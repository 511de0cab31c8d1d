"""Boolean circuits: the data type, its evaluation, a builder, and words made of named bits."""

import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import reduce
from operator import and_, or_, xor
from typing import Any

from pipeline.core.errors import InputError, unknown

Gate = tuple[str, tuple[int, ...]]
OPERATORS = ("and", "or", "not", "xor")
MAX_SIGNALS = 5_000_000  # the limit for a circuit that is read or generated


@dataclass(frozen=True, repr=False)
class Circuit:
    """Named inputs and outputs, joined by AND, OR, NOT and XOR gates.

    Signals are numbered, with the inputs first and then the gates. A gate is a pair of an operator and the earlier
    signals that it reads. An AND of nothing is true, and an OR of nothing is false. `names` maps internal names to
    signals, and has no effect on a board. `evaluate(inputs)` computes the outputs.

    >>> half_adder = Circuit(["a", "b"], [("xor", (0, 1)), ("and", (0, 1))], {"sum": 2, "carry": 3})
    >>> half_adder.evaluate({"a": True, "b": True})
    {'sum': False, 'carry': True}
    """

    inputs: Sequence[str]
    gates: Sequence[Gate]
    outputs: Mapping[str, int]
    _: KW_ONLY
    names: Mapping[str, int] = field(default_factory=dict, compare=False)
    # The outputs that must be true whatever else is asserted, such as a file's constraints.
    assumed: Sequence[str] = ()
    # A bit's place in its word, where that is not its index.
    places: Mapping[str, int] = field(default_factory=dict, compare=False)
    # For some outputs, the signal that is true where a miter must let them take either value.
    dont_cares: Mapping[str, int] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", tuple(self.inputs))
        object.__setattr__(self, "gates", tuple(map(_freeze_gate, self.gates)))
        object.__setattr__(self, "outputs", dict(self.outputs))
        object.__setattr__(self, "names", dict(self.names))
        object.__setattr__(self, "assumed", tuple(self.assumed))
        object.__setattr__(self, "places", dict(self.places))
        if len(set(self.inputs)) != len(self.inputs):
            raise InputError("two inputs of the circuit have the same name")
        for signal, (op, args) in enumerate(self.gates, len(self.inputs)):
            if op not in OPERATORS:
                raise unknown("gate", op, OPERATORS)
            if op == "not" and len(args) != 1:
                raise InputError(f"signal {signal}: NOT takes one operand, not {len(args)}")
            if args and not (min(args) >= 0 and max(args) < signal):
                raise InputError(f"signal {signal} reads {args}, but a gate may read only earlier signals")
        num_signals = len(self.inputs) + len(self.gates)
        for kind, signals in (("output", self.outputs), ("the name", self.names)):
            for name, signal in signals.items():
                if not 0 <= signal < num_signals:
                    raise InputError(f"{kind} {name!r} is signal {signal}, which does not exist")
        for name in self.assumed:
            if name not in self.outputs:
                raise unknown("output", name, self.outputs)

    def evaluate(self, inputs: Mapping[str, bool]) -> dict[str, bool]:
        """Return the value of every output."""
        values = simulate(self, input_bits(self, inputs))
        return {name: bool(values[signal]) for name, signal in self.outputs.items()}

    def __repr__(self) -> str:
        return f"<Circuit: {len(self.inputs)} inputs, {len(self.gates)} gates, {len(self.outputs)} outputs>"


def _freeze_gate(gate: Gate) -> Gate:
    """Return the gate as nested tuples, without a copy if it already is, so that a large circuit is not held twice."""
    op, args = gate
    return gate if type(gate) is tuple and type(args) is tuple else (op, tuple(args))


def satisfies(circuit: Circuit, inputs: Mapping[str, bool], required: Mapping[str, bool]) -> bool:
    """Return whether the inputs give the named outputs their required values."""
    outputs = circuit.evaluate(inputs)
    return all(outputs[name] == value for name, value in required.items())


def input_bits(circuit: Circuit, inputs: Mapping[str, bool]) -> list[int]:
    """Return the values of the inputs in the circuit's order."""
    try:
        return [int(bool(inputs[name])) for name in circuit.inputs]
    except KeyError as missing:
        raise InputError(f"no value is given for the input {missing}") from None


def simulate(circuit: Circuit, words: Sequence[int], ones: int = 1) -> list[int]:
    """Evaluate every signal for many assignments at once.

    Bit k of `words[i]` is input i in assignment k, and `ones` has a bit set for each assignment.
    """
    values = list(words)
    for op, args in circuit.gates:
        operands = [values[arg] for arg in args]
        if op == "and":
            values.append(reduce(and_, operands, ones))
        elif op == "not":
            values.append(operands[0] ^ ones)
        else:
            values.append(reduce(or_ if op == "or" else xor, operands, 0))
    return values


def unused_name(name: str, taken: Container[str]) -> str:
    """Append underscores to the name until it is not taken."""
    while name in taken:
        name += "_"
    return name


class Builder:
    """Builds a circuit one gate at a time. Input i is signal i, and the methods that add a gate return its signal."""

    def __init__(self, inputs: Iterable[str]) -> None:
        self.inputs = list(inputs)
        self.gates: list[Gate] = []
        self._negations: dict[int, int] = {}

    def gate(self, op: str, args: Iterable[int]) -> int:
        self.gates.append((op, tuple(args)))
        return len(self.inputs) + len(self.gates) - 1

    def negate(self, signal: int, when: object = True) -> int:
        """Return the negation of the signal, or the signal itself if `when` is false. NOT gates are reused."""
        if not when:
            return signal
        if signal not in self._negations:
            self._negations[signal] = self.gate("not", [signal])
        return self._negations[signal]

    def constant(self, value: object) -> int:
        return self.gate("and" if value else "or", [])

    def combine(self, op: str, args: Sequence[int]) -> int:
        """Add an AND, OR or XOR gate. A single operand is returned as it is."""
        return args[0] if len(args) == 1 else self.gate(op, args)

    def include(self, circuit: Circuit, inputs: Iterable[int]) -> list[int]:
        """Add a copy of `circuit` that reads these signals, and return the new number of each of its signals."""
        signals = list(inputs)
        for op, args in circuit.gates:
            signals.append(self.gate(op, [signals[arg] for arg in args]))
        return signals

    def finish(self, outputs: Mapping[str, int], **annotations: Any) -> Circuit:
        """Return the circuit. `annotations` are the optional fields of `Circuit`."""
        return Circuit(self.inputs, self.gates, outputs, **annotations)


def from_clauses(variables: int, clauses: Iterable[Iterable[int]]) -> Circuit:
    """Build the circuit of a CNF over DIMACS literals, with the inputs x1, x2, ... and the output `out`."""
    builder = Builder(f"x{number}" for number in range(1, variables + 1))
    ors = [builder.gate("or", [builder.negate(abs(lit) - 1, lit < 0) for lit in clause]) for clause in clauses]
    return builder.finish({"out": builder.gate("and", ors)})


# Words
#
# Bits named `y[0]`, `y[1]`, ... form one number, `y`. Bit i counts 2^i, unless `places` gives it another place, as it
# does for a Verilog port declared [0:7] or [8:1].

_BIT = re.compile(r"(.+)\[(-?[0-9]{1,9})\]", re.S)
MAX_WIDTH = 10_000  # Python refuses to print much wider numbers


def split_bit(name: str) -> tuple[str, int] | None:
    """Split a name such as `y[3]` into its word and its index. Return None for any other name."""
    bit = _BIT.fullmatch(name)
    return (bit[1], int(bit[2])) if bit else None


def with_suffix(name: str, suffix: str) -> str:
    """Add a suffix to a name, before any index, so that the bits of a word stay a word.

    >>> with_suffix("a[3]", "@0"), with_suffix("reset", "@0")
    ('a@0[3]', 'reset@0')
    """
    bit = _BIT.fullmatch(name)
    return f"{bit[1]}{suffix}[{bit[2]}]" if bit else name + suffix


def find_words(names: Collection[str], places: Mapping[str, int]) -> dict[str, dict[str, int]]:
    """Return each word's bits with their places. A word is left out if its name or one of its places is ambiguous.

    >>> find_words(["a[0]", "a[2]", "b", "b[0]"], {})
    {'a': {'a[0]': 0, 'a[2]': 2}}
    """
    words: dict[str, dict[str, int]] = {}
    for name in names:
        if bit := split_bit(name):
            word, index = bit
            words.setdefault(word, {})[name] = places.get(name, index)
    return {word: bits for word, bits in words.items() if word not in names and _are_valid_places(bits.values())}


def _are_valid_places(places: Collection[int]) -> bool:
    return len(set(places)) == len(places) and min(places) >= 0 and max(places) < MAX_WIDTH


def bits_to_numbers(bits: Mapping[str, bool], places: Mapping[str, int]) -> dict[str, int]:
    """Combine the bits of each word into one number. Every other signal becomes 0 or 1.

    >>> bits_to_numbers({"a[0]": True, "carry": False, "a[3]": True}, {})
    {'a': 9, 'carry': 0}
    """
    words = find_words(bits, places)
    positions = {name: (word, place) for word, members in words.items() for name, place in members.items()}
    numbers: dict[str, int] = {}
    for name, value in bits.items():
        word, place = positions.get(name, (name, 0))
        numbers[word] = numbers.get(word, 0) | int(value) << place
    return numbers
