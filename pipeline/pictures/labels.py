"""The labels of a still picture: a short tag above each cell, and under the picture the names that were shortened."""

from typing import NamedTuple

from pipeline.pictures import lettering
from pipeline.pictures.scene import Scene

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
    names = [lettering.drawable(label.text, only_our_font) for label in scene.labels]
    texts = lettering.tags_of(names)
    for (row, col, _), name in zip(scene.labels, names, strict=True):
        x, y = ((place + 0.5) / window.step * mark for place in (col - window.left, row - window.top))
        half = lettering.width_of(texts[name]) / 2 + _PADDING
        tag = Tag(max(min(x, window.shape[1] * mark - half), half), y, 2 * half, texts[name], name)
        if not any(map(tag.touches, placed)):
            placed.append(tag)
    return placed


def legend(tags: list[Tag], width: float) -> list[tuple[str, str]]:
    """Lines of two columns, the second of this width: a shortened tag, and its name, which may run on."""
    lines = []
    for tag in tags:
        if tag.text != tag.name:
            first, *rest = lettering.wrapped(lettering.shortened(tag.name, _MAX_LEGEND_LINES * width), width)
            lines += [(tag.text, first), *(("", line) for line in rest)]
    return lines
