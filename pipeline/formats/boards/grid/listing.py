"""A board as Python, NumPy or JSON prints it: a list of rows, each a list of cells or a string."""

import re

from pipeline.formats.boards import rows
from pipeline.formats.boards.grid.lines import GridLine, Lines, cell_of
from pipeline.formats.streams import Source, quoted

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


def boards(source: Source, text: bytes) -> list[Lines]:
    """The rows of each board that is listed, the first under its titles; none if the text is no listing."""
    lines = rows.numbered(text) if b"]" in text or b")" in text else []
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
            raise source.error(number, rows.ABRIDGED if token[0] == b"..." else f"{quoted(token[0])} is not a row")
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
        raise source.error(number, rows.ABRIDGED if b"..." in items else f"{quoted(word)} is not a cell")
    return [GridLine(number, b",".join(map(cell_of, items)), is_listed=True)]
