"""The readings that the lines of one plain grid allow.

A reading divides the lines into titles, a size, column labels and rows, says whether the rows start with labels, and
gives the symbols a meaning. It is valid if the lines have that form: labels count up, a size is that of the grid,
the rows are equally long, and the notation has every symbol. Whether the position is consistent plays no part.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, product, takewhile
from typing import Literal, NamedTuple

from pipeline.core.arrays import Bools, Ints
from pipeline.formats.boards import rows, saved_games
from pipeline.formats.boards.grid_lines import MINUS_ONE, SQUARE, GridLine, Lines, cell_of
from pipeline.formats.boards.rows import SEPARATORS, Notation
from pipeline.formats.boards.saved_games import Minefield
from pipeline.formats.io import Source, SourceError, quote
from pipeline.model.board import Board

LabelSides = Literal["none", "top", "left", "both"]
_COVERED = b"?h#" + MINUS_ONE
NOTATIONS = {
    "text": Notation(covered=_COVERED + SQUARE, flag=b"f"),
    "csv": Notation(covered=_COVERED + SQUARE, flag=b"f"),
    "minesolve": Notation(covered=b".x?", flag=b""),
    "hakank": Notation(covered=_COVERED + b".-_" + SQUARE, flag=b"f*"),
    "minesweepr": Notation(covered=_COVERED + b"x", flag=b"*f", zero=b".-_" + SQUARE),
    "ctf": Notation(covered=_COVERED + b"9", flag=b"bf"),
    "layout": Notation(covered=b"", flag=b"*x9b" + MINUS_ONE, zero=b".-_" + SQUARE),  # its flags are the mines
}
MAX_SIZE_NUMBERS = 3  # rows, columns and mines
_FIRST_ROWS_TRIED = 6  # the lines above the first row, for its size, labels and title, can look like rows too
_MIN_RULER = 4  # fewer digits that count up, with no separators between them, are taken as clues
_NO_ROWS = "this is not a board in a known format: there are no rows of cells"
_BLANK_CORNER = re.compile(rb'[ "]*+[\t,;]|\| *+\|')


class Division(NamedTuple):
    """What each line is. `header` holds the column labels, and `left` says that the rows start with labels."""

    statements: Lines
    titles: Lines
    size_lines: Lines
    header: GridLine | None
    body: Lines
    left: bool

    @property
    def drops_a_row(self) -> bool:
        """Whether its size or its column labels could also be a row."""
        shapes = self.body[0].shape, self.body[-1].shape
        return any(line and line.cells and line.shape in shapes for line in [*self.size_lines, self.header])

    @property
    def has_hakank_header(self) -> bool:
        return len(self.size_lines) == len(size_in(self.size_lines)) == 2

    @property
    def is_measured(self) -> bool:
        """Whether a stated size or the row labels confirm the number of rows."""
        is_stated = len(size_in(self.size_lines)) > 1 or any({"rows", "side"} & {*one.facts} for one in self.statements)
        return is_stated or (self.left and _count_up((line.label for line in self.body), from_start=False))


class GridReading(NamedTuple):
    """`labels` and `format` are the options that choose it."""

    labels: LabelSides
    format: str
    division: Division
    content: Board | Minefield

    @property
    def cells(self) -> Ints | Bools:
        return self.content.cells if isinstance(self.content, Board) else self.content.mines


def valid_readings(source: Source, lines: Lines, format: str | None, labels: LabelSides | None) -> list[GridReading]:
    """At least one reading. If none is valid, the error is that of the one that got furthest into the file."""
    found = []
    errors: list[SourceError] = []
    without_first_row: list[SourceError] = []
    for division in _divisions(lines, labels):
        top = division.header or division.drops_a_row
        sides: LabelSides = ("both" if division.left else "top") if top else "left" if division.left else "none"
        try:
            cells = _cells(source, division, labels)
        except SourceError as error:
            first = division.body[0].rest if division.left else division.body[0]
            (errors if first.cells or division.header else without_first_row).append(error)
            continue
        used = rows.symbols_in(row for _, row in cells)
        for name in [format] if format else _formats(set(used), division):
            try:
                found.append(GridReading(labels or sides, name, division, _content(source, division, cells, name)))
            except SourceError as error:
                errors += [error] if labels or not division.drops_a_row else []  # a row is not to be called a bad size
    if not found:
        is_skipped = labels not in (None, "none") and any(line.cells for line in lines)
        cause = f"--labels {labels} leaves no cells" if is_skipped else _NO_ROWS
        errors = errors or without_first_row[:1]
        raise max(errors[::-1], key=lambda error: error.line or 0, default=source.error(None, cause))

    def unexplained(division: Division) -> tuple[bool, int, bool]:
        """A line is a title only if no reading has a use for it, and dots under hakank's header are hakank's."""
        skips_blindly = labels in ("top", "both") and not (division.header or division.size_lines)
        is_hakank = division.has_hakank_header and any(b"." in line.text for line in division.body)
        return skips_blindly, len(division.titles), not is_hakank

    least = min(unexplained(reading.division) for reading in found)
    return [reading for reading in found if unexplained(reading.division) == least]


def _divisions(lines: Lines, labels: LabelSides | None) -> Iterator[Division]:
    """Those that `labels` asks for, or else those whose labels count up."""
    statements, table = [line for line in lines if line.facts], [line for line in lines if not line.facts]
    table = _without_repeated_labels(table) if labels != "none" and len(table) > 1 else table
    starts = (at for at, line in enumerate(table) if line.cells or line.rest.cells or line.resembles(table[-1]))
    for start, left in product(islice(starts, _FIRST_ROWS_TRIED), (False, True)):
        head, body = table[:start], table[start:]
        if body[-1].is_listed and size_in(body[:1]):  # numbers outside the brackets are no row
            continue
        if (labels and left != (labels in ("left", "both"))) or (left and not (body[0].label and body[0].rest.text)):
            continue
        for above, header in _headers(head, body, left):
            if left and labels is None and not _are_row_labels(body, header):
                continue
            for cut in range(max(0, len(above) - MAX_SIZE_NUMBERS), len(above) + 1):
                division = Division(statements, above[:cut], above[cut:], header, body, left)
                skipped = [one for one in above[:cut] if one.cells or one.numbers or (labels and _may_be_labels(one))]
                if labels in ("top", "both"):  # which skips one line, whatever it holds
                    is_under_row = bool(header) and any(one.shape == body[-1].shape for one in skipped)
                    is_allowed = bool(head) and len(skipped) + division.drops_a_row <= 1 and not is_under_row
                else:
                    is_allowed = not skipped and not (labels and division.drops_a_row)
                if is_allowed and (size_in(above[cut:]) or cut == len(above)):
                    yield division


def size_in(lines: Lines) -> tuple[int, ...]:
    """The numbers of lines that could give a size: the first may hold several, and the others hold one each."""
    size = tuple(number for line in lines for number in line.numbers)
    is_size = size and len(size) <= MAX_SIZE_NUMBERS and all(len(line.numbers) == 1 for line in lines[1:])
    return size if is_size and lines[0].numbers else ()


def _place(label: bytes) -> tuple[bytes | None, int] | None:
    """The series that a label belongs to, and its place in it. The series of A, B, C is None."""
    if number := re.fullmatch(rb"([a-z_ ]{0,20})(\d{1,9})[:.)]?", label.lower()):
        return number[1], int(number[2])
    if letters := re.fullmatch(rb"([a-z]{1,3})[:.)]?", label.lower()):
        return None, sum((byte - ord("a") + 1) * 26**power for power, byte in enumerate(letters[1][::-1]))
    return None


def _count_up(labels: Iterable[bytes], from_start: bool = True) -> bool:
    places = map(_place, labels)
    if (first := next(places, None)) is None or (from_start and first[1] > 1):
        return False
    return all(place == (first[0], expected) for expected, place in enumerate(places, first[1] + 1))


def _column_labels(line: GridLine) -> list[bytes]:
    """Over rows without separators, labels have none either, and numbers show only their last digit."""
    fields = rows.fields(line.text)
    if len(fields) != 1:
        return fields[1:] if fields[:1] == [b""] else fields
    ruler = fields[0].lower()
    if ruler[:1] in b"01" and ruler in b"0123456789" * (len(ruler) // 10 + 2):
        return [b"%d" % place for place, _ in enumerate(ruler, int(ruler[:1]))]
    return [bytes([letter]) for letter in ruler] if b"abcdefghijklmnopqrstuvwxyz".startswith(ruler) else fields


def _without_repeated_labels(table: Lines) -> Lines:
    """A drawing may show its labels again under the grid and on its right."""
    last = table[-1]
    is_repeated = any(line.text == last.text for line in table[:-1][:_FIRST_ROWS_TRIED])
    if is_repeated and (not last.cells or last.shape != table[-2].shape) and _count_up(_column_labels(last)):
        table = table[:-1]
    body = list(takewhile(lambda line: rows.words(line.text)[1:][-1:] == [line.label], reversed(table)))[::-1]
    head = table[: len(table) - len(body)]
    inner = [GridLine(line.number, line.text.rstrip(SEPARATORS).removesuffix(line.label).rstrip()) for line in body]
    if len(body) > 1 and _are_row_labels(body, None):
        is_barred = all(line.text.endswith(b"|") and line.is_set_off for line in inner)
        if is_barred or (head and _is_header(head[-1], inner[0], True) and not _is_header(head[-1], body[0], True)):
            return head + inner
    return table


def _headers(head: Lines, body: Lines, left: bool) -> Iterator[tuple[Lines, GridLine | None]]:
    """The line of column labels, which may be none, with the lines above it."""
    yield head, None
    has_index_name = left and head and not head[-1].cells and not rows.is_separated(head[-1].text)
    for above in (head, head[:-1]) if has_index_name else (head,):  # pandas prints that name under the column labels
        if above and any(_is_header(above[-1], row, left) for row in (body[0], body[-1])):  # either may be damaged
            yield above[:-1], above[-1]


def _may_be_labels(line: GridLine) -> bool:
    return len(labels := _column_labels(line)) > 2 and _count_up(labels[1:], from_start=False)


def _is_header(line: GridLine, row: GridLine, left: bool) -> bool:
    labels = _column_labels(line)
    width = (1 if row.lone_cell and len(labels) == 1 else row.rest.width) if left else row.width
    if _BLANK_CORNER.match(line.text):
        return left and len(labels) == width and (_count_up(labels, width == 1) or not any(map(cell_of, labels)))
    if left and len(labels) == width + 1:  # the first field is the corner
        is_name = rows.is_delimited(line.text) == rows.is_delimited(row.text) and not _count_up(labels)
        return width > 1 and _count_up(labels[1:]) and (is_name or bool(cell_of(labels[0])))
    is_ruler = line.cells and not left and not rows.is_separated(line.text)
    is_long_enough = width >= (_MIN_RULER if is_ruler else 2) or (left and not line.cells)
    return len(labels) == width and is_long_enough and _count_up(labels)


def _are_row_labels(body: Lines, header: GridLine | None) -> bool:
    """They count up from 0, 1 or A, or down to it. Other labels need a corner above them, or to be set off."""
    is_set_off, is_blank = all(line.is_set_off for line in body), header and _BLANK_CORNER.match(header.text)
    if header and header.cells and header.shape == body[0].shape:  # its corner is a cell, and so shows nothing
        return len(body) > 1 and _count_up(line.label for line in body)
    if len(body) == 1 and header is None:
        return body[0].divider in b":|" and is_set_off and _place(body[0].label) is not None
    has_corner = header and (is_blank or len(_column_labels(header)) == body[0].width)
    if has_corner and not any(cell_of(line.label) for line in body):
        return True
    orders = (body, body[::-1]) if len(body) > 2 else (body,)
    return any(_count_up((line.label for line in order), not (is_blank or is_set_off)) for order in orders)


def _is_labelled_like(line: GridLine, row: GridLine) -> bool:
    """Whether the line may be a row of the same grid with a damaged label or damaged cells."""
    has_label = re.sub(rb"\d+", b"0", line.label) == re.sub(rb"\d+", b"0", row.label)
    has_cells = len(line.rest.cells) == row.rest.width > 1
    return has_label or has_cells or (rows.is_separated(row.rest.text) and line.resembles(row))


def _false_titles(source: Source, division: Division) -> Iterator[SourceError]:
    """An error for each title that may be a damaged row, or labels that do not fit."""
    body = division.body
    for line in division.titles:
        if not _may_be_labels(line):
            if _is_labelled_like(line, body[-1]) if division.left else line.resembles(body[-1]):
                yield source.error(line.number, line.fault)
        elif body[0].text.endswith((b",", b";", b"\t")) and not (division.header or division.size_lines):
            yield source.error(body[0].number, rows.EMPTY_CELL)
        else:
            yield source.error(line.number, "these are column labels, but the rows do not fit, or the row labels skip")


def _cells(source: Source, division: Division, labels: LabelSides | None) -> list[rows.Line]:
    """The rows without their labels."""
    body, may_skip = division.body, labels in ("top", "both")
    if error := next(islice(_false_titles(source, division), may_skip, None), None):
        raise error
    if not (labels or division.left) and all(line.cells and line.is_set_off for line in body):
        raise source.error(body[0].number, "the first column is set off like labels, but does not count the rows")
    if not division.left and size_in(body[:1]) and body[1:] and body[0].shape not in (body[1].shape, body[-1].shape):
        raise source.error(body[0].number, f"{quote(body[0].text)} is neither a row like those below nor their size")
    if division.left and all(line.lone_cell for line in body):
        return [(line.number, line.lone_cell) for line in body]
    table = [line.rest for line in body] if division.left else body
    for line in table:
        if line.text.endswith((b",", b";", b"\t")) and len(line.cells) < max(table[0].width, table[-1].width):
            raise source.error(line.number, line.fault)
        if not line.cells:
            is_remark = line is not table[0] and line.text and not line.resembles(table[0])
            raise source.error(line.number, line.fault + "; if it is a remark, start it with //" * bool(is_remark))
    return [(line.number, line.cells) for line in table]


def _formats(used: set[int], division: Division) -> list[str]:
    """The notations that these symbols allow. They disagree about `.`, `-`, `*`, `x`, `9` and squares."""
    blanks, covered, has_zero = used & set(b".-_" + SQUARE), used & set(_COVERED + b"x"), ord("0") in used
    if any("position" in line.facts for line in division.statements) and not blanks:
        return ["text"]
    if ord("*") in used and used <= set(b"*012345678") | blanks:
        return ["layout"]
    if set(b"9b") <= used <= set(b"0123456789b"):
        return ["ctf"]
    if division.has_hakank_header and ord("x") not in used:
        return ["hakank"]
    if used in (set(b"01"), set(b"0" + MINUS_ONE)):
        return ["text", "layout"]
    if covered == set(b"x") and (not blanks or (blanks == set(b".") and not has_zero)):
        return ["minesweepr", "layout"] if used == set(b"x.") else ["minesweepr"]
    if not blanks or blanks == set(SQUARE):
        return ["text", "minesweepr"] if blanks and not has_zero else ["text"]
    if blanks in (set(b"-"), set(b"_")) and has_zero and not covered:
        return ["hakank"]
    return ["minesolve" if ord("x") in used else "hakank", "minesweepr"]


def _content(source: Source, division: Division, cells: list[rows.Line], format: str) -> Board | Minefield:
    values = rows.parse_rows(source, cells, NOTATIONS[format], None)
    total = _stated_total(source, division, *values.shape)
    if format != "layout":
        return Board(values, total)
    if rows.symbols_in(row for _, row in cells) == b"01":
        values *= Board.FLAG
    return saved_games.minefield_from_cells(source, cells, values, total)


def _stated_total(source: Source, division: Division, height: int, width: int) -> int | None:
    """The total, if there is one. Every stated size must be that of the grid; bare sizes may be in either order."""
    stated, last = [(line, line.facts) for line in division.statements], division.body[-1]
    if size := size_in(division.size_lines):
        line = division.size_lines[0]
        if len(size) == 1 and (size[0] in (height, width) or width <= 2 or not rows.is_separated(last.text)):
            cause = f"'{size[0]}' is too short for a row, and may be a size, or the total that --mines {size[0]} gives"
            raise source.error(line.number, cause)
        if width in size[:2] and height < (wanted := sum(size[:2]) - width):
            raise source.error(last.number, f"the file ends after {height} of its {wanted} rows")
        names = ("side", "other_side", "mines") if len(size) > 1 else ("mines",)
        stated.append((line, dict(zip(names, size, strict=False))))
    for line, facts in stated:
        named = facts.get("rows", height), facts.get("cols", width)
        bare = facts.get("side", height), facts.get("other_side", width)
        if named != (height, width) or bare not in (named, named[::-1]) or facts.get("mines", 0) > height * width:
            cause = f"{quote(line.text)} is neither a row nor the size or total of this {height} x {width} grid"
            raise source.error(line.number, f"{cause}; correct it, or start it with //")
    totals = {facts["mines"]: line.number for line, facts in stated if "mines" in facts}
    if len(totals) > 1:
        raise source.error(max(totals.values()), f"the mine total is given as each of {sorted(totals)}")
    return next(iter(totals), None)
