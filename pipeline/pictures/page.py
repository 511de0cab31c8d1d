"""A self-contained page on which to pan, zoom, and toggle the inputs of a board's circuit."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import jinja2
import numpy as np

from pipeline.base.arrays import Ints
from pipeline.pictures import look
from pipeline.pictures.scene import Scene

MAX_CELLS = 25_000_000


def packed(array: Ints, dtype: str) -> str:
    return base64.b64encode(zlib.compress(np.ascontiguousarray(array, dtype).data, 4)).decode()


def draw(scene: Scene, title: str, wiring: Mapping[str, Any] | None) -> bytes:
    """`wiring` says how the covered cells follow from the inputs; viewer/main.js describes it."""
    symbols, chances = scene.sample()
    data = {
        "top": scene.window.top,
        "left": scene.window.left,
        "rows": scene.window.rows,
        "cols": scene.window.cols,
        "symbols": packed(symbols, "i1"),
        "percent": packed(np.nan_to_num(np.clip(np.rint(100 * chances), 1, 99)), "u1"),
        "parts": packed(np.zeros_like(symbols) if scene.parts is None else scene.parts, "u1"),
        "labels": scene.labels,
        "wiring": wiring and {k: packed(v, "<i4") if isinstance(v, np.ndarray) else v for k, v in wiring.items()},
        "look": {
            "open": look.OPEN,
            "raised": look.RAISED,
            "light": look.LIGHT,
            "distant": look.DISTANT,
            "tints": list(scene.tints.values()),
            "tint": look.TINT,
            "stops": look.CHANCE_STOPS,
            "bevel": look.BEVEL,
            "grid": look.GRID,
            "marks": look.MARKS,
            "clues": [look.clue_colour(clue) for clue in range(9)],
        },
    }
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "viewer"), autoescape=True)
    key = [(name, look.css(colour)) for name, colour in scene.key()]
    return environment.get_template("page.html").render(title=title, key=key, data=data).encode(errors="replace")
