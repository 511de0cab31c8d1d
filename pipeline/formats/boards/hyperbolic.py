"""Hyperbolic boards as text: a header {P,Q}xTILESxMINES, then the tiles in spiral order, with spaces between."""

import re
from collections.abc import Iterator

from pipeline.core.errors import InputError
from pipeline.formats.streams import Source, quoted
from pipeline.model import tiling
from pipeline.model.board import COVERED, FLAG, Board

HEADER = re.compile(r"^[ \t]*+\{ *(\d+) *, *(\d+) *\} *x *(\d+)(?: *x *(\d+))?[ \t]*$", re.I | re.M | re.A)
_SYMBOLS = {"H": COVERED, "?": COVERED, "F": FLAG}


def starts(text: bytes) -> list[int]:
    return [header.start() for header in HEADER.finditer(text.decode("latin-1"))]


def read(source: Source) -> Board:
    lines = source.lines("#")
    number, header = next(((n, match) for n, line in lines if (match := HEADER.match(line))), (None, None))
    if header is None:
        raise source.error(None, "expected a header {P,Q}xTILESxMINES, such as {7,3}x85x17")
    p, q, tiles, *total = (source.number(number, word, "a size", tiling.MAX_TILES) for word in header.groups() if word)
    if not tiling.is_supported(p, q) or not tiles:
        raise source.error(number, tiling.RULE if tiles else "a board needs at least one tile")
    values = _SYMBOLS | {str(clue): clue for clue in range(p * (q - 2) + 1)}
    cells = []
    for number, line in lines:
        for word in line.upper().replace(",", " ").split():
            if word not in values:
                raise source.error(number, f"{quoted(word)} is not H, F or a clue from 0 to {p * (q - 2)}")
            cells.append(values[word])
        if len(cells) > tiles:
            break
    if len(cells) != tiles:
        raise source.error(number, f"there are {len(cells):,} tiles by this line, but the header says {tiles:,}")
    return tiling.HyperbolicBoard(p, q, cells, *total)


def write(board: Board) -> Iterator[bytes]:
    if not isinstance(board, tiling.HyperbolicBoard):
        raise InputError("the hyperbolic format cannot hold a square grid")
    yield f"{{{board.p},{board.q}}}x{board.cols}{'' if board.mines is None else f'x{board.mines}'}\n".encode()
    words = [{COVERED: "H", FLAG: "F"}.get(cell) or str(cell) for cell in board.cells[0].tolist()]
    for start in range(0, len(words), 40):
        yield (" ".join(words[start : start + 40]) + "\n").encode()
