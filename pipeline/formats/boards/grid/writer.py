"""A board as a plain grid, which reads back as the same board with no options."""

from collections.abc import Iterator
from contextlib import suppress

from pipeline.core.errors import InputError
from pipeline.formats.boards import rows
from pipeline.formats.boards.grid import reader
from pipeline.formats.notes import collected_notes
from pipeline.formats.streams import Source
from pipeline.model.board import Board


def write(board: Board, separator: bytes = b"") -> Iterator[bytes]:
    if not reader.has_one_reading(board.cells) and not _reads_back(board.with_mines(None), separator):
        yield b"Position: %d rows x %d columns\n" % board.cells.shape  # which rules out every other reading
    if board.mines is not None:
        yield b"Mines: %d\n" % board.mines
    yield from rows.spelt(board, b"?", separator)


def _reads_back(board: Board, separator: bytes) -> bool:
    with suppress(InputError), collected_notes():
        return reader.read(Source("", b"".join(rows.spelt(board, b"?", separator))), None, None, None) == board
    return False
