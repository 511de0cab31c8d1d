"""The second step in reading a plain grid: list the readings that its lines allow.

A reading has two parts. Its `Division` says what each line is, and its notation says what the symbols mean:

    My game       a title
    2 3           a size
      A B C       the header, which holds the column labels
    1 0 1 ?       the body, here with row labels
    2 1 2 ?

`_divisions` proposes the divisions that the lines could have, and `_possible_notations` the notations for each. A
reading is valid if its labels form a sequence, any size is that of the grid, its rows are equally long, and its
notation has every symbol. Whether the position has a solution plays no part.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from pipeline.core.arrays import Bools, Ints
from pipeline.formats.boards import rows, saved_games
from pipeline.formats.boards.grid_lines import MINUS_ONE, SQUARE, GridLine, Lines, cell_of
from pipeline.formats.boards.rows import SEPARATORS, Notation
from pipeline.formats.boards.saved_games import Minefield
from pipeline.formats.io import LabelSides, Source, SourceError, quote
from pipeline.model.board import Board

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
_FIRST_ROWS_TRIED = 6  # a title, a size and labels can look like rows too, so the first row may be any of these
_MIN_RULER = 4  # a line such as 0123 is column labels from this length on; 012 is three clues
_DELIMITERS = b",", b";", b"\t"
_BLANK_CORNER = re.compile(rb'[ "]*+[\t,;]|\| *+\|')


class Division(NamedTuple):
    """What each line of a plain grid is."""

    statements: Lines  # sizes and totals in words, such as `Mines: 10`, wherever they stand
    titles: Lines
    size_lines: Lines  # bare numbers, such as `9 9 10`
    header: GridLine | None  # the column labels
    body: Lines  # the rows
    has_row_labels: bool

    @property
    def sides(self) -> LabelSides:
        """The value of `--labels` that selects this division."""
        if self.header or self.drops_a_row:
            return "both" if self.has_row_labels else "top"
        return "left" if self.has_row_labels else "none"

    @property
    def drops_a_row(self) -> bool:
        """Whether a size line or the header could also be a row."""
        shapes = self.body[0].shape, self.body[-1].shape
        return any(line and line.cells and line.shape in shapes for line in [*self.size_lines, self.header])

    @property
    def has_hakank_header(self) -> bool:
        """Whether the size is two lines of one number each, as in hakank's files."""
        return len(self.size_lines) == len(size_in(self.size_lines)) == 2

    @property
    def confirms_height(self) -> bool:
        """Whether a stated size or the row labels confirm the number of rows."""
        if len(size_in(self.size_lines)) > 1 or any({"rows", "side"} & line.stated.keys() for line in self.statements):
            return True
        return self.has_row_labels and _is_sequence((line.label for line in self.body), from_start=False)


class GridReading(NamedTuple):
    """One way to read a grid. `labels` and `format` are the options that select it."""

    labels: LabelSides
    format: str
    division: Division
    content: Board | Minefield

    @property
    def cells(self) -> Ints | Bools:
        return self.content.cells if isinstance(self.content, Board) else self.content.mines


def valid_readings(source: Source, lines: Lines, format: str | None, labels: LabelSides | None) -> list[GridReading]:
    """Return the valid readings. If there is none, raise the error of the one that got furthest into the file."""
    found: list[GridReading] = []
    errors: list[SourceError] = []
    unlikely_errors: list[SourceError] = []  # of divisions whose first row is not even made of cells
    for division in _divisions(lines, labels):
        try:
            cells = _row_cells(source, division, labels)
        except SourceError as error:
            first = division.body[0].rest if division.has_row_labels else division.body[0]
            (errors if first.cells or division.header else unlikely_errors).append(error)
            continue
        used = set(rows.symbols_in(row for _, row in cells))
        for notation in [format] if format else _possible_notations(used, division):
            try:
                content = _parse_content(source, division, cells, notation)
            except SourceError as error:
                if labels or not division.drops_a_row:  # or else the message would call a row a wrong size
                    errors.append(error)
            else:
                found.append(GridReading(labels or division.sides, notation, division, content))

    if found:
        best = min(_penalty(reading.division, labels) for reading in found)
        return [reading for reading in found if _penalty(reading.division, labels) == best]
    if errors := errors or unlikely_errors[:1]:
        raise max(reversed(errors), key=lambda error: error.line or 0)
    if labels not in (None, "none") and any(line.cells for line in lines):
        raise source.error(None, f"--labels {labels} leaves no cells")
    raise source.error(None, "this is not a board in a known format: there are no rows of cells")


