"""Draw a scene as SVG or PNG: cell by cell, as an overview, in the Poincaré disc, or in a gallery of small boards.

The drawing code is written once, against a `Pen` that makes either format. All sizes are in pixels. A long name is
shown as a short *tag* above its cell, and in full in a legend below the picture.
"""

import base64
import cmath
import importlib.metadata
import io
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from html import escape
from itertools import accumulate, count
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pipeline.core.arrays import Complexes, Ints
from pipeline.model import tiling
from pipeline.model.board import Board
from pipeline.model.tiling import HyperbolicBoard
from pipeline.pictures.scene import (
    BEVEL,
    GRID,
    INK,
    MARKS,
    PAPER,
    SHADOW,
    Colour,
    Scene,
    Shape,
    Window,
    clue_colour,
    css,
    window_of,
)

Points = Sequence[tuple[float, float]]

_MAX_DRAWN_CELLS = 40_000  # a larger window becomes an overview
_MAX_SIDE = 4000
_MAX_OVERVIEW_PIXELS = 4_000_000
_KEY_ROW = 24  # the height of a row in the key of parts
_MIN_KEY_WIDTH = 320
_GALLERY_CELL, _GALLERY_WIDTH, _GALLERY_GAP = 18, 960, 22
_TITLE_SIZE, _LETTER_WIDTH = 13, 8  # of the titles in a gallery
_DISC_SIZE = 900
_POINTS_PER_EDGE = 6  # along each curved edge of a hyperbolic tile

_LABEL_SIZE = 11
MAX_TAG_WIDTH = 80  # narrower than a tile, so that the tags of neighbouring tiles both fit
_TAG_HEIGHT = 16
_PADDING = 4
_ELLIPSIS = "…"
_CONTEXT = 2  # letters kept before the first in which two long names differ
_LEGEND_INDENT = MAX_TAG_WIDTH + 16
_LEGEND_MARGIN = 4
_MAX_LEGEND_LINES = 5  # for one name

_FONT_FILE = "matplotlib/mpl-data/fonts/ttf/DejaVuSans-Bold.ttf"
_MEASURING_SIZE = 44  # letters are measured large, to reduce rounding
_FOREIGN_WIDTH = 1.1 * _LABEL_SIZE  # the width assumed for a letter that our font lacks, such as a Chinese one
_NO_LETTER = "\uffff"


# Pens


def _png(image: Image.Image) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "PNG")
    return stream.getvalue()


class SvgPen:
    has_one_font = False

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
        """Write text centred on the point, or starting there."""
        where = f'x="{x:.6g}" y="{y + 0.36 * size:.6g}" font-size="{size:.3g}"'
        if not centred:
            where += ' text-anchor="start"'
        self._lines.append(f'<text {where} fill="{css(fill)}">{escape(text)}</text>')

    def pixels(self, x: int, y: int, colours: Ints, scale: int) -> None:
        data = base64.b64encode(_png(Image.fromarray(colours))).decode()
        where = f'x="{x}" y="{y}" width="{colours.shape[1] * scale}" height="{colours.shape[0] * scale}"'
        self._lines.append(f'<image {where} style="image-rendering:pixelated" href="data:image/png;base64,{data}"/>')

    def finish(self) -> bytes:
        return "\n".join([*self._lines, "</svg>\n"]).encode()


class PngPen:
    """A pen that draws a small picture at three times its size and scales it down, for smooth edges."""

    has_one_font = True  # so letters that the font lacks must be escaped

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

    def finish(self) -> bytes:
        return _png(self._image.reduce(self._zoom))


Pen = SvgPen | PngPen


# Whole pictures


def fit_window(window: Window) -> Window:
    """Return the window with the step at which its overview stays within the size limits."""
    by_area = math.sqrt(window.rows * window.cols / _MAX_OVERVIEW_PIXELS)
    return window._replace(step=math.ceil(max(by_area, max(window.rows, window.cols) / _MAX_SIDE)))


def is_overview(window: Window) -> bool:
    return window.step > 1 or window.rows * window.cols > _MAX_DRAWN_CELLS or max(window.shape) > _MAX_SIDE // 8


