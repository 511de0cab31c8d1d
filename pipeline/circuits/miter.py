"""The miter of two circuits: one circuit that feeds both the same inputs, and says whether their outputs differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.base.errors import InputError
from pipeline.circuits.circuit import Builder, Circuit, input_bits, simulate
from pipeline.circuits.sequential import CONSTRAINTS
from pipeline.circuits.words import as_numbers

DIFFER = "differ"


@dataclass(frozen=True)
class Compared:
    """What a miter compares. `outputs` gives each output's signal in the first circuit's copy and in the second's.

    `frames` says how far the two were unrolled, if they were.
    """

    outputs: Mapping[str, tuple[int, int]]
    frames: int | None = None

    def differences(self, miter: Circuit, inputs: Mapping[str, bool]) -> dict[str, tuple[int, int]]:
        """The outputs, as words, on which the two disagree for these inputs, with the value in each."""
        values = simulate(miter, input_bits(miter, inputs))
        first, second = (
            as_numbers({name: bool(values[pair[side]]) for name, pair in self.outputs.items()}, miter.places)
            for side in (0, 1)
        )
        return {name: (value, second[name]) for name, value in first.items() if value != second[name]}


class Miter(NamedTuple):
    """`remarks` tell of don't-cares, and of any ports that were not simply matched by name."""

    circuit: Circuit
    compared: Compared
    remarks: list[str]


def miter(first: Circuit, second: Circuit) -> Miter:
    """Its output `differ` is assumed, and so is whatever either circuit assumes.

    Ports are matched by name, or in order if the two circuits share no name and have equally many.
    One circuit may have inputs that the other lacks. An output is compared only where neither has a don't-care.

    >>> both, either = (Circuit("ab", [(op, [0, 1])], {"y": 2}) for op in ("and", "or"))
    >>> miter(both, either).circuit.evaluate({"a": True, "b": False})
    {'differ': True}
    """
    remarks: list[str] = []
    second_inputs = _input_names(first.inputs, second.inputs, remarks)
    partners = _output_partners(_compared_outputs(first), _compared_outputs(second), remarks)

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
            remarks.append(f"{name} has different places in the two circuits' words, but bits are matched by name")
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
    return Miter(builder.finish(outputs, names=names, assumed=list(outputs), places=places), Compared(pairs), remarks)


def _compared_outputs(circuit: Circuit) -> list[str]:
    return [name for name in circuit.outputs if name not in circuit.assumed]


def _input_names(first: Sequence[str], second: Sequence[str], remarks: list[str]) -> Sequence[str]:
    """What the second circuit's inputs are called in the miter."""
    only_first, only_second = _lacking(first, second), _lacking(second, first)
    if only_first and only_second:
        _expect_order_to_settle("inputs", first, second)
        remarks.append(f"the inputs share no name, so they are matched in order: {first[0]} with {second[0]}, ...")
        return first
    if only_first or only_second:
        remarks.append(f"only one of the two circuits has the input(s) {_some(only_first or only_second)}")
    return second


def _output_partners(first: Sequence[str], second: Sequence[str], remarks: list[str]) -> dict[str, str]:
    if not first and not second:
        raise InputError("neither circuit has an output to compare")
    if set(first) == set(second):
        return {name: name for name in first}
    _expect_order_to_settle("outputs", first, second)
    if len(first) > 1:
        remarks.append(f"the outputs share no name, so they are matched in order: {first[0]} with {second[0]}, ...")
    return dict(zip(first, second, strict=True))


def _expect_order_to_settle(kind: str, first: Sequence[str], second: Sequence[str]) -> None:
    if len(first) == len(second) and set(first).isdisjoint(second):
        return
    sides = {"first": _lacking(first, second), "second": _lacking(second, first)}
    unmatched = [f"only the {side} has {_some(names)}" for side, names in sides.items() if names]
    raise InputError(f"the {kind} of the two circuits do not match: {'; '.join(unmatched)}")


def _lacking(names: Sequence[str], among: Sequence[str]) -> list[str]:
    known = set(among)
    return [name for name in names if name not in known]


def _some(names: Sequence[str], most: int = 4) -> str:
    listed = ", ".join(names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"
