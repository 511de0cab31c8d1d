"""The MINESWEEPER-BOARD format of ms-toollib's author: `key: value` lines, then `[real]`, `[view]` or both.

`[real]` is the full layout, and `[view]` is the position that the player sees.
"""

import re

from pipeline.formats.boards import layouts, rows, several
from pipeline.formats.boards.grid.lines import SQUARE, respelt
from pipeline.formats.boards.layouts import Minefield
from pipeline.formats.boards.several import GameChoice
from pipeline.formats.streams import Source
from pipeline.model.board import MAX_CELLS, Board

HEADER = re.compile(rb"^[ \t]*+# *+MINESWEEPER-BOARD\b", re.I | re.M)
_NOTATIONS = {
    b"[real]": rows.Notation(covered=b"", flag=b"*"),
    b"[view]": rows.Notation(covered=b"u?" + SQUARE, flag=b"fx@*"),  # X and @ are mines that a lost game shows
}
_ADVICE = "; a wrong flag marks a safe cell with no clue, which a position cannot hold"


def read(source: Source, game: GameChoice | None) -> Board | Minefield:
    """The view, if the file is of one game and has one. `game` counts the sections."""
    lines = [(number, line.strip(rows.SEPARATORS)) for number, line in rows.numbered(respelt(source))]
    sections = [index for index, (_, line) in enumerate(lines) if line.lower() in _NOTATIONS]
    headers = [index for index, (_, line) in enumerate(lines) if HEADER.match(line)]
    if not sections:
        raise source.error(None, "there is no [view] or [real] section")
    views = [index for index in sections if lines[index][1].lower() == b"[view]"]
    if game is None and len(views) == 1 and len(headers) <= 1:
        start = views[0]
    else:
        start = sections[several.chosen(source, [lines[index][0] for index in sections], game)]
    top = max((index for index in headers if index < start), default=0)
    end = min((index for index in sections + headers if index > start), default=len(lines))

    entries = ((number, *line.partition(b":")) for number, line in lines[top:start])
    metadata = {key.strip().lower(): (number, value.strip()) for number, key, _, value in entries}
    for key in (b"rows", b"columns", b"mines"):
        if key not in metadata:
            raise source.error(lines[start][0], f"no '{key.decode()}:' line comes before the board")
    height, width, total = (
        source.number(*metadata[key.encode()], key, MAX_CELLS) for key in ("rows", "columns", "mines")
    )
    body = [(number, line) for number, line in lines[start + 1 : end] if not line.startswith(b"# ")]
    has_wrong_flag = any(b"#" in line or "\u274c".encode() in line for _, line in body)
    notation = _NOTATIONS[lines[start][1].lower()]
    cells = rows.cells_of(source, body, notation, (height, width), _ADVICE * has_wrong_flag)
    return Board(cells, total) if start in views else layouts.from_cells(source, body, cells, total)
