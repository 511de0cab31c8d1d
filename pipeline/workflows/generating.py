"""One instance of a generator."""

from collections.abc import Mapping
from typing import Any

from pipeline.core.plugins import Seed, checked_options, checked_value
from pipeline.generators import GENERATORS
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit


def generate(
    generator: str, /, *, seed: int = 0, options: Mapping[str, Any] | None = None, **more: Any
) -> Circuit | Board:
    """The `Circuit` or `Board` that a generator makes from the instance's own `seed`, as a stored row has it.

    The generator's options are keywords, or the mapping `options`.

    >>> generate("played", seed=7, rows=4, cols=5)
    <Board 4 x 5, mines=4>
    """
    function = GENERATORS.load(generator)
    checked = checked_options(function, {**(options or {}), **more}, generator)
    return function(checked_value(seed, Seed, "seed"), **checked).subject
