"""The compact layout: our own construction, with signals on vertical tracks and gates along horizontal bands."""

from functools import partial
from importlib import import_module

from pipeline.reduction.compact import tiles
from pipeline.reduction.layouts import Layout, SizeFormula, deferred

_BUILDER = "pipeline.reduction.compact.builder"
_RESTATED = "restates our code"  # the builder reports the quantity and sizes the board by it, so a match proves little

LAYOUT = Layout(
    deferred(_BUILDER, "plan"),
    tiles=tiles.ALL,
    parts=("variable", "crossing", "wiring", "gate", "output"),
    quantities={
        "steps": "ORs",
        "live": "the most signals that are needed at one time",
        "bands": "rows of tiles",
        "tracks": "columns of tiles",
    },
    formulas=(
        SizeFormula("rows", "1 + 4 * bands", text="1 + 4 bands", source=_RESTATED),
        SizeFormula("cols", "6 * tracks - 2", text="6 tracks - 2", source=_RESTATED),
        # A step adds at most two bands, and there is at most one spare track for every two live signals.
        SizeFormula(
            "area",
            "(1 + 8 * steps) * (4 + 9 * live)",
            text="(1 + 8 steps)(4 + 9 live)",
            source="ours",
            kind="upper bound",
        ),
    ),
    one_solution=True,
    fixed_total=True,
    _warm_up=partial(import_module, _BUILDER),
    _min_cells=deferred(_BUILDER, "min_cells"),
)