def _penalty(division: Division, labels: LabelSides | None) -> tuple[bool, int, bool]:
    """Rank a valid division by how much it leaves unexplained. Only the lowest rank counts as a reading.

    So a line is a title only if no other reading has a use for it, and dots under hakank's header are in hakank's
    notation.
    """
    skips_unexplained_line = labels in ("top", "both") and not (division.header or division.size_lines)
    is_hakank = division.has_hakank_header and any(b"." in line.text for line in division.body)
    return skips_unexplained_line, len(division.titles), not is_hakank


# Dividing the lines


def _divisions(lines: Lines, labels: LabelSides | None) -> Iterator[Division]:
    """Yield the divisions that `labels` asks for or, without that option, those whose labels form a sequence."""
    statements = [line for line in lines if line.stated]
    table = [line for line in lines if not line.stated]
    if labels != "none" and len(table) > 1:
        table = _strip_repeated_labels(table)
    for head, body, has_row_labels in _bodies(table, labels):
        for above, header in _headers(head, body, has_row_labels):
            if has_row_labels and labels is None and not _are_row_labels(body, header):
                continue
            for cut in range(max(0, len(above) - MAX_SIZE_NUMBERS), len(above) + 1):
                titles, size_lines = above[:cut], above[cut:]
                if size_lines and not size_in(size_lines):
                    continue
                division = Division(statements, titles, size_lines, header, body, has_row_labels)
                if _may_skip_head(division, labels):
                    yield division


def _bodies(table: Lines, labels: LabelSides | None) -> Iterator[tuple[Lines, Lines, bool]]:
    """Yield each choice of where the rows begin: the lines above them, the rows, and whether those have labels."""
    starts = (at for at, line in enumerate(table) if line.cells or line.rest.cells or line.resembles(table[-1]))
    for start in islice(starts, _FIRST_ROWS_TRIED):
        head, body = table[:start], table[start:]
        if body[-1].is_listed and size_in(body[:1]):  # numbers outside a listing's brackets are not a row
            continue
        if labels not in ("left", "both"):
            yield head, body, False
        if labels not in ("none", "top") and body[0].label and body[0].rest.text:
            yield head, body, True


def _headers(head: Lines, body: Lines, has_row_labels: bool) -> Iterator[tuple[Lines, GridLine | None]]:
    """Yield each choice of the line of column labels, including none, after the lines above it."""
    yield head, None
    candidates = [head]
    if has_row_labels and head and not head[-1].cells and not rows.is_separated(head[-1].text):
        candidates.append(head[:-1])  # pandas prints the name of the index below the column labels
    for above in candidates:
        # The first row or the last may be damaged, so it is enough that one of them fits.
        if above and any(_is_header(above[-1], row, has_row_labels) for row in (body[0], body[-1])):
            yield above[:-1], above[-1]


def _may_skip_head(division: Division, labels: LabelSides | None) -> bool:
    """Return whether the lines above the rows may be left out. Only `--labels top` or `both` skips a line of data."""
    data = [line for line in division.titles if line.cells or line.numbers or (labels and _may_be_labels(line))]
    if labels not in ("top", "both"):
        return not data and not (labels and division.drops_a_row)
    has_head = bool(division.titles or division.size_lines or division.header)
    has_row_above_header = bool(division.header) and any(line.shape == division.body[-1].shape for line in data)
    return has_head and len(data) + division.drops_a_row <= 1 and not has_row_above_header


def size_in(lines: Lines) -> tuple[int, ...]:
    """Return the numbers of these lines if they could be a size. Only the first line may hold more than one."""
    size = tuple(number for line in lines for number in line.numbers)
    is_size = size and len(size) <= MAX_SIZE_NUMBERS and all(len(line.numbers) == 1 for line in lines[1:])
    return size if is_size and lines[0].numbers else ()


# Recognising labels


def _label_position(label: bytes) -> tuple[bytes | None, int] | None:
    """Return the series that a label belongs to and its position in it. The series of A, B, C is None.

    >>> _label_position(b"row3:"), _label_position(b"AB")
    ((b'row', 3), (None, 28))
    """
    if number := re.fullmatch(rb"([a-z_ ]{0,20})(\d{1,9})[:.)]?", label.lower()):
        return number[1], int(number[2])
    if letters := re.fullmatch(rb"([a-z]{1,3})[:.)]?", label.lower()):
        return None, sum((byte - ord("a") + 1) * 26**power for power, byte in enumerate(letters[1][::-1]))
    return None


def _is_sequence(labels: Iterable[bytes], from_start: bool = True) -> bool:
    """Return whether the labels count up by one. With `from_start`, the first must be 0, 1 or A."""
    places = map(_label_position, labels)
    if (first := next(places, None)) is None or (from_start and first[1] > 1):
        return False
    return all(place == (first[0], expected) for expected, place in enumerate(places, first[1] + 1))


