"""Writes a trend: its page, tables, figures and summary."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.analysis import looks
from pipeline.analysis.page import environment
from pipeline.analysis.plotting import Panel, Plot, wrapped
from pipeline.analysis.report import files_of, replace_files
from pipeline.analysis.tables import Absent, Table
from pipeline.analysis.trend import EVERYTHING, Trend
from pipeline.core.files import write_text
from pipeline.core.text import printable

TREND_PAGE = "trend.html"
_SUMMARY = "trend.json"
_NEEDS = "no two of these nights share enough trials; a nightly's fixed_samples gives them some"
_LEAST_SPAN = 1.6  # of a panel, above and below 1, so that noise looks as small as it is


def write_trend(trend: Trend, target: Path) -> dict[str, Any]:
    """Returns the summary."""
    overview = trend.overview()
    summary = {"verdict": trend.verdict, "headline": trend.verdict.upper(), "finding": _finding(trend)}
    items: list[Any] = [*([trend.findings()] if trend.regressions else []), overview, *_times(trend)]
    page = environment().get_template(TREND_PAGE).render(items=items, **summary)
    files = {name: pieces for item in items for name, pieces in files_of(item).items()}
    files[TREND_PAGE] = [printable(page).encode()]
    replace_files(target, files, _SUMMARY)
    found: dict[str, Any] = summary | {
        "regressions": [one._asdict() for one in trend.regressions],
        "no_longer_covered": trend.coverage[-1].lost,
        "files": list(files),
    }
    found["nights"] = json.loads(overview.frame.to_json(orient="records"))
    write_text(target / _SUMMARY, json.dumps(found, indent=1) + "\n")
    return found


def _finding(trend: Trend) -> str:
    latest, gaps = f"Night {len(trend.nights)} ({trend.nights[-1].name})", ", and ".join(trend.gaps)
    if trend.regressions:
        kinds = ", ".join(dict.fromkeys(one.what for one in trend.regressions))
        return f"{latest} shows {len(trend.regressions):,} regression(s): {kinds}" + (gaps and f". It also {gaps}")
    if gaps:
        return f"{latest} failed no check, but {gaps}"
    return f"{latest} failed no check, changed no answer, and is no slower than noise explains"


def _times(trend: Trend) -> list[Any]:
    if not len(trend.by_setup):
        return [Absent("Times", _NEEDS)]
    caption = (
        "The geometric mean time of the trials that nights share, over the first night's. On the fixed set, each"
        " time is first divided by that of a standard loop beside it, which takes out the machine's speed. A dotted"
        " line marks a change of code, library or processor."
    )
    plot = Plot("times", "Times", caption, ("setup", "layout"))
    setups = trend.by_setup.drop(EVERYTHING)
    look_of = looks.SetupLooks(setups.index)
    panels = [("", trend.by_setup.loc[[EVERYTHING]], [looks.PLAIN])]
    panels += [
        ("by setup", setups.loc[some], [look_of[one] for one in some]) for some in look_of.panels_of(setups.index)
    ]
    panels += [
        ("by generator and layout", trend.by_boards.loc[some], list(map(looks.other, range(len(some)))))
        for some in looks.in_panels(list(trend.by_boards.index))
    ]
    for title, times, its_looks in plot.first(panels):
        _draw(plot.panel(title), trend, times, its_looks)
    frame = pd.concat([trend.by_setup, trend.by_boards]).set_axis([night.name for night in trend.nights], axis=1)
    table = Table(
        "times_by_night", "Times by night", "The numbers behind those lines.", frame.reset_index(names="trials of")
    )
    return [plot.rendered(), table]


def _draw(panel: Panel, trend: Trend, times: pd.DataFrame, its_looks: list[looks.Look]) -> None:
    for place in np.flatnonzero([bool(changed) for changed in trend.changes]):
        panel.axes.axvline(place + 0.5, color="0.4", linestyle=":", linewidth=1)
    for (name, line), look in zip(times.iterrows(), its_looks, strict=True):
        panel.axes.plot(line.dropna().index + 1, line.dropna(), label=wrapped(name), **look)
    panel.axes.set_ylim(min(1 / _LEAST_SPAN, times.min().min() / 1.1), max(_LEAST_SPAN, times.max().max() * 1.1))
    panel.label("night no.", "relative time", log="y")
    panel.axes.xaxis.get_major_locator().set_params(integer=True)
