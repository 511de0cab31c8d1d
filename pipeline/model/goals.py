"""Ways to state the question that a circuit's board asks.

A reduction takes its goal in one form only: a required value for some outputs. Three things lead to that form:

- `lower_requirements` translates what a user asserts about words, inputs, internal signals and frames.
- `planted_outputs` chooses output values that some input is known to give.
- `miter` joins two circuits into one whose output says that they differ.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from numbers import Integral
from typing import NamedTuple

from pipeline.core.errors import InputError, LimitError, unknown
from pipeline.core.text import counted
from pipeline.model.circuit import Builder, Circuit, bits_to_numbers, find_words, input_bits, simulate, unused_name
from pipeline.model.sequential import CONSTRAINTS, at_frame

_FRAMED = re.compile(r"(?P<name>.+)@(?P<frame>any|all|[0-9]{1,9})(?P<index>\[-?[0-9]+\])?")
_PLANTING_DRAWS = 1024  # the number of random inputs to try on a circuit with constraints of its own
DIFFER = "differ"


# Required values


def lower_requirements(circuit: Circuit, required: Mapping[str, int]) -> tuple[Circuit, dict[str, bool]]:
    """Return the circuit, with further outputs if they are needed, and the values that its outputs must have.

    A word becomes its bits. A pinned input or internal signal becomes a further output of the same name. In an unrolled
    circuit, `y@all` stands for `y@0`, `y@1`, ..., and `y@any` becomes an output that says one of them has the value.

    >>> _, bits = lower_requirements(Circuit(["a"], [("not", [0])], {"y[0]": 0, "y[1]": 1}), {"y": 2, "a": 0})
    >>> bits
    {'y[0]': False, 'y[1]': True, 'a': False}
    """
    lowering = _Lowering(circuit)
    outputs, values = dict(circuit.outputs), dict[str, bool]()
    for asked, number in required.items():
        for name, signal, value in lowering.resolve(asked, number):
            while outputs.setdefault(name, signal) != signal:
                name += "_"
            if values.setdefault(name, value) != value:
                raise InputError(f"{name!r} is required to be both 0 and 1")
    for name in circuit.assumed:
        values.setdefault(name, True)
    if len(outputs) > len(circuit.outputs):
        names = {name: signal for name, signal in circuit.names.items() if name not in outputs}
        circuit = replace(circuit, gates=lowering.builder.gates, outputs=outputs, names=names)
    return circuit, values


def to_all_true_circuit(circuit: Circuit, required: Mapping[str, bool]) -> Circuit:
    """Restate the goal as a circuit whose outputs must all be true, by negating those that are required to be false."""
    builder = Builder(circuit.inputs)
    builder.gates += circuit.gates
    return builder.finish({name: builder.negate(circuit.outputs[name], not value) for name, value in required.items()})


def planted_outputs(circuit: Circuit, seed: int) -> dict[str, bool]:
    """Return the outputs for a seeded random input: the first that meets the circuit's own constraints, if it has any.

    The bits come from a hash, so they are the same in every release, and unrelated to a generator with the same seed.

    >>> planted_outputs(Circuit(["a"], [("not", [0])], {"a": 0, "not a": 1}), seed=1)
    {'a': False, 'not a': True}
    """
    draws = _PLANTING_DRAWS if circuit.assumed else 8
    width, acceptable = draws // 8, (1 << draws) - 1  # each input has one bit for each draw
    noise = hashlib.shake_128(f"planted {seed}".encode()).digest(width * len(circuit.inputs))
    words = [int.from_bytes(noise[start : start + width], "little") for start in range(0, len(noise), width)]
    values = simulate(circuit, words, ones=acceptable)
    for name in circuit.assumed:
        acceptable &= values[circuit.outputs[name]]
    if not acceptable:
        raise LimitError(
            f"cannot choose planted outputs: none of {draws:,} random inputs makes {', '.join(circuit.assumed)} true"
        )
    first_draw = acceptable & -acceptable
    return {name: bool(values[signal] & first_draw) for name, signal in circuit.outputs.items()}


class _RequiredBit(NamedTuple):
    name: str
    signal: int
    value: bool


class _Namespace:
    """One kind of name: the outputs, the inputs or the internal signals."""

    def __init__(self, signals: Mapping[str, int], places: Mapping[str, int]) -> None:
        self.signals, self._places = signals, places

    @cached_property
    def words(self) -> dict[str, dict[str, int]]:
        return find_words(self.signals, self._places)

    def bits_of(self, name: str) -> dict[str, int] | None:
        """Return the bits of a word with their places. A single signal is a word of one bit."""
        return {name: 0} if name in self.signals else self.words.get(name)


class _Lowering:
    """Resolves asserted names to signals. Gates that `@any` needs are added to `builder`."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        inputs = {name: signal for signal, name in enumerate(circuit.inputs)}
        self._namespaces = [_Namespace(signals, circuit.places) for signals in (circuit.outputs, inputs, circuit.names)]
        self.builder = Builder(circuit.inputs)
        self.builder.gates += circuit.gates

    def resolve(self, name: str, value: int) -> list[_RequiredBit]:
        """Return the bits that give `name` this value."""
        if direct := self._resolve_name(name, value):
            return direct
        if framed := _FRAMED.fullmatch(name):
            base = framed["name"] + (framed["index"] or "")
            frames = list(self._resolve_in_each_frame(base, value))
            if frames and framed["frame"] == "all":
                return [bit for frame in frames for bit in frame]
            if frames and framed["frame"] == "any":
                label = unused_name(f"{name}={int(value)}", self._circuit.outputs)
                in_any_frame = self.builder.combine("or", [self._conjunction(frame) for frame in frames])
                return [_RequiredBit(label, in_any_frame, True)]
            if frames and int(framed["frame"]) < len(frames):
                return frames[int(framed["frame"])]
            if frames:
                raise InputError(f"there is no {name!r}: the frames are 0 to {len(frames) - 1}")
        if any(space.bits_of(at_frame(name, 0)) for space in self._namespaces):
            raise InputError(f"{name!r} needs a frame: write {name}@0 for the first, {name}@any or {name}@all")
        ports = [known for space in self._namespaces[:2] for known in (*space.words, *space.signals)]
        raise unknown("output or input", name, dict.fromkeys(ports))

    def _resolve_name(self, name: str, value: int) -> list[_RequiredBit]:
        """Resolve the exact name of a signal or a word. The list is empty if there is none."""
        for space in self._namespaces:
            if bits := space.bits_of(name):
                number = _check_value(name, value, bits)
                return [_RequiredBit(bit, space.signals[bit], bool(number >> place & 1)) for bit, place in bits.items()]
        return []

    def _resolve_in_each_frame(self, name: str, value: int) -> Iterator[list[_RequiredBit]]:
        for frame in count():
            if not (bits := self._resolve_name(at_frame(name, frame), value)):
                return
            yield bits

    def _conjunction(self, bits: list[_RequiredBit]) -> int:
        return self.builder.combine("and", [self.builder.negate(signal, not value) for _, signal, value in bits])


