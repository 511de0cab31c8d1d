"""Figures of board sizes."""

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.formulas import applicable
from pipeline.analysis.plotting import Plot, diagonal, floats, panels, style, thinned


def measured_against_predicted(data: Data) -> Plot | None:
    formulas = applicable(data)
    if not formulas:
        return None
    figure, axes = panels(len(formulas))
    for panel, (formula, boards) in zip(axes, formulas, strict=True):
        wrong = formula.counterexamples(boards)
        for number, part in enumerate((thinned(boards.drop(wrong.index)), thinned(wrong))):
            x, y = floats(formula.predict(part)), floats(part[formula.quantity])
            panel.plot(x, y, **style(number) | {"linestyle": "", "markersize": 2.5})
        shown = pd.concat([formula.predict(boards), boards[formula.quantity]])
        diagonal(panel, floats(shown))
        panel.set(xlabel=formula.text, ylabel=f"measured {formula.quantity}")
        panel.set_title(f"{formula.layout}: {len(boards) - len(wrong):,} of {len(boards):,} match", fontsize=10)
    caption = "Each point is a board: blue where the formula holds, orange where it does not. E is defined above."
    return Plot("measured_vs_predicted", "Measured against predicted", caption, figure)
