"""Rewrites the tables of columns in results.md from the fields of the rows: python docs/columns.py"""

import re
from itertools import groupby
from pathlib import Path

from pipeline.records.folder import own_columns
from pipeline.records.rows import InstanceRow, Row, TrialRow

PAGE = Path(__file__).with_name("results.md")
HEADINGS = {"Columns of both tables": Row, "`instances`": InstanceRow, "`trials`": TrialRow}


def column_table(kind: type[Row]) -> str:
    lines = ["| Column | Meaning |\n", "|---|---|\n"]
    for meaning, columns in groupby(own_columns(kind), key=lambda column: column.metadata["meaning"]):
        names = ", ".join(f"`{column.name}`" for column in columns)
        lines.append(f"| {names} | {meaning} |\n")
    return "".join(lines)


def rewritten(page: str) -> str:
    for heading, kind in HEADINGS.items():
        (old,) = re.findall(rf"^## {re.escape(heading)}\n\n((?:\|.*\n)+)", page, re.MULTILINE)
        page = page.replace(old, column_table(kind))
    return page


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))
