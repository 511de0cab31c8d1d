"""What the board formats share: converting rows of symbols to cells and back, and choosing among a file's boards."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from pipeline.core.arrays import BAND_CELLS, Ints, bands
from pipeline.formats.io import Source, SourceError, quote
from pipeline.model.board import COVERED, FLAG, MAX_CELLS, Board

Line = tuple[int, bytes]  # a line's number and its text
GameChoice = int | Literal["all"]  # "all" reads the rows of a plain grid as one board, whatever their gaps
COMMENTS = (b"#", b"//", b"%")
SEPARATORS = b' \t,;|"'
SYMBOLS = b"0123456789?hH#fF.xX*bB"  # the symbols of all notations
_NOT_A_CELL = 127  # in a notation's table
ABRIDGED = "'...' stands for cells that were left out in printing; save the whole board, as with numpy.savetxt"
EMPTY_CELL = "an empty cell could be covered or a zero; write ? or 0"

_SPACED = bytes.maketrans(SEPARATORS, b" " * len(SEPARATORS))
# Reduces a line to its structure: a space or quote becomes " ", another separator ",", and anything else "c".
_SHAPES = bytes(ord(" " if byte in b' "' else "," if byte in SEPARATORS else "c") for byte in range(256))
_DELIMITER = re.compile(rb"[,;\t]")
_NEWLINE = ord("\n")


@dataclass(frozen=True)
class Notation:
    """The symbols that a notation has besides the clues 0 to 8. They are given in lower case, and match either case."""

    covered: bytes
    flag: bytes
    zero: bytes = b""

    @cached_property
    def table(self) -> bytes:
        """A table for `bytes.translate` that maps each symbol to its cell value."""
        table = bytearray([_NOT_A_CELL] * 256)
        table[ord("0") : ord("9")] = range(9)
        for symbols, value in ((self.covered, COVERED), (self.flag, FLAG), (self.zero, 0)):
            for symbol in symbols + symbols.upper():
                table[symbol] = value & 255
        return bytes(table)

    def knows(self, symbols: bytes) -> bool:
        return _NOT_A_CELL not in symbols.translate(self.table)


# Lines and fields


def numbered_lines(text: bytes) -> list[Line]:
    """Return the lines that hold more than separators, with their numbers and without outer spaces."""
    return [(n, line.strip(b" ")) for n, line in enumerate(text.split(b"\n"), 1) if line.strip(SEPARATORS)]


def words(line: bytes) -> list[bytes]:
    return line.translate(_SPACED).split()


def fields(line: bytes) -> list[bytes]:
    """Split a line as a spreadsheet would, or into words if it has no delimiters.

    >>> fields(b'"",first column,2,,'), fields(b"| 1 | 2 |")
    ([b'', b'first column', b'2'], [b'1', b'2'])
    """
    line = line.rstrip(SEPARATORS)
    return [field.strip(b' "') for field in _DELIMITER.split(line)] if is_delimited(line) else words(line)


def is_delimited(line: bytes) -> bool:
    """Return whether the line has commas, semicolons or tabs."""
    return b"," in line or b";" in line or b"\t" in line


def is_separated(line: bytes) -> bool:
    """Return whether any separator, even a space, stands inside the line."""
    return any(map(line.strip(SEPARATORS).__contains__, SEPARATORS))


def width_of(line: bytes) -> int:
    """Return the number of cells in the line, assuming that it is a row."""
    return len(words(line)) if is_separated(line) else len(line.strip(SEPARATORS))


def has_long_word(line: bytes) -> bool:
    return b"cc" in line.translate(_SHAPES)


def is_spaced_out(lines: Sequence[bytes]) -> bool:
    """Return whether a space separates every two cells, in those lines that hold only cells."""
    grid = [line for line in lines if not line.translate(None, SYMBOLS + b" ")]
    return any(b" " in line.strip() for line in grid) and not any(map(has_long_word, grid))


def has_empty_field(line: bytes) -> bool:
    """Return whether a field is empty. Delimiters after the last cell and the bar of a frame make no field."""
    if not is_delimited(line) and b"|" not in line:
        return False
    shape = line.rstrip(SEPARATORS).translate(_SHAPES, b' "')
    return b",," in shape or (shape.startswith(b",") and not line.startswith(b"|"))


def symbols_in(rows: Iterable[bytes]) -> bytes:
    """Return the distinct symbols of these rows, sorted and in lower case."""
    seen = b""
    for row in rows:
        while row := row.translate(None, seen):
            seen += bytes(set(row[:1000]))
    return bytes(sorted(set(seen.lower())))


def describe_bad_word(word: bytes) -> str:
    """Say what is wrong with a word in a row that has separators."""
    if word == b"...":
        return ABRIDGED
    if word.isdigit() or word.translate(None, SYMBOLS) or re.fullmatch(rb"\d+\.\d+", word):
        return f"{quote(word)} is not a cell"
    return f"{quote(word)} is not a cell; put separators either between all cells of a row, or between none"


def describe_bad_symbol(row: bytes, col: int) -> str:
    return f"{row[col : col + 4].decode(errors='replace')[0]!r} in column {col + 1} is not a cell"


# Rows to cells and back


def check_size(source: Source, line: int | None, rows: int, cols: int) -> None:
    if not rows or not cols:
        raise source.error(line, "a board needs at least one row and one column")
    if rows * cols > MAX_CELLS:
        raise source.error(line, f"{rows:,} x {cols:,} cells is past the limit of {MAX_CELLS:,}")


def parse_rows(
    source: Source, rows: Sequence[Line], notation: Notation, shape: tuple[int, int] | None, advice: str = ""
) -> Ints:
    """Convert rows of one byte per cell to an array. They must have the `shape` that a header gave, if there was one.

    `advice` is appended to the message about a symbol that the notation does not have.
    """
    if not rows:
        raise source.error(None, "there are no rows of cells")
    height, width = shape or (len(rows), len(rows[0][1]))
    check_size(source, rows[0][0], height, width)
    cells = np.empty(sum(len(row) for _, row in rows), np.int8)
    filling = cells.data.cast("B")
    for index, (number, row) in enumerate(rows):
        values = row.translate(notation.table)
        if (col := values.find(_NOT_A_CELL)) >= 0:
            raise source.error(number, describe_bad_symbol(row, col) + advice)
        if len(row) != width:
            rule = "the header says" if shape else f"line {rows[0][0]} has"
            raise source.error(number, f"this row has {len(row)} cells, but {rule} {width}")
        filling[index * width : (index + 1) * width] = values
    if len(rows) < height:
        raise source.error(rows[-1][0], f"the file ends after {len(rows)} of its {height} rows")
    if len(rows) > height:
        raise source.error(rows[height][0], f"this is row {height + 1}, but the header says {height}")
    return cells.reshape(height, width)


def parse_rows_under_header(
    source: Source, lines: Sequence[Line], notation: Notation, shape: tuple[int, int], advice: str = ""
) -> Ints:
    """Convert the lines below a header, which may include comments and separators, to an array."""
    rows = [(n, _row_symbols(source, n, line.lstrip())) for n, line in lines if not line.lstrip().startswith(COMMENTS)]
    return parse_rows(source, rows, notation, shape, advice)


def _row_symbols(source: Source, number: int, line: bytes) -> bytes:
    """Return a row's cells, one byte each. If it has separators, they must stand between all cells."""
    if is_separated(line) and has_long_word(line):
        raise source.error(number, describe_bad_word(next(word for word in words(line) if len(word) > 1)))
    if has_empty_field(line):
        raise source.error(number, EMPTY_CELL)
    return line.translate(None, SEPARATORS)


