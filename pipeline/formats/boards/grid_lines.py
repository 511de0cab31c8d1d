"""The first step in reading a plain grid: turn its text into lines in which each cell is one byte.

Emoji, numeric codes and the listings that Python prints are all reduced to the same symbols, and comments and rules are
dropped. A `GridLine` says what one line could be. `grid_readings` decides what each line is.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property, lru_cache

from pipeline.formats.boards import rows
from pipeline.formats.boards.rows import COMMENTS, SEPARATORS
from pipeline.formats.io import Source, quote

# The meaning of -1 and of a square emoji depends on the notation, so each gets a byte that UTF-8 never uses.
MINUS_ONE, SQUARE = b"\xfe", b"\xff"
_SYMBOLS = rows.SYMBOLS + b"-_" + MINUS_ONE + SQUARE
_CODES = {10: b"?", 11: b"F", -1: MINUS_ONE, -2: b"F"} | {digit: b"%d" % digit for digit in range(10)}
_JOINTS = dict.fromkeys([*range(0x250C, 0x254C), *range(0x2552, 0x256D)], "+")  # corners of a drawn frame
_KEYCAP_MARKS = "\ufe0e\ufe0f\u20e3"  # these follow a digit to make it an emoji
_PLAIN_SIGNS = _JOINTS | str.maketrans("⚑⚐⛳🚩💣💥❓❔│┃║─━═", "FFFF**??|||===", _KEYCAP_MARKS)
_SQUARES = re.compile("[⬛⬜■-▢◻-◾█░-▓🔲🔳🟥-🟫]")
_NUMBER = re.compile(rb"-?(?:0|[1-9]\d?)(?:\.\d{0,30})?(?:e[+-]\d\d)?", re.I)
_DECIMAL_COMMA = re.compile(rb'(?<![^;\t ])("?-?\d+),0+(?=[" ]*+(?:[;\t]|$))')
_LABELLED = re.compile(rb'\|?[ "]*+([^ \t,;|":]*+:?)[ "]*+([\t,;|]?) *+(.*)')  # label, divider and the rest
_MAX_HEADING = 200  # bytes in a line that gives a size or a total
_KEY = (
    rb"(?:(?P<mines>(?:(?:total|number of|num|n)[ _]?)?(?:mines?|bombs?)(?:[ _](?:total|count))?|total(?= ?[:=]))"
    rb"|(?P<rows>rows?|height)|(?P<cols>col(?:umn)?s?|width))"
)
# The ways to state a size or a total: `9 x 9`, `Mines: 10`, `10 mines` and our own `Position: 3 rows`.
_STATEMENTS = [
    re.compile(statement + rb'\b(?:[ \t,;"\[\]().]|x )*')
    for statement in (
        rb"(?:size[ :=]*)?(?P<side>\d{1,10}) ?x ?(?P<other_side>\d{1,10})",
        _KEY + rb'[ \t:=,;"]+(?P<value>\d{1,10})',
        rb"(?P<value>\d{1,10}) " + _KEY,
        rb"(?P<position>position): (?P<value>\d{1,10}) (?P<rows>rows?)",
    )
]

# Listings
_LISTING_PREFIX = rb"(?:[\w.]++[ \t]*+=\s*+)?+(?:[\w.]++\()?+"  # board = np.array(
_LISTING_START = re.compile(rb"^[ \t]*+" + _LISTING_PREFIX + rb"[\[(]\s*+(?:#.*+\s*+)?+[\[('\"\d-]", re.M)
_LISTING_COMMENT = re.compile(rb"""(?<!['"#\w?])#(?!['"]).*|^[ \t]*+(?://|%).*""", re.M)
# What surrounds the brackets: `board =`, `np.array`, `dtype=...` and `shape=(...)`.
_LISTING_DECORATION = re.compile(
    rb"(?<![\w.])(?:[\w.]++[ \t]*+=[ \t]*+(?=\s*+[\w.]*+[\[(](?!\d+, \d+\)))|[\w.]++(?=\(\s*+[\[(]))"
    rb"|\b(?:dtype ?= ?[\w.<>'\"]++|shape=\(\d+, \d+\))"
)
_NUMPY_SCALAR = re.compile(rb"\b(?:np|numpy)\.\w++\(([^()]*+)\)")
_LISTING_TOKEN = re.compile(rb"[\[(](?P<row>[^\[\]()]*+)[\])]|[\[\]()]|[^\s,;\[\]()]+")
_LISTING_ITEM = re.compile(rb"""'([^']*+)'|"([^"]*+)"|([^\s,]+)""")


@lru_cache(maxsize=256)
def cell_of(word: bytes) -> bytes:
    """Return the symbol of the cell that a word stands for, or b"" if it is not a cell.

    >>> [cell_of(word) for word in (b"F", b"2.", b"1.000e+01", b"-2", b"#in", b"2.5", b"12")]
    [b'F', b'2', b'?', b'F', b'#', b'', b'']
    """
    if _NUMBER.fullmatch(word) and float(word).is_integer():
        return _CODES.get(int(float(word)), b"")
    return word[:1] if (len(word) == 1 and word in _SYMBOLS) or re.fullmatch(rb"#[a-z]\w*", word) else b""


@dataclass
class GridLine:
    """One line of a plain grid, with the ways in which it could be read.

    `3 | 1 ? F` has four `cells`. It also has the `label` 3, the `divider` |, and a `rest` of three cells.
    """

    number: int
    text: bytes
    is_listed: bool = False  # whether it is a row of a listing, which cannot be a size line
    gap: int = 0  # the number of blank lines, comments and plain rules just above it

    @cached_property
    def cells(self) -> bytes:
        """One symbol for each cell, or b"" if the line is not a row of cells."""
        if rows.has_empty_field(self.text) or re.fullmatch(rb"20\d\d-\d\d-\d\d", self.text):  # a date is a title
            return b""
        if rows.is_separated(self.text) and rows.has_long_word(self.text):
            if not cell_of(
                rows.words(self.text.lstrip(SEPARATORS)[:_MAX_HEADING])[0]
            ):  # spares a labelled row the rest
                return b""
            symbols = list(map(cell_of, rows.words(self.text)))
            return b"".join(symbols) if all(symbols) else b""
        bare = self.text.translate(None, SEPARATORS)
        return cell_of(self.text) if bare.translate(None, _SYMBOLS) else bare

    @cached_property
    def width(self) -> int:
        return len(self.cells) or rows.width_of(self.text)

    @property
    def shape(self) -> tuple[int, bool, bool]:
        """The width and the style of the line, which all rows of one grid share."""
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
        """The rest as a single cell, if it could be one: `3,10` may hold one cell or two, but `3: 10` holds two."""
        return b"" if self.divider in b":|" else cell_of(self.rest.text.strip(b'"'))

    @property
    def is_set_off(self) -> bool:
        """Whether the first field has a divider that the other fields lack, as in `3 | 1 ? F`."""
        return self.divider == b":" or (
            self.divider not in self.rest.text and self.rest.width > 1 and not self.lone_cell
        )

    @cached_property
    def numbers(self) -> tuple[int, ...]:
        """The numbers on a line that holds only whole numbers, such as `9 9 10` or `9x9`."""
        if self.is_listed or len(self.text) > _MAX_HEADING:
            return ()
        words = rows.fields(re.sub(rb"(?<=\d) ?[xX] ?(?=\d)", b" ", self.text))
        return tuple(map(int, words)) if all(re.fullmatch(rb"0|[1-9]\d*", word) for word in words) else ()

    @cached_property
    def stated(self) -> dict[str, int]:
        """The sizes and the total that the line states in words, if it holds nothing else.

        >>> GridLine(1, b"Rows: 3, 4 columns; mines=2").stated, GridLine(1, b"Mines left: 2").stated
        ({'rows': 3, 'cols': 4, 'mines': 2}, {})
        """
        if len(self.text) > _MAX_HEADING or self.cells or self.numbers:
            return {}
        text = self.text.lower().lstrip(b"[(" + SEPARATORS)
        stated: dict[str, int] = {}
        while match := next(filter(None, (pattern.match(text) for pattern in _STATEMENTS)), None):
            found = {name: word for name, word in match.groupdict().items() if word}
            stated |= {name: int(found.get("value", word)) for name, word in found.items() if name != "value"}
            text = text[match.end() :]
        return {} if text else stated

    def resembles(self, row: "GridLine") -> bool:
        """Return whether this may be a damaged row of the same grid as `row`, and so must not be skipped."""
        bare, fields = self.text.translate(None, SEPARATORS), rows.fields(self.text) or [b""]
        foreign = len(bare.translate(None, _SYMBOLS))
        if (abs(len(bare) - row.width) <= 1 and foreign <= max(1, row.width // 4)) or (fields[1:] and not foreign):
            return True  # a row with a typing error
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
        """The reason why the line is not a row, for an error message."""
        word = self.text.strip(SEPARATORS)
        if not rows.is_separated(word) and (foreign := word.translate(None, _SYMBOLS)):
            return rows.describe_bad_symbol(word, word.index(foreign[0]))
        wrong = [field for field in rows.fields(self.text) if not all(map(cell_of, rows.words(field)))]
        wrong.sort(key=lambda field: (field != b"...", not field.translate(None, _SYMBOLS)))
        return rows.describe_bad_word(wrong[0]) if wrong else rows.EMPTY_CELL


Lines = list[GridLine]


# From text to lines


def normalise_symbols(source: Source) -> bytes:
    """Return the text with plain symbols for emoji and box characters, and with each label and number as one word."""
    text = source.text
    if not text.isascii():
        plain = unicodedata.normalize("NFKC", text.decode()).translate(_PLAIN_SIGNS)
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
    """Write 0 for each space in minesolve's notation, and in a Google CTF grid that has no 0."""
    if b" " not in text:
        return text
    lines = text.split(b"\n")
    grid = [line for line in lines if line and not line.translate(None, rows.SYMBOLS + SEPARATORS) and line[:1] != b"#"]
    used = set(rows.symbols_in(grid))
    looks_like_ctf = set(b"9b") <= used <= set(b"123456789b" + SEPARATORS)
    is_ctf = (format == "ctf" and ord("0") not in used) or (not format and looks_like_ctf)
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
    """Return the lines that are neither comments nor rules, each with the gap above it."""
    lines = [GridLine(*line) for line in rows.numbered_lines(text)]
    doubtful = {line.number for line in lines if line.text.startswith(COMMENTS) or not line.text.strip(b'-_=+:|,; \t"')}
    # The other rows show what a doubtful line, which looks like a comment or a rule, must be like to be a row.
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
    """Return whether a line that looks like a comment or a rule is a row. `used` has the other rows' symbols."""
    fits, covered = bool(line.cells) and line.shape == sample.shape, used & set(b"?hx.9#" + MINUS_ONE + SQUARE)
    if re.match(rb"#(?:N/A|[A-Z/0]{3,6}[!?])[,;\t]", line.text):  # a spreadsheet's error, which must be reported
        return True
    if line.text.startswith(b"#"):  # a covered cell, unless the other rows write those differently
        if ord("#") in used or not (covered or used & set(b"*-_")):
            return fits or (line.resembles(sample) and not re.match(rb"#$|#+ .*[A-Za-z]{2}", line.text))
        if fits and line.cells.strip(b"#") and b"x" not in line.cells:
            raise source.error(
                line.number,
                "this line is ambiguous: if it is a row, write ? in place of #; if it is a comment, start it with //",
            )
        return False

    # What is left is a line of dashes or underscores. Those are cells in some notations.
    if not fits or ord(".") in used or format == "ctf":
        return False
    if format in ("hakank", "minesweepr") or used & set(b"-_"):
        return True
    if format is None and not (covered and ord("0") in used and not rows.is_separated(line.text)):
        if (rows.is_separated(line.text) or line.width == 1) and not covered:
            return True
        raise source.error(
            line.number, f"{quote(line.text)} is ambiguous: it could be a separator line or a row of cells"
        )
    return format == "layout"


# Listings


def parse_listing(source: Source, text: bytes) -> list[Lines]:
    """Parse boards as Python, NumPy or JSON prints them: lists of rows, each a list of cells or a string.

    Return the rows of each board, with any titles before those of the first. Return [] if the text is not a listing.
    """
    lines = rows.numbered_lines(text) if b"]" in text or b")" in text else []
    last = next((line for _, line in reversed(lines) if not line.startswith(rows.COMMENTS)), b"")
    is_closed = _LISTING_COMMENT.sub(b"", last).rstrip(b" \t,;").endswith((b"]", b")")) and not last.endswith(
        b"columns]"
    )
    if not is_closed or (start := _LISTING_START.search(text)) is None:
        return []
    number, position = text.count(b"\n", 0, start.start()) + 1, 0
    titles = [GridLine(n, line) for n, line in lines if n < number and not re.match(rb"[#%]|//|[-=_]+$", line)]
    text = _NUMPY_SCALAR.sub(rb"\1", _LISTING_COMMENT.sub(b"", text[start.start() :]))
    text = _LISTING_DECORATION.sub(lambda match: b"\n" * match[0].count(b"\n"), text)
    found: list[Lines] = [[]]
    opened = b""
    for token in _LISTING_TOKEN.finditer(text):
        number, position = number + text.count(b"\n", position, token.start()), token.start()
        if token["row"] is not None:
            found[-1] += _listed_rows(source, number, token["row"], is_nested=opened.endswith(b"["))
        elif token[0] in (b"[", b"(") or (token[0] in (b"]", b")") and opened):
            opened = opened + token[0] if token[0] in b"[(" else opened[:-1]
            found.append([])  # rows belong to one board unless a bracket comes between them
        else:
            raise source.error(number, rows.ABRIDGED if token[0] == b"..." else f"{quote(token[0])} is not a row")
    if opened:
        raise source.error(number, "a bracket is never closed, so the list may be cut short")
    return [board if index else titles + board for index, board in enumerate(filter(None, found))]


def _listed_rows(source: Source, number: int, text: bytes, is_nested: bool) -> Lines:
    """Parse the text between two brackets, which is either the cells of one row or a string for each row."""
    items = list(map(b"".join, _LISTING_ITEM.findall(text)))
    if not items or not all(map(bytes.strip, items)):
        raise source.error(number, rows.EMPTY_CELL if items else "a row has no cells")
    if not is_nested and all(not bare for *_, bare in _LISTING_ITEM.findall(text)) and min(map(len, items)) > 1:
        lines = enumerate(text.split(b"\n"), number)
        return [
            GridLine(n, b"".join(item), is_listed=True) for n, line in lines for item in _LISTING_ITEM.findall(line)
        ]
    if word := next((item for item in items if not cell_of(item)), None):
        raise source.error(number, rows.ABRIDGED if b"..." in items else f"{quote(word)} is not a cell")
    return [GridLine(number, b",".join(map(cell_of, items)), is_listed=True)]