def _check_value(name: str, value: int, bits: Mapping[str, int]) -> int:
    """Return the value as an integer, or raise `InputError` if the word's bits cannot represent it."""
    if not isinstance(value, Integral) and value not in (False, True):
        raise InputError(f"the value of {name!r} must be a bool or a whole number, not {value!r}")
    number, mask = int(value), sum(1 << place for place in bits.values())
    if not number & ~mask:
        return number
    if mask == 1:
        raise InputError(f"{name!r} is one bit, so its value must be 0 or 1")
    if number < 0 or number.bit_length() > mask.bit_length():
        raise InputError(f"{name!r} has {counted(len(bits), 'bit')}, so its value must be from 0 to {mask}")
    missing = (number & ~mask).bit_length() - 1
    raise InputError(f"{name}={number} needs the bit {name}[{missing}], which the circuit does not have")


# Miters


@dataclass(frozen=True)
class ComparedOutputs:
    """The outputs that a miter compares, each with its signal in the first circuit's copy and in the second's.

    `frames` is the number of frames that the circuits were unrolled to, if they are sequential.
    """

    outputs: Mapping[str, tuple[int, int]]
    frames: int | None = None

    def differences(self, miter: Circuit, inputs: Mapping[str, bool]) -> dict[str, tuple[int, int]]:
        """Return the outputs, as words, on which the circuits disagree for these inputs, with the value in each."""
        values = simulate(miter, input_bits(miter, inputs))
        first, second = (
            bits_to_numbers({name: bool(values[pair[side]]) for name, pair in self.outputs.items()}, miter.places)
            for side in (0, 1)
        )
        return {name: (value, second[name]) for name, value in first.items() if value != second[name]}


class Miter(NamedTuple):
    """A miter. Its `remarks` are notes for the user about don't-cares, and about ports not simply matched by name."""

    circuit: Circuit
    compared: ComparedOutputs
    remarks: list[str]


