"""Draws a scene with either pen: cell by cell, as an overview, or in the Poincaré disc."""

import base64
import cmath
import importlib.util
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from html import escape
from itertools import accumulate, count, takewhile
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pipeline.core.arrays import Complexes, Ints
from pipeline.model import tiling
from pipeline.model.board import Board
from pipeline.model.tiling import HyperbolicBoard
from pipeline.pictures import scene as look
from pipeline.pictures.scene import PAPER, Colour, Scene, Window, css, window_of

# Names as a picture writes them: measured, shortened to tags that still differ, and wrapped.


LABEL_SIZE = 11
MAX_TAG_WIDTH = 80  # in pixels, as are all widths here: less than a tile's, so that neighbours' tags both fit
_CUT = "…"
_CONTEXT = 2  # letters kept before the first in which two long names differ
_MEASURING_SIZE = 44
_FOREIGN_WIDTH = 1.1 * LABEL_SIZE  # of a letter that some other font must supply, such as a Chinese one
_NO_LETTER = "\uffff"


@cache
def _load_font(size: int) -> Any:
    """The bold face that Matplotlib ships, found without importing it."""
    spec = importlib.util.find_spec("matplotlib")
    path = Path(spec.origin if spec and spec.origin else "").parent / "mpl-data/fonts/ttf/DejaVuSans-Bold.ttf"
    return ImageFont.truetype(path, size) if path.exists() else ImageFont.load_default(size)


@cache
def _is_in_font(letter: str) -> bool:
    """A font draws the same box for all that it lacks."""
    face = _load_font(_MEASURING_SIZE)
    return letter.isascii() or bytes(face.getmask(letter)) != bytes(face.getmask(_NO_LETTER))


def escape_name(text: str, only_our_font: bool = False) -> str:
    """With an escape for each letter that would not show.

    >>> escape_name("a\\tb"), escape_name("é甲", only_our_font=True)
    ('a\\\\tb', 'é\\\\u7532')
    """

    def shows(letter: str) -> bool:
        return letter.isprintable() and (not only_our_font or _is_in_font(letter))

    return "".join(letter if shows(letter) else ascii(letter)[1:-1] for letter in text)


@cache
def _letter_width(letter: str) -> float:
    if not _is_in_font(letter):
        return _FOREIGN_WIDTH
    return _load_font(_MEASURING_SIZE).getlength(letter) * LABEL_SIZE / _MEASURING_SIZE


def text_width(text: str) -> float:
    return sum(map(_letter_width, text))


def _head(text: str, width: float) -> str:
    """As much of its beginning as fits."""
    return text[: sum(end <= width for end in accumulate(map(_letter_width, text)))]


def shorten(text: str, width: float) -> str:
    """With its middle left out, if it is too wide."""
    if text_width(text) <= width:
        return text
    half = (width - text_width(_CUT)) / 2
    return _head(text, half) + _CUT + _head(text[::-1], half)[::-1]


def wrapped(text: str, width: float) -> Iterator[str]:
    while text:
        line = _head(text, width) or text[0]
        yield line
        text = text[len(line) :]


def make_tags(names: Iterable[str]) -> dict[str, str]:
    """For each drawable name a short tag, which no other has. A short name is its own.

    >>> list(make_tags(["clock", "a_very_long_name[7]", "register_left_enable", "register_right_enable"]).values())
    ['clock', 'a_ver…e[7]', '…r_left_en…', '…r_right_e…']
    """
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[shorten(name, MAX_TAG_WIDTH)].append(name)
    tags = {tag: tag for tag, group in alike.items() if tag in group}
    taken, numbers = set(alike), count(1)
    for shared_tag, group in alike.items():
        start = _letters_in_common(group) - _CONTEXT
        for name in group:
            tag = shared_tag
            if len(group) > 1 and name != shared_tag:
                tag = _excerpt(name, start)
                while tag in taken:
                    ending = f"{_CUT}#{next(numbers)}"
                    tag = _head(name, MAX_TAG_WIDTH - text_width(ending)) + ending
            tags[name] = tag
            taken.add(tag)
    return tags


