"""Where the time of a trial goes."""

import pandas as pd

from pipeline.analysis.data import STAGE_COLUMNS, Data
from pipeline.analysis.plotting import Plot, wrapped
from pipeline.analysis.tables import Absent, Table
from pipeline.records.rows import STAGES

_BARS_PER_PANEL = 7
_SHADES = ("#D9D9D9", "#A6A6A6", "#DDCC77", "#999933", "#332288", "#AA9FD8", "#4D4D4D")  # none is a setup's colour
_NEEDS = "no trial finished"


def means(data: Data) -> Table | Absent:
    trials = data.trials
    if not data.is_solved.any():
        return Absent("Time by stage", _NEEDS)
    keys = [trials.loc[data.is_solved, key] for key in ("setup", "task", "layout")]
    columns = {name.removesuffix("_wall_s"): name for name in STAGE_COLUMNS} | {"whole trial": "wall_s"}
    frame = pd.DataFrame(
        {
            label: trials.loc[data.is_solved, name].fillna(0).groupby(keys, observed=True).mean()
            for label, name in columns.items()
        }
    )
    caption = "Mean wall seconds of the trials that were solved."
    return Table("stages", "Time by stage", caption, frame.reset_index(), ("setup", "task", "stages"), keys=3)


def plot(table: Table | Absent) -> Plot | Absent:
    title = "Share of each stage"
    if isinstance(table, Absent):
        return Absent(title, _NEEDS)
    figure = Plot("stage_shares", title, "The rest of a bar is time between the stages.", ("setup", "stages"))
    panels = [
        (layout, rows.iloc[start : start + _BARS_PER_PANEL])
        for layout, rows in table.frame.groupby("layout", observed=True)
        for start in range(0, len(rows), _BARS_PER_PANEL)
    ]
    for layout, rows in figure.first(panels):
        panel, places, left = figure.panel(layout), range(len(rows)), 0 * rows["whole trial"]
        for stage, shade in zip(STAGES, _SHADES, strict=True):
            share = 100 * rows[stage] / rows["whole trial"]
            panel.axes.barh(places, share, height=0.4, left=left, label=stage, color=shade)
            left = left + share
        for place, setup in zip(places, rows["setup"], strict=True):
            panel.axes.text(1, place - 0.24, wrapped(setup).partition("\n")[0], fontsize=8.5, va="bottom")
        panel.label("per cent of the mean trial", "")
        panel.axes.set(xlim=(0, 100), ylim=(_BARS_PER_PANEL - 0.6, -0.8), yticks=[])
    return figure
