"""Detections: every controller on a flow's route scores it with its own member of the model."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from idsctl.errors import InputError, UsageError, listing
from idsctl.flows.columns import IDENTITY, by_name
from idsctl.models.model import Model
from idsctl.network.partition import Router
from idsctl.parallel import ordered_map

JUDGEMENT = pa.schema(
    {
        "controller": pa.string(),
        "score": pa.float64(),
        "threshold": pa.float64(),
        "attack": pa.bool_(),
        "predicted": pa.string(),
        "reasons": pa.string(),
        "label": pa.string(),
    }
)
"""The columns that follow a flow's identity."""

_SLICE_ROWS = 16_384


def identity_of(flows: pa.RecordBatch) -> pa.RecordBatch:
    """Take the identity columns, which an unknown layout may spell in its own way."""
    return by_name(flows, IDENTITY)


def identity_fields(schema: pa.Schema) -> list[pa.Field]:
    return list(identity_of(schema.empty_table()).schema)


def detection_schema(flows: pa.Schema) -> pa.Schema:
    return pa.schema([*identity_fields(flows), *JUDGEMENT])


class Detector:
    def __init__(
        self, model: Model, controller: str | None = None, name: str = "the model"
    ) -> None:
        """With `controller`, that member alone judges every flow; a lone member takes the name."""
        self._members = model.members
        if controller and len(model.members) > 1:
            self._members = [member for member in model.members if member.controller == controller]
        if not self._members:
            known = listing(member.controller for member in model.members)
            raise UsageError(f"{name} has no controller {controller}; it has {known}")

        self._names = pa.array([controller or member.controller for member in self._members])
        self._thresholds = np.array([member.threshold for member in self._members])
        self._router = Router(model.partition) if model.partition and not controller else None
        self._encoding = model.encoding
        self._classes = pa.array(model.classes)
        try:
            shape = len(model.features), len(model.classes)
            self._scorers = [member.predictor.scorer(*shape) for member in self._members]
        except ValueError as error:
            raise InputError(f"{name}: the artifact is damaged: {error}") from error

    def detect(self, flows: Iterable[pa.RecordBatch], workers: int) -> Iterator[pa.RecordBatch]:
        """Yield the detections in the order of the flows, with each flow's rows together."""
        slices = (
            batch.slice(first, _SLICE_ROWS)
            for batch in flows
            for first in range(0, len(batch), _SLICE_ROWS)
        )
        return ordered_map(self._judge, slices, workers)

    def _judge(self, flows: pa.RecordBatch) -> pa.RecordBatch:
        matrix = self._encoding.matrix(by_name(flows, self._encoding.features))
        identity = identity_of(flows)
        judges = self._router.judges(identity) if self._router else np.ones((len(flows), 1), bool)
        scores, classes = np.zeros(judges.shape), np.zeros(judges.shape, int)
        for member, (scorer, own) in enumerate(zip(self._scorers, judges.T, strict=True)):
            if own.any():
                judged = scorer.judge(
                    matrix if own.all() else matrix[own], self._thresholds[member]
                )
                scores[own, member], classes[own, member] = judged

        rows, members = np.nonzero(judges)
        carried = identity.append_column("label", flows["label"])
        *kept, label = (carried if len(rows) == len(flows) else carried.take(rows)).columns
        judgement = [
            self._names.take(members),
            scores[judges],
            self._thresholds[members],
            classes[judges] > 0,
            self._classes.take(classes[judges]),
            pa.nulls(len(rows), pa.string()),
        ]
        schema = pa.schema([*identity.schema, *JUDGEMENT])
        return pa.RecordBatch.from_arrays([*kept, *judgement, label], schema=schema)
