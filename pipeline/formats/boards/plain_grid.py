"""Plain grids of cells, as people and their programs write them.

There is one rule: list the readings that the file allows, and take the only valid one. If several are valid, refuse the
file and name the options that choose between them. Likewise, a file that may hold several boards needs `game`.

`grid_lines` turns the text into lines, this module splits those into boards, and `grid_readings` lists the readings of
the chosen board.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, takewhile
from typing import NamedTuple, get_args

from pipeline.core.arrays import Ints
from pipeline.core.errors import InputError
from pipeline.core.text import counted
from pipeline.formats.boards import rows
from pipeline.formats.boards.grid_lines import (
    MINUS_ONE,
    Lines,
    content_lines,
    normalise_symbols,
    parse_listing,
    replace_spaces_with_zeros,
)
from pipeline.formats.boards.grid_readings import (
    MAX_SIZE_NUMBERS,
    NOTATIONS,
    GridReading,
    size_in,
    valid_readings,
)
from pipeline.formats.boards.rows import GameChoice
from pipeline.formats.boards.saved_games import Minefield
from pipeline.formats.io import LabelSides, Source, SourceError, collect_notes, note_at, quote
from pipeline.model.board import FLAG, Board

_LONGEST_LABELS = 9  # more labels than this would include a 9, which is not a clue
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
    "layout": "it is a mine layout",
}


class _Request(NamedTuple):
    source: Source
    format: str | None
    labels: LabelSides | None
    game: GameChoice | None


def read(source: Source, format: str | None, labels: LabelSides | None, game: GameChoice | None) -> Board | Minefield:
    if labels in (None, "none") and game is None and (board := _read_rectangle(source.text, format)) is not None:
        return board
    request = _Request(source, format, labels, game)
    try:
        found = _distinct(_readings(request))
    except SourceError as error:
        raise InputError(f"{error}{_remedies(request, error.line or 0)}") from None
    if len(found) > 1:
        raise _ambiguity_error(request, found)
    _note_choices(request, found[0])
    return found[0].content


def _read_rectangle(text: bytes, format: str | None) -> Board | None:
    """Read a large board that a program wrote, perhaps under a total, without listing its lines. Else return None."""
    if format in (None, "text", "csv"):
        total = re.match(rb"Mines: (\d{1,10})\n", text)
        cells = rows.parse_rectangle(text, total.end() if total else 0, rows.Notation(b"?h", b"f"))
        if cells is not None and _has_one_reading(cells) and not (total and int(total[1]) > cells.size):
            return Board(cells, int(total[1]) if total else None)
    if format in (None, "ctf") and b"9" in text and b"0" not in text:
        cells = rows.parse_rectangle(text, 0, rows.Notation(b"9", b"b", zero=b" "))
        if cells is not None and _has_one_reading(cells) and cells.min() == FLAG and cells[:, 1::2].any():
            return Board(cells)
    return None


def _has_one_reading(cells: Ints) -> bool:
    """Return True if bare rows of these cells cannot be taken for labels, a size or a mine layout. This is quick."""
    height, width = cells.shape
    return height > _LONGEST_LABELS and (cells if width > _LONGEST_LABELS else cells[0]).min() < 0


def _readings(request: _Request) -> list[GridReading]:
    """Return the valid readings of the board that `game` chooses."""
    source, format, labels, game = request
    text = replace_spaces_with_zeros(source, normalise_symbols(source), format)
    if listed := parse_listing(source, text):
        lines = listed[rows.choose_board(source, [board[0].number for board in listed], game)]
        return valid_readings(source, lines, format, labels or "none")
    lines = content_lines(source, text, format)
    parts = [lines] if game == "all" else _split_by_sizes(lines) or _split_by_gaps(lines)
    starts = [part[0].number if part else 1 for part in parts]
    if game is not None or len(parts) == 1:
        return valid_readings(source, parts[rows.choose_board(source, starts, game)], format, labels)
    try:
        as_one = valid_readings(source, lines, format, labels)
    except SourceError:
        raise InputError(str(rows.choice_error(source, starts))) from None
    if all(reading.division.confirms_height for reading in as_one):
        return as_one
    raise InputError(f"{rows.choice_error(source, starts)}, or use --game all if the rows are all one board")


def _distinct(found: list[GridReading]) -> list[GridReading]:
    """Keep the first reading of each different outcome."""
    outcomes: dict[object, GridReading] = {}
    for reading in found:
        total = reading.content.mines if isinstance(reading.content, Board) else "layout"
        outcomes.setdefault((total, reading.cells.shape, reading.cells.tobytes()), reading)
    return list(outcomes.values())


def _note_choices(request: _Request, reading: GridReading) -> None:
    """Tell the user what the reading left out, and which conventions it followed."""
    source, division = request.source, reading.division
    if request.labels not in ("top", "both"):
        for line in division.titles:
            mentions_total = re.search(rb"\d.{0,3}mines|mines\b.{0,12}\d", line.text, re.I)
            advice = "; to set the mine total, use --mines" if mentions_total else ""
            note_at(source, line.number, f"{quote(line.text)} was read as a title{advice}")
    if len(size := size_in(division.size_lines)) in (1, MAX_SIZE_NUMBERS):
        note_at(
            source,
            None,
            f"the file gives a total of {counted(size[-1], 'mine')}, flags included; to solve without it, use"
            " --ignore-total",
        )
    if request.format is not None:
        return
    if isinstance(reading.content, Minefield):
        note_at(source, None, f"the file was read as a mine layout with {reading.content.mines.sum():,} mines")
    elif any(MINUS_ONE in (line.cells or line.rest.cells) for line in division.body):
        note_at(source, None, "-1 was read as a covered cell; use --format layout if -1 marks the mines")


# Files with several boards


def _split_by_sizes(lines: Lines) -> list[Lines]:
    """Split boards that each follow their size, as in programming contests, where `0 0` ends the input.

    Return [] if the lines do not have that form.
    """
    has_end_mark = len(lines) > 1 and lines[-1].numbers == (0, 0) and lines[-1].shape != lines[-2].shape
    parts, start, end = [], 0, len(lines) - has_end_mark
    while start < end:
        for top in range(min(start + MAX_SIZE_NUMBERS, end - 1), start, -1):
            # Try `lines[start:top]` as a size. One of its sides must be the width of the next line.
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
    """Split boards that have a title or a gap between them. If a gap follows every row, only a wider one counts."""

    def is_row(index: int) -> bool:
        line, near = lines[index], lines[max(index - 1, 0) : index + 2]
        shapes = (other.shape for other in near if other is not line and not other.stated)
        return bool(line.cells or (not line.stated and line.rest.cells and line.shape in shapes))

    row_indices = list(filter(is_row, range(len(lines))))
    usual_gap = min((lines[below].gap for above, below in pairwise(row_indices) if below == above + 1), default=0)
    starts, first_row = [0], row_indices[0] if row_indices else 0
    for above, below in pairwise(row_indices):
        between = lines[above + 1 : below]
        # A gap does not end a board if all that stands above it is the board's size.
        size = size_in(lines[first_row : above + 1]) if above - first_row < MAX_SIZE_NUMBERS else ()
        is_size = any(side in (lines[below].width, lines[below].rest.width) for side in size[:2])
        is_size |= len(size) == 1 and not between
        # Nor does a line between two rows, if it may be a damaged row.
        is_joined = not between or any(line.resembles(lines[above]) for line in between if not line.stated)
        if (is_size and lines[above].shape != lines[below].shape) or (is_joined and lines[above + 1].gap <= usual_gap):
            continue
        # A line such as `Mines: 3` goes with the nearer grid. If both are as near, the end of the file shows which.
        cuts = range(above + 1, above + 2 + len(list(takewhile(lambda line: line.stated, between))))
        starts.append(max(cuts[::-1] if lines[-1].stated else cuts, key=lambda index: lines[index].gap))
        first_row = below
    parts = [lines[start:end] for start, end in pairwise([*starts, len(lines)])]
    # A total that stands apart at the top applies to every board, unless another board states its own.
    top = list(takewhile(lambda line: line.stated, lines))
    is_apart = top and top != lines and (lines[len(top)].gap > usual_gap or not is_row(len(top)))
    if is_apart and not any(line.stated for line in lines[len(top) :]):
        parts[1:] = [part + top for part in parts[1:]]
    return parts


# Explaining a refusal


def _ambiguity_error(request: _Request, found: list[GridReading]) -> InputError:
    division, has_zero = found[0].division, b"0" in request.source.text
    spaced = [] if request.format or has_zero else _try_reading(request._replace(format="minesolve"))
    formats = _distinct([reading for reading in found if reading.division is division] + spaced)
    formats.sort(key=lambda reading: -reading.cells.size)  # suggest last a reading that drops spaces
    choices = [_describe_choices("labels", found)] if len({reading.labels for reading in found}) > 1 else []
    choices += [_describe_choices("format", formats)] if len(formats) > 1 else []
    blank = len(formats) > 1 and re.search(rb"[._-]", b"".join(line.cells for line in division.body))
    cause = f"{quote(blank[0]) if blank else 'this grid'} is ambiguous: {'; also '.join(choices)}"
    return request.source.error(division.body[0].number, cause)


def _remedies(request: _Request, line: int) -> str:
    """Suggest the options that would make a refused file valid. Labels can explain only a fault near the top."""
    formats, sides = [], []
    for name in () if request.format else NOTATIONS:
        formats += _try_reading(request._replace(format=name))
    for labels in () if request.labels else get_args(LabelSides):
        for reading in _try_reading(request._replace(labels=labels)):
            is_near_top = line < reading.division.body[0].number + (labels in ("none", "left"))
            sides += [reading] if is_near_top and (labels != "both" or reading.division.header) else []
    choices = {"format": _distinct(formats), "labels": _distinct(sides)}
    return "".join(f"; {_describe_choices(option, found)}" for option, found in choices.items() if found)


def _try_reading(request: _Request) -> list[GridReading]:
    """Return a reading under options that the user did not give, unless it would turn separators into zeros."""
    text = request.source.text
    if request.format not in ("minesolve", "ctf") or b"0" in text or not rows.is_spaced_out(text.split(b"\n")):
        with suppress(InputError):
            return _readings(request)[:1]
    return []


def _describe_choices(option: str, found: list[GridReading]) -> str:
    """Say which value of `--labels` or `--format` gives each of these readings."""
    shapes = {getattr(reading, option): "{} x {}".format(*reading.cells.shape) for reading in found}
    return "use " + ", or ".join(f"--{option} {name} if {_MEANINGS[name]} ({shape})" for name, shape in shapes.items())


# Writing


def write(board: Board, separator: bytes = b"") -> Iterator[bytes]:
    """Write a plain grid that reads back as the same board with no options."""
    if not _has_one_reading(board.cells) and not _reads_back(board.with_mines(None), separator):
        yield b"Position: %d rows x %d columns\n" % board.cells.shape  # this rules out every other reading
    if board.mines is not None:
        yield b"Mines: %d\n" % board.mines
    yield from rows.format_rows(board, b"?", separator)


def _reads_back(board: Board, separator: bytes) -> bool:
    with suppress(InputError), collect_notes():
        return read(Source("", b"".join(rows.format_rows(board, b"?", separator))), None, None, None) == board
    return False
