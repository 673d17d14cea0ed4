"""Voting on detections that are spread over several files, in memory that does not grow with them.

The detections are dealt into buckets by their endpoints, so that each bucket can be voted on by
itself. The verdicts are then dealt into buckets by their place, to restore the order of the input.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl.arrays import Array, best_of_each, distinct, marks_of, run_starts
from idsctl.artifacts.buckets import MOST_BUCKETS, Buckets, Dealt, deal
from idsctl.artifacts.spool import Spool
from idsctl.artifacts.tables import BATCH_ROWS
from idsctl.detection import endpoints, matching
from idsctl.detection.matching import Sightings
from idsctl.detection.procedure import Procedure, Voters
from idsctl.detection.scoring import JUDGEMENT, identity_of
from idsctl.detection.voting import Election, sureness, verdict_schema
from idsctl.errors import InputError
from idsctl.flows.timing import MICROSECONDS
from idsctl.parallel import ordered_map
from idsctl.progress import Progress

BUCKET_ROWS = 1 << 18
_KEY, _PLACE = pa.field("key", pa.int64()), pa.field("place", pa.int64())
_TWINS_BY_CHANCE = 0.05
"""The share of a file's flows that another file of the same voter may seem to have seen too."""


class Ballots(NamedTuple):
    """One file's detections."""

    name: str
    rows: int
    """About how many."""
    batches: Iterable[pa.RecordBatch]


