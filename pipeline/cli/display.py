"""Results as text for people."""

import os
import sys
from collections.abc import Mapping

from pipeline.core.arrays import Ints
from pipeline.model.board import Board
from pipeline.model.circuit import bits_to_numbers
from pipeline.pictures import terminal
from pipeline.pictures.scene import Overlay, Scene, window_of

_MAX_SHOWN = 60, 120


def print_cells(label: str, cells: Ints) -> None:
    listed = " ".join(f"[{row}, {col}]" for row, col in cells[:8].tolist())
    more = " ... (--json lists them all)" if len(cells) > 8 else ""
    print(f"{label}: {len(cells):,}" + (f" at {listed}{more}" if listed else ""))


def print_inputs(inputs: Mapping[str, bool], places: Mapping[str, int] | None = None) -> None:
    """Inputs named like a[0], a[1], ... are shown as one number, with a[0] as its lowest bit."""
    print("inputs:", *(f"{name}={value}" for name, value in bits_to_numbers(inputs, places or {}).items()))


def print_board(board: Board, overlay: Overlay) -> None:
    """With marks on its covered cells, if it is small enough to take in."""
    if board.rows <= _MAX_SHOWN[0] and board.cols <= _MAX_SHOWN[1]:
        drawing = terminal.draw(Scene(board, window_of(board, None), overlay), _MAX_SHOWN[1], wants_colour())
        print(f"\n{drawing}(* mine, . safe, F flag, ? undecided)")


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")
