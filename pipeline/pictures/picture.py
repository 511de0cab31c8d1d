"""Draws a scene with either pen: cell by cell, as an overview, or in the Poincaré disc."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.model.tiling import HyperbolicBoard
from pipeline.pictures import labels, look, poincare
from pipeline.pictures.lettering import LABEL_SIZE, MAX_TAG_WIDTH
from pipeline.pictures.pens import Pen
from pipeline.pictures.scene import Scene, Window

MAX_DRAWN_CELLS = 40_000
_MAX_SIDE = 4000
_MAX_OVERVIEW_PIXELS = 4_000_000
_DISC = 900
_KEY_ROW = 24
_MIN_KEY_WIDTH = 320
_LEGEND_INDENT = MAX_TAG_WIDTH + 16
_LEGEND_MARGIN = 4


def fitted(window: Window) -> Window:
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
    tags = labels.placed_tags(scene, size, kind.has_one_font)
    legend = labels.legend(tags, width - _LEGEND_INDENT - _LEGEND_MARGIN)
    legend_top = top + rows * size + _KEY_ROW * -(-len(key) // per_row)
    pen = kind(width, legend_top + labels.TAG_HEIGHT * len(legend) + 2 * _LEGEND_MARGIN * bool(legend))
    if is_overview(scene.window):
        pen.pixels(0, top, scene.overview(), size)
    else:
        draw_cells(pen, scene, 0, top, size)
    for tag in tags:
        _draw_tag(pen, tag.x, top + tag.y - size / 2 - 10, tag.width, tag.text)
    for number, (text, name) in enumerate(legend):
        y = legend_top + _LEGEND_MARGIN + labels.TAG_HEIGHT * (number + 0.5)
        if text:
            pen.text(_LEGEND_MARGIN, y, text, LABEL_SIZE, look.SHADOW, centred=False)
        pen.text(_LEGEND_INDENT, y, name, LABEL_SIZE, look.INK, centred=False)
    for number, (name, colour) in enumerate(key):
        x, y = 105 * (number % per_row), top + rows * size + _KEY_ROW * (number // per_row) + 4
        pen.polygon(_rectangle(x, y, x + 100, y + 19), colour)
        pen.text(x + 50, y + 9.5, name, 12, look.INK)
    return pen.finished()


def _draw_tag(pen: Pen, x: float, y: float, width: float, text: str) -> None:
    across, down = width / 2, labels.TAG_HEIGHT / 2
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
    centres, outlines = (points * scale + _DISC / 2 * (1 + 1j) for points in poincare.outlines(board))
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
