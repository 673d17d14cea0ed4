"""Reading artifacts, once, for whatever formats are asked for."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from idsctl.artifacts.files import InputFile
from idsctl.artifacts.header import Header, Kind
from idsctl.artifacts.model_file import PICKLE_MAGIC
from idsctl.artifacts.tables import TableArtifact, find_artifact
from idsctl.artifacts.totals import Totals
from idsctl.blocking.policy import Cuts, Policy
from idsctl.detection.poll import Poll
from idsctl.detection.procedure import Procedure, Voters
from idsctl.detection.voting import VERDICT
from idsctl.errors import InputError, UsageError, listing
from idsctl.flows.origin import Origin
from idsctl.models.model import read_model
from idsctl.network.subnets import Controllers, Subnets
from idsctl.reports import summaries
from idsctl.selection.selection import Selection


@dataclass(frozen=True)
class Report:
    file: str
    header: Header
    summary: summaries.Summary
    totals: Totals | None = None
    """The account of the input that the artifact's flows came from."""


Verdicts = Iterator[tuple[pa.RecordBatch, Voters]]


class Audit:
    def __init__(self, files: list[InputFile], policy: Policy, jobs: int) -> None:
        self.policy = policy
        self.cuts: Cuts | None = None
        """Once a format has asked for them."""
        self._files, self._jobs = files, jobs
        self._reports: list[Report] = []
        self._controllers: set[str] = set()

    def reports(self) -> list[Report]:
        """One for each artifact, unless `cut` has already read them its own way."""
        if not self._reports:
            for artifact in filter(None, map(self._open, self._files)):
                for _ in self._verdicts([artifact]):
                    pass
        return self._reports

    def cut(self, can_limit: bool) -> Cuts:
        """Choose rules from all the verdicts together. Detections are first put to one vote."""
        from idsctl.blocking.choosing import choose  # Polars is slow to import.
        from idsctl.blocking.evidence import Evidence

        artifacts = [*filter(None, map(self._open, self._files))]
        kinds = {artifact.header.kind for artifact in artifacts}
        if len(kinds) != 1:
            names = listing(file.name for file in self._files)
            raise UsageError(f"{names}: rules come from either verdicts or detections")
        evidence = Evidence()
        for some in [artifacts] if Kind.DETECTIONS in kinds else [[each] for each in artifacts]:
            for verdicts, voters in self._verdicts(some):
                evidence.add(verdicts, voters.profile)
                self._controllers.update(voters.addresses)
        self.cuts = choose(evidence, self.policy, self._controllers, can_limit)
        return self.cuts

    def _open(self, file: InputFile) -> TableArtifact | None:
        """Return detections or verdicts unread, and report on any other kind at once."""
        if file.head.startswith(PICKLE_MAGIC):
            header, model = read_model(file)
            self._reports.append(Report(file.name, header, summaries.summarise_model(model)))
            self._note(model.partition.controllers if model.partition else None)
            return None
        artifact = find_artifact(file)
        if artifact is None:
            raise InputError(
                f"{file.name}: this is not an idsctl artifact; "
                "run `idsctl prepare` or `idsctl detect` on it, and report on what that writes"
            )
        if artifact.header.kind in (Kind.DETECTIONS, Kind.VERDICTS):
            return artifact
        summary = self._summarise(artifact)
        totals = artifact.totals if artifact.header.kind == Kind.FLOWS else None
        self._reports.append(Report(file.name, artifact.header, summary, totals))
        return None

    def _summarise(self, artifact: TableArtifact) -> summaries.Summary:
        if artifact.header.kind == Kind.FEATURES:
            return Selection.read(artifact)
        if artifact.header.kind == Kind.SUBNETS:
            subnets = Subnets.read(artifact)
            self._note(subnets.site.controllers)
            return summaries.summarise_subnets(subnets)
        artifact.require(["label"])
        tally = summaries.FlowsTally(artifact.schema, artifact.details(Origin))
        for batch in artifact.batches():
            tally.add(batch)
        return tally.summary()

    def _verdicts(self, artifacts: list[TableArtifact]) -> Verdicts:
        """Of one verdicts artifact or any detections. Their report is added at the end."""
        first, *others = artifacts
        tally, poll = summaries.VerdictsTally(), None
        if first.header.kind == Kind.DETECTIONS:
            poll = Poll(artifacts, Procedure(), self._jobs)
            voters, batches = poll.voters, poll.verdicts()
        else:
            first.require(VERDICT.names)
            voters, batches = first.details(Voters), first.batches()
        for verdicts in batches:
            tally.add(verdicts)
            yield verdicts, voters
        whole = poll if poll and others else first  # Alone, its damage is still told as damage.
        self._reports.append(Report(whole.name, first.header, tally.summary(), whole.totals))

    def _note(self, controllers: Controllers | None) -> None:
        if controllers:
            self._controllers.update(controllers.addresses, controllers.names)
