"""A table of results, and its forms as plain text, Markdown, CSV and LaTeX. Text from users is escaped in each."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.render import latex
from pipeline.core.text import escape_surrogates

Files = dict[str, Iterable[bytes]]  # the content for each path, in pieces, so a large table is never whole in memory

_MAX_MARKDOWN_ROWS, _MAX_LATEX_ROWS = 2000, 50
_CSV_ROWS_PER_PIECE = 5000
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&]|\b_|_\b")
_DETAIL = re.compile(r"(.* )?(instance_id|trial_id|parameters|path|command|command needs)")  # not for a paper
_FIELD = re.compile("{([^}]+)}")
_MIN_SHOWN_P = 0.001


class View(NamedTuple):
    """The first rows of a table, as a page or a paper shows them. `rows` has their positions in the frame.

    The rows of each of the `groups` are adjacent, and the first column names a row within its group.
    """

    columns: list[latex.Column]
    groups: list[str]
    rows: list[int]


@dataclass(frozen=True, eq=False)
class Table:
    """A table with its caption. `name` is the stem of its files, and its anchor on the page.

    CSV and Markdown have the frame as it is. On the page and in LaTeX, the columns that the template `group` names, as
    in "{family}, {layout}", become subheadings. Two columns whose names end in "low" and "high" become one interval,
    empty columns are left out, and so are `optional` ones that hold only zeros. `paper` is a narrower table to use for
    LaTeX, which sets `formulas` columns in math mode.

    If it takes several columns to name a row, the page joins them with the template `row_name`, so that they stay in
    view together. If each row is about one circuit or grid, `subjects` is a series of their numbers. `links` has the
    address that each row's name leads to, or None. Fractions have three significant digits, unless `decimals` fixes the
    digits after the point. In a caption, text between backticks is a formula.
    """

    name: str
    title: str
    caption: str
    frame: pd.DataFrame
    _: KW_ONLY
    group: str = ""
    row_name: str = ""
    optional: Sequence[str] = ()
    formulas: Sequence[str] = ()
    paper: "Table | None" = None
    subjects: Any = None
    links: Sequence[str | None] = ()
    decimals: int | None = None

    def with_paper_columns(self, headings: Mapping[str, str], caption: str | None = None) -> "Table":
        """Limit the LaTeX form to the `group` and those of these columns that the table has, under new headings."""
        columns = [*_FIELD.findall(self.group), *(name for name in headings if name in self.frame)]
        frame = self.frame[columns].rename(columns=headings)
        return replace(self, paper=replace(self, frame=frame, caption=caption or self.caption))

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
        columns = (self._format(name, column[:limit]) for name, column in zip(self.header, self._columns, strict=True))
        return list(map(list, zip(*columns, strict=True)))

    def _format(self, name: str, values: Iterable[Any]) -> list[str]:
        return list(map(format_count if name == "solved" else partial(format_value, decimals=self.decimals), values))

    def view(self, limit: int, joins_names: bool = True) -> View:
        head, grouped = self.frame.head(limit), _FIELD.findall(self.group)
        labels = _fill(self.group, head)
        if self.row_name and joins_names:
            names = pd.Series(_fill(self.row_name, head), head.index, name=_FIELD.sub(r"\1", self.row_name))
            head = pd.concat([names, head.drop(columns=_FIELD.findall(self.row_name))], axis=1)
        rows = np.argsort(pd.factorize(np.array(labels, object))[0], kind="stable").tolist()
        columns: list[latex.Column] = []
        for name, values in head.iloc[rows].items():
            is_numeric = pd.api.types.is_numeric_dtype(values)
            cells = self._format(name, values)
            if is_numeric and name == "p":
                cells = list(map(format_p, values))
            if name.endswith("high") and columns and columns[-1].heading == name.removesuffix("high") + "low":
                ends = zip(columns.pop().cells, cells, strict=True)
                name, cells = "95% interval", [f"{a or '?'} to {b or '?'}" if a or b else "" for a, b in ends]
            if name not in grouped:
                columns.append(latex.Column(name, cells, is_numeric, name in self.formulas))
        shown = [one for one in columns if set(one.cells) - {"", "0" if one.heading in self.optional else ""}]
        return View(shown or columns, [labels[row] for row in rows], rows)

    def files(self) -> Files:
        forms = {"md": [self.markdown()], "csv": self.csv_pieces(), "tex": [self.latex()]}
        paper = self.paper or self
        forms["caption.tex"] = [latex.caption(f"{paper.title}. {paper.caption}", f"tab:{self.name}")]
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
        note = f"\nThese are the first {_MAX_MARKDOWN_ROWS:,} of {len(self.frame):,} rows. The CSV file has them all.\n"
        return line(self.header) + rule + body + note * (len(self.frame) > _MAX_MARKDOWN_ROWS)

    def csv(self) -> str:
        """Return every row, unrounded. Text that a spreadsheet would run as a formula gets a leading quote."""
        return "".join(self.csv_pieces())

    def csv_pieces(self) -> Iterator[str]:
        yield _csv_lines([map(_defuse_formula, self.header)])
        for start in range(0, len(self.frame), _CSV_ROWS_PER_PIECE):
            pieces = (column[start : start + _CSV_ROWS_PER_PIECE] for column in self._columns)
            yield _csv_lines(zip(*map(_csv_values, pieces, self.numeric), strict=True))

    def latex(self) -> str:
        """Return one `tabular` for the booktabs package, with the rows and columns that fit a page."""
        table = self.paper or self
        columns, groups, _ = table.view(_MAX_LATEX_ROWS, joins_names=False)
        kept = [one for one in columns if self.paper or not _DETAIL.fullmatch(one.heading)]
        return latex.tabular(kept, groups, len(table.frame))


def _fill(template: str, frame: pd.DataFrame) -> list[str]:
    """Fill a template with the values of each row."""
    rows = frame[_FIELD.findall(template)].to_numpy(object)
    return [_FIELD.sub("{}", template).format(*map(format_value, row)).strip(", ") for row in rows]


def format_value(value: Any, decimals: int | None = None) -> str:
    """Format a value for people: on one line, and with three significant digits unless it is whole or large.

    >>> [format_value(value) for value in (12345, 0.012345, 999.7, 1.999, 2.0, 0.00001234, None, "a\\nb  c")]
    ['12,345', '0.0123', '1,000', '2.00', '2', '0.0000123', '', 'a b  c']
    """
    if pd.isna(value):
        return ""
    if isinstance(value, Integral):
        return f"{value:,}"
    if not isinstance(value, Real):
        return " ".join(str(value).splitlines())
    if not 1e-9 < abs(number := float(value)) < 1e15:
        return f"{number:.3g}" if decimals is None or number else f"{0:.{decimals}f}"
    if decimals is None:
        decimals = 0 if number.is_integer() else max(0, 2 - int(f"{number:.2e}".partition("e")[2]))
    return f"{number:,.{decimals}f}"


def format_count(value: Any) -> str:
    """Format a mean of counts, so that it looks whole only if it is.

    >>> [format_count(value) for value in (200.0, 599 / 3)]
    ['200', '199.67']
    """
    return format_value(value, 2 if isinstance(value, float) and round(value, 9) % 1 else None)


def format_p(value: float) -> str:
    return "" if pd.isna(value) else f"<{_MIN_SHOWN_P}" if value < _MIN_SHOWN_P else f"{value:.3f}"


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
