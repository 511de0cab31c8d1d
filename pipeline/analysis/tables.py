"""A table of results, written as Markdown, CSV or LaTeX. Text from users stays text in each."""

import csv
import io
import re
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import pandas as pd

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, a bracket or star would be read as its argument
    "*": "{*}",
}


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    title: str
    caption: str
    frame: pd.DataFrame

    @property
    def header(self) -> list[str]:
        return [str(column) for column in self.frame.columns]

    @property
    def numeric(self) -> list[bool]:
        return [pd.api.types.is_numeric_dtype(kind) for kind in self.frame.dtypes]

    def cells(self, limit: int | None = None) -> list[list[str]]:
        return [[shown(value) for value in row] for row in self.frame.iloc[:limit].itertuples(index=False)]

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
        return line(self.header) + rule + "".join(map(line, self.cells()))

    def csv(self) -> str:
        """Numbers are unrounded. Text that a spreadsheet would run as a formula gets a leading quote."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        for row in (self.header, *self.frame.itertuples(index=False)):
            writer.writerow(
                "" if pd.isna(v) else f"'{v}" if isinstance(v, str) and v.lstrip()[:1] in tuple("=+-@") else v
                for v in row
            )
        return text.getvalue()

    def latex(self) -> str:
        """A `tabular` for the booktabs package."""

        def line(row: list[str]) -> str:
            return " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + " \\\\\n"

        columns = "".join("r" if numeric else "l" for numeric in self.numeric)
        body = f"\\toprule\n{line(self.header)}\\midrule\n{''.join(map(line, self.cells()))}\\bottomrule\n"
        return f"\\begin{{tabular}}{{{columns}}}\n{body}\\end{{tabular}}\n"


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
