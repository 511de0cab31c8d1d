"""Draw a scene as text for a terminal, with or without colours."""

import math

import numpy as np

from pipeline.model.board import COVERED, FLAG
from pipeline.model.tiling import HyperbolicBoard
from pipeline.pictures.scene import GREEN, INK, LIGHT, MINE, RED, SAFE, SHADOW, Colour, Scene, Window, clue_colour

_MAX_LINES = 200
_RESET = "\x1b[0m"
_SYMBOLS = {
    COVERED: ("?", SHADOW),
    FLAG: ("F", RED),
    MINE: ("*", INK),
    SAFE: (".", GREEN),
}
_SHADES = " .:-=+*#"


def fit_window(window: Window, columns: int) -> Window:
    """Return the window unchanged if it fits the terminal, or else with the step of an overview that does."""
    if window.cols <= columns and window.rows <= _MAX_LINES:
        return window
    return window._replace(step=max(2, math.ceil(max(window.cols / columns, window.rows / _MAX_LINES / 2))))


def _paint(text: str, ink: Colour, paper: Colour) -> str:
    return "\x1b[1;38;2;{};{};{};48;2;{};{};{}m{}".format(*ink, *paper, text)


def draw(scene: Scene, columns: int, colour: bool) -> str:
    lines = _overview_lines(scene, colour) if scene.window.step > 1 else _cell_lines(scene, columns, colour)
    if colour and (key := scene.key()):
        lines.append("".join(_paint(f" {name} ", INK, tint) for name, tint in key))
    if shown := [f"{ascii(label.text)[1:-1]} [{label.row}, {label.col}]" for label in scene.labels[:20]]:
        lines.append(_RESET * colour + ", ".join(shown))
    return "".join(line + _RESET * colour + "\n" for line in lines)


def _cell_lines(scene: Scene, columns: int, colour: bool) -> list[str]:
    cell_texts, is_disc = scene.cell_texts(), isinstance(scene.board, HyperbolicBoard)
    full_width = 4 if cell_texts else 3 if is_disc else 2
    width = full_width if is_disc or scene.window.cols * full_width <= columns else 1
    lines = []
    for row, (symbols, backgrounds) in enumerate(
        zip(scene.sample()[0].tolist(), scene.backgrounds().tolist(), strict=True)
    ):
        cells = []
        for col, (symbol, background) in enumerate(zip(symbols, backgrounds, strict=True)):
            text, ink = _SYMBOLS.get(symbol) or (
                " " if colour and not symbol else str(symbol),
                clue_colour(symbol),
            )
            if width > 1 and (row, col) in cell_texts:
                text, ink = cell_texts[row, col] + "%", INK
            cells.append(_paint(text.rjust(width), ink, background) if colour else text.rjust(width))
        across = max(1, columns // width)  # the tiles of a hyperbolic board wrap, in spiral order
        lines += ["".join(cells[start : start + across]) for start in range(0, len(cells), across)]
    return lines


def _overview_lines(scene: Scene, colour: bool) -> list[str]:
    """Draw an overview, in which each character shows two blocks, one above the other."""
    blocks = scene.overview()
    upper, lower = blocks[::2], np.concatenate([blocks[1::2], blocks[-1:]])[: len(blocks[::2])]
    if colour:
        rows = zip(upper.tolist(), lower.tolist(), strict=True)
        return ["".join(_paint("\u2580", a, b) for a, b in zip(*row, strict=True)) for row in rows]
    darkness = (LIGHT[0] - (upper.mean(axis=2) + lower.mean(axis=2)) / 2) // 12
    return ["".join(_SHADES[shade] for shade in row) for row in darkness.clip(0, len(_SHADES) - 1).astype(int).tolist()]
