"""The lines of a plain grid, with each cell spelt as one byte. `readings` decides which of them are the rows."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property, lru_cache

from pipeline.formats.boards import rows
from pipeline.formats.boards.rows import COMMENTS, SEPARATORS
from pipeline.formats.io import Source, quote

# What these two mean depends on the notation, so they get bytes of their own, which UTF-8 never uses.
MINUS_ONE, SQUARE = b"\xfe", b"\xff"
_SYMBOLS = rows.SYMBOLS + b"-_" + MINUS_ONE + SQUARE
_CODES = {10: b"?", 11: b"F", -1: MINUS_ONE, -2: b"F"} | {digit: b"%d" % digit for digit in range(10)}
_JOINTS = dict.fromkeys([*range(0x250C, 0x254C), *range(0x2552, 0x256D)], "+")  # of a frame in box characters
_SIGNS = _JOINTS | str.maketrans(
    "⚑⚐⛳🚩💣💥❓❔│┃║─━═", "FFFF**??|||===", "\ufe0e\ufe0f\u20e3"
)  # the last make keycaps
_SQUARES = re.compile("[⬛⬜■-▢◻-◾█░-▓🔲🔳🟥-🟫]")
_NUMBER = re.compile(rb"-?(?:0|[1-9]\d?)(?:\.\d{0,30})?(?:e[+-]\d\d)?", re.I)
_DECIMAL_COMMA = re.compile(rb'(?<![^;\t ])("?-?\d+),0+(?=[" ]*+(?:[;\t]|$))')
_LABELLED = re.compile(rb'\|?[ "]*+([^ \t,;|":]*+:?)[ "]*+([\t,;|]?) *+(.*)')
_MAX_HEADING = 200  # bytes in a line that gives a size or a total
_KEY = (
    rb"(?:(?P<mines>(?:(?:total|number of|num|n)[ _]?)?(?:mines?|bombs?)(?:[ _](?:total|count))?|total(?= ?[:=]))"
    rb"|(?P<rows>rows?|height)|(?P<cols>col(?:umn)?s?|width))"
)
_FACTS = (
    rb"(?:size[ :=]*)?(?P<side>\d{1,10}) ?x ?(?P<other_side>\d{1,10})",
    _KEY + rb'[ \t:=,;"]+(?P<value>\d{1,10})',
    rb"(?P<value>\d{1,10}) " + _KEY,
    rb"(?P<position>position): (?P<value>\d{1,10}) (?P<rows>rows?)",
)


@lru_cache(maxsize=256)
def cell_of(word: bytes) -> bytes:
    """The symbol of the cell that a word spells, or nothing.

    >>> [cell_of(word) for word in (b"F", b"2.", b"1.000e+01", b"-2", b"#in", b"2.5", b"12")]
    [b'F', b'2', b'?', b'F', b'#', b'', b'']
    """
    if _NUMBER.fullmatch(word) and float(word).is_integer():
        return _CODES.get(int(float(word)), b"")
    return word[:1] if (len(word) == 1 and word in _SYMBOLS) or re.fullmatch(rb"#[a-z]\w*", word) else b""


@dataclass
class GridLine:
    number: int
    text: bytes
    is_listed: bool = False  # a row of a listing, which cannot be a size line
    gap: int = 0  # the blank lines, comments and plain rules just above it

    @cached_property
    def cells(self) -> bytes:
        """One symbol for each cell, or nothing if the line is not a row of cells."""
        if rows.has_empty_field(self.text) or re.fullmatch(rb"20\d\d-\d\d-\d\d", self.text):  # a date is a title
            return b""
        if rows.is_separated(self.text) and rows.has_long_word(self.text):
            if not cell_of(rows.words(self.text.lstrip(SEPARATORS)[:_MAX_HEADING])[0]):  # quick for a labelled row
                return b""
            spelt = list(map(cell_of, rows.words(self.text)))
            return b"".join(spelt) if all(spelt) else b""
        bare = self.text.translate(None, SEPARATORS)
        return cell_of(self.text) if bare.translate(None, _SYMBOLS) else bare

    @cached_property
    def width(self) -> int:
        return len(self.cells) or rows.width_of(self.text)

    @property
    def shape(self) -> tuple[int, bool, bool]:
        """What the rows of one grid have in common."""
        return self.width, rows.is_separated(self.text), self.is_listed

    @cached_property
    def label(self) -> bytes:
        return _LABELLED.split(self.text, 1)[1]

    @cached_property
    def divider(self) -> bytes:
        """What stands between the label and the rest."""
        return b":" if self.label.endswith(b":") else _LABELLED.split(self.text, 1)[2] or b" "

    @cached_property
    def rest(self) -> "GridLine":
        """The line without its label."""
        return GridLine(self.number, _LABELLED.split(self.text, 1)[3].rstrip(SEPARATORS))

    @property
    def lone_cell(self) -> bytes:
        """The cell after the label, if there may be just one: `3,10` may have one or two, and `3: 10` has two."""
        return b"" if self.divider in b":|" else cell_of(self.rest.text.strip(b'"'))

    @property
    def is_set_off(self) -> bool:
        """Whether the first field is divided from the others in a way that they are not from each other."""
        return self.divider == b":" or (
            self.divider not in self.rest.text and self.rest.width > 1 and not self.lone_cell
        )

    @cached_property
    def numbers(self) -> tuple[int, ...]:
        """Those of a line that holds only whole numbers, as `9 9 10` and `9x9` do."""
        if self.is_listed or len(self.text) > _MAX_HEADING:
            return ()
        words = rows.fields(re.sub(rb"(?<=\d) ?[xX] ?(?=\d)", b" ", self.text))
        return tuple(map(int, words)) if all(re.fullmatch(rb"0|[1-9]\d*", word) for word in words) else ()

    @cached_property
    def facts(self) -> dict[str, int]:
        """What the line states in words, if it does nothing else.

        >>> GridLine(1, b"Rows: 3, 4 columns; mines=2").facts, GridLine(1, b"Mines left: 2").facts
        ({'rows': 3, 'cols': 4, 'mines': 2}, {})
        """
        if len(self.text) > _MAX_HEADING or self.cells or self.numbers:
            return {}
        text = self.text.lower().lstrip(b"[(" + SEPARATORS)
        facts: dict[str, int] = {}
        while fact := next(filter(None, (re.match(one + rb'\b(?:[ \t,;"\[\]().]|x )*', text) for one in _FACTS)), None):
            found = {name: word for name, word in fact.groupdict().items() if word}
            facts |= {name: int(found.get("value", word)) for name, word in found.items() if name != "value"}
            text = text[fact.end() :]
        return {} if text else facts

    def resembles(self, row: "GridLine") -> bool:
        """Whether the line may be a damaged row of the same grid, which must never be skipped as a title."""
        bare, fields = self.text.translate(None, SEPARATORS), rows.fields(self.text) or [b""]
        foreign = len(bare.translate(None, _SYMBOLS))
        if (abs(len(bare) - row.width) <= 1 and foreign <= max(1, row.width // 4)) or (fields[1:] and not foreign):
            return True  # a slip of the finger
        if not rows.is_separated(row.text):  # half of a row, perhaps with a remark beside it
            word = next((word for word in fields if b"?" in word), fields[0])
            cells = bytes(symbol for symbol in word if symbol in b"?*#F012345678" + row.cells[:_MAX_HEADING])
            return 2 * len(cells) >= max(row.width, len(word), 3) and not cells.isdigit()
        found = sum(map(bool, map(cell_of, fields)))
        if len(fields) == row.width:
            return 2 * found >= row.width or b"?" in fields
        return 2 * found >= max(row.width, 3) and bool(found > 4 or b"?" in fields or cell_of(fields[0]))

    @property
    def fault(self) -> str:
        """Why the line is not a row."""
        word = self.text.strip(SEPARATORS)
        if not rows.is_separated(word) and (foreign := word.translate(None, _SYMBOLS)):
            return rows.describe_bad_symbol(word, word.index(foreign[0]))
        wrong = [field for field in rows.fields(self.text) if not all(map(cell_of, rows.words(field)))]
        wrong.sort(key=lambda field: (field != b"...", not field.translate(None, _SYMBOLS)))
        return rows.describe_bad_word(wrong[0]) if wrong else rows.EMPTY_CELL


Lines = list[GridLine]


def normalise_symbols(source: Source) -> bytes:
    """The text with plain symbols for emoji and box characters, and with each label and number as one word."""
    text = source.text
    if not text.isascii():
        plain = unicodedata.normalize("NFKC", text.decode()).translate(_SIGNS)
        drawing = "".join(line for line in plain.split("\n") if not re.search("[A-EG-Za-z]{3}", line))
        squares = sorted(set(_SQUARES.findall(drawing)))
        if len(squares) > 1:
            cause = f"it is not clear what {squares[0]!r} and {squares[1]!r} stand for; write ?, F or 0 in their place"
            raise source.error(plain.count("\n", 0, min(map(plain.index, squares))) + 1, cause)
        text = plain.encode().replace(squares[0].encode(), SQUARE) if squares else plain.encode()
    if b"[" in text:  # R prints a matrix under [,1] and beside [1,]
        text = re.sub(rb"\[(\d+),\]", rb"R\1", re.sub(rb"\[,(\d+)\]", rb"V\1", text))
    if (b";" in text or b"\t" in text) and b",0" in text:
        lines = text.split(b"\n")
        text = b"\n".join(_DECIMAL_COMMA.sub(rb"\1", line) if re.search(rb"[;\t].", line) else line for line in lines)
    return re.sub(rb"(?i)(row) (?=\d+:)", rb"\1", text) if b":" in text else text


def replace_spaces_with_zeros(source: Source, text: bytes, format: str | None) -> bytes:
    """A space is a zero in minesolve's notation, and in a Google CTF grid that has no 0."""
    if b" " not in text:
        return text
    lines = text.split(b"\n")
    grid = [line for line in lines if line and not line.translate(None, rows.SYMBOLS + SEPARATORS) and line[:1] != b"#"]
    used = set(rows.symbols_in(grid))
    is_ctf = ord("0") not in used if format == "ctf" else not format and set(b"9b") <= used <= set(b'123456789b \t,;|"')
    if format != "minesolve" and not is_ctf:
        return text
    if used & set(b",;\t|"):
        return re.sub(rb"(?<![^,;\t\n]) (?![^,;\t\n])", b"0", text)
    if format is None and rows.is_spaced_out(grid):
        cause = "spaces could be zeros or separators: use --format ctf for zeros, or separate the cells with commas"
        raise source.error(lines.index(grid[0]) + 1, cause)
    width, whole = max(map(len, grid), default=0), {line for line in grid if line.strip()}
    return b"\n".join(line.replace(b" ", b"0") if line in whole or len(line) == width else line for line in lines)


