"""The checks as JUnit XML, for CI systems."""

import re
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

_NOT_XML = re.compile("[^\t\n -\ud7ff\ue000-\ufffd]")


def junit(summary: Mapping[str, Any]) -> bytes:
    checks = summary["checks"]
    suites = Element("testsuites")
    counts = {
        "tests": len(checks),
        "failures": sum(c["failed"] > 0 for c in checks),
        "skipped": sum(not c["checked"] for c in checks),
    }
    suite = SubElement(suites, "testsuite", {"name": "sweeplab", **{name: str(n) for name, n in counts.items()}})
    for check in checks:
        case = SubElement(suite, "testcase", classname="sweeplab", name=check["name"])
        if check["failed"]:
            listed = [failure for failure in summary["failures"] if failure["check"] == check["name"]]
            lines = [f"instance {f['instance_id']}, trial {f['trial_id']}: {f['detail']}" for f in listed]
            lines += [f"reproduce with: {one['command']}" for one in summary["reproductions"]]
            failure = SubElement(case, "failure", message=f"{check['failed']} of {check['checked']} failed")
            failure.text = _NOT_XML.sub("?", "\n".join(lines))
        elif not check["checked"]:
            SubElement(case, "skipped", message="nothing to check")
    indent(suites)
    return tostring(suites, encoding="utf-8", xml_declaration=True)
