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
from pipeline.core.text import counted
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


def report_state(stores: Sequence[Store], figures: bool, measure: str = "wall_s") -> str:
    """Return a key that changes with the rows, the code that analyses them, or the paths in the report's commands."""
    files = sorted(path for package in ("analysis", "records") for path in (PACKAGE / package).rglob("*"))
    code = files_digest(path for path in files if path.suffix in _SOURCE_SUFFIXES)
    folders = [store.state() + digest(ascii(store.folder.absolute())) for store in stores]
    return "-".join([*folders, code, str(int(figures)), measure])


def current_summary(store: Store, folder: Path, figures: bool) -> dict[str, Any] | None:
    """Return the summary stored in `folder`, or None if it is out of date or one of the report's files is missing."""
    try:
        summary: dict[str, Any] = json.loads((folder / SUMMARY).read_bytes())
        has_all_files = all((folder / name).is_file() for name in summary["files"])
        return summary if has_all_files and summary["state"] == report_state([store], figures) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


# Sentences that the page and the terminal share


class Findings(NamedTuple):
    """The sentences of a summary's `findings`, in the order in which it stores them."""

    state: str  # whether the run is complete
    scope: str  # what it covers
    main: str
    checks: str
    others: list[str]

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> "Findings":
        state, scope, main, checks, *others = summary["findings"]
        return cls(state, scope, main, checks, others)

    def as_list(self) -> list[str]:
        return [self.state, self.scope, self.main, self.checks, *self.others]


def describe_counts(summary: Mapping[str, Any], separator: str = ", ") -> str:
    """Return text such as "3 instances (1 not built), 5 trials: 4 finished, 1 timeout"."""
    unbuilt = f" ({summary['unbuilt_instances']:,} not built)" if summary["unbuilt_instances"] else ""
    text = f"{counted(summary['instances'], 'instance')}{unbuilt}{separator}{counted(summary['trials'], 'trial')}"
    endings = ", ".join(f"{count:,} {name}" for name, count in summary["terminations"].items() if count)
    return f"{text}: {endings}" if endings else text


def cautions(summary: Mapping[str, Any]) -> list[str]:
    """List the reasons to doubt a run's figures, although they fail no check."""
    texts = [f"not checked: {what}" for what in summary["not_checked"]]
    if count := summary["not_yet_known"]:
        texts.append(f"{counted(count, 'trial')} stopped under an earlier, lower limit, and might finish now")
    if count := summary["imprecise_points"]:
        cause = "they reached max_samples or had no answers"
        texts.append(
            f"the intervals of {counted(count, 'combination')} of options are wider than precision asks: {cause}"
        )
    if count := summary["proofs"]["not_kept"]:
        texts.append(f"the files of {counted(count, 'checked proof')} were not kept, because of a limit")
    texts += [*summary["ranking_warnings"], *summary["timing_warnings"]]
    return [f"{text[0].upper()}{text[1:]}." for text in texts]


def counting_notes(summary: Mapping[str, Any]) -> list[str]:
    """Explain which rows the report leaves out, or counts in a special way."""
    templates = [
        (summary["folded_instances"], "board", "Size ratios leave out {} whose circuit was largely folded away."),
        (summary["terminations"][Termination.SKIPPED], "trial", "{} did not run, because of stop_after."),
        (summary["in_several_folders"], "trial", "{} also ran in an earlier folder; each counts as a repetition."),
        (summary["superseded"], "row", "The counts leave out {} whose trial also ran under other limits."),
    ]
    return [template.format(counted(count, noun)) for count, noun, template in templates if count]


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
            if needed := failure["command needs"]:
                lines.append(f"  if you trust the external solver, add: {needed}")
    return "\n".join(lines + [f"reproduce with: {one['command']}" for one in summary["reproductions"]])
