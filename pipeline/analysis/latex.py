"""A table as LaTeX that fits the text block of an `article`, and needs no package but booktabs.

Nothing is scaled, so the type stays legible. Widths are estimated from the characters, a little too generously. A
header is stacked, and long text is wrapped. A table that is still too wide is cut into several, each with the columns
that name the rows; one that is too long is cut into parts that fit a page:

    name | a  b  c  d  e      ->      name | a  b  c        name | d  e
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

# In points, at \footnotesize in a 10 pt article.
_TEXT_WIDTH, _GAP = 345, 6
_WIDE, _CAPITAL, _USUAL, _THIN = 8.9, 6.8, 4.8, 3.4
_MAX_TEXT_COLUMN, _MAX_KEY_COLUMNS, _LEAST_HEADER = 130, 190, 34
_MAX_LINES = 44
_MAX_CELL_LENGTH = 240

_ESCAPES = {
    **{char: "\\" + char for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",  # after a line break, a bracket or star would be read as its argument
    "*": "{*}",
}
_KNOWN_LETTERS = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"


class _Column(NamedTuple):
    header: list[str]
    cells: list[str]
    is_numeric: bool
    width: float
    is_wrapped: bool

    @property
    def specifier(self) -> str:
        return f"p{{{self.width:.0f}pt}}" if self.is_wrapped else "r" if self.is_numeric else "l"


def tabulars(header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool], keys: int) -> str:
    """The first `keys` columns name the rows."""
    keys = min(keys, len(header))
    needed = [max(_width(_settable(row[place])) for row in (header, *rows)) for place in range(keys)]
    most = [_fair_share(needed, _MAX_KEY_COLUMNS) if place < keys else _MAX_TEXT_COLUMN for place in range(len(header))]
    columns = [
        _column(header[place], [row[place] for row in rows], numeric[place], most[place])
        for place in range(len(header))
    ]
    parts = [_tabular(group, span) for group in _groups(columns[:keys], columns[keys:]) for span in _spans(group)]
    return f"{{\\footnotesize\\setlength{{\\tabcolsep}}{{{_GAP // 2}pt}}\n" + "\\medskip\n".join(parts) + "}\n"


def _fair_share(needs: list[float], room: float) -> float:
    """The widest that any may be, so that together they fit. What the narrow ones leave goes to the others."""
    for served, need in enumerate(sorted(needs)):
        if need > (share := room / (len(needs) - served)):
            return share
        room -= need
    return max(needs, default=0)


def _settable(text: str) -> str:
    """With the code point in place of each character that pdfLaTeX's default fonts may lack."""
    spelt = "".join(char if " " <= char <= "~" or char in _KNOWN_LETTERS else f"<U+{ord(char):04X}>" for char in text)
    return spelt if len(spelt) <= _MAX_CELL_LENGTH else spelt[: _MAX_CELL_LENGTH - 3] + "..."


def _width(text: str) -> float:
    return sum(map(_char_width, text))


@lru_cache
def _char_width(char: str) -> float:
    if char in " .,:;ijl!'()[]|-":
        return _THIN
    if char in "mwMW%ÆæØ":
        return _WIDE
    return _USUAL if char.islower() or char.isdigit() else _CAPITAL


def _column(title: str, texts: list[str], is_numeric: bool, most: float) -> _Column:
    cells = list(map(_settable, texts))
    needed = max(map(_width, cells), default=0)
    header = _stacked(_settable(title), max(_LEAST_HEADER, min(needed, most)), most)
    width = max([min(needed, most), *map(_width, header)])
    return _Column(header, cells, is_numeric, width, is_wrapped=needed > width)


def _stacked(title: str, width: float, most: float) -> list[str]:
    """Lines of about `width`, and never more than `most`."""
    lines: list[str] = []
    longest = max(1, int(most // _WIDE))
    for word in title.split():
        for piece in [word] if _width(word) <= most else re.findall(f".{{1,{longest}}}", word):
            if lines and _width(f"{lines[-1]} {piece}") <= width:
                lines[-1] += f" {piece}"
            else:
                lines.append(piece)
    return lines


def _groups(keys: list[_Column], others: list[_Column]) -> Iterator[list[_Column]]:
    group = list(keys)
    for column in others:
        if len(group) > len(keys) and sum(one.width + _GAP for one in (*group, column)) > _TEXT_WIDTH:
            yield group
            group = list(keys)
        group.append(column)
    yield group


def _spans(columns: list[_Column]) -> Iterator[range]:
    """The rows of each part."""
    start, header_lines = 0, max(len(column.header) for column in columns)
    lines, rows = header_lines, len(columns[0].cells)
    for row in range(rows):
        height = max(1 + int(1.3 * _width(one.cells[row]) // one.width) if one.is_wrapped else 1 for one in columns)
        if row > start and lines + height > _MAX_LINES:
            yield range(start, row)
            start, lines = row, header_lines
        lines += height
    yield range(start, rows)


def _escaped(text: str, breaks: str = "") -> str:
    """No two characters join into another, as `--` and ``?` `` would."""
    return re.sub(r"(?<=[-`'!?])(?=[-`'])", "{}", breaks.join(_ESCAPES.get(char, char) for char in text))


def _cell(text: str, column: _Column) -> str:
    if not column.is_wrapped:
        return _escaped(text)
    words = [_escaped(word, r"\hskip0pt{}" if _width(word) > column.width else "") for word in text.split()]
    return r"\raggedright " + " ".join(words)


def _heading(column: _Column) -> str:
    lines = list(map(_escaped, column.header))
    side = "r" if column.is_numeric else "l"
    return f"\\shortstack[{side}]{{" + r"\\".join(lines) + "}" if len(lines) > 1 else "".join(lines)


def _tabular(columns: list[_Column], rows: range) -> str:
    # \raggedright takes over \\ within its cell.
    end = " \\tabularnewline\n" if columns[-1].is_wrapped else " \\\\\n"
    body = "".join(" & ".join(_cell(column.cells[row], column) for column in columns) + end for row in rows)
    return (
        f"\\noindent\\begin{{tabular}}{{{''.join(column.specifier for column in columns)}}}\n\\toprule\n"
        f"{' & '.join(map(_heading, columns))}{end}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\\par\n"
    )
