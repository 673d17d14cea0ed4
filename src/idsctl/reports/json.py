"""The report as JSON: one object, of the same shape for any number of artifacts."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from idsctl.artifacts.header import plain
from idsctl.reports.audit import Audit, Report


def render(audit: Audit) -> Iterator[str]:
    artifacts = {"artifacts": [*map(_entry, audit.reports())]}
    warnings = {"warnings": plain(audit.warnings())}
    cuts = asdict(audit.cuts) if audit.cuts else {}
    yield json.dumps(warnings | artifacts | cuts, indent=2, default=str) + "\n"


def _entry(report: Report) -> dict[str, Any]:
    totals = {"totals": plain(report.totals)} if report.totals else {}
    return {"file": report.file, **plain(report.header), **plain(report.summary), **totals}
