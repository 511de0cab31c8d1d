"""What all figures share: a grid of panels, and the colours and markers of their lines.

Each panel is as wide as a phone and has its own legend. The PNG and PDF files hold a whole figure. The page shows the
panels as separate images, so that they can flow and never need shrinking.

Matplotlib is slow to import, so it is imported only when a figure is made.
"""

import io
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pipeline.analysis.render.tables import Files
from pipeline.core.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from PIL.Image import Image

T = TypeVar("T")
Style = dict[str, Any]  # keyword arguments for `Axes.plot`

BASELINE: Style = {"color": "black", "marker": "x", "markersize": 4, "linestyle": ":"}
PLAIN: Style = {"color": "0.25", "marker": ".", "markersize": 4}
HIGHLIGHTED: Style = {"color": "#B0001E", "marker": "+", "markersize": 5}
MAX_POINTS = 2000  # in one panel

# Only setups are drawn in Okabe and Ito's palette, whose colours readers with colour blindness can tell apart.
_SETUP_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_SETUP_MARKERS = "osDvPp*"
_SERIES_COLOURS = ("#332288", "#882255", "#999933", "#44AA99", "#661100", "#888888")
_SERIES_MARKERS = "<>hHd8"

_MAX_PANELS, _PANELS_PER_ROW, _DPI = 12, 3, 170
# The dimensions of a panel, in inches.
_WIDTH, _LEFT, _RIGHT = 3.6, 0.76, 0.16
_TOP, _AXES_HEIGHT, _BOTTOM, _LEGEND_LINE = 0.5, 2.3, 0.62, 0.165
_LABEL_LENGTH = 44  # characters in a line of a title or label
_POINT_SCALE = 1000  # the page gets a point's position in thousandths of its panel


class SetupStyles:
    """Gives each setup one colour and marker, which it has in every figure."""

    def __init__(self, setups: Iterable[str]) -> None:
        self._numbers = {setup: number for number, setup in enumerate(setups)}

    def __getitem__(self, setup: str) -> Style:
        cycle, colour = divmod(self._numbers[setup], len(_SETUP_COLOURS))
        marker, line = _SETUP_MARKERS[(colour + cycle) % len(_SETUP_MARKERS)], ("-", "--")[cycle % 2]
        return {"color": _SETUP_COLOURS[colour], "marker": marker, "markersize": 4, "linestyle": line}

    def split_into_panels(self, setups: Iterable[str]) -> list[list[str]]:
        """Split setups into the fewest groups in which no two have the same colour."""
        groups: list[dict[str, str]] = []
        for setup in sorted(setups, key=self._numbers.__getitem__):
            colour = self[setup]["color"]
            if all(colour in group for group in groups):
                groups.append({})
            next(group for group in groups if colour not in group)[colour] = setup
        return [list(group.values()) for group in groups]


def series_style(number: int) -> Style:
    """Return the style of a panel's line that is not a setup, such as a family."""
    return {"color": _SERIES_COLOURS[number], "marker": _SERIES_MARKERS[number], "markersize": 4}


def split_into_panels(lines: list[T]) -> list[list[T]]:
    """Split lines into groups that are small enough for each line to get its own `series_style`."""
    return [lines[start : start + len(_SERIES_COLOURS)] for start in range(0, len(lines), len(_SERIES_COLOURS))]


