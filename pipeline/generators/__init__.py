"""Generators of seeded circuits and boards: the type that they return, their size limits, and their registry.

A generator is a function of a seed and keyword-only options that returns an `Instance`. It takes all its randomness
from the seed. Each built-in one has a line in `GENERATORS`, and its default options in `conf/generators/NAME.yaml`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Generic, TypeVar

from pipeline.core.plugins import F, Registry, requires
from pipeline.model.board import MAX_CELLS
from pipeline.model.circuit import MAX_SIGNALS

MAX_OPERANDS = 50_000_000

GAMES = "games"  # the generator whose instances are batches of whole games, and not circuits or boards

Subject = TypeVar("Subject", covariant=True)


@dataclass(frozen=True)
class Instance(Generic[Subject]):
    """What a generator returns: a circuit or a board, and the answer if it is known by construction.

    The generator's return annotation must be `Instance[Circuit]` or `Instance[Board]`.
    """

    subject: Subject
    consistent: bool | None = None


# Size limits are conditions on a generator's options, so they are checked before any work.


def _limit_size(limit: int, unit: str, size: Callable[..., float]) -> Callable[[F], F]:
    """Return a decorator that refuses options whose `size` exceeds the limit. `size` takes some of them by name."""

    @wraps(size)
    def fits(**options: float) -> bool:
        try:
            return size(**options) <= limit
        except OverflowError:
            return False

    return requires(fits, f"the instance would be past the limit of {limit:,} {unit}")


def limit_signals(signals: Callable[..., float]) -> Callable[[F], F]:
    """Limit a circuit's number of inputs and gates, which `signals` estimates."""
    return _limit_size(MAX_SIGNALS, "signals", signals)


def limit_operands(operands: Callable[..., float]) -> Callable[[F], F]:
    """Limit the total number of operands, for a generator whose gates can have any fan-in."""
    return _limit_size(MAX_OPERANDS, "operands of gates", operands)


limit_cells = _limit_size(MAX_CELLS, "cells", lambda rows, cols: rows * cols)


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
    needs_options={GAMES: "pipeline.generators.games:games"},
)