def _letters_in_common(names: list[str]) -> int:
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))))


def _excerpt(name: str, start: int) -> str:
    rest = _CUT + name[start:] if start > 0 else name
    return rest if text_width(rest) <= MAX_TAG_WIDTH else _head(rest, MAX_TAG_WIDTH - text_width(_CUT)) + _CUT


# The labels of a still picture: a short tag above each cell, and under the picture the names that were shortened.


TAG_HEIGHT = 16
_PADDING = 4
_MAX_LEGEND_LINES = 5  # for one name


class Tag(NamedTuple):
    """A box of this `width`, for a cell whose middle is at `y`. Its own middle is at `x`."""

    x: float
    y: float
    width: float
    text: str
    name: str

    def touches(self, other: "Tag") -> bool:
        return abs(self.y - other.y) < TAG_HEIGHT and abs(self.x - other.x) < (self.width + other.width) / 2


def placed_tags(scene: Scene, mark: float, only_our_font: bool) -> list[Tag]:
    """In pixels, for marks of that size: each within the window's width, less those that would run into another."""
    window, placed = scene.window, list[Tag]()
    names = [escape_name(label.text, only_our_font) for label in scene.labels]
    texts = make_tags(names)
    for (row, col, _), name in zip(scene.labels, names, strict=True):
        x, y = ((place + 0.5) / window.step * mark for place in (col - window.left, row - window.top))
        half = text_width(texts[name]) / 2 + _PADDING
        tag = Tag(max(min(x, window.shape[1] * mark - half), half), y, 2 * half, texts[name], name)
        if not any(map(tag.touches, placed)):
            placed.append(tag)
    return placed


def _legend_lines(tags: list[Tag], width: float) -> list[tuple[str, str]]:
    """Lines of two columns, the second of this width: a shortened tag, and its name, which may run on."""
    lines = []
    for tag in tags:
        if tag.text != tag.name:
            first, *rest = wrapped(shorten(tag.name, _MAX_LEGEND_LINES * width), width)
            lines += [(tag.text, first), *(("", line) for line in rest)]
    return lines


# Two ways to put down the same shapes: as SVG, and as pixels.


Points = Sequence[tuple[float, float]]


class Pen(Protocol):
    has_one_font: ClassVar[bool]  # and so cannot write every letter

    def __init__(self, width: int, height: int) -> None: ...

    def polygon(self, points: Points, fill: Colour, outline: Colour | None = None) -> None: ...

    def disc(self, x: float, y: float, radius: float, fill: Colour) -> None: ...

    def text(self, x: float, y: float, text: str, size: float, fill: Colour, centred: bool = True) -> None:
        """Centred on the point, or else starting there."""

    def pixels(self, x: int, y: int, colours: Ints, scale: int) -> None: ...

    def finished(self) -> bytes: ...


def _png(image: Image.Image) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "PNG")
    return stream.getvalue()


