"""The Kaye layout: Kaye's gadgets, on a floor plan of our own.

Its AND gate has five solutions and no fixed number of mines, so the layout declares no guarantees.
"""

from functools import partial
from importlib import import_module

from pipeline.reduction.kaye import tiles
from pipeline.reduction.layouts import Layout, SizeFormula, deferred

_BUILDER = "pipeline.reduction.kaye.builder"
_COVERED = "36 * and_gates + 6 * crossovers + 4 * splitters + 2 * (bends + phase_changers + wires) + not_gates"

LAYOUT = Layout(
    deferred(_BUILDER, "plan"),
    tiles=tiles.ALL,
    parts=("variable", "crossing", "wiring", "phase", "inversion", "gate"),
    quantities={quantity: f"{name}s" for quantity, name in tiles.COUNTED.items()}
    | {
        "lanes": "the number of lanes, including unused ones; each bay takes five",
        "bays": "bays for gates",
        "assertions": "cells that are flagged to assert a clause or a constant",
    },
    formulas=(
        SizeFormula(
            "num_unrevealed", f"{_COVERED} - assertions", text="covered cells of its tiles - assertions", source="ours"
        ),
        SizeFormula("rows", "3 * lanes", source="restates our code", kind="upper bound"),
    ),
    _warm_up=partial(import_module, _BUILDER),
    _min_cells=deferred(_BUILDER, "min_cells"),
)