def _column_labels(line: GridLine) -> list[bytes]:
    """Split a line into column labels. Without separators, each is one character: a letter or a last digit."""
    fields = rows.fields(line.text)
    if len(fields) != 1:
        return fields[1:] if fields[:1] == [b""] else fields
    ruler = fields[0].lower()
    if ruler[:1] in b"01" and ruler in b"0123456789" * (len(ruler) // 10 + 2):
        return [b"%d" % place for place, _ in enumerate(ruler, int(ruler[:1]))]
    return [bytes([letter]) for letter in ruler] if b"abcdefghijklmnopqrstuvwxyz".startswith(ruler) else fields


def _may_be_labels(line: GridLine) -> bool:
    return len(labels := _column_labels(line)) > 2 and _is_sequence(labels[1:], from_start=False)


def _is_header(line: GridLine, row: GridLine, has_row_labels: bool) -> bool:
    """Return whether `line` can be the column labels above `row`."""
    labels = _column_labels(line)
    width = row.rest.width if has_row_labels else row.width
    if has_row_labels and row.lone_cell and len(labels) == 1:
        width = 1

    if _BLANK_CORNER.match(line.text):  # `,A,B,C`: the empty field shows that these are labels, so any names will do
        are_names = not any(map(cell_of, labels))
        return has_row_labels and len(labels) == width and (are_names or _is_sequence(labels, from_start=width == 1))
    if has_row_labels and len(labels) == width + 1:  # `row,A,B,C`: the first field is the corner
        is_name = rows.is_delimited(line.text) == rows.is_delimited(row.text) and not _is_sequence(labels)
        return width > 1 and _is_sequence(labels[1:]) and (is_name or bool(cell_of(labels[0])))
    is_ruler = line.cells and not has_row_labels and not rows.is_separated(line.text)
    is_long_enough = width >= (_MIN_RULER if is_ruler else 2) or (has_row_labels and not line.cells)
    return len(labels) == width and is_long_enough and _is_sequence(labels)


def _are_row_labels(body: Lines, header: GridLine | None) -> bool:
    """Return whether the first column can be labels.

    Labels count up from 0, 1 or A, or down to it. They may start elsewhere if they are set off or stand under a blank
    corner. Under any corner, they may also be names that cannot be cells.
    """
    if header and header.cells and header.shape == body[0].shape:  # the corner could be a cell, so it proves nothing
        return len(body) > 1 and _is_sequence(line.label for line in body)
    is_set_off = all(line.is_set_off for line in body)
    if len(body) == 1 and header is None:
        return body[0].divider in b":|" and is_set_off and _label_position(body[0].label) is not None
    has_blank_corner = header and _BLANK_CORNER.match(header.text)
    has_corner = header and (has_blank_corner or len(_column_labels(header)) == body[0].width)
    if has_corner and not any(cell_of(line.label) for line in body):
        return True
    orders = (body, body[::-1]) if len(body) > 2 else (body,)
    from_start = not (has_blank_corner or is_set_off)
    return any(_is_sequence((line.label for line in order), from_start) for order in orders)


def _strip_repeated_labels(table: Lines) -> Lines:
    """Remove the labels that a drawing repeats below the grid and on its right."""
    last = table[-1]
    repeats_header = any(line.text == last.text for line in table[:-1][:_FIRST_ROWS_TRIED])
    may_be_row = last.cells and last.shape == table[-2].shape
    if repeats_header and not may_be_row and _is_sequence(_column_labels(last)):
        table = table[:-1]

    body = list(takewhile(_ends_with_its_label, reversed(table)))[::-1]
    if len(body) < 2 or not _are_row_labels(body, None):
        return table
    head = table[: len(table) - len(body)]
    inner = [GridLine(line.number, line.text.rstrip(SEPARATORS).removesuffix(line.label).rstrip()) for line in body]
    # The last column could also be clues, unless a bar sets it off or the column labels fit only without it.
    is_barred = all(line.text.endswith(b"|") and line.is_set_off for line in inner)
    if is_barred or (head and _is_header(head[-1], inner[0], True) and not _is_header(head[-1], body[0], True)):
        return head + inner
    return table


def _ends_with_its_label(line: GridLine) -> bool:
    words = rows.words(line.text)
    return len(words) > 1 and words[-1] == line.label


# Checking a division


def _row_cells(source: Source, division: Division, labels: LabelSides | None) -> list[rows.Line]:
    """Return the symbols of each row, without its label. Raise an error if the division does not fit the lines."""
    excused = 1 if labels in ("top", "both") else 0  # that option skips one line, whatever it holds
    if error := next(islice(_title_errors(source, division), excused, None), None):
        raise error

    body, first = division.body, division.body[0]
    if division.has_row_labels:
        if all(line.lone_cell for line in body):
            return [(line.number, line.lone_cell) for line in body]
        body = [line.rest for line in body]
    elif labels is None and all(line.cells and line.is_set_off for line in body):
        raise source.error(
            first.number, "the first column is set apart like row labels, but its numbers do not count the rows"
        )
    elif size_in([first]) and len(body) > 1 and first.shape not in (body[1].shape, body[-1].shape):
        raise source.error(
            first.number, f"{quote(first.text)} is neither a row like those below it, nor the size of the grid"
        )

    for line in body:
        if line.text.endswith(_DELIMITERS) and len(line.cells) < max(body[0].width, body[-1].width):
            raise source.error(line.number, line.fault)  # its last cell is empty
        if not line.cells:
            is_remark = line is not body[0] and line.text and not line.resembles(body[0])
            advice = "; if it is a comment, start it with //" if is_remark else ""
            raise source.error(line.number, line.fault + advice)
    return [(line.number, line.cells) for line in body]


def _title_errors(source: Source, division: Division) -> Iterator[SourceError]:
    """Yield an error for each title that may be a damaged row, or column labels that do not fit."""
    body = division.body
    for line in division.titles:
        if _may_be_labels(line):
            if body[0].text.endswith(_DELIMITERS) and not (division.header or division.size_lines):
                yield source.error(body[0].number, rows.EMPTY_CELL)
            else:
                yield source.error(
                    line.number,
                    "this line has column labels, but the rows below do not fit them, or the row labels skip a number",
                )
        elif _is_labelled_like(line, body[-1]) if division.has_row_labels else line.resembles(body[-1]):
            yield source.error(line.number, line.fault)


def _is_labelled_like(line: GridLine, row: GridLine) -> bool:
    """Return whether the line may be a row of the same grid as `row`, with a damaged label or damaged cells."""
    has_label = re.sub(rb"\d+", b"0", line.label) == re.sub(rb"\d+", b"0", row.label)
    has_cells = len(line.rest.cells) == row.rest.width > 1
    return has_label or has_cells or (rows.is_separated(row.rest.text) and line.resembles(row))


# Interpreting the symbols


def _possible_notations(used: set[int], division: Division) -> list[str]:
    """Return the notations that fit the `used` symbols. They disagree about `.`, `-`, `*`, `x`, `9` and squares."""
    blanks = used & set(b".-_" + SQUARE)  # these are zeros in some notations, and covered in others
    covered = used & set(_COVERED + b"x")
    has_zero = ord("0") in used
    if any("position" in line.stated for line in division.statements) and not blanks:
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


def _parse_content(source: Source, division: Division, cells: list[rows.Line], format: str) -> Board | Minefield:
    values = rows.parse_rows(source, cells, NOTATIONS[format], None)
    total = _stated_total(source, division, *values.shape)
    if format != "layout":
        return Board(values, total)
    if rows.symbols_in(row for _, row in cells) == b"01":
        values *= Board.FLAG
    return saved_games.minefield_from_cells(source, cells, values, total)


def _stated_total(source: Source, division: Division, height: int, width: int) -> int | None:
    """Return the stated total, if any, and check every stated size. Bare sizes may be in either order."""
    claims, last = [(line, line.stated) for line in division.statements], division.body[-1]
    if size := size_in(division.size_lines):
        line = division.size_lines[0]
        if len(size) == 1 and (size[0] in (height, width) or width <= 2 or not rows.is_separated(last.text)):
            cause = (
                f"'{size[0]}' is too short for a row, and could be a size or the mine total (which --mines {size[0]}"
                " sets)"
            )
            raise source.error(line.number, cause)
        if width in size[:2] and height < (wanted := sum(size[:2]) - width):
            raise source.error(last.number, f"the file ends after {height} of its {wanted} rows")
        names = ("side", "other_side", "mines") if len(size) > 1 else ("mines",)
        claims.append((line, dict(zip(names, size, strict=False))))
    for line, claim in claims:
        named = claim.get("rows", height), claim.get("cols", width)
        bare = claim.get("side", height), claim.get("other_side", width)
        if named != (height, width) or bare not in (named, named[::-1]) or claim.get("mines", 0) > height * width:
            cause = f"{quote(line.text)} is neither a row nor the size or total of this {height} x {width} grid"
            raise source.error(line.number, f"{cause}; correct it, or start it with //")
    totals = {claim["mines"]: line.number for line, claim in claims if "mines" in claim}
    if len(totals) > 1:
        raise source.error(max(totals.values()), f"the file gives different mine totals: {sorted(totals)}")
    return next(iter(totals), None)
