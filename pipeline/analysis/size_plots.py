"""Figures of board sizes."""

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.formulas import applicable
from pipeline.analysis.layouts import paired
from pipeline.analysis.plotting import Plot, diagonal, floats, legend, panels, plain, style, thinned


def measured_against_predicted(data: Data) -> Plot | None:
    formulas = applicable(data)
    if not formulas:
        return None
    figure, axes = panels(len(formulas))
    for panel, (formula, boards) in zip(axes, formulas, strict=True):
        holds = formula.holds(boards)
        points = pd.DataFrame({"x": formula.predict(boards), "y": boards[formula.quantity]})
        for number, part in enumerate((thinned(points[holds]), thinned(points[~holds]))):
            panel.plot(floats(part["x"]), floats(part["y"]), **style(number) | {"linestyle": "", "markersize": 2.5})
        diagonal(panel, floats(points["x"]), floats(points["y"]))
        panel.set(xlabel=formula.text, ylabel=f"measured {formula.quantity}")
        panel.set_title(f"{formula.layout}: {holds.sum():,} of {len(boards):,} match", fontsize=10)
    caption = "Each point is a board: blue where the formula holds, orange where it does not. E is defined above."
    return Plot("measured_vs_predicted", "Measured against predicted", caption, figure)


def layouts(data: Data) -> Plot | None:
    both = thinned(paired(data))
    if not len(both):
        return None
    figure, axes = panels(1, height=4.2)
    for number, (generator, part) in enumerate(both.groupby("generator")):
        look = style(number) | {"linestyle": "", "markersize": 3}
        axes[0].plot(floats(part["area"]), floats(part["area_compact"]), label=plain(generator), **look)
    diagonal(axes[0], floats(both["area"]), floats(both["area_compact"]))
    axes[0].set(xlabel="cells of the paper board", ylabel="cells of the compact board")
    legend(figure, axes)
    caption = "Each point is one circuit in both layouts. Folded circuits are left out."
    return Plot("layout_areas", "Compact against paper area", caption, figure)