def miter(first: Circuit, second: Circuit) -> Miter:
    """Build the miter of two circuits: it feeds both the same inputs, and says whether their outputs differ.

    Its output `differ` is assumed, and so is whatever either circuit assumes. Ports are matched by name, or in order if
    the two circuits share no name and have equally many. One circuit may have inputs that the other lacks. An output is
    compared only where neither circuit has a don't-care.

    >>> both, either = (Circuit("ab", [(op, [0, 1])], {"y": 2}) for op in ("and", "or"))
    >>> miter(both, either).circuit.evaluate({"a": True, "b": False})
    {'differ': True}
    """
    remarks: list[str] = []
    second_inputs = _match_inputs(first.inputs, second.inputs, remarks)
    partners = _match_outputs(_compared_outputs(first), _compared_outputs(second), remarks)

    builder = Builder(dict.fromkeys([*first.inputs, *second_inputs]))
    signal_of = {name: signal for signal, name in enumerate(builder.inputs)}
    left = builder.include(first, [signal_of[name] for name in first.inputs])
    right = builder.include(second, [signal_of[name] for name in second_inputs])
    pairs, differences = {}, []
    for name, other in partners.items():
        pair = [left[first.outputs[name]], right[second.outputs[other]]]
        differs = builder.gate("xor", pair)
        for side, (dont_care, signals) in enumerate(
            [(first.dont_cares.get(name), left), (second.dont_cares.get(other), right)]
        ):
            if dont_care is not None:
                # The bit is reported with the other circuit's value there, so that it never shows as a difference.
                pair[side] = builder.gate("xor", [pair[side], builder.gate("and", [differs, signals[dont_care]])])
                differs = builder.gate("and", [differs, builder.negate(signals[dont_care])])
        pairs[name] = pair[0], pair[1]
        differences.append(differs)
    outputs = {DIFFER: builder.combine("or", differences)}
    if first.dont_cares or second.dont_cares:
        remarks.append("an output is compared only where neither circuit has a don't-care for it")

    first_ports = {*first.inputs, *first.outputs}
    for name in (*second.inputs, *second.outputs):
        if name in first_ports and first.places.get(name) != second.places.get(name):
            remarks.append(
                f"{name} has a different weight in each circuit's word, but bits are matched by name, not by position"
            )
            break
    places = {name: place for name, place in second.places.items() if name not in first_ports} | dict(first.places)
    names: dict[str, int] = {}
    assumptions = []
    for prefix, circuit, signals in (("first", first, left), ("second", second, right)):
        names |= {f"{prefix}.{name}": signals[signal] for name, signal in {**circuit.names, **circuit.outputs}.items()}
        places |= {f"{prefix}.{name}": place for name, place in circuit.places.items()}
        assumptions += [signals[circuit.outputs[name]] for name in circuit.assumed]
    if assumptions:
        outputs[CONSTRAINTS] = builder.combine("and", assumptions)
    return Miter(
        builder.finish(outputs, names=names, assumed=list(outputs), places=places), ComparedOutputs(pairs), remarks
    )


def _compared_outputs(circuit: Circuit) -> list[str]:
    return [name for name in circuit.outputs if name not in circuit.assumed]


def _match_inputs(first: Sequence[str], second: Sequence[str], remarks: list[str]) -> Sequence[str]:
    """Return the names that the second circuit's inputs have in the miter."""
    only_first, only_second = _missing_from(first, second), _missing_from(second, first)
    if only_first and only_second:
        _check_matching_by_order("inputs", first, second)
        remarks.append(f"the inputs share no name, so they are matched in order: {first[0]} with {second[0]}, ...")
        return first
    if only_first or only_second:
        remarks.append(f"only one of the two circuits has these inputs: {_format_names(only_first or only_second)}")
    return second


def _match_outputs(first: Sequence[str], second: Sequence[str], remarks: list[str]) -> dict[str, str]:
    """Map each output of the first circuit to the output of the second that it is compared with."""
    if not first and not second:
        raise InputError("neither circuit has an output to compare")
    if set(first) == set(second):
        return {name: name for name in first}
    _check_matching_by_order("outputs", first, second)
    if len(first) > 1:
        remarks.append(f"the outputs share no name, so they are matched in order: {first[0]} with {second[0]}, ...")
    return dict(zip(first, second, strict=True))


def _check_matching_by_order(kind: str, first: Sequence[str], second: Sequence[str]) -> None:
    """Raise `InputError` unless the two lists of ports are equally long and share no name."""
    if len(first) == len(second) and set(first).isdisjoint(second):
        return
    sides = {"first": _missing_from(first, second), "second": _missing_from(second, first)}
    unmatched = [f"only the {side} has {_format_names(names)}" for side, names in sides.items() if names]
    raise InputError(f"the {kind} of the two circuits do not match: {'; '.join(unmatched)}")


def _missing_from(names: Sequence[str], among: Sequence[str]) -> list[str]:
    known = set(among)
    return [name for name in names if name not in known]


def _format_names(names: Sequence[str], most: int = 4) -> str:
    listed = ", ".join(names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"
