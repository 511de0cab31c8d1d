"""Several small boards in one picture, each under its title."""

from collections.abc import Sequence

from pipeline.pictures import look
from pipeline.pictures.lettering import drawable
from pipeline.pictures.pens import Pen
from pipeline.pictures.picture import draw_cells
from pipeline.pictures.scene import Scene

_CELL, _WIDTH, _GAP = 18, 960, 22
_TITLE_SIZE, _LETTER_WIDTH = 13, 8


def draw(panels: Sequence[tuple[str, Scene]], kind: type[Pen]) -> bytes:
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
        pen.text(x + own_width / 2, y + _GAP / 2, drawable(title), _TITLE_SIZE, look.INK)
        draw_cells(pen, scene, x + (own_width - scene.window.cols * _CELL) // 2, y + _GAP, _CELL)
    return pen.finished()
