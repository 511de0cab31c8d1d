"""A report's summary as text."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.analysis.verdict import PAGE, SUMMARY, Verdict, notes, proof_sentence
from pipeline.core.text import printable

_FAILURES_SHOWN = 3  # for each check
_MAX_DETAIL_LENGTH = 300


def print_verdict(summary: Mapping[str, Any], report: Path, as_json: bool) -> int:
    """Returns the exit status."""
    print(json.dumps(summary) if as_json else printable("\n".join(_lines(summary, report))))
    return Verdict(summary["verdict"]).exit_status


def _lines(summary: Mapping[str, Any], report: Path) -> list[str]:
    ended = ", ".join(f"{count:,} {name}" for name, count in summary["terminations"].items() if count)
    unbuilt = f" ({summary['unbuilt_instances']:,} not built)" if summary["unbuilt_instances"] else ""
    lines = [f"{summary['instances']:,} instances{unbuilt}, {summary['trials']:,} trials" + (ended and f": {ended}")]
    for check in summary["checks"]:
        if check["checked"]:
            passed = check["checked"] - check["failed"]
            lines.append(
                f"  {'FAIL' if check['failed'] else 'ok':5}{check['name']}: {passed:,} of {check['checked']:,}"
            )
        failures = [failure for failure in summary["failures"] if failure["check"] == check["name"]]
        lines += [f"         {_described(failure)}" for failure in failures[:_FAILURES_SHOWN]]
    if proved := proof_sentence(summary):
        lines.append(f"  {proved}")
    lines += [f"  note {note}" for note in notes(summary)]
    for one in summary["reproductions"]:
        lines.append(f"{one['file']} ({one['size']}; {one['state']}) fails with: {one['command']}")
    gaps = "".join(f"{gap['detail']}; " for gap in summary["gaps"])
    page = report / (PAGE if PAGE in summary["files"] else SUMMARY)
    return [*lines, f"{summary['verdict'].upper()}: {gaps}see {page}"]


def _described(failure: Mapping[str, Any]) -> str:
    detail = (failure["detail"] or "?").splitlines()[0][:_MAX_DETAIL_LENGTH]
    if failure["name"]:
        detail = f"{failure['name']}: {detail}"
    if failure["trial_id"]:
        return f"trial {failure['trial_id']}: {detail}"
    return f"instance {failure['instance_id']}: {detail}" if failure["instance_id"] else detail