def content_lines(source: Source, text: bytes, format: str | None) -> Lines:
    """The lines that are neither comments nor rules, with their gaps measured."""
    lines = [GridLine(*line) for line in rows.numbered_lines(text)]
    doubtful = {line.number for line in lines if line.text.startswith(COMMENTS) or not line.text.strip(b'-_=+:|,; \t"')}
    certain = [line for line in lines if line.number not in doubtful and (line.cells or line.rest.cells[1:])]
    samples = certain or [line for line in lines if line.cells] or lines
    used = set(rows.symbols_in(line.cells or line.rest.cells for line in certain))
    kept, previous = [], 0
    for line in lines:
        if line.number not in doubtful or _is_row(source, line, samples[-1], used, format):
            line.gap, previous = line.number - previous - 1, line.number
            kept.append(line)
        elif not line.text.startswith(COMMENTS) and re.search(rb"[|+ ]", line.text):
            previous += 1  # such a rule is part of one table, whereas a plain one may divide two
    return kept


def _is_row(source: Source, line: GridLine, sample: GridLine, used: set[int], format: str | None) -> bool:
    """Whether a line that looks like a comment or a rule is a row. `used` has the symbols of the other rows."""
    fits, covered = bool(line.cells) and line.shape == sample.shape, used & set(b"?hx.9#" + MINUS_ONE + SQUARE)
    if re.match(rb"#(?:N/A|[A-Z/0]{3,6}[!?])[,;\t]", line.text):  # a spreadsheet's error, to be reported
        return True
    if line.text.startswith(b"#"):
        if ord("#") in used or not (covered or used & set(b"*-_")):
            return fits or (line.resembles(sample) and not re.match(rb"#$|#+ .*[A-Za-z]{2}", line.text))
        if fits and line.cells.strip(b"#") and b"x" not in line.cells:
            raise source.error(line.number, "this is ambiguous: write ? for # if it is a row, or // if it is a comment")
        return False
    if not fits or ord(".") in used or format == "ctf":
        return False
    if format in ("hakank", "minesweepr") or used & set(b"-_"):
        return True
    if format is None and not (covered and ord("0") in used and not rows.is_separated(line.text)):
        if (rows.is_separated(line.text) or line.width == 1) and not covered:
            return True
        raise source.error(line.number, f"{quote(line.text)} is ambiguous: it could be a rule or a row")
    return format == "layout"


