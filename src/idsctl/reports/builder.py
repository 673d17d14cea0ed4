"""Reading artifacts, once, for whatever formats are asked for.

All the detections are put to one vote, and make one report. So do all the verdicts.
"""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import pyarrow as pa

from idsctl._internal.arrays import Array, to_mask
from idsctl.artifacts.detections import Voters, voters_in
from idsctl.artifacts.header import Header, Kind
from idsctl.artifacts.model_file import PICKLE_MAGIC
from idsctl.artifacts.tables import TableArtifact, find_artifact, open_valid
from idsctl.diagnostics.progress import Progress
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning, by_severity
from idsctl.errors import DamageError, InputError, UsageError, listing
from idsctl.feature_selection.result import Selection
from idsctl.files.input import InputFile
from idsctl.firewall.policy import Policy, RuleSet
from idsctl.flows.origin import FlowOrigin, Profile
from idsctl.incidents.allowlist import AllowRule
from idsctl.models.model import read_model
from idsctl.parallel.threads import read_ahead
from idsctl.reports import summaries
from idsctl.reports.model_summary import summarise_model
from idsctl.topology.subnets import Controllers, Subnets
from idsctl.voting.aggregator import VoteAggregator, checked
from idsctl.voting.config import VoteConfig

_JUDGED = (Kind.DETECTIONS, Kind.VERDICTS)


@dataclass(frozen=True)
class View:
    """What the user asked to see."""

    top: int
    """The incidents to list. With 0, verdicts are not summarised."""
    allow: list[AllowRule] = field(default_factory=list)
    policy: Policy = field(default_factory=Policy)


@dataclass(frozen=True)
class Report:
    file: str
    header: Header
    summary: summaries.Summary
    stats: RunStats | None = None
    """The account of the input that the artifact's flows came from."""
    subnets: Subnets | None = None


Verdicts = Iterator[tuple[pa.RecordBatch, Profile | None]]


