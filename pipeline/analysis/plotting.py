"""What all figures share: style, files and a bound on the points drawn."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

MAX_POINTS = 2000
# Okabe and Ito's palette, which readers with colour blindness can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F")
_MARKERS = "osD^vP"
_LINES = ("-", "--", "-.", ":")


@dataclass(frozen=True, eq=False)
class Plot:
    name: str
    title: str
    caption: str
    figure: Figure

    def rendered(self, kind: str) -> bytes:
        image = io.BytesIO()
        self.figure.savefig(image, format=kind, dpi=140, metadata={"CreationDate": None} if kind == "pdf" else None)
        self.figure.set_layout_engine("none")  # the layout is settled, and costs as much as the drawing
        return image.getvalue()


def panels(count: int, columns: int = 3, width: float = 3.6, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(6.4, width * columns), height * rows + 0.5), layout="constrained")
    figure.get_layout_engine().set(hspace=0.08)
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="0.92")
        panel.set_axisbelow(True)
        panel.tick_params(which="both", labelsize=8)
    return figure, axes


def style(index: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _LINES[index // len(_COLOURS) % len(_LINES)],
        "markersize": 4,
    }


def plain(text: object) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def legend(figure: Figure, axes: Sequence[Axes]) -> None:
    """One legend under all the panels."""
    entries = {line.get_label(): line for panel in axes for line in panel.get_legend_handles_labels()[0]}
    columns = max(1, int(figure.get_figwidth() // (0.7 + 0.07 * max(map(len, map(str, entries)), default=0))))
    figure.set_figheight(figure.get_figheight() + 0.18 * (len(entries) // columns))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, fontsize=8, frameon=False)


def thinned(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sample(MAX_POINTS, random_state=0) if len(frame) > MAX_POINTS else frame


def floats(column: pd.Series) -> np.ndarray[Any, Any]:
    return column.to_numpy(float, na_value=np.nan)


def diagonal(panel: Axes, *values: np.ndarray[Any, Any]) -> None:
    """Equal logarithmic axes that hold the values, and the line on which x = y."""
    span = np.nanmin(values) / 1.6, np.nanmax(values) * 1.6
    panel.plot(span, span, color="0.6", linewidth=0.8, zorder=1)
    panel.set(xscale="log", yscale="log", xlim=span, ylim=span)
    panel.minorticks_off()
