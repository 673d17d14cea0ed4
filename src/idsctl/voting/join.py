"""Voting on detections that are spread over several files, in memory that does not grow with them.

The detections are dealt into buckets by their endpoints, so that each bucket can be voted on by
itself. The verdicts are then dealt into buckets by their place, to restore the order of the input.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import factorize, integer_column, run_lengths, run_starts, to_mask
from idsctl.artifacts.detections import DETECTION_COLUMNS, Voters, identity_of
from idsctl.diagnostics.progress import Progress
from idsctl.diagnostics.warnings import ResultWarning
from idsctl.files.parquet import BATCH_ROWS
from idsctl.files.spill import MOST_BUCKETS, Buckets, Piece, Spool, concat_pieces, hash_partition
from idsctl.flows.time import MICROSECONDS, time_spans
from idsctl.parallel.threads import ordered_map
from idsctl.voting import correlation, flow_keys
from idsctl.voting.checks import PLACE, DuplicateVoterCheck, Twins, skew_warnings
from idsctl.voting.config import VoteConfig
from idsctl.voting.correlation import Observations
from idsctl.voting.verdicts import VoteCounter, normalized_scores, verdict_schema

BUCKET_ROWS = 1 << 18
_KEY = pa.field("key", pa.int64())


class Ballots(NamedTuple):
    """One file's detections."""

    name: str
    rows: int
    """About how many."""
    batches: Iterable[pa.RecordBatch]
    is_incremental: bool = False


class Join:
    def __init__(
        self,
        schema: pa.Schema,
        voters: Voters,
        procedure: VoteConfig,
        jobs: int,
        progress: Progress,
    ) -> None:
        self.warnings: list[ResultWarning] = []
        self._schema = schema
        self._profile = voters.profile
        self._election = VoteCounter(voters, procedure)
        self._skew = round(procedure.skew * MICROSECONDS)
        self._workers = jobs if jobs > 1 else 0
        self._progress = progress
        self._namesakes = DuplicateVoterCheck()
        self._rows = 0

    def verdicts(self, files: list[Ballots]) -> Iterator[pa.RecordBatch]:
        """In the order of the files, and of each flow's first detection."""
        spool = Spool("detections wait there to be joined, so set TMPDIR to a roomier place")
        detections, verdicts, twins = Buckets(spool), Buckets(spool), Twins()
        expected = sum(file.rows for file in files)
        count = min(expected // BUCKET_ROWS + 1, MOST_BUCKETS)

        def by_endpoints(batches: list[pa.RecordBatch]) -> list[Piece]:
            together = pa.concat_batches(batches)
            keys = flow_keys.keys(together, self._profile)
            return hash_partition(together.append_column(_KEY, pa.array(keys)), keys % count)

        for pieces in ordered_map(by_endpoints, self._bucketfuls(files), self._workers):
            detections.add(pieces)
        voted = ordered_map(self._vote, detections.emptied(), self._workers)
        for done, (pieces, alike) in enumerate(voted):
            self._progress("Voting", done, count, "parts")
            verdicts.add(pieces)
            twins += alike
        self._namesakes.check(twins)
        ordered = ordered_map(self._in_order, verdicts.emptied(), self._workers)
        for done, batches in enumerate(ordered):
            self._progress("Ordering", done, max(done, count), "parts")
            yield from batches

    def _bucketfuls(self, files: list[Ballots]) -> Iterator[list[pa.RecordBatch]]:
        """The detections, each with its place."""
        waiting: list[pa.RecordBatch] = []
        for file in files:
            for batch in file.batches:
                waiting.append(
                    batch.append_column(PLACE, pa.array(self._rows + np.arange(len(batch))))
                )
                self._rows += len(batch)
                if sum(map(len, waiting)) >= BUCKET_ROWS:
                    yield waiting
                    waiting = []
            self._namesakes.list_file(file.name, self._rows, file.is_incremental)
        if waiting:
            yield waiting

    def _vote(self, pieces: list[Piece]) -> tuple[list[Piece], Twins]:
        detections = concat_pieces(pieces, self._schema.append(PLACE).append(_KEY))
        seen = self._sightings(detections)
        if pieces[0].bucket == 0:  # A fair sample.
            self.warnings += skew_warnings(
                seen, detections[_KEY.name].to_numpy(), detections["controller"]
            )
        plain, tangled = correlation.separate(seen)
        matches = [correlation.match_plain(plain)]
        if len(once := self._namesakes.without_copies(tangled, detections)) < len(tangled):
            plain, tangled = correlation.separate(once)
            matches.append(correlation.match_plain(plain))
        flows, ballots = np.hstack([*matches, correlation.match_tangled(tangled, self._skew)])

        starts = run_starts(flows)
        ascends = flow_keys.ascends(detections)
        agreeing = np.add.reduceat((ascends[ballots] == ascends[flows]).astype(int), starts)
        is_outvoted = 2 * agreeing < run_lengths(flows)
        verdicts = self._election.decide(
            flow_keys.turned(identity_of(detections).take(flows[starts]), is_outvoted),
            detections.select(DETECTION_COLUMNS.names).take(ballots),
            starts,
        )
        places = np.minimum.reduceat(detections[PLACE.name].to_numpy()[ballots], starts)
        width = max(BUCKET_ROWS, self._rows // MOST_BUCKETS + 1)
        dealt = hash_partition(verdicts.append_column(PLACE, pa.array(places)), places // width)
        return dealt, self._namesakes.twins(tangled, detections, self._skew)

    def _sightings(self, detections: pa.RecordBatch) -> Observations:
        starts, ends = time_spans(detections)
        names, voters = factorize(detections["controller"])
        fwd, bwd = (integer_column(detections, f"{way}_packets") for way in ("fwd", "bwd"))
        return Observations(
            row=np.arange(len(detections)),
            chain=correlation.chains(detections[_KEY.name].to_numpy(), starts, ends, self._skew),
            start=starts,
            end=ends,
            flow_id=detections["flow_id"].to_numpy(),
            voter=pc.rank(pa.array(names, pa.string())).to_numpy().astype(int)[voters],
            packets=fwd + bwd,
            suspicion=to_mask(detections["attack"]) + normalized_scores(detections),
        )

    def _in_order(self, pieces: list[Piece]) -> list[pa.RecordBatch]:
        verdicts = concat_pieces(pieces, verdict_schema(self._schema).append(PLACE))
        order = np.argsort(verdicts[PLACE.name].to_numpy(), kind="stable")
        batches = np.split(order, range(BATCH_ROWS, len(order), BATCH_ROWS))
        return [*map(verdicts.drop_columns([PLACE.name]).take, batches)]
