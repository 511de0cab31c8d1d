"""Two ways to put down the same shapes: as SVG, and as pixels."""

import base64
import io
from collections.abc import Sequence
from html import escape
from typing import ClassVar, Protocol

from PIL import Image, ImageDraw

from pipeline.core.arrays import Ints
from pipeline.pictures.lettering import font
from pipeline.pictures.look import PAPER, Colour, css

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
        face, anchor = font(max(1, round(size * self._zoom))), "ms" if centred else "ls"
        self._draw.text((x * self._zoom, (y + 0.36 * size) * self._zoom), text, fill, face, anchor=anchor)

    def pixels(self, x: int, y: int, colours: Ints, scale: int) -> None:
        size = colours.shape[1] * scale * self._zoom, colours.shape[0] * scale * self._zoom
        self._image.paste(
            Image.fromarray(colours).resize(size, Image.Resampling.NEAREST), (x * self._zoom, y * self._zoom)
        )

    def finished(self) -> bytes:
        return _png(self._image.reduce(self._zoom))
