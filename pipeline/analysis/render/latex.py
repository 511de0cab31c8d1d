"""LaTeX for a paper: a table as one booktabs `tabular`, a caption, and a formula in math mode.

Nothing is scaled, so the type stays legible, and no other package is needed. A table is fitted to one column of a
two-column `article` if it can be, and otherwise to the text block of a one-column one. Widths are estimated from the
characters, a little too generously. Headings are stacked and long text is wrapped. The columns and rows that still do
not fit are left out, and a last row says so.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pipeline.core.text import counted

# Widths in points, at \footnotesize in a 10 pt article.
_COLUMN_WIDTH, _TEXT_WIDTH, _GAP = 229, 345, 6
_WIDE_CHAR, _CAPITAL_CHAR, _USUAL_CHAR, _THIN_CHAR = 8.9, 6.8, 4.6, 3.4
_MIN_WRAPPED_WIDTH, _MIN_FORMULA_WIDTH, _MAX_HEADING_WORD_WIDTH = 50, 120, 70
_WRAPPING_WASTE = 1.3  # wrapped text takes this many times its length, because lines end early
_LINES_PER_PAGE = 42  # with room for a caption
_MAX_CELL_LENGTH, _MAX_HEADING_LENGTH = 120, 60

_ESCAPES = {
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
    "×": r"$\times$",  # noqa: RUF001
}
_MAYBE_NOT_IN_FONT = re.compile("[^ -~×ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ]")  # noqa: RUF001
_FORMULA_TOKEN = re.compile(r"[A-Za-z]\w*|<=|==|//|\^\w| +|.", re.ASCII)
_MATH = {
    "<=": r"\le ",
    "==": "=",
    "//": r"\mathbin{/\!/}",
    "*": r"\cdot ",
    "min": r"\min",
    "max": r"\max",
    "exp": r"\exp",
}


class Column(NamedTuple):
    """The texts of a column. Those of a formula are set in math mode."""

    heading: str
    cells: Sequence[str]
    is_numeric: bool
    is_formula: bool = False


def tabular(columns: Sequence[Column], groups: Sequence[str], num_rows: int) -> str:
    """Typeset the first rows of a table that has `num_rows`. Each row has a subheading in `groups`, which may be ""."""
    columns = [
        one._replace(heading=_to_font(one.heading, _MAX_HEADING_LENGTH), cells=list(map(_to_font, one.cells)))
        for one in columns
    ]
    groups = list(map(_to_font, groups))
    widths, room = _fit_widths(columns)
    gap = int(min(2 * _GAP, (room - sum(widths) + 0.01) / max(1, len(widths) - 1)))
    shown = list(zip(columns, widths, strict=False))
    headings = [_stack(column.heading, width) for column, width in shown]
    lines = [" & ".join(map(_heading, headings, columns)) + r" \\", r"\midrule"]
    total, height, row = sum(widths) + gap * (len(widths) - 1), float(max(map(len, headings))), 0

    def across(text: str) -> str:
        kind = "l" if _width(text) * 1.1 <= room else f"p{{{total:.0f}pt}}"
        return rf"\multicolumn{{{len(shown)}}}{{@{{}}{kind}@{{}}}}{{\textit{{{_wrappable(text, total)}}}}} \\"

    for row, group in enumerate(groups, 1):
        has_subheading = bool(group) and (row == 1 or group != groups[row - 2])
        height += max(_num_lines(column.cells[row - 1], width) for column, width in shown)
        height += has_subheading * (0.5 + _num_lines(group, total))
        if height > _LINES_PER_PAGE and row > 1:
            row -= 1
            break
        if has_subheading:
            lines += [r"\addlinespace"] * (row > 1) + [across(group)]
        lines.append(" & ".join(_cell(column, row - 1, width) for column, width in shown) + r" \tabularnewline")
    left_out = {"more row": num_rows - row, "more column": len(columns) - len(shown)}
    if more := " and ".join(counted(number, noun) for noun, number in left_out.items() if number):
        lines += [r"\addlinespace", across(f"Not shown: {more}.")]
    kinds = "".join(f"p{{{w:.0f}pt}}" if _wraps(one, w) else "r" if one.is_numeric else "l" for one, w in shown)
    place = "one column of two" if room == _COLUMN_WIDTH else "a page's width; with two columns, put it in table*"
    start = [
        f"% Needs \\usepackage{{booktabs}}. It fits {place}.",
        rf"{{\footnotesize\setlength{{\tabcolsep}}{{{gap / 2:g}pt}}\setlength{{\abovetopsep}}{{5pt}}%",
        rf"\noindent\begin{{tabular}}{{@{{}}{kinds}@{{}}}}",
        r"\toprule",
    ]
    return "\n".join([*start, *lines, r"\bottomrule", r"\end{tabular}}", ""])


def caption(text: str, label: str) -> str:
    r"""Return a caption with its label. Text between backticks is a formula.

    >>> print(caption("50% of `2n`", "tab:a"))
    \caption{50\% of $2n$}\label{tab:a}
    <BLANKLINE>
    """
    parts = re.split("`([^`]+)`", _to_font(" ".join(text.split()), len(text) * 10))
    body = "".join(math(part) if number % 2 else _escape(part) for number, part in enumerate(parts))
    return f"\\caption{{{body}}}\\label{{{label}}}\n"


def math(formula: str) -> str:
    r"""Set a formula in math mode. A condition after ", if" stays text, and so does any character that is unusual.

    >>> print(math("<= 6l * (4 bands - g_or), if free"))
    $\le 6l\cdot (4\,\mathit{bands}-g_{\mathrm{or}})$, if free
    """
    formula, word, condition = formula.partition(", if ")
    tokens, pieces = _FORMULA_TOKEN.findall(formula), []
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token.isspace():
            pieces.append(r"\," * (before[-1:].isalnum() and after[:1].isalnum()))
        elif token in _MATH or re.fullmatch(r"[A-Za-z0-9+\-=()\[\],./]", token):
            pieces.append(_MATH.get(token, token))
        elif indexed := re.fullmatch("([a-z])_([a-z]+)", token):
            pieces.append(rf"{indexed[1]}_{{\mathrm{{{indexed[2]}}}}}")
        elif re.fullmatch(r"\^[A-Za-z0-9]", token) and re.fullmatch(r"[A-Za-z0-9]+", before):
            pieces.append(token)
        else:
            pieces.append(rf"\{'mathit' if token[0].isalpha() and token.isascii() else 'mbox'}{{{_escape(token)}}}")
    return (f"${''.join(pieces)}$" if formula.strip() else "") + _escape(word + condition)


# Widths


def _fit_widths(columns: Sequence[Column]) -> tuple[list[float], int]:
    """Return the widths of the first columns, as many as fit, and the room that they were fitted to."""
    natural, least = [], []
    for column in columns:
        word = min(_MAX_HEADING_WORD_WIDTH, max(map(_width, column.heading.split()), default=0))
        cells = max(map(_width, column.cells), default=0)
        natural.append(max(word, cells))
        narrowest = _MIN_FORMULA_WIDTH if column.is_formula else max(_MIN_WRAPPED_WIDTH, cells / 4)
        least.append(max(word, cells if column.is_numeric else min(cells, narrowest)))
    room = _COLUMN_WIDTH if sum(least) + _GAP * (len(least) - 1) <= _COLUMN_WIDTH else _TEXT_WIDTH
    while len(least) > 1 and sum(least) + _GAP * (len(least) - 1) > room:
        del least[-1], natural[-1]
    spare = room - sum(least) - _GAP * (len(least) - 1)
    with_headings = [max(width, _width(column.heading)) for width, column in zip(natural, columns, strict=False)]
    for wanted in (natural, with_headings):  # as many columns as possible need no wrapping, and then no stacking
        for missing, index in sorted((wanted[index] - width, index) for index, width in enumerate(least)):
            least[index] = wanted[index] if missing <= spare else least[index] + spare * (wanted is natural)
            spare -= missing if missing <= spare else spare * (wanted is natural)
    return least, room


def _width(text: str) -> float:
    return sum(map(_char_width, text))


@lru_cache
def _char_width(char: str) -> float:
    if char in " .,:;ijl!'()[]|":
        return _THIN_CHAR
    if char in "mwMW%ÆæØ":
        return _WIDE_CHAR
    return _USUAL_CHAR if char.islower() or char.isdigit() else _CAPITAL_CHAR


def _wraps(column: Column, width: float) -> bool:
    return any(_width(text) > width for text in column.cells)


def _num_lines(text: str, width: float) -> int:
    return 1 if _width(text) <= width else 1 + int(_WRAPPING_WASTE * _width(text) // width)


def _stack(heading: str, width: float) -> list[str]:
    """Break a heading into lines of at most `width`, within a word only if that is too wide by itself."""
    lines: list[str] = []
    for word in heading.split():
        for piece in [word] if _width(word) <= width else re.findall(f".{{1,{int(width // _WIDE_CHAR)}}}", word):
            if lines and _width(f"{lines[-1]} {piece}") <= width:
                lines[-1] += f" {piece}"
            else:
                lines.append(piece)
    return lines


# Text


def _heading(lines: list[str], column: Column) -> str:
    if len(lines) > 1:
        stacked = r"\\".join(map(_escape, lines))
        return rf"\shortstack[{'r' if column.is_numeric else 'l'}]{{{stacked}}}"
    return math(lines[0]) if re.fullmatch("[A-Za-z]", "".join(lines)) else _escape("".join(lines))


def _cell(column: Column, row: int, width: float) -> str:
    text = column.cells[row]
    if column.is_numeric:
        return re.sub(r"(?<![e\d])-", "$-$", _escape(text)).replace(" to ", "--" if "-" not in text else " to ")
    typeset = math(text) if column.is_formula else _wrappable(text, width)
    return rf"\raggedright {typeset}" if _wraps(column, width) else typeset


def _wrappable(text: str, width: float) -> str:
    """Escape a text. A word that is wider than `width` may be broken between any two characters."""
    return " ".join(_escape(word, r"\hskip0pt{}" if _width(word) > width else "") for word in text.split())


def _to_font(text: str, max_length: int = _MAX_CELL_LENGTH) -> str:
    """Truncate a text, and spell out as a code point each character that pdfLaTeX's default fonts may lack."""
    spelt = _MAYBE_NOT_IN_FONT.sub(lambda match: f"<U+{ord(match[0]):04X}>", text)
    return spelt if len(spelt) <= max_length else spelt[: max_length - 3] + "..."


def _escape(text: str, separator: str = "") -> str:
    """Escape special characters, and prevent ligatures such as `--`."""
    return re.sub(r"(?<=[-`'!?])(?=[-`'])", "{}", separator.join(_ESCAPES.get(char, char) for char in text))
