"""What the answer for a miter's board says about its two circuits."""

from dataclasses import dataclass, field

from pipeline.formats.circuit_file import CircuitFile
from pipeline.model.goals import DIFFER


@dataclass(frozen=True)
class Equivalence:
    """`equivalent` is None if no input that differs was found, but that answer could not be checked.

    It speaks only of the first `frames` frames, and of the inputs that meet the `conditions`.
    """

    equivalent: bool | None
    frames: int | None
    conditions: list[str]
    differences: dict[str, tuple[int, int]] = field(default_factory=dict)


def equivalence(way: CircuitFile, inputs: dict[str, bool] | None, verified: bool) -> Equivalence | None:
    """None unless the board asks for an input on which two circuits differ. `inputs` are those found, if any."""
    if way.compared is None or way.free or not way.required.get(DIFFER):
        return None
    frames, conditions = way.compared.frames, [name for name in way.required if name != DIFFER]
    if inputs is not None:
        return Equivalence(False, frames, conditions, way.compared.differences(way.circuit, inputs))
    return Equivalence(True if verified else None, frames, conditions)
