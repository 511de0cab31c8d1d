"""Seeded instances. A generator is a function of a seed and keyword options."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Generic, TypeVar

from pipeline.core.plugins import F, Registry, requires
from pipeline.model.board import MAX_CELLS, Board
from pipeline.model.circuit import MAX_SIGNALS, Circuit

# What a generator returns.


Subject = TypeVar("Subject", bound=Circuit | Board, covariant=True)


@dataclass(frozen=True)
class Instance(Generic[Subject]):
    """A circuit, whose outputs are all required to be true, or a board.

    `consistent` is the answer where the generator knows it by construction. A generator's return
    annotation, `Instance[Circuit]` or `Instance[Board]`, tells the plan whether layouts apply to it.
    """

    subject: Subject
    consistent: bool | None = None


# The largest instances that generators make, as conditions on their options, which are checked before any work.


MAX_OPERANDS = 50_000_000


def _limit_size(limit: int, unit: str, size: Callable[..., float]) -> Callable[[F], F]:
    """Refuse the options for which `size`, which takes some of them by name, is past the limit."""

    @wraps(size)
    def fits(**options: float) -> bool:
        try:
            return size(**options) <= limit
        except OverflowError:
            return False

    return requires(fits, f"the instance would be past the limit of {limit:,} {unit}")


def limit_signals(signals: Callable[..., float]) -> Callable[[F], F]:
    """`signals` estimates the number of inputs and gates."""
    return _limit_size(MAX_SIGNALS, "signals", signals)


def limit_operands(operands: Callable[..., float]) -> Callable[[F], F]:
    """For a generator whose gates can be of any width."""
    return _limit_size(MAX_OPERANDS, "operands of gates", operands)


limit_cells = _limit_size(MAX_CELLS, "cells", lambda rows, cols: rows * cols)


# Generators by name.


GENERATORS = Registry(
    "generator",
    {
        "tree": "pipeline.generators.circuits:tree",
        "dag": "pipeline.generators.circuits:dag",
        "kcnf": "pipeline.generators.circuits:kcnf",
        "parity": "pipeline.generators.circuits:parity",
        "adder": "pipeline.generators.circuits:adder",
        "multiplier": "pipeline.generators.circuits:multiplier",
        "factoring": "pipeline.generators.circuits:factoring",
        "pigeonhole": "pipeline.generators.circuits:pigeonhole",
        "scattered": "pipeline.generators.grids:scattered",
        "played": "pipeline.generators.grids:played",
        "perturbed": "pipeline.generators.grids:perturbed",
        "miscounted": "pipeline.generators.grids:miscounted",
        "hyperbolic": "pipeline.generators.grids:hyperbolic",
        "square": "pipeline.generators.grids:square",
    },
)
