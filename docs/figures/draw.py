"""Draws the pictures of boards and tiles that the docs show: python docs/figures/draw.py"""

import tempfile
from pathlib import Path

from pipeline.cli.program import main
from pipeline.reduction.registry import LAYOUTS

HERE = Path(__file__).parent


def sweeplab(*arguments: object) -> None:
    if main(list(map(str, arguments))):
        raise SystemExit(1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        board = Path(folder, "board")
        for layout in LAYOUTS.ours:
            sweeplab("tiles", layout, "-o", HERE / f"{layout}_tiles.png", "--samples", 1)
            sweeplab("reduce", "(a & b) | (~a & c)", "-o", board, "--layout", layout)
            sweeplab("render", board, "-o", HERE / f"{layout}_mux.png", "--parts", "--solution")
        sweeplab("generate", "played", "--seed", 3, "-o", board)
        sweeplab("render", board, "-o", HERE / "probabilities.png", "--probabilities")
        sweeplab("generate", "hyperbolic", "--option", "tiles=617", "--option", "density=0.25", "-o", board)
        sweeplab("render", board, "-o", HERE / "hyperbolic.png", "--infer")
