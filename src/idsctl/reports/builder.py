"""Reading artifacts, once, into the results that the formats take.

All the detections are put to one vote, and make one section. All the verdicts make another.
"""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from idsctl.artifacts.header import Kind
from idsctl.artifacts.model_file import PICKLE_MAGIC
from idsctl.artifacts.table_reader import TableArtifact, find_artifact, open_valid
from idsctl.diagnostics.progress import Progress, silent
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning, by_severity
from idsctl.errors import DamageError, InputError, UsageError, listing
from idsctl.feature_selection.result import Selection
from idsctl.files.input import InputFile
from idsctl.findings import Finding
from idsctl.firewall.policy import RuleSet
from idsctl.flows.origin import FlowOrigin
from idsctl.models.model import read_model
from idsctl.reports.model_summary import summarise_model
from idsctl.reports.options import ReportOptions
from idsctl.reports.registry import FORMATS
from idsctl.reports.results import AlertStream, Report, Result, Rows, Section
from idsctl.reports.summaries import FlowsTally, summarise_subnets
from idsctl.topology.subnets import Controllers, Subnets
from idsctl.voting.aggregator import checked

if TYPE_CHECKING:
    from idsctl.reports.verdict_stream import VerdictStream

_SCORED = (Kind.DETECTIONS, Kind.VERDICTS)


