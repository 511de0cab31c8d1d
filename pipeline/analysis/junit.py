"""The checks as JUnit XML, for CI systems. A last case says whether the run is complete."""

import re
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pipeline.analysis.gaps import Gap, is_incomplete

_NOT_XML = re.compile("[^\t\n -\ud7ff\ue000-\ufffd]")
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}  # the suite's attribute for each element


def junit(summary: Mapping[str, Any]) -> bytes:
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name="sweeplab")
    for check in summary["checks"]:
        case = SubElement(suite, "testcase", classname="sweeplab", name=check["name"])
        if check["failed"]:
            failure = SubElement(case, "failure", message=f"{check['failed']} of {check['checked']} failed")
            failure.text = _NOT_XML.sub("?", _failures(summary, check["name"]))
        elif not check["checked"]:
            SubElement(case, "skipped", message="nothing to check")
    for what in summary["not_checked"]:
        case = SubElement(suite, "testcase", classname="sweeplab", name=_NOT_XML.sub("?", what))
        SubElement(case, "skipped", message="not checked")
    case = SubElement(suite, "testcase", classname="sweeplab", name="the run is complete")
    if gaps := summary["gaps"]:
        message = _NOT_XML.sub("?", "; ".join(gap["detail"] for gap in gaps))
        if is_incomplete(Gap(**gap) for gap in gaps):
            SubElement(case, "error", message=f"incomplete: {message}")
        else:
            SubElement(case, "skipped", message=message)
    suite.set("tests", str(len(suite)))
    for attribute, element in _COUNTED.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{element}"))))
    indent(suites)
    return tostring(suites, encoding="utf-8", xml_declaration=True)


def _failures(summary: Mapping[str, Any], check: str) -> str:
    lines = []
    for failure in summary["failures"]:
        if failure["check"] == check:
            ids = [f"{what} {failure[f'{what}_id']}" for what in ("instance", "trial") if failure[f"{what}_id"]]
            lines.append(f"{', '.join(ids)}: {failure['detail']}" if ids else failure["detail"])
            lines.append(f"  {failure['command']}")
    return "\n".join(lines + [f"reproduce with: {one['command']}" for one in summary["reproductions"]])
