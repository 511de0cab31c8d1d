"""Tables as LaTeX."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

# LaTeX that fits the text block of an `article`, and needs no package but booktabs.
#
# Nothing is scaled, so the type stays legible. Widths are estimated from the characters, a little too generously.
# Headings are stacked on several lines, and long text is wrapped. A table that is still too wide is cut into several,
# which each repeat the key columns. One that is too long is cut into parts that fit a page.
#
#     name | a  b  c  d  e      ->      name | a  b  c        name | d  e

# Widths in points, at \footnotesize in a 10 pt article.
_TEXT_WIDTH, _COLUMN_GAP = 345, 6
_WIDE_CHAR, _CAPITAL_CHAR, _USUAL_CHAR, _THIN_CHAR = 8.9, 6.8, 4.8, 3.4
_MAX_COLUMN_WIDTH, _MAX_KEYS_WIDTH, _MIN_HEADING_WIDTH = 130, 190, 34
_LINES_PER_PAGE = 44
_MAX_CELL_LENGTH = 240

_LATEX_ESCAPES = {
    **{char: "\\" + char for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",  # after a line break, a bracket or a star would be read as its argument
    "*": "{*}",
}
_MAYBE_NOT_IN_FONT = re.compile("[^ -~ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ]")


class _LatexColumn(NamedTuple):
    heading: list[str]  # one string for each line
    cells: list[str]
    is_numeric: bool
    width: float
    is_wrapped: bool

    @property
    def specifier(self) -> str:
        return f"p{{{self.width:.0f}pt}}" if self.is_wrapped else "r" if self.is_numeric else "l"


def latex_tabulars(header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool], keys: int) -> str:
    texts = [list(map(_to_latex_font, column)) for column in zip(header, *rows, strict=True)]
    key_width = _fair_share([max(map(_text_width, column)) for column in texts[:keys]], _MAX_KEYS_WIDTH)
    columns = [
        _lay_out_column(title, cells, numeric[index], key_width if index < keys else _MAX_COLUMN_WIDTH)
        for index, (title, *cells) in enumerate(texts)
    ]
    groups = _split_columns(columns[:keys], columns[keys:])
    parts = [_tabular(group, page) for group in groups for page in _split_rows(group)]
    return f"{{\\footnotesize\\setlength{{\\tabcolsep}}{{{_COLUMN_GAP // 2}pt}}\n" + "\\medskip\n".join(parts) + "}\n"


def _to_latex_font(text: str) -> str:
    """Truncate a text, and spell out as a code point each character that pdfLaTeX's default fonts may lack."""
    spelt = _MAYBE_NOT_IN_FONT.sub(lambda match: f"<U+{ord(match[0]):04X}>", text)
    return spelt if len(spelt) <= _MAX_CELL_LENGTH else spelt[: _MAX_CELL_LENGTH - 3] + "..."


def _fair_share(widths: list[float], room: float) -> float:
    """Return the largest cap on these widths under which they fit in `room`. Narrow columns leave room for others."""
    for num_served, width in enumerate(sorted(widths)):
        if width > (share := room / (len(widths) - num_served)):
            return share
        room -= width
    return max(widths, default=0)


def _text_width(text: str) -> float:
    return sum(map(_char_width, text))


@lru_cache
def _char_width(char: str) -> float:
    if char in " .,:;ijl!'()[]|-":
        return _THIN_CHAR
    if char in "mwMW%ÆæØ":
        return _WIDE_CHAR
    return _USUAL_CHAR if char.islower() or char.isdigit() else _CAPITAL_CHAR


def _lay_out_column(title: str, cells: list[str], is_numeric: bool, max_width: float) -> _LatexColumn:
    needed = max(map(_text_width, cells), default=0)
    heading = _wrap_heading(title, max(_MIN_HEADING_WIDTH, min(needed, max_width)), max_width)
    width = max([min(needed, max_width), *map(_text_width, heading)])
    return _LatexColumn(heading, cells, is_numeric, width, is_wrapped=needed > width)


def _wrap_heading(title: str, width: float, max_width: float) -> list[str]:
    """Break a heading into lines of about `width`. A word is broken only if it is wider than `max_width`."""
    lines: list[str] = []
    longest = max(1, int(max_width // _WIDE_CHAR))
    for word in title.split():
        for piece in [word] if _text_width(word) <= max_width else re.findall(f".{{1,{longest}}}", word):
            if lines and _text_width(f"{lines[-1]} {piece}") <= width:
                lines[-1] += f" {piece}"
            else:
                lines.append(piece)
    return lines


def _split_columns(keys: list[_LatexColumn], others: list[_LatexColumn]) -> Iterator[list[_LatexColumn]]:
    """Yield groups of columns that fit the text width. Each begins with the key columns."""
    group = list(keys)
    for column in others:
        if len(group) > len(keys) and sum(one.width + _COLUMN_GAP for one in (*group, column)) > _TEXT_WIDTH:
            yield group
            group = list(keys)
        group.append(column)
    yield group


def _split_rows(columns: list[_LatexColumn]) -> Iterator[range]:
    """Yield ranges of rows that fit a page."""
    start, heading_lines = 0, max(len(column.heading) for column in columns)
    lines, num_rows = heading_lines, len(columns[0].cells)
    wrapped = [column for column in columns if column.is_wrapped]
    for row in range(num_rows):
        height = 1 + max((int(1.3 * _text_width(one.cells[row]) // one.width) for one in wrapped), default=0)
        if row > start and lines + height > _LINES_PER_PAGE:
            yield range(start, row)
            start, lines = row, heading_lines
        lines += height
    yield range(start, num_rows)


def _tabular(columns: list[_LatexColumn], rows: range) -> str:
    end = " \\tabularnewline\n" if columns[-1].is_wrapped else " \\\\\n"  # \raggedright redefines \\ within its cell
    body = "".join(" & ".join(_latex_cell(column.cells[row], column) for column in columns) + end for row in rows)
    return (
        f"\\noindent\\begin{{tabular}}{{{''.join(column.specifier for column in columns)}}}\n\\toprule\n"
        f"{' & '.join(map(_latex_heading, columns))}{end}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\\par\n"
    )


def _latex_heading(column: _LatexColumn) -> str:
    lines = list(map(_escape_latex, column.heading))
    side = "r" if column.is_numeric else "l"
    return f"\\shortstack[{side}]{{" + r"\\".join(lines) + "}" if len(lines) > 1 else "".join(lines)


def _latex_cell(text: str, column: _LatexColumn) -> str:
    if not column.is_wrapped:
        return _escape_latex(text)
    # A word that is wider than its column may be broken between any two characters.
    words = [_escape_latex(word, r"\hskip0pt{}" if _text_width(word) > column.width else "") for word in text.split()]
    return r"\raggedright " + " ".join(words)


def _escape_latex(text: str, separator: str = "") -> str:
    """Escape special characters, and prevent ligatures such as `--`."""
    return re.sub(r"(?<=[-`'!?])(?=[-`'])", "{}", separator.join(_LATEX_ESCAPES.get(char, char) for char in text))