def parse_rectangle(text: bytes, start: int, notation: Notation) -> Ints | None:
    """Return the cells of `text[start:]` if it holds only equal, evenly separated rows, and otherwise None.

    This is the fast path for large boards, which programs write like that. It converts a band of rows at a time,
    because allocating a whole copy of the text takes longer than parsing it.
    """
    end = len(text) - text.endswith(b"\n")
    stride = text.find(b"\n", start) + 1 - start
    if stride < 2 or end <= start or (end + 1 - start) % stride or end - start > 2 * MAX_CELLS:
        return None
    separator = text[start + 1]
    step = 2 if separator in b", \t;" and separator not in notation.zero else 1
    height, width = (end + 1 - start) // stride, stride // 2 if step == 2 else stride - 1
    if stride % step or height * width > MAX_CELLS:
        return None
    cells = np.empty((height, width), np.int8)
    band = max(1, BAND_CELLS // 4 // stride)
    for top in range(0, height, band):
        part = cells[top : top + band]
        offset, size = start + top * stride, len(part) * stride
        raw = np.frombuffer(text[offset : offset + size].ljust(size, b"\n"), np.uint8).reshape(-1, stride)
        if (raw[:, -1] != _NEWLINE).any() or (step == 2 and (raw[:, 1:-1:2] != separator).any()):
            return None
        values = raw[:, :-1:step].tobytes().translate(notation.table)
        if _NOT_A_CELL in values:
            return None
        part[:] = np.frombuffer(values, np.int8).reshape(part.shape)
    return cells


def format_rows(board: Board, covered: bytes, separator: bytes = b"") -> Iterator[bytes]:
    """Yield the board's rows as lines of text, a band at a time. `covered` is the symbol of a covered cell."""
    table = b"012345678".ljust(FLAG & 255) + b"F" + covered
    step = 1 + len(separator)
    for top, bottom in bands(board.rows, board.cols):
        text = np.full((bottom - top, board.cols * step + (not separator)), ord(separator or b"\n"), np.uint8)
        cells = np.frombuffer(board.cells[top:bottom].tobytes().translate(table), np.uint8)
        text[:, : board.cols * step : step] = cells.reshape(-1, board.cols)
        text[:, -1] = ord("\n")
        yield text.tobytes()


# Files with several boards


def choose_board(source: Source, lines: Sequence[int], game: GameChoice | None) -> int:
    """Return the index of the board that `game` asks for. It may be None if there is only one board."""
    if game in (None, "all") and len(lines) == 1:
        return 0
    if not isinstance(game, int | np.integer) or not 1 <= game <= len(lines):
        raise choice_error(source, lines)
    return game - 1


def choice_error(source: Source, lines: Sequence[int]) -> SourceError:
    """Return the error that asks for `--game`. `lines` are the lines on which the boards start."""
    if len(lines) == 1:
        return source.error(None, "there is only one board, so --game can only be 1")
    places = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
    return source.error(
        None, f"there are {len(lines)} boards (lines {places}); choose one with --game 1 to {len(lines)}"
    )
