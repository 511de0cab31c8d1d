"""A board as a notebook shows it when it is the value of a cell."""

from pipeline.model.board import Board
from pipeline.model.tiling import HyperbolicBoard
from pipeline.pictures import pens, picture
from pipeline.pictures.scene import Scene, window_of


def thumbnail(board: Board) -> bytes:
    """A PNG, which is an overview if the board is large."""
    window = window_of(board, None)
    fitted = window if isinstance(board, HyperbolicBoard) else picture.fitted(window)
    return picture.draw(Scene(board, fitted, None), pens.PngPen)
