"""The report as JSON: one object, of the same shape for any number of artifacts."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from idsctl.artifacts.header import to_builtins
from idsctl.reports.results import Report, Section

_RULE_KEYS = ("rules", "withheld", "spared")


def render(report: Report) -> Iterator[str]:
    """Yield the warnings, the artifacts and any firewall rules as one JSON object."""
    content = {
        "warnings": to_builtins(report.warnings),
        "artifacts": [*map(_entry, report.listed_in("json").sections)],
    }
    if report.rules:
        rules = asdict(report.rules)
        content |= {key: rules[key] for key in _RULE_KEYS}
    yield json.dumps(content, indent=2, default=str) + "\n"


def _entry(section: Section) -> dict[str, Any]:
    stats = {"totals": to_builtins(section.stats)} if section.stats else {}
    return {
        "file": section.file,
        **to_builtins(section.header),
        **to_builtins(section.summary),
        **stats,
    }
