"""A self-contained HTML page for exploring a board and following its circuit.

The template, the style sheet and the scripts are in `viewer/`; start with `main.js`. They are all inlined, with the
data as JSON.
"""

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

from pipeline.core.arrays import Bools, Floats, Ints
from pipeline.model.board import COVERED, Board
from pipeline.pictures import images
from pipeline.pictures.scene import (
    BEVEL,
    CHANCE_STOPS,
    DISTANT,
    GRID,
    LIGHT,
    MARKS,
    OPEN,
    RAISED,
    TINT,
    Scene,
    clue_colour,
    css,
)

# Each comes after its imports.
_SCRIPTS = "board", "circuit", "reports", "session", "solver", "game", "canvas", "controls", "panel", "main"
_IMPORT_OR_EXPORT = re.compile(r"^import [^;]*;\n|^export ", re.M)
_COMPRESSION = 4
_MAX_RAW_BYTES = 1024  # a page has hundreds of small arrays, and a browser is slow to start on each compressed one

MAX_CELLS = 25_000_000
MAX_HELPED_CELLS = 50_000  # covered ones, on a playable page
_ID_DIGITS = 8


class PlayableGame(NamedTuple):
    """The data for `game.js`. `mines_left` counts the mines under covered cells, if the board has a total."""

    hidden_mines: Ints
    safe_left: int
    mines_left: int | None
    has_help: bool

    @classmethod
    def of(cls, board: Board, mines: Bools) -> "PlayableGame":
        hidden, covered = int(mines.sum()) - board.num_flags, board.num_unrevealed
        mines_left = None if board.mines is None else hidden
        return cls(mines.astype(np.uint8), covered - hidden, mines_left, covered <= MAX_HELPED_CELLS)


class Extras(NamedTuple):
    """What a page shows besides its scene. `shown` names the overlay, and `circuit` is the data for `circuit.js`.

    `notices` are warnings at the top of the panel, and `remark` is a sentence in the help.
    """

    title: str
    shown: str | None = None
    error_bound: float | None = None
    notices: Sequence[str] = ()
    remark: str = ""
    circuit: Any = None
    game: PlayableGame | None = None


def draw(scene: Scene, extras: Extras) -> bytes:
    data = _to_json(
        {
            "board": _board_data(scene),
            "shown": extras.shown,
            "risks": rank_risks(scene, extras.error_bound),
            "circuit": extras.circuit,
            "game": extras.game,
            "look": _style_data(scene),
        }
    )
    # The id keeps a page from restoring a view that was saved for another board.
    data["id"] = hashlib.sha256(json.dumps(data["board"]).encode()).hexdigest()[:_ID_DIGITS]
    template = jinja2.Environment(autoescape=True).from_string(_read_asset("page.html"))
    return template.render(
        title=extras.title,
        notices=extras.notices,
        remark=extras.remark,
        data=data,
        parts=[(name, css(colour)) for name, colour in scene.key()],
        stops=", ".join(map(css, CHANCE_STOPS)),
        style=_read_asset("page.css"),
        script=_join_scripts(),
    ).encode(errors="replace")


def _board_data(scene: Scene) -> dict[str, Any]:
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


def _style_data(scene: Scene) -> dict[str, Any]:
    return {
        "open": OPEN,
        "raised": RAISED,
        "light": LIGHT,
        "distant": {str(symbol): colour for symbol, colour in DISTANT.items()},
        "tints": list(scene.tints.values()),
        "tint": TINT,
        "stops": CHANCE_STOPS,
        "bevel": BEVEL,
        "grid": GRID,
        "marks": {str(symbol): shapes for symbol, shapes in MARKS.items()},
        "clues": [clue_colour(clue) for clue in range(9)],
    }


class Risks(NamedTuple):
    """The unrounded chances of a mine, with the safest guesses picked out.

    A cell of the window has the chance `values[rank]`. Rank 0 means that the cell is revealed, flagged or certain.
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
    """Return the chances for a page, or None unless the overlay gives some cell a chance between 0 and 1."""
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


def _read_asset(name: str) -> str:
    return (files(__package__) / "viewer" / name).read_text(encoding="utf-8")


def _join_scripts() -> str:
    """Return the viewer's modules as one script. They then share a scope, so their top-level names must differ."""
    return "\n".join(_IMPORT_OR_EXPORT.sub("", _read_asset(f"{name}.js")) for name in _SCRIPTS)


def _to_json(value: Any) -> Any:
    """Convert a value to the form that `main.js` reads: keys in camel case, and arrays in Base64."""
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
