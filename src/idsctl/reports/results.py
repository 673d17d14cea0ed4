"""The results that renderers take. A `Report` is finished, and can be rendered many times."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa

from idsctl.artifacts.header import Header, to_builtins
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning
from idsctl.findings import Finding
from idsctl.firewall.policy import RuleSet
from idsctl.flows.origin import Profile
from idsctl.incidents.incident import Incident
from idsctl.reports.registry import FORMATS
from idsctl.reports.summaries import Summary, VerdictsSummary
from idsctl.topology.subnets import Subnets


@dataclass(frozen=True)
class Section:
    """The part of a report about one artifact, or about all its detections or all its verdicts."""

    file: str
    header: Header
    summary: Summary
    stats: RunStats | None = None
    """What was read and skipped of the input that the artifact's flows came from."""
    subnets: Subnets | None = None


@dataclass(frozen=True)
class Report:
    """All that text, JSON and HTML show, with the sections in the order of the files."""

    sections: list[Section]
    warnings: list[ResultWarning]
    """Gravest first."""
    top: int | None = None
    """The incidents that the user asked to list, or None for each format's default."""
    rules: RuleSet | None = None
    """Present if firewall rules were made from the same input."""

    def listed_in(self, format: str) -> "Report":
        """Return the report with only as many incidents in each section as a format lists."""
        top = self.top or FORMATS[format].top

        def shortened(section: Section) -> Section:
            if not isinstance(summary := section.summary, VerdictsSummary):
                return section
            return replace(section, summary=replace(summary, incidents=summary.incidents[:top]))

        return replace(self, sections=[*map(shortened, self.sections)])

    @property
    def incidents(self) -> list[Incident]:
        """The listed incidents of every section."""
        summaries = (section.summary for section in self.sections)
        return [it for own in summaries if isinstance(own, VerdictsSummary) for it in own.incidents]

    def incident_records(self) -> list[dict[str, Any]]:
        """Return the incidents as JSON has them, with times as ISO 8601 text."""
        records: list[dict[str, Any]] = to_builtins(self.listed_in("json").incidents)
        return records


@dataclass(frozen=True)
class AlertStream:
    """Alerts as they become known. The stream can be read once, and a live one may never end."""

    events: Iterator[pa.RecordBatch | list[ResultWarning] | Finding]
    """Batches of verdicts, each after any new warnings; and at the end, the findings."""
    profile: Profile | None
    jobs: int = 1
    """The threads that a renderer may use."""


class Rows(NamedTuple):
    """The rows of a flows, features or subnets artifact, which can be read once."""

    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]


Result = Report | AlertStream | Rows | RuleSet
