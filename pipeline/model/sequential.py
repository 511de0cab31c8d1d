"""Circuits with flip-flops, and their unrolling into plain circuits.

A frame is one clock cycle. Unrolling makes a copy of the logic for each frame, in which a flip-flop holds what the
copy before it computed. Signal `a` of frame t is called `a@t`, and frames count from 0.

Bad states and constraints mean what they do in AIGER 1.9: a bad state is reached in a frame if the constraints have
held up to and including that frame. What happens afterwards does not matter.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pipeline.model.circuit import Builder, Circuit, unused_name, with_suffix

BAD = "bad"
CONSTRAINTS = "constraints"


class FlipFlop(NamedTuple):
    """A register that stores the signal `next` at the end of a frame. With no `reset` value it starts at 0 or 1."""

    next: int
    reset: bool | None


@dataclass(frozen=True)
class SequentialCircuit:
    """A circuit with flip-flops.

    `step` is the logic of one frame. Its last inputs are the present values of the flip-flops, in their order. `bad`
    and `constraints` hold signals of `step`. `clock` is an input that only clocks the flip-flops.
    """

    step: Circuit
    flip_flops: Sequence[FlipFlop] = ()
    bad: Mapping[str, int] = field(default_factory=dict)
    constraints: Sequence[int] = ()
    clock: int | None = None

    @property
    def state_names(self) -> Sequence[str]:
        return self.step.inputs[len(self.step.inputs) - len(self.flip_flops) :]

    @property
    def without_reset(self) -> list[str]:
        """The names of the flip-flops that have no reset value."""
        return [name for name, flop in zip(self.state_names, self.flip_flops, strict=True) if flop.reset is None]

    def with_bad_as_outputs(self) -> "SequentialCircuit":
        """Return the same circuit with its bad states as ordinary outputs."""
        outputs = dict(self.step.outputs)
        for name, signal in self.bad.items():
            outputs[unused_name(name, outputs)] = signal
        return replace(self, step=replace(self.step, outputs=outputs), bad={})


Design = Circuit | SequentialCircuit  # the contents of a circuit file


def at_frame(name: str, frame: int | None) -> str:
    """Return the name of a signal in one frame."""
    return name if frame is None else with_suffix(name, f"@{frame}")


def unroll(design: SequentialCircuit, frames: int | None) -> Circuit:
    """Unroll the first `frames` frames into a plain circuit. None gives a single frame whose names are unchanged.

    The inputs are the starting values of the flip-flops with no reset value, and then each frame's inputs. The outputs
    are each frame's outputs. If there are bad states, the output `bad` replaces those, and says that one is reached.
    Constraints add the assumed output `constraints`, which says that they hold to the end or until a bad state.

    >>> toggle = SequentialCircuit(Circuit(["q"], [("not", [0])], {"q": 0}), [FlipFlop(next=1, reset=False)])
    >>> unroll(toggle, 3).evaluate({})
    {'q@0': False, 'q@1': True, 'q@2': False}
    """
    step = design.step
    labels: Sequence[int | None] = [None] if frames is None else range(frames)
    ports = step.inputs[: len(step.inputs) - len(design.flip_flops)]
    data_ports = [name for signal, name in enumerate(ports) if signal != design.clock]
    starts = [at_frame(name, labels[0]) for name in design.without_reset]
    builder = Builder([*starts, *(at_frame(name, frame) for frame in labels for name in data_ports)])
    new_inputs = iter(range(len(builder.inputs)))  # used up in the order of that list

    state = [next(new_inputs) if flop.reset is None else builder.constant(flop.reset) for flop in design.flip_flops]
    internal = {**step.names, **{name: signal for signal, name in enumerate(design.state_names, len(ports))}}
    outputs: dict[str, int] = {}
    names: dict[str, int] = {}
    dont_cares: dict[str, int] = {}
    held: list[int] = []  # all true if the constraints have held so far
    reached: list[int] = []
    for frame in labels:
        inputs = [builder.constant(False) if port == design.clock else next(new_inputs) for port in range(len(ports))]
        signals = builder.include(step, [*inputs, *state])
        state = [signals[flop.next] for flop in design.flip_flops]
        outputs |= {at_frame(name, frame): signals[signal] for name, signal in step.outputs.items()}
        dont_cares |= {at_frame(name, frame): signals[signal] for name, signal in step.dont_cares.items()}
        names |= {at_frame(name, frame): signals[s] for name, s in internal.items() if s != design.clock}
        if design.constraints:
            held = [builder.combine("and", [*held, *(signals[signal] for signal in design.constraints)])]
        for name, signal in design.bad.items():
            reached.append(builder.combine("and", [*held, signals[signal]]))
            names[at_frame(name, frame)] = reached[-1]

    exemptions = []
    if design.bad:
        names |= outputs
        outputs = {BAD: builder.combine("or", reached)}
        exemptions = [outputs[BAD]]
    assumed = []
    if design.constraints:
        assumed = [unused_name(CONSTRAINTS, outputs)]
        outputs[assumed[0]] = builder.combine("or", [*held, *exemptions])
    port_names = {*builder.inputs, *outputs}
    return builder.finish(
        outputs,
        names={name: signal for name, signal in names.items() if name not in port_names},
        assumed=assumed,
        dont_cares=dont_cares,
        places={at_frame(name, frame): place for frame in labels for name, place in step.places.items()},
    )