class SvgPen:
    has_one_font: ClassVar[bool] = False

    def __init__(self, width: int, height: int) -> None:
        self._lines = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
            ' font-family="DejaVu Sans,Verdana,sans-serif" font-weight="bold" text-anchor="middle">',
            f'<rect width="100%" height="100%" fill="{css(PAPER)}"/>',
        ]

    def polygon(self, points: Points, fill: Colour, outline: Colour | None = None) -> None:
        edge = f' stroke="{css(outline)}" stroke-width=".5"' if outline else ""
        self._lines.append(f'<path d="M{" ".join(f"{x:.6g} {y:.6g}" for x, y in points)}z" fill="{css(fill)}"{edge}/>')

    def disc(self, x: float, y: float, radius: float, fill: Colour) -> None:
        self._lines.append(f'<circle cx="{x:.6g}" cy="{y:.6g}" r="{radius:.4g}" fill="{css(fill)}"/>')

    def text(self, x: float, y: float, text: str, size: float, fill: Colour, centred: bool = True) -> None:
        where = f'x="{x:.6g}" y="{y + 0.36 * size:.6g}" font-size="{size:.3g}"'
        if not centred:
            where += ' text-anchor="start"'
        self._lines.append(f'<text {where} fill="{css(fill)}">{escape(text)}</text>')

    def pixels(self, x: int, y: int, colours: Ints, scale: int) -> None:
        data = base64.b64encode(_png(Image.fromarray(colours))).decode()
        where = f'x="{x}" y="{y}" width="{colours.shape[1] * scale}" height="{colours.shape[0] * scale}"'
        self._lines.append(f'<image {where} style="image-rendering:pixelated" href="data:image/png;base64,{data}"/>')

    def finished(self) -> bytes:
        return "\n".join([*self._lines, "</svg>\n"]).encode()


class PngPen:
    """Draws large and scales down, for smooth edges, unless the picture is large already."""

    has_one_font: ClassVar[bool] = True

    def __init__(self, width: int, height: int) -> None:
        self._zoom = 3 if width * height < 2_000_000 else 1
        self._image = Image.new("RGB", (width * self._zoom, height * self._zoom), PAPER)
        self._draw = ImageDraw.Draw(self._image)

    def polygon(self, points: Points, fill: Colour, outline: Colour | None = None) -> None:
        self._draw.polygon([(x * self._zoom - 0.5, y * self._zoom - 0.5) for x, y in points], fill, outline)

    def disc(self, x: float, y: float, radius: float, fill: Colour) -> None:
        self._draw.ellipse([edge * self._zoom for edge in (x - radius, y - radius, x + radius, y + radius)], fill)

    def text(self, x: float, y: float, text: str, size: float, fill: Colour, centred: bool = True) -> None:
        face, anchor = _load_font(max(1, round(size * self._zoom))), "ms" if centred else "ls"
        self._draw.text((x * self._zoom, (y + 0.36 * size) * self._zoom), text, fill, face, anchor=anchor)

    def pixels(self, x: int, y: int, colours: Ints, scale: int) -> None:
        size = colours.shape[1] * scale * self._zoom, colours.shape[0] * scale * self._zoom
        self._image.paste(
            Image.fromarray(colours).resize(size, Image.Resampling.NEAREST), (x * self._zoom, y * self._zoom)
        )

    def finished(self) -> bytes:
        return _png(self._image.reduce(self._zoom))


# Where the tiles of a hyperbolic board lie in the Poincaré disc, as complex numbers.


_POINTS_PER_EDGE = 6


def _moved(z: Complexes | complex, origin: Complexes | complex) -> Complexes:
    """The isometry that takes `origin` to 0."""
    return (z - origin) / (1 - np.conj(origin) * z)


def tile_outlines(board: tiling.HyperbolicBoard) -> tuple[Complexes, Complexes]:
    """Each tile's centre, and points along its curved outline."""
    p, q = board.p, board.q
    radius = math.sqrt(math.cos(math.pi / p + math.pi / q) / math.cos(math.pi / p - math.pi / q))
    corners = radius * np.exp(1j * (2 * np.pi * np.arange(p) / p + np.pi / 2))
    ends = _moved(np.roll(corners, -1), corners)[:, None]
    shares = np.arange(_POINTS_PER_EDGE) / _POINTS_PER_EDGE
    edges = _moved(np.tanh(np.arctanh(abs(ends)) * shares) * ends / abs(ends), -corners[:, None])
    # The central tile, with its first corner at 0 and its first edge along the real axis. Its centre comes last.
    model = _moved(np.append(edges, 0), corners[0]) * cmath.exp(-1j * cmath.phase(ends[0, 0]))

    place = {0: corners[0], 1: corners[1]}
    points = np.empty((board.cols, len(model)), complex)
    for tile, own in enumerate(tiling.corners(p, q, board.cols).tolist()):
        start = place[own[0]]
        points[tile] = _moved(model * cmath.exp(1j * cmath.phase(_moved(place[own[1]], start))), -start)
        for corner, point in zip(own, points[tile, ::_POINTS_PER_EDGE].tolist(), strict=False):
            place.setdefault(corner, point)
    return points[:, -1], points[:, :-1]