class Audit:
    def __init__(
        self, files: list[InputFile], troubles: RunStats, view: View, jobs: int, progress: Progress
    ) -> None:
        self.view = view
        self.cuts: RuleSet | None = None
        """Once a format has asked for them."""
        self.attacks = 0
        """So far, less those that are allowed."""
        self.troubles = troubles
        """What was wrong with the files themselves."""
        self.jobs, self._progress = jobs, progress
        self._controllers: set[str] = set()
        self._is_incremental = False
        self._reports: dict[InputFile, Report] = {}
        self._files, self._voting = files, {kind: RunStats() for kind in _JUDGED}
        self._tables = [*filter(None, open_valid(files, self._open, self.troubles))]
        self._streams = [table for table in self._tables if table.is_stream]
        self._stored = [it for table in self._tables for it in table.stats.all_warnings()]
        self._judged = {
            kind: own
            for kind in _JUDGED
            if (own := [t for t in self._tables if t.header.kind == kind])
        }

    @property
    def has_verdicts(self) -> bool:
        return bool(self._judged)

    def warnings(self) -> list[ResultWarning]:
        """Those of all the artifacts, as far as they are known yet."""
        growing = [self.troubles, *(each.stats for each in self._streams), *self._voting.values()]
        return by_severity([*self._stored, *(it for each in growing for it in each.all_warnings())])

    def reports(self) -> list[Report]:
        """In the order of the files. This reads whatever has not been read."""
        for table in self._tables:
            if table.file in self._reports:
                continue
            if table.header.kind not in _JUDGED:
                self._read_through(table)
            elif table is self._judged[table.header.kind][0]:
                for _ in self._verdicts(table.header.kind):
                    pass
        return [self._reports[file] for file in self._files if file in self._reports]

    def verdicts(self, purpose: str) -> Verdicts:
        """Batch by batch. A flow that is allowed is no attack."""
        if len(self._judged) != 1:
            names = listing(file.name for file in self._files)
            raise UsageError(f"{names}: {purpose} come from either verdicts or detections")
        return self._verdicts(*self._judged)

    def table(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        """The rows of the only artifact, which holds flows, features or subnets."""
        if len(self._tables) != 1 or len(self._files) != 1:
            names = listing(file.name for file in self._files)
            raise UsageError(f"{names}: CSV holds the incidents of verdicts, or one other table")
        return self._tables[0].schema, self._rows(self._tables[0])

    def cut(self, can_limit: bool) -> RuleSet:
        from idsctl.firewall.evidence import Evidence
        from idsctl.firewall.rules import Circumstances, choose  # Polars is slow to import.

        evidence = Evidence()
        for verdicts, profile in self.verdicts("rules"):
            evidence.add(verdicts, profile)
        now = time.time() if self._is_incremental else None
        given = Circumstances(self._controllers, self.warnings(), can_limit, now)
        self.cuts = choose(evidence, self.view.policy, given)
        return self.cuts

    def _open(self, file: InputFile) -> TableArtifact | None:
        """Return a table unread. A model has its report at once, and so have subnets."""
        if file.fault:
            raise DamageError(file.fault)
        if file.head.startswith(PICKLE_MAGIC):
            header, model = read_model(file)
            self._reports[file] = Report(file.name, header, summarise_model(model))
            self.troubles.warnings += model.warnings()
            self._note(model.partition.controllers if model.partition else None)
            return None
        artifact = find_artifact(file)
        if artifact is None:
            raise InputError(
                f"{file.name}: this is not an idsctl artifact; "
                "run `idsctl prepare` or `idsctl detect` on it, and report on what that writes"
            )
        if artifact.header.kind in _JUDGED:
            return checked(artifact)
        if artifact.header.kind == Kind.SUBNETS:
            subnets = Subnets.read(artifact)
            summary = summaries.summarise_subnets(subnets)
            self._reports[file] = Report(
                file.name, artifact.header, summary, artifact.stats, subnets
            )
            self._note(subnets.site.controllers)
        return artifact

    def _read_through(self, table: TableArtifact) -> None:
        try:
            for _ in self._rows(table):
                pass
        except DamageError as error:
            if len(self._files) == 1:
                raise
            self.troubles.skip_file(error, is_damage=True)
            self._tables = [each for each in self._tables if each is not table]

    def _rows(self, table: TableArtifact) -> Iterator[pa.RecordBatch]:
        """The report is added at the end."""
        if table.header.kind == Kind.FLOWS:
            table.require(pa.schema({"label": pa.string()}))
            tally = summaries.FlowsTally(table.schema, table.details(FlowOrigin))
            yield from map(tally.add, table.batches())
            self.troubles.inherit_warnings(table.stats)
            report = Report(table.name, table.header, tally.summary(), table.stats)
        elif table.header.kind == Kind.FEATURES:
            selection = Selection.read(table)
            yield selection.to_batch()
            report = Report(table.name, table.header, selection, table.stats)
        else:
            report = self._reports[table.file]
            yield from report.subnets.rows.to_batches() if report.subnets else ()
        self._reports[table.file] = report

    def _verdicts(self, kind: Kind) -> Verdicts:
        """The report is added at the end."""
        from idsctl.incidents.allowlist import AllowList  # Polars is slow to import.
        from idsctl.reports.verdict_counts import VerdictsTally
        from idsctl.voting.deduplication import each_flow_once

        tables, stats = self._judged[kind], self._voting[kind]
        voters = Voters.together(map(voters_in, tables))
        self._controllers.update(voters.addresses)
        self._is_incremental = voters.is_incremental
        if kind == Kind.DETECTIONS:
            voted = VoteAggregator(
                tables, VoteConfig(), stats, self.jobs, self._progress
            ).verdicts()
        else:
            are_files = not any(table.is_stream for table in tables)
            voted = read_ahead(each_flow_once(tables, stats), are_files and self.jobs > 1)

        allowed, tally = AllowList(self.view.allow), VerdictsTally(self.jobs)
        for verdicts in voted:
            is_allowed = allowed.covers(verdicts, voters.profile)
            if self.view.top:
                tally.add(verdicts, is_allowed, voters.profile)
            kept = _acquitted(verdicts, is_allowed) if is_allowed.any() else verdicts
            self.attacks += kept["attack"].true_count
            yield kept, voters.profile

        self.troubles.damage += stats.damage
        self.troubles.earlier_damage += stats.earlier_damage
        summary = tally.summary(self.view.top)
        self._reports[tables[0].file] = Report(_name(tables), _header(tables), summary, stats)

    def _note(self, controllers: Controllers | None) -> None:
        if controllers:
            self._controllers.update(controllers.addresses, controllers.names)


def _acquitted(verdicts: pa.RecordBatch, marks: Array) -> pa.RecordBatch:
    attack = pa.array(to_mask(verdicts["attack"]) & ~marks)
    return verdicts.set_column(verdicts.schema.get_field_index("attack"), "attack", attack)


def _name(tables: list[TableArtifact]) -> str:
    if len(tables) > 1 and all(table.file.is_in_directory for table in tables):
        directories = {os.path.split(table.name)[0] or "." for table in tables}
        return f"{listing(sorted(directories), 3)} ({len(tables):,} files)"
    return listing((table.name for table in tables), 3)


def _header(tables: list[TableArtifact]) -> Header:
    """The first one's, with the inputs of all."""
    inputs = {name: None for table in tables for name in table.header.provenance.inputs}
    first = tables[0].header
    return replace(first, provenance=replace(first.provenance, inputs=[*inputs]))
