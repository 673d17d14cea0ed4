"""A trained model as a detector: each controller on a flow's route scores it."""

from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.artifacts.detections import (
    Voters,
    detection_schema,
    identity_of,
    metadata_names,
)
from idsctl.detection.drift import DriftCounts, DriftMonitor
from idsctl.detection.reasons import ReasonWriter
from idsctl.errors import InputError, UsageError, listing
from idsctl.features.dataset import EncodedDataset
from idsctl.flows.columns import by_name
from idsctl.flows.origin import FlowOrigin
from idsctl.models.model import Member, Model
from idsctl.models.predictors import Scorer
from idsctl.models.registry import MODELS, ModelKind
from idsctl.parallel.threads import OrderedExecutor, ordered_map
from idsctl.topology.router import Router


def voters_of(model: Model, controller: str | None = None) -> Voters:
    """Describe a model's voters. One that is run alone expects votes from the others' sensors."""
    members = {member.controller: member for member in model.members}
    if controller and len(members) == 1:
        members = {controller: model.members[0]}
    present = [controller] if controller else [*members]
    known = model.partition.controllers.addresses if model.partition else []
    return Voters(
        {
            name: members[name].calibration.balanced_accuracy(members[name].threshold)
            for name in present
        },
        [] if len(present) > 1 else [*members],
        sorted({*known, *members}),
        model.origin.profile,
    )


def scores_of(scorer: Scorer, rows: EncodedDataset, kind: ModelKind, workers: int) -> Array:
    """Return one member's score of each flow of a data set."""
    step = kind.slice_rows
    slices = (
        it for piece in rows.pieces() for it in np.split(piece, range(step, len(piece), step))
    )
    return np.concatenate([*ordered_map(lambda it: scorer.predict(it, 2)[0], slices, workers)])


def load_scorers(model: Model, members: list[Member], name: str) -> list[Scorer]:
    """Start the runtime of each member. `name` is that of the model, for messages."""
    try:
        return [each.predictor.scorer(len(model.features), len(model.classes)) for each in members]
    except ValueError as error:
        raise InputError(f"{name}: the artifact is damaged: {error}") from error


def members_to_run(model: Model, controller: str | None, name: str) -> list[Member]:
    """Return all the members, or the one controller's. A lone member takes any name."""
    if not controller or len(model.members) == 1:
        return model.members
    if own := [member for member in model.members if member.controller == controller]:
        return own
    known = listing(member.controller for member in model.members)
    raise UsageError(f"{name} has no controller {controller}; it has {known}")


class ModelDetector:
    """Scores flows with a model. It can only be made for flows that fit the model."""

    name = "model"

    def __init__(
        self,
        model: Model,
        schema: pa.Schema,
        origin: FlowOrigin,
        workers: int = 0,
        controller: str | None = None,
        model_name: str = "the model",
    ) -> None:
        """`schema` and `origin` are those of the flows to come. With `controller`, that member
        alone scores every flow. With no `workers`, no flow waits in a queue."""
        model.signature.check(schema, origin, "the flows")
        members = members_to_run(model, controller, model_name)
        self._made_from = model, schema, origin, workers, controller, model_name
        self.schema = detection_schema(schema, origin)
        """The columns of the detections."""
        self.drift = DriftMonitor(model)
        self.counts = DriftCounts()
        """Of the flows that have been scored so far."""
        self._scorers = load_scorers(model, members, model_name)
        self._controllers = pa.array([controller or member.controller for member in members])
        self._thresholds = np.array([member.threshold for member in members])
        self._router = Router(model.partition) if model.partition and not controller else None
        self._metadata = metadata_names(schema, origin)
        self._reasons = ReasonWriter(model)
        self._encoding, self._classes = model.encoding, pa.array(model.classes)
        self._slice_rows = MODELS[model.model].slice_rows
        self._executor = OrderedExecutor(self._score, workers)

    def __reduce__(self) -> tuple[Any, ...]:
        """A runtime cannot be pickled, so another process builds its own."""
        return ModelDetector, self._made_from

    def update(self, flows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Yield detections in the order of the flows, with each flow's rows together."""
        slices = (
            flows.slice(at, self._slice_rows) for at in range(0, len(flows), self._slice_rows)
        )
        return self._counted(self._executor.submit(slices))

    def flush(self, is_final: bool) -> Iterator[pa.RecordBatch]:
        """Yield the detections that the threads still hold."""
        yield from self._counted(self._executor.drain())
        self._executor.close()

    def state(self) -> bytes:
        """Return the counts by which drift is measured."""
        flows, single, histograms = astuple(self.counts)
        return msgspec.msgpack.encode([flows, single, np.asarray(histograms).tolist()])

    def merge(self, state: bytes) -> None:
        """Add the drift counts of another copy."""
        flows, single, histograms = msgspec.msgpack.decode(state)
        self.counts += DriftCounts(flows, single, np.array(histograms))

    def _counted(
        self, results: Iterator[tuple[pa.RecordBatch, DriftCounts]]
    ) -> Iterator[pa.RecordBatch]:
        for detections, counts in results:
            self.counts += counts
            yield detections

    def _score(self, flows: pa.RecordBatch) -> tuple[pa.RecordBatch, DriftCounts]:
        features = by_name(flows, self._encoding.columns)
        encoded = self._encoding.matrix(features)
        matrix = encoded[:, : len(self._encoding.features)]  # Tokens give no reasons and no drift.
        identity = identity_of(flows)
        votes = self._router.on_route(identity) if self._router else np.ones((len(flows), 1), bool)
        scores, classes = np.zeros(votes.shape), np.zeros(votes.shape, int)
        for member, (scorer, own) in enumerate(zip(self._scorers, votes.T, strict=True)):
            if own.any():
                rows = encoded if own.all() else encoded[own]
                predicted = scorer.predict(rows, self._thresholds[member])
                scores[own, member], classes[own, member] = predicted
        flagged = classes > 0

        rows, members = np.nonzero(votes)
        carried = [*identity.columns, *(flows[name] for name in (*self._metadata, "label"))]
        *described, label = (it if len(rows) == len(flows) else it.take(rows) for it in carried)
        results = [
            self._controllers.take(members),
            scores[votes],
            self._thresholds[members],
            flagged[votes],
            self._classes.take(classes[votes]),
            self._explain(features, matrix, flagged, votes),
        ]
        detections = pa.RecordBatch.from_arrays([*described, *results, label], schema=self.schema)
        return detections, self.drift.count(flows, matrix, scores, self._thresholds, votes)

    def _explain(
        self, features: pa.RecordBatch, matrix: Array, flagged: Array, votes: Array
    ) -> pa.Array:
        """The reasons for each detection, which are null unless it is an alert."""
        members, alerts = np.nonzero(flagged.T)
        if not len(alerts):
            return pa.nulls(votes.sum(), pa.string())
        values = matrix.T.take(alerts, axis=1)
        of_each = np.split(values.T, flagged.sum(axis=0).cumsum()[:-1])
        each_members = [
            each.attributions(own) for each, own in zip(self._scorers, of_each, strict=True)
        ]
        attributions = each_members[0] if len(each_members) == 1 else np.hstack(each_members)
        places = np.zeros(flagged.shape, int)
        places[alerts, members] = np.arange(len(alerts))
        reasons = self._reasons(features, alerts, values, attributions)
        return reasons.take(pa.array(places[votes], mask=~flagged[votes]))
