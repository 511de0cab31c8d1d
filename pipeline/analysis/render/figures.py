"""What all figures share: a grid of panels, and the colours and markers of their lines.

Each panel is as wide as a phone or a column of a two-column paper, and has its own legend. The PNG and PDF files hold a
whole figure. The page shows the panels as separate images, so that they can flow and never need shrinking. Data is
drawn through `Panel.line` and `Panel.scatter`, which also keep it for the figure's CSV file.

Matplotlib is slow to import, so it is imported only when a figure is made.
"""

import io
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pipeline.analysis.data import Data
from pipeline.analysis.render import latex
from pipeline.analysis.render.tables import Files, Table, encode_text
from pipeline.core.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text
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
_SERIES_COLOURS = ("#332288", "#999933", "#882255", "#44AA99", "#661100", "#888888")
_SERIES_MARKERS = "<h>dH8"

_MAX_PANELS, _DPI = 12, 190
_FONT_SIZE = 8
# The dimensions of a panel, in inches.
_WIDTH, _LEFT, _RIGHT = 3.15, 0.74, 0.12
_TOP, _AXES_HEIGHT, _BOTTOM, _LEGEND_LINE = 0.38, 1.85, 0.48, 0.155
_LABEL_LENGTH, _LEGEND_LENGTH = 42, 46  # characters in a line
_POINT_SCALE = 1000  # the page gets a point's position in thousandths of its panel
_LINKS = ["subject", "trial", "other_trial"]
_CSV_COLUMNS = ["panel", "series", "drawn as", "x axis", "x", "y axis", "y", "low", "high", "is_lower_bound"]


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
    """One set of axes. What it draws is a frame of points, with the columns `x` and `y`, and any of these:

    low, high           the ends of a vertical bar
    is_lower_bound      whether to mark the point with a hollow triangle
    subject             the point's row in the page's table of instances
    trial, other_trial  the positions in `Data.trials` of its trial, or of one for each axis
    """

    def __init__(self, axes: "Axes", title: str) -> None:
        self.axes, self.title, self.drawn = axes, title, list[pd.DataFrame]()
        self.axis_labels = {"x axis": "", "y axis": ""}
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
        axes.set_axisbelow(True)
        axes.tick_params(labelsize=_FONT_SIZE)
        axes.set_title(wrap_label(title), fontsize=_FONT_SIZE, y=1)

    def line(self, points: pd.DataFrame, series: str, style: Style, in_legend: bool = True) -> None:
        self._draw(points.assign(series=series, **{"drawn as": "line"}), series * in_legend, style)

    def scatter(self, points: pd.DataFrame, series: str, style: Style, in_legend: bool = True) -> None:
        self._draw(points.assign(series=series, **{"drawn as": "point"}), series * in_legend, style | {"linestyle": ""})

    def _draw(self, points: pd.DataFrame, label: str, style: Style) -> None:
        if not len(points):
            return
        self.drawn.append(points)
        x, y = to_floats(points["x"]), to_floats(points["y"])
        self.axes.plot(x, y, **style, **({"label": wrap_label(label, _LEGEND_LENGTH)} if label else {}))
        if "low" in points:
            self.axes.vlines(x, to_floats(points["low"]), to_floats(points["high"]), color=style["color"], linewidth=1)
        if "is_lower_bound" in points and (is_bound := points["is_lower_bound"].to_numpy(bool)).any():
            self.axes.plot(x[is_bound], y[is_bound], "^", color=style["color"], mfc="white", markersize=7)

    def draw_diagonal(self, *values: ArrayLike) -> None:
        """Give both axes the same range, which holds all the positive values, and draw the line x = y."""
        everything = np.concatenate([np.ravel(part) for part in values])
        positive = everything[everything > 0]
        span = (positive.min() / 1.6, positive.max() * 1.6) if len(positive) else (0.1, 10)
        self.axes.plot(span, span, color="0.6", linewidth=0.8, zorder=1)
        self.axes.set(xlim=span, ylim=span)

    def label_axes(self, x: str, y: str, log: str = "") -> None:
        """Set the labels, scales and ticks, after everything is drawn. `log` names the logarithmic axes, as in "xy".

        A logarithmic axis that has to show 0 is linear up to its first power of ten.
        """
        from matplotlib import ticker

        self.axis_labels = {"x axis": x, "y axis": y}
        self.axes.set_xlabel(wrap_label(x), fontsize=_FONT_SIZE)
        self.axes.set_ylabel(wrap_label(y, 34), fontsize=_FONT_SIZE, labelpad=1)
        for letter, axis in (("x", self.axes.xaxis), ("y", self.axes.yaxis)):
            names = ["x"] if letter == "x" else ["y", "low", "high"]
            values = np.concatenate(
                [[], *(to_floats(one[name]) for one in self.drawn for name in names if name in one)]
            )
            set_scale, positive = getattr(self.axes, f"set_{letter}scale"), values[values > 0]
            if letter not in log or not len(positive):
                axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
            elif (values == 0).any():
                set_scale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())), linscale=0.5)
                self.axes.set(**{f"{letter}lim": (0, 1.5 * positive.max())})
            else:
                set_scale("log")
                low, high = sorted(axis.get_view_interval())
                by_decade = ticker.LogLocator(subs=(1, 2, 5) if high < 60 * low else (1,), numticks=6)
                axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]) if high < 4 * low else by_decade)
            axis.set_minor_locator(ticker.NullLocator())
            axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: _format_tick(value)))

    @property
    def num_legend_lines(self) -> int:
        return sum(1 + label.count("\n") for label in self.axes.get_legend_handles_labels()[1])

    @property
    def top(self) -> float:
        """The room for the title, in inches."""
        return _TOP if "\n" in self.axes.get_title() else _TOP - _LEGEND_LINE

    def locate_points(self, left: int, top: int, width: int, height: int) -> list[list[int]]:
        """Return each linked point's position within a box of the figure's pixels, then its subject and its trials."""
        found: list[list[int]] = []
        for points in (points for points in self.drawn if "subject" in points):
            points = points[points["subject"].notna()]
            x, y = self.axes.transData.transform(points[["x", "y"]].to_numpy(float)).T
            x, y = (x - left) / width, (self.axes.figure.bbox.height - y - top) / height
            inside = (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
            links = points[[name for name in _LINKS if name in points]].to_numpy(float)
            found += np.rint(np.column_stack([_POINT_SCALE * x, _POINT_SCALE * y, links])[inside]).astype(int).tolist()
        return found


class PanelImage(NamedTuple):
    """One panel as an image for the page. `points` come from `Panel.locate_points`."""

    title: str
    png: bytes
    points: list[list[int]]


@dataclass(frozen=True)
class RenderedPlot:
    """`labels` has the texts in the picture, and `values` the points that it shows."""

    name: str
    title: str
    caption: str
    labels: list[str]
    values: pd.DataFrame
    png: bytes
    pdf: bytes
    panels: list[PanelImage]

    def files(self) -> Files:
        forms: Files = {"png": [self.png], "pdf": [self.pdf]}
        forms["csv"] = encode_text(Table(self.name, "", "", self.values).csv_pieces())
        forms["caption.tex"] = encode_text([latex.caption(f"{self.title}. {self.caption}", f"fig:{self.name}")])
        return {f"figures/{self.name}.{suffix}": content for suffix, content in forms.items()}


class Plot:
    """A figure in the making: add panels, draw on them, and then `render` it. The arguments are as for `Table`."""

    def __init__(self, name: str, title: str, caption: str) -> None:
        from matplotlib.figure import Figure

        self.name, self.title, self.caption = name, title, caption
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

    def render(self, data: Data | None = None) -> RenderedPlot:
        """`data` supplies the names and ids for points that have a subject or a trial."""
        from matplotlib import rc_context
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from PIL.Image import fromarray

        boxes = self._arrange_panels()
        texts = [text for panel in self.panels for text in _texts_of(panel.axes)]
        labels = [" ".join(text.get_text().split()) for text in texts]
        for text in texts:
            _choose_fonts(text)
        canvas = FigureCanvasAgg(self._figure)
        canvas.draw()
        image = fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        panels = []
        for panel, box in zip(self.panels, boxes, strict=True):
            x, y, width, height = (round(_DPI * inches) for inches in box)
            width, height = min(width, image.width - x), min(height, image.height - y)
            cropped = _reduce_colours(image.crop((x, y, x + width, y + height)))
            panels.append(PanelImage(panel.title, _encode_png(cropped), panel.locate_points(x, y, width, height)))
        with rc_context({"pdf.fonttype": 42}):  # publishers refuse Type 3 fonts, which are the default
            self._figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
        contents = labels, self.values(data), _encode_png(image), pdf.getvalue(), panels
        return RenderedPlot(self.name, self.title, self.caption, *contents)

    def values(self, data: Data | None = None) -> pd.DataFrame:
        """Return a row for each point that is drawn."""
        parts = [one.assign(panel=panel.title, **panel.axis_labels) for panel in self.panels for one in panel.drawn]
        points = pd.concat(parts or [pd.DataFrame(columns=_CSV_COLUMNS)], ignore_index=True)
        values = points[[name for name in _CSV_COLUMNS if name in points]]
        if data is not None and "subject" in points:
            names = data.instances[["subject", "name"]].drop_duplicates("subject").set_index("subject")["name"]
            values = values.assign(name=points["subject"].map(names))
        if data is not None and "trial" in points and "other_trial" not in points:
            values = values.assign(trial_id=points["trial"].map(data.trials["trial_id"]))
        return values

    def _arrange_panels(self) -> list[tuple[float, float, float, float]]:
        """Position each panel and its legend. Return the left, top, width and height of each, in inches.

        Up to four panels stand two in a row, which is as wide as a page.
        """
        per_row, boxes, corners, height = 2 if len(self.panels) <= 4 else 3, [], [], 0.0
        for row in (self.panels[start : start + per_row] for start in range(0, len(self.panels), per_row)):
            top = max(panel.top for panel in row)
            for column, panel in enumerate(row):
                own_height = top + _AXES_HEIGHT + _BOTTOM + _LEGEND_LINE * panel.num_legend_lines + 0.03
                boxes.append((_WIDTH * column, height, _WIDTH, own_height))
                corners.append((_WIDTH * column, height + top + _AXES_HEIGHT))
            height += max(box[-1] for box in boxes[-len(row) :])
        width = _WIDTH * min(per_row, len(self.panels))
        self._figure.set_size_inches(width, height)
        for panel, (left, from_top) in zip(self.panels, corners, strict=True):
            bottom = height - from_top
            panel.axes.set_position(
                ((left + _LEFT) / width, bottom / height, (_WIDTH - _LEFT - _RIGHT) / width, _AXES_HEIGHT / height)
            )
            if panel.num_legend_lines:
                anchor = (left + 0.1) / width, (bottom - _BOTTOM) / height
                where = {"loc": "upper left", "bbox_to_anchor": anchor, "bbox_transform": self._figure.transFigure}
                spacing = {"labelspacing": 0.3, "borderaxespad": 0, "borderpad": 0}
                panel.axes.legend(fontsize=_FONT_SIZE, frameon=False, **spacing, **where)
        return boxes


def _texts_of(axes: "Axes") -> list["Text"]:
    legend = axes.get_legend()
    return [axes.title, axes.xaxis.label, axes.yaxis.label, *(legend.get_texts() if legend else ())]


def _choose_fonts(text: "Text") -> None:
    """Add an installed font for each character that the usual one lacks. If there is none, show its code point."""
    families, shown = list(text.get_fontfamily()), text.get_text()
    for char in dict.fromkeys(char for char in shown if not char.isascii()):
        if family := _font_with(char):
            families.append(family)
        else:
            shown = shown.replace(char, f"<U+{ord(char):04X}>")
    text.set(text=shown, fontfamily=list(dict.fromkeys(families)))


@cache
def _font_with(char: str) -> str | None:
    from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

    regular = (font.name for font in fontManager.ttflist if (font.style, font.weight) == ("normal", 400))
    for family in dict.fromkeys(["DejaVu Sans", *sorted(regular)]):
        # Last Resort has a box for every character.
        if "Last Resort" not in family and get_font(findfont(FontProperties(family=[family]))).get_char_index(
            ord(char)
        ):
            return family
    return None


def wrap_label(text: object, length: int = _LABEL_LENGTH) -> str:
    """Wrap a label to two lines at most, and escape it: Matplotlib reads `$x$` as mathematics, and hides `_x`."""
    lines = textwrap.wrap(str(text), length, max_lines=2, placeholder=" ...")
    label = "\n".join(lines).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label


def sample_points(frame: pd.DataFrame, num_series: int = 1) -> pd.DataFrame:
    """Return the rows that the page lists, but no more than one series' share of `MAX_POINTS`."""
    listed, limit = frame[frame["is_listed"]], MAX_POINTS // num_series
    return listed.sample(limit, random_state=0) if len(listed) > limit else listed


def to_floats(column: pd.Series) -> Floats:
    return column.to_numpy(float, na_value=np.nan)


def _format_tick(value: float) -> str:
    """Format a number without an exponent, and a large one with an SI prefix.

    >>> [_format_tick(value) for value in (0.00002, 0.5, 20.0, 1500, 3e6)]
    ['0.00002', '0.5', '20', '1.5k', '3M']
    """
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= unit:
            return f"{value / unit:.4g}{suffix}"
    return np.format_float_positional(value, precision=4, fractional=False, trim="-")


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
