"""A scene as lines for a terminal, with colours or without."""

import math

import numpy as np

from pipeline.model.tiling import HyperbolicBoard
from pipeline.pictures import scene as look
from pipeline.pictures.scene import Scene, Window

_MAX_LINES = 200
_RESET = "\x1b[0m"
_SYMBOLS = {
    look.COVERED: ("?", look.SHADOW),
    look.FLAG: ("F", look.RED),
    look.MINE: ("*", look.INK),
    look.SAFE: (".", look.GREEN),
}
_SHADES = " .:-=+*#"


def fit_window(window: Window, columns: int) -> Window:
    """At step 1 if its cells fit across the terminal; else at the step of an overview that does."""
    if window.cols <= columns and window.rows <= _MAX_LINES:
        return window
    return window._replace(step=max(2, math.ceil(max(window.cols / columns, window.rows / _MAX_LINES / 2))))


def _painted(text: str, ink: look.Colour, paper: look.Colour) -> str:
    return "\x1b[1;38;2;{};{};{};48;2;{};{};{}m{}".format(*ink, *paper, text)


def draw(scene: Scene, columns: int, colour: bool) -> str:
    lines = _overview(scene, colour) if scene.window.step > 1 else _cells(scene, columns, colour)
    if colour and (key := scene.key()):
        lines.append("".join(_painted(f" {name} ", look.INK, tint) for name, tint in key))
    if shown := [f"{ascii(label.text)[1:-1]} [{label.row}, {label.col}]" for label in scene.labels[:20]]:
        lines.append(_RESET * colour + ", ".join(shown))
    return "".join(line + _RESET * colour + "\n" for line in lines)


def _cells(scene: Scene, columns: int, colour: bool) -> list[str]:
    writings, is_disc = scene.writings(), isinstance(scene.board, HyperbolicBoard)
    roomy = 4 if writings else 3 if is_disc else 2
    width = roomy if is_disc or scene.window.cols * roomy <= columns else 1
    lines = []
    for row, (symbols, faces) in enumerate(zip(scene.sample()[0].tolist(), scene.faces().tolist(), strict=True)):
        cells = []
        for col, (symbol, face) in enumerate(zip(symbols, faces, strict=True)):
            text, ink = _SYMBOLS.get(symbol) or (
                " " if colour and not symbol else str(symbol),
                look.clue_colour(symbol),
            )
            if width > 1 and (row, col) in writings:
                text, ink = writings[row, col] + "%", look.INK
            cells.append(_painted(text.rjust(width), ink, face) if colour else text.rjust(width))
        across = max(1, columns // width)  # the tiles of a hyperbolic board wrap, in spiral order
        lines += ["".join(cells[start : start + across]) for start in range(0, len(cells), across)]
    return lines


def _overview(scene: Scene, colour: bool) -> list[str]:
    """A character is two blocks, one above the other."""
    blocks = scene.overview()
    upper, lower = blocks[::2], np.concatenate([blocks[1::2], blocks[-1:]])[: len(blocks[::2])]
    if colour:
        rows = zip(upper.tolist(), lower.tolist(), strict=True)
        return ["".join(_painted("\u2580", a, b) for a, b in zip(*row, strict=True)) for row in rows]
    darkness = (look.LIGHT[0] - (upper.mean(axis=2) + lower.mean(axis=2)) / 2) // 12
    return ["".join(_SHADES[shade] for shade in row) for row in darkness.clip(0, len(_SHADES) - 1).astype(int).tolist()]
