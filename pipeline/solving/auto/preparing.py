"""How much presolve a board gets.

The full presolve is what makes a circuit's board easy. On random mines it costs ten times as much as all that follows,
so they get the light one, and the full one only if they turn out to be too wide.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from pipeline.model.constraints import Clues
from pipeline.solving.diagram.building import TooWide
from pipeline.solving.meter import Meter
from pipeline.solving.presolve.engine import Presolved, is_regular, prepared

T = TypeVar("T")


def after_presolve(clues: Clues, presolve: bool, meter: Meter, work: Callable[[Presolved, bool], T]) -> T | None:
    """`work(reduced, may_give_up)`, or None if presolve finds the board inconsistent.

    If it may give up, it does so by raising `TooWide`, and is called again after the full presolve.
    """
    if presolve and not is_regular(clues):
        if (reduced := prepared(clues, True, meter, lightly=True)) is None:
            return None
        with suppress(TooWide):
            return work(reduced, not reduced.problem.has_long_rows())  # whose clusters are too large to simplify
        for name in ("presolved_variables", "presolved_constraints"):
            del meter.figures[name]
    reduced = prepared(clues, presolve, meter)
    return None if reduced is None else work(reduced, False)
