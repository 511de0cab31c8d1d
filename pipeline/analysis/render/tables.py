"""A table of results, and its forms as plain text, Markdown, CSV and LaTeX. Text from users is escaped in each."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import pandas as pd

from pipeline.analysis.render.latex import latex_tabulars
from pipeline.core.text import escape_surrogates

Files = dict[str, Iterable[bytes]]  # the content for each path, in pieces, so a large table is never whole in memory

_MAX_MARKDOWN_ROWS, _MAX_LATEX_ROWS = 2000, 200
_CSV_ROWS_PER_PIECE = 5000
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&]|\b_|_\b")


class Absent(NamedTuple):
    """A section that the rows cannot fill, and the reason."""

    title: str
    why: str

    def files(self) -> Files:
        return {}


@dataclass(frozen=True, eq=False)
class Table:
    """A table with its caption. `name` is the stem of its files, and its anchor on the page.

    `terms` are the glossary entries to show beside it. The first `keys` columns identify a row. If each row is about
    one circuit or grid, `subjects` is a series of their numbers, and the page links to the table of instances.
    Fractions have three significant digits, unless `decimals` fixes the digits after the point.
    """

    name: str
    title: str
    caption: str
    frame: pd.DataFrame
    terms: Sequence[str] = ()
    keys: int = 1
    subjects: Any = None
    decimals: int | None = None

    @property
    def header(self) -> list[str]:
        return [str(column) for column in self.frame.columns]

    @cached_property
    def numeric(self) -> list[bool]:
        return [pd.api.types.is_numeric_dtype(kind) for kind in self.frame.dtypes]

    @cached_property
    def _columns(self) -> list[Any]:
        return [column.array for _, column in self.frame.items()]

    def cells(self, limit: int) -> list[list[str]]:
        """Return the first rows, formatted for people."""
        show = partial(format_value, decimals=self.decimals)
        return list(map(list, zip(*(map(show, column[:limit]) for column in self._columns), strict=True)))

    def first_subjects(self, limit: int) -> list[int | None]:
        subjects: Any = [None] * limit if self.subjects is None else self.subjects.iloc[:limit]
        return [None if pd.isna(subject) else int(subject) for subject in subjects]

    def files(self) -> Files:
        forms = {"md": [self.markdown()], "csv": self._csv_pieces(), "tex": [self.latex()]}
        return {f"tables/{self.name}.{suffix}": encode_text(texts) for suffix, texts in forms.items()}

    def text(self, limit: int) -> str:
        """Return the first rows in aligned columns, for a terminal."""
        rows = [self.header, *self.cells(limit)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        pads = [(str.rjust if numeric else str.ljust) for numeric in self.numeric]
        lines = ["  ".join(pad(c, w) for pad, c, w in zip(pads, row, widths, strict=True)).rstrip() for row in rows]
        if len(self.frame) > limit:
            lines.append(f"... and {len(self.frame) - limit:,} more")
        return "\n".join(lines)

    def markdown(self) -> str:
        def line(row: list[str]) -> str:
            return "| " + " | ".join(_MARKDOWN_SPECIAL.sub(r"\\\g<0>", cell) for cell in row) + " |\n"

        rule = "|" + "".join("---:|" if numeric else "---|" for numeric in self.numeric) + "\n"
        body = "".join(map(line, self.cells(_MAX_MARKDOWN_ROWS)))
        return line(self.header) + rule + body + self._truncation_note(_MAX_MARKDOWN_ROWS)

    def csv(self) -> str:
        """Return every row, unrounded. Text that a spreadsheet would run as a formula gets a leading quote."""
        return "".join(self._csv_pieces())

    def _csv_pieces(self) -> Iterator[str]:
        yield _csv_lines([map(_defuse_formula, self.header)])
        for start in range(0, len(self.frame), _CSV_ROWS_PER_PIECE):
            pieces = (column[start : start + _CSV_ROWS_PER_PIECE] for column in self._columns)
            yield _csv_lines(zip(*map(_csv_values, pieces, self.numeric), strict=True))

    def latex(self) -> str:
        """Return one or more `tabular` environments for the booktabs package."""
        tabulars = latex_tabulars(self.header, self.cells(_MAX_LATEX_ROWS), self.numeric, self.keys)
        return tabulars + self._truncation_note(_MAX_LATEX_ROWS)

    def _truncation_note(self, limit: int) -> str:
        rows = len(self.frame)
        return f"\nThese are the first {limit:,} of {rows:,} rows. The CSV file has them all.\n" if rows > limit else ""


def format_value(value: Any, decimals: int | None = None) -> str:
    """Format a value for people: on one line, and with three significant digits for a fraction.

    >>> [format_value(value) for value in (12345, 0.012345, 1234.5, None, "a\\nb")]
    ['12,345', '0.0123', '1,234', '', 'a b']
    """
    if pd.isna(value):
        return ""
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real) and decimals is not None:
        return f"{value:,.{decimals}f}"
    if isinstance(value, Real):
        return f"{value:,.0f}" if 1000 <= abs(float(value)) < 1e15 else f"{value:.3g}"
    return " ".join(str(value).split())


def encode_text(texts: Iterable[str]) -> Iterator[bytes]:
    return (escape_surrogates(text).encode() for text in texts)


def _csv_values(column: Any, is_numeric: bool) -> Iterable[object]:
    values = column.to_numpy(object, copy=True)
    values[column.isna()] = None
    return values if is_numeric else map(_defuse_formula, values)


def _csv_lines(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def _defuse_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
