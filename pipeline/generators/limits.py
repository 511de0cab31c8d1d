"""The largest instances that generators make, as conditions on their options, which are checked before any work."""

from collections.abc import Callable
from functools import wraps

from pipeline.core.plugins import F, requires
from pipeline.model.board import MAX_CELLS
from pipeline.model.circuit import MAX_SIGNALS

MAX_OPERANDS = 50_000_000


def at_most(limit: int, unit: str, size: Callable[..., float]) -> Callable[[F], F]:
    """Refuse the options for which `size`, which takes some of them by name, is past the limit."""

    @wraps(size)
    def fits(**options: float) -> bool:
        try:
            return size(**options) <= limit
        except OverflowError:
            return False

    return requires(fits, f"the instance would be past the limit of {limit:,} {unit}")


def limited_signals(signals: Callable[..., float]) -> Callable[[F], F]:
    """`signals` estimates the number of inputs and gates."""
    return at_most(MAX_SIGNALS, "signals", signals)


def limited_operands(operands: Callable[..., float]) -> Callable[[F], F]:
    """For a generator whose gates can be of any width."""
    return at_most(MAX_OPERANDS, "operands of gates", operands)


limited_grid = at_most(MAX_CELLS, "cells", lambda rows, cols: rows * cols)