def draw(scene: Scene, pen_type: type[Pen]) -> bytes:
    """Return the content of an image file that shows the scene."""
    if isinstance(scene.board, HyperbolicBoard):
        pen = pen_type(_DISC_SIZE, _DISC_SIZE)
        _draw_disc(pen, scene, scene.board)
        return pen.finish()
    rows, cols = scene.window.shape
    if is_overview(scene.window):
        size = max(1, min(4, _MAX_SIDE // max(rows, cols), math.isqrt(_MAX_OVERVIEW_PIXELS // (rows * cols))))
    else:
        size = min(24 if rows * cols < 1000 else 16, _MAX_SIDE // max(rows, cols))
    key = scene.key()
    width, top = max(cols * size, _MIN_KEY_WIDTH * bool(key or scene.labels)), 20 * bool(scene.labels)
    per_row = max(1, width // 105)
    tags = _place_tags(scene, size, pen_type.has_one_font)
    legend = _legend_lines(tags, width - _LEGEND_INDENT - _LEGEND_MARGIN)
    legend_top = top + rows * size + _KEY_ROW * -(-len(key) // per_row)
    pen = pen_type(width, legend_top + _TAG_HEIGHT * len(legend) + 2 * _LEGEND_MARGIN * bool(legend))
    if is_overview(scene.window):
        pen.pixels(0, top, scene.overview(), size)
    else:
        _draw_cells(pen, scene, 0, top, size)
    for tag in tags:
        _draw_tag(pen, tag.x, top + tag.y - size / 2 - 10, tag.width, tag.text)
    for number, (text, name) in enumerate(legend):
        y = legend_top + _LEGEND_MARGIN + _TAG_HEIGHT * (number + 0.5)
        if text:
            pen.text(_LEGEND_MARGIN, y, text, _LABEL_SIZE, SHADOW, centred=False)
        pen.text(_LEGEND_INDENT, y, name, _LABEL_SIZE, INK, centred=False)
    for number, (name, colour) in enumerate(key):
        x, y = 105 * (number % per_row), top + rows * size + _KEY_ROW * (number // per_row) + 4
        pen.polygon(_rectangle(x, y, x + 100, y + 19), colour)
        pen.text(x + 50, y + 9.5, name, 12, INK)
    return pen.finish()


def thumbnail(board: Board) -> bytes:
    """Return the PNG that a notebook shows for a board. It is an overview if the board is large."""
    window = window_of(board, None)
    fitted = window if isinstance(board, HyperbolicBoard) else fit_window(window)
    return draw(Scene(board, fitted, None), PngPen)


def draw_gallery(panels: Sequence[tuple[str, Scene]], pen_type: type[Pen]) -> bytes:
    """Draw several small boards in one image, each under its title."""
    widths = [max(scene.window.cols * _GALLERY_CELL, _LETTER_WIDTH * len(title)) for title, scene in panels]
    width = max([_GALLERY_WIDTH, *widths])
    corners, x, y, tallest = [], 0, 0, 2 * _GALLERY_GAP
    for (_, scene), own_width in zip(panels, widths, strict=True):
        if x + own_width > width:
            x, y, tallest = 0, y + tallest, 0
        corners.append((x, y))
        x, tallest = x + own_width + _GALLERY_GAP, max(tallest, scene.window.rows * _GALLERY_CELL + 2 * _GALLERY_GAP)
    pen = pen_type(width, y + tallest - _GALLERY_GAP)
    for (title, scene), own_width, (x, y) in zip(panels, widths, corners, strict=True):
        pen.text(x + own_width / 2, y + _GALLERY_GAP / 2, escape_name(title), _TITLE_SIZE, INK)
        _draw_cells(
            pen, scene, x + (own_width - scene.window.cols * _GALLERY_CELL) // 2, y + _GALLERY_GAP, _GALLERY_CELL
        )
    return pen.finish()


# Cells


def _draw_cells(pen: Pen, scene: Scene, left: int, top: int, size: int) -> None:
    pen.pixels(left, top, scene.backgrounds(), size)
    cell_texts = scene.cell_texts()
    for row, symbols in enumerate(scene.sample()[0].tolist()):
        for col, symbol in enumerate(symbols):
            x, y = left + (col + 0.5) * size, top + (row + 0.5) * size
            _draw_shapes(pen, BEVEL if symbol < 0 else GRID, x, y, size)
            _draw_symbol(pen, symbol, cell_texts.get((row, col)), x, y, size)


def _draw_shapes(pen: Pen, shapes: Sequence[Shape], x: float, y: float, size: float) -> None:
    for colour, points, radius in shapes:
        placed = [(x + (a - 8) * size / 16, y + (b - 8) * size / 16) for a, b in points]
        if radius:
            pen.disc(*placed[0], radius * size / 16, colour)
        else:
            pen.polygon(placed, colour)


def _draw_symbol(pen: Pen, symbol: int, text: str | None, x: float, y: float, size: float) -> None:
    _draw_shapes(pen, MARKS.get(symbol, ()), x, y, size)
    if text:
        pen.text(x, y, text, size * (0.62 if len(text) == 1 else 0.48), INK)
    elif symbol > 0:
        pen.text(x, y, str(symbol), size * 0.75, clue_colour(symbol))


def _rectangle(left: float, top: float, right: float, bottom: float) -> list[tuple[float, float]]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


# Hyperbolic boards


def _draw_disc(pen: Pen, scene: Scene, board: HyperbolicBoard) -> None:
    scale = _DISC_SIZE / 2 - 4
    centres, outlines = (points * scale + _DISC_SIZE / 2 * (1 + 1j) for points in tile_outlines(board))
    widths = 1.5 * np.abs(outlines - centres[:, None]).min(axis=1)
    pen.disc(_DISC_SIZE / 2, _DISC_SIZE / 2, scale, SHADOW)
    backgrounds: list[Any] = list(map(tuple, scene.backgrounds()[0].tolist()))
    symbols, cell_texts = scene.sample()[0][0].tolist(), scene.cell_texts()
    for tile in np.flatnonzero(widths > 0.3).tolist():  # the rest are smaller than a pixel
        outline = [(point.real, point.imag) for point in outlines[tile].tolist()]
        pen.polygon(outline, backgrounds[tile], SHADOW if widths[tile] > 2 else None)
        if widths[tile] > 3:
            centre = centres[tile]
            _draw_symbol(pen, symbols[tile], cell_texts.get((0, tile)), centre.real, centre.imag, widths[tile])


def tile_outlines(board: tiling.HyperbolicBoard) -> tuple[Complexes, Complexes]:
    """Return each tile's centre in the Poincaré disc, and points along its curved outline, as complex numbers."""
    p, q = board.p, board.q
    radius = math.sqrt(math.cos(math.pi / p + math.pi / q) / math.cos(math.pi / p - math.pi / q))
    corners = radius * np.exp(1j * (2 * np.pi * np.arange(p) / p + np.pi / 2))
    ends = _translate(np.roll(corners, -1), corners)[:, None]
    shares = np.arange(_POINTS_PER_EDGE) / _POINTS_PER_EDGE
    edges = _translate(np.tanh(np.arctanh(abs(ends)) * shares) * ends / abs(ends), -corners[:, None])
    # The central tile, with its first corner at 0 and its first edge along the real axis. Its centre comes last.
    model = _translate(np.append(edges, 0), corners[0]) * cmath.exp(-1j * cmath.phase(ends[0, 0]))

    place = {0: corners[0], 1: corners[1]}
    points = np.empty((board.cols, len(model)), complex)
    for tile, own in enumerate(tiling.corners(p, q, board.cols).tolist()):
        start = place[own[0]]
        points[tile] = _translate(model * cmath.exp(1j * cmath.phase(_translate(place[own[1]], start))), -start)
        for corner, point in zip(own, points[tile, ::_POINTS_PER_EDGE].tolist(), strict=False):
            place.setdefault(corner, point)
    return points[:, -1], points[:, :-1]


def _translate(z: Complexes | complex, origin: Complexes | complex) -> Complexes:
    """Apply the isometry of the disc that takes `origin` to 0."""
    return (z - origin) / (1 - np.conj(origin) * z)


# Labels


class _Tag(NamedTuple):
    """A box of this `width`, centred on `x`, for a cell whose centre is at the height `y`."""

    x: float
    y: float
    width: float
    text: str
    name: str

    def overlaps(self, other: "_Tag") -> bool:
        return abs(self.y - other.y) < _TAG_HEIGHT and abs(self.x - other.x) < (self.width + other.width) / 2


def _place_tags(scene: Scene, cell_size: float, has_one_font: bool) -> list[_Tag]:
    """Place each label's tag within the window's width, leaving out those that would overlap another."""
    window, placed = scene.window, list[_Tag]()
    names = [escape_name(label.text, has_one_font) for label in scene.labels]
    texts = make_tags(names)
    for (row, col, _), name in zip(scene.labels, names, strict=True):
        x, y = ((place + 0.5) / window.step * cell_size for place in (col - window.left, row - window.top))
        half = text_width(texts[name]) / 2 + _PADDING
        tag = _Tag(max(min(x, window.shape[1] * cell_size - half), half), y, 2 * half, texts[name], name)
        if not any(map(tag.overlaps, placed)):
            placed.append(tag)
    return placed


def _draw_tag(pen: Pen, x: float, y: float, width: float, text: str) -> None:
    across, down = width / 2, _TAG_HEIGHT / 2
    pen.polygon(_rectangle(x - across, y - down, x + across, y + down), INK)
    pen.text(x, y, text, _LABEL_SIZE, PAPER)


def _legend_lines(tags: list[_Tag], width: float) -> list[tuple[str, str]]:
    """Return the legend's lines, as pairs of a shortened tag and its full name wrapped to `width`."""
    lines = []
    for tag in tags:
        if tag.text != tag.name:
            first, *rest = _wrap(shorten(tag.name, _MAX_LEGEND_LINES * width), width)
            lines += [(tag.text, first), *(("", line) for line in rest)]
    return lines


def make_tags(names: Iterable[str]) -> dict[str, str]:
    """Give each name a short tag that no other has. A short name is its own tag.

    >>> list(make_tags(["clock", "a_very_long_name[7]", "register_left_enable", "register_right_enable"]).values())
    ['clock', 'a_ver…e[7]', '…r_left_en…', '…r_right_e…']
    """
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[shorten(name, MAX_TAG_WIDTH)].append(name)
    tags = {tag: tag for tag, group in alike.items() if tag in group}
    taken, numbers = set(alike), count(1)
    for shared_tag, group in alike.items():
        start = len(os.path.commonprefix(group)) - _CONTEXT  # noqa: RUF071 (these are names, not paths)
        for name in group:
            tag = shared_tag
            if len(group) > 1 and name != shared_tag:
                tag = _excerpt(name, start)
                while tag in taken:
                    ending = f"{_ELLIPSIS}#{next(numbers)}"
                    tag = _fitting_prefix(name, MAX_TAG_WIDTH - text_width(ending)) + ending
            tags[name] = tag
            taken.add(tag)
    return tags


def _excerpt(name: str, start: int) -> str:
    rest = _ELLIPSIS + name[start:] if start > 0 else name
    return (
        rest
        if text_width(rest) <= MAX_TAG_WIDTH
        else _fitting_prefix(rest, MAX_TAG_WIDTH - text_width(_ELLIPSIS)) + _ELLIPSIS
    )


# Measuring text


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont:
    """Load the bold font that Matplotlib ships, without the time that importing Matplotlib takes."""
    path = importlib.metadata.distribution("matplotlib").locate_file(_FONT_FILE)
    return ImageFont.truetype(str(path), size)


@cache
def _is_in_font(letter: str) -> bool:
    """Return whether the font has a letter. It draws the same box for every letter that it lacks."""
    face = _load_font(_MEASURING_SIZE)
    return letter.isascii() or bytes(face.getmask(letter)) != bytes(face.getmask(_NO_LETTER))


def escape_name(text: str, has_one_font: bool = False) -> str:
    """Replace each letter that would not show with its escape sequence.

    >>> escape_name("a\\tb"), escape_name("é甲", has_one_font=True)
    ('a\\\\tb', 'é\\\\u7532')
    """

    def shows(letter: str) -> bool:
        return letter.isprintable() and (not has_one_font or _is_in_font(letter))

    return "".join(letter if shows(letter) else ascii(letter)[1:-1] for letter in text)


@cache
def _letter_width(letter: str) -> float:
    if not _is_in_font(letter):
        return _FOREIGN_WIDTH
    return _load_font(_MEASURING_SIZE).getlength(letter) * _LABEL_SIZE / _MEASURING_SIZE


def text_width(text: str) -> float:
    return sum(map(_letter_width, text))


def _fitting_prefix(text: str, width: float) -> str:
    """Return as much of the start of the text as fits the width."""
    return text[: sum(end <= width for end in accumulate(map(_letter_width, text)))]


def shorten(text: str, width: float) -> str:
    """Leave out the middle of a text that is too wide."""
    if text_width(text) <= width:
        return text
    half = (width - text_width(_ELLIPSIS)) / 2
    return _fitting_prefix(text, half) + _ELLIPSIS + _fitting_prefix(text[::-1], half)[::-1]


def _wrap(text: str, width: float) -> Iterator[str]:
    while text:
        line = _fitting_prefix(text, width) or text[0]
        yield line
        text = text[len(line) :]
