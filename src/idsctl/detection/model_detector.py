"""Detections: every controller on a flow's route scores it with its own member of the model."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, Sums
from idsctl.artifacts.detections import (
    DETECTION_COLUMNS,
    Voters,
    identity_of,
)
from idsctl.detection.drift import DRIFT, Drift
from idsctl.detection.reasons import Reasons
from idsctl.errors import InputError, UsageError, listing
from idsctl.features.dataset import EncodedDataset
from idsctl.flows.columns import by_name
from idsctl.models.model import Model
from idsctl.models.predictors import Scorer
from idsctl.models.registry import MODELS, ModelKind
from idsctl.parallel.threads import ordered_map
from idsctl.readers.shards import Batches
from idsctl.topology.router import Router


def voters_of(model: Model, controller: str | None = None) -> Voters:
    """A member that is run alone expects the others' ballots from their own sensors."""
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
    step = kind.slice_rows
    slices = (
        it for piece in rows.pieces() for it in np.split(piece, range(step, len(piece), step))
    )
    return np.concatenate([*ordered_map(lambda it: scorer.predict(it, 2)[0], slices, workers)])


class ModelDetector:
    def __init__(
        self, model: Model, controller: str | None = None, name: str = "the model"
    ) -> None:
        """With `controller`, that member alone judges every flow; a lone member takes the name."""
        self._made_from = model, controller, name
        self._kind, self._members = MODELS[model.model], model.members
        if controller and len(model.members) > 1:
            self._members = [member for member in model.members if member.controller == controller]
        if not self._members:
            known = listing(member.controller for member in model.members)
            raise UsageError(f"{name} has no controller {controller}; it has {known}")

        self._names = pa.array([controller or member.controller for member in self._members])
        self._thresholds = np.array([member.threshold for member in self._members])
        self._router = Router(model.partition) if model.partition and not controller else None
        self.drift = Drift(model)
        self._reasons = Reasons(model)
        self._encoding = model.encoding
        self._classes = pa.array(model.classes)
        try:
            shape = len(model.features), len(model.classes)
            self._scorers = [member.predictor.scorer(*shape) for member in self._members]
        except ValueError as error:
            raise InputError(f"{name}: the artifact is damaged: {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        """A runtime cannot be pickled, so another process builds its own."""
        return ModelDetector, self._made_from

    def detect(self, flows: Iterable[pa.RecordBatch], workers: int, sums: Sums) -> Batches:
        """Yield the detections in the order of the flows, with each flow's rows together."""
        step = self._kind.slice_rows
        slices = (batch.slice(at, step) for batch in flows for at in range(0, len(batch), step))
        for detections, drift in ordered_map(self._judge, slices, workers):
            sums[DRIFT] += drift
            yield detections

    def scores(self, rows: EncodedDataset, workers: int) -> Array:
        """Every member's score of every flow, of shape (rows, members)."""
        return np.column_stack(
            [scores_of(each, rows, self._kind, workers) for each in self._scorers]
        )

    def _judge(self, flows: pa.RecordBatch) -> tuple[pa.RecordBatch, Array]:
        features = by_name(flows, self._encoding.columns)
        encoded = self._encoding.matrix(features)
        matrix = encoded[:, : len(self._encoding.features)]  # Tokens give no reasons and no drift.
        identity = identity_of(flows)
        judges = self._router.judges(identity) if self._router else np.ones((len(flows), 1), bool)
        scores, classes = np.zeros(judges.shape), np.zeros(judges.shape, int)
        for member, (scorer, own) in enumerate(zip(self._scorers, judges.T, strict=True)):
            if own.any():
                judged = scorer.predict(
                    encoded if own.all() else encoded[own], self._thresholds[member]
                )
                scores[own, member], classes[own, member] = judged
        flagged = classes > 0
        drift = self.drift.count(matrix, 2 * flagged.sum(axis=1) > judges.sum(axis=1))

        rows, members = np.nonzero(judges)
        carried = identity.append_column("label", flows["label"])
        *kept, label = (carried if len(rows) == len(flows) else carried.take(rows)).columns
        judgement = [
            self._names.take(members),
            scores[judges],
            self._thresholds[members],
            flagged[judges],
            self._classes.take(classes[judges]),
            self._explain(features, matrix, flagged, judges),
        ]
        schema = pa.schema([*identity.schema, *DETECTION_COLUMNS])
        return pa.RecordBatch.from_arrays([*kept, *judgement, label], schema=schema), drift

    def _explain(
        self, features: pa.RecordBatch, matrix: Array, flagged: Array, judges: Array
    ) -> pa.Array:
        """The reasons for each detection, which are null unless it is an alert."""
        members, alerts = np.nonzero(flagged.T)
        if not len(alerts):
            return pa.nulls(judges.sum(), pa.string())
        suspects = matrix.T.take(alerts, axis=1)
        of_each = np.split(suspects.T, flagged.sum(axis=0).cumsum()[:-1])
        blames = [each.attributions(own) for each, own in zip(self._scorers, of_each, strict=True)]
        attributions = blames[0] if len(blames) == 1 else np.hstack(blames)
        places = np.zeros(flagged.shape, int)
        places[alerts, members] = np.arange(len(alerts))
        reasons = self._reasons(features, alerts, suspects, attributions)
        return reasons.take(pa.array(places[judges], mask=~flagged[judges]))