class Join:
    def __init__(
        self, schema: pa.Schema, voters: Voters, procedure: Procedure, jobs: int, progress: Progress
    ) -> None:
        self._schema = schema
        self._profile = voters.profile
        self._election = Election(voters, procedure)
        self._skew = round(procedure.skew * MICROSECONDS)
        self._workers = jobs if jobs > 1 else 0
        self._progress = progress
        self._names: list[str] = []
        self._ends = [0]
        """The place after each file's last row. A place counts rows through all the files."""

    def verdicts(self, files: list[Ballots]) -> Iterator[pa.RecordBatch]:
        """In the order of the files, and of the rows that stand for the flows."""
        spool = Spool("detections wait there to be joined, so set TMPDIR to a roomier place")
        rows = sum(file.rows for file in files)
        count = min(math.ceil((rows + 1) / BUCKET_ROWS), MOST_BUCKETS)

        def by_endpoints(detections: list[pa.RecordBatch]) -> Dealt:
            together = pa.concat_batches(detections)
            keys = endpoints.keys(together, self._profile)
            return deal(together.append_column(_KEY, pa.array(keys)), keys % count)

        detections = Buckets(self._schema.append(_PLACE).append(_KEY), spool)
        for dealt in ordered_map(by_endpoints, self._gathered(files, rows), self._workers):
            detections.add(dealt)

        verdicts = Buckets(verdict_schema(self._schema).append(_PLACE), spool)
        twins = Counter[tuple[int, int, str]]()
        voted = ordered_map(self._vote, detections.emptied(), self._workers)
        for done, (dealt, alike) in enumerate(voted):
            self._progress("Voting", done, count)
            verdicts.add(dealt)
            twins += alike
        self._check_twins(twins)
        for batches in ordered_map(_in_order, verdicts.emptied(), self._workers):
            yield from batches

    def _gathered(self, files: list[Ballots], rows: int) -> Iterator[list[pa.RecordBatch]]:
        """The rows with all columns and their places, a bucketful at a time."""
        waiting: list[pa.RecordBatch] = []
        place = dealt = 0
        for file in files:
            for batch in file.batches:
                columns = [_column(batch, field) for field in self._schema]
                places = np.arange(place, place := place + len(batch))
                waiting.append(pa.record_batch([*columns, places], self._schema.append(_PLACE)))
                if place - dealt >= BUCKET_ROWS:
                    self._progress("Reading detections", place, max(place, rows))
                    yield waiting
                    waiting, dealt = [], place
            self._names.append(file.name)
            self._ends.append(place)
        if waiting:
            yield waiting

    def _vote(self, pieces: list[pa.RecordBatch]) -> tuple[Dealt, Counter[tuple[int, int, str]]]:
        detections = pa.concat_batches(pieces)
        plain, tangled = matching.separate(self._sightings(detections))
        untangled, tangled = matching.separate(self._without_copies(tangled, detections))
        matches = map(matching.match_plain, (plain, untangled))
        flows, ballots = np.hstack([*matches, matching.match_tangled(tangled, self._skew)])

        starts, places = run_starts(flows), detections[_PLACE.name].to_numpy()
        verdicts = self._election.decide(
            identity_of(detections).take(flows[starts]),
            detections.select(JUDGEMENT.names).take(ballots),
            starts,
        )
        first = np.minimum.reduceat(places[ballots], starts)
        verdicts = verdicts.append_column(_PLACE, pa.array(first))
        width = max(BUCKET_ROWS, math.ceil(self._ends[-1] / MOST_BUCKETS))
        return deal(verdicts, first // width), self._twins(tangled, detections)

    def _sightings(self, detections: pa.RecordBatch) -> Sightings:
        starts, ends = endpoints.spans(detections)
        names, voters = distinct(detections["controller"])
        fwd, bwd = (endpoints.numbers_in(detections, f"{way}_packets") for way in ("fwd", "bwd"))
        return Sightings(
            row=np.arange(len(detections)),
            key=matching.chains(detections[_KEY.name].to_numpy(), starts, ends, self._skew),
            start=starts,
            end=ends,
            flow_id=detections["flow_id"].to_numpy(),
            voter=pc.rank(pa.array(names, pa.string())).to_numpy().astype(int)[voters],
            packets=fwd + bwd,
            suspicion=marks_of(detections["attack"]) + sureness(detections),
        )

    def _without_copies(self, seen: Sightings, detections: pa.RecordBatch) -> Sightings:
        """The same detection counts once, with its label if one of the copies has that."""
        is_copy = (np.diff([seen.voter, seen.flow_id], prepend=-1) == 0).all(axis=0)
        scores = detections["score"].to_numpy()[seen.row]
        if (differs := is_copy & (np.abs(np.diff(scores, prepend=0)) > 1e-6)).any():
            rows = seen.row[differs.argmax() - 1 :][:2]
            one, other = self._files_of(detections, rows)
            raise self._same_name(one, other, str(detections["controller"][rows[0]]))
        has_label = marks_of(detections["label"].is_valid())[seen.row]
        return seen[best_of_each(np.cumsum(~is_copy), has_label.astype(int))]

    def _twins(self, seen: Sightings, detections: pa.RecordBatch) -> Counter[tuple[int, int, str]]:
        """Count the flows that one name has seen in two files, as two sensors would."""
        files = self._files_of(detections, seen.row)
        is_alike = (np.diff([seen.key, seen.voter, seen.packets]) == 0).all(axis=0)
        twins = np.flatnonzero(
            is_alike & (np.diff(seen.start) <= self._skew) & (np.diff(files) != 0)
        )
        pairs = np.sort([files[twins], files[twins + 1]], axis=0).tolist()
        return Counter(
            zip(*pairs, detections["controller"].take(seen.row[twins]).to_pylist(), strict=True)
        )

    def _check_twins(self, twins: Counter[tuple[int, int, str]]) -> None:
        sizes = np.diff(self._ends)
        for (one, other, voter), count in sorted(twins.items()):
            if count > _TWINS_BY_CHANCE * min(sizes[one], sizes[other]):
                raise self._same_name(one, other, voter)

    def _files_of(self, detections: pa.RecordBatch, rows: Array) -> Array:
        places = detections[_PLACE.name].to_numpy()[rows]
        files: Array = np.searchsorted(self._ends, places, "right") - 1
        return files

    def _same_name(self, one: int, other: int, voter: str) -> InputError:
        return InputError(
            f"{self._names[one]} and {self._names[other]} judge the same flows, and both voters "
            f"are called {voter}; give each its own name with `idsctl detect --controller`"
        )


def _column(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
    is_there = field.name in batch.column_names
    return batch[field.name].cast(field.type) if is_there else pa.nulls(len(batch), field.type)


def _in_order(pieces: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    verdicts = pa.concat_batches(pieces)
    order = np.argsort(verdicts[_PLACE.name].to_numpy(), kind="stable")
    verdicts = verdicts.drop_columns([_PLACE.name])
    return [*map(verdicts.take, np.split(order, range(BATCH_ROWS, len(order), BATCH_ROWS)))]
