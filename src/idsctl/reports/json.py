"""The report as JSON: one object, of the same shape for any number of artifacts."""

import json
from typing import Any

from idsctl.artifacts.header import plain
from idsctl.reports.report import Report


def render(reports: list[Report]) -> str:
    return json.dumps({"artifacts": [_entry(report) for report in reports]}, indent=2) + "\n"


def _entry(report: Report) -> dict[str, Any]:
    totals = {"totals": plain(report.totals)} if report.totals else {}
    return {"file": report.file, **plain(report.header), **plain(report.summary), **totals}
