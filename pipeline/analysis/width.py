"""Decomposition width against the number of cells."""

from pipeline.analysis.data import Data
from pipeline.analysis.plotting import Plot, floats, legend, panels, plain, style


def plot(data: Data) -> Plot | None:
    trials = data.trials
    rows = trials[["width", "setup"]].assign(cells=data.of_instance("area"), family=data.of_instance("family"))
    rows = rows[rows["width"].notna()]
    if rows["cells"].nunique() < 3:
        return None
    setups, families = rows["setup"].unique().tolist(), sorted(rows["family"].unique())
    figure, axes = panels(len(setups), height=3.6)
    for panel, setup in zip(axes, sorted(setups), strict=True):
        for family, part in rows[rows["setup"] == setup].groupby("family", observed=True):
            widths = part.groupby("cells")["width"].agg(["median", "min", "max"])
            cells, look = floats(widths.index.to_series()), style(families.index(family))
            panel.plot(cells, floats(widths["median"]), label=plain(family), **look)
            panel.fill_between(
                cells, floats(widths["min"]), floats(widths["max"]), color=look["color"], alpha=0.15, lw=0
            )
        panel.set(xscale="log", xlabel="cells", ylabel="width", ylim=(0, None))
        panel.set_title(plain(setup), fontsize=10)
    legend(figure, axes)
    caption = (
        "The median and range of the width that the least-degree heuristic finds, an upper bound on the treewidth."
        " On these axes, logarithmic growth is a straight line."
    )
    return Plot("width", "Decomposition width against size", caption, figure)
