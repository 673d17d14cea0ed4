"""Gathering the detections of one or more artifacts, so that each flow's are voted on together."""

from collections.abc import Iterator

import pyarrow as pa

from idsctl.arrays import run_starts
from idsctl.artifacts.files import InputFile
from idsctl.artifacts.header import Kind
from idsctl.artifacts.tables import TableArtifact, open_artifact, parquet_batches
from idsctl.artifacts.totals import Totals
from idsctl.detection.procedure import Procedure, Voters
from idsctl.detection.scoring import JUDGEMENT
from idsctl.detection.voting import Election, verdict_schema, whole_flows
from idsctl.errors import DamageError, InputError, listing
from idsctl.parallel import ordered_map
from idsctl.progress import Progress, silent

_ROWS_OF_A_STREAM = 5_000_000
"""A guess, since it cannot be known before the end."""


class Poll:
    def __init__(
        self,
        artifacts: list[TableArtifact],
        procedure: Procedure,
        jobs: int,
        progress: Progress = silent,
    ) -> None:
        self.totals = Totals()
        """Complete once the verdicts are used up, as are the next two."""
        self.attacks = self.undecided = 0
        self.name = listing(artifact.name for artifact in artifacts)
        self.voters = Voters.together(artifact.details(Voters) for artifact in artifacts)
        self._artifacts = sorted(artifacts, key=_precedence)
        self._procedure, self._jobs, self._progress = procedure, jobs, progress
        self._inputs: set[int | None] = set()
        for artifact in artifacts:
            artifact.require(["flow_id", *JUDGEMENT.names])
        try:
            schemas = [artifact.schema for artifact in self._artifacts]
            self._detections = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{self.name}: these cannot be voted together: {error}") from error
        self.schema = verdict_schema(self._detections)

    @classmethod
    def of(
        cls, files: list[InputFile], procedure: Procedure, jobs: int, progress: Progress
    ) -> "Poll":
        """One sensor's broken file does not stop the others from voting."""
        artifacts, refusals = [], []
        for file in files:
            try:
                artifacts.append(open_artifact(file, Kind.DETECTIONS))
            except InputError as error:
                if not (file.is_in_directory or isinstance(error, DamageError)):
                    raise
                refusals.append(error)
        if not artifacts:
            raise refusals[0]
        poll = cls(artifacts, procedure, jobs, progress)
        for refusal in refusals:
            account = poll.totals.damage if isinstance(refusal, DamageError) else poll.totals.notes
            account.append(f"{refusal}; it was passed over")
        return poll

    def verdicts(self) -> Iterator[pa.RecordBatch]:
        flows = 0
        for verdicts in self._voted():
            flows += len(verdicts)
            self.attacks += verdicts["attack"].true_count
            self.undecided += verdicts["decided"].false_count
            yield verdicts
        self.totals.flows = flows
        if self.undecided == flows > 0:
            raise InputError(
                f"{self.name}: no flow has the quorum of {self._procedure.quorum} votes; "
                "check that all sensors ran, and that their clocks agree within --skew"
            )

    def _voted(self) -> Iterator[pa.RecordBatch]:
        """One artifact as `detect` wrote it is streamed. Anything else has to be joined."""
        (first, *others), vote = self._artifacts, Election(self.voters, self._procedure).vote
        if first.is_stream and not others:  # Its batches end with whole flows, and must not wait.
            return map(vote, self._read(first))
        if not others and _is_as_written(first):
            return ordered_map(vote, whole_flows(self._read(first)), self._jobs - 1)
        return self._joined()

    def _joined(self) -> Iterator[pa.RecordBatch]:
        from idsctl.detection.joining import Ballots, Join  # Polars is slow to import.

        files = [
            Ballots(each.name, _ROWS_OF_A_STREAM if each.is_stream else each.rows, self._read(each))
            for each in self._artifacts
        ]
        join = Join(self._detections, self.voters, self._procedure, self._jobs, self._progress)
        yield from join.verdicts(files)
        self.totals.notes += join.notes

    def _read(self, artifact: TableArtifact) -> Iterator[pa.RecordBatch]:
        first_flow = None
        try:
            for batch in artifact.batches():
                first_flow = first_flow or batch["flow_id"][0].as_py()
                yield batch
        except DamageError as error:
            if len(self._artifacts) == 1:
                raise
            self.totals.damage.append(f"{error}; the rest of it was passed over")
        # Detections that begin with the same flow are of the same input, which counts once.
        if first_flow is None or first_flow not in self._inputs:
            self._inputs.add(first_flow)
            self.totals.inherit(artifact.totals)


def _precedence(artifact: TableArtifact) -> tuple[object, ...]:
    """An order of the files that does not depend on how they were given."""
    return [*artifact.details(Voters).skills], artifact.header.provenance.inputs, artifact.name


def _is_as_written(artifact: TableArtifact) -> bool:
    """Whether each flow's rows are still together: another tool may have re-sorted the file."""
    runs, last = 0, None
    for batch in parquet_batches(artifact.file, ["flow_id"]):
        ids = batch["flow_id"].to_numpy()
        runs += len(run_starts(ids)) - (ids[0] == last)
        last = ids[-1]
    return runs == artifact.totals.flows
