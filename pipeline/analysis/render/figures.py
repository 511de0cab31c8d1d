"""What all figures share. A figure is a grid of panels, each as wide as a phone and with a legend of its own.

The files hold the whole figure. The page shows its panels one by one, so that they can flow and never need shrinking.
"""

import io
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike
from PIL import Image

MAX_POINTS = 2000  # in one panel
MAX_PANELS = 12
_COLUMNS, _DPI = 3, 170
# A panel's parts, in inches.
_WIDTH, _LEFT, _RIGHT = 3.6, 0.76, 0.16
_TOP, _HEIGHT, _BOTTOM, _LEGEND_LINE = 0.5, 2.3, 0.62, 0.165
_LINE_LENGTH = 44  # characters of a title or label
_SCALE = 1000  # of a point's place in its panel


class Crop(NamedTuple):
    """One panel for the page. Each of `points` is x and y in thousandths of the picture, and a row of the instances."""

    title: str
    png: bytes
    points: list[tuple[int, int, int]]


class Panel:
    def __init__(self, axes: Axes, title: str) -> None:
        self.axes, self.title = axes, title
        self._points: list[tuple[np.ndarray[Any, Any], np.ndarray[Any, Any]]] = []
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
        axes.set_axisbelow(True)
        axes.tick_params(labelsize=9)
        axes.set_title(wrapped(title), fontsize=9.5, y=1)

    def dots(self, x: ArrayLike, y: ArrayLike, subjects: ArrayLike, **look: Any) -> None:
        """Points that each stand for a row of the table of instances."""
        self.axes.plot(x, y, **{"markersize": 3, **look, "linestyle": ""})
        self.tag(x, y, subjects)

    def tag(self, x: ArrayLike, y: ArrayLike, subjects: ArrayLike) -> None:
        self._points.append((np.column_stack([x, y]).astype(float), np.asarray(subjects)))

    def label(self, x: str, y: str, log: str = "") -> None:
        """Call it last. `log` has the letters of the axes that are logarithmic."""
        self.axes.set_xlabel(wrapped(x), fontsize=9)
        self.axes.set_ylabel(wrapped(y, 34), fontsize=9)
        for letter, axis in (("x", self.axes.xaxis), ("y", self.axes.yaxis)):
            if letter in log:
                self.axes.set(**{f"{letter}scale": "log"})
                low, high = sorted(axis.get_view_interval())
                axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 60 * low else (1,), numticks=6))
                axis.set_minor_locator(NullLocator())
            if letter not in log or high < 4 * low:
                axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))

    def diagonal(self, *values: ArrayLike) -> None:
        """Equal axes that hold the values, and the line on which x = y."""
        everything = np.concatenate([np.ravel(part) for part in values])
        positive = everything[everything > 0]
        span = (positive.min() / 1.6, positive.max() * 1.6) if len(positive) else (0.1, 10)
        self.axes.plot(span, span, color="0.6", linewidth=0.8, zorder=1)
        self.axes.set(xlim=span, ylim=span)

    @property
    def legend_lines(self) -> int:
        return sum(1 + label.count("\n") for label in self.axes.get_legend_handles_labels()[1])

    def places(self, left: int, top: int, width: int, height: int) -> list[tuple[int, int, int]]:
        """Of the tagged points, within this box of the figure's pixels."""
        found: list[tuple[int, int, int]] = []
        for xy, subjects in self._points:
            x, y = self.axes.transData.transform(xy).T
            x, y = (x - left) / width, (self.axes.figure.bbox.height - y - top) / height
            inside = (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
            columns = (np.rint(_SCALE * x[inside]), np.rint(_SCALE * y[inside]), subjects[inside])
            found += map(tuple, np.column_stack(columns).astype(int).tolist())
        return found


class Plot:
    """Add panels, draw on them, and then take `rendered`. `terms` are the keys in `TERMS` of what it uses."""

    def __init__(self, name: str, title: str, caption: str, terms: Sequence[str] = ()) -> None:
        self.name, self.title, self.caption, self.terms = name, title, caption, terms
        self.panels: list[Panel] = []
        self._figure = Figure(dpi=_DPI)

    def panel(self, title: str) -> Panel:
        self.panels.append(Panel(self._figure.add_axes((0, 0, 1, 1)), title))
        return self.panels[-1]

    def first(self, wanted: Sequence[Any]) -> Sequence[Any]:
        """As many as there is room for, with a word in the caption if that is not all."""
        if len(wanted) > MAX_PANELS:
            self.caption += f" The first {MAX_PANELS} of {len(wanted):,} panels are drawn."
        return wanted[:MAX_PANELS]

    def rendered(self) -> "Rendered":
        corners = self._arranged()
        canvas = FigureCanvasAgg(self._figure)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        crops = []
        for panel, (left, top) in zip(self.panels, corners, strict=True):
            x, y, width, height = (round(_DPI * inches) for inches in (left, top, _WIDTH, _height_of(panel)))
            width, height = min(width, image.width - x), min(height, image.height - y)
            part = _with_few_colours(image.crop((x, y, x + width, y + height)))
            crops.append(Crop(panel.title, _png(part), panel.places(x, y, width, height)))
        pdf = io.BytesIO()
        self._figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return Rendered(self.name, self.title, self.caption, self.terms, _png(image), pdf.getvalue(), crops)

    def _arranged(self) -> list[tuple[float, float]]:
        """Gives each panel its place and its legend. Returns their top left corners."""
        lines = [self.panels[start : start + _COLUMNS] for start in range(0, len(self.panels), _COLUMNS)]
        tops = np.cumsum([0, *(max(map(_height_of, line)) for line in lines)])
        width, height = _WIDTH * len(lines[0]), tops[-1]
        self._figure.set_size_inches(width, height)
        corners = [(_WIDTH * (place % _COLUMNS), tops[place // _COLUMNS]) for place in range(len(self.panels))]
        for panel, (left, top) in zip(self.panels, corners, strict=True):
            bottom = height - top - _TOP - _HEIGHT
            panel.axes.set_position(
                ((left + _LEFT) / width, bottom / height, (_WIDTH - _LEFT - _RIGHT) / width, _HEIGHT / height)
            )
            if panel.legend_lines:
                anchor = (left + 0.15) / width, (bottom - _BOTTOM) / height
                place = {"loc": "upper left", "bbox_to_anchor": anchor, "bbox_transform": self._figure.transFigure}
                panel.axes.legend(fontsize=8.5, frameon=False, labelspacing=0.3, borderaxespad=0, borderpad=0, **place)
        return corners


@dataclass(frozen=True)
class Rendered:
    name: str
    title: str
    caption: str
    terms: Sequence[str]
    png: bytes
    pdf: bytes
    crops: list[Crop]


def _height_of(panel: Panel) -> float:
    return _TOP + _HEIGHT + _BOTTOM + _LEGEND_LINE * panel.legend_lines + 0.05


def _with_few_colours(image: Image.Image) -> Image.Image:
    """A third of the bytes. Near-white is made white again, so that the panel has no visible edge."""
    small = image.quantize(128, Image.Quantize.FASTOCTREE)
    small.putpalette([255 if level > 250 else level for level in small.getpalette() or ()])
    return small


def _png(image: Image.Image) -> bytes:
    content = io.BytesIO()
    image.save(content, "png", compress_level=3)
    return content.getvalue()


def short(value: float) -> str:
    """
    >>> [short(value) for value in (0.00002, 0.5, 20.0, 1500, 3e6)]
    ['20µ', '0.5', '20', '1.5k', '3M']
    """
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= unit:
            return f"{value / unit:.4g}{suffix}"
    return f"{1e6 * value:.4g}µ" if 0 < abs(value) < 1e-3 else f"{value:.4g}"


def wrapped(text: object, length: int = _LINE_LENGTH) -> str:
    """At most two lines. Matplotlib reads text between dollar signs as mathematics, and hides a label like `_x`."""
    lines = textwrap.wrap(str(text), length, max_lines=2, placeholder=" ...")
    label = "\n".join(lines).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label


def thinned(frame: pd.DataFrame, parts: int = 1) -> pd.DataFrame:
    """The rows that the page has a line for, and few enough for one of so many `parts` of a panel."""
    listed = frame[frame["is_listed"]]
    return listed.sample(MAX_POINTS // parts, random_state=0) if len(listed) > MAX_POINTS // parts else listed


def floats(column: pd.Series) -> np.ndarray[Any, Any]:
    return column.to_numpy(float, na_value=np.nan)


# Colours and markers. A setup has one look in every figure, and nothing else is drawn in the setups' colours.


Look = dict[str, Any]

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
_SETUP_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_SETUP_MARKERS = "osDvPp*"
_OTHER_COLOURS = ("#332288", "#882255", "#999933", "#44AA99", "#661100", "#888888")
_OTHER_MARKERS = "<>hHd8"
MAX_LINES = len(_OTHER_COLOURS)

BASELINE: Look = {"color": "black", "marker": "x", "markersize": 4, "linestyle": ":"}
PLAIN: Look = {"color": "0.25", "marker": ".", "markersize": 4}
MARKED: Look = {"color": "#B0001E", "marker": "+", "markersize": 5}


class SetupLooks:
    def __init__(self, setups: Iterable[str]) -> None:
        self._numbers = {setup: number for number, setup in enumerate(setups)}

    def __getitem__(self, setup: str) -> Look:
        lap, colour = divmod(self._numbers[setup], len(_SETUP_COLOURS))
        marker = _SETUP_MARKERS[(colour + lap) % len(_SETUP_MARKERS)]
        return {"color": _SETUP_COLOURS[colour], "marker": marker, "markersize": 4, "linestyle": ("-", "--")[lap % 2]}

    def panels_of(self, setups: Iterable[str]) -> list[list[str]]:
        """The setups in as few groups as leave no two of one colour together."""
        groups: list[dict[str, str]] = []
        for setup in sorted(setups, key=self._numbers.__getitem__):
            colour = self[setup]["color"]
            if all(colour in group for group in groups):
                groups.append({})
            next(group for group in groups if colour not in group)[colour] = setup
        return [list(group.values()) for group in groups]


def series_style(number: int) -> Look:
    """For one of up to `MAX_LINES` lines that are not setups."""
    return {"color": _OTHER_COLOURS[number % MAX_LINES], "marker": _OTHER_MARKERS[number % MAX_LINES], "markersize": 4}


def in_panels(lines: list[Any]) -> Iterator[list[Any]]:
    return (lines[start : start + MAX_LINES] for start in range(0, len(lines), MAX_LINES))
