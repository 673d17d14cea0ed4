"""Choosing the features to name for each alert."""

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import kernel

_MOST = 3
_MIN_PART = 0.1
"""Of the first one's attribution, for another to be worth naming."""


def top_features(attributions: Array, values: Array, usual: Array) -> tuple[Array, Array]:
    """Return each alert's features by falling weight, of shape (alerts, 3), and which to name.

    `attributions` and `values` are (features, alerts). A feature at its usual value is not named,
    since it would be no reason to a reader.
    """
    features, weights = _heaviest(attributions, values, usual)
    is_named = weights > _MIN_PART * np.abs(weights[0], dtype=float)
    is_named[0] = True
    return features.T.astype(np.int16, order="C"), np.ascontiguousarray(is_named.T)


@kernel
def _heaviest(attributions: Array, values: Array, usual: Array) -> tuple[Array, Array]:
    """An insertion sort without branches, so that it runs on many alerts at once."""
    features = np.zeros((_MOST, attributions.shape[1]), np.int32)
    weights = np.full(features.shape, -np.inf, np.float32)
    for feature in range(len(attributions)):
        normal = usual[feature]
        for alert in range(attributions.shape[1]):
            is_odd, is_placed, own = values[feature, alert] != normal, False, np.int32(feature)
            weight = attributions[feature, alert] if is_odd else np.float32(-np.inf)
            for rank in range(_MOST):
                held, named = weights[rank, alert], features[rank, alert]
                is_placed |= weight > held
                weights[rank, alert], weight = (weight, held) if is_placed else (held, weight)
                features[rank, alert], own = (own, named) if is_placed else (named, own)
    return features, weights
