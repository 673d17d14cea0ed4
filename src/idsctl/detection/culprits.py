"""Choosing the features to name for each alert."""

import numpy as np

from idsctl.arrays import Array
from idsctl.compiled import kernel

_MOST = 3
_LEAST_PART = 0.1
"""Of the first one's blame, for another to be worth naming."""


@kernel
def culprits(blame: Array, values: Array, usual: Array) -> tuple[Array, Array]:
    """Return each alert's features by falling blame, of shape (alerts, 3), and which to name.

    `blame` and `values` are (features, alerts). A usual value would be no reason to a reader.
    """
    features = np.zeros((blame.shape[1], _MOST), np.int16)
    weights = np.full(features.shape, -np.inf, np.float32)
    for feature in range(len(blame)):
        for alert in range(len(features)):
            weight, rank = blame[feature, alert], _MOST - 1
            if weight > weights[alert, rank] and values[feature, alert] != usual[feature]:
                while rank and weight > weights[alert, rank - 1]:
                    features[alert, rank] = features[alert, rank - 1]
                    weights[alert, rank] = weights[alert, rank - 1]
                    rank -= 1
                features[alert, rank], weights[alert, rank] = feature, weight
    is_named = np.ones(features.shape, np.bool_)
    for alert in range(len(features)):
        for rank in range(1, _MOST):
            is_named[alert, rank] = weights[alert, rank] > _LEAST_PART * abs(weights[alert, 0])
    return features, is_named
