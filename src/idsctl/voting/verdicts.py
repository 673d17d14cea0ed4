"""Verdicts: their columns, and the count of ballots that decides each flow."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import Array, factorize, group_argmax, run_starts, to_mask
from idsctl.artifacts.detections import DETECTION_COLUMNS, Voters, identity_of, metadata_of
from idsctl.artifacts.table_reader import TableArtifact
from idsctl.flows.labels import ANOMALY, BENIGN
from idsctl.voting.config import VoteConfig
from idsctl.voting.majority import majority, normalize

BALLOT = pa.struct([field for field in DETECTION_COLUMNS if field.name not in ("reasons", "label")])
VERDICT = pa.schema(
    {
        "votes": pa.int32(),
        "attack_votes": pa.int32(),
        "score": pa.float64(),
        "attack": pa.bool_(),
        "predicted": pa.string(),
        "reasons": pa.string(),
        "label": pa.string(),
        "decided": pa.bool_(),
        "ballots": pa.list_(BALLOT),
        "absent": pa.list_(pa.string()),
    }
)
"""The columns that follow a flow's identity and metadata."""
_FLOW_ID = pa.field("flow_id", pa.int64())


def verdict_schema(detections: pa.Schema) -> pa.Schema:
    """Return the columns of the verdicts on detections of this schema."""
    return pa.schema([*_flow_columns(pa.RecordBatch.from_pylist([], detections)).schema, *VERDICT])


def _flow_columns(detections: pa.RecordBatch) -> pa.RecordBatch:
    """The identity columns, and then the metadata."""
    metadata = metadata_of(detections)
    flows = identity_of(detections.drop_columns(metadata.column_names))
    for field, values in zip(metadata.schema, metadata.columns, strict=True):
        flows = flows.append_column(field, values)
    return flows


def require_detections(artifact: TableArtifact) -> None:
    """Require an artifact's rows to be valid detections."""
    artifact.require(DETECTION_COLUMNS.append(_FLOW_ID), filled=["flow_id", *BALLOT.names])


def require_verdicts(artifact: TableArtifact) -> None:
    """Require an artifact's rows to be valid verdicts."""
    filled = [name for name in VERDICT.names if name not in ("reasons", "label")]
    artifact.require(VERDICT.append(_FLOW_ID), ["flow_id", *filled], _fault_in_verdicts)


def _fault_in_verdicts(verdicts: pa.RecordBatch) -> str | None:
    votes, attack_votes, scores = (
        verdicts[it].to_numpy() for it in ("votes", "attack_votes", "score")
    )
    ballots = verdicts["ballots"]
    if not ((scores >= 0) & (scores <= 1)).all():
        return "has scores that are not between 0 and 1"
    is_counted = (votes == ballots.value_lengths().to_numpy()) & (votes > 0)
    has_blanks = any(each.null_count for each in ballots.flatten().flatten())
    if has_blanks or not (is_counted & (attack_votes >= 0) & (attack_votes <= votes)).all():
        return "its votes do not fit its ballots"
    return None


def normalized_scores(ballots: pa.RecordBatch) -> Array:
    """Return the scores, with each voter's scale stretched to put its threshold at one half."""
    return normalize(ballots["score"].to_numpy(), ballots["threshold"].to_numpy())


