"""A self-contained page on which to explore a board, and to follow its circuit. viewer/main.js leads to the rest."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np

from pipeline.pictures import inlining, lettering, look
from pipeline.pictures.risks import risks_of
from pipeline.pictures.scene import Scene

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
    data = inlining.plain(
        {
            "board": _board(scene),
            "shown": extras.shown,
            "risks": risks_of(scene, extras.error_bound),
            "circuit": extras.circuit,
            "look": _look(scene),
        }
    )
    # A stored view is taken up only by a page of the same board.
    data["id"] = hashlib.sha256(json.dumps(data["board"]).encode()).hexdigest()[:_ID_DIGITS]
    template = jinja2.Environment(autoescape=True).from_string(inlining.source("page.html"))
    return template.render(
        title=extras.title,
        notices=extras.notices,
        data=data,
        parts=[(name, look.css(colour)) for name, colour in scene.key()],
        stops=", ".join(map(look.css, look.CHANCE_STOPS)),
        style=inlining.source("page.css"),
        script=inlining.script("main"),
    ).encode(errors="replace")


def _board(scene: Scene) -> dict[str, Any]:
    board, window, symbols = scene.board, scene.window, scene.sample()[0]
    names = [lettering.drawable(label.text) for label in scene.labels]
    tags = lettering.tags_of(names)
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
