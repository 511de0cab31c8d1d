"""What the symbols of a grid stand for. The notations disagree about `.`, `*`, `x` and `9`."""

import numpy as np

from pipeline.base.arrays import Ints
from pipeline.boards.board import FLAG, neighbour_counts
from pipeline.formats.boards import layouts, rows
from pipeline.formats.boards.grid.attempt import GridAttempt
from pipeline.formats.boards.rows import Line, Notation

_TEXT = Notation(covered=b"?h#", flag=b"f")
NOTATIONS = {
    "text": _TEXT,
    "csv": _TEXT,
    "hakank": Notation(covered=b".-_?h#", flag=b"f*"),
    "minesweepr": Notation(covered=b"x?h#", flag=b"*f", zero=b".-_"),
    "ctf": Notation(covered=b"9?h", flag=b"bf", zero=b" "),
    "layout": Notation(covered=b"", flag=b"*x9b", zero=b".-_"),  # its flags are the mines
}
_BLANKS, _COVERED, _CLUES = set(b".-_"), set(b"?h#"), set(b"12345678")
_DOT, _CROSS, _STAR, _ZERO = b".x*0"


def symbols_in(cells: list[Line]) -> bytes:
    """Each symbol that is used, once, in lower case."""
    seen = b""
    for _, row in cells:
        while new := row.translate(None, seen):
            seen += bytes(set(new[:1000]))
            row = new
    return bytes(sorted(set(seen.lower())))


def told(attempt: GridAttempt, cells: list[Line], used: bytes, is_hakank: bool) -> str:
    """The notation, from the symbols. `is_hakank` says that the grid is under that notation's header."""
    symbols = set(used)
    blanks = symbols & _BLANKS
    if _STAR in symbols and symbols <= {_STAR, _ZERO} | _CLUES | _BLANKS:
        return "layout"
    if symbols >= set(b"9b") and symbols <= set(b"0123456789b"):
        return "ctf"
    if is_hakank and _CROSS not in symbols:
        return "hakank"
    if symbols in ({_CROSS, _DOT}, set(b"01")):
        mine = "x" if _CROSS in symbols else "1"
        attempt.note(cells[0][0], f"this was read as a position; use --format layout if each {mine} is a mine")
    if not blanks:
        return "minesweepr" if _CROSS in symbols and not symbols & _COVERED else "text"
    if blanks == {_DOT} and _CROSS in symbols and not symbols & {_ZERO, *_COVERED}:
        return "minesweepr"
    blank = _DOT if _DOT in blanks else min(blanks)
    number = next(number for number, row in cells if blank in row)
    if _DOT not in blanks and len(blanks) == 1 and not symbols & {_CROSS, _STAR, *_COVERED}:
        if _ZERO not in symbols:
            attempt.note(number, f"{chr(blank)!r} was read as a covered cell; use --format minesweepr if it is a zero")
        return "hakank"
    if remedies := _remedies(blank, used):
        raise attempt.source.error(number, f"{chr(blank)!r} is ambiguous: {remedies}")
    return "minesweepr"  # which fails on the symbol that no notation has


def _remedies(symbol: int, used: bytes, names: tuple[str, ...] = ("hakank", "minesweepr")) -> str:
    """Those of the notations that would read the whole grid, with what each makes of the symbol."""
    remedies = []
    for name in names:
        notation = NOTATIONS[name]
        if notation.knows(used):
            meaning = "a covered cell" if symbol in notation.covered else "a zero"
            if symbol in notation.flag:
                meaning = "a mine in a full layout" if name == "layout" else "a flag"
            remedies.append(f"--format {name} if it is {meaning}")
    return "use " + ", or ".join(remedies) if remedies else ""


def advice(name: str, cells: list[Line], used: bytes, is_spaced: bool) -> str:
    """For the first symbol that the notation lacks. `is_spaced` says that the rows have spaces in them."""
    notation = NOTATIONS[name]
    if notation.knows(used):
        return ""
    row = next(row for _, row in cells if not notation.knows(row))
    if row.isascii() and 2 * len(row.translate(None, rows.SYMBOLS + b"-_")) > len(row) > 2:
        return "; if the line is a remark, start it with //"
    symbol = row.lower()[row.translate(notation.table).find(rows.FOREIGN)]
    names = ("minesweepr",) if symbol == _STAR else ("hakank", "minesweepr")
    spaces_would_be_zeros = is_spaced and _ZERO not in used
    remedies = _remedies(symbol, used, (*names, *([] if spaces_would_be_zeros else ["ctf"]), "layout"))
    return f"; {remedies}" if remedies else "; write ? for a covered cell and F for a flag"


def layout_of(attempt: GridAttempt, values: Ints, cells: list[Line], used: bytes) -> layouts.Minefield:
    """The mines of a grid in the `layout` notation. If it shows any clues, they must all be right."""
    layouts.check_size(attempt.source, cells[0][0], *values.shape)
    if used == b"01":
        return layouts.Minefield(values == 1)
    mines = values == FLAG
    if _CLUES & set(used) and (wrong := ~mines & (values != neighbour_counts(mines))).any():
        row, col = np.argwhere(wrong)[0]
        cause = f"column {col + 1} does not count the mines around it, so this is not a full layout"
        blank = min(set(used) & _BLANKS, default=None)
        if blank is None:
            remedy = "; --format minesweepr reads it as a position" if NOTATIONS["minesweepr"].knows(used) else ""
        else:
            remedy = f"; for a position, say what {chr(blank)!r} is: {_remedies(blank, used) or 'write ? or 0'}"
        raise attempt.source.error(cells[row][0], cause + remedy)
    if attempt.format is None:
        attempt.note(cells[0][0], f"this was read as a full layout with {mines.sum():,} mines")
    return layouts.Minefield(mines)
