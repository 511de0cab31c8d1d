"""JSMinesweeper's `.mine` format, and our variant of it for hyperbolic boards.

A `.mine` file has a header WIDTHxHEIGHTxMINES, whose total includes the flags, and then the rows. A header without the
total is our extension. David Hill's Java programs add a footer. If it says "Game created by", M is a flag and m is a
covered cell. Without that footer, a file with M is one for JSMinesweeper's player: M and ? are hidden mines, and H is a
hidden safe cell. It must then be in capitals, and hold a whole mine layout that fits the clues and the total.

A `.hyp` file has a header {P,Q}xTILESxMINES, and then the tiles in spiral order with spaces between them.
"""

import re
from collections.abc import Iterator

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.errors import InputError
from pipeline.formats.boards import rows
from pipeline.formats.boards.grid_lines import GridLine
from pipeline.formats.io import Source, note, quote
from pipeline.model import tiling
from pipeline.model.board import COVERED, FLAG, MAX_CELLS, Board
from pipeline.model.game import neighbour_counts

_HEADER = re.compile(rb'^ *+[\t"]*+(\d++) *+x *+(\d++)(?: *+x *+(\d++))?[ \t,;"]*+$', re.I | re.M)
FOOTER = re.compile(rb"[ \t]*+(?:(?P<editor>Game created by )|MSG:)", re.I)
_JAVA_SYMBOLS = bytes.maketrans(b"Mm", b"FH")
_NOTATION = rows.Notation(covered=b"hi?", flag=b"fo")
_PLAYABLE = rows.Notation(covered=b"hm?", flag=b"f")
_AMBIGUOUS_M = (
    "M is ambiguous. It is not a hidden mine of JSMinesweeper's player, whose files are in capitals and hold mines that"
    " match the clues and the total. If it is a flag, write F, or keep the Java editor's line 'Game created by ...'"
)
_MAX_PLAYED_SIDE = 250
_ADVICE = "; under this header, write H for a covered cell and F for a flag"
_MINESWEEPR_SYMBOLS = b"012345678xX.* "

HYPERBOLIC_HEADER = re.compile(r"^[ \t]*+\{ *(\d+) *, *(\d+) *\} *x *(\d+)(?: *x *(\d+))?[ \t]*$", re.I | re.M | re.A)
_HYPERBOLIC_SYMBOLS = {"H": COVERED, "?": COVERED, "F": FLAG}


# Square boards


def has_header(head: bytes) -> bool:
    """Return whether the start of a file has a `.mine` header.

    `x` is also the covered cell of minesweepr's notation. Among rows in that notation, a line such as 1x1 is another
    row, or the size line of a plain grid.
    """
    header = _HEADER.search(head) if b"x" in head or b"X" in head else None
    if header is None:
        return False
    if _is_mine_row(head[header.end() + 1 :].partition(b"\n")[0]):  # the usual case, and quick to check
        return True
    above, below = _uncommented_lines(head[: header.start()]), _uncommented_lines(head[header.end() :])
    if any(FOOTER.match(line) or _is_mine_row(line) for line in below):
        return True

    # Nothing below is peculiar to `.mine`. It is still a header if it gives the size of rows that are not minesweepr's.
    text = header[0].strip(b" ")
    fits = header.group(1, 2) == (b"%d" % rows.width_of(below[0] if below else b""), b"%d" % len(below))
    is_under_row = bool(above) and len(above[-1]) == len(text) and not above[-1].strip(_MINESWEEPR_SYMBOLS)
    if fits and not is_under_row and not any(symbol in line for line in below for symbol in b"xX.*"):
        return True

    above, below = ([line for line in side if not line.strip(_MINESWEEPR_SYMBOLS)] for side in (above, below))
    is_row = any(len(line) == len(text) and line.count(b" ") == text.count(b" ") for line in above + below)
    is_size_line = any(line.strip(b"012345678 ") and not _HEADER.match(line) for line in below)
    return not (is_row or is_size_line)


def _uncommented_lines(text: bytes) -> list[bytes]:
    return [line for _, line in rows.numbered_lines(text) if not line.startswith(rows.COMMENTS)]


def _is_mine_row(line: bytes) -> bool:
    return any(notation.knows(line) for notation in (_NOTATION, _PLAYABLE)) and b"H" in line.upper()


def find_starts(text: bytes) -> list[int]:
    return [header.start() for header in _HEADER.finditer(text)]


def read(source: Source) -> Board:
    text = source.text
    header = _HEADER.search(text)
    if header is None:
        first = next((number for number, _ in source.lines()), None)
        raise source.error(first, "expected a header WIDTHxHEIGHTxMINES, such as 30x16x99")
    number = text.count(b"\n", 0, header.start()) + 1
    width, height, mines = (
        None if word is None else source.number(number, word, what, MAX_CELLS)
        for word, what in zip(header.groups(), ("the width", "the height", "the mine total"), strict=True)
    )
    shape = height or 0, width or 0
    rows.check_size(source, number, *shape)
    is_saved_game = b"?" in text and b"H" in text  # JSMinesweeper saves its hidden mines as ?
    cells = None if is_saved_game else rows.parse_rectangle(text, header.end() + 1, _NOTATION)
    if cells is None or cells.shape != shape:
        lines = _strip_footer([line for line in rows.numbered_lines(text) if line[0] > number])
        if _is_transposed(lines, *shape):
            cause = (
                "the header should be WIDTHxHEIGHT, but the rows fit it only as HEIGHTxWIDTH; --format text accepts"
                " either order"
            )
            raise source.error(number, cause)
        with_m = next((n for n, line in lines if b"M" in line and _PLAYABLE.knows(line)), None)
        if (with_m or is_saved_game) and (position := _read_playable(source, lines, shape, mines)):
            return position
        if with_m:
            raise source.error(with_m, _AMBIGUOUS_M)
        cells = rows.parse_rows_under_header(source, lines, _NOTATION, shape, _ADVICE)
    if mines is None:  # this may be a plain grid under its size, with the total in words above that
        totals = (GridLine(*line).stated.get("mines") for line in rows.numbered_lines(text[: header.start()]))
        mines = next((total for total in totals if total is not None), None)
    return Board(cells, mines)