class Panel:
    """One set of axes. Its points can be linked to rows of the page's table of instances."""

    def __init__(self, axes: "Axes", title: str) -> None:
        self.axes, self.title = axes, title
        self._links: list[tuple[Floats, np.typing.NDArray[Any]]] = []
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
        axes.set_axisbelow(True)
        axes.tick_params(labelsize=9)
        axes.set_title(wrap_label(title), fontsize=9.5, y=1)

    def scatter(self, x: ArrayLike, y: ArrayLike, subjects: ArrayLike, **style: Any) -> None:
        """Draw points, and link each to its subject."""
        self.axes.plot(x, y, **{"markersize": 3, **style, "linestyle": ""})
        self.link_points(x, y, subjects)

    def link_points(self, x: ArrayLike, y: ArrayLike, subjects: ArrayLike) -> None:
        self._links.append((np.column_stack([x, y]).astype(float), np.asarray(subjects)))

    def draw_intervals(self, x: ArrayLike, bounds: Sequence[tuple[float, float]], style: Style) -> None:
        """Draw a vertical bar between each pair of bounds, in the colour of its line."""
        self.axes.vlines(x, *np.reshape(bounds, (-1, 2)).T, color=style["color"], linewidth=1)

    def draw_diagonal(self, *values: ArrayLike) -> None:
        """Give both axes the same range, which holds all the values, and draw the line x = y."""
        everything = np.concatenate([np.ravel(part) for part in values])
        positive = everything[everything > 0]
        span = (positive.min() / 1.6, positive.max() * 1.6) if len(positive) else (0.1, 10)
        self.axes.plot(span, span, color="0.6", linewidth=0.8, zorder=1)
        self.axes.set(xlim=span, ylim=span)

    def label_axes(self, x: str, y: str, log: str = "") -> None:
        """Set the labels, scales and ticks, after everything is drawn. `log` names the logarithmic axes, as in "xy"."""
        from matplotlib import ticker

        self.axes.set_xlabel(wrap_label(x), fontsize=9)
        self.axes.set_ylabel(wrap_label(y, 34), fontsize=9)
        for letter, axis in (("x", self.axes.xaxis), ("y", self.axes.yaxis)):
            if letter in log:
                self.axes.set(**{f"{letter}scale": "log"})
                low, high = sorted(axis.get_view_interval())
                axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 60 * low else (1,), numticks=6))
                axis.set_minor_locator(ticker.NullLocator())
            if letter not in log or high < 4 * low:
                axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: _format_tick(value)))

    @property
    def num_legend_lines(self) -> int:
        return sum(1 + label.count("\n") for label in self.axes.get_legend_handles_labels()[1])

    @property
    def height(self) -> float:
        """In inches, including the legend."""
        return _TOP + _AXES_HEIGHT + _BOTTOM + _LEGEND_LINE * self.num_legend_lines + 0.05

    def locate_points(self, left: int, top: int, width: int, height: int) -> list[tuple[int, int, int]]:
        """Return the position and subject of each linked point within a box of the figure's pixels."""
        found: list[tuple[int, int, int]] = []
        for xy, subjects in self._links:
            x, y = self.axes.transData.transform(xy).T
            x, y = (x - left) / width, (self.axes.figure.bbox.height - y - top) / height
            inside = (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
            columns = (np.rint(_POINT_SCALE * x[inside]), np.rint(_POINT_SCALE * y[inside]), subjects[inside])
            found += map(tuple, np.column_stack(columns).astype(int).tolist())
        return found


class PanelImage(NamedTuple):
    """One panel as an image for the page. `points` come from `Panel.locate_points`."""

    title: str
    png: bytes
    points: list[tuple[int, int, int]]


@dataclass(frozen=True)
class RenderedPlot:
    name: str
    title: str
    caption: str
    terms: Sequence[str]
    png: bytes
    pdf: bytes
    panels: list[PanelImage]

    def files(self) -> Files:
        return {f"figures/{self.name}.png": [self.png], f"figures/{self.name}.pdf": [self.pdf]}


class Plot:
    """A figure in the making: add panels, draw on them, and then `render` it. The arguments are as for `Table`."""

    def __init__(self, name: str, title: str, caption: str, terms: Sequence[str] = ()) -> None:
        from matplotlib.figure import Figure

        self.name, self.title, self.caption, self.terms = name, title, caption, terms
        self.panels: list[Panel] = []
        self._figure = Figure(dpi=_DPI)

    def add_panel(self, title: str) -> Panel:
        self.panels.append(Panel(self._figure.add_axes((0, 0, 1, 1)), title))
        return self.panels[-1]

    def limit_panels(self, wanted: Sequence[T]) -> Sequence[T]:
        """Return as many of the wanted panels as there is room for. If that is not all, say so in the caption."""
        if len(wanted) > _MAX_PANELS:
            self.caption += f" The first {_MAX_PANELS} of {len(wanted):,} panels are drawn."
        return wanted[:_MAX_PANELS]

    def render(self) -> RenderedPlot:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from PIL.Image import fromarray

        corners = self._arrange_panels()
        canvas = FigureCanvasAgg(self._figure)
        canvas.draw()
        image = fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        panels = []
        for panel, (left, top) in zip(self.panels, corners, strict=True):
            x, y, width, height = (round(_DPI * inches) for inches in (left, top, _WIDTH, panel.height))
            width, height = min(width, image.width - x), min(height, image.height - y)
            cropped = _reduce_colours(image.crop((x, y, x + width, y + height)))
            panels.append(PanelImage(panel.title, _encode_png(cropped), panel.locate_points(x, y, width, height)))
        pdf = io.BytesIO()
        self._figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return RenderedPlot(self.name, self.title, self.caption, self.terms, _encode_png(image), pdf.getvalue(), panels)

    def _arrange_panels(self) -> list[tuple[float, float]]:
        """Position each panel and its legend. Return the panels' top left corners, in inches."""
        rows = [self.panels[start : start + _PANELS_PER_ROW] for start in range(0, len(self.panels), _PANELS_PER_ROW)]
        tops = np.cumsum([0, *(max(panel.height for panel in row) for row in rows)])
        width, height = _WIDTH * len(rows[0]), tops[-1]
        self._figure.set_size_inches(width, height)
        corners = [(_WIDTH * column, tops[number]) for number, row in enumerate(rows) for column in range(len(row))]
        for panel, (left, top) in zip(self.panels, corners, strict=True):
            bottom = height - top - _TOP - _AXES_HEIGHT
            panel.axes.set_position(
                ((left + _LEFT) / width, bottom / height, (_WIDTH - _LEFT - _RIGHT) / width, _AXES_HEIGHT / height)
            )
            if panel.num_legend_lines:
                anchor = (left + 0.15) / width, (bottom - _BOTTOM) / height
                where = {"loc": "upper left", "bbox_to_anchor": anchor, "bbox_transform": self._figure.transFigure}
                panel.axes.legend(fontsize=8.5, frameon=False, labelspacing=0.3, borderaxespad=0, borderpad=0, **where)
        return corners


def wrap_label(text: object, length: int = _LABEL_LENGTH) -> str:
    """Wrap a label to two lines at most, and escape it: Matplotlib reads `$x$` as mathematics, and hides `_x`."""
    lines = textwrap.wrap(str(text), length, max_lines=2, placeholder=" ...")
    label = "\n".join(lines).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label


def sample_points(frame: pd.DataFrame, num_series: int = 1) -> pd.DataFrame:
    """Return the rows whose subjects the page lists, but no more than one series' share of `MAX_POINTS`."""
    listed, limit = frame[frame["is_listed"]], MAX_POINTS // num_series
    return listed.sample(limit, random_state=0) if len(listed) > limit else listed


def to_floats(column: pd.Series) -> Floats:
    return column.to_numpy(float, na_value=np.nan)


def _format_tick(value: float) -> str:
    """Format a number with an SI prefix.

    >>> [_format_tick(value) for value in (0.00002, 0.5, 20.0, 1500, 3e6)]
    ['20µ', '0.5', '20', '1.5k', '3M']
    """
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= unit:
            return f"{value / unit:.4g}{suffix}"
    return f"{1e6 * value:.4g}µ" if 0 < abs(value) < 1e-3 else f"{value:.4g}"


def _reduce_colours(image: "Image") -> "Image":
    """Use a palette, which takes a third of the bytes. Near-white becomes white, so the panel has no visible edge."""
    from PIL.Image import Quantize

    small = image.quantize(128, Quantize.FASTOCTREE)
    small.putpalette([255 if level > 250 else level for level in small.getpalette() or ()])
    return small


def _encode_png(image: "Image") -> bytes:
    content = io.BytesIO()
    image.save(content, "png", compress_level=3)
    return content.getvalue()
