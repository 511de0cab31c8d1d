"""A table of results, written as Markdown, CSV or LaTeX. Text from users stays text in each."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import pandas as pd

# A table as LaTeX that fits the text block of an `article`, and needs no package but booktabs.
#
# Nothing is scaled, so the type stays legible. Widths are estimated from the characters, a little too generously. A
# header is stacked, and long text is wrapped. A table that is still too wide is cut into several, each with the columns
# that name the rows; one that is too long is cut into parts that fit a page:
#
#     name | a  b  c  d  e      ->      name | a  b  c        name | d  e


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


_MAX_MARKDOWN_ROWS, _MAX_LATEX_ROWS = 2000, 200
_CSV_ROWS_AT_ONCE = 5000


class Absent(NamedTuple):
    """A section that the rows cannot fill."""

    title: str
    why: str


@dataclass(frozen=True, eq=False)
class Table:
    """`terms` are the keys in `TERMS` of what it uses. Its first `keys` columns name a row.

    `subjects` has the row of the table of instances that each row is about, if they are about one.
    """

    name: str
    title: str
    caption: str
    frame: pd.DataFrame
    terms: Sequence[str] = ()
    keys: int = 1
    subjects: Any = None

    def or_absent(self, why: str) -> "Table | Absent":
        return self if len(self.frame) else Absent(self.title, why)

    def first_subjects(self, limit: int) -> list[int | None]:
        known: Any = [None] * limit if self.subjects is None else self.subjects.iloc[:limit]
        return [None if pd.isna(subject) else int(subject) for subject in known]

    @property
    def header(self) -> list[str]:
        return [str(column) for column in self.frame.columns]

    @cached_property
    def numeric(self) -> list[bool]:
        return [pd.api.types.is_numeric_dtype(kind) for kind in self.frame.dtypes]

    def cells(self, limit: int | None = None) -> list[list[str]]:
        columns = [map(shown, column) for _, column in self.frame.iloc[:limit].items()]
        return list(map(list, zip(*columns, strict=True)))

    def text(self, limit: int) -> str:
        """Aligned columns, for a terminal."""
        rows = [self.header, *self.cells(limit)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        pads = [(str.rjust if numeric else str.ljust) for numeric in self.numeric]
        lines = ["  ".join(pad(c, w) for pad, c, w in zip(pads, row, widths, strict=True)).rstrip() for row in rows]
        return "\n".join(lines + [f"... and {len(self.frame) - limit:,} more"] * (len(self.frame) > limit))

    def markdown(self) -> str:
        def line(row: list[str]) -> str:
            escaped = (re.sub(r"[\\`*\[\]<>|&]|\b_|_\b", r"\\\g<0>", cell) for cell in row)
            return "| " + " | ".join(escaped) + " |\n"

        rule = "|" + "".join("---:|" if numeric else "---|" for numeric in self.numeric) + "\n"
        return (
            line(self.header)
            + rule
            + "".join(map(line, self.cells(_MAX_MARKDOWN_ROWS)))
            + self._rest(_MAX_MARKDOWN_ROWS)
        )

    def csv_pieces(self) -> Iterator[str]:
        """Numbers are unrounded. Text that a spreadsheet would run as a formula gets a leading quote."""
        csv.writer(header := io.StringIO(), lineterminator="\n").writerow(map(_inert, self.header))
        yield header.getvalue()
        for start in range(0, len(self.frame), _CSV_ROWS_AT_ONCE):
            part = self.frame.iloc[start : start + _CSV_ROWS_AT_ONCE]
            columns = [
                column.array if numeric else pd.Series(map(_inert, column.astype(object)), dtype=object)
                for (_, column), numeric in zip(part.items(), self.numeric, strict=True)
            ]
            guarded = pd.DataFrame(dict(enumerate(columns)), copy=False)
            yield guarded.to_csv(header=False, index=False, lineterminator="\n")

    def csv(self) -> str:
        return "".join(self.csv_pieces())

    def latex(self) -> str:
        """For the booktabs package."""
        return tabulars(self.header, self.cells(_MAX_LATEX_ROWS), self.numeric, self.keys) + self._rest(_MAX_LATEX_ROWS)

    def _rest(self, limit: int) -> str:
        rows = len(self.frame)
        return f"\nThese are the first {limit:,} of {rows:,} rows. The CSV file has them all.\n" if rows > limit else ""


def _inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def shown(value: Any) -> str:
    """A value for people: one line, and three significant digits of a fraction.

    >>> [shown(value) for value in (12345, 0.012345, 1234.5, None, "a\\nb")]
    ['12,345', '0.0123', '1,234', '', 'a b']
    """
    if pd.isna(value):
        return ""
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return f"{value:,.0f}" if 1000 <= abs(float(value)) < 1e15 else f"{value:.3g}"
    return " ".join(str(value).split())
