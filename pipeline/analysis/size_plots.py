"""Figures of board sizes."""

import textwrap

import pandas as pd

from pipeline.analysis import looks
from pipeline.analysis.data import Data
from pipeline.analysis.formulas import applicable, terms_of
from pipeline.analysis.plotting import Plot, floats, thinned, wrapped
from pipeline.analysis.side_by_side import NEEDS_TWO, base_layout
from pipeline.analysis.tables import Absent

_LABEL_WIDTH = 40


def measured_against_predicted(data: Data) -> Plot | Absent:
    title, formulas = "Measured against predicted", applicable(data)
    if not formulas:
        return Absent(title, "no circuit was built")
    caption = "Each point is a board. On the grey line, the measured value is the formula's."
    plot = Plot("measured_vs_predicted", title, caption, terms_of(formula for formula, _ in formulas))
    for formula, boards in formulas:
        holds, is_bound = formula.holds(boards), formula.kind == "upper bound"
        good, bad = ("within the bound", "above the bound") if is_bound else ("match", "differ")
        panel = plot.panel(f"{formula.layout}: {holds.sum():,} of {len(boards):,} {good}")
        points = boards[["subject", "is_listed"]].assign(x=formula.predict(boards), y=boards[formula.quantity])
        for part, look, label in ((points[holds], looks.PLAIN, good), (points[~holds], looks.MARKED, bad)):
            if len(part := thinned(part, 2)):
                panel.dots(floats(part["x"]), floats(part["y"]), part["subject"], label=label, **look)
        panel.diagonal(floats(points["x"]), floats(points["y"]))
        predicted = textwrap.fill(f"at most {formula.text}" if is_bound else formula.text, _LABEL_WIDTH, max_lines=3)
        panel.label(predicted, f"measured {formula.quantity}", log="xy")
    return plot


def layouts(boards: pd.DataFrame) -> Plot | Absent:
    """Of the `common_boards`."""
    title = "Areas of the layouts"
    if not len(boards):
        return Absent(title, NEEDS_TWO)
    base = base_layout(boards)
    others = boards[(boards["layout"] != base) & boards["area_base"].notna()]
    caption = "Each point is one circuit in two layouts. Folded circuits are left out."
    plot = Plot("layout_areas", title, caption, ("layout", "folded"))
    shown: dict[str, pd.DataFrame] = {str(layout): thinned(part) for layout, part in others.groupby("layout")}
    panels = [
        (layout, chosen) for layout in shown for chosen in looks.in_panels(list(shown[layout].groupby("generator")))
    ]
    for layout, chosen in plot.first(panels):
        panel = plot.panel("")
        for number, (generator, part) in enumerate(chosen):
            x, y = floats(part["area_base"]), floats(part["area"])
            panel.dots(x, y, part["subject"], label=wrapped(str(generator)), **looks.other(number))
        panel.diagonal(floats(shown[layout]["area_base"]), floats(shown[layout]["area"]))
        panel.label(f"cells of the {base} board", f"cells of the {layout} board", log="xy")
    return plot