class ReportBuilder:
    """Opens artifacts, and reads them when a result is asked for.

    Rows are read once. So take alerts, rules or rows first, if at all, and the `Report` after.
    """

    def __init__(
        self,
        files: list[InputFile],
        options: ReportOptions,
        stats: RunStats,
        jobs: int = 1,
        progress: Progress = silent,
    ) -> None:
        """`stats` collects what is wrong with the files themselves."""
        self._files, self._options, self._stats, self._jobs = files, options, stats, jobs
        self._controllers: set[str] = set()
        self._sections: dict[InputFile, Section] = {}
        self._rules: RuleSet | None = None
        self._tables = [*filter(None, open_valid(files, self._open, stats))]
        self._pipes = [table for table in self._tables if table.is_stream]
        self._stored_warnings = [it for table in self._tables for it in table.stats.all_warnings()]
        self._streams: list[VerdictStream] = []
        self._finished: list[VerdictStream] = []
        for kind in _SCORED:
            if tables := [table for table in self._tables if table.header.kind == kind]:
                from idsctl.reports import verdict_stream  # Polars is slow to import.

                self._streams.append(verdict_stream.VerdictStream(tables, options, jobs, progress))

    def attacks(self) -> int:
        """Count the flagged flows and the findings so far, less those that are allowed."""
        return sum(stream.flagged + len(stream.findings()) for stream in self._streams)

    def warnings(self) -> list[ResultWarning]:
        """Return the warnings of all the artifacts, as far as they are known yet."""
        growing = [
            self._stats,
            *(it.stats for it in self._pipes),
            *(it.stats for it in self._streams),
        ]
        found = (warning for stats in growing for warning in stats.all_warnings())
        return by_severity([*self._stored_warnings, *found])

    def result(self, format: str) -> Result:
        """Return what a format's renderer takes."""
        takes = FORMATS[format].takes
        if takes == "alerts":
            return self.alerts()
        if takes == "rules":
            needs_meter = "meter" in FORMATS[format].options
            return self.rules(can_limit=not needs_meter or self._options.policy.meter is not None)
        if takes == "table" and not self._streams:
            return self.rows()
        if takes == "table":
            self._only_stream("incidents")
        return self.report()

    def report(self) -> Report:
        """Read whatever has not been read, and return the finished report."""
        streams = {stream.tables[0].file: stream for stream in self._streams}
        for table in self._tables:
            if table.file in self._sections:
                continue
            if table.header.kind not in _SCORED:
                self._read_through(table)
            elif stream := streams.get(table.file):
                self._sections[table.file] = stream.section()
                self._note_damage(stream)
        sections = [self._sections[file] for file in self._files if file in self._sections]
        return Report(sections, self.warnings(), self._options.top, self._rules)

    def alerts(self) -> AlertStream:
        """Return the verdicts as a stream, with the warnings and findings among them."""
        stream = self._only_stream("alerts")
        return AlertStream(self._events(stream), stream.voters.profile, self._jobs)

    def rules(self, can_limit: bool = True) -> RuleSet:
        """Read the verdicts, and return the firewall rules that they support."""
        from idsctl.firewall.evidence import gather_evidence  # Polars is slow to import.
        from idsctl.firewall.rules import RuleContext, build_rules

        stream = self._only_stream("rules")
        evidence = gather_evidence(stream.batches, stream.voters.profile)
        self._note_damage(stream)
        context = RuleContext(
            controllers={*self._controllers, *stream.voters.addresses},
            warnings=self.warnings(),
            can_limit=can_limit,
            now=time.time() if stream.voters.is_incremental else None,
        )
        self._rules = build_rules(evidence, self._options.policy, context)
        return self._rules

    def rows(self) -> Rows:
        """Return the rows of the only artifact, which holds flows, features or subnets."""
        if len(self._tables) != 1 or len(self._files) != 1:
            names = listing(file.name for file in self._files)
            raise UsageError(f"{names}: CSV holds the incidents of verdicts, or one other table")
        return Rows(self._tables[0].schema, self._rows(self._tables[0]))

    def _only_stream(self, purpose: str) -> "VerdictStream":
        if len(self._streams) != 1:
            names = listing(file.name for file in self._files)
            raise UsageError(f"{names}: {purpose} come from either verdicts or detections")
        return self._streams[0]

    def _events(
        self, stream: "VerdictStream"
    ) -> Iterator[pa.RecordBatch | list[ResultWarning] | Finding]:
        sent: set[ResultWarning] = set()

        def new_warnings() -> Iterator[list[ResultWarning]]:
            if new := [warning for warning in self.warnings() if warning not in sent]:
                sent.update(new)
                yield new

        for verdicts in stream.batches:
            yield from new_warnings()
            yield verdicts
        self._note_damage(stream)
        yield from new_warnings()
        yield from stream.findings()

    def _note_damage(self, stream: "VerdictStream") -> None:
        """Add the damage that a finished stream met to this run's, which sets the exit code."""
        if stream not in self._finished:
            self._finished.append(stream)
            self._stats.damage += stream.stats.damage
            self._stats.earlier_damage += stream.stats.earlier_damage

    def _open(self, file: InputFile) -> TableArtifact | None:
        """Return a table unread. A model gets its section at once, and so do subnets."""
        if file.fault:
            raise DamageError(file.fault)
        if file.head.startswith(PICKLE_MAGIC):
            header, model = read_model(file)
            self._sections[file] = Section(file.name, header, summarise_model(model))
            self._stats.warnings += model.warnings()
            self._note_controllers(model.partition.controllers if model.partition else None)
            return None
        artifact = find_artifact(file)
        if artifact is None:
            raise InputError(
                f"{file.name}: this is not an idsctl artifact; "
                "run `idsctl prepare` or `idsctl detect` on it, and report on what that writes"
            )
        if artifact.header.kind in _SCORED:
            return checked(artifact)
        if artifact.header.kind == Kind.SUBNETS:
            subnets = Subnets.read(artifact)
            summary = summarise_subnets(subnets)
            self._sections[file] = Section(
                file.name, artifact.header, summary, artifact.stats, subnets
            )
            self._note_controllers(subnets.site.controllers)
        return artifact

    def _read_through(self, table: TableArtifact) -> None:
        try:
            for _ in self._rows(table):
                pass
        except DamageError as error:
            if len(self._files) == 1:
                raise
            self._stats.skip_file(error, is_damage=True)
            self._tables = [each for each in self._tables if each is not table]

    def _rows(self, table: TableArtifact) -> Iterator[pa.RecordBatch]:
        """Yield a table's rows, and add its section at the end."""
        if table.header.kind == Kind.FLOWS:
            table.require(pa.schema({"label": pa.string()}))
            tally = FlowsTally(table.schema, table.details(FlowOrigin))
            yield from map(tally.add, table.batches())
            self._stats.inherit_uncounted(table.stats)
            section = Section(table.name, table.header, tally.summary(), table.stats)
        elif table.header.kind == Kind.FEATURES:
            selection = Selection.read(table)
            yield selection.to_batch()
            section = Section(table.name, table.header, selection, table.stats)
        else:
            section = self._sections[table.file]
            yield from section.subnets.rows.to_batches() if section.subnets else ()
        self._sections[table.file] = section

    def _note_controllers(self, controllers: Controllers | None) -> None:
        if controllers:
            self._controllers.update(controllers.addresses, controllers.names)
