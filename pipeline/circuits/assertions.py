"""What a user requires of a circuit, lowered to the one form that boards are held to: a value for some outputs.

A word becomes its bits. A pinned input or internal signal becomes a further output of the same name. In an unrolled
circuit, `y@all` stands for `y@0`, `y@1`, ..., and `y@any` becomes an output that says that one of them has the value.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count
from numbers import Integral
from typing import NamedTuple

from pipeline.base.errors import InputError, unknown
from pipeline.circuits.circuit import Builder, Circuit, unused_name
from pipeline.circuits.sequential import at_frame
from pipeline.circuits.words import words_among

_FRAMED = re.compile(r"(?P<name>.+)@(?P<frame>any|all|[0-9]{1,9})(?P<index>\[-?[0-9]+\])?")


class _Demand(NamedTuple):
    name: str
    signal: int
    value: bool


class _Scope:
    """One kind of name: the outputs, the inputs or the internal signals."""

    def __init__(self, signals: Mapping[str, int], places: Mapping[str, int]) -> None:
        self.signals, self._places = signals, places

    @cached_property
    def words(self) -> dict[str, dict[str, int]]:
        return words_among(self.signals, self._places)

    def bits_of(self, name: str) -> dict[str, int] | None:
        """With their places. A single signal is a word of one bit."""
        return {name: 0} if name in self.signals else self.words.get(name)


class _Lowering:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        inputs = {name: signal for signal, name in enumerate(circuit.inputs)}
        self._scopes = [_Scope(signals, circuit.places) for signals in (circuit.outputs, inputs, circuit.names)]
        self.builder = Builder(circuit.inputs)
        self.builder.gates += circuit.gates

    def demands(self, name: str, value: int) -> list[_Demand]:
        if direct := self._direct(name, value):
            return direct
        if framed := _FRAMED.fullmatch(name):
            base = framed["name"] + (framed["index"] or "")
            frames = list(self._in_each_frame(base, value))
            if frames and framed["frame"] == "all":
                return [demand for frame in frames for demand in frame]
            if frames and framed["frame"] == "any":
                label = unused_name(f"{name}={int(value)}", self._circuit.outputs)
                return [_Demand(label, self.builder.combine("or", [self._met(frame) for frame in frames]), True)]
            if frames and int(framed["frame"]) < len(frames):
                return frames[int(framed["frame"])]
            if frames:
                raise InputError(f"there is no {name!r}: the frames are 0 to {len(frames) - 1}")
        if any(scope.bits_of(at_frame(name, 0)) for scope in self._scopes):
            raise InputError(f"{name!r} needs a frame: write {name}@0 for the first, {name}@any or {name}@all")
        ports = [known for scope in self._scopes[:2] for known in (*scope.words, *scope.signals)]
        raise unknown("output or input", name, dict.fromkeys(ports))

    def _direct(self, name: str, value: int) -> list[_Demand]:
        """Empty if no signal or word has this name."""
        for scope in self._scopes:
            if bits := scope.bits_of(name):
                number = _fitted(name, value, bits)
                return [_Demand(bit, scope.signals[bit], bool(number >> place & 1)) for bit, place in bits.items()]
        return []

    def _in_each_frame(self, name: str, value: int) -> Iterator[list[_Demand]]:
        for frame in count():
            if not (demands := self._direct(at_frame(name, frame), value)):
                return
            yield demands

    def _met(self, demands: list[_Demand]) -> int:
        return self.builder.combine("and", [self.builder.negate(signal, not value) for _, signal, value in demands])


def _fitted(name: str, value: int, bits: Mapping[str, int]) -> int:
    if not isinstance(value, Integral) and value not in (False, True):
        raise InputError(f"the value of {name!r} must be a bool or a whole number, not {value!r}")
    number, mask = int(value), sum(1 << place for place in bits.values())
    if not number & ~mask:
        return number
    if mask == 1:
        raise InputError(f"{name!r} is one bit, so its value must be 0 or 1")
    if number < 0 or number.bit_length() > mask.bit_length():
        raise InputError(f"{name!r} has {len(bits)} bit(s), so its value must be from 0 to {mask}")
    missing = (number & ~mask).bit_length() - 1
    raise InputError(f"{name}={number} needs the bit {name}[{missing}], which the circuit does not have")


def lowered(circuit: Circuit, required: Mapping[str, int]) -> tuple[Circuit, dict[str, bool]]:
    """The circuit, with further outputs if need be, and the values that its outputs must have.

    >>> _, bits = lowered(Circuit(["a"], [("not", [0])], {"y[0]": 0, "y[1]": 1}), {"y": 2, "a": 0})
    >>> bits
    {'y[0]': False, 'y[1]': True, 'a': False}
    """
    lowering = _Lowering(circuit)
    outputs, values = dict(circuit.outputs), dict[str, bool]()
    for asked, number in required.items():
        for name, signal, value in lowering.demands(asked, number):
            while outputs.setdefault(name, signal) != signal:
                name += "_"
            if values.setdefault(name, value) != value:
                raise InputError(f"{name!r} is given both values")
    for name in circuit.assumed:
        values.setdefault(name, True)
    if len(outputs) > len(circuit.outputs):
        names = {name: signal for name, signal in circuit.names.items() if name not in outputs}
        circuit = replace(circuit, gates=lowering.builder.gates, outputs=outputs, names=names)
    return circuit, values


def all_true(circuit: Circuit, required: Mapping[str, bool]) -> Circuit:
    """The same question as a circuit whose outputs must all be true: the required ones, negated where need be."""
    builder = Builder(circuit.inputs)
    builder.gates += circuit.gates
    return builder.finish({name: builder.negate(circuit.outputs[name], not value) for name, value in required.items()})
