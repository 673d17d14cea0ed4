"""Reasons: the features that drove each alert, with the flow's value beside the usual one."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl.arrays import Array
from idsctl.flows.encoding import MISSING
from idsctl.models.model import Model

_MOST_REASONS = 3
_LEAST_PART = 0.1
"""Of the first reason's weight, for another to be worth giving."""
_DIGITS = 3
_LONGEST_VALUE = 40
_MISSING = "missing"


class Reasons:
    def __init__(self, model: Model) -> None:
        self._names = model.features
        self._usual = [
            _written_usual(usual.value, model.categories.get(name))
            for name, usual in zip(model.features, model.usual, strict=True)
        ]

    def __call__(self, flows: pa.RecordBatch, alerts: Array, blame: Array) -> pa.Array:
        """`flows` has the model's features in its order. `blame` is (alerts, features)."""
        features, is_given = _heaviest(blame)
        order = np.argsort(features[is_given].astype(np.int16), kind="stable")
        rows = np.broadcast_to(alerts, features.shape)[is_given][order]
        ends = np.bincount(features[is_given]).cumsum()
        phrases = [
            self._phrases(feature, flows.column(feature).take(own))
            for feature, own in enumerate(np.split(rows, ends[:-1]))
            if len(own)
        ]
        places = np.empty(features.shape, np.int32)
        places.ravel()[np.flatnonzero(is_given)[order]] = np.arange(len(order))
        offsets = np.append(0, is_given.sum(axis=0).cumsum()).astype(np.int32)
        lists = pa.ListArray.from_arrays(
            offsets, pa.concat_arrays(phrases).take(places.T[is_given.T])
        )
        return pc.binary_join(lists, "; ")

    def _phrases(self, feature: int, values: pa.Array) -> pa.Array:
        encoded = values.dictionary_encode(null_encoding="encode")
        before, after = f"{self._names[feature]} ", f" (usual {self._usual[feature]})"
        phrases = pc.binary_join_element_wise(before, _written(encoded.dictionary), after, "")
        return phrases.take(encoded.indices)


def _heaviest(blame: Array) -> tuple[Array, Array]:
    """Each alert's features by falling blame, of shape (reasons, alerts), and which to give."""
    alerts, features, weights = np.arange(len(blame)), [], []
    for _ in range(_MOST_REASONS):
        features.append(blame.argmax(axis=1))
        weights.append(blame[alerts, features[-1]])
        blame[alerts, features[-1]] = -np.inf
    is_given = np.array(weights) > _LEAST_PART * np.abs(weights[0])
    is_given[0] = True
    return np.array(features), is_given


def _written(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False).astype(float)
        size = np.floor(np.log10(np.nan_to_num(np.abs(numbers)).clip(1e-15, 10 ** (_DIGITS - 1))))
        scale = 10 ** (_DIGITS - 1 - size)
        values = pa.array(np.rint(numbers * scale) / scale, from_pandas=True)
    return pc.utf8_slice_codeunits(values.cast(pa.string()), 0, _LONGEST_VALUE).fill_null(_MISSING)


def _written_usual(value: float, categories: list[str] | None) -> str:
    if categories is not None:
        return dict(enumerate(categories, start=1)).get(int(value), _MISSING)
    return _MISSING if value == MISSING else str(_written(pa.array([value]))[0])
