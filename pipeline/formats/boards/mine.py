"""JSMinesweeper's `.mine`: a header WIDTHxHEIGHTxMINES, whose total includes the flags, then the rows."""

import re
from collections.abc import Iterator

from pipeline.formats.boards import rows
from pipeline.formats.limits import MAX_CELLS
from pipeline.formats.streams import Source
from pipeline.model.board import Board

HEADER = re.compile(rb'[\t"]*(\d+) *x *(\d+)(?: *x *(\d+))?[ \t,;"]*', re.I)
_NOTATION = rows.Notation(covered=b"hi?", flag=b"fo")


def read(source: Source) -> Board:
    lines = rows.numbered(source.text)
    for index, (number, line) in enumerate(lines):
        if header := HEADER.fullmatch(line):
            width, height, mines = (
                None if word is None else source.number(number, word, what, MAX_CELLS)
                for word, what in zip(header.groups(), ("the width", "the height", "the mine total"), strict=True)
            )
            shape = height or 0, width or 0
            rows.check_size(source, number, *shape)
            return Board(rows.under_header(source, lines[index + 1 :], _NOTATION, shape), mines)
    raise source.error(lines[0][0] if lines else None, "expected a header WIDTHxHEIGHTxMINES, such as 30x16x99")


def write(board: Board) -> Iterator[bytes]:
    yield f"{board.cols}x{board.rows}{'' if board.mines is None else f'x{board.mines}'}\n".encode()
    yield from rows.spelt(board, b"H")