def _read_playable(source: Source, lines: list[rows.Line], shape: tuple[int, int], total: int | None) -> Board | None:
    """Return the position with its mine layout, or None if the rows are not a game of JSMinesweeper's player."""
    symbols = b"".join(line for _, line in lines if not line.lstrip().startswith(rows.COMMENTS))
    if symbols.translate(None, b"012345678HFM?") or not (b"M" in symbols or b"?" in symbols):
        return None
    position = Board(rows.parse_rows_under_header(source, lines, _PLAYABLE, shape, _ADVICE), total)
    mines = position.mine_layout = np.isin(np.frombuffer(symbols, np.uint8), list(b"FM?")).reshape(shape)
    fits = mines.sum() == total and ((position.cells < 0) | (position.cells == neighbour_counts(mines))).all()
    return position if fits else None


def _strip_footer(lines: list[rows.Line]) -> list[rows.Line]:
    """Remove the footer, which is the last line, or the last but one if the game's key follows it."""
    for index in range(max(0, len(lines) - 2), len(lines)):
        if footer := FOOTER.match(lines[index][1]):
            table = _JAVA_SYMBOLS if footer["editor"] else None
            return [(number, line.translate(table)) for number, line in lines[:index]]
    return lines


def _is_transposed(lines: list[rows.Line], height: int, width: int) -> bool:
    widths = (rows.width_of(line) for _, line in lines)
    return height != width and len(lines) == width and all(found == height for found in widths)


def write(board: Board) -> Iterator[bytes]:
    yield f"{board.cols}x{board.rows}{'' if board.mines is None else f'x{board.mines}'}\n".encode()
    yield from rows.format_rows(board, b"H")


def write_playable(board: Board, mines: Bools) -> Iterator[bytes]:
    """Write a position with the hidden mines of a placement, as JSMinesweeper's player opens it."""
    if not (total := int(mines.sum())):
        raise InputError("JSMinesweeper's player needs at least one mine, and this board has none")
    if board.mines is None:
        note(f"the format needs a mine total, so it is set to {total:,}; that may make more cells certain")
    if max(board.rows, board.cols) > _MAX_PLAYED_SIDE:
        note(f"JSMinesweeper's interface is made for boards of at most {_MAX_PLAYED_SIDE} rows and columns")
    header, *body = write(board.with_mines(total))
    text = np.frombuffer(b"".join(body), np.uint8).reshape(board.rows, -1).copy()
    text[:, : board.cols][mines & (board.cells == COVERED)] = ord("M")
    yield from (header, text.tobytes())


# Hyperbolic boards


def find_hyperbolic_starts(text: bytes) -> list[int]:
    return [header.start() for header in HYPERBOLIC_HEADER.finditer(text.decode("latin-1"))]


def read_hyperbolic(source: Source) -> Board:
    lines = source.lines("#")
    number, header = next(((n, match) for n, line in lines if (match := HYPERBOLIC_HEADER.match(line))), (None, None))
    if header is None:
        raise source.error(None, "expected a header {P,Q}xTILESxMINES, such as {7,3}x85x17")
    p, q, tiles, *total = (source.number(number, word, "a size", tiling.MAX_TILES) for word in header.groups() if word)
    if not tiling.is_supported(p, q) or not tiles:
        raise source.error(number, tiling.RULE if tiles else "a board needs at least one tile")
    values = _HYPERBOLIC_SYMBOLS | {str(clue): clue for clue in range(p * (q - 2) + 1)}
    cells = []
    for number, line in lines:
        for word in line.upper().replace(",", " ").split():
            if word not in values:
                raise source.error(number, f"{quote(word)} is not H, F or a clue from 0 to {p * (q - 2)}")
            cells.append(values[word])
        if len(cells) > tiles:
            break
    if len(cells) != tiles:
        raise source.error(number, f"there are {len(cells):,} tiles up to this line, but the header says {tiles:,}")
    return tiling.HyperbolicBoard(p, q, cells, *total)


def write_hyperbolic(board: Board) -> Iterator[bytes]:
    if not isinstance(board, tiling.HyperbolicBoard):
        raise InputError("the hyperbolic format cannot hold a square grid")
    yield f"{{{board.p},{board.q}}}x{board.cols}{'' if board.mines is None else f'x{board.mines}'}\n".encode()
    words = [{COVERED: "H", FLAG: "F"}.get(cell) or str(cell) for cell in board.cells[0].tolist()]
    for start in range(0, len(words), 40):
        yield (" ".join(words[start : start + 40]) + "\n").encode()
