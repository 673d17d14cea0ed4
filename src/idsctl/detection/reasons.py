"""Reasons: the features that drove each alert, with the flow's value beside the usual one."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import Array
from idsctl.features.encoding import MISSING
from idsctl.models.model import Model

_DIGITS = 3
_LONGEST_VALUE = 40
_MISSING = "missing"


class ReasonWriter:
    """Writes the column `reasons`, in the form `feature value (usual value); ...`."""

    def __init__(self, model: Model) -> None:
        self._names = model.features
        self._usual_values = np.array([usual.value for usual in model.usual], np.float32)
        self._usual = [
            _written_usual(usual.value, model.categories.get(name))
            for name, usual in zip(model.features, model.usual, strict=True)
        ]

    def __call__(
        self, flows: pa.RecordBatch, alerts: Array, values: Array, attributions: Array
    ) -> pa.Array:
        """`flows` has the model's features in its order, and `alerts` are rows of it. Their
        encoded `values` and their `attributions` are of shape (features, alerts)."""
        from idsctl.detection.top_features import top_features  # numba is slow to import.

        features, is_named = top_features(
            np.ascontiguousarray(attributions), values, self._usual_values
        )
        named, counts = features[is_named], is_named.sum(axis=1)
        order = np.argsort(named, kind="stable")
        rows_by_feature = np.split(np.repeat(alerts, counts)[order], np.bincount(named).cumsum())
        phrases = [
            self._phrases(feature, flows.column(feature).take(rows))
            for feature, rows in enumerate(rows_by_feature)
            if len(rows)
        ]
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        offsets = np.append(0, counts.cumsum()).astype(np.int32)
        lists = pa.ListArray.from_arrays(offsets, pa.concat_arrays(phrases).take(places))
        return pc.binary_join(lists, "; ")

    def _phrases(self, feature: int, values: pa.Array) -> pa.Array:
        encoded = values.dictionary_encode(null_encoding="encode")
        before, after = f"{self._names[feature]} ", f" (usual {self._usual[feature]})"
        phrases = pc.binary_join_element_wise(before, _written(encoded.dictionary), after, "")
        return phrases.take(encoded.indices)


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
