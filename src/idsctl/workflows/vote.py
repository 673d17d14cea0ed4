"""The `vote` workflow: turn the controllers' detections into one verdict for each flow."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import pyarrow as pa

from idsctl.artifacts.default_names import default_name
from idsctl.artifacts.header import Header, Kind, Provenance
from idsctl.artifacts.table_reader import open_valid
from idsctl.artifacts.table_writer import write_table
from idsctl.files.input import track_progress
from idsctl.voting.aggregator import VoteAggregator, open_detections
from idsctl.voting.config import VoteConfig
from idsctl.workflows.run import Input, Result, Run, Target


@dataclass(frozen=True)
class VoteSummary:
    """The numbers of flows that the vote flagged, and that lacked the quorum."""

    attacks: int
    undecided: int


def vote(run: Run, inputs: list[Input], target: Target, config: VoteConfig) -> Result[VoteSummary]:
    """Write a verdicts artifact."""
    files, stats = run.open(inputs, may_fail=True), run.stats
    output = run.output(target, default_name(inputs[0], "verdicts.parquet"), files)
    detections = open_valid(files, open_detections, stats)
    aggregator = VoteAggregator(detections, config, stats, run.jobs, run.progress)
    track_progress(files, "Reading", run.progress)

    def verdicts() -> Iterator[pa.RecordBatch]:
        for batch in run.watch(aggregator.verdicts()):
            run.frontend.flagged(aggregator.attacks)
            yield batch
        run.frontend.flagged(aggregator.attacks + len(stats.findings))

    header = Header(Kind.VERDICTS, Provenance([file.name for file in files], asdict(config)))
    voters = aggregator.voters
    write_table(output, header, aggregator.schema, verdicts(), details=voters, stats=stats)
    return Result(output, VoteSummary(aggregator.attacks, aggregator.undecided), stats)