# A board as Python, NumPy or JSON prints it: a list of rows, each a list of cells or a string.


_NAME = rb"(?:[\w.]++[ \t]*+=\s*+)?+(?:[\w.]++\()?+"  # board = np.array(
_START = re.compile(rb"^[ \t]*+" + _NAME + rb"[\[(]\s*+(?:#.*+\s*+)?+[\[('\"\d-]", re.M)
_COMMENT = re.compile(rb"""(?<!['"#\w?])#(?!['"]).*|^[ \t]*+(?://|%).*""", re.M)
_TRIMMINGS = re.compile(
    rb"(?<![\w.])(?:[\w.]++[ \t]*+=[ \t]*+(?=\s*+[\w.]*+[\[(](?!\d+, \d+\)))|[\w.]++(?=\(\s*+[\[(]))"
    rb"|\b(?:dtype ?= ?[\w.<>'\"]++|shape=\(\d+, \d+\))"
)
_SCALAR = re.compile(rb"\b(?:np|numpy)\.\w++\(([^()]*+)\)")
_TOKEN = re.compile(rb"[\[(](?P<row>[^\[\]()]*+)[\])]|[\[\]()]|[^\s,;\[\]()]+")
_ITEM = re.compile(rb"""'([^']*+)'|"([^"]*+)"|([^\s,]+)""")


