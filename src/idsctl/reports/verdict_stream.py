"""The verdicts that a report is about: voted on or de-duplicated, and then allow-listed."""

import os
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from idsctl._internal.arrays import Array, to_mask
from idsctl.artifacts.detections import Voters, voters_in
from idsctl.artifacts.header import Header, Kind
from idsctl.artifacts.table_reader import TableArtifact
from idsctl.diagnostics.progress import Progress
from idsctl.diagnostics.stats import RunStats
from idsctl.errors import listing
from idsctl.findings import Finding
from idsctl.incidents.allowlist import AllowList
from idsctl.parallel.threads import read_ahead
from idsctl.reports.options import ReportOptions
from idsctl.reports.results import Section
from idsctl.reports.verdict_tally import VerdictsTally
from idsctl.voting.aggregator import VoteAggregator
from idsctl.voting.config import VoteConfig
from idsctl.voting.deduplication import each_flow_once


class VerdictStream:
    """One pass over files of detections, or of verdicts, which counts them on the way."""

    def __init__(
        self, tables: list[TableArtifact], options: ReportOptions, jobs: int, progress: Progress
    ) -> None:
        self.tables = tables
        self.voters = Voters.together(map(voters_in, tables))
        self.stats = RunStats()
        self.flagged = 0
        """The flows flagged so far, less those that are allowed."""
        self._allow_list = AllowList(options.allow)
        self._top, self._jobs, self._progress = options.incidents_kept, jobs, progress
        self._tally = VerdictsTally(self.voters.profile, jobs)
        self.batches = self._allow_listed()
        """The verdicts, in which a flow that is allowed is not flagged."""

    def findings(self) -> list[Finding]:
        """Return each finding so far once, less those that are allowed."""
        return self._allow_list.without_allowed(self._all_findings())

    def section(self) -> Section:
        """Read whatever is left, and return the summary. This can be called only once."""
        for _ in self.batches:
            pass
        findings = self.findings()
        allowed = len(self._all_findings()) - len(findings)
        summary = self._tally.summary(findings, allowed, self._top)
        stats = replace(self.stats, findings=findings)
        return Section(_name(self.tables), _header(self.tables), summary, stats)

    def _all_findings(self) -> list[Finding]:
        return [*dict.fromkeys(each for table in self.tables for each in table.stats.findings)]

    def _allow_listed(self) -> Iterator[pa.RecordBatch]:
        for verdicts in self._verdicts():
            is_allowed = self._allow_list.covers(verdicts, self.voters.profile)
            if self._top:
                self._tally.add(verdicts, is_allowed)
            kept = _unflagged(verdicts, is_allowed) if is_allowed.any() else verdicts
            self.flagged += kept["attack"].true_count
            yield kept

    def _verdicts(self) -> Iterator[pa.RecordBatch]:
        tables, stats = self.tables, self.stats
        if tables[0].header.kind == Kind.DETECTIONS:
            return VoteAggregator(
                tables, VoteConfig(), stats, self._jobs, self._progress
            ).verdicts()
        are_files = not any(table.is_stream for table in tables)
        return read_ahead(each_flow_once(tables, stats), are_files and self._jobs > 1)


def _unflagged(verdicts: pa.RecordBatch, marks: Array) -> pa.RecordBatch:
    attack = pa.array(to_mask(verdicts["attack"]) & ~marks)
    return verdicts.set_column(verdicts.schema.get_field_index("attack"), "attack", attack)


def _name(tables: list[TableArtifact]) -> str:
    if len(tables) > 1 and all(table.file.is_in_directory for table in tables):
        directories = {os.path.split(table.name)[0] or "." for table in tables}
        return f"{listing(sorted(directories), 3)} ({len(tables):,} files)"
    return listing((table.name for table in tables), 3)


def _header(tables: list[TableArtifact]) -> Header:
    """The first table's header, with the inputs of all."""
    inputs = {name: None for table in tables for name in table.header.provenance.inputs}
    first = tables[0].header
    return replace(first, provenance=replace(first.provenance, inputs=[*inputs]))
