"""The report as JSON: one object, of the same shape for any number of artifacts."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from idsctl.artifacts.header import to_builtins
from idsctl.reports.builder import Audit, Report


def render(audit: Audit) -> Iterator[str]:
    artifacts = {"artifacts": [*map(_entry, audit.reports())]}
    warnings = {"warnings": to_builtins(audit.warnings())}
    cuts = asdict(audit.cuts) if audit.cuts else {}
    yield json.dumps(warnings | artifacts | cuts, indent=2, default=str) + "\n"


def _entry(report: Report) -> dict[str, Any]:
    stats = {"totals": to_builtins(report.stats)} if report.stats else {}
    return {
        "file": report.file,
        **to_builtins(report.header),
        **to_builtins(report.summary),
        **stats,
    }
