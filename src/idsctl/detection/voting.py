"""Verdicts: the majority of a flow's detections."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from idsctl.arrays import Array, best_of_each, distinct, run_starts
from idsctl.detection.scoring import JUDGEMENT, identity_fields, identity_of
from idsctl.flows.labels import BENIGN

_BALLOT = pa.struct([JUDGEMENT.field(name) for name in ("controller", "score", "attack")])
VERDICT = pa.schema(
    {
        "votes": pa.int32(),
        "attack_votes": pa.int32(),
        "score": pa.float64(),
        "attack": pa.bool_(),
        "predicted": pa.string(),
        "reasons": pa.string(),
        "label": pa.string(),
        "ballots": pa.list_(_BALLOT),
    }
)
"""The columns that follow a flow's identity."""


def verdict_schema(detections: pa.Schema) -> pa.Schema:
    return pa.schema([*identity_fields(detections), *VERDICT])


def vote(detections: pa.RecordBatch) -> pa.RecordBatch:
    """Decide each flow. Its detections must be next to each other, and all in this batch."""
    count = _Count(detections)
    starts, attack = count.starts, count.attack

    flow_of_row = np.repeat(np.arange(len(starts)), count.votes)
    accusers = np.flatnonzero(count.flagged & attack[flow_of_row])
    speaker = np.zeros(len(starts), int)
    speaker[attack] = _speakers(detections["predicted"], accusers, flow_of_row, count.sureness)
    speakers = pa.array(speaker, mask=~attack)

    # Of a flow's detections from several runs, perhaps only some were given labels.
    has_label = detections["label"].is_valid().to_numpy(zero_copy_only=False)
    labelled = np.maximum.reduceat(np.where(has_label, np.arange(len(detections)), -1), starts)

    ballots = pa.StructArray.from_arrays([detections[f.name] for f in _BALLOT], fields=_BALLOT)
    columns = [
        *identity_of(detections).take(starts).columns,
        count.votes,
        count.attack_votes,
        count.score,
        attack,
        detections["predicted"].take(speakers).fill_null(BENIGN),
        detections["reasons"].take(speakers),
        detections["label"].take(np.maximum(labelled, starts)),
        pa.ListArray.from_arrays(np.append(starts, len(detections)).astype(np.int32), ballots),
    ]
    return pa.RecordBatch.from_arrays(columns, schema=verdict_schema(detections.schema))


def whole_flows(detections: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Move the cuts between batches so that none falls inside a flow's detections."""
    held = None
    for batch in detections:
        if held is not None:
            batch = pa.concat_batches([held, batch])
        last = run_starts(batch["flow_id"].to_numpy())[-1]
        held = batch.slice(last)
        if last:
            yield batch.slice(0, last)
    if held is not None:
        yield held


class AttackCount:
    """Counts the flows that are voted attacks, as batches pass through on their way elsewhere."""

    def __init__(self) -> None:
        self.attacks = 0

    def of_detections(self, detections: pa.RecordBatch) -> pa.RecordBatch:
        self.attacks += int(_Count(detections).attack.sum())
        return detections

    def of_verdicts(self, verdicts: pa.RecordBatch) -> pa.RecordBatch:
        self.attacks += verdicts["attack"].true_count
        return verdicts


class _Count:
    """The majority rule. A tie goes to the mean score, taken relative to each threshold."""

    def __init__(self, detections: pa.RecordBatch) -> None:
        # For each detection:
        self.flagged = detections["attack"].to_numpy(zero_copy_only=False)
        self.sureness = _relative(*(detections[name].to_numpy() for name in ("score", "threshold")))
        # For each flow:
        self.starts = run_starts(detections["flow_id"].to_numpy())
        self.votes = np.diff(self.starts, append=len(detections))
        self.attack_votes = np.add.reduceat(self.flagged.astype(int), self.starts)
        self.score = np.add.reduceat(self.sureness, self.starts) / self.votes
        lead = 2 * self.attack_votes - self.votes
        self.attack = np.where(lead == 0, self.score >= 0.5, lead > 0)


def _relative(scores: Array, thresholds: Array) -> Array:
    """Stretch each voter's scale so that its threshold lies at one half."""
    room = np.where(scores < thresholds, thresholds, 1 - thresholds)
    relative: Array = 0.5 + 0.5 * (scores - thresholds) / np.maximum(room, np.finfo(float).tiny)
    return relative


def _speakers(predicted: pa.Array, accusers: Array, flow_of_row: Array, sureness: Array) -> Array:
    """For each convicted flow, the surest of the accusers that name the class named most."""
    flows = flow_of_row[accusers]
    names, named = distinct(predicted.take(accusers))
    _, party, sizes = np.unique(flows * len(names) + named, return_inverse=True, return_counts=True)
    speakers: Array = accusers[best_of_each(flows, sizes[party] + sureness[accusers] / 2)]
    return speakers