class VoteCounter:
    """Turns the ballots of controllers into verdicts."""

    def __init__(self, voters: Voters, config: VoteConfig | None = None) -> None:
        self._voters = voters
        self._config = config or VoteConfig()

    def vote(self, detections: pa.RecordBatch) -> pa.RecordBatch:
        """Decide each flow. Its detections must be next to each other, and all in this batch."""
        starts = run_starts(detections["flow_id"].to_numpy())
        flows = _flow_columns(detections)
        flows = flows if len(starts) == len(flows) else flows.take(starts)
        return self.decide(flows, detections, starts)

    def decide(
        self, flows: pa.RecordBatch, ballots: pa.RecordBatch, starts: Array
    ) -> pa.RecordBatch:
        """Return a verdict on each flow. `starts` has the first row of each one's ballots."""
        count = _Count(ballots, starts, self._voters, self._config)
        flow_of_row = np.repeat(np.arange(len(starts)), count.votes)
        winners = _winning_rows(ballots["predicted"], flow_of_row, count)
        rows = pa.StructArray.from_arrays([ballots[each.name] for each in BALLOT], fields=BALLOT)

        # Of a flow's detections from several runs, perhaps only some were given labels.
        has_label = to_mask(ballots["label"].is_valid())
        labelled = np.maximum.reduceat(np.where(has_label, np.arange(len(ballots)), -1), starts)
        columns = [
            *flows.columns,
            count.votes,
            count.attack_votes,
            count.score,
            count.attack,
            ballots["predicted"].take(winners).fill_null(BENIGN),
            ballots["reasons"].take(winners),
            ballots["label"].take(np.maximum(labelled, starts)),
            count.decided,
            _lists(count.votes, rows),
            self._absent(ballots["controller"], flow_of_row),
        ]
        return pa.RecordBatch.from_arrays(columns, schema=pa.schema([*flows.schema, *VERDICT]))

    def attacks(self, detections: pa.RecordBatch) -> int:
        """Count the flows that `vote` would flag."""
        if len(self._voters.skills) == 1:
            return int(detections["attack"].true_count)
        starts = run_starts(detections["flow_id"].to_numpy())
        return int(_Count(detections, starts, self._voters, self._config).attack.sum())

    def _absent(self, cast_by: pa.Array, flow_of_row: Array) -> pa.Array:
        expected = pa.array(self._voters.expected, pa.string())
        is_absent = np.ones((flow_of_row[-1] + 1, len(expected) + 1), bool)
        is_absent[flow_of_row, pc.index_in(cast_by, expected).fill_null(-1).to_numpy()] = False
        flows, absent = np.nonzero(is_absent[:, :-1])
        return _lists(np.bincount(flows, minlength=len(is_absent)), expected.take(absent))


def whole_flows(detections: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Move the boundaries between batches so that none falls inside a flow's detections."""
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


class _Count:
    def __init__(
        self, ballots: pa.RecordBatch, starts: Array, voters: Voters, config: VoteConfig
    ) -> None:
        # For each ballot:
        self.flagged, self.scores = to_mask(ballots["attack"]), normalized_scores(ballots)
        weights = np.ones(len(ballots))
        if config.rule == "weighted":
            names, cast_by = factorize(ballots["controller"])
            weights = np.array([*map(voters.weight, names)])[cast_by]

        # For each flow:
        self.votes = np.diff(starts, append=len(ballots))
        self.attack_votes = np.add.reduceat(self.flagged.astype(int), starts)
        if config.rule == "any":
            self.score, is_flagged = np.maximum.reduceat(self.scores, starts), self.attack_votes > 0
        else:
            self.score, is_flagged = majority(self.flagged, self.scores, weights, starts)
        self.decided = self.votes >= config.quorum
        self.attack = is_flagged & self.decided


def _winning_rows(predicted: pa.Array, flow_of_row: Array, count: _Count) -> pa.Array:
    """For each flagged flow, the highest-scoring ballot of the class that most ballots name.

    Between equally many, those that name an attack come before those that saw an anomaly.
    """
    positive = np.flatnonzero(count.flagged & count.attack[flow_of_row])
    flows = flow_of_row[positive]
    names, named = factorize(predicted.take(positive))
    is_attack = np.array([name != ANOMALY for name in names], bool)[named]
    _, bloc, sizes = np.unique(flows * len(names) + named, return_inverse=True, return_counts=True)
    priority = 4 * sizes[bloc] + 2 * is_attack + count.scores[positive]
    winners = np.zeros(len(count.attack), int)
    winners[count.attack] = positive[group_argmax(flows, priority)]
    return pa.array(winners, mask=~count.attack)


def _lists(lengths: Array, values: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), values)
