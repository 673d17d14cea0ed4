"""Detections: every controller on a flow's route scores it with its own member of the model."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from idsctl.arrays import is_number
from idsctl.errors import InputError, UsageError, listing
from idsctl.flows.columns import IDENTITY, name_key
from idsctl.flows.origin import Origin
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
    return _columns(flows, IDENTITY)


def identity_fields(schema: pa.Schema) -> list[pa.Field]:
    return list(identity_of(schema.empty_table()).schema)


def detection_schema(flows: pa.Schema) -> pa.Schema:
    return pa.schema([*identity_fields(flows), *JUDGEMENT])


def _columns(flows: pa.RecordBatch, names: Iterable[str]) -> pa.RecordBatch:
    """Take those of the named columns that there are, in that order and under those spellings."""
    position = {name_key(name): index for index, name in enumerate(flows.column_names)}
    found = [name for name in names if name_key(name) in position]
    return flows.select([position[name_key(name)] for name in found]).rename_columns(found)


def check_fit(model: Model, schema: pa.Schema, origin: Origin, name: str) -> None:
    """Refuse flows that the model cannot judge. Nothing is ever filled in to make them fit."""
    if origin.profile != model.origin.profile:
        raise InputError(
            f"{name}: holds {origin.describe()}, but the model learned from "
            f"{model.origin.describe()} ({model.origin.layout}); train one on input of this kind"
        )
    columns = {name_key(field.name): field for field in schema}
    if missing := [feature for feature in model.features if name_key(feature) not in columns]:
        raise InputError(
            f"{name}: the model needs columns that are missing here: {listing(missing)}; "
            "add them, or train a model without them"
        )
    for feature in model.features:
        if feature not in model.categories and not is_number(columns[name_key(feature)].type):
            raise InputError(f"{name}: the model needs numbers in {feature}, but it holds none")


def check_notation(
    model: Model, flows: Iterable[pa.RecordBatch], name: str
) -> Iterator[pa.RecordBatch]:
    """Pass flows on, unless the first have numbers where the model knows names, or the reverse.

    Every value would be unseen, which is as good as filling the column with zeros.
    """
    for index, batch in enumerate(flows):
        for feature, known in model.categories.items() if index == 0 else ():
            column = _columns(batch, [feature])[0].drop_null().cast(pa.string())
            found = column.unique().to_pylist()
            if found and known and not {*map(str.isdigit, found)} & {*map(str.isdigit, known)}:
                raise InputError(
                    f"{name}: {feature} has values such as {found[0]}, but the model learned "
                    f"values such as {known[-1]}; write them alike, or train on input of this kind"
                )
        yield batch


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
        matrix = self._encoding.matrix(_columns(flows, self._encoding.features))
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
