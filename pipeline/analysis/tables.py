"""A table of results, written as Markdown, CSV or LaTeX. Text from users stays text in each."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, NamedTuple

import pandas as pd

from pipeline.analysis.latex import tabulars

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
