"""The verdict on a run, and the forms in which a report's summary is shown: sentences and JUnit XML.

The summary is the content of `summary.json`. This module does not import pandas, so a run that finds nothing to do can
print its stored summary quickly.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pipeline.core.errors import LimitError, Termination, VerificationError
from pipeline.records.folder import Store
from pipeline.records.parts import PACKAGE
from pipeline.records.provenance import files_digest
from pipeline.records.rows import digest

SUMMARY = "summary.json"
PAGE = "report.html"

_SOURCE_SUFFIXES = ".py", ".html", ".css", ".js"
_NOT_XML = re.compile("[^\t\n -\ud7ff\ue000-\ufffd]")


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


class Cause(StrEnum):
    BUDGET = "budget"
    UNCOVERED = "uncovered"
    INTERRUPTED = "interrupted"
    MISSING_ROWS = "missing rows"
    NOTHING_CHECKED = "nothing checked"


class Gap(NamedTuple):
    """Something that a run left undone or unchecked."""

    cause: Cause
    detail: str


def is_incomplete(gaps: Iterable[Gap]) -> bool:
    """A run that stops at its budget has done what the user asked. Any other gap makes it incomplete."""
    return any(gap.cause != Cause.BUDGET for gap in gaps)


# Reusing a stored summary


def report_state(stores: Sequence[Store], figures: bool) -> str:
    """Return a key that changes with the rows, the code that analyses them, or the paths in the report's commands."""
    files = sorted(path for package in ("analysis", "records") for path in (PACKAGE / package).rglob("*"))
    code = files_digest(path for path in files if path.suffix in _SOURCE_SUFFIXES)
    folders = [store.state() + digest(ascii(store.folder.absolute())) for store in stores]
    return "-".join([*folders, code, str(int(figures))])


def current_summary(store: Store, folder: Path, figures: bool) -> dict[str, Any] | None:
    """Return the summary stored in `folder`, or None if it is out of date or one of the report's files is missing."""
    try:
        summary: dict[str, Any] = json.loads((folder / SUMMARY).read_bytes())
        has_all_files = all((folder / name).is_file() for name in summary["files"])
        return summary if has_all_files and summary["state"] == report_state([store], figures) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


# Sentences that the page and the terminal share


def describe_counts(summary: Mapping[str, Any], separator: str = ", ") -> str:
    """Return text such as "3 instances (1 not built), 5 trials: 4 finished, 1 timeout"."""
    unbuilt = f" ({summary['unbuilt_instances']:,} not built)" if summary["unbuilt_instances"] else ""
    text = f"{summary['instances']:,} instances{unbuilt}{separator}{summary['trials']:,} trials"
    endings = ", ".join(f"{count:,} {name}" for name, count in summary["terminations"].items() if count)
    return f"{text}: {endings}" if endings else text


def proof_sentence(summary: Mapping[str, Any]) -> str | None:
    """Say how many answers rest on a proof, and why the others do not. Return None if no run asked for proofs."""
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


def notes(summary: Mapping[str, Any]) -> list[str]:
    """List the caveats that a reader of the counts should know, although they fail no check."""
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


# JUnit XML


def junit_xml(summary: Mapping[str, Any]) -> bytes:
    """Render the checks as test cases for a CI system. The last case says whether the run is complete."""
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name="sweeplab")
    for check in summary["checks"]:
        case = SubElement(suite, "testcase", classname="sweeplab", name=check["name"])
        if check["failed"]:
            failure = SubElement(case, "failure", message=f"{check['failed']} of {check['checked']} failed")
            failure.text = _NOT_XML.sub("?", _describe_failures(summary, check["name"]))
        elif not check["checked"]:
            SubElement(case, "skipped", message="nothing to check")
    for what in summary["not_checked"]:
        case = SubElement(suite, "testcase", classname="sweeplab", name=_NOT_XML.sub("?", what))
        SubElement(case, "skipped", message="not checked")
    case = SubElement(suite, "testcase", classname="sweeplab", name="the run is complete")
    if gaps := [Gap(**gap) for gap in summary["gaps"]]:
        message = _NOT_XML.sub("?", "; ".join(gap.detail for gap in gaps))
        if is_incomplete(gaps):
            SubElement(case, "error", message=f"incomplete: {message}")
        else:
            SubElement(case, "skipped", message=message)
    suite.set("tests", str(len(suite)))
    for attribute, element in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{element}"))))
    indent(suites)
    return tostring(suites, encoding="utf-8", xml_declaration=True)


def _describe_failures(summary: Mapping[str, Any], check: str) -> str:
    lines = []
    for failure in summary["failures"]:
        if failure["check"] == check:
            ids = [f"{what} {failure[f'{what}_id']}" for what in ("instance", "trial") if failure[f"{what}_id"]]
            lines.append(f"{', '.join(ids)}: {failure['detail']}" if ids else failure["detail"])
            lines.append(f"  {failure['command']}")
    return "\n".join(lines + [f"reproduce with: {one['command']}" for one in summary["reproductions"]])
