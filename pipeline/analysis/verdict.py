"""The verdict on a results folder, and the summary that stores it. Reading one back needs no pandas."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pipeline.records.provenance import code_digest
from pipeline.records.store import Store

SUMMARY = "summary.json"
PAGE = "report.html"


def state_of(stores: Sequence[Store], figures: bool) -> str:
    """Changes when the rows do, or the code that judges them."""
    return "-".join([*(store.state() for store in stores), code_digest(Path(__file__).parent), str(int(figures))])


def current_summary(store: Store, folder: Path, figures: bool) -> dict[str, Any] | None:
    """The stored summary, unless the rows have changed since or one of the report's files has gone."""
    try:
        summary: dict[str, Any] = json.loads((folder / SUMMARY).read_bytes())
        whole = all((folder / name).is_file() for name in summary["files"])
        return summary if whole and summary["state"] == state_of([store], figures) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None
