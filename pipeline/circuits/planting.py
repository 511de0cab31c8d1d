"""Output values that some input is known to give, so that requiring them leaves a circuit satisfiable."""

import hashlib

from pipeline.base.errors import LimitError
from pipeline.circuits.circuit import Circuit, simulate

_DRAWS = 1024  # inputs to choose among, for a circuit with constraints of its own


def planted_outputs(circuit: Circuit, seed: int) -> dict[str, bool]:
    """The outputs on a seeded random input: the first that meets the circuit's own constraints, if it has any.

    The bits come from a hash, so they are the same in every release, and unrelated to a generator's of the same seed.

    >>> planted_outputs(Circuit(["a"], [("not", [0])], {"a": 0, "not a": 1}), seed=1)
    {'a': False, 'not a': True}
    """
    draws = _DRAWS if circuit.assumed else 8
    width, acceptable = draws // 8, (1 << draws) - 1  # each input has one bit for each draw
    noise = hashlib.shake_128(f"planted {seed}".encode()).digest(width * len(circuit.inputs))
    words = [int.from_bytes(noise[start : start + width], "little") for start in range(0, len(noise), width)]
    values = simulate(circuit, words, ones=acceptable)
    for name in circuit.assumed:
        acceptable &= values[circuit.outputs[name]]
    if not acceptable:
        raise LimitError(f"nothing to plant: none of {draws:,} random inputs makes {', '.join(circuit.assumed)} true")
    first_draw = acceptable & -acceptable
    return {name: bool(values[signal] & first_draw) for name, signal in circuit.outputs.items()}
