"""Draws the pictures of boards and tiles that the docs show: python docs/figures/draw.py"""

import tempfile
from pathlib import Path

import numpy as np

from pipeline.cli.program import main
from pipeline.pictures import look
from pipeline.pictures.pens import PngPen
from pipeline.pictures.picture import draw_cells
from pipeline.pictures.scene import Scene, window_of
from pipeline.reduction.gallery import MARGIN, alone, every_tile

HERE = Path(__file__).parent
CELL, WIDTH, GAP = 18, 960, 22


def gallery(layout: str) -> None:
    """Each tile on a board of its own, with its drawing's marks on its covered cells."""
    placed, x, y, tallest = [], 0, 0, 0
    for name, tile in every_tile().items():
        if name.startswith(layout):
            board = alone(tile)
            if x + board.cols * CELL > WIDTH:
                x, y, tallest = 0, y + tallest, 0
            marks = [line.split() for line in tile.drawing.strip().splitlines()]
            notes = {(row + MARGIN, col + MARGIN): marks[row][col] for row, col in tile.covered.tolist()}
            placed.append(
                (
                    name.removeprefix(layout),
                    Scene(board, window_of(board, None), np.full(board.cells.shape, 0.5), notes=notes),
                    x,
                    y,
                )
            )
            x, tallest = x + board.cols * CELL + GAP, max(tallest, board.rows * CELL + 2 * GAP)
    pen = PngPen(WIDTH, y + tallest - GAP)
    for name, scene, x, y in placed:
        pen.text(x + scene.board.cols * CELL / 2, y + GAP / 2, name.strip(), 13, look.INK)
        draw_cells(pen, scene, x, y + GAP, CELL)
    (HERE / f"{layout}_tiles.png").write_bytes(pen.finished())


def sweeplab(*arguments: object) -> None:
    if main(list(map(str, arguments))):
        raise SystemExit(1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        board = Path(folder, "board")
        for layout in ("paper", "compact"):
            gallery(layout)
            sweeplab("reduce", "(a & b) | (~a & c)", "-o", board, "--layout", layout)
            sweeplab("render", board, "-o", HERE / f"{layout}_mux.png", "--parts", "--solution")
        sweeplab("generate", "played", "--seed", 3, "-o", board)
        sweeplab("render", board, "-o", HERE / "probabilities.png", "--probabilities")
        sweeplab("generate", "hyperbolic", "--option", "tiles=617", "--option", "density=0.25", "-o", board)
        sweeplab("render", board, "-o", HERE / "hyperbolic.png", "--infer")