MAX_DRAWN_CELLS = 40_000
_MAX_SIDE = 4000
_MAX_OVERVIEW_PIXELS = 4_000_000
_DISC = 900
_KEY_ROW = 24
_MIN_KEY_WIDTH = 320
_LEGEND_INDENT = MAX_TAG_WIDTH + 16
_LEGEND_MARGIN = 4


def fit_window(window: Window) -> Window:
    """With the step at which its overview stays within bounds."""
    by_area = math.sqrt(window.rows * window.cols / _MAX_OVERVIEW_PIXELS)
    return window._replace(step=math.ceil(max(by_area, max(window.rows, window.cols) / _MAX_SIDE)))


def is_overview(window: Window) -> bool:
    return window.step > 1 or window.rows * window.cols > MAX_DRAWN_CELLS or max(window.shape) > _MAX_SIDE // 8


def draw(scene: Scene, kind: type[Pen]) -> bytes:
    if isinstance(scene.board, HyperbolicBoard):
        pen = kind(_DISC, _DISC)
        _draw_disc(pen, scene, scene.board)
        return pen.finished()
    rows, cols = scene.window.shape
    if is_overview(scene.window):
        size = max(1, min(4, _MAX_SIDE // max(rows, cols), math.isqrt(_MAX_OVERVIEW_PIXELS // (rows * cols))))
    else:
        size = min(24 if rows * cols < 1000 else 16, _MAX_SIDE // max(rows, cols))
    key = scene.key()
    width, top = max(cols * size, _MIN_KEY_WIDTH * bool(key or scene.labels)), 20 * bool(scene.labels)
    per_row = max(1, width // 105)
    tags = placed_tags(scene, size, kind.has_one_font)
    legend = _legend_lines(tags, width - _LEGEND_INDENT - _LEGEND_MARGIN)
    legend_top = top + rows * size + _KEY_ROW * -(-len(key) // per_row)
    pen = kind(width, legend_top + TAG_HEIGHT * len(legend) + 2 * _LEGEND_MARGIN * bool(legend))
    if is_overview(scene.window):
        pen.pixels(0, top, scene.overview(), size)
    else:
        draw_cells(pen, scene, 0, top, size)
    for tag in tags:
        _draw_tag(pen, tag.x, top + tag.y - size / 2 - 10, tag.width, tag.text)
    for number, (text, name) in enumerate(legend):
        y = legend_top + _LEGEND_MARGIN + TAG_HEIGHT * (number + 0.5)
        if text:
            pen.text(_LEGEND_MARGIN, y, text, LABEL_SIZE, look.SHADOW, centred=False)
        pen.text(_LEGEND_INDENT, y, name, LABEL_SIZE, look.INK, centred=False)
    for number, (name, colour) in enumerate(key):
        x, y = 105 * (number % per_row), top + rows * size + _KEY_ROW * (number // per_row) + 4
        pen.polygon(_rectangle(x, y, x + 100, y + 19), colour)
        pen.text(x + 50, y + 9.5, name, 12, look.INK)
    return pen.finished()


def _draw_tag(pen: Pen, x: float, y: float, width: float, text: str) -> None:
    across, down = width / 2, TAG_HEIGHT / 2
    pen.polygon(_rectangle(x - across, y - down, x + across, y + down), look.INK)
    pen.text(x, y, text, LABEL_SIZE, look.PAPER)


def _rectangle(left: float, top: float, right: float, bottom: float) -> list[tuple[float, float]]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def draw_cells(pen: Pen, scene: Scene, left: int, top: int, size: int) -> None:
    pen.pixels(left, top, scene.faces(), size)
    writings = scene.writings()
    for row, symbols in enumerate(scene.sample()[0].tolist()):
        for col, symbol in enumerate(symbols):
            x, y = left + (col + 0.5) * size, top + (row + 0.5) * size
            _draw_shapes(pen, look.BEVEL if symbol < 0 else look.GRID, x, y, size)
            _draw_symbol(pen, symbol, writings.get((row, col)), x, y, size)


def _draw_shapes(pen: Pen, shapes: Sequence[look.Shape], x: float, y: float, size: float) -> None:
    for colour, points, radius in shapes:
        placed = [(x + (a - 8) * size / 16, y + (b - 8) * size / 16) for a, b in points]
        if radius:
            pen.disc(*placed[0], radius * size / 16, colour)
        else:
            pen.polygon(placed, colour)


def _draw_symbol(pen: Pen, symbol: int, writing: str | None, x: float, y: float, size: float) -> None:
    _draw_shapes(pen, look.MARKS.get(symbol, ()), x, y, size)
    if writing:
        pen.text(x, y, writing, size * (0.62 if len(writing) == 1 else 0.48), look.INK)
    elif symbol > 0:
        pen.text(x, y, str(symbol), size * 0.75, look.clue_colour(symbol))


def _draw_disc(pen: Pen, scene: Scene, board: HyperbolicBoard) -> None:
    scale = _DISC / 2 - 4
    centres, outlines = (points * scale + _DISC / 2 * (1 + 1j) for points in tile_outlines(board))
    widths = 1.5 * np.abs(outlines - centres[:, None]).min(axis=1)
    pen.disc(_DISC / 2, _DISC / 2, scale, look.SHADOW)
    faces: list[Any] = list(map(tuple, scene.faces()[0].tolist()))
    symbols, writings = scene.sample()[0][0].tolist(), scene.writings()
    for tile in np.flatnonzero(widths > 0.3).tolist():  # the rest are smaller than a pixel
        outline = [(point.real, point.imag) for point in outlines[tile].tolist()]
        pen.polygon(outline, faces[tile], look.SHADOW if widths[tile] > 2 else None)
        if widths[tile] > 3:
            centre = centres[tile]
            _draw_symbol(pen, symbols[tile], writings.get((0, tile)), centre.real, centre.imag, widths[tile])


# Several small boards in one picture, each under its title.


_CELL, _WIDTH, _GAP = 18, 960, 22
_TITLE_SIZE, _LETTER_WIDTH = 13, 8


def draw_gallery(panels: Sequence[tuple[str, Scene]], kind: type[Pen]) -> bytes:
    widths = [max(scene.window.cols * _CELL, _LETTER_WIDTH * len(title)) for title, scene in panels]
    width = max([_WIDTH, *widths])
    corners, x, y, tallest = [], 0, 0, 2 * _GAP
    for (_, scene), own_width in zip(panels, widths, strict=True):
        if x + own_width > width:
            x, y, tallest = 0, y + tallest, 0
        corners.append((x, y))
        x, tallest = x + own_width + _GAP, max(tallest, scene.window.rows * _CELL + 2 * _GAP)
    pen = kind(width, y + tallest - _GAP)
    for (title, scene), own_width, (x, y) in zip(panels, widths, corners, strict=True):
        pen.text(x + own_width / 2, y + _GAP / 2, escape_name(title), _TITLE_SIZE, look.INK)
        draw_cells(pen, scene, x + (own_width - scene.window.cols * _CELL) // 2, y + _GAP, _CELL)
    return pen.finished()


# A board as a notebook shows it when it is the value of a cell.


def thumbnail(board: Board) -> bytes:
    """A PNG, which is an overview if the board is large."""
    window = window_of(board, None)
    fitted = window if isinstance(board, HyperbolicBoard) else fit_window(window)
    return draw(Scene(board, fitted, None), PngPen)