def parse_listing(source: Source, text: bytes) -> list[Lines]:
    """The rows of each board that is listed, the first under its titles; none if the text is no listing."""
    lines = rows.numbered_lines(text) if b"]" in text or b")" in text else []
    last = next((line for _, line in reversed(lines) if not line.startswith(rows.COMMENTS)), b"")
    is_closed = _COMMENT.sub(b"", last).rstrip(b" \t,;").endswith((b"]", b")")) and not last.endswith(b"columns]")
    if not is_closed or (start := _START.search(text)) is None:
        return []
    number, position = text.count(b"\n", 0, start.start()) + 1, 0
    titles = [GridLine(n, line) for n, line in lines if n < number and not re.match(rb"[#%]|//|[-=_]+$", line)]
    text = _SCALAR.sub(rb"\1", _COMMENT.sub(b"", text[start.start() :]))
    text = _TRIMMINGS.sub(lambda match: b"\n" * match[0].count(b"\n"), text)
    found: list[Lines] = [[]]
    opened = b""
    for token in _TOKEN.finditer(text):
        number, position = number + text.count(b"\n", position, token.start()), token.start()
        if token["row"] is not None:
            found[-1] += _rows(source, number, token["row"], is_nested=opened.endswith(b"["))
        elif token[0] in (b"[", b"(") or (token[0] in (b"]", b")") and opened):
            opened = opened + token[0] if token[0] in b"[(" else opened[:-1]
            found.append([])  # rows that no bracket parts belong to one board
        else:
            raise source.error(number, rows.ABRIDGED if token[0] == b"..." else f"{quote(token[0])} is not a row")
    if opened:
        raise source.error(number, "a bracket is still open; is the listing cut short?")
    return [board if index else titles + board for index, board in enumerate(filter(None, found))]


def _rows(source: Source, number: int, text: bytes, is_nested: bool) -> Lines:
    """What is between two brackets: the cells of one row, or a string for each row."""
    items = list(map(b"".join, _ITEM.findall(text)))
    if not items or not all(map(bytes.strip, items)):
        raise source.error(number, rows.EMPTY_CELL if items else "a row has no cells")
    if not is_nested and all(not bare for *_, bare in _ITEM.findall(text)) and min(map(len, items)) > 1:
        lines = enumerate(text.split(b"\n"), number)
        return [GridLine(n, b"".join(item), is_listed=True) for n, line in lines for item in _ITEM.findall(line)]
    if word := next((item for item in items if not cell_of(item)), None):
        raise source.error(number, rows.ABRIDGED if b"..." in items else f"{quote(word)} is not a cell")
    return [GridLine(number, b",".join(map(cell_of, items)), is_listed=True)]
