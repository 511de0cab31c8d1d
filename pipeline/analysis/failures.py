"""All that failed, in one table, and in groups of one kind so that no kind can bury another."""

import re
from typing import NamedTuple

import pandas as pd

from pipeline.analysis.checks import Check
from pipeline.analysis.data import Data
from pipeline.analysis.notable import DESCRIPTION, described
from pipeline.analysis.tables import Table

_PARTICULARS = re.compile(r"\b[0-9a-f]{20}\b|\d+(?:[.,]\d+)*")
_MAX_KIND_LENGTH = 120


class Kind(NamedTuple):
    """`rows` are the failures of one check whose messages differ only in their numbers."""

    check: str
    message: str
    rows: pd.DataFrame


def table(data: Data, checks: list[Check]) -> Table:
    columns = ["check", "instance_id", "trial_id", "detail", *DESCRIPTION]
    parts = [_of_check(data, check) for check in checks if len(check.failures)]
    frame = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=[*columns, "subject"])
    caption = (
        "Wrong answers, wrong sizes and crashes; timeouts and other limits are not failures. Each command shows its"
        " failure again, and exits 1 while it is there."
    )
    return Table("failures", "Failures", caption, frame[columns], ("setup", "layout"), subjects=frame["subject"])


def _of_check(data: Data, check: Check) -> pd.DataFrame:
    failures = check.failures.reset_index(drop=True)
    rows = data.trials if failures["trial_id"].notna().any() else data.instances
    if "row" in failures:
        about = described(data, rows.loc[failures["row"]])
        failures = failures.combine_first(about.reset_index(drop=True))
    return failures.reindex(columns=["instance_id", "trial_id", "detail", "subject", *DESCRIPTION]).assign(
        check=check.name
    )


def kinds(failures: Table) -> list[Kind]:
    """In the order of the checks, and the commonest first."""
    frame = failures.frame.assign(subject=failures.subjects)
    headline = frame["detail"].fillna("").astype(str).str.split("\n").str[0].str.slice(0, _MAX_KIND_LENGTH)
    found = []
    for check, rows in frame.groupby("check", sort=False):
        messages = headline[rows.index].map(lambda text: _PARTICULARS.sub("#", text))
        groups = sorted(rows.groupby(messages, sort=False), key=lambda group: -len(group[1]))
        found += [Kind(check, message, part) for message, part in groups]
    return found


def of_every_kind(all_kinds: list[Kind], most: int) -> pd.DataFrame:
    """Up to `most` failures of each check, taken from its kinds in turn."""
    frame = pd.concat([kind.rows.head(most).assign(turn=range(min(most, len(kind.rows)))) for kind in all_kinds])
    order = frame.groupby("check", sort=False).ngroup()
    frame = frame.assign(order=order).sort_values(["order", "turn"], kind="stable").groupby("order").head(most)
    return frame.drop(columns=["order", "turn", "subject"])
