"""Kaye's gadgets as a plugin. The AND gate has five solutions and no fixed number of mines, so nothing is promised."""

from pipeline.reduction.kaye import builder, tiles
from pipeline.reduction.layouts import Layout, SizeFormula

# Kaye's gadgets, on a floor plan of our own.


_COVERED = "36 * and_gates + 6 * crossovers + 4 * splitters + 2 * (bends + phase_changers + wires) + not_gates"

LAYOUT = Layout(
    builder.plan,
    tiles=tiles.ALL,
    parts=("variable", "crossing", "wiring", "phase", "inversion", "gate"),
    quantities={quantity: f"{name}s" for quantity, name in builder.COUNTED.items()}
    | {
        "lanes": "lanes, used or not, five of them for each bay",
        "bays": "bays for gates",
        "assertions": "cells that are flagged to assert something",
    },
    formulas=(
        SizeFormula(
            "num_unrevealed", f"{_COVERED} - assertions", text="those of its tiles - assertions", source="ours"
        ),
        SizeFormula("rows", "3 * lanes", source="restates our code", kind="upper bound"),
    ),
    _least_cells=builder.least_cells,
)
