"""The compact layout as a plugin. Its plan never sees these formulas."""

from pipeline.reduction.compact import builder, tiles
from pipeline.reduction.layouts import Layout, SizeFormula

# Our own layout.


_PITCH = "restates our code"  # the layout reports the quantity and sizes the board by it, so a match is no finding

LAYOUT = Layout(
    builder.plan,
    tiles=tiles.ALL,
    parts=("variable", "crossing", "wiring", "gate", "output"),
    quantities={
        "steps": "ORs",
        "live": "the most signals that are needed at one time",
        "bands": "rows of tiles",
        "tracks": "columns of tiles",
    },
    formulas=(
        SizeFormula("rows", "1 + 4 * bands", text="1 + 4 bands", source=_PITCH),
        SizeFormula("cols", "6 * tracks - 2", text="6 tracks - 2", source=_PITCH),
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
    _least_cells=builder.least_cells,
)
