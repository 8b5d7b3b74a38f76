"""Per-test results from a JUnit XML report."""

import math
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from runners import limits

LARGEST_REPORT_BYTES = limits.REPORT_BYTES


class UnreadableReport(Exception):
    pass


def read_tests(report: Path) -> list[dict[str, Any]]:
    if report.stat().st_size > LARGEST_REPORT_BYTES:
        raise UnreadableReport(f"it is larger than {LARGEST_REPORT_BYTES // 10**6} MB")
    try:
        root = ElementTree.fromstring(report.read_bytes().lstrip(b" \t\r\n"))
    except (ParseError, ValueError, LookupError) as error:
        raise UnreadableReport(str(error)) from None
    level = [root]
    for _ in range(limits.NESTING):
        level = [child for element in level for child in element]
    if level:
        raise UnreadableReport(f"it is nested more than {limits.NESTING} levels deep")
    return [_test(case) for case in root.iter() if _tag(case) == "testcase"]


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _test(case: Element) -> dict[str, Any]:
    if not case.get("name") and not len(case):
        # What pytest writes for the test during which the run was ended.
        case = Element("testcase", name="(unfinished)")
        case.append(Element("error", message="The run ended before this test did."))
    details = {_tag(child): child for child in reversed(case)}
    kind = next((kind for kind in ("failure", "error", "skipped") if kind in details), None)
    detail = details[kind] if kind else Element("passed")
    expected_failure = kind == "skipped" and detail.get("type") in ("pytest.xfail", "XFAIL")
    return {
        "name": ".".join(filter(None, [case.get("classname"), case.get("name")]))[:1000],
        "status": {None: "passed", "skipped": "skipped"}.get(kind, "failed"),
        "duration_s": _seconds(case.get("time", "")),
        "message": detail.get("message", "")[:1000],
        "detail": (detail.text or "").strip()[-4000:],
    } | ({"expected_failure": True} if expected_failure else {})


def _seconds(text: str) -> float | None:
    try:
        # Maven writes 1,234.5; tools in some locales write 0,5.
        seconds = float(text.replace(",", "" if "." in text else "."))
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) else None
