"""What AIGER and DIMACS share on the way out: literals for a circuit's signals, and comments that name them.

Neither format has a place for an internal name, so each goes in a comment: `sweeplab name LITERAL NAME`.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from pipeline.model.circuit import Builder, Circuit
from pipeline.model.network import Network

_COMMENT = re.compile(r"^(?:c )?sweeplab name (-?[0-9]{1,18}) (.*\S)", re.M)


def name_comment(literal: int, name: str) -> str:
    return f"sweeplab name {literal} {one_line(name)}"


def named_literals(comments: str) -> Iterator[tuple[str, int]]:
    return ((found[2], int(found[1])) for found in _COMMENT.finditer(comments))


def one_line(name: str) -> str:
    return re.sub(r"[\x00-\x1f\x85]", "_", name).strip() or "_"


def with_names(circuit: Circuit, named: dict[str, tuple[int, bool]]) -> Circuit:
    """Each name is given a signal and whether it is that signal's negation. The names of ports are left out."""
    builder, ports = Builder(circuit.inputs), {*circuit.inputs, *circuit.outputs}
    builder.gates += circuit.gates
    names = {name: builder.negate(*target) for name, target in named.items() if name not in ports}
    return replace(circuit, gates=builder.gates, names=names)


def network_with_names(circuit: Circuit) -> tuple[Network, dict[str, int]]:
    """The folded circuit, and the literal behind each internal name."""
    network, literal_at = Network._with_literals(circuit)
    return network, {name: literal_at[signal] for name, signal in circuit.names.items()}
