"""Reading and writing a board."""

from pipeline.formats import mine
from pipeline.formats.limits import MAX_BOARD_BYTES
from pipeline.formats.streams import output, read_source
from pipeline.model.board import Board
from pipeline.model.files import PathLike


def read_board(path: PathLike) -> Board:
    """Read a board."""
    return mine.read(read_source(path, MAX_BOARD_BYTES))


def write_board(board: Board, path: PathLike) -> None:
    """Write a board."""
    with output(path) as stream:
        stream.writelines(mine.write(board))
