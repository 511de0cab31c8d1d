"""Decomposition width against the number of cells."""

from pipeline.analysis import looks
from pipeline.analysis.data import Data
from pipeline.analysis.plotting import Plot, floats, wrapped
from pipeline.analysis.tables import Absent


def plot(data: Data) -> Plot | Absent:
    title, trials = "Decomposition width against size", data.trials
    if trials["width"].isna().all():
        return Absent(title, "no trial used backend=decomposition")
    of_instance = {name: data.of_instance(name) for name in ("area", "family", "is_related")}
    rows = trials[["width", "setup", "layout"]].assign(**of_instance)
    rows = rows[rows["width"].notna()]
    if rows["area"].nunique() < 3:
        return Absent(title, "the decomposition met boards of fewer than three sizes")
    caption = (
        "The median and range of the width that the least-degree heuristic finds, an upper bound on the treewidth."
        " On these axes, logarithmic growth is a straight line."
    )
    figure = Plot("width", title, caption, ("width", "setup", "family"))
    groups = list(looks.in_panels(sorted(rows["family"].unique())))
    panels = [
        (f"{setup}, {layout}", part, families)
        for (setup, layout), part in rows.groupby(["setup", "layout"], observed=True)
        for families in groups
        if part["family"].isin(families).any()
    ]
    for heading, part, families in figure.first(panels):
        panel = figure.panel(heading)
        for number, family in enumerate(families):
            if len(own := part[part["family"].isin([family])]):
                widths = own.groupby("area")["width"].agg(["median", "min", "max"]).astype(float)
                cells, look = floats(widths.index.to_series()), looks.other(number)
                line = "-" if own["is_related"].all() else ""
                panel.axes.plot(cells, widths["median"], label=wrapped(family), linestyle=line, **look)
                if line:
                    panel.axes.fill_between(cells, widths["min"], widths["max"], color=look["color"], alpha=0.15, lw=0)
        panel.axes.set_ylim(0, None)
        panel.label("cells", "width", log="x")
    return figure
