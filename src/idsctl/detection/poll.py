"""Gathering the detections of one or more artifacts, so that each flow's are voted on together."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl.arrays import run_starts
from idsctl.artifacts.tables import BATCH_ROWS, TableArtifact, parquet_batches
from idsctl.artifacts.totals import Totals
from idsctl.detection.scoring import JUDGEMENT
from idsctl.detection.voting import verdict_schema, vote, whole_flows
from idsctl.errors import InputError, listing
from idsctl.parallel import ordered_map


class Poll:
    def __init__(self, artifacts: list[TableArtifact], jobs: int = 1) -> None:
        self.totals = Totals()
        """Complete once the verdicts are used up."""
        self._artifacts = artifacts
        self._jobs = jobs
        self._name = listing(artifact.name for artifact in artifacts)
        for artifact in artifacts:
            artifact.require(["flow_id", *JUDGEMENT.names])
        try:
            schemas = [artifact.schema for artifact in artifacts]
            detections = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{self._name}: these cannot be voted together: {error}") from error
        self.schema = verdict_schema(detections)

    def verdicts(self) -> Iterator[pa.RecordBatch]:
        """One artifact as `detect` wrote it is streamed. Anything else is joined in memory."""
        first, *others = self._artifacts
        if first.is_stream and not others:  # Its batches end with whole flows, and must not wait.
            verdicts: Iterator[pa.RecordBatch] = map(vote, self._streamed(first))
        else:
            together = not others and _is_as_written(first)
            batches = self._streamed(first) if together else self._joined()
            verdicts = ordered_map(vote, whole_flows(batches), self._jobs - 1)

        flows = 0
        for batch in verdicts:
            flows += len(batch)
            yield batch
        self.totals.flows = flows

    def _streamed(self, artifact: TableArtifact) -> Iterator[pa.RecordBatch]:
        yield from artifact.batches()
        self.totals.inherit(artifact.totals)

    def _joined(self) -> Iterator[pa.RecordBatch]:
        tables = [artifact.read() for artifact in self._artifacts]
        # Detections that begin with the same flow are of the same input, which counts once.
        firsts = (tuple(table["flow_id"][:1].to_pylist()) for table in tables)
        for artifact in dict(zip(firsts, self._artifacts, strict=True)).values():
            self.totals.inherit(artifact.totals)

        rows = pa.concat_tables(tables, promote_options="permissive").combine_chunks()
        if not len(rows):
            return
        # Flows stay in order of first appearance. Voters are sorted, so no sum depends on order.
        flow = rows["flow_id"].chunk(0).dictionary_encode().indices.to_numpy()
        voter = pc.rank(rows["controller"], tiebreaker="dense").to_numpy()
        order = np.lexsort((rows["label"].is_null().to_numpy(), voter, flow))

        repeats = (np.diff(flow[order]) == 0) & (np.diff(voter[order]) == 0)
        differs = np.abs(np.diff(rows["score"].to_numpy()[order])) > 1e-6
        if (repeats & differs).any():
            name = rows["controller"][order[(repeats & differs).argmax()]]
            raise InputError(
                f"{self._name}: two different voters are both called {name}; "
                "give each its own name with `idsctl detect --controller`"
            )
        yield from rows.take(order[np.append(True, ~repeats)]).to_batches(BATCH_ROWS)


def _is_as_written(artifact: TableArtifact) -> bool:
    """Whether each flow's rows are still together: another tool may have re-sorted the file."""
    runs, last = 0, None
    for batch in parquet_batches(artifact.file, ["flow_id"]):
        ids = batch["flow_id"].to_numpy()
        runs += len(run_starts(ids)) - (ids[0] == last)
        last = ids[-1]
    return runs == artifact.totals.flows
