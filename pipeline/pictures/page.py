"""A self-contained page on which to explore a board, and to follow its circuit. viewer/main.js leads to the rest."""

import base64
import hashlib
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np

from pipeline.core.arrays import Floats, Ints
from pipeline.model.board import COVERED
from pipeline.pictures import images
from pipeline.pictures import scene as look
from pipeline.pictures.scene import Scene

# The chances of a mine as a page holds them: unrounded, and with the safest guesses picked out.


class Risks(NamedTuple):
    """A cell of the window has the chance `values[rank]`, unless its rank is 0: then it is not undecided.

    `least` is the lowest chance of an undecided cell on the whole board, and `safest` counts the cells that may be as
    safe, given the `error_bound`. Those in the window have a rank up to `safest_rank`.
    """

    values: Floats
    ranks: Ints
    error_bound: float | None
    least: float
    safest: int
    safest_rank: int
    certainly_safe: int


def rank_risks(scene: Scene, error_bound: float | None) -> Risks | None:
    """None unless the overlay leaves some cell a chance between 0 and 1."""
    overlay = scene.overlay
    if overlay is None or overlay.dtype.kind != "f":
        return None
    is_covered = scene.board.cells == COVERED
    is_undecided = is_covered & (overlay > 0) & (overlay < 1)
    if not is_undecided.any():
        return None
    chances = overlay[is_undecided]
    least = float(chances.min())
    as_safe = least + 2 * (error_bound or 0)  # each of two chances may be off by the bound
    shown = scene.window.of(is_undecided)
    values, places = np.unique(scene.window.of(overlay)[shown], return_inverse=True)
    ranks = np.zeros(shown.shape, np.min_scalar_type(len(values)))
    ranks[shown] = places + 1
    return Risks(
        values=np.append(0.0, values),
        ranks=ranks,
        error_bound=error_bound,
        least=least,
        safest=int(np.count_nonzero(chances <= as_safe)),
        safest_rank=int(np.count_nonzero(values <= as_safe)),
        certainly_safe=int(np.count_nonzero(is_covered & (overlay == 0))),
    )


# What goes inside the page, so that it is one file: its modules as one script, and its data as JSON.


_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.M)
_EXPORT = re.compile(r"^export (?=(?:async function|function\*?|const|class) (\w+))", re.M)
_COMPRESSION = 4
_MAX_RAW_BYTES = 1024  # a page has hundreds of small arrays, and a browser is slow to start on each compressed one


def _read_asset(name: str) -> str:
    return (files(__package__) / "viewer" / name).read_text(encoding="utf-8")


def _bundle(entry: str) -> str:
    """The module `entry`, after all that it imports. Each keeps its own scope, as a function that returns its exports.

    Only `import { a, b } from "./name.js";`, and `export` before a declaration, are understood.
    """
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        text = _read_asset(f"{name}.js")
        for _, imported in _IMPORT.findall(text):
            if imported not in modules:
                add(imported)
        body = _EXPORT.sub("", _IMPORT.sub(r"const \1 = modules.\2;", text))
        exports = ", ".join(_EXPORT.findall(text))
        modules[name] = f"modules.{name} = await (async () => {{\n{body}return {{ {exports} }};\n}})();"

    add(entry)
    return "\n\n".join(["const modules = {};", *modules.values()])


def _to_json(value: Any) -> Any:
    """For JSON, as viewer/data.js reads it: a record's fields in camel case, and an array in Base64."""
    if isinstance(value, np.ndarray):
        raw = value.astype(value.dtype.newbyteorder("<"), copy=False).tobytes()
        is_compressed = len(raw) > _MAX_RAW_BYTES
        packed = base64.b64encode(zlib.compress(raw, _COMPRESSION) if is_compressed else raw).decode()
        return {"arrayOf": value.dtype.name, "packed": packed, "isCompressed": is_compressed}
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {re.sub("_(.)", lambda found: found[1].upper(), key): _to_json(item) for key, item in value.items()}
    return [_to_json(item) for item in value] if isinstance(value, list | tuple) else value


MAX_CELLS = 25_000_000
_ID_DIGITS = 8


class Notice(NamedTuple):
    """A sentence at the head of the page."""

    text: str
    is_warning: bool = True


class Extras(NamedTuple):
    """What a page says beyond its scene. `shown` names the overlay, and `circuit` is a record for viewer/circuit.js."""

    title: str
    shown: str | None
    error_bound: float | None
    notices: Sequence[Notice]
    circuit: Any


def draw(scene: Scene, extras: Extras) -> bytes:
    data = _to_json(
        {
            "board": _board(scene),
            "shown": extras.shown,
            "risks": rank_risks(scene, extras.error_bound),
            "circuit": extras.circuit,
            "look": _look(scene),
        }
    )
    # A stored view is taken up only by a page of the same board.
    data["id"] = hashlib.sha256(json.dumps(data["board"]).encode()).hexdigest()[:_ID_DIGITS]
    template = jinja2.Environment(autoescape=True).from_string(_read_asset("page.html"))
    return template.render(
        title=extras.title,
        notices=extras.notices,
        data=data,
        parts=[(name, look.css(colour)) for name, colour in scene.key()],
        stops=", ".join(map(look.css, look.CHANCE_STOPS)),
        style=_read_asset("page.css"),
        script=_bundle("main"),
    ).encode(errors="replace")


def _board(scene: Scene) -> dict[str, Any]:
    board, window, symbols = scene.board, scene.window, scene.sample()[0]
    names = [images.escape_name(label.text) for label in scene.labels]
    tags = images.make_tags(names)
    return {
        "window": window,
        "whole_rows": board.rows,
        "whole_cols": board.cols,
        "mines": board.mines,
        "symbols": symbols.astype(np.int8, copy=False),
        "parts": np.zeros(symbols.shape, np.uint8) if scene.parts is None else scene.parts,
        "part_names": list(scene.tints),
        "labels": [label._replace(text=tags[name]) for label, name in zip(scene.labels, names, strict=True)],
    }


def _look(scene: Scene) -> dict[str, Any]:
    return {
        "open": look.OPEN,
        "raised": look.RAISED,
        "light": look.LIGHT,
        "distant": {str(symbol): colour for symbol, colour in look.DISTANT.items()},
        "tints": list(scene.tints.values()),
        "tint": look.TINT,
        "stops": look.CHANCE_STOPS,
        "bevel": look.BEVEL,
        "grid": look.GRID,
        "marks": {str(symbol): shapes for symbol, shapes in look.MARKS.items()},
        "clues": [look.clue_colour(clue) for clue in range(9)],
    }
