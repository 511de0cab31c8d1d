"""The verdict on a results folder, and the summary that stores it. Reading one back needs no pandas."""

import json
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

from pipeline.core.errors import LimitError, VerificationError
from pipeline.core.outcomes import Termination
from pipeline.records.folder import Store
from pipeline.records.provenance import PACKAGE, code_digest
from pipeline.records.rows import digest

SUMMARY = "summary.json"
PAGE = "report.html"


class Verdict(StrEnum):
    """`INCOMPLETE` means that no check failed, but too little was checked for that to count as a pass."""

    PASS = "pass"
    INCOMPLETE = "incomplete"
    FAIL = "fail"

    @property
    def exit_status(self) -> int:
        return {self.FAIL: VerificationError.exit_status, self.INCOMPLETE: LimitError.exit_status}.get(self, 0)

    @classmethod
    def of(cls, has_failed: bool, is_incomplete: bool) -> "Verdict":
        return cls.FAIL if has_failed else cls.INCOMPLETE if is_incomplete else cls.PASS


def notes(summary: Mapping[str, Any]) -> list[str]:
    """What a reader of the counts should know, though it fails no check."""
    counts = {
        "answers without independent evidence": summary["unverified"],
        "checked proofs whose files a limit kept out of proofs/": summary["proofs"]["not_kept"],
        "boards whose circuit was folded, left out of size ratios": summary["folded_instances"],
        "trials that were skipped by stop_after, and never run": summary["terminations"][Termination.SKIPPED],
        "trials not yet known, which hit a limit below the highest": summary["not_yet_known"],
        "trials that an earlier folder has too, counted as repetitions": summary["in_several_folders"],
        "rows left out of the counts, for a row of the same trial under other limits": summary["superseded"],
    }
    warnings = [f"not checked: {what}" for what in summary["not_checked"]]
    warnings += [*summary["ranking_warnings"], *summary["timing_warnings"]]
    return [f"{what}: {count:,}" for what, count in counts.items() if count] + warnings


def proof_sentence(summary: Mapping[str, Any]) -> str | None:
    """How many answers rest on a proof, and why the others do not. None if no run has asked for proofs."""
    proofs = summary["proofs"]
    if not proofs["asked"]:
        return None
    if not proofs["answers"]:
        return 'No trial answered "inconsistent", so there was nothing to prove.'
    text = f'{proofs["proved"]:,} of {proofs["answers"]:,} "inconsistent" answers rest on a checked proof'
    text += f" ({proofs['instances']:,} instances)." if proofs["proved"] else "."
    if unproved := ", ".join(f"{count:,} {reason}" for reason, count in proofs["unproved"].items()):
        text += f" Unproved: {unproved}."
    return text


def state_of(stores: Sequence[Store], figures: bool) -> str:
    """Changes when the rows do, or the code that judges them, or the path that the report's commands name."""
    return "-".join(
        [
            *(store.state() + digest(ascii(store.folder.absolute())) for store in stores),
            code_digest(PACKAGE / "analysis", PACKAGE / "records"),
            str(int(figures)),
        ]
    )


def current_summary(store: Store, folder: Path, figures: bool) -> dict[str, Any] | None:
    """The stored summary, unless the rows have changed since or one of the report's files has gone."""
    try:
        summary: dict[str, Any] = json.loads((folder / SUMMARY).read_bytes())
        whole = all((folder / name).is_file() for name in summary["files"])
        return summary if whole and summary["state"] == state_of([store], figures) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None
