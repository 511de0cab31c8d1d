"""Names for the signals of a circuit that is being written."""

import re
from dataclasses import dataclass

from pipeline.formats.notes import note
from pipeline.model.circuit import Circuit, unused_name


@dataclass(frozen=True)
class Nets:
    """`signals` has a name for every signal. `aliases` are the further names, each with the one that it repeats."""

    signals: list[str]
    outputs: list[str]
    aliases: list[tuple[str, str]]
    taken: set[str]

    def fresh(self, wish: str) -> str:
        name = unused_name(wish, self.taken)
        self.taken.add(name)
        return name


def nets_of(circuit: Circuit, format: str, forbidden: str) -> Nets:
    """A name that has a match of the pattern `forbidden`, or that is taken, is changed, with a note."""
    nets, pattern = Nets([], [], [], set()), re.compile(forbidden)
    changed = []

    def claim(wish: str) -> str:
        name = nets.fresh(pattern.sub("_", wish) or "_")
        if name != wish:
            changed.append((wish, name))
        return name

    own = {signal: claim(name) for signal, name in enumerate(circuit.inputs)}

    def attach(wish: str, signal: int) -> str:
        if signal < len(circuit.inputs) and wish == circuit.inputs[signal]:
            return own[signal]
        name = claim(wish)
        if own.setdefault(signal, name) != name:
            nets.aliases.append((name, own[signal]))
        return name

    nets.outputs.extend(attach(name, signal) for name, signal in circuit.outputs.items())
    for name, signal in circuit.names.items():
        attach(name, signal)
    every_signal = range(len(circuit.inputs) + len(circuit.gates))
    nets.signals.extend(own.get(signal) or nets.fresh(f"g{signal}") for signal in every_signal)
    if changed:
        wish, name = changed[0]
        note(f"the {format} format cannot hold some of the circuit's names, so they were changed: {wish!r} is {name!r}")
    return nets
