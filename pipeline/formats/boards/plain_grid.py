"""A plain grid, from its text to a board or a full layout.

There is one rule: list the readings that the file allows, and take the only valid one. If there are several, refuse
the file and name the options that choose between them. A file that may hold several boards needs `game` likewise.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, takewhile
from typing import NamedTuple, get_args

from pipeline.core.arrays import Ints
from pipeline.core.errors import InputError
from pipeline.formats.boards import grid_lines, grid_readings, rows, several
from pipeline.formats.boards.grid_lines import (
    MINUS_ONE,
    Lines,
    content_lines,
    normalise_symbols,
    replace_spaces_with_zeros,
)
from pipeline.formats.boards.grid_readings import MAX_SIZE_NUMBERS, GridReading, LabelSides, size_in, valid_readings
from pipeline.formats.boards.saved_games import Minefield
from pipeline.formats.boards.several import GameChoice
from pipeline.formats.io import Source, SourceError, collect_notes, note, quote
from pipeline.model.board import FLAG, Board

_LONGEST_LABELS = 9  # more labels than this would include a 9, which is no cell
_MEANINGS = {
    "none": "all rows and columns are cells",
    "top": "the first line is labels, a size or a title",
    "left": "the first column is labels",
    "both": "the first line and column are labels",
    "text": "it is a position in which every zero is written 0",
    "hakank": "'.' or '-' is covered and '*' is a flag",
    "minesweepr": "'x' is covered, and '.', '-' or a square is a zero",
    "minesolve": "'.' is covered and a space is a zero",
    "ctf": "'9' is covered",
    "layout": "it is a full layout of mines",
}


class _Request(NamedTuple):
    source: Source
    format: str | None
    labels: LabelSides | None
    game: GameChoice | None


def read(source: Source, format: str | None, labels: LabelSides | None, game: GameChoice | None) -> Board | Minefield:
    if labels in (None, "none") and game is None and (board := _read_quickly(source.text, format)) is not None:
        return board
    request = _Request(source, format, labels, game)
    try:
        found = _distinct(_readings(request))
    except SourceError as error:
        raise InputError(f"{error}{_remedies(request, error.line or 0)}") from None
    if len(found) > 1:
        raise _ambiguity(request, found)
    _, _, division, content = found[0]
    for line in division.titles if labels not in ("top", "both") else []:
        total = "; --mines gives a total" if re.search(rb"\d.{0,3}mines|mines\b.{0,12}\d", line.text, re.I) else ""
        note(f"{source.name}, line {line.number}: {quote(line.text)} was read as a title{total}")
    if len(size := size_in(division.size_lines)) in (1, MAX_SIZE_NUMBERS):
        note(f"{source.name}: this gives a total of {size[-1]} mines, flags included; --ignore-total drops it")
    if format is None and isinstance(content, Minefield):
        note(f"{source.name}: this was read as a full layout with {content.mines.sum():,} mines")
    elif format is None and any(MINUS_ONE in (line.cells or line.rest.cells) for line in division.body):
        note(f"{source.name}: -1 was read as a covered cell; use --format layout if it is a mine in a full layout")
    return content


def has_one_reading(cells: Ints) -> bool:
    """A quick test for rows with nothing around them: no side can be labels or a size, and they are no layout."""
    height, width = cells.shape
    return height > _LONGEST_LABELS and (cells if width > _LONGEST_LABELS else cells[0]).min() < 0


def _read_quickly(text: bytes, format: str | None) -> Board | None:
    """Large boards are rows as a program wrote them, perhaps under a total, and need no list of lines."""
    if format in (None, "text", "csv"):
        total = re.match(rb"Mines: (\d{1,10})\n", text)
        cells = rows.parse_rectangle(text, total.end() if total else 0, rows.Notation(b"?h", b"f"))
        if cells is not None and has_one_reading(cells) and not (total and int(total[1]) > cells.size):
            return Board(cells, int(total[1]) if total else None)
    if format in (None, "ctf") and b"9" in text and b"0" not in text:
        cells = rows.parse_rectangle(text, 0, rows.Notation(b"9", b"b", zero=b" "))
        if cells is not None and has_one_reading(cells) and cells.min() == FLAG and cells[:, 1::2].any():
            return Board(cells)
    return None


def _readings(request: _Request) -> list[GridReading]:
    """The valid readings of the board that `game` chooses."""
    source, format, labels, game = request
    text = replace_spaces_with_zeros(source, normalise_symbols(source), format)
    if listed := grid_lines.parse_listing(source, text):
        lines = listed[several.choose_board(source, [board[0].number for board in listed], game)]
        return valid_readings(source, lines, format, labels or "none")
    lines = content_lines(source, text, format)
    parts = [lines] if game == "all" else _split_by_sizes(lines) or _split_by_gaps(lines)
    starts = [part[0].number if part else 1 for part in parts]
    if game is not None or len(parts) == 1:
        return valid_readings(source, parts[several.choose_board(source, starts, game)], format, labels)
    try:
        as_one = valid_readings(source, lines, format, labels)
    except SourceError:
        raise InputError(str(several.choice_error(source, starts))) from None
    if all(reading.division.is_measured for reading in as_one):
        return as_one
    raise InputError(f"{several.choice_error(source, starts)}, or use --game all if the rows are all one board")


def _split_by_sizes(lines: Lines) -> list[Lines]:
    """Boards that each follow their size, as in programming contests, where `0 0` ends the input. Else none."""
    has_end_mark = len(lines) > 1 and lines[-1].numbers == (0, 0) and lines[-1].shape != lines[-2].shape
    parts, start, end = [], 0, len(lines) - has_end_mark
    while start < end:
        for top in range(min(start + MAX_SIZE_NUMBERS, end - 1), start, -1):
            sides, width = size_in(lines[start:top])[:2], lines[top].width
            height = sum(sides) - width if len(sides) == 2 and width in sides else 0
            if 0 < height <= end - top and all(len(line.cells) == width for line in lines[top : top + height]):
                parts.append(lines[start : top + height])
                start = top + height
                break
        else:
            return []
    return parts


def _split_by_gaps(lines: Lines) -> list[Lines]:
    """Boards with a title or a gap between them. If a gap follows every row, only a wider one counts."""

    def is_row(index: int) -> bool:
        line, near = lines[index], lines[max(index - 1, 0) : index + 2]
        shapes = (other.shape for other in near if other is not line and not other.facts)
        return bool(line.cells or (not line.facts and line.rest.cells and line.shape in shapes))

    places = list(filter(is_row, range(len(lines))))
    usual = min((lines[below].gap for above, below in pairwise(places) if below == above + 1), default=0)
    starts, first_row = [0], places[0] if places else 0
    for above, below in pairwise(places):
        between = lines[above + 1 : below]
        size = size_in(lines[first_row : above + 1]) if above - first_row < MAX_SIZE_NUMBERS else ()
        is_size = any(side in (lines[below].width, lines[below].rest.width) for side in size[:2])
        is_size |= len(size) == 1 and not between
        is_joined = not between or any(line.resembles(lines[above]) for line in between if not line.facts)
        if (is_size and lines[above].shape != lines[below].shape) or (is_joined and lines[above + 1].gap <= usual):
            continue
        # A line such as `Mines: 3` goes with the nearer grid. If both are as near, the end of the file shows which.
        cuts = range(above + 1, above + 2 + len(list(takewhile(lambda line: line.facts, between))))
        starts.append(max(cuts[::-1] if lines[-1].facts else cuts, key=lambda index: lines[index].gap))
        first_row = below
    parts = [lines[start:end] for start, end in pairwise([*starts, len(lines)])]
    # A total that stands apart at the top is that of every board, unless another board states one.
    top = list(takewhile(lambda line: line.facts, lines))
    is_apart = top and top != lines and (lines[len(top)].gap > usual or not is_row(len(top)))
    if is_apart and not any(line.facts for line in lines[len(top) :]):
        parts[1:] = [part + top for part in parts[1:]]
    return parts


def _distinct(found: list[GridReading]) -> list[GridReading]:
    """The first reading for each different outcome."""
    outcomes: dict[object, GridReading] = {}
    for one in found:
        total = one.content.mines if isinstance(one.content, Board) else "layout"
        outcomes.setdefault((total, one.cells.shape, one.cells.tobytes()), one)
    return list(outcomes.values())


def _in_words(option: str, found: list[GridReading]) -> str:
    shapes = {getattr(one, option): "{} x {}".format(*one.cells.shape) for one in found}
    return "use " + ", or ".join(f"--{option} {name} if {_MEANINGS[name]} ({shape})" for name, shape in shapes.items())


def _attempt(request: _Request) -> list[GridReading]:
    """A reading under options that the user did not give, unless it would turn separators into zeros."""
    text = request.source.text
    if request.format not in ("minesolve", "ctf") or b"0" in text or not rows.is_spaced_out(text.split(b"\n")):
        with suppress(InputError):
            return _readings(request)[:1]
    return []


def _ambiguity(request: _Request, found: list[GridReading]) -> InputError:
    division, has_zero = found[0].division, b"0" in request.source.text
    spaced = [] if request.format or has_zero else _attempt(request._replace(format="minesolve"))
    formats = _distinct([one for one in found if one.division is division] + spaced)
    formats.sort(key=lambda one: -one.cells.size)  # a reading that drops spaces is not to be suggested first
    choices = [_in_words("labels", found)] if len({one.labels for one in found}) > 1 else []
    choices += [_in_words("format", formats)] if len(formats) > 1 else []
    blank = len(formats) > 1 and re.search(rb"[._-]", b"".join(line.cells for line in division.body))
    cause = f"{quote(blank[0]) if blank else 'this grid'} is ambiguous: {'; also '.join(choices)}"
    return request.source.error(division.body[0].number, cause)


def _remedies(request: _Request, line: int) -> str:
    """The options that would make a refused file valid. Only a fault on a `line` near the top can be due to labels."""
    formats, sides = [], []
    for name in () if request.format else grid_readings.NOTATIONS:
        formats += _attempt(request._replace(format=name))
    for labels in () if request.labels else get_args(LabelSides):
        for one in _attempt(request._replace(labels=labels)):
            is_near_top = line < one.division.body[0].number + (labels in ("none", "left"))
            sides += [one] if is_near_top and (labels != "both" or one.division.header) else []
    choices = {"format": _distinct(formats), "labels": _distinct(sides)}
    return "".join(f"; {_in_words(option, found)}" for option, found in choices.items() if found)


# A board as a plain grid, which reads back as the same board with no options.


def write(board: Board, separator: bytes = b"") -> Iterator[bytes]:
    if not has_one_reading(board.cells) and not _reads_back(board.with_mines(None), separator):
        yield b"Position: %d rows x %d columns\n" % board.cells.shape  # which rules out every other reading
    if board.mines is not None:
        yield b"Mines: %d\n" % board.mines
    yield from rows.format_rows(board, b"?", separator)


def _reads_back(board: Board, separator: bytes) -> bool:
    with suppress(InputError), collect_notes():
        return read(Source("", b"".join(rows.format_rows(board, b"?", separator))), None, None, None) == board
    return False
